"""New nodes, written as Python expressions that know their type and shape.

Operations on constants are folded at once. Sizes are constants when they are static, so one
piece of code serves static and dynamic shapes, and leaves shape arithmetic only for the latter.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import zip_longest
from typing import Any, NoReturn, TypeAlias

import numpy as np
import numpy.typing as npt
import onnx

from onnxdoc import protos
from onnxdoc.analysis import folding
from onnxdoc.errors import CannotFixError
from onnxdoc.graph.index import Node, Value
from onnxdoc.protos import Array, Dim, DType, Shape
from onnxdoc.surgery.result_types import Typed, inferred, slot_of_same_type
from onnxdoc.surgery.scratch import SLICE_END, Operand, Scratch, Tensor, ints, typed_attributes

Term: TypeAlias = "Expr | Value | Array | float"

_BOOL, _INT64 = np.dtype(bool), np.dtype(np.int64)


class Expr:
    """A tensor that a patch reads or makes. A Python number takes the other operand's type."""

    __array_ufunc__ = None  # so that `array * expr` comes here

    def __init__(self, scratch: Builder, operand: Operand, dtype: npt.DTypeLike | None = None):
        self.scratch = scratch
        self.operand: Operand = getattr(operand, "operand", operand)
        self._dtype: DType | None = None if dtype is None else np.dtype(dtype)
        self._shape: Shape | None = None
        self._maker: _NewNode | None = None
        self._holds: Shape | None = None
        """For a vector of sizes: the sizes."""
        if isinstance(operand, Expr):
            self._dtype = operand._known_dtype() if dtype is None else self._dtype
            self._shape = operand.shape
        elif dtype is None and isinstance(operand, Value | np.ndarray | np.generic):
            self._dtype = operand.dtype

    @property
    def name(self) -> str:
        """The tensor's name in the model. A constant has none until a node reads it."""
        return str(self.operand.name)  # type: ignore[union-attr]

    @property
    def dtype(self) -> DType:
        dtype = self._known_dtype()
        if dtype is None:
            raise CannotFixError("the type of an operand is not known")
        return dtype

    @property
    def shape(self) -> Shape | None:
        """As `Value.shape`. Set it where you know more than inference does."""
        if self._shape is None and isinstance(self.operand, Value | np.ndarray | np.generic):
            return self.operand.shape
        if self._shape is None and self._maker:
            self._maker.infer()
        return self._shape

    @shape.setter
    def shape(self, shape: Sequence[Dim] | None) -> None:
        self._shape = None if shape is None else tuple(shape)

    def _known_dtype(self) -> DType | None:
        if self._dtype is None and self._maker:
            self._maker.infer()
        return self._dtype

    @property
    def constant(self) -> Array | None:
        """The contents, if they are known and small."""
        operand = self.operand
        if isinstance(operand, Value):
            return operand.graph.index.folded(operand)
        return operand if isinstance(operand, np.ndarray) else None

    @property
    def rank(self) -> int:
        if self.shape is None:
            raise CannotFixError("the rank of an operand is not known")
        return len(self.shape)

    def like(self, term: Term, dtype: npt.DTypeLike | None = None) -> Expr:
        """A number or an array as a constant of this tensor's type, or of `dtype`."""
        if isinstance(term, Expr | Value):
            return term if isinstance(term, Expr) else Expr(self.scratch, term)
        return Expr(self.scratch, np.asarray(term).astype(self.dtype if dtype is None else dtype))

    def op(
        self, op: str, *others: Term | None, dtype: npt.DTypeLike | None = None, **attributes: Any
    ) -> Expr:
        """Apply an operator to this tensor and others. Arrays keep their own type.

        The result of an operator that ONNX does not define has this tensor's type, or `dtype`.
        """
        inputs = [self] + [
            self.like(other) if isinstance(other, int | float) else other for other in others
        ]
        [result] = self.scratch.add(op, *inputs, **attributes)
        if dtype is not None or "." in op:
            result._dtype = self.dtype if dtype is None else np.dtype(dtype)
        return result

    def __eq__(self, other: object) -> NoReturn:
        raise TypeError("== does not build a node; write a.equals(b), or 'a is b'")

    __hash__ = object.__hash__

    def __bool__(self) -> NoReturn:
        raise TypeError("a tensor has no value until the model runs; use where(), or 'x is None'")

    def is_all(self, number: float) -> bool:
        """Whether every element is known to be this number."""
        constant = self.constant
        return constant is not None and bool(np.all(constant == number))

    def _is(self, number: int) -> bool:
        constant = self.constant
        return constant is not None and self.shape == () and bool(constant == number)

    def __add__(self, other: Term) -> Expr:
        term = self.like(other)
        return self if term._is(0) else self.op("Add", term)

    def __sub__(self, other: Term) -> Expr:
        term = self.like(other)
        return self if term._is(0) else self.op("Sub", term)

    def __mul__(self, other: Term) -> Expr:
        term = self.like(other)
        return self if term._is(1) else self.op("Mul", term)

    def __truediv__(self, other: Term) -> Expr:
        """For integers, this rounds towards zero."""
        term = self.like(other)
        return self if term._is(1) else self.op("Div", term)

    def __matmul__(self, other: Term) -> Expr:
        return self.op("MatMul", self.like(other))

    def __radd__(self, other: Term) -> Expr:
        return self + other

    def __rmul__(self, other: Term) -> Expr:
        return self * other

    def __rsub__(self, other: Term) -> Expr:
        return self.like(other).op("Sub", self)

    def __rtruediv__(self, other: Term) -> Expr:
        return self.like(other).op("Div", self)

    def __neg__(self) -> Expr:
        return self.op("Neg")

    def __abs__(self) -> Expr:
        return self.op("Abs")

    def __lt__(self, other: Expr | float) -> Expr:
        return self.op("Less", self.like(other), dtype=_BOOL)

    def __gt__(self, other: Expr | float) -> Expr:
        return self.op("Greater", self.like(other), dtype=_BOOL)

    def equals(self, other: Term) -> Expr:
        return self.op("Equal", self.like(other), dtype=_BOOL)

    def __and__(self, other: Expr) -> Expr:
        return self.op("And", other)

    def __or__(self, other: Expr) -> Expr:
        return self.op("Or", other)

    def __invert__(self) -> Expr:
        return self.op("Not")

    def where(self, then: Term, otherwise: Term) -> Expr:
        """Choose by this condition. At least one choice must be an Expr."""
        typed = then if isinstance(then, Expr) else otherwise
        assert isinstance(typed, Expr)
        return self.op("Where", typed.like(then), typed.like(otherwise), dtype=typed.dtype)

    def at_least(self, bound: Term) -> Expr:
        # Max and Min take integers only from opset 12.
        if protos.is_float(self.dtype):
            return self.op("Max", self.like(bound))
        return (self < self.like(bound)).where(bound, self)

    def at_most(self, bound: Term) -> Expr:
        if protos.is_float(self.dtype):
            return self.op("Min", self.like(bound))
        return (self > self.like(bound)).where(bound, self)

    def clamp(self, low: Term, high: Term) -> Expr:
        return self.at_least(low).at_most(high)

    def floor(self) -> Expr:
        return self.op("Floor")

    def modulo(self, divisor: Term) -> Expr:
        """For a positive divisor: the remainder that is never negative."""
        if protos.is_float(self.dtype):
            return self - (self / divisor).floor() * divisor
        rest = self - self / divisor * divisor
        return (rest < 0).where(rest + divisor, rest)

    def cast(self, dtype: npt.DTypeLike) -> Expr:
        if self._known_dtype() is not None and self.dtype == dtype:
            return self
        return self.op("Cast", dtype=dtype, to=protos.onnx_type(dtype))

    def size(self, axis: int) -> Expr:
        """The size of an axis, as one INT64 of rank 1."""
        dim = self.shape[axis] if self.shape is not None else None
        if isinstance(dim, int):
            return Expr(self.scratch, ints([dim]))
        place = axis if axis >= 0 else axis + self.rank
        size = self.scratch.shape_of(self).gather(ints([place]))
        size.shape, size._holds = (1,), (dim,)
        return size

    def sizes(self) -> list[Expr]:
        return [self.size(axis) for axis in range(self.rank)]

    def product(self, sizes: Sequence[Expr]) -> Expr:
        return reduce(Expr.__mul__, sizes) if sizes else Expr(self.scratch, ints([1]))

    def dims(self, sizes: Sequence[Expr | int]) -> Expr:
        """Join sizes into a shape."""
        parts = [
            each if isinstance(each, Expr) else self.like(ints([each]), _INT64) for each in sizes
        ]
        if len(parts) < 2:
            return parts[0] if parts else Expr(self.scratch, ints([]))
        joined, held = parts[0].concat(parts[1:], 0), [part._sizes_held() for part in parts]
        if None not in held:
            joined._holds = tuple(dim for each in held for dim in each or ())
        return joined

    def range(self) -> Expr:
        """For a size: 0, 1, ... up to it."""
        counted = self.like(0).op("Range", self.squeeze(0), 1)
        counted.shape = self._sizes_held()
        return counted

    def _sizes_held(self) -> Shape | None:
        if (constant := self.constant) is not None:
            return tuple(constant.reshape(-1).tolist())
        length = protos.static(self.shape) if self._holds is None else None
        return self._holds if length is None else (None,) * math.prod(length)

    def reshape(self, *sizes: Expr | int) -> Expr:
        if not sizes and self.shape is not None:  # old parsers misread an empty constant
            return self.squeeze(*range(self.rank))
        return self.op("Reshape", self.dims(sizes))

    def along(self, axis: int, rank: int) -> Expr:
        """Lay a vector along one axis of a larger rank."""
        return self.reshape(*(-1 if at == axis % rank else 1 for at in range(rank)))

    def expand(self, *sizes: Expr | int) -> Expr:
        return self.op("Expand", self.dims(sizes))

    def transpose(self, perm: Sequence[int]) -> Expr:
        return self if list(perm) == sorted(perm) else self.op("Transpose", perm=list(perm))

    def swap_axes(self, first: int, second: int) -> Expr:
        perm = list(range(self.rank))
        perm[first], perm[second] = perm[second], perm[first]
        return self.transpose(perm)

    def stack(self, others: Sequence[Expr], axis: int) -> Expr:
        """Join tensors of one shape along a new axis."""
        return self.unsqueeze(axis).concat([each.unsqueeze(axis) for each in others], axis)

    def concat(self, others: Sequence[Expr], axis: int) -> Expr:
        return self.op("Concat", *others, axis=axis) if others else self

    def gather(self, indices: Expr | Array | int, axis: int = 0) -> Expr:
        return self.op("Gather", self.like(indices, _INT64), axis=axis)

    def _with_axes(self, op: str, axes: Sequence[int], input_since: int, **attributes: Any) -> Expr:
        if not axes:
            return self
        if self.scratch.opset < input_since:
            return self.op(op, axes=list(axes), **attributes)
        return self.op(op, ints(axes), **attributes)

    def unsqueeze(self, *axes: int) -> Expr:
        return self._with_axes("Unsqueeze", axes, 13)

    def squeeze(self, *axes: int) -> Expr:
        return self._with_axes("Squeeze", axes, 13)

    def reduce(self, kind: str, axes: Sequence[int], keep: bool = False) -> Expr:
        """`kind` completes the operator's name: 'Sum', 'Max' and so on."""
        since = 13 if kind == "Sum" else 18
        return self._with_axes(f"Reduce{kind}", axes, since, keepdims=int(keep))

    def softmax(self, axis: int, flattens: bool = False) -> Expr:
        """Along one axis, or with `flattens` over every axis from there on, as before opset 13."""
        last = self.rank - 1
        axis %= self.rank
        if axis == last or flattens == (self.scratch.opset < 13):
            return self.op("Softmax", axis=axis)
        if flattens:
            return self.op("Flatten", axis=axis).op("Softmax", axis=1).reshape(*self.sizes())
        return self.swap_axes(axis, last).op("Softmax", axis=last).swap_axes(axis, last)

    def slice(
        self,
        axis: int | Sequence[int],
        start: Expr | int | Sequence[int],
        end: Expr | int | Sequence[int] = SLICE_END,
    ) -> Expr:
        """Along one axis, or along several with a start and an end for each."""
        axes, starts, ends = (
            self.dims(each if isinstance(each, Sequence) else [each]) for each in (axis, start, end)
        )
        if self.scratch.opset >= 10:
            return self.op("Slice", starts, ends, axes)
        if starts.constant is None or ends.constant is None:
            raise CannotFixError("a slice with computed bounds needs opset 10")
        return self.op("Slice", starts=starts.constant, ends=ends.constant, axes=axes.constant)

    def pad(self, pads: Sequence[int]) -> Expr:
        """With zeros: the counts before each axis, then those after each."""
        return self.op("Pad", pads=pads) if self.scratch.opset < 11 else self.op("Pad", ints(pads))


