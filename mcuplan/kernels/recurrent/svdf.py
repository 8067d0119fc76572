"""An SVDF, a block of filters at a time: first their newest features, then one pass over each filter's memory."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from mcuplan.ir.arguments import Argument, Code, Read, Write
from mcuplan.ir.candidate import Candidate
from mcuplan.ir.cost import Cost
from mcuplan.ir.graph import OMITTED
from mcuplan.ir.problems import Clamp, RawSums, SvdfFactors, SvdfStep
from mcuplan.kernels.inner import InnerCall
from mcuplan.kernels.kernel import Kernel, register
from mcuplan.kernels.plain.work import output_cycles
from mcuplan.kernels.recurrent.blocks import BlockedProduct, block_size, in_blocks

MOST_FILTERS = 32
"""The most filters in a block."""


@dataclass(frozen=True)
class Filters:
    """What templates/kernels/svdf.c.j2 needs to know of a layer."""

    type: str
    state_type: str
    batch: int
    depth: int
    count: int
    block_filters: int
    rank: int
    memory: int
    has_bias: bool
    factors: SvdfFactors | None
    bounds: tuple[float, float]
    state_zero_point: int
    output_zero_point: int
    features: InnerCall
    remember: Code


@register
class SvdfKernel(Kernel[SvdfStep]):
    name = "SVDF"
    solves = SvdfStep

    @cached_property
    def block_filters(self) -> int:
        features = self.problem.features
        return block_size(features.geometry.output_channels, MOST_FILTERS, must_divide=not features.is_constant)

    def remember(self) -> tuple[Code, Cost]:
        """The function `(state, time_weights, newest)`, which moves one filter's memory on, appends the newest feature
        and returns the weighted sum. Its cost is for a row of one filter."""
        state, memory, prices = self.problem.state, self.problem.time_weights.shape[1], self.chip.prices
        name = f"remember_{memory}_{state.type}"
        zero_point = 0 if state.type == "float32" else state.zero_point
        code = Code("svdf.remember", name=name, type=state.type, memory=memory, zero_point=zero_point)
        value = 2 * prices.load + 1 + bool(zero_point) + prices.product(self.problem.features.sum_type)
        return code, Cost(per_row=memory * (value + prices.loop / 8), code_bytes=14 * min(memory, 16))

    def candidates(self) -> Iterator[Candidate]:
        problem, arithmetic, prices = self.problem, self.problem.arithmetic, self.chip.prices
        (count, memory), batch = problem.time_weights.shape, problem.input.shape[0]
        blocks = in_blocks(count, self.block_filters)
        product = BlockedProduct(problem.features, blocks, self.chip)
        features, feature_arguments = product.call("feature", "input", "features")
        remember, remember_cost = self.remember()
        filters = Filters(
            type=problem.input.type,
            state_type=problem.state.type,
            batch=batch,
            depth=problem.features.depth,
            count=count,
            block_filters=self.block_filters,
            rank=problem.rank,
            memory=memory,
            has_bias=problem.bias is not OMITTED,
            factors=None if isinstance(arithmetic, Clamp) else arithmetic,
            bounds=(arithmetic.low, arithmetic.high) if isinstance(arithmetic, Clamp) else (-128, 127),
            state_zero_point=problem.state.zero_point,
            output_zero_point=problem.output.zero_point,
            features=features,
            remember=remember,
        )
        arguments: dict[str, Argument] = {"input": Read(problem.input), "time_weights": Read(problem.time_weights)}
        arguments |= {"bias": Read(problem.bias)} if filters.has_bias else {}
        arguments |= {"state": Write(problem.state), "output": Write(problem.output), **feature_arguments}
        scaling = output_cycles(RawSums(), prices) + 10 + prices.long_multiply_add
        entry = len(blocks) * product.cycles + remember_cost.cycles(count) + (count + count / problem.rank) * scaling
        yield Candidate(
            Code("svdf.svdf", name=f"svdf_{problem.features.depth}_to_{count // problem.rank}", filters=filters),
            arguments,
            multiplies=batch * (problem.features.multiplies + problem.time_weights.count),
            cost=Cost(
                per_call=40 + batch * (entry + self.chip.flash_waits(problem.time_weights.bytes)),
                code_bytes=250 + remember_cost.code_bytes + product.code_bytes,
            ),
            kernel_name=f"{self.name} on {product.kernel_name}",
        )
