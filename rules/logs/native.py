"""What the C++ runtime says of a program's mistakes."""

from onnxdoc.kit import Role, Signature

from ._advice import ENV, TRY_TRTEXEC, nearby, of_program

SIGNATURES = [
    of_program(
        "null-string",
        ("construct null not valid", "construction from null is not valid"),
        "A null pointer was taken for a string.",
        "Most often a plugin returns no name, version or namespace; next, a tensor's name, an "
        "argument or an environment variable is missing. Set the namespace in the plugin's "
        "constructor and in clone(). Otherwise check the arguments, and the index that the name "
        "was asked for.",
        is_symptom=True,
    ),
    of_program(
        "destroyed-early",
        ("pure virtual method called",),
        "An object was used after its end.",
        "Most often it is the logger, a calibrator or a plugin, which TensorRT does not copy. "
        "Keep it alive for as long as the builder, the runtime and the engine; make the logger "
        "static.",
        is_symptom=True,
    ),
    of_program(
        "absurd-size",
        (
            "what(): vector::_M_default_append",
            "larger than max_size()",
            "what(): basic_string::_M_create",
            "what(): basic_string::resize",
        ),
        "A buffer was given an impossible size.",
        "Most often it is the -1 of a file that did not open, or of a dynamic shape. Check the "
        "engine's path. With a dynamic engine, set the input shapes first and take the sizes from the context. "
        "If it arose inside a library, try a later release of that.",
        is_symptom=True,
    ),
    Signature(
        "gpu-call-failed",
        (
            "an instance of 'nvinfer1::CudaError",
            "an instance of 'nvinfer1::CudaRuntimeError",
            "an instance of 'nvinfer1::CudnnError",
            "an instance of 'nvinfer1::CudaDriverError",
        ),
        "A CUDA call failed inside TensorRT.",
        "As a program exits, that is an object freed after CUDA's end; earlier, a bad buffer or "
        f"too little memory. The line before it has CUDA's own error. {TRY_TRTEXEC}",
        Role.CONSEQUENCE,
    ),
    Signature(
        "kernel-compiler",
        ("pwgen::PwgenException",),
        "TensorRT could not compile or load a kernel that it generates.",
        "Most often the driver is older than the CUDA of this TensorRT, or another NVRTC is "
        f"loaded. Update the driver, and use the CUDA that this TensorRT was built for. {ENV}",
        Role.CONSEQUENCE,
    ),
    Signature(
        "internal-error",
        ("an instance of 'nvinfer1::InternalError", "an instance of 'nvinfer1::MyelinError"),
        "An internal check of TensorRT failed.",
        "That is probably a defect that the model sets off. The line before it has the check. "
        "Try a later release, FP32 or static shapes.",
        Role.CONSEQUENCE,
    ),
    Signature(
        "index-out-of-range",
        ("what(): vector::_M_range_check",),
        "An index is past the end of a list.",
        "Most often the engine has fewer inputs or outputs than the program expects, or the labels "
        "have fewer lines than the model has classes. If it arose in the parser, a node lacks an "
        "input, which 'onnxdoc check' finds.",
        is_symptom=True,
    ),
]

LOG_CLUES = [
    nearby(
        "index-out-of-range",
        r"Parsing model|Start parsing|onnx2trt_utils",
        "If parsing had not ended, a node lacks an input that this parser expects, as in a Loop "
        "that carries nothing: use a later TensorRT.",
    ),
]
