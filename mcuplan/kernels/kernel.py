"""What a kernel is: a way to compute some problems, which either offers candidates or says why it cannot."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Generic, Self, TypeVar

from mcuplan.chips.chip import Chip
from mcuplan.ir.candidate import PLAIN_C, Candidate, KernelProblem, Refusal
from mcuplan.ir.conditions import Condition, Predicate, conditions_of
from mcuplan.kernels import import_shared_kernels
from mcuplan.kernels.routine import Routine
from mcuplan.kernels.sizes import TileSizes

P = TypeVar("P", bound=KernelProblem)


def only_if(holds: Predicate) -> Condition:
    """Decorates a method that must hold. Its docstring states the condition, and is what the reports quote."""
    return Condition(holds)


class Kernel(Generic[P]):
    """One instance looks at one problem, so that its conditions and its candidates can share cached properties."""

    name: ClassVar[str]
    """As the reports give it."""
    solves: ClassVar[type[KernelProblem]]
    is_tuned = True
    """Whether it is a back end's microkernel, and is built for speed rather than to be small."""
    deference = 0
    """How many back ends are asked first. If one of those offers a tuned kernel, this one is not asked at all: it would
    never be faster, and working out candidates takes time."""

    def __init__(self, problem: P, chip: Chip) -> None:
        self.problem = problem
        self.chip = chip

    def applies(self) -> bool:
        """Whether the kernel is meant for this sort of problem on this chip at all. If not, no report mentions it."""
        return True

    def candidates(self) -> Iterable[Candidate]:
        """One layer or more, each with its cost. Called only once the conditions hold."""
        raise NotImplementedError

    @cached_property
    def refusal(self) -> Refusal | None:
        broken = (each for each in conditions_of(type(self), Condition) if not each.holds(self))
        return next((Refusal(self.name, condition.sentence) for condition in broken), None)

    def offer(self) -> list[Candidate] | Refusal:
        return self.refusal or [
            replace(layer, kernel_name=layer.kernel_name or self.name) for layer in self.candidates()
        ]


class RoundsOtherwise:
    """A mixin for float kernels whose last bit differs from the reference's, as that of a fused multiply-add does."""

    chip: Chip

    @only_if
    def last_bit_is_free(self) -> bool:
        """The results are not quantised or rounded later on, where another last bit could make a whole step."""
        return not self.chip.keeps_last_bit


@dataclass(frozen=True)
class KernelTable:
    """A back end's microkernels. It is called `TABLE`, in mcuplan/backends/NAME/kernels.py."""

    tiers: tuple[tuple[type[Kernel[Any]], ...], ...]
    """Its own kernels, then those of the back end that it extends, and so on down to portable C."""
    sizes: TileSizes
    copy_words: Callable[[int, Chip], Routine]
    """Gives a function (from, to) that copies so many words, for weights that are kept in RAM."""

    def extended(self, *kernels: type[Kernel[Any]], **changes: Any) -> Self:
        """These kernels are asked first. Each replaces any inherited one of its name."""
        return replace(self, tiers=(kernels, *self.tiers), **changes)


def table_of(chip: Chip) -> KernelTable:
    table: KernelTable = chip.target.backend.module("kernels").TABLE
    return table


KERNELS: list[type[Kernel[Any]]] = []
"""Those that every back end has."""

K = TypeVar("K", bound=type[Kernel[Any]])


def register(kernel: K) -> K:
    KERNELS.append(kernel)
    return kernel


def kernel_types(chip: Chip) -> list[tuple[type[Kernel[Any]], int]]:
    """Every kernel for this chip, with its tier. The order breaks ties, so it does not depend on that of imports."""
    import_shared_kernels()
    tiers = [(0, KERNELS), *reversed(list(enumerate(table_of(chip).tiers)))]
    nearest = {(kind.name, kind.solves): (kind, tier) for tier, kinds in tiers for kind in kinds}
    return sorted(nearest.values(), key=lambda pair: pair[0].name)


def kernels_for(problem: KernelProblem, chip: Chip) -> list[Kernel[Any]]:
    """Plain C is left out beside a kernel that rounds otherwise, so that a layer's floats are the same in any plan."""
    kernels = []
    for kind, tier in kernel_types(chip):
        if isinstance(problem, kind.solves) and (kernel := kind(problem, chip)).applies():
            kernel.is_tuned &= kind not in KERNELS
            kernel.deference = tier if kernel.is_tuned else 0
            kernels.append(kernel)
    is_taken = any(isinstance(kernel, RoundsOtherwise) and not kernel.refusal for kernel in kernels)
    return [kernel for kernel in kernels if not (is_taken and kernel.name == PLAIN_C)]
