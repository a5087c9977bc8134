import math

from onnxdoc.kit import (
    Context,
    Example,
    Findings,
    Index,
    Rule,
    Severity,
    Versions,
    dims_text,
    inputs,
    static,
)

_MAX_RANK = 8
_MAX_VOLUME = 2**31 - 1
_MAX_DEPTH = 24


class RankLimit(Rule):
    """A tensor has more than 8 axes."""

    id = "rank-limit"
    source = "NvInferRuntimeBase.h (Dims::MAX_DIMS); real TensorRT-RTX builds"

    def check_model(self, model: Index, context: Context) -> Findings:
        if deep := [v for v in model.values() if (v.rank or 0) > _MAX_RANK and v.graph.is_parsed]:
            yield self.error(
                deep,
                f"A tensor has {deep[0].rank} axes, and TensorRT allows {_MAX_RANK}.",
                "Merge neighbouring axes at export.",
                "no rule merges axes",
                rank=deep[0].rank,
            )

    flagged = (Example("nine (float[1,1,1,1,1,1,1,1,2] x) => (y) { y = Relu(x) }"),)
    near_misses = (Example("eight (float[1,1,1,1,1,1,1,2] x) => (y) { y = Relu(x) }"),)


class VolumeLimit(Rule):
    """A tensor has more than 2^31 - 1 elements, at the profile's largest shapes.

    It is usually an inner one, such as an attention matrix, so the input's size does not show
    it. NVIDIA is said to have relaxed the limit for most layers in 10.10, so it is then a warning.
    """

    id = "volume-limit"
    versions = Versions(rtx=False)
    source = "github.com/NVIDIA/TensorRT/issues/3033 and 4123"

    def check_model(self, model: Index, context: Context) -> Findings:
        shapes = {value: static(value.shape) for value in model.graph.values.values()}
        if any(value.name in context.profile for value in inputs.dynamic_inputs(model)):
            largest = {name: sizes.max for name, sizes in context.profile.items()}
            facts = model.propagated(largest).facts
            shapes |= {value: facts[value].sizes for value in shapes.keys() & facts.keys()}
        if huge := {v: s for v, s in shapes.items() if s and math.prod(s) > _MAX_VOLUME}:
            first = max(huge, key=lambda value: math.prod(huge[value]))
            sure = context.target in Versions(before="10.10")
            yield self.finding(
                Severity.ERROR if sure else Severity.WARNING,
                [*filter(None, [first.producer]), first],
                f"'{first.name}' reaches {dims_text(huge[first])}, over the limit of 2^31 - 1 elements"
                f"{'' if sure else ' that some layers may still have (inferred)'}.",
                "Lower the largest shapes, or tile the input.",
                "the sizes have to change",
                shape=huge[first],
                elements=math.prod(huge[first]),
            )

    flagged = (
        Example(
            "attention (float[N,4] x) => (y) "
            "{ t = Transpose(x) scores = MatMul(x, t) y = MatMul(scores, x) }",
            target="trt-8.6",
            options={"shapes": "x:8x4", "max_shapes": "x:50000x4"},
        ),
    )
    near_misses = (Example(flagged[0].text, target="trt-8.6", options={"shapes": "x:40000x4"}),)


def _nested(depth: int) -> Example:
    body = "r0 = Relu(x)"
    for level in range(1, depth + 1):
        inner = f"(float[2] r{level - 1}) {{ {body} }}"
        other = f"(float[2] n{level}) {{ n{level} = Neg(x) }}"
        body = f"r{level} = If(c) <then_branch = a () => {inner}, else_branch = b () => {other}>"
    return Example(f"nested (float[2] x, bool c) => (float[2] r{depth}) {{ {body} }}", "trt-10.1")


class NestingLimit(Rule):
    """Subgraphs nest more than 24 deep."""

    id = "nesting-limit"
    versions = Versions("10.1")
    source = "onnx-tensorrt, ModelImporter.cpp, 10.1 and 10.16"

    def check_model(self, model: Index, context: Context) -> Findings:
        for graph in model.graphs:
            if graph.owner and len(list(graph.lineage())) == _MAX_DEPTH + 2:
                yield self.error(
                    graph.owner,
                    f"Subgraphs nest more than {_MAX_DEPTH} deep.",
                    "Flatten the control flow at export.",
                    "no rule flattens control flow",
                )
                return

    flagged = (_nested(_MAX_DEPTH + 1),)
    near_misses = (_nested(2),)
