"""Bitwise operators, in integer arithmetic that never overflows."""

import numpy as np

from onnxdoc.kit import CannotFixError, Expr, Node, Patch, lowers

from ..operands import operands


class _Word:
    """An integer type, and the signed type that holds its values while they are worked on."""

    def __init__(self, node: Node, patch: Patch) -> None:
        given = operands(node, patch)
        self.dtype = given[0].dtype
        self.signed = self.dtype.kind == "i"
        if self.dtype.itemsize == 8 and not patch.target.has_int64:
            raise CannotFixError("it needs all 64 bits, and the target computes in INT32")
        self.magnitude_bits = 8 * self.dtype.itemsize - self.signed
        self.values = [x.cast(np.int64 if self.dtype.itemsize == 8 else np.int32) for x in given]
        self.powers = self.values[0].like(2 ** np.arange(self.magnitude_bits))
        self.lowest = -(2**self.magnitude_bits)

    def magnitude(self, x: Expr) -> Expr:
        """All bits but the sign."""
        return x - (x < 0).where(x.like(self.lowest), 0) if self.signed else x


@lowers("BitwiseNot")
def bitwise_not(node: Node, patch: Patch) -> Expr:
    word = _Word(node, patch)
    return ((-1 if word.signed else -word.lowest - 1) - word.values[0]).cast(word.dtype)


@lowers("BitwiseAnd BitwiseOr BitwiseXor", cost="it works on one element for each bit")
def bitwise(node: Node, patch: Patch) -> Expr:
    word = _Word(node, patch)
    a, b = word.values

    def bits(x: Expr, powers: Expr) -> Expr:
        shifted = word.magnitude(x).unsqueeze(-1) / powers
        return shifted - shifted / 2 * 2

    # A runtime may sum in float64, which holds 32 bits exactly but not 63.
    both = a.like(0)
    for start in range(0, word.magnitude_bits, 32):
        powers = word.powers.slice(0, start, start + 32)
        common = bits(a, powers) * bits(b, powers) * (powers / 2**start)
        both += common.reduce("Sum", [-1]) * 2**start
    if word.signed:
        both += ((a < 0) & (b < 0)).where(a.like(word.lowest), 0)
    # These add up disjoint bits, so nothing carries.
    if node.op == "BitwiseAnd":
        return both.cast(word.dtype)
    return ((a - both) + (b if node.op == "BitwiseOr" else b - both)).cast(word.dtype)


@lowers("BitShift")
def shift(node: Node, patch: Patch) -> Expr:
    word = _Word(node, patch)
    (x, count), top = word.values, word.magnitude_bits - 1
    power = word.powers.gather(count.clamp(0, top))
    in_range = ~((count < 0) | (count > top))
    if node.attr("direction") == "RIGHT":
        # Division rounds towards zero, so a negative number is shifted as its complement.
        negative = -1 - in_range.where((-1 - x) / power, 0)
        return (x < 0).where(negative, in_range.where(x / power, 0)).cast(word.dtype)
    # The lowest bit that leaves the magnitude becomes the sign.
    limit = word.powers.gather((top + 1 - count).clamp(0, top))
    magnitude = word.magnitude(x)
    leaving = magnitude / limit
    result = in_range.where((magnitude - leaving * limit) * power, 0)
    if word.signed:
        is_negative = (leaving - leaving / 2 * 2).equals(1) & (count > 0) & (count < top + 2)
        result += is_negative.where(x.like(word.lowest), 0)
    return count.equals(0).where(x, result).cast(word.dtype)
