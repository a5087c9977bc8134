from onnxdoc.kit import Log, Reading, Role, Sighting, Signature


def _two_types(seen: Sighting, log: Log) -> Reading:
    types = {seen.fields.get(key, "").lower() for key in ("one", "other")}
    where = f"At {seen.fields['node']}, " if seen.fields.get("node") else "In one node, "
    if types == {"int32", "int64"}:
        return Reading(
            f"{where}INT32 meets INT64. Up to 8.6 both were narrowed to INT32, which hid it.",
            "'onnxdoc fix' widens the INT32 operands.",
            id="mixed-integer-types",
        )
    if "uint8" in types:
        return Reading(
            f"{where}UINT8 is computed on.", "'onnxdoc fix' casts it first.", id="uint8-before-cast"
        )
    return Reading(
        f"{where}{seen.fields.get('one')} meets {seen.fields.get('other')}, and TensorRT "
        "inserts no cast there.",
        "Cast both to one type, as 'onnxdoc fix' does."
        + " A converter to FP16 often leaves a constant or a Cast behind."
        * ("half" in types or "float16" in types),
    )


def _missing_type(seen: Sighting, log: Log) -> Reading:
    name = seen.fields.get("type", "")
    name = {
        "2": "UINT8",
        "4": "UINT16",
        "5": "INT16",
        "12": "UINT32",
        "13": "UINT64",
        "7": "INT64",
        "8": "STRING",
        "11": "float64",
        "DOUBLE": "float64",
    }.get(name, name)
    return Reading(
        f"A tensor has a type that this TensorRT lacks{f' ({name})' * bool(name)}.",
        "Convert it to float32 or INT32; 'onnxdoc fix' does where that is exact.",
    )


SIGNATURES = [
    Signature(
        "int64-narrowed",
        ("has been generated with INT64 weights",),
        "The INT64 warning is harmless: nearly every model gets it.",
        "Do not convert the weights by hand, as that can mix INT32 with INT64.",
        Role.HARMLESS,
    ),
    Signature(
        "int64-clamped",
        ("outside the range of INT32 was clamped",),
        "A number beyond 32 bits was clamped. That is harmless for the open end of a Slice, its "
        "usual source.",
        "'onnxdoc check' says whether it is anything else.",
        Role.HARMLESS,
        rules=("int64-overflow", "slice-open-bounds"),
    ),
    Signature(
        "int64-binding",
        (
            "Make sure input <tensor> has Int64 binding",
            "Make sure output <tensor> has Int64 binding",
        ),
        "Inputs and outputs of INT64, such as {tensor}, take 8 bytes an element, where up to 8.6 "
        "they took 4.",
        "Take the buffers' types from the engine.",
        Role.HARMLESS,
    ),
    Signature(
        "type-mismatch",
        (
            "have incompatible types <one> and <other>",
            "has incompatible input types <one> and <other>",
            "must have same input types. But they are of types <one> and <other>",
            "has different input types <one> and <other>",
            "of same types but has <one> and <other>",
            "must be of same type. <> is of type <one> but <> is of type <other>",
            "must be of same type. <> type is <one> but <> is of type <other>",
            "of type <one> produced from output of incompatible type <other>",
            "must all be of the same type. <> is of type <one> but <> is of type <other>",
            "input type <one>, output type <other>",
            "bound to different types (tensor(<one>) and tensor(<other>)",
        ),
        rules=("half-sequence-lengths",),
        read=_two_types,
    ),
    Signature(
        "uint8-interface",
        ("Unsupported ONNX data type: UINT8", "Found unsupported input type of UINT8"),
        "The model uses UINT8, which is refused everywhere before 8.5, and since then inside the "
        "graph.",
        "'onnxdoc fix' moves the Cast first; before 8.5, --allow-interface-change makes the "
        "input a float.",
        rules=("uint8-before-cast", "quantized-type"),
    ),
    Signature(
        "uint8-before-cast",
        (
            "does not support UINT8 types for intermediate tensors",
            "input has type UInt8 but must have type",
            "But type is UInt8",
            "The current type = UINT8",
        ),
        "UINT8 is used inside the graph[[, at {node}]]; it may only be cast, straight from an "
        "input.",
        "'onnxdoc fix' casts first.",
    ),
    Signature(
        "unsupported-type",
        (
            "Found unsupported datatype (<type>) when importing initializer",
            "Unsupported ONNX data type: <type>",
            "Failed to convert ONNX date type to TensorRT data type",
            "Failed to convert ONNX data type to TensorRT data type",
        ),
        follows=("external-weights", "uint8-interface"),
        rules=("narrow-integer-arithmetic", "unsigned-quantization", "quantized-type"),
        read=_missing_type,
    ),
]
