import math

from onnxdoc.kit import Context, Example, Findings, Node, Rule, Shape, dims_text, operators


class ShapeMismatch(Rule):
    """Fixed sizes that cannot go together in a broadcast, MatMul, Concat or Reshape.

    The model is invalid, usually because an input's shape was edited after the export.
    """

    id = "shape-mismatch"
    source = "the ONNX operator specifications; real builds with TensorRT-RTX 1.7"
    ops = operators.BROADCASTING | {"Concat", "MatMul", "Reshape"}

    def check(self, node: Node, context: Context) -> Findings:
        # A branch may hold shapes that only another input size would send its way.
        if node.graph.owner or node.graph.index.opset < 7:
            return
        shapes = [value.shape for value in node.inputs if value and value.shape is not None]
        if len(shapes) == len(node.inputs) > 1 and (fault := _fault(node, shapes)):
            yield self.error(
                node,
                f"{node.op} cannot {fault}.",
                "Export the model again at the size that you need.",
                "only the model's author knows which size is right",
                invalid=True,
                shapes=shapes,
            )

    flagged = (
        Example("""
            edited_input (float[1,8,8,1] x, float[1,6,6,1] other) => (float[1,8,8,1] y) {
                y = Add(x, other)
            }"""),
        Example("""
            frozen_size (float[2,3,4] x) => (float[1,12] y) <int64[2] shape = {1,12}> {
                y = Reshape(x, shape)
            }"""),
        Example("""
            ranks (float[6] x) => (float[7] y) {
                top = ReduceMax<keepdims=0>(x)
                y = Concat<axis=0>(x, top)
            }"""),
    )
    near_misses = (
        Example(
            "broadcast (float[N,1,4] x, float[3,1] other) => (float[N,3,4] y) { y = Add(x, other) }"
        ),
    )


def _fixed(*dims: object) -> set[int]:
    return {dim for dim in dims if isinstance(dim, int)}


def _fault(node: Node, shapes: list[Shape]) -> str | None:
    if node.op == "Reshape":
        size, target = node.input().size, node.param("shape", 1)
        if size and target and 0 not in target:
            known = abs(math.prod(target))
            if size % known if -1 in target else size != known:
                return f"turn {dims_text(shapes[0])} into {dims_text(target)}"
        return None
    if node.op == "MatMul":
        clash = all(shapes) and len(_fixed(shapes[0][-1], shapes[1][-2:][0])) > 1
    elif node.op == "Concat":
        # Exporters join with empty tensors of any shape, and runtimes let that pass.
        full = [shape for shape in shapes if 0 not in shape]
        if len(set(map(len, full))) > 1:
            return f"join tensors of different rank, {' and '.join(map(dims_text, full))}; Unsqueeze the smaller"
        joined = node.attr("axis", 1) % max(len(shapes[0]), 1)
        axes = enumerate(zip(*full, strict=False))
        clash = any(len(_fixed(*dims)) > 1 for axis, dims in axes if axis != joined)
    else:
        if all(shape == shapes[0][len(shapes[0]) - len(shape) :] for shape in shapes):
            return None
        rank = max(map(len, shapes))
        aligned = [(1,) * (rank - len(shape)) + shape for shape in shapes]
        clash = any(len(_fixed(*dims) - {1}) > 1 for dims in zip(*aligned, strict=True))
    return f"combine {' and '.join(map(dims_text, shapes))}" if clash else None
