from functools import partial

from onnxdoc.kit import (
    Context,
    Example,
    Findings,
    Fix,
    Index,
    Range,
    Rule,
    Value,
    dims_text,
    fits,
    inputs,
    shell_command,
)

from ._batch import free_batch


class ProfileMismatch(Rule):
    """The profile contradicts the model, or itself.

    A profile can only choose sizes for dynamic axes. Asking for another batch size or channel
    count than the model's either fails the build or, in some tools, has no effect. An axis
    that follows from others, as a mask is as long as the past and the new tokens, must do so at
    each corner.
    """

    id = "profile-mismatch"
    source = "github.com/NVIDIA/TensorRT/issues/2043; real builds with TensorRT-RTX 1.7"

    def check_model(self, model: Index, context: Context) -> Findings:
        yield from self._broken_relations(model, context)
        for value in model.inputs:
            given = context.profile.get(value.name)
            if given is None or value.shape is None:
                continue
            asked = " to ".join(dict.fromkeys(map(dims_text, (given.min, given.max))))
            values = {"shape": value.declared_shape, **given._asdict()}
            if not inputs.is_shape_input(value) and not all(fits(value.shape, s) for s in given):
                advice, fix = _remedy(model, value, given)
                yield self.error(
                    value,
                    f"The profile asks for {asked}, but the input '{value.name}' is "
                    f"{dims_text(value.declared_shape)}.",
                    advice,
                    fix,
                    **values,
                )
            elif not given.holds(given.opt):
                yield self.error(
                    value,
                    f"The profile of '{value.name}' is out of order: min {dims_text(given.min)}, "
                    f"opt {dims_text(given.opt)}, max {dims_text(given.max)}.",
                    "Each size must satisfy min <= opt <= max.",
                    "the profile has to change",
                    **values,
                )

    def _broken_relations(self, model: Index, context: Context) -> Findings:
        ranges = inputs.given_sizes(model, context.profile)
        for relation in model.relations.sums if ranges else ():
            known = ranges.keys() >= {relation.axis, *relation.terms}
            for at, corner in ((1, "optimum"), (0, "minimum"), (2, "maximum")) if known else ():
                sizes = {name: each[at] for name, each in ranges.items()}
                if sizes[relation.axis] != relation.size(sizes):
                    values = [
                        value for value in model.inputs if relation.axis in (value.shape or ())
                    ]
                    flags = inputs.profile_flags(model, inputs.consistent(model, context.profile))
                    yield self.error(
                        values,
                        f"An axis of '{values[0].name}' must be {relation.text()}, but at the profile's "
                        f"{corner} {sizes[relation.axis]} is not {relation.text(sizes)}.",
                        f"Make it {relation.size(sizes)}, as in {shell_command(flags)}",
                        "the profile has to change",
                        axis=relation.axis,
                        expected=relation.size(sizes),
                    )
                    break

    flagged = (
        Example(
            "fixed_width (float[N,4] x) => (float[N,4] y) { y = Relu(x) }",
            options={"shapes": "x:2x5"},
        ),
        Example(
            "out_of_order (float[N,4] x) => (float[N,4] y) { y = Relu(x) }",
            options={"min_shapes": "x:4x4", "max_shapes": "x:2x4"},
        ),
        Example(
            "frozen_batch (float[1,4] x) => (float[1,4] y) { y = Relu(x) }",
            options={"min_shapes": "x:1x4", "max_shapes": "x:8x4", "allow_interface_change": True},
        ),
    )
    near_misses = (
        Example(
            "shape_input (float[N] x, int64[2] size) => (float[?,?] y) { y = Reshape(x, size) }",
            options={"shapes": "x:12,size:3x4"},
        ),
    )


def _remedy(model: Index, value: Value, given: Range) -> tuple[str, Fix | str]:
    shape, no_fix = value.shape or (), "the profile or the model's interface has to change"
    if any(len(sizes) != len(shape) for sizes in given):
        return f"Give {len(shape)} sizes, the batch included.", no_fix
    fixed = {axis: dim for axis, dim in enumerate(shape) if isinstance(dim, int)}
    wrong = {axis for sizes in given for axis, dim in fixed.items() if dim != sizes[axis]}
    if wrong == {0}:
        fix = Fix.interface(
            "free the batch size", partial(free_batch, model), flag="--dynamic-batch"
        )
        return "Free the batch size, or build for the model's own.", fix
    flags = ["--dynamic-batch"] if 0 in wrong else []
    if len(shape) > 3 and shape[-1] in (1, 3, 4) and given.opt[1] in (1, shape[-1]) and 1 in wrong:
        flags += ["--input-layout nchw", *["--input-channels 1"] * (given.opt[1] != shape[-1])]
    elif any(shape[axis] == 3 and given.opt[axis] == 1 for axis in wrong - {0}):
        flags.append("--input-channels 1")
    if flags:
        return f"To change the model instead, run 'onnxdoc fix {' '.join(flags)}'.", no_fix
    return "Match the fixed sizes, or export again with those axes dynamic.", no_fix
