"""An LSTM, a block of units at a time: first the sums of their four gates, then their states."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mcuplan.ir.arguments import Argument, Code, FirstRow, Read, RingRows, RowCount, Scratch, Window, Write
from mcuplan.ir.candidate import Candidate
from mcuplan.ir.cost import Cost
from mcuplan.ir.problems import Contraction, Dequantization, FloatCell, LstmSteps
from mcuplan.kernels.inner import InnerCall
from mcuplan.kernels.kernel import Kernel, register
from mcuplan.kernels.plain.work import FLOAT_ACTIVATION
from mcuplan.kernels.recurrent.blocks import BlockedProduct, block_size, in_blocks

MOST_UNITS = 8
"""In a block. Their sums take 256 bytes of the stack. With int64 sums there are half as many."""
CALL_CYCLES = 40


@dataclass(frozen=True)
class LstmOutline:
    """What templates/kernels/lstm.c.j2 needs to know of a layer."""

    type: str
    cell_type: str
    sum_type: str
    depth: int
    units: int
    block_units: int
    batch: int
    rows_per_entry: int
    quantizes_asymmetrically: bool | None
    """None unless it is hybrid."""
    has_rows_of_blocks: bool
    of_input: InnerCall
    of_hidden: InnerCall
    update: Code


@register
class LstmKernel(Kernel[LstmSteps]):
    name = "LSTM"
    solves = LstmSteps

    @cached_property
    def block_units(self) -> int:
        problem, chip, sum_type = self.problem, self.chip, self.contractions[0].sum_type
        most = MOST_UNITS // (2 if sum_type == "int64" else 1)
        if chip.longest_call:  # A block must fit a time slice. This errs on the side of a slow kernel.
            weights = 4 * (problem.of_input.depth + problem.units)
            unit = weights * (2 * chip.prices.load + chip.prices.product(sum_type))
            unit += chip.flash_waits(weights * problem.of_input.weights.itemsize) + chip.code_waits(1500)
            unit += 5 * chip.prices.of(**FLOAT_ACTIVATION) if isinstance(problem.arithmetic, FloatCell) else 800
            most = max(1, min(most, int((chip.longest_call - self._preparing_cycles) / unit)))
        return block_size(problem.units, most)

    @cached_property
    def contractions(self) -> tuple[Contraction, Contraction]:
        """With the input and with the hidden state. int64 sums are narrowed to int32 where all of them fit that."""
        both = self.problem.of_input, self.problem.of_hidden
        if both[0].sum_type != "int64" or any(
            np.abs(each.bias / 2**31).max() + each.product_bound / 2**31 >= 1 for each in both
        ):
            return both
        of_input, of_hidden = (
            replace(each, output=replace(each.output, type="int32"), bias=each.bias.astype(np.int32)) for each in both
        )
        return of_input, of_hidden

    def update(self) -> tuple[Code, Cost]:
        """The function `(of_input, of_hidden, cell, hidden, count)`, which takes sums as [gate][unit of the block] and
        gives `count` units their new states. Its cost is for a row of one unit."""
        problem, prices = self.problem, self.chip.prices
        cell = problem.arithmetic
        if isinstance(cell, FloatCell):
            code = Code("lstm.float_update", name="update_float_units", size=self.block_units, clip=cell.clip)
            return code, Cost(per_row=5 * prices.of(**FLOAT_ACTIVATION), code_bytes=1500)
        types = {"type": problem.output.type, "sum": self.contractions[0].sum_type}
        code = Code("lstm.integer_update", name="update_units", size=self.block_units, cell=cell, **types)
        activations = 5 * (140 if cell.like_litert else 16 + 2 * prices.load)
        return code, Cost(per_row=activations + 10 * (10 + prices.load + prices.long_multiply_add), code_bytes=900)

    def candidates(self) -> Iterator[Candidate]:
        problem, units = self.problem, in_blocks(self.problem.units, self.block_units)
        channels = np.hstack([gate * problem.units + units for gate in range(4)])
        products = [BlockedProduct(each, channels, self.chip) for each in self.contractions]
        update, update_cost = self.update()
        block_cycles = 20 + sum(product.cycles for product in products) + update_cost.cycles(self.block_units)
        block_bytes = update_cost.code_bytes + sum(product.code_bytes for product in products)
        if block_bytes > self.chip.flash.code_cache_bytes:  # Its parts push each other out of the cache.
            block_cycles += self.chip.code_waits(block_bytes)
        if update_cost.code_bytes > self.chip.flash.code_cache_bytes:
            block_cycles += self.block_units * self.chip.code_waits(update_cost.code_bytes)
        step_cycles = self._preparing_cycles + len(units) * block_cycles
        # Then a row is one block of one step, so that a call can be short. The output cannot stream that way.
        is_cut = len(units) > 1 and CALL_CYCLES + step_cycles > (self.chip.longest_call or math.inf)
        stage = problem.of_input.stage
        is_hybrid = isinstance(stage, Dequantization)
        of_input, input_arguments = products[0].call("input", "quantized_input" if is_hybrid else "input", "of_input")
        vector = "quantized_hidden" if is_hybrid else "hidden"
        of_hidden, hidden_arguments = products[1].call("hidden", vector, "of_hidden")
        steps = LstmOutline(
            *(problem.output.type, problem.cell.type, self.contractions[0].output.type),
            *(problem.of_input.depth, problem.units, self.block_units, problem.batch, problem.rows_per_entry),
            stage.is_asymmetric if isinstance(stage, Dequantization) else None,
            is_cut,
            of_input,
            of_hidden,
            update,
        )
        yield Candidate(
            Code("lstm.lstm", name=f"lstm_{problem.of_input.depth}_to_{problem.units}", steps=steps),
            self._operands(is_cut, is_hybrid) | input_arguments | hidden_arguments,
            rows=problem.steps * (len(units) if is_cut else 1),
            ordered=True,
            multiplies=problem.steps * (problem.of_input.multiplies + problem.of_hidden.multiplies),
            cost=Cost(
                per_call=CALL_CYCLES + (self._preparing_cycles if is_cut else 0),
                per_row=step_cycles / len(units) if is_cut else step_cycles,
                code_bytes=200 + block_bytes,
            ),
            kernel_name=f"{self.name} on {products[0].kernel_name}",
        )

    @property
    def _preparing_cycles(self) -> float:
        """What a step spends outside its blocks: copying the hidden state, and quantising both vectors if hybrid."""
        problem = self.problem
        values = problem.of_input.depth + problem.units if isinstance(problem.of_input.stage, Dequantization) else 0
        return 40 + 2 * problem.units + values * (35 + 8 * self.chip.prices.float_operation)

    def _operands(self, is_cut: bool, is_hybrid: bool) -> dict[str, Argument]:
        problem = self.problem
        step_of_row = np.arange(problem.steps).repeat(len(in_blocks(problem.units, self.block_units)))
        return {
            "inputs": Read(problem.input, Window(problem.steps, step_of_row, step_of_row + 1) if is_cut else "rows"),
            **({"ring_rows": RingRows(problem.input)} if is_cut else {}),
            "hidden_state": Write(problem.hidden),
            "cell_state": Write(problem.cell),
            "outputs": Write(problem.output, "whole" if is_cut else "rows"),
            "first_row": FirstRow(),
            "rows": RowCount(),
            **({"quantized_input": Scratch(problem.of_input.depth + problem.units)} if is_hybrid else {}),
        }
