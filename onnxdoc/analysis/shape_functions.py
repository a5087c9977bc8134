"""The types and shapes of an operator's results, where ONNX's inference cannot give them.

That is where a size is computed, and for operators that ONNX does not define.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from onnxdoc import protos
from onnxdoc.analysis.facts import Fact, ShapeConflictError, objects
from onnxdoc.analysis.symbols import Size, Symbols, is_at_least, product
from onnxdoc.graph.index import Node
from onnxdoc.graph.operators import BROADCASTING, COMPARISONS, UNARY, is_defined_by_onnx
from onnxdoc.text import dims_text

_OPEN_END = 2**31 - 1


class UnknownError(LookupError):
    """A shape function asked for something that is not known."""


@dataclass(frozen=True)
class Operands:
    """A node's inputs, as a shape function sees them."""

    node: Node
    facts: Sequence[Fact | None]
    symbols: Symbols

    def __getitem__(self, slot: int) -> Fact:
        return (self.facts[slot] if slot < len(self.facts) else None) or Fact()

    def shape(self, slot: int = 0) -> tuple[Size, ...]:
        shape = self[slot].shape
        if shape is None:
            raise UnknownError
        return shape

    def param(self, name: str, slot: int, default: Any = None) -> list[Any]:
        """A list that is an input, or else an attribute. Its elements may be formulas."""
        given = self.node.optional_input(slot)
        found = self[slot].elements if given else self.node.attr(name, default)
        if found is None:
            raise UnknownError
        return list(found)

    def like(self, shape: Sequence[Size] | None, slot: int = 0) -> Fact:
        """A result with the type of an input."""
        return Fact(self[slot].dtype, None if shape is None else tuple(shape))

    def as_size(self, number: Size) -> Size:
        return number if is_at_least(number, 0) else self.symbols.of("size", number)

    def broadcast(self, *shapes: Sequence[Size]) -> tuple[Size, ...]:
        rank = max(map(len, shapes))
        result = []
        for dims in zip(*((1,) * (rank - len(s)) + tuple(s) for s in shapes), strict=True):
            others = set(dims) - {1}
            fixed = [dim for dim in others if isinstance(dim, int)]
            if len(fixed) > 1:
                raise ShapeConflictError(f"{' and '.join(map(dims_text, shapes))} do not broadcast")
            result.append(fixed[0] if fixed else self.symbols.joined(others) if others else 1)
        return tuple(result)

    def matmul(self, left: Sequence[Size], right: Sequence[Size]) -> tuple[Size, ...]:
        if clash(left[-1], right[-2:][0]):
            raise ShapeConflictError(f"{dims_text(left)} cannot multiply {dims_text(right)}")
        batch = self.broadcast(left[:-2], right[:-2])
        return (*batch, *left[-2:-1], *(right[-1:] if len(right) > 1 else ()))

    def gemm(self, left: Sequence[Size], right: Sequence[Size]) -> tuple[Size, ...]:
        steps = [-1 if self.node.attr(name) else 1 for name in ("transA", "transB")]
        return self.matmul(left[:: steps[0]], right[:: steps[1]])

    def concat(self, shapes: list[tuple[Size, ...]]) -> list[Size]:
        # Exporters join with empty tensors of any shape, and runtimes let that pass.
        shapes = [shape for shape in shapes if shape != (0,)] or shapes
        conflict = ShapeConflictError(f"{' and '.join(map(dims_text, shapes))} cannot be joined")
        if len(set(map(len, shapes))) > 1:
            raise conflict
        joined = self.node.attr("axis", 1) % len(shapes[0])
        result: list[Size] = []
        for axis, dims in enumerate(zip(*shapes, strict=True)):
            if axis != joined and any(clash(dims[0], dim) for dim in dims):
                raise conflict
            fixed = next((dim for dim in dims if isinstance(dim, int)), dims[0])
            result.append(sum(dims) if axis == joined else fixed)
        return result

    def windows(self, image: Sequence[Size], kernel: Sequence[Size]) -> list[Size]:
        """The spatial sizes that a convolution or a pool leaves."""
        node, rank = self.node, len(kernel)
        pads, mode = node.attr("pads", [0] * 2 * rank), node.attr("auto_pad", "NOTSET")
        if len(image) != rank:
            raise ShapeConflictError(f"its kernel has {rank} axes, and its input {len(image)}")
        sizes: list[Size] = []
        for axis, (size, width) in enumerate(zip(image, kernel, strict=True)):
            reach = (width - 1) * node.attr("dilations", [1] * rank)[axis] + 1
            room = size - 1 if "SAME" in mode else size + pads[axis] + pads[axis + rank] - reach
            if isinstance(room, int) and room < 0 and size != 0 and node.op.endswith("Conv"):
                raise ShapeConflictError(f"{dims_text(image)} is smaller than its kernel")
            stride = node.attr("strides", [1] * rank)[axis]
            if node.attr("ceil_mode") and isinstance(size, int) and "SAME" not in mode:
                # A window that would start past the input is dropped.
                last = min(-(-cast(int, room) // stride), (size + pads[axis] - 1) // stride)
                sizes.append(last + 1)
            elif node.attr("ceil_mode"):
                sizes.append(self.symbols.of((node, axis), size))
            else:
                sizes.append(self.symbols.quotient(room, stride) + 1)
        return sizes


ShapeFunction = Callable[[Operands], Fact | Sequence[Fact]]
SHAPE_FUNCTIONS: dict[str, ShapeFunction] = {}
_DEFERRED: list[Callable[[], object]] = []
_DEFERRED_OPS: set[str] = set()
_LOADING = threading.RLock()


def infers(ops: str) -> Callable[[ShapeFunction], ShapeFunction]:
    """Register the shape function of some operators, each named with its domain unless it is ONNX's.

    The domain '*' stands for any, as with a plugin.
    """

    def register(function: ShapeFunction) -> ShapeFunction:
        SHAPE_FUNCTIONS.update(dict.fromkeys(ops.split(), function))
        return function

    return register


def defer(load: Callable[[], object], ops: str = "") -> None:
    """Put off an import that registers lowerings or shape functions until a model needs them.

    `ops` are those of ONNX's own operators that it has shape functions for.
    """
    _DEFERRED_OPS.update(ops.split())
    _DEFERRED.append(load)


def load_deferred() -> None:
    with _LOADING:
        for load in list(_DEFERRED):
            load()
        _DEFERRED.clear()


def shape_function_of(node: Node) -> ShapeFunction | None:
    if _DEFERRED and (
        node.op in _DEFERRED_OPS or "." in node.op or not is_defined_by_onnx(node.op, "")
    ):
        load_deferred()
    return SHAPE_FUNCTIONS.get(node.op) or SHAPE_FUNCTIONS.get(f"*.{node.proto.op_type}")


def clash(one: Size, other: Size) -> bool:
    """Whether two sizes can never be equal."""
    return is_at_least(one - other, 1) or is_at_least(other - one, 1)


@infers(" ".join([*UNARY, "GroupNormalization"]))
def _unary(x: Operands) -> Fact:
    if x.node.op == "Cast":
        return Fact(protos.numpy_type(x.node.attr("to")), x[0].shape)
    return Fact(np.dtype(bool) if x.node.op.startswith("Is") else x[0].dtype, x[0].shape)


@infers("Squeeze")
def _squeeze(x: Operands) -> Fact:
    """With no axes, a dynamic size is taken to stay, since an engine has one rank."""
    if x.node.has_param("axes", 1):
        raise UnknownError  # ONNX's inference has it
    return x.like([size for size in x.shape() if size != 1])


@infers(" ".join(BROADCASTING - {"PRelu"}))
def _broadcasting(x: Operands) -> Fact:
    if x.node.graph.index.opset < 7:
        raise UnknownError
    shape = x.broadcast(*map(x.shape, range(len(x.facts))))
    if x.node.op in COMPARISONS:
        return Fact(np.dtype(bool), shape)
    return x.like(shape, 1 if x.node.op == "Where" else 0)


@infers("Shape Size")
def _shape(x: Operands) -> Fact:
    sizes = x.shape()[x.node.attr("start") : x.node.attr("end")]
    contents = objects(sizes, [-1]) if x.node.op == "Shape" else objects([product(sizes)], ())
    return Fact.of(contents, np.dtype(np.int64))


@infers("MatMul")
def _matmul(x: Operands) -> Fact:
    return x.like(x.matmul(x.shape(0), x.shape(1)))


@infers("Conv")
def convolution(x: Operands) -> Fact:
    (batch, _, *image), (filters, _, *kernel) = x.shape(), x.shape(1)
    return x.like([batch, filters, *x.windows(image, kernel)])


@infers("AveragePool LpPool MaxPool")
def _pool(x: Operands) -> list[Fact]:
    batch, channels, *image = x.shape()
    shape = (batch, channels, *x.windows(image, x.node.attr("kernel_shape")))
    return [x.like(shape), Fact(np.dtype(np.int64), shape)][: len(x.node.outputs)]


@infers("ConvTranspose")
def _deconvolution(x: Operands) -> Fact:
    (batch, *_), (_, filters, *kernel) = x.shape(), x.shape(1)
    image = x.node.attr("output_shape")
    if not image:
        raise UnknownError  # ONNX's inference has it
    return x.like([batch, filters * x.node.attr("group", 1), *image[-len(kernel) :]])


@infers("Reshape")
def _reshape(x: Operands) -> Fact:
    target, before = x.param("shape", 1), x[0].shape
    copies = not x.node.attr("allowzero")
    after: list[Size] = []
    for axis, size in enumerate(target):
        if size == 0 and copies:
            after.append(x.symbols.of((x.node, axis)) if before is None else before[axis])
        elif size == -1 or is_at_least(size, 0):
            after.append(size)
        else:  # it may be -1 or 0
            after.append(x.symbols.of((x.node, axis), size, *(before or ())))
    total = x.symbols.of(x.node) if before is None else product(before)
    if -1 in after:
        after[after.index(-1)] = x.symbols.quotient(total, -product(after))
    if isinstance(total, int) and isinstance(made := product(after), int) and made != total:
        raise ShapeConflictError(f"{dims_text(before)} cannot become {dims_text(target)}")
    return x.like(after)


@infers("Flatten")
def _flatten(x: Operands) -> Fact:
    axis = x.node.attr("axis", 1)
    return x.like([product(x.shape()[:axis]), product(x.shape()[axis:])])


@infers("Expand")
def _expand(x: Operands) -> Fact:
    return x.like(x.broadcast(x.shape(), [x.as_size(size) for size in x.param("shape", 1)]))


@infers("ConstantOfShape")
def _constant_of_shape(x: Operands) -> Fact:
    value = x.node.attr("value")
    dtype = protos.numpy_type(value.data_type) if value else np.dtype(np.float32)
    return Fact(dtype, tuple(map(x.as_size, x.param("shape", 0))))


@infers("Tile")
def _tile(x: Operands) -> Fact:
    pairs = zip(x.shape(), x.param("repeats", 1), strict=True)
    return x.like([size * x.as_size(repeats) for size, repeats in pairs])


@infers("Range")
def _range(x: Operands) -> Fact:
    [start], [limit], [delta] = (x.param("", slot) for slot in range(3))
    if all(x[slot].constant is not None for slot in range(3)):
        raise UnknownError  # ONNX's inference has it
    if delta == 1 and not protos.is_float(x[0].dtype):
        return x.like([x.as_size(limit - start)])
    return x.like([x.symbols.of("range", start, limit, delta)])


@infers("TopK")
def _top_k(x: Operands) -> list[Fact]:
    if x[1].constant is not None or not x.node.optional_input(1):
        raise UnknownError  # ONNX's inference has it
    shape, [count] = list(x.shape()), x.param("k", 1)
    shape[x.node.attr("axis", -1)] = x.as_size(count)
    return [x.like(shape), Fact(np.dtype(np.int64), tuple(shape))]


@infers("STFT")
def _stft(x: Operands) -> Fact:
    """Runtimes also take a signal of rank 2, which ONNX's inference does not."""
    batch, samples, *_ = x.shape()
    [step] = x.param("frame_step", 1)
    [length] = x.param("frame_length", 3) if x.node.optional_input(3) else x.shape(2)
    bins = x.symbols.quotient(length, 2) + 1 if x.node.attr("onesided", 1) else length
    return x.like([batch, x.symbols.quotient(samples - length, step) + 1, bins, 2])


@infers("Concat")
def _concat(x: Operands) -> Fact:
    return x.like(x.concat([x.shape(slot) for slot in range(len(x.facts))]))


@infers("Pad")
def _pad(x: Operands) -> Fact:
    shape, pads = list(x.shape()), x.param("pads", 1)
    axes = x.param("axes", 3, range(len(shape)))
    for axis, before, after in zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True):
        shape[axis] += before + after
    return x.like(shape)


@infers("Slice")
def _slice(x: Operands) -> Fact:
    shape, starts, ends = list(x.shape()), x.param("starts", 1), x.param("ends", 2)
    axes, steps = x.param("axes", 3, range(len(starts))), x.param("steps", 4, [1] * len(starts))
    for axis, *window in zip(axes, starts, ends, steps, strict=True):
        shape[axis] = _slice_length(x, shape[axis], *window)
    return x.like(shape)


def _slice_length(x: Operands, size: Size, start: Size, end: Size, step: Size) -> Size:
    if isinstance(size, int) and all(isinstance(each, int) for each in (start, end, step)):
        return len(range(size)[max(cast(int, start), -size) : cast(int, end) : cast(int, step)])
    if step == -1 and start == -1 and is_at_least(-end, _OPEN_END):
        return size
    if step == 1 and is_at_least(start, 0):
        stop = size if is_at_least(end, _OPEN_END) or is_at_least(end - size, 0) else end
        if is_at_least(stop - start, 0) and is_at_least(size - stop, 0):
            return stop - start
    return x.symbols.of("slice", size, start, end, step)
