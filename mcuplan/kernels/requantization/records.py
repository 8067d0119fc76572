"""What a kernel that finishes in C needs: the weights as stored, where each sum starts, and the output stage.

It multiplies the inputs as they are stored, and padding holds their zero point. What that adds to a sum is taken out
of the bias beforehand, or for a hybrid layer, whose zero point is only known at run time, in the output stage.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from mcuplan.chips.chip import Chip
from mcuplan.ir.arguments import Argument, Constant, c_type
from mcuplan.ir.graph import Array
from mcuplan.ir.problems import Contraction, Dequantization, DoubleRequantization, RawSums, Requantization
from mcuplan.kernels.plain.work import output_cycles

Method = Literal["copy", "add", "line", "signed_line", "twice", "once", "wide", "double", "hybrid", "hybrid_stepwise"]
"""templates/kernels/outputs.c.j2 says what each does, and what it reads from a channel's record."""


@dataclass(frozen=True)
class Finish:
    """What the C function from a sum to an output depends on."""

    method: Method
    sum: str
    output: str
    record_type: str
    record_size: int
    """The elements that each channel has in `records`; 0 if there is no such argument."""
    shared_record: tuple[int, ...] = ()
    """The one record of all channels, if they have the same."""
    bounds: tuple[float, float] | None = None
    zero_point: int = 0

    @property
    def is_hybrid(self) -> bool:
        return self.method in ("hybrid", "hybrid_stepwise")


class Outputs:
    def __init__(self, problem: Contraction) -> None:
        self._problem = problem
        is_short = problem.sum_type == "int64" and problem.products_fit_int32
        self.sum_type = "int32" if is_short else problem.sum_type
        """The type in which a tile sums. It can be int32 even with an int64 bias, which is only added afterwards."""
        self.has_starts = problem.bias.dtype == np.int32
        """Whether the sums start from the bias. Otherwise the output stage adds it."""
        self.weight_offset = (128 if problem.weights.dtype == np.uint8 else 0) - problem.weight_zero_point

    @cached_property
    def weights(self) -> Array:
        """[channel, tap]. They are float32 or int8, and count as `weight_offset` more than is stored."""
        weights = self._problem.weights_by_channel
        return (weights ^ 128).view(np.int8) if weights.dtype == np.uint8 else weights

    @cached_property
    def bias(self) -> Array:
        """The bias, less what the input's zero point adds to the sum. An int32 one wraps, as the sum does."""
        problem = self._problem
        if problem.bias.dtype == np.float32:
            return problem.bias
        return problem.folded_bias.astype(problem.bias.dtype)

    @cached_property
    def finish(self) -> Finish:
        stage, (method, records) = self._problem.stage, self._records
        is_shared = isinstance(stage, Requantization) and bool((records == records[0]).all())
        return Finish(
            method,
            self.sum_type,
            self._problem.output.type,
            records.dtype.name,
            record_size=0 if is_shared else records.shape[1],
            shared_record=tuple(records[0].tolist()) if is_shared else (),
            bounds=None if isinstance(stage, RawSums) else (stage.low, stage.high),
            zero_point=stage.zero_point if isinstance(stage, Requantization | DoubleRequantization) else 0,
        )

    @cached_property
    def arguments(self) -> dict[str, Argument]:
        records = {"records": Constant("records", self.records.ravel())} if self.finish.record_size else {}
        return {**records, **({"range": self._problem.read_range} if self.finish.is_hybrid else {})}

    @property
    def records(self) -> Array:
        """[channel, element]"""
        return self._records[1]

    @property
    def parameters(self) -> list[str]:
        """The declarations of `starts` and of the `arguments`, for a function that has them."""
        records = [f"const {c_type(self.finish.record_type)} *records"] * bool(self.finish.record_size)
        return ["const int32_t *starts"] * self.has_starts + records + ["const float *range"] * self.finish.is_hybrid

    def cycles(self, chip: Chip) -> float:
        """From one sum to its output."""
        cycles, prices = output_cycles(self._problem.stage, chip.prices), chip.prices
        is_by_halves = self.finish.method in ("line", "signed_line")
        if is_by_halves and not chip.target.backend.has_long_multiply:
            return cycles - prices.long_multiply_add + prices.of(step=16, multiply_add=4)
        return cycles

    @cached_property
    def _records(self) -> tuple[Method, Array]:
        """With one row for each channel."""
        stage, bias = self._problem.stage, np.zeros_like(self.bias) if self.has_starts else self.bias
        if isinstance(stage, Requantization):
            return _requantizing(stage, bias, is_wide=not self.has_starts)
        if isinstance(stage, DoubleRequantization):
            return "double", np.stack([bias.astype(np.float64), stage.factors], axis=1)
        if isinstance(stage, Dequantization):
            totals = [self._problem.centred_weights.sum(axis=1)] if stage.is_asymmetric else []
            columns = [bias, stage.weight_scales, *totals]
            return "hybrid_stepwise" if stage.is_stepwise else "hybrid", np.stack(columns, axis=1).astype(np.float32)
        return ("copy", np.zeros((len(bias), 0), np.int32)) if self.has_starts else ("add", bias[:, np.newaxis])


def _requantizing(stage: Requantization, bias: Array, is_wide: bool) -> tuple[Method, Array]:
    """Where every factor is below 1/2, an output is the upper word of sum * multiplier + offset, shifted right.

    A floor of a floor is one floor, so the offset can hold both of the reference's roundings, and an int64 bias too.
    """
    multipliers, shifts = stage.multipliers.astype(np.int64), stage.shifts.astype(np.int64)
    method: Method
    if (shifts[multipliers != 0] >= 0).any():
        method, offsets = "wide" if is_wide else "once" if stage.rounds_once else "twice", bias.astype(np.int64)
    else:
        right = np.maximum(-shifts, 1)
        spare_bits = np.minimum(right - 1, 16) if is_wide else 0  # They keep the product of a long sum within 64 bits.
        multipliers, shifts = multipliers >> spare_bits, right - 1 - spare_bits
        offsets = bias * multipliers + (1 << 31 + shifts) + (0 if stage.rounds_once else 1 << 30)
        # Only the second of two roundings takes negative halves down, and a ReLU hides that.
        method = "signed_line" if not stage.rounds_once and stage.low < stage.zero_point else "line"
    return method, np.stack([offsets, offsets >> 32, multipliers, shifts], axis=1).astype(np.int32)
