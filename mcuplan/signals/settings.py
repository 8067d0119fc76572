"""The settings of a front end, and what each library takes for those that are left out."""

from dataclasses import dataclass
from typing import Any, Literal, Self, TypedDict, get_args

from mcuplan.errors import UsageError

Library = Literal["tensorflow", "librosa", "torchaudio"]
Logarithm = Literal["natural", "decibels"]
Normalization = Literal["peak", "mean"]

LONGEST_FFT = 8192
MOST_BANDS = 512
_HIGHEST_RATE = 1_000_000
_STREAM = "A device gives each row before it has heard the rest, so train without it"
_WHOLE_CLIP = {
    "top_db": f"--top-db measures from the loudest band of the whole clip. {_STREAM}: top_db=None",
    "normalize": f"--normalize needs the peak or the mean of the whole clip. {_STREAM}",
}


class FeatureKeywords(TypedDict, total=False):
    """The options of `mcuplan features`. None stands for the library's own default."""

    like: Library
    rate: int | None
    window: int | None
    step: int | None
    fft: int | None
    bands: int | None
    low: float | None
    high: float | None
    coefficients: int | None
    center: bool | None
    power: Literal[1, 2] | None
    log: Logarithm | None
    top_db: float | None
    normalize: Normalization | None


@dataclass(frozen=True, kw_only=True)
class FeatureSettings:
    """Each field is the flag of the same name. Lengths count samples, and frequencies are in hertz."""

    like: Library
    rate: int
    window: int
    step: int
    fft: int
    bands: int
    low: float
    high: float
    center: bool
    power: int
    log: Logarithm
    coefficients: int | None = None

    @classmethod
    def of(cls, keywords: FeatureKeywords) -> Self:
        given: dict[str, Any] = {"like": "tensorflow"} | {k: v for k, v in keywords.items() if v is not None}
        for name in _WHOLE_CLIP.keys() & given.keys():
            raise UsageError(_WHOLE_CLIP[name])
        return cls(**_defaults(given) | given)

    def __post_init__(self) -> None:
        _require_within("rate", self.rate, _HIGHEST_RATE)
        _require_within("fft", self.fft, LONGEST_FFT, least=4)
        _require_within("window", self.window, self.fft, "the length of --fft", least=2)
        _require_within("step", self.step, _HIGHEST_RATE)
        _require_within("bands", self.bands, MOST_BANDS)
        _require_within("power", self.power, 2)
        if self.coefficients is not None:
            _require_within("coefficients", self.coefficients, self.bands, "the number of --bands")
        if not 0 <= self.low < self.high <= self.rate / 2:
            raise UsageError(
                f"the bands cannot reach from --low {self.low:g} to --high {self.high:g}: "
                f"they must rise, from 0 or more to at most half the rate, which is {self.rate / 2:g}"
            )
        if self.log not in get_args(Logarithm):
            raise UsageError(f"log cannot be {self.log!r}; choose from {', '.join(get_args(Logarithm))}")

    @property
    def first_sample(self) -> int:
        """Where the window of frame 0 starts. Only tf.signal puts a short window at the start of the transform."""
        inset = 0 if self.like == "tensorflow" else (self.fft - self.window) // 2
        return inset - self.center * ((self.window if self.like == "tensorflow" else self.fft) // 2)

    @property
    def incomplete_runs(self) -> int:
        """How many runs come before the one that brings the last sample of frame 0."""
        return (self.first_sample + self.window - 1) // self.step


def _defaults(given: dict[str, Any]) -> dict[str, Any]:
    like, rate = given["like"], given.get("rate", 22050 if given["like"] == "librosa" else 16000)
    if like not in get_args(Library):
        raise UsageError(f"like cannot be {like!r}; choose from {', '.join(get_args(Library))}")
    if like == "tensorflow":
        if not {"window", "step"} <= given.keys():
            raise UsageError("tf.signal has no default frames, so --like tensorflow needs --window and --step")
        own = {"fft": 1 << (given["window"] - 1).bit_length(), "bands": 20, "low": 125, "high": 3800}
        return own | {"rate": rate, "center": False, "power": 1, "log": "natural"}
    fft = given.get("fft", 2048 if like == "librosa" else 400)
    window = given.get("window", fft)
    own = {"fft": fft, "window": window, "step": 512 if like == "librosa" else window // 2, "bands": 128}
    return own | {"rate": rate, "low": 0, "high": rate / 2, "center": True, "power": 2, "log": "decibels"}


def _require_within(name: str, value: int, most: int, meaning: str = "", least: int = 1) -> None:
    if not (isinstance(value, int) and least <= value <= most):
        limit = f"{most:,}, {meaning}" if meaning else f"{most:,}"
        raise UsageError(f"--{name} is {value}, but must be a whole number from {least} to {limit}")
