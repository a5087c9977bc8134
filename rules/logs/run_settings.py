"""Reads what a log says of its run: the version, the GPU, the command, and so on."""

import re
from contextlib import suppress
from dataclasses import replace
from functools import partial

from onnxdoc.kit import Range
from onnxdoc.kit.logs import (
    ALIASES,
    MAX_LINES,
    Input,
    InputError,
    Line,
    State,
    make_profile,
    numbers,
    reads,
    unprefixed,
)

# A source that is higher here overrules one that is lower.
_STATED, _NAMED, _INFERRED = 3, 2, 1
_DOTTED = re.compile(r"v?(\d{1,2}\.\d{1,2}(?:\.\d{1,3}){0,2})")
_IN_PROSE = re.compile(r"tensor_?rt([-_ ]rtx)?[-_ =]{0,2}v?(\d{1,2}\.\d{1,2}(?:\.\d{1,3}){0,2})")
_TOOLS = {
    "trtexec": ("TensorRT.trtexec", "=== Build Options ==="),
    "tensorrt_rtx": ("TensorRT.tensorrt_rtx", "TensorRT-RTX.tensorrt_rtx"),
    "DeepStream": ("NvDsInferContext", "gstnvinfer", "nvdsinfer_model_builder"),
    "onnxruntime": ("TensorrtExecutionProvider", "tensorrt_execution_provider", "TensorRT EP"),
    "Polygraphy": (
        "Building engine with configuration:",
        "PolygraphyException",
        "[!] Could not parse ONNX",
    ),
    "Triton": (
        "model_lifecycle.cc",
        "backend_model.cc",
        "model_repository_manager.cc",
        "TRITONBACKEND",
        "UNAVAILABLE: Invalid argument",
    ),
    "Torch-TensorRT": (
        "[Torch-TensorRT",
        "[TRTorch",
        "trtorch::",
        "torch_tensorrt",
        "Error thrown at core/",
    ),
    "Python": ("Traceback (most recent call last)",),
}
_COMMAND = re.compile(
    r"(?:^|[\s/\\$>])((?:trtexec|tensorrt_rtx|t(?:ao|lt)-converter)(?:\.exe)? +-.*"
    r"|polygraphy (?:convert|run) .*)"
)
_SHAPE_FLAG = re.compile(r"-(min|opt|max|)[sS]hapes[= ]\"?([^\s\"]+)")
_TAO_PROFILE = re.compile(r"-p ([^\s,]+),([\dx]+),([\dx]+),([\dx]+)")
_SIZE = re.compile(r"(\d{1,15}(?:\.\d+)?(?:e[-+]\d\d)?) ?([kmg]i?b|b)?(?:,|$|\)| )")
_UNITS = {"b": 2**-20, "k": 2**-10, "m": 1.0, "g": 1024.0}


# Readers run in this order, and a run must start before its first line gives the command.
@reads("&&&& RUNNING")
def _start(state: State, line: Line) -> None:
    state.start_run(line.number)


@reads(
    "[TensorRT v<number>]",
    "[TensorRT-RTX v<number>]",
    "TensorRT version: <number>",
    "TensorRT-RTX version: <number>",
)
def _version(state: State, line: Line) -> None:
    number = line.fields["number"]
    if dotted := _DOTTED.match(number):
        # A forum's form gives the version too, and may be of another machine.
        state.note("version", dotted[1], line, _STATED if "[i]" in line.lower else _NAMED)
    elif number.isdecimal() and len(number) in (4, 5, 6):
        minor = 1 if len(number) == 4 else 2  # its digits: 8601 is 8.6.1, and 100300 is 10.3.0
        parts = number[: -2 - minor], number[-2 - minor : -2], number[-2:]
        state.note("version", ".".join(str(int(part)) for part in parts), line, _STATED)


@reads("nvinfer1")
def _in_tensorrt(state: State, line: Line) -> None:
    state.is_about_tensorrt = True


@reads("TensorRT")
def _version_in_passing(state: State, line: Line) -> None:
    state.is_about_tensorrt = True
    if "rtx" in line.lower and re.search(r"tensorrt[-_]rtx", line.lower):
        state.log.facts.is_rtx = True
    # A message may well name a version that is not this one.
    if not line.level and (named := _IN_PROSE.search(line.lower)):
        state.note("version", named[2], line, _INFERRED, replaces=False)


@reads("deepstream-<release>/")
def _version_of_deepstream(state: State, line: Line) -> None:
    found = re.search(r"deepstream-\d\.\d(?:\.\d)?", line.lower)
    if name := found and ALIASES.get(found[0]):
        state.note("version", name.removeprefix("trt-"), line, 0, replaces=False)


def _tool(name: str, state: State, line: Line) -> None:
    state.note("tool", name, line, {"Python": 0, "trtexec": _INFERRED}.get(name, _NAMED))


for _name, _phrases in _TOOLS.items():
    reads(*_phrases)(partial(_tool, _name))


