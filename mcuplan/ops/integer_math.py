"""The reference runtimes' fixed-point arithmetic, on arrays. It fills tables and folds constants with their rounding.

A number "in Qn" is an int32 with a sign, n integer bits and 31 - n bits of fraction. So 0.5 is 2**30 in Q0.
"""

import math

import numpy as np

from mcuplan.ir.graph import Array

INT32_MAX = 2**31 - 1


def multiply_high(a: Array, b: Array | int) -> Array:
    """a * b / 2**31, halves rounded up."""
    return (a.astype(np.int64) * b + 2**30) >> 31


def shift_right(x: Array, shift: Array | int) -> Array:
    """x / 2**shift, halves rounded away from zero."""
    return np.asarray(np.sign(x) * ((np.abs(x) + (1 << shift >> 1)) >> shift))


def shift_left(x: Array, shift: int) -> Array:
    """x * 2**shift, saturated."""
    return (x << shift).clip(-INT32_MAX - 1, INT32_MAX)


def scale(x: Array, multiplier: int, shift: int) -> Array:
    """x * multiplier * 2**(shift - 31), rounded twice. As in the references, a left shift wraps."""
    return shift_right(multiply_high((x << max(shift, 0)).astype(np.int32), multiplier), max(-shift, 0))


def q0(real: float) -> int:
    """A real number between -1 and 1, in Q0."""
    return round(real * 2**31)


def exp_of_negative(x: Array, integer_bits: int) -> Array:
    """e**x in Q0, for an x of at most 0 that has this many integer bits.

    x is split into a fraction from -1/4 up to 0, and a number of whole quarters. A Taylor series around -1/8 gives
    e**fraction, and each bit that is set in the number of quarters multiplies that by a constant.
    """
    quarter = 1 << (29 - integer_bits)
    fraction = x % quarter - quarter
    t = (fraction << integer_bits) + q0(1 / 8)
    t2 = multiply_high(t, t)
    higher_terms = multiply_high(shift_right(multiply_high(t2, t2), 2) + multiply_high(t2, t), q0(1 / 3))
    centre = q0(math.exp(-1 / 8))
    result = centre + multiply_high(t + shift_right(higher_terms + t2, 1), centre)
    for bit in range(integer_bits + 2):
        factor = q0(math.exp(-(2**bit) / 4))
        result = np.where((fraction - x) & (quarter << bit), multiply_high(result, factor), result)
    return np.where(x == 0, INT32_MAX, result)


def input_radius(integer_bits: int, shift: int) -> int:
    """The largest magnitude of a stored input that still fits in `integer_bits` once it is shifted left by `shift`."""
    return math.floor(math.ldexp(2**integer_bits - 1, 31 - integer_bits - shift))


def two_over_one_plus(x: Array) -> Array:
    """2 / (1 + x) in Q2, for x in Q0: three Newton steps from a straight line."""
    half = (x + 2**31) >> 1
    estimate = q0(48 / 17 / 4) + multiply_high(half, q0(-32 / 17 / 4))
    for _ in range(3):
        estimate += 4 * multiply_high(estimate, 2**29 - multiply_high(half, estimate))
    return estimate


def reciprocal(x: Array) -> Array:
    """2**62 / x, once a positive x has been shifted left until bit 31 is set."""
    return shift_left(two_over_one_plus((x << 32 - bit_length(x)) - 2**31), 1)


def ratio(a: Array, b: Array, multiplier: int, shift: int) -> Array:
    """a / b * multiplier * 2**(shift - 31): a, shifted as far left as it goes, times the reciprocal of b."""
    signed, size = a * np.sign(b), np.maximum(np.abs(b), 1)
    a_shift, b_shift = 31 - bit_length(np.where(signed < 0, ~signed, signed)), 32 - bit_length(size)
    product = multiply_high(multiply_high(signed << a_shift, reciprocal(size)), multiplier)
    right = a_shift + 31 - b_shift - shift
    return np.where(b == 0, a * 65535, np.where(right > 31, a == 0, shift_right(product, right.clip(0, 31))))


def bit_length(x: Array) -> Array:
    return np.asarray(np.frexp(x)[1], np.int64)


def logistic(x: Array) -> Array:
    """1 / (1 + e**-x) in Q0, for x in Q4."""
    of_magnitude = shift_left(two_over_one_plus(exp_of_negative(-np.abs(x), 4)), 1)
    return np.select([x > 0, x < 0], [of_magnitude, INT32_MAX - of_magnitude], q0(0.5))


def tanh(x: Array) -> Array:
    """2 / (1 + e**(-2 x)) - 1 in Q0, for x in Q4. Reading x as Q5 doubles it."""
    return np.asarray(np.sign(x) * shift_left(two_over_one_plus(exp_of_negative(-np.abs(x), 5)) - 2**29, 2))


def inverse_square_root(x: Array) -> Array:
    """2**20 / sqrt(x), for x from 1 to 255: five Newton steps in Q3, on x brought near 2**28."""
    pairs = (29 - bit_length(x)) // 2  # Shifting x by a pair of bits shifts its root by one bit.
    half = (x << 2 * pairs) >> 2
    estimate = np.full(x.shape, 2**28)
    for _ in range(5):
        cube = shift_left(multiply_high(multiply_high(estimate, estimate), estimate), 6)
        estimate = shift_left(multiply_high(estimate, 3 * 2**27) - multiply_high(half, cube), 3)
    return np.where(x == 1, 2**20, shift_right(multiply_high(estimate, q0(math.sqrt(0.5))), 22 - pairs))
