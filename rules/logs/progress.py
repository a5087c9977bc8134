"""Reads where a run ends, and which node or layer it is working on."""

import re
from functools import partial

from onnxdoc.kit import operators
from onnxdoc.kit.logs import MAX_NAMES, Layer, Line, Mark, Scratch, Stage, State, numbers, reads

from ._advice import NEWEST_OPSET

_OPERAND = re.compile(r"\[([^\[\]]{1,300}) -> \(([-\d, ]{0,200})\)")
_STAGES = {
    Stage.PARSE: ("Start parsing network model", "Input filename:", "Beginning ONNX file parsing"),
    Stage.BUILD: (
        "Finish parsing network model",
        "Finished parsing network model",
        "Completed parsing of ONNX file",
        "Completed parsing ONNX file",
        "Building an engine",
        "Constructing optimization profile",
        "Building TensorRT engine",
        "Building the TensorRT Engine",
        "Building engine, please wait",
        "building CUDA engine",
        "Applying generic optimizations",
        "Compiler backend is used during engine build",
        "Computing costs",
        "Building engine with configuration",
        "timing cache in use",
        "Graph construction and optimization completed",
        "Post Processing Calibration data",
    ),
    Stage.CALIBRATE: ("Starting Calibration", "Calibrated batch"),
    Stage.LOAD: ("Loaded engine size",),
    Stage.RUN: ("Starting inference", "allocation in IExecutionContext creation"),
}


@reads("&&&& PASSED", "&&&& FAILED")
def _declared_end(state: State, line: Line) -> None:
    model = re.search(r"-(?:onnx|loadEngine)[= ](\S+)", line.text)
    state.end_run(line.number, "&& passed" in line.lower, model and model[1], is_declared=True)


@reads(
    "Engine built in",
    "Engine generation completed in",
    "Total Host Persistent Memory",
    "Finished engine building",
    "==== TensorRT Engine ====",
    "serialize cuda engine to file: <> successfully",
    "deserialized trt engine from",
    "TensorRT: export success",
    "PASSED | Runtime:",
    "Detected <> inputs and <> output network tensors",
    "completed building CUDA engine",
    "device GPU, <> initialized.",
    "Load new model:<> sucessfully",
)
def _built(state: State, line: Line) -> None:
    # trtexec times a build, and says so, even if it gave no engine.
    empty = state.latest.get("empty-engine")
    if not (empty and line.number - empty.line <= 2):
        state.end_run(line.number, passed=True)


def _enter(stage: Stage, state: State, line: Line) -> None:
    # Polygraphy says so before it has loaded or built anything.
    if "activating and starting inference" not in line.lower:
        state.stage, state.worked_at = stage, line.number


@reads("[MemUsageChange] Init")
def _started(state: State, line: Line) -> None:
    state.worked_at = line.number


for _stage, _phrases in _STAGES.items():
    reads(*_phrases)(partial(_enter, _stage))


@reads("Traceback (most recent call last)")
def _traceback(state: State, line: Line) -> None:
    state.traceback_at = line.number


@reads('File "<>", line')
def _frame(state: State, line: Line) -> None:
    state.has_frames = True
    state.next_line = "source"


@reads(
    *(f".py:<>: {kind}Warning:" for kind in ("User", "Tracer", "Future", "Deprecation", "Runtime"))
)
def _warned_at(state: State, line: Line) -> None:
    state.next_line = "quoted"


@reads(
    "While parsing node number <> [<op> -> <output>]",
    "While parsing node number <> [<op>]",
    "In node <> with name: <node> and operator: <op> (",
    "In node <> with name: and operator: <op> (",
    "Parsing node: <node> [<op>]",
)
def _parsing(state: State, line: Line) -> None:
    if line.fields["op"].startswith("("):  # an error of the whole graph has an empty operator
        return
    state.node = Mark(line.number, line.fields, line.fields.get("node", ""))


def _is_inside(inner: str, outer: str, function: str) -> bool:
    if inner or outer in ("If", "Loop", "Scan"):
        return inner != outer
    return (
        "Plugin" not in function
        and function.startswith("check")
        and not operators.schema_of(outer, NEWEST_OPSET)
    )


