"""Decision trees, as tables that one small loop walks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from mcuplan.ir.arguments import Argument, Code, Constant, FirstRow, Read, RowCount, Write
from mcuplan.ir.candidate import Candidate, Context
from mcuplan.ir.cost import Cost
from mcuplan.ir.graph import Array, Operator, Shape
from mcuplan.ops.registry import register

MISSING_GOES_FIRST, TESTS_EQUALITY, FLAG_BITS = 1, 2, 2
"""The flags in the low bits of a branch's test. The feature's index is above them."""


def ordered_key(value: float) -> int:
    """An integer that sorts as the float32 does. Comparing these is exact with any compiler, and needs no FPU."""
    bits = int(np.float32(value).view(np.int32))
    return bits if bits >= 0 else -(bits & 0x7FFFFFFF)


@dataclass(frozen=True, eq=False)
class Forest:
    """Nodes are numbered with the branches first and the leaves behind them. Equal leaves are stored once."""

    roots: Array
    targets: Array
    """For each tree, the first of the outputs that its leaves add to."""
    tests: Array
    limits: Array
    """A branch takes its first child if the `ordered_key` of its feature is at most this, or equal for some tests."""
    children: Array
    """The two children of each branch, as [branch, 2]."""
    leaves: Array
    """What each leaf adds to each of its outputs, as [leaf, output]."""
    depth: int
    """The most branches on a way through any tree. Every tree is priced by it, so that no time slice can overrun."""


@register("TREE_ENSEMBLE", types=["float32"])
class TreeEnsemble(Operator):
    """Takes [samples, features], and sums the leaves that each sample reaches. Only ONNX files have it."""

    forest: Forest = field(repr=False)

    def output_shapes(self) -> Sequence[Shape]:
        return [self.output.shape]

    def lower(self, context: Context) -> Iterator[Candidate]:
        """A row is one tree of one sample, so that a time slice can end between two."""
        forest, (samples, features) = self.forest, self.input.shape
        trees, width = len(forest.roots), forest.leaves.shape[1]
        node_type = np.min_scalar_type(len(forest.tests) + len(forest.leaves))
        tables = {
            "roots": forest.roots.astype(node_type),
            "tests": forest.tests.astype(np.min_scalar_type(forest.tests.max(initial=0))),
            "limits": forest.limits.astype(np.int32),
            "children": forest.children.astype(node_type),
            "leaves": forest.leaves,
        }
        if forest.targets.any():
            tables["targets"] = forest.targets.astype(np.min_scalar_type(forest.targets.max()))
        kernel = Code(
            "trees.walk",
            name=f"walk_{trees}_trees",
            tables=tuple((name, table.dtype.name) for name, table in tables.items()),
            sizes=(samples, trees, features, self.output.shape[1], len(forest.tests), width),
            has_equality=bool((forest.tests & TESTS_EQUALITY).any()),
        )
        arguments: dict[str, Argument] = {
            "input": Read(self.input),
            "output": Write(self.output),
            "first": FirstRow(),
            "count": RowCount(),
            **{name: Constant(name, table) for name, table in tables.items()},
        }
        rows = samples * trees
        visits, sums = rows * forest.depth, rows * width
        work = {"instruction": 18 * visits + 5 * sums + 10 * rows + 10 * samples, "float_operation": sums}
        yield Candidate(kernel, arguments, rows=rows, ordered=True, cost=Cost(work=work, code_bytes=190))
