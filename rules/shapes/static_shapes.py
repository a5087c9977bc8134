from functools import partial

from onnxdoc.kit import (
    Adapter,
    CannotFixError,
    Context,
    Example,
    Findings,
    Fix,
    Index,
    Patch,
    Propagation,
    Rule,
    ShapeConflictError,
    Value,
    dims_text,
    fits,
    inputs,
    listing,
)


class StaticShapes(Rule):
    """`--static-shapes` fixes every dynamic input at the size that `--shapes` gives.

    A static model needs no profile, and DLA accepts no other kind.
    """

    id = "static-shapes"
    source = "NVIDIA's DLA layer restrictions"
    serves = ("static_shapes",)

    def check_model(self, model: Index, context: Context) -> Findings:
        dynamic = inputs.dynamic_inputs(model) if "static_shapes" in context.requests else []
        if not dynamic:
            return
        ranges = inputs.given_sizes(model, context.profile)
        single = {symbol: low for symbol, (low, _, high) in ranges.items() if low == high}
        sizes = inputs.required_sizes(model) | single
        shapes = {}
        for value in dynamic:
            given = context.profile.get(value.name)
            dims = [
                dim if isinstance(dim, int) else sizes.get(str(dim)) for dim in value.shape or ()
            ]
            if None not in dims:
                own = given and given.min == given.max and fits(value.shape, given.opt)
                shapes[value] = given.opt if given and own else tuple(dim or 0 for dim in dims)
        if unsized := [value for value in dynamic if value not in shapes]:
            yield self.error(
                unsized,
                f"--static-shapes needs one size for {listing(repr(v.name) for v in unsized)}.",
                "Give it with --shapes.",
                "only you know the sizes",
            )
            return
        described = listing(
            f"'{value.name}' at {dims_text(dims)}" for value, dims in shapes.items()
        )
        yield self.note(
            dynamic,
            f"The model has dynamic inputs: {listing(repr(value.name) for value in dynamic)}.",
            "Check that the model runs at the given sizes.",
            Fix.interface(
                f"fix {described}",
                partial(_freeze, model, shapes),
                flag="--static-shapes",
                requested=True,
            ),
        )

    flagged = (
        Example(
            "image (float[N,3,H,W] x) => (float[N,4,?,?] y) <float[4,3,3,3] w> { y = Conv(x, w) }",
            options={"static_shapes": True, "shapes": "x:2x3x8x6"},
        ),
    )
    near_misses = (Example(flagged[0].text),)


def _freeze(model: Index, shapes: dict[Value, tuple[int, ...]], patch: Patch) -> None:
    propagation = Propagation(model, {value.name: sizes for value, sizes in shapes.items()})
    for node in model.graph.nodes:
        try:
            propagation.step(node)
        except ShapeConflictError as error:
            raise CannotFixError(f"'{node.label}' cannot take those sizes ({error})") from error
    for value in model.graph.values.values():
        sizes = propagation.shape(value)
        if value.declared and sizes is not None and fits(value.declared_shape, sizes):
            patch.redeclare(value, shape=sizes)
    patch.adapt(Adapter())
