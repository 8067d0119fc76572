"""The driver of products whose weights are only known at run time, as in attention: templates/kernels/matrices.c.j2.

Each right matrix is packed into scratch, in the order in which a microkernel reads constant weights. That takes a few
cycles for each weight, which the rows of the left matrix share. For few rows, or little RAM, it is read where it lies.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from mcuplan.integers import round_up
from mcuplan.ir.arguments import Argument, Code, Constant, FirstRow, Read, RowCount, Scratch
from mcuplan.ir.candidate import Candidate
from mcuplan.ir.cost import Cost
from mcuplan.ir.graph import Array
from mcuplan.ir.problems import Axis, Contraction
from mcuplan.kernels.inner import Surroundings, Value, inner_call
from mcuplan.kernels.kernel import Kernel, register
from mcuplan.kernels.layouts import LaidOutWeights, Packer, WeightLayout
from mcuplan.kernels.plain.matrices import unpacked_product
from mcuplan.kernels.rewritten.ordinary import ordinary_candidates, tile_candidates

PRODUCT_CYCLES = 30
"""What it takes to find a product's matrices and rows."""


def has_computed_matrix(problem: Contraction) -> bool:
    is_dense = problem.geometry.is_pointwise and not problem.is_depthwise and problem.groups == 1
    return is_dense and problem.weight_tensor is not None


