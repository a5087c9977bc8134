from functools import partial

import numpy as np

from onnxdoc.kit import (
    LOWERING_OPSET,
    Adapter,
    CannotFixError,
    Context,
    Example,
    Expr,
    Findings,
    Fix,
    Index,
    Node,
    Operand,
    Patch,
    Rule,
    Run,
    Tensors,
    Value,
    Versions,
    operators,
    raise_opset,
    rehearsed,
    symbols,
)

from .._shared.operands import optional
from ._replacements.nms import compacted, corners_of
from ._replacements.selection import Overlap, stepwise

_NMS = """
    detector (float[N,30,4] boxes, float[N,2,30] scores) => (%s) <
        int64[1] most = {5}, float[1] iou = {0.3}, float[1] least = {0.8}, int64[2] columns = {0,2}> {
        selected = NonMaxSuppression(boxes, scores, most, iou, least)
        %s
    }"""
_LOWEST = float(np.finfo(np.float32).min)
# These treat each row by itself, unless they are aimed at the axis of the rows.
_ALONG_ONE_AXIS = operators.names("Concat Gather Split")
_ANYWHERE = (
    operators.UNARY
    | operators.BROADCASTING
    | operators.names("Flatten GatherND Reshape Slice Squeeze Transpose Unsqueeze")
)


class UnpaddedNms(Rule):
    """NonMaxSuppression, on a target that lacks it; the size of its result depends on data.

    The fix pads the result to images x classes x the limit for each class, and adds an output
    NAME_count with the number of rows that count. Those come first, in ONNX's order. Spare rows of
    the indices are -1; outputs that are looked up from them repeat the first box there.
    """

    id = "unpadded-nms"
    versions = Versions(before="8.0", rtx=True)
    source = "the operator tables of onnx-tensorrt; real TensorRT-RTX builds"
    ops = ("NonMaxSuppression",)

    def check(self, node: Node, context: Context) -> Findings:
        if node.op not in context.target.operators:
            cost = "it is a Loop of one step for each box that a class may keep"
            fix = Fix.interface(
                "pad the result, and return its count", partial(_pad, node), cost=cost
            )
            yield self.error(
                node,
                f"{context.target.title} lacks NonMaxSuppression, whose size depends on data.",
                "Take a padded result, or do the NMS outside the engine.",
                rehearsed(fix, node, context.target),
            )

    flagged = (
        Example(_NMS % ("int64[?,3] selected", ""), options={"allow_interface_change": True}),
        Example(
            _NMS
            % (
                "float[?,4] kept",
                "at = Gather<axis=1>(selected, columns)\n        kept = GatherND(boxes, at)",
            ),
            options={"allow_interface_change": True},
        ),
    )
    near_misses = (Example(flagged[0].text, "trt-10.3"),)


def _row_axes(nms: Node) -> dict[Value, int]:
    """Each value that follows from the result, with its axis that has one entry for each row."""
    known = Index.of(nms).propagated()
    rows = (known[nms.output].shape or (None,))[0]
    axes = {nms.output: 0}
    for node in nms.graph.index.nodes:
        fed = {
            slot: axes[value] for slot, value in enumerate(node.inputs) if value in axes and value
        }
        if not fed:
            continue
        refusal = CannotFixError(f"'{node.label}' would mix the padding into the real rows")
        if node.graph is not nms.graph or node.op not in _ALONG_ONE_AXIS | _ANYWHERE:
            raise refusal
        if 0 in fed:
            rank = len(known[node.input()].shape or ())
            aimed = node.op in _ALONG_ONE_AXIS and node.attr("axis", 0) % rank == fed[0]
            if aimed or node.op == "GatherND" or (node.op == "Slice" and _cuts(node, fed[0], rank)):
                raise refusal
        for value in node.results:
            shape = known[value].shape or ()
            found = [
                axis for axis, size in enumerate(shape) if nms.output in symbols.origins([size])
            ]
            if len(found) != 1 or shape[found[0]] != rows:
                raise refusal
            if node.op in ("Flatten", "Reshape") and _before(
                known[node.input()].shape, fed[0]
            ) != _before(shape, found[0]):
                raise refusal
            axes[value] = found[0]
    return axes


