"""A model file, or its weights, that cannot be read."""

import re

from onnxdoc.kit import Signature
from onnxdoc.kit.logs import Clue, Stage

from ._advice import nearby, of_config, of_model

_OTHER_FILE = re.compile(
    r"open file: \S{0,300}\.(?:engine|trt|plan|onnx|txt|wts|cfg|cache|json|ya?ml|jpg|png|mp4)\W*$"
)


SIGNATURES = [
    of_model(
        "not-onnx",
        ('has no field named "version"',),
        "The file is a Git LFS pointer, not the model itself.",
        "Run 'git lfs pull'.",
    ),
    of_model(
        "unreadable-model",
        (
            "MODEL_DESERIALIZE_FAILED",
            "ParseFromCodedStream",
            "Assertion failed: <>TextFormat::Parse",
            "deserialize_onnx_model",
            "Unable to parse proto from file",
            "Failed to parse ONNX model from file",
            "Could not open file <>.onnx",
            "Input file cannot be found",
            "CaffeParser: Could not parse binary model file",
            "Input is not a regular file",
            "Error parsing text-format <>ModelProto",
            "Error parsing message",
            "Protobuf parsing failed",
            "INVALID_PROTOBUF",
            "No graph was found in the protobuf",
            "does not have an ir_version set",
            "Does the model file exist and contain a valid ONNX model",
            "model file <> was not found",
            "Failed to parse onnx model from",
        ),
        "The file is missing, damaged, or not a model that the parser reads.",
        "Check the path and the file's size, and fetch it again if it is cut short or a Git LFS "
        "pointer; 'onnxdoc check' on it says which.",
        follows=("not-onnx", "external-weights", "weight-refused", "unsupported-type"),
        is_symptom=True,
        stage=Stage.PARSE,
    ),
    of_model(
        "external-weights",
        (
            "Failed to open file: <file>",
            "Failed to read weights from external file: <file>",
            "Failed to import initializer",
            "Failed to import initialzer",
            "Unexpected size for the external weights",
            "are not allowed in ONNX external weights",
            "should be stored in <file>, but it",
        ),
        "The parser cannot read the model's weights[[ from {file}]].",
        "Most often they are external data, and that file is missing or the model was parsed "
        "from bytes. If the model is one file, a weight is empty or has a type that this parser "
        "lacks. Keep the data files beside the model, and give the parser the model's path "
        "(parse_from_file). If it has no external data, 'onnxdoc check' names the weight, and a "
        "later TensorRT may take it.",
        rules=("unsupported-type",),
        when=lambda line: not _OTHER_FILE.search(line),
        follows=("unsupported-type", "uint8-interface"),
        stage=Stage.PARSE,
    ),
    of_model(
        "model-too-new",
        (
            "Unsupported model IR version",
            "ir_version is higher than the checker",
            "is under development and support for this is limited",
            "Current official support for domain",
        ),
        "The model is from a later ONNX than this runtime knows: {gist}.",
        "Update the runtime, or export with a lower opset and IR version.",
        stage=Stage.PARSE,
    ),
    of_model(
        "model-over-2gb",
        (
            "exceeds maximum protobuf size of 2GB",
            "exceeded maximum protobuf size of 2GB",
            "larger than the 2GiB limit",
            "protocol message was rejected because it was too big",
        ),
        "A tool tried to hold a model of over 2 GB in one message.",
        "Save it with external data, and pass its path.",
    ),
    of_model(
        "unknown-to-runtime",
        ("is not a registered function/op", "No Op registered for <op> with"),
        "The model holds an operator[[ ({op})]] that onnxruntime or ONNX's checker does not "
        "know, such as a TensorRT plugin.",
        "Only TensorRT runs a plugin. Export without it for other runtimes, or give the provider "
        "trt_extra_plugin_lib_paths.",
    ),
    of_model(
        "weight-refused",
        ("convert_onnx_weights(initializer", "convertOnnxWeights(initializer"),
        "The parser, of TensorRT 7 or before, refuses a weight.",
        "Most often it is empty, as for a Resize, or of a type such as float64; or it is "
        "external data that was not found. Use a later TensorRT; 'onnxdoc check' names the "
        "weight. Keep any data files beside the model, and give the parser the model's path.",
        rules=("unsupported-type",),
        when=lambda line: "Failed to import" not in line,
        follows=("unsupported-type", "uint8-interface", "external-weights"),
        stage=Stage.PARSE,
    ),
    of_model(
        "malformed-node",
        ("CHECK failed: (index) < (current_size_)",),
        "The parser reads an input or a value that a node lacks.",
        "In a UFF graph that is usually a GridAnchor with no input. Give that node the input, a "
        "constant for a GridAnchor; or export to ONNX, and use a later TensorRT.",
        stage=Stage.PARSE,
    ),
    of_model(
        "opset-too-old",
        ("Pre-opset 7 broadcasting is unsupported", 'attrs.count("broadcast")'),
        "The model is of an opset before 7, whose broadcasting the parser lacks.",
        "Export it again, or convert it with onnx.version_converter.",
        stage=Stage.PARSE,
    ),
    Signature(
        "weights-clash",
        ("Weights of same values but of different",),
        "TensorRT was given the same weights twice, with different sizes or types.",
        "From ONNX, two constants probably share a name, as in local functions: 'onnxdoc fix' "
        "inlines those. In a network that is written layer by layer, keep each array alive "
        "until the engine is built.",
        is_symptom=True,
    ),
    of_config(
        "wrong-key",
        ("Invalid decryption", "key used to load the model is incorrect"),
        "The TAO model cannot be decrypted with that key.",
        "Give the key that it was trained or published with, and see that the variable that holds "
        "it is set.",
    ),
    of_model(
        "old-format",
        ("does not support legacy caffe models", "UFF model support has been deprecated"),
        "TensorRT 10 has no parser for Caffe or UFF, which older TAO models also hold.",
        "Use the model's ONNX form, or a JetPack or DeepStream with TensorRT 8.",
    ),
    of_model(
        "invalid-model",
        ("The output tensor was not registered", "tensors().count(output.name())"),
        "The graph has an output that no node writes.",
        "Correct its name or remove it, as after an edit; 'onnxdoc check' names it.",
    ),
]