@register
class MatrixProducts(Kernel[Contraction]):
    name = "matrices"
    solves = Contraction

    def applies(self) -> bool:
        return has_computed_matrix(self.problem) and self.problem.bias_tensor is None

    def candidates(self) -> Iterator[Candidate]:
        unpacked = unpacked_product(self.problem, self.chip)
        yield self.each_product(unpacked, reads_any_rows=True) if self.problem.matrices else unpacked
        if not self._can_pack:
            return
        stand_in, chip = self._stand_in(), replace(self.chip, has_weights_in_ram=True, longest_call=None)
        for offers in ordinary_candidates, tile_candidates:
            if laid_out := [(each, layout) for each in offers(stand_in, chip) if (layout := self._layout_of(each))]:
                yield from (self.each_product(each, self._packer(each, layout)) for each, layout in laid_out)
                return

    @property
    def _rows(self) -> int:
        """The rows of one product."""
        return self.problem.matrices.rows if self.problem.matrices else self.problem.geometry.y.output

    @property
    def _can_pack(self) -> bool:
        """The left matrix must have several rows, and only int8 may have zero points."""
        problem, geometry = self.problem, self.problem.geometry
        is_symmetric = problem.variant == "int16" and not (problem.input.zero_point or problem.weight_zero_point)
        has_rows = self._rows > 1 and geometry.x.output == geometry.batch == 1
        return has_rows and (is_symmetric or problem.variant in ("float32", "other int8"))

    def _stand_in(self) -> Contraction:
        """One product, with the constant weights that allow a microkernel the fewest shortcuts."""
        problem, weights, bias = self.problem, self.problem.weights, self.problem.bias
        limits = np.iinfo(weights.dtype) if weights.dtype.kind == "i" else None
        worst = 1 if not limits else limits.max if problem.weight_zero_point < 0 else limits.min
        if problem.input.type == "int8":
            # The packing brings the real biases. These have the sign of the largest sum, so that they bound all others.
            is_positive = (problem.weight_zero_point < 0) == (problem.input.zero_point < 0)
            bias = np.abs(bias) if is_positive else -np.abs(bias)
        return replace(
            problem,
            input=replace(problem.input, shape=(self._rows, problem.depth)),
            output=replace(problem.output, shape=(self._rows, problem.pixel_pitch)),
            geometry=replace(problem.geometry, y=Axis(self._rows, self._rows)),
            weights=np.full_like(weights, worst),
            bias=bias,
            weight_tensor=None,
            matrices=None,
        )

    def _layout_of(self, layer: Candidate) -> WeightLayout | None:
        weights = layer.arguments.get("weights")
        return weights.layout() if isinstance(weights, LaidOutWeights) else None

    @cached_property
    def _zero_point(self) -> int:
        """That of the input, as far as the packing takes it out of the sums."""
        return self.problem.input.zero_point if self.problem.input.type == "int8" else 0

    @cached_property
    def _bias(self) -> Array:
        """With what both zero points together add."""
        problem, bias = self.problem, self.problem.bias
        if problem.input.type == "float32":
            return bias
        return (bias.astype(np.int64) + problem.depth * self._zero_point * problem.weight_zero_point).astype(np.int32)

    def _packer(self, layer: Candidate, layout: WeightLayout) -> Packer:
        problem, bias = self.problem, self._bias
        constants = (layer.arguments.get(name) for name in ("weights", "starts"))
        size = sum(round_up(each.bytes, 4) for each in constants if isinstance(each, Constant))
        steps = problem.matrices.weight_steps if problem.matrices else (problem.depth, 1)
        has_table = bool(layout.biases and (bias != bias[0]).any())
        return Packer(layout, size, len(bias), steps, self._zero_point, None if has_table else bias[0].item())

    def each_product(self, layer: Candidate, packer: Packer | None = None, reads_any_rows: bool = False) -> Candidate:
        """Runs a layer of one product for the rows that a call has of each.

        Unless the layer `reads_any_rows`, those of a transposed left matrix are first made contiguous.
        """
        problem, matrices, right = self.problem, self.problem.matrices, self.problem.weight_tensor
        assert right
        arguments: dict[str, Argument] = {"left": Read(problem.input, "whole" if matrices else "rows")}
        arguments |= {"right": Read(right), "output": problem.write, "rows": RowCount()}
        arguments |= {"scratch": layer.scratches[0]} if layer.scratches else {}
        if matrices:
            starts = Constant("starts", matrices.starts.astype(np.int32).ravel())
            arguments |= {"starts": starts, "first_row": FirstRow()}
        variables = {"input": "input", "ring": "input", "output": "output", "pixels": "count", "rows": "count"}
        given = {name: Value(variable) for name, variable in variables.items()}
        given["weights"], packing, turner, inner = Value("packed" if packer else "matrix"), Cost(), None, layer.cost
        if packer:
            arguments["packed"], packing = Scratch(packer.bytes), packer.cost(self.chip.prices)
            arguments |= {"bias": Constant("bias", self._bias)} if packer.bias is None else {}
            given["starts"] = Value("(const int32_t *)packed", packer.layout.biases[0] if packer.layout.biases else 0)
        if matrices and matrices.input_steps[1] > 1 and not reads_any_rows:
            turner = Packer.transposing(problem.input.type, problem.depth, self._rows, matrices.input_steps)
            arguments["turned"], turning = Scratch(turner.bytes), turner.cost(self.chip.prices)
            per_row, size = inner.per_row + turning.per_call / self._rows, inner.code_bytes + turning.code_bytes
            inner = replace(inner, per_row=per_row, code_bytes=size)
        call, gained = inner_call([layer], "product", Surroundings({}, ring_rows=self._rows, given=given))
        code = Code(
            "matrices.each_product",
            name=f"{'pack_and_multiply' if packer else 'products_of'}_{problem.depth}x{len(problem.bias)}",
            types=(problem.input.type, right.type, problem.output.type),
            rows=self._rows if matrices else None,
            pitches=(matrices.input_steps[0] if matrices else problem.depth, problem.pixel_pitch),
            packer=packer,
            turner=turner,
            has_scratch=bool(layer.scratches),
            product=call,
        )
        return Candidate(
            code,
            arguments | gained,
            rows=problem.geometry.y.output,
            grain=self._rows if packer and not self.chip.longest_call else 1,
            multiplies=problem.multiplies,
            is_bulky=bool(packer or turner),
            cost=self._cost(inner, packing),
            kernel_name=f"{self.name} on {layer.kernel_name}" if layer.kernel_name else "",
        )

    def _cost(self, inner: Cost, packing: Cost) -> Cost:
        """A call starts on one product, and on another wherever it crosses their border."""
        start = PRODUCT_CYCLES + packing.per_call + inner.once + inner.per_call
        crossing = start if self._rows < self.problem.geometry.y.output else 0
        # Each time slice must fit, and one that is shorter than a product may cross a border all the same.
        once, per_call = (0, start + crossing) if self.chip.longest_call else (-crossing, start)
        size = 100 + inner.code_bytes + packing.code_bytes
        return Cost(once=once, per_call=per_call, per_row=inner.per_row + crossing / self._rows, code_bytes=size)
