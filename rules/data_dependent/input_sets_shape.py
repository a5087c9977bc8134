from functools import partial

import numpy as np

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
    inputs,
    operators,
)

# What the builder will compute while it works out shapes. Any other operator ends the chain.
_SHAPE_ARITHMETIC = (
    operators.UNARY
    | (operators.BROADCASTING - {"PRelu"})
    | operators.REDUCTIONS
    | operators.MOVEMENT
    | operators.names("Dropout Gemm LpNormalization MatMul Pad Trilu")
)
_RANGE = "steps (%s x) => (y) <%s limit = {9}, %s delta = {1}> { y = Range(x, limit, delta) }"


class InputSetsShape(Rule):
    """An input that is not an integer sets a size, such as a speed factor or a mask that is summed.

    The builder takes it for a shape tensor, and those must be INT32 or INT64. On TensorRT-RTX the fix
    passes it through a CumSum of one element, after which the size counts as data-dependent and is found
    when the engine runs. That does not serve for the scales of Resize.
    """

    id = "input-sets-shape"
    versions = Versions("8.4")
    source = "NvInfer.h (isShapeTensor); github.com/NVIDIA/TensorRT/issues/2968; real TensorRT-RTX builds"

    def check_model(self, model: Index, context: Context) -> Findings:
        for value in model.inputs if model.nodes_of(*operators.SHAPE_SLOTS) else ():
            if value.size is None or value.dtype is None or value.dtype.kind in "iuO":
                continue
            sized = [
                node for node, slot in inputs.downstream(value, _passes) if _sets_size(node, slot)
            ]
            if sized:
                fix: Fix | str = Fix.exact(
                    "let the size be found when the engine runs",
                    partial(_detach, value),
                    cost="the engine waits for that size in mid-run; --pin avoids it if the value is fixed",
                )
                resizes = any(node.op in ("Resize", "Upsample") for node in sized)
                if resizes or model.opset < 11 or not context.target.is_rtx:
                    fix = "the builder needs the value; give it with --pin"
                yield self.error(
                    [value, *dict.fromkeys(sized)],
                    f"The {value.dtype} input '{value.name}' sets a size, and "
                    f"{context.target.title} allows that only for INT32 and INT64.",
                    f"Fix it with --pin {value.name}=VALUE, or pass the size as an integer.",
                    fix,
                )

    flagged = (
        Example(_RANGE % (("float",) * 3)),
        Example(_RANGE % (("float",) * 3), "jetpack-5"),
        Example("zoom (float[1,1,4,4] x, float[4] scales) => (y) { y = Resize(x, , scales) }"),
    )
    near_misses = (
        Example(_RANGE % (("int64",) * 3)),
        Example("""
            after_arg_max (float[1,8] x) => (y) <int64 start = {0}, int64 delta = {1}> {
                best = ArgMax<axis=1>(x)
                limit = Squeeze(best)
                y = Range(start, limit, delta)
            }"""),
    )


def _sets_size(node: Node, slot: int) -> bool:
    if node.op == "Loop" and len(node.outputs) <= len(node.inputs) - 2:
        return False  # without a scan output, the trip count is no size
    return slot in operators.SHAPE_SLOTS.get(node.op, ()) and node.graph.is_parsed


def _passes(node: Node, slot: int) -> bool:
    return node.op in _SHAPE_ARITHMETIC and not _sets_size(node, slot)


def _detach(value: Value, root: Patch) -> None:
    x = root.expr(value)
    wide = x.cast(np.float32) if x.dtype == bool else x
    same = wide.unsqueeze(0).op("CumSum", np.array(0, np.int64)).squeeze(0).cast(x.dtype)
    for user in value.consumers:
        slots = [slot for slot, each in enumerate(user.inputs) if each is value]
        root.inside(user.graph).update(user, dict.fromkeys(slots, same))
