"""What a change of precision did to the model."""

from collections.abc import Iterator

from onnxdoc.results import FixResult

_WORTH_SAYING = 1 << 14


def sizes_and_scales(result: FixResult) -> Iterator[str]:
    before, after = result.weight_bytes
    if result.packed_weights[0] or abs(after - before) > max(before / 10, _WORTH_SAYING):
        packed = "; {1} of {0} low-bit weight tensors stay INT4".format(*result.packed_weights)
        yield f"Weights: {_size(before)} before, {_size(after)} after{packed * bool(result.packed_weights[0])}."
    if result.calibration:
        yield f"{result.calibration}."


def _size(number: int) -> str:
    return f"{number / 2**20:,.1f} MiB" if number >= 1 << 20 else f"{number / 2**10:.1f} KiB"
