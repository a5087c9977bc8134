"""onnxruntime's fused and quantized operators, and those of ai.onnx.ml, against onnxruntime."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from random_nodes import Draft
from support import OLD_ONNXRUNTIME, examples, fix, needs_rtx, run

ML = {"domain": "ai.onnx.ml"}


def fused_conv(d):
    name, parameters = d.pick(
        ("Relu", None), ("Sigmoid", None), ("Tanh", None), ("LeakyRelu", [0.2]),
        ("Clip", [-0.5, 1.0]), ("HardSigmoid", [0.3, 0.4]),
    )  # fmt: skip
    x, bias = d.live(d.floats(2, 4, 6, 5), [1]), d.maybe(d.weights, 6)
    added = d.maybe(d.weights, 2, 6, 6, 5)
    return d.foreign(
        "FusedConv", [x, d.weights(6, 2, 3, 3), bias, added], group=2, pads=[1] * 4,
        activation=name, activation_params=parameters,
    )  # fmt: skip


def fused_gemm(d):
    name, alpha = d.pick(("Relu", None), ("LeakyRelu", 0.3), ("Tanh", None))
    inputs = [d.live(d.floats(4, 4)), d.weights(4, 4), d.weights(4)]
    flips = {"transA": d.ints(0, 1), "transB": d.ints(0, 1)}
    return d.foreign(
        "FusedGemm", inputs, alpha=0.5, beta=2.0, activation=name, activation_alpha=alpha, **flips
    )


def fused_matmul(d):
    flips = {name: d.ints(0, 1) for name in ("transA", "transB", "transBatchA", "transBatchB")}
    return d.foreign(
        "FusedMatMul", [d.live(d.floats(3, 3, 3, 3)) for _ in "ab"], alpha=0.25, **flips
    )


def gelu(d):
    op = d.pick("BiasGelu", "FastGelu", "QuickGelu")
    bias = [d.weights(5)] if op == "BiasGelu" or (op == "FastGelu" and d.ints(0, 1)) else []
    return d.foreign(op, [d.live(d.floats(2, 3, 5), [2]), *bias])


def skip_norm(d):
    simplified = d.pick("", "Simplified")
    inputs = [
        d.live(d.floats(2, 3, 8), [2]),
        d.live(d.floats(d.pick(1, 2), 3, 8), [2]),
        d.weights(8),
    ]
    inputs += [d.maybe(d.weights, 8) for _ in range(1 if simplified else 2)]
    outputs = d.pick(["y"], ["y", "", "", "sum"])
    return d.foreign(f"Skip{simplified}LayerNormalization", inputs, outputs, epsilon=1e-3)


def simplified_norm(d):
    axis = d.pick(-1, 1)
    inputs = [d.live(d.floats(2, 3, 8), [1, 2]), d.weights(*(2, 3, 8)[axis:])]
    return d.foreign("SimplifiedLayerNormalization", inputs, domain="", axis=axis, epsilon=1e-3)


def whole(d, high, *shape, dtype="int32"):
    return d.random.integers(0, high, shape).astype(dtype)


def embedding(d):
    segments = d.pick(True, False)
    inputs = [d.live(whole(d, 9, 2, 5)), segments and d.live(whole(d, 2, 2, 5))]
    inputs += [
        d.weights(9, 8),
        d.weights(7, 8),
        segments and d.weights(2, 8),
        d.weights(8),
        d.weights(8),
    ]
    inputs += [
        d.maybe(d.live, np.int32(np.arange(5) < [[5], [2]])),
        d.maybe(d.live, whole(d, 7, 2, 5)),
    ]
    return d.foreign("EmbedLayerNormalization", inputs, d.ints(2, 3), epsilon=1e-5)


def mask(d, length, total, forms):
    ends = np.int32([total, total - 2])
    rows = np.int32(d.random.random((2, length, total)) < 0.6)
    rows[..., 0] = 1
    choices = {"ends": ends, "both": np.int32([*ends, 0, 1]), "keys": rows[:, 0], "rows": rows}
    form = d.pick(None, *forms.split())
    return form and d.live(choices[form], [0] if form == "both" else ())


def attention(d):
    past, value_width = d.pick(0, 0, 3), 8
    sizes = None if past else d.pick(None, [8, 8, value_width := 12])
    width = 16 + (value_width if sizes else 8)
    inputs = [d.live(d.floats(2, 5, 6), [2]), d.weights(6, width), d.weights(width)]
    inputs += [mask(d, 5, 5 + past, "ends both keys rows")]
    inputs += [past and d.live(d.floats(2, 2, 2, past, 4), [0, 2, 4])]
    inputs += [None if past else d.maybe(d.live, d.floats(d.pick(1, 2), 2, 5, 5))]
    return d.foreign(
        "Attention", inputs, 2 if past else 1, num_heads=2, qkv_hidden_sizes=sizes,
        unidirectional=d.ints(0, 1), scale=d.pick(None, 0.3), mask_filter_value=d.pick(None, -50.0),
    )  # fmt: skip


def multi_head_attention(d):
    causal, past = d.ints(0, 1), d.pick(0, 0, 3)
    keys = 5 if causal or past else 7
    inputs = [d.live(d.floats(2, length, 8), [2]) for length in (5, keys, keys)]
    inputs += [d.maybe(d.weights, 24), mask(d, 5, keys + past, "ends keys rows")]
    inputs += [d.maybe(d.live, d.floats(2, 2, 5, keys + past))]
    inputs += [past and d.live(d.floats(2, 2, past, 4), [1, 3]) for _ in "kv"]
    return d.foreign(
        "MultiHeadAttention", inputs, 3 if past else 1, num_heads=2, unidirectional=causal
    )


def rotary(d):
    part = d.pick(0, 4)
    x = d.live(*d.pick((d.floats(2, 3, 16), [2]), (d.floats(2, 2, 3, 8), [1, 3])))
    positions = d.live(*d.pick((whole(d, 9, 2, 3, dtype="int64"), []), (np.int64([2]), [0])))
    tables = [d.weights(9, (part or 8) // 2) for _ in "cs"]
    return d.foreign(
        "RotaryEmbedding", [x, positions, *tables], interleaved=d.ints(0, 1),
        rotary_embedding_dim=part, num_heads=2 if part else None,
    )  # fmt: skip


def levels(d, dtype, *shape):
    # Weights of 7 bits, since CPUs without VNNI saturate on larger ones.
    return (d.random.integers(0, 120, shape) - 60 * (dtype == "int8")).astype(dtype)


def grid(d, dtype, count=(), scale=0.02):
    zero = np.zeros(count, dtype) if count else levels(d, dtype)
    return [d.constant(d.random.uniform(scale, 2 * scale, count), "f"), d.constant(zero)]


def quantized(d, dtype, *shape, fixed=()):
    return [d.live(levels(d, dtype, *shape), fixed), *grid(d, dtype)]


def qlinear_conv(d):
    dtype = d.pick("uint8", "int8")
    weights = [d.constant(levels(d, "int8", 4, 3, 3, 3)), *grid(d, "int8", d.pick((), (4,)))]
    bias = d.maybe(d.constant, whole(d, 3000, 4))
    inputs = [
        *quantized(d, dtype, 2, 3, 6, 5, fixed=[1]),
        *weights,
        *grid(d, dtype, scale=0.3),
        bias,
    ]
    return d.foreign("QLinearConv", inputs, domain="", pads=[1, 0, 1, 0])


def qlinear_matmul(d):
    weights = [d.constant(levels(d, "int8", 6, 4)), *grid(d, "int8", d.pick((), (4,)))]
    inputs, result = (
        [*quantized(d, "uint8", 3, 6, fixed=[1]), *weights],
        grid(d, "uint8", scale=0.2),
    )
    if d.ints(0, 1):
        return d.foreign("QLinearMatMul", inputs + result, domain="")
    return d.foreign(
        "QGemm", [*inputs, d.constant(whole(d, 900, 4)), *d.pick(result, [])], alpha=0.5
    )


def qlinear_other(d):
    dtype = d.pick("uint8", "int8")
    x, result = quantized(d, dtype, 2, 3, 4, 6), grid(d, dtype)
    op = d.pick(
        "Add", "Mul", "Sigmoid", "LeakyRelu", "AveragePool", "GlobalAveragePool", "Concat", "Where"
    )
    other = quantized(d, dtype, 2, 3, 4, 6) if op in ("Add", "Mul", "Concat", "Where") else []
    inputs = [*result, *x, *other] if op == "Concat" else [*x, *other, *result]
    inputs = (
        [d.live(d.floats(2, 3, 4, 6) > 0)] * (op == "Where") + inputs if op == "Where" else inputs
    )
    attributes = {
        "LeakyRelu": {"alpha": 0.2},
        "AveragePool": {"kernel_shape": [2, 2], "channels_last": d.ints(0, 1)},
        "GlobalAveragePool": {"channels_last": d.ints(0, 1)},
        "Concat": {"axis": d.ints(-1, 2)},
    }
    return d.foreign(f"QLinear{op}", inputs, **attributes.get(op, {}))


def integer_product(d):
    kind, zero = d.pick("uint8", "int8"), d.maybe(d.constant, levels(d, "uint8"))
    if d.ints(0, 1):
        inputs = [d.live(levels(d, "uint8", 2, 3, 6), [2]), d.constant(levels(d, kind, 6, 4))]
        return d.foreign(
            "MatMulInteger",
            [*inputs, zero, d.constant(levels(d, kind, *d.pick((), (4,))))],
            domain="",
        )
    inputs = [
        d.live(levels(d, "uint8", 2, 3, 5, 5), [1]),
        d.constant(levels(d, "uint8", 4, 3, 3, 3)),
    ]
    return d.foreign(
        "ConvInteger", [*inputs, zero, d.constant(levels(d, "uint8"))], domain="", pads=[1] * 4
    )


def dynamic_quantization(d):
    x = d.live(d.floats(2, 3, 6) + d.pick(0, 5, -5), [2])
    if d.ints(0, 1):
        return d.foreign("DynamicQuantizeLinear", [x], 3, domain="")
    weights = [d.constant(levels(d, "int8", 6, 4)), *grid(d, "int8", d.pick((), (4,)))]
    return d.foreign("DynamicQuantizeMatMul", [x, *weights, d.maybe(d.weights, 4)])


def quantized_attention(d):
    x, x_scale, x_zero = quantized(d, "uint8", 2, 5, 8, fixed=[2])
    w_scale, w_zero = grid(d, "int8", d.pick((), (24,)), scale=0.005)
    inputs = [x, d.constant(levels(d, "int8", 8, 24)), d.weights(24), x_scale, w_scale]
    return d.foreign(
        "QAttention", [*inputs, mask(d, 5, 5, "ends keys"), x_zero, w_zero], num_heads=2
    )


def quantized_lstm(d):
    direction = d.pick("forward", "reverse", "bidirectional")
    n, count = 1 + (direction == "bidirectional"), d.pick((), (12,))
    inputs = [
        d.live(d.floats(5, 2, 4), [2]),
        *(d.constant(levels(d, "int8", n, k, 12)) for k in (4, 3)),
    ]
    inputs += [
        d.maybe(d.weights, n, 24),
        None,
        d.maybe(d.live, d.floats(n, 2, 3), [0, 2]),
        None,
        None,
    ]
    inputs += [*grid(d, "int8", (n, *count), 0.005), *grid(d, "int8", (n, *count), 0.005)]
    return d.foreign("DynamicQuantizeLSTM", inputs, 3, hidden_size=3, direction=direction)


def n_bits(d):
    bits, depth, block = d.pick(4, 4, 8), d.pick(64, 40), d.pick(16, 32)
    blocks = -(-depth // block)
    packed = whole(d, 256, 4, blocks, block * bits // 8, dtype="uint8")
    scales = d.random.uniform(d.pick(-0.1, 0.01), 0.1, 4 * blocks).astype("f")
    zeros = d.maybe(d.constant, whole(d, 256, 4 * -(-blocks * bits // 8), dtype="uint8"))
    inputs = [d.live(d.floats(2, 3, depth), [2]), d.constant(packed), d.constant(scales), zeros]
    return d.foreign("MatMulNBits", inputs, K=depth, N=4, bits=bits, block_size=block)


def block_table(d):
    bits = d.pick(4, 8)
    table, ids = (
        d.constant(whole(d, 256, 6, 4 * bits, dtype="uint8")),
        d.live(whole(d, 6, 2, 3, dtype="int64")),
    )
    zeros = d.maybe(d.constant, whole(d, 256, 6, bits // 4, dtype="uint8"))
    return d.foreign(
        "GatherBlockQuantized", [table, ids, d.weights(6, 2), zeros], bits=bits, block_size=16
    )


def preprocessing(d):
    x, some = d.floats(5, 3), d.floats(d.pick(1, 3)).tolist()
    x[0] = 0
    op, attributes = d.pick(
        ("Scaler", {"offset": some, "scale": some}),
        ("Normalizer", {"norm": d.pick("MAX", "L1", "L2")}),
        ("Binarizer", {"threshold": 0.2}),
        ("Imputer", {"imputed_value_floats": some, "replaced_value_float": 0.0}),
    )
    x = (x * 9).astype(d.pick("f", "int64")) if op in ("Scaler", "Normalizer") else x
    return d.foreign(op, [d.live(x, [1])], **ML, opsets=(9, 17), **attributes)


def linear_model(d):
    count, x = d.ints(1, 3), d.live(d.floats(6, 4), [1])
    given = {"coefficients": d.floats(count * 4).tolist(), "intercepts": d.floats(count).tolist()}
    given["post_transform"] = d.pick("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO")
    if d.ints(0, 1):
        return d.foreign("LinearRegressor", [x], **ML, targets=count, **given)
    # onnxruntime 1.23 leaves LOGISTIC off a lone score. There the fix is rolled back.
    assume(not (OLD_ONNXRUNTIME and count == 1 and given["post_transform"] == "LOGISTIC"))
    return d.foreign(
        "LinearClassifier", [x], 2, **ML, classlabels_ints=[7, 3, 5][: max(count, 2)], **given
    )


ROUNDING = [qlinear_conv, qlinear_matmul, qlinear_other]
MAKERS = [
    *(fused_conv, fused_gemm, fused_matmul, gelu, skip_norm, simplified_norm, embedding),
    *(attention, multi_head_attention, rotary, *ROUNDING, integer_product, dynamic_quantization),
    *(quantized_attention, quantized_lstm, n_bits, block_table, preprocessing, linear_model),
]


def check_rescue(make, seed, dynamic, target, build):
    draft = Draft(np.random.default_rng(seed), dynamic)
    original = make(draft)
    result = fix(original, target, build=build, inputs=draft.feeds)
    assert result.ok, result.reasons
    assert result.evidence.build.status == ("passed" if build else "not run")
    assert not {node.domain for node in result.model.graph.node} - {""}
    for wanted, got in zip(run(original, draft.feeds), run(result.model, draft.feeds), strict=True):
        assert (wanted.shape, wanted.dtype) == (got.shape, got.dtype)
        if make in ROUNDING and wanted.dtype.kind in "iu":
            # A result that lies between two levels may land on either.
            assert np.abs(got.astype(int) - wanted).max() <= 1
            assert np.mean(got != wanted) < 0.1
        else:
            np.testing.assert_allclose(got, wanted, rtol=5e-5, atol=5e-5)


@pytest.mark.parametrize("make", MAKERS)
@examples(10)
@given(
    seed=st.integers(0, 10**6), dynamic=st.booleans(), target=st.sampled_from(["rtx", "trt-10.3"])
)
def test_the_decomposition_matches_onnxruntime(make, seed, dynamic, target):
    check_rescue(make, seed, dynamic, target, build=False)


@needs_rtx
@pytest.mark.parametrize("make", MAKERS)
@examples(2)
@given(seed=st.integers(0, 10**6), dynamic=st.booleans())
def test_the_decomposition_builds(make, seed, dynamic):
    check_rescue(make, seed, dynamic, "rtx", build=True)


@needs_rtx
@pytest.mark.skipif(OLD_ONNXRUNTIME, reason="it leaves LOGISTIC off a lone score")
def test_one_logistic_score_gives_two_probabilities():
    draft = Draft(np.random.default_rng(0), dynamic=False)
    original = draft.foreign(
        "LinearClassifier", [draft.live(np.float32([[-2], [0.25]]), [1])], 2, **ML,
        classlabels_ints=[7, 3], coefficients=[1.0], intercepts=[0.0], post_transform="LOGISTIC",
    )  # fmt: skip
    result = fix(original, build=True)
    assert result.evidence.build.status == "passed"
    labels, chances = run(result.model, draft.feeds)
    assert labels.tolist() == [7, 3]
    np.testing.assert_allclose(chances, [[0.8808, 0.1192], [0.4378, 0.5622]], atol=1e-4)
