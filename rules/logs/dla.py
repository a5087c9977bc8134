"""The Deep Learning Accelerator of a Jetson."""

from onnxdoc.kit import Log, Reading, Role, Sighting, Signature
from onnxdoc.kit.logs import Clue

from ._advice import ENV, nearby, of_config, of_machine, of_model


def _no_direct_io(seen: Sighting, log: Log) -> Reading:
    message = "No kernel takes the I/O formats as they are, and direct I/O forbids converting them."
    advice = "Drop --directIO (BuilderFlag.DIRECT_IO), or give other I/O formats."
    if log.facts.command and "dla" not in log.facts.command.lower():
        return Reading(message, advice)
    return Reading(
        message,
        f"{advice} On the DLA, add --allowGPUFallback, or give --inputIOFormats and "
        "--outputIOFormats that it has.",
    )


SIGNATURES = [
    Signature(
        "dla-fallback",
        (
            "layer <node> is not supported on DLA, falling back to GPU",
            "is not running on DLA, falling back to GPU",
            "Unsupported on DLA. Switching this layer's device type to GPU",
            "does not support dynamic shapes in any dimension",
            "DLA only supports FP16 and Int8 precision type",
            "Switching to GPU fallback",
            "DLA supports only <> subgraphs per DLA core",
            "no layer in the network can run on DLA",
            "All dla layers are falling back to GPU",
        ),
        "Some layers cannot run on the DLA, and run on the GPU.",
        "The DLA needs static shapes and FP16 or INT8. Leave a detection head on the GPU.",
        Role.RISK,
    ),
    # Old versions print it as an error, and say on the next line whether the build goes on.
    Signature("dla-layer-refused", ("not supported for DLA",), role=Role.CONTEXT),
    of_config(
        "dla-needs-fallback",
        (
            "layer <node> is not supported on DLA and falling back to GPU is not enabled",
            "falling back to GPU is not enabled",
            "GPU fallback is not enabled",
            "GPU fallback not enabled",
            "GPU fallback is disabled",
            "GPU fallback (--allowGPUFallback) not allowed",
            "forceToUseNvmIO",
            "I/O formats for safe DLA capability are restricted",
        ),
        "A layer[[ ({node})]] or a conversion of the I/O format cannot run on the DLA, and may "
        "not run on the GPU.",
        "Add --allowGPUFallback (BuilderFlag.GPU_FALLBACK). For the DLA alone, replace that "
        "layer and give --inputIOFormats and --outputIOFormats that it has; 'onnxdoc check "
        "--dla' lists the layers.",
    ),
    of_machine(
        "no-dla",
        (
            "Cannot create DLA engine",
            "Trying to use DLA core",
            "Total number of available DLA Cores",
            "available number of DLA cores",
            "DLA core id is not valid",
            "getDLACore() >= 0",
            "getNbDLACores()",
            "dlaCore < core->numEngines()",
            "condition: dlaEngineCount > 0",
            "not supported without DLA cores",
            "TensorRT build with DLA disabled",
            "DLA is not supported with",
            "DLA is not available on non AGX",
            "DLA is only available on",
        ),
        "The DLA core that was asked for is not available.",
        "Only Xavier, AGX Orin and Orin NX have a DLA; an Orin Nano, an older Jetson and a "
        "desktop GPU have none. Drop --useDLACore or enable-dla, or choose core 0. On a board "
        f"that has one, check the power mode, and start a container with --runtime nvidia. {ENV}",
    ),
    of_config(
        "dla-precision",
        (
            "DLA supports only fp16 or int8",
            "DLA requires<>FP16",
            "FP32 precision is not supported on DLA",
        ),
        "The DLA computes only in FP16 or INT8.",
        "Build with --fp16 or --int8.",
    ),
    of_config(
        "dla-failure",
        (
            "Failure to submit program to DLA",
            "Failure to load program",
            "NVMEDIA_DLA",
            "RegionType::kNVM",
            "DLA Node compilation Failed",
            "DLA validation failed",
            "Input tensor register failed",
        ),
        "The DLA could not compile, load or run its part of the network: {gist}.",
        "Build without the DLA to be sure of it. Then use smaller static inputs, or keep more "
        "layers on the GPU so that it has fewer and smaller parts. Several of these are defects "
        "that a later JetPack has fixed.",
        is_symptom=True,
    ),
    of_config(
        "dla-shapes",
        ("DLA requires all profiles have same min", "exceeds DLA limit", "not supported by DLA"),
        "The DLA cannot take these shapes or this layer: {gist}.",
        "Give static shapes, with min, opt and max the same, or allow GPU fallback; 'onnxdoc "
        "check --dla' lists the layers.",
        is_symptom=True,
    ),
    Signature(
        "dla-loadable",
        ("load cuDLA module from memory FAILED", "cudlaModuleLoadFromMemory <>failed"),
        "cuDLA cannot load the file. It takes a standalone loadable, and not an engine.",
        "Build it with --buildDLAStandalone, on the JetPack that runs it.",
    ),
    of_config(
        "dla-needs-fallback", ("kDIRECT_IO specified but no conformant",), read=_no_direct_io
    ),
    of_model(
        "dla-standalone",
        (
            "DLA should only have one graph",
            "Safe DLA is enabled but not all layers",
            "DLA Standalone is enabled but layer",
        ),
        "A standalone loadable must run whole on the DLA, as one part, and this network does not: {gist}.",
        "Replace or cut off the layers that the DLA lacks; 'onnxdoc check --dla' lists them. Q/DQ "
        "nodes are among those, so give the scales as a cache. Or drop --buildDLAStandalone and "
        "allow GPU fallback.",
    ),
    of_machine(
        "dla-loadable",
        ("Failed to deserialize DLA loadable",),
        "The DLA's part of the engine cannot be loaded.",
        "Most often the DLA is out of reach or its memory is full: in a container use --runtime "
        "nvidia, and load fewer DLA engines or parts at once. Next, another JetPack built the "
        "engine: rebuild it on this board.",
    ),
    of_model(
        "dla-buffer",
        ("CBUF size requirement for layer <node> is", "CBUF validation failed"),
        "A layer[[ ({node})]] does not fit the DLA's convolution buffer.",
        "Leave it to the GPU with --allowGPUFallback, or give it fewer channels, a smaller kernel "
        "or a narrower input.",
        when=lambda line: "[E]" in line or "ERROR" in line,
    ),
]

LOG_CLUES = [
    Clue(
        "dla-fallback",
        r"subgraphs per DLA core",
        "The network falls into too many parts: give the DLA fewer and longer runs of layers.",
    ),
    nearby(
        "dla-fallback",
        r"\((?:DE)?QUANTIZE\)",
        "The DLA takes no Q/DQ nodes: remove them, and give their scales as a calibration cache.",
    ),
    Clue(
        "dla-failure",
        r"DLA validation failed",
        "A layer cannot run there: add --allowGPUFallback.",
    ),
    nearby(
        "dla-failure",
        r"loadBare failed|registerEvent failed",
        "The core holds too much: load fewer DLA engines, contexts or parts on it.",
    ),
]
