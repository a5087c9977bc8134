"""`reduce`, and the bisection that `fix` and `build` do, against the real builder."""

import json

import numpy as np
import onnx
import pytest

import onnxdoc
from support import needs_rtx, ops, parse, run

pytestmark = needs_rtx

# It parses and then fails to build, so the parser names no node.
UNBUILDABLE = "ConvTranspose<strides=[2,2], dilations=[2,2]>(%s, w)"
UNPARSABLE = "Det(%s)"
STEPS = ["Relu({0})", "Add({0}, {1})", "Tanh({0})", "Mul({0}, {1})", "Conv({0}, pointwise)"]


def planted(blocker, nodes, at, batch="1"):
    lines = []
    for step in range(1, nodes + 1):
        earlier = step - 1 if step - 3 < at <= step else max(step - 3, 0)
        text = (
            blocker % f"v{step - 1}"
            if step == at
            else STEPS[step % 5].format(f"v{step - 1}", f"v{earlier}")
        )
        lines.append(f"[node{step}] v{step} = {text}")
    return parse(f"""g (float[{batch},4,6,6] v0) => (v{nodes})
        <float[4,4,3,3] w, float[4,4,1,1] pointwise> {{ {" ".join(lines)} }}""")


def test_five_hundred_nodes_come_down_to_the_planted_one(tmp_path):
    model, said = planted(UNBUILDABLE, 500, 317), []
    out = tmp_path / "small.onnx"
    result = onnxdoc.reduce(model, out, target="rtx", ignore="convtranspose", progress=said.append)
    assert (result.nodes_before, result.nodes, result.is_complete) == (500, ("node317",), True)
    assert any("down to" in line for line in said)
    onnx.checker.check_model(out, full_check=True)
    inputs = dict(np.load(tmp_path / "small.inputs.npz"))
    assert run(out, inputs)[0].shape == (1, 4, 15, 15)
    assert result.build_command in (tmp_path / "small.repro.txt").read_text()
    assert onnxdoc.build(out, target="rtx").evidence.build.status == "failed"


def test_the_parsers_node_needs_one_build(tmp_path, cli):
    onnx.save(planted(UNPARSABLE, 30, 30), tmp_path / "m.onnx")
    status, out, _ = cli(
        "reduce", tmp_path / "m.onnx", "-o", tmp_path / "s.onnx", "--format", "json"
    )
    report = json.loads(out)
    assert (status, report["nodes"], report["builds"]) == (1, ["node30"], 1)
    assert "unsupported-operator" in [finding["rule"] for finding in report["findings"]]


@pytest.mark.parametrize("command", [onnxdoc.build, onnxdoc.fix])
def test_a_failure_that_no_rule_knows_is_located(command):
    [error] = command(planted(UNBUILDABLE, 20, 7), target="rtx", ignore="convtranspose").errors
    assert (error.rule, error.nodes) == ("build-failed", ("node7",))


def test_nodes_that_fail_only_together_are_kept_with_their_profile():
    model = parse("""g (float[1,4,T] x) => (y) <float[6,4,5] w> {
        a = Relu(x)  b = Tanh(a)  c = Conv(b, w)  shape = Shape(c)  zeros = ConstantOfShape(shape)
        d = Add(c, zeros)  e = Erf(d)  y = Softmax(e) }""")
    result = onnxdoc.reduce(model, target="rtx", min_shapes="x:1x4x8", max_shapes="x:1x4x20")
    assert {"Conv", "Add"} <= set(ops(result.model)) <= {"Conv", "Shape", "ConstantOfShape", "Add"}
    assert result.profile["b"] == ((1, 4, 8), (1, 4, 20), (1, 4, 20))


def test_a_blocker_is_lifted_out_of_its_branch():
    model = parse(f"""g (float[1,4,6,6] x, bool c) => (y) <float[4,4,3,3] w> {{
        r = Relu(x)
        y = If(c) <then_branch = a () => (m1) {{ t = Tanh(r)  u = {UNBUILDABLE % "t"}  m1 = ReduceMax(u) }},
                   else_branch = b () => (m2) {{ m2 = ReduceMin(r) }}> }}""")
    assert ops(onnxdoc.reduce(model, target="rtx").model) == ["ConvTranspose"]


def test_random_weights_give_nothing_away(tmp_path):
    model = planted(UNBUILDABLE, 4, 3, batch="N")
    model.graph.node[2].doc_string = "/home/secret/model.py"
    out = tmp_path / "small.onnx"
    result = onnxdoc.reduce(model, out, target="rtx", random_weights=True)
    assert result.nodes == ("node3",)
    assert model.graph.initializer[0].raw_data[:16] not in out.read_bytes()
    assert b"secret" not in out.read_bytes()
    assert run(out, dict(np.load(tmp_path / "small.inputs.npz")))


SECRET = np.random.default_rng(5).standard_normal(24).astype(np.float32)
PACKED = np.random.default_rng(5).integers(1 << 20, 1 << 30, 24).tolist()


def sparse(array):
    indices = onnx.numpy_helper.from_array(np.arange(array.size))
    return onnx.helper.make_sparse_tensor(onnx.numpy_helper.from_array(array), indices, [99])


@pytest.mark.parametrize("domain", ["", "house"])
@pytest.mark.parametrize(
    "stored",
    [
        SECRET.tolist(),
        onnx.numpy_helper.from_array(SECRET),
        [onnx.numpy_helper.from_array(SECRET)] * 2,
        sparse(SECRET),
        SECRET.tobytes(),
        [SECRET.tobytes()],
        PACKED,
    ],
    ids=["floats", "tensor", "tensors", "sparse", "bytes", "strings", "ints"],
)
def test_random_weights_replace_those_in_attributes(tmp_path, stored, domain):
    model = parse("g (float[4] x) => (float[4] y) { y = house.Fused<groups=3>(x) }")
    node = model.graph.node[0]
    node.domain = domain
    node.attribute.append(onnx.helper.make_attribute("weights", stored))
    result = onnxdoc.reduce(model, tmp_path / "small.onnx", target="rtx", random_weights=True)
    groups, weights = result.model.graph.node[0].attribute
    written = (tmp_path / "small.onnx").read_bytes()
    assert not any(number.tobytes() in written for number in SECRET)
    assert not set(weights.ints) & set(PACKED)
    assert (groups.i, weights.type) == (3, node.attribute[1].type)


def test_a_spent_budget_still_writes_a_failing_model(tmp_path):
    out = tmp_path / "small.onnx"
    result = onnxdoc.reduce(planted(UNBUILDABLE, 20, 7), out, target="rtx", budget=0.001)
    assert not result.is_complete
    assert len(onnx.load(out).graph.node) == 20


def test_a_model_that_builds_is_not_reduced(tmp_path, cli):
    onnx.save(planted("Relu(%s)", 3, 2), tmp_path / "m.onnx")
    status, out, _ = cli("reduce", tmp_path / "m.onnx", "-o", tmp_path / "s.onnx")
    assert status == 0
    assert "nothing to reduce" in out
    assert not (tmp_path / "s.onnx").exists()


def test_the_input_is_not_overwritten(tmp_path):
    onnx.save(planted(UNPARSABLE, 3, 3), path := tmp_path / "m.onnx")
    with pytest.raises(onnxdoc.InputError, match="overwrite"):
        onnxdoc.reduce(path, path, target="rtx")
