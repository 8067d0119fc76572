"""Trades time against flash: by default only for narrow weights, and otherwise at a price in cycles for each byte."""

import functools
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from mcuplan.chips.chip import Chip
from mcuplan.ir.arguments import Constant, Read, Struct
from mcuplan.ir.candidate import Candidate, Operands
from mcuplan.ir.graph import Operator
from mcuplan.ir.program import Choice, KernelCall
from mcuplan.memory.bounds import live_bytes
from mcuplan.memory.problem import Pool
from mcuplan.memory.traffic import constant_memory
from mcuplan.ops.weighted import Weighted
from mcuplan.options import Options
from mcuplan.planning.search import RamGoal, Search
from mcuplan.plans import Layout
from mcuplan.schedule.boundary import Lowering
from mcuplan.schedule.choice import Price, cycles

CHEAPEST_BYTE, DEAREST_BYTE = 0.1, 4000.0
"""In cycles. At the dearest, a layer's own kernel of 1 KB stays only if the shared one takes 4 million cycles more."""
_PACKING_TRIES = 8
_LITTLE_LARGER = 1.1
"""Narrow blocks pad their weights. Those whose data is larger than the best by more than this factor are left out."""
_UNPACKING_GROWTH = 1.1
"""Where flash is asked for, the scratch for packed weights may raise the RAM by this factor, or as far as it must."""
_STRUCT_BYTES = 64

Lower = Callable[[Options, Chip], Sequence[Lowering]]
"""Gives the model's forms, with the candidates that these options and this chip call for."""
Selection = Callable[[Sequence[Candidate]], Sequence[Candidate]]
"""Gets a layer's candidates, the fastest first, and gives those that the search may choose from, in that order."""


class FlashTrades:
    """Lays one model out for different attitudes to flash."""

    def __init__(self, lower: Lower, pools: Sequence[Pool], options: Options) -> None:
        self._pools, self._options = pools, options
        chip = _with_constant_pools(lower, pools, options)

        @functools.cache
        def forms(*, weighs_flash: bool, may_chain: bool) -> Sequence[Lowering]:
            chosen = replace(options, optimize="ram" if may_chain else "speed")
            return lower(chosen, replace(chip, saves_flash=weighs_flash))

        self._forms = forms

    def default(self, goal: RamGoal) -> Layout:
        """Narrow weights are packed where they need no more RAM than the plan has, and save more flash than time."""
        forms = self._forms(weighs_flash=False, may_chain=goal.is_short)
        usual = _unpacked if goal.is_short else _as_in_the_file
        plain = self._search(forms, usual, cycles).best(goal)
        if not (packable := {each for each in _packable(forms) if goal.is_short or not _was_compressed(each)}):
            return plain
        room = plain.ram_bytes if goal.limit is None or goal.is_frugal else goal.limit
        has_chains = any(len(step.layers) > 1 for step in plain.schedule.steps)
        per_byte = _even_trade(plain)

        def price(candidate: Candidate, calls: int) -> float:
            own_bytes = candidate.cost.code_bytes + _data_bytes(candidate) if candidate.operator in packable else 0
            return cycles(candidate, calls) + per_byte * own_bytes

        def kept(candidates: Sequence[Candidate]) -> Sequence[Candidate]:
            """Only packing may trade time for flash. A slower kernel must not win because its code is smaller."""
            if candidates[0].operator not in packable:
                return usual(candidates)
            quickest = {_unpacked(own)[0].kernel_name for own in (candidates, _lean(candidates))}
            return [each for each in candidates if each.is_packed or each.kernel_name in quickest or goal.is_short]

        # Gaps between buffers can spoil a choice that fits on paper. Then the most crowded layer stays unpacked.
        for _ in range(_PACKING_TRIES):
            layout = self._search(forms, kept, price).cheapest_within(room, with_chains=has_chains)
            if not (layout and (packed := _packed_by_crowding(layout))):
                break
            if layout.ram_bytes <= room:
                return layout
            packable = set([each for each in packed if each in packable][:-1])
        return plain

    def can_buy_speed(self, goal: RamGoal) -> bool:
        """Whether any plan that takes more flash than the default could be faster."""
        usual, wider = (self._forms(weighs_flash=each, may_chain=goal.is_short) for each in (False, True))
        before, after = (sum(cycles(choice.fastest, 1) for choice in _choices(forms)) for forms in (usual, wider))
        return after < before or bool(_packable(usual))

    def at_price(self, goal: RamGoal, cycles_per_byte: float) -> Layout:
        """The lower a byte's price, the faster and the larger is the plan."""
        forms = self._forms(weighs_flash=True, may_chain=goal.is_short)
        price = _price_of_bytes(forms, cycles_per_byte)

        def kept(candidates: Sequence[Candidate]) -> Sequence[Candidate]:
            """Unless the user is short of RAM, the search may not give up flash for a little of it."""
            cheapest = min(_lean(candidates), key=lambda each: price(each, 1))
            most_bytes = _LITTLE_LARGER * _data_bytes(cheapest)

            def is_kept(each: Candidate) -> bool:
                if each.is_bulky:
                    return price(each, 1) < price(cheapest, 1)
                return goal.is_short or (each.kernel_name == cheapest.kernel_name and _data_bytes(each) <= most_bytes)

            return list(filter(is_kept, candidates)) or candidates

        search = self._search(forms, kept, price)
        layout = search.best(goal)
        if goal.is_short or not _packed_by_crowding(layout) or layout.ram_bytes <= self._room_for_unpacking:
            return layout
        leaner = search.cheapest_within(self._room_for_unpacking, with_chains=False)
        return leaner if leaner and leaner.ram_bytes < layout.ram_bytes else layout

    @functools.cached_property
    def _room_for_unpacking(self) -> int:
        """Unpacking whole layers is quickest, but RAM is the user's to spend, with --ram-limit."""
        plain = self._search(self._forms(weighs_flash=False, may_chain=False), _unpacked, cycles).best(RamGoal(None))
        return int(_UNPACKING_GROWTH * plain.ram_bytes)

    def _search(self, forms: Sequence[Lowering], kept: Selection, price: Price) -> Search:
        @functools.cache
        def narrowed(choice: Choice) -> Choice:
            chosen = kept(choice.candidates)
            # Tensors get their storage before candidates are chosen, so all must agree on working in place.
            in_place = all(each.in_place for each in chosen)
            return replace(choice, candidates=[replace(each, in_place=in_place) for each in chosen])

        def narrowed_form(form: Lowering) -> Lowering:
            items = [narrowed(each) if isinstance(each, Choice) else each for each in form.items]
            return replace(form, items=items)

        return Search([narrowed_form(form) for form in forms], self._pools, self._options, price)


