"""The engine rung: does an engine compute what the original does in onnxruntime?"""

from collections.abc import Callable, Sequence

from onnxdoc.evidence import Rung, Status
from onnxdoc.model.adapter import Tensors
from onnxdoc.model.operators import RANDOM
from onnxdoc.text import count
from onnxdoc.verification.compare import (
    FLOAT16_TOLERANCE,
    difference,
    is_informative,
    tolerance_for,
)
from onnxdoc.verification.detections import aligned, heads_of
from onnxdoc.verification.extraction import Runnable
from onnxdoc.verification.reference import Candidate, Reference
from onnxdoc.verification.runner import RunError

# A GPU sums in another order than onnxruntime, and uses faster forms of some functions.
ENGINE_TOLERANCE = 1e-3


def compare_engine(
    reference: Reference,
    candidate: Candidate,
    run_engine: Callable[[Sequence[Tensors]], list[Tensors]],
    precision: str = "fp32",
) -> Rung:
    if reference.index.nodes_of(*RANDOM):
        return Rung(Status.INCONCLUSIVE, "TensorRT draws other random numbers than onnxruntime")
    try:
        cases = reference.cases(candidate)
    except RunError as error:
        return Rung(Status.INCONCLUSIVE, f"the original does not run ({error})")
    results = run_engine([sample for sample, _ in cases])

    floor = ENGINE_TOLERANCE if precision == "fp32" else FLOAT16_TOLERANCE
    tolerance = max(floor, tolerance_for(candidate.index))
    errors: dict[str, float] = {}
    mismatch, informative = None, False
    heads = heads_of(reference.index, *(each.index for each in candidate.history))
    for (_, wanted), got in zip(cases, results, strict=True):
        expected, actual = aligned(heads, candidate.adapters, wanted, got, tolerance)
        for name in (value.name for value in candidate.index.outputs if value.name in expected):
            if name not in actual:
                return Rung(Status.FAILED, f"the engine has no output '{name}'")
            gap = difference(expected[name], actual[name], check_type=False)
            errors[name] = max(errors.get(name, 0), gap.absolute)
            informative |= is_informative(expected[name])
            if not gap.within(tolerance):
                mismatch = mismatch or f"'{name}' {gap.description}"

    quantized = precision == "int8" or candidate.index.nodes_of("QuantizeLinear")
    if mismatch and (quantized or candidate.is_lossy):
        return Rung(Status.INCONCLUSIVE, f"{mismatch}, which reduced precision may explain", errors)
    if mismatch:
        return Rung(Status.FAILED, mismatch, errors)
    if Runnable(reference.index).plugins:
        return Rung(
            Status.INCONCLUSIVE, "the engine ran, but its plugins have no reference", errors
        )
    if not informative:
        return Rung(Status.INCONCLUSIVE, "the outputs are all zero or NaN on these samples", errors)
    detail = f"{count(len(cases), 'sample')}, largest difference {max(errors.values()):.2g}"
    return Rung(Status.PASSED, detail, errors)
