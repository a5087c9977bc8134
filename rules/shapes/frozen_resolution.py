from collections.abc import Iterator
from functools import partial

import numpy as np

from onnxdoc.kit import (
    Adapter,
    Array,
    CannotFixError,
    Context,
    Example,
    Findings,
    Fix,
    Index,
    Node,
    Patch,
    Rule,
    Tensors,
    Value,
    dims_text,
    inputs,
    is_float,
    listing,
    operators,
    protos,
    static,
)

from ._images import images_of
from ._resolution_trace import ResolutionTrace

Size = tuple[int, int]
_LEAST_TELLING_SIDE = 32  # a smaller number may well be there for another reason
_NET = """
    net (float[1,3,8,8] x) => (y) <float[4,3,3,3] w, int64[3] flat = {1,4,16}> {
        map = Conv<strides=[2,2], pads=[1,1,1,1]>(x, w)
        tokens = Reshape(map, flat)
        y = Softmax(tokens)
    }"""


class FrozenResolution(Rule):
    """`--resolution HxW` changes the image size that was frozen at export.

    The fix first makes each Reshape, Resize and global pool follow the image, which is verified at
    the old size, and then sets the new one. A constant that was made for the old size, such as
    baked anchors or a position table, is named, and the model is left as it is.
    """

    id = "frozen-resolution"
    source = "shape propagation at two sizes; real TensorRT-RTX builds"
    serves = ("resolution",)

    def check_model(self, model: Index, context: Context) -> Findings:
        if (size := context.requests.get("resolution")) is None:
            return
        images = {value: 2 if axis == 1 else 1 for value, (axis, _) in images_of(model).items()}
        sizes = {(value.shape or ())[axis : axis + 2] for value, axis in images.items()}
        if sizes == {size}:
            return
        message = f"The image size is not {dims_text(size)}."
        advice = "Export the model again at that size."
        try:
            if len(sizes) != 1:
                raise CannotFixError(
                    "the image inputs differ in size" if sizes else "no input is an image of rank 4"
                )
            frozen = static(sizes.pop())
            fix = _freeing(model, images, frozen, size) if frozen else _setting(model, images, size)
        except CannotFixError as error:
            yield self.error(list(images), message, advice, str(error))
        else:
            yield self.note(list(images), message, advice, fix.redefining())

    flagged = (Example(_NET, options={"resolution": "12x6"}),)
    near_misses = (Example(_NET, options={"resolution": "8x8"}),)


def _sizes(model: Index, images: dict[Value, int], size: tuple[int, ...]) -> dict[str, list[int]]:
    """With usual sizes for the other dynamic axes."""
    usual = inputs.completed_profile(model, {})
    found = {v: usual[v.name].opt if v.name in usual else static(v.shape) for v in model.inputs}
    sizes = {value.name: list(shape) for value, shape in found.items() if shape is not None}
    for value, axis in images.items():
        sizes[value.name][axis : axis + 2] = size
    return sizes


def _freeing(model: Index, images: dict[Value, int], old: tuple[int, ...], new: Size) -> Fix:
    # At twice the size, nothing fits by chance, as a table would after a change from 4x8 to 8x4.
    before = _sizes(model, images, old)
    trace, wanted = (
        ResolutionTrace(model, before, _sizes(model, images, size), dims_text(old))
        for size in ((old[0] * 2, old[1] * 2), new)
    )
    trace.repairs |= wanted.repairs
    for node, value in _coordinate_scales(model, images, old):
        raise CannotFixError(
            f"the constant '{value.name}', which '{node.label}' ({node.op}) reads, holds the size {dims_text(old)}"
        )
    rewrite = partial(_free, model, images, trace)
    return Fix.interface(
        "make the graph follow the image's size", rewrite, flag="--resolution", requested=True
    )


def _coordinate_scales(
    model: Index, images: dict[Value, int], size: tuple[int, ...]
) -> Iterator[tuple[Node, Value]]:
    """Floats that equal a side. They fit any shape, and would scale or clip coordinates wrongly."""

    def is_on_pixels(node: Node, _: int) -> bool:
        return node.op in operators.BROADCASTING | operators.UNARY | {"Transpose"}

    early = {node for image in images for node, _ in inputs.downstream(image, is_on_pixels)}
    sides = [side for side in size if side >= _LEAST_TELLING_SIDE]
    for node in (each for each in model.nodes_of("Clip", "Div", "Min", "Mul") if each not in early):
        for value in (v for v in node.inputs if v and is_float(v.dtype) and 0 < (v.size or 0) <= 4):
            if (numbers := value.constant) is not None and np.isin(numbers, sides).all():
                yield node, value


def _free(model: Index, images: dict[Value, int], trace: ResolutionTrace, patch: Patch) -> None:
    for repair in trace.repairs.values():
        repair(patch)
    for value in (each for each in model.values() if each.declared_shape and not each.is_literal):
        is_traced, changed = trace.new.shape(value) is not None, trace.changed(value)
        declared = enumerate(value.declared_shape or ())
        shape = [
            dim if value.is_input or (is_traced and at not in changed) else None
            for at, dim in declared
        ]
        if value in images:
            shape[images[value] : images[value] + 2] = "height", "width"
        patch.redeclare(value, shape=shape)
    patch.adapt(Adapter())


def _setting(model: Index, images: dict[Value, int], size: Size) -> Fix:
    sizes = _sizes(model, images, size)
    known = model.propagated(sizes)
    if node := known.fails(model.graph):
        raise CannotFixError(f"'{node.label}' cannot take that size ({known.conflicts[node]})")
    names = listing(repr(value.name) for value in images)
    rewrite = partial(_set, model, images, size)
    return Fix.interface(
        f"set {names} to {dims_text(size)}", rewrite, flag="--resolution", requested=True
    )


def _set(model: Index, images: dict[Value, int], size: Size, patch: Patch) -> None:
    given = {value.name: list(protos.fixed_sizes(value.shape)) for value in images}
    for value, axis in images.items():
        given[value.name][axis : axis + 2] = size
    known = model.propagated(given)
    for value in model.graph.values.values():
        declared, shape = value.declared_shape, known[value].shape
        if declared and shape and len(declared) == len(shape):
            dims = [
                new if isinstance(new, int) else old
                for old, new in zip(declared, shape, strict=True)
            ]
            patch.redeclare(value, shape=dims)
        sets_sizes = any(user.op in ("Reshape", "Resize") and slot for user, slot in value.uses)
        if sets_sizes and not value.is_literal and (contents := known.contents(value)) is not None:
            patch.replace(value, contents)
    if any(each.key == "imgsz" for each in model.model.proto.metadata_props):
        patch.set_metadata("imgsz", str(list(size)))  # Ultralytics resizes its images to it
    axes = {value.name: axis for value, axis in images.items()}
    patch.adapt(
        Adapter(convert_samples=lambda samples: [_resampled(each, axes, size) for each in samples])
    )


def _resampled(sample: Tensors, axes: dict[str, int], size: Size) -> Tensors:
    def nearest(x: Array, first: int) -> Array:
        for axis, length in enumerate(size, first):
            x = x.take(np.arange(length) * x.shape[axis] // length, axis)
        return x

    return {name: nearest(x, axes[name]) if name in axes else x for name, x in sample.items()}
