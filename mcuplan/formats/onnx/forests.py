"""Packs decision trees, however an ONNX node lists them, into the tables of a `Forest`."""

from collections.abc import Hashable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

import numpy as np

from mcuplan.errors import InvalidModelError
from mcuplan.formats.onnx.builder import Builder
from mcuplan.formats.onnx.registry import refuse
from mcuplan.ir.graph import Tensor
from mcuplan.ops.trees import FLAG_BITS, MISSING_GOES_FIRST, TESTS_EQUALITY, Forest, ordered_key

COMPARISONS = {
    "LEQ": (0, False),
    "LT": (-1, False),
    "GTE": (-1, True),
    "GT": (0, True),
    "EQ": (0, False),
    "NEQ": (0, True),
}
"""For each comparison, in ONNX's order: how far to move its limit and whether to swap its children, so that it
becomes "at most" or "equal"."""


class Fork(NamedTuple):
    feature: int
    comparison: str
    value: float
    if_true: Hashable
    if_false: Hashable
    missing_is_true: bool


Votes = Mapping[int, float]
"""What a leaf adds to each output."""


def tree_sums(
    b: Builder, x: Tensor, roots: Sequence[Hashable], nodes: Mapping[Hashable, Fork | Votes], outputs: int
) -> Tensor:
    """For each row of features, the sums of the leaves that it reaches."""
    x = b.cast(b.reshape(x, (-1, x.shape[-1])), "float32")
    forks = {key: node for key, node in nodes.items() if isinstance(node, Fork)}
    votes = {key: node for key, node in nodes.items() if not isinstance(node, Fork)}
    if not all(0 <= fork.feature < x.shape[1] for fork in forks.values()):
        raise InvalidModelError(f"a tree tests a feature that its input of {x.shape[1]} does not have")
    if not roots or not all(0 <= target < outputs for leaf in votes.values() for target in leaf):
        raise InvalidModelError(f"it has no tree, or a leaf for an output beyond its {outputs}")
    depths, targets = _depths_and_targets(nodes, forks)

    # Boosted trees each add to one output only. Their leaves are then single numbers.
    is_narrow = all(len(targets[root]) <= 1 for root in roots)
    b.reserve("float32", (len(votes), 1 if is_narrow else outputs))
    distinct: dict[tuple[float, ...], int] = {}
    numbers = {key: i for i, key in enumerate(forks)}
    for key, leaf in votes.items():
        row = (sum(leaf.values()),) if is_narrow else tuple(leaf.get(target, 0.0) for target in range(outputs))
        numbers[key] = len(forks) + distinct.setdefault(row, len(distinct))
    # C has no empty arrays, so trees that are only leaves get one branch that nothing reaches.
    shift, rows = (0, [_branch(fork, numbers) for fork in forks.values()]) if forks else (1, [(0, 0, 0, 0)])
    table = np.array(rows, np.int64)
    forest = Forest(
        roots=np.array([numbers[root] + shift for root in roots]),
        targets=np.array([min(targets[root], default=0) * is_narrow for root in roots]),
        tests=table[:, 0],
        limits=table[:, 1],
        children=table[:, 2:],
        leaves=np.array(list(distinct), np.float32),
        depth=max(depths[root] for root in roots),
    )
    return b.emit("TREE_ENSEMBLE", [x], (x.shape[0], outputs), forest=forest)


def _depths_and_targets(
    nodes: Mapping[Hashable, Fork | Votes], forks: Mapping[Hashable, Fork]
) -> tuple[dict[Hashable, int], dict[Hashable, set[int]]]:
    """For each node, the longest way down, and up to two of the outputs that the leaves below it add to."""
    depths = dict.fromkeys(nodes, 0)
    targets = {key: set() if isinstance(node, Fork) else set(node) for key, node in nodes.items()}
    try:
        order = list(
            TopologicalSorter({key: (fork.if_true, fork.if_false) for key, fork in forks.items()}).static_order()
        )
    except CycleError as error:
        raise InvalidModelError("a tree has a cycle") from error
    for key in order:
        if key not in nodes:
            raise InvalidModelError("a tree leads to a node that it does not have")
        if fork := forks.get(key):
            depths[key] = 1 + max(depths[fork.if_true], depths[fork.if_false])
            targets[key] = set(sorted(targets[fork.if_true] | targets[fork.if_false])[:2])
    return depths, targets


def _branch(fork: Fork, numbers: Mapping[Hashable, int]) -> tuple[int, int, int, int]:
    """The test, the limit and the two children."""
    refuse(fork.comparison not in COMPARISONS, f"the comparison {fork.comparison!r}")
    refuse(np.isnan(fork.value), "a comparison with NaN")
    offset, is_swapped = COMPARISONS[fork.comparison]
    missing_is_true = fork.missing_is_true or fork.comparison == "NEQ"  # NaN differs from every number.
    flags = MISSING_GOES_FIRST * (missing_is_true != is_swapped) + TESTS_EQUALITY * (fork.comparison in ("EQ", "NEQ"))
    first, second = (fork.if_false, fork.if_true) if is_swapped else (fork.if_true, fork.if_false)
    return fork.feature << FLAG_BITS | flags, ordered_key(fork.value) + offset, numbers[first], numbers[second]
