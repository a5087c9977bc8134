import numpy as np
import onnx
import pytest

import onnxdoc
from onnxdoc.diagnosis.discovery import all_rules
from onnxdoc.kit import CannotFixError, Fix, Rule
from support import (
    MODELS,
    assert_close,
    assert_same_results,
    fix,
    needs_rtx,
    ops,
    parse,
    random_feeds,
    rule_ids,
    run,
)


@pytest.fixture
def with_rule(monkeypatch):
    """Register a rule that rewrites every Neg with the given function."""

    def register(rewrite, make_fix=Fix.exact):
        class NoNeg(Rule):
            id, ops = "no-neg", ("Neg",)

            def check(self, node, context):
                fix = make_fix("rewrite", lambda patch: rewrite(node, patch))
                yield self.error(node, "Neg.", "Avoid it.", fix)

        monkeypatch.setitem(all_rules(), "no-neg", NoNeg())

    return register


def times(factor):
    def rewrite(node, patch):
        number = factor(node) if callable(factor) else factor
        patch.replace(node.output, patch.op("Mul", node.input(), np.float32(number)))

    return rewrite


def attempt(model, **options):
    return onnxdoc.fix(model, target="trt-11", build=False, **options)


def chain(length):
    body = "\n".join(f"v{n + 1} = Neg(v{n})" for n in range(length))
    return parse(f"g (float[2,3] v0) => (float[2,3] v{length}) {{ {body} }}")


def test_a_wrong_fix_is_rolled_back_and_the_others_are_kept(with_rule, tmp_path):
    with_rule(times(lambda node: -1.01 if node.output.name == "v4" else -1))
    original = chain(9)
    result = attempt(original, output=tmp_path / "out.onnx")
    [rejected] = result.rolled_back
    assert rejected.nodes == ("Neg->v4",)
    assert "rolled back" in rejected.no_fix
    assert len(result.applied) == 8
    assert (result.exit_code, result.evidence.parity.status) == (1, "passed")
    written = onnx.load(tmp_path / "out.onnx")
    assert ops(written).count("Neg") == 1
    assert_same_results(original, written)


def test_a_wrong_fix_in_a_later_round_is_found(with_rule):
    def rewrite(node, patch):
        if node.output.name == "v1":
            inner = patch.op("Neg", patch.op("Identity", node.input()))
            patch.replace(node.output, patch.op("Identity", inner))
        else:
            times(1)(node, patch)

    with_rule(rewrite)
    result = attempt(chain(1))
    assert (len(result.applied), len(result.rolled_back)) == (1, 1)
    assert_same_results(chain(1), result.model)


HIDING_PLACES = {
    "behind an output that barely moves": """
        g (float[2,3] x) => (float[2,3] y) <float tiny = {1e-12}, float one = {1}> {
            n = Neg(x)\n small = Mul(n, tiny)\n y = Add(small, one) }""",
    "behind an ArgMax": """
        g (float[2,3] x) => (int64[1,3] y) { n = Neg(x)\n y = ArgMax(n) }""",
    "in a random graph": """
        g (float[2,3] x) => (float[2,3] y) { r = RandomNormalLike(x)\n y = Neg(r) }""",
    "in a branch that samples never take": """
        g (float[2,3] x) => (float[2,3] y) <float limit = {1e6}> {
            top = ReduceMax<keepdims=0>(x)\n rare = Greater(top, limit)
            y = If(rare) <then_branch = a () => (float[2,3] r) { r = Neg(x) },
                          else_branch = b () => (float[2,3] r) { r = Relu(x) }> }""",
    "in a loop that never runs": """
        g (float[2,3] x) => (float[2,3] y) <int64 n = {0}, bool go = {1}> {
            y = Loop(n, go, x) <body = b (int64 i, bool c, float[2,3] v) => (bool d, float[2,3] w) {
                d = Identity(c)\n w = Neg(v) }> }""",
    "in a scan": """
        g (float[2,3] x) => (float[2,3] y) {
            y = Scan(x) <num_scan_inputs = 1, body = b (float[3] v) => (float[3] w) { w = Neg(v) }> }""",
    "before a plugin": """
        g (float[2,3] x) => (float[2,3] y) { n = Neg(x)\n y = vendor.Thing(n) }""",
    "after a plugin": """
        g (float[2,3] x) => (float[2,3] y) <float[2,3] p> { r = Relu(x)\n p = vendor.Thing(r)\n y = Neg(p) }""",
    "in a function": """
        g (float[2,3] x) => (float[2,3] y) { y = local.F(x) }
        <domain: "local", opset_import: ["": 17]> F (a) => (b) { b = Neg(a) }""",
    "before a quantizer": """
        g (float[20,30] x) => (float[20,30] y) <float s = {0.5}, int8 z = {0}> {
            n = Neg(x)\n q = QuantizeLinear(n, s, z)\n y = DequantizeLinear(q, s, z) }""",
}


