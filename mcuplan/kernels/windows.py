"""What the drivers of all sliding windows share: rings of input rows, padding, batches, and the cost of constants.

A microkernel only describes its ways to compute a layer, as `Strips` or as `Tiles`, and each of those becomes one
candidate. For each output row, the driver fills the table `lines` with the input row under each tap.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from mcuplan.ir.arguments import Argument, Constant, FirstRow, Read, RingRows, RowCount, Scratch, Window
from mcuplan.ir.candidate import Candidate
from mcuplan.ir.cost import Cost
from mcuplan.ir.problems import Contraction, Geometry, Pooling
from mcuplan.kernels.caching import Loader, loading_weights
from mcuplan.kernels.kernel import Kernel, only_if, table_of
from mcuplan.kernels.routine import Routine

MOST_POINTERS = 96
"""The longest table of pointers, which lies on the stack."""

Windowed = TypeVar("Windowed", Contraction, Pooling)


def ring_arguments(problem: Contraction | Pooling, window: Window) -> dict[str, Argument]:
    """The first arguments of `windowed` in templates/kernels/rows.c.j2."""
    images: dict[str, Argument] = {"ring": Read(problem.input, window), "output": problem.write}
    return images | {"first_row": FirstRow(), "rows": RowCount(), "ring_rows": RingRows(problem.input)}


@dataclass(frozen=True)
class Outline:
    """What a driver's template needs to know of a layer, whichever microkernel it calls."""

    geometry: Geometry
    input: str
    output: str
    pitch: int
    """The elements from one output pixel to the next."""
    operands: tuple[str, ...]
    """The declarations of the parameters that are only handed on."""
    outside: str = "NULL"
    """What `lines` has for a row outside the image."""
    has_padding: bool = False
    """Whether the function has a parameter `padding`."""
    filled_bytes: int = 0
    """So much of `padding` is scratch, which gets the zero point at run time."""


@dataclass(frozen=True, kw_only=True)
class Way:
    """One way in which a microkernel can compute a layer."""

    operands: Mapping[str, Argument] = field(default_factory=dict)
    """Constants and scratch, by the names under which its routines take them."""
    has_padding_rows: bool = True
    """Whether a row outside the image is a row of padding, so that the routines need not test for NULL."""
    blocks_in_ram: int = 0
    """If not 0, the weights are copied to RAM in so many blocks of channels, and the routines compute one block."""

    def candidate(self, kernel: "WindowedKernel[Any]") -> Candidate:
        """With the cost of one image."""
        raise NotImplementedError


class WindowedKernel(Kernel[Windowed]):
    def ways(self) -> Iterable[Way]:
        raise NotImplementedError

    @property
    def code_name(self) -> str:
        """Of the C function, such as "depthwise_3x3_25x5x64"."""
        raise NotImplementedError

    @property
    def fill(self) -> float | str:
        """The value of padding, or a C expression for it."""
        raise NotImplementedError

    @property
    def geometry(self) -> Geometry:
        return self.problem.geometry

    @property
    def pitch(self) -> int:
        return self.problem.output.count // self.geometry.pixels

    @only_if
    def row_table_fits_the_stack(self) -> bool:
        """The window is at most 96 rows high."""
        return self.geometry.y.taps <= MOST_POINTERS

    @only_if
    def row_offsets_fit(self) -> bool:
        """An input row with its padding is shorter than 2^30 elements."""
        x = self.geometry.x
        return (x.padding + x.output * x.stride + x.extent) * self.geometry.input_channels < 2**30

    def candidates(self) -> Iterator[Candidate]:
        batch = self.geometry.batch
        multiplies = self.problem.multiplies if isinstance(self.problem, Contraction) else 0
        for way in self.ways():
            layer = way.candidate(self)
            once, per_call, per_row = (
                batch * each for each in (layer.cost.once, layer.cost.per_call, layer.cost.per_row)
            )
            cost = Cost(once=once, per_call=per_call, per_row=per_row, code_bytes=layer.cost.code_bytes)
            layer = replace(layer, batch=batch, multiplies=multiplies, cost=cost)
            yield self._from_ram(layer, way.blocks_in_ram) if way.blocks_in_ram else layer

    def _from_ram(self, layer: Candidate, blocks: int) -> Candidate:
        weights = layer.arguments["weights"]
        assert isinstance(weights, Constant)
        size, channels = weights.bytes // blocks, self.geometry.output_channels // blocks
        copy = table_of(self.chip).copy_words(size // 4, self.chip)
        loader = Loader(copy.code, copy.cycles + self.chip.flash_waits(size), int(copy.bytes))
        return loading_weights([layer] * blocks, channels, weights, size // 4, size, loader)

    def outline(self, operands: Mapping[str, Argument], routines: Sequence[Routine]) -> Outline:
        known = {name: text for routine in routines for name, text in routine.declarations.items()}
        declarations = (
            f"void *{name}" if isinstance(each, Scratch) else known[name] for name, each in operands.items()
        )
        types = self.problem.input.type, self.problem.output.type
        return Outline(replace(self.geometry, batch=1), *types, self.pitch, tuple(declarations))

    def through_ring(
        self, way: Way, routines: Sequence[Routine], segments: int = 1
    ) -> tuple[Outline, dict[str, Argument]]:
        """For a function that reads its input through `lines`. Each row of the image is `segments` of the layer's."""
        geometry, whole = self.geometry, self.geometry.window()
        window = Window(whole.rows, whole.first.repeat(segments), whole.stop.repeat(segments))
        outline, arguments = self.outline(way.operands, routines), ring_arguments(self.problem, window)
        has_rows = way.has_padding_rows and geometry.y.is_padded
        if has_rows or any(routine.reads("padding") for routine in routines):
            # Padded columns are read pixel by pixel, and all others a row of the window at a time.
            pixels = geometry.x.input if has_rows else 1 if geometry.x.is_padded else geometry.x.taps
            length, fill = pixels * geometry.input_channels, self.fill
            if isinstance(fill, str):
                arguments["padding"], outline = Scratch(length), replace(outline, filled_bytes=length)
            else:  # With a length that is a power of two, most layers share one row.
                row = np.full(1 << (length - 1).bit_length(), fill, self.problem.input.dtype)
                arguments["padding"] = Constant("padding", row)
            outline = replace(outline, outside="padding" if has_rows else "NULL", has_padding=True)
        return outline, arguments | dict(way.operands)

    @property
    def row_table_cycles(self) -> float:
        """For one output row. Most kernels have one caller, so `ring_rows` is a constant and needs no division."""
        taps = self.geometry.y.taps
        return self.chip.prices.of(step=4 + 5 * taps, store=taps, loop=taps)

    def reading_cycles(self, way: Way) -> tuple[float, float]:
        """The wait for constants in flash: once in each call if they stay in its cache, or else in each pass."""
        in_flash = (each for name, each in way.operands.items() if not (way.blocks_in_ram and name == "weights"))
        size = sum(each.bytes for each in in_flash if isinstance(each, Constant))
        first = self.chip.flash_waits(size)
        again = self.chip.flash_waits(size, passes=2) - first
        return first - again, again
