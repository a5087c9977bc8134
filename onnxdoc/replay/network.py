"""A parsed network as plain data, read through the layer API that every TensorRT shares."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]

_TYPES: dict[str, Any] = {
    "FLOAT": np.float32,
    "HALF": np.float16,
    "BF16": ml_dtypes.bfloat16,
    "FP8": ml_dtypes.float8_e4m3fn,
    "FP4": ml_dtypes.float4_e2m1fn,
    "INT4": ml_dtypes.int4,
    **{name: name.lower() for name in ("BOOL", "INT8", "INT32", "INT64", "UINT8")},
}
# The interfaces whose names do not follow from the kind.
_INTERFACES = {
    "CONDITIONAL_INPUT": "IIfConditionalInputLayer",
    "CONDITIONAL_OUTPUT": "IIfConditionalOutputLayer",
}


class UnreadableError(Exception):
    """The layer API does not show what a layer computes."""


@dataclass(eq=False)
class Tensor:
    name: str
    dtype: np.dtype[Any] | None
    shape: tuple[int, ...] | None
    """As TensorRT inferred it, with -1 for a dynamic size."""
    producer: Layer | None = None
    consumers: list[Layer] = field(default_factory=list)


@dataclass(eq=False)
class Layer:
    kind: str
    name: str
    inputs: list[Tensor | None]
    outputs: list[Tensor]
    source: Any
    """TensorRT's own object."""
    construct: Construct | None = None

    def __getitem__(self, name: str) -> Any:
        return plain(getattr(self.source, name))

    def get(self, name: str, default: Any = None) -> Any:
        """For a field that older versions lack, or that an input overrides."""
        try:
            return default if (found := self[name]) is None else found
        except (AttributeError, ValueError, TypeError):
            return default

    def weights(self, name: str) -> Array:
        found = getattr(self.source, name)
        if not isinstance(found, np.ndarray):
            if found is None or not found.size:
                return np.empty(0, np.float32)
            raise UnreadableError(f"{found.dtype.name} weights cannot be read")
        return found


@dataclass(eq=False)
class Construct:
    """A loop, a conditional or an attention, with its boundary layers."""

    layers: list[Layer] = field(default_factory=list)

    def of_kind(self, *kinds: str) -> list[Layer]:
        return [layer for layer in self.layers if layer.kind in kinds]


def plain(value: Any) -> Any:
    """An enumeration's member as its name, and dimensions as a tuple."""
    if hasattr(type(value), "__members__"):
        return value.name
    if type(value).__name__.startswith(("Dims", "Permutation")):
        return tuple(value[at] for at in range(len(value)))
    return value


class Network:
    """It holds views of the parser's weights, so the parser must outlive it."""

    def __init__(self, trt: Any, network: Any) -> None:
        # Names may repeat, so the wrappers themselves are the keys.
        self._tensors: dict[Any, Tensor] = {}
        self._constructs: dict[Any, Construct] = {}
        self._interfaces = {name.upper(): name for name in dir(trt)}
        self.inputs = [self._tensor(network.get_input(at)) for at in range(network.num_inputs)]
        self.layers = [self._layer(trt, network.get_layer(at)) for at in range(network.num_layers)]
        self.outputs = [self._tensor(network.get_output(at)) for at in range(network.num_outputs)]

    def ordered(self, inputs: Mapping[str, Array]) -> list[Array]:
        """An input that is a Loop's condition takes the name that it has in the body."""
        names = {tensor.name for tensor in self.inputs}
        renamed = (array for name, array in inputs.items() if name not in names)
        return [inputs[each.name] if each.name in inputs else next(renamed) for each in self.inputs]

    def _tensor(self, source: Any) -> Tensor:
        if source not in self._tensors:
            dtype = _TYPES.get(source.dtype.name)
            try:
                shape = plain(source.shape)
            except ValueError:  # it could not be inferred
                shape = None
            self._tensors[source] = Tensor(source.name, dtype and np.dtype(dtype), shape)
        return self._tensors[source]

    def _layer(self, trt: Any, source: Any) -> Layer:
        kind = trt.ILayer.type.fget(source).name  # some interfaces reuse `type`
        given = [source.get_input(at) for at in range(source.num_inputs)]
        made = [source.get_output(at) for at in range(source.num_outputs)]
        interface = _INTERFACES.get(kind) or self._interfaces.get(f"I{kind.replace('_', '')}LAYER")
        if interface:
            source.__class__ = getattr(trt, interface)
        inputs = [None if each is None else self._tensor(each) for each in given]
        layer = Layer(kind, source.name, inputs, list(map(self._tensor, made)), source)
        for tensor in filter(None, inputs):
            tensor.consumers.append(layer)
        for tensor in layer.outputs:
            tensor.producer = layer
        for name in ("loop", "conditional", "attention"):
            if (owner := getattr(source, name, None)) is not None:
                layer.construct = self._constructs.setdefault(owner, Construct())
                layer.construct.layers.append(layer)
        return layer