@pytest.mark.parametrize("place", HIDING_PLACES)
@pytest.mark.parametrize("is_right", [True, False])
def test_a_wrong_fix_cannot_hide(with_rule, place, is_right):
    with_rule(times(-1 if is_right else -1.01))
    original = parse(HIDING_PLACES[place])
    result = attempt(original)
    if is_right:
        assert (rule_ids(result.applied), result.evidence.parity.status) == (["no-neg"], "passed")
    else:
        assert rule_ids(result.rolled_back) == ["no-neg"]
        assert result.model == original


def test_a_fix_that_cannot_be_run_is_inconclusive(with_rule):
    with_rule(times(-1))
    model = parse(
        "g (float[2,3] x) => (float[2,3] y) { r = Relu(x)\n p = vendor.Thing(r)\n y = Neg(p) }"
    )
    assert attempt(model).evidence.parity.status == "inconclusive"


def crash(node, patch):
    raise KeyError("oops")


BROKEN_FIXES = {
    "crashed": crash,
    "broke the graph": lambda node, patch: patch.replace(node.output, patch.op("Abs", node.output)),
    "not valid ONNX": lambda node, patch: patch.replace(
        node.output, patch.op("Mul", node.input(), np.int64(-1))
    ),
}


@pytest.mark.parametrize("reason", BROKEN_FIXES)
def test_a_broken_fix_is_reported_and_changes_nothing(with_rule, reason):
    with_rule(BROKEN_FIXES[reason])
    result = attempt(chain(1))
    assert reason in result.rolled_back[0].no_fix
    assert result.model == chain(1)


def test_a_fix_may_decline(with_rule):
    def decline(node, patch):
        raise CannotFixError("not today")

    with_rule(decline)
    result = attempt(chain(1))
    assert ([each.no_fix for each in result.remaining], result.rolled_back) == (["not today"], [])


def test_a_fix_that_changes_nothing_does_not_loop_for_ever(with_rule):
    with_rule(lambda node, patch: patch.update(node))
    [left] = attempt(chain(1)).remaining
    assert left.no_fix == "the fix did not remove the problem"


def test_a_lossy_fix_waits_for_its_flag_and_reports_its_drift(with_rule):
    with_rule(times(-1.01), Fix.lossy)
    assert not attempt(chain(1)).applied
    result = attempt(chain(1), allow_lossy=True)
    assert result.ok
    assert result.evidence.parity.status == "inconclusive"
    assert 0.005 < result.evidence.parity.errors["v1"] < 0.05


def test_a_rule_that_crashes_is_not_reported_as_a_pass(monkeypatch):
    class Faulty(Rule):
        id, ops = "faulty", ("Neg",)

        def check(self, node, context):
            raise KeyError("oops")

    monkeypatch.setitem(all_rules(), "faulty", Faulty())
    report = onnxdoc.check(chain(1))
    assert (rule_ids(report.findings), report.evidence.static.status) == (
        ["rule-crashed"],
        "inconclusive",
    )
    assert not report.ok
    assert not attempt(chain(1)).ok


@pytest.mark.parametrize("target", ["rtx", "trt-8.6"])
def test_a_mode_that_onnx_does_not_define_is_an_error(target):
    model = parse("""g (float[4] x, float[1] u) => (float[4] y) <int64[1,1] i = {2}> {
        y = ScatterND<reduction="median">(x, i, u) }""")
    assert "malformed-node" in rule_ids(onnxdoc.check(model, target=target).errors)
    assert onnxdoc.fix(model, target=target, build=False).model is None


def test_only_the_broken_node_is_touched():
    original = parse("""
        g (float[1,4,5,6] x, float[3] gain) => (float[1,2,13,15] y, float[3] z)
            <float[4,2,3,3] w, float[3] gain = {1,2,3}, float[2] unused, float[1,4,5,6] a> {
            [first] a = Relu(x)
            [idle] never_used = Tanh(x)
            [deconv] y = ConvTranspose<strides=[2,2], dilations=[2,2]>(a, w)
            [last] z = Neg(gain)
        }""")
    original.doc_string, original.domain, original.model_version = "about", "org.example", 7
    original.metadata_props.add(key="character", value="abc")
    for node in original.graph.node:
        node.doc_string = node.name
        node.metadata_props.add(key="scope", value=node.name)
    fixed = fix(original).model
    assert [node.name for node in fixed.graph.node] == ["first", "idle", "deconv", "last"]
    assert fixed.graph.node[2].metadata_props == original.graph.node[2].metadata_props
    for model in (original, fixed):
        [weights] = [t for t in model.graph.initializer if t.name == model.graph.node[2].input[1]]
        model.graph.initializer.remove(weights)
        del model.graph.node[2]
    assert fixed == original


