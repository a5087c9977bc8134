"""Each rewrite gives the same results, builds, and leaves its layers on DLA."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import onnxdoc
from onnxdoc.kit import Example
from onnxdoc.kit.testing import assert_fixed
from support import assert_same_results, examples, fix, needs_rtx, ops, parse, rule_ids

ORIN, XAVIER = {"target": "jetpack-6", "dla": "orin"}, {"target": "jetpack-5", "dla": "xavier"}
# What the GPU may still do, at the ends of the model.
AT_THE_ENDS = {"Cast", "Flatten", "Reshape", "Squeeze", "Transpose", "Unsqueeze"}


def listed(numbers):
    return ",".join(str(each) for each in np.ravel(numbers))


def ints(name, numbers):
    return f"int64[{listed(np.shape(numbers))}] {name} = {{{listed(numbers)}}}"


def graph(shape, body, constants=(), outputs="y", others=""):
    declared = f"<{', '.join(constants)}>" if constants else ""
    return f"g (float[{listed(shape)}] x{others}) => ({outputs}) {declared} {{ {body} }}"


class Draw:
    """Each maker returns a graph and its opset."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)

    def one(self, *choices):
        return choices[self.random.integers(len(choices))]

    def opset(self, first=7):
        return int(self.random.integers(first, 22))

    def maps(self, *sizes):
        return [self.one(1, 2), self.one(2, 3, 5), *(self.one(*sizes or (3, 4, 6)) for _ in "hw")]

    def global_pool(self):
        op = self.one("GlobalAveragePool", "GlobalMaxPool")
        return graph(self.maps(1, 7, 13, 20, 37, 64, 74), f"y = {op}(x)"), self.opset()

    def reduction(self):
        op, opset = self.one("ReduceMean", "ReduceSum", "ReduceMax"), self.opset(11)
        axes = self.one([2, 3], [-1, -2], [2], [3], *[[1], [1, 2, 3], [1, 3]] * (op != "ReduceMax"))
        shape, keep = self.maps(2, 9, 11, 41), f"keepdims={self.one(0, 1)}"
        if opset >= (13 if op == "ReduceSum" else 18):
            return graph(shape, f"y = {op}<{keep}>(x, axes)", [ints("axes", axes)]), opset
        return graph(shape, f"y = {op}<{keep}, axes={axes}>(x)"), opset

    def wide_window(self):
        if self.one(True, False):
            reach = [self.one(4, 6, 7), self.one(0, 2, 6)]
            window = f"kernel_shape={[2 * each + 1 for each in reach]}, pads={reach * 2}"
            return graph(self.maps(9, 20), f"y = MaxPool<{window}>(x)"), self.opset()
        kernel, op = [self.one(10, 16), self.one(3, 12, 13)], self.one("MaxPool", "AveragePool")
        shape = [1, 2, 2 * kernel[0], kernel[1]]
        return graph(shape, f"y = {op}<kernel_shape={kernel}, strides={kernel}>(x)"), self.opset()

    def resize(self):
        shape, opset = self.maps(1, 3, 5), self.opset(11)
        sizes = [*shape[:2], shape[2] * self.one(2, 3, 4), shape[3] * self.one(1, 2, 4)]
        transformation = self.one("half_pixel", "pytorch_half_pixel")
        form = self.one(
            f'mode="linear", coordinate_transformation_mode="{transformation}"',
            f'coordinate_transformation_mode="{transformation}", nearest_mode="round_prefer_ceil"',
            'coordinate_transformation_mode="asymmetric", nearest_mode="floor"',
        )
        unused = "none, none" if opset < 13 else ", "
        constants = [ints("sizes", sizes), *["float[0] none = {}"] * (opset < 13)]
        return graph(shape, f"y = Resize<{form}>(x, {unused}, sizes)", constants), opset

    def conv_transpose(self):
        shape, kernel = self.maps(), self.one(3, 4, 5)
        padding = self.one(
            "pads=[1,1,1,1]",
            "pads=[0,1,2,1]",
            "pads=[1,1,1,1], output_padding=[1,1]",
            'auto_pad="SAME_UPPER"',
            'auto_pad="SAME_LOWER"',
        )
        weights = [f"float[{shape[1]},2,{kernel},{kernel}] w", "float[2] b"]
        body = f"y = ConvTranspose<strides=[2,2], {padding}>(x, w, b)"
        return graph(shape, body, weights), self.opset(11)

    def elementwise(self):
        op = self.one("Neg(x)", "HardSigmoid<alpha=0.3, beta=0.4>(x)", "HardSwish(x)", "Div(x, d)")
        opset = self.opset(14 if "Swish" in op else 7)
        return graph(self.maps(), f"y = {op}", ["float[1] d = {-2.5}"]), opset

    def running_sum(self):
        body = f"y = CumSum<exclusive={self.one(0, 1)}, reverse={self.one(0, 1)}>(x, axis)"
        return graph(self.maps(), body, [f"int64 axis = {{{self.one(1, -3)}}}"]), self.opset(14)

    def gather(self):
        axis, indices = self.one((1, [1, 0, -1, 1]), (-3, [-1, 0]), (2, [1, 2]), (3, [-2, -1]))
        body = f"y = Gather<axis={axis}>(x, at)"
        return graph(self.maps(), body, [ints("at", indices)]), self.opset(11)

    def scatter(self):
        batch, _, *area = self.maps()
        channels = np.reshape(self.one([3, 0], [-1, 1], [1, 2]), (1, 2, 1, 1))
        indices = ints("at", np.broadcast_to(channels, (batch, 2, *area)))
        updates = f", float[{listed([batch, 2, *area])}] u"
        body = "y = ScatterElements<axis=1>(x, at, u)"
        return graph([batch, 4, *area], body, [indices], others=updates), self.opset(11)

    def blocks(self):
        block, mode = self.one(2, 3), self.one("DCR", "CRD")
        if self.one(True, False):
            return graph(self.maps(6, 12), f"y = SpaceToDepth<blocksize={block}>(x)"), self.opset()
        body = f'y = DepthToSpace<blocksize={block}, mode="{mode}">(x)'
        return graph([self.one(1, 2), 2 * block**2, 3, 4], body), self.opset(11)

    def masks(self):
        shape = self.maps()
        masks = f", bool[{listed(shape)}] a, bool[{listed([*shape[:2], 1, 1])}] b"
        first, second = (self.one("And", "Or", "Xor") for _ in range(2))
        last = self.one("Where(m, r, x)", "Where(m, c, r)", "Cast<to=1>(m)")
        body = (
            f"r = Relu(x) p = {first}(a, b) n = Not(p) m = {second}(n, a) z = {last} y = Add(z, r)"
        )
        return graph(shape, body, ["float c = {3}"], others=masks), self.opset(9)

    def gru(self):
        direction = self.one("forward", "reverse", "bidirectional")
        ways, steps, batch = 1 + (direction == "bidirectional"), self.one(1, 3), self.one(1, 2)
        weights = [f"float[{ways},12,5] w", f"float[{ways},12,4] r", f"float[{ways},24] b"]
        given, outputs = self.one("", ", b", ", b, , h"), self.one("y", "y, last")
        form = f'hidden_size=4, direction="{direction}", linear_before_reset={self.one(0, 1)}'
        initial = f", float[{ways},{batch},4] h" * ("h" in given)
        body = f"{outputs} = GRU<{form}>(x, w, r{given})"
        return graph([steps, batch, 5], body, weights, outputs, initial), self.opset(14)

    def dense(self):
        shape = self.maps(1, 1, 3)
        width, is_turned = int(np.prod(shape[1:])), self.one(0, 1)
        channels_last = "t = Transpose<perm=[0,2,3,1]>(x) f = Flatten(t)"
        flat = self.one("f = Flatten(x)", "f = Reshape(x, rows)", channels_last)
        first = self.one(
            f"h = Gemm<transB={is_turned}, alpha=0.5, beta=2.0>(f, {'wt' if is_turned else 'w'}, b)",
            "p = MatMul(f, w) h = Add(b, p)",
        )
        middle = self.one("Relu(h)", "HardSigmoid(h)", "Mul(h, h)", "Sub(b, h)", "Identity(h)")
        # The weights and the hidden layer may each have a second reader.
        body = f"{flat} {first} a = {middle} g = MatMul(a, v) y = Gemm(g, v, b)"
        weights = [f"float[{width},6] w", f"float[6,{width}] wt", "float[6] b", "float[6,6] v"]
        outputs = self.one("y", "y, h", "y, f")
        return graph(shape, body, [*weights, ints("rows", [-1, width])], outputs), self.opset()

    def excitation(self):
        shape = self.maps(6, 10)
        body = """p = GlobalAveragePool(x) f = Flatten(p) h = MatMul(f, w) r = Relu(h)
            e = MatMul(r, v) s = Sigmoid(e) gate = Reshape(s, column) whole = Shape(x)
            spread = Expand(gate, whole) y = Mul(x, spread)"""
        weights = [f"float[{shape[1]},2] w", f"float[2,{shape[1]}] v"]
        return graph(shape, body, [*weights, ints("column", [*shape[:2], 1, 1])]), self.opset(8)

    def folding(self):
        shape = self.maps()
        ending = self.one("Mul(k, c)", "Add(c, k)", "Sub(c, k)", "Div(c, d)")
        body = f"""one = Conv(x, w) two = Conv(x, w, b) c = Conv(x, w{self.one("", ", b")})
            three = {ending} y = Concat<axis=1>({self.one("one, two, three", "three, two, one")})"""
        weights = [f"float[4,{shape[1]},2,2] w", "float[4] b", "float[4,1,1] k", "float d = {3}"]
        return graph(shape, body, weights), self.opset()


