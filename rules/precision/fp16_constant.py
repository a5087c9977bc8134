from collections.abc import Iterator

from onnx import numpy_helper

from onnxdoc.kit import (
    Context,
    Example,
    Findings,
    Fix,
    Index,
    Node,
    Rule,
    Value,
    fp16,
    inputs,
    operators,
)

from ._risk import HELP, OPTIONS, reach, runs_in_half

# Below this FP16 has three bits left, and below 3e-8 none.
_VANISHING = 2.0**-21
_LARGEST_TABLE = 1 << 22
_SMALL_TENSOR = 1024
_STAYS_HUGE = operators.names("Add Sub Sum Where Min Max Neg Cast Trilu Pad ScatterND")
_STAYS_TINY = operators.names("Add Max Clip Where Sqrt Reciprocal Pow Cast")


class Fp16Constant(Rule):
    """A constant lies outside the range of FP16: an attention mask, or an epsilon that vanishes.

    A mask of -1e12 becomes minus infinity, and Softmax then gives NaN for a row that is all masked.
    Even -65504 overflows once a negative score is added. An epsilon of 1e-12 becomes zero, and no
    longer guards its division. The nodes that carry such a value stay in FP32. A huge bound of a
    Clip or a comparison is harmless. `check` does not read large weights; `fix` measures those too.
    """

    id = "fp16-constant"
    source = "github.com/NVIDIA/TensorRT issue 2466; the builder's own warning"
    serves = ("fp16",)

    def check_model(self, model: Index, context: Context) -> Findings:
        is_half = runs_in_half(model, context)
        for value, peak in _constants(model, only_half=context.precision != "fp16"):
            if peak > fp16.LARGEST / 2:
                nodes = _carriers_of_huge(value)
                if peak <= fp16.LARGEST and not any(n.op in ("Add", "Sub") for n in nodes):
                    continue
                fate = "overflows" if peak > fp16.LARGEST else "leaves no room for a sum in"
            elif 0 < peak < _VANISHING:
                nodes, fate = _carriers_of_tiny(value), "vanishes in"
            else:
                continue
            if any(map(is_half, nodes)):
                filler = [n for n in [value.producer] if n and n.op == "ConstantOfShape"]
                yield self.warning(
                    [*filler, *nodes],
                    f"A constant of magnitude {peak:.3g} {fate} FP16.",
                    HELP,
                    Fix.in_precision("fp32", f"keep in FP32 what carries the constant {peak:.3g}"),
                    constant=value.name,
                    magnitude=peak,
                )

    flagged = (
        Example(
            """
            masked (float[4,8] q, float[4,8] hidden) => (y) <float[8,8] k, float low = {-1e12}> {
                scores = MatMul(q, k)
                mask = Mul(hidden, low)
                masked = Add(scores, mask)
                y = Softmax(masked)
            }""",
            options=OPTIONS,
        ),
        Example(
            """
            guarded (float[4,8] x) => (y) <float[8,8] w, float eps = {1e-12}> {
                h = MatMul(x, w)
                size = Abs(x)
                safe = Add(size, eps)
                y = Div(h, safe)
            }""",
            options=OPTIONS,
        ),
    )
    near_misses = (
        Example(flagged[0].text.replace("-1e12", "-10000"), options=OPTIONS),
        Example(
            "bound (float[4] x) => (y) <float low = {0}, float high = {3e38}> "
            "{ y = Clip(x, low, high) }",
            options=OPTIONS,
        ),
    )


def _constants(model: Index, only_half: bool) -> Iterator[tuple[Value, float]]:
    kinds = (fp16.HALF,) if only_half else (fp16.HALF, fp16.SINGLE)
    for value in model.values():
        if value.is_literal and value.dtype in kinds and not _is_weight(value):
            contents = value.constant
            assert contents is not None
            yield value, fp16.peak(contents)
    for node in model.nodes_of("ConstantOfShape"):
        if (fill := node.attr("value")) and node.output.dtype in kinds:
            yield node.output, fp16.peak(numpy_helper.to_array(fill))


def _is_weight(value: Value) -> bool:
    size = value.size or 0
    is_learnt = any(
        user.op in operators.WEIGHTED or user.op == "Gather" for user in value.consumers
    )
    return size > (_SMALL_TENSOR if is_learnt else _LARGEST_TABLE)


def _carriers_of_huge(start: Value) -> list[Node]:
    def is_bound(node: Node, slot: int) -> bool:
        return node.op in operators.BOUNDING and node.inputs[slot] is start

    def passes(node: Node, slot: int) -> bool:
        scales = node.op == "Mul" or (node.op, slot) == ("Div", 0)
        stays = scales or node.op in _STAYS_HUGE or operators.is_data_slot(node.op, slot)
        return stays and not is_bound(node, slot)

    carriers = (node for node, slot in inputs.downstream(start, passes) if not is_bound(node, slot))
    return list(filter(fp16.has_both_forms, dict.fromkeys(carriers)))


def _carriers_of_tiny(start: Value) -> list[Node]:
    """Only as a guard or a factor does it matter: a tiny bias changes nothing."""
    nodes = reach(
        start, lambda node, slot: node.op in _STAYS_TINY or operators.is_data_slot(node.op, slot)
    )
    guards = any(node.op in ("Div", "Log", "Reciprocal", "Pow") for node in nodes)
    is_factor = any(node.op in ("Mul", "Div") for node in start.consumers)
    return nodes if start.size == 1 and (guards or is_factor) else []
