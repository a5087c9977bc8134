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
    Target,
    Value,
    inputs,
    listing,
    rewriting,
    symbols,
)

from ._dense import Densifier
from ._rows import Rows
from ._selections import selection_of

_MASKED = """
    masked (float[N,4] x) => (%s) <float zero = {0}> {
        mask = Greater(x, zero)
        found = NonZero(mask)
        places = Transpose(found)
        chosen = GatherND(x, places)
        %s
    }"""
_ASSIGNED = _MASKED % ("y", "changed = Log(chosen)\n        y = ScatterND(x, places, changed)")


class DataDependentShape(Rule):
    """Compress or Unique, or NonZero on a target that lacks it: before 8.5, and TensorRT-RTX.

    NonZero mostly comes from `x[mask]`. Where each selected element is treated by itself and
    then written back, summed or averaged, the fix does the work on all elements and chooses with
    Where. Otherwise the finding says which outputs have a size that depends on data, and where
    to cut the model.
    """

    id = "data-dependent-shape"
    source = "the operator tables of onnx-tensorrt; real TensorRT-RTX builds"

    def check_model(self, model: Index, context: Context) -> Findings:
        fixes: dict[Node, Fix | str] = {}  # one for all the NonZero nodes of a selection
        ops = sorted({"Compress", "NonZero", "Unique"} - context.target.operators)
        for node in (each for each in model.nodes_of(*ops) if each.graph.is_parsed):
            if node not in fixes:
                alike = selection_of(node).finders if node.op == "NonZero" else ()
                fixes |= dict.fromkeys([node, *alike], _repair(node, context.target))
            yield self._finding(node, context.target, fixes[node])

    def _finding(self, node: Node, target: Target, fix: Fix | str) -> Finding:
        outputs = _outputs_sized_by(node)
        cut = [v.name for v in node.inputs if v and not v.is_constant] or [node.input().name]
        consequence = f" The size of {listing(map(repr, outputs))} depends on it." * bool(outputs)
        return self.error(
            node,
            f"{target.title} lacks {node.op}, whose size depends on data.{consequence}",
            "Write torch.where(mask, new, old) in place of indexing with the mask."
            if isinstance(fix, Fix)
            else f"Cut the model at {listing(map(repr, cut))}, and do the rest outside the engine.",
            fix,
            operator=node.op,
            outputs=outputs,
            cut_at=cut,
        )

    flagged = (
        Example(_ASSIGNED),
        Example(_ASSIGNED, target="trt-8.2", opset=13),
        Example(_MASKED % ("y", "y = ReduceMean(chosen)")),
        Example(_MASKED % ("float[?] y", "y = Log(chosen)")),
    )
    near_misses = (Example(_ASSIGNED, target="trt-8.5"),)


def _repair(node: Node, target: Target) -> Fix | str:
    if node.op == "NonZero":
        cost = "the work is done for every element, selected or not"
        return rewriting("compute on all elements, and choose with Where", _densify, cost)(
            node, target
        )
    if node.op == "Compress" and "NonZero" in target.operators:
        return rewriting("express Compress by NonZero", _compress)(node, target)
    return "no tensor of fixed size stands in for its result"


def _densify(node: Node, patch: Patch) -> None:
    Densifier(Rows(selection_of(node)), patch).write()


def _compress(node: Node, patch: Patch) -> Expr:
    x, axis = patch.expr(node.input()), node.attr("axis")
    places = patch.expr(node.input(1)).op("NonZero", dtype="int64").reshape(-1)
    return x.reshape(-1).gather(places) if axis is None else x.gather(places, axis)


def _outputs_sized_by(node: Node) -> list[str]:
    index, known = node.graph.index, Index.of(node).propagated()
    results: set[Value] = set(node.results)
    users = (user for start in results for user, _ in inputs.downstream(start, lambda *_: True))
    reached = results | {value for user in users for value in user.results}
    sources = {value: symbols.origins(known[value].shape or ()) for value in index.outputs}
    unknown = {value for value in reached if known[value].shape is None}
    return [value.name for value in index.outputs if value in unknown or results & sources[value]]
