"""One instruction with typed operands, and its effects, from which its time and its dependencies follow."""

import functools
import operator
import re
from collections.abc import Iterable
from typing import NamedTuple

from mcuplan.backends.arm.assembler.operands import PC, SP, Address, Lane, Moving, Operand, Register, Shifted
from mcuplan.chips.pipeline import Effects, Kind


class Instruction(NamedTuple):
    mnemonic: str
    """It includes the condition and the type, as in "addlt" or "vldrb.s16"."""
    operands: tuple[Operand, ...] = ()


CONDITION = "(eq|ne|cs|cc|hs|lo|mi|pl|vs|vc|hi|ls|ge|lt|gt|le)"

# In each table, the first pattern that matches the start of a mnemonic gives its kind.
_SCALAR_KINDS = {
    "v?(ldm|stm|push|pop)|ldrd|strd": Kind.TRANSFER,
    "ldrs?[bh]": Kind.SHORT_LOAD,
    "v?ldr|lda": Kind.LOAD,
    "v?str|stl": Kind.STORE,
    "[su]div": Kind.DIVIDE,
    "[su]mull": Kind.LONG_MULTIPLY,
    "[su]mlal|smlsld|umaal": Kind.LONG_MULTIPLY_ADD,
    "s?m?ml[as]": Kind.MULTIPLY_ADD,
    "mul|sm?mu": Kind.MULTIPLY,
    "[su]sat|u?q|[su]h?(add|sub|asx|sax)|[su]xta|usad|pkh|(asr|lsl|lsr)l$|[su]q?r?sh[lr]": Kind.PACKED,
    "[su]xt|[su]bfx|bf[ci]|rev|rbit|clz|sel": Kind.EXTEND,
    "it[te]*$": Kind.CONDITION,
    "le(tp)?$": Kind.LOOP_END,
    rf"b{CONDITION}(\.|$)|cbn?z": Kind.BRANCH,
    r"b(\.|$)": Kind.JUMP,
    f"bl{CONDITION}?$": Kind.CALL,
    "bl?x|tb[bh]": Kind.INDIRECT_JUMP,
    r"v(div|sqrt)\w*\.f64": Kind.DOUBLE_DIVIDE,
    r"v(n?mul|n?ml[as]|fn?m[as])\w*\.f64": Kind.DOUBLE_MULTIPLY,
    r"v(add|sub)\w*\.f64": Kind.DOUBLE,
    "vdiv|vsqrt": Kind.FLOAT_DIVIDE,
    "vn?ml[as]|vfn?m[as]": Kind.FLOAT_MULTIPLY_ADD,
    "vadd|vsub|vn?mul|vcvt|vrint": Kind.FLOAT,
    "v(?!ctp|pst|pnot)": Kind.FLOAT_MOVE,
    "": Kind.SIMPLE,
}
_VECTOR_KINDS = {
    "vld|vst": Kind.VECTOR_ACCESS,
    "vq?r?d?m(ul|l[as])|vfm|vcm(la|ul)|vaddl?v|vcvt|vrint": Kind.VECTOR_MULTIPLY,
    "vq?movu?n|vq?r?shru?n|vm(in|ax)a?v|vabav": Kind.VECTOR_NARROW,
    r"vcmp|vpt|\w+\.f": Kind.VECTOR_FLOAT,
    "v[qr]+shl|vrshr|vadc|vsbc": Kind.VECTOR_SHIFT,
    "": Kind.VECTOR,
}


class _Form(NamedTuple):
    """What the operands of a mnemonic mean."""

    kind: Kind
    results: int
    """How many of the first operands it writes."""
    accumulates: bool
    """Whether it adds to what those held."""
    has_short_form: bool
    """Whether, given only two operands, it also reads the first, as `adds r0, #1` does."""


@functools.cache
def _form(mnemonic: str, is_vector: bool) -> _Form:
    def starts(pattern: str) -> bool:
        return re.match(pattern, mnemonic) is not None

    kind = next(kind for pattern, kind in (_VECTOR_KINDS if is_vector else _SCALAR_KINDS).items() if starts(pattern))
    has_none = starts("v?(st|push|cmp)|cmn|tst|teq|cbn?z|bl?x|tb[bh]|pld|vpt|vctp")
    has_two = starts(
        "ldrd|[su]mull|[su]mlal|umaal|smlsld|vr?ml[as]l|vaddlv|v[id]w?dup|(asr|lsl|lsr|shl|shr)l$|[su]q?r?sh[lr]l"
    )
    accumulates = starts(r"vfn?m[as]|vn?ml[as](?![dl]?[dl]av|v)|v\w+va\b|[su]mlal|umaal|movt|bf[ci]")
    return _Form(
        kind, 0 if has_none else 1 + has_two, accumulates, starts("ad[dc]|sub|sbc|and|orr|eor|bic|ls|asr|ror|mul")
    )


def _mask(operands: Iterable[Operand]) -> int:
    return functools.reduce(operator.or_, map(_mask_of_one, operands), 0)


def _mask_of_one(operand: Operand) -> int:
    match operand:
        case Register():
            return operand.mask
        case Shifted() | Lane() | Moving():
            return operand.register.mask
        case Address():
            return _mask([operand.base, operand.offset])
        case tuple():
            return _mask(operand)
    return 0


def effects_of(instruction: Instruction, size: int) -> Effects:
    mnemonic, operands = instruction
    listed = next((each for each in operands if isinstance(each, tuple)), ())
    values = [each for each in operands if not isinstance(each, Address)]
    form = _form(
        mnemonic, any(isinstance(each, Lane) or getattr(each, "bank", "") == "q" for each in (*values, *listed))
    )
    kind, address = form.kind, next((each for each in operands if isinstance(each, Address)), None)
    if listed:
        base = _mask(each for each in operands if each is not listed) or SP.mask
        moved = base if any(isinstance(each, Moving) for each in operands) else 0
        loaded, stored = (_mask(listed), 0) if form.results else (0, _mask(listed))
        return Effects(kind, size, loaded, 0, stored, base, moved, _mask(listed).bit_count())
    results, sources = _mask(values[: form.results]), _mask(values[form.results :])
    if address:
        accesses = _mask(values).bit_count()
        if isinstance(address.offset, Register) and address.offset.bank == "q":
            kind, accesses = Kind.VECTOR_GATHER, 128 // int(mnemonic.partition(".")[2].lstrip("suif"))
        elif kind is not Kind.VECTOR_ACCESS and accesses > 1:
            kind = Kind.TRANSFER
        return Effects(
            kind, size, results, 0, sources, _mask([address]), address.base.mask * bool(address.moves), accesses
        )
    late = results if form.accumulates else 0
    if kind is Kind.MULTIPLY_ADD:
        sources, late = _mask(values[1:-1]), _mask(values[-1:])
    elif results == PC.mask:
        kind = Kind.INDIRECT_JUMP
    elif kind is Kind.SIMPLE and any(isinstance(each, Shifted) for each in values):
        kind = Kind.SHIFTED
    return Effects(kind, size, results, sources | results * (form.has_short_form and len(values) == 2), late)
