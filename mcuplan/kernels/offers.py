"""Asks every kernel for its candidates, and hands the scheduler those that are worth a thought."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from mcuplan.chips.chip import Chip
from mcuplan.integers import ceil_div, round_up
from mcuplan.ir.candidate import Candidate, Copy, Lowered, Problem, Refusal
from mcuplan.ir.problems import Contraction
from mcuplan.kernels.kernel import kernels_for
from mcuplan.kernels.packing import packed_candidates

CHANNEL_MULTIPLE = 4
"""A problem is cut into parts of a multiple of this many channels, which is a whole tile for most kernels."""


def with_candidates(items: Iterable[Lowered], chip: Chip) -> Iterator[Candidate | Copy]:
    """Each problem becomes its fastest candidate, which carries the others as its `alternatives`.

    A problem of which even one row would not fit a time slice is cut by channels, where it can be.
    """
    for item in items:
        if not isinstance(item, Problem):
            yield item
            continue
        own_chip = replace(chip, keeps_last_bit=True) if item.operator and item.operator.keeps_last_bit else chip
        layer = offered(item, own_chip)
        assert layer, f"no kernel takes this {item}"
        if (longest_call := chip.longest_call) is not None:
            yield from (_without_long_rows(part, longest_call) for part in _cut(item, layer, own_chip, longest_call))
        else:
            yield layer


def offered(problem: Problem, chip: Chip) -> Candidate | None:
    candidates, refusals = _offers(problem, chip)
    if isinstance(problem, Contraction) and problem.is_ordinary:
        candidates += packed_candidates(problem, chip, lambda part, chip: _offers(part, chip)[0])
    if not candidates:
        return None
    candidates.sort(key=lambda layer: layer.cost.cycles(layer.rows))
    fastest, *others = (replace(layer, refusals=refusals, operator=problem.operator) for layer in candidates)
    # Where one candidate cannot work in place, none does. Only saving flash is worth that.
    others = [each for each in others if each.in_place == fastest.in_place or each.is_packed or chip.saves_flash]
    return replace(fastest, alternatives=[layer for layer in others if _walk(layer) == _walk(fastest)])


def _offers(problem: Problem, chip: Chip) -> tuple[list[Candidate], list[Refusal]]:
    """The kernels' own candidates, the fastest first, and their refusals."""
    candidates: list[Candidate] = []
    refusals, deference, is_served = [], 0, False
    for kernel in sorted(kernels_for(problem, chip), key=lambda kernel: kernel.deference):
        if kernel.deference > deference and is_served:
            break
        deference, offer = kernel.deference, kernel.offer()
        if isinstance(offer, Refusal):
            refusals.append(offer)
        else:
            candidates += offer
            is_served |= kernel.is_tuned and bool(offer)
    return sorted(candidates, key=lambda layer: layer.cost.cycles(layer.rows)), refusals


def _walk(layer: Candidate) -> object:
    """How a layer goes through its operands. Tensors get their storage before candidates are chosen, by this alone."""
    by_rows = {(operand.tensor, operand.access != "whole") for operand in layer.operands}
    return layer.rows, layer.batch, layer.ordered, by_rows


def _cut(problem: Problem, whole: Candidate, chip: Chip, longest_call: float) -> list[Candidate]:
    """The fewest equal parts whose rows are short enough, or the narrowest parts if none are."""
    channels, parts = problem.divisible_channels, [whole]
    width = channels
    while width > CHANNEL_MULTIPLE and (row := parts[0].cost.cycles(1)) > longest_call:
        count = ceil_div(channels, max(1, int(width * longest_call / row)))
        width = min(
            round_up(ceil_div(channels, count), CHANNEL_MULTIPLE), round_up(width, CHANNEL_MULTIPLE) - CHANNEL_MULTIPLE
        )
        ranges = (range(first, min(first + width, channels)) for first in range(0, channels, width))
        narrower = [layer for each in ranges if (layer := offered(problem.of_channels(each), chip))]
        if len(narrower) * width < channels:
            break
        parts = narrower
    return parts


def _without_long_rows(layer: Candidate, longest_call: float) -> Candidate:
    """Keeps the scheduler from choosing a candidate that overruns the slice where another would not."""
    fitting = [each for each in (layer, *layer.alternatives) if each.cost.cycles(1) <= longest_call]
    return replace(fitting[0], alternatives=fitting[1:]) if fitting else layer
