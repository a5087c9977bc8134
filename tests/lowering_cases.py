"""For each lowering, a node with attributes, shapes, an opset and a target drawn at random."""

import numpy as np

OLD = ["trt-7.2", "trt-8.0", "trt-8.2"]


def layer_norm(d):
    shape = d.ints(2, 4, d.ints(1, 4))
    axis, dtype = d.ints(0, len(shape) - 1), d.pick("f", "f", "e")
    weights = [d.constant(d.floats(*shape[axis:], dtype=dtype)) for _ in range(d.ints(1, 2))]
    x = d.live(d.floats(*shape, dtype=dtype), range(axis, len(shape)))
    outputs = d.pick(1, 3) if dtype == "f" else 1
    targets = [*OLD, "trt-8.5", *["rtx"] * (outputs > 1)]
    return d.node(
        "LayerNormalization",
        [x, *weights],
        [17, 18],
        targets,
        outputs,
        axis=axis - d.pick(0, len(shape)),
    )


def rms_norm(d):
    x = d.live(d.floats(2, 3, 4), [1, 2])
    axis = d.pick(-1, 1)
    return d.node(
        "RMSNormalization",
        [x, d.constant(d.floats(*(2, 3, 4)[axis:]))],
        [23],
        [*OLD, "trt-10.3"],
        axis=axis,
    )


def group_norm(d):
    x = d.live(d.floats(2, 6, *d.ints(2, 4, d.ints(1, 3))), [1])
    weights = [d.constant(d.floats(6)) for _ in range(2)]
    return d.node(
        "GroupNormalization",
        [x, *weights],
        [21],
        [*OLD, "trt-8.6", "trt-10.3"],
        num_groups=d.pick(1, 2, 3),
    )


def activation(d):
    op, opsets, attributes = d.pick(
        ("Gelu", [20], {"approximate": d.pick("tanh", "none")}),
        ("Mish", [18, 22], {}),
        ("HardSwish", [14, 22], {}),
        ("Shrink", [9, 13], {"bias": 0.3}),
        ("Swish", [24], {"alpha": 1.5}),
        ("IsInf", [10, 20], {}),
    )
    return d.node(op, [d.live(d.floats(3, 9) * 3)], opsets, OLD, **attributes)


def rounding(d):
    x = np.float32([*np.arange(-3, 3, 0.25), np.inf, 2**24 + 2])
    return d.node(d.pick("Round", "Sign", "IsNaN"), [d.live(x)], [11, 13], OLD[:2])


def mod(d):
    dtype = d.pick("f", "int32", "int64")
    if dtype == "f":
        a, b = d.floats(4, 5) * 50, d.floats(5)
    else:
        a = d.random.integers(-(2**31) + 1, 2**31, (4, 5)).astype(dtype)
        b = np.array([7, -3, 2**31 - 1, -(2**24) - 1, 1], dtype)
    fmod = 1 if dtype == "f" else d.pick(0, 1)
    return d.node("Mod", [d.live(a, [1]), d.constant(b)], [10, 13], OLD, fmod=fmod)


def bits(d):
    dtype = np.dtype(d.pick("uint8", "int8", "int32", "int64"))
    limits = np.iinfo(dtype)
    a, b = (d.random.integers(limits.min, limits.max, 80, dtype, endpoint=True) for _ in range(2))
    a[:2] = limits.min, limits.max
    op = d.pick("BitwiseAnd", "BitwiseOr", "BitwiseXor", "BitwiseNot", "BitShift", "BitShift")
    if op == "BitShift":
        counts = d.constant(np.arange(80) % (limits.bits + 3) - (dtype.kind == "i"), dtype)
        return d.node(
            op, [d.live(a, [0]), counts], [28], ["rtx"], direction=d.pick("LEFT", "RIGHT")
        )
    return d.node(
        op, [d.live(a, [0]), *[d.constant(b)] * (op != "BitwiseNot")], [18], ["rtx", "trt-10.3"]
    )


def narrow_integers(d):
    a, b = (d.random.integers(-128, 128, 60).astype("int8") for _ in range(2))
    b[b == 0], b[b == -1] = 3, 5
    op = d.pick("Add", "Sub", "Mul", "Div", "Max", "Less", "Mod")
    return d.node(op, [d.live(a, [0]), d.constant(b)], [14], ["rtx", "trt-8.6"])


