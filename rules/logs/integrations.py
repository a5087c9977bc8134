"""Torch-TensorRT, torch2trt, TF-TRT and Paddle, which hand parts of a graph to TensorRT."""

from onnxdoc.kit import Role, Signature
from onnxdoc.kit.logs import Clue, Stage

from ._advice import nearby, of_config, of_machine, of_model, of_program

SIGNATURES = [
    of_model(
        "torch-outputs",
        [
            f"{kind}' object has no attribute '_trt'"
            for kind in ("list", "dict", "tuple", "OrderedDict")
        ],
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
            "Target <op> does not support",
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
        (
            "__torch__.torch.classes.tensorrt.Engine'",
            "Unsupported target type for node <>tensorrt.execute_engine",
        ),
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
        "Give min, opt and max for each tensor that the log names, under that name, "
        "with set_trt_dynamic_shape_info, "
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
    of_machine(
        "torch-runtime-missing",
        ("Invalid backend: 'tensorrt'", "Invalid backend: 'torch_tensorrt'"),
        "torch.compile does not know Torch-TensorRT's backend.",
        "Install torch-tensorrt, and import it first.",
    ),
    of_config(
        "precision-flag-refused",
        ("use_explicit_typing<>enabled_precisions",),
        "With explicit typing, Torch-TensorRT takes the types from the model and refuses "
        "enabled_precisions.",
        "Drop enabled_precisions and cast the model, or pass use_explicit_typing=False.",
    ),
    Signature(
        "torch-fallback",
        ("Skipping this subgraph, since min_block_size", "TRT conversion failed on the subgraph"),
        "Torch-TensorRT left a part of the graph to PyTorch: {gist}.",
        "Lower min_block_size for a small part. For a failure, pass_through_build_failures=True "
        "raises its error.",
        Role.RISK,
    ),
    Signature(
        "tensorflow-fallback",
        ("Number of TensorRT candidate segments: 0",),
        "TF-TRT found no part of the graph to convert.",
        "Lower minimum_segment_size, freeze the graph, and see which operations the log lists as "
        "not converted.",
        Role.RISK,
    ),
]

LOG_CLUES = [
    nearby(
        "torch-conversion",
        r"torch\.jit\.frontend|torch\.jit\.script\(",
        "The model cannot be scripted: trace it with torch.jit.trace first, or use ir='dynamo'.",
    ),
    Clue(
        "torch-conversion",
        r"in training mode",
        "Call model.eval() first.",
    ),
    Clue(
        "torch-conversion",
        r"dimension specs",
        "Give one Input for each tensor that forward takes.",
    ),
    Clue(
        "torch-conversion",
        r"when it's implicit",
        "Set explicit_batch_dimension=True.",
    ),
]
