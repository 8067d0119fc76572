"""Parses the C of a kernel. tree-sitter needs no headers, and skips what it cannot read."""

import re

import tree_sitter_c
from tree_sitter import Language, Node, Parser

C = Language(tree_sitter_c.language())
_SPECIFIERS = {"KERNEL": "static", "HELPER": "inline", "SECTION": ""}
"""What the generated code's own macros stand for, by their last word."""


def parse(text: str) -> Node:
    plain = re.sub(r"\b[A-Z]\w*_(KERNEL|HELPER|SECTION)\b", lambda macro: _SPECIFIERS[macro[1]], text)
    return Parser(C).parse(plain.encode()).root_node


def text_of(node: Node | None) -> str:
    return node.text.decode() if node and node.text else ""


def declared(declarator: Node | None) -> tuple[str, list[Node]]:
    """The name in a declarator such as `*rows[3]`, and the layers around it, from the outside in."""
    layers = []
    while declarator and declarator.type.endswith("declarator"):
        layers.append(declarator)
        declarator = declarator.child_by_field_name("declarator") or next(iter(declarator.named_children), None)
    return text_of(declarator), layers


def indirections(layers: list[Node]) -> int:
    return sum(layer.type in ("pointer_declarator", "array_declarator") for layer in layers)
