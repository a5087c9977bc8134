"""The engine rung: does an engine compute what the original does in onnxruntime?"""

from collections.abc import Callable, Sequence

from onnxdoc.evidence import Rung, Status
from onnxdoc.graph.operators import RANDOM
from onnxdoc.text import count
from onnxdoc.verification.detections import aligned, heads_of
from onnxdoc.verification.difference import (
    FLOAT32_TOLERANCE,
    difference,
    is_informative,
    tolerance_for,
)
from onnxdoc.verification.drift import DRIFT_TOLERANCE, Drift
from onnxdoc.verification.matching import Tally, selects_boxes
from onnxdoc.verification.reference import Reference
from onnxdoc.verification.runtime.adapter import Tensors
from onnxdoc.verification.runtime.extraction import Runnable
from onnxdoc.verification.runtime.runner import RunError
from onnxdoc.verification.stage import Stage

# A GPU sums in another order than onnxruntime, and uses faster forms of some functions.
ENGINE_TOLERANCE = 1e-3


def compare_engine(
    reference: Reference,
    candidate: Stage,
    run_engine: Callable[[Sequence[Tensors]], list[Tensors]],
    precision: str = "fp32",
    may_use_tf32: bool = False,
) -> Rung:
    if reference.index.nodes_of(*RANDOM):
        return Rung(Status.INCONCLUSIVE, "TensorRT draws other random numbers than onnxruntime")
    try:
        cases = reference.cases(candidate)
    except RunError as error:
        return Rung(Status.INCONCLUSIVE, f"the original does not run ({error})")
    results = run_engine([sample for sample, _ in cases])

    own = tolerance_for(candidate.index)
    is_reduced = precision != "fp32" or own > FLOAT32_TOLERANCE
    tolerance = reference.tolerance or max(own, DRIFT_TOLERANCE if is_reduced else ENGINE_TOLERANCE)
    drift = Drift()
    errors = drift.absolute
    mismatch, informative = None, False
    heads = heads_of(reference.index, *(each.index for each in candidate.history))
    outputs = [value.name for value in candidate.index.outputs]
    tally = Tally(outputs if selects_boxes(reference.index, candidate.index) else ())
    for (_, wanted), got in zip(cases, results, strict=True):
        expected, actual = aligned(heads, candidate.adapters, wanted, got, tolerance)
        actual = tally.add(expected, actual)
        for name in (each for each in outputs if each in expected):
            if name not in actual:
                return Rung(Status.FAILED, f"the engine has no output '{name}'")
            informative |= is_informative(expected[name])
            # Rounding adds and drops rows, so these are judged as detections.
            if (
                is_reduced
                and tally.images
                and (name in tally.names or expected[name].dtype.kind == "i")
            ):
                continue
            drift.add(name, expected[name], actual[name])
            gap = difference(expected[name], actual[name], check_type=False)
            if not is_reduced and not gap.within(tolerance):
                mismatch = mismatch or f"'{name}' {gap.description}"
    if is_reduced and drift.error > tolerance:
        mismatch = drift.description
    if tally.images and (mismatch or not tally.nearly_agrees):
        mismatch = "; ".join(filter(None, [mismatch, str(tally)]))

    quantized = precision == "int8" or candidate.index.nodes_of("QuantizeLinear")
    if mismatch and (quantized or candidate.is_lossy):
        return Rung(Status.INCONCLUSIVE, f"{mismatch}, which reduced precision may explain", errors)
    if mismatch and may_use_tf32 and not reference.tolerance and drift.error <= DRIFT_TOLERANCE:
        return Rung(
            Status.INCONCLUSIVE, f"{mismatch}, which TF32 may explain; build with --noTF32", errors
        )
    if mismatch:
        return Rung(Status.FAILED, mismatch, errors)
    if Runnable(reference.index).plugins:
        return Rung(
            Status.INCONCLUSIVE, "the engine ran, but its plugins have no reference", errors
        )
    if tally.is_empty:
        return Rung(Status.INCONCLUSIVE, f"{tally}, which proves nothing", errors)
    if not informative:
        return Rung(Status.INCONCLUSIVE, "the outputs are all zero or NaN on these samples", errors)
    detail = (
        f"{count(len(cases), 'sample')}, largest difference {max(errors.values(), default=0):.2g}"
    )
    return Rung(Status.PASSED, detail + f"; {tally}" * bool(tally.images), errors)
