from functools import partial

from onnxdoc.kit import Context, Example, Findings, Fix, Index, Patch, Rule, Versions

_TWO_DOMAINS = """<ir_version: 8, opset_import: ["%s": 13, "other": 1]>
    g (float[3] x) => (float[3] y) { y = Relu(x) }"""


class DefaultDomainName(Rule):
    """ONNX's own domain is imported as 'ai.onnx', beside a second one. Old parsers look only for ''."""

    id = "default-domain-name"
    versions = Versions("8.0", before="8.4")
    source = "onnx-tensorrt, ImporterContext.hpp (getOpsetVersion)"

    def check_model(self, model: Index, context: Context) -> Findings:
        domains = {entry.domain for entry in model.model.proto.opset_import}
        if "ai.onnx" in domains and "" not in domains and len(domains) > 1:
            whole = Fix.exact("import it as ''", partial(Patch.set_opset, opset=model.opset))
            yield self.error(
                (),
                f"{context.target.title} does not find the opset of a model that imports "
                "'ai.onnx' beside another domain.",
                "Import ONNX's own domain under the empty name.",
                Fix.exact(whole.description, partial(Patch.alone, fix=whole)),
            )

    flagged = (Example(_TWO_DOMAINS % "ai.onnx", "trt-8.2"),)
    near_misses = (Example(_TWO_DOMAINS % "", "trt-8.2"),)