@dataclass
class _NewNode:
    """Its results get their types and shapes only when one of them is asked."""

    op: str
    operands: Sequence[Expr | None]
    attributes: Mapping[str, Any]
    results: Sequence[Expr]
    originals: Sequence[Value | None] = ()
    """For a copy: the values that its results stand for."""

    def infer(self) -> None:
        pending = [self]  # no recursion, since a fix may build a long chain
        while pending:
            node = pending[-1]
            makers = [each._maker for each in node.operands if each is not None and each._maker]
            if makers:
                pending += makers
            elif pending.pop().results[0]._maker:
                node._annotate()

    def _annotate(self) -> None:
        given = [
            None if each is None else Typed(each._dtype, each.shape, each.constant)
            for each in self.operands
        ]
        opset, count = self.results[0].scratch.opset, len(self.results)
        found = inferred(self.op, opset, given, count, self.attributes)
        if self.op in ("ConstantOfShape", "Expand", "Reshape"):
            found[0] = found[0]._replace(shape=self._with_target_shape(found[0].shape))
        for slot, (result, (dtype, shape, _)) in enumerate(zip(self.results, found, strict=True)):
            old = self.originals[slot] if self.originals else None
            known = (result._dtype, dtype, old.dtype if old else None)
            result._dtype = next((each for each in known if each is not None), None)
            result._shape, result._maker = shape if result._shape is None else result._shape, None

    def _with_target_shape(self, shape: Shape | None) -> Shape | None:
        """ONNX's inference learns nothing from a shape operand that is computed."""
        source, target = self.operands[0], self.operands[-1]
        assert source is not None and target is not None
        sizes = target._sizes_held()
        if sizes is None or target.constant is not None:
            return shape
        if self.op != "Expand":
            return tuple(None if size in (-1, 0) else size for size in sizes)
        pairs = zip_longest(reversed(source.shape or ()), reversed(sizes), fillvalue=1)
        joined = [b if a == 1 else a if b in (1, a) else None for a, b in pairs]
        return None if source.shape is None else tuple(reversed(joined))


