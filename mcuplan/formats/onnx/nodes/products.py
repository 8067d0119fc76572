"""Matrix products."""

import math
import string
from collections.abc import Sequence

from mcuplan.errors import InvalidModelError
from mcuplan.formats.onnx.builder import Builder
from mcuplan.formats.onnx.registry import refuse, translates
from mcuplan.ir.graph import Tensor
from mcuplan.ops.elementwise import broadcast


@translates("MatMul")
def matrix_product(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    """As in NumPy, a vector counts as one row on the left, and as one column on the right."""
    left = b.reshape(x, (1, *x.shape)) if len(x.shape) == 1 else x
    right = b.reshape(y, (*y.shape, 1)) if len(y.shape) == 1 else y
    refuse(x.type != "float32", f"a product of {x.type} without scales")
    if left.shape[-1] != right.shape[-2]:
        raise InvalidModelError(f"the shapes {list(x.shape)} and {list(y.shape)} cannot be multiplied")
    batches = broadcast([left.shape[:-2], right.shape[:-2]])
    if right.is_constant and math.prod(right.shape[:-2]) == 1:
        product = b.dense(left, b.transpose(b.reshape(right, right.shape[-2:]), (1, 0)))
    else:
        product = b.emit("BATCH_MATMUL", [left, right], (*batches, left.shape[-2], right.shape[-1]))
    return b.reshape(product, (*batches, *x.shape[-2:-1], *(y.shape[-1:] if len(y.shape) > 1 else ())))


@translates("Gemm")
def general_product(
    b: Builder,
    x: Tensor,
    y: Tensor,
    bias: Tensor | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    refuse(x.type != "float32", f"a product of {x.type} without scales")
    x = b.move_axis(x, -1, -2) if transA and len(x.shape) > 1 else x
    weights = b.transpose(y, (0, 1) if transB else (1, 0))
    bias = bias if beta else None
    if bias and beta != 1:
        bias = b.apply("MUL", bias, beta)
    if bias and alpha == 1 and bias.count == weights.shape[0] and bias.shape[-1:] == (bias.count,):
        return b.dense(x, weights, b.reshape(bias, [bias.count]))
    product = b.dense(x, weights) if alpha == 1 else b.apply("MUL", b.dense(x, weights), alpha)
    return b.apply("ADD", product, bias) if bias else product


@translates("Einsum")
def einstein_sum(b: Builder, *operands: Tensor, equation: str) -> Tensor:
    """Operands are multiplied from left to right, each pair as one batch of matrix products."""
    terms, result = _subscripts(equation, operands)
    refuse(any(len(set(term)) < len(term) for term in terms), "a diagonal")
    x, own = operands[0], terms[0]
    for i in range(1, len(operands)):
        x, own = _contracted(b, x, own, operands[i], terms[i], result + "".join(terms[i + 1 :]))
    x, own = _summed(b, x, own, result)
    return b.transpose(x, [own.index(letter) for letter in result])


def _subscripts(equation: str, operands: Sequence[Tensor]) -> tuple[list[str], str]:
    """One letter for each axis of each operand and of the result. Digits stand for the axes of an ellipsis."""
    given, arrow, result = equation.replace(" ", "").partition("->")
    terms, widest = [], ""
    for term, operand in zip(given.split(","), operands, strict=True):
        digits = string.digits[: len(operand.shape) - len(term) + 3][::-1] if "..." in term else ""
        terms.append(term.replace("...", digits))
        widest = max(widest, digits, key=len)
        if len(terms[-1]) != len(operand.shape):
            raise InvalidModelError(f"the term {term!r} does not fit the shape {list(operand.shape)}")
    once = "".join(sorted(letter for letter in given if letter.isalpha() and given.count(letter) == 1))
    return terms, result.replace("...", widest) if arrow else widest + once


def _summed(b: Builder, x: Tensor, own: str, needed: str) -> tuple[Tensor, str]:
    axes = [axis for axis, letter in enumerate(own) if letter not in needed]
    return b.reduce("SUM", x, axes, keep_dims=False), "".join(letter for letter in own if letter in needed)


def _contracted(b: Builder, x: Tensor, left: str, y: Tensor, right: str, needed: str) -> tuple[Tensor, str]:
    x, left = _summed(b, x, left, right + needed)
    y, right = _summed(b, y, right, left + needed)
    sizes = dict(zip(left, x.shape, strict=True))
    for letter, size in zip(right, y.shape, strict=True):
        (sizes[letter],) = broadcast([(size,), (sizes.get(letter, 1),)])
    batch = [letter for letter in left if letter in right and letter in needed]
    depth = [letter for letter in left if letter not in needed]
    rows, columns = [each for each in left if each not in right], [each for each in right if each not in left]

    def matrices(tensor: Tensor, own: str, *groups: list[str]) -> Tensor:
        whole = b.expand(tensor, [sizes[letter] for letter in own])
        ordered = b.transpose(whole, [own.index(letter) for group in groups for letter in group])
        return b.reshape(ordered, [math.prod(sizes[letter] for letter in group) for group in groups])

    product = matrix_product(b, matrices(x, left, batch, rows, depth), matrices(y, right, batch, depth, columns))
    letters = "".join(batch + rows + columns)
    return b.reshape(product, [sizes[letter] for letter in letters]), letters
