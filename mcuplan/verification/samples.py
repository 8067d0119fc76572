"""The samples for a plan: the user's own, or seeded ones with one array per tensor and a first axis of samples."""

import functools
from collections.abc import Sequence

import numpy as np

from mcuplan.formats.samples import SampleFile, Samples
from mcuplan.formats.samples.conversion import FileForm
from mcuplan.formats.samples.media import Intake
from mcuplan.formats.samples.pictures import is_channels_first
from mcuplan.ir.graph import Array, Graph, Tensor
from mcuplan.ops.signal import SignalWindow
from mcuplan.ops.streams import Framer
from mcuplan.passes.derived import from_file_form, in_file
from mcuplan.plans import Plan
from mcuplan.verification.ranges import quantized_form, value_limits

# Noise over the whole range saturates many models and averages out in others, so samples also come quiet, off
# centre and in plateaus. Each is (lowest, highest, length of a plateau), as fractions of the range.
_PATTERNS = [(0, 1, 1), (0.42, 0.58, 1), (0, 1, 29), (0, 0.15, 1), (0.4, 1, 173), (0, 0.6, 5)]
SAMPLES = len(_PATTERNS)
# Most float models expect values from -1 to 1. One louder sample reaches clamps such as that of RELU6.
_FLOAT_GAINS = [1, 1, 8, 1, 1, 1]
# Integers of 32 and 64 bits get values that a few products do not overflow.
_WIDE_RANGES = {"i": (-100, 100), "u": (0, 65535)}
_USUAL_PIXEL_RANGES = [(0, 1), (-1, 1), (0, 255), (-128, 127)]


def fed_inputs(plan: Plan) -> dict[int, Tensor]:
    """The inputs that the caller writes, by position: all but those of `--feedback`."""
    return {position: tensor for position, tensor in enumerate(plan.inputs) if not tensor.variable}


def intake_of(plan: Plan) -> Intake:
    if not (fed := list(fed_inputs(plan).values())):
        return Intake()
    operators = (plan.front_end or plan).graph.operators
    windows_input = any(isinstance(each, SignalWindow) and each.inputs[1].count == fed[0].count for each in operators)
    is_cut = plan.options.step if plan.front_end else plan.options.hop
    takes_frames = windows_input and not is_cut and not any(isinstance(each, Framer) for each in operators)
    return Intake(plan.rate, plan.answers, plan.options.pixel_range or _pixel_range(plan.graph, fed[0]), takes_frames)


def _pixel_range(graph: Graph, tensor: Tensor) -> tuple[float, float]:
    """An input of 8 bits shows its range. Any other gets that of torchvision's loader or of Keras's, by its layout."""
    stored = quantized_form(graph, tensor) or tensor
    if stored.dtype.itemsize > 1 or stored.type == "bool":
        has_fractions = tensor.dtype.kind == "f" or tensor.scale > 0
        return (0, 1) if has_fractions and is_channels_first(in_file(tensor)) else (0, 255)
    low, high = ((end - stored.zero_point) * (stored.scale or 1) for end in _ends(stored))
    # Mostly each level of a pixel is one step. But calibration may have missed the darkest or the brightest pixels.
    misses = {ends: np.abs(np.subtract(ends, (low, high))).max() / (high - low) for ends in _USUAL_PIXEL_RANGES}
    return next((ends for ends, miss in misses.items() if 0.01 < miss < 0.1), (low, high))


def pick(file: SampleFile, plan: Plan, side: str) -> Samples:
    """The user's values for each input that is fed, or for each output, in the form that the generated code has."""
    tensors = fed_inputs(plan) if side == "input" else dict(enumerate(plan.outputs))
    aliases = getattr(plan.signature, f"{side}s") if len(plan.signatures) == 1 else None
    forms = {each: FileForm(in_file(each), functools.partial(from_file_form, each)) for each in tensors.values()}
    return file.pick(tensors, side, aliases, forms)


def random_samples(tensors: Sequence[Tensor], count: int, seed: int, graph: Graph | None = None) -> list[Array]:
    """With the graph whose inputs these are, indices stay within their valid range."""
    generator = np.random.default_rng(seed)

    def noise(size: int) -> Array:
        patterns = (_PATTERNS[index % SAMPLES] for index in range(count))
        rows = [generator.uniform(low, high, size // run + 1).repeat(run)[:size] for low, high, run in patterns]
        return np.array(rows)

    def draw(tensor: Tensor) -> object:
        if graph and (limits := value_limits(graph, tensor)) is not None:
            indices = generator.integers(0, limits, (count, *tensor.shape))
            if indices.size > 2 * limits.size:
                # A wrong bound shows at the ends of the range, which chance would seldom hit.
                picks = indices.reshape(-1, limits.size)
                picks[0], picks[-1] = limits.ravel() - 1, 0
            return indices
        if tensor.type == "bool":
            return generator.integers(0, 2, (count, tensor.count))
        if tensor.dtype.kind == "c":
            return 2 * (noise(tensor.count) + 1j * noise(tensor.count)) - (1 + 1j)
        if tensor.dtype.kind == "f" and graph and (stored := quantized_form(graph, tensor)):
            lowest, highest = _ends(stored)
            return (lowest - 1 + noise(tensor.count) * (highest - lowest + 2) - stored.zero_point) * stored.scale
        if tensor.dtype.kind == "f":
            return (2 * noise(tensor.count) - 1) * np.resize(_FLOAT_GAINS, count)[:, None]
        lowest, highest = _WIDE_RANGES[tensor.dtype.kind] if tensor.dtype.itemsize > 2 else _ends(tensor)
        return np.floor(lowest + noise(tensor.count) * (highest - lowest + 1))

    return [np.asarray(draw(tensor)).astype(tensor.dtype).reshape(count, *tensor.shape) for tensor in tensors]


def _ends(tensor: Tensor) -> tuple[int, int]:
    return int(np.iinfo(tensor.dtype).min), int(np.iinfo(tensor.dtype).max)
