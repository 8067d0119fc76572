"""float32 fully connected layers whose weights are only known at run time, as in attention.

Those cannot be packed, so the lanes run along the depth, and each channel's four lanes are added up at the end.
"""

from collections.abc import Iterator
from functools import cache

from mcuplan.assembler import Function, Register, at
from mcuplan.assembler.vectors import LANES, VECTOR_BYTES, VectorAssembler
from mcuplan.chips.chip import Chip
from mcuplan.integers import round_up
from mcuplan.ir.arguments import Argument, Code, Constant, Read, RowCount
from mcuplan.ir.candidate import Candidate, Cost
from mcuplan.ir.problems import Contraction
from mcuplan.kernels.common import grain
from mcuplan.kernels.helium.floats import Bounds, bounds_of, clamp_floats, with_plain_c
from mcuplan.kernels.kernel import Kernel, RoundsOtherwise, only_if, register
from mcuplan.targets import Feature


@register
class UnpackedFloats(RoundsOtherwise, Kernel[Contraction]):
    name = "Helium float dot products"
    solves = Contraction
    needs = (Feature.HELIUM,)

    def applies(self) -> bool:
        problem = self.problem
        is_dense = problem.geometry.is_pointwise and not (problem.is_depthwise or problem.is_transposed)
        has_plain_layout = problem.groups == 1 and problem.matrices is None
        return problem.input.type == "float32" and problem.weight_tensor is not None and is_dense and has_plain_layout

    @only_if
    def fills_a_vector(self) -> bool:
        """There are at least 4 output channels."""
        return self.problem.geometry.output_channels >= LANES

    def candidates(self) -> Iterator[Candidate]:
        problem, geometry, bounds = self.problem, self.problem.geometry, bounds_of(self.problem)
        assert problem.weight_tensor
        channels, depth, pitch = geometry.output_channels, problem.depth, problem.pixel_pitch
        function, pixel_cycles = _four_channels(depth, pitch, bounds, self.chip)
        code = Code(
            "helium/floats.by_four_channels",
            name=f"multiply_unpacked_{depth}_to_{channels}",
            channels=channels,
            depth=depth,
            multiply=with_plain_c("four_channels", function, depth=depth, pitch=pitch, bounds=bounds),
        )
        arguments: dict[str, Argument] = {"input": Read(problem.input, "rows"), "output": problem.write}
        arguments |= {"pixels": RowCount(geometry.x.output), "weights": Read(problem.weight_tensor)}
        arguments["bias"] = Read(problem.bias_tensor) if problem.bias_tensor else Constant("bias", problem.bias)
        calls = geometry.batch * round_up(channels, LANES) // LANES
        cost = Cost(
            per_call=calls * (function.cycles + 8),
            per_row=calls * geometry.x.output * pixel_cycles,
            code_bytes=function.bytes + 70,
        )
        rows = geometry.y.output
        yield Candidate(
            code, arguments, rows, grain(geometry, 4), geometry.batch, multiplies=problem.multiplies, cost=cost
        )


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
