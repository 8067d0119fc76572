"""The operators that keep rows in the state in their order, and that wait until there are enough of them."""

from collections.abc import Iterator

from mcuplan.integers import ceil_div
from mcuplan.ir.arguments import Argument, Code, FirstRow, RowCount, Write
from mcuplan.ir.candidate import Candidate, Context, Copy, Lowered
from mcuplan.ir.cost import Cost
from mcuplan.ir.graph import Operator, Tensor
from mcuplan.ir.program import Cadence
from mcuplan.ops.movement import copying_cost

BLOCK_BYTES = 64
"""Rows are moved in blocks of this size, between which a time slice can end."""


class KeepRows(Operator):
    """Moves a variable's rows up, replaces its ends, and gives its new value. Layers then read that where it lies.

    Its inputs are the variable, the new tail, and the new head if there is one.
    """

    shift_bytes: int

    def lower(self, context: Context) -> Iterator[Lowered]:
        kept, tail, *head = self.inputs
        start = sum(each.bytes for each in head)
        moved = kept.bytes - start - tail.bytes
        sizes = {"start": start, "stop": start + moved, "shift": self.shift_bytes}
        yield Candidate(
            Code("state.move_rows", block_bytes=BLOCK_BYTES),
            {"kept": Write(kept), "first_block": FirstRow(), "blocks": RowCount(), **sizes},
            rows=ceil_div(moved, BLOCK_BYTES),
            ordered=True,
            cost=copying_cost(moved, moved, by="memcpy" if context.target.backend.block_move else "memmove"),
        )
        yield from (Copy(each, kept) for each in head)
        yield Copy(tail, kept, target_offset=start + moved)
        yield Copy(kept, self.output)


class AwaitWindow(Operator):
    """Ends each run with WAITING but those of the `cadence`, so that no later operator sees rows that are not there."""

    cadence: Cadence

    def lower(self, context: Context) -> Iterator[Lowered]:
        arguments: dict[str, Argument] = {"runs": Write(self.input), **self.cadence._asdict()}
        yield Candidate(Code("state.await_window"), arguments, fallible=True, cost=Cost(per_call=10, code_bytes=28))


def kept_rows(tensor: Tensor, count: int) -> Tensor:
    """A variable without quantisation, so that `init` fills it with zeros, whose total is 0."""
    return Tensor(f"kept rows of {tensor.name}", tensor.type, (count,), variable=True)


def counter(name: str, count: int = 1) -> Tensor:
    return Tensor(name, "int32", (count,), variable=True)
