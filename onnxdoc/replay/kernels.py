"""The table of kernels: for each kind of layer, the function that computes it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from onnxdoc.replay.network import Array, Layer


class FaultError(Exception):
    """The layer cannot take its inputs, so the engine would fail to run."""


@dataclass(frozen=True)
class Doubtful:
    """The likeliest result, where only a GPU can settle it."""

    array: Array
    reason: str


# It is called with the layer and its inputs, of which narrow floats have been widened.
Kernel = Callable[..., Array | Doubtful | list[Array]]
KERNELS: dict[str, Kernel] = {}


def kernel(*kinds: str) -> Callable[[Kernel], Kernel]:
    def register(function: Kernel) -> Kernel:
        KERNELS.update(dict.fromkeys(kinds, function))
        return function

    return register


def doubtful_if(condition: Any, array: Array, reason: str) -> Array | Doubtful:
    return Doubtful(array, reason) if condition else array


def axes_of(mask: int, rank: int) -> tuple[int, ...]:
    return tuple(axis for axis in range(rank) if mask >> axis & 1)


def given(layer: Layer, name: str, operand: Array | None) -> Any:
    """An optional input overrides the field."""
    return layer.get(name) if operand is None else operand.reshape(-1).tolist()


def along(vector: Array, axis: int, rank: int) -> Array:
    return vector.reshape([-1 if at == axis else 1 for at in range(rank)])


def require_broadcast(*arrays: Array) -> None:
    shapes: Sequence[tuple[int, ...]] = [each.shape for each in arrays]
    if any(len(set(sizes) - {1}) > 1 for sizes in zip(*shapes, strict=False)):
        raise FaultError(f"the shapes {' and '.join(map(str, shapes))} do not broadcast")
