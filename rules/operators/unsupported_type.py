from collections import defaultdict
from functools import partial

import numpy as np

from onnxdoc.kit import (
    Context,
    Example,
    Findings,
    Fix,
    Index,
    Patch,
    Rule,
    Target,
    Value,
    Versions,
    listing,
    operators,
    protos,
)

from .._shared.bfloat16 import widening
from .._shared.narrow_integers import (
    Region,
    cast_first,
    is_read,
    obstacle,
    regions,
    widen_interface,
)

# The first version that has each type; None if there is none.
_FIRST_VERSIONS = {
    "float64": "8.0",
    "bfloat16": "9.0",
    "float8_e4m3fn": "9.0",
    "int4": "10.0",
    "float4_e2m1fn": "10.8",
    **dict.fromkeys(["uint32", "uint64", "object", "complex64", "complex128"]),
    **dict.fromkeys(
        ["float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "uint4", "int2", "uint2"]
    ),
}
_SIXTEEN_BITS = ("int16", "uint16")


class UnsupportedType(Rule):
    """A tensor has a type that the target lacks, such as a string or a 16-bit or wide unsigned integer.

    What is computed in UINT32 or UINT64 can be computed in INT64. An input or output can become
    INT32 or INT64, as an interface fix. BF16 becomes FP32 in the same way. Constants that are unused, or
    only cast, are fixed exactly: the parser refuses even an initializer that nothing reads.
    """

    id = "unsupported-type"
    source = "the type mappings of onnx-tensorrt; real TensorRT-RTX builds"

    def check_model(self, model: Index, context: Context) -> Findings:
        target = context.target
        for region in regions(model, np.int16, np.uint16):
            if boundary := region.boundary:
                names = listing(repr(value.name) for value in boundary)
                widen, name = partial(widen_interface, region, wide=np.int32), region.dtype.name
                fix = obstacle(region, target) or Fix.interface(f"make {names} INT32", widen)
                message = f"{target.title} has no {name.upper()}, the type of {names}."
                yield self.error(
                    boundary, message, "Pass the same values as INT32.", fix, type=name
                )
        in_regions: set[Value] = set()
        for region in regions(model, np.uint32, np.uint64) if target.has_int64 else ():
            if not any(value.producer for value in region.values if not value.is_literal):
                continue
            in_regions.update(region.values)
            name = region.dtype.name
            message, fix = f"{target.title} has no {name.upper()}.", _in_int64(region, target)
            yield self.error([*region.nodes, *region.values], message, "Use INT64.", fix, type=name)
        by_type = defaultdict(list)
        present = set(map(protos.type_name, model.types))
        is_suspect = any(name in _SIXTEEN_BITS or _lacks(target, name) for name in present)
        for value in model.values() if is_suspect else ():
            name = protos.type_name(value.dtype)
            is_unused = name in _SIXTEEN_BITS and value.is_literal and not is_read(value)
            is_lacking = _lacks(target, name) and value not in in_regions
            if (is_unused or is_lacking) and value.graph.is_parsed:
                by_type[name].append(value)
        for name, values in by_type.items():
            shown = "STRING" if name == "object" else name.upper()
            first = _FIRST_VERSIONS.get(name)
            advice = "Export with FP32, INT32 or INT64."
            action = "store the constants in the type that they are cast to"
            yield self.error(
                values,
                f"{target.title} has no {shown}{f', which came with {first}' if first else ''}.",
                "Handle text outside the engine." if name == "object" else advice,
                Fix.exact(action, partial(_remove, values))
                if all(map(_is_removable, values))
                else widening(model)
                if name == "bfloat16"
                else f"no type that the target has can stand in for {shown} exactly",
                type=shown.lower(),
            )

    flagged = (
        Example("text (string[2] x) => (y) { y = Identity(x) }"),
        Example(
            "counters (uint64[2] x) => (y) { y = Add(x, x) }",
            options={"allow_interface_change": True},
        ),
        Example("""
            hashes (int32[N] x) => (y) <uint32 k = {2654435761}> {
                bits = Cast<to=12>(x)
                mixed = Mul(bits, k)
                y = Cast<to=7>(mixed)
            }"""),
        Example(
            "depth (uint16[2,3] x) => (y) <uint16 k = {60000}> { y = Add(x, k) }",
            options={"allow_interface_change": True},
        ),
        Example("""
            only_cast (float[2] x) => (y) <uint32[2] k = {1,4000000000}, int16[2] unused = {1,2}> {
                factor = Cast<to=1>(k)
                y = Mul(x, factor)
            }"""),
        Example(
            "brain (bfloat16[2,4] x) => (y) <bfloat16[4,1] w = {16256,16384,49024,16128}> "
            "{ y = MatMul(x, w) }",
            "trt-8.6",
            options={"allow_interface_change": True},
        ),
    )
    near_misses = (Example("double (double[2] x) => (y) { y = Relu(x) }"),)


def _lacks(target: Target, name: str) -> bool:
    if name not in _FIRST_VERSIONS:
        return False
    first = _FIRST_VERSIONS[name]
    return first is None or target in Versions(before=first)


def _in_int64(region: Region, target: Target) -> Fix | str:
    if reason := obstacle(region, target):
        return reason
    if region.boundary:
        return Fix.interface(
            "bind INT64 in its place", partial(widen_interface, region, wide=np.int64)
        )
    rewrite = partial(cast_first, region)
    if region.dtype == np.uint64 and _may_set_the_top_bit(region):
        return Fix.lossy("compute in INT64", rewrite, cost="values from 2^63 on count as negative")
    return Fix.exact("compute in INT64", rewrite)


def _may_set_the_top_bit(region: Region) -> bool:
    """By a wrap-around, a negative integer or a huge constant. A float that large is left aside."""
    casts = [node.input() for node in region.nodes if node.op in operators.CASTS]
    signed = [v for v in casts if v.dtype is not None and v.dtype.kind == "i"]
    constants = (value.constant for value in region.values if value.is_literal)
    return (
        any(
            node.op in ("BitwiseNot", "MatMul", "Mul", "ReduceProd", "Sub") for node in region.nodes
        )
        or any(not (v.producer and v.producer.op in ("Abs", "Shape", "Size")) for v in signed)
        or any(each is not None and (each >= 2**63).any() for each in constants)
    )


def _is_removable(value: Value) -> bool:
    only_cast = all(user.op in operators.CASTS for user in value.consumers)
    return value.is_literal and not value.is_output and only_cast and value.dtype != object


def _remove(values: list[Value], patch: Patch) -> None:
    for value in values:
        constant = value.constant
        assert constant is not None
        for cast in value.consumers:
            scope, wanted = patch.inside(cast.graph), patch.expr(cast.output).dtype
            source = constant if cast.input() is value else cast.input()
            scope.replace(cast.output, scope.expr(source).cast(wanted))
        if not value.uses:
            patch.inside(value.graph).replace(value, np.zeros(0, np.float32))
