"""INT8 calibration."""

from functools import partial

from onnxdoc.kit import Log, Reading, Role, Sighting, Signature
from onnxdoc.kit.logs import Clue, Fault, Stage

from ._advice import LOADS_WTS, nearby
from .cuda import cache_not_used

_calibration = partial(Signature, stage=Stage.CALIBRATE)


def _no_data(seen: Sighting, log: Log) -> Reading:
    if "--calib" in (log.facts.command or ""):
        return cache_not_used(seen, log)
    return Reading(
        "The calibrator gave no memory for an input.",
        "Return a device pointer for every input, in the order of the names that get_batch is "
        "given.",
        fault=Fault.PROGRAM,
    )


def _no_entry(seen: Sighting, log: Log) -> Reading:
    message = "A lookup in a map failed, in TensorRT or in the program."
    advice = (
        "In an INT8 build, the calibrator gave no batch: check that it finds its files, and delete "
        "an old cache."
    )
    around = " ".join(text for _, text in seen.context).lower()
    if "calibration-cache-read" in seen.before or "calib" in around or "int8" in around:
        return Reading(message, advice, id="calibration-failed", stage=Stage.CALIBRATE)
    otherwise = "Otherwise the program misses a key of its config or weights; gdb shows which."
    return Reading(message, f"{advice} {otherwise}", id="lookup-failed")


SIGNATURES = [
    _calibration("calibration-cache-unused", ("memory must be valid if nbElem",), read=_no_data),
    _calibration(
        "no-calibration",
        (
            "no scaling factors detected",
            "Calibrator data loader provided no data",
            "INT8 calibrator not specified",
            "Builder failed while configuring INT8 mode",
        ),
        "The network uses INT8, and neither Q/DQ nodes nor a working calibrator gave the scales.",
        "Supply calibration data or a cache, and check that the calibrator finds its files and "
        "returns a batch; or quantize the graph beforehand. If INT8 was not asked for, an input "
        "of the model has that type: make it a float.",
        follows=("calibrator-raised", "out-of-memory", "calibration-file", "illegal-access"),
        fault=Fault.CONFIG,
    ),
    _calibration(
        "calibrator-raised",
        (
            "Exception caught in get_batch()",
            "TypeError: read_calibration_cache() missing",
            "TypeError: write_calibration_cache() missing",
            "TypeError: get_batch() missing",
            "TypeError: get_batch() takes",
            "calibration_cache was not overriden",
            "get_batch was not overriden",
            "get_batch_size was not overriden",
            "Exception caught in get_batch_size()",
            "Exception caught in read_calibration_cache()",
            "Exception caught in write_calibration_cache()",
            "Tried to call pure virtual function<>Calibrator",
            "Tried to call pure virtual function<>get_batch",
            "Tried to call pure virtual function<>calibration_cache",
        ),
        "The program's calibrator raised an exception: {gist}.",
        "get_batch(names) must return a list with one device pointer, as an int, for each input, "
        "and None at the end. Call the base class's __init__, define all four methods with this "
        "release's arguments (read_calibration_cache has none), and keep the calibrator alive.",
        fault=Fault.PROGRAM,
        quotes=True,
    ),
    _calibration(
        "calibration-range",
        (
            "Assertion min_ <= max_ failed",
            "Assertion min <= max failed",
            "Assertion maxRange >= 0",
            "supplied range of <> is not finite",
            'identifier "inff" is undefined',
            'identifier "nanf" is undefined',
        ),
        "Calibration found no valid range for a tensor, as when it holds NaN or infinity, or is "
        "empty.",
        "Check the calibration data and its preprocessing, and constants such as a mask of -inf; "
        "delete an old cache.",
    ),
    _calibration(
        "calibration-file",
        (
            "Can not open provided calibration cache file",
            "impossible to read tensor scales from provided calibration cache",
            "Failed to read INT8 calibration table",
        ),
        "The calibration cache is missing or cannot be read.",
        "Check its path (--calib, int8-calib-file, or for onnxruntime in the engine cache's "
        "folder), or build in FP16.",
        fault=Fault.CONFIG,
    ),
    # nvinfer goes on after it, in FP16 or with the calibrator of a custom library.
    Signature(
        "calibration-file-unset",
        ("INT8 calibration file not specified",),
        "nvinfer found no calibration cache.",
        "Check int8-calib-file, unless a custom library is meant to calibrate and write it.",
        Role.RISK,
    ),
    _calibration(
        "calibration-scales",
        (
            "Could not find scales for tensor <tensor>",
            "it != tensorScales.end()",
            "could not set INT8 dynamic range",
        ),
        "A tensor[[ ({tensor})]] has no INT8 scale: the calibrator gave no batch, or the cache "
        "is for another model.",
        "Delete the cache and calibrate again, with a calibrator that returns data.",
        is_symptom=True,
        fault=Fault.CONFIG,
    ),
    _calibration(
        "calibration-zero-scale",
        ("Assertion getter(i) != 0", "is uniformly zero", "Assertion scale > 0"),
        "An INT8 scale is zero: the calibration cache is not one for this model, the data left a "
        "tensor at zero, or a channel's weights are all zero.",
        "Give a cache that TensorRT wrote for this model, or calibrate again with real data. If "
        "it remains, keep that layer in FP16.",
    ),
    _calibration(
        "calibration-batch",
        (
            "calibration dataset must have at least",
            "calibration dataset has fewer",
            "must have at least as many images as the batch size",
            "Not enough number of images provided",
        ),
        "The calibration data has fewer images than one batch.",
        "Give more images, or a smaller batch.",
        fault=Fault.CONFIG,
    ),
    _calibration(
        "calibration-with-qdq",
        ("dynamic range is only allowed when there are no Q/DQ",),
        "INT8 ranges were given for a model that has Q/DQ nodes, which hold their own scales.",
        "Leave out the calibration table or the ranges, or use them with the unquantized model.",
        fault=Fault.CONFIG,
    ),
    Signature("calibration-cache-read", ("reading calib cache",), role=Role.CONTEXT),
    _calibration(
        "calibration-cache-unused",
        ("Calibration table does not match calibrator algorithm",),
        "The calibration cache was written by another kind of calibrator than the one in use.",
        "Use the kind that its first line names (trtexec and DeepStream take EntropyCalibration2), "
        "or delete it and calibrate again.",
        fault=Fault.CONFIG,
    ),
    Signature(
        "lookup-failed",
        (
            "_Map_base::at",
            "what(): map::at",
        ),
        read=_no_entry,
        is_symptom=True,
    ),
    _calibration(
        "no-calibration",
        ("Quantizer has not been calibrated", "Calibrator returned None"),
        "A quantizer of the PyTorch model has seen no data, so it has no scale.",
        "Run calibration data through every branch before the export, or disable the quantizers "
        "that are not used (strict=False).",
        fault=Fault.PROGRAM,
    ),
    Signature(
        "random-calibration",
        ("Calibration is using randomly generated input data",),
        "The INT8 scales come from random data, so the results will be poor.",
        "Give real inputs, with Polygraphy's --data-loader-script or --load-inputs.",
        Role.RISK,
    ),
]