MAKERS = [name for name in vars(Draw) if name[0] != "_" and name not in ("one", "opset", "maps")]


def drawn(maker, seed, is_half=False):
    text, opset = getattr(Draw(seed), maker)()
    if is_half:
        # The text syntax gives FP16 numbers by their bits.
        for number in ("-2.5", "3"):
            bits = np.float16(number).view(np.uint16)
            for name in "cd":
                text = text.replace(f" {name} = {{{number}}}", f" {name} = {{{bits}}}")
        text = text.replace("float[0]", "FLOAT[0]").replace("float", "float16")
        text = text.replace("FLOAT", "float").replace("to=1>", "to=10>")
    return text, opset


def assert_on_dla(result):
    left = {op for each in result.dla.segments if each.device == "gpu" for op in each.operators}
    assert left <= AT_THE_ENDS, result.dla.reasons
    assert result.dla.subgraphs <= 1


@pytest.mark.parametrize("maker", MAKERS)
@examples(10)
@given(seed=st.integers(0, 2**32), is_half=st.booleans())
def test_a_rewrite_is_exact_and_stays_on_dla(maker, seed, is_half):
    model = parse(*drawn(maker, seed, is_half))
    result = fix(model, **XAVIER)
    assert result.ok and result.evidence.parity.status == "passed"
    assert_same_results(model, result.model)
    assert_on_dla(result)


