from functools import cache
from typing import NamedTuple

from onnx.defs import OpSchema

from onnxdoc.kit import Context, Example, Findings, Index, Rule, listing, operators


class MalformedNode(Rule):
    """A node lacks an input or an attribute that its operator requires.

    This comes from editing a graph by hand, or from changing the opset number without
    converting the nodes.
    """

    id = "malformed-node"
    source = "the ONNX operator specifications"

    def check_model(self, model: Index, context: Context) -> Findings:
        for op, nodes in model.by_op.items():
            required = _requirements(op, model.opset)
            for node in nodes:
                missing = [
                    f"input '{name}'"
                    for slot, name in required.inputs
                    if not node.optional_input(slot)
                ]
                missing += [f"attribute '{n}'" for n in required.attributes if node.attr(n) is None]
                if missing:
                    yield self.error(
                        node,
                        f"{op} lacks its {listing(missing)}, which opset {model.opset} requires.",
                        "Export the model again.",
                        "what is missing cannot be guessed",
                        invalid=True,
                    )

    flagged = (Example("no_weights (float[1,3,4,4] x) => (float[1,3,4,4] y) { y = Conv(x) }"),)
    near_misses = (Example("optional_bounds (float[4] x) => (float[4] y) { y = Clip(x) }"),)


class _Requirements(NamedTuple):
    inputs: list[tuple[int, str]]
    attributes: list[str]


@cache
def _requirements(op: str, opset: int) -> _Requirements:
    schema = operators.schema_of(op, opset)
    if schema is None:
        return _Requirements([], [])
    single = OpSchema.FormalParameterOption.Single
    return _Requirements(
        [(slot, each.name) for slot, each in enumerate(schema.inputs) if each.option == single],
        [name for name, attribute in schema.attributes.items() if attribute.required],
    )