LOG_CLUES = [
    nearby(
        "unreadable-model",
        r"check the encoding key",
        "The key is wrong, or empty: give the one that the model was exported with.",
    ),
    nearby(
        "unreadable-model",
        r"(?:onnx=|from file:? )\S*\.etlt\b",
        "An .etlt file is encrypted: use tao-converter with its key, or the model's ONNX form.",
    ),
    nearby(
        "unreadable-model",
        r'(?:onnx=|from file:? |from path )\S*\.(?:pth?|pb|h5|weights)\b|field named "PK"',
        "That file is a framework's own, and not ONNX: export it first.",
    ),
    nearby(
        "no-layer no-engine no-output parse-failed",
        r"(?i)onnx file from path \S*\.pth?\b",
        "The parser was given a PyTorch checkpoint: export it to ONNX first.",
    ),
    nearby(
        "unreadable-model",
        r"(?:onnx=|from |from file: )\S*\.(?:plan|engine|trt)\b",
        "That file is an engine, and not ONNX: load it with TensorRT (--loadEngine; in Triton, "
        "its tensorrt backend).",
    ),
    nearby(
        "unreadable-model network-not-loaded",
        r"wasn't downloaded|mirror to download",
        "The model was not downloaded: run download-models.sh, or fetch it from the project's "
        "mirror.",
    ),
    nearby(
        "unreadable-model",
        r"infer_shapes\(",
        "Shape inference in memory returns an empty model above 2 GB: use infer_shapes_path.",
    ),
    Clue(
        "invalid-model",
        r"is deprecated in domain_version",
        "The script writes an operator of an older opset: declare that opset, or use the onnx "
        "that the script names.",
    ),
    Clue(
        "invalid-model",
        r"and existing shape differ",
        "The recorded shapes are stale: clear value_info, and correct those of the outputs.",
    ),
    Clue(
        "invalid-model",
        r"No opset import",
        "Add that domain to the model's opset_import.",
    ),
    Clue(
        "old-format",
        r"Output \S+ not found|was not found in the graph",
        "Give the graph's real output names.",
    ),
    Clue(
        "model-over-2gb",
        r"more than 67108864 bytes",
        "This limit is only 64 MB, and is the parser's: use a later one, or raise it with "
        "SetTotalBytesLimit.",
    ),
    Clue(
        "old-format",
        r"operation _(?:Switch|Merge)",
        "The graph was frozen in training mode: set the learning phase to 0 first.",
    ),
    Clue(
        "old-format",
        r"-1 dimension specified more than",
        "Replace the Flatten by a reshape to a fixed size.",
    ),
    Clue(
        "old-format",
        r"NULL weights",
        "The weights file is not the one for this prototxt.",
    ),
]
