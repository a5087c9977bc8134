from collections import defaultdict
from functools import partial

from onnxdoc.kit import (
    Context,
    Example,
    Findings,
    Fix,
    Index,
    Patch,
    Rule,
    Severity,
    Value,
    Versions,
    first_conflict,
    fits,
    inputs,
    is_placeholder,
    listing,
)

_Axis = tuple[Value, int]


class SharedDimensionName(Rule):
    """One dimension name on several input axes forces them to be equal.

    TensorRT takes equal names as equal sizes. Some exporters name every dynamic axis "?", so a
    48x192 image cannot be built. It is an error when the profile gives the axes different sizes,
    and a warning when the name is only a placeholder. The fix gives each axis its own name.
    """

    id = "shared-dimension-name"
    versions = Versions("8.5")
    source = "onnx-tensorrt, ModelImporter.cpp (setDimensionName); real builds with TensorRT-RTX"

    def check_model(self, model: Index, context: Context) -> Findings:
        by_name: dict[str, list[_Axis]] = defaultdict(list)
        for value in model.inputs:
            for axis, dim in enumerate(value.declared_shape or ()):
                if isinstance(dim, str):
                    by_name[dim].append((value, axis))
        for name, axes in by_name.items():
            ranges = {axis: sizes for axis in axes if (sizes := _range(axis, context))}
            differ = len(set(ranges.values())) > 1
            if len(axes) < 2 or not (differ or is_placeholder(name)):
                continue
            # Ranges that overlap still build, but the engine takes less than was asked for.
            refused = differ and (
                len({best for _, best, _ in ranges.values()}) > 1
                or max(low for low, _, _ in ranges.values()) > min(h for _, _, h in ranges.values())
            )
            fix: Fix | str = Fix.exact(
                "give each axis its own name", partial(_rename, model, name, axes, ranges)
            )
            if refused and not is_placeholder(name) and (clash := _clash(model, context)):
                fix = f"the sizes do have to agree, at '{clash}', so the profile is what is wrong"
            places = listing(f"axis {axis} of '{value.name}'" for value, axis in axes)
            asked = f", but the profile asks for {listing(map(_text, ranges.values()))}"
            yield self.finding(
                Severity.ERROR if refused else Severity.WARNING,
                list(dict.fromkeys(value for value, _ in axes)),
                f"The name '{name}' forces {places} to be equal{asked if differ else ''}.",
                "Give axes the same name only if they always have the same size.",
                fix,
                name=name,
                ranges=list(ranges.values()),
            )

    flagged = (
        Example(
            """
            text_line (float[N,3,"?","?"] x) => (float[N,4,"?","?"] y) <float[4,3,3,3] w> {
                y = Conv(x, w)
            }""",
            options={"shapes": "x:1x3x48x192"},
        ),
        Example(
            """
            source_and_target (float[1,length] a, float[1,length] b) => (float[1,?] y) {
                y = Concat<axis=1>(a, b)
            }""",
            options={"shapes": "a:1x5,b:1x9"},
        ),
    )
    near_misses = (
        Example(
            "one_batch (float[N,4] a, float[N,4] b) => (float[N,4] y) { y = Add(a, b) }",
            options={"shapes": "a:2x4,b:2x4"},
        ),
    )


def _range(axis: _Axis, context: Context) -> tuple[int, ...] | None:
    value, position = axis
    given = context.profile.get(value.name)
    if given is None or not all(fits(value.shape, sizes) for sizes in given):
        return None
    return tuple(sizes[position] for sizes in given)


def _text(sizes: tuple[int, ...]) -> str:
    return str(sizes[0]) if len(set(sizes)) == 1 else "/".join(map(str, sizes))


def _clash(model: Index, context: Context) -> str | None:
    profile = inputs.completed_profile(model, context.profile)
    node = first_conflict(model, {name: sizes.opt for name, sizes in profile.items()})
    return node.label if node else None


def _rename(
    model: Index, name: str, axes: list[_Axis], ranges: dict[_Axis, tuple[int, ...]], patch: Patch
) -> None:
    used = {dim for value in model.values() for dim in value.declared_shape or ()}
    names: dict[_Axis, str] = {}
    for value, axis in axes:
        # A real name stays on the axes that agree with its first use.
        agrees = ranges.get((value, axis)) in (None, next(iter(ranges.values()), None))
        new = f"{value.name}_dim{axis}"
        while new in used:
            new += "_"
        names[value, axis] = name if agrees and not is_placeholder(name) else new
    for value in model.values():
        shape = value.declared_shape or ()
        if name in shape:
            dims = [names.get((value, a)) if dim == name else dim for a, dim in enumerate(shape)]
            patch.redeclare(value, shape=dims)
