"""How far reduced precision moves a model's results.

Rounding after every layer moves single elements a long way in a sound FP16 model, most of all
those near a kink or near zero. So a tensor is judged as a whole, by the norm of its difference.
"""

import math
from dataclasses import dataclass, field

from onnxdoc.protos import Array
from onnxdoc.verification.difference import BFLOAT16_TOLERANCE, difference, ordinary, similarity

# A cosine similarity of 0.9998.
DRIFT_TOLERANCE = 2e-2
# One row, such as the scores beside a detector's boxes, may be this many times worse.
_ROW_ALLOWANCE = 10
_MAX_ROWS, _MIN_ROW_ELEMENTS = 512, 64


def drift_tolerance(precision: str) -> float:
    """BF16 has three bits fewer than FP16."""
    return BFLOAT16_TOLERANCE if precision == "bf16" else DRIFT_TOLERANCE


@dataclass
class Drift:
    """The worst over the samples and the outputs."""

    error: float = 0.0
    cosine: float = 1.0
    description: str = ""
    absolute: dict[str, float] = field(default_factory=dict)

    def add(self, name: str, expected: Array, actual: Array) -> None:
        gap = difference(expected, actual, check_type=False)
        self.absolute[name] = max(self.absolute.get(name, 0), gap.absolute)
        error = gap.relative
        if gap.is_float:
            self.cosine = min(self.cosine, similarity(expected, actual))
            error = _relative_error(expected, actual)
        if error > self.error:
            self.error, self.description = error, f"'{name}' {gap.description}"

    def __str__(self) -> str:
        cosine = math.floor(self.cosine * 1e6) / 1e6
        return f"relative error {self.error:.2g}, cosine similarity {cosine:.6f}"


def _relative_error(expected: Array, actual: Array) -> float:
    wanted, got = ordinary(expected, actual)
    sizes, gaps = wanted**2, (wanted - got) ** 2
    errors = [math.sqrt(gaps.sum() / max(sizes.sum(), 1e-60))]
    for axis, rows in enumerate(wanted.shape):
        if rows <= _MAX_ROWS and wanted.size >= rows * _MIN_ROW_ELEMENTS:
            rest = tuple(each for each in range(wanted.ndim) if each != axis)
            # What is mostly zero, as after a Relu, has no scale of its own.
            is_dense = (sizes > 0).mean(rest) > 0.9
            shares = gaps.sum(rest)[is_dense] / sizes.sum(rest)[is_dense]
            errors.append(math.sqrt(shares.max(initial=0)) / _ROW_ALLOWANCE)
    return max(errors)
