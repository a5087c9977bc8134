"""What each rewrite costs at the profile's maximum: the largest tensor that it computes."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache

from onnxdoc import protos
from onnxdoc.analysis.index import Index
from onnxdoc.analysis.inputs import completed_profile
from onnxdoc.diagnosis.finding import Finding, Severity
from onnxdoc.graph.index import Value
from onnxdoc.graph.operators import is_onnxruntime_own
from onnxdoc.graph.profile import corners
from onnxdoc.text import dims_text
from onnxdoc.verification.stage import Stage

COSTLY_REWRITE = "costly-rewrite"
_WORTH_SAYING, _LARGE = 1 << 20, 1 << 28
# A rewrite is not to blame for a size that the model's own tensors come near.
_GROWTH = 4
_PACKED = ("int4", "uint4", "float4_e2m1fn")


def _bytes(value: Value, sizes: Mapping[str, Sequence[int]]) -> tuple[int, protos.Shape | None]:
    shape = value.shape_at(sizes) if sizes else value.shape
    known = protos.static(shape)
    return (
        0 if known is None or value.dtype is None else math.prod(known) * value.dtype.itemsize
    ), shape


def with_costs(stage: Stage) -> tuple[list[Finding], list[Finding]]:
    """The applied findings with their costs, and a warning for each that is large."""
    index, applied = stage.index, list(stage.applied)
    if not stage.makers:
        return applied, []
    sizes = corners(completed_profile(index, stage.profile))["max"]
    where = f" at the {'profile' if stage.profile else 'suggested profile'}'s maximum" * bool(sizes)
    largest: dict[int, tuple[int, protos.Shape | None, Value]] = {}
    for value in (each for each in index.values() if each.name in stage.makers):
        if not value.is_literal and (value.producer or value.uses):
            maker, (size, shape) = stage.makers[value.name], _bytes(value, sizes)
            if size > largest.get(maker, (0,))[0]:
                largest[maker] = size, shape, value

    @cache
    def own() -> int:
        kept = (v for v in index.values() if v.name not in stage.makers and (v.producer or v.uses))
        return max((_bytes(value, sizes)[0] for value in kept), default=0)

    warnings = []
    for maker, (size, shape, value) in largest.items():
        finding, words = applied[maker], f"{size / 2**20:,.0f} MiB{where}"
        assert finding.fix
        cost = "; ".join(
            filter(
                None,
                [finding.fix.cost, f"its largest tensor takes {words}" * (size >= _WORTH_SAYING)],
            )
        )
        values = {**finding.values, "largest_tensor_bytes": size}
        applied[maker] = replace(
            finding, fix=replace(finding.fix, cost=cost or None), values=values
        )
        if size >= _LARGE and size >= _GROWTH * own():
            warning = Finding(
                COSTLY_REWRITE,
                Severity.WARNING,
                f"The fix of {finding.rule} computes a tensor of {dims_text(shape)}, which takes {words}.",
                "Unless the builder fuses it away, the engine needs that memory. Lower the maximum.",
                file=finding.file,
                nodes=finding.nodes,
                tensors=(value.name,),
                values={"bytes": size},
                no_fix="no cheaper form is known",
            )
            warnings.append(warning)
    return applied, warnings


def weight_bytes(index: Index) -> int:
    """Of all constants, with types of four bits packed."""
    literals = (
        (v.size or 0, v.dtype) for v in index.values() if v.is_literal and v.dtype is not None
    )
    return sum(
        -(-size // 2) if protos.type_name(t) in _PACKED else size * t.itemsize
        for size, t in literals
    )


def packed_weights(index: Index) -> int:
    """Held in a type of four bits, or in bytes that an operator's `bits` says how to read."""
    ops = [op for op, nodes in index.by_op.items() if nodes and is_onnxruntime_own(nodes[0].proto)]
    readers = index.nodes_of(*{*ops, "DequantizeLinear"})
    return sum(
        node.attr("bits", 8) < 8 or protos.type_name(node.input().dtype) in _PACKED
        for node in readers
        if node.optional_input(0)
    )
