"""The loops of Winograd's convolution: templates/kernels/winograd.c.j2.

A *tile* is the two or four output pixels of one transform. The driver transforms the inputs of a *group* of tiles into
scratch. Then, for a few output channels at a time, the microkernel multiplies them in *blocks* that fit its registers,
and the driver transforms the sums back into outputs.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

from mcuplan.integers import ceil_div, round_up
from mcuplan.ir.arguments import Code, Constant, Packing, Scratch
from mcuplan.ir.candidate import Candidate
from mcuplan.ir.cost import Cost
from mcuplan.ir.graph import Array
from mcuplan.kernels.common import padded
from mcuplan.kernels.kernel import only_if
from mcuplan.kernels.product import ProductKernel
from mcuplan.kernels.requantization.records import Outputs
from mcuplan.kernels.routine import Routine
from mcuplan.kernels.sizes import TileShape
from mcuplan.kernels.windows import Way, WindowedKernel
from mcuplan.kernels.winograd.transform import AxisTransform, transformed_weights

_BLOCKS = (1, 2, 4)
"""How many blocks a group may have. A larger group takes more scratch, and reads the weights less often."""
_MOST_PARTS = 128
"""More slices would cost more in storing and adding their sums than they save in waiting for flash."""
_PLACE_WORDS = 3
"""The size of the template's struct that says where a tile's outputs go."""


class Lanes(NamedTuple):
    """The C helpers with which a back end transforms inputs. They work on a uint32 with an int16 in each lane."""

    width: int
    load: Code
    """Takes the address of some input channels, and gives them as they are stored."""
    widen: tuple[Code | None, ...]
    """Each takes its share of what was loaded into lanes: the k-th has channel k, and every len(widen)-th after that.
    None takes it as it is."""
    add: Code
    subtract: Code

    @property
    def type(self) -> str:
        """What the lanes are stored as."""
        return f"uint{16 * self.width}"

    @property
    def loaded_channels(self) -> int:
        return self.width * len(self.widen)


@dataclass(frozen=True)
class ProductBlock:
    """Stands for `void multiply(input, weights, sums, blocks)`, which multiplies int16 and adds modulo 2^32.

    The `depth` inputs of each product are cut into equal slices, each with a sum of its own. A *part* is one slice of
    one product. The three arrays are laid out as follows, where a step is the inputs of one word:

        input [block][product][tile][depth]    weights [part][step][channel][lane]    sums [block][tile][part][channel]
    """

    tiles: int
    channels: int
    products: int
    slices: int
    length: int
    """The inputs of one slice."""

    @property
    def depth(self) -> int:
        return self.slices * self.length

    @property
    def parts(self) -> int:
        return self.products * self.slices

    @property
    def inputs(self) -> int:
        return self.products * self.tiles * self.depth

    @property
    def weights(self) -> int:
        return self.products * self.depth * self.channels

    @property
    def sums(self) -> int:
        return self.tiles * self.parts * self.channels

    @property
    def name(self) -> str:
        return f"winograd_products_{self.tiles}x{self.channels}_depth_{self.depth}"

    @property
    def summary(self) -> str:
        return (
            f"For each block of {self.tiles} tiles, and for {self.channels} output channels, "
            f"{self.parts} sums of {self.length} products each."
        )


class WinogradKernel(ProductKernel):
    """It is offered only where flash is traded against time, since its weights take about three times the flash."""

    name = "Winograd"
    variants: ClassVar[tuple[str, ...]] = ("int8", "uint8")

    @property
    def lanes(self) -> Lanes:
        raise NotImplementedError

    def shapes(self, depth: int) -> Sequence[TileShape]:
        """The tiles and the channels of each block that fits the registers."""
        raise NotImplementedError

    def multiply(self, block: ProductBlock, blocks: int) -> Routine:
        """The same code for any number of blocks, with the cycles of so many."""
        raise NotImplementedError

    @property
    def may_spend_flash(self) -> bool:
        """Weights that are first unpacked or copied into RAM lie in flash that is short or slow."""
        return self.chip.saves_flash and not self.chip.has_weights_in_ram

    def applies(self) -> bool:
        return self.may_spend_flash and super().applies() and AxisTransform.can_be_minimal(self.geometry.y)

    @only_if
    def scaled_sums_fit(self) -> bool:
        """No input can take four times a sum beyond 32 bits."""
        return 4 * self.problem.product_bound < 2**31

    @only_if
    def channels_fill_words(self) -> bool:
        """The input channels fill whole words."""
        return self.geometry.input_channels % self.lanes.loaded_channels == 0

    @cached_property
    def outputs(self) -> Outputs:
        return Outputs(self.problem)

    def ways(self) -> Iterator["WinogradTiles"]:
        y = AxisTransform(self.geometry.y, is_minimal=True)
        for is_minimal in {False, AxisTransform.can_be_minimal(self.geometry.x)}:
            x = AxisTransform(self.geometry.x, is_minimal)
            depth = y.spans * x.spans * self.geometry.input_channels
            for tiles, channels in self.shapes(depth):
                whole = ProductBlock(tiles, channels, y.products * x.products, 1, depth)
                for blocks in (each for each in _BLOCKS if (each - 1) * tiles < y.tiles * x.tiles):
                    yield WinogradTiles(y=y, x=x, block=self._sliced(whole) if blocks > 1 else whole, blocks=blocks)

    def _sliced(self, whole: ProductBlock) -> ProductBlock:
        """The longest slices whose weights stay in the flash's data cache while they serve every block."""
        steps, cuts = whole.depth // self.lanes.width, range(1, _MOST_PARTS // whole.products + 1)
        blocks = (replace(whole, slices=each, length=whole.depth // each) for each in cuts if steps % each == 0)
        return next((each for each in blocks if self.stays_cached(each)), whole)

    def stays_cached(self, block: ProductBlock) -> bool:
        """Weights that do not start at a line of the cache take one line more."""
        memory = self.chip.constant_memory
        size = 2 * block.length * block.channels + memory.line_bytes
        return not memory.wait_per_byte or size <= memory.data_cache_bytes


@dataclass(frozen=True, kw_only=True)
class WinogradTiles(Way):
    y: AxisTransform
    x: AxisTransform
    block: ProductBlock
    blocks: int

    @property
    def group(self) -> int:
        """The tiles that are multiplied together."""
        return self.blocks * self.block.tiles

    @property
    def grain(self) -> int:
        """The fewest rows that fill a group."""
        return min(2 * ceil_div(self.group, self.x.tiles), self.y.axis.output)

    def candidate(self, kernel: WindowedKernel[Any]) -> Candidate:
        assert isinstance(kernel, WinogradKernel)
        block, outputs, geometry = self.block, kernel.outputs, kernel.geometry
        size = 2 * block.weights * ceil_div(geometry.output_channels, block.channels)
        operands = {
            "weights": Constant("weights", Packing(size, lambda: self._packed(kernel))),
            "starts": Constant("starts", outputs.bias),
            **outputs.arguments,
            "scratch": Scratch(self.blocks * (2 * block.inputs + 4 * block.sums) + 4 * _PLACE_WORDS * self.group),
        }
        multiply = kernel.multiply(block, self.blocks)
        # The template calls its own transforms too, so one routine stands for all that the layer's function passes on.
        parameters = "const void *padding", *multiply.parameters, *outputs.parameters
        way, everything = replace(self, operands=operands), replace(multiply, parameters=parameters)
        outline, arguments = kernel.through_ring(way, [everything])
        code = Code(
            "winograd.by_tiles",
            name=f"{kernel.code_name}_winograd",
            outline=outline,
            y=self.y,
            x=self.x,
            block=block,
            blocks=self.blocks,
            lanes=kernel.lanes,
            multiply=multiply.code,
            finish=outputs.finish,
        )
        cost = self._cost(kernel)
        return Candidate(code, arguments, geometry.y.output, self.grain, cost=cost, is_expanded=True, is_bulky=True)

    def _packed(self, kernel: WinogradKernel) -> Array:
        block, lanes, problem = self.block, kernel.lanes, kernel.problem
        weights = transformed_weights(problem.centred_weights.reshape(problem.weights.shape), self.y, self.x)
        by_load = padded(weights, block.channels).reshape(
            -1, block.channels, block.weights // block.channels // lanes.loaded_channels, lanes.width, len(lanes.widen)
        )
        return by_load.transpose(0, 2, 4, 1, 3).astype("<i2", order="C").ravel()

    def _cost(self, kernel: WinogradKernel) -> Cost:
        """A call's last group may not be full. What that wastes is charged for a call of `grain` rows."""
        rows, size = kernel.geometry.y.output, self._code_bytes(kernel)

        def cycles(count: int) -> float:
            groups, rest = divmod(ceil_div(count, 2) * self.x.tiles, self.group)
            last = self._group_cycles(kernel, rest) if rest else 0
            return groups * self._group_cycles(kernel, self.group) + last + ceil_div(count, 2) * kernel.row_table_cycles

        per_row = cycles(2 * self.group) / (2 * self.group)
        waste = max(cycles(count) - count * per_row for count in (self.grain, rows))
        return Cost(per_call=60 + waste + kernel.chip.code_waits(size), per_row=per_row, code_bytes=size)

    def _group_cycles(self, kernel: WinogradKernel, tiles: int) -> float:
        block, chip, lanes, channels = self.block, kernel.chip, kernel.lanes, kernel.geometry.output_channels
        blocks, prices, words = ceil_div(tiles, block.tiles), chip.prices, block.products * block.depth / lanes.width
        columns = self.x.products * self.x.spans * self.y.spans
        down = prices.of(step=20 + 14 * columns, load=4 * columns)
        down += words * prices.of(load=1 / len(lanes.widen), step=1.5 + (lanes.width > 1), store=1, loop=1 / 8)
        across = self.x.is_minimal * words * prices.of(load=1, step=1.5, store=1, loop=1 / 8)
        pixels = 2 * self.x.outputs
        finish = prices.of(load=block.parts + _PLACE_WORDS, step=block.parts + 2 * pixels, loop=1)
        finish += pixels * kernel.outputs.cycles(chip)
        multiply = kernel.multiply(block, blocks)
        passes = 1 if kernel.stays_cached(block) else blocks
        waits = passes * chip.flash_waits(2 * block.weights) + chip.flash_waits(20 * block.channels)
        # The products and the output stage take turns in the code cache.
        loop_bytes = multiply.bytes + 110 * pixels
        waits += chip.code_waits(loop_bytes) * (loop_bytes > chip.flash.code_cache_bytes)
        products = ceil_div(channels, block.channels) * (multiply.cycles + waits + prices.of(step=15 * block.channels))
        transforms = tiles * (down + channels * finish) + round_up(tiles, block.tiles) * across
        return transforms + products + chip.code_waits(self._code_bytes(kernel))

    def _code_bytes(self, kernel: WinogradKernel) -> int:
        return int(kernel.multiply(self.block, self.blocks).bytes) + 800 + 400 * self.x.outputs
