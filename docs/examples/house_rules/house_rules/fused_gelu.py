from functools import partial

from onnxdoc.kit import Context, Example, Findings, Fix, Node, Patch, Rule, Versions

_GELU = """
    gelu (float[N,4] x) => (y) <float root = {%s}, float one = {1}, float half = {0.5}> {
        scaled = Div(x, root)
        erf = Erf(scaled)
        gate = Add(erf, one)
        product = Mul(x, gate)
        y = Mul(product, half)
    }"""


class SpelledOutGelu(Rule):
    """A GELU is written as five nodes. The fix is one node of the domain com.microsoft."""

    id = "spelled-out-gelu"
    versions = Versions("10.0")
    source = "our style guide"
    ops = ("Erf",)

    def check(self, node: Node, context: Context) -> Findings:
        first, rest = node.input().producer, [node]
        while len(rest) < 4 and len(rest[-1].output.consumers) == 1:
            rest += rest[-1].output.consumers
        if first is None or [each.op for each in (first, *rest)] != [
            "Div",
            "Erf",
            "Add",
            "Mul",
            "Mul",
        ]:
            return
        _, add, product, last = rest
        constants = _is(first, 2**0.5) and _is(add, 1) and _is(last, 0.5)
        if constants and set(product.inputs) == {first.input(), add.output}:
            fix = Fix.exact("use one Gelu", partial(_fuse, first, last))
            yield self.warning([first, last], "A GELU is spelled out.", "Use one node.", fix)

    flagged = (Example(_GELU % "1.4142135"),)
    near_misses = (Example(_GELU % "2"),)


def _is(node: Node, number: float) -> bool:
    constant = node.input(1).constant
    return constant is not None and constant.ndim == 0 and abs(float(constant) - number) < 1e-6


def _fuse(first: Node, last: Node, patch: Patch) -> None:
    patch.replace(last.output, patch.expr(first.input()).op("com.microsoft.Gelu"))
