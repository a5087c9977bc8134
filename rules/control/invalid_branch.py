from functools import partial

from onnxdoc.kit import Context, Example, Findings, Fix, Index, Node, Patch, Rule, Versions, inputs

from .._shared.branches import deciding, enclosing_branches
from .constant_condition import SQUEEZE


class InvalidBranch(Rule):
    """A branch cannot take the shapes that would reach it.

    onnxruntime does not mind while the branch is not taken. TensorRT checks both branches, at
    every corner of the profile. The fix inlines the If where its branch can be proved, and
    otherwise names the input to pin or the size to fix.
    """

    id = "invalid-branch"
    versions = Versions("8.0", inferred="classic")
    source = "real TensorRT-RTX builds"

    def check_model(self, model: Index, context: Context) -> Findings:
        seen = set()
        for corner, sizes in (
            inputs.sizes_to_try(model, context.profile) if model.nodes_of("If") else ()
        ):
            propagation = model.propagated(sizes)
            for node, conflict in propagation.conflicts.items():
                branches = enclosing_branches(node)
                avoidable = (g for g in branches if g.owner and propagation.taken(g.owner) is not g)
                branch = next(avoidable, None)
                if branch is None or branch.owner is None or branch.owner in seen:
                    continue
                seen.add(branch.owner)
                fix = deciding(branch.owner, context)
                if _is_guarded_squeeze(node) and not (isinstance(fix, Fix) and fix.kind == "exact"):
                    fix = Fix.exact(
                        "take the first element in place of the Squeeze", partial(_pick, node)
                    )
                yield self.error(
                    [branch.owner, node],
                    f"TensorRT builds both branches of an If, and {corner}{node.op} in the "
                    f"{branch.role} fails: {conflict}.",
                    "Export only the branch that you need, or decide it with --pin or --static-shapes.",
                    fix,
                    branch=branch.role,
                    shapes=sizes,
                )

    flagged = (
        Example(SQUEEZE % "2,4"),
        Example(SQUEEZE % "N,4", options={"shapes": "x:2x4"}),
        Example(
            """
            two_rates (float[N] x, int64 rate) => (float[?] y) <int64 high = {16000}, float[8] a, float[4] b> {
                is_high = Equal(rate, high)
                y = If(is_high) <
                    then_branch = wide () => (r1) { r1 = Mul(x, a) },
                    else_branch = narrow () => (r2) { r2 = Mul(x, b) }>
            }""",
            options={"shapes": "x:8", "allow_interface_change": True},
        ),
    )
    near_misses = (Example(SQUEEZE % "N,4", options={"shapes": "x:1x4"}),)


def _is_guarded_squeeze(node: Node) -> bool:
    is_alone = len(node.graph.nodes) <= 2
    return node.op == "Squeeze" and is_alone and len(node.param("axes", 1) or ()) == 1


def _pick(node: Node, root: Patch) -> None:
    """The same wherever the Squeeze is valid, and valid at any size."""
    patch = root.inside(node.graph)
    patch.replace(node.output, patch.expr(node.input()).gather(0, node.param("axes", 1)[0]))
