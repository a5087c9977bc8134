"""Local functions and subgraphs, whose attributes and names the parser mixes up."""

from collections import defaultdict
from functools import partial

import numpy as np
from onnx import FunctionProto, NodeProto, TensorProto

from onnxdoc.kit import (
    Context,
    Example,
    Findings,
    Fix,
    Index,
    Node,
    Patch,
    Rule,
    Value,
    Versions,
    protos,
)

from .._shared.functions import Invocation, example, inlined, invocations

# The parser reads these straight from the node, never follows a reference, and so gets this.
_READ_DIRECTLY = {"activations": None, "count_include_pad": 0, "output_padding": 0}
_READ_DIRECTLY |= {"dilations": 1, "strides": 1}
_SOURCE = "onnx-tensorrt, OnnxAttrs.cpp and ImporterContext.cpp; the replay on TensorRT-RTX"
_ELU = "F <s> (a) => (b) { b = Elu<alpha: float = @s>(a) }"
_misread = partial(example, misread=True)


class FunctionAttribute(Rule):
    """An attribute that a local function takes from its call is lost.

    That happens when the call leaves it out, when it is passed on to another function or into
    an If, and for strides, dilations and the like.
    """

    id = "function-attribute"
    versions = Versions("9.0")
    source = _SOURCE

    def check_model(self, model: Index, context: Context) -> Findings:
        for node, found in invocations(model):
            callers = [each.call for each in found]
            if name := next(filter(None, (_lost_attribute(each, callers) for each in found)), None):
                yield self.error(
                    node,
                    f"{context.target.title} reads {name} as 0 or as its default here, where it "
                    "refers to an attribute of the local function.",
                    "Inline the function.",
                    inlined(node),
                    attribute=name,
                )

    flagged = (
        _misread("y = local.F(x)", _ELU),
        _misread(
            "y = local.G<t=0.3>(x)", _ELU, "G <t> (a) => (b) { b = local.F<s: float = @t>(a) }"
        ),
        _misread(
            "p = local.F<s=[2,2]>(x) y = ReduceSum(p)",
            "F <s> (a) => (b) { b = MaxPool<kernel_shape=[2,2], strides: ints = @s>(a) }",
        ),
    )
    near_misses = (example("y = local.F<s=0.3>(x)", _ELU),)


def _lost_attribute(each: Invocation, callers: list[NodeProto]) -> str | None:
    given = {entry.name: entry for entry in (*each.function.attribute_proto, *each.call.attribute)}
    branches = (g for node in each.nodes if node.op_type == "If" for _, g in protos.subgraphs(node))
    hidden = [*callers, *(node for graph in branches for node in protos.all_nodes(graph))]
    for node, attribute in each.references():
        name, bound = str(attribute.name), given.get(attribute.ref_attr_name)
        if bound is None or bound.ref_attr_name or node in hidden:
            return name
        if name in _READ_DIRECTLY and {*(bound.ints or [bound.i])} != {_READ_DIRECTLY[name]}:
            return name
    return None


class FunctionSameName(Rule):
    """Local functions share a name. The parser ignores domains and overloads, and runs the first."""

    id = "function-same-name"
    versions = Versions("9.0")
    source = _SOURCE

    def check_model(self, model: Index, context: Context) -> Findings:
        firsts: dict[str, FunctionProto] = {
            f.name: f for f in reversed(model.model.proto.functions)
        }
        for node, found in invocations(model):
            functions = (each.function for each in found)
            if name := next((f.name for f in functions if f.node != firsts[f.name].node), None):
                yield self.error(
                    node,
                    f"{context.target.title} runs another local function that is also named {name}.",
                    "Give each function a name of its own.",
                    inlined(node),
                    function=name,
                )

    flagged = (
        Example(
            """g (float[3] x) => (y) { t = local.F(x) y = other.F(t) }
            <domain: "local", opset_import: ["": 17]> F (a) => (b) { b = Neg(a) }
            <domain: "other", opset_import: ["": 17]> F (a) => (b) { b = Relu(a) }""",
            misread=True,
        ),
    )
    near_misses = (Example(flagged[0].text.replace("other.F", "local.F")),)


