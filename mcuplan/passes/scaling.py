"""Runs a batch normalisation that could not be folded, a float MUL and an ADD, as a depthwise filter of one tap.

That reads and writes each element once instead of twice, and every target has a tuned kernel for it.
"""

import numpy as np

from mcuplan.ir.graph import Graph, Operator, constant
from mcuplan.ops.convolution import DepthwiseConv2D
from mcuplan.ops.quantized import Activation, Fused
from mcuplan.passes.derived import reshaped
from mcuplan.passes.folding import affine_of, for_each_channel
from mcuplan.passes.groups import OperatorGroup, replace_groups
from mcuplan.passes.rewriting import identity_of, reshape

_FEWEST_PIXELS = 4
"""The filter cannot work in place, which costs a row of RAM. For a single vector that would double it."""


def fuse_scale_and_shift(graph: Graph) -> Graph:
    return replace_groups(graph, lambda operator: affine_of(operator) is not None, _as_filter)


def _as_filter(group: OperatorGroup) -> list[Operator]:
    source, output = group.source, group.output
    if len(group.operators) != 2 or not source.shape or source.count < _FEWEST_PIXELS * source.shape[-1]:
        return []
    (product, total), channels = group.operators, source.shape[-1]
    first, second = affine_of(product), affine_of(total)
    assert first and second and isinstance(product, Fused) and isinstance(total, Fused)
    # The shift must come second. Moving it past the scale could cancel the digits of an input with a large mean.
    if first.shift.any() or product.fused_activation_function is not Activation.NONE or (second.scale != 1).any():
        return []
    scale, shift = (for_each_channel(np.broadcast_to(x, source.shape), channels) for x in (first.scale, second.shift))
    if scale is None or shift is None or np.abs(scale).max() > np.finfo(np.float32).max:
        return []
    shape = 1, source.rows, source.count // source.rows // channels, channels
    image, result = reshaped(source, shape), reshaped(output, shape)
    weights, bias = scale.astype(np.float32).reshape(1, 1, 1, -1), shift.astype(np.float32)
    layer = DepthwiseConv2D(
        kind="DEPTHWISE_CONV_2D",
        inputs=(image, constant("scale", weights), constant("shift", bias)),
        outputs=(result,),
        stride_h=1,
        stride_w=1,
        fused_activation_function=total.fused_activation_function,
        **identity_of(total),
    )
    return [reshape(source, image), layer, reshape(result, output)]
