"""What DeepStream's nvinfer asks of its config and its model."""

from onnxdoc.kit import Role, Signature
from onnxdoc.kit.logs import Fault, Stage

from ._advice import ENV, of_config, of_machine, of_model

_CHECK = "'onnxdoc check' on nvinfer's config compares it with the model."

SIGNATURES = [
    of_config(
        "deepstream-batch",
        ("Backend has maxBatchSize <has> whereas <wanted> has been requested",),
        "The engine takes a batch of {has}, and DeepStream's batch-size is {wanted}.",
        "Set batch-size to match, or free the batch with 'onnxdoc fix --dynamic-batch'.",
        rules=("frozen-batch",),
        flags=("--dynamic-batch",),
    ),
    Signature(
        "deepstream-rebuild",
        (
            "Deserialize engine failed because file path",
            "Deserialize engine failed from file",
            "deserialize backend context from engine from file <> failed, try rebuild",
            "deserialize engine from file <> failed",
            "could not find engine cache",
            "cache file invalid, profiling network",
            "cache file not found, profiling network",
        ),
        "The program found no engine that it can load, and builds one.",
        "That is normal on a first run. If DeepStream does it each time, set model-engine-file to the "
        "file that it writes.",
        Role.HARMLESS,
    ),
    of_config(
        "deepstream-config",
        ("failed to match config params",),
        "The engine does not fit nvinfer's config.",
        "Usually it is the batch size. Set batch-size to the model's, or free the batch with "
        "'onnxdoc fix --dynamic-batch'.",
        Role.CONSEQUENCE,
    ),
    of_config(
        "deepstream-parser",
        (
            "Could not find output coverage layer",
            "Could not find output bbox layer",
            "layer while parsing output",
        ),
        "The engine runs, and nvinfer reads its outputs with the default parser, which fits only "
        "DetectNet.",
        "Set parse-bbox-func-name and custom-lib-path to a parser for this model; for one that "
        "is no detector, set network-type.",
        stage=Stage.RUN,
    ),
    of_config(
        "deepstream-outputs",
        (
            "Failed to parse bboxes",
            "Failed to parse classification attributes",
            "Mismatch in the number of output buffers",
        ),
        "DeepStream's output parser failed on the model's outputs.",
        "Export the model as that parser expects, and check parse-bbox-func-name, "
        "num-detected-classes and output-blob-names.",
        follows=("deepstream-parser",),
        stage=Stage.RUN,
    ),
    of_config(
        "deepstream-library",
        ("Could not open lib: <library>, error string", "Could not open custom lib"),
        "nvinfer cannot load the library that custom-lib-path names[[, {library}]].",
        "Compile it on this machine, for this DeepStream and CUDA (CUDA_VER), and check the "
        "path, which is relative to the config. If the file is there, ldd shows what it lacks.",
        quotes=True,
        stage=Stage.START,
    ),
    of_config(
        "deepstream-function",
        (
            "dlsym failed to get func <name> pointer",
            "Could not find Custom Engine Creation Function '<name>'",
            "Custom parse function not found",
            "Failed to find custom parse function",
        ),
        "The library in custom-lib-path has no function of the name that the config gives[[, "
        "{name}]].",
        "Check parse-bbox-func-name and engine-create-func-name for spelling and trailing "
        "spaces, and compile the "
        'library again; the function must be extern "C".',
    ),
    of_config(
        "deepstream-no-model",
        (
            "since there is no model file matched",
            "Cannot access ONNX file",
            "Cannot access prototxt file",
            "Cannot access caffemodel file",
            "Could not open labels file",
            "Cannot access mean image file",
            "Failed to open TLT encoded model file",
            "Could not parse <> file path",
            "Could not parse custom library path",
            "config file or weights file is not specified",
            "cfg file or weights file is not specified",
            "ONNX model file does not exist",
        ),
        "A file that nvinfer needs is missing, or the config names none: {gist}.",
        "Check onnx-file, model-engine-file and labelfile-path; paths are relative to the "
        "config. With no engine that loads, it needs a model to build one from.",
        follows=(
            "engine-version",
            "engine-gpu",
            "not-an-engine",
            "plugin-not-found",
            "deepstream-batch",
        ),
    ),
    of_config(
        "deepstream-setting",
        (
            "Configuration file parsing failed",
            "Configuration file not provided",
            "Failed to load config file",
            "Error while parsing config file",
            "Failed to parse group",
            "Failed to parse config file",
        ),
        "DeepStream cannot read its config: {gist}.",
        f"Check the config's path, and the key that the line before names. {_CHECK}",
        is_symptom=True,
        stage=Stage.START,
    ),
    of_config(
        "deepstream-input",
        (
            "dims.nbDims in config does not match model dims",
            "Explicit config dims is invalid",
            "Explicit Build optimization profile is invalid",
            "default input_layer is not a image",
            "not equal to number of input channels",
            "bindings has wildcard dims",
            "build model failed due to BuildParams",
            "Failed to initialize non-image input layers",
            "input format specified but network input channels is not",
        ),
        "nvinfer's config does not fit the model's input: {gist}.",
        "Set infer-dims (C;H;W), offsets and network-input-order to the model's, and drop "
        "force-implicit-batch-dim for ONNX. It feeds one image; other inputs need a custom "
        f"library or nvdspreprocess. {_CHECK}",
    ),
    of_config(
        "deepstream-output-names",
        (
            "Could not find output layer '<name>'",
            "Could not find output blob <name>",
            "Invalid output layer name specified <name>",
            "No output layers specified",
        ),
        "The output[[ '{name}']] that is asked for is not the model's.",
        f"Give the real names in output-blob-names, or leave it out for ONNX. {_CHECK}",
    ),
    of_machine(
        "deepstream-element",
        (
            'no element "nvinfer"',
            'no element "nvstreammux"',
            "No such element or plugin 'nvinfer'",
            "Unable to create NvStreamMux",
            "failed to load nvdsgst<> plugin",
            "Failed to create 'primary_gie'",
            "Failed to create element",
        ),
        "GStreamer cannot create an element, whose plugin is missing or does not load: {gist}.",
        "Delete ~/.cache/gstreamer-1.0 and run gst-inspect-1.0 on that element, "
        "which names the library that is missing. DeepStream needs exactly its own TensorRT and "
        f"CUDA. {ENV}",
        when=lambda line: "encoder" not in line,
        stage=Stage.START,
    ),
    of_config(
        "deepstream-copy",
        (
            "Failed in mem copy",
            "NvBufSurfTransform failed with error",
            "Memory Compatibility Error",
        ),
        "DeepStream failed to copy or scale a frame before inference. The engine is not at fault.",
        "On a Jetson, let the GPU scale (scaling-compute-hw=1, compute-hw=1) and set copy-hw=2 "
        "on nvvideoconvert. Skip tiny objects with input-object-min-width and -height, and give "
        "every element the same gpu-id.",
        stage=Stage.RUN,
    ),
    of_machine(
        "deepstream-display",
        (
            "Could not get EGL display connection",
            "No EGL Display",
            "Could not init EGL display connection",
            "cuGraphicsGLRegisterBuffer failed",
        ),
        "DeepStream finds no display to render on.",
        "Unset DISPLAY and use a fake, file or RTSP sink; or give the container the X display, "
        "after 'xhost +local:'.",
        stage=Stage.START,
        is_symptom=True,
    ),
    Signature(
        "deepstream-classes",
        ("Num classes mismatch. Configured:<given>, detected by network: <has>",),
        "num-detected-classes is {given}, and the model has {has}.",
        "Set it, and the labels file, to the model's.",
        Role.RISK,
    ),
    Signature(
        "deepstream-failed",
        (
            "Failed to create NvDsInferContext instance",
            "Failed to create network using custom network creation function",
            "Failed to get cuda engine from custom library API",
            "NvDsInfer Error: NVDSINFER",
            "nvinfer error:NVDSINFER",
            "Failed to create primary_gie",
        ),
        "nvinfer failed, and the log does not show why.",
        "Most often a path in its config is wrong, the custom library was compiled for another "
        "CUDA, or the engine cannot be loaded or built. Read the first ERROR line before it, and "
        f"delete an old engine. {_CHECK}",
        Role.CONSEQUENCE,
    ),
    of_machine(
        "deepstream-encoder",
        (
            "Failed to create <>sink_sub_bin_encoder",
            "Cannot identify device '/dev/nvhost-msenc'",
        ),
        "DeepStream cannot create the video encoder for a sink. The engine is not at fault.",
        "An Orin Nano has no hardware encoder: set enc-type=1. If that is set already, install "
        "GStreamer's x264 plugin.",
        stage=Stage.START,
    ),
    Signature(
        "deepstream-element",
        ("NvDsBatchMeta not found for input buffer",),
        "nvinfer gets buffers that nvstreammux has not made into a batch.",
        "Put nvstreammux before it in the pipeline, even for one source.",
        fault=Fault.PROGRAM,
    ),
    of_model(
        "deepstream-type",
        ("Unknown data type for bound layer",),
        "The engine has an input or an output of a type that this DeepStream lacks.",
        "Cast INT64 outputs to INT32 or float32 in the model.",
    ),
    of_config(
        "pipeline-failed",
        ("streaming stopped, reason not-negotiated",),
        "Two elements of the pipeline do not agree on a format. The engine is not at fault.",
        "Give the source a format, a size and a frame rate that it has, or add a converter; "
        "GST_DEBUG=3 shows the elements.",
        follows=("deepstream-display", "deepstream-copy", "no-image"),
        is_symptom=True,
    ),
    of_config(
        "no-image",
        (
            "No cameras available",
            "failed to capture image",
            "failed to capture video frame",
            "Failed to create CaptureSession",
        ),
        "The camera or the stream gives no frame. The engine is not at fault.",
        "Check the cable and the source's name: csi://0 for a CSI camera, /dev/video0 for USB.",
    ),
]
