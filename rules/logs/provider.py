"""onnxruntime's TensorRT provider."""

from onnxdoc.kit import Role, Signature
from onnxdoc.kit.logs import Clue, Fault, Stage

from ._advice import ENV, of_config, of_machine, of_model, of_program

SIGNATURES = [
    of_model(
        "provider-needs-shapes",
        ("TensorRT input: <tensor> has no shape specified",),
        "onnxruntime's TensorRT provider finds no recorded shape for {tensor}, where it divides "
        "the graph.",
        "Run onnxruntime's symbolic_shape_infer on the model first.",
    ),
    of_machine(
        "provider-not-loaded",
        (
            "Please install TensorRT libraries as mentioned",
            "Failed to create TensorrtExecutionProvider",
            "Failed to create CUDAExecutionProvider",
            "CUDA_PATH is set but CUDA wasn",
        ),
        "onnxruntime cannot load its GPU provider, and falls back to another if it may.",
        "Install the TensorRT, CUDA and cuDNN versions that this onnxruntime was built for, and "
        f"put their folders on PATH or LD_LIBRARY_PATH. {ENV}",
        follows=("missing-library", "library-mismatch"),
        stage=Stage.START,
    ),
    of_machine(
        "provider-missing",
        (
            "is not in available provider names",
            "Could not find specified ONNX-Runtime execution provider",
            "TensorRT execution provider is not enabled in this build",
            "entry point named 'OrtSessionOptionsAppendExecutionProvider",
        ),
        "This onnxruntime has no such provider.",
        "Most often the CPU package is installed, perhaps over the GPU one. Uninstall both, and "
        "install only onnxruntime-gpu (in .NET, the Gpu package); "
        f"a Jetson needs the build for its JetPack. {ENV}",
        stage=Stage.START,
    ),
    of_config(
        "provider-option",
        (
            "The format of provider option <> is wrong",
            "required to explicitly set the providers parameter",
            "User needs to provide all the dynamic shape inputs with associated profiles",
        ),
        "onnxruntime refuses the provider's options: {gist}.",
        "Name the providers, and give trt_profile_min_shapes, opt and max as NAME:1x3x224x224, for "
        "every dynamic input or for none.",
    ),
    Signature(
        "provider-cache",
        ("TensorRT EP could not deserialize engine from cache",),
        "The provider cannot load its cached engine.",
        "It is from another TensorRT, GPU or model, or is damaged. Delete the files under "
        "trt_engine_cache_path, so that it is built again.",
        fault=Fault.ENGINE,
        stage=Stage.LOAD,
    ),
    Signature(
        "provider-unused",
        ("No graph will run on TensorRT",),
        "onnxruntime's TensorRT provider took no part of the model, which runs on the next provider.",
        "'onnxdoc check' shows what TensorRT refuses in it.",
        Role.RISK,
    ),
    of_program(
        "provider-no-logger",
        ("Attempt to use DefaultLogger but none has been registered",),
        "The program adds a provider before onnxruntime's environment exists.",
        "Create the environment (Ort::Env, OrtEnv.Instance()) first, and keep it alive.",
    ),
    of_config(
        "provider-option",
        (
            "Invalid TensorRT EP option: <name>",
            "Unknown provider option: <name>",
            "Invalid TensorRT EP option",
            "Unknown provider option",
        ),
        "This onnxruntime does not know a provider option[[, {name}]].",
        "Drop it, correct its name, or use a release that has it. In C, start from zeroed options.",
    ),
    of_machine(
        "provider-not-loaded",
        ("no data transfer registered for copying tensors from Device",),
        "The session runs on the CPU, and is given memory on the GPU.",
        "Its GPU provider did not load. Install the TensorRT, CUDA and cuDNN that this onnxruntime "
        f"was built for, and put them on the library path. {ENV}",
    ),
    of_config(
        "provider-option",
        ("Unable to serialize model as it contains compiled nodes",),
        "onnxruntime is asked to save a model that holds TensorRT's engines.",
        "Drop optimized_model_filepath, and use trt_engine_cache_enable.",
    ),
    of_config(
        "graph-capture",
        ("cannot use the CUDA Graph feature", "cannot use the graph capture feature"),
        "A CUDA graph needs every node on one GPU provider, and this model has others.",
        "Turn it off (trt_cuda_graph_enable), or make the whole model run there.",
    ),
    of_machine(
        "provider-version",
        (
            "is not supported, only version 1 to <last> is supported in this build",
            "is not compatible with the ONNX Runtime binary found at",
        ),
        "An older onnxruntime library is loaded than the program was built for.",
        "On Windows it is the one in System32: put the right onnxruntime.dll beside the program.",
        stage=Stage.START,
    ),
    of_config(
        "provider-missing",
        ("corresponding Cargo feature is not enabled",),
        "The ort crate was built without that provider.",
        "Add its feature, such as tensorrt, in Cargo.toml.",
    ),
]

LOG_CLUES = [
    Clue(
        "provider-missing",
        r"provider '(?!TensorrtE)(?i:tensorrt)",
        "The name is TensorrtExecutionProvider, in just that case.",
    ),
]
