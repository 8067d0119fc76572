"""The flash that a model adds to a program that is built with gcc -O2 and linked with --gc-sections."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mcuplan.estimates.inventory import take_inventory
from mcuplan.estimates.operations import Operations
from mcuplan.estimates.sizes import Sizes
from mcuplan.integers import round_up
from mcuplan.ir.arguments import Constant, Read
from mcuplan.ir.program import Layer
from mcuplan.options import Options
from mcuplan.plans import Layout
from mcuplan.targets import TARGETS

_MARGIN_BYTES, _MARGIN_SHARE, _MARGIN_SCATTER = 256, 0.2, 14
"""The errors of many small functions mostly cancel, so they grow with the square root of the code. The share is for
the error that a model's functions have in common. Constants and assembly have known sizes, and need no margin."""
_FRAME_BYTES = 512
"""The stack beside the kernels' arrays. The benchmarks' models take at most 400 bytes in all."""


class FlashEstimate(NamedTuple):
    """All figures are in bytes. What several layers share is put down to the first of them."""

    constants: int
    kernels: int
    run: int
    """The run function, its tables and the rest of the interface."""
    libraries: int
    """The code that comes from libc, libm and libgcc."""
    margin: int
    """How much more the compiler's code may come to."""
    by_layer: Sequence[int]
    """Each layer's constants, kernels and calls. Libraries and the interface belong to no layer."""
    stack: int
    """The most stack that a run is expected to take. It comes from the same counts."""

    @property
    def total(self) -> int:
        return self.constants + self.kernels + self.run + self.libraries

    @property
    def at_most(self) -> int:
        """What a limit is held against."""
        return self.total + self.margin


def estimate_flash(layout: Layout, options: Options) -> FlashEstimate:
    sizes, inventory = Sizes(TARGETS[options.target]), take_inventory(layout, options)

    def size(operations: Operations) -> int:
        return operations["bytes"] + round(sizes.code_bytes(operations))

    constants = list(_constants(layout.schedule.program.layers))
    kernels, calls = list(map(size, inventory.kernels)), list(map(size, inventory.calls))
    everything = sum((*inventory.kernels, *inventory.calls), inventory.interface)
    # Constant pools may align their contents more strictly.
    pools = sum(region.size for region in layout.regions if region.kind == "constant")
    compiled, libraries = sizes.code_bytes(everything), sizes.library_bytes(everything)
    margin = round(_MARGIN_BYTES + _MARGIN_SHARE * compiled + _MARGIN_SCATTER * compiled**0.5)
    return FlashEstimate(
        constants=max(pools, sum(constants)),
        kernels=sum(kernels),
        run=sum(calls) + size(inventory.interface),
        libraries=libraries,
        margin=margin + sizes.most_library_bytes(everything) - libraries,
        by_layer=[sum(each) for each in zip(constants, kernels, calls, strict=True)],
        stack=_FRAME_BYTES + max((each["stack"] for each in inventory.kernels), default=0),
    )


def _constants(layers: Sequence[Layer]) -> Iterator[int]:
    """For each layer, the bytes of the arrays that no earlier layer has."""
    stored: set[tuple[str, bytes]] = set()
    for layer in layers:
        arrays = [each.data for each in layer.values if isinstance(each, Constant)]
        arrays += [each.tensor.value for each in layer.values if isinstance(each, Read) and each.tensor.is_constant]
        new = {(array.dtype.name, array.tobytes()) for array in arrays} - stored
        stored |= new
        yield sum(round_up(len(content), 4) for _, content in new)
