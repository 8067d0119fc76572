"""Which class compiles which operator, in which types and within which limits."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from mcuplan.errors import Error, InvalidModelError, UnsupportedModelError
from mcuplan.ir.conditions import Condition, Predicate
from mcuplan.ir.graph import OMITTED, Operator, Tensor

Class = TypeVar("Class", bound=type[Operator])


@dataclass(frozen=True)
class Registration:
    cls: type[Operator]
    types: tuple[str, ...]
    """The values of `Operator.variant` that are supported."""
    is_custom: bool = False
    """Whether files hold it as a CUSTOM operator of this name, with its options in a FlexBuffer map."""


OPERATORS: dict[str, Registration] = {}


def register(*kinds: str, types: Iterable[str], custom: bool = False) -> Callable[[Class], Class]:
    """Makes a class compile these kinds. It may be stacked, for kinds whose types differ.

    With `custom`, the kinds are the names of custom operators, such as "SignalRfft".
    """

    def add(cls: Class) -> Class:
        OPERATORS.update(dict.fromkeys(kinds, Registration(cls, tuple(types), custom)))
        return cls

    return add


def make_operator(kind: str, inputs: Sequence[Tensor], outputs: Sequence[Tensor], **fields: Any) -> Operator:
    """An operator of the class that is registered for this kind. Optional inputs may be left out at the end."""
    cls = OPERATORS[kind].cls
    omitted = [OMITTED] * (cls.required_inputs + (cls.optional_inputs or 0) - len(inputs))
    return cls(kind=kind, inputs=(*inputs, *omitted), outputs=tuple(outputs), **fields)


@dataclass(frozen=True)
class Limit(Condition):
    """A condition on an operator. Its docstring is both the error and the line in the operator table."""

    error: type[Error]
    types: tuple[str, ...] | None = None
    """The variants that can break it, if not all can. The operator table leaves it out for the others."""


def valid_only_if(holds: Predicate) -> Limit:
    """Decorates a method that holds for every well-formed model."""
    return Limit(holds, InvalidModelError)


def supported_only_if(holds: Predicate) -> Limit:
    """Decorates a method that holds for every model that mcuplan can compile."""
    return Limit(holds, UnsupportedModelError)


def gives(*types: str) -> Limit:
    """The limit that the outputs have these types, which a class holds as an attribute."""

    def holds(operator: Operator) -> bool:
        return tuple(tensor.type for tensor in operator.outputs) == types

    holds.__doc__ = f"The {'outputs are' if types[1:] else 'output is'} {' and '.join(types)}."
    return valid_only_if(holds)


def concerns(*types: str) -> Callable[[Limit], Limit]:
    """Decorates a limit that only some types can break, in a class that also serves operators without them."""
    return lambda limit: replace(limit, types=types)
