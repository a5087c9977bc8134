"""Optimization profiles, in trtexec's syntax."""

import re
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import NamedTuple, TypeAlias

from onnxdoc.errors import InputError

Sizes: TypeAlias = tuple[int, ...]
ShapesArg: TypeAlias = str | Mapping[str, Sequence[int]] | None

_SIZES = re.compile(r"[0-9]{1,18}(x[0-9]{1,18})*")


class Range(NamedTuple):
    min: Sizes
    opt: Sizes
    max: Sizes

    def holds(self, sizes: Sizes) -> bool:
        return len(self.min) == len(sizes) == len(self.max) and all(
            low <= size <= high for low, size, high in zip(self.min, sizes, self.max, strict=True)
        )


Profile: TypeAlias = dict[str, Range]


def parse_shapes(spec: ShapesArg) -> dict[str, Sizes]:
    """Read 'a:1x3x8x8,b:0:1x10', or a mapping from input names to sizes."""
    if spec is None:
        return {}
    if not isinstance(spec, str):
        return _from_mapping(spec)
    shapes: dict[str, Sizes] = {}
    for entry in map(str.strip, spec.split(",")):
        name, _, sizes = entry.rpartition(":")
        if len(name) > 1 and name[0] == name[-1] == "'":
            name = name[1:-1]
        if not name or not (sizes == "scalar" or _SIZES.fullmatch(sizes)):
            raise InputError(f"'{entry}' is not a shape; write NAME:1x3x224x224.")
        if name in shapes:
            raise InputError(f"The shapes name the input '{name}' twice.")
        shapes[name] = () if sizes == "scalar" else tuple(map(int, sizes.split("x")))
    return shapes


def _from_mapping(spec: object) -> dict[str, Sizes]:
    try:
        shapes = {str(name): tuple(sizes) for name, sizes in spec.items()}  # type: ignore[attr-defined]
    except (AttributeError, TypeError) as error:
        raise InputError("Shapes must be text, or a mapping from names to sizes.") from error
    for name, sizes in shapes.items():
        if not all(isinstance(size, Integral) and int(size) >= 0 for size in sizes):
            raise InputError(f"The shape of '{name}' must be whole numbers, none negative.")
    return {name: tuple(map(int, sizes)) for name, sizes in shapes.items()}


def make_profile(
    shapes: ShapesArg = None,
    min_shapes: ShapesArg = None,
    opt_shapes: ShapesArg = None,
    max_shapes: ShapesArg = None,
) -> Profile:
    """Merge the four options. A corner that is left out takes its nearest neighbour's sizes."""
    plain, low, best, high = map(parse_shapes, (shapes, min_shapes, opt_shapes, max_shapes))
    profile = {}
    for name in {**plain, **low, **best, **high}:
        opt = next(source[name] for source in (best, plain, high, low) if name in source)
        profile[name] = Range(low.get(name, opt), opt, high.get(name, opt))
    return profile


def spanning(shapes: Sequence[Sizes]) -> Range:
    """The smallest range that holds these shapes, with the first as its optimum."""
    axes = list(zip(*shapes, strict=True))
    return Range(tuple(map(min, axes)), shapes[0], tuple(map(max, axes)))


def shapes_text(shapes: Mapping[str, Sizes]) -> str:
    return ",".join(
        f"{name}:{'x'.join(map(str, sizes)) or 'scalar'}" for name, sizes in shapes.items()
    )


def corners(profile: Profile) -> dict[str, dict[str, Sizes]]:
    """The profile as {'min': shapes, 'opt': shapes, 'max': shapes}."""
    return {
        corner: {name: sizes[position] for name, sizes in profile.items()}
        for position, corner in enumerate(Range._fields)
    }
