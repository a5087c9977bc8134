"""The profile as a person types it: shapes by input name or pattern, and sizes by axis name."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from numbers import Integral
from typing import TypeAlias

from onnxdoc.analysis.index import Index
from onnxdoc.analysis.inputs import Ranges, axis_ranges, given_sizes, required_sizes
from onnxdoc.errors import InputError
from onnxdoc.graph.profile import Profile, Range, Sizes, make_profile
from onnxdoc.text import listing, suggestion

DimsArg: TypeAlias = str | Mapping[str, int | str | Sequence[int]] | None
_SIZES = re.compile(r"[0-9]{1,18}((:[0-9]{1,18}){2})?")
_FREED_BATCH = "batch"


def parse_dims(spec: DimsArg) -> Ranges:
    """Read 'batch=1:4:8,past=0', or a mapping from axis names to one size or three."""
    if isinstance(spec, str):
        entries = [entry.rpartition("=")[::2] for entry in spec.split(",") if entry.strip()]
    elif isinstance(spec, Mapping | None):
        entries = [(str(name), _as_text(sizes)) for name, sizes in (spec or {}).items()]
    else:
        raise InputError("The dims must be text, or a mapping from axis names to sizes.")
    dims: Ranges = {}
    for name, text in ((name.strip(), "".join(text.split())) for name, text in entries):
        if not name or not _SIZES.fullmatch(text):
            raise InputError(
                f"'{name}{'=' * bool(name)}{text}' is not a size; write NAME=N or NAME=MIN:OPT:MAX."
            )
        if name in dims:
            raise InputError(f"The dims name the axis '{name}' twice.")
        low, best, high = (*map(int, text.split(":")),) * (1 if ":" in text else 3)
        if not low <= best <= high:
            raise InputError(f"The sizes of '{name}' must satisfy MIN <= OPT <= MAX.")
        dims[name] = low, best, high
    return dims


def _as_text(sizes: object) -> str:
    is_list = isinstance(sizes, Sequence) and all(isinstance(each, Integral) for each in sizes)
    return ":".join(map(str, sizes)) if is_list and isinstance(sizes, Sequence) else str(sizes)


@dataclass(frozen=True)
class TypedProfile:
    """The four shape options, in the order of `make_profile`, and the dims."""

    shapes: Sequence[Mapping[str, Sizes]]
    dims: Ranges = field(default_factory=dict)

    def resolved(
        self, index: Index, frees_batch: bool, is_shared: bool = False
    ) -> tuple[Profile, set[str]]:
        """The profile, and the axes in it whose sizes are guesses.

        What is shared by many models is passed over where it names something that this one lacks.
        """
        names = [value.name for value in index.inputs]
        profile = make_profile(*(_expanded(each, names) for each in self.shapes))
        profile = {name: sizes for name, sizes in profile.items() if name in names or not is_shared}
        if not self.dims:
            return profile, set()
        shapes = {value.name: list(value.shape or ()) for value in index.inputs}
        axes = [dim for shape in shapes.values() for dim in shape if isinstance(dim, str)]
        if frees_batch and _FREED_BATCH not in axes:
            for shape in (each for each in shapes.values() if len(each) > 1):
                shape[0] = _FREED_BATCH if isinstance(shape[0], int) else shape[0]
            axes.append(_FREED_BATCH)
        spellings = {"".join(axis.split()): str(axis) for axis in axes}
        dims = {
            spellings.get("".join(name.split()), name): sizes for name, sizes in self.dims.items()
        }
        for name in () if is_shared else (each for each in dims if each not in axes):
            known = listing(map(repr, dict.fromkeys(map(str, axes))), limit=8) or "none"
            raise InputError(
                f"No input has the dynamic axis '{name}'{suggestion(name, axes)}; the model has {known}."
            )
        given = given_sizes(index, profile) | dims
        ranges = axis_ranges(index, given)
        known_axes = index.relations.settled(
            dict.fromkeys([*given, *required_sizes(index)], 1)
        ).keys()
        guessed = set()
        for name, shape in shapes.items():
            free = {dim for dim in shape if isinstance(dim, str)}
            if name not in profile and free and (free & dims.keys() or free <= known_axes):
                sizes = [ranges[dim] if isinstance(dim, str) else (dim,) * 3 for dim in shape]
                profile[name] = Range(*zip(*sizes, strict=True))
                guessed |= free - known_axes
        return profile, guessed


def _expanded(shapes: Mapping[str, Sizes], names: Sequence[str]) -> dict[str, Sizes]:
    """An input's own name wins over a pattern, and a later pattern over an earlier one."""
    expanded: dict[str, Sizes] = {}
    for pattern, sizes in shapes.items():
        matches = [] if pattern in names else [name for name in names if fnmatchcase(name, pattern)]
        expanded |= (
            {name: sizes for name in matches if name not in shapes} if matches else {pattern: sizes}
        )
    return expanded
