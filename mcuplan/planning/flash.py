"""Trades time for flash: by default only for 4-bit weights, and otherwise by giving each byte a price in cycles."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from mcuplan.errors import DoesNotFitError
from mcuplan.estimates import estimate_flash
from mcuplan.ir.arguments import Constant, Read, Struct
from mcuplan.ir.program import Layer
from mcuplan.memory.problem import Pool
from mcuplan.options import Options
from mcuplan.planning.search import Search
from mcuplan.plans import Layout
from mcuplan.schedule.boundary import Lowering
from mcuplan.schedule.choice import WIDENING_HANDICAP, Price, cycles
from mcuplan.units import parse_size

CHEAPEST_BYTE, DEAREST_BYTE = 0.1, 4000.0
"""In cycles. At the dearest, a layer's own kernel of 1 KB stays only if the shared one takes 4 million cycles more."""
_HALVINGS = 8
_LITTLE_SLOWER = 1.12
_STRUCT_BYTES = 64


def layout_within_flash(
    lower: Callable[[Options], Sequence[Lowering]], pools: Sequence[Pool], options: Options
) -> Layout:
    """`lower` gives the model's forms, with the candidates that these options call for."""
    limit = None if options.flash_limit is None else parse_size(options.flash_limit)

    def fits(layout: Layout) -> bool:
        return limit is None or estimate_flash(layout, options).at_most <= limit

    def search(
        lowerings: Sequence[Lowering], price: Price, kept: Callable[[Sequence[Layer]], Sequence[Layer]]
    ) -> Layout:
        # Unless the user is short of RAM, the search may not give up flash for a little of it.
        is_ram_short = options.optimize == "ram" or options.ram_limit is not None
        forms = lowerings if is_ram_short else [_narrowed(each, kept) for each in lowerings]
        return Search(forms, pools, options, price).best()

    if options.optimize != "size":
        layout = search(lower(replace(options, flash_limit=None)), cycles, _packed_ones)
        if fits(layout):
            return layout

    lowerings = lower(options)

    def layout_at(cycles_per_byte: float) -> Layout:
        price = _price(lowerings[0], cycles_per_byte)
        return search(lowerings, price, lambda candidates: _cheapest_ones(candidates, price))

    if not fits(best := layout_at(DEAREST_BYTE)):
        assert limit is not None
        needed = estimate_flash(best, options).at_most
        raise DoesNotFitError(
            f"does not fit in {limit:,} bytes of flash: it may need {needed - limit:,} more. "
            f"The least that would fit is --flash-limit {needed}"
        )
    # The lower a byte's price, the faster and the larger is the plan. So this looks for the lowest price that fits.
    too_low, enough = CHEAPEST_BYTE, DEAREST_BYTE
    for _ in range(0 if options.optimize == "size" else _HALVINGS):
        middle = (too_low * enough) ** 0.5
        if fits(layout := layout_at(middle)):
            best, enough = layout, middle
        else:
            too_low = middle
    return best


def _price(lowering: Lowering, cycles_per_byte: float) -> Price:
    """A function that several layers could share costs each of them only its part."""
    layers = [item for item in lowering.items if isinstance(item, Layer)]
    sharers = Counter(kernel for layer in layers for kernel in {each.kernel for each in (layer, *layer.alternatives)})

    def price(candidate: Layer, calls: int) -> float:
        code_bytes = candidate.cost.code_bytes / max(1, sharers[candidate.kernel])
        return cycles(candidate, calls) + cycles_per_byte * (code_bytes + sum(map(_data_bytes, candidate.values)))

    return price


def _narrowed(lowering: Lowering, kept: Callable[[Sequence[Layer]], Sequence[Layer]]) -> Lowering:
    """Leaves each layer only the candidates that are `kept`, which gets and gives them fastest first."""

    def narrowed(layer: Layer) -> Layer:
        first, *others = kept([replace(layer, alternatives=()), *layer.alternatives])
        return replace(first, alternatives=others)

    items = [narrowed(item) if isinstance(item, Layer) and item.alternatives else item for item in lowering.items]
    return replace(lowering, items=items)


def _packed_ones(candidates: Sequence[Layer]) -> Sequence[Layer]:
    """Those that keep 4-bit weights packed at little cost in time. If there are none, all."""
    packed, fastest = [each for each in candidates if each.is_packed], cycles(candidates[0], 1)
    if not packed or cycles(packed[0], 1) > WIDENING_HANDICAP * fastest:
        return candidates
    return [packed[0], *(each for each in packed[1:] if cycles(each, 1) <= _LITTLE_SLOWER * fastest)]


def _cheapest_ones(candidates: Sequence[Layer], price: Price) -> Sequence[Layer]:
    cheapest = min(candidates, key=lambda each: price(each, 1))
    return [each for each in candidates if each.kernel_name == cheapest.kernel_name or each.is_packed]


def _data_bytes(argument: object) -> int:
    if isinstance(argument, Read):
        return argument.tensor.bytes * argument.tensor.is_constant
    return argument.bytes if isinstance(argument, Constant) else _STRUCT_BYTES * isinstance(argument, Struct)
