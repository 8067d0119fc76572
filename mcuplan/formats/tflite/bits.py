"""The schema's types of less than a byte. Their values are signed, and the first lies in a byte's lowest bits."""

import numpy as np

from mcuplan.ir.graph import Array

NARROW_TYPES = {17: 4, 19: 2}
"""The bits of INT4 and INT2, by their numbers in the schema. Our copy of the schema is older than INT2."""


def unpacked(stored: memoryview, bits: int) -> Array:
    """Every value in the bytes, as int8."""
    signed = np.frombuffer(stored, np.int8)
    return np.stack([signed << (8 - bits - low) >> (8 - bits) for low in range(0, 8, bits)], axis=1).ravel()


def packed(values: Array, bits: int) -> bytes:
    """The opposite of `unpacked`. Zeros fill the last byte."""
    if not np.array_equal(values, values.clip(-(1 << bits - 1), (1 << bits - 1) - 1)):
        raise ValueError(f"the values do not fit in {bits} bits")
    low_bits = np.unpackbits(values.astype(np.uint8).reshape(-1, 1), axis=1, count=bits, bitorder="little")
    return np.packbits(low_bits, bitorder="little").tobytes()
