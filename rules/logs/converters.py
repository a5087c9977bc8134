"""Models that TF-TRT, torch2trt or Torch-TensorRT saved, and that do not load."""

from onnxdoc.kit import Log, Reading, Sighting

from ._advice import ENV, lines_before, of_machine, of_program
from .libraries import library_not_loaded


def _tensorflow_without_tensorrt(seen: Sighting, log: Log) -> Reading:
    """The warning before it names the file."""
    if tried := [text for text in lines_before(seen) if "cannot open shared" in text]:
        return library_not_loaded(tried[-1])
    return Reading(
        "TensorFlow cannot load the TensorRT that it was built for.",
        "Install the version of libnvinfer that it tried to open, and add its folder to "
        f"LD_LIBRARY_PATH; or use a TensorFlow for the TensorRT that you have. {ENV}",
    )


SIGNATURES = [
    of_machine(
        "built-without-tensorrt",
        ("Op type not registered <>TRTEngineOp",),
        "The model holds TF-TRT's nodes, and this TensorFlow has not registered that operation.",
        "In TensorFlow 1, import its tensorrt module before loading the graph. Otherwise use a "
        "build for the GPU with TensorRT, such as NVIDIA's container.",
    ),
    of_machine(
        "package-conflict",
        ("NodeDef mentions attr <> not in Op",),
        "The model was saved by a later TensorFlow than the one that loads it.",
        "Convert and run it with the same release.",
    ),
    of_machine(
        "missing-library",
        ("getInferLibVersion symbol not found",),
        read=_tensorflow_without_tensorrt,
    ),
    of_program(
        "checkpoint-unreadable",
        ("KeyError: 'engine'",),
        "The file that is loaded holds no engine, as when a TRTModule is given plain weights.",
        "Convert the model with torch2trt, save that result's state_dict, and load it.",
    ),
    of_machine(
        "torch-runtime",
        ("expected ) but found 'number' here",),
        "The saved module has a name such as x.1, which TorchScript cannot read back.",
        "Torch-TensorRT before 1.2 writes these when a part stays in PyTorch. Compile it again "
        "with a later release.",
    ),
    of_machine(
        "torch-runtime",
        ("Could not find a TensorRT engine binding for",),
        "Torch-TensorRT does not find an input or an output of its own engine.",
        "That is a defect of its releases around 1.3, in loading a module with several outputs. "
        "Use a later one.",
    ),
]
