"""What an error from outside TensorRT speaks of, when nothing else reads it."""

from onnxdoc.kit.logs import Fault

from ._advice import ENV, TRY_TRTEXEC
from ._topics import topic

# The first that fits is taken.
SURROUNDINGS = [
    topic(
        "container-runtime",
        r"nvidia-container|oci runtime|response from daemon.*(?:gpu|nvidia|runtime)",
        Fault.MACHINE,
        "the container's access to the GPU",
        "See that nvidia-smi works on the host, that NVIDIA's container toolkit is installed and "
        "Docker was restarted, and that the image is for this driver or JetPack.",
    ),
    topic(
        "missing-tool",
        r"command not found|\bexec: \S+: not found|executable file not found|not find \S+ in PATH",
        Fault.MACHINE,
        "a program that is not on PATH",
        "Install it or give its full path. In a container, see that this release of the image has "
        "it under that name.",
    ),
    topic(
        "no-wheel",
        r"building wheel|subprocess-exited|metadata-generation|matching distribution",
        Fault.MACHINE,
        "a package that pip cannot install",
        "Update pip, and see that the package has a wheel for this Python and platform. If it "
        "must be compiled, the lines above name what is missing.",
    ),
    topic(
        "no-image",
        r"(?:open|read|capture)\w* (?:\w+ ){0,2}(?:camera|video|webcam|image|rtsp)",
        Fault.CONFIG,
        "a camera, a video or an image, and not the engine",
        "Check its path or its device, and that OpenCV was built with GStreamer if the source needs it.",
    ),
    topic(
        "opencv-failed",
        r"opencv|\bcv2?(?:::|\.error)",
        None,
        "a call of OpenCV",
        "Before inference, the image is most often empty: check its path or the camera. After it, the "
        "engine's outputs are not those that the program expects: export with that project's own script.",
    ),
    topic(
        "triton-request",
        r"InferenceServerException",
        None,
        "a request to Triton",
        "See that the client's release, port and protocol are the server's, that the model is "
        "READY, and that the names, shapes and types are its config's. The server's log says more.",
    ),
    topic(
        "gpu-call-failed",
        r"\bcu(?:da|dnn|blas)(?: runtime| driver)? (?:\w+ )?(?:error|failure)|pycuda\._driver"
        r"|\bcu(?:da)?(?-i:[A-Z])\w+(?:\(\))? (?:failed|returned)|calling cu(?:da)?(?-i:[A-Z])",
        None,
        "a call of CUDA",
        "If it is the program's first, check the driver and the device's number. If it follows a "
        "copy or an inference, check the buffers' sizes and the thread's CUDA context; "
        f"CUDA_LAUNCH_BLOCKING=1 shows which call failed. {TRY_TRTEXEC} {ENV}",
    ),
    topic(
        "port-in-use",
        r"(?:address|socket|port).{0,60}already in use",
        Fault.MACHINE,
        "a port that another process holds",
        "Stop the other server or container, or give this one other ports.",
    ),
    topic(
        "program-error",
        r"\b(?:shape|size|width|height|resolution)s? (?:must|should|has to) be",
        None,
        "a size that the program does not take",
        "Give an input of the size that it asks for, by resizing or padding.",
    ),
    topic(
        "program-error",
        r"sizes? of tensors?|size mismatch|expected (?:all tensors|scalar type)|should be the same",
        None,
        "tensors that do not fit each other in PyTorch",
        "Compare the shapes, types and devices at the traceback's last line; if one is the "
        "engine's output, compare it with the original model's.",
    ),
]
