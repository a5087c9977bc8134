"""Fourier transforms, as products with matrices of sines and cosines."""

import numpy as np

from onnxdoc.kit import CannotFixError, Expr, Node, Patch, lowers

from ..operands import operands, optional, required
from .elementwise import in_float32

_MAX_LENGTH = 1 << 13
_COST = "the work grows with the square of the length, and not as in a fast transform"


def _parts(x: Expr) -> list[Expr]:
    """The real and, if there is one, the imaginary part."""
    count = x.shape[-1] if x.shape else None
    if count not in (1, 2):
        raise CannotFixError("its last size must be fixed, to tell real from complex")
    wide = in_float32(x)
    return [wide.gather(at, x.rank - 1) for at in range(int(count))]


def _basis(given: Expr, wanted: Expr, length: Expr, like: Expr) -> tuple[Expr, Expr]:
    """Cosines and sines, as [given, wanted]."""
    if length.constant is not None and length.constant.item() > _MAX_LENGTH:
        raise CannotFixError(f"a transform of over {_MAX_LENGTH} points needs too large a matrix")
    # Whole turns are taken out in integers, which keeps the angles precise.
    turns = given.range().unsqueeze(1) * wanted.range()
    step = 2 * np.pi / length.cast(like.dtype)
    angles = (turns - turns / length * length).cast(like.dtype) * step
    return angles.op("Cos"), angles.op("Sin")


def _transform(parts: list[Expr], cos: Expr, sin: Expr) -> Expr:
    """Multiply by cos + i sin along the last axis, and stack the two parts of the result."""
    first, second = parts[0] @ cos, parts[0] @ sin
    if len(parts) == 2:
        first, second = first - parts[1] @ sin, second + parts[1] @ cos
    return first.stack([second], -1)


@lowers("DFT", cost=_COST)
def dft(node: Node, patch: Patch) -> Expr:
    [x], given_length = operands(node, patch, 1), optional(node, patch, 1)
    axis = required(node, "axis", 2, [1 if node.graph.index.opset < 20 else -2])[0] % x.rank
    inverse, onesided = node.attr("inverse"), node.attr("onesided")
    size = x.size(axis)
    if given_length is None:
        length = (size - 1) * 2 if inverse and onesided else size
    else:
        length = given_length.cast(np.int64).reshape(1)
    half, last = length / 2 + 1, x.rank - 2
    used = size.at_most(half if inverse and onesided else length)
    parts = [part.swap_axes(axis, last) for part in _parts(x)]
    if given_length is not None:
        parts = [part.slice(last, 0, used) for part in parts]
    real = parts[0]
    cos, sin = _basis(used, half if onesided and not inverse else length, length, real)
    if inverse and onesided:
        # Each frequency stands for its mirror image too, apart from the first and the middle.
        frequency = used.range().unsqueeze(1)
        alone = frequency.equals(0) | (frequency * 2).equals(length)
        gain = alone.where(real.like(1), 2) / length.cast(real.dtype)
        result = real @ (cos * gain) - (parts[1] @ (sin * gain) if len(parts) == 2 else 0)
        result = result.unsqueeze(-1)
    elif inverse:
        result = _transform(parts, cos, sin) / length.cast(real.dtype)
    else:
        result = _transform(parts, cos, -sin)
    return result.swap_axes(axis, last).cast(x.dtype)


@lowers("STFT", cost=_COST)
def stft(node: Node, patch: Patch) -> Expr:
    signal, step = operands(node, patch, 2)
    window, length = optional(node, patch, 2), optional(node, patch, 3)
    if length is not None:
        length = length.cast(np.int64).reshape(1)
    elif window is not None:
        length = window.size(0)
    else:
        raise CannotFixError("it has neither a window nor a frame length")
    step = step.cast(np.int64).reshape(1)
    frames = (signal.size(1) - length) / step + 1
    positions = (frames.range() * step).unsqueeze(1) + length.range()
    parts = _parts(signal) if signal.rank == 3 else [in_float32(signal)]
    bins = length / 2 + 1 if node.attr("onesided", 1) else length
    cos, sin = _basis(length, bins, length, parts[0])
    if window is not None:
        cos, sin = (each * window.cast(cos.dtype).unsqueeze(1) for each in (cos, sin))
    return _transform([part.gather(positions, 1) for part in parts], cos, -sin).cast(signal.dtype)
