"""TensorRT-LLM, whose engines and checkpoints go with one release of it."""

from onnxdoc.kit.logs import Clue, Stage

from ._advice import nearby, of_config, of_machine, of_model, of_program

SIGNATURES = [
    of_config(
        "world-size",
        (
            "mpiSize == tp * pp",
            "MPI size <> != TP size",
            "Engine world size <> != Runtime world size",
            "worldSize is expected to be equal to",
        ),
        "The engine was built for another number of processes than were started.",
        "Start one for each rank, which is tensor times pipeline parallelism (mpirun -n, or "
        "--world_size), or build it again for this number.",
        stage=Stage.LOAD,
    ),
    of_config(
        "llm-release",
        ("modelInstanceState: [json.exception", "modelInstance: [json.exception"),
        "The engine's config.json is not one that this TensorRT-LLM reads: {gist}.",
        "Build the engine with the TensorRT-LLM release of the server's image, and check "
        "gpt_model_path.",
        stage=Stage.LOAD,
    ),
    of_config(
        "llm-checkpoint",
        (
            "Required but not provided tensors",
            "Provided but not required tensors",
            "KeyError: 'architecture'",
        ),
        "The checkpoint is not one that this TensorRT-LLM builds from.",
        "Convert the model with this release's convert_checkpoint.py, with the same quantization, "
        "and give that folder.",
    ),
    of_model(
        "llm-architecture",
        (
            "Unknown architecture for <>: <name>",
            "Unsupported model architecture: <name>",
            "Detailed export error: 'unknown:<name>'",
        ),
        "This release does not know the architecture {name}.",
        "Use a later TensorRT-LLM and Model Optimizer, or a model that they list.",
    ),
    of_config(
        "llm-build-options",
        ("built with paged context FMHA", "requires GPT attention plugin with"),
        "The run asks for a feature that the engine was not built with: {gist}.",
        "Build it again with that option (--use_paged_context_fmha, or the attention plugin with "
        "packed input and a paged KV cache), or turn off cache reuse or in-flight batching.",
    ),
    of_config(
        "llm-cache",
        (
            "maxTokensInPagedKvCache<> must be large enough",
            "must be large enough to process at least 1 sequence",
        ),
        "The KV cache cannot hold one sequence of the maximum length.",
        "Lower the maximum sequence length or the beam width, or give the cache more memory.",
    ),
    of_machine(
        "mpi-failed",
        ("An error occurred in MPI_Init",),
        "MPI cannot start.",
        "Under Slurm, launch with mpirun -n 1 or srun --mpi=pmix. Otherwise use an mpi4py that "
        "was built for the installed MPI, such as conda-forge's with its openmpi.",
    ),
    of_program(
        "mpi-failed",
        ("attempted to spawn new MPI worker processes",),
        "Each MPI worker runs the script again, and starts workers of its own.",
        "Put the script's work under if __name__ == '__main__'.",
    ),
    of_config(
        "mpi-failed",
        ("mpirun has detected an attempt to run as root",),
        "mpirun refuses to run as root.",
        "Add --allow-run-as-root.",
    ),
]

LOG_CLUES = [
    Clue(
        "gpu-mismatch",
        r"fmhaRunner",
        "Build with --context_fmha disable.",
    ),
    Clue(
        "llm-release",
        r"parse_error",
        "The file is missing or empty: point gpt_model_path to the engine's folder.",
    ),
    nearby(
        "plugin-formats",
        r"PLUGIN_V2_(?:GPTAttention|Gemm)",
        "Give TensorRT-LLM's plugins the checkpoint's type, or auto.",
    ),
    Clue(
        "llm-failed",
        r"(?i)(?:exceed|differs|than|<=).{0,40}max",
        "The request does not fit a limit that the engine or the server was set up with: build "
        "and configure with a larger one, or change the request.",
    ),
]
