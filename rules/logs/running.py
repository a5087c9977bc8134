"""Mistakes of the program that runs an engine."""

import re
from functools import partial

from onnxdoc.kit import Log, Reading, Role, Sighting, Signature
from onnxdoc.kit.logs import Fault, Stage, gist

from ._advice import TRY_TRTEXEC

_mistake = partial(Signature, fault=Fault.PROGRAM, stage=Stage.RUN)
_BAD_SHAPE = (
    "outside-profile",
    "static-shape",
    "wrong-rank",
    "unknown-tensor",
    "profile-in-use",
    "no-profile-selected",
)
_OF_AN_ADDRESS = re.compile(
    r"address|pointer|ptr|buffer|memory|byte|binding|isAligned", re.IGNORECASE
)


def shapes_at_run_time(reason: str) -> Reading:
    return Reading(
        f"The input shapes do not fit the model: {reason}.",
        "Give inputs that agree with each other and that the model can take, such as a multiple "
        "of its stride. If they are right, the export froze a size: 'onnxdoc check' with these "
        "shapes finds it.",
        id="shapes-at-run-time",
        rules=("frozen-size", "frozen-batch", "shape-mismatch"),
        stage=Stage.RUN,
    )


def _no_buffer(seen: Sighting, log: Log) -> Reading:
    which = f" ({seen.fields['tensor']})" if seen.fields.get("tensor") else ""
    if log.facts.tool in ("onnxruntime", "Triton", "Torch-TensorRT", "Polygraphy"):
        return Reading(
            f"{log.facts.tool} gave no buffer for an input or an output{which}, as when that "
            "tensor is empty or its size depends on data.",
            "Keep that tensor from being empty, for instance by padding it, or update "
            f"{log.facts.tool}.",
        )
    return Reading(
        f"The program gave no buffer for an input or an output{which}. The model is not at fault.",
        "Give every input and output a device address before the run: set_tensor_address for "
        "each name that get_tensor_name lists, or a full array of bindings. An output whose size "
        "depends on data needs an allocator.",
    )


def _reshaped(seen: Sighting, log: Log) -> Reading:
    if "in-exporter" in seen.before or "in-checkpoint" in seen.before:
        return Reading(
            f"The model fails on the example input, before TensorRT is reached: {gist(seen.text)}.",
            "Export with an input of a size that the model takes, and with its own class count.",
            id="export-failed",
            stage=Stage.START,
        )
    return Reading(
        f"The program reshapes a buffer to a size that it does not have: {gist(seen.text)}.",
        "Take the shape from the engine; the class count, the input size or the batch in the "
        "program is not the model's.",
    )


