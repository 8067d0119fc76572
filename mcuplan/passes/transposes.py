"""Removes the TRANSPOSEs that converters leave around channels-first operators.

`passes.layouts` chooses the order in which each operator runs. This module then gives every operator its operands in
that order, with as few transposes as that takes.
"""

from collections.abc import Sequence
from dataclasses import replace

from mcuplan.ir.graph import Graph, Operator, Tensor
from mcuplan.ops.rearrange import Transpose
from mcuplan.passes.dense_orders import absorb_transposes
from mcuplan.passes.derived import reshaped, transposed
from mcuplan.passes.layouts import Layouts
from mcuplan.passes.rewriting import identity_of, integer_operand, reshape
from mcuplan.passes.shuffles import Axes, Shuffle, inverse


def cancel_transposes(graph: Graph) -> Graph:
    if not transposed_bytes(graph):
        return graph
    rewriter = _Reorderer(Layouts(graph))
    for operator in graph.operators:
        rewriter.add(operator)
    return absorb_transposes(replace(graph, operators=tuple(rewriter.operators)).without_dead_code())


def transposed_bytes(graph: Graph) -> int:
    return sum(operator.output.bytes for operator in graph.operators if isinstance(operator, Transpose))


def transpose(source: Tensor, axes: Sequence[int], target: Tensor, replaces: Operator | None = None) -> Transpose:
    inputs = source, integer_operand(axes)
    return Transpose(kind="TRANSPOSE", inputs=inputs, outputs=(target,), **identity_of(replaces))


class _Reorderer:
    """It writes every tensor of the old graph, and leaves those that nothing reads any more as dead code."""

    def __init__(self, layouts: Layouts) -> None:
        self.operators: list[Operator] = []
        self._layouts = layouts
        self._held: dict[Tensor, dict[Shuffle, Tensor]] = {}
        """For each root, the tensors that hold it in some form. The first is the one that its writer fills."""
        self._operands: dict[tuple[Tensor, Axes], Tensor] = {}

    def add(self, operator: Operator) -> None:
        axes = self._layouts.orders.get(operator, ())
        if list(axes) != sorted(axes):
            self._add_reordered(operator, axes)
        elif not (isinstance(operator, Transpose) and self._add_merged(operator)):
            self.operators.append(operator)

    def _add_merged(self, operator: Transpose) -> bool:
        root, form = self._layouts.source(operator.output)
        return root is not operator.output and self._fill(operator.output, root, form, operator)

    def _add_reordered(self, operator: Operator, axes: Axes) -> None:
        freedom = self._layouts.freedoms[operator]
        inputs = {tensor: self._operand(tensor, freedom.input_shape(tensor), axes) for tensor in freedom.operands}
        order = freedom.output_axes(axes)
        outputs = {t: replace(transposed(t, order), name=f"{t.name} transposed") for t in operator.outputs}
        self.operators.append(freedom.in_order(axes).substituted(inputs | outputs))
        for root, moved in outputs.items():
            form = Shuffle.of(root.shape, order)
            self.operators.append(transpose(moved, inverse(order), root) if form else reshape(moved, root))
            self._held[root] = {form: moved, Shuffle(): root} if form else {form: moved}

    def _operand(self, tensor: Tensor, shape: Sequence[int], axes: Axes) -> Tensor:
        """The tensor, given that shape and transposed."""
        if (tensor, axes) not in self._operands:
            widened = tensor if tensor.shape == shape else reshaped(tensor, shape)
            moved: Tensor = replace(transposed(widened, axes), name=f"{tensor.name} transposed")
            root, before = self._layouts.source(tensor)
            form = before.then(Shuffle.of(widened.shape, axes))
            ready = None if form is None else self._forms(root).get(form)
            if ready and (ready.shape, ready.quantization) == (moved.shape, moved.quantization):
                moved = ready
            elif form is None or not self._fill(moved, root, form):
                self.operators += [reshape(tensor, widened)] if widened is not tensor else []
                self.operators.append(transpose(widened, axes, moved))
            self._operands[tensor, axes] = moved
        return self._operands[tensor, axes]

    def _forms(self, root: Tensor) -> dict[Shuffle, Tensor]:
        return self._held.setdefault(root, {Shuffle(): root})

    def _fill(self, target: Tensor, root: Tensor, form: Shuffle, replaces: Transpose | None = None) -> bool:
        """Writes the root's elements to `target` in that form, unless it would take more than one transpose."""
        held = self._forms(root)
        if form in held:
            self.operators.append(reshape(held[form], target, replaces))
            return True
        written, source = next(iter(held.items()))
        if (step := written.undone.then(form)) is None:
            return False
        is_needed_as_it_is = replaces and self._layouts.source(replaces.input)[1] == written
        self.operators += [replaces] if replaces and is_needed_as_it_is else _shuffling(source, step, target, replaces)
        held[form] = target
        return True


def _shuffling(source: Tensor, shuffle: Shuffle, target: Tensor, replaces: Operator | None) -> list[Operator]:
    """One transpose, with a reshape on each side that needs one."""
    before, axes = source, shuffle.axes_for(source.shape, tuple(range(len(source.shape))))
    if Shuffle.of(source.shape, axes) != shuffle:
        before, axes = reshaped(source, shuffle.shape), shuffle.axes
    shape = tuple(before.shape[axis] for axis in axes)
    after = target if shape == target.shape else reshaped(target, shape)
    steps = reshape(source, before), transpose(before, axes, after, replaces), reshape(after, target)
    return [step for step in steps if step.input is not step.output]
