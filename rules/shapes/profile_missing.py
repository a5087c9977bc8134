from onnxdoc.kit import (
    Context,
    Example,
    Findings,
    Index,
    Rule,
    corners,
    dims_text,
    inputs,
    listing,
    shell_command,
)


class ProfileMissing(Rule):
    """An input is dynamic, and no sizes were given for it.

    trtexec and Polygraphy then set each dynamic size to 1, with only a warning. onnxdoc builds
    with the suggested profile instead, which is a guess: give the sizes that you will use.
    """

    id = "profile-missing"
    source = "NVIDIA/TensorRT, samples/common/sampleEngines.cpp"

    def check_model(self, model: Index, context: Context) -> Findings:
        missing = [
            value
            for value in inputs.dynamic_inputs(model)
            if value.name not in context.profile
            or not context.guessed_axes.isdisjoint(value.shape or ())
        ]
        if not missing:
            return
        completed = inputs.completed_profile(model, context.profile)
        suggested = {v.name: completed[v.name] for v in inputs.dynamic_inputs(model)}
        described = listing(f"'{v.name}' ({dims_text(v.declared_shape)})" for v in missing)
        flags = shell_command(inputs.profile_flags(model, suggested))
        given = inputs.given_sizes(model, context.profile).keys() - context.guessed_axes
        free = {str(dim) for v in missing for dim in v.shape or () if isinstance(dim, str)}
        free -= given | {each.axis for each in model.relations.sums}
        axes = listing(map(repr, sorted(free)))
        yield self.note(
            missing,
            f"No sizes were given for {axes}."
            if context.guessed_axes and axes
            else f"No profile was given for the dynamic {described}.",
            f"Give the sizes that you will use, for example {flags}",
            "only you know the sizes",
            suggested=corners(suggested),
        )

    flagged = (Example("any_size (float[N,3,H,W] x) => (float[N,3,H,W] y) { y = Relu(x) }"),)
    near_misses = (Example(flagged[0].text, options={"shapes": "x:1x3x8x8"}),)
