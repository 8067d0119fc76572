"""Counts the operations in a kernel's C, from which the size of its compiled code follows.

This is no compiler. It knows enough of types to tell a float addition from an integer one, and enough of constants to
see that a branch is never taken.
"""

import math
import re
from collections.abc import Mapping, Set
from typing import NamedTuple

from tree_sitter import Node, Query, QueryCursor

from mcuplan.codegen.syntax import C, declared, indirections, parse, text_of
from mcuplan.estimates.expressions import TYPES, CValue, ExpressionCounter, Operations, Scope, known

__all__ = ["Counted", "OperationCounter", "Operations"]

_CHANGED = Query(
    C,
    """(assignment_expression left: (identifier) @name) (update_expression argument: (identifier) @name)
    (pointer_expression "&" argument: (identifier) @name) (gnu_asm_output_operand value: (identifier) @name)""",
)


class Counted(NamedTuple):
    operations: Operations
    """An inline function has none, since it counts wherever it is called. "stack" is the bytes of local arrays."""
    mentioned: Set[str]
    """The names in the code that can run."""


class OperationCounter:
    """It is given the definitions of one file in their order, and remembers their types and their inline functions."""

    def __init__(self, prefix: str) -> None:
        self._scope = Scope(prefix)

    def count(self, name: str, text: str, arguments: Mapping[str, int]) -> Counted:
        """`arguments` are those that every call gives the same value."""
        counter = _StatementCounter(self._scope, arguments)
        counter.visit(parse(text))
        if f"{self._scope.prefix.upper()}_HELPER" not in text:
            return Counted(counter.counts, counter.mentioned)
        del counter.counts["function"], counter.counts["parameter"]
        self._scope.inline[name] = counter.counts
        return Counted(Operations(), counter.mentioned)


class _StatementCounter(ExpressionCounter):
    def __init__(self, scope: Scope, arguments: Mapping[str, int]) -> None:
        super().__init__(scope)
        self._arguments = arguments
        self._changed: list[Node] = []
        """Every place where a variable is given a new value."""

    def _translation_unit(self, node: Node) -> None:
        self._changed = QueryCursor(_CHANGED).captures(node).get("name", [])
        for child in node.named_children:
            self.visit(child)

    def _function_definition(self, node: Node) -> None:
        self._declaration(node)
        self.part(node, "body")

    def _parameter_declaration(self, node: Node) -> None:
        self.counts["parameter"] += node.child_by_field_name("declarator") is not None
        self._declaration(node)

    def _field_declaration(self, node: Node) -> None:
        self._declaration(node)

    def _declaration(self, node: Node) -> None:
        spelling = text_of(node.child_by_field_name("type"))
        names = self.scope.members if node.type == "field_declaration" else self.scope.names
        for declarator in node.children_by_field_name("declarator"):
            name, layers = declared(declarator)
            value = CValue(TYPES.get(spelling, "int"), indirections(layers))
            first = declarator.child_by_field_name("value")
            if layers and layers[-1].type == "function_declarator":
                self.counts["function"] += 1
                self.part(layers[-1], "parameters")
            elif node.type == "parameter_declaration" and name in self._arguments and not value.pointers:
                value = known(self._arguments[name], value.type)
            elif first and first.type != "initializer_list":
                initial = self.converted(self.visit(first), value.kind)
                value = value if value.pointers else initial
            elif node.type == "declaration":
                self._aggregate(node, layers, first)
            names[name] = value

    def _aggregate(self, declaration: Node, layers: list[Node], values: Node | None) -> None:
        """An array or a struct: a table in flash if it is static, and otherwise on the stack."""
        bits = re.search(r"int(\d+)_t", text_of(declaration.child_by_field_name("type")))
        size = int(bits[1]) // 8 if bits and all(layer.type != "pointer_declarator" for layer in layers) else 4
        if any(text_of(child) == "static" for child in declaration.children):
            self.counts["bytes"] += size * (text_of(values).count(",") + 1)
            self.mentioned.update(re.findall(r"[a-z]\w+", text_of(values)))
            return
        lengths = [self.part(layer, "size").number or 1 for layer in layers if layer.type == "array_declarator"]
        self.counts["stack"] += size * math.prod(lengths) if lengths else 0
        self.counts["memory"] += values.named_child_count if values else 0
        self.visit(values)

    def _if_statement(self, node: Node) -> None:
        condition = self.part(node, "condition")
        self.counts["branch"] += not condition.is_constant
        if condition.number != 0:
            self.part(node, "consequence")
        if not condition.number:
            self.part(node, "alternative")

    def _case_statement(self, node: Node) -> None:
        self.counts["branch"] += 1
        for child in node.named_children:
            self.visit(child)

    def _for_statement(self, node: Node) -> None:
        """A value from before a loop holds inside it only if nothing in the loop changes it."""
        self.counts["loop"] += 1
        self.part(node, "initializer")
        start, end = node.byte_range
        for changed in self._changed:
            if start <= changed.start_byte < end:
                self.forget(text_of(changed))
        for name in "condition", "update", "body":
            self.part(node, name)

    _while_statement = _do_statement = _for_statement

    def _gnu_asm_expression(self, node: Node) -> None:
        lines = "".join(re.findall(r'"([^"]*)"', text_of(node.child_by_field_name("assembly_code")))).split(r"\n")
        self.counts["assembly instruction"] += sum(line.rpartition(":")[2].strip()[:1].isalpha() for line in lines)
        for operand in re.findall(r'"\s*\((\w*)', text_of(node)):
            self.counts["assembly operand"] += 1
            self.mentioned.add(operand)
            self.forget(operand)

    def _preproc_if(self, node: Node) -> None:
        """Only the first branch counts, since one compiler takes only one."""
        for child in node.named_children[1:]:
            if not child.type.startswith("preproc_el"):
                self.visit(child)

    _preproc_ifdef = _preproc_if