def grid_sample(d):
    rank, opset = d.pick(2, 2, 3), d.pick(16, 20)
    opset = 20 if rank == 3 else opset
    mode = d.pick("nearest", "linear", *["cubic"] * (rank == 2))
    x = d.live(d.floats(2, 3, *d.ints(2, 5, rank)))
    grid = d.live(d.floats(2, *d.ints(1, 4, rank), rank) * 1.5, [-1])
    return d.node(
        "GridSample",
        [x, grid],
        [opset],
        [*OLD, *["trt-10.3"] * (rank == 3)],
        mode=mode if opset == 20 or mode == "nearest" else f"bi{mode}",
        padding_mode=d.pick("zeros", "border", "reflection"),
        align_corners=d.pick(0, 1),
    )


def einsum(d):
    sizes = dict(zip("abcde", d.ints(1, 4, 5), strict=True))
    terms = ["".join(d.random.choice(list(sizes), d.ints(1, 3))) for _ in range(d.ints(1, 3))]
    dots = d.pick("", "", "...")
    names = [
        d.live(d.floats(*[d.pick(1, 2)] * len(dots[:1]), *map(sizes.get, term))) for term in terms
    ]
    used = sorted(set("".join(terms)))
    result = "".join(d.random.permutation(used)[: d.ints(0, len(used))])
    equation = ",".join(dots + term for term in terms) + d.pick(f"->{dots}{result}", "")
    return d.node("Einsum", names, [12, 17], OLD[:2], equation=equation)


def trilu(d):
    x = d.live(d.floats(*d.ints(1, 5, d.ints(2, 4)), dtype=d.pick("f", "int32")))
    return d.node(
        "Trilu", [x, *[d.constant(d.ints(-3, 3))] * d.pick(0, 1)], [14], OLD, upper=d.pick(0, 1)
    )


def pad(d):
    mode, opset = d.pick("constant", "reflect", "edge", "wrap"), d.pick(9, 11, 19)
    opset = 19 if mode == "wrap" else opset
    x, pads = d.live(d.floats(4, 5, 6)), d.ints(-1 if mode == "constant" else 1, 3, 6)
    if opset == 9:
        return d.node("Pad", [x], [9], OLD[:2], mode=mode, pads=pads, value=1.5)
    axes = [d.constant([-1, 0])] if opset == 19 and d.pick(0, 1) else []
    inputs = [x, d.constant(pads[: 4 if axes else 6]), d.constant(1.5, "f"), *axes]
    return d.node("Pad", inputs, [opset], [*OLD[:2], *["trt-8.6"] * (mode == "wrap")], mode=mode)


def rotary(d):
    x = d.live(d.floats(2, 3, 4, 8), [1, 3])
    tables = [d.constant(d.floats(10, 4)) for _ in range(2)]
    positions = d.live(d.random.integers(0, 10, (2, 4)))
    return d.node(
        "RotaryEmbedding",
        [x, *tables, positions],
        [23],
        [*OLD, "trt-10.3"],
        interleaved=d.pick(0, 1),
    )


def attention(d):
    q, k, v = (
        d.live(d.floats(2, heads, length, 4), [1, 3]) for heads, length in ((4, 3), (2, 5), (2, 5))
    )
    return d.node(
        "Attention", [q, k, v], [23], ["rtx", "trt-8.6", "trt-10.3"], is_causal=d.pick(0, 1)
    )


