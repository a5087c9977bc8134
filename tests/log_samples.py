"""Logs for the tests, written here in the form that each tool has."""

STAMP = "[03/09/2025-14:02:11]"


def trtexec(*body, version="8000", options="", passed=False, workspace="16 MiB"):
    """Lines are '[LEVEL] text'; one without a level continues the line before it."""
    run = f"TensorRT.trtexec [TensorRT v{version}] # trtexec --onnx=net.onnx {options}".rstrip()
    limit = (
        f"Workspace: {workspace}"
        if version < "8400" and len(version) == 4
        else f"Memory Pools: workspace: {workspace}, dlaSRAM: default"
    )
    head = [
        "[I] === Build Options ===",
        f"[I] {limit}",
        "[I] Precision: FP32",
        "[I] Selected Device: Orin",
    ]
    tail = (
        ["[I] Engine built in 4.2 sec."]
        if passed
        else ["[E] Engine creation failed", "[E] Engine set up failed"]
    )
    lines = [f"{STAMP} {line}" if line.startswith("[") else line for line in (*head, *body, *tail)]
    return "\n".join(
        [f"&&&& RUNNING {run}", *lines, f"&&&& {'PASSED' if passed else 'FAILED'} {run}", ""]
    )


def no_implementation(node):
    return (
        "[E] Error[10]: [optimizer.cpp::computeCosts::1853] Error Code 10: Internal Error "
        f"(Could not find any implementation for node {node}.)"
    )


def timing(node, *wanted):
    skips = [
        f"[V] [TRT] Tactic: {n} skipped. Scratch requested: {size}, available: 16777216"
        for n, size in enumerate(wanted)
    ]
    return [f"[V] [TRT] --------------- Timing Runner: {node} (GemmDeconvolution)", *skips]


def deconvolution(node, after="0, 0"):
    return [
        f"[V] [TRT] Parsing node: {node} [ConvTranspose]",
        "[V] [TRT] Running deconvolution with:",
        "Padding mode: NOTSET",
        "Pre-padding: (1, 1)",
        f"Post-padding: ({after})",
    ]


def parse_failure(op, message, node="layer_9"):
    return [
        f'[E] [TRT] ModelImporter.cpp:773: While parsing node number 9 [{op} -> "out_9"]:',
        "[E] [TRT] ModelImporter.cpp:774: --- Begin node ---",
        '[E] [TRT] ModelImporter.cpp:775: input: "in_9"',
        'output: "out_9"',
        f'name: "{node}"',
        f'op_type: "{op}"',
        "",
        "[E] [TRT] ModelImporter.cpp:776: --- End node ---",
        f"[E] [TRT] ModelImporter.cpp:778: ERROR: builtin_op_importers.cpp:4870 In function import{op}:",
        f"[8] Assertion failed: {message}".replace("[8]", " [8]"),
        "[E] Failed to parse onnx file",
    ]


def no_plugin(op):
    return [
        f"[I] [TRT] No importer registered for op: {op}. Attempting to import as plugin.",
        f"[E] [TRT] 3: getPluginCreator could not find plugin: {op} version: 1",
        *parse_failure(
            op,
            'creator && "Plugin not found, are the plugin name, version, and namespace correct?"',
        ),
    ]


INT64 = (
    "[W] [TRT] onnx2trt_utils.cpp:364: Your ONNX model has been generated with INT64 weights, while "
    "TensorRT does not natively support INT64. Attempting to cast down to INT32."
)
UPSAMPLER = trtexec(
    INT64,
    "[V] [TRT] Adding network input: image with dtype: float32, dimensions: (-1, 64, 48, 3)",
    "[V] [TRT] entry [Transpose] inputs: [image -> (-1, 64, 48, 3)],",
    *deconvolution("up_1"),
    *deconvolution("up_2"),
    *deconvolution("up_3", "1, 1"),
    *timing("stem", 900_000_000),
    *timing("up_1", 50_000_000),
    no_implementation("up_1"),
    options="--verbose",
)
