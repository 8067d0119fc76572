"""A grouped convolution is an ordinary one for each group, and all of them can run the same code.

To one of G groups, each input pixel looks like G pixels, of which it reads only its own. So its filter has G times the
stride, dilation and padding along x, and starts as many channels further on as the groups before it read.

Neighbouring groups can also be joined, with weights of 0 outside each channel's own. That makes short runs longer, and
lets a depthwise filter of a few channels fill the lanes of a vector.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from mcuplan.chips.chip import Chip
from mcuplan.ir.arguments import Code
from mcuplan.ir.candidate import PLAIN_C, Candidate
from mcuplan.ir.cost import Cost
from mcuplan.ir.problems import Axis, Contraction, Dequantization
from mcuplan.kernels.common import call_outline, shape_name
from mcuplan.kernels.inner import Surroundings, Value, inner_call
from mcuplan.kernels.kernel import Kernel, only_if, register
from mcuplan.kernels.rewritten.ordinary import fastest_and_leanest, in_place_of, ordinary_candidates
from mcuplan.kernels.windows import ring_arguments

MOST_JOINED = 8
"""The weights grow by as many times, and so does the work."""
MOST_TURNS = 64
"""The kernels are asked for each."""
TILE_CHANNELS = 4
"""A group with fewer outputs leaves part of a usual tile empty."""
SHORTEST_RUN = 4
"""In bytes. A kernel may read a whole word where a row has one, which past a later group's last run it has not."""


@register
class GroupedAsOrdinary(Kernel[Contraction]):
    name = "groups"
    solves = Contraction

    def __init__(self, problem: Contraction, chip: Chip) -> None:
        if problem.is_depthwise:
            problem = replace(problem, weights=np.moveaxis(problem.weights, -1, 0)[..., np.newaxis])
        super().__init__(problem, chip)

    def applies(self) -> bool:
        problem = self.problem
        if problem.simplified.is_depthwise:
            return problem.groups < MOST_JOINED and (problem.input.type != "float32" or self._width >= TILE_CHANNELS)
        return problem.groups > 1

    @property
    def _width(self) -> int:
        """The output channels of a group."""
        return len(self.problem.weights) // self.problem.groups

    @only_if
    def filter_is_constant(self) -> bool:
        """The weights and the bias are constant."""
        return self.problem.is_constant

    @only_if
    def groups_are_few(self) -> bool:
        """Joining up to 8 groups at a time leaves at most 64. Floats are not joined, since 0 would spread a NaN."""
        return bool(self._joinings())

    def candidates(self) -> Iterator[Candidate]:
        for joined in self._joinings():
            parts = [self._part(first, joined) for first in range(0, self.problem.groups, joined)]
            if len(parts) == 1:
                yield from in_place_of(self.problem, parts[0], self.name, self.chip)
                continue
            offers = [{call_outline(each): each for each in ordinary_candidates(part, self.chip)} for part in parts]
            shared = [layer for call, layer in offers[0].items() if all(call in offer for offer in offers)]
            if tuned := [layer for layer in shared if layer.kernel_name != PLAIN_C]:
                for layer in dict.fromkeys(fastest_and_leanest(tuned, self.problem.geometry.y.output)):
                    yield self._in_turn([offer[call_outline(layer)] for offer in offers])

    def _joinings(self) -> list[int]:
        """The fewest groups that can be joined, the fewest that fill a tile, and all of them."""
        problem, groups = self.problem, self.problem.groups
        counts = range(1, 1 + (1 if problem.input.type == "float32" else MOST_JOINED))
        run = problem.depth * problem.input.dtype.itemsize
        able = [n for n in counts if groups % n == 0 and groups <= n * MOST_TURNS and n * run >= SHORTEST_RUN]
        filling = [n for n in able if n * self._width >= TILE_CHANNELS]
        some = able[:1] + filling[:1] if problem.depth > 1 or problem.input.type == "float32" else []
        return sorted({*some, *[groups] * (groups in counts)})

    def _part(self, first: int, joined: int) -> Contraction:
        """The ordinary convolution of so many groups, from `first` on."""
        problem, x, turns = self.problem, self.problem.geometry.x, self.problem.groups // joined
        part = problem.of_channels(range(first * self._width, (first + joined) * self._width))
        channels, *taps, depth = part.weights.shape
        weights = np.full((channels, *taps, joined, depth), problem.weight_zero_point, problem.weights.dtype)
        weights[np.arange(channels), :, :, np.arange(channels) // self._width] = part.weights
        spread = Axis(x.input * turns, x.output, x.taps, x.stride * turns, x.dilation * turns, x.padding * turns)
        geometry = replace(part.geometry, x=spread, input_channels=joined * depth)
        return replace(part, geometry=geometry, weights=weights.reshape(channels, *taps, -1), first_channel=0)

    def _in_turn(self, layers: Sequence[Candidate]) -> Candidate:
        problem, geometry, turns, first = self.problem, self.problem.geometry, len(layers), layers[0]
        arguments = ring_arguments(problem, problem.window)
        tensors = {problem.input: Value("ring", block_step=geometry.input_channels // turns)}
        tensors[problem.output] = Value("output", block_step=geometry.output_channels // turns)
        if isinstance(problem.stage, Dequantization):
            arguments["range"], tensors[problem.stage.input_ranges] = problem.read_range, Value("range")
        arguments |= {"scratch": first.scratches[0]} if first.scratches else {}
        outer = Surroundings(tensors, row="first_row", ring_rows="ring_rows", given={"rows": Value("rows")})
        call, gained = inner_call(layers, "group", outer)
        code = Code(
            "rewritten.by_groups",
            name=f"grouped_{shape_name(geometry)}",
            types=(problem.input.type, problem.output.type),
            extras=tuple(name for name in ("scratch", "range") if name in arguments),
            turns=turns,
            group=call,
        )
        cost = first.cost
        return replace(
            first,
            kernel=code,
            arguments=arguments | gained,
            multiplies=problem.multiplies,
            cost=Cost(
                once=turns * cost.once,
                per_call=turns * (cost.per_call + 20),
                per_row=turns * cost.per_row,
                code_bytes=cost.code_bytes + 80,
            ),
            kernel_name=f"{self.name} on {first.kernel_name}",
        )
