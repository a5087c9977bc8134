import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import helper, numpy_helper

from support import (
    MODELS,
    assert_close,
    assert_same_results,
    examples,
    fix,
    needs_rtx,
    ops,
    parse,
    rule_ids,
    run,
)


class RandomGraph:
    """Transposes mixed with operators that they may be pushed through, and some that they may not."""

    def __init__(self, seed, opset):
        self.random, self.opset = np.random.default_rng(seed), opset
        self.nodes, self.constants = [], []
        self.shapes = {"x": (2, 3, 4, 5)}
        self.leftovers = []

    def pick(self, options):
        return options[self.random.integers(len(options))]

    def constant(self, values, dtype=np.int64):
        name = f"c{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(values, dtype), name))
        return name

    def add(self, op, inputs, shape, outputs=1, **attributes):
        names = [f"v{len(self.nodes)}_{n}" for n in range(outputs)]
        self.nodes.append(helper.make_node(op, inputs, names, **attributes))
        if shape is None:
            self.leftovers += names
        else:
            self.shapes.update(dict.fromkeys(names, tuple(shape)))
        return names[0]

    def listed(self, op, x, shape, since, lists, **attributes):
        if self.opset < since:
            return self.add(op, [x], shape, **lists, **attributes)
        return self.add(op, [x, *map(self.constant, lists.values())], shape, **attributes)

    def grow(self):
        x = self.pick(list(self.shapes)[-3:])
        shape, axis = list(self.shapes[x]), int(self.random.integers(4))
        written = axis - 4 * int(self.opset >= 11 and self.random.integers(2))
        twin = self.pick([name for name, other in self.shapes.items() if other == tuple(shape)])
        kind = self.pick(
            ["transpose"] * 6
            + [
                "unary",
                "binary",
                "constant",
                "vector",
                "concat",
                "split",
                "slice",
                "pad",
                "reduce",
                "drop",
                "resize",
                "softmax",
                "quantize",
                "shape",
                "barrier",
            ]
        )
        if kind == "transpose":
            perm = self.pick([(0, 2, 3, 1), (0, 3, 1, 2)] * 3 + [(1, 0, 3, 2)])
            self.add("Transpose", [x], [shape[a] for a in perm], perm=perm)
        elif kind == "unary":
            self.add(self.pick(["Tanh", "Neg", "LeakyRelu"]), [x], shape)
        elif kind == "binary":
            self.add(self.pick(["Add", "Sub", "Max"]), [x, twin], shape)
        elif kind == "constant":
            sizes = [self.pick([1, size]) for size in shape[axis:]]
            self.add("Mul", [self.constant(self.random.normal(size=sizes), "f"), x], shape)
        elif kind == "vector":
            vector = self.add("ReduceMax", [x], None, keepdims=0)
            row = self.add("Mul", [vector, self.constant(np.arange(shape[3]), "f")], None)
            self.add("Add", [x, row], shape)
        elif kind == "concat":
            shape[axis] *= 2
            self.add("Concat", [x, twin], shape, axis=written)
        elif kind == "split" and shape[axis] % 2 == 0:
            shape[axis] //= 2
            extra = {"num_outputs": 2} if self.opset >= 18 else {}
            self.add("Split", [x], shape, outputs=2, axis=written, **extra)
        elif kind == "slice" and shape[axis] > 1:
            shape[axis] -= 1
            self.listed("Slice", x, shape, 10, {"starts": [1], "ends": [999], "axes": [written]})
        elif kind == "pad":
            pads = [0] * 8
            pads[axis], pads[axis + 4] = 1, 2
            shape[axis] += 3
            self.listed("Pad", x, shape, 11, {"pads": pads})
        elif kind == "reduce":
            shape[axis] = 1
            self.listed("ReduceMean", x, shape, 18, {"axes": [written]})
        elif kind == "drop":
            axes = sorted({axis, int(self.random.integers(4))})
            self.listed("ReduceSum", x, None, 13, {"axes": axes}, keepdims=0)
        elif kind == "resize":
            shape[axis] *= 2
            scales = self.constant([1 + (a == axis) for a in range(4)], "f")
            if self.opset < 11:
                self.add("Upsample" if self.opset < 10 else "Resize", [x, scales], shape)
            else:
                self.add("Resize", [x, self.constant([], "f"), scales], shape)
        elif kind == "softmax":
            self.add("Softmax", [x], shape, axis=written)
        elif kind == "quantize" and self.opset >= 13:
            scale = self.constant(self.random.uniform(0.05, 0.1, shape[axis]), "f")
            zero = self.constant([0] * shape[axis], np.int8)
            name = f"q{len(self.nodes)}"
            self.nodes.append(
                helper.make_node("QuantizeLinear", [x, scale, zero], [name], axis=axis)
            )
            self.add("DequantizeLinear", [name, scale, zero], shape, axis=axis)
        elif kind == "shape":
            self.add("Cast", [self.add("Shape", [x], None)], None, to=1)
        elif kind == "barrier":
            self.add("MatMul", [x, self.constant(np.tri(shape[3]), "f")], shape)

    def model(self):
        used = {name for node in self.nodes for name in node.input}
        names = [*list(self.shapes)[1:], *self.leftovers]
        outputs = [
            n for n in names if n not in used or (n in self.shapes and self.random.random() < 0.1)
        ]
        graph = helper.make_graph(
            self.nodes,
            "random",
            [helper.make_tensor_value_info("x", 1, self.shapes["x"])],
            [helper.make_tensor_value_info(name, 1, None) for name in outputs],
            self.constants,
        )
        model = helper.make_model(
            graph, ir_version=8, opset_imports=[helper.make_opsetid("", self.opset)]
        )
        return onnx.shape_inference.infer_shapes(model, strict_mode=True)


