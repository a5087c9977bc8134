"""The rules that read a calibration cache."""

from collections.abc import Mapping
from functools import partial

from onnxdoc.kit import (
    Context,
    Example,
    Findings,
    Fix,
    Index,
    Rule,
    Severity,
    Value,
    count,
    inputs,
    int8,
    is_float,
    listing,
    quantize,
)

from .keep_fp32 import kept_by_request

_SOURCE = "trtexec's sampleEngines.cpp; NVIDIA's guide to explicit quantization"
_CNN = """
    cnn (float[1,32,8,8] x) => (y) <float[32,32,1,1] w1, float[32,32,3,3] w2> {
        first = Conv(x, w1)
        active = Relu(first)
        y = Conv(active, w2)
    }"""


_CACHE = {
    "precision": "int8",
    "calibration_cache": {"x": 0.03, "first": 0.2, "active": 0.2, "y": 2.0},
}


class Int8Conversion(Rule):
    """INT8 is asked for, and the graph has no Q/DQ nodes.

    TensorRT 11 and TensorRT-RTX have neither `--int8` nor calibrators. `fix` measures the scales
    on the data of `--calibrate`, or takes those of `--calibration-cache`, and writes them into the
    graph as symmetric Q/DQ nodes, with a scale for each output channel of the weights.
    """

    id = "int8-conversion"
    source = _SOURCE
    serves = ("calibration_cache", "calibrate", "int8")

    def check_model(self, model: Index, context: Context) -> Findings:
        target, scales = context.target, context.requests.get("calibration_cache")
        if context.precision != "int8" or model.nodes_of("QuantizeLinear", "DequantizeLinear"):
            return
        if "calibrate" in context.requests:
            fix = Fix.in_precision("int8", "quantize with scales that are measured on the data")
            yield self.note((), "INT8 has no scales yet.", "Measure them on typical inputs.", fix)
            return
        if scales is None:
            if any(int8.sites(model)):
                yield self.finding(
                    Severity.WARNING if target.strongly_typed else Severity.NOTE,
                    (),
                    "The graph has no Q/DQ nodes, so INT8 has no scales.",
                    "Give 'onnxdoc fix' typical inputs with --calibrate, or a --calibration-cache.",
                    "scales come from data",
                )
            return
        kept = kept_by_request(model, context)
        usable = [s for s in int8.sites(model) if not s.lacking(scales) and s.node not in kept]
        layers = {site.node for site in usable if site.is_layer}
        if layers and not is_foreign_cache(model, scales):
            fix = Fix.lossy(
                f"quantize {count(len(layers), 'layer')} with the scales of the cache",
                partial(quantize, int8.in_use(usable, layers), scales),
                flag="--precision int8 --calibration-cache",
                requested=True,
            )
            yield self.finding(
                Severity.WARNING if target.strongly_typed else Severity.NOTE,
                (),
                f"{target.title} cannot read a calibration cache."
                if target.strongly_typed
                else "The INT8 scales are in a cache, which TensorRT 11 cannot read.",
                "Write the scales into the graph as Q/DQ nodes.",
                "this build takes the cache itself, with --calib"
                if int8.needs_cache(context.target, context.requests)
                else fix,
                layers=len(layers),
            )

    def unmet(self, model: Index, context: Context) -> str | None:
        scales = context.requests.get("calibration_cache")
        is_quantized = bool(model.nodes_of("QuantizeLinear", "DequantizeLinear"))
        if "calibrate" in context.requests:  # a failed calibration is an error of its own
            is_idle = is_quantized and self.id not in context.applied
            return "the model is quantized already; calibrate the float one" if is_idle else None
        if is_quantized:
            return None
        if not scales:
            return (
                "INT8 needs scales; give typical inputs with --calibrate, or a --calibration-cache"
            )
        if is_foreign_cache(model, scales) or int8.needs_cache(context.target, context.requests):
            return None
        return "no layer could be quantized with the scales of the cache"

    flagged = (
        Example(_CNN, options={**_CACHE, "allow_lossy": True}),
        Example(_CNN, options={"precision": "int8"}),
    )
    near_misses = (Example(_CNN),)