@needs_rtx
@pytest.mark.parametrize("is_half", [False, True])
@pytest.mark.parametrize("maker", MAKERS)
def test_a_rewrite_builds(maker, is_half):
    text, opset = drawn(maker, int(is_half), is_half)
    assert_on_dla(assert_fixed(Example(text, "jetpack-5", opset, {"dla": "xavier"})))


CLASSIFIER = """g (float[N,3,14,14] x) => (y) <float[8,3,1,1] w, float[5,8] fc, float[5] b> {
    c = Conv(x, w) p = GlobalAveragePool(c) f = Flatten(p) g = Gemm<transB=1>(f, fc, b)
    y = Softmax(g) }"""


def test_a_batch_that_only_the_profile_fixes_stays_dynamic():
    model = parse(CLASSIFIER)
    result = fix(model, shapes="x:2x3x14x14", **ORIN)
    assert ops(result.model) == ["Conv", "AveragePool", "AveragePool", "Conv", "Softmax", "Flatten"]
    assert_same_results(model, result.model, {"x": (5, 3, 14, 14)})
    assert not fix(model, **ORIN).applied


def test_a_size_from_the_profile_goes_into_no_rewrite():
    model = parse("g (float[1,3,H,W] x) => (y) { y = GlobalAveragePool(x) }")
    result = fix(model, shapes="x:1x3x7x7", **ORIN)
    assert not result.applied and "static in the file" in result.findings[-1].no_fix
    assert ops(fix(model, shapes="x:1x3x7x7", static_shapes=True, **ORIN).model) == ["AveragePool"]


