"""An engine file that does not load where it is run."""

import re
from functools import partial

from onnxdoc.kit import Log, Reading, Role, Sighting, Signature
from onnxdoc.kit.logs import Clue, Fault, Stage

from ._advice import ENV, REBUILD, nearby

_SERIAL_VERSIONS = {"205": "8.2", "213": "8.4", "232": "8.5", "236": "8.6"}
_loading = partial(Signature, fault=Fault.ENGINE, stage=Stage.LOAD)


def _is_of_timing_cache(seen: Sighting, log: Log) -> bool:
    """A cache is read by the same code as an engine, and only the next line tells them apart."""
    return any(0 < each.lines[0] - seen.lines[0] < 3 for each in log.seen("timing-cache"))


def _other_version(seen: Sighting, log: Log) -> Reading:
    if _is_of_timing_cache(seen, log):
        return Reading("", "", Role.CONSEQUENCE)

    def named(key: str) -> str:
        number = seen.fields.get(key, "").partition(")")[0]
        version = _SERIAL_VERSIONS.get(number)
        return f"{number} (TensorRT {version})" if version else number

    formats = ""
    if seen.fields.get("built") and seen.fields.get("here") != "0":
        what = "version" if "." in seen.fields["built"] else "format"
        formats = f": its {what} is {named('built')}, and this library's is {named('here')}"
    return Reading(
        f"The engine was built by another TensorRT version{formats}.",
        "Rebuild it with the library that will run it. Two installations often coexist, as with "
        f"trtexec beside pip's package, or two containers, so check the library path. {ENV}",
    )


def _damaged(seen: Sighting, log: Log) -> Reading:
    causes = "it was cut short in a copy, or written or read as text"
    if "::rt::" in seen.text:  # only Microsoft's compiler gives the whole name of a function
        causes = (
            "on Windows it was written or read as text (std::ios::binary); next, it was cut short"
        )
    return Reading(
        "The engine's size or checksum is not the one in its header.",
        f"Most often {causes}; less often, it is whole and another release wrote it. Compare its size "
        "with the original's, and open it in binary mode. If they are equal, rebuild it here, and "
        "delete any cached engine.",
    )


def _not_an_engine(seen: Sighting, log: Log) -> Reading:
    if _is_of_timing_cache(seen, log):
        return Reading("", "", Role.CONSEQUENCE)
    return Reading(
        "The file is not an engine that this TensorRT can read.",
        "Most often another version built it; or Ultralytics put JSON metadata ahead of it; or "
        "it is another file, such as the ONNX model or a DLA loadable for cuDLA, or is damaged. "
        f"'onnxdoc explain FILE' on the engine tells which. {REBUILD}",
    )


