"""Software floats are quicker on zeros, and about half of what a ReLU gives is zero."""

from collections.abc import Iterator

from mcuplan.chips.chip import Chip
from mcuplan.ops.movement import Movement
from mcuplan.ops.quantized import Activation
from mcuplan.schedule.storage import Program

_SHARE_AFTER_RELU = 0.8
"""benchmarks/prices.py measures 0.84 on Cortex-M0+ and 0.77 on Cortex-M3."""


def shares_of_cost(program: Program, chip: Chip) -> Iterator[float]:
    """For each layer, the share of its stated cycles that it is likely to take, given what came before it."""
    is_rectified: dict[object, bool] = {}
    for layer in program.layers:
        inputs = [read.tensor for read in layer.reads if read.tensor.type == "float32"]
        has_zeros = any(is_rectified.get(program.parts[tensor].storage) for tensor in inputs)
        yield _SHARE_AFTER_RELU if has_zeros and layer.multiplies and chip.target.backend.has_soft_floats else 1
        activation = getattr(layer.operator, "fused_activation_function", None)
        rectifies = activation in (Activation.RELU, Activation.RELU6) or layer.label in ("relu", "relu6")
        for write in layer.writes:
            keeps_zeros = has_zeros and isinstance(layer.operator, Movement)
            is_rectified[program.parts[write.tensor].storage] = rectifies or keeps_zeros
