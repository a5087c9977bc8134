"""The faults in the number, types and shapes of a stock plugin's inputs and outputs."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from onnxdoc.kit import (
    Fix,
    Node,
    Patch,
    Propagation,
    Target,
    count,
    dims_text,
    is_float,
    shape_functions,
    symbols,
)

from ._forms import FORMS, Form, Sizes, Slot, bind, size_of
from ._settings import Settings
from ._shapes import anchor_grids
from ._stock import Fault, setting

_REWIRE = "only the model's author knows which tensors were meant"


def tensor_faults(node: Node, known: Propagation, target: Target | None = None) -> Iterator[Fault]:
    """`target` is given where it runs the plugin itself."""
    name = node.proto.op_type
    if (form := FORMS.get(name)) is None:
        return
    if miscounts := list(_count_faults(node, form)):
        yield from miscounts
        return
    settings, bound = Settings(node), Sizes()
    fits = True
    for position, value in enumerate(filter(None, node.inputs)):
        slot, (dtype, shape, _) = form.slot(position), known[value]
        if dtype is not None and is_float(dtype) == slot.is_integer and name != "PriorBox_TRT":
            wanted = "INT32" if slot.is_integer else "floats"
            message = f"{name} wants {wanted} as input {position}, and gets {dtype}."
            yield Fault(
                message, "Cast it, or check the order of the inputs.", _REWIRE, form.is_from_source
            )
        if shape is not None and not bind(slot, shape, bound, settings):
            fits = False
            yield Fault(
                f"{name} wants {_wanted(slot, bound, settings)} as input {position}, "
                f"and gets {dims_text(shape)}.",
                "Change the tensor itself; the shape that the file records has no effect.",
                _repair(node, position, shape),
                form.is_from_source,
                {"input": position},
            )
    floats = sorted({str(known[v].dtype) for v in node.inputs if v and is_float(known[v].dtype)})
    if len(floats) > 1 and target and target.strongly_typed and "Anchor" not in name:
        message = f"{name} wants one float type, and gets {' and '.join(floats)}."
        yield Fault(message, "Cast the inputs to one type.", _REWIRE, form.is_from_source)
    # What is absent or not known has been reported, or cannot be.
    with suppress(LookupError, TypeError, ArithmeticError):
        for words in _broken_relations(node, known, bound, settings) if fits else ():
            yield Fault(f"{name} needs {words}.", "Correct the attribute or the tensor.", _REWIRE)


def _count_faults(node: Node, form: Form) -> Iterator[Fault]:
    name, inputs, wanted = node.proto.op_type, sum(map(bool, node.inputs)), len(form.returned)
    if inputs not in form.counts or not all(node.inputs[:inputs]):
        allowed = " or ".join(map(str, form.counts[:2])) + " or more" * (len(form.counts) > 2)
        message = f"{name} takes {allowed} inputs, and the node has {inputs}."
        yield Fault(
            message, "Check the order and number of its inputs.", _REWIRE, form.is_from_source
        )
    if name.startswith("GridAnchor"):
        wanted = Settings(node)["numLayers"]
    if len(node.outputs) != wanted and isinstance(wanted, int):
        message = f"{name} has {count(wanted, 'output')}, and the node has {len(node.outputs)}."
        is_fatal = form.is_from_source and len(node.outputs) > wanted
        yield Fault(message, "Give the node one output for each.", _REWIRE, is_fatal)


def _wanted(slot: Slot, bound: Sizes, settings: Settings) -> str:
    def text(term: str) -> str:
        size = size_of(term, bound, settings)
        if not isinstance(size, int):
            return "?" if term == "_" else term
        return str(size) if len(term) == 1 else f"{term}={size}"

    return " or ".join(dict.fromkeys(f"[{', '.join(map(text, each))}]" for each in slot.shapes))


def _repair(node: Node, position: int, shape: tuple[symbols.Size, ...]) -> Fix | str:
    settings = Settings(node)
    if settings.family != "BatchedNMS_TRT":
        return _REWIRE
    if position == 0 and len(shape) == 3 and shape[2] == 4 and node.attr("shareLocation"):
        return (
            Fix.exact("give the boxes their class axis", partial(_add_class_axis, node))
        ).redefining()
    boxes = node.input().shape or ()
    if position == 1 and len(shape) > 2 and isinstance(shape[2], int) and len(boxes) == 4:
        same_rows = not (isinstance(boxes[1], int) and shape_functions.clash(boxes[1], shape[1]))
        if same_rows and boxes[2] in (1, shape[2]) and shape[2] != node.attr("numClasses"):
            return setting(node, f"set numClasses to {shape[2]}", numClasses=shape[2])
    return _REWIRE


def _add_class_axis(node: Node, patch: Patch) -> None:
    patch.update(node, {0: patch.expr(node.input()).unsqueeze(2)})


def _broken_relations(node: Node, known: Propagation, sizes: Sizes, s: Settings) -> Iterator[str]:
    def differ(a: symbols.Size, b: symbols.Size) -> bool:
        return shape_functions.clash(a, b)

    def indivisible(a: symbols.Size, b: int) -> bool:
        return isinstance(a, int) and a % b != 0

    shapes = [known[value].shape or () for value in node.inputs if value]
    if s.family == "BatchedNMS_TRT":
        wanted = 1 if s["shareLocation"] else s["numClasses"]
        if differ(shapes[0][2], wanted):
            yield f"{wanted} on axis 2 of the boxes, as shareLocation is {s['shareLocation']}"
    elif s.family == "Normalize_TRT":
        wanted = 1 if s["channelShared"] else sizes["C"]
        if differ(len(s.each("weights")), wanted):
            yield f"{wanted} weights, and has {len(s.each('weights'))}"
    elif s.family == "InstanceNormalization_TRT":
        if any(differ(len(s.each(key)), sizes["C"]) for key in ("scales", "bias")):
            yield f"{sizes['C']} scales and biases, one for each channel"
    elif s.family == "GroupNormalizationPlugin":
        if indivisible(sizes["C"], s["num_groups"]):
            yield f"num_groups to divide its {sizes['C']} channels"
        if any(each and differ(symbols.product(each), sizes["C"]) for each in shapes[1:]):
            yield f"a gamma and a beta of {sizes['C']} values"
    elif s.family == "Reorg_TRT":
        step = s["stride"]
        if indivisible(sizes["C"], step**2) or any(indivisible(sizes[n], step) for n in "HW"):
            yield "its stride to divide the height and width, and the stride's square the channels"
    elif s.family == "FlattenConcat_TRT":
        others = [axis for axis in (1, 2, 3) if axis != s["axis"]]
        if any(differ(each[axis], shapes[0][axis]) for each in shapes for axis in others):
            yield f"inputs that differ only on axis {s['axis']}"
        elif any(differ(size, 1) for size in shapes[0][1 : s["axis"]]):
            yield f"sizes of 1 between the batch and axis {s['axis']}"
    elif s.family == "GridAnchor_TRT":
        if len(anchor_grids(s, "Rect" in node.proto.op_type)) != s["numLayers"]:
            yield f"featureMapShapes for each of its {s['numLayers']} layers"
    elif s.family == "ModulatedDeformConv2d":
        taps = sizes["Y"] * sizes["X"] * s["deformable_group"]
        if differ(sizes["O"], 2 * taps) or differ(sizes["T"], taps):
            yield f"{2 * taps} channels of offsets and {taps} of mask"
        if differ(sizes["G"] * s["group"], sizes["C"]) or indivisible(
            sizes["C"], s["deformable_group"]
        ):
            yield f"weights and groups that fit its {sizes['C']} channels"
