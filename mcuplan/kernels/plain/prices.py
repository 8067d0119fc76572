"""What the steps of a contraction cost in compiled C, in cycles. The figures are read from gcc's code at -O2."""

from dataclasses import dataclass

from mcuplan.chips.chip import Chip
from mcuplan.ir.problems import Clamp, Dequantization, DoubleRequantization, OutputStage, RawSums
from mcuplan.targets import Feature, InstructionSet


@dataclass(frozen=True)
class Prices:
    load: float
    loop: float
    """One pass of a loop: its count, its comparison and its branch."""
    multiply_add: float
    long_multiply_add: float
    """Of two int32 into an int64."""
    float_operation: float
    division: float
    library_call: float = 150
    """What a float function of the C library takes beside its arithmetic."""

    @property
    def has_fpu(self) -> bool:
        return self.float_operation == 1

    @property
    def float_activation(self) -> float:
        """A logistic or a tanh, through the C library."""
        return self.library_call + 22 * self.float_operation

    def product(self, sum_type: str) -> float:
        """Of multiplying two values and adding the product to a sum of this type."""
        if sum_type == "float32":
            return 2 * self.float_operation
        return self.long_multiply_add if sum_type == "int64" else self.multiply_add

    def output(self, stage: OutputStage) -> float:
        """From a sum in a register to its stored output, at best."""
        match stage:
            case RawSums():
                return 3
            case Clamp():
                return 8 + 3 * self.float_operation
            case Dequantization():
                return 10 + 6 * self.float_operation
            case DoubleRequantization():
                return 500  # Doubles are computed in software on nearly all of these cores.
        return 12 + 2 * self.load + self.long_multiply_add


def prices_of(chip: Chip) -> Prices:
    instruction_set = chip.target.instruction_set
    division = 7 if chip.has(Feature.DIVIDE) else 40
    if instruction_set is InstructionSet.THUMB1:
        # With only eight registers to work in, a sum is moved in and out around each addition.
        return Prices(load=3, loop=6, multiply_add=4, long_multiply_add=60, float_operation=135, division=division)
    if instruction_set is InstructionSet.RISCV:
        floats = 1 if chip.has(Feature.FPU) else 100
        return Prices(load=1.5, loop=4, multiply_add=2, long_multiply_add=6, float_operation=floats, division=division)
    if chip.has(Feature.HELIUM):
        return Prices(1.5, 4, multiply_add=1, long_multiply_add=2, float_operation=1, division=7, library_call=80)
    # What `portable` runs on is not known. It is taken to be like a Cortex-M4.
    if chip.has(Feature.DSP) or instruction_set is InstructionSet.PORTABLE:
        return Prices(load=1.5, loop=4, multiply_add=1, long_multiply_add=2, float_operation=1, division=7)
    return Prices(load=1.5, loop=4, multiply_add=2, long_multiply_add=6, float_operation=50, division=division)
