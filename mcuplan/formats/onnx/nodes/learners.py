"""The models and the preprocessing of scikit-learn, XGBoost and LightGBM, other than trees.

C has no strings or maps. So a label that is a string becomes its index, and a map of scores stays an array.
"""

from collections.abc import Sequence

import numpy as np

from mcuplan.formats.onnx.builder import Builder
from mcuplan.formats.onnx.nodes.activations import softmax
from mcuplan.formats.onnx.nodes.reductions import divided_unless_zero, position, reduced
from mcuplan.formats.onnx.registry import MACHINE_LEARNING, refuse, translates
from mcuplan.ir.graph import Tensor

Floats = Sequence[float]


def transformed(b: Builder, scores: Tensor, how: str) -> Tensor:
    refuse(how not in ("NONE", "LOGISTIC", "SOFTMAX"), f"the post_transform {how!r}")
    return scores if how == "NONE" else b.apply("LOGISTIC", scores) if how == "LOGISTIC" else softmax(b, scores)


def _labelled(b: Builder, index: Tensor, labels: Sequence[int]) -> Tensor:
    is_own_index = list(labels) == list(range(len(labels)))
    return index if is_own_index else b.gather(b.constant(labels, "int64"), index, 0)


def best_of_many(b: Builder, scores: Tensor, labels: Sequence[int], how: str) -> tuple[Tensor, Tensor]:
    """The label and the scores of a classifier with one score for each class."""
    return _labelled(b, position(b, scores, axis=1, keepdims=0), labels), transformed(b, scores, how)


def better_of_two(
    b: Builder, score: Tensor, labels: Sequence[int], how: str, threshold: float, total: float
) -> tuple[Tensor, Tensor]:
    """The same with only the second class's score. Unless they are logits, the two scores add up to `total`."""
    refuse(how not in ("NONE", "LOGISTIC"), f"the post_transform {how!r} of a single score")
    index = b.reshape(b.cast(b.apply("GREATER", score, threshold), "int64"), [-1])
    scores = b.concatenate([b.apply("SUB", total if how == "NONE" else 0, score), score], 1)
    return _labelled(b, index, labels), transformed(b, scores, how)


def _linear(b: Builder, x: Tensor, coefficients: Floats, intercepts: Floats) -> Tensor:
    rows = b.cast(b.reshape(x, (-1, x.shape[-1])), "float32")
    weights = b.reshape(b.constant(coefficients, "float32"), (-1, x.shape[-1]))
    return b.dense(rows, weights, b.constant(intercepts, "float32") if intercepts else None)


@translates("LinearRegressor", domain=MACHINE_LEARNING, ignores="targets")
def linear_regressor(b: Builder, x: Tensor, *, coefficients: Floats, intercepts: Floats = ()) -> Tensor:
    return _linear(b, x, coefficients, intercepts)


@translates("LinearClassifier", domain=MACHINE_LEARNING, ignores="multi_class")
def linear_classifier(
    b: Builder,
    x: Tensor,
    *,
    coefficients: Floats,
    intercepts: Floats = (),
    classlabels_ints: Sequence[int] = (),
    classlabels_strings: Sequence[str] = (),
    post_transform: str = "NONE",
) -> tuple[Tensor, ...]:
    scores, labels = _linear(b, x, coefficients, intercepts), classlabels_ints or range(len(classlabels_strings))
    if (scores.shape[1], len(labels)) == (1, 2):
        return better_of_two(b, scores, labels, post_transform, threshold=0, total=1)
    refuse(scores.shape[1] != len(labels) or len(labels) < 2, f"{scores.shape[1]} scores for {len(labels)} classes")
    return best_of_many(b, scores, labels, post_transform)


@translates("SVMRegressor", domain=MACHINE_LEARNING, ignores="kernel_params")
def linear_support_vectors(b: Builder, x: Tensor, *, coefficients: Floats, rho: Floats) -> Tensor:
    """This is how LinearSVR is exported. One with a kernel has more attributes, and so is refused."""
    return _linear(b, x, coefficients, rho)


@translates("Scaler", domain=MACHINE_LEARNING)
def scaler(b: Builder, x: Tensor, *, offset: Floats = (0,), scale: Floats = (1,)) -> Tensor:
    return b.apply("MUL", b.apply("SUB", b.cast(x, "float32"), np.array(offset)), np.array(scale))


@translates("Normalizer", domain=MACHINE_LEARNING)
def normalizer(b: Builder, x: Tensor, *, norm: str = "MAX") -> Tensor:
    x, reduction = b.cast(x, "float32"), {"MAX": "ReduceMax", "L1": "ReduceL1", "L2": "ReduceL2"}[norm]
    return divided_unless_zero(b, x, reduced(b, reduction, x, [-1]))


@translates("Binarizer", domain=MACHINE_LEARNING)
def binarizer(b: Builder, x: Tensor, *, threshold: float = 0.0) -> Tensor:
    return b.cast(b.apply("GREATER", b.cast(x, "float32"), threshold), x.type)


@translates("Imputer", domain=MACHINE_LEARNING)
def imputer(b: Builder, x: Tensor, *, imputed_value_floats: Floats, replaced_value_float: float = 0.0) -> Tensor:
    replaced = replaced_value_float
    is_missing = b.apply("NOT_EQUAL", x, x) if np.isnan(replaced) else b.apply("EQUAL", x, replaced)
    return b.apply("SELECT_V2", is_missing, np.array(imputed_value_floats), x)


@translates("OneHotEncoder", domain=MACHINE_LEARNING)
def one_hot_encoder(b: Builder, x: Tensor, *, cats_int64s: Sequence[int]) -> Tensor:
    return b.cast(b.apply("EQUAL", b.reshape(b.cast(x, "int64"), (*x.shape, 1)), np.array(cats_int64s)), "float32")


@translates("ArrayFeatureExtractor", domain=MACHINE_LEARNING)
def features(b: Builder, x: Tensor, indices: Tensor) -> Tensor:
    return b.gather(b.reshape(x, (1, x.count)) if len(x.shape) == 1 else x, b.reshape(indices, [-1]), -1)


@translates("FeatureVectorizer", domain=MACHINE_LEARNING)
def joined_features(b: Builder, *parts: Tensor, inputdimensions: Sequence[int]) -> Tensor:
    rows = [b.reshape(b.cast(x, "float32"), (x.shape[0] if len(x.shape) > 1 else 1, -1)) for x in parts]
    widths = zip(rows, inputdimensions, strict=True)
    return b.concatenate([b.pad(x, [(0, 0), (0, width - x.shape[1])]) for x, width in widths], 1)


@translates("ZipMap", domain=MACHINE_LEARNING, ignores="classlabels_int64s classlabels_strings")
def scores_by_label(b: Builder, scores: Tensor) -> Tensor:
    return scores
