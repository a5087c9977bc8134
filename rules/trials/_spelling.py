"""Rewrites that keep the operators, and only spell the same thing in another way."""

from functools import partial

import onnx

from onnxdoc.kit import (
    CannotFixError,
    Fix,
    Node,
    Patch,
    Target,
    constant_sources,
    evaluate,
    operators,
    protos,
    rehearsed,
)

from .._shared.functions import inlined

_LARGEST_COPY = 1 << 24  # elements


def inlined_call(node: Node, target: Target) -> Fix | str:
    return inlined(node) if node.call else "it is in no function"


def explicit_defaults(node: Node, target: Target) -> Fix | str:
    # The parser ignores domains, so a namesake gets the defaults of ONNX's operator.
    opset = (
        node.graph.index.opset if node.op == node.proto.op_type else onnx.defs.onnx_opset_version()
    )
    schema = operators.schema_of(node.proto.op_type, opset)
    given = {each.name for each in node.proto.attribute}
    defaults = {
        name: protos.attribute_value(each.default_value)
        for name, each in (schema.attributes if schema else {}).items()
        if name not in given and each.default_value.name
    }
    if not defaults or node.subgraphs:
        return "it leaves out no attribute"
    return Fix.exact(
        "write the default attributes out", lambda patch: patch.update(node, **defaults)
    )


def plain_constants(node: Node, target: Target) -> Fix | str:
    """Under new names, as raw bytes, and with nothing in between."""
    values = {at: v for at, v in enumerate(node.inputs) if v and (v.size or 0) <= _LARGEST_COPY}
    constants = {slot: value for slot, value in values.items() if constant_sources(value)}

    def rewrite(patch: Patch) -> None:
        arrays = {slot: evaluate(value) for slot, value in constants.items()}
        patch.update(node, {slot: each for slot, each in arrays.items() if each is not None})

    return (
        Fix.exact("store its constants anew", rewrite) if constants else "it has no constant input"
    )


def folded(node: Node, target: Target) -> Fix | str:
    if (
        len(node.outputs) != 1
        or not constant_sources(node.output)
        or (result := evaluate(node.output)) is None
    ):
        return "it is not constant"
    return Fix.exact("fold it into a constant", lambda patch: patch.replace(node.output, result))


def separate_inputs(node: Node, target: Target) -> Fix | str:
    """The parser may change a tensor in place, or rename it, for all of its readers."""
    return rehearsed(
        Fix.exact("give it its own copy of each input", partial(_separate, node)), node, target
    )


def _separate(node: Node, patch: Patch) -> None:
    live = {slot: v for slot, v in enumerate(node.inputs) if v and not v.is_constant}
    if not live:
        raise CannotFixError("all of its inputs are constant")
    patch.update(node, {slot: patch.expr(value).op("Identity") for slot, value in live.items()})


def without_unused_nodes(node: Node, target: Target) -> Fix | str:
    """The parser reads them too, and they can upset the builder."""
    unused = [each for each in node.graph.index.nodes if each.is_unused and each.op != "Constant"]

    def rewrite(patch: Patch) -> None:
        for each in unused:
            patch.discard(each)

    return Fix.exact("drop the nodes that nothing reads", rewrite) if unused else "all are read"