def _with_constant_pools(lower: Lower, pools: Sequence[Pool], options: Options) -> Chip:
    """How slow the weights are depends on how many of them spill into the slower pools, so a first lowering counts."""
    chip = options.processor
    if not any(pool.kind == "constant" for pool in pools):
        return chip
    size = sum(_data_bytes(_lean(choice.candidates)[0]) for choice in _choices(lower(options, chip)))
    return replace(chip, weights=constant_memory(pools, size, chip, options.hertz))


def _choices(forms: Sequence[Lowering]) -> list[Choice]:
    """Those of all signatures, from one form of each."""
    firsts = {form.entries[0]: form for form in reversed(forms)}
    return [item for form in firsts.values() for item in form.items if isinstance(item, Choice)]


def _unpacked(candidates: Sequence[Candidate]) -> Sequence[Candidate]:
    return [each for each in candidates if not each.is_packed] or candidates


def _lean(candidates: Sequence[Candidate]) -> Sequence[Candidate]:
    return [each for each in candidates if not each.is_bulky] or candidates


def _as_in_the_file(candidates: Sequence[Candidate]) -> Sequence[Candidate]:
    """Weights that the user has compressed stay packed, and all others are not."""
    return [each for each in candidates if each.is_packed == _was_compressed(each.operator)] or candidates


def _was_compressed(operator: Operator | None) -> bool:
    return isinstance(operator, Weighted) and operator.was_compressed


def _packable(forms: Sequence[Lowering]) -> set[Operator | None]:
    return {choice.operator for choice in _choices(forms) if any(each.is_packed for each in choice.candidates)}


def _packed_by_crowding(layout: Layout) -> list[Operator | None]:
    """The operators whose weights are packed. The last is the one during which the most bytes are live."""
    live, layers = live_bytes(layout.problem), layout.schedule.program.layers
    steps = sorted(zip(live, layout.schedule.steps, strict=False), key=lambda pair: pair[0])
    in_order = (layers[i] for _, step in steps for i in step.layers)
    return list(dict.fromkeys(each.operator for each in in_order if isinstance(each, KernelCall) and each.is_packed))


def _even_trade(layout: Layout) -> float:
    """The price of a byte at which 1% of this layout's constants is worth 1% of its cycles."""
    layers = layout.schedule.program.layers
    return sum(cycles(layer, 1) for layer in layers) / max(1, sum(map(_data_bytes, layers)))


def _price_of_bytes(forms: Sequence[Lowering], cycles_per_byte: float) -> Price:
    """A function that several layers could share costs each of them only its part."""
    sharers = Counter(kernel for choice in _choices(forms) for kernel in {each.kernel for each in choice.candidates})

    def price(candidate: Candidate, calls: int) -> float:
        code_bytes = candidate.cost.code_bytes / max(1, sharers[candidate.kernel])
        return cycles(candidate, calls) + cycles_per_byte * (code_bytes + _data_bytes(candidate))

    return price


def _data_bytes(layer: Operands) -> int:
    def own_bytes(argument: object) -> int:
        if isinstance(argument, Read):
            return argument.tensor.bytes * argument.tensor.is_constant
        return argument.bytes if isinstance(argument, Constant) else _STRUCT_BYTES * isinstance(argument, Struct)

    return sum(map(own_bytes, layer.values))
