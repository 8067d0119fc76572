"""Every refusal of one option with another. Options compose, unless they contradict each other."""

from collections.abc import Sequence, Set

from mcuplan.errors import UsageError
from mcuplan.ir.graph import Tensor
from mcuplan.ir.program import PortStorage
from mcuplan.memory.problem import Pool
from mcuplan.options import Options

_MEANINGS: dict[PortStorage, str] = {
    "state": "be kept in the state (--feedback)",
    "imported": "lie in your own buffer (--import-inputs, --import-outputs)",
    "stream": "arrive row by row (--stream-input)",
    "pool": "be pinned to a pool (--pools)",
}


def only_storage(tensor: Tensor, wanted: Set[PortStorage], pool: str | None, *, is_hopping: bool) -> PortStorage:
    """The one storage of a port. A stream may have a pool as well, which then holds the rows that have arrived."""
    if pool and "stream" not in wanted:
        wanted = {*wanted, "pool"}
    first, *others = [storage for storage in _MEANINGS if storage in wanted] or ["arena"]
    if others:
        raise UsageError(f"{tensor.name!r} cannot both {_MEANINGS[first]} and {_MEANINGS[others[0]]}")
    if is_hopping and first == "state":
        raise UsageError(
            f"{tensor.name!r} cannot both {_MEANINGS[first]} and take a window's newest rows (--hop, --front-end)"
        )
    return first


def refuse_conflicts(options: Options, pools: Sequence[Pool]) -> None:
    if options.has_window and options.stream_input:
        flag = "--front-end" if options.front_end else "--hop"
        raise UsageError(f"{flag} and --stream-input both say how the rows of input 0 arrive: choose one")
    if options.memory_manager in ("simple", "buddy") and any(pool.kind == "workspace" for pool in pools):
        raise UsageError(f"the {options.memory_manager} memory manager has one heap, so it takes no workspace pools")
