"""How the sizes of a model's inputs follow from each other, as a mask's does from the cache's."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from onnxdoc.graph.index import GraphIndex, Node, Value
from onnxdoc.graph.operators import is_data_slot

_TERM = re.compile(r"(?:([0-9]{1,9})\*)?([A-Za-z_][\w.]*)(?:\*([0-9]{1,9}))?|([0-9]{1,9})")
# For each attention operator, the slot of the cache's keys and that of the new tokens.
_CACHE_SLOTS = {"Attention": (4, 0), "GroupQueryAttention": (3, 0), "MultiHeadAttention": (6, 0)}


@dataclass(frozen=True)
class Relation:
    """The size of `axis` is a sum of other input axes, each times a factor, and a constant."""

    axis: str
    terms: Mapping[str, int]
    constant: int = 0

    def size(self, sizes: Mapping[str, int]) -> int:
        return sum(sizes[name] * factor for name, factor in self.terms.items()) + self.constant

    def text(self, sizes: Mapping[str, object] = {}) -> str:
        """In names, or in these sizes."""
        words = [f"{f'{n} * ' * (n != 1)}{sizes.get(name, name)}" for name, n in self.terms.items()]
        return " + ".join([*words, *[str(self.constant)] * bool(self.constant)]).replace(
            "+ -", "- "
        )


class Cache(NamedTuple):
    """The axis of a key-value cache, and that of the tokens which each run adds to it."""

    past: str
    new: str | int


@dataclass(frozen=True)
class Relations:
    sums: Sequence[Relation] = ()
    cache: Cache | None = None

    def settled(self, given: Mapping[str, int], guessed: Mapping[str, int] = {}) -> dict[str, int]:
        """All sizes. One that follows from the others is worked out, unless it is given."""
        sizes = {**guessed, **given}
        for each in self.sums:
            free = [
                name for name, factor in each.terms.items() if name not in given and factor == 1
            ]
            if each.axis not in given and each.terms.keys() <= sizes.keys():
                sizes[each.axis] = max(each.size(sizes), 0)
            elif each.axis in given and free and each.terms.keys() - {free[0]} <= sizes.keys():
                sizes[free[0]] = max(given[each.axis] - each.size({**sizes, free[0]: 0}), 0)
        return sizes


def find_relations(index: GraphIndex) -> Relations:
    axes = {dim for value in index.inputs for dim in value.shape or () if isinstance(dim, str)}
    if len(axes) < 2:
        return Relations()
    sums = {name: found for name in sorted(axes) if (found := _parsed(name, axes))}
    cache = _cache(index, axes - sums.keys())
    if cache:
        terms = {cache.past: 1} | ({cache.new: 1} if isinstance(cache.new, str) else {})
        for name in _totals(index, cache):
            # Older exporters write 'past + 1' whatever the number of new tokens, so the graph wins.
            sums[name] = Relation(name, terms, cache.new if isinstance(cache.new, int) else 0)
    return Relations(list(sums.values()), cache)


def _parsed(name: str, axes: set[str]) -> Relation | None:
    """A name such as 'past + 2*new - 1', whose terms are all axes of the inputs."""
    terms, constant = Counter[str](), 0
    for word in filter(None, name.replace(" ", "").replace("-", "+-").split("+")):
        match, sign = _TERM.fullmatch(word.removeprefix("-")), -1 if word[0] == "-" else 1
        if not match or (match[2] and (match[2] not in axes or match[2] == name)):
            return None
        if match[2]:
            terms[match[2]] += sign * int(match[1] or 1) * int(match[3] or 1)
        else:
            constant += sign * int(match[4])
    return Relation(str(name), dict(terms), constant) if terms else None


def _joins(start: Value) -> Iterator[tuple[Node, int]]:
    """The uses of an input, also after it is cast or split into keys and values."""
    pending = [(start, 0)]
    while pending:
        value, depth = pending.pop()
        for node, slot in value.uses:
            yield node, slot
            passes = node.op == "Cast" or (is_data_slot(node.op, slot) and node.op != "Concat")
            if passes and depth < 3:
                pending += [(each, depth + 1) for each in node.results]


def _cache(index: GraphIndex, axes: set[str]) -> Cache | None:
    """An input of rank 3 or more that something computed is appended to, along an axis of its own."""
    for value in (each for each in index.inputs if (each.rank or 0) > 2):
        for node, slot in _joins(value):
            slots = _CACHE_SLOTS.get(node.proto.op_type)
            if node.op == "Concat" and len(node.inputs) == 2 and not slot:
                old, new = (_size(node.input(at), node.attr("axis")) for at in (0, 1))
                is_kept = node.input(1).producer and _is_returned(node.output)
            elif slots and slot == slots[0]:
                old, new = _size(node.input(slot), -2), _size(node.input(), -2)
                is_kept = len(node.results) > 1 and _size(node.results[1], -2) != old
            else:
                continue
            new = _followed(new, axes) if isinstance(new, str) and new not in axes else new
            if is_kept and isinstance(old, str) and old in axes and new and new != old:
                return Cache(str(old), new if isinstance(new, int) else str(new))
    return None


def _is_returned(value: Value) -> bool:
    return value.is_output or any(v.is_output for node, _ in _joins(value) for v in node.results)


def _size(value: Value, axis: int) -> int | str | None:
    return (value.shape or (None,) * 8)[axis]


def _followed(size: str, axes: set[str]) -> str | None:
    """The one input axis, other than the batch, that a computed size follows."""
    found = [name for name in axes if name in getattr(size, "origins", ()) and "batch" not in name]
    return found[0] if len(found) == 1 else None


def _totals(index: GraphIndex, cache: Cache) -> Iterator[str]:
    """The last axis of a mask, if no other kind of input has it, and what the cache is returned as."""
    returned = {
        declared
        for value in index.outputs
        for declared, found in zip(value.declared_shape or (), value.shape or (), strict=False)
        if cache.past in getattr(found, "origins", ())
    }
    others = {dim for value in index.inputs if not is_mask(value) for dim in value.shape or ()}
    for value in index.inputs:
        last = value.shape[-1] if value.shape else None
        is_own = is_mask(value) and last not in others and "enc" not in value.name
        if isinstance(last, str) and last not in cache and (is_own or last in returned):
            yield str(last)


def is_mask(value: Value) -> bool:
    return "mask" in value.name.lower() or (value.dtype == bool and (value.rank or 0) > 1)
