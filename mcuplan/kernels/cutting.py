"""Turns problems into layers, and cuts those of which even one row would overrun a time slice."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from mcuplan.chips.chip import Chip
from mcuplan.integers import ceil_div, round_up
from mcuplan.ir.candidate import Candidate, Copy, KernelProblem, Lowered
from mcuplan.ir.graph import Tensor
from mcuplan.ir.problems import Contraction, Dequantization, RawSums
from mcuplan.ir.program import Choice, Offer
from mcuplan.kernels.margins import margin_of
from mcuplan.kernels.offers import offered
from mcuplan.kernels.segments import segmenter

CHANNEL_MULTIPLE = 4
"""A problem is cut into parts of a multiple of this many channels, which is a whole tile for most kernels."""
_MOST_PARTS = 256
"""Each part is a layer with a call of its own, so their number must stay moderate."""


def with_candidates(items: Iterable[Lowered], chip: Chip) -> Iterator[Offer | Copy]:
    """Each problem becomes a choice among the kernels' candidates. An operator's own C is a choice of one."""
    for item in items:
        if not isinstance(item, KernelProblem):
            yield Choice([item]) if isinstance(item, Candidate) else item
            continue
        own_chip = replace(chip, keeps_last_bit=True) if item.operator and item.operator.keeps_last_bit else chip
        choice = offered(item, own_chip)
        assert choice, f"no kernel takes this {item}"
        if chip.longest_call is None:
            yield choice
            continue
        parts = _cut(item, choice, own_chip, chip.longest_call)
        yield from _cut_by_depth(item, own_chip, chip.longest_call, _longest_row(parts)) or parts


def _cut(problem: KernelProblem, whole: Choice, chip: Chip, longest_call: float) -> list[Choice]:
    """Shortens the rows, and if that is not enough, cuts by channels. Where nothing fits, it comes closest."""
    parts = [_shortened(problem, whole, chip, longest_call)]
    width = channels = problem.divisible_channels
    narrowest = ceil_div(channels, _MOST_PARTS)
    while width > narrowest and (row := _longest_row(parts)) > longest_call:
        width = _narrower(channels, width, max(narrowest, int(width * longest_call / row)))
        problems = [
            problem.of_channels(range(first, min(first + width, channels))) for first in range(0, channels, width)
        ]
        layers = [_shortened(each, layer, chip, longest_call) for each in problems if (layer := offered(each, chip))]
        if len(layers) == len(problems) and _longest_row(layers) < row:
            parts = layers
    return parts


def _cut_by_depth(problem: KernelProblem, chip: Chip, longest_call: float, to_beat: float) -> list[Choice | Copy]:
    """For a dense row whose single channels are too long. It is empty unless it gives shorter rows than `to_beat`."""
    if to_beat <= longest_call or not (isinstance(problem, Contraction) and _adds_up_in_parts(problem, chip)):
        return []
    count, most = 2, min(_MOST_PARTS, problem.depth)
    while True:
        items = list(_partial_sums(problem, ceil_div(problem.depth, count), chip))
        row = _longest_row(item for item in items if isinstance(item, Choice))
        if row <= longest_call or count >= most:
            return items if row < to_beat else []
        count = min(most, max(count + 1, math.ceil(count * row / max(1, longest_call))))


def _adds_up_in_parts(problem: Contraction, chip: Chip) -> bool:
    is_one_row = problem.is_ordinary and not problem.is_depthwise and problem.input.count == problem.depth > 1
    is_exact_enough = problem.input.type != "float32" or not chip.keeps_last_bit
    is_dense = is_one_row and problem.geometry.is_one_vector and not isinstance(problem.stage, Dequantization)
    return is_dense and is_exact_enough


def _partial_sums(problem: Contraction, depth: int, chip: Chip) -> Iterator[Choice | Copy]:
    """One layer for each `depth` inputs. Each takes the sums of the one before as its bias."""
    input, sums = problem.input, None
    for first in range(0, problem.depth, depth):
        weights = problem.weights[..., first : first + depth]
        inputs = Tensor(f"part of {input.name}", input.type, weights.shape[-1:], input.quantization)
        yield Copy(input, inputs, source_offset=first * input.dtype.itemsize, operator=problem.operator)
        geometry = replace(problem.geometry, input_channels=inputs.count)
        bias = np.zeros_like(problem.bias) if sums else problem.bias
        part = replace(problem, input=inputs, geometry=geometry, weights=weights, bias=bias, bias_tensor=sums)
        if first + depth < problem.depth:
            sums = Tensor(f"partial sums of {problem.output.name}", problem.sum_type, bias.shape)
            part = replace(part, output=sums, stage=RawSums(), first_channel=0)
        choice = offered(part, chip)
        assert choice, "plain C takes any contraction"
        yield _fitting_ones(choice, chip.longest_call or 0)


def _longest_row(choices: Iterable[Choice]) -> float:
    return max(map(_row_cycles, choices))


def _narrower(channels: int, width: int, wanted: int) -> int:
    """A width below `width` and near `wanted`, which cuts the channels into parts that are about equal."""
    multiple = CHANNEL_MULTIPLE if width > CHANNEL_MULTIPLE else 1
    even = ceil_div(channels, ceil_div(channels, wanted))
    return min(round_up(even, multiple), round_up(width, multiple) - multiple)


def _shortened(problem: KernelProblem, choice: Choice, chip: Chip, longest_call: float) -> Choice:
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
    """The cycles of its shortest first call, which has one row of one image, or the rows of one tile."""
    rows = min(layer.grain, layer.rows) if layer.multiplies else 1
    cycles = layer.cost.once + (layer.cost.per_call + rows * layer.cost.per_row) / max(1, layer.batch)
    return cycles * margin_of(layer.kernel)


def _fitting_ones(choice: Choice, longest_call: float) -> Choice:
    """Keeps only the candidates that fit a slice, or else the one that comes nearest.

    An expanded one never stays alone, since `--flash-limit` may have no room for its weights.
    """
    fitting = [each for each in choice.candidates if _first_row_cycles(each) <= longest_call]
    if all(each.is_expanded for each in fitting):
        fitting = [min((each for each in choice.candidates if not each.is_expanded), key=_first_row_cycles)]
    return replace(choice, candidates=fitting)
