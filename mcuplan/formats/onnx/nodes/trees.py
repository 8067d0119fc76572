"""Tree ensembles. Where the standard is vague, as for two classes, these do what onnxruntime does."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from mcuplan.formats.onnx.builder import Builder
from mcuplan.formats.onnx.forests import COMPARISONS, Fork, Votes, tree_sums
from mcuplan.formats.onnx.nodes.learners import best_of_many, better_of_two, transformed
from mcuplan.formats.onnx.registry import MACHINE_LEARNING, refuse, translates
from mcuplan.ir.graph import Tensor

Indices = Sequence[int]
_HIT_RATES = "nodes_hitrates nodes_hitrates_as_tensor"


def _floats(attributes: dict[str, Any], name: str) -> list[float]:
    """Takes out a list that the file may also give as a tensor."""
    tensor = attributes.pop(f"{name}_as_tensor", None)
    return list(tensor.value.ravel().tolist() if tensor else attributes.pop(name, []))


def _listed_sums(b: Builder, x: Tensor, lists: dict[str, Any], prefix: str, outputs: int) -> tuple[Tensor, int]:
    """The sums and the number of trees, from parallel lists of the nodes and of the leaves' votes."""
    votes: dict[Hashable, dict[int, float]] = defaultdict(lambda: defaultdict(float))
    columns = [lists.pop(f"{prefix}_{name}") for name in ("treeids", "nodeids", "ids")]
    for tree, node, target, weight in zip(*columns, _floats(lists, f"{prefix}_weights"), strict=True):
        votes[tree, node][target] += weight
    columns = [
        lists.pop(f"nodes_{name}") for name in "treeids nodeids featureids modes truenodeids falsenodeids".split()
    ]
    columns += [_floats(lists, "nodes_values"), lists.pop("nodes_missing_value_tracks_true", [0] * len(columns[0]))]
    refuse(lists, f"its attribute {next(iter(lists), '')!r}")
    roots: dict[int, Hashable] = {}
    nodes: dict[Hashable, Fork | Votes] = {}
    for tree, node, feature, mode, if_true, if_false, value, missing in zip(*columns, strict=True):
        roots.setdefault(tree, (tree, node))
        fork = Fork(feature, mode.removeprefix("BRANCH_"), value, (tree, if_true), (tree, if_false), bool(missing))
        nodes[tree, node] = votes[tree, node] if mode == "LEAF" else fork
    return tree_sums(b, x, list(roots.values()), nodes, outputs), len(roots)


@translates("TreeEnsembleRegressor", domain=MACHINE_LEARNING, ignores=_HIT_RATES)
def regressor(b: Builder, x: Tensor, *, n_targets: int, aggregate_function: str = "SUM", **lists: Any) -> Tensor:
    refuse(aggregate_function not in ("SUM", "AVERAGE"), f"the aggregate function {aggregate_function!r}")
    base = _floats(lists, "base_values")
    sums, trees = _listed_sums(b, x, lists, "target", n_targets)
    sums = b.apply("DIV", sums, trees) if aggregate_function == "AVERAGE" else sums
    return b.apply("ADD", sums, np.array(base)) if any(base) else sums


@translates("TreeEnsembleClassifier", domain=MACHINE_LEARNING, ignores=_HIT_RATES)
def classifier(
    b: Builder,
    x: Tensor,
    *,
    classlabels_int64s: Indices = (),
    classlabels_strings: Sequence[str] = (),
    post_transform: str = "NONE",
    **lists: Any,
) -> tuple[Tensor, ...]:
    labels, base = classlabels_int64s or range(len(classlabels_strings)), _floats(lists, "base_values")
    voted_for, has_negatives = set(lists["class_ids"]), min(_floats(dict(lists), "class_weights")) < 0
    is_binary = len(labels) == 2
    refuse(len(labels) < 2, "a single class")
    refuse(
        is_binary and (voted_for != {0} or len(base) > 1), "a score for each of two classes, on which runtimes differ,"
    )
    refuse(not is_binary and has_negatives and not base and len(voted_for) < len(labels), "a class without any vote")
    sums, _ = _listed_sums(b, x, lists, "class", 1 if is_binary else len(labels))
    sums = b.apply("ADD", sums, np.array(base)) if any(base) else sums
    if not is_binary:
        return best_of_many(b, sums, labels, post_transform)
    # A single score is a probability, unless some leaf is negative.
    return better_of_two(b, sums, labels, post_transform, *((0, 0) if has_negatives else (0.5, 1)))


@translates("TreeEnsemble", domain=MACHINE_LEARNING, ignores=_HIT_RATES)
def ensemble(
    b: Builder,
    x: Tensor,
    *,
    n_targets: int,
    tree_roots: Indices,
    leaf_targetids: Indices,
    leaf_weights: Tensor,
    nodes_featureids: Indices,
    nodes_modes: Tensor,
    nodes_splits: Tensor,
    nodes_trueleafs: Indices,
    nodes_truenodeids: Indices,
    nodes_falseleafs: Indices,
    nodes_falsenodeids: Indices,
    nodes_missing_value_tracks_true: Indices = (),
    membership_values: Tensor | None = None,
    aggregate_function: int = 1,
    post_transform: int = 0,
) -> Tensor:
    """The form of opset 5. A node's key is whether it is a leaf, and its index among the leaves or the branches."""
    refuse(aggregate_function not in (0, 1), "the smallest or largest leaf as the result")
    leaves = enumerate(zip(leaf_targetids, leaf_weights.value.tolist(), strict=True))
    nodes: dict[Hashable, Fork | Votes] = {(1, i): {target: weight} for i, (target, weight) in leaves}
    members, comparisons = iter(membership_values.value.tolist() if membership_values else ()), list(COMPARISONS)
    for i, (feature, mode, value) in enumerate(
        zip(nodes_featureids, nodes_modes.value, nodes_splits.value, strict=True)
    ):
        if_true: Hashable = nodes_trueleafs[i], nodes_truenodeids[i]
        if_false: Hashable = nodes_falseleafs[i], nodes_falsenodeids[i]
        missing = bool(nodes_missing_value_tracks_true and nodes_missing_value_tracks_true[i])
        if mode < len(comparisons):
            nodes[0, i] = Fork(feature, comparisons[mode], value, if_true, if_false, missing)
            continue
        while not np.isnan(member := next(members, np.nan)):  # A set is a chain of tests for equality.
            link = "member", len(nodes)
            nodes[0, i] = nodes[link] = Fork(feature, "EQ", member, if_true, if_false, missing)
            if_false = link
    sums = tree_sums(b, x, [(0, root) for root in tree_roots], nodes, n_targets)
    sums = sums if aggregate_function else b.apply("DIV", sums, len(tree_roots))
    return transformed(b, sums, ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT")[post_transform])
