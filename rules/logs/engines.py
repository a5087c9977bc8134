"""An engine file that does not load where it is run."""

from onnxdoc.kit import Log, Reading, Role, Sighting, Signature

_SERIAL_VERSIONS = {"205": "8.2", "213": "8.4", "232": "8.5"}


def _other_version(seen: Sighting, log: Log) -> Reading:
    def named(key: str) -> str:
        number = seen.fields[key]
        version = _SERIAL_VERSIONS.get(number)
        return f"{number} (TensorRT {version})" if version else number

    formats = ""
    if seen.fields.get("built"):
        formats = f": its format is {named('built')}, and this library's is {named('here')}"
    return Reading(
        f"The engine was built by another TensorRT version{formats}.",
        "Rebuild it with the library that will run it. Two installations often coexist, so check "
        "the library path.",
    )


SIGNATURES = [
    Signature(
        "engine-version",
        (
            "Current Version: <here>, Serialized Engine Version: <built>",
            "Version tag does not match",
            "engine plan file is not compatible with this version of TensorRT",
        ),
        read=_other_version,
    ),
    Signature(
        "not-an-engine",
        (
            "Magic tag does not match",
            "magicTag == rt::kPLAN_MAGIC_TAG",
            "Trying to load an engine created with incompatible serialization version",
        ),
        "The file is not a bare engine. Ultralytics puts JSON ahead of it; or it is the ONNX file, "
        "or was read as text, or is from a distant version.",
        "'onnxdoc explain FILE' on the engine tells which.",
    ),
    Signature(
        "engine-gpu",
        (
            "generated on an incompatible device, expecting compute <here> got compute <built>",
            "generated on an incompatible device",
        ),
        "The engine was built for another GPU[[: for compute capability {built}, and this one has {here}]].",
        "Rebuild it on the machine that will run it.",
    ),
    Signature(
        "engine-device-model",
        ("Using an engine plan file across different models of devices",),
        "The engine was built on another model of GPU, and may be slow or wrong here.",
        "Rebuild it on the machine that will run it.",
        Role.RISK,
    ),
    Signature(
        "engine-not-loaded",
        ("Engine deserialization failed", "Could not deserialize engine"),
        "The engine cannot be loaded. Usually another TensorRT version or another GPU built it, "
        "or a plugin is not registered.",
        "'onnxdoc explain FILE' on the engine tells its version.",
        Role.CONSEQUENCE,
    ),
]
