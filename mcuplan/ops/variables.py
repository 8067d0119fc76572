"""Resource variables. `passes.variables` replaces each handle with the variable itself and runs CALL_ONCE."""

from collections.abc import Iterator, Sequence

from mcuplan.ir.candidate import Context, Copy
from mcuplan.ir.graph import Operator, Shape
from mcuplan.ops.registry import register, supported_only_if

TYPES = ("float32", "int8", "int16", "int32", "int64", "bool")


@register("VAR_HANDLE", types=["any"])
class VariableHandle(Operator):
    container: str = ""
    shared_name: str = ""

    required_inputs = 0
    variant = "any"


@register("CALL_ONCE", types=["any"])
class CallOnce(Operator):
    required_inputs = 0
    output_count = 0
    variant = "any"

    @property
    def is_stateful(self) -> bool:
        return True


@register("READ_VARIABLE", types=TYPES)
class ReadVariable(Operator):
    @supported_only_if
    def keeps_its_type(self) -> bool:
        """The variable has one type throughout."""
        return self.input.variable and self.input.type == self.output.type

    def lower(self, context: Context) -> Iterator[Copy]:
        yield Copy(self.input, self.output)


@register("ASSIGN_VARIABLE", types=TYPES)
class AssignVariable(Operator):
    required_inputs = 2
    output_count = 0

    @property
    def is_stateful(self) -> bool:
        return True

    @supported_only_if
    def keeps_its_type_and_size(self) -> bool:
        """The variable has one type and size throughout."""
        variable, value = self.inputs
        return variable.variable and (variable.type, variable.count) == (value.type, value.count)

    def output_shapes(self) -> Sequence[Shape]:
        return []

    def lower(self, context: Context) -> Iterator[Copy]:
        yield Copy(self.inputs[1], self.input)