SIGNATURES = [
    _loading(
        "engine-version",
        (
            "Current Version: <here>, Serialized Engine Version: <built>",
            "Version tag does not match",
            "not compatible with this version of TensorRT, expecting library version <here> got "
            "<built>,",
            "engine plan file is not compatible with this version of TensorRT",
            "engine plan file is incompatible with this version",
            "Serialization version is not supported",
            "myelinBinaryVersionMismatch",
            "targets a different Torch-TensorRT ABI Version",
            "targets an incompatible Torch-TensorRT ABI",
            "Failed due to an old deserialization call on a newer plan file",
            "expecting library version",
        ),
        read=_other_version,
    ),
    _loading(
        "not-an-engine",
        (
            "Magic tag does not match",
            "PLAN_MAGIC_TAG",
            "kPLAN_MAGIC_TAG",
            "kEXPECTED_MAGIC_TAG",
            "Trying to load an engine created with incompatible serialization version",
            "Failed to verify a plan tag",
            "Plan file is incorrect",
        ),
        read=_not_an_engine,
    ),
    _loading(
        "engine-damaged",
        (
            "Size specified in header does not match archive size",
            "header.size == blobSize",
            "bufferSize >= minBufferSize",
            "Length in header does not match remaining archive length",
            "checksum does not match",
            "CRC-32 checksum",
        ),
        read=_damaged,
        when=lambda line: "download" not in line.lower(),
    ),
    _loading(
        "engine-missing",
        (
            "Cannot deserialize with an empty memory buffer",
            "condition: (blob) != nullptr",
            "condition: (size) > 0",
            "Engine is empty. Nothing to deserialize",
            "Engine blob is empty",
            "Error opening engine file",
            "Error loading engine file",
            "Failed to open engine file for reading",
            "Could not open plan file",
            "engine file is empty",
            "invalid engine cache file size",
            "read <>.engine error!",
            "TensorRT EP can't find engine cache",
        ),
        "No engine was read: the path is wrong, or the file is empty because its build had failed.",
        "Check the path, the working folder and the file's size, and build it again if it is empty.",
        when=lambda line: "::add" not in line,  # a layer's check has the same condition
    ),
    _loading(
        "engine-gpu",
        (
            "generated on an incompatible device, expecting compute <here> got compute <built>",
            "generated on an incompatible device",
            "Compiled assuming that device",
            "No compatible device was found for instantiating TensorRT engine",
            "No compatible device found on system to run program",
            "Could not find a compatible device on the system to run",
        ),
        "The engine was built for another GPU[[: for compute capability {built}, and this one "
        "has {here}]].",
        "Rebuild it on the machine that will run it. With several GPUs, select the engine's own "
        "before loading it.",
    ),
    _loading(
        "engine-platform",
        (
            "Platform specific tag mismatch",
            "was not built to run on the loaded TensorRT runtime platform",
            "engine was not built to target",
        ),
        "The engine was built for another operating system or processor.",
        REBUILD,
    ),
    _loading(
        "engine-host-code",
        (
            "getEngineHostCodeAllowed",
            "EngineHostCodeAllowed",
            "engine_host_code_allowed",
            "host code is not allowed",
            "engine with lean runtime",
        ),
        "The engine is version-compatible, so it holds code, and the runtime was not told to "
        "trust that.",
        "Set runtime.engine_host_code_allowed = True before loading it; trtexec takes "
        "--versionCompatible, and Triton --backend-config=tensorrt,version-compatible=true. Or build "
        "without that flag.",
        fault=Fault.PROGRAM,
    ),
    _loading(
        "engine-runtime",
        ("Unexpected call to stub",),
        "The runtime library lacks code that the engine needs.",
        "Most often the lean or dispatch runtime is linked, which loads only version-compatible "
        "engines: link the full nvinfer, or build with that flag. Otherwise another TensorRT "
        f"version built the engine. {ENV}",
        fault=Fault.MACHINE,
    ),
    _loading(
        "engine-read-as-text",
        ("codec can't decode byte",),
        "A file was read as text, and is not UTF-8.",
        "Ultralytics does this to an engine that it did not export, as it expects JSON metadata at "
        "the start: export with its own command. In other code, open an engine with 'rb'.",
        is_symptom=True,
        fault=Fault.PROGRAM,
        when=lambda line: not re.search(r"'(?:gbk|cp9\d\d|charmap|ascii)' codec", line),
    ),
    Signature(
        "text-encoding",
        ("'gbk' codec can't", "'charmap' codec can't", "'ascii' codec can't"),
        "A file was read or written as text in the system's own encoding.",
        "Open an engine or a model with 'rb'. For text, give encoding='utf-8' or set PYTHONUTF8=1.",
        is_symptom=True,
        fault=Fault.PROGRAM,
    ),
    Signature(
        "engine-device-model",
        ("Using an engine plan file across different models of devices",),
        "The engine was built on another model of GPU, and may be slow or wrong here.",
        "Rebuild it on the machine that will run it.",
        Role.RISK,
    ),
    _loading(
        "engine-not-loaded",
        (
            "Engine deserialization failed",
            "Could not deserialize engine",
            "Failed to deserialize engine",
            "Failed to deserialize cuda engine",
            "Deserialize the cuda engine failed",
            "Unable to deserialize the TensorRT engine",
            "unable to create TensorRT engine",
            "unable to load plan file to auto complete config",
            "failed to create CUDA engine",
            "Failed to load engine",
        ),
        "The engine cannot be loaded.",
        "Usually another TensorRT version or another GPU built it, or a plugin is not "
        f"registered. 'onnxdoc explain FILE' on the engine tells its version. {REBUILD}",
        Role.CONSEQUENCE,
    ),
    _loading(
        "engine-unreadable",
        (
            "Mismatch between allocated memory size and expected size of serialized engine",
            "Failed to read header from the stream",
        ),
        "The engine cannot be read: another version of TensorRT or of a plugin built it, the file is "
        "cut short, or it is no engine.",
        f"Compare its size with the original's. {REBUILD}",
    ),
    _loading(
        "engine-tf32",
        ("Inconsistent setting of NVIDIA_TF32_OVERRIDE",),
        "NVIDIA_TF32_OVERRIDE is not set as it was when the engine was built.",
        "Give it the same value, or none, both to build and to run.",
        fault=Fault.CONFIG,
    ),
    _loading(
        "engine-unreadable",
        ("d == a + length",),
        "A plugin cannot read its own part of the engine, so another version of that plugin built it.",
        "Rebuild the engine with the plugin library that will run it.",
    ),
    _loading(
        "plugin-not-registered",
        ("no plugin factory was provided",),
        "The engine holds a plugin of the kind before IPluginV2, which only a plugin factory can load.",
        "Load it in the program that built it, which passes that factory; or port the plugin to "
        "IPluginV2 with a creator, and rebuild.",
        fault=Fault.PROGRAM,
    ),
]

