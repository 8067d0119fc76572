"""Other forms of some operators, which suit a moving input better."""

from dataclasses import replace

from mcuplan.ir.graph import Operator, Tensor
from mcuplan.ops.pooling import PoolOperator
from mcuplan.ops.reduction import Reducing
from mcuplan.ops.split import Splitting
from mcuplan.ops.windows import Padding
from mcuplan.passes.hopping.sliding import TakeView, part_of, row_size, time_axis
from mcuplan.passes.rewriting import identity_of, reshape


def moving_form(operator: Operator) -> list[Operator]:
    """A split within the rows becomes one operator for each part. The maximum of the window becomes an ordinary pool,
    whose kernels are tuned and read rings."""
    match operator:
        case Splitting() if operator.split_axis > time_axis(operator.source):
            pairs, own = zip(operator.views(), operator.outputs, strict=True), part_of(operator)
            return [TakeView(inputs=(operator.source,), outputs=(output,), view=view, **own) for view, output in pairs]
        case PoolOperator() if operator.is_maximum and reduces_window(operator):
            return [replace(operator, is_excerpt=True)]
        case Reducing(kind="REDUCE_MAX") if operator.variant in ("int8", "int16") and reduces_window(operator):
            return _as_pool(operator)
    return [operator]


def reduces_window(operator: PoolOperator | Reducing) -> bool:
    """Whether each result comes from one channel in all rows of the input."""
    shape = operator.input.shape
    if isinstance(operator, PoolOperator):
        return shape[0] == 1 and all(a.output == 1 and a.taps - a.padding >= a.input for a in operator.axes())
    kept = [axis for axis, size in enumerate(shape) if size > 1 and axis not in operator.axes]
    return operator.depth > 1 and all(axis < min(kept, default=len(shape)) for axis in operator.axes if shape[axis] > 1)


def _as_pool(maximum: Reducing) -> list[Operator]:
    input, channels = maximum.input, maximum.output.count
    height, width = input.rows, row_size(input) // channels
    image = Tensor(input.name, input.type, (1, height, width, channels))
    pooled = Tensor(maximum.output.name, input.type, (1, 1, 1, channels))
    window = {"filter_height": height, "filter_width": width, "stride_h": 1, "stride_w": 1, "padding": Padding.VALID}
    fields = {"kind": "MAX_POOL_2D", "is_excerpt": True, **window, **identity_of(maximum)}
    pool = PoolOperator(inputs=(image,), outputs=(pooled,), **fields)
    return [reshape(input, image, maximum), pool, reshape(pooled, maximum.output, maximum)]