SIGNATURES = [
    _mistake(
        "outside-profile",
        (
            "Supplied binding dimension <shape> for bindings<>maximum dimension in profile is "
            "<most>, minimum dimension in profile is <least>,",
            "Set dimension <shape> for tensor <> does not satisfy any optimization profiles. Valid "
            "range for profile <>: <least>..<most>",
            "profileMinDims.d[i] <= dimensions.d[i]",
            "profileMaxDims.d[i] >= dimensions.d[i]",
            "does not satisfy any optimization profiles",
            "does not satisfy any optimization profile",
            "condition: satisfyProfile",
            "exceed min ~ max range",
            "model expected the shape of dimension <> to be between <least> and <most> but "
            "received <shape>",
            "failed to find any Optimization Profile among",
            "No optimization profile matches the input shapes",
            "with batchDims: <shape> is not supported",
            "No valid profile found",
            "no valid optimization profile found",
            "with shape <shape>, engine supports [min, opt, max]",
            "Input shape should be between <least> and <most> but get <shape...>",
        ),
        "The engine was given a size[[ ({shape})]] outside its profile[[, which runs from "
        "{least} to {most}]].",
        "Rebuild it with min and max shapes that hold that size, or resize, pad or split the "
        "input. Of several profiles only the first is used, unless another is selected (in Triton, "
        "in instance_group).",
    ),
    _mistake(
        "static-shape",
        (
            "Static dimension mismatch while setting input shape",
            "engineDims.d[i] == dims.d[i]",
            "engineDims.d[i] == dimensions.d[i]",
            "built with static shapes for input tensor",
            "Got invalid dimensions for input",
            "input size <shape> not equal to max model size",
            "AssertionError: (torch.Size(",
        ),
        "The input's shape[[ ({shape})]] differs from the engine's on an axis that is fixed.",
        "Give the shape that the engine was built for, in its layout; or export with that axis "
        "dynamic, and rebuild with a profile.",
    ),
    _mistake(
        "wrong-rank",
        (
            "engineDims.nbDims == dims.nbDims",
            "dimensions.nbDims ==",
            "model expected <> dimensions but received",
            "Invalid rank for input",
        ),
        "The input has another number of axes than the engine's.",
        "Often the batch axis is missing. Give the full shape, as get_tensor_shape shows it.",
    ),
    _mistake(
        "shape-not-set",
        (
            "allInputDimensionsSpecified",
            "allInputShapesSpecified",
            "without resolved dynamic shapes",
            "Not all shapes are specified",
            "inputDimensionSpecified",
            "failed to specify the dimensions of all input",
            "not all input dimensions are specified",
            "The shapes of the inputs: <> cannot be inferred",
        ),
        "The engine has a dynamic input whose shape the program did not set, or whose shape was "
        "refused.",
        "Call set_input_shape (before 8.5, set_binding_shape) for every dynamic input before "
        "each run, with a shape inside the profile, and check its result.",
        follows=(*_BAD_SHAPE, "shape-not-taken"),
    ),
    _mistake(
        "dynamic-buffer",
        (
            "negative dimensions are not allowed",
            "tensor with negative dimension",
            "bad_array_new_length",
            "can't convert negative value",
            "cuMemAlloc failed: invalid argument",
            "cuMemHostAlloc failed: invalid argument",
        ),
        "A buffer was given a negative or an empty size.",
        "Most often it comes from a shape that still holds -1. Set the input shapes first, and "
        "then take the sizes from the context and not from the engine; or allocate for the "
        "profile's maximum.",
        is_symptom=True,
    ),
    _mistake(
        "buffer-not-set",
        (
            "Address is not set for input tensor <tensor>. Call",
            "Neither address or allocator is set for output tensor <tensor>. Call",
            "profileObliviousBindings",
            "condition: bindings[",
            "bindings != nullptr",
            "is bound to nullptr",
            "nullBindingOK",
            "Address is not set for",
        ),
        read=_no_buffer,
        follows=("unknown-tensor",),
    ),
    _mistake(
        "unknown-tensor",
        (
            "Cannot find binding of given name: <tensor>",
            "Can not find binding of given name",
            "Given invalid tensor name: <tensor>",
            "given invalid tensor name",
            "Invalid tensor name",
            "invalid bindingIndex",
            "bindIndex >= 0 && bindIndex <",
            "bindingIndex >= 0 && bindingIndex <",
            "bindingIsInput(bindingIndex)",
            "Invalid Feed Input Name:<tensor>",
            "Tensor name <tensor> is not an input",
            "Invalid Output Name:<tensor>",
            'failed to retrieve tensor for Output "<tensor>"',
            "failed to retrieve tensor for output '<tensor>'",
            "failed to find requested input layer <tensor> in network",
            "failed to find requested output layer <tensor> in network",
        ),
        "The program asks for a tensor[[ ({tensor})]] that is not among the engine's inputs and "
        "outputs, or takes an output for an input.",
        "List the real names with get_tensor_name, and use those (in DeepStream, as "
        "output-blob-names); they come from the export. "
        "After torch2trt, an operation that it could not convert has cut the input off.",
        follows=("torch-unsupported",),
    ),
    _mistake(
        "implicit-batch-call",
        (
            "batchSize > 0 && batchSize <= mEngine.getMaxBatchSize",
            "batchSize <= mEngine.getMaxBatchSize",
            "condition: !mEngine.hasImplicitBatchDimension",
            "condition: mEngine.hasImplicitBatchDimension",
        ),
        "The batch size or the call does not suit the engine: {gist}.",
        "An engine from ONNX has an explicit batch: make that axis dynamic, set the input's "
        "shape, and call execute_v2 or a later form. An implicit-batch engine takes execute, up "
        "to its max_batch_size.",
    ),
    _mistake(
        "profile-in-use",
        (
            "profileIndex >= 0 && profileIndex <",
            "exceeds the number of profiles that the engine holds",
            "Can not set the specified optimization profile",
        ),
        "The execution context has no optimization profile: the one asked for does not exist, or "
        "another context holds it.",
        "Build one profile for each context and select it with set_optimization_profile_async, "
        f"or use one context. {TRY_TRTEXEC}",
    ),
    _mistake(
        "shared-context",
        (
            "already loaded binary graph",
            "Myelin free callback called with invalid MyelinAllocator",
        ),
        "A fused part of the engine was used while it was in use.",
        "Most often two threads share an execution context. Give each thread its own context and "
        "stream, or lock around the call. If each has, try a later TensorRT.",
    ),
    _mistake(
        "input-on-host",
        (
            "Expected input tensors to have device cuda",
            "Expected all tensors to be on the same device",
            "must reside in host memory",
        ),
        "A tensor is on the wrong device: {gist}.",
        "Move the model and its inputs to the same GPU, with .cuda(). Only a shape tensor stays on the "
        "host.",
    ),
    _mistake(
        "binding-type",
        (
            "Expected input tensors to have type <wanted>, found type <got>",
            "data-type is '<got>', but model <> expects '<wanted>'",
            "Unexpected input data type. Actual: (tensor(<got>)) , expected: (tensor(<wanted>))",
        ),
        "An input is sent as {got}, and the model takes {wanted}.",
        "Cast it. An FP16 build keeps FP32 inputs, and INT64 is bound as INT32 up to 8.6.",
    ),
    _mistake(
        "not-contiguous",
        ("ndarray is not contiguous", "is not contiguous in memory"),
        "An array that is copied to the GPU is not contiguous, as after a transpose.",
        "Pass it through np.ascontiguousarray.",
    ),
    Signature(
        "destroyed-early",
        (
            "Destroying a runtime before destroying",
            "Destroying an engine object before",
            "Destroying a builder object before",
            "mEngineCounter.use_count() == 1",
            "mExecutionContextCounter.use_count() == 1",
            "mObjectCounter.use_count() == 1",
        ),
        "The program frees a TensorRT object before those that it made.",
        "Destroy them in the reverse order of creation: context, engine, then runtime; network "
        "and config before the builder. Keep the runtime alive as long as the engine.",
        fault=Fault.PROGRAM,
        stage=Stage.EXIT,
    ),
    Signature(
        "no-context",
        (
            "'NoneType' object has no attribute 'execute",
            "'NoneType' object has no attribute 'set_input_shape",
            "'NoneType' object has no attribute 'set_binding",
            "'NoneType' object has no attribute 'set_tensor",
            "'NoneType' object has no attribute 'set_optimization",
            "Unable to create execution context",
            "unable to create TensorRT context",
            "Invalid Context. See error log",
            "context != nullptr' failed",
            "could not build execution context",
            "Failed to create execution context",
        ),
        "No execution context could be created.",
        "Most often GPU memory is short: free the GPU, or rebuild with smaller maximum shapes. Next, "
        "the engine itself was not loaded, or a plugin or cuDNN failed to start. "
        " "
        f"{TRY_TRTEXEC}",
        Role.CONSEQUENCE,
        stage=Stage.LOAD,
    ),
    Signature(
        "plugin-failed",
        (
            "Assertion status == kSTATUS_SUCCESS failed",
            "Assertion pluginUtils::isSuccess(status) failed",
            "Failed to enqueue status",
        ),
        "A plugin returned an error when it was run.",
        "Check that it was compiled for this GPU and TensorRT, that its enqueue returns 0, and "
        "that it takes these shapes and types. An earlier CUDA error also shows here.",
        is_symptom=True,
    ),
    Signature(
        "outputs-differ",
        (
            "Difference exceeds tolerance",
            "Accuracy validation FAILED",
            "FAILED | Mismatched outputs",
        ),
        "The outputs differ from the reference by more than the tolerance.",
        "Polygraphy's default of 1e-5 is too tight for FP16 and TF32: set --atol and --rtol, and "
        "use real inputs. For NaN or large errors, 'onnxdoc check --precision fp16' finds layers "
        "that overflow.",
        stage=Stage.RUN,
    ),
    _mistake(
        "buffer-alignment",
        ("must be aligned", "must have at least 256", "isAligned"),
        "A buffer does not start at an address that TensorRT can use: {gist}.",
        "Allocate each on its own, or align offsets to 256 bytes.",
        when=lambda line: "must be aligned" not in line or _OF_AN_ADDRESS.search(line),
    ),
    _mistake(
        "wrong-arguments",
        (
            "<call>(): incompatible function arguments",
            "incompatible constructor arguments",
            "did not match C++ signature",
        ),
        "The program calls[[ {call} of]] a binding with arguments that it does not take.",
        "Compare the 'Invoked with' line with the forms listed above it. A None there comes from "
        "an earlier step that failed; sizes and pointers must be plain ints; and signatures "
        "change between releases.",
        is_symptom=True,
        stage=None,
        when=lambda line: "deserialize_cuda_engine" not in line and "__init__" not in line,
    ),
    _mistake(
        "output-size",
        ("cannot reshape array of size", "is invalid for input of size"),
        read=_reshaped,
        is_symptom=True,
    ),
    _mistake(
        "shape-of-output",
        ("setBindingDimensions<>bindingIsInput(bindingIndex)", "setInputShape<>is not an input"),
        "The program sets the shape of an output.",
        "Set shapes only for inputs; the outputs' follow from them. With several profiles, mind "
        "each one's offset in the bindings.",
    ),
    _mistake(
        "context-memory",
        ("noDeviceMemory", "createExecutionContextWithoutDeviceMemory<>setDeviceMemory"),
        "The context was created without device memory, and was given none or too little.",
        "Call set_device_memory with a buffer of the engine's device_memory_size before the run.",
    ),
    _mistake(
        "run-by-name",
        ("execute_async_v3(): incompatible function arguments",),
        "execute_async_v3 takes only a stream, and the program passes bindings as to the old call.",
        "Call set_tensor_address for every input and output, and then "
        "execute_async_v3(stream_handle).",
    ),
    Signature(
        "invalid-shape",
        ("__len__() should return >= 0",),
        "TensorRT returned an invalid shape, because a layer was refused or a tensor's name or "
        "input shape is wrong.",
        "The line that TensorRT logged before it has the reason.",
        Role.CONSEQUENCE,
    ),
    _mistake(
        "callback-result",
        ("Unable to cast Python instance",),
        "A Python value has not the type that the C++ side needs.",
        "Most often it is the result of a calibrator's method: get_batch must return a list of "
        "ints or None, get_batch_size an int, and read_calibration_cache bytes or None.",
        is_symptom=True,
        stage=None,
    ),
    _mistake(
        "shape-refused",
        (
            "Failed to set input shape",
            "Failed to set binding dimensions",
            "Failed to set input dimensions",
        ),
        "The engine refuses an input's shape: it is outside the profile, or differs on a fixed axis.",
        "Compare it with get_tensor_profile_shape. Resize the input, or rebuild with a profile that "
        "holds it.",
        Role.CONSEQUENCE,
    ),
    Signature(
        "no-profile-selected",
        (
            "mOptimizationProfile >= 0",
            "Could not set default profile",
            "Profile index must be set explicitly",
        ),
        "The execution context has no optimization profile.",
        "Read what TensorRT logged as the context was created, or run 'trtexec --loadEngine'. If "
        "that fails too, the context could not be set up: another cuDNN or cuBLAS is loaded than "
        "the engine was built with, or memory is short. If it runs, another context holds the "
        "profile: build one for each, and select it with set_optimization_profile_async.",
        follows=("profile-in-use", "myelin-library", "out-of-memory", "cuda-library-failed"),
        is_symptom=True,
        stage=Stage.RUN,
    ),
    Signature(
        "shape-not-taken",
        (
            "failed to call <>setInputShape",
            "failed to call <>setBindingDimensions",
            "trt failed to set binding dimension to <shape> for",
            "Error while setting the input shape",
        ),
        "The engine refuses an input's shape[[ ({shape})]].",
        "Most often it is outside the profile: rebuild with min and max shapes that hold it, or "
        "resize the input. Next, it differs on a fixed axis. If the shape is right, the context "
        "was not set up; TensorRT's own line before this one says which.",
        follows=("myelin-library", *_BAD_SHAPE),
        is_symptom=True,
        stage=Stage.RUN,
    ),
    Signature(
        "outputs-differ",
        ("NaN Detected",),
        "An output holds NaN.",
        "Build in FP32. If the NaN goes, 'onnxdoc check --precision fp16' finds the layers that "
        "overflow; if it stays, give real inputs in place of random ones.",
        stage=Stage.RUN,
    ),
    _mistake(
        "method-missing",
        ("Tried to call pure virtual function",),
        "A Python class lacks a method that TensorRT calls: {gist}.",
        "Define that method, call the base class's __init__, and keep the object alive while "
        "TensorRT uses it.",
        stage=None,
    ),
    _mistake(
        "profile-in-use",
        ("has been chosen by another IExecutionContext",),
        "Another execution context holds that optimization profile.",
        "Build one profile for each context and select it with set_optimization_profile_async, or "
        "use one context.",
    ),
]