def _cuts(node: Node, axis: int, rank: int) -> bool:
    return axis in [each % rank for each in node.param("axes", 3, range(rank)) or range(rank)]


def _before(shape: tuple[symbols.Size, ...] | None, axis: int) -> symbols.Size:
    return symbols.product((shape or ())[:axis])


def _padded_rows(node: Node, patch: Patch) -> tuple[Expr, Expr]:
    boxes, scores = (patch.expr(node.input(slot)) for slot in (0, 1))
    limit, iou, least = (optional(node, patch, slot) for slot in (2, 3, 4))
    if limit is None or limit.constant is None or limit.constant.item() < 1:
        raise CannotFixError("max_output_boxes_per_class must be a constant above 0")
    classes, length = scores.size(1), scores.size(2)
    steps = length.at_most(min(int(limit.constant.item()), 2**31 - 1))
    if node.attr("center_point_box"):
        # Corners may come in either order, but a negative width or height makes an empty box.
        boxes = corners_of(boxes.slice(2, 0, 2).concat([boxes.slice(2, 2, 4).at_least(0)], 2), 2)
    for_each_class = boxes.unsqueeze(1).expand(classes, 1, 1).reshape(-1, length, 4)
    passing = scores if least is None else (scores > least.reshape()).where(scores, _LOWEST)
    overlap = Overlap(0 if iou is None else iou.reshape())
    picks = stepwise(
        for_each_class, passing.reshape(-1, length), None, overlap, steps, patch, _LOWEST
    )
    group = (scores.size(0) * classes).range().unsqueeze(1).expand(1, steps)
    columns = [
        each.unsqueeze(2)
        for each in (group / classes, group - group / classes * classes, picks.positions)
    ]
    return compacted(
        columns[0].concat(columns[1:], 2).reshape(-1, 3), (picks.scores > _LOWEST).reshape(-1)
    )


def _pad(node: Node, patch: Patch) -> None:
    if node.graph.owner:
        raise CannotFixError("it lies in a subgraph, which has no outputs of its own")
    axes = _row_axes(node)
    if patch.opset < LOWERING_OPSET:
        raise_opset(patch)
        return
    rows, count = _padded_rows(node, patch)
    padded: dict[Value | None, Operand] = {node.output: rows}
    for user in node.graph.nodes:
        if given := {slot: padded[v] for slot, v in enumerate(user.inputs) if v and v in padded}:
            padded.update(zip(user.outputs, patch.copy(user, given), strict=True))
    padded[node.output] = (rows.size(0).range().unsqueeze(1) < count).where(rows, -1)
    returned = {value: axis for value, axis in axes.items() if value.is_output}
    for value, axis in returned.items():
        dims = [
            None if at == axis else dim
            for at, dim in enumerate(value.declared_shape or value.shape or ())
        ]
        patch.swap_output(value, patch.expr(padded[value]).op("Identity"), shape=dims)
    name = patch.add_output(f"{next(iter(returned), node.output).name}_count", count, np.int64, [1])
    by_name = {value.name: axis for value, axis in returned.items()}
    patch.adapt(Adapter(partial(_with_count, name, by_name), trim=partial(_trimmed, name, by_name)))


def _with_count(name: str, axes: dict[str, int], run_old: Run, feeds: Tensors) -> Tensors:
    results = run_old(feeds)
    lengths = [results[key].shape[axis] for key, axis in axes.items() if key in results]
    return results | ({name: np.array(lengths[:1], np.int64)} if lengths else {})


def _trimmed(name: str, axes: dict[str, int], results: Tensors) -> Tensors:
    if name not in results:
        return results
    counted = np.arange(results[name].item())
    return results | {
        key: results[key].take(counted, axis) for key, axis in axes.items() if key in results
    }
