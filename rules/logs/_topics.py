"""What the words of an unlisted error say of where to look."""

import re
from typing import NamedTuple

from onnxdoc.kit.logs import Fault

from ._advice import ENV, REBUILD


class Topic(NamedTuple):
    id: str
    words: re.Pattern[str]
    fault: Fault | None
    subject: str
    help: str


def topic(id: str, words: str, fault: Fault | None, subject: str, help: str) -> Topic:
    return Topic(id, re.compile(words, re.IGNORECASE), fault, subject, help)


# The first that fits is taken.
TOPICS = [
    topic(
        "library-mismatch",
        r"^(?!.*denied).*(?:caskk(?:ernel)?lib|kernel library|builder.resource)",
        Fault.MACHINE,
        "the builder's library of kernels",
        "Most often nvinfer and its builder resource library are of different releases or CUDA "
        f"builds, or one is damaged: keep one TensorRT on the library path, and reinstall it. {ENV}",
    ),
    topic(
        "plugin-not-registered",
        r"(?:not|unable to|failed to|n't) find plugin\b(?! lib| creator)|plugin (?:was )?not found",
        None,
        "a plugin that is not registered",
        "If it is a plugin, load its library first, or call init_libnvinfer_plugins. If it is an "
        "ONNX operator, this TensorRT lacks it: use a later one. 'onnxdoc check' tells which.",
    ),
    topic(
        "plugin-registered-twice",
        r"(?:creator|plugin).{0,80}(?:exists already|already (?:exists|registered))",
        Fault.PROGRAM,
        "a plugin that is registered twice",
        "Load its library once and in one way: a plugin that registers itself needs no loadLibrary. "
        "If two plugins share the name, give one another version or namespace.",
    ),
    topic(
        "plugin-not-registered",
        r"(?:not|unable to|failed to|n't) (?:get|find|found|load|regist)\w*\b.{0,60}\b(?:plugin ?)?creator"
        r"|(?:creator|plugin)\b.{0,40} not (?:found|registered|loaded)"
        r"|not in the (?:list of )?plugins?\b",
        Fault.PROGRAM,
        "a plugin that is not registered",
        "Compile its library again, for the very TensorRT that this process loads, and load it "
        "first; for a stock plugin, call init_libnvinfer_plugins.",
    ),
    topic(
        "engine-unreadable",
        r"(?:engine|plan)\b.{0,40}(?:incompatible|not compatible|corrupt)|please rebuild"
        r"|serialization version",
        Fault.ENGINE,
        "an engine that does not fit this machine or this TensorRT",
        REBUILD,
    ),
    topic(
        "built-without-tensorrt",
        r"(?:not|n't|n't been|not been) (?:buil[dt]|compiled?) with (?:tensorrt|trt)|buil[dt] without tensorrt",
        Fault.MACHINE,
        "a framework that was built without TensorRT",
        "Install its build for the GPU and TensorRT, or compile it with TensorRT switched on.",
    ),
    topic(
        "compiler-library",
        r"\bnvrtc\b",
        Fault.MACHINE,
        "NVRTC, CUDA's run-time compiler",
        "Install the CUDA that this TensorRT was built for, put it first on the library path, and "
        f"build the engine again. {ENV}",
    ),
    topic(
        "dla-failure",
        r"\b(?:nv|cu)?dla(?:\b|_)|isdla|dlacore|dlautils|nvmedia|nvmregion",
        None,
        "the DLA",
        "Build without the DLA to be sure of it, and see that this board has one and that the "
        "process can reach it. Then allow GPU fallback, and give the DLA fewer "
        "layers, static shapes and FP16 or INT8; a later JetPack may also help.",
    ),
    topic(
        "gpu-mismatch",
        r"\bsm[ _]?\d{2,3}\b|(?-i:\bSM\b|\bsmVer)|supported gpu|no kernel image"
        r"|compute capabilit|\bhardware\b|(?<!model )architecture(?! for|.*CausalLM)"
        r"|\b(?:ampere|hopper|blackwell|turing|volta)\b"
        r"|(?:this|current) (?:gpu|device|platform)",
        Fault.MACHINE,
        "what the GPU can do",
        "If this GPU lacks the precision or the feature, build without it or use a later GPU. If it "
        "has it, this TensorRT or plugin is too old to know the GPU. An engine must be built on the "
        f"GPU that runs it, so with several select the right one first. {ENV}",
    ),
    topic(
        "driver-failure",
        r"\bdriver (?:error|version)|\bnvml|\bcuinit|get (?:the )?device count",
        Fault.MACHINE,
        "the NVIDIA driver",
        f"Update the driver, and check that CUDA, cuDNN and TensorRT are a supported set. {ENV}",
    ),
    topic(
        "workspace-too-small",
        r"(?:insufficient|not enough|increas\w+|exceed\w*)(?: \w+){0,3} (?:workspace|scratch)"
        r"|mem(?:ory)? ?budget",
        Fault.CONFIG,
        "the workspace",
        "Raise the workspace, or use smaller maximum shapes. If that changes nothing, the GPU is "
        "short of memory, or a layer has no kernel at that precision.",
    ),
    topic(
        "kernel-limit",
        r"(?:insufficient|not enough|exceed\w*|too (?:much|large))(?: \w+){0,4} shared mem",
        None,
        "a kernel that needs more shared memory than this GPU gives a block",
        "Free memory does not help. Use a shorter sequence or smaller sizes, another kernel for that "
        "layer (in TensorRT-LLM, multi-block mode), or a later GPU.",
    ),
    topic(
        "out-of-memory",
        r"(?:insufficient|not enough|out of)(?: \w+){0,2} memory"
        r"|(?:failed to|could not|cannot|unable to)(?: be)? allocate|allocation fail",
        Fault.MACHINE,
        "a lack of memory",
        "Free the GPU of other work, or use smaller maximum shapes or FP16.",
    ),
    topic(
        "builder-setting",
        r"builderflag|previewfeature|tactic ?source|memory ?pool|strongly.typed"
        r"|explicit.precision|weight.streaming|(?:version|hardware).compatib",
        Fault.CONFIG,
        "a setting of the builder",
        "Change or drop the flag or the option that the message names, on the config or in create_network.",
    ),
    topic(
        "calibration-failed",
        r"calibrat|dynamic ?range|scales? for tensor",
        None,
        "INT8 calibration",
        "See first that the model builds without INT8. Then check that the calibrator finds its files and gives "
        "finite data of the profile's opt shape for every input, and delete an old cache. Q/DQ "
        "nodes need no calibrator.",
    ),
    topic(
        "quantization-refused",
        r"^(?!.*(?:[a-z]Error: |checkpoint|modelopt)).*quantiz|\bq/?dq|zero.point",
        Fault.MODEL,
        "the Q/DQ nodes",
        "Quantize symmetrically, with Q/DQ pairs only before the inputs and weights of a layer, "
        "fold the constants, and leave that layer in float if it still fails. A later TensorRT "
        "takes more; 'onnxdoc check' knows the limits.",
    ),
    topic(
        "bad-path",
        r"\b(?:file(?:name)?|path|directory|folder)\b.{0,280}(?:not found|does(?: not|n't) exist|is missing$)"
        r"|no such file|(?:not|unable to|failed to) (?:find|open|read) (?:\w+ ){0,3}file"
        r"|error opening (?:\w+ )?file|not find [/~]|confirm your file path|read_files_in_dir"
        r"|(?:not|unable to|failed to) (?:find|open|read|load) .{0,200}"
        r"\.(?:json|txt|ya?ml|names|cfg|avi|mp4|jpe?g|png)\b",
        Fault.CONFIG,
        "a file that is not found",
        "Check the path, the working folder and, in a container, the mounts. If a download or a "
        "build should have made the file, look at why that failed.",
    ),
    topic(
        "bad-path",
        r"permission denied|read-only file system|access is denied|WinError 5\]",
        Fault.CONFIG,
        "a file that this user may not use",
        "Write to a folder of your own, or change the file's owner or mode. On Windows, close the "
        "program that uses it.",
    ),
    topic(
        "import-failed",
        r"failed to import module|cannot import name",
        Fault.MACHINE,
        "a module or a name that the installed package lacks",
        f"Install the release of it that the program was written for. {ENV}",
    ),
    topic(
        "version-refused",
        r"\b(?:tensorrt|trt|cuda|cudnn|jetpack|jetson|torch)\b ?(?:version )?(?:[>=]=|is too)"
        r"|\b(?:tensorrt|trt|cuda|cudnn|jetpack|torch) (?:version (?:must|should) be"
        r"|(?:must|should) be [a-z ]{0,25}\d+\.\d|(?:must|should) be (?:at least|[>=]|version|\d))"
        r"|not supported (?:in|by|with) (?:tensorrt|cuda|jetpack) \d.{0,60}requir"
        r"|version .{1,30} is installed, but version"
        r"|(?:tensorrt|torch) version.{0,20}(?:does not match|is not compat)"
        r"|(?:requires?|needs?|unsupported) (?:tensorrt|jetpack|jetson platform)\b(?! d?type)",
        Fault.MACHINE,
        "a version that the program does not take",
        f"Install the version that it names, or a release of the program for yours. {ENV}",
    ),
    topic(
        "export-failed",
        r"(?:failed to|cannot|unsupported:?) (?:export an onnx|onnx export of)|onnx symbolic"
        r"|to onnx opset|(?:while|failed to) export\w* \w+ to onnx",
        Fault.MODEL,
        "the export to ONNX, before TensorRT was reached",
        "Export at a later opset or with a later PyTorch. If a value must be constant, make it a "
        "Python number in the model's code.",
    ),
    topic(
        "unexpected-outputs",
        r"(?:unexpected|wrong|incorrect) (?:number of (?:bindings|outputs)|output (?:dim|shape|size))"
        r"|\boutputs?\b.{0,30}(?:unexpected|wrong|incorrect) (?:length|dim|shape|size)",
        Fault.PROGRAM,
        "outputs that are not those that the program expects",
        "Compare their number, order and shapes with the code's. Export with that project's own "
        "script and the release of the model that it names.",
    ),
    topic(
        "unknown-tensor",
        r"expected (?:tensors?|inputs?|outputs?|bindings?) (?:\w+ )?(?:not found|missing)"
        r"|not find (?:output|input|binding):? \w+ (?:of|in)\b"
        r"|(?:tensor|binding) names? .{0,40}(?:not the same|do(?:es)? not match)",
        Fault.PROGRAM,
        "names of inputs or outputs that the engine lacks",
        "Build the engine with the release and the export script of the program that runs it, or "
        "use the names that get_tensor_name lists.",
    ),
    topic(
        "binding-type",
        r"\bdtype mismatch|bits per sample mismatch|data ?type mismatch.{0,30}\binput"
        r"|\binput.{0,60}expect\w* (?:d|data ?)type",
        Fault.PROGRAM,
        "an input of another type than the engine was built for",
        "Cast the input to the type that is expected, or build the engine for this one.",
    ),
    topic(
        "refit-refused",
        r"refit",
        Fault.CONFIG,
        "refitting",
        "Build the engine with the refit flag, and give every weight that get_missing_weights "
        "lists, in its original name, size and type.",
    ),
    topic(
        "batch-too-large",
        r"batch.?size (?:is )?too large"
        r"|batch.{0,60}(?:exceed|greater|larger|more than|[<>]).{0,40}max\w*.?batch"
        r"|max\w*.?batch.{0,60}(?:at least|too small|is (?:less|smaller))|exceeds? (?:the )?max\w*.batch",
        Fault.CONFIG,
        "a batch above the maximum that was set",
        "Raise the maximum batch size, and build the engine again for it; or send smaller batches.",
    ),
    topic(
        "outside-profile",
        r"(?:shape|size|dim).{0,120}(?:within|between|out of|outside|exceeds?).{0,30}\bmin.{0,20}\bmax"
        r"|\blength.{0,40}exceeds?.{0,20}\bmax",
        Fault.CONFIG,
        "an input outside the range of shapes that was set",
        "Widen the range and build the engine again, or resize, pad or split the input.",
    ),
    topic(
        "profile-refused",
        r"\bprofiles?\b|\bk(?:min|opt|max)\b",
        Fault.CONFIG,
        "the optimization profile",
        "Give every dynamic input min, opt and max shapes that the model can take, and run it "
        "within them; 'onnxdoc check' with the same shapes tests them.",
    ),
    topic(
        "shape-mismatch",
        r"wildcard|\breshap|broadcast|shape can ?not be computed",
        Fault.MODEL,
        "shapes that do not fit a layer",
        "Check the input shapes and the profile against the model, and try static shapes. "
        "'onnxdoc check' with the same shapes names the node.",
    ),
    topic(
        "dynamic-size-refused",
        r"(?:not support\w*|cannot (?:be|have)|must not be)(?: \w+){0,3} dynamic"
        r"|buil[dt].time constant|must (?:be|have) static",
        Fault.MODEL,
        "a size that is dynamic where this TensorRT needs a fixed one",
        "Fix that axis at export, or use 'onnxdoc fix --static-shapes'; a later TensorRT may "
        "take it.",
    ),
]
