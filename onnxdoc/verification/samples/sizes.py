"""Sizes to try for dynamic dimensions, most telling first."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from onnxdoc.analysis.relations import Relations
from onnxdoc.graph.profile import Sizes
from onnxdoc.protos import Array, Shape

_PRIMES = (5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41, 43, 47, 53, 59, 61, 67, 71, 73, 79, 83)
# Sizes that models with a hidden fixed size, or a large stride, tend to want.
_LAST_RESORTS = (64, 224, 256, 512, 128, 320, 640, 576, 1024, 16000, 8, 2, 1)
_LARGE_SAMPLE = 1 << 22


@dataclass(frozen=True)
class SizePlanner:
    shapes: Mapping[str, Shape]
    """Every dynamic dimension is a symbol."""
    batch_symbols: frozenset[str] = frozenset()
    required: Mapping[str, int] = field(default_factory=dict)
    ranges: Mapping[str, tuple[int, int, int]] = field(default_factory=dict)
    relations: Relations = field(default_factory=Relations)

    def agreeing_with(self, arrays: Mapping[str, Array]) -> "SizePlanner":
        """Hold the dimensions that these inputs already settle."""
        axes = (zip(self.shapes.get(name, ()), x.shape, strict=False) for name, x in arrays.items())
        settled = {dim: size for pairs in axes for dim, size in pairs if isinstance(dim, str)}
        return replace(self, required={**self.required, **settled})

    def from_profile(self) -> Iterator[dict[str, Sizes]]:
        """The optimum, then the minimum."""
        for corner in (1, 0) if self.ranges else ():
            chosen = {symbol: sizes[corner] for symbol, sizes in self.ranges.items()}
            plan = self._plan(self._usual(2), chosen)
            if any(math.prod(sizes) > _LARGE_SAMPLE for sizes in plan.values()):
                chosen |= {s: self.ranges[s][0] for s in self.batch_symbols & self.ranges.keys()}
                plan = self._plan(self._usual(1), chosen)
            yield plan

    def _usual(self, batch: int) -> dict[str, int]:
        return self._distinct(batch, None if self.relations.cache else 32, tied=False)

    def phases(self) -> Iterator[dict[str, Sizes]]:
        """For a decoder: a prompt with an empty past, one step of decoding, and several tokens on a past."""
        if cache := self.relations.cache:
            for batch, new, past in ((2, 5, 0), (3, 1, 6), (1, 3, 4)):
                lengths = {cache.past: past} | (
                    {cache.new: new} if isinstance(cache.new, str) else {}
                )
                yield self._plan(
                    self._usual(batch) | dict.fromkeys(self.batch_symbols, batch) | lengths
                )

    def made_up(self) -> Iterator[dict[str, Sizes]]:
        yield from self.phases()
        for tied in (False, True):
            for batch, step in ((2, 32), (3, None), (1, 64), (1, None)):
                yield self._plan(self._distinct(batch, step, tied))

    def last_resorts(self) -> Iterator[dict[str, Sizes]]:
        if self.relations.cache:  # its memory grows with the square of a length
            return
        for size in _LAST_RESORTS:
            for batch in (2, 1):
                yield self._plan(
                    {
                        symbol: batch if symbol in self.batch_symbols else size
                        for symbol in self._places()
                    }
                )

        # A waveform with a recurrent state, whose batch is on no first axis.
        for size in _LAST_RESORTS:
            places = self._places().items()
            yield self._plan({s: size if 0 < axis == rank - 1 else 2 for s, (axis, rank) in places})

    def _places(self) -> dict[str, tuple[int, int]]:
        """The axis and the rank at which each symbol first appears."""
        places: dict[str, tuple[int, int]] = {}
        for shape in self.shapes.values():
            for axis, dim in enumerate(shape):
                if isinstance(dim, str):
                    places.setdefault(dim, (axis, len(shape)))
        return places

    def _distinct(self, batch: int, step: int | None, tied: bool) -> dict[str, int]:
        """No two axes alike, except that `tied` gives one size to each axis number."""
        used = {dim for shape in self.shapes.values() for dim in shape if isinstance(dim, int)}
        used.update(self.required.values())
        while batch > 1 and batch in used:
            batch += 2
        used.add(batch)
        by_key: dict[object, int] = {}
        sizes = {}
        for symbol, (axis, rank) in self._places().items():
            key = axis if tied else symbol
            if symbol in self.batch_symbols:
                sizes[symbol] = batch
                continue
            if key not in by_key:
                if step:
                    unit = step if rank == 4 else step // (2 if rank > 4 else 4)
                    options: Sizes = tuple(range(2 * unit, 10 * unit, unit))
                else:
                    options = _PRIMES[9:] if rank == 4 else _PRIMES
                by_key[key] = next((size for size in options if size not in used), options[0])
                used.add(by_key[key])
            sizes[symbol] = by_key[key]
        return sizes

    def _plan(self, guessed: Mapping[str, int], given: Mapping[str, int] = {}) -> dict[str, Sizes]:
        sizes = self.relations.settled({**given, **self.required}, guessed)
        return {
            name: tuple(dim if isinstance(dim, int) else sizes[str(dim)] for dim in shape)
            for name, shape in self.shapes.items()
        }
