"""float32 fully connected layers whose weights are only known at run time, as in attention.

Those cannot be packed, so the lanes run along the depth, and each channel's four lanes are added up at the end.
"""

from collections.abc import Iterator
from functools import cache

from mcuplan.backends.arm.assembler import Function, Register, at
from mcuplan.backends.arm.assembler.vectors import LANES, VECTOR_BYTES, VectorAssembler
from mcuplan.backends.helium.floats import Bounds, bounds_of, clamp_floats, with_plain_c
from mcuplan.chips.chip import Chip
from mcuplan.integers import round_up
from mcuplan.ir.arguments import Argument, Constant, Read
from mcuplan.kernels.kernel import RoundsOtherwise, only_if
from mcuplan.kernels.product import ProductKernel
from mcuplan.kernels.routine import Routine
from mcuplan.kernels.tiles import Tiles


class UnpackedFloats(RoundsOtherwise, ProductKernel):
    name = "Helium float dot products"
    variants = ("float32",)
    packs_weights = False

    def applies(self) -> bool:
        return super().applies() and self.problem.weight_tensor is not None and self.geometry.is_pointwise

    @only_if
    def fills_a_vector(self) -> bool:
        """There are at least 4 output channels."""
        return self.problem.geometry.output_channels >= LANES

    def ways(self) -> Iterator[Tiles]:
        problem, channels, depth, bounds = (
            self.problem,
            self.geometry.output_channels,
            self.depth,
            bounds_of(self.problem),
        )
        assert problem.weight_tensor
        function, pixel_cycles = _four_channels(depth, self.pitch, bounds, self.chip)
        multiply = with_plain_c("four_channels", function, depth=depth, pitch=self.pitch, bounds=bounds)

        def routines(pixels: int) -> list[Routine]:
            cost = (
                round_up(channels, LANES) // LANES * (function.cycles + 8 + pixels * pixel_cycles),
                function.bytes + 70,
            )
            name, macro = f"multiply_unpacked_{depth}_to_{channels}", "helium/floats.by_four_channels"
            return [
                Routine.in_c(macro, name, function.parameters, *cost, channels=channels, depth=depth, multiply=multiply)
            ]

        bias = Read(problem.bias_tensor) if problem.bias_tensor else Constant("bias", problem.bias)
        operands: dict[str, Argument] = {"weights": Read(problem.weight_tensor), "bias": bias}
        yield Tiles(pixels=1, routines=routines, grain_pixels=4, operands=operands)


@cache
def _four_channels(depth: int, pitch: int, bounds: Bounds, chip: Chip) -> tuple[Function, float]:
    """Also returns the cycles for each pixel."""
    asm = VectorAssembler(chip)
    declarations = "const float *input", "float *output", "int32_t pixels", "const float *weights", "const float *bias"
    input, output, pixels, weights, bias = map(asm.parameter, declarations)
    rows, sums = asm.take(LANES, "the next weights of each channel"), asm.take(LANES, "each channel's sums", "q")
    with asm.loop(times=0) as each_pixel:
        for index, (row, total) in enumerate(zip(rows, sums, strict=True)):
            asm.add(row, weights, 4 * index * depth)
            asm.broadcast(total, 32, 0)
        with asm.borrow(2, "inputs, and weights", "q") as (inputs, factors), asm.repeated(depth, lanes=LANES):
            asm.step("vldrw.32", inputs, input, VECTOR_BYTES)
            for row, total in zip(rows, sums, strict=True):
                asm.step("vldrw.32", factors, row, VECTOR_BYTES)
                asm.op("vfma.f32", total, inputs, factors)
        asm.add(input, input, 4 * (depth - round_up(depth, LANES)))
        lanes = [[Register("s", LANES * total.number + lane) for lane in range(LANES)] for total in sums]
        for first, second in ((0, 1), (2, 3)):
            for each in lanes:
                asm.op("vadd.f32", each[first], each[first], each[second])
        for target, each in zip(lanes[0], lanes, strict=True):
            asm.op("vadd.f32", target, each[0], each[2])
        asm.op("vldrw.32", sums[1], at(bias))
        asm.op("vadd.f32", sums[0], sums[0], sums[1])
        clamp_floats(asm, sums[:1], bounds)
        asm.step("vstrw.32", sums[0], output, 4 * pitch)
        asm.op("subs", pixels, pixels, 1)
        asm.repeat(each_pixel, "ne")
    summary = f"Four output channels of each pixel, from their rows of {depth} weights."
    return asm.finish(f"four_float_dot_products_depth{depth}", summary), each_pixel.cycles