@pytest.mark.parametrize("target", ["jetpack-6", "jetpack-7.2.2"])
def test_the_placement_is_that_of_the_converted_model(target):
    result = fix(parse(CLASSIFIER.replace("N,", "1,")), target, dla="orin", precision="fp16")
    assert "fp16-conversion" in rule_ids(result.applied)
    names = {node.name for node in result.model.graph.node if node.op_type == "Cast"}
    assert names and names <= set(result.dla.gpu_nodes) and result.dla.subgraphs == 1


def test_a_comparison_in_int8_feeds_the_arithmetic_of_a_where():
    model = parse(graph([1, 4, 3, 3], "r = Tanh(x) m = Greater(r, x) y = Where(m, r, x)"))
    assert not fix(model, **ORIN).applied
    result = fix(model, precision="int8", ignore="int8-conversion", **ORIN)
    assert result.dla.gpu_nodes == [] and "Where" not in ops(result.model)
    assert_same_results(model, result.model)


@pytest.mark.parametrize(
    ("body", "constants", "reason"),
    [
        ("y = Resize(x, , , s)", [ints("s", [1, 4, 9, 9])], "whole numbers"),
        (
            'y = Resize<mode="linear", coordinate_transformation_mode="align_corners">(x, , , s)',
            [ints("s", [1, 4, 12, 12])],
            "other results",
        ),
        (
            'y = Resize<nearest_mode="floor">(x, , , s)',
            [ints("s", [1, 4, 12, 12])],
            "other results",
        ),
        ("y = ReduceMean<axes=[0]>(x)", [], "only height and width"),
        ("y = Gather<axis=2>(x, at)", [ints("at", [2, 0])], "along the channels"),
        ("y = Where(m, x, c)", ["bool[1] m = {1}", "float c = {-1e9}"], "not finite in FP16"),
        ("y = Div(x, c)", ["float c = {1e-6}"], "reciprocal"),
        ("a = Erf(x) b = Neg(a) c = Neg(b) y = Erf(c)", [], "only add a subgraph"),
        ("a = Neg(x) b = Erf(a) y = Relu(b)", [], "only add a subgraph"),
        ("y = AveragePool<kernel_shape=[9,9], pads=[4,4,4,4], count_include_pad=1>(x)", [], "tile"),
    ],
)
def test_what_is_not_exact_or_gains_nothing_is_left(body, constants, reason):
    model = parse(graph([1, 4, 6, 6], body, constants))
    result = fix(model, select="dla", **XAVIER)
    assert result.model == model
    assert any(reason in each.no_fix for each in result.findings)


@pytest.mark.parametrize(
    "text",
    [
        "g (bool[1,2,2,2] m, bool[1,2,2,2] a) => (y) { y = Where(m, a, m) }",
        "g (float[1,2,2,2] x) => (float[1,2,2,2] y) { m = And(x, x) y = Cast<to=1>(m) }",
        "g (float[2,3] x) => (y) { a = Relu(x) y = Neg(a) }",
    ],
)
def test_no_fix_is_offered_for_booleans_numeric_logic_or_a_low_rank(text):
    report = onnxdoc.check(parse(text), select="dla", **ORIN)
    assert report.dla.gpu_nodes and not any(each.fix for each in report.findings)


def test_nothing_is_rewritten_without_the_flag():
    model = parse(CLASSIFIER.replace("N,", "1,"))
    result = onnxdoc.fix(model, target="jetpack-6", build=False)
    assert result.model == model and result.dla is None
