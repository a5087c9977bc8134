"""How a model with a changed interface relates to the model that it came from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TypeAlias

import numpy as np

from onnxdoc.protos import Array

Tensors: TypeAlias = dict[str, Array]
Run: TypeAlias = Callable[[Tensors], Tensors]
Convert: TypeAlias = Callable[[Array], Array]


@dataclass(frozen=True)
class Count:
    """A new output, and the axes of the outputs whose rows it counts."""

    name: str
    axes: list[tuple[str, int]]
    most: int | None


@dataclass(frozen=True)
class Adapter:
    emulate: Callable[[Run, Tensors], Tensors] = lambda run_old, feeds: run_old(feeds)
    """What the new model should return for these inputs, worked out by running the old one."""
    convert_samples: Callable[[list[Tensors]], list[Tensors]] = list
    """Turns inputs of the old model into inputs of the new one."""
    moved_axes: Mapping[str, Sequence[int]] = field(default_factory=dict)
    """For each transposed input, the permutation from its old axes to its new ones."""
    trim: Callable[[Tensors], Tensors] = dict
    """Takes from the new model's results what the old one cannot vouch for, such as padding."""
    inner: Sequence[str] = ()
    """New inner values that `emulate` works out too."""
    reads: Sequence[str] = ()
    """If the new model is a part of the old one: the values that it returns."""
    objection: Callable[[Tensors, bool], str | None] = lambda results, is_given: None
    """Why the old model's results show that the fix misread it. The flag is for the user's own samples."""

    @staticmethod
    def for_input(
        name: str, to_new: Convert, to_old: Convert, moved_axes: Sequence[int] | None = None
    ) -> "Adapter":
        return Adapter(
            lambda run_old, feeds: run_old(_converted(feeds, name, to_old)),
            lambda samples: [_converted(sample, name, to_new) for sample in samples],
            {name: moved_axes} if moved_axes else {},
        )

    @staticmethod
    def for_padding(counts: list[Count]) -> "Adapter":
        return Adapter(partial(_with_counts, counts), trim=partial(_trimmed, counts))

    @staticmethod
    def for_output(name: str, to_new: Convert) -> "Adapter":
        return Adapter(lambda run_old, feeds: _converted(run_old(feeds), name, to_new))


def _with_counts(counts: list[Count], run_old: Run, feeds: Tensors) -> Tensors:
    results = dict(run_old(feeds))
    for count in counts:
        for name, axis in (each for each in count.axes if each[0] in results):
            results[name] = results[name][(slice(None),) * axis + (slice(count.most),)]
            results[count.name] = np.array([results[name].shape[axis]], np.int64)
    return results


def _trimmed(counts: list[Count], results: Tensors) -> Tensors:
    results = dict(results)
    for count in (each for each in counts if each.name in results):
        for name, axis in (each for each in count.axes if each[0] in results):
            rows = slice(results[count.name].item())
            results[name] = results[name][(slice(None),) * axis + (rows,)]
    return results


def _converted(tensors: Tensors, name: str, convert: Convert) -> Tensors:
    return {key: convert(array) if key == name else array for key, array in tensors.items()}


def emulation(run_original: Run, adapters: Sequence[Adapter]) -> Run:
    """The original model, seen through every interface change."""
    run = run_original
    for adapter in adapters:
        run = partial(adapter.emulate, run)
    return run


def adapted(samples: list[Tensors], adapters: Sequence[Adapter]) -> list[Tensors]:
    """Inputs of the original model, taken through every interface change."""
    for adapter in adapters:
        samples = adapter.convert_samples(samples)
    return samples
