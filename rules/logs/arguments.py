"""Finds the argument that a Python binding refused, from the forms and the values that it prints."""

import re
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

from onnxdoc.kit import Log, Reading, Sighting

from ._advice import ENV, of_program
from ._closings import closing

_FORM = re.compile(r"(?<!\S)\d\d?\. [\w.]{0,120}\((.*?)\)(?= ?->| \d\d?\. |\s*$)")
_CALL = re.compile(r"(\w+)\(\): incompatible")
_KEYWORD = re.compile(r"(\w+)=(.*)")
_INTEGER = r"^(?:int|typing\.SupportsInt.*)$"
_SIZES = r"Dims\w*$|Permutation$|(?i:list|sequence)\[(?:int|typing\.SupportsInt)"


class _Misfit(NamedTuple):
    declared: str
    """A pattern for the type, as `given` is for the value."""
    given: str
    what: str
    help: str


_NONE = _Misfit(
    r"^(?!.*(?:None|Optional|object))",
    r"None$",
    "None",
    "The call that should have made it failed, or it was never set: read the errors before this "
    "one, and check each result for None.",
)
# The first that fits is taken.
_MISFITS = [
    _NONE,
    _Misfit(
        r"(?i)buffer$",
        r"['\"]|\w*Path\(|<_io\.",
        "a path or a file, where it takes the bytes",
        "Open the file with 'rb', and pass what read() returns. The parser has parse_from_file.",
    ),
    _Misfit(
        r"(?i)buffer$",
        r"ModelProto\(|ir_version|<[\w.]*ICudaEngine",
        "an object, where it takes the bytes",
        "Pass model.SerializeToString() for a model. An engine that is loaded needs no loading.",
    ),
    _Misfit(r"^str$", r"\w*Path\(", "a Path, where it takes a str", "Pass str(path)."),
    _Misfit(
        r"^str$",
        r"\d+$",
        "an index, where it takes a tensor's name",
        "Pass engine.get_tensor_name(index).",
    ),
    _Misfit(_INTEGER, r"-?\d+\.\d", "a float, where it takes an int", "Convert it with int()."),
    _Misfit(
        _INTEGER,
        r"-\d|\d{20}",
        "out of range",
        "Check how it is worked out, and in which unit. Memory is given in bytes.",
    ),
    _Misfit(
        _INTEGER,
        r"<[\w.]*(?:Stream|DeviceAllocation)|tensor\(|array\(|c_void_p",
        "an object, where it takes an address",
        "Pass stream.handle or stream.cuda_stream for a stream, and int(allocation) or "
        "tensor.data_ptr() for a buffer on the GPU.",
    ),
    _Misfit(
        r"ITensor$",
        r"<[\w.]*Layer ",
        "a layer, where it takes a tensor",
        "Pass layer.get_output(0).",
    ),
    _Misfit(
        r"ITensor$",
        r"tensor\(|array\(|Parameter|-?\d",
        "a value, where it takes a tensor of the network",
        "Wrap it with network.add_constant. If a converter made the call, it lacks this case: "
        "update it, or export to ONNX.",
    ),
    _Misfit(
        _INTEGER,
        r"\(<(?:cudaError_t|CUresult)",
        "a status and a value, as cuda-python returns them",
        "Unpack the pair, and pass the value.",
    ),
    _Misfit(
        r"(?i)(?:list|sequence)\[(?:int|typing\.SupportsInt)",
        r"\[.*(?:array\(|DeviceAllocation|device=)",
        "a list of objects, where it takes addresses on the GPU",
        "Pass int(allocation) or tensor.data_ptr() for each buffer.",
    ),
    _Misfit(
        r"(?:Flag|Type|Mode|Operation)$",
        r"\d+$",
        "a number, where it takes a member of an enum",
        "Pass the member itself, such as trt.BuilderFlag.FP16.",
    ),
    _Misfit(
        r"IInt8Calibrator$",
        r"<(?!tensorrt)",
        "an object that is not one of TensorRT's calibrators",
        "Derive it from trt.IInt8EntropyCalibrator2, and call that class's __init__.",
    ),
    _Misfit(
        _SIZES,
        r"[(\[].*(?:\d\.\d|None|'|tensor\(|<)",
        "a list of sizes that are not all ints",
        "Give a plain int for every axis.",
    ),
    _Misfit(
        r"Weights$",
        r"tensor\(|Parameter",
        "a PyTorch tensor, where it takes a NumPy array",
        "Pass tensor.detach().cpu().numpy().",
    ),
    _Misfit(
        r"Weights$",
        r"array\(.*dtype=(?:float32|float16|int32)",
        "an array that is refused although its type is right",
        "It is probably not contiguous: pass np.ascontiguousarray(weights).",
    ),
    _Misfit(
        r"Weights$",
        r"array\(",
        "an array that cannot be TensorRT's weights",
        "Cast it to a contiguous float32 or INT32 array; NumPy's defaults are float64 and int64. "
        "In torch2trt an INT64 is often a batch norm's counter, so call model.eval() first.",
    ),
]


