from onnxdoc.kit import Signature

_FIX = "'onnxdoc fix' rewrites it."

SIGNATURES = [
    Signature(
        "computed-parameter",
        (
            "inputs.at(<>).is_weights()",
            "scales_input.is_weights()",
            "is required to be an initializer",
            "must be an initializer",
            "must be an initializers",
            "must an initializer",
            "should be a constant tensor",
            "does not support dynamic CumSum",
            "only supports multi-input conv",
            "two inputs (data and weights) are allowed only in explicit",
            "does not support dynamic axes",
            "must resolve to a build-time constant",
            "only supports input K as an initializer",
        ),
        "A node[[ ({node})]] needs a parameter as a constant, and the graph computes it: {gist}.",
        "'onnxdoc fix' folds it; if it follows an input's size, add --static-shapes. A later "
        "TensorRT takes more of these as they are.",
        rules=("resize-computed-scales", "axes-as-input"),
    ),
    Signature(
        "topk-limit",
        ("K exceeds the maximum value allowed",),
        "A TopK[[ ({node})]] has a K above the limit of 3840.",
        "Lower K, such as a detector's pre_top_k; a sort is exported as a TopK of everything, so "
        "sort in parts or outside the engine.",
    ),
    Signature(
        "bool-operand",
        (
            "does not support BOOL input type for the <op> operator",
            "requires bool or uint8 I/O but node can not be handled by Myelin",
            "invalid weights type of Bool",
            "bool I/O but node can not be handled by Myelin",
            "Found unsupported input type of BOOL",
            "and the given inputs with type BOOL",
        ),
        "A BOOL tensor reaches an operator[[ ({op})]] that does not take it in this version.",
        "'onnxdoc fix' casts around it. Marking all outputs, as Polygraphy can, does this too: "
        "mark only a few.",
        rules=tuple(
            f"bool-{kind}"
            for kind in [
                "arithmetic",
                "equal",
                "gather",
                "image",
                "reduction",
                "slice",
                "tile",
                "where",
            ]
        ),
    ),
    Signature(
        "resize-transform",
        (
            "only support round_prefer_floor nearest mode in tf_half_pixel_for_nn",
            "TensorRT only supports half_pixel",
        ),
        "A Resize[[ ({node})]] has a coordinate transform or a rounding that TensorRT lacks.",
        _FIX,
        rules=("resize-on-7", "resize-tensorflow-sizes"),
    ),
    Signature(
        "resize-antialias",
        ("Antialiasing is not supported",),
        "A Resize[[ ({node})]] has antialias=1.",
        _FIX,
    ),
    Signature(
        "volume-limit",
        (
            "tensor volume exceeds <>dimensions are <shape>",
            "tensor volume exceeds",
            "Assertion size <= std::numeric_limits",
            "exceeds the limit of 2^31",
            "exceeds 2147483647",
            "exceeds the maximum number of elements",
            "exceeds the maximum element count",
            "Region <> is too large",
        ),
        "A tensor inside the network[[ ({shape})]] has more than 2^31 elements at the largest "
        "shapes.",
        "Lower the maximum shapes, or tile the input.",
    ),
    Signature(
        "scatter-nd-reduction",
        (
            "Attribute reduction is not supported",
            "ScatterND with reduction is not supported",
            "Unsupported reduction type",
        ),
        'A scatter[[ ({node})]] has a reduction attribute, which this version refuses, sometimes even as "none".',
        _FIX,
        rules=("scatter-elements-reduction", "scatter-nd-written-default"),
    ),
    Signature(
        "scatter-elements-size",
        ("Indices dimensions must be less than data dimensions",),
        "A ScatterElements[[ ({node})]] has more indices than data along an axis.",
        _FIX,
    ),
    Signature(
        "volume-grid-sample",
        ("addGridSample",),
        "GridSample refuses its input, which before 11.2 must be of rank 4.",
        "'onnxdoc fix' rewrites one of rank 5.",
    ),
    Signature(
        "shape-tensor-rank",
        ("applied to shape tensor must have 0 or 1 reshape dimensions",),
        "Sizes are computed in a tensor of rank 2, as PyTorch does for the amounts of a Pad.",
        "Use 'onnxdoc fix --static-shapes', or 8.5 or later.",
        rules=("computed-parameter",),
        flags=("--static-shapes",),
    ),
    Signature(
        "pad-mode",
        (
            "only supports constant 0 padding",
            'mode == "constant" && value == 0',
        ),
        "A Pad[[ ({node})]] reflects, repeats the edge or fills with another value than 0, which "
        "takes 8.2.",
        _FIX,
    ),
    Signature(
        "pad-outer-axes",
        ("only supports padding on the outer two dimensions",),
        "A Pad[[ ({node})]] is on other axes than the last two, which takes 8.2. The tensor may "
        "still be NHWC.",
        _FIX,
    ),
    Signature(
        "max-pool-indices",
        ("does not support the indices output in MaxPool", "outputs for MaxPool nodes"),
        "A MaxPool[[ ({node})]] returns its indices.",
        _FIX,
        rules=("unused-extra-output",),
    ),
    Signature(
        "squeeze-without-axes",
        ("Cannot infer squeeze dimensions from a dynamic shape",),
        "A Squeeze[[ ({node})]] names no axis, and its input is dynamic.",
        "Name the axis, as in x.squeeze(1).",
        rules=("implicit-squeeze",),
    ),
    Signature(
        "conv1d-filled-bias",
        ("nbdims_bias == 4 || nbdims_bias == 5",),
        "The builder fails on a 1-D Conv of varying size to which a filled tensor is added.",
        _FIX,
    ),
    Signature(
        "attention-kernel",
        ("Attention operation was not supported by a dedicated kernel",),
        "An Attention has sizes or types for which there is no fused kernel.",
        _FIX,
    ),
    Signature(
        "size-overflow",
        ("shape calculation overflow",),
        "A size overflowed as TensorRT worked it out.",
        "Try small static shapes. If that passes, the inputs or the maximum shapes are too large, or a "
        "size has no bound, as when it depends on data. If not, look for a huge constant in the "
        "arithmetic on sizes, such as the end of a Slice, and fold the constants.",
        is_symptom=True,
    ),
    Signature(
        "unbounded-size",
        ("tensor volume exceeds <>dimensions are [2147483647,",),
        "A tensor has an axis of 2147483647, which stands for a size with no bound.",
        "Smaller inputs will not help. Give the Loop a trip count, or bound the size that "
        "depends on data; 'onnxdoc check' names the node.",
        rules=("loop-without-trip-count", "data-dependent-shape", "volume-limit"),
    ),
]
