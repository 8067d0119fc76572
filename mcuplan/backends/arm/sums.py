"""What the tiles in assembly share: their parameters, and the loops over the runs of a window and along each run."""

from collections.abc import Sequence

import numpy as np

from mcuplan.backends.arm.assembler import Assembler, Function, Register, Slot, at
from mcuplan.chips.chip import Chip
from mcuplan.ir.arguments import c_type
from mcuplan.kernels.sums import SumTile


class TileWriter:
    """The loop along a run takes `unrolled` inputs in each pass. The rest of the run follows in straight code."""

    def __init__(self, tile: SumTile, chip: Chip, unrolled: int) -> None:
        self.tile, self.asm = tile, Assembler(chip)
        self.input_bytes = np.dtype(tile.input).itemsize
        self._unrolled = unrolled

    def start_sums(self, starts: Register | None) -> None:
        raise NotImplementedError

    def take_operands(self) -> None:
        """Takes the registers for inputs and weights. It may take all that are left."""
        raise NotImplementedError

    def multiply(self, inputs: range, passed: int) -> None:
        """Adds the products of these inputs of a run. The pointers have already moved past so many."""
        raise NotImplementedError

    def store_sums(self, pointer: Register) -> None:
        raise NotImplementedError

    def places(self, index: int) -> list[tuple[Register, int]]:
        """For each pixel, a pointer and the offset from it to the input that lies `index` further on."""
        tile, pointers = self.tile, self._pointers
        if not tile.pixel_step:
            return [(pointer, index * self.input_bytes) for pointer in pointers]
        return [(pointers[0], (pixel * tile.pixel_step + index) * self.input_bytes) for pixel in range(tile.pixels)]

    def write(self) -> Function:
        asm, tile = self.asm, self.tile
        element, weight, sum = map(c_type, (tile.input, "float32" if tile.input == "float32" else "int32", tile.sum))
        input = asm.parameter(f"const {element} *{'input' if tile.pixel_step else 'const *table'}")
        self.weights = asm.parameter(f"const {weight} *weights")
        starts = asm.parameter("const int32_t *starts") if tile.has_starts else None
        result = asm.parameter(f"{sum} *sums")
        # The loop may need every register, so the table, the count of passes and the result wait in the frame.
        table_slot, pass_slot, result_slot = asm.keep(input, self.weights, result)
        (run_slot,) = asm.keep(input) if tile.runs > 1 else [pass_slot]
        asm.release(result, *([] if tile.pixel_step else [input]))
        self.accumulate(input, starts, (table_slot, pass_slot, run_slot))
        asm.op("ldr", self.spare, result_slot)
        self.store_sums(self.spare)
        return asm.finish(tile.name, tile.summary)

    def accumulate(self, input: Register, starts: Register | None, slots: Sequence[Slot]) -> None:
        """Adds up the tile's sums. The slots are for the table, if there is one, and to count passes and runs."""
        asm, tile, (table_slot, pass_slot, run_slot) = self.asm, self.tile, slots
        self.start_sums(starts)
        self._pointers = [input] if tile.pixel_step else asm.take(tile.pixels, "each pixel's run")
        self.spare = asm.take_one("a count, or a value on its way")
        self.take_operands()
        with asm.count_down(tile.runs, self.spare, run_slot):
            if not tile.pixel_step:
                self._next_run(table_slot)
            self._run(pass_slot)

    def _next_run(self, table: Slot) -> None:
        asm = self.asm
        asm.op("ldr", self.spare, table)
        for pixel, pointer in enumerate(self._pointers):
            asm.op("ldr", pointer, at(self.spare, 4 * pixel * self.tile.runs))
        if self.tile.runs > 1:
            asm.add(self.spare, self.spare, 4)
            asm.op("str", self.spare, table)

    def _run(self, count: Slot) -> None:
        length, unrolled = self.tile.length, self._unrolled
        passes = length // unrolled if length >= 2 * unrolled else 0
        if passes:
            with self.asm.count_down(passes, self.spare, count):
                self.multiply(range(unrolled), passed=0)
                for pointer in self._pointers:
                    self.asm.add(pointer, pointer, unrolled * self.input_bytes)
        self.multiply(range(passes * unrolled, length), passed=passes * unrolled)