LOG_CLUES = [
    nearby(
        "not-an-engine engine-not-loaded engine-unreadable",
        r"(?:[Ee]ngine[= ]| -d |from file: |complete config: )\S*\.(?:onnx|pth?|etlt|wts)\b",
        "That file is a model, and not an engine: build an engine from it first.",
    ),
    nearby(
        "not-an-engine",
        r"(?i)ultralytics|yolo export|format=.?engine|runs[/\\]\w+[/\\]train"
        r"|\b(?:yolo(?:v8|v9|v10|11|12|26)[nsmlx][\w-]*|best)\.engine",
        "If Ultralytics exported it, JSON stands ahead of the engine: read a length of 4 bytes "
        "and skip as many, or build from the ONNX model.",
    ),
    nearby(
        "not-an-engine engine-version engine-gpu",
        r"(?i)load(?:ing)? (?:trt |engine )?cache|cached engine",
        "Delete the cached engine, so that the program builds it again here.",
    ),
    nearby(
        "no-kernel-image",
        r"engine plan file across different models",
        "The engine is from another GPU: build it again on this one.",
    ),
    Clue(
        "no-kernel-image",
        r"kernel image is invalid",
        "If it is an engine, it was built with a later driver or another GPU: update the driver, "
        "or build it here.",
    ),
    nearby(
        "engine-read-as-text",
        r"parser\.parse\(|deserialize_cuda_engine\(\w+\.read",
        "Open the file with 'rb'.",
    ),
    nearby(
        "checkpoint-unreadable",
        r"load\(.{0,200}\.(?:engine|trt|plan)\b|invalid load key, '[fp]'",
        "That is an engine, which torch.load cannot read: use trt.Runtime's "
        "deserialize_cuda_engine.",
    ),
    nearby(
        "checkpoint-unreadable",
        r"_quantizer\._amax",
        "It is of a quantized model: insert the quantizers before loading it "
        "(quant_modules.initialize, or Model Optimizer's restore).",
    ),
    nearby(
        "engine-unreadable",
        r"Could not register plugin creator",
        "Two libraries register one plugin name, so the wrong one reads it: rename one, or give "
        "it another version.",
    ),
]