class _Parameter(NamedTuple):
    name: str
    declared: str
    is_required: bool


def _split(text: str) -> list[str]:
    """At the commas that no bracket holds."""
    parts, depth, start = [], 0, 0
    for mark in re.finditer(r"'[^']*'|->|[(\[<{]|[)\]>}]|,", text):
        depth += (mark[0] in "([<{") - (mark[0] in ")]>}")
        if mark[0] == "," and depth == 0:
            parts.append(text[start : mark.start()])
            start = mark.end()
    return [part.strip() for part in (*parts, text[start:]) if part.strip()]


def _parameters(form: str) -> list[_Parameter]:
    parts = (re.fullmatch(r"(\w+): (.*?)( ?=.*)?", each) for each in _split(form))
    return [_Parameter(each[1], each[2], not each[3]) for each in parts if each]


def _bound(form: list[_Parameter], invoked: str) -> list[tuple[_Parameter, str]] | None:
    """Each parameter with its value, or None if their number or their names do not fit."""
    positional, _, keywords = invoked.partition("kwargs: ")
    values = _split(positional.rstrip("; "))
    given = dict(zip((each.name for each in form), values, strict=False))
    named = {found[1]: found[2] for found in map(_KEYWORD.match, _split(keywords)) if found}
    if len(values) > len(form) or named.keys() - {each.name for each in form[len(values) :]}:
        return None
    given |= named
    if any(each.is_required and each.name not in given for each in form):
        return None
    return [(each, given[each.name]) for each in form if each.name in given]


def _misfit(bound: list[tuple[_Parameter, str]]) -> tuple[str, _Misfit] | None:
    found = (
        (parameter.name, each)
        for each in _MISFITS
        for parameter, value in bound
        if re.search(each.declared, parameter.declared) and re.match(each.given, value)
    )
    return next(found, None)


def _is_whole(invoked: str) -> bool:
    """A value may run over more lines than were kept, and hide those after it."""
    return all(invoked.count(start) == invoked.count(end) for start, end in ("()", "[]", "<>"))


def _values(rest: str) -> str:
    """The list ends with the first line on which its brackets are closed."""
    joined = [*accumulate(rest.split("\n"), lambda text, line: f"{text} {line.strip()}")]
    return next(filter(_is_whole, joined), joined[-1])


def _class_in(forms: str) -> str:
    found = re.search(r"1\. (?:\w{1,40}\.){0,4}(\w{1,60})\(", forms)
    return found[1] if found else "a binding"


def _refused(seen: Sighting, log: Log) -> Reading:
    listed, is_invoked, rest = "\n".join([seen.text, *seen.after]).partition("Invoked with:")
    listed, invoked = " ".join(listed.split()), _values(rest)
    named = _CALL.search(seen.text)
    if "C++ signature" in seen.text:
        return Reading(
            "A call of PyCUDA or another Boost binding is given types that it does not take.",
            "Compare the two lists of types. Wrap a NumPy size or an address in int(), and give a "
            "copy's destination first.",
        )
    call = named[1] if named and named[1] != "__init__" else _class_in(listed)
    forms = [_parameters(each) for each in _FORM.findall(listed)] if is_invoked else []
    fitting = [bound for form in forms if (bound := _bound(form, invoked)) is not None]
    name, misfit = next(filter(None, map(_misfit, fitting)), ("", None))
    if call == "deserialize_cuda_engine" and misfit in (None, _NONE):
        return replace(closing("no-engine"), role=None)
    if call == "get_layer" and invoked.endswith("-1"):
        return replace(closing("no-layer"), role=None)
    if misfit:
        return Reading(f"The argument {name} of {call} is {misfit.what}.", misfit.help)
    if call == "execute_async_v3" and not fitting:
        return Reading(
            "execute_async_v3 takes only a stream, and the program passes bindings as to the old call.",
            "Call set_tensor_address for every input and output, and then "
            "execute_async_v3(stream_handle).",
            id="run-by-name",
        )
    if forms and not fitting and _is_whole(invoked):
        takes = ", ".join(each.name for each in forms[0] if each.name != "self") or "no argument"
        return Reading(
            f"The program calls {call} with other arguments than this release has: it takes {takes}.",
            "Pass those. If the code is not your own, it was written for another release: install "
            f"that one, or use the project's branch for this one. {ENV}",
        )
    if call == "add_constant":
        return Reading(
            "add_constant was given other values than it takes.",
            _MISFITS[-1].help,
            id="weights-type",
        )
    return Reading(
        f"The program calls {call} with arguments that it does not take.",
        "Compare the 'Invoked with' line with the forms listed above it. A None there comes from "
        "an earlier step that failed; sizes and pointers must be plain ints; and signatures "
        "change between releases.",
    )


SIGNATURES = [
    of_program(
        "wrong-arguments",
        (
            "incompatible function arguments",
            "incompatible constructor arguments",
            "did not match C++ signature",
        ),
        is_symptom=True,
        follows=("torch-unsupported",),
        read=_refused,
    ),
]
