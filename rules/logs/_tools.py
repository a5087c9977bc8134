"""Reads an unlisted error from the tool that reports it."""

import re

from onnxdoc.kit import Log, Reading, Sighting
from onnxdoc.kit.logs import ErrorParts, Fault

from ._advice import worded
from ._exceptions import from_exception


def parser_unfit(parts: ErrorParts) -> Reading:
    advice = "Export the model as that parser expects, or name the parser that fits its outputs."
    start = "DeepStream's custom parser does not fit the engine's outputs"
    return worded("deepstream-outputs", Fault.CONFIG, start, parts, advice)


def converter_refused(parts: ErrorParts) -> Reading:
    advice = (
        "The debug log names the operation: leave it to PyTorch with torch_executed_ops, and look "
        "for an empty tensor there. Or use a later release, or export to ONNX."
    )
    start = "TensorRT refuses a layer that Torch-TensorRT wrote"
    return worded("torch-conversion", Fault.MODEL, start, parts, advice)


def from_tool(parts: ErrorParts, seen: Sighting, log: Log) -> Reading | None:
    is_of_config = re.search(r"autofill|model (?:tensor )?configuration|config\.pbtxt", seen.text)
    if is_of_config or ("Invalid argument: " in seen.text and log.facts.tool == "Triton"):
        advice = "Correct config.pbtxt; 'onnxdoc check config.pbtxt' compares it with the model."
        return worded("triton-config", Fault.CONFIG, "Triton refuses the config", parts, advice)
    if "Error thrown at" in seen.text and "core/runtime" in parts.source:
        advice = (
            "Give the compiled module inputs of the number, shapes, types and device that it was "
            "compiled for, and load it with the same Torch-TensorRT, TensorRT and GPU."
        )
        return worded("torch-runtime", None, "Torch-TensorRT's runtime failed", parts, advice)
    if "Error thrown at" in seen.text and "core/" in parts.source:
        advice = (
            "Leave that operation to PyTorch with torch_executed_ops, use ir='dynamo' in a later "
            "release, or export to ONNX."
        )
        start = "Torch-TensorRT cannot convert the graph"
        return worded("torch-conversion", Fault.MODEL, start, parts, advice)
    if "tensorrt_execution_provider" in seen.text or "TensorRT EP" in seen.text:
        advice = (
            "Run onnxruntime's symbolic_shape_infer on the model, delete the engine cache, and "
            "see whether trtexec builds it. Custom operators and subgraphs may need a later "
            "onnxruntime, or the CUDA provider."
        )
        return worded(
            "provider-failed", None, "onnxruntime's TensorRT provider failed", parts, advice
        )
    if "inferDims" in seen.text or "NvDsInferParse" in seen.text:
        return parser_unfit(parts)
    if "NvDsInferContext" in seen.text or "nvdsinfer" in seen.text:
        advice = (
            "'onnxdoc check' on nvinfer's config compares it with the model; delete an old "
            "engine, so that it is built again."
        )
        return worded("deepstream-failed", None, "DeepStream's nvinfer failed", parts, advice)
    if "[ONNXRuntimeError]" in seen.text:
        advice = (
            "Try the CPU provider. If that fails too, the model or its inputs are at fault, and "
            "'onnxdoc check' says how; if not, match CUDA, cuDNN and TensorRT to this onnxruntime."
        )
        return worded("provider-failed", None, "onnxruntime failed", parts, advice)
    if re.search(r"ERROR from \w+: |gst-(?:stream|resource|core)-error", seen.text):
        advice = (
            "Check that element's source, caps and settings; GST_DEBUG=3 shows more. If it runs "
            "without nvinfer, read nvinfer's lines before it."
        )
        return worded("pipeline-failed", Fault.CONFIG, "A GStreamer element failed", parts, advice)
    around = " ".join(text for _, text in seen.context)
    if "paddle/fluid" in around or "paddle/phi" in around:
        advice = (
            "Install the Paddle that was built for this CUDA and TensorRT. Then raise "
            "min_subgraph_size, give shape ranges, or keep that operator out with "
            "exp_disable_tensorrt_ops."
        )
        return worded("paddle-failed", None, "Paddle's TensorRT subgraph failed", parts, advice)
    if "tf2tensorrt" in seen.text or "DefaultLogger" in seen.text:
        advice = (
            "TensorFlow runs a part that TF-TRT cannot build, so the results may still be right. "
            "Raise minimum_segment_size, give static shapes, or export to ONNX."
        )
        return worded("tensorflow-conversion", None, "TF-TRT reports an error", parts, advice)
    if "[TensorRT-LLM]" in seen.text:
        advice = (
            "Meet the condition that it names. Check that the options of the run, each request's "
            "sizes and the TensorRT-LLM release are those that the engine was built for."
        )
        return worded("llm-failed", None, "TensorRT-LLM's own check failed", parts, advice)
    if "onnx.onnx_cpp2py_export" in seen.text:
        advice = (
            "After editing a graph, clean it up and sort it. Otherwise export again, with an opset "
            "that the installed onnx knows. The checker also refuses plugins, which TensorRT takes."
        )
        return worded(
            "invalid-model", Fault.MODEL, "ONNX's checker refuses the model", parts, advice
        )
    is_thrown = parts.exception or re.search(r"what\(\)|throw", seen.text)
    is_native = log.facts.tool == "Torch-TensorRT" and not parts.exception
    if is_thrown and (is_native or "torch_tensorrt" in around):
        advice = (
            "Install the Torch-TensorRT that goes with this PyTorch. If so, leave the operation "
            "to PyTorch with torch_executed_ops, or export to ONNX."
        )
        return worded("torch-conversion", None, "Torch-TensorRT failed", parts, advice)
    return from_exception(parts, seen, log) if parts.exception else None
