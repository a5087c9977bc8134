"""Random graphs: some that once went wrong, cut down, and a short run of new ones."""

import numpy as np
import onnx
import pytest

import onnxdoc
from benchmarks.random_graphs.generator import OPERATORS, generate
from benchmarks.random_graphs.judge import judge
from onnxdoc.kit.testing import assert_close
from support import FIXTURES, fix, needs_rtx, run

FOLDER = FIXTURES / "random"
SOUND = ["castlike-from-uint8", "castlike-to-int8"]
FOR_JETPACK_4 = [
    "fp16-dequantize-opset-down",
    "mvn-over-two-values",
    "pad-crops-whole-axis",
    "scatter-elements-bool",
]


@needs_rtx
@pytest.mark.parametrize("name", sorted({path.stem for path in FOLDER.iterdir()} - {*SOUND}))
def test_a_case_is_found_by_a_rule_and_rescued(name):
    model, feeds = onnx.load(FOLDER / f"{name}.onnx"), dict(np.load(FOLDER / f"{name}.npz"))
    target = "jetpack-4.6" if name in FOR_JETPACK_4 else "rtx"
    result = fix(model, target, build=True, inputs=feeds)
    assert result.ok and result.applied and result.evidence.build.status == "passed"
    assert_close(run(model, feeds), run(result.model, feeds))


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_case_gets_no_error(name):
    assert onnxdoc.check(FOLDER / f"{name}.onnx", target="rtx").ok


def test_the_generator_is_seeded_and_broad():
    assert generate(3).model == generate(3).model != generate(4).model
    assert len(OPERATORS) >= 120


@needs_rtx
@pytest.mark.parametrize(
    "seed", [0, 1, 2, 3, 4, 5, 41, 55, 101, 137, 361, 388, 200065, 200606, 300369]
)
def test_a_random_graph_is_judged_as_the_builder_does_and_ends_sound(seed):
    outcome = judge(generate(seed))
    assert outcome.verdict == "agrees", outcome.detail
    assert outcome.repair in ("untouched", "kept", "rescued"), outcome.detail
