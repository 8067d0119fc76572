"""Damaged ONNX files for the fuzzer. They start from ONNX's own node tests and from the exporters' files."""

import contextlib

import numpy as np
import onnx

from mcuplan.formats.onnx.nodes import TRANSLATORS
from tests.onnx.models import EXPORTED
from tests.onnx.standard import array, cases_by_operator
from tests.robustness.mutations import FLOATS, INTEGERS, changed, damaged_bytes

WORDS = ["", "x", "SAME_LOWER", "reflect", "LEAF", "BRANCH_EQ", "reverse", "cubic", "ii,...->", "ai.onnx.ml", "*/ \n"]


def mutant(random):
    model = original(random)
    if random.random() < 0.15:
        return damaged_bytes(model.SerializeToString(), random)
    for _ in range(random.choice([1, 1, 1, 2, 3])):
        # A mutation may find nothing to change, or give a field more than it can hold.
        with contextlib.suppress(LookupError, ValueError, TypeError, OverflowError, NotImplementedError):
            random.choice([field, field, attribute, attribute, constant, constant, size, operand, operator])(
                model, random
            )
    return model.SerializeToString()


def original(random):
    if random.random() < 0.25:
        return onnx.load(random.choice(sorted(EXPORTED.glob("*.onnx"))))
    translated = [name for name in cases_by_operator() if any(op_type == name for _, op_type in TRANSLATORS)]
    case = random.choice(
        cases_by_operator()[random.choice(random.choice([translated] * 3 + [list(cases_by_operator())]))]
    )
    model = onnx.ModelProto.FromString(case.model.SerializeToString())
    for edge, value in list(zip(model.graph.input, map(array, case.data_sets[0][0]), strict=False))[1:]:
        if isinstance(value, np.ndarray | np.generic) and random.random() < 0.9:
            model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), edge.name))
    return model


def fields(message):
    """(message, name) for every field that is set below this message."""
    for descriptor, value in message.ListFields():
        yield message, descriptor.name
        if descriptor.message_type:
            for item in [value] if hasattr(value, "ListFields") else value:
                yield from fields(item)


def other(value, random):
    if isinstance(value, bytes):
        return random.choice([value[:-1], random.choice(WORDS).encode()])
    return random.choice(WORDS) if isinstance(value, str) else changed(value, random)


def field(message, random):
    owner, name = random.choice(list(fields(message)))
    value = getattr(owner, name)
    if random.random() < 0.1 or hasattr(value, "ListFields"):
        owner.ClearField(name)
    elif not hasattr(value, "append"):
        setattr(owner, name, other(value, random))
    elif random.random() < 0.3 or hasattr(value[0], "ListFields"):
        at = random.randrange(len(value))
        value.append(value[at]) if random.random() < 0.5 else value.pop(at)
    else:
        at = random.randrange(len(value))
        value[at] = other(value[at], random)


def attribute(model, random):
    field(random.choice([each for node in model.graph.node for each in node.attribute]), random)


def constant(model, random):
    """Axes, shapes, indices and scales."""
    literals = [each.t for node in model.graph.node for each in node.attribute if each.HasField("t")]
    tensor = random.choice([*model.graph.initializer, *literals])
    values = onnx.numpy_helper.to_array(tensor).copy()
    if random.random() < 0.3:
        values = random.choice([values.ravel(), values[None], values.ravel()[1:], values.astype(np.int64), values.T])
    else:
        values.flat[random.randrange(values.size)] = random.choice(FLOATS if values.dtype.kind == "f" else INTEGERS)
    tensor.CopyFrom(onnx.numpy_helper.from_array(values, tensor.name))


def size(model, random):
    axis = random.choice(random.choice(model.graph.input).type.tensor_type.shape.dim)
    axis.dim_value = random.choice([0, 1, 1, 2, 17, 300, axis.dim_value + 1, 2**24])


def operand(model, random):
    node = random.choice(model.graph.node)
    names = [name for each in model.graph.node for name in (*each.input, *each.output)]
    node.input[random.randrange(len(node.input))] = random.choice(["", *names])


def operator(model, random):
    node = random.choice(model.graph.node)
    node.domain, node.op_type = random.choice(sorted(TRANSLATORS))
    if random.random() < 0.7:
        node.ClearField("attribute")
