import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

import onnxdoc
from support import (
    assert_close,
    assert_same_results,
    examples,
    fix,
    needs_rtx,
    ops,
    parse,
    random_feeds,
    rule_ids,
    run,
    run_anyhow,
)

UINT8_STEPS = [
    "Transpose<perm=[0,2,1]>({x})",
    "Add({x}, k)",
    "Sub(k, {x})",
    "Mul({x}, {x})",
    "Div({x}, k)",
    "Max({x}, k)",
    "Clip({x}, k)",
    "Concat<axis=1>({x}, {x})",
    "Pad({x}, pads, k)",
    "Gather<axis=2>({x}, picks)",
    "Identity({x})",
]


def uint8_chain(steps, constant, result):
    body = "\n".join(f"v{n + 1} = {step.format(x=f'v{n}')}" for n, step in enumerate(steps))
    to = onnx.TensorProto.DataType.Value(result.upper())
    return parse(f"""
        g (uint8[N,3,4] v0) => ({result}[?,?,?] y)
            <uint8 k = {{{constant}}}, int64[6] pads = {{0,1,0,0,0,2}}, int64[2] picks = {{1,0}}> {{
            {body}
            y = Cast<to={to}>(v{len(steps)})
        }}""")


uint8_chains = st.builds(
    uint8_chain,
    st.lists(st.sampled_from(UINT8_STEPS), min_size=1, max_size=4),
    st.integers(1, 255),
    st.sampled_from(["float", "float16", "int64", "uint8", "bool"]),
)


@examples(80)
@given(uint8_chains, st.sampled_from(["rtx", "trt-8.5"]))
def test_uint8_chains_keep_their_results_exactly(original, target):
    result = fix(original, target)
    assert result.ok
    feeds = random_feeds(original)
    np.testing.assert_array_equal(
        run_anyhow(original, feeds)[0], run(result.model, feeds)[0], strict=True
    )


@needs_rtx
@examples(15)
@given(uint8_chains)
def test_uint8_chains_build_once_fixed(original):
    assert fix(original, build=True).evidence.build.status == "passed"


@examples(20)
@given(uint8_chains)
def test_before_8_5_uint8_changes_the_interface_only_when_allowed(original):
    refused = fix(original, "trt-8.2")
    assert not refused.ok
    assert refused.model.graph.input == original.graph.input
    result = fix(original, "trt-8.2", allow_interface_change=True)
    assert result.ok
    feeds = random_feeds(original)
    [actual] = run(result.model, {"v0": feeds["v0"].astype("f")})
    np.testing.assert_array_equal(run_anyhow(original, feeds)[0], actual)


def test_a_wide_integer_wraps_when_cast_to_uint8():
    original = parse("g (int64[4] x) => (float[4] y) { b = Cast<to=2>(x)\n y = Cast<to=1>(b) }")
    x = np.array([-1, 256, 2**40 + 7, -(2**33) - 300])
    assert_close(run(original, {"x": x}), run(fix(original).model, {"x": x}))


@needs_rtx
def test_a_uint8_input_used_in_a_branch():
    original = parse("""
        g (uint8[2,3] x, bool c) => (float[3,2] y) {
            y = If(c) <
                then_branch = a () => (float[3,2] r) { t = Transpose(x)\n r = Cast<to=1>(t) },
                else_branch = b () => (float[3,2] r) { t = Cast<to=1>(x)\n n = Neg(t)\n r = Transpose(n) }>
        }""")
    result = fix(original, build=True)
    assert [rung.status for rung in result.evidence.values()][:3] == ["passed"] * 3
    for taken in (True, False):
        feeds = random_feeds(original) | {"c": np.array(taken)}
        assert_close(run(original, feeds), run(result.model, feeds))


def test_int64_in_range_is_one_note_that_names_the_bindings():
    model = parse("""
        g (int64[1,8] ids) => (int64[1,8] best) <float[10,4] table, int64[3] shape = {1,8,4}> {
            rows = Gather(table, ids)
            same = Reshape(rows, shape)
            best = ArgMax<axis=2, keepdims=0>(same)
        }""")
    [note] = onnxdoc.check(model, target="trt-8.6").findings
    assert (note.severity, note.values["bindings"]) == ("note", ["ids", "best"])
    assert fix(model, "trt-8.6").model == model
    assert not onnxdoc.check(model, target="trt-10.0").findings


@pytest.mark.parametrize(
    ("body", "is_error"),
    [
        ("y = Add(x, big)", True),
        ("m = Identity(big)\n y = Mod(x, m)", True),
        ("p = Mul(half, half)\n y = Add(x, p)", True),
        ("m = Max(x, big)\n y = Sub(m, x)", True),
        ("c = Concat<axis=0>(big, half)\n m = Gather(c, one)\n y = Add(x, m)", False),
        ("y = Min(x, big)", False),
        ("n = Shape(x)\n e = Concat<axis=0>(big)\n y = Slice(x, one, e)", False),
    ],
)
def test_a_large_value_is_an_error_only_where_it_changes_results(body, is_error):
    model = parse(f"""
        g (int64[4] x) => (int64[?] y)
            <int64[1] big = {{{2**40}}}, int64[1] half = {{{2**20}}}, int64[1] one = {{1}}> {{
            {body}
        }}""")
    assert ("int64-overflow" in rule_ids(onnxdoc.check(model, target="trt-8.6").errors)) == is_error


@pytest.mark.parametrize("opset", [9, 13])
def test_slice_bounds_are_clamped_on_request_and_stay_int64(opset):
    end = 2**63 - 1
    body = f"y = Slice<starts=[1], ends=[{end}]>(x)" if opset < 10 else "y = Slice(x, one, end)"
    original = parse(
        f"g (float[N] x) => (float[?] y) <int64[1] one = {{1}}, int64[1] end = {{{end}}}> {{ {body} }}",
        opset,
    )
    assert not fix(original, "trt-8.2").applied
    result = fix(original, "trt-8.2", select="slice-open-bounds")
    assert rule_ids(result.applied) == ["slice-open-bounds"]
    assert_same_results(original, result.model)


@needs_rtx
@examples(20)
@given(st.lists(st.booleans(), min_size=4, max_size=4).filter(any))
def test_constants_narrowed_by_hand_are_widened_again(narrowed):
    def model(kinds):
        return parse(f"""
            g (float[N,6,4] x) => (float[?,?] y, int64[1] rows)
                <{kinds[0]}[1] two = {{2}}, {kinds[1]}[1] rest = {{-1}}, {kinds[2]}[1] none = {{0}},
                 {kinds[3]}[1] least = {{1}}, int64[1] first = {{0}}> {{
                sizes = Shape(x)
                batch = Gather(sizes, first)
                doubled = Mul(two, batch)
                more = Add(none, doubled)
                rows = Max(more, least)
                shape = Concat<axis=0>(rows, rest)
                y = Reshape(x, shape)
            }}""")

    edited = model(["int32" if each else "int64" for each in narrowed])
    assert onnxdoc.check(edited, target="trt-8.6").ok
    assert not onnxdoc.check(edited, target="trt-10.0").ok
    result = fix(edited, build=True)
    assert [rung.status for rung in result.evidence.values()][:3] == ["passed"] * 3
    assert "Cast" not in ops(result.model)
    assert_same_results(model(["int64"] * 4), result.model)
