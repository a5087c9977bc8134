"""Failures of PyTorch, OpenCV and onnxruntime on the way to an engine, or around it."""

from onnxdoc.kit import Role, Signature
from onnxdoc.kit.logs import Stage

from ._advice import of_config, of_machine, of_program

SIGNATURES = [
    of_program(
        "torch-types",
        (
            "and weight type <> should be the same",
            "and bias type <> should be the same",
            "expected scalar type <> but found",
            "not implemented for 'Half'",
            "must have the same dtype",
            "to have the same type as tensor for argument",
        ),
        "PyTorch's model and its input differ in type or device, or FP16 is run on the CPU: {gist}.",
        "Move both to the GPU in one type. To build in FP16, it is enough to export in FP32, "
        "with no autocast.",
        is_symptom=True,
    ),
    of_machine(
        "torchvision-mismatch",
        (
            "torchvision::nms does not exist",
            "Couldn't load custom C++ ops",
            "Could not run 'torchvision::nms'",
            "No such operator torchvision::nms",
        ),
        "torchvision does not go with this PyTorch, or was built without CUDA.",
        "Install both from one index, as a matching pair. On a Jetson, take JetPack's wheels or "
        "compile torchvision.",
    ),
    of_config(
        "checkpoint-unreadable",
        (
            "Error(s) in loading state_dict",
            "Weights only load failed",
            "PytorchStreamReader failed",
            "invalid load key",
            "Can't get attribute <> on",
        ),
        "PyTorch cannot load the checkpoint, before TensorRT is reached: {gist}.",
        "Load it with the code, the release and the class count that saved it, and check that it "
        "is whole and is no engine. From PyTorch 2.6, a trusted file may need weights_only=False.",
        stage=Stage.START,
    ),
    of_config(
        "no-image",
        (
            "!ssize.empty()",
            "!_src.empty()",
            "scn == 3 || scn == 4",
            "size.width>0 && size.height>0",
            "ssize.width > 0",
        ),
        "OpenCV was given an empty image: a path or a camera is wrong, or a crop has no area. The "
        "engine is not at fault.",
        "Check the path and the working folder, that the folder holds only images, and that boxes "
        "lie inside the image.",
    ),
    Signature(
        "unknown-to-runtime",
        ("NOT_IMPLEMENTED : Could not find an implementation for <op>",),
        "onnxruntime has no kernel for an operator[[ ({op})]] in that type or opset. TensorRT may "
        "still take it.",
        "Cast its operands to float32 or INT64, export at another opset, or update onnxruntime.",
    ),
    of_program(
        "torch-sizes",
        (
            "must match the size of tensor b",
            "Sizes of tensors must match",
            "to have <> channels, but got",
            "shapes cannot be multiplied",
            "Expected <>-dimensional input for <> but got",
        ),
        "Two of PyTorch's tensors do not fit each other: {gist}.",
        "Give an input of the size, the channels and the batch that the model and the engine were "
        "made for, such as a multiple of the stride, and use the code that goes with the checkpoint. "
        "If the model runs in PyTorch and fails only in a converter, that is the converter's defect: update it.",
        is_symptom=True,
    ),
    Signature(
        "torch-conversion",
        ("BackendCompilerFailed: backend=<>tensorrt",),
        "Torch-TensorRT's backend failed to compile the graph.",
        "The exception after this line has the reason. Leave that operation to PyTorch with "
        "torch_executed_ops, or install the release that goes with this PyTorch.",
        Role.CONSEQUENCE,
    ),
    of_program(
        "weights-type",
        (
            "Could not implicitly convert NumPy data type",
            "Cannot implicitly convert to tensorrt.Weights",
        ),
        "A constant has a type that TensorRT's weights lack.",
        "Most often it is INT64 or float64. In torch2trt that is a batch norm's counter in training mode, "
        "or a size or an index. Call model.eval() first. Otherwise cast it to float32 or INT32, "
        "or export to ONNX.",
        follows=("torch-unsupported",),
    ),
    of_program(
        "weights-type",
        ("can't convert np.ndarray of type numpy.void", "Got unsupported ScalarType BFloat16"),
        "A BF16 tensor is passed through NumPy, which has no such type.",
        "Cast it to float16 or float32 first, or use a later release of the tool.",
    ),
    of_machine(
        "no-display",
        ("cannot open display", "could not connect to display"),
        "The program wants to show a window, and has no display. The engine is not at fault.",
        "Run it with no window, or set DISPLAY; in a container, pass the X socket too.",
        quotes=True,
    ),
]
