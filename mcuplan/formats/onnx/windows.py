"""What convolutions and pools share. Each lies between transposes to and from channels last, which a pass cancels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from mcuplan.errors import InvalidModelError
from mcuplan.formats.onnx.builder import Builder, Pair
from mcuplan.formats.onnx.registry import refuse
from mcuplan.integers import ceil_div
from mcuplan.ir.graph import Tensor
from mcuplan.ops.windows import Padding

Sizes = Sequence[int]


@dataclass(frozen=True)
class Slide:
    """How a window moves along one axis."""

    size: int
    taps: int = 1
    stride: int = 1
    dilation: int = 1
    pads: Pair = (0, 0)

    @property
    def extent(self) -> int:
        return (self.taps - 1) * self.dilation + 1

    @property
    def output(self) -> int:
        return (self.size + sum(self.pads) - self.extent) // self.stride + 1

    @property
    def same_padding(self) -> int:
        """How much padding, on both sides together, gives one output for each stride."""
        return max((ceil_div(self.size, self.stride) - 1) * self.stride + self.extent - self.size, 0)

    @property
    def is_same(self) -> bool:
        """Whether TFLite's SAME padding gives the same windows."""
        return (self.output, self.pads[0]) == (ceil_div(self.size, self.stride), self.same_padding // 2)

    def padded(self, before: int, after: int) -> Self:
        return type(self)(self.size, self.taps, self.stride, self.dilation, (before, after))


def slides_of(
    sizes: Sizes,
    taps: Sizes,
    /,
    *,
    auto_pad: str = "NOTSET",
    dilations: Sizes = (),
    pads: Sizes = (),
    strides: Sizes = (),
    **others: Any,
) -> list[Slide]:
    """Takes the attributes that every node with a window has, and refuses any other."""
    rank = len(sizes)
    refuse(others, f"its attribute {next(iter(others), '')!r}")
    refuse(not 1 <= rank <= 3, f"a window of {rank} axes")
    refuse(auto_pad not in ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"), f"the padding {auto_pad!r}")
    pads, slides = (pads if auto_pad == "NOTSET" else ()) or [0] * 2 * rank, []
    steps = zip(sizes, taps, strides or [1] * rank, dilations or [1] * rank, pads[:rank], pads[rank:], strict=True)
    for size, length, stride, dilation, before, after in steps:
        if min(length, stride, dilation) < 1:
            raise InvalidModelError("its window's sizes, strides and dilations must be positive")
        slide = Slide(size, length, stride, dilation)
        if auto_pad.startswith("SAME"):
            before = (slide.same_padding + (auto_pad == "SAME_LOWER")) // 2
            after = slide.same_padding - before
        slides.append(slide.padded(before, after))
    return slides


def as_image(b: Builder, x: Tensor) -> Tensor:
    """Channels last, and with a height of 1 for a time series."""
    x = b.move_axis(x, 1, -1)
    return b.reshape(x, (x.shape[0], 1, *x.shape[1:])) if len(x.shape) == 3 else x


def from_image(b: Builder, y: Tensor, rank: int) -> Tensor:
    return b.move_axis(b.reshape(y, (y.shape[0], *y.shape[2:])) if rank == 3 else y, -1, 1)


def sliding(
    b: Builder,
    kind: str,
    image: Tensor,
    operands: Sequence[Tensor],
    slides: Sequence[Slide],
    channels: int,
    filler: Tensor | None = None,
    **options: Any,
) -> Tensor:
    """A TFLite operator with a window. It pads by itself where it can, unless a mean is to count a `filler`."""
    slides = [Slide(1), *slides] if len(slides) == 1 else slides
    if min(slide.output for slide in slides) < 1:
        raise InvalidModelError(f"its window is larger than its input of {[slide.size for slide in slides]}")
    amounts = [(0, 0), *(slide.pads for slide in slides), (0, 0)]
    is_same = any(map(any, amounts)) and all(each.is_same for each in slides) and not (filler and "AVERAGE" in kind)
    image = image if is_same else b.pad(image, amounts, filler)
    for name, slide in zip("dhw"[-len(slides) :], slides, strict=True):
        options |= {f"stride_{name}": slide.stride, f"dilation_{name}_factor": slide.dilation}
    shape = image.shape[0], *(slide.output for slide in slides), channels
    return b.move(kind, image, operands, shape, padding=Padding.SAME if is_same else Padding.VALID, **options)