def resize(d):
    mode = d.pick("nearest", "linear", "cubic")
    transform = d.pick(
        "half_pixel",
        "half_pixel_symmetric",
        "pytorch_half_pixel",
        "align_corners",
        "asymmetric",
        "tf_crop_and_resize",
    )
    attributes = {
        "mode": mode,
        "coordinate_transformation_mode": transform,
        "exclude_outside": d.pick(0, 1) * (mode == "cubic"),
    }
    attributes["nearest_mode"] = d.pick("floor", "ceil", "round_prefer_floor", "round_prefer_ceil")
    crops = transform == "tf_crop_and_resize"
    attributes["antialias"] = d.pick(0, 1) * (mode != "nearest" and not crops)
    partial = d.pick(0, 1)
    lead = [] if partial else [1, 2]
    attributes["axes"] = [2, 3] if partial else None
    x = d.live(d.floats(1, 2, *d.ints(5, 9, 2)), [0, 1])
    roi = (
        d.constant([*[0] * len(lead), 0.13, -0.21, *[1] * len(lead), 0.83, 1.17], "f")
        if crops
        else ""
    )
    if crops or d.pick(0, 1):
        # onnxruntime forgets to crop an axis whose size stays the same.
        sizes = [d.pick(3, 4, 10, 13) for _ in range(2)] if crops else d.ints(3, 13, 2)
        attributes["keep_aspect_ratio_policy"] = (
            d.pick("stretch", "not_larger", "not_smaller") if partial and not crops else "stretch"
        )
        inputs = [x, roi, "", d.constant([*lead, *sizes])]
    else:
        inputs = [
            x,
            roi,
            d.constant([*[1] * len(lead), d.pick(0.5, 0.63, 2), d.pick(0.75, 1, 1.7)], "f"),
        ]
    return d.node("Resize", inputs, [19], [*OLD, "trt-8.6", "rtx"], **attributes)


def tensorflow_resize(d):
    inputs = [
        d.live(d.floats(1, 2, 4, 5)),
        d.constant([], "f"),
        d.constant([1, 1, d.pick(2, 3, 1.5), d.pick(2, 0.6)], "f"),
    ]
    transform = "tf_half_pixel_for_nn"
    return d.node(
        "Resize",
        inputs,
        [11],
        [*OLD, "rtx"],
        coordinate_transformation_mode=transform,
        nearest_mode="floor",
    )


def pool(d):
    op, rank = d.pick("MaxPool", "MaxPool", "AveragePool", "LpPool"), d.ints(1, 3)
    attributes = {
        "kernel_shape": d.ints(2, 3, rank),
        "strides": d.ints(1, 3, rank),
        "ceil_mode": d.pick(0, 1),
    }
    attributes |= {"dilations": [2, *d.ints(1, 2, rank - 1)], "pads": d.ints(0, 1, 2 * rank)}
    outputs = d.pick(1, 2) if op == "MaxPool" else 1
    attributes |= {"MaxPool": {"storage_order": d.pick(0, 1)}, "LpPool": {"p": d.ints(1, 3)}}.get(
        op, {"count_include_pad": d.pick(0, 1)}
    )
    x = d.live(d.floats(2, 2, *d.ints(6, 8, rank)).round(d.pick(0, 5)))
    return d.node(
        op, [x], [10, 12, 19] if op == "MaxPool" else [19], [*OLD, "rtx"], outputs, **attributes
    )


def unpool(d):
    x = d.floats(2, 2, 3, 2)
    indices = d.random.permutation(x.size * 4)[: x.size].reshape(x.shape)
    return d.node(
        "MaxUnpool",
        [d.live(x), d.live(indices)],
        [9, 11],
        ["trt-8.2", "rtx"],
        kernel_shape=[2, 2],
        strides=[2, 2],
    )


def col2im(d):
    rank = d.ints(2, 3)
    image, block, strides, gaps, pads = (
        d.ints(5, 7, rank),
        d.ints(1, 3, rank),
        d.ints(1, 3, rank),
        d.ints(1, 2, rank),
        d.ints(0, 1, 2 * rank),
    )
    grid = [
        (image[a] + pads[a] + pads[a + rank] - (block[a] - 1) * gaps[a] - 1) // strides[a] + 1
        for a in range(rank)
    ]
    x = d.live(d.floats(2, 2 * np.prod(block), np.prod(grid)), [1])
    return d.node(
        "Col2Im",
        [x, d.constant(image), d.constant(block)],
        [18],
        [*OLD, "rtx"],
        strides=strides,
        dilations=gaps,
        pads=pads,
    )


def dft(d):
    inverse, onesided, axis, opset = d.pick(0, 1), d.pick(0, 1), d.pick(1, 2), d.pick(17, 20)
    parts = (2 if inverse else 1) if onesided else d.pick(1, 2)
    x = d.live(d.floats(2, *d.ints(3, 8, 2), parts), [-1])
    length = d.ints(3, 9)
    inputs = [x, d.pick("", d.constant(length)), *[d.constant(axis)] * (opset == 20)]
    return d.node(
        "DFT",
        inputs,
        [opset],
        [*OLD, "rtx"],
        inverse=inverse,
        onesided=onesided,
        axis=axis if opset == 17 else None,
    )


