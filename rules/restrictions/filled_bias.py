from onnxdoc.kit import (
    Context,
    Example,
    Expr,
    Findings,
    Index,
    Node,
    Patch,
    Rule,
    Severity,
    Value,
    Versions,
    corners,
    is_dynamic,
    rewriting,
    symbols,
)

_WAVENET = """
    wavenet (float[1,4,%s] x) => (y) <float[6,4,5] w, float[6] b> {
        convolved = Conv<pads=[2,2]>(x, w, b)
        shape = Shape(convolved)
        zeros = ConstantOfShape(shape)
        y = Add(convolved, zeros)
    }"""


class FilledBias(Rule):
    """A 1-D Conv of varying size, to which a filled tensor such as `zeros_like(x)` is added.

    The builder takes the filling for a bias, and stops with "nbdims_bias == 4 || nbdims_bias == 5".
    WaveNet blocks do this where they have no conditioning. The fix makes the Conv 2-D.
    """

    id = "conv1d-filled-bias"
    versions = Versions.RTX
    source = "real builds"
    ops = ("Conv",)

    def check(self, node: Node, context: Context) -> Findings:
        users = [user for user in node.output.consumers if user.op != "Shape"]
        if node.input(1).rank != 3 or not is_dynamic(node.output) or node.output.is_output:
            return
        adds_fill = (u.op in ("Add", "Sub") and any(map(_is_fill, u.inputs)) for u in users)
        if len(users) == 1 and all(adds_fill) and (severity := _severity(node.output, context)):
            yield self.finding(
                severity,
                node,
                f"{context.target.title} fails on a 1-D Conv of varying size "
                "to which a filled tensor is added.",
                "Leave out the addition of zeros, or use a 2-D Conv.",
                rewriting("make it a 2-D Conv of height 1", _as_image)(node, context.target),
            )

    flagged = (Example(_WAVENET % "T", options={"min_shapes": "x:1x4x3", "max_shapes": "x:1x4x9"}),)
    near_misses = (Example(_WAVENET % "9"), Example(_WAVENET % "T", options={"shapes": "x:1x4x9"}))


def _is_fill(value: Value | None) -> bool:
    node = value.producer if value else None
    while node and node.op in ("Cast", "Identity"):
        node = node.input().producer
    if node and node.op == "Expand":
        return node.input().size == 1 and node.input().is_constant
    return node is not None and node.op == "ConstantOfShape"


def _severity(value: Value, context: Context) -> Severity | None:
    runs = [Index.of(value).propagated(sizes) for sizes in corners(context.profile).values()]
    shapes = {run[value].sizes for run in runs}
    if None not in shapes:
        return Severity.ERROR if len(shapes) > 1 else None
    by_data = any(isinstance(each, Value) for each in symbols.origins(runs[0][value].shape or ()))
    return Severity.ERROR if by_data else Severity.WARNING


def _as_image(node: Node, patch: Patch) -> Expr:
    x, weights = (patch.expr(node.input(slot)) for slot in (0, 1))
    names = filter(node.attr, ("dilations", "kernel_shape", "strides"))
    lifted = {name: [1, *node.attr(name)] for name in names}
    if pads := node.attr("pads"):
        lifted["pads"] = [0, pads[0], 0, pads[1]]
    stored = node.input(1).constant if not patch.is_rehearsal else None
    kernel = weights.unsqueeze(2) if stored is None else stored[:, :, None]
    [image] = patch.copy(node, {0: x.unsqueeze(2), 1: kernel}, None, **lifted)
    return image.squeeze(2)
