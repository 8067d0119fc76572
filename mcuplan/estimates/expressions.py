"""Counts the operations in C expressions, by their types, and leaves out those that the compiler works out itself."""

import operator
import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from tree_sitter import Node

from mcuplan.codegen.syntax import text_of

Operations = Counter[str]
"""Counts of operations such as "loop", "int to float" and "floorf". "bytes" counts code whose size is known exactly."""

_ARITHMETIC = {"+": "add", "-": "subtract", "*": "multiply", "/": "divide", "%": "divide", "<<": "shift", ">>": "shift"}
_COMPARISONS: Mapping[str, Callable[[int, int], int]] = {
    **{"==": operator.eq, "!=": operator.ne, "<": operator.lt},
    **{">": operator.gt, "<=": operator.le, ">=": operator.ge},
}
_FOLDS: Mapping[str, Callable[[int, int], int]] = {
    **{"+": operator.add, "-": operator.sub, "*": operator.mul, "&": operator.and_},
    **{"/": operator.floordiv, "%": operator.mod, **_COMPARISONS},
}
_RANKS = ["int", "long", "float", "double"]
TYPES = {"int64_t": "long", "uint64_t": "long", "float": "float", "double": "double"}
"""Every other type counts as "int"."""


class CValue(NamedTuple):
    type: str = "int"
    pointers: int = 0
    is_constant: bool = False
    number: int | None = None
    """What a constant is, if that is known and not negative, so that its signedness cannot matter."""

    @property
    def kind(self) -> str:
        return "int" if self.pointers else self.type


_UNKNOWN = CValue()


def known(number: int | None, type: str = "int") -> CValue:
    return CValue(type, is_constant=True, number=number if number is not None and 0 <= number < 2**31 else None)


@dataclass
class Scope:
    """What earlier definitions of the same file have declared."""

    prefix: str
    names: dict[str, CValue] = field(default_factory=dict)
    members: dict[str, CValue] = field(default_factory=dict)
    inline: dict[str, Operations] = field(default_factory=dict)


