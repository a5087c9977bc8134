"""Calls and trtexec options that this TensorRT lacks or misreads."""

import re
from collections.abc import Iterator

from onnxdoc.kit import Log, Reading, Role, Sighting, Signature, Versions, operators
from onnxdoc.kit.logs import Clue, Fault, Stage

from ._advice import ENV, nearby, of_config, of_program
from ._attributes import mixed_up, not_in_module
from ._tactics import workspace_setting

_IN_THE_GRAPH = (
    "Put the precision into the graph ('onnxdoc fix --precision'), or pin tensorrt below 11."
)
_BY_NAME = (
    "Use num_io_tensors, get_tensor_name, set_input_shape, set_tensor_address and execute_async_v3."
)
_BY_NAME_IN_CPP = (
    "Use getNbIOTensors, getIOTensorName, setInputShape, setTensorAddress and enqueueV3."
)
_PRECISION = operators.names("""
    FP16 BF16 INT8 FP8 INT4 FP4 IInt8Calibrator IInt8EntropyCalibrator2 IInt8MinMaxCalibrator
    CalibrationAlgoType int8_calibrator platform_has_fast_fp16 platform_has_fast_int8
    OBEY_PRECISION_CONSTRAINTS PREFER_PRECISION_CONSTRAINTS --fp16 --bf16 --int8 --fp8 --int4 --best
    --calib --precisionConstraints --layerPrecisions --layerOutputTypes
""")
_BINDINGS = operators.names("""
    num_bindings get_binding_shape set_binding_shape get_binding_name get_binding_index
    binding_is_input execute_async_v2 execute_async get_binding_dtype get_profile_shape
    getNbBindings getBindingIndex getBindingDimensions getBindingName getBindingDataType bindingIsInput
    setBindingDimensions enqueueV2 enqueue all_binding_shapes_specified active_optimization_profile
""")
# What was removed: from which version, and what to do.
_REMOVED = {
    **dict.fromkeys(_PRECISION, ("11.0", _IN_THE_GRAPH)),
    **{
        name: ("10.0", _BY_NAME if name.islower() and name != "enqueue" else _BY_NAME_IN_CPP)
        for name in _BINDINGS
    },
    "EXPLICIT_BATCH": ("11.0", "Call create_network(0); the batch is always explicit."),
    "--explicitBatch": ("10.0", "Leave it out; the batch is always explicit."),
    "--workspace": ("10.0", "Use --memPoolSize=workspace:N, with N a bare number of MiB."),
    "--buildOnly": ("10.0", "Use --skipInference."),
    "max_workspace_size": (
        "10.0 (from the builder itself in 8.0)",
        "Use config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, size); before 8.4, set "
        "it on the config.",
    ),
    "build_engine": ("10.0", "Use builder.build_serialized_network."),
    "build_cuda_engine": ("8.0", "Use builder.build_serialized_network."),
    "max_batch_size": ("10.0", "Take the batch from the input's shape."),
    "fp16_mode": ("8.0", "Use config.set_flag(trt.BuilderFlag.FP16), or from 11 an FP16 graph."),
    "int8_mode": ("8.0", "Use config.set_flag(trt.BuilderFlag.INT8), or from 11 Q/DQ nodes."),
    **dict.fromkeys(("UffParser", "CaffeParser", "--uff", "--deploy"), ("10.0", "Export to ONNX.")),
    **dict.fromkeys(
        ("--batch", "--maxBatch"), ("10.0", "Use --shapes, or --minShapes to --maxShapes.")
    ),
    "STRICT_TYPES": ("10.0", "Use OBEY_PRECISION_CONSTRAINTS."),
}
_REMOVED |= {
    "setMaxWorkspaceSize": ("10.0", "Use setMemoryPoolLimit."),
    "buildEngineWithConfig": ("10.0", "Use buildSerializedNetwork."),
    "setMaxBatchSize": _REMOVED["max_batch_size"],
    "destroy": ("10.0", "Use delete."),
}
_REMOVED |= {
    name: (version, advice)
    for names, version, advice in (
        (
            """add_convolution add_deconvolution add_pooling add_padding addConvolution
            addDeconvolution addPooling addPadding setStride setPadding setDilation""",
            "10.0",
            "Use the form whose name ends in Nd (_nd).",
        ),
        ("add_fully_connected addFullyConnected", "10.0", "Use a matrix multiplication and a sum."),
        (
            "FASTER_DYNAMIC_SHAPES_0805 DISABLE_EXTERNAL_TACTIC_SOURCES_FOR_CORE_0805",
            "10.0",
            "Leave it out; it is always on.",
        ),
        ("ResizeMode", "10.0", "Use InterpolationMode."),
        ("getMaxBatchSize", "10.0", "Take the batch from the input's shape."),
        ("get_location is_shape_binding get_binding_format", "10.0", _BY_NAME),
        ("min_timing_iterations setMinTimingIterations", "10.0", "Use avg_timing_iterations."),
        ("buildCudaEngine", "8.0", "Use buildSerializedNetwork."),
        ("createNetwork", "8.0", "Use createNetworkV2."),
        ("setFp16Mode setInt8Mode strict_type_constraints", "8.0", "Set a flag on the config."),
        ("DimsCHW DimsNCHW", "8.0", "Use Dims3 or Dims4."),
        ("kNCHW", "8.0", "Use kLINEAR."),
        ("IPlugin IPluginExt IPluginFactory", "8.0", "Write it as a plugin with a creator."),
        ("infer parsers legacy", "a release before 7.0", "Use trt.Builder and trt.OnnxParser."),
    )
    for name in names.split()
}
_MOVED_TO_CONFIG = ("int8_calibrator", "DLA_core", "default_device_type", "engine_capability")
_BY_AXES = ("stride", "padding", "dilation", "kernel_size", "window_size")
_ADDED = {
    **dict.fromkeys(
        operators.names("""
            num_io_tensors get_tensor_name get_tensor_shape get_tensor_dtype get_tensor_mode
            set_input_shape set_tensor_address execute_async_v3 TensorIOMode
            enqueueV3 getNbIOTensors getIOTensorName setTensorAddress setInputShape getTensorShape
            getTensorIOMode getTensorDataType getTensorFormat getTensorVectorizedDim
            getTensorComponentsPerElement getTensorLocation getProfileShape
        """),
        "8.5",
    ),
    **dict.fromkeys(
        ("set_memory_pool_limit", "MemoryPoolType", "setMemoryPoolLimit", "--memPoolSize"), "8.4"
    ),
    **dict.fromkeys(
        ("--skipInference", "--builderOptimizationLevel", "builder_optimization_level"), "8.6"
    ),
    **dict.fromkeys(("build_serialized_network", "buildSerializedNetwork"), "8.0"),
    **dict.fromkeys(("--stronglyTyped", "STRONGLY_TYPED"), "9.0"),
    **dict.fromkeys(
        ("--staticPlugins", "--versionCompatible", "hardware_compatibility_level"), "8.6"
    ),
    **dict.fromkeys(("bfloat16", "IProgressMonitor"), "9.0"),
    **dict.fromkeys(("IPluginV2", "IPluginCreator"), "5.0"),
    "parse_from_file": "7.1",
    "kBOOL": "7.0",
    **dict.fromkeys(("addConvolutionNd", "addPoolingNd", "addDeconvolutionNd", "addResize"), "6.0"),
    **dict.fromkeys(("setOptimizationProfileAsync", "set_optimization_profile_async"), "7.2"),
    **dict.fromkeys(
        (
            "IBuilderConfig",
            "createNetworkV2",
            "IPluginV2DynamicExt",
            "IPluginV2IOExt",
            "create_builder_config",
        ),
        "6.0",
    ),
    **dict.fromkeys(("IPluginV3", "IPluginCreatorV3One", "get_creator"), "10.0"),
}


