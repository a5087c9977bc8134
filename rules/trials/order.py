"""Every trial, from the one that changes least to the one that changes most."""

from onnxdoc.kit import function_body_fix, lowering_fix

from .._shared.branches import inlining, selecting
from .._shared.higher_rank import at_higher_rank
from .._shared.unrolling import unrolled
from .._shared.wider_type import in_wider_type
from ._spelling import (
    explicit_defaults,
    folded,
    inlined_call,
    plain_constants,
    separate_inputs,
    without_unused_nodes,
)

TRIALS = [
    inlined_call,
    without_unused_nodes,
    explicit_defaults,
    plain_constants,
    folded,
    lambda node, target: inlining(node) if node.op == "If" else "it is no If",
    at_higher_rank,
    lowering_fix,
    function_body_fix,
    in_wider_type,
    separate_inputs,
    unrolled,
    selecting,
]
