"""Chooses an order of axes for each operator that has a choice, so that few bytes are transposed.

A *root* is a tensor that no reshape or transpose writes. Its *accesses* are the operator that writes it and those that
read it, directly or through reshapes and transposes. Each access has the root's elements in some order, its *form*, and
each form that a reader needs and the writer does not give costs one transpose.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from mcuplan.ir.graph import Graph, Operator, Shape, Tensor
from mcuplan.ops.rearrange import Transpose
from mcuplan.ops.reshape import Reshaping
from mcuplan.passes.axis_orders import Freedom, freedom_of
from mcuplan.passes.dense_orders import absorbs
from mcuplan.passes.shuffles import Axes, Shuffle


class Access(NamedTuple):
    operator: Operator | None
    """None stands for the caller of the graph."""
    root: Tensor
    shuffle: Shuffle
    """What turns the root into the operand."""
    shape: Shape | None = None
    """If the operand follows the operator's order of axes, its shape in the operator's rank."""


class Layouts:
    def __init__(self, graph: Graph) -> None:
        self.freedoms: dict[Operator, Freedom] = {}
        self.orders: dict[Operator, Axes] = {}
        self._sources: dict[Tensor, tuple[Tensor, Shuffle]] = {}
        self._writers: dict[Tensor, Access] = {}
        self._readers: dict[Tensor, list[Access]] = defaultdict(list)
        self._free_accesses: dict[Operator, list[Access]] = defaultdict(list)
        for operator in graph.operators:
            if not self._add_view(operator):
                self._add_accesses(operator)
        for tensor in graph.outputs:
            root, shuffle = self.source(tensor)
            self._readers[root].append(Access(None, root, shuffle))
        while self._improve():
            pass

    def source(self, tensor: Tensor) -> tuple[Tensor, Shuffle]:
        """The tensor's root, and what turns that into the tensor."""
        return self._sources.get(tensor, (tensor, Shuffle()))

    def _add_view(self, operator: Operator) -> bool:
        """A transpose that cannot be merged with those before it counts as an operator like any other."""
        if not isinstance(operator, Reshaping | Transpose) or operator.is_stateful or not operator.input.count:
            return False
        root, before = self.source(operator.input)
        own = Shuffle.of(operator.input.shape, operator.axes) if isinstance(operator, Transpose) else Shuffle()
        if (both := before.then(own)) is not None:
            self._sources[operator.output] = root, both
        return both is not None

    def _add_accesses(self, operator: Operator) -> None:
        if freedom := freedom_of(operator):
            self.freedoms[operator], self.orders[operator] = freedom, tuple(range(freedom.rank))
        accesses = []
        for tensor in dict.fromkeys(operator.inputs):
            if not (tensor.is_constant or tensor.variable):
                accesses.append(
                    Access(operator, *self.source(tensor), freedom.input_shape(tensor) if freedom else None)
                )
                self._readers[accesses[-1].root].append(accesses[-1])
        for tensor in operator.outputs:
            accesses.append(Access(operator, tensor, Shuffle(), freedom.output_shape(tensor) if freedom else None))
            self._writers[tensor] = accesses[-1]
        self._free_accesses[operator] = accesses if freedom else []

    def _accesses(self, root: Tensor) -> list[Access]:
        """The writer comes first."""
        return [self._writers.get(root, Access(None, root, Shuffle())), *self._readers.get(root, ())]

    def _form(self, access: Access) -> Shuffle | None:
        """The order in which the access has the root's elements, or None if no single transpose gives that."""
        if access.operator is None or access.shape is None:
            return access.shuffle
        return access.shuffle.then(Shuffle.of(access.shape, self.orders[access.operator]))

    def _cost(self, roots: Iterable[Tensor]) -> int:
        """The bytes that are transposed between the accesses of these roots."""
        total = 0
        for root in roots:
            writer, *readers = self._accesses(root)
            back = (self._form(writer) or Shuffle()).undone
            needed = set()
            for reader in readers:
                form = self._form(reader)
                if (step := None if form is None else back.then(form)) is None:
                    total += 2 * root.bytes
                elif step and not absorbs(reader.operator, step):
                    needed.add(step)
            total += len(needed) * root.bytes
        return total

    def _improve(self) -> bool:
        """Where two accesses of a root differ in form, it tries each in the other form, and keeps what saves bytes."""
        has_improved = False
        tried: set[tuple[Operator, Axes]] = set()
        for root in self._readers:
            forms = [form for form in dict.fromkeys(map(self._form, self._accesses(root))) if form is not None]
            for old, new in ((old, new) for old in forms for new in forms if old != new):
                if tried.issuperset(self._realigned(root, old, new).items()):
                    continue
                changes = self._spread(root, old, new)
                tried.update(changes.items())
                roots = {access.root for operator in changes for access in self._free_accesses[operator]}
                before, kept = self._cost(roots), {operator: self.orders[operator] for operator in changes}
                self.orders |= changes
                if self._cost(roots) < before:
                    has_improved = True
                else:
                    self.orders |= kept
        return has_improved

    def _realigned(self, root: Tensor, old: Shuffle, new: Shuffle) -> dict[Operator, Axes]:
        """The orders with which the root's free accesses that have the `old` form come nearest to the `new` one."""
        orders = {}
        for access in self._accesses(root):
            if access.operator is None or access.shape is None or self._form(access) != old:
                continue
            if (own := access.shuffle.undone.then(new)) is not None:
                orders[access.operator] = own.axes_for(access.shape, self.orders[access.operator])
        return orders

    def _spread(self, root: Tensor, old: Shuffle, new: Shuffle) -> dict[Operator, Axes]:
        """Realigns a root's accesses, and then all the accesses that agreed with those, so that they still agree."""
        changes: dict[Operator, Axes] = {}
        pending = [(root, old, new)]
        seen = {(root, old)}
        while pending:
            for operator, axes in self._realigned(*pending.pop()).items():
                if changes.setdefault(operator, axes) is not axes:
                    continue
                for access in self._free_accesses[operator]:
                    before, after = self._form(access), access.shuffle.then(Shuffle.of(access.shape or (), axes))
                    if before is not None and after not in (None, before) and (access.root, before) not in seen:
                        seen.add((access.root, before))
                        pending.append((access.root, before, after or Shuffle()))
        return changes