class ExpressionCounter:
    """Has a method for each type of node in tree-sitter's grammar that matters. Of the others, it visits the parts."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.counts = Operations()
        self.mentioned: set[str] = set()

    def visit(self, node: Node | None) -> CValue:
        if node and (method := getattr(self, f"_{node.type}", None)):
            return method(node) or _UNKNOWN
        values = [self.visit(child) for child in node.named_children] if node else []
        return values[-1] if values else _UNKNOWN

    def part(self, node: Node, name: str) -> CValue:
        return self.visit(node.child_by_field_name(name))

    def converted(self, value: CValue, kind: str) -> CValue:
        if not value.is_constant and value.kind != kind and {value.kind, kind} != {"int", "long"}:
            self.counts[f"{value.kind} to {kind}"] += 1
        return known(value.number, kind) if value.is_constant else CValue(kind)

    def forget(self, name: str) -> None:
        """The variable's value is no longer known."""
        if (value := self.scope.names.get(name, _UNKNOWN)).is_constant:
            self.scope.names[name] = CValue(value.type)

    def _identifier(self, node: Node) -> CValue:
        if (name := text_of(node)).isupper():
            self.counts["large constant"] += len(name) > 3 and not name.startswith(self.scope.prefix.upper())
            return known(None, "float" if name.startswith(("INFINITY", "NAN", "FLT_")) else "int")
        self.mentioned.add(name)
        return self.scope.names.get(name, _UNKNOWN)

    def _number_literal(self, node: Node) -> CValue:
        digits = text_of(node).removesuffix("u")
        self.counts["large constant"] += len(digits.lstrip("-")) > 3
        if digits.isdigit():
            return known(int(digits))
        is_real = re.search("p" if "0x" in digits else "[.e]", digits)
        return known(None, "int" if not is_real else "float" if digits.endswith("f") else "double")

    def _sizeof_expression(self, node: Node) -> CValue:
        return known(None)

    def _cast_expression(self, node: Node) -> CValue:
        words, value = text_of(node.child_by_field_name("type")), self.part(node, "value")
        type = next((TYPES[word] for word in words.split() if word in TYPES), "int")
        return CValue(type, words.count("*")) if "*" in words else self.converted(value, type)

    def _unary_expression(self, node: Node) -> CValue:
        value = self.part(node, "argument")
        self.counts["int add"] += not value.is_constant
        return value._replace(number=None)

    def _update_expression(self, node: Node) -> CValue:
        self.forget(text_of(node.child_by_field_name("argument")))
        return self._unary_expression(node)

    def _pointer_expression(self, node: Node) -> CValue:
        if node.children[0].type == "*":
            return self._loaded(self.part(node, "argument"))
        self.forget(text_of(node.child_by_field_name("argument")))
        return CValue(self.part(node, "argument").type, 1)

    def _subscript_expression(self, node: Node) -> CValue:
        self.counts["index"] += not self.part(node, "index").is_constant
        return self._loaded(self.part(node, "argument"))

    def _loaded(self, pointer: CValue) -> CValue:
        self.counts["memory"] += 1
        return CValue(pointer.type, max(0, pointer.pointers - 1))

    def _field_expression(self, node: Node) -> CValue:
        self.part(node, "argument")
        self.counts["member"] += node.children[1].type == "->"
        return self.scope.members.get(text_of(node.child_by_field_name("field")), _UNKNOWN)

    def _conditional_expression(self, node: Node) -> CValue:
        condition, chosen, other = (self.part(node, name) for name in ("condition", "consequence", "alternative"))
        self.counts["choice"] += not condition.is_constant
        if condition.number is None:
            return CValue(max(chosen.kind, other.kind, key=_RANKS.index))
        return chosen if condition.number else other

    def _assignment_expression(self, node: Node) -> CValue:
        right, sign = self.part(node, "right"), text_of(node.child_by_field_name("operator"))
        self.forget(text_of(node.child_by_field_name("left")))
        left = self.part(node, "left")
        return self.converted(right if sign == "=" else self._combined(left, sign[:-1], right), left.kind)

    def _binary_expression(self, node: Node) -> CValue:
        sign = text_of(node.child_by_field_name("operator"))
        return self._combined(self.part(node, "left"), sign, self.part(node, "right"))

    def _combined(self, left: CValue, sign: str, right: CValue) -> CValue:
        if sign in ("&&", "||"):
            truths = {None if each.number is None else bool(each.number) for each in (left, right)}
            self.counts["branch"] += truths == {None}
            decisive = sign == "||"
            return known(decisive) if decisive in truths else CValue() if None in truths else known(not decisive)
        kind = left.kind if sign in ("<<", ">>") else max(left.kind, right.kind, key=_RANKS.index)
        if left.is_constant and right.is_constant:
            if left.number is None or right.number is None or sign not in _FOLDS or (sign in "/%" and not right.number):
                return known(None, kind)
            return known(int(_FOLDS[sign](left.number, right.number)), kind)
        self.converted(left, kind)
        self.converted(right, kind)
        if sign in _COMPARISONS:
            self.counts[f"{kind} compare"] += 1
            return CValue()
        operation = _ARITHMETIC.get(sign, "add")
        is_power_of_two = (right.number or (sign == "*" and left.number) or 0).bit_count() == 1
        if kind in ("int", "long") and (is_power_of_two or (operation == "shift" and right.is_constant)):
            operation = "add"  # It takes as little.
        # A constant that is added to a pointer mostly ends up in the offset of a load or a store.
        self.counts[f"{kind} {operation}"] += not (left.pointers and right.is_constant)
        return CValue(left.type, left.pointers) if left.pointers else CValue(kind)

    def _call_expression(self, node: Node) -> CValue:
        function, listed = text_of(node.child_by_field_name("function")), node.children[-1].named_children
        arguments = [self.visit(each) for each in listed if each.type != "comment"]
        self.mentioned.add(function)
        function = function.removeprefix("__builtin_")
        if function in self.scope.inline:
            self.counts.update(self.scope.inline[function])
        elif function == "memcpy" and arguments[-1].is_constant and (arguments[-1].number or 4) <= 8:
            self.counts["unaligned access"] += 1
        elif function.startswith(self.scope.prefix):
            self.counts.update({"call": 1, "argument": len(arguments)})
        else:
            self.counts[function] += 1
        is_real = arguments and not function.startswith(("is", "signbit", "lrint"))
        return self.scope.names.get(function, CValue(arguments[0].kind) if is_real else _UNKNOWN)
