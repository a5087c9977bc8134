"""Decides how TensorRT is told to build a graph. The printed command and onnxdoc's own build share it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from onnxdoc import protos
from onnxdoc.analysis.index import Index
from onnxdoc.target.target import Target
from onnxdoc.target.versions import Versions

# A weakly typed builder refuses a layer of a type whose flag is off. The first version with each flag.
_TYPE_FLAGS = {"float16": ("fp16", "7.2"), "bfloat16": ("bf16", "9.0")}
_QUANTIZED_FLAGS = {"int8": ("int8", "7.2"), "uint8": ("int8", "7.2")}
_QUANTIZED_FLAGS |= {"float8_e4m3fn": ("fp8", "9.0"), "int4": ("int4", "10.0")}
_FORMATS = {"float16": "fp16", "float32": "fp32", "float64": "fp32"}


@dataclass(frozen=True)
class Flags:
    precisions: tuple[str, ...] = ()
    """Such as 'fp16' and 'int8'."""
    fp32_layers: tuple[str, ...] = ()
    fp32_outputs: tuple[str, ...] = ()
    """Those of the FP32 layers that make nothing but floats, so that their type may be set."""
    input_types: tuple[str, ...] = ()
    """One for each input, if trtexec would otherwise change any."""
    on_dla: bool = False
    calibration_cache: str | None = None
    """The file that `--int8` takes its scales from, if the graph has none."""


def flags_for(
    index: Index, target: Target, precision: str = "fp32", fp32_layers: Sequence[str] = ()
) -> Flags:
    """They follow the graph. Without Q/DQ nodes `--int8` is never set, as trtexec would invent ranges."""
    if target.strongly_typed:
        return Flags()
    computed = (value for value in index.values() if not value.is_literal)
    levels = [node.output for node in index.nodes_of(*_named("QuantizeLinear"))]
    levels += [node.input() for node in index.nodes_of(*_named("DequantizeLinear"))]
    needed = [_TYPE_FLAGS.get(protos.type_name(value.dtype)) for value in computed]
    needed += [_QUANTIZED_FLAGS.get(protos.type_name(value.dtype)) for value in levels]
    needed += [flag for flag in _TYPE_FLAGS.values() if flag[0] == precision]
    names = {name for name, since in filter(None, set(needed)) if target in Versions(since)}
    kept = tuple(fp32_layers) if names & {"fp16", "bf16"} and target in Versions("8.4") else ()
    by_name = {node.layer_name: node for node in index.nodes} if kept else {}
    floats = (
        n
        for n in kept
        if n in by_name and all(protos.is_float(v.dtype) for v in by_name[n].results)
    )
    return Flags(tuple(sorted(names)), kept, tuple(floats), _input_types(index, target))


def with_cache(flags: Flags, cache: Path | None) -> Flags:
    """TensorRT ignores a cache when the graph has Q/DQ nodes."""
    if cache is None or "int8" in flags.precisions:
        return flags
    return replace(flags, precisions=(*flags.precisions, "int8"), calibration_cache=str(cache))


def for_dla(flags: Flags, target: Target, cache: Path | None = None) -> Flags:
    """DLA has no FP32, and runs in FP16 each layer that has no INT8 scale."""
    if target.strongly_typed:
        return replace(flags, on_dla=True)
    names = tuple(sorted({*flags.precisions, "fp16"}))
    return with_cache(replace(flags, precisions=names, on_dla=True), cache)


def _named(op: str) -> tuple[str, str]:
    return op, f"com.microsoft.{op}"


def _input_types(index: Index, target: Target) -> tuple[str, ...]:
    """trtexec turns an INT8 input into FP32 unless every input's type is given."""
    formats = _FORMATS | ({} if target.has_int64 else {"int64": "int32"})
    types = [protos.type_name(value.dtype) for value in index.inputs]
    return tuple(formats.get(name, name) for name in types) if "int8" in types else ()