@reads("In function <function>:")
def _importer(state: State, line: Line) -> None:
    if line.text.endswith(":"):
        state.next_line = "error"
    named = re.fullmatch(r"(?:check|import)([A-Z]\w+)", line.fields["function"])
    op = named[1] if named and operators.schema_of(named[1], NEWEST_OPSET) else ""
    outer = state.node if state.node and line.number - state.node.line <= 1 else None
    if outer is None:
        state.node = Mark(line.number, {"op": op}, "") if op else state.node
    elif _is_inside(op, outer.fields.get("op", ""), line.fields["function"]):
        # The parser names the node that holds a subgraph or calls a function, not the one inside.
        state.node = Mark(line.number, {"op": op, "within": outer.node}, "")


@reads("--- Begin node ---")
def _node_dump(state: State, start: Line) -> None:
    def take(line: Line) -> bool:
        named = re.search(r'(?<!\S)(?:name: "(.*)"|Node name: (.*))$', line.text)
        if named and state.node and not state.node.node:
            state.node = state.node._replace(node=named[1] or named[2] or "")
        if state.node:
            state.node = state.node._replace(line=line.number)
        return "end node" not in line.lower and line.number < start.number + 500

    state.follower = take


@reads("Invalid Node - <node...>")
def _invalid_node(state: State, line: Line) -> None:
    fields = state.node.fields if state.node else {}
    name, _, reason = line.fields["node"].partition(" ")
    state.node = Mark(line.number, fields, name)
    state.next_line = "" if reason else "error"


@reads("Timing Runner: <layer...>")
def _timing(state: State, line: Line) -> None:
    layer = line.fields["layer"]
    state.timed_layer = layer.rpartition(" (")[0] or layer
    state.log.fact_lines["fused_timing"] = line.number if "ForeignNode" in layer else 0
    if len(state.log.timed) < MAX_NAMES:
        state.log.timed.add(state.timed_layer)


@reads("Scratch requested: <wanted>, available: <limit>")
def _skipped(state: State, line: Line) -> None:
    table, sizes = state.log.scratch, numbers(f"{line.fields['wanted']} {line.fields['limit']}")
    if len(sizes) == 2 and len(table) < MAX_NAMES:
        known = table.get(state.timed_layer)
        new = Scratch(known.tactics + 1 if known else 1, *sizes, line.number)
        table[state.timed_layer] = (
            known._replace(tactics=new.tactics) if known and known.least <= new.least else new
        )


@reads("Pre-padding: (<before>)")
def _padding(state: State, start: Line) -> None:
    def take(line: Line) -> bool:
        after = re.search(r"post-padding: \(([-\d, ]+)\)", line.lower)
        if after and state.node and len(state.log.paddings) < MAX_NAMES:
            sizes = numbers(start.fields["before"]), numbers(after[1])
            state.log.paddings[state.node.node] = (start.number, *sizes)
        return not line.text and line.number < start.number + 3

    state.follower = take


@reads(
    "<name> [Transpose] inputs: <rest...>",
    "<name> [NMS_TRT] inputs: <rest...>",
    "<name> [NMSDynamic_TRT] inputs: <rest...>",
)
def _node_inputs(state: State, line: Line) -> None:
    operands = [(name, numbers(sizes)) for name, sizes in _OPERAND.findall(line.fields["rest"])]
    if len(state.log.layers) < MAX_NAMES:
        op = "Transpose" if "[transpose]" in line.lower else "NMS_TRT"
        state.log.layers.append(Layer(line.fields["name"], op, line.number, operands))


@reads("input tensor name:<name>,type:<sizes...>")
def _printed_tensor(state: State, line: Line) -> None:
    """A network as its program printed it. The type is one digit, and the batch is left out."""
    layers, named = state.log.layers, re.search(r"layer name: ?([^,]+),", line.text)
    if named and layers and not layers[-1].op and len(layers[-1].inputs) != 3:
        layers.pop()
    if named and len(layers) < MAX_NAMES:
        layers.append(Layer(named[1], "", line.number, []))
    if layers and not layers[-1].op and len(layers[-1].inputs) < 4:
        layers[-1].inputs.append((line.fields["name"], (1, *numbers(line.fields["sizes"][1:]))))
