"""Sizes as polynomials in unknowns, so that two of them can be proved equal."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import TypeAlias


@dataclass(frozen=True, eq=False)
class Symbol:
    number: int
    origins: frozenset[Hashable]
    """What it follows: the names of input dimensions, and values whose contents are not known."""
    is_size: bool
    """Whether it is never negative."""


_Product: TypeAlias = tuple[Symbol, ...]


class Formula:
    """A sum of products of symbols. Arithmetic gives a plain int wherever the symbols cancel."""

    __slots__ = ("_hash", "terms")

    def __init__(self, terms: Mapping[_Product, int]) -> None:
        self.terms = terms
        self._hash = hash(frozenset(terms.items()))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Formula) and self.terms == other.terms

    def __repr__(self) -> str:
        return "?"

    def __add__(self, other: Size) -> Size:
        total = Counter(self.terms)
        total.update(_terms(other))
        return _sum(total)

    def __mul__(self, other: Size) -> Size:
        total: Counter[_Product] = Counter()
        for left, factor in self.terms.items():
            for right, other_factor in _terms(other).items():
                total[_ordered((*left, *right))] += factor * other_factor
        return _sum(total)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Size:
        return self * -1

    def __sub__(self, other: Size) -> Size:
        return self + -other

    def __rsub__(self, other: Size) -> Size:
        return -self + other


Size: TypeAlias = int | Formula


def _terms(size: Size) -> Mapping[_Product, int]:
    return size.terms if isinstance(size, Formula) else {(): int(size)}


def _ordered(symbols: Iterable[Symbol]) -> _Product:
    return tuple(sorted(symbols, key=lambda symbol: symbol.number))


def _sum(terms: Mapping[_Product, int]) -> Size:
    kept = {symbols: factor for symbols, factor in terms.items() if factor}
    return Formula(kept) if any(kept) else kept.get((), 0)


def product(sizes: Iterable[Size]) -> Size:
    return math.prod(sizes)


def least(size: Size) -> int | None:
    """A lower bound, if one can be proved."""
    terms = _terms(size)
    varying = [(symbols, factor) for symbols, factor in terms.items() if symbols]
    grows = all(factor > 0 and all(s.is_size for s in symbols) for symbols, factor in varying)
    return terms.get((), 0) if grows else None


def greatest(size: Size, limits: Mapping[Size, int]) -> int | None:
    """An upper bound, given those of some symbols."""
    total = 0
    for factors, number in _terms(size).items():
        bounds = [limits.get(Formula({(each,): 1})) for each in factors]
        is_size = all(each.is_size for each in factors)
        if factors and number < 0 and is_size:
            continue
        if None in bounds or not (is_size or (len(factors) == 1 and number > 0)):
            return None
        total += number * math.prod(bound or 0 for bound in bounds)
    return total


def is_at_least(size: Size, bound: int) -> bool:
    lowest = least(size)
    return lowest is not None and lowest >= bound


def origins(sizes: Iterable[object]) -> frozenset[Hashable]:
    products = (symbols for size in sizes if isinstance(size, Formula) for symbols in size.terms)
    return frozenset().union(*(symbol.origins for symbols in products for symbol in symbols))


def substituted(size: Size, symbol: Size, value: Size) -> Size:
    """Unknown functions of the symbol stay as they are."""
    total: Size = 0
    for factors, number in _terms(size).items():
        formulas = [Formula({(each,): 1}) for each in factors]
        total += number * product(value if each == symbol else each for each in formulas)
    return total


def exact_quotient(dividend: Size, divisor: Size) -> Size | None:
    if divisor == 0:
        return None
    if dividend == 0:
        return 0
    # Any term of the divisor must divide the dividend's share of it.
    symbols, factor = max(_terms(divisor).items(), key=lambda term: len(term[0]))
    wanted = Counter(symbols)
    terms = [(Counter(own), k) for own, k in _terms(dividend).items() if wanted <= Counter(own)]
    quotient = _sum({_ordered((own - wanted).elements()): k // factor for own, k in terms})
    return quotient if quotient * divisor == dividend else None


class Symbols:
    """Hands out unknowns. The same function of the same arguments is the same unknown."""

    _MAX_TERMS = 16

    def __init__(self) -> None:
        self._known: dict[Hashable, Formula] = {}
        self._joined: dict[Size, frozenset[Size]] = {}

    def _formula(self, key: Hashable, sources: frozenset[Hashable], is_size: bool) -> Formula:
        if key not in self._known:
            self._known[key] = Formula({(Symbol(len(self._known), sources, is_size),): 1})
        return self._known[key]

    def root(self, origin: Hashable, position: object = 0, *, is_size: bool = True) -> Formula:
        return self._formula((origin, position), frozenset([origin]), is_size)

    def of(self, function: Hashable, *arguments: object, is_size: bool = True) -> Formula:
        return self._formula((function, *arguments), origins(arguments), is_size)

    def tamed(self, size: Size) -> Size:
        """Repeated products would otherwise grow without bound."""
        terms = _terms(size)
        if max(len(terms), *map(len, terms)) <= self._MAX_TERMS:
            return size
        return self.of("long", size, is_size=is_at_least(size, 0))

    def quotient(self, dividend: Size, divisor: Size) -> Size:
        """Rounded down, for operands that are not negative."""
        if isinstance(dividend, int) and isinstance(divisor, int) and divisor:
            return dividend // divisor
        exact = exact_quotient(dividend, divisor)
        return self.of("quotient", dividend, divisor) if exact is None else exact

    def joined(self, sizes: Iterable[Size]) -> Size:
        """What several symbolic sizes broadcast to."""
        parts = frozenset().union(*(self._joined.get(size, [size]) for size in sizes))
        if len(parts) == 1:
            return next(iter(parts))
        result = self._formula(("joined", parts), origins(parts), True)
        self._joined[result] = parts
        return result
