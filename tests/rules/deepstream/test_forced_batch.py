"""nvinfer frees the batch after parsing. The real parser and builder judge what that does."""

import pytest

import onnxdoc
from support import needs_rtx, parse, parsed_by_rtx, rule_ids

CONSTANTS = "<int64[2] keep = {0,-1}, int64[2] one = {1,-1}, int64[2] axes = {2,3}>"


def serves_four(model):
    import tensorrt_rtx as trt

    network, _, builder, _ = parsed = parsed_by_rtx(model)
    network.get_input(0).shape = (-1, 3, 8, 8)
    if network.get_output(0).shape[0] != -1:
        return False
    config, profile = builder.create_builder_config(), builder.create_optimization_profile()
    profile.set_shape("x", (1, 3, 8, 8), (4, 3, 8, 8), (4, 3, 8, 8))
    config.add_optimization_profile(profile)
    return isinstance(builder.build_serialized_network(parsed[0], config), trt.IHostMemory)


@needs_rtx
@pytest.mark.parametrize(
    "body",
    [
        "y = Relu(x)",
        "y = Reshape(x, keep)",
        "y = Reshape(x, one)",
        "y = Flatten(x)",
        "y = Softmax<axis=1>(x)",
        "z = Reshape(x, keep)  y = Softmax(z)",
        "y, z = Split<axis=2>(x)",
        "z = GlobalAveragePool(x)  y = Squeeze(z, axes)",
    ],
)
def test_an_error_means_that_the_engine_takes_no_batch(body, tmp_path):
    model = parse(f"net (float[1,3,8,8] x) => (y) {CONSTANTS} {{ {body} }}")
    config = tmp_path / "config.txt"
    config.write_text("[property]\nonnx-file=a.onnx\nnetwork-type=100\nbatch-size=4\n")
    errors = rule_ids(onnxdoc.check(config, served_model=model).errors)
    assert errors == ([] if serves_four(model) else ["nvinfer-batch-size"])
