"""Turns problems into layers, and cuts those of which even one row would overrun a time slice."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from mcuplan.chips.chip import Chip
from mcuplan.integers import ceil_div, round_up
from mcuplan.ir.candidate import Candidate, Copy, Lowered, Problem
from mcuplan.ir.program import Choice, Offer
from mcuplan.kernels.offers import offered
from mcuplan.kernels.segments import segmenter

CHANNEL_MULTIPLE = 4
"""A problem is cut into parts of a multiple of this many channels, which is a whole tile for most kernels."""
_MOST_PARTS = 256
"""Each part is a layer with a call of its own, so their number must stay moderate."""


def with_candidates(items: Iterable[Lowered], chip: Chip) -> Iterator[Offer | Copy]:
    """Each problem becomes a choice among the kernels' candidates. An operator's own C is a choice of one."""
    for item in items:
        if not isinstance(item, Problem):
            yield Choice([item]) if isinstance(item, Candidate) else item
            continue
        own_chip = replace(chip, keeps_last_bit=True) if item.operator and item.operator.keeps_last_bit else chip
        choice = offered(item, own_chip)
        assert choice, f"no kernel takes this {item}"
        yield from [choice] if chip.longest_call is None else _cut(item, choice, own_chip, chip.longest_call)


def _cut(problem: Problem, whole: Choice, chip: Chip, longest_call: float) -> list[Choice]:
    """Shortens the rows, and if that is not enough, cuts by channels. Where nothing fits, it comes closest."""
    parts = [_shortened(problem, whole, chip, longest_call)]
    width = channels = problem.divisible_channels
    narrowest = ceil_div(channels, _MOST_PARTS)
    while width > narrowest and (row := max(map(_row_cycles, parts))) > longest_call:
        width = _narrower(channels, width, max(narrowest, int(width * longest_call / row)))
        problems = [
            problem.of_channels(range(first, min(first + width, channels))) for first in range(0, channels, width)
        ]
        layers = [_shortened(each, layer, chip, longest_call) for each in problems if (layer := offered(each, chip))]
        if len(layers) == len(problems) and max(map(_row_cycles, layers)) < row:
            parts = layers
    return parts


def _narrower(channels: int, width: int, wanted: int) -> int:
    """A width below `width` and near `wanted`, which cuts the channels into parts that are about equal."""
    multiple = CHANNEL_MULTIPLE if width > CHANNEL_MULTIPLE else 1
    even = ceil_div(channels, ceil_div(channels, wanted))
    return min(round_up(even, multiple), round_up(width, multiple) - multiple)


def _shortened(problem: Problem, choice: Choice, chip: Chip, longest_call: float) -> Choice:
    """The layer with the longest rows that fit. Its rows are whole ones of the tensors if possible."""
    best = _fitting_ones(choice, longest_call)
    if _row_cycles(best) <= longest_call or not (cutter := segmenter(problem, chip)):
        return best
    # No segment is quicker for each pixel than the whole layer, so the longer ones need not be tried.
    width, offer = cutter
    whole = choice.fastest.cost.per_row / max(1, choice.batch)
    longest = min(width - 1, max(1, int(width * longest_call / max(1, whole))))
    for length in (length for length in range(longest, 0, -1) if width % length == 0):
        if shorter := offer(length):
            best = min(best, _fitting_ones(shorter, longest_call), key=_row_cycles)
        if _row_cycles(best) <= longest_call:
            break
    return best


def _row_cycles(choice: Choice) -> float:
    return _first_row_cycles(choice.fastest)


def _first_row_cycles(layer: Candidate) -> float:
    """The cycles of its shortest possible first call, which has one row of one image."""
    return layer.cost.once + (layer.cost.per_call + layer.cost.per_row) / max(1, layer.batch)


def _fitting_ones(choice: Choice, longest_call: float) -> Choice:
    """Keeps only the candidates that fit a slice, or else the one that comes nearest."""
    fitting = [each for each in choice.candidates if _first_row_cycles(each) <= longest_call]
    return replace(choice, candidates=fitting or [min(choice.candidates, key=_first_row_cycles)])
