"""Named predicates whose docstring is also the sentence that users read. Operators and kernels both have them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

Predicate = Callable[[Any], object]


@dataclass(frozen=True)
class Condition:
    holds: Predicate

    @property
    def sentence(self) -> str:
        return " ".join((self.holds.__doc__ or "").split())


C = TypeVar("C", bound=Condition)


def conditions_of(owner: type, kind: type[C]) -> list[C]:
    """A class's conditions in the order in which they are checked: those of base classes first, and then as written.

    Checking stops at the first that fails, so each condition may rely on those before it.
    """
    members = {name: member for base in reversed(owner.__mro__) for name, member in vars(base).items()}
    return [member for member in members.values() if isinstance(member, kind)]
