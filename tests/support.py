"""Helpers for tests. They run models on their own, so as not to trust onnxdoc's verification."""

import importlib.util
import os
from pathlib import Path

import onnxruntime as ort
import pytest
from hypothesis import settings

import onnxdoc
from onnxdoc.kit import Example
from onnxdoc.kit.testing import assert_close, random_feeds, run
from onnxdoc.protos import all_nodes

ROOT = Path(__file__).parent.parent
MODELS = ROOT / "models"
FIXTURES = ROOT / "tests" / "fixtures"

HAS_RTX = importlib.util.find_spec("tensorrt_rtx") is not None
# Python 3.10 gets no later one, and it computes a few operators wrongly.
OLD_ONNXRUNTIME = ort.__version__.startswith("1.23.")
needs_rtx = pytest.mark.skipif(not HAS_RTX, reason="TensorRT-RTX is not installed")


def parse(text, opset=17):
    return Example(text, opset=opset).model()


def run_anyhow(model, feeds):
    """For a model that onnxruntime has no code for."""
    return run(model, feeds, anyhow=True)


def assert_same_results(original, fixed, shapes=None):
    feeds = random_feeds(original, shapes)
    assert_close(run(original, feeds), run(fixed, feeds))


def fix(model, target="rtx", build=False, **options):
    """Fix a model by the rules alone, insisting that nothing was rolled back and that none crashed."""
    result = onnxdoc.fix(model, target=target, build=build, trial_budget=0, **options)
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


def examples(count):
    """How many examples a property test draws. `benchmarks/sweeps` multiplies that."""
    return settings(max_examples=count * int(os.environ.get("EXAMPLES_FACTOR", "1")))
