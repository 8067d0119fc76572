"""Replaces the groups of small operators that converters write for GELU, SiLU, layer normalisation and the like.

Each converter spells these differently, so a group is recognised by what it computes: it is evaluated in float64 on a
range of inputs, and compared with the function's definition.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mcuplan.errors import naming
from mcuplan.ir.graph import OMITTED, Array, Graph, Operator, Tensor, constant
from mcuplan.ops.activations import Gelu, HardSwish, Relu
from mcuplan.ops.arithmetic import BinaryArithmetic
from mcuplan.ops.elementwise import Elementwise
from mcuplan.ops.functions import FUNCTIONS
from mcuplan.ops.fusions import LayerNorm, Silu, Tabulated
from mcuplan.ops.quantized import Activation, Fused
from mcuplan.ops.reduction import Total
from mcuplan.passes.groups import OperatorGroup, replace_groups
from mcuplan.passes.rewriting import identity_of, is_plain_elementwise

_ARITHMETIC = {"ADD", "SUB", "MUL", "DIV", "NEG", "POW", "SQUARE"}
_IN_ACTIVATIONS = _ARITHMETIC | {"EXP", "ERF", "TANH", "LOGISTIC", "RELU", "RELU6", "RELU_0_TO_1", "MINIMUM", "MAXIMUM"}
_ROOTS = {"SQRT", "RSQRT"}
_IN_NORMALIZATIONS = _ARITHMETIC | _ROOTS | {"SQUARED_DIFFERENCE"}
_ACTIVATIONS: Mapping[str, Callable[..., Operator]] = {
    "gelu": partial(Gelu, kind="GELU"),
    "gelu_tanh": partial(Gelu, kind="GELU", approximate=True),
    "hard_swish": partial(HardSwish, kind="HARD_SWISH"),
    "silu": partial(Silu, kind="SILU"),
}
_MAGNITUDES = np.concatenate([np.arange(1, 200) / 16, np.logspace(-10, 30, 41)])
_PROBES = np.concatenate([-_MAGNITUDES, _MAGNITUDES])
_TOLERANCE = 1e-6
"""A group may differ from its function by this share of the input, since its constants were rounded to float32."""


def fuse_activations(graph: Graph, *, with_silu: bool = True) -> Graph:
    """SiLU can be left out because it is the only one that .tflite files have no operator for."""

    def belongs(operator: Operator) -> bool:
        return operator.kind in _IN_ACTIVATIONS and _is_inexact_float(operator) and _has_single_constants(operator)

    def replacement(group: OperatorGroup) -> list[Operator]:
        found = _evaluated(group, _PROBES)[group.output]
        for name, make in _ACTIVATIONS.items():
            with np.errstate(all="ignore"):
                is_equal = (np.abs(found - FUNCTIONS[name](_PROBES)) <= _TOLERANCE * np.abs(_PROBES)).all()
            if is_equal and (with_silu or name != "silu"):
                return [make(**_in_place_of(group))]
        return []

    return replace_groups(graph, belongs, replacement)


def fuse_normalizations(graph: Graph) -> Graph:
    def belongs(operator: Operator) -> bool:
        if isinstance(operator, Total):
            is_last = operator.axes == (len(operator.input.shape) - 1,)
            return operator.kind == "MEAN" and operator.keep_dims and is_last and _is_inexact_float(operator)
        constants = (tensor for tensor in operator.inputs if tensor.is_constant)
        is_along_last = all(tensor.count == max(tensor.shape[-1:], default=1) for tensor in constants)
        return operator.kind in _IN_NORMALIZATIONS and _is_inexact_float(operator) and is_along_last

    return replace_groups(graph, belongs, _normalization)


def tabulate_groups(graph: Graph) -> Graph:
    """The table holds what the operators would compute one by one, even where they go through floats."""

    def belongs(operator: Operator) -> bool:
        if not (is_plain_elementwise(operator) and _has_single_constants(operator)):
            return False
        with naming(operator):
            return all(operator.formula(rounding).evaluate for rounding in ("tflm", "litert"))

    def replacement(group: OperatorGroup) -> list[Operator]:
        if group.source.type not in ("int8", "uint8") or group.output.dtype.itemsize > 1:
            return []
        steps = tuple(step for step in group.operators if isinstance(step, Elementwise))
        return [Tabulated(kind="TABLE", **_in_place_of(group), source=group.source, steps=steps)]

    return replace_groups(graph, belongs, replacement)


def _is_inexact_float(operator: Operator) -> bool:
    return operator.variant == "float32" and not operator.keeps_last_bit and operator.output.count > 0


def _has_single_constants(operator: Operator) -> bool:
    """Whether each constant is one number, and all other inputs have the output's shape."""
    return all(t.count == 1 if t.is_constant else t.shape == operator.output.shape for t in operator.inputs)


