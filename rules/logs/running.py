"""Mistakes of the program that runs an engine."""

import re

from onnxdoc.kit import Log, Reading, Role, Sighting, Signature
from onnxdoc.kit.logs import Clue, Fault, Stage, gist

from ._advice import TRY_TRTEXEC, nearby, of_running_program

_OF_AN_ADDRESS = re.compile(
    r"address|pointer|ptr|buffer|memory|byte|binding|isAligned", re.IGNORECASE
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
        "program is not the model's, or the script is for another release of the model or its plugin.",
    )


SIGNATURES = [
    of_running_program(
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
    of_running_program(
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
    of_running_program(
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
            "Required inputs (<>) are missing from input feed",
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
    of_running_program(
        "shared-context",
        (
            "already loaded binary graph",
            "Myelin free callback called with invalid MyelinAllocator",
        ),
        "A fused part of the engine was used while it was in use.",
        "Most often two threads share an execution context. Give each thread its own context and "
        "stream, or lock around the call. If each has, try a later TensorRT.",
    ),
    of_running_program(
        "input-on-host",
        (
            "Expected input tensors to have device cuda",
            "Expected all tensors to be on the same device",
            "must reside in host memory",
            "set to TensorLocation::kHOST, but only kDEVICE",
            "found two different devices",
        ),
        "A tensor is on the wrong device: {gist}.",
        "Move the model and its inputs to the same GPU, with .cuda(). Only a shape tensor stays on the "
        "host.",
    ),
    of_running_program(
        "binding-type",
        (
            "Expected input tensors to have type <wanted>, found type <got>",
            "data-type is '<got>', but model <> expects '<wanted>'",
            "Unexpected input data type. Actual: (tensor(<got>)) , expected: (tensor(<wanted>))",
        ),
        "An input is sent as {got}, and the model takes {wanted}.",
        "Cast it. An FP16 build keeps FP32 inputs, and INT64 is bound as INT32 up to 8.6.",
    ),
    of_running_program(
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
    of_running_program(
        "buffer-alignment",
        ("must be aligned", "must have at least 256", "isAligned"),
        "A buffer does not start at an address that TensorRT can use: {gist}.",
        "Allocate each on its own, or align it as the message says, to 256 or 512 bytes.",
        when=lambda line: "must be aligned" not in line or _OF_AN_ADDRESS.search(line),
    ),
    of_running_program(
        "output-size",
        ("cannot reshape array of size", "is invalid for input of size"),
        read=_reshaped,
        is_symptom=True,
    ),
    of_running_program(
        "context-memory",
        ("noDeviceMemory", "createExecutionContextWithoutDeviceMemory<>setDeviceMemory"),
        "The context was created without device memory, and was given none or too little.",
        "Call set_device_memory with a buffer of the engine's device_memory_size before the run.",
    ),
    of_running_program(
        "callback-result",
        ("Unable to cast Python instance",),
        "A Python value has not the type that the C++ side needs.",
        "Most often it is the result of a calibrator's method: get_batch must return a list of "
        "ints or None, get_batch_size an int, and read_calibration_cache bytes or None.",
        is_symptom=True,
        stage=None,
    ),
    Signature(
        "outputs-differ",
        ("NaN Detected",),
        "An output holds NaN.",
        "Build in FP32. If the NaN goes, 'onnxdoc check --precision fp16' finds the layers that "
        "overflow; if it stays, give real inputs in place of random ones.",
        stage=Stage.RUN,
    ),
    of_running_program(
        "method-missing",
        ("Tried to call pure virtual function",),
        "A Python class lacks a method that TensorRT calls: {gist}.",
        "Define that method, call the base class's __init__, and keep the object alive while "
        "TensorRT uses it.",
        stage=None,
    ),
    of_running_program(
        "bad-copy",
        ("Tried to fit an array of size <given> into host memory of size <size>",),
        "The input has {given} elements, and its buffer holds {size}.",
        "Resize the input to the engine's shape, or rebuild the engine for this one.",
    ),
    of_running_program(
        "binding-type",
        ("Cannot cast array data from dtype(<got>) to dtype(<wanted>)",),
        "An array is {got}, and its buffer is {wanted}.",
        "Cast it with astype.",
    ),
    of_running_program(
        "shape-not-set",
        ("has dynamic shape, but no profile was specified",),
        "The engine is dynamic, and the samples' allocate_buffers was given no profile.",
        "Pass profile_idx=0, and size the outputs from the context.",
    ),
    of_running_program(
        "bad-copy",
        (
            "a bytes-like object is required, not 'Tensor'",
            "a bytes-like object is required, not 'list'",
        ),
        "A copy is given a tensor or a list, where it takes a NumPy array.",
        "Pass a contiguous array. A tensor on the GPU needs no copy: bind its data_ptr().",
    ),
]

LOG_CLUES = [
    Clue(
        "unknown-tensor",
        r"bindIndex <|bindingIndex <",
        "An index is -1, from a name that was not found, or is past the last binding.",
    ),
    Clue(
        "unknown-tensor",
        r"getProfile.*bindingIsInput",
        "Only an input has a profile: take the outputs' shapes from the context.",
    ),
    nearby(
        "buffer-not-set",
        r"calibrateEngine",
        "The calibrator's get_batch must return a device pointer for every input.",
    ),
    nearby(
        "buffer-alignment api-misuse",
        r"setDeviceMemory.*(?:onnxruntime)|onnxruntime.*setDeviceMemory",
        "With onnxruntime, turn off trt_context_memory_sharing_enable, or update it.",
    ),
    nearby(
        "outputs-differ",
        r"(?:mean|max)=(?:nan|-?inf)",
        "The output is NaN or infinite, as when FP16 overflows: keep those layers in FP32.",
    ),
    nearby(
        "unexpected-outputs",
        r"Unable to automatically guess model task",
        "Ultralytics took the engine for a detector: pass the task to YOLO().",
    ),
    Clue(
        "output-size",
        r"size \d{3,} into shape \(.*(?:255|85|84)\b",
        "That size is for COCO's 80 classes: set the program's class count to the model's.",
    ),
    Clue(
        "output-size",
        r"array of size [1-9] into",
        "So small an output is a count, so the engine includes the NMS: tell the program so, or "
        "export without it.",
    ),
    nearby(
        "unknown-tensor",
        r"Unused Input",
        "The input was dropped as unused, as when an operation has no converter: replace that "
        "operation.",
    ),
    Clue(
        "dynamic-buffer",
        r"negative dimension -(?!1\b)\d+: \[0,",
        "With Ultralytics, the class count is not the model's: export the engine with its "
        "metadata, or give the names.",
    ),
]
