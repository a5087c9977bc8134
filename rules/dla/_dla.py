"""One model on one board's DLA: the sizes, types and constants that the builder will see."""

import math
from dataclasses import dataclass
from functools import cached_property

from onnxdoc.kit import Context, Index, Node, Value, Versions, fits, fp16, inputs, static

Sizes = tuple[int, ...]

MAX_BATCH, MAX_AXIS = 4096, 8192


@dataclass(frozen=True)
class Dla:
    model: Index
    context: Context

    @property
    def board(self) -> str:
        return str(self.context.requests["dla"])

    @property
    def is_orin(self) -> bool:
        return self.board == "orin"

    @property
    def max_subgraphs(self) -> int:
        return 16 if self.is_orin else 8

    @property
    def is_int8(self) -> bool:
        return self.context.precision == "int8"

    @property
    def element_bytes(self) -> int:
        return 1 if self.is_int8 else 2

    def since(self, version: str) -> bool:
        return self.context.target in Versions(version)

    @cached_property
    def takes_fp32(self) -> bool:
        """Whether a layer that the graph has in FP32 will be built in a type that DLA has."""
        if self.context.precision == "fp16":
            # After the conversion, what is left in FP32 is held there.
            return not (self.since("8.4") and fp16.is_half_model(self.model))
        return not self.context.target.strongly_typed

    @cached_property
    def _pinned(self) -> dict[str, list[int | None]]:
        """The sizes at which the profile holds dynamic inputs."""
        profile = self.context.profile
        given = {v: profile[v.name] for v in inputs.dynamic_inputs(self.model) if v.name in profile}
        return {
            value.name: [a if a == b else None for a, b in zip(sizes.min, sizes.max, strict=True)]
            for value, sizes in given.items()
            if fits(value.shape, sizes.min) and fits(value.shape, sizes.max)
        }

    def shape(self, value: Value) -> Sizes | None:
        """None unless it is static in the engine."""
        own = static(value.shape)
        return static(value.shape_at(self._pinned)) if own is None and self._pinned else own

    def sizes(self, value: Value) -> Sizes:
        """For a value that is known to be static."""
        return self.shape(value) or ()

    @cached_property
    def folded(self) -> set[Node]:
        """The nodes that the builder evaluates, so that they run on neither device."""
        return inputs.independent_of_data(self.model)

    def is_constant(self, value: Value | None) -> bool:
        return value is None or value.is_literal or value.producer in self.folded

    def activations(self, node: Node) -> list[Value]:
        return [value for value in node.inputs if value and not self.is_constant(value)]


def batch_of(sizes: Sizes) -> int:
    return math.prod(sizes[:-3])


def size_refusal(sizes: Sizes) -> str | None:
    if batch_of(sizes) > MAX_BATCH:
        return f"its batch is {batch_of(sizes)}, and DLA's limit is {MAX_BATCH}"
    if (longest := max(sizes[-3:], default=1)) > MAX_AXIS:
        return f"it has an axis of {longest}, and DLA's limit is {MAX_AXIS}"
    return "it has an empty tensor" if 0 in sizes else None
