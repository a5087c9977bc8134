from onnxdoc.kit import Context, Example, Findings, Index, Rule, listing, operators


class MalformedNode(Rule):
    """A node lacks a required input or attribute, or has a mode that its operator does not define.

    This comes from editing a graph by hand, or from changing the opset number without
    converting the nodes.
    """

    id = "malformed-node"
    source = "the ONNX operator specifications"

    def check_model(self, model: Index, context: Context) -> Findings:
        for op, nodes in model.by_op.items():
            inputs = operators.required_inputs(op, model.opset)
            schema = operators.schema_of(op, model.opset)
            formals = schema.attributes if schema else {}
            attributes = [name for name, formal in formals.items() if formal.required]
            has_choices = op.rpartition(".")[2] in operators.WITH_CHOICES
            for node in nodes:
                if (
                    not (attributes or has_choices)
                    and len(node.inputs) > max(inputs, default=-1)
                    and all(node.inputs)
                ):
                    continue
                missing = [
                    f"input '{n}'" for slot, n in inputs.items() if not node.optional_input(slot)
                ]
                missing += [f"attribute '{n}'" for n in attributes if node.attr(n) is None]
                if missing:
                    message = (
                        f"{op} lacks its {listing(missing)}, which opset {model.opset} requires."
                    )
                    reason = "what is missing cannot be guessed"
                    yield self.error(node, message, "Export the model again.", reason, invalid=True)
                for name, allowed in operators.undefined_choices(node.proto).items():
                    message = f"{op} has {name}={node.attr(name)!r}, which ONNX does not define."
                    advice = f"The values are {listing(allowed, limit=12)}."
                    reason = "what was meant cannot be guessed"
                    yield self.error(node, message, advice, reason, invalid=True, attribute=name)

    flagged = (
        Example("no_weights (float[1,3,4,4] x) => (float[1,3,4,4] y) { y = Conv(x) }"),
        Example('g (float[4] x) => (y) <int64[2] n = {1,1}> { y = Pad<mode="mirror">(x, n) }'),
    )
    near_misses = (Example("optional_bounds (float[4] x) => (float[4] y) { y = Clip(x) }"),)
