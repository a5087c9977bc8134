"""Fourier transforms, as products with matrices of sines and cosines."""

import numpy as np

from onnxdoc.kit import CannotFixError, Expr, Node, Patch, lowers

from ..operands import operands, optional, required
from .elementwise import in_float32

_MAX_LENGTH = 1 << 13
_COST = "the work grows with the square of the length, and not as in a fast transform"


def _parts(x: Expr) -> tuple[Expr, Expr | None]:
    """The real and, if there is one, the imaginary part."""
    parts = x.shape[-1] if x.shape else None
    if parts not in (1, 2):
        raise CannotFixError("its last size must be fixed, to tell real from complex")
    wide = in_float32(x)
    return wide.gather(0, x.rank - 1), wide.gather(1, x.rank - 1) if parts == 2 else None


def _basis(given: Expr, wanted: Expr, length: Expr, like: Expr) -> tuple[Expr, Expr]:
    """Cosines and sines, as [given, wanted]."""
    if length.constant is not None and length.constant.item() > _MAX_LENGTH:
        raise CannotFixError(f"a transform of over {_MAX_LENGTH} points needs too large a matrix")
    # Whole turns are taken out in integers, which keeps the angles precise.
    turns = given.range().unsqueeze(1) * wanted.range()
    angles = (turns - turns / length * length).cast(like.dtype) * (
        2 * np.pi / length.cast(like.dtype)
    )
    return angles.op("Cos"), angles.op("Sin")


def _transform(real: Expr, imaginary: Expr | None, cos: Expr, sin: Expr) -> Expr:
    """Multiply by cos + i sin along the last axis, and stack the two parts of the result."""
    first, second = real @ cos, real @ sin
    if imaginary:
        first, second = first - imaginary @ sin, second + imaginary @ cos
    return first.unsqueeze(-1).concat([second.unsqueeze(-1)], -1)


@lowers("DFT", cost=_COST)
def dft(node: Node, patch: Patch) -> Expr:
    [x], given_length = operands(node, patch, 1), optional(node, patch, 1)
    axis = required(node, "axis", 2, [1 if node.graph.index.opset < 20 else -2])[0] % x.rank
    inverse, onesided = node.attr("inverse"), node.attr("onesided")
    size = x.size(axis)
    length = given_length.cast(np.int64).reshape(1) if given_length else None
    length = length or ((size - 1) * 2 if inverse and onesided else size)
    half = length / 2 + 1
    used = size.at_most(half if inverse and onesided else length)
    swap = list(range(x.rank - 1))
    swap[axis], swap[-1] = swap[-1], swap[axis]

    def prepared(part: Expr) -> Expr:
        moved = part.transpose(swap)
        return moved.slice(x.rank - 2, 0, used) if given_length else moved

    real, imaginary = _parts(x)
    real, imaginary = prepared(real), imaginary and prepared(imaginary)
    cos, sin = _basis(used, half if onesided and not inverse else length, length, real)
    if inverse and onesided:
        # Each frequency stands for its mirror image too, apart from the first and the middle.
        frequency = used.range().unsqueeze(1)
        alone = frequency.equals(0) | (frequency * 2).equals(length)
        gain = alone.where(real.like(1), 2) / length.cast(real.dtype)
        result = real @ (cos * gain)
        result = (result - imaginary @ (sin * gain) if imaginary else result).unsqueeze(-1)
    elif inverse:
        result = _transform(real, imaginary, cos, sin) / length.cast(real.dtype)
    else:
        result = _transform(real, imaginary, cos, -sin)
    return result.transpose([*swap, x.rank - 1]).cast(x.dtype)


@lowers("STFT", cost=_COST)
def stft(node: Node, patch: Patch) -> Expr:
    signal, step = operands(node, patch, 2)
    window, given_length = optional(node, patch, 2), optional(node, patch, 3)
    length = given_length.cast(np.int64).reshape(1) if given_length else window and window.size(0)
    if length is None:
        raise CannotFixError("it has neither a window nor a frame length")
    step = step.cast(np.int64).reshape(1)
    frames = (signal.size(1) - length) / step + 1
    positions = (frames.range() * step).unsqueeze(1) + length.range()
    real, imaginary = _parts(signal) if signal.rank == 3 else (in_float32(signal), None)
    cos, sin = _basis(length, length / 2 + 1 if node.attr("onesided", 1) else length, length, real)
    if window:
        cos, sin = (part * window.cast(real.dtype).unsqueeze(1) for part in (cos, sin))
    framed = real.gather(positions, 1), imaginary and imaginary.gather(positions, 1)
    return _transform(*framed, cos, -sin).cast(signal.dtype)
