"""The options that no operator's class declares, and why each of them cannot change a result.

An option is either a field of its operator's class, or is listed here, or is refused as soon as it is set.
tests/ops/test_options.py walks the schemas to keep that true.
"""

from collections.abc import Callable, Mapping
from typing import Any

from mcuplan.ir.graph import OMITTED, Operator

_INDEX_TYPES = {"int32": 2, "int64": 4}
"""The schema's number for each type of index."""


def _index_type(operator: Operator) -> int:
    return _INDEX_TYPES.get(operator.output.type, 0)


def _output_count(operator: Operator) -> int:
    return len(operator.outputs)


IMPLIED: Mapping[tuple[str, str], Callable[[Operator], int]] = {
    ("ARG_MAX", "outputtype"): _index_type,
    ("ARG_MIN", "outputtype"): _index_type,
    ("SHAPE", "outtype"): _index_type,
    ("PACK", "valuescount"): lambda operator: len(operator.inputs),
    ("SPLIT", "numsplits"): _output_count,
    ("SPLIT_V", "numsplits"): _output_count,
    ("UNPACK", "num"): _output_count,
    ("DEPTHWISE_CONV_2D", "depthmultiplier"): lambda operator: operator.inputs[1].shape[-1] // operator.input.shape[-1],
}
"""The options that only repeat what the operands say, each with the value that the operands give it."""


def _always(operator: Operator, value: Any) -> bool:
    return True


def _agrees_with(implied: Callable[[Operator], int]) -> Callable[[Operator, Any], bool]:
    return lambda operator, value: value == implied(operator)


WITHOUT_EFFECT: Mapping[tuple[str, str], Callable[[Operator, Any], bool]] = {
    **{key: _agrees_with(implied) for key, implied in IMPLIED.items()},
    # LiteRT takes these from the operands, whatever the options say.
    ("CAST", "indatatype"): _always,
    ("CAST", "outdatatype"): _always,
    ("DEPTHWISE_CONV_2D", "depthmultiplier"): _always,
    # onert-micro, Circle's runtime for microcontrollers, takes the first axis as time and never reads this.
    ("GRU", "timemajor"): _always,
    # This says how a float input is quantised for int8 weights.
    ("SVDF", "asymmetricquantizeinputs"): lambda operator, _: operator.input.type == operator.inputs[1].type,
    # This clips the result of the projection, whose weights are operand 16.
    ("UNIDIRECTIONAL_SEQUENCE_LSTM", "projclip"): lambda operator, _: operator.inputs[16] is OMITTED,
}
"""Each test says whether a value has no effect. Its key is the operator's kind and the option without underscores."""


def unhonoured_option(operator: Operator) -> str | None:
    """Describes an option that is set, would change the result, and is not known to the operator's class."""
    for name, value in operator.spare_options.items():
        is_harmless = WITHOUT_EFFECT.get((operator.kind, name))
        if is_harmless is None:
            return f"its option {name} is not supported"
        if not is_harmless(operator, value):
            return f"its option {name} is {value}, which is not supported with these operands"
    return None
