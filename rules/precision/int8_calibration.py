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
    Versions,
    count,
    inputs,
    is_float,
    listing,
)

from ._placement import LAYERS, has_strange_names, is_foreign_cache, sites
from ._qdq import quantize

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

    TensorRT 11 and TensorRT-RTX have neither `--int8` nor calibrators. With `--calibration-cache`,
    `fix` writes the cache's scales into the graph as symmetric Q/DQ nodes, with a scale for each
    output channel of the weights, so a calibrated model moves on without its data.
    """

    id = "int8-conversion"
    source = _SOURCE
    serves = ("calibration_cache", "int8")

    def check_model(self, model: Index, context: Context) -> Findings:
        target, scales = context.target, context.requests.get("calibration_cache")
        if context.precision != "int8" or model.nodes_of("QuantizeLinear", "DequantizeLinear"):
            return
        if scales is None:
            if any(sites(model)):
                yield self.finding(
                    Severity.WARNING if target.strongly_typed else Severity.NOTE,
                    (),
                    "The graph has no Q/DQ nodes, so INT8 has no scales.",
                    "Give TensorRT's cache with --calibration-cache, or quantize the model.",
                    "scales come from data",
                )
            return
        chosen = [site for site in sites(model) if not site.lacking(scales)]
        layers = sum(site.node.op in LAYERS for site in chosen)
        if layers and not is_foreign_cache(model, scales):
            fix = Fix.lossy(
                f"quantize {count(layers, 'layer')} with the scales of the cache",
                partial(quantize, chosen, scales),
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
                fix if target in Versions("8.0") else "Q/DQ nodes need TensorRT 8.0; use --calib",
                layers=layers,
            )

    def unmet(self, model: Index, context: Context) -> str | None:
        scales = context.requests.get("calibration_cache")
        if model.nodes_of("QuantizeLinear", "DequantizeLinear"):
            return None
        if not scales:
            return "INT8 needs scales; give them with --calibration-cache"
        if is_foreign_cache(model, scales):
            return None
        if context.target in Versions(before="8.0"):
            return "Q/DQ nodes need TensorRT 8.0; give the cache to trtexec with --calib"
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
        for site in sites(model):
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