class FunctionInputName(Rule):
    """A local function's input has the name of another tensor, and the parser takes that one.

    Every version does so when the other tensor is a later input of the same call. Until 10.8 it does so
    for any tensor that it has seen.
    """

    id = "function-input-name"
    versions = Versions("9.0")
    source = "onnx-tensorrt, LocalFunctionImporter; the replay on TensorRT-RTX"

    def check_model(self, model: Index, context: Context) -> Findings:
        is_old = context.target in Versions(before="10.8")
        for node, found in invocations(model):
            for at, each in enumerate(found):
                bound = list(zip(each.function.input, each.call.input, strict=False))
                taken = [
                    formal
                    for slot, (formal, actual) in enumerate(bound)
                    if formal != actual
                    and (
                        formal in each.call.input[slot + 1 :]
                        or (is_old and _is_known(formal, node, found[:at]))
                    )
                ]
                if taken:
                    yield self.error(
                        node,
                        f"{context.target.title} mixes up the input '{taken[0]}' of the local "
                        f"function {each.function.name} with another tensor of that name.",
                        "Inline the function.",
                        inlined(node),
                    )
                    break

    flagged = (_misread("a = Relu(x) y = local.F(x, a)", "F (a, b) => (c) { c = Sub(a, b) }"),)
    near_misses = (example("b = Relu(x) y = local.F(x, b)", "F (a, b) => (c) { c = Sub(a, b) }"),)


def _is_known(name: str, first: Node, outer: list[Invocation]) -> bool:
    """Whether the parser has a tensor of this name when it comes to the call."""
    value = first.graph.values.get(name) or first.graph.index.graph.values.get(name)
    is_earlier = value and (not value.producer or value.producer.position < first.position)
    return bool(is_earlier) or any(name in each.function.input for each in outer[:1])


class LeakedConstant(Rule):
    """A constant inside a function or a subgraph takes the place of a later one of the same name."""

    id = "leaked-constant"
    versions = Versions.RTX
    source = _SOURCE

    def check_model(self, model: Index, context: Context) -> Findings:
        for value in _shadowed(model):
            yield self.error(
                value,
                f"{context.target.title} takes '{value.name}' from an earlier function or "
                "subgraph, which has a constant of that name.",
                "Give each constant a name of its own.",
                Fix.exact("store it under a new name", partial(_rename, value)),
            )

    flagged = (
        _misread(
            "t = local.F(x) c = Constant<value=float[1] {3}>() y = Add(t, c)",
            "F (a) => (b) { c = Constant<value=float[1] {2}>() b = Mul(a, c) }",
        ),
    )
    near_misses = (Example(flagged[0].text.replace("{3}", "{2}")),)


def _shadowed(model: Index) -> list[Value]:
    """The Constant nodes of the main graph that come after an inner namesake with other contents."""
    calls = dict(invocations(model))
    if not calls and len(model.graphs) == 1:
        return []
    earlier: dict[str, list[TensorProto | None]] = defaultdict(list)
    shadowed = []
    for node in model.nodes:
        bodies = (inner for each in calls.get(node, ()) for inner in each.nodes)
        for inner in (each for each in bodies if each.op_type == "Constant"):
            earlier[inner.output[0]].append(protos.constant_tensor(inner))
        if node.op != "Constant" or not node.output.uses:
            continue
        if node.graph.owner:
            earlier[node.output.name].append(node.output.tensor)
        elif any(_differ(node.output, tensor) for tensor in earlier.get(node.output.name, ())):
            shadowed.append(node.output)
    return shadowed


def _differ(value: Value, other: TensorProto | None) -> bool:
    contents = other and Index.of(value).model.weights.array(other)
    return not np.array_equal(contents, value.constant)  # type: ignore[arg-type]


def _rename(value: Value, patch: Patch) -> None:
    for user in value.consumers:
        slots = [slot for slot, each in enumerate(user.inputs) if each is value]
        patch.inside(user.graph).update(user, dict.fromkeys(slots, value.constant))
