"""Computes a sliding window a few pixels at a time, so that one row of the layer is short enough for a time slice.

The inputs of those pixels, with their padding, are copied to scratch. Any kernel can then take that *patch* as a small
image of its own.
"""

from collections.abc import Sequence
from dataclasses import replace

from mcuplan.chips.chip import Chip
from mcuplan.ir.arguments import Argument, Code, FirstRow, Read, RingRows, RowCount, Scratch, Window
from mcuplan.ir.candidate import Candidate
from mcuplan.ir.cost import Cost
from mcuplan.ir.problems import Contraction, Geometry, Pooling
from mcuplan.ir.problems.geometry import Axis
from mcuplan.ir.program import Choice
from mcuplan.kernels.common import call_outline, shape_name
from mcuplan.kernels.inner import Surroundings, Value, candidates_for, inner_call

Windowed = Contraction | Pooling


def in_patches(problem: Windowed, chip: Chip, *, pixels: int, blocks: int) -> Choice | None:
    """A row of the result has so many pixels. With several blocks, it has one block of one pixel's channels."""
    first = _part(problem, pixels, blocks)
    parts = [first, *(_with_channels(first, problem, block) for block in range(1, blocks))]
    # All blocks run the same code, so it must be a call that each of them was offered.
    offers = [{call_outline(layer): layer for layer in candidates_for(part, chip)} for part in parts]
    shared = [[offer[call] for offer in offers] for call in offers[0] if all(call in offer for offer in offers)]
    layers = [_around(inner, problem, first, chip) for inner in shared if inner[0].rows == 1]
    return Choice(layers) if layers else None


def _part(problem: Windowed, pixels: int, blocks: int) -> Windowed:
    """The problem of the first block's patch. It has no padding, and one row of output."""
    whole = problem.geometry
    y, x = Axis(whole.y.taps, 1, whole.y.taps), whole.x
    x = replace(x, input=(pixels - 1) * x.stride + x.extent, output=pixels, padding=0)
    if isinstance(problem, Pooling) and pixels == 1:  # As one line, the patch is not taken for a global pool.
        y, x = Axis(1, 1), Axis(whole.taps, 1, whole.taps)
    geometry = Geometry(1, y, x, whole.input_channels // blocks, whole.output_channels // blocks)
    patch = replace(problem.input, shape=(1, y.input, x.input, geometry.input_channels), data=None)
    output = replace(problem.output, shape=(1, 1, pixels, problem.output.count // whole.pixels // blocks))
    part = replace(problem, input=patch, output=output, geometry=geometry)
    part = replace(part, first_channel=0) if isinstance(part, Contraction) else part
    return _with_channels(part, problem, 0) if blocks > 1 else part


def _with_channels(part: Windowed, problem: Windowed, block: int) -> Windowed:
    """The part with the constants of one block. Only a depthwise filter has both blocks and constants."""
    if not (isinstance(part, Contraction) and isinstance(problem, Contraction)):
        return part
    kept = slice(block * part.geometry.output_channels, (block + 1) * part.geometry.output_channels)
    stage = problem.stage.of_channels(kept)
    return replace(part, weights=problem.weights[..., kept], bias=problem.bias[kept], stage=stage)


def _padding(problem: Windowed) -> float:
    """The value that changes no result. Of the pools, only a maximum comes here with padding."""
    if isinstance(problem, Pooling):
        return problem.low
    return 0 if problem.input.type == "float32" else problem.input.zero_point


def _around(blocks: Sequence[Candidate], problem: Windowed, part: Windowed, chip: Chip) -> Candidate:
    """The layer that gathers each patch, and then makes the call of its block."""
    geometry, patch, inner = problem.geometry, part.input, blocks[0]
    pixels, window = part.geometry.x.output, geometry.window()
    patches = geometry.x.output // pixels * len(blocks)
    tensors = {patch: Value("patch"), part.output: Value("output")}
    call, handed_on = inner_call(blocks, "inner", Surroundings(tensors, ring_rows=part.geometry.y.input))
    code = Code(
        "patches.in_patches",
        name=f"patches_of_{shape_name(geometry)}",
        types=(patch.type, part.output.type),
        geometry=geometry,
        pixels=pixels,
        blocks=len(blocks),
        output_step=part.output.count,
        padding=_padding(problem),
        has_scratch=bool(inner.scratches),
        compute=call,
    )
    arguments: dict[str, Argument] = {
        "ring": Read(problem.input, Window(window.rows, window.first.repeat(patches), window.stop.repeat(patches))),
        "output": problem.write,
        "first_row": FirstRow(),
        "rows": RowCount(),
        "ring_rows": RingRows(problem.input),
        "patch": Scratch(patch.bytes),
        **({"scratch": inner.scratches[0]} if inner.scratches else {}),
    }
    # The compiler moves a pixel in words where it can, and otherwise in bytes.
    copies, moves = patch.count // patch.shape[-1], patch.bytes / (2 if chip.reads_unaligned else 1)
    gathering = chip.prices.of(load=moves, store=moves, instruction=40 + 14 * copies, division=3 + geometry.y.taps)
    return replace(
        inner,
        kernel=code,
        arguments=arguments | handed_on,
        rows=geometry.y.output * patches,
        grain=1,
        batch=geometry.batch,
        in_place=False,
        multiplies=problem.multiplies if isinstance(problem, Contraction) else 0,
        cost=Cost(
            per_call=geometry.batch * 30,
            per_row=geometry.batch * (gathering + inner.cost.cycles(1)),
            code_bytes=250 + inner.cost.code_bytes,
        ),
        kernel_name=f"patches on {inner.kernel_name}",
    )
