"""Messages of the projects that are built on TensorRT."""

from onnxdoc.kit import Log, Reading, Role, Sighting, Signature
from onnxdoc.kit.logs import Stage

from ._advice import ENV, of_config, of_machine, of_program
from ._closings import closing

_QUERIES = [
    *(
        f"{owner}{verb}_"
        for owner in ("", "Tensor.", "nn.functional.")
        for verb in ("is", "get", "set", "has")
    ),
    *(f"Tensor.__{name}__" for name in ("hash", "len", "format", "repr")),
    "autocast_",
]


def _step_failed(seen: Sighting, log: Log) -> Reading:
    if "onnx2tensorrt" in seen.text:
        return Reading(
            "mmdeploy could not build the engine, and the log does not show why.",
            "Most often its plugin library is not built or loaded, or the config's shapes are "
            "too large for the GPU. Read the [TRT] [E] lines before it. Run tools/check_env.py, "
            "and try a deploy config with smaller or static shapes.",
            id="build-failed",
            stage=Stage.BUILD,
        )
    if "torch2onnx" in seen.text:
        return Reading(
            "mmdeploy could not export the model, before TensorRT was reached.",
            "Read the traceback before it. Use the deploy config for this task, and the releases of "
            "mmcv and the codebase that this mmdeploy lists.",
            id="export-failed",
        )
    return closing("run-failed") if "visualize" in seen.text else Reading("", "")


SIGNATURES = [
    Signature(
        "step-failed", ("with Call id: <> failed",), role=Role.CONSEQUENCE, read=_step_failed
    ),
    of_machine(
        "missing-package",
        (
            "cannot import name <> from 'mmdeploy.apis.tensorrt",
            "cannot import name <> from 'mmdeploy.backend.tensorrt",
        ),
        "mmdeploy offers its TensorRT backend only if Python can import tensorrt, and it cannot.",
        f"Install tensorrt into this Python, and put its lib folder on the library path. {ENV}",
        stage=Stage.START,
    ),
    Signature(
        "network-not-loaded",
        ("-- failed to initialize", "failed to load network"),
        "The program could not load its network.",
        "The first error before it has the reason. Check the model's path and size, the names of "
        "its input and outputs (--input-blob, --output-blob) and its labels, and delete a cached engine.",
        Role.CONSEQUENCE,
    ),
    of_config(
        "bad-arguments",
        ("arguments not right",),
        "The program does not take these arguments.",
        "Give them as its usage line shows, with the model's size; they differ between its releases.",
        stage=Stage.START,
    ),
    Signature(
        "command-failed",
        (
            "CalledProcessError: Command",
            "trtexec execution fails",
            "Command <> returned non-zero exit status",
        ),
        "A command that the program ran has failed, and the log does not show that command's output.",
        "Run it by hand, or find its log file, and explain that.",
        Role.CONSEQUENCE,
        is_general=True,
    ),
    of_config(
        "bad-path",
        ("model format 'custom' not",),
        "jetson-inference does not know the model's file extension.",
        "Often the path or the name of the network is wrong. Give --model with the full path of "
        "an .onnx file, with the names of its input and outputs.",
    ),
    of_config(
        "no-engine-found",
        ("fallback as no engine was found",),
        "The program has no engine for this model or this size, and runs PyTorch instead.",
        "Export an engine for this checkpoint whose profile holds the size, the batch and the "
        "prompt's length, and select it.",
    ),
    of_machine(
        "built-without-tensorrt",
        ("Net backend not found: tensorrt",),
        "This build of mmdeploy's SDK has no TensorRT backend.",
        "Install its GPU runtime package, or compile it with MMDEPLOY_TARGET_BACKENDS=trt.",
    ),
    of_config(
        "wrong-device",
        (
            "is invalid for the backend tensorrt",
            "TensorRT requires cuda device",
        ),
        "mmdeploy was told to use the CPU, where no engine runs.",
        "Give --device cuda:0.",
    ),
    of_config(
        "bad-path",
        ("implementations tried: <>DirectoryModel", "no ModelImpl can read"),
        "mmdeploy's SDK was not given a model folder with deploy.json.",
        "Convert with --dump-info, and pass the work folder and not the engine.",
    ),
    Signature("weights-loading", ("Loading weights: <>.wts",), role=Role.CONTEXT),
    of_program(
        "unexpected-outputs",
        ("detected object has invalid classID",),
        "jetson-inference reads class ids that the labels do not have, so it reads the output in "
        "another layout than the model writes, or has too few labels.",
        "Give the model's own labels and the names of its outputs, and export it as that "
        "project's training scripts do.",
        stage=Stage.RUN,
    ),
    Signature("node-heading", ("Error occurred when executing",), role=Role.CONTEXT),
    Signature(
        "torch-queries",
        [f"Encountered known unsupported method torch.{start}<>" for start in _QUERIES],
        "torch2trt has no converter for calls that only read or set PyTorch's state.",
        "They add nothing to the network, so they do no harm.",
        Role.HARMLESS,
    ),
    of_program(
        "unknown-network",
        ("invalid built-in network",),
        "jetson-inference takes the name as one of its own networks, and has none of that name.",
        "Give a model of your own with --model (in Python, model= or argv), with its labels and "
        "the names of its input and outputs.",
        stage=Stage.START,
    ),
    of_config(
        "wrong-device",
        ("valid cpu backends of model <>TRT is not supported",),
        "FastDeploy was told to use TensorRT, and its device is still the CPU.",
        "Call use_gpu() on the option too.",
    ),
    of_config(
        "calibrator-missing",
        ("OpenCV is required to run INT8 calibrator",),
        "DeepStream-Yolo has no calibration table, and was compiled without the OpenCV that it needs to make one.",
        "Compile its library again with OPENCV=1, or give the table, or build in FP16.",
    ),
    of_config(
        "wrong-labels",
        ("didn't load expected number of class descriptions",),
        "The labels file has another number of lines than the model has classes.",
        "Use the one that was saved with the model.",
    ),
    of_program(
        "not-a-torch-model",
        ("model='<name>' is not a supported model format",),
        "Ultralytics does not know the format of {name} by its extension.",
        "Name an engine .engine.",
    ),
    Signature(
        "no-metadata",
        ("Metadata not found for",),
        "The engine lacks Ultralytics' metadata, so the class names and the task are guessed.",
        "Export it with Ultralytics, or give the task and the names.",
        Role.RISK,
    ),
    of_config(
        "bad-path",
        ("Could not find <name> in data directories",),
        "The sample does not find its file {name}.",
        "Download the sample's data, and give its folder with --datadir.",
    ),
    of_config(
        "bad-arguments",
        ("no input dimensions given",),
        "tao-converter was not given the input's dimensions.",
        "Give -d C,H,W, or -p with a converter that has it; and see that the key's variable is "
        "not empty.",
        stage=Stage.START,
    ),
]
