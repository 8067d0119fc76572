"""The assembly that multiplies pixels by a `Matrix`: its loops over the tiles, and how their sums become outputs."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import NamedTuple

from mcuplan.backends.arm.assembler import Register, Slot, at, shifted
from mcuplan.backends.arm.assembler.vectors import VECTOR_BYTES, Cursor, VectorAssembler, is_odd, store_of
from mcuplan.backends.helium.convolution import Multiplier
from mcuplan.backends.helium.dot_products import DotProducts, loop_steps
from mcuplan.backends.helium.matrix import Matrix
from mcuplan.chips.chip import Chip
from mcuplan.ir.arguments import c_type


@cache
def multiplier(matrix: Matrix, chip: Chip) -> Multiplier:
    return _Builder(matrix, chip).build()


class _Variables(NamedTuple):
    """Of the loop over blocks. They get the odd registers that are left, or else stay in the frame."""

    output: Register | Slot
    channels_left: Register | Slot
    pitch: Register | Slot
    zero_point: Register | None


class _Builder:
    def __init__(self, matrix: Matrix, chip: Chip) -> None:
        self.matrix = matrix
        self.asm = asm = VectorAssembler(chip)
        declarations = [f"const {c_type(matrix.input_type)} *input", f"{c_type(matrix.output_type)} *output"]
        declarations += ["int32_t pixels", "const int32_t *weights", "int32_t channels", "int32_t output_pitch"]
        declarations += ["int32_t zero_point"] * bool(matrix.requantization)
        declarations += ["int32_t multiplier", "int32_t shift_factor"] * matrix.is_per_tensor
        declarations += ["int32_t weight_zero_point"] * matrix.has_weight_zero_point
        parameters = [asm.parameter(declaration) for declaration in declarations]
        if matrix.output_bytes > 1:
            asm.op("lsl", parameters[5], parameters[5], matrix.output_bytes // 2)
        self.spare_slots = asm.keep(*parameters[:2])
        self.corrections = asm.keep(*parameters[: matrix.tiles[0]]) if matrix.has_weight_zero_point else []
        self.output, self.pixels, self.first_block, self.channels, self.pitch, *self.numbers = asm.keep(*parameters[1:])
        asm.release(*parameters[1:])
        self.input = Cursor(asm, asm.take_one("the first pixel of a tile", where=is_odd))
        asm.add(self.input.register, parameters[0], rest := matrix.steps[-1].first * matrix.input_bytes)
        asm.release(parameters[0])
        # Every pass ends at a pixel's last step, so the pointers start there too and need not be moved back.
        self.input.position = self.rest = rest
        self.weights = Cursor(asm, asm.take_one("the weights", where=is_odd))

    def build(self) -> Multiplier:
        matrix = self.matrix
        cycles = {pixels: self._tiles(pixels) for pixels in matrix.tiles}
        function = self.asm.finish(
            f"multiply_{matrix.input_type}_depth{matrix.depth}",
            f"Multiplies pixels of {matrix.depth} inputs, which lie {matrix.pitch} apart, by packed weights. A tile is "
            f"{' or '.join(map(str, matrix.tiles))} of them by {matrix.block} output channels.",
        )
        return Multiplier(function.code, function, matrix.block, cycles)

    def _tiles(self, pixels: int) -> tuple[float, float]:
        """The loop over tiles of this size. Returns the cycles for one tile's pixels, and those for each block."""
        asm, matrix = self.asm, self.matrix
        is_only_size = len(matrix.tiles) == 1
        asm.comment(f"Tiles of {pixels} by {matrix.block}")
        with ExitStack() as taken, asm.loop(times=0) as rows:
            if not is_only_size:
                self._count_down(pixels)
                asm.skip_to(end := asm.label(), "lt")
            for pixel, slot in enumerate(self.corrections[:pixels]):
                self._correct_for_weight_zero_point(pixel, slot)
            inputs = self._input_cursors(pixels, taken)
            variables = self._variables(pixels, taken)
            with asm.loop(times=0) as blocks:
                self._tile(inputs, variables)
                asm.repeat(blocks, "gt")
            asm.add(self.input.register, self.input.register, pixels * matrix.pitch * matrix.input_bytes)
            if is_only_size:
                self._count_down(pixels)
            asm.repeat(rows, "gt" if is_only_size else "")
        if not is_only_size:
            asm.place(end)
            if pixels != matrix.tiles[-1]:
                self._count_down(-pixels)
        return rows.cycles, blocks.cycles

    def _count_down(self, pixels: int) -> None:
        with self._fetched(self.pixels, "the pixels left", changes=True) as left:
            self.asm.op("subs" if pixels > 0 else "adds", left, left, abs(pixels))

    def _correct_for_weight_zero_point(self, pixel: int, slot: Slot) -> None:
        """Leaves that zero point times the sum of the pixel's inputs in the slot."""
        asm, matrix = self.asm, self.matrix
        with (
            asm.borrow(2, "a pixel's sum, and its next inputs") as (total, pointer),
            asm.borrow(1, "inputs", "q") as (inputs,),
        ):
            asm.add(pointer, self.input.register, pixel * matrix.pitch - self.rest)
            asm.constant(total, 0)
            with asm.repeated(matrix.depth, lanes=VECTOR_BYTES):
                asm.step("vldrb.8", inputs, pointer, VECTOR_BYTES)
                asm.op(f"vaddva.{matrix.sign}8", total, inputs)
            asm.op("ldr", pointer, self.numbers[-1])
            asm.op("mul", total, total, pointer)
            asm.op("str", total, slot)

    def _input_cursors(self, pixels: int, taken: ExitStack) -> list[Cursor]:
        """For each pixel. Those that lie close together share a pointer, which walks up and down between them."""
        asm, pitch = self.asm, self.matrix.pitch * self.matrix.input_bytes
        count = pixels
        if pixels == 4 and self.matrix.shares_pointer:
            count = 1
        elif asm.free(where=is_odd) < pixels - 1 + bool(loop_steps(self.matrix, pixels, asm.chip)):
            count = 2
        cursors = [self.input]
        for register in taken.enter_context(asm.borrow(count - 1, "the tile's other pixels", where=is_odd)):
            distance = len(cursors) * pixels // count * pitch
            asm.add(register, self.input.register, distance)
            cursors.append(Cursor(asm, register, self.rest + distance))
        return [cursors[pixel * count // pixels] for pixel in range(pixels)]

    def _variables(self, pixels: int, taken: ExitStack) -> _Variables:
        """Sets up the loop over blocks."""
        asm, matrix = self.asm, self.matrix

        def home(holds: str, where: Callable[[Register], bool] = is_odd) -> Register | None:
            is_free = asm.free(where=where) and asm.free(where=is_odd) > bool(loop_steps(self.matrix, pixels, asm.chip))
            return taken.enter_context(asm.borrow(1, holds, where=where))[0] if is_free else None

        output = home("the output", lambda register: is_odd(register) and register.is_low) or self.spare_slots[0]
        left = home("the channels left") or self.spare_slots[1]
        pitch = (pixels > 1 and home("the bytes from one output pixel to the next")) or self.pitch
        zero_point = home("the output's zero point") if matrix.requantization else None
        with asm.interleaved(), asm.borrow(3, "values on their way from the frame") as (first, second, third):
            asm.op("ldr", self.weights.register, self.first_block)
            loaded = []
            for target, source, spare in ((output, self.output, first), (left, self.channels, second)):
                loaded.append(target if isinstance(target, Register) else spare)
                asm.op("ldr", loaded[-1], source)
                if isinstance(target, Slot):
                    asm.op("str", spare, target)
            asm.op("ldr", step := pitch if isinstance(pitch, Register) else third, self.pitch)
            asm.op("add", third, loaded[0], shifted(step, "lsl", pixels // 2))
            asm.op("str", third, self.output)
            if zero_point:
                asm.op("ldr", zero_point, self.numbers[0])
        return _Variables(output, left, pitch, zero_point)

    @contextmanager
    def _fetched(
        self, home: Register | Slot, holds: str, changes: bool = False, is_address: bool = False
    ) -> Iterator[Register]:
        if isinstance(home, Register):
            yield home
            return
        # A narrowing store needs a low register for its address, so those are left to the outputs.
        with self.asm.borrow(1, holds, where=lambda each: each.is_low == is_address) as (register,):
            self.asm.op("ldr", register, home)
            yield register
            if changes:
                self.asm.op("str", register, home)

    def _tile(self, inputs: Sequence[Cursor], variables: _Variables) -> None:
        asm, resting = self.asm, {cursor: cursor.position for cursor in inputs}
        self.weights.position = 0
        count = len(inputs) * self.matrix.block // 4
        with asm.borrow(count, "the tile's sums, four channels in each", "q") as vectors, asm.interleaved():
            DotProducts(asm, self.matrix, inputs, self.weights).into(vectors)
            for cursor, position in resting.items():
                cursor.seek(position)
            self._store(self._outputs(vectors, variables), variables)

    def _outputs(self, vectors: list[Register], variables: _Variables) -> list[Register]:
        """Adds the biases and requantises. Returns the vectors that hold the outputs."""
        asm, matrix, zero_point = self.asm, self.matrix, variables.zero_point
        self.weights.seek(matrix.weight_bytes)
        for index, vector in enumerate(vectors if self.corrections else ()):
            with self._fetched(self.corrections[index * 4 // matrix.block], "a pixel's correction") as correction:
                asm.op("vsub.i32", vector, vector, correction)
        for alike in [vectors] if matrix.block == 4 else [vectors[:1], vectors[1:]]:
            with asm.borrow(1, "the biases", "q", lambda register: register.number > 5) as (biases,):
                asm.step("vldrw.32", biases, self.weights.register, VECTOR_BYTES)
                for vector in alike:
                    asm.op("vadd.i32", vector, vector, biases)
            if not matrix.is_per_tensor:
                self._requantize(alike, zero_point)
        if matrix.is_per_tensor:
            self._requantize(vectors, zero_point)
        if form := matrix.requantization:
            if matrix.block == 8:
                form.merge(asm, *vectors)
                vectors = vectors[:1]
            form.saturate(asm, vectors, 128 // matrix.block)
        return vectors

    def _store(self, vectors: Sequence[Register], variables: _Variables) -> None:
        """The flags then say whether channels are left."""
        asm, matrix = self.asm, self.matrix
        lanes = matrix.block if matrix.requantization else 4
        store = asm.predicated if matrix.is_ragged else asm.op
        mnemonic = store_of(matrix.output_bytes, lanes)
        with ExitStack() as taken:
            left = taken.enter_context(self._fetched(variables.channels_left, "the channels left", changes=True))
            output = taken.enter_context(self._fetched(variables.output, "the output", changes=True, is_address=True))
            if matrix.is_ragged:
                asm.op(f"vctp.{128 // lanes}", left)
            if lanes < matrix.block:
                asm.step(mnemonic, vectors[0], output, VECTOR_BYTES)
                vectors = vectors[1:]
            addresses = [output]
            if len(vectors) > 1:
                pitch = taken.enter_context(
                    self._fetched(variables.pitch, "the bytes from one output pixel to the next")
                )
                for address in taken.enter_context(asm.borrow(len(vectors) - 1, "the other pixels' outputs")):
                    asm.op("add", address, addresses[-1], pitch)
                    addresses.append(address)
            asm.step(mnemonic, vectors[0], output, lanes * matrix.output_bytes, matrix.is_ragged)
            for vector, address in zip(vectors[1:], addresses[1:], strict=True):
                store(mnemonic, vector, at(address))
            asm.op("subs", left, left, matrix.block)

    def _requantize(self, sums: Sequence[Register], zero_point: Register | None) -> None:
        asm, form = self.asm, self.matrix.requantization
        if form is None:
            return
        with ExitStack() as taken:
            zero_point = taken.enter_context(self._fetched(zero_point or self.numbers[0], "the output's zero point"))
            if not self.matrix.is_per_tensor:
                form.scale(asm, sums, self.weights.register, zero_point)
                return
            form.multiply(asm, sums, taken.enter_context(self._fetched(self.numbers[1], "the multiplier")))
            (factors,) = taken.enter_context(asm.borrow(1, "the shift factor", "q"))
            asm.op("vdup.32", factors, taken.enter_context(self._fetched(self.numbers[2], "the shift factor")))
            form.shift_right(asm, sums, factors, zero_point)