def _in_place_of(group: OperatorGroup) -> dict[str, Any]:
    return {"inputs": (group.source,), "outputs": (group.output,), **identity_of(group.operators[-1])}


@np.errstate(all="ignore")
def _evaluated(group: OperatorGroup, values: Array) -> dict[Tensor, Array]:
    """Every result of the group in float64, if these are the vectors of its source."""
    known = {group.source: values}
    for step in group.operators:
        if isinstance(step, Elementwise):
            operands = (known[t] if t in known else t.value.ravel().astype(np.float64) for t in step.operands)
            evaluate = step.formula("tflm").evaluate
            assert evaluate
            known[step.output] = evaluate(*operands)
        else:
            known[step.output] = known[step.input].mean(axis=-1, keepdims=True)
    return known


def _normalization(group: OperatorGroup) -> list[Operator]:
    roots, last = [step for step in group.operators if step.kind in _ROOTS], group.operators[-1]
    inner = (step.fused_activation_function for step in group.operators[:-1] if isinstance(step, Fused))
    has_mean = any(isinstance(step, Total) for step in group.operators)
    if len(roots) != 1 or not has_mean or any(inner) or group.source.shape != group.output.shape:
        return []
    if not (isinstance(last, BinaryArithmetic) and last.fused_activation_function is not Activation.NONE):
        return _layer_norm(group, roots[0])
    before = Tensor(f"{group.output.name} before its activation", "float32", group.output.shape)
    plain = replace(last, outputs=(before,), fused_activation_function=Activation.NONE)
    relu = Relu(kind=last.fused_activation_function.name, inputs=(before,), outputs=last.outputs, **identity_of(last))
    fused = _layer_norm(OperatorGroup(group.source, (*group.operators[:-1], plain)), roots[0])
    return fused and [*fused, relu]


@np.errstate(all="ignore")
def _layer_norm(group: OperatorGroup, root: Operator) -> list[Operator]:
    """An input of zeros shows epsilon and beta. Gamma is fitted to other inputs, and must then explain them all."""
    depth = group.source.shape[-1]
    at_zero = _evaluated(group, np.zeros((1, depth)))
    epsilon, beta = float(at_zero[root.input].flat[0]), at_zero[group.output][0]
    x = np.random.default_rng(0).normal(0.5, 1, (6, depth)) * np.logspace(-4, 1, 6)[:, None]
    scaled = _evaluated(group, x)[group.output] - beta
    for centres in True, False:
        deviations = x - centres * x.mean(axis=-1, keepdims=True)
        unit = deviations / np.sqrt(np.square(deviations).mean(axis=-1, keepdims=True) + epsilon)
        gamma = (scaled * unit).sum(axis=0) / np.square(unit).sum(axis=0)
        if np.allclose(scaled, unit * gamma, rtol=_TOLERANCE, atol=1e-12) and np.isfinite(gamma).all():
            inputs = group.source, _weights("gamma", gamma, 1), _weights("beta", beta, 0)
            fields: dict[str, Any] = {**_in_place_of(group), "inputs": inputs}
            return [LayerNorm(kind="LAYER_NORM", **fields, epsilon=epsilon, centres=centres)]
    return []


def _weights(name: str, values: Array, neutral: float) -> Tensor:
    single = np.array(values, np.float32)
    return OMITTED if (single == neutral).all() else constant(name, single)