class Builder(Scratch):
    """Makes the expressions of one scope."""

    def __init__(self, opset: int, names: protos.Names, stem: str) -> None:
        super().__init__(opset, names, stem)
        self._shapes: dict[str, Expr] = {}

    def expr(self, operand: Operand, dtype: npt.DTypeLike | None = None) -> Expr:
        """Start from a value of the model, or from an array. `dtype` states an unknown type."""
        return Expr(self, operand, dtype)

    def constant(self, array: Array) -> Expr:
        """An array that is stored once, however many nodes read it."""
        stored = Expr(self, self.tensor(array), array.dtype)
        stored.shape = array.shape
        return stored

    def add(self, op: str, *inputs: Operand, outputs: int = 1, **attributes: Any) -> list[Expr]:
        """`Expr.op` in full, for a node with no input or with several outputs."""
        operands = self._wrapped(inputs)
        # A folded Expand would store every element, and an Identity is there to give a new name.
        if op in folding.FOLDABLE and op not in ("Expand", "Identity"):
            constants = [None if each is None else each.constant for each in operands]
            if not any(each is None for each in constants):
                typed = typed_attributes(op, self.opset, attributes)
                folded = folding.fold(onnx.helper.make_node(op, [], [], **typed), constants)
                if folded is not None:
                    return [Expr(self, folded)]
        attributes = self._spelled_out(op, operands) | attributes
        made = self.append(op, operands, outputs, attributes)
        return self._results_of(op, operands, attributes, made)

    def _spelled_out(self, op: str, operands: Sequence[Expr | None]) -> dict[str, Any]:
        """The attributes that ONNX lets a node omit, and that some parsers need."""
        if op == "Reshape" and self.opset >= 14:
            return {"allowzero": 0}
        weights = operands[1] if op in ("Conv", "ConvTranspose") else None
        kernel = None if weights is None else protos.static((weights.shape or (None,) * 3)[2:])
        return {"kernel_shape": kernel} if kernel else {}

    def copy(
        self,
        node: Node,
        inputs: Mapping[int, Operand] = {},
        outputs: int | Sequence[Value | None] | None = None,
        **attributes: Any,
    ) -> list[Expr]:
        """Add a copy of a node, with inputs changed by slot and attributes changed by name.

        None removes either. The copy keeps the node's metadata, and its name if the node is removed.
        `outputs` keeps only the first so many, or those listed; None among them omits one.
        """
        slots = range(max(len(node.inputs), max(inputs, default=-1) + 1))
        operands = self._wrapped([inputs.get(slot, node.optional_input(slot)) for slot in slots])
        wanted = outputs if isinstance(outputs, Sequence) else node.outputs[:outputs]
        made = self.append_copy(node, operands, wanted, attributes)
        kept = {each.name: protos.attribute_value(each) for each in node.proto.attribute}
        return self._results_of(node.op, operands, kept | attributes, made, wanted)

    def inline(self, graph: onnx.GraphProto) -> dict[str, Expr]:
        """Add the nodes and constants of a branch or a function body, whose names are fresh."""
        return {name: Expr(self, each) for name, each in self.append_graph(graph).items()}

    def shape_of(self, x: Expr) -> Expr:
        """The sizes of a tensor when the model runs, as a vector."""
        if x.name not in self._shapes:
            [self._shapes[x.name]] = self.add("Shape", x)
            self._shapes[x.name]._holds = x.shape
        return self._shapes[x.name]

    def _wrapped(self, inputs: Sequence[Operand]) -> list[Expr | None]:
        return [x if x is None or isinstance(x, Expr) else Expr(self, x) for x in inputs]

    def _results_of(
        self,
        op: str,
        operands: list[Expr | None],
        attributes: Mapping[str, Any],
        made: list[Tensor],
        originals: Sequence[Value | None] = (),
    ) -> list[Expr]:
        results = [Expr(self, each) for each in made]
        maker = _NewNode(op, operands, attributes, results, originals)
        for result in results:
            result._maker = maker
        slot = slot_of_same_type(op, self.opset)
        if slot is not None and slot < len(operands) and (like := operands[slot]) is not None:
            results[0]._dtype = like._dtype
        return results
