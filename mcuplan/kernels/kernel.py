"""What a kernel is: a way to compute some problems, which either offers candidates or says why it cannot."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import takewhile
from typing import Any, ClassVar, Generic, TypeVar

from mcuplan.chips.chip import Chip
from mcuplan.ir.candidate import PLAIN_C, Candidate, Problem, Refusal
from mcuplan.ir.conditions import Condition, Predicate, conditions_of
from mcuplan.kernels import import_families
from mcuplan.targets import Feature

P = TypeVar("P", bound=Problem)


def only_if(holds: Predicate) -> Condition:
    """Decorates a method that must hold. Its docstring states the condition, and is what the reports quote."""
    return Condition(holds)


class Kernel(Generic[P]):
    """One instance looks at one problem, so that its conditions and its candidates can share cached properties."""

    name: ClassVar[str]
    """As the reports give it."""
    solves: ClassVar[type[Problem]]
    needs: ClassVar[tuple[Feature, ...]] = ()
    defers: ClassVar[bool] = False
    """Whether kernels with wider instructions go first: see `deference`."""

    def __init__(self, problem: P, chip: Chip) -> None:
        self.problem = problem
        self.chip = chip

    def applies(self) -> bool:
        """Whether the kernel is meant for this sort of problem on this chip at all. If not, no report mentions it."""
        return True

    @property
    def is_tuned(self) -> bool:
        """Whether it is built for speed, rather than to take any problem or to be small."""
        return self.name != PLAIN_C

    @property
    def deference(self) -> int:
        """How many families of wider instructions the chip has. Those are asked first, and if one offers, this kernel
        is not asked at all: it would never be faster, and working out candidates takes time."""
        families = [Feature.HELIUM, Feature.DSP]
        wider = takewhile(lambda feature: feature not in self.needs, families)
        return sum(map(self.chip.has, wider)) if self.defers else 0

    def candidates(self) -> Iterable[Candidate]:
        """One layer or more, each with its cost. Called only once the conditions hold."""
        raise NotImplementedError

    def offer(self) -> list[Candidate] | Refusal:
        for condition in conditions_of(type(self), Condition):
            if not condition.holds(self):
                return Refusal(self.name, condition.sentence)
        return [replace(layer, kernel_name=layer.kernel_name or self.name) for layer in self.candidates()]


class RoundsOtherwise:
    """A mixin for float kernels whose last bit differs from the reference's, as that of a fused multiply-add does."""

    chip: Chip

    @only_if
    def last_bit_is_free(self) -> bool:
        """The results are not quantised or rounded later on, where another last bit could make a whole step."""
        return not self.chip.keeps_last_bit


KERNELS: list[type[Kernel[Any]]] = []

K = TypeVar("K", bound=type[Kernel[Any]])


def register(kernel: K) -> K:
    KERNELS.append(kernel)
    return kernel


def kernels_for(problem: Problem, chip: Chip) -> Iterator[Kernel[Any]]:
    import_families(chip.has(Feature.HELIUM))
    # The order breaks ties, so it must not depend on what was imported first.
    for kind in sorted(KERNELS, key=lambda kind: (kind.name, kind.__qualname__)):
        if isinstance(problem, kind.solves) and all(map(chip.has, kind.needs)):
            kernel = kind(problem, chip)
            if kernel.applies():
                yield kernel