def stft(d):
    length = d.ints(4, 9)
    window = d.pick("", d.constant(d.floats(length)))
    inputs = [
        d.live(d.floats(2, 40, 1), [-1]),
        d.constant(d.ints(1, 5)),
        window,
        d.constant(length),
    ]
    return d.node("STFT", inputs, [17], [*OLD, "trt-10.3"], onesided=d.pick(0, 1))


def scatter(d):
    reduction, dtype = (
        d.pick("add", "mul", "max", "min", "none"),
        d.pick("f", "f", "int32", "int64"),
    )
    targets = ["trt-7.2"] if reduction == "none" else ["trt-7.2", "trt-8.6", "rtx"]

    def values(*shape):
        return d.live((d.floats(*shape) * 3).astype(dtype))

    if d.pick(0, 1):
        depth = d.ints(1, 2)
        indices = d.random.integers(-3, 3, (2, 3, depth))
        if reduction == "none":  # the winner among duplicates is not defined
            indices = np.stack([d.random.permutation(3)[None, :2]] * depth, -1)
        inputs = [
            values(4, 3, 2),
            d.live(indices, [-1]),
            values(*indices.shape[:2], *(4, 3, 2)[depth:]),
        ]
        return d.node("ScatterND", inputs, [18], targets, reduction=reduction)
    shape = d.ints(1, 3, 3)
    inputs = [values(4, 3, 5), d.live(d.random.integers(-3, 3, shape)), values(*shape)]
    return d.node("ScatterElements", inputs, [18], targets, reduction=reduction, axis=d.ints(-3, 2))


def gather(d):
    x = d.live(d.floats(3, 4, 5))
    if d.pick(0, 1):
        indices = d.live(d.random.integers(-3, 3, d.ints(1, 3, 3)))
        return d.node("GatherElements", [x, indices], [11, 13], ["trt-7.2"], axis=d.ints(-3, 2))
    indices = d.live(d.random.integers(-3, 3, (3, 2, d.ints(1, 2))), [-1])
    return d.node("GatherND", [x, indices], [13], OLD[:2], batch_dims=d.pick(0, 1))


def roi_align(d):
    ratio, opset = d.pick(0, 0, 1, 2), d.pick(10, 16)
    corners = d.random.uniform(-3, 12, (4, 2))
    rois = np.float32(np.hstack([corners, corners + d.random.uniform(0, 22, (4, 2))]))
    inputs = [d.live(d.floats(2, 3, 9, 7)), d.live(rois, [1]), d.live(d.random.integers(0, 2, 4))]
    return d.node(
        "RoiAlign",
        inputs,
        [opset],
        [*OLD, "rtx"],
        sampling_ratio=ratio,
        spatial_scale=d.pick(1.0, 0.5),
        output_height=d.ints(1, 3),
        output_width=d.ints(1, 3),
        mode=d.pick("avg", "max") if ratio else "avg",
        coordinate_transformation_mode=d.pick("half_pixel", "output_half_pixel")
        if opset == 16
        else None,
    )


