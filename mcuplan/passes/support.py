"""Binds custom operators, and refuses operators that cannot be compiled, all at once and with advice."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from mcuplan.errors import UnsupportedModelError, UsageError
from mcuplan.formats.tflite.custom import built_in
from mcuplan.ir.graph import Graph, Operator, Untranslated
from mcuplan.ops.custom import Custom
from mcuplan.ops.custom_spec import CustomSpec, read_custom_specs
from mcuplan.ops.specified import Specified
from mcuplan.options import Options

Bindings = Mapping[str, str | CustomSpec]
"""Maps the name of a custom operator to its function from `--custom`, or to its entry from `--custom-spec`."""

_NPU = "ethos-u"
_ADVICE = {
    _NPU: "Vela compiled this model for an NPU; pass the model from before Vela",
    "edgetpu-custom-op": "this model is compiled for an Edge TPU; pass the model from before edgetpu_compiler",
    "Flex": "it needs TensorFlow; convert the model again without SELECT_TF_OPS",
}


class RefusedOperatorsError(UnsupportedModelError):
    """Knows which operators are at fault, so that a cut before them can be suggested."""

    def __init__(self, *lines: str, operators: Iterable[Operator] = ()) -> None:
        super().__init__(lines[0] if len(lines) == 1 else "\n  ".join(["cannot be compiled:", *lines]))
        self.reasons: Sequence[str] = lines
        self.origins = {operator.origin for operator in operators if operator.origin}


def bindings_of(options: Options) -> Bindings:
    specs = read_custom_specs(options.custom_spec) if options.custom_spec else {}
    for name, spec in specs.items():
        if name in options.custom or {spec.function, spec.init} & set(options.custom.values()):
            raise UsageError(f"the operator {name!r} or its function is in both --custom and --custom-spec")
    return {**options.custom, **specs}


def bind_custom_operators(graph: Graph, bindings: Bindings) -> Graph:
    """Give each custom operator the user's function or, failing that, the class that is built in for its name."""

    def bound(operator: Operator) -> Operator:
        if not isinstance(operator, Custom):
            return operator
        if operator.name not in bindings:
            return built_in(operator) or operator
        if operator.name == _NPU:
            raise UnsupportedModelError(
                f"the custom operator {_NPU!r} cannot be bound to a function, since it writes to its inputs and "
                f"depends on Vela's own memory plan: {_ADVICE[_NPU]}"
            )
        binding, operator = bindings[operator.name], replace(operator, declared_inputs=operator.inputs)
        if isinstance(binding, str):
            return replace(operator, function=binding)
        return Specified(**vars(replace(operator, function=binding.function)), spec=binding)

    return graph.with_each(bound)


def _is_unknown(operator: Operator) -> bool:
    return type(operator) in (Operator, Untranslated) or (isinstance(operator, Custom) and operator.function is None)


def refuse_unknown_operators(graph: Graph) -> None:
    unknown = list(filter(_is_unknown, graph.walk()))
    reasons: dict[str, str] = {}
    for operator in unknown:
        if isinstance(operator, Custom):
            known = (text for start, text in _ADVICE.items() if operator.name.startswith(start))
            advice = next(known, "bind it to a C function with --custom")
            reasons.setdefault(operator.name, f"the custom operator {operator.name!r} is not built in: {advice}")
        elif isinstance(operator, Untranslated):
            reasons.setdefault(operator.reason, operator.reason)
        else:
            reasons.setdefault(operator.kind, f"{operator} is not supported")
    if unknown:
        raise RefusedOperatorsError(*reasons.values(), operators=unknown)
