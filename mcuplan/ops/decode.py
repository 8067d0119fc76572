"""TFLM_DECODE, which expands compressed weights. That happens at compile time; kernels may then pack them their way."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mcuplan.errors import InvalidModelError
from mcuplan.ir.graph import Array, Operator, Shape, Tensor
from mcuplan.ops.registry import register, supported_only_if, valid_only_if

DECODE = "TFLM_DECODE"

_HEADER_BYTES = 16
_METHOD, _VERSION, _TABLE_VERSION, _INDEX_BITS, _TABLE_LENGTH = 0, 1, 4, 5, 6
"""Where the header has these bytes."""
_LOOK_UP_TABLE = 0


@dataclass(frozen=True, eq=False)
class Compressed(Tensor):
    """A tensor that the user compressed, which shows that its flash matters more to them than its speed."""


def looked_up(indices: bytes, bits: int, values: bytes, tensor: Tensor, table_length: int | None = None) -> Array:
    """The tensor's values, given an index of so many bits for each, from the highest bit of each byte down.

    There is one table in `values` for each of the tensor's scales. By default they share its bytes evenly.
    """
    channels = len(tensor.quantization.scales) if tensor.quantization else 1
    known = np.frombuffer(values, tensor.dtype.newbyteorder("<"), len(values) // tensor.dtype.itemsize)
    length = len(known) // channels if table_length is None else table_length
    if not 1 <= bits <= 7 or 8 * len(indices) < bits * tensor.count:
        raise InvalidModelError(f"{len(indices):,} bytes do not hold {tensor.count:,} indices of {bits} bits")
    fields = np.unpackbits(np.frombuffer(indices, np.uint8), count=bits * tensor.count).reshape(-1, bits)
    places = (np.packbits(fields, axis=1) >> (8 - bits)).astype(np.int32).reshape(tensor.shape)
    if tensor.quantization and channels > 1:
        places += length * np.indices(tensor.shape, np.int32, sparse=True)[tensor.quantization.axis]
    if places.max(initial=-1) >= len(known):
        raise InvalidModelError("an index of its compressed weights lies beyond their table")
    return known[places]


@register(DECODE, types=["any"], custom=True)
class Decode(Operator):
    """Each output has two inputs: its indices, and a header that is followed by its tables."""

    required_inputs = 2
    optional_inputs = None
    output_count = None
    variant = "any"

    @property
    def headers(self) -> list[bytes]:
        return [tensor.value.tobytes()[:_HEADER_BYTES] for tensor in self.inputs[1::2]]

    @valid_only_if
    def has_two_constants_for_each_output(self) -> bool:
        """There are two constant inputs for each output, and the second has a header of 16 bytes."""
        are_pairs = len(self.inputs) == 2 * len(self.outputs) and all(tensor.is_constant for tensor in self.inputs)
        return are_pairs and all(len(header) == _HEADER_BYTES for header in self.headers)

    @supported_only_if
    def uses_look_up_tables(self) -> bool:
        """The weights are compressed by look-up tables of version 1, and not by pruning or Huffman codes."""
        found = {(header[_METHOD], header[_VERSION], header[_TABLE_VERSION]) for header in self.headers}
        return found == {(_LOOK_UP_TABLE, 1, 1)}

    def output_shapes(self) -> Sequence[Shape]:
        return [tensor.shape for tensor in self.outputs]

    def fold(self) -> Sequence[Array]:
        contents = [tensor.value.tobytes() for tensor in self.inputs]
        return [
            looked_up(indices, tables[_INDEX_BITS] & 7, tables[_HEADER_BYTES:], output, tables[_TABLE_LENGTH])
            for indices, tables, output in zip(contents[::2], contents[1::2], self.outputs, strict=True)
        ]
