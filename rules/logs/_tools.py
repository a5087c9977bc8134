"""Reads an unlisted error from the tool that reports it.

The tool does not tell the cause, so the advice starts with a test that narrows it down.
"""

import re
from typing import NamedTuple

from onnxdoc.kit import Log, Reading, Sighting
from onnxdoc.kit.logs import ErrorParts, Fault

from ._advice import TORCH_CONVERTER, worded
from ._exceptions import from_exception


class _Tool(NamedTuple):
    marks: str
    """A pattern for the line."""
    id: str
    fault: Fault | None
    start: str
    help: str
    is_marked_nearby: bool = False

    def reading(self, parts: ErrorParts) -> Reading:
        return worded(self.id, self.fault, self.start, parts, self.help)


_TRITON = _Tool(
    r"autofill|model (?:tensor )?configuration|config\.pbtxt",
    "triton-config",
    Fault.CONFIG,
    "Triton refuses the config",
    "Correct config.pbtxt; 'onnxdoc check config.pbtxt' compares it with the model.",
)
_PARSER = _Tool(
    r"inferDims|NvDsInferParse",
    "deepstream-outputs",
    Fault.CONFIG,
    "DeepStream's custom parser does not fit the engine's outputs",
    "Export the model as that parser expects, or name the parser that fits its outputs.",
)
_TORCH = _Tool("torch_tensorrt", "torch-conversion", None, "Torch-TensorRT failed", TORCH_CONVERTER)
# The first that fits is taken.
_TOOLS = [
    _TRITON,
    _Tool(
        r"Error thrown at \S{0,120}core/runtime",
        "torch-runtime",
        None,
        "Torch-TensorRT's runtime failed",
        "Check that the inputs have the number, shapes, types and device that the module was "
        "compiled for, and that the same Torch-TensorRT, TensorRT and GPU compiled it. If so, it is "
        "a defect of Torch-TensorRT: try a later release.",
    ),
    _Tool(
        r"Error thrown at \S{0,120}core/|(?:TRTorch|Torch-TensorRT[\w ]{0,20}) Conversion Context\]",
        "torch-conversion",
        Fault.MODEL,
        "Torch-TensorRT cannot convert the graph",
        "Leave that operation to PyTorch with torch_executed_ops, use ir='dynamo' in a later "
        "release, or export to ONNX.",
    ),
    _Tool(
        r"tensorrt_execution_provider|TensorRT EP",
        "provider-failed",
        None,
        "onnxruntime's TensorRT provider failed",
        "See whether trtexec builds the model, and read its error if not. If it does, delete the "
        "engine cache, run onnxruntime's symbolic_shape_infer on the model, or try a later "
        "onnxruntime, which custom operators and subgraphs may need.",
    ),
    _PARSER,
    _Tool(
        r"NvDsInferContext|nvdsinfer",
        "deepstream-failed",
        None,
        "DeepStream's nvinfer failed",
        "'onnxdoc check' on nvinfer's config compares it with the model; delete an old engine, so "
        "that it is built again.",
    ),
    _Tool(
        r"\[ONNXRuntimeError\]|onnxruntime::",
        "provider-failed",
        None,
        "onnxruntime failed",
        "Try the CPU provider. If that fails too, the model or its inputs are at fault, and "
        "'onnxdoc check' says how; if not, match CUDA, cuDNN and TensorRT to this onnxruntime.",
    ),
    _Tool(
        r"ERROR from \w+: |gst-(?:stream|resource|core)-error",
        "pipeline-failed",
        Fault.CONFIG,
        "A GStreamer element failed",
        "Check that element's source, caps and settings; GST_DEBUG=3 shows more. If it runs "
        "without nvinfer, read nvinfer's lines before it.",
    ),
    _Tool(
        r"paddle/(?:fluid|phi)",
        "paddle-failed",
        None,
        "Paddle's own check failed",
        "Run it without TensorRT. If that fails too, the inputs or the model are at fault. If not, "
        "check the shape ranges and that this Paddle was built for this TensorRT; or keep that "
        "operator out with exp_disable_tensorrt_ops or min_subgraph_size.",
        is_marked_nearby=True,
    ),
    _Tool(
        r"tf2tensorrt|\] DefaultLogger",
        "tensorflow-conversion",
        None,
        "TF-TRT reports an error",
        "If the program goes on, TensorFlow runs that part, and the results may still be right. "
        "Raise minimum_segment_size, give static shapes, or export to ONNX.",
    ),
    _Tool(
        r"\[(?:TensorRT|TRT)-LLM\]",
        "llm-failed",
        None,
        "TensorRT-LLM's own check failed",
        "Meet the condition that it names. Check that the options of the run, each request's sizes "
        "and the TensorRT-LLM release are those that the engine was built for.",
    ),
    _Tool(
        r"\[!\] |\[E\] Unrecognized Options",
        "polygraphy-refused",
        Fault.CONFIG,
        "Polygraphy refuses what it was given",
        "Correct the option or the input that it names. --help lists the options, and 'polygraphy "
        "inspect model' the model's names, shapes and types.",
    ),
    _Tool(
        r"onnx\.onnx_cpp2py_export",
        "invalid-model",
        Fault.MODEL,
        "ONNX's checker refuses the model",
        "After editing a graph, clean it up and sort it. Otherwise export again, with an opset "
        "that the installed onnx knows. The checker also refuses plugins, which TensorRT takes.",
    ),
]

parser_unfit = _PARSER.reading


def converter_refused(parts: ErrorParts) -> Reading:
    advice = (
        "The debug log names the operation: leave it to PyTorch with torch_executed_ops, and look "
        "for an empty tensor there. Or use a later release, or export to ONNX."
    )
    start = "TensorRT refuses a layer that Torch-TensorRT wrote"
    return worded("torch-conversion", Fault.MODEL, start, parts, advice)


def from_tool(parts: ErrorParts, seen: Sighting, log: Log) -> Reading | None:
    if "Invalid argument: " in seen.text and log.facts.tool == "Triton":
        return _TRITON.reading(parts)
    around = " ".join(text for _, text in seen.context)
    for tool in _TOOLS:
        if re.search(tool.marks, around if tool.is_marked_nearby else seen.text):
            return tool.reading(parts)
    if parts.exception.endswith("ImportError") and "torch_tensorrt" in around:
        advice = (
            "Install the torch that this release of Torch-TensorRT was made for, from one index."
        )
        return worded("import-failed", Fault.MACHINE, "An import failed", parts, advice)
    is_thrown = parts.exception or re.search(r"what\(\)|throw", seen.text)
    is_native = log.facts.tool == "Torch-TensorRT" and not parts.exception
    if is_thrown and (is_native or _TORCH.marks in around):
        return _TORCH.reading(parts)
    return from_exception(parts, seen, log) if parts.exception else None
