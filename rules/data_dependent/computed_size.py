from onnxdoc.kit import (
    Context,
    Example,
    Findings,
    Fix,
    Index,
    Node,
    Rule,
    Severity,
    Value,
    Versions,
    inputs,
    listing,
    operators,
    symbols,
)

from .._shared.bounded import bounded
from .._shared.cutting import cut_advice

_LENGTH = """
    duration (float[1,8] x) => (y) <int64 start = {0}, int64 delta = {1}> {
        best = ArgMax<axis=1>(x)
        limit = Squeeze(best)
        y = Range(start, limit, delta)
    }"""


class ComputedSize(Rule):
    """A size is computed from the contents of a tensor, as a speech model predicts its length.

    Before 8.5 every size must follow from the sizes of the inputs, so the fix
    [bounds it](detectors.md#bounded-shapes), or else the model has to become two engines. Later
    versions build it, wait for the size in mid-run, and need an output allocator for each output
    whose size follows.
    """

    id = "computed-size"
    source = 'NVIDIA\'s "Execution Tensors vs Shape Tensors"; real TensorRT-RTX builds'

    def check_model(self, model: Index, context: Context) -> Findings:
        sized, target = _sized_by_contents(model), context.target
        outputs = [value.name for value in model.outputs if sized and _follows_contents(value)]
        refused = target in Versions(before="8.5")
        if not (sized and (outputs or refused)):
            return
        cut = [value.name for value in dict.fromkeys(sized.values())]
        fix: Fix | str = "the size is only known when the model runs"
        if refused:
            _, fix = next(bounded(sized, context))
        subject = f"The size of {listing(map(repr, outputs))}" if outputs else "A size"
        yield self.finding(
            Severity.ERROR if refused else Severity.NOTE,
            list(sized),
            f"{subject} depends on data{f', which {target.title} does not allow' * refused}.",
            "Run it with an output allocator. " * (not refused)
            + cut_advice(model, sized, target)[0],
            fix,
            outputs=outputs,
            cut_at=cut,
        )

    flagged = (Example(_LENGTH), Example(_LENGTH, target="trt-8.2", opset=13))
    near_misses = (Example(_LENGTH.replace("ArgMax<axis=1>", "Shape<start=1>")),)


def _sized_by_contents(model: Index) -> dict[Node, Value]:
    """The first nodes whose size follows data, each with the value that sets it."""
    if not model.nodes_of(*operators.SHAPE_SLOTS):
        return {}
    data = {value for value in model.inputs if not inputs.is_shape_input(value)}
    sized: dict[Node, Value] = {}
    for node in model.nodes:
        if node.op in ("Shape", "Size") or data.isdisjoint(node.inputs):
            continue
        data.update(node.results)
        for slot in operators.SHAPE_SLOTS.get(node.op, ()) if node.op != "Loop" else ():
            if (value := node.optional_input(slot)) in data and value and node.graph.is_parsed:
                sized.setdefault(node, value)
    return sized


def _follows_contents(value: Value) -> bool:
    shape = Index.of(value).propagated()[value].shape
    return shape is None or any(isinstance(each, Value) for each in symbols.origins(shape))