def _removed(seen: Sighting, log: Log) -> Reading:
    name = seen.fields["name"].partition("=")[0]
    is_ours = re.search(
        r"tensorrt|nvinfer|trt\.", f"{seen.context[0][1]} {seen.text}"
    ) or name.startswith("-")
    if "Builder' object" in seen.text and name in _MOVED_TO_CONFIG:
        return Reading(
            f"The program sets {name} on the builder, which has not had it since TensorRT 8.0.",
            "Set it on the config, from builder.create_builder_config().",
        )
    if reading := mixed_up(seen.text, name):
        return reading
    if name == "destroy" and "has no attribute" in seen.text and is_ours:
        return Reading(
            "The program calls destroy(), which TensorRT's Python objects have not had since 5.0.",
            "Remove the call: an object is freed when it is no longer used.",
        )
    if name in _REMOVED and (is_ours or "_" in name):
        version, advice = _REMOVED[name]
        if name == "IInt8EntropyCalibrator2":
            advice += " A TensorRT before 5.1 lacks it too, and must be updated."
        return Reading(
            f"The program uses {name}, which TensorRT removed in {version}.",
            f"{advice} Or install the older TensorRT that the program was written for."
            if version != "11.0"
            else advice,
        )
    if re.search(r"module 'tensorrt_(?:lean|dispatch)' has", seen.text):
        return Reading(
            f"The lean and dispatch runtimes only run engines, and have no {name}.",
            "Import the full tensorrt package to parse and to build.",
            id="api-misuse",
        )
    if "'_OpNamespace' 'tensorrt'" in seen.text:
        return Reading(
            f"PyTorch has no operator tensorrt::{name}, which Torch-TensorRT's C++ runtime registers.",
            "Import torch_tensorrt first, and install a build of it that has that runtime and goes "
            "with this PyTorch.",
            id="torch-runtime-missing",
            fault=Fault.MACHINE,
        )
    if "IHostMemory" in seen.text:
        return Reading(
            "The program takes the result of build_serialized_network for an engine.",
            "It is the engine's bytes: write it to a file as it is, or pass it to "
            "runtime.deserialize_cuda_engine.",
            id="api-misuse",
        )
    if "Layer' object" in seen.text and name in _BY_AXES:
        return Reading(
            f"The program uses {name}, which TensorRT removed in 10.0.", f"Use {name}_nd."
        )
    if name in _ADDED and (name != "bfloat16" or "'tensorrt" in seen.text):
        return Reading(
            f"The program uses {name}, which came with TensorRT {_ADDED[name]}, and an older one "
            "is installed.",
            f"Update TensorRT, or use the older call. {ENV}",
            id="newer-api",
        )
    if "module 'tensorrt' has" in seen.text and name in (
        "Logger",
        "Builder",
        "Runtime",
        "__version__",
    ):
        return Reading(
            f"The module that Python imports as tensorrt has no {name}.",
            "Print tensorrt.__file__. If that is a file or folder of your own, rename it; "
            "otherwise the package is half installed or very old, so install it again. A notebook "
            f"must be restarted after an installation. {ENV}",
            id="shadowed-package",
            fault=Fault.MACHINE,
        )
    if "module 'numpy' has" in seen.text and name in ("bool", "int", "float", "object"):
        return Reading(
            f"np.{name} was removed in NumPy 1.24, and this TensorRT or program still uses it.",
            "Install numpy 1.23, or update the package that uses it.",
            id="numpy-too-new",
            fault=Fault.MACHINE,
        )
    module = re.search(r"module '([\w.]+)'", seen.text)
    if module and not module[1].startswith("tensorrt"):
        return not_in_module(module[1], name)
    if name in ("create_inference_graph", "TrtGraphConverter", "TrtGraphConverterV2"):
        return Reading(
            f"{name} is TF-TRT's, and this module is another or of another release.",
            "Import trt_convert from tensorflow.python.compiler.tensorrt, and in TensorFlow 2 use "
            "TrtGraphConverterV2.",
        )
    if "cudaDeviceProp" in seen.text:
        return Reading(
            f"The code reads {name} from cudaDeviceProp, which this CUDA's lacks.",
            "CUDA 13 dropped several of its fields: use cudaDeviceGetAttribute, or CUDA 12.",
        )
    if name.startswith("-"):
        message = f"This trtexec has no option {name}."
        return Reading(
            message, "See trtexec --help.", id="unknown-option", fault=Fault.CONFIG, is_general=True
        )
    message = f"The program uses {name}, which the object or the installed package lacks."
    advice = "Check that the program was written for the installed version."
    if is_ours:
        advice = (
            "It was written for an older or a later release of TensorRT: install that one, or use "
            "the project's branch for this one."
        )
    return Reading(message, f"{advice} {ENV}" if is_ours else advice, is_general=not is_ours)


