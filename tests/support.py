"""Helpers for tests. They run models on their own, so as not to trust onnxdoc's verification."""

import importlib.util
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnx.reference import ReferenceEvaluator

import onnxdoc
from onnxdoc.kit import Example
from onnxdoc.protos import all_nodes, real_inputs

ROOT = Path(__file__).parent.parent
MODELS = ROOT / "models"
FIXTURES = ROOT / "tests" / "fixtures"

HAS_RTX = importlib.util.find_spec("tensorrt_rtx") is not None
# Python 3.10 gets no later one, and it computes a few operators wrongly.
OLD_ONNXRUNTIME = ort.__version__.startswith("1.23.")
needs_rtx = pytest.mark.skipif(not HAS_RTX, reason="TensorRT-RTX is not installed")


def parse(text, opset=17):
    return Example(text, opset=opset).model()


def run(model, feeds):
    options = ort.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    return ort.InferenceSession(source, options, ["CPUExecutionProvider"]).run(None, feeds)


def run_anyhow(model, feeds):
    """For a model that onnxruntime has no code for."""
    try:
        return run(model, feeds)
    except Exception:
        return ReferenceEvaluator(model).run(None, feeds)


def random_feeds(model, shapes=None, seed=99):
    """Dynamic axes that `shapes` leaves out get sizes that onnxdoc's own samples do not use."""
    random, sizes, feeds = np.random.default_rng(seed), {}, {}
    for value in real_inputs(model.graph):
        kind = value.type.tensor_type
        shape = (shapes or {}).get(value.name) or [
            dim.dim_value or sizes.setdefault(dim.dim_param or axis, 4 + 5 * axis)
            for axis, dim in enumerate(kind.shape.dim)
        ]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type)
        if dtype.kind == "f":
            contents = random.standard_normal(shape)
        else:
            contents = random.integers(0, {"b": 2, "u": 256}.get(dtype.kind, 3), shape)
        feeds[value.name] = np.asarray(contents).astype(dtype)
    return feeds


def assert_close(expected, actual):
    assert len(expected) == len(actual)
    for wanted, got in zip(expected, actual, strict=True):
        assert (wanted.shape, wanted.dtype) == (got.shape, got.dtype)
        tolerance = {"float16": 5e-3, "float32": 2e-5}.get(wanted.dtype.name, 0)
        scale = float(np.abs(wanted.astype(float)).max(initial=0))
        np.testing.assert_allclose(got.astype(float), wanted, rtol=0, atol=tolerance * scale)


def assert_same_results(original, fixed, shapes=None):
    feeds = random_feeds(original, shapes)
    assert_close(run(original, feeds), run(fixed, feeds))


def fix(model, target="rtx", build=False, **options):
    """Fix a model, insisting that nothing was rolled back and that no rule crashed."""
    result = onnxdoc.fix(model, target=target, build=build, **options)
    assert not result.rolled_back, result.rolled_back[0].no_fix
    assert "rule-crashed" not in rule_ids(result.findings)
    return result


def rule_ids(findings):
    return [finding.rule for finding in findings]


def ops(model):
    return [node.op_type for node in all_nodes(model.graph)]


def shape_of(value):
    return [dim.dim_param or dim.dim_value for dim in value.type.tensor_type.shape.dim]


def parsed_by_rtx(model):
    """The network, with the objects that must outlive it."""
    import tensorrt_rtx as trt

    logger = trt.Logger(trt.Logger.ERROR)
    builder = trt.Builder(logger)
    network = builder.create_network(0)
    parser = trt.OnnxParser(network, logger)
    assert parser.parse(model.SerializeToString())
    return network, parser, builder, logger


def layers_of(parsed, kind, interface):
    import tensorrt_rtx as trt

    layers = [layer for layer in parsed[0] if layer.type.name == kind]
    for layer in layers:
        layer.__class__ = getattr(trt, interface)
    return layers
