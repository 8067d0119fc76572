"""Makes a model's graphs ready to compile: cut at `--outputs`, custom operators bound, checked, and shapes known."""

from collections.abc import Mapping
from dataclasses import replace

from mcuplan.errors import Error
from mcuplan.ir.graph import Graph, Model, Shape, Signature, Tensor, everywhere
from mcuplan.options import Options
from mcuplan.passes.input_shapes import (
    blaming_open_sizes,
    check_open_sizes,
    given_shapes,
    refuse_open_lengths,
    with_input_shapes,
)
from mcuplan.passes.interface import cut_before, declared_graphs, flags_for_outputs, signature_of
from mcuplan.passes.loop_updates import update_in_place
from mcuplan.passes.shapes import infer_shapes
from mcuplan.passes.support import (
    Bindings,
    RefusedOperatorsError,
    bind_custom_operators,
    bindings_of,
    refuse_unknown_operators,
)
from mcuplan.passes.tensor_lists import replace_tensor_lists
from mcuplan.passes.variables import Variables, initialised_variables, resolve_variables

_MOST_CUTS_TRIED = 8


def sized(model: Model, options: Options) -> Model:
    """The model for the shapes of `--input-shape`. It differs only for ONNX, whose translation depends on them."""
    signatures = [signature_of(model, key) for key in options.signature_keys]
    shapes = given_shapes(model, signatures, options.input_shape)
    for signature in signatures:
        refuse_open_lengths(model.graphs[signature.subgraph], shapes)
    return model.for_shapes(shapes)


def checked_graphs(model: Model, options: Options) -> list[Graph]:
    """One graph for each of `options.signature_keys`. A resource variable is the same tensor in all of them."""
    model = sized(model, options)
    signatures = [signature_of(model, key) for key in options.signature_keys]
    shapes = given_shapes(model, signatures, options.input_shape)
    bindings = bindings_of(options)
    declared = declared_graphs(model, signatures, options.outputs)
    try:
        bound = [_bound(graph, bindings, shapes) for graph in declared]
        variables = initialised_variables(bound)
        graphs = [_inferred(*pair, shapes, variables) for pair in zip(declared, bound, strict=True)]
    except RefusedOperatorsError as refusal:
        if len(signatures) == 1 and (flags := _working_cut(declared[0], signatures[0], refusal, bindings, shapes)):
            advice = (
                "\n  {} cuts the model before them" if len(refusal.reasons) > 1 else "; {} cuts the model before it"
            )
            refusal.args = (str(refusal) + advice.format(flags),)
        raise
    return graphs


def _bound(declared: Graph, bindings: Bindings, shapes: Mapping[Tensor, Shape]) -> Graph:
    batch = next((shapes[tensor][0] for tensor in declared.inputs if tensor in shapes and 0 in tensor.unknown_axes), 1)
    graph = replace_tensor_lists(everywhere(Graph.without_dead_code, declared), batch)
    graph = everywhere(lambda each: bind_custom_operators(each, bindings), graph)
    refuse_unknown_operators(graph)
    return with_input_shapes(graph, shapes)


def _inferred(declared: Graph, bound: Graph, shapes: Mapping[Tensor, Shape], variables: Variables) -> Graph:
    graph = everywhere(update_in_place, resolve_variables(bound, variables))
    with blaming_open_sizes(declared, shapes):
        graph = infer_shapes(graph)
    check_open_sizes(declared, graph, shapes)
    return graph


def _working_cut(
    declared: Graph,
    signature: Signature,
    refusal: RefusedOperatorsError,
    bindings: Bindings,
    shapes: Mapping[Tensor, Shape],
) -> str | None:
    """The `--outputs` flags that leave out the refused operators, if what remains passes every check.

    A refusal can hide others, since checking stops early, so the cut moves up until nothing more is refused.
    """
    refused = set(refusal.origins)
    for _ in range(_MOST_CUTS_TRIED):
        if not (outputs := cut_before(declared.without_dead_code(), refused)):
            return None
        cut = replace(declared, outputs=outputs)
        try:
            bound = _bound(cut, bindings, shapes)
            _inferred(cut, bound, shapes, initialised_variables([bound]))
        except RefusedOperatorsError as another:
            if refused >= another.origins:
                return None  # It touches the state, so no cut removes it.
            refused |= another.origins
        except Error:
            return None
        else:
            return flags_for_outputs(outputs, declared, signature)
    return None
