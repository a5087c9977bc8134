from onnxdoc.kit import (
    Context,
    Example,
    Expr,
    Finding,
    Findings,
    Fix,
    Index,
    Node,
    Patch,
    Rule,
    Severity,
    Target,
    listing,
    operators,
    rewriting,
    symbols,
)

from .._shared.bounded import bounded
from .._shared.cutting import cut_advice
from ._selections import selection_of

_MASKED = """
    masked (float[N,4] x) => (%s) <float zero = {0}> {
        mask = Greater(x, zero)
        found = NonZero(mask)
        places = Transpose(found)
        chosen = GatherND(x, places)
        %s
    }"""
_DENSE = "compute on all elements, and choose with Where"
_ASSIGNED = _MASKED % ("y", "changed = Log(chosen)\n        y = ScatterND(x, places, changed)")


class DataDependentShape(Rule):
    """Compress or Unique, or NonZero on a target that lacks it: before 8.5, and TensorRT-RTX.

    NonZero mostly comes from `x[mask]`. Where each selected element is treated by itself and
    then written back, summed or averaged, the fix does the work on all elements and chooses with
    Where. Otherwise it [bounds the sizes](detectors.md#bounded-shapes), as it does on any target
    if `--max-detections` asks for outputs of a fixed size.
    """

    id = "data-dependent-shape"
    source = "the operator tables of onnx-tensorrt; real TensorRT-RTX builds"
    serves = ("max_detections",)

    def check_model(self, model: Index, context: Context) -> Findings:
        target = context.target
        ops = sorted({"Compress", "NonZero", "Unique"} - target.operators)
        nodes = [each for each in model.nodes_of(*ops) if each.graph.is_parsed]
        fixes: dict[Node, Fix | str] = {}  # one for all the NonZero nodes of a selection
        for node in nodes:
            if node not in fixes:
                alike = selection_of(node).finders if node.op == "NonZero" else ()
                fixes |= dict.fromkeys([node, *alike], _repair(node, target))
            if isinstance(fixes[node], str):
                break
        else:
            yield from (self._finding([node], target, fixes[node]) for node in nodes)
            if not nodes and "max_detections" in context.requests:
                yield from self._requested(model, context)
            return
        for group, fix in bounded(nodes, context):
            yield self._finding(group, target, fix)

    def _finding(self, nodes: list[Node], target: Target, fix: Fix | str) -> Finding:
        model, outputs = Index.of(nodes[0]), _outputs_sized_by(nodes)
        advice, cut = cut_advice(model, nodes, target)
        if isinstance(fix, Fix) and fix.description == _DENSE:
            advice = "Write torch.where(mask, new, old) in place of indexing with the mask."
        consequence = f" The size of {listing(map(repr, outputs))} depends on it." * bool(outputs)
        ops = listing(dict.fromkeys(node.op for node in nodes))
        return self.error(
            nodes,
            f"{target.title} lacks {ops}, whose size depends on data.{consequence}",
            advice,
            fix,
            operator=nodes[0].op,
            outputs=outputs,
            cut_at=cut,
        )

    def _requested(self, model: Index, context: Context) -> Findings:
        nodes = [n for n in model.nodes_of(*sorted(operators.DATA_DEPENDENT)) if n.graph.is_parsed]
        outputs = _outputs_sized_by(nodes) if nodes else []
        for group, fix in bounded(nodes if outputs else [], context):
            yield self.finding(
                Severity.NOTE if isinstance(fix, Fix) else Severity.ERROR,
                group,
                f"The size of {listing(map(repr, outputs))} depends on data.",
                "Leave --max-detections out, and run the engine with an output allocator.",
                fix,
                outputs=outputs,
            )

    flagged = (
        Example(_ASSIGNED),
        Example(_ASSIGNED, target="trt-8.2", opset=13),
        Example(_MASKED % ("y", "y = ReduceMean(chosen)")),
        Example(
            _MASKED % ("float[?] y", "y = Exp(chosen)"), options={"allow_interface_change": True}
        ),
        Example(
            _MASKED % ("float[?] y", "y = Exp(chosen)"), "trt-10.3", options={"max_detections": 3}
        ),
    )
    near_misses = (Example(_ASSIGNED, target="trt-8.5"),)


def _repair(node: Node, target: Target) -> Fix | str:
    if node.op == "NonZero":
        cost = "the work is done for every element, selected or not"
        return rewriting(_DENSE, _densify, cost)(node, target)
    if node.op == "Compress" and "NonZero" in target.operators:
        return rewriting("express Compress by NonZero", _compress)(node, target)
    return "no tensor of fixed size stands in for its result"


def _densify(node: Node, patch: Patch) -> None:
    from ._dense import Densifier
    from ._rows import Rows

    Densifier(Rows(selection_of(node)), patch).write()


def _compress(node: Node, patch: Patch) -> Expr:
    x, axis = patch.expr(node.input()), node.attr("axis")
    places = patch.expr(node.input(1)).op("NonZero", dtype="int64").reshape(-1)
    return x.reshape(-1).gather(places) if axis is None else x.gather(places, axis)


def _outputs_sized_by(nodes: list[Node]) -> list[str]:
    index = Index.of(nodes[0])
    known, results = index.propagated(), {value for node in nodes for value in node.results}
    reached = set(results)
    for node in index.nodes:
        if node.subgraphs or not reached.isdisjoint(node.inputs):
            reached.update(node.results)
    sources = {value: symbols.origins(known[value].shape or ()) for value in index.outputs}
    unknown = {value for value in reached if known[value].shape is None}
    return [value.name for value in index.outputs if value in unknown or results & sources[value]]
