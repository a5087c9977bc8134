"""Scatters that reduce, and bags of rows, in memory that is linear in the rows."""

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

import onnxdoc
from support import FIXTURES, examples, fix, needs_rtx, parse, rule_ids, run

FOLDER = FIXTURES / "language"
SCATTERS = [
    "wide = Unsqueeze(at, one) shape = Shape(rows) each = Expand(wide, shape) "
    "y = ScatterElements<%s>(x, each, rows)",
    "wide = Unsqueeze(at, one) back = Sub(zero, wide) each = Concat<axis=1>(wide, back, wide) "
    "y = ScatterElements<%s>(x, each, rows)",
    "wide = Unsqueeze(at, one) y = ScatterND<%s>(x, wide, rows)",
]


def scatter(form, reduction, dtype="float"):
    inputs = f"{dtype}[N,3] x, int64[E] at, {dtype}[E,3] rows"
    body = form % f'reduction="{reduction}"'
    return parse(f"g ({inputs}) => (y) <int64[1] one = {{1}}, int64 zero = {{0}}> {{ {body} }}", 18)


@examples(20)
@given(
    st.sampled_from(SCATTERS),
    st.sampled_from(["add", "mul", "max", "min"]),
    st.sampled_from(["float", "int32"]),
    st.sampled_from(["rtx", "jetpack-5"]),
)
def test_a_sorted_scatter_gives_the_originals_result(form, reduction, dtype, target):
    original, random = scatter(form, reduction, dtype), np.random.default_rng(0)
    fixed = fix(original, target).model
    for count, edges in ((1, 1), (1, 9), (8, 0), (8, 3), (5, 33), (16, 16)):
        x, rows = (random.normal(0, 2, (n, 3)).astype(dtype[0]) for n in (count, edges))
        rows[:1, :1] = np.inf if dtype == "float" and reduction != "mul" else 2
        feeds = {"x": x, "at": random.integers(1 - count, count, edges), "rows": rows}
        np.testing.assert_allclose(run(fixed, feeds), run(original, feeds), 1e-4, 1e-4)


@needs_rtx
def test_a_graph_network_scales_to_its_largest_graph():
    result = fix(FOLDER / "gat.onnx", dims="nodes=1:50:19717,edges=1:200:88648", build=True)
    assert result.evidence.build.status == "passed"
    assert not result.findings
    largest = max(each.values["largest_tensor_bytes"] for each in result.applied)
    assert largest <= 88648 * 64 * 8  # an INT64 for each channel of each edge


def test_a_rewrite_that_does_not_scale_says_what_it_takes():
    result = fix(scatter(SCATTERS[2], "add"), "trt-8.0", dims="N=1:50:20000,E=1:200:90000")
    [warning] = [each for each in result.findings if each.rule == "costly-rewrite"]
    assert "6,866 MiB at the profile's maximum" in warning.message
    assert "6,866 MiB" in result.applied[0].fix.cost
    assert "costly-rewrite" not in rule_ids(
        fix(scatter(SCATTERS[2], "add"), "trt-8.0", dims="N=50,E=200").findings
    )


@needs_rtx
@pytest.mark.parametrize("name", sorted(path.name for path in FOLDER.glob("bags-*.onnx")))
def test_an_embedding_bag_builds_and_takes_empty_bags(name):
    original = onnx.load(FOLDER / name)
    assert "loop-over-windows" in rule_ids(onnxdoc.check(original, target="rtx").errors)
    result = fix(original, dims="n=1:20:4000,batch=1:4:64", build=True)
    assert result.evidence.parity.status == result.evidence.build.status == "passed"
    assert fix(original, "jetpack-6").ok
    for offsets in ([0], [0, 0, 3, 3, 20, 37], [0, 36]):
        feeds = {
            "indices": np.random.default_rng(0).integers(0, 96, 37),
            "offsets": np.int64(offsets),
        }
        np.testing.assert_allclose(run(result.model, feeds), run(original, feeds), 1e-4, 1e-5)
