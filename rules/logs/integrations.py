"""Torch-TensorRT, torch2trt, TF-TRT and Paddle, which hand parts of a graph to TensorRT."""

from onnxdoc.kit import Role
from onnxdoc.kit.logs import Stage

from ._advice import of_config, of_model, of_program

SIGNATURES = [
    of_model(
        "torch-outputs",
        tuple(f"'{kind}' object has no attribute '_trt'" for kind in ("list", "dict", "tuple")),
        "torch2trt met a list or a dictionary where it needs a tensor.",
        "Most often it is what the model returns. Wrap the model so that it takes and returns a "
        "flat tuple of tensors, or export to ONNX.",
    ),
    of_model(
        "torch-unsupported",
        (
            "requested, but no such converter",
            "Not all operations in graph are supported by the compiler",
            "Unsupported operators listed below",
            "unable to convert all operations to TensorRT",
            "Full compilation specified but node",
            "Conversion of function <op> not currently supported",
            "Encountered known unsupported method <op>",
            "object has no attribute '_trt'",
            "Unsupported operator: <op>",
            "Unable to get schema for Node",
        ),
        "The PyTorch converter has no TensorRT form for an operation[[ ({op})]].",
        "Let it run in PyTorch (require_full_compilation=False, torch_executed_ops), replace it, "
        "write a converter, or export to ONNX.",
    ),
    of_config(
        "torch-64-bit",
        ("with truncate_long_and_double enabled", "enable truncate_long_and_double"),
        "The graph holds INT64 or float64 tensors, which this Torch-TensorRT narrows only when "
        "asked.",
        "Compile with truncate_long_and_double=True; later releases call it truncate_double. If it is "
        "set already, update Torch-TensorRT, or cast those tensors in the model.",
    ),
    of_program(
        "torch-runtime-missing",
        ("__torch__.torch.classes.tensorrt.Engine'",),
        "The module holds a TensorRT engine, and Torch-TensorRT's runtime is not loaded.",
        "Import torch_tensorrt before loading it. In C++, link libtorchtrt_runtime with "
        "--no-as-needed.",
        stage=Stage.LOAD,
    ),
    of_config(
        "paddle-shapes",
        (
            "dynamic shape info not set",
            "please enable trt dynamic_shape mode",
            "please enable trt dynamic shape mode",
        ),
        "Paddle gives TensorRT a part of the graph whose input is dynamic and has no range of "
        "sizes. That may be a tensor inside the model.",
        "Give min, opt and max for each tensor that the log names with set_trt_dynamic_shape_info, "
        "or record them with collect_shape_range_info and use enable_tuned_tensorrt_dynamic_shape.",
        quotes=True,
    ),
    of_config(
        "tensorflow-fallback",
        (
            "The native segment will be used instead",
            "Running native segment for",
            "subgraph conversion error for <>SKIPPING",
        ),
        "TF-TRT could not build an engine for a part of the graph, and TensorFlow runs that part.",
        "The results are right, and slower. TensorRT's reason is in the lines before it.",
        Role.RISK,
        quotes=True,
    ),
    of_config(
        "tensorflow-shapes",
        ("has an unknown non-batch",),
        "TF-TRT builds ahead of time, and a size other than the batch is dynamic.",
        "Fix the input's shape, or convert with is_dynamic_op=True or use_dynamic_shape=True.",
    ),
]