class Int8MissingScale(Rule):
    """The calibration cache has no scale for a tensor.

    A layer whose input lacks one falls back to float. For constants and shape tensors, which make
    up most of TensorRT's "Missing scale and zero-point" warnings, it does no harm.
    """

    id = "int8-missing-scale"
    source = _SOURCE
    serves = ("calibration_cache",)

    def check_model(self, model: Index, context: Context) -> Findings:
        scales = context.requests.get("calibration_cache")
        if scales is None or is_foreign_cache(model, scales):
            return
        needed: set[Value] = set()
        for site in int8.sites(model):
            if lacking := site.lacking(scales):
                needed.update(lacking)
                faults = listing(_lack(value.name, scales) for value in lacking)
                yield self.warning(
                    [site.node, *lacking],
                    f"{site.node.op} falls back to float: the cache has {faults}.",
                    "Calibrate again, on this model.",
                    "scales come from data",
                )
        if model.nodes_of("QuantizeLinear"):
            return
        computed = [value for value in model.values() if value.producer or value.is_input]
        others = [value for value in computed if value.name not in scales and value not in needed]
        fixed = inputs.independent_of_data(model)
        harmless = dict.fromkeys(v for v in others if v.producer in fixed or not is_float(v.dtype))
        if harmless:
            yield self.note(
                list(harmless),
                "The cache has no scale for "
                f"{count(len(harmless), 'constant, shape or index', 'constants, shapes or indices')}.",
                "That is harmless: they never run in INT8.",
                "nothing is wrong",
            )
        if rest := [value for value in others if value not in harmless]:
            yield self.note(
                rest,
                f"The cache has no scale for {count(len(rest), 'tensor')} that no INT8 layer needs.",
                "With --calib, the layers around them run in float unless TensorRT fuses them away.",
                "Q/DQ nodes do not need these scales",
            )

    flagged = (Example(_CNN.replace("active", "renamed"), options=_CACHE),)
    near_misses = (Example(_CNN, options=_CACHE),)


def _lack(name: str, scales: Mapping[str, float]) -> str:
    if name not in scales:
        return f"no scale for {name!r}"
    return f"{'an infinite scale' if scales[name] else 'a scale of zero'} for {name!r}"


class Int8ForeignCache(Rule):
    """The calibration cache was made for another model.

    A cache names its tensors, and each export names them anew. TensorRT then runs the layers in
    float or, where a name happens to match, with another tensor's range.
    """

    id = "int8-foreign-cache"
    source = _SOURCE
    serves = ("calibration_cache",)

    def check_model(self, model: Index, context: Context) -> Findings:
        scales = context.requests.get("calibration_cache")
        if scales is not None and has_strange_names(model, scales):
            names = {value.name for value in model.values()}
            unknown = [name for name in scales if name not in names]
            is_sure = is_foreign_cache(model, scales)
            yield self.finding(
                Severity.ERROR if is_sure else Severity.WARNING,
                (),
                f"The calibration cache {'is' if is_sure else 'may be'} for another model: {len(unknown)} of its "
                f"{count(len(scales), 'tensor')} are not in this one, such as '{unknown[0]}'.",
                "Use the model that was calibrated, or calibrate this one.",
                "scales come from data",
                unknown=len(unknown),
            )

    flagged = (
        Example(
            "other (float[1,32,8,8] image) => (scores) <float[32,32,1,1] w> "
            "{ scores = Conv(image, w) }",
            "trt-10.3",
            options=_CACHE,
        ),
    )
    near_misses = (Example(_CNN, options=_CACHE),)


def has_strange_names(model: Index, scales: Mapping[str, float]) -> bool:
    """Whether most of the cache's names are not the model's."""
    names = {value.name for value in model.values()}
    named = [name for name in scales if not name.startswith(("(Unnamed Layer", "ONNXTRT_"))]
    is_quantized = bool(model.nodes_of("QuantizeLinear"))
    return 2 * sum(name in names for name in named) <= len(named) and not is_quantized


def is_foreign_cache(model: Index, scales: Mapping[str, float]) -> bool:
    """Whether, besides, most layers find no scale."""
    found = [not site.lacking(scales) for site in int8.sites(model)]
    return has_strange_names(model, scales) and 2 * sum(found) <= len(found)
