from onnxdoc.kit import Role, Signature

SIGNATURES = [
    Signature(
        "fp16-norm",
        ("Detected layernorm nodes in FP16", "Running layernorm after self-attention"),
        "A layer norm runs in FP16, where its square can overflow and give NaN. It may be "
        "written out as mean, subtract, square and root.",
        "Keep it in FP32, or export at opset 17 for 8.6 or later.",
        Role.RISK,
        flags=("--precision fp16",),
    ),
    Signature(
        "fp16-constant",
        (
            "had the following issues when converted to FP16",
            "finite FP32 values which would overflow in FP16",
            "FP32 infinity values and converted them",
            "encountered issues when converting weights between types",
            "Subnormal FP16 values detected",
            "subnormal FP16 value",
            "Detected subnormal FP16 values",
            "If this is not the desired behavior, please modify the weights",
            "Check verbose logs for the list of affected weights",
        ),
        "Some constants lie outside the range of FP16. Tiny weights rarely matter; a huge mask "
        "value gives NaN.",
        "Compare the engine's results with FP32, and keep the layers of a mask in FP32.",
        Role.RISK,
        flags=("--precision fp16",),
    ),
    Signature(
        "fp16-range",
        ("outside of FP16 range",),
        "A constant is too large for FP16, and the build is in FP16.",
        "Build in FP32, or keep that layer in it. If the constant is a mask, make it -inf or "
        "-65504.",
        rules=("fp16-constant",),
        flags=("--precision fp16",),
    ),
]