def test_an_ir_3_model_stays_valid():
    original = parse(
        """g (float[1,4,5,6] x, float[4,2,3,3] w) => (float[1,2,13,15] y) {
            y = ConvTranspose<strides=[2,2], dilations=[2,2]>(x, w) }""",
        opset=8,
    )
    original.ir_version = 3
    original.graph.initializer.append(onnx.numpy_helper.from_array(np.ones((4, 2, 3, 3), "f"), "w"))
    fixed = fix(original).model
    onnx.checker.check_model(fixed, full_check=True)
    assert [value.name for value in fixed.graph.input] == ["x"]
    assert_same_results(original, fixed)


@needs_rtx
def test_shared_half_precision_weights_inside_a_loop():
    original = parse("""
        g (float16[1,2,4,4] x) => (float16[1,2,4,4] y, float16[1,2,6,6] plain)
            <float16[2,2,3,3] w, int64 n = {3}, bool go = {1}> {
            plain = ConvTranspose(x, w)
            y = Loop(n, go, x) <body = b (int64 i, bool c, float16[1,2,4,4] v) => (bool d, float16[1,2,4,4] r) {
                d = Identity(c)
                up = ConvTranspose<strides=[2,2], dilations=[2,2], pads=[2,2,2,2], output_padding=[1,1]>(v, w)
                down = MaxPool<kernel_shape=[2,2], strides=[2,2]>(up)
                r = Tanh(down) }>
        }""")
    result = fix(original, build=True)
    assert result.applied[0].subgraph == "Loop->y/body"
    assert [rung.status for rung in result.evidence.values()][:3] == ["passed"] * 3
    assert_same_results(original, result.model)


@needs_rtx
def test_only_the_call_that_needs_a_fix_is_inlined():
    original = parse("""
        g (float[1,2,4,4] x) => (float[1,2,?,?] y, float[1,2,?,?] z) <float[2,2,3,3] w> {
            [sound] y = local.Up<gaps=[1,1]>(x, w)
            [broken] z = local.Up<gaps=[2,2]>(x, w)
        }
        <domain: "local", opset_import: ["": 17, "local": 1]>
        Up <gaps> (a, k) => (b) {
            c = ConvTranspose<strides=[2,2], dilations: ints = @gaps>(a, k)
            b = local.Activate(c)
        }
        <domain: "local", opset_import: ["": 17]>
        Activate (a) => (b) { b = Relu(a) }""")
    result = fix(original, build=True)
    assert {each.subgraph for each in result.applied} == {"function Up"}
    assert result.model.graph.node[0] == original.graph.node[0]
    assert result.model.functions == original.functions
    assert result.evidence.build.status == "passed"
    assert_same_results(original, result.model)

    old = fix(original, "trt-8.6").model
    assert (list(old.functions), ops(old)) == ([], ["ConvTranspose", "Relu"] * 2)
    assert_same_results(original, old)


def test_branches_that_reuse_a_name_are_fixed_apart():
    original = parse("""
        g (float[2,3] x, bool c) => (float[2,3] y) <float[3,3] w> {
            y = If(c) <
                then_branch = a () => (float[2,3] r) { t = Transpose(x)\n u = Relu(t)\n r = Transpose(u) },
                else_branch = b () => (float[2,3] r) { t = Transpose(x)\n u = MatMul(w, t)\n r = Transpose(u) }>
        }""")
    fixed = fix(original).model
    assert ops(fixed).count("Transpose") == 2
    for taken in (True, False):
        feeds = random_feeds(original) | {"c": np.array(taken)}
        assert_close(run(original, feeds), run(fixed, feeds))


def test_verified_fixes_are_written_though_an_error_remains(tmp_path):
    model = onnx.load(MODELS / "nhwc_detector.onnx")
    model.graph.node[-1].op_type = "EfficientNMS_Explicit_TF_TRT"
    result = fix(model, output=tmp_path / "out.onnx")
    assert (result.exit_code, rule_ids(result.errors)) == (1, ["missing-plugin"])
    assert result.applied
    assert onnx.load(tmp_path / "out.onnx") == result.model
    with pytest.raises(onnxdoc.BlockedError, match="EfficientNMS"):
        result.raise_for_errors()


def test_an_invalid_graph_gets_no_output(tmp_path):
    model = parse(
        "g (float[1,1,8,8] x) => (float[1,4,6,6] y) <float[4,3,3,3] w> { y = Conv(x, w) }"
    )
    result = fix(model, output=tmp_path / "out.onnx", build=True)
    assert (result.exit_code, result.model, result.output) == (1, None, None)
    assert list(tmp_path.iterdir()) == []