def _pool_in_bytes(log: Log) -> Iterator[Reading]:
    size = re.search(r"workspace:(\d{1,12})[KMG]i?B", log.facts.command or "")
    if size and log.has_version and log.target in Versions("10.1"):
        yield Reading(
            f"trtexec takes only the last letter of '{size[0]}' as the unit, so that is {size[1]} "
            "bytes.",
            f"Write a bare number of MiB, as in {workspace_setting(log, 4096)}.",
            Role.RISK,
            "workspace-unit",
            lines=[log.fact_lines["command"]],
        )


LOG_CHECKS = [_pool_in_bytes]
SIGNATURES = [
    Signature(
        "removed-api",
        (
            "has no attribute '<name>'",
            "Unknown option: <name>",
            "has no member named '<name>'",
            "' has no member named <name>",
            "'<name>': is not a member of 'nvinfer1",
            '"<name>": is not a member of "nvinfer1',
            "'<name>' is not a member of 'nvinfer1",
            "no member named '<name>' in 'nvinfer1",
            "'<name>' in namespace 'nvinfer1' does not name",
            'has no member "<name>"',
        ),
        by="name",
        fault=Fault.PROGRAM,
        is_symptom=True,
        when=lambda line: "NoneType" not in line,
        follows=("in-destructor",),
        read=_removed,
    ),
    Signature(
        "plugin-interface",
        (
            "looser throw specifier",
            "looser exception specification",
            "exception specification for virtual function",
            "overriding virtual function has less restrictive exception",
            "marked 'override', but does not override",
            'declared with "override" does not override',
            "invalid new-expression of abstract class type",
            "to be of abstract type",
        ),
        "The code was written for another major release of TensorRT, whose virtual methods have "
        "other signatures: {gist}.",
        "From 8.0 they are noexcept, and enqueue takes 'void* const* outputs'. Change the "
        "overrides to match the headers, or use the project's branch for this release.",
        fault=Fault.PROGRAM,
        stage=Stage.START,
    ),
    Signature(
        "not-a-torch-model",
        ("should be a *.pt PyTorch model",),
        "Ultralytics was asked to train, export or move a model that is already an engine.",
        "Do that with the .pt file. An engine only predicts and validates, with device= in the "
        "call.",
        fault=Fault.PROGRAM,
    ),
    Signature(
        "no-numpy-type",
        ("Could not resolve TensorRT datatype to an equivalent numpy",),
        "trt.nptype was given a type that NumPy lacks, such as BF16 or FP8.",
        "Allocate that buffer by its size in bytes or with PyTorch, or give the engine FP32 or FP16 "
        "inputs and outputs.",
        fault=Fault.PROGRAM,
    ),
    Signature(
        "changed-arguments",
        (
            "got an unexpected keyword argument '<name>'",
            "takes <> positional arguments but <> were given",
            "takes <> positional argument but <> were given",
        ),
        "The program passes an argument[[ ({name})]] that the installed release of that function "
        "does not take.",
        "Install the release of that package which the program was written for, or drop the "
        "argument.",
        fault=Fault.PROGRAM,
        is_symptom=True,
        is_general=True,
    ),
    Signature(
        "not-picklable",
        (
            "pickle 'tensorrt",
            "pickle tensorrt",
            "pickle 'tensorrt_bindings",
            "pickle 'pycuda",
            'Pickling of "pycuda',
            'Picklling of "pycuda',
        ),
        "An engine or a context was copied, saved with pickle or sent to another process, which it "
        "cannot be.",
        "Save the engine's bytes instead (with torch2trt, its state_dict), and load them in each "
        "process.",
        fault=Fault.PROGRAM,
    ),
    of_program(
        "api-misuse",
        ("<name>: No constructor defined",),
        "The program calls the class {name}, which has no constructor.",
        "Get it from the object that makes it, such as builder.create_network, "
        "runtime.deserialize_cuda_engine or engine.create_execution_context.",
    ),
    of_program(
        "method-missing",
        ("<name>.__init__() must be called when overriding",),
        "A subclass of {name} does not call that class's __init__.",
        "Call it first in your own __init__.",
    ),
    of_program(
        "binding-type",
        ("<type> is not supported by torch",),
        "The program's table from TensorRT's types to PyTorch's lacks {type}.",
        "Add that type or update the package; TensorRT 10 keeps INT64, which older ones narrowed.",
    ),
    of_config(
        "unknown-option",
        (
            "error: unrecognized arguments: <options...>",
            "error: the following arguments are required: <>",
            "error: argument <>: invalid choice",
        ),
        "The program does not take this command line: {gist}.",
        "Go by its --help: options differ between releases, and with what is installed. Use the "
        "guide of this release.",
        stage=Stage.START,
    ),
]

LOG_CLUES = [
    Clue(
        "unknown-option",
        r"invalid choice: '(?:tensorrt|cuda)'",
        "The program offers only the providers that onnxruntime has: install onnxruntime-gpu in "
        "place of the CPU package.",
    ),
    nearby(
        "plugin-interface",
        r"not a class or struct name",
        "The plugin's base class is missing from these headers, so this TensorRT is too old or "
        "too new for it: before 6, update it.",
    ),
]
