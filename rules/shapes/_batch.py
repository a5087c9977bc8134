"""Frees a model's batch size."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from onnxdoc.kit import (
    Adapter,
    Array,
    CannotFixError,
    Dim,
    Index,
    Patch,
    Run,
    Tensors,
    Value,
    first_conflict,
    inputs,
    ints,
    is_float,
)

from ._batch_trace import BatchTrace, Place, guessed_target, sizes_at

_NAME = "batch"


def _batch_axes(model: Index) -> dict[Value, int]:
    """The first axis of each input, or the second of a recurrent state. The main input is first."""
    ranked = sorted((v for v in model.inputs if v.shape), key=lambda value: value.rank == 1)
    if not ranked:
        raise CannotFixError("no input has an axis")
    size = (ranked[0].shape or ())[0]
    axes = {ranked[0]: 0}
    for value in ranked[1:]:
        shape = value.shape or ()
        is_setting = is_float(value.dtype) and value.size == 1 and ranked[0].rank != 1
        if len(shape) == 1 and (is_setting or inputs.is_shape_input(value)):
            continue
        if shape[0] == size or not isinstance(shape[0], int):
            axes[value] = 0
        elif len(shape) == 3 and shape[1] == size:
            axes[value] = 1
    return axes


def _declared_size(model: Index) -> Dim:
    return (next(iter(_batch_axes(model))).shape or ())[0]


def _trace(model: Index) -> BatchTrace:
    axes, size = _batch_axes(model), _declared_size(model)
    if not isinstance(size, int):
        # The input was renamed by hand, so only the constants show what the size was.
        targets = [node.param("shape", 1) for node in model.nodes_of("Reshape")]
        leading = sorted({1, *(target[0] for target in targets if target and target[0] > 1)})
        working = (n for n in leading[:8] if not first_conflict(model, sizes_at(model, axes, n)))
        size = next(working, 1)
    return BatchTrace(model, axes, size)


def is_frozen(model: Index) -> bool:
    if not any(value.shape for value in model.inputs) or isinstance(_declared_size(model), int):
        return True
    with suppress(CannotFixError):
        return bool(_trace(model).repairs)
    return False


def free_batch(model: Index, patch: Patch) -> None:
    trace = _trace(model)
    batched = {value: trace.places[value].axis for value in model.inputs if value in trace.places}
    first, axis = next(iter(batched.items()))
    size = patch.shape_of(patch.expr(first)).gather(ints([axis]))
    for node, repairs in trace.repairs.items():
        patch.update(node, {slot: repair.build(patch, size) for slot, repair in repairs.items()})
    for node in model.nodes_of("Reshape"):
        if node.graph.owner and (target := guessed_target(node, trace.batch)) is not None:
            patch.inside(node.graph).update(node, {1: target})
    named = (first.declared_shape or ())[axis]
    for value, shape in _declarations(model, trace, named if isinstance(named, str) else _NAME):
        patch.redeclare(value, shape=shape)
    patch.adapt(_OneAtATime.of(model, trace).adapter())


def _declarations(model: Index, trace: BatchTrace, name: str) -> Iterator[tuple[Value, list[Dim]]]:
    for value in model.values():
        shape, place = list(value.declared_shape or ()), trace.places.get(value)
        if place and place.axis < len(shape):
            sizes = trace.base.shape(value)
            if sizes is not None or shape[place.axis] == trace.batch:
                own_axis = sizes is None or sizes[place.axis] == trace.batch
                shape[place.axis] = name if own_axis else None
                yield value, shape
        elif value.graph.owner and len(shape) > 1 and not value.is_literal:
            yield value, [None if dim == trace.batch else dim for dim in shape]


class _OneAtATime(NamedTuple):
    """The new model must give what the old one gives for each batch on its own."""

    batch: int
    input_axes: dict[str, int]
    places: dict[str, Place]
    """Where the batch lies in those values for which that is certain, and in the outputs."""
    shared: set[str]
    """Values that are the same for every batch."""
    traced: set[str]

    @staticmethod
    def of(model: Index, trace: BatchTrace) -> "_OneAtATime":
        values = model.graph.values.values()
        traced = {value for value in values if trace.base.shape(value) is not None}
        places = {
            value.name: place
            for value, place in trace.places.items()
            if value.is_output
            or (value in traced and (trace.base.shape(value) or ())[place.axis] == trace.batch)
        }
        axes = {v.name: trace.places[v].axis for v in model.inputs if v in trace.places}
        compared = (
            v for v in values if v.is_output or (v in traced and is_float(v.dtype) and v.rank)
        )
        shared = {value.name for value in compared if value not in trace.places}
        return _OneAtATime(trace.batch, axes, places, shared, {value.name for value in traced})

    def adapter(self) -> Adapter:
        return Adapter(self._emulate, self._enlarge)

    def _enlarge(self, samples: list[Tensors]) -> list[Tensors]:
        """Two samples grow to three batches each; the others stay as they are."""

        def joined(name: str, at: int) -> Array:
            own = samples[at][name]
            others = (each[name] for each in samples[at + 1 :] + samples[:at])
            alike = [each for each in others if each.shape == own.shape]
            others_in_batch = [*alike, np.roll(own, 1, -1), np.flip(own, -1)][:2]
            return np.concatenate([own, *others_in_batch], self.input_axes[name])

        larger = [
            {name: joined(name, at) if name in self.input_axes else x for name, x in sample.items()}
            for at, sample in enumerate(samples[:2])
        ]
        return larger + (samples[2:] or samples[:1])

    def _emulate(self, run_old: Run, feeds: Tensors) -> Tensors:
        name, axis = next(iter(self.input_axes.items()))
        results = []
        for start in range(0, feeds[name].shape[axis], self.batch):
            rows = range(start, start + self.batch)
            one = {
                key: feeds[key].take(rows, at)
                for key, at in self.input_axes.items()
                if key in feeds
            }
            results.append(run_old(feeds | one))
        merged = {}
        for key, first in results[0].items():
            guessable = key not in self.traced and first.ndim > 1 and len(first) == self.batch
            place = self.places.get(key, Place(0) if guessable else None)
            if key in self.shared or (place and not first.ndim):
                merged[key] = first
            elif place:
                merged[key] = _interleaved([result[key] for result in results], place)
        return merged


def _interleaved(parts: list[Array], place: Place) -> Array:
    before, after = parts[0].shape[: place.axis], parts[0].shape[place.axis + 1 :]
    if place.outer == 1:
        return np.concatenate(parts, place.axis)
    split = [part.reshape(*before, place.outer, -1, *after) for part in parts]
    return np.concatenate(split, place.axis + 1).reshape(*before, -1, *after)
