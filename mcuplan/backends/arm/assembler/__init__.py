"""A small assembler for Thumb. It hands out registers, keeps the stack frame, and counts its own bytes and cycles."""

from mcuplan.backends.arm.assembler.builder import Assembler, CodeBlock
from mcuplan.backends.arm.assembler.function import Function
from mcuplan.backends.arm.assembler.operands import (
    SP,
    Address,
    Lane,
    Register,
    Slot,
    after,
    at,
    before,
    moving,
    shifted,
)

__all__ = [
    "SP",
    "Address",
    "Assembler",
    "CodeBlock",
    "Function",
    "Lane",
    "Register",
    "Slot",
    "after",
    "at",
    "before",
    "moving",
    "shifted",
]
