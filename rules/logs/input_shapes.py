"""An engine that is run with shapes or a profile that it does not take."""

from onnxdoc.kit import Reading, Role, Signature
from onnxdoc.kit.logs import Clue, Stage

from ._advice import TRY_TRTEXEC, nearby, of_running_program

_BAD_SHAPE = (
    "outside-profile",
    "static-shape",
    "wrong-rank",
    "unknown-tensor",
    "profile-in-use",
    "no-profile-selected",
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


SIGNATURES = [
    of_running_program(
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
            "input size <shape...> is outside the TensorRT optimization profile",
            "input size <shape> > max model size",
            "bad shape for TensorRT input <>: <shape...>",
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
    of_running_program(
        "static-shape",
        (
            "Static dimension mismatch while setting input shape",
            "engineDims.d[i] == dims.d[i]",
            "engineDims.d[i] == dimensions.d[i]",
            "built with static shapes for input tensor",
            "Got invalid dimensions for input",
            "Received incompatible shape: <shape...>",
            "input size <shape> not equal to max model size",
            "AssertionError: (torch.Size(",
        ),
        "The input's shape[[ ({shape})]] differs from the engine's on an axis that is fixed.",
        "Give the shape that the engine was built for, in its layout; or export with that axis "
        "dynamic, and rebuild with a profile.",
    ),
    of_running_program(
        "wrong-rank",
        (
            "engineDims.nbDims == dims.nbDims",
            "engineDims.nbDims == dimensions.nbDims",
            "dimensions.nbDims ==",
            "model expected <> dimensions but received",
            "Invalid rank for input",
        ),
        "The input has another number of axes than the engine's.",
        "Often the batch axis is missing. Give the full shape, as get_tensor_shape shows it.",
    ),
    of_running_program(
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
    of_running_program(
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
        "to its max_batch_size, so build it again with a larger one.",
    ),
    of_running_program(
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
    of_running_program(
        "shape-of-output",
        ("setBindingDimensions<>bindingIsInput(bindingIndex)", "setInputShape<>is not an input"),
        "The program sets the shape of an output.",
        "Set shapes only for inputs; the outputs' follow from them. With several profiles, mind "
        "each one's offset in the bindings.",
    ),
    Signature(
        "invalid-shape",
        ("__len__() should return >= 0",),
        "TensorRT returned an invalid shape, because a layer was refused or a tensor's name or "
        "input shape is wrong.",
        "The line that TensorRT logged before it has the reason.",
        Role.CONSEQUENCE,
    ),
    of_running_program(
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
    of_running_program(
        "profile-in-use",
        ("has been chosen by another IExecutionContext",),
        "Another execution context holds that optimization profile.",
        "Build one profile for each context and select it with set_optimization_profile_async, or "
        "use one context.",
    ),
    of_running_program(
        "static-shape",
        (
            "inconsistent with the model. Expect <wanted> in model description, but got <shape> in runtime",
            "shapes are inconsistent with the model. Expect",
        ),
        "Paddle built the engine for one shape[[, {wanted},]] and it is given another[[, {shape}]].",
        "Resize the input to that shape, and see that each input gets the tensor of its own name; or "
        "give ranges with set_trt_dynamic_shape_info.",
        quotes=True,
    ),
]

LOG_CLUES = [
    Clue(
        "outside-profile",
        r"(?i)dimension \[-1|supplied dimension is -1",
        "The program passes the engine's own -1: give the real size.",
    ),
    Clue(
        "outside-profile static-shape",
        r"max model size",
        "With Ultralytics, predict with the export's imgsz and batch, or export again with those "
        "that you need (and dynamic=True).",
    ),
    nearby(
        "no-profile-selected",
        r"Could not set default profile 0",
        "If another context is alive, it holds the profile: build one for each context, and "
        "select it.",
    ),
    Clue(
        "outside-profile",
        r"dimension \[0,",
        "The batch is empty: skip the run when there is nothing to give it.",
    ),
]
