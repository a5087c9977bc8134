from functools import partial

from onnxdoc.kit import (
    CannotFixError,
    Context,
    Example,
    Findings,
    Fix,
    Index,
    Node,
    Patch,
    Rule,
    listing,
    rehearsed,
)

from .._shared.conditions import passed_on
from .._shared.operator_kinds import READERS
from ._sequences import Unpacking, families


class SequenceOperators(Rule):
    """The graph uses sequences, which no TensorRT has.

    They come from Python lists in scripted code, and from `split`, `chunk` and `unbind`. The fix
    keeps the elements as tensors, and turns a Loop that appends to a list into one with a scan
    output.
    """

    id = "sequence-operators"
    source = "the operator tables of onnx-tensorrt; real TensorRT-RTX builds"

    def check_model(self, model: Index, context: Context) -> Findings:
        for nodes in families(model):
            fix = Fix.exact(
                "keep the elements as tensors and scan outputs", partial(_unpack, nodes)
            )
            used = listing(sorted({node.op for node in nodes}))
            message = f"{context.target.title} has no sequences ({used})."
            advice = "Write into a tensor of the final size in place of a list."
            yield self.error(nodes, message, advice, rehearsed(fix, nodes[0], context.target))

    flagged = (
        Example("""
            unbind (float[N,3] x) => (y) <int64 last = {-1}> {
                columns = SplitToSequence<axis=1, keepdims=0>(x)
                column = SequenceAt(columns, last)
                y = Relu(column)
            }"""),
        Example("""
            list_append (float[T,2] x) => (float[?,2] y) <bool go = {1}, int64 first = {0}> {
                empty = SequenceEmpty()
                shape = Shape(x)
                n = Gather(shape, first)
                list = Loop(n, go, empty) <body = step (int64 i, bool c, seq(float) so_far)
                    => (bool more, seq(float) longer) {
                    more = Identity(c)
                    row = Gather(x, i)
                    longer = SequenceInsert(so_far, row)
                }>
                y = ConcatFromSequence<axis=0, new_axis=1>(list)
            }"""),
    )
    near_misses = (Example("split (float[4] x) => (a, b) { a, b = Split(x) }"),)


def _unpack(nodes: list[Node], patch: Patch) -> None:
    # A body's reads of the list that it carries are mended with its Loop.
    readers = [node for node in nodes if node.op in READERS and not _reads_carried(node)]
    if not readers:
        raise CannotFixError("the sequence is returned as it is; see the rule sequence-interface")
    unpacking = Unpacking(patch)
    for node in readers:
        unpacking.replace_reader(node)


def _reads_carried(node: Node) -> bool:
    source = passed_on(node.input())
    return source.graph.owner is not None and source.producer is None
