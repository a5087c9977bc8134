import math
from functools import partial

from onnxdoc.kit import (
    Context,
    Example,
    Findings,
    Fix,
    FixKind,
    Index,
    Node,
    Propagation,
    Rule,
    count,
    inputs,
    int8,
    listing,
    static,
)

_MULTIPLES = {"fp32": 4, "fp16": 8, "bf16": 8, "int8": 32}  # FP32 runs on Tensor Cores as TF32


class TensorCoreAlignment(Rule):
    """Channels or matrix sizes miss the multiple that Tensor Cores want.

    NVIDIA suggests multiples of 4 for TF32, 8 for FP16 and 32 for INT8: for the channels of a
    convolution, and for K and N of a matrix product. TensorRT pads such tensors itself, so the gain
    from `--align-channels`, which pads the weights with zeros, may be nil; none has been measured.
    The rule speaks only with `--precision fp16`, `--precision int8` or that flag.
    """

    id = "tensor-core-alignment"
    source = "NVIDIA's TensorRT documentation, 'Optimizing for Tensor Cores'"
    serves = ("align_channels",)

    def check_model(self, model: Index, context: Context) -> Findings:
        if context.precision == "fp32" and "align_channels" not in context.requests:
            return
        multiple, layers = _MULTIPLES[context.precision], model.nodes_of(*int8.LAYERS)
        profile = inputs.completed_profile(model, context.profile)
        shapes = model.propagated({name: sizes.opt for name, sizes in profile.items()})
        misses = {layer: [size for size in _sizes(layer) if size % multiple] for layer in layers}
        odd = {layer: sizes for layer, sizes in misses.items() if sizes}
        if not odd:
            return
        work = {layer: _products(layer, shapes) for layer in layers}
        known = [each for each in work.values() if each is not None]
        is_known = len(known) == len(work) and any(known)
        share = sum(work[layer] or 0 for layer in odd) / sum(known) if is_known else None
        portion = "an unknown share" if share is None else f"{share:.1%}"
        from ._channel_padding import pad_runs, paddable_runs

        runs = list(paddable_runs(model, multiple))
        found = sorted({size for sizes in odd.values() for size in sizes})
        yield self.note(
            list(odd),
            f"Sizes that are no multiple of {multiple} ({listing(found)}) affect "
            f"{count(len(odd), 'layer')}, with {portion} of the multiplications.",
            f"Where you design the model, choose multiples of {multiple}.",
            Fix(
                FixKind.EXACT,
                f"pad {count(len(runs), 'run')} of inner channels to a multiple of {multiple}",
                partial(pad_runs, model, runs, multiple),
                "the weights grow, and no speed-up has been measured",
                "--align-channels",
                "align_channels" in context.requests,
            )
            if runs
            else "these sizes reach an input, an output or a node that would notice padding",
            multiple=multiple,
            sizes=found,
            share=share,
        )

    flagged = (
        Example(
            """
            odd (float[1,8,6,6] x) => (y) <float[10,8,3,3] w1, float[10] b1, float[8,10,1,1] w2> {
                wide = Conv(x, w1, b1)
                gated = Sigmoid(wide)
                y = Conv(gated, w2)
            }""",
            options={"align_channels": True},
        ),
    )
    near_misses = (Example(flagged[0].text.replace("10", "12"), options={"align_channels": True}),)


def _sizes(layer: Node) -> list[int]:
    """A depthwise convolution is no matrix product, and a size that varies is the profile's."""
    weights = layer.optional_input(1)
    shape = (weights.shape if weights else None) or ()
    if not layer.op.startswith("Conv"):
        return [size for size in shape[-2:] if isinstance(size, int)]
    sizes, group = static(shape[:2]), layer.attr("group", 1)
    return [sizes[0] // group, sizes[1]] if sizes and not (group > 1 and sizes[1] == 1) else []


def _products(layer: Node, shapes: Propagation) -> int | None:
    source, weights, result = (
        shapes.shape(v) for v in (layer.input(), layer.input(1), layer.output)
    )
    if source is None or weights is None or result is None:
        return None
    if layer.op.startswith("Conv"):
        return math.prod(result if layer.op == "Conv" else source) * math.prod(weights[1:])
    return math.prod(result) * source[0 if layer.attr("transA") else -1]
