"""The base of this family's rules, and the makings of their examples."""

from collections.abc import Mapping

from onnxdoc.kit import ConfigRule, Example

CORE = "Triton's core, model_config_utils.cc"
BACKEND = "Triton's TensorRT backend, model_state.cc, instance_state.cc and tensorrt_utils.cc"

VECTOR = "net (float[N,4] x) => (y) { y = Relu(x) }"
INDICES = "net (float[N,4] x) => (y) { y = ArgMax<axis=1, keepdims=0>(x) }"
PLAN = 'platform: "tensorrt_plan"'
BATCHED = f"{PLAN}\nmax_batch_size: 8"


class TritonRule(ConfigRule):
    server = "triton"


def example(
    *lines: str,
    model: str = VECTOR,
    target: str = "triton-25.08",
    files: Mapping[str, str | bytes] = {},
    **options: str,
) -> Example:
    return Example(
        model, target, options=options, files={"config.pbtxt": "\n".join(lines), **files}
    )
