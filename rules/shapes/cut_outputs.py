from functools import partial

from onnxdoc.kit import (
    Adapter,
    Context,
    Example,
    Findings,
    Fix,
    Index,
    Patch,
    Rule,
    Value,
    listing,
    protos,
)


class CutOutputs(Rule):
    """`--outputs` cuts a model: the named tensors become its only outputs, in that order.

    What they do not need is removed, inputs included. The cut comes before every other fix.
    """

    id = "cut-outputs"
    source = "ONNX's graph semantics"
    serves = ("outputs",)

    def check_model(self, model: Index, context: Context) -> Findings:
        names = context.requests.get("outputs")
        if (
            not names
            or self.id in context.applied
            or list(names) == [v.name for v in model.outputs]
        ):
            return
        values = [model.graph.values[name] for name in names]
        unread = _unread_inputs(model, values)
        description = f"return {listing(map(repr, names))}"
        description += (
            f", and drop {listing(repr(v.name) for v in unread)}, which is then unread"
            * bool(unread)
        )
        fix = Fix.interface(
            description, partial(_cut, values, unread), flag="--outputs", requested=True
        )
        message = f"The model returns {listing(repr(value.name) for value in model.outputs)}."
        yield self.note(
            values, message, "Name tensors whose type and rank are known.", fix.redefining()
        )

    flagged = (
        Example(
            "tail (float[N,4] x) => (y) { scores = Sigmoid(x) y = ArgMax(scores) }",
            options={"outputs": "scores"},
        ),
    )
    near_misses = (Example("plain (float[4] x) => (y) { y = Relu(x) }", options={"outputs": "y"}),)


def _unread_inputs(model: Index, values: list[Value]) -> list[Value]:
    needed = {value.name for value in values}
    for node in reversed(model.graph.nodes):
        if not needed.isdisjoint(node.proto.output):
            needed.update(protos.reads(node.proto))
    return [value for value in model.inputs if value.name not in needed]


def _cut(values: list[Value], unread: list[Value], patch: Patch) -> None:
    patch.keep_only(values, unread)
    patch.adapt(Adapter(reads=[value.name for value in values]))
