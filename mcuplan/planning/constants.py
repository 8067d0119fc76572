"""Collects the data that layers take from flash, and places it in the constant pools if there are any."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from mcuplan.errors import UsageError
from mcuplan.ir.arguments import Constant, Read
from mcuplan.ir.graph import Array, Tensor
from mcuplan.ir.program import Layer
from mcuplan.memory.planners import solve
from mcuplan.memory.problem import Buffer, Pool, Problem, Solution
from mcuplan.names import Namespace, identifier
from mcuplan.options import Options
from mcuplan.planning.regions import ALIGNMENT, member_names
from mcuplan.plans import ConstantKey, Region, RegionAddress, StoredConstant, constant_key


def store_constants(
    layers: Sequence[Layer], pools: Sequence[Pool], options: Options
) -> tuple[Mapping[ConstantKey, StoredConstant], Sequence[Region], tuple[Problem, Solution] | None]:
    """The constants, the regions of the constant pools, and how those were packed. Without pools, only the first."""
    flash = [pool for pool in pools if pool.kind == "constant"]
    pins = {name: pool.name for pool in flash for name in pool.tensors}
    if unknown := pins.keys() - {tensor.name for layer in layers for tensor in _constant_inputs(layer)}:
        raise UsageError(f"pool {pins[min(unknown)]!r}: no constant that is in use is called {min(unknown)!r}")

    names = Namespace()
    found: dict[ConstantKey, tuple[Buffer, Array]] = {}
    for index, layer in enumerate(layers):
        # A kernel may pack weights, biases and scales into one array, so a pin on one constant moves all the layer's.
        pool = next((pins[tensor.name] for tensor in _constant_inputs(layer) if tensor.name in pins), None)
        for role, data in data_of(layer):
            if not data.size:
                continue
            if (key := constant_key(data)) not in found:
                name = names.claim(f"{layer.label}_{index}_{identifier(role, 'data')}")
                # Weights are read once for each multiplication, unless they are cached. All else is read once.
                is_reread = (data.ndim > 1 or role == "weights") and "cache" not in layer.arguments
                traffic = max(data.nbytes, layer.multiplies if is_reread else 0)
                found[key] = Buffer(name, data.nbytes, 0, 1, max(4, data.itemsize), pool, traffic), data
            elif pool and not found[key][0].pool:  # An earlier layer has the same data, and did not pin it.
                found[key] = replace(found[key][0], pool=pool), found[key][1]
    if not flash:
        return {key: StoredConstant(buffer.name, data, None) for key, (buffer, data) in found.items()}, [], None

    problem = Problem([buffer for buffer, _ in found.values()], (), flash, options.target)
    solution, members = solve(problem, effort=options.effort), member_names(pools)
    regions = {
        pool.name: Region(
            pool.name, members[pool.name], "constant", solution.sizes[pool.name], max(ALIGNMENT, pool.alignment), pool
        )
        for pool in flash
    }
    stored = {
        key: StoredConstant(buffer.name, data, RegionAddress(regions[place.pool], place.offset))
        for key, (buffer, data) in found.items()
        for place in [solution.places[buffer]]
    }
    return stored, list(regions.values()), (problem, solution)


def _constant_inputs(layer: Layer) -> list[Tensor]:
    return [tensor for tensor in layer.operator.inputs if tensor.is_constant] if layer.operator else []


def data_of(layer: Layer) -> Iterator[tuple[str, Array]]:
    """Each array that the layer reads from flash, after a word for its role."""
    for argument in layer.values:
        if isinstance(argument, Constant):
            yield argument.name, argument.data
        elif isinstance(argument, Read) and argument.tensor.is_constant:
            yield "operand", argument.tensor.value
