"""Which function translates which ONNX operator.

A translator takes the builder, then the node's inputs by position, then its attributes by name:

    @translates("LeakyRelu")
    def leaky_relu(b: Builder, x: Tensor, *, alpha: float = 0.01) -> Tensor:
        return b.apply("LEAKY_RELU", x, alpha=alpha)

An input that the file leaves out is None, and a graph is a `Subgraph`. Several outputs are returned as a tuple. A node
is refused if it has an input or an attribute that the function does not name, so that no option is silently ignored.
"""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from mcuplan.errors import UnsupportedModelError
from mcuplan.ir.graph import Tensor

Value = Tensor | list[Tensor]
"""A list is one of ONNX's sequences, which exist only at compile time."""
Function = TypeVar("Function", bound=Callable[..., Any])

MACHINE_LEARNING = "ai.onnx.ml"
ONNXRUNTIME = "com.microsoft"


@dataclass(frozen=True)
class Subgraph:
    translate: Callable[[Sequence[Value]], list[Value]]
    """Emits the graph's operators for these inputs, each time that it is called, and returns its outputs."""
    sources: Sequence[int | None]
    """For each output that is just one of the inputs, the position of that input."""


@dataclass(frozen=True)
class Translator:
    function: Callable[..., Value | tuple[Value, ...]]
    ignores: frozenset[str]
    """Attributes that make no difference to inference."""
    keeps_scales: bool
    """Whether it may see the quantisation of integer inputs. To other translators, integers are plain numbers."""

    def takes(self, attribute: str) -> bool:
        """A function with `**` checks the attributes that it gets that way itself."""
        code = self.function.__code__
        named = code.co_varnames[1 : code.co_argcount + code.co_kwonlyargcount]
        return attribute in named or bool(code.co_flags & inspect.CO_VARKEYWORDS)


TRANSLATORS: dict[tuple[str, str], Translator] = {}
"""The translator of each operator, by its domain and its name."""


def translates(
    op_types: str, *, domain: str = "", ignores: str = "", keeps_scales: bool = False
) -> Callable[[Function], Function]:
    """`op_types` and `ignores` are names with spaces between them."""

    def add(function: Function) -> Function:
        translator = Translator(function, frozenset(ignores.split()), keeps_scales)
        TRANSLATORS.update({(domain, op_type): translator for op_type in op_types.split()})
        return function

    return add


def refuse(condition: object, what: str) -> None:
    """`what` is the subject of "is not supported"."""
    if condition:
        raise UnsupportedModelError(f"{what} is not supported")