@examples(100)
@given(st.integers(0, 10**6), st.sampled_from([9, 10, 11, 13, 18]))
def test_random_graphs_keep_their_results_and_never_gain_a_transpose(seed, opset):
    graph = RandomGraph(seed, opset)
    while len(graph.nodes) < 14:
        graph.grow()
    original = graph.model()
    result = fix(original, select="redundant-transposes")
    assert not result.remaining
    assert_same_results(original, result.model)
    onnx.checker.check_model(result.model, full_check=True)
    saved = ops(original).count("Transpose") - ops(result.model).count("Transpose")
    assert saved >= sum(finding.values["removable"] for finding in result.applied)


def test_the_cut_may_fall_in_the_middle_of_a_region():
    original = parse("""
        g (float[2,3,4,5] x) => (float[2,3,4,5] y, float[2,4,5,3] a, float[2,4,5,3] b) {
            nhwc = Transpose<perm=[0,2,3,1]>(x)
            shared = Relu(nhwc)
            y = Transpose<perm=[0,3,1,2]>(shared)
            a = Tanh(shared)
            b = Neg(shared)
        }""")
    result = fix(original)
    assert ops(result.model).count("Transpose") == 1
    assert_same_results(original, result.model)


@needs_rtx
def test_a_resize_by_computed_sizes_is_flipped():
    original = parse("""
        g (float[N,3,H,W] x) => (float[N,3,?,?] y) <int64[4] twice = {1,2,2,1}> {
            nhwc = Transpose<perm=[0,2,3,1]>(x)
            shape = Shape(nhwc)
            sizes = Mul(shape, twice)
            large = Resize<mode="linear">(nhwc, , , sizes)
            y = Transpose<perm=[0,3,1,2]>(large)
        }""")
    result = fix(original, build=True)
    assert "Transpose" not in ops(result.model)
    assert result.evidence.build.status == "passed"
    assert_same_results(original, result.model)


@needs_rtx
@pytest.mark.parametrize(("layout", "transposes"), [(None, 1), ("nchw", 0)])
def test_the_resnet_keeps_at_most_its_entry_transpose(layout, transposes):
    path = MODELS / "nhwc_resnet.onnx"
    result = fix(path, build=True, input_layout=layout)
    assert result.evidence.build.status == "passed"
    assert ops(result.model).count("Transpose") == transposes
    assert "Pad" not in ops(result.model)
    image = np.random.default_rng(3).normal(size=(5, 112, 112, 3)).astype("f")
    given_image = image.transpose(0, 3, 1, 2) if layout else image
    assert_close(run(path, {"input_layer": image}), run(result.model, {"input_layer": given_image}))


@examples(40)
@given(
    op=st.sampled_from(["Conv", "MaxPool", "AveragePool"]),
    before=st.sampled_from(["Relu", "Neg"]),
    pads=st.lists(st.integers(0, 3), min_size=4, max_size=4),
    own=st.integers(0, 1),
    fill=st.sampled_from([0.0, 0.0, 1.0, -np.inf]),
    stride=st.integers(1, 2),
    flag=st.integers(0, 1),
)
def test_a_pad_is_folded_only_where_that_is_exact(op, before, pads, own, fill, stride, flag):
    extra = {
        "Conv": "group=1",
        "MaxPool": f"ceil_mode={flag}",
        "AveragePool": f"count_include_pad={flag}",
    }
    fill = 0.0 if np.isinf(fill) and op != "MaxPool" else fill
    original = parse(f"""
        g (float[1,2,H,W] x) => (float[1,2,?,?] y) <float[2,2,3,3] w, float fill = {{{fill}}},
                int64[8] pads = {{0,0,{pads[0]},{pads[1]},0,0,{pads[2]},{pads[3]}}}> {{
            a = {before}(x)
            b = Pad(a, pads, fill)
            c = {op}<kernel_shape=[3,3], strides=[{stride},{stride}], pads={[own] * 4}, {extra[op]}>
                (b{", w" if op == "Conv" else ""})
            y = Tanh(c)
        }}""")
    result = fix(original)
    assert_same_results(original, result.model)
    if op == "Conv":
        assert rule_ids(result.applied) == (["foldable-pad"] if fill == 0 else [])
