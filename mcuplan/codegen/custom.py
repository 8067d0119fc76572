"""The functions that the user defines for custom operators: what the header declares, and what `init` calls."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from mcuplan.codegen.definitions import Definitions
from mcuplan.ir.program import KernelCall
from mcuplan.ops.custom import Custom
from mcuplan.ops.custom_spec import CustomSpec
from mcuplan.ops.specified import Specified
from mcuplan.plans import Plan, RegionAddress


class InitCall(NamedTuple):
    function: str
    info: str
    state: RegionAddress | None


class CustomFunctions(NamedTuple):
    plain: Sequence[str]
    """The functions of `--custom`."""
    specs: Mapping[str, CustomSpec]
    """The spec of each operator that has one, by the operator's name."""
    init_calls: Sequence[InitCall]


def describe_custom(plan: Plan, definitions: Definitions) -> CustomFunctions:
    plain, specs, init_calls = set(), {}, []
    for index, layer in enumerate(plan.layers):
        operator = layer.operator
        if isinstance(operator, Specified):
            specs[operator.name] = operator.spec
            # Its other layers, if any, are copies that the scheduler added.
            if operator.spec.init and isinstance(layer, KernelCall) and layer.fallible:
                state = plan.address(layer.writes[-1].tensor) if operator.state_bytes else None
                info = definitions.define(operator.info(), index).name
                init_calls.append(InitCall(operator.spec.init, info, state))
        elif isinstance(operator, Custom) and operator.function:
            plain.add(operator.function)
    return CustomFunctions(sorted(plain), specs, init_calls)
