"""TensorFlow Lite Micro's offline plan: an offset into the arena's head for every tensor of every subgraph."""

from itertools import count, groupby

from mcuplan.errors import UnsupportedModelError
from mcuplan.formats.tflite.schema import Schema
from mcuplan.integers import round_up
from mcuplan.ir.graph import Graph, Model, Tensor
from mcuplan.memory import Buffer, Problem, Solution
from mcuplan.ops.custom import Custom

_VERSION = 1
_ALIGNMENT = 16
_PLANNED_AT_RUN_TIME = -1
_MAY_RESIZE = {
    "BATCH_MATMUL",
    "CUSTOM",
    "DEPTH_TO_SPACE",
    "EMBEDDING_LOOKUP",
    "GATHER",
    "GATHER_ND",
    "L2_POOL_2D",
    "SPACE_TO_DEPTH",
}
"""TFLM works out these operators' output shapes itself. Where the file leaves one open, TFLM must place the tensor."""


class TflmPlan:
    metadata_name = "OfflineMemoryAllocation"

    def __init__(self, model: Model) -> None:
        root = Schema("tflite").root(model.content)
        tables = [root.Subgraphs(index) for index in range(root.SubgraphsLength())]
        self._subgraph_count = len(tables)
        self._origins = [(number, i) for number, table in enumerate(tables) for i in range(table.TensorsLength())]
        if any(number and tables[number].Tensors(index).IsVariable() for number, index in self._origins):
            raise UnsupportedModelError(
                "it has a variable tensor outside its first subgraph, for which TensorFlow Lite Micro misreads a plan"
            )
        if any(isinstance(operator, Custom) and operator.name == "ethos-u" for operator in model.graphs[0].walk()):
            raise UnsupportedModelError("Vela has already planned it, and its ethos-u operator depends on that plan")
        unsized = {
            tensor
            for operator in model.graphs[0].walk()
            for tensor in operator.outputs
            if operator.kind in _MAY_RESIZE and (tensor.unknown_axes or not tensor.shape)
        }
        self._buffers = {
            tensor.origin: Buffer(tensor.name, round_up(tensor.bytes, _ALIGNMENT), first, last + 1, _ALIGNMENT)
            for tensor, (first, last) in _lifetimes(model.graphs[0]).items()
            if tensor.origin and tensor.is_numeric and tensor.data is None
            if not tensor.variable and tensor not in unsized
        }
        self.problem = Problem([self._buffers[origin] for origin in self._origins if origin in self._buffers])

    def words(self, solution: Solution) -> list[int]:
        offsets = {origin: solution.places[buffer].offset for origin, buffer in self._buffers.items()}
        table = [offsets.get(origin, _PLANNED_AT_RUN_TIME) for origin in self._origins]
        return [_VERSION, self._subgraph_count, len(table), *table]


def _lifetimes(main: Graph) -> dict[Tensor, tuple[int, int]]:
    """The first and last step of each tensor. A subgraph's steps lie within those of the operator that runs it."""
    lifetimes: dict[Tensor, tuple[int, int]] = {}
    steps = count()

    def use(tensors: tuple[Tensor, ...], first: int, last: int) -> None:
        for tensor in tensors:
            lifetimes[tensor] = lifetimes.get(tensor, (first,))[0], last

    def run(graph: Graph) -> int:
        last = next(steps)
        use(graph.inputs, last, last)
        # The reader spells out a composite as several operators, but an interpreter runs it as one.
        for _, same_origin in groupby(graph.operators, lambda operator: operator.origin):
            first, operators = next(steps), list(same_origin)
            last = max((run(inner) for operator in operators for inner in operator.subgraphs), default=first)
            for operator in operators:
                use(operator.inputs + operator.outputs, first, last)
        use(graph.outputs, last, last)
        return last

    run(main)
    return lifetimes