LOG_CLUES = [
    Clue(
        "calibrator-raised",
        r"device context|resource handle",
        "Its CUDA context is not the current one: import pycuda.autoprimaryctx, or push that "
        "context.",
    ),
    Clue(
        "calibrator-raised",
        r"not contiguous",
        "Pass the batch through np.ascontiguousarray.",
    ),
    Clue(
        "calibrator-raised",
        r"cuMemcpy|could not broadcast",
        "The batch is not of its buffer's size: cast it to float32, and size the buffer from it.",
    ),
    Clue(
        "calibrator-raised",
        r"NoneType|No such file|OpenCV|cannot identify image",
        "An image could not be read: check the paths, and that the folder holds only images.",
    ),
    nearby(
        "no-calibration",
        r"INT8 calibration file not specified",
        "Correct int8-calib-file, or set network-mode=2 for FP16.",
    ),
    nearby(
        "missing-int8-scale",
        r"using calibration cache",
        "If the inputs and the convolutions are among them, the cache is for another model: "
        "delete it, and calibrate again.",
    ),
    nearby(
        "unsupported-type",
        r"initializer: \S*(?:zero_point|quantized)",
        "The model is quantized to UINT8: quantize it again as symmetric INT8, in Q/DQ form.",
    ),
    nearby(
        "lookup-failed",
        LOADS_WTS,
        "The weights file lacks a name that the program asks for: make it with this project's own "
        "script.",
    ),
]
