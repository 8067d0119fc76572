"""A GRU, a block of units at a time: first the sums of their three gates, then their states."""

from collections.abc import Iterator

import numpy as np

from mcuplan.ir.arguments import Argument, Code, Read, Scratch, Write
from mcuplan.ir.candidate import Candidate
from mcuplan.ir.cost import Cost
from mcuplan.ir.problems import GruSequence
from mcuplan.kernels.kernel import Kernel, register
from mcuplan.kernels.plain.work import FLOAT_ACTIVATION
from mcuplan.kernels.recurrent.blocks import BlockedProduct, block_size, in_blocks

MOST_UNITS = 8
"""In a block."""


@register
class GruKernel(Kernel[GruSequence]):
    name = "GRU"
    solves = GruSequence

    def candidates(self) -> Iterator[Candidate]:
        problem, depth, units = self.problem, self.problem.of_input.depth, self.problem.of_hidden.depth
        steps, contractions = problem.input.count // depth, (problem.of_input, problem.of_hidden)
        size = block_size(units, MOST_UNITS, must_divide=not all(each.is_constant for each in contractions))
        channels = np.vstack([gate * units + in_blocks(units, size) for gate in range(3)])
        products = [BlockedProduct(each, channels, self.chip) for each in contractions]
        of_input, input_arguments = products[0].call("input", "input", "x")
        of_hidden, hidden_arguments = products[1].call("hidden", "hidden", "h")
        shape = {
            "steps": steps,
            "depth": depth,
            "units": units,
            "size": size,
            "keeps_all": problem.output.count > units,
        }
        arguments: dict[str, Argument] = {"input": Read(problem.input), "first_state": Read(problem.first_state)}
        arguments |= {"output": Write(problem.output), "hidden": Scratch(4 * units)}
        activations = 3 * units * self.chip.prices.of(**FLOAT_ACTIVATION)
        yield Candidate(
            Code("gru.gru", name=f"gru_{depth}_to_{units}", of_input=of_input, of_hidden=of_hidden, **shape),
            arguments | input_arguments | hidden_arguments,
            multiplies=steps * sum(each.multiplies for each in contractions),
            cost=Cost(
                per_call=steps * (len(channels) * sum(product.cycles for product in products) + activations),
                code_bytes=1500 + sum(product.code_bytes for product in products),
            ),
            kernel_name=f"{self.name} on {products[0].kernel_name}",
        )
