from onnxdoc.kit import (
    Context,
    Example,
    Findings,
    Index,
    Rule,
    Value,
    Versions,
    inputs,
    lowering_fix,
    symbols,
)

_FRAMES = """
    frames (float[1,4] x, float[8] lengths) => (y) <int64 first = {0}, int64 last = {-1}, int64 step = {1},
        int64[2] axes = {1, 2}, float[1,16,4] w, float[1,16,4] r, float[4] scales = {2, 1, 1, 1}> {
        each = Softplus(lengths)
        whole = Cast<to=7>(each)
        ends = CumSum(whole, first)
        count = Gather(ends, last)
        frames = Range(first, count, step)
        places = Cast<to=1>(frames)
        column = Unsqueeze(places, axes)
        spread = Mul(x, column)
        states = %s
        y = Resize<mode="nearest">(states, , scales)
    }"""


class ResizeAfterRecurrence(Rule):
    """A Resize follows a recurrent layer whose number of steps is computed from data, as in Kokoro.

    The builder stops with "Resize shape dims should be non-negative" or "insert_point is not in
    bb". The fix gathers in place of the Resize.
    """

    id = "resize-after-recurrence"
    versions = Versions.RTX
    source = "real builds"

    def check_model(self, model: Index, context: Context) -> Findings:
        layers = model.nodes_of("LSTM", "GRU", "RNN") if model.nodes_of("Resize") else ()
        results = [v for node in layers if _has_computed_size(node.input()) for v in node.results]
        later = {node: None for v in results for node, _ in inputs.downstream(v, lambda *_: True)}
        for node in later:
            if node.op == "Resize" and _has_computed_size(node.input()):
                yield self.error(
                    node,
                    f"{context.target.title} fails on a Resize after a recurrent layer of computed length.",
                    "Repeat or gather the elements instead.",
                    lowering_fix(node, context.target),
                )

    flagged = (Example(_FRAMES % "LSTM<hidden_size=4>(spread, w, r)"),)
    near_misses = (Example(_FRAMES % "Unsqueeze(spread, step)"),)


def _has_computed_size(value: Value) -> bool:
    shape = Index.of(value).propagated()[value].shape
    return any(isinstance(each, Value) for each in symbols.origins(shape or ()))
