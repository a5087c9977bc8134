"""A size that is not known is never taken for a static one."""

import pytest

import onnxdoc
from onnxdoc.analysis.index import Index
from onnxdoc.files.reader import read_model
from onnxdoc.kit import Answer, is_dynamic
from support import assert_same_results, fix, needs_rtx, parse, rule_ids

RESIZERS = [
    "Concat<axis=0>(x, x)",
    "Tile(x, twice)",
    "Pad(x, pads)",
    "Resize(x, , scales)",
    "Slice(x, twice, ends)",
]
GRAPH = """g (float[%s,3] x) => (y) <int64[2] twice = {2,1}, int64[4] pads = {1,0,1,0},
    int64[2] ends = {99,99}, float[2] scales = {1.5,1}> { wide = %s  y = EyeLike(wide) }"""


@needs_rtx
@pytest.mark.parametrize("resizer", RESIZERS)
def test_a_size_computed_from_a_dynamic_one_is_dynamic(resizer):
    model = parse(GRAPH % ("N", resizer))
    assert onnxdoc.check(model, target="rtx").errors
    result = fix(model, build=True, min_shapes="x:3x3", max_shapes="x:9x3")
    assert result.evidence.build.status == "passed"
    assert_same_results(model, result.model)
    assert rule_ids(onnxdoc.check(parse(GRAPH % (4, resizer)), target="rtx").errors) == []


def test_known_dynamic_and_unknown_sizes_are_told_apart():
    model = parse("""g (float[N,3] x) => (float[?,?] z) {
        twice = Concat<axis=0>(x, x)  y = house.Unknown(twice)  z = Relu(y) }""")
    values = Index(read_model(model)).graph.values
    assert values["twice"].shape[1] == 3
    assert [is_dynamic(values["twice"], axis) for axis in (0, 1)] == [Answer.YES, Answer.NO]
    assert (values["y"].shape, is_dynamic(values["y"])) == (None, Answer.MAYBE)
