"""Keeps a kernel's weights in RAM: copied, so that reading them often costs no wait states, or unpacked."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from mcuplan.chips.chip import Chip
from mcuplan.integers import ceil_div
from mcuplan.ir.arguments import Argument, Code, Constant, IsFirstCall, Packing, Read, Scratch, Struct, Write
from mcuplan.ir.candidate import PLAIN_C, Candidate
from mcuplan.ir.cost import Cost
from mcuplan.ir.graph import Array
from mcuplan.ir.problems import Contraction
from mcuplan.kernels.common import call_outline, joined_blocks, padded
from mcuplan.kernels.kernel import table_of

Offers = Callable[[Contraction, Chip], Sequence[Candidate]]
"""Gives the kernels' own candidates for a problem, the fastest first."""

_SLOW_BYTE = 1
"""The wait for a slow byte, in cycles. A chip's own flash is quicker than this, and a serial one far slower."""
_MOST_BLOCKS = 64
_SMALLEST_BLOCK = 256
"""The fewest weights in a block. A smaller block would save little RAM, and cost a call."""


class Loader(NamedTuple):
    """A C function (const int32_t *from, void *to) that brings the weights of one block into RAM."""

    code: Code
    cycles: float
    code_bytes: int


class Forwarded(NamedTuple):
    """A parameter of the inner kernel, which the wrapper in templates/kernels/caching.c.j2 passes on."""

    name: str
    type: str | Code | None
    """The type of a number, or of what a pointer points to: an element type, a struct's typedef, or None for void."""
    is_pointer: bool = True
    is_const: bool = True
    step: int = 0
    """How many elements this pointer advances from one block to the next."""


def staged_candidates(problem: Contraction, chip: Chip, offers: Offers) -> Iterator[Candidate]:
    """Copy each block's weights out of slow flash once for a call, where a kernel would read them for every tile."""
    memory, channels = chip.constant_memory, problem.geometry.output_channels
    is_slow = memory.wait_per_byte >= _SLOW_BYTE and problem.weights.nbytes > memory.data_cache_bytes / 2
    if not is_slow or problem.geometry.is_one_vector:
        return
    for blocks in blocked_candidates(problem, chip, offers):
        words = ceil_div(_weights_of(blocks[0]).bytes, 4)
        copy = table_of(chip).copy_words(words, chip)
        loader = Loader(copy.code, copy.cycles + chip.flash_waits(4 * words), int(copy.bytes))
        stored = Constant("weights", Packing(4 * words * len(blocks), partial(_joined_words, blocks)))
        yield loading_weights(blocks, channels // len(blocks), stored, words, 4 * words, loader)


def _joined_words(blocks: Sequence[Candidate]) -> Array:
    return np.concatenate([weight_words(layer) for layer in blocks]).view("<i4")


def blocked_candidates(problem: Contraction, chip: Chip, offers: Offers) -> Iterator[Sequence[Candidate]]:
    """For each kernel and each size of block, the candidates that compute the equal blocks of the output channels.

    They are priced for weights that lie in RAM.
    """
    in_ram = replace(chip, has_weights_in_ram=True)
    for count in _block_counts(problem):
        width = problem.geometry.output_channels // count
        ranges = [range(block * width, (block + 1) * width) for block in range(count)]
        parts = map(problem.of_channels, ranges) if count > 1 else [problem]
        # All blocks run the same code, so it must be a call that each of them was offered.
        first, *others = ({call_outline(layer): layer for layer in offers(part, in_ram)} for part in parts)
        fastest: dict[str, Sequence[Candidate]] = {}
        for call, layer in first.items():
            if _can_load_weights(layer) and all(call in each for each in others):
                fastest.setdefault(layer.kernel_name, [layer, *(each[call] for each in others)])
        yield from fastest.values()


def _block_counts(problem: Contraction) -> Iterator[int]:
    """Each block is at most half as wide as the one before. Widths are multiples of 4 where the channels allow it."""
    channels, count = problem.divisible_channels, 1
    yield count
    multiple = 4 if channels % 4 == 0 and channels > 4 else 1
    for more in range(2, min(_MOST_BLOCKS, problem.weights.size // _SMALLEST_BLOCK, channels) + 1):
        if channels % (multiple * more) == 0 and more >= 2 * count:
            yield (count := more)


def _can_load_weights(layer: Candidate) -> bool:
    is_tuned = layer.kernel_name != PLAIN_C and not layer.is_packed
    carries = any(scratch.carried for scratch in layer.scratches)
    has_weights = isinstance(layer.arguments.get("weights"), Constant) and "cache" not in layer.arguments
    return is_tuned and has_weights and not carries


def _weights_of(layer: Candidate) -> Constant:
    weights = layer.arguments["weights"]
    assert isinstance(weights, Constant)
    return weights


def weight_words(layer: Candidate) -> Array:
    """The weights of one of `blocked_candidates` as uint32 words, whatever its kernel takes them for."""
    return padded(np.frombuffer(_weights_of(layer).data.tobytes(), np.uint8), 4).view("<u4")


def loading_weights(
    blocks: Sequence[Candidate], channels: int, stored: Constant, step: int, block_bytes: int, loader: Loader
) -> Candidate:
    """Runs the same kernel for each block of so many output channels. In `stored`, each has `step` words.

    A single block is loaded once for all calls. Several take turns in the same scratch, so each call loads them all.
    """
    first, count = blocks[0], len(blocks)
    assert isinstance(first.kernel, Code)
    arguments: dict[str, Argument] = {}
    parameters = []
    for name, argument in first.arguments.items():
        if name == "weights":
            argument, parameter = stored, Forwarded(name, "int32", step=step)
        elif isinstance(argument, Constant):
            argument, own_step = joined_blocks(blocks, name)
            parameter = Forwarded(name, argument.data.dtype.name, step=own_step)
        else:
            parameter = _parameter(name, argument, channels)
        arguments[name] = argument
        parameters.append(parameter)
    arguments["cache"] = Scratch(block_bytes, carried=count == 1)
    if count == 1:
        arguments["is_first_call"] = IsFirstCall()
        cost = replace(first.cost, once=first.cost.once + loader.cycles, per_call=first.cost.per_call + 30)
    else:
        per_call = count * (first.cost.per_call + 30 + first.batch * loader.cycles)
        cost = Cost(once=count * first.cost.once, per_call=per_call, per_row=count * first.cost.per_row)
    wrapped = {"inner": first.kernel, "parameters": tuple(parameters), "load": loader.code, "blocks": count}
    return replace(
        first,
        kernel=Code("caching.weights_in_ram", name=f"{first.kernel.name}_from_ram", **wrapped),
        arguments=arguments,
        in_place=first.in_place and count == 1,
        # Where one layer stands for every block, it already counts the multiplications of all.
        multiplies=first.multiplies if first is blocks[-1] else sum(layer.multiplies for layer in blocks),
        cost=replace(cost, code_bytes=first.cost.code_bytes + loader.code_bytes + 70),
    )


def _parameter(name: str, argument: Argument, channels: int) -> Forwarded:
    match argument:
        case Read(tensor):
            return Forwarded(name, tensor.type)
        case Write(tensor):
            return Forwarded(name, tensor.type, is_const=False, step=channels)
        case Struct(type):
            return Forwarded(name, type)
        case Scratch():
            return Forwarded(name, None, is_const=False)
    return Forwarded(name, "float32" if isinstance(argument, float) else "int32", is_pointer=False, is_const=False)
