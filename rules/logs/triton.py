"""What Triton asks of its repository, its configs and its requests."""

from functools import partial

from onnxdoc.kit import Role, Signature
from onnxdoc.kit.logs import Clue, Fault, Line, Stage, State, reads

from ._advice import of_config, of_machine, of_program

_triton = partial(Signature, fault=Fault.CONFIG, stage=Stage.LOAD)
_CHECK = "'onnxdoc check config.pbtxt' compares it with the model."


@reads("successfully loaded '<model>'", "failed to load '<model>' version")
def _model_loaded(state: State, line: Line) -> None:
    state.log.success = "the model was loaded"
    state.end_run(line.number, "successfully" in line.lower, line.fields["model"], is_declared=True)


SIGNATURES = [
    _triton(
        "triton-datatype",
        (
            "unexpected datatype <engine> for inference input '<tensor>', expecting <declared> for",
            "unexpected datatype <engine> for inference output '<tensor>', expecting <declared> "
            "for",
            "unexpected datatype <engine> for inference input '<tensor>', expecting <declared>",
            "unexpected datatype <engine> for input '<tensor>', expecting <declared> for",
            "unexpected datatype <engine> for output '<tensor>', expecting <declared> for",
            "configuration expects datatype <declared> for <> '<tensor>', model provides <engine>",
        ),
        "'{tensor}' is {engine} in the model, and config.pbtxt declares {declared}.",
        "Set its data_type in config.pbtxt to {engine}. An FP16 build keeps FP32 inputs and "
        "outputs, and INT64 is bound as INT32 up to TensorRT 8.6.",
        by="tensor",
    ),
    _triton(
        "triton-batch",
        (
            "configuration specified max-batch <wanted> but TensorRT engine only supports "
            "max-batch <has>",
            "configuration hints for dynamic batching but the underlying engine",
            "model does not support batching while non-zero max_batch_size",
            "model expected the shape of dimension 0 to be between",
            "model tensor configurations are contradicting",
            "unexpected configuration maximum batch size <wanted>",
        ),
        "The batch in config.pbtxt[[, a max_batch_size of {wanted},]] is not one that the engine "
        "takes[[: it goes up to {has}]].",
        "Rebuild with a dynamic batch axis and a profile (--minShapes, --maxShapes) from 1 to "
        "max_batch_size, or lower max_batch_size. With 0, write the batch into dims.",
        rules=("frozen-batch",),
    ),
    _triton(
        "triton-dims",
        (
            "tensor '<tensor>': the model expects <> dimensions (shape <engine>) but the model "
            "configuration specifies",
            "but the model configuration specifies",
            "for the model to support batching the shape should have at least",
            "doesn't match model configuration shape",
            "model configuration specified invalid shape for input",
            "model configuration shape is",
        ),
        "The dims[[ of '{tensor}']] in config.pbtxt are not the model's[[, which are {engine}]].",
        "Write the model's shape, with -1 for a dynamic axis. With max_batch_size above 0 the "
        f"first axis must be dynamic, and is left out of dims. {_CHECK}",
    ),
    _triton(
        "triton-names",
        (
            "unexpected inference input '<tensor>'",
            "unexpected inference output '<tensor>'",
            "input '<tensor>' not found for",
            "output '<tensor>' not found for",
            "expected configuration for input '<tensor>'",
            "expected configuration for output '<tensor>'",
            "'<tensor>' does not map to an input or output tensor",
            "configuration expects <> inputs, model provides",
            "expected <> inputs but got <> inputs for model",
        ),
        "The model and config.pbtxt, or the request, do not name the same tensors[[ "
        "('{tensor}')]].",
        f"List every input under the name that the model has. {_CHECK}",
    ),
    _triton(
        "triton-tensor-kind",
        (
            "mark it as a shape tensor",
            "as a shape tensor in the model configuration",
            "incorrectly specified as a shape tensor",
            "is_non_linear_format_io",
            "for non-linear tensor",
        ),
        "config.pbtxt and the engine disagree on a shape tensor or an I/O format: {gist}.",
        "Set is_shape_tensor and is_non_linear_format_io as the engine has them, or rebuild with "
        "linear formats.",
    ),
    _triton(
        "triton-repository",
        (
            "at least one version must be available under the version policy",
            "unable to find '<>' for model instance",
            "directory name must equal model name",
            "failed to open text file for read",
            "repository path is not a valid directory",
            "failed to stat file",
            "Could not determine backend for model",
            "must specify 'platform' or 'backend'",
            "Poll failed for model directory<>No such file",
        ),
        "The model repository is not laid out as Triton expects: {gist}.",
        "It needs NAME/config.pbtxt and NAME/1/model.plan, or default_model_filename for another "
        "file name. In a container, check the mount.",
    ),
    _triton(
        "triton-backend",
        (
            "unable to find 'libtriton",
            "unable to find backend library",
            "unexpected 'platform' and 'backend' pair",
            "unexpected platform type",
            "backend API version does not support this backend",
        ),
        "Triton has no backend of the name that the config gives: {gist}.",
        'Write backend: "tensorrt" or platform: ("tensorrt_plan"), and use an image that has this backend, of the '
        "server's own release.",
    ),
    _triton(
        "triton-instance",
        ("TensorRT backend supports only GPU device",),
        "The model's instance_group is on the CPU, where no engine runs. Triton also chooses "
        "that when it sees no GPU.",
        "Set kind: KIND_GPU, and start the container with --gpus all.",
    ),
    _triton(
        "triton-syntax",
        ("Error parsing text-format inference.ModelConfig", "failed to read text proto from"),
        "config.pbtxt cannot be parsed: {gist}.",
        "Correct the field or the syntax at that line and column.",
    ),
    of_program(
        "triton-request",
        (
            "inference request batch-size must be",
            "unexpected shape for input",
            "got unexpected numpy array shape",
            "got unexpected datatype <> from numpy array",
            "input byte size mismatch for input",
            "unexpected total byte size",
            "bytes for input <>, expects",
            "batch size does not match other inputs",
        ),
        "The client's request does not fit the model's config: {gist}.",
        "Send the shape and the type that config.pbtxt gives, with the batch axis first and no "
        "larger than max_batch_size. Or change that: raise it, or set it to 0 if the first axis is no "
        "batch (--disable-auto-complete-config).",
        stage=Stage.RUN,
    ),
    of_config(
        "triton-unknown-model",
        ("Request for unknown model",),
        "The server has not loaded that model or version.",
        "Check the name, and the server's log for why it did not load.",
        is_symptom=True,
    ),
    of_machine(
        "shared-memory",
        (
            "Failed to increase the shared memory pool size",
            "Unable to initialize shared memory key",
            "failed to extend /dev/shm",
            "Error while creating shared memory segment",
            "Unable to open shared memory region",
        ),
        "The container has too little shared memory, or not that of the client.",
        "Start it with a larger --shm-size, or both with --ipc=host.",
        quotes=True,
    ),
    _triton(
        "triton-ensemble",
        (
            "in ensemble <>inconsistent",
            "ensemble<>is not produced by any step",
            "maps to unknown ensemble",
            "allows maximum batch size <>, but it contains model",
        ),
        "The steps of an ensemble do not agree on a tensor: {gist}.",
        "Give it the same name, data_type and dims in each config, and no step a lower "
        "max_batch_size; a model with max_batch_size "
        "above 0 has one more axis than its dims show.",
    ),
    of_config(
        "triton-message-size",
        ("message larger than max",),
        "A request or a reply is larger than gRPC allows.",
        "Raise the client's grpc.max_receive_message_length, or use a smaller batch or shared "
        "memory.",
    ),
    _triton(
        "triton-autofill",
        ("either all model tensor configuration should specify their dims or none",),
        "config.pbtxt lists only some of the inputs and outputs, or gives dims for only some.",
        f"List them all, each with its dims, or none. {_CHECK}",
    ),
    of_config(
        "triton-unreachable",
        ("InferenceServerException<>failed to connect", "InferenceServerException<>Socket closed"),
        "The client cannot reach Triton: it is not running, has stopped, or listens elsewhere.",
        "Read the server's log. Check the port (8000 for HTTP, 8001 for gRPC) and that the "
        "container publishes it.",
    ),
    Signature(
        "triton-failed",
        ("failed to load all models",),
        "Triton could not load a model.",
        "Most often the engine is from another TensorRT than the image's, or config.pbtxt does "
        "not fit it. The reason is in the table of models, after UNAVAILABLE. Build in the same "
        f"release's image. {_CHECK}",
        Role.CONSEQUENCE,
        stage=Stage.LOAD,
    ),
    of_config(
        "triton-syntax",
        (
            "backend library for backend '${<name>}'",
            "UNAVAILABLE<>'${<name>}'",
            "Expected integer, got: $",
        ),
        "config.pbtxt still holds a placeholder[[, {name}]].",
        "Fill in every placeholder of the template, as with fill_template.py.",
        quotes=True,
    ),
    of_config(
        "triton-decoupled",
        (
            "support models with decoupled transaction policy",
            "only supported if model is deployed using decoupled mode",
        ),
        "The model's decoupled setting does not fit the request.",
        "To stream, set decoupled to true and call it over gRPC's stream or generate_stream. For "
        "one reply to each request, set it to false.",
    ),
    of_config(
        "triton-control",
        ("explicit model load / unload is not allowed",),
        "The server does not take requests to load or unload.",
        "Start it with --model-control-mode=explicit.",
    ),
    of_program(
        "input-on-host",
        ("Tensor is stored in GPU and cannot be converted to NumPy",),
        "Triton's Python backend reads a tensor on the GPU as an array.",
        "Take it through to_dlpack(), or ask for the CPU with preferred_memory.",
    ),
    Signature(
        "triton-pool",
        ("CNMEM_STATUS_OUT_OF_MEMORY, falling back",),
        "Triton's pool of memory is full, so it uses slower memory.",
        "Raise --cuda-memory-pool-byte-size or --pinned-memory-pool-byte-size.",
        Role.RISK,
        quotes=True,
    ),
]

LOG_CLUES = [
    Clue(
        "triton-dims",
        r"the first dimension must be -1",
        "The engine's batch is fixed: set max_batch_size to 0, or build with a dynamic batch.",
    ),
]