@reads(
    "trtexec",
    "tensorrt_rtx",
    "tao-converter",
    "tlt-converter",
    "polygraphy convert",
    "polygraphy run",
)
def _command(state: State, line: Line) -> None:
    is_own = "&&&&" in line.text
    found = _COMMAND.search(line.text.partition(" # ")[2] if is_own else line.text)
    if not found:
        return
    command, facts = found[1].strip().rstrip("'"), state.log.facts
    if not state.note("command", command, line, _STATED if is_own else _INFERRED, replaces=is_own):
        return
    tool = command.split()[0].removesuffix(".exe").replace("tlt", "tao")
    state.note("tool", tool.replace("poly", "Poly"), line, _STATED)
    if model := re.search(r"-onnx[= ](\S+)", command):
        state.note("model", model[1].strip("\"'"), line, _INFERRED)
    if precision := re.search(r"(?:-|-t )(int8|best)\b|(?:-|-t )(fp16)\b", command):
        named = "int8" if "int8" in command else precision[0].split()[-1].strip("-")
        state.note("precision", named, line, _INFERRED)
    if (size := re.search(r" -w (\d{1,15})", command)) and tool == "tao-converter":
        state.note("workspace_mib", int(size[1]) / 2**20, line, _NAMED)
    if size := re.search(
        r"-(?:workspace[= ]|memPoolSize=\S{0,99}?workspace:)(\d{1,12})\b", command
    ):
        state.note("workspace_mib", float(size[1]), line, _INFERRED)
    with suppress(InputError):
        given = dict(_SHAPE_FLAG.findall(command))
        facts.profile |= make_profile(*(given.get(corner) for corner in ("", "min", "opt", "max")))
    for name, *corners in _TAO_PROFILE.findall(command):
        facts.profile[name] = Range(*map(numbers, corners))


@reads("Selected Device: <name...>", "GPU Type: <name...>", "CUDA:<> (<name>, <>MiB)")
def _gpu(state: State, line: Line) -> None:
    if name := line.fields["name"][:100]:
        state.note("gpu", name, line, _STATED if "selected" in line.lower else _INFERRED)


@reads("Input filename: <name...>")
def _model(state: State, line: Line) -> None:
    state.note("model", line.fields["name"], line, _NAMED)


@reads(
    "] Precision: <name>",
    "Reading Calibration Cache",
    "Writing Calibration Cache",
    "Calibrated batch",
    "Flags | [<name...>",
)
def _precision(state: State, line: Line) -> None:
    text = line.fields.get("name", "int8").lower()
    if found := next((each for each in ("int8", "fp16", "fp32") if each in text), None):
        state.note("precision", found, line, _NAMED)


@reads("Workspace: <size...>", "Workspace | <> bytes (<size...>")
def _workspace(state: State, line: Line) -> None:
    size = _SIZE.match(line.fields["size"].lower())
    if size and "mempoolsize" not in line.lower:
        state.note("workspace_mib", float(size[1]) * _UNITS[(size[2] or "m")[0]], line, _STATED)


@reads("Input build shape<>: <spec>", "{<name> [min=<low>, opt=<best>, max=<high>]")
def _profile(state: State, line: Line) -> None:
    fields = line.fields
    name, _, sizes = fields.get("spec", "").rpartition("=")
    corners = (
        sizes.split("+") if name else [fields.get(each, "") for each in ("low", "best", "high")]
    )
    profile = state.log.facts.profile
    if len(corners) == 3 and all(map(numbers, corners)) and len(profile) < MAX_LINES:
        profile[name or fields["name"]] = Range(*map(numbers, corners))


def _add_input(state: State, line: Line, name: str, replaces: bool = False) -> None:
    inputs = state.log.facts.inputs
    new = Input(numbers(line.fields["shape"]), line.fields.get("dtype"), line.number)
    if name in inputs and not replaces:
        new = replace(inputs[name], dtype=inputs[name].dtype or new.dtype)
    if len(inputs) < MAX_LINES:
        inputs[name] = new


@reads("Adding network input: <name> with dtype: <dtype>, dimensions: (<shape>)")
def _parsed_input(state: State, line: Line) -> None:
    _add_input(state, line, line.fields["name"], replaces=True)


@reads("input binding for <name> with dimensions <shape>")
def _bound_input(state: State, line: Line) -> None:
    # A binding has one size of the profile, and so says nothing of what is fixed.
    if line.fields["name"] not in state.log.facts.profile:
        _add_input(state, line, line.fields["name"])


@reads("Detected input dimensions from the model: (<shape>)")
def _unnamed_input(state: State, line: Line) -> None:
    facts = state.log.facts
    _add_input(
        state, line, next((name for name in facts.profile if name not in facts.inputs), "input")
    )


@reads("Engine Input(s) --", "Network Input(s) --")
def _listed_inputs(state: State, _: Line) -> None:
    def take(line: Line) -> bool:
        entry = re.search(
            r"([^\s{]{1,300}) \[dtype=(\w+), shape=\(([^)]*)\)", unprefixed(line.text)
        )
        if entry:
            _add_input(
                state, line._replace(fields={"dtype": entry[2], "shape": entry[3]}), entry[1]
            )
        return bool(entry)

    state.follower = take


@reads(
    "Latency: min = <> median = <median> ms",
    "GPU Compute Time: min = <> median = <median> ms",
    "] median: <median> ms",
)
def _latency(state: State, line: Line) -> None:
    label = unprefixed(line.text).partition(":")[0].lower()
    label = state.heading if label == "median" else label
    name = {"latency": "latency_ms", "host latency": "latency_ms"}.get(label)
    with suppress(ValueError):
        if name := name or ("gpu_latency_ms" if label.startswith("gpu compute") else None):
            state.note(name, float(line.fields["median"]), line, _STATED)


@reads("] Host Latency", "] GPU Compute", "] Enqueue Time")
def _latency_heading(state: State, line: Line) -> None:
    state.heading = unprefixed(line.text).lower()