def deform_conv(d):
    kernel, strides, gaps, pads = d.ints(1, 3, 2), d.ints(1, 2, 2), d.ints(1, 2, 2), d.ints(0, 1, 4)
    group, offset_group, taps = d.pick(1, 2), d.pick(1, 2), int(np.prod(kernel))
    out = [
        ((6, 7)[a] + pads[a] + pads[a + 2] - (kernel[a] - 1) * gaps[a] - 1) // strides[a] + 1
        for a in (0, 1)
    ]
    inputs = [
        d.live(d.floats(2, 4, 6, 7), [1]),
        d.constant(d.floats(6, 4 // group, *kernel)),
        d.live(d.floats(2, offset_group * taps * 2, *out) * 2, [1]),
        d.constant(d.floats(6)),
    ]
    inputs += [d.live(d.floats(2, offset_group * taps, *out), [1])] if d.pick(0, 1) else []
    return d.node(
        "DeformConv",
        inputs,
        [19, 22],
        [*OLD, "rtx"],
        strides=strides,
        dilations=gaps,
        pads=pads,
        group=group,
        offset_group=offset_group,
    )


def cumulative(d):
    op, opsets, targets = d.pick(
        ("CumProd", [26], [*OLD, "rtx"]), ("CumSum", [11, 14], ["trt-7.2"])
    )
    x = d.live((d.floats(*d.ints(1, 7, 3)) * 2).astype(d.pick("f", "int32")))
    return d.node(
        op,
        [x, d.constant(d.ints(-3, 2))],
        opsets,
        targets,
        exclusive=d.pick(0, 1),
        reverse=d.pick(0, 1),
    )


def positions(d):
    x = d.floats(3, 4, 5).round()
    kind, axis = d.pick("OneHot", "Hardmax", "ArgMax", "ReverseSequence"), d.ints(-3, 2)
    if kind == "OneHot":
        return d.node(
            kind,
            [d.live(np.int64(x * 2)), d.constant(4), d.constant([-1, 5], "f")],
            [11],
            OLD,
            axis=axis,
        )
    if kind == "ReverseSequence":
        time = d.pick(0, 1)
        lengths = d.live(d.random.integers(1, 4, x.shape[1 - time]))
        return d.node(
            kind, [d.live(x), lengths], [10], ["trt-7.2"], time_axis=time, batch_axis=1 - time
        )
    if kind == "Hardmax":
        return d.node(kind, [d.live(x)], [11, 13], OLD, axis=axis)
    return d.node(
        kind,
        [d.live(np.int32(x))],
        [13],
        OLD,
        axis=axis,
        select_last_index=d.pick(0, 1),
        keepdims=d.pick(0, 1),
    )


def recurrence(d):
    op, direction = d.pick("RNN", "GRU", "LSTM"), d.pick("forward", "reverse", "bidirectional")
    ways, gates = 1 + (direction == "bidirectional"), {"RNN": 1, "GRU": 3, "LSTM": 4}[op]
    x, lengths = d.live(d.floats(4, 2, 3), [1, 2]), d.maybe(d.constant, [2, 1], np.int32)
    shapes = [
        (ways, 4 * gates),
        *[(ways, 2, 2)] * (1 + (op == "LSTM")),
        *[(ways, 6)] * (op == "LSTM"),
    ]
    bias, *rest = (d.maybe(d.weights, *shape) or "" for shape in shapes)
    inputs = [
        x,
        d.weights(ways, 2 * gates, 3),
        d.weights(ways, 2 * gates, 2),
        bias,
        lengths or "",
        *rest,
    ]
    names = {"RNN": [], "GRU": ["Sigmoid"], "LSTM": ["Sigmoid", "Tanh"]}[op] + ["Affine"]
    own = {"GRU": {"linear_before_reset": d.pick(0, 1)}, "LSTM": {"input_forget": d.pick(0, 1)}}
    return d.node(
        op,
        inputs,
        [11, 14, 22],
        ["rtx", "trt-8.6"],
        2 + (op == "LSTM"),
        hidden_size=2,
        direction=direction,
        activations=names * ways,
        activation_alpha=[0.5] * ways,
        activation_beta=[0.1] * ways,
        clip=d.pick(None, 0.7),
        **own.get(op, {}),
    )


def integer_norm(d):
    op, scale = d.pick(
        ("ReduceL2", 1), ("ReduceL2", 2000), ("ReduceLogSumExp", 1), ("ReduceLogSumExp", 4)
    )
    x = d.live((d.floats(4, 3, 2) * 3 * scale).astype(d.pick(np.int32, np.int64)))
    return d.node(
        op, [x], [11, 13], ["rtx", "trt-10.3"], axes=d.pick([1], [0, -1]), keepdims=d.pick(0, 1)
    )


MAKERS = [
    recurrence,
    integer_norm,
    layer_norm,
    rms_norm,
    group_norm,
    activation,
    rounding,
    mod,
    bits,
    narrow_integers,
    grid_sample,
    einsum,
    trilu,
    pad,
    rotary,
    attention,
    resize,
    tensorflow_resize,
    pool,
    unpool,
    col2im,
    dft,
    stft,
    scatter,
    gather,
    roi_align,
    deform_conv,
    cumulative,
    positions,
]
