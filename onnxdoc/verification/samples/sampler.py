"""Finds seeded inputs that a model accepts."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from onnxdoc import limits, protos
from onnxdoc.analysis.index import Index
from onnxdoc.analysis.inputs import given_sizes, is_batch_axis, required_sizes
from onnxdoc.graph.index import Value
from onnxdoc.graph.profile import Profile, Sizes
from onnxdoc.protos import Array, Shape
from onnxdoc.text import dims_text
from onnxdoc.verification.budget import too_large
from onnxdoc.verification.runtime.adapter import Adapter, Run, Tensors
from onnxdoc.verification.runtime.runner import EndlessError, RunError
from onnxdoc.verification.samples.decoding import step_values
from onnxdoc.verification.samples.sizes import SizePlanner
from onnxdoc.verification.samples.values import INTEGER_STYLES, draw, use_of

_SHAPES_WANTED = 3
_LONG = 1024
_REPEATS = 2  # further samples of the first shape, which show whether the outputs move


def plan_sizes(
    inputs: Sequence[Value], new: Index, adapters: Sequence[Adapter], profile: Profile
) -> SizePlanner:
    """Sizes for the old model's inputs that the new model, and its profile, can take as well."""
    counterparts = {value.name: value for value in new.inputs}
    shapes: dict[str, Shape] = {}
    batch_symbols = set()
    for value in inputs:
        shape = value.shape
        if shape is None and value.name in profile:
            shape = profile[value.name].opt
        if shape is None or value.dtype is None:
            raise RunError(f"the input '{value.name}' is not a tensor of known rank")
        narrowed = _in_old_order(counterparts.get(value.name), adapters, len(shape))
        shapes[value.name] = tuple(
            dim if isinstance(dim, int) else other or dim or f"{value.name}[{axis}]"
            for axis, (dim, other) in enumerate(zip(shape, narrowed, strict=True))
        )
        named = [(axis, dim) for axis, dim in enumerate(shapes[value.name]) if isinstance(dim, str)]
        batch_symbols |= {dim for axis, dim in named if is_batch_axis(value, axis)}
    return SizePlanner(
        shapes,
        frozenset(batch_symbols),
        required_sizes(new),
        given_sizes(new, profile),
        new.relations,
    )


def _in_old_order(value: Value | None, adapters: Sequence[Adapter], rank: int) -> Shape:
    shape = value.shape if value else None
    if value is None or shape is None or len(shape) != rank:
        return (None,) * rank
    for adapter in reversed(adapters):
        if perm := adapter.moved_axes.get(value.name):
            shape = tuple(shape[axis] for axis in np.argsort(perm))
    return shape


class Sampler:
    """`fixed` gives the values of some inputs, such as pinned ones."""

    def __init__(
        self, inputs: Sequence[Value], planner: SizePlanner, fixed: Mapping[str, Array]
    ) -> None:
        self._inputs, self._planner, self._fixed = inputs, planner.agreeing_with(fixed), fixed
        self._uses = {value: use_of(value) for value in inputs}
        self._random = np.random.default_rng(0)
        self._bytes_left = limits.SAMPLE_BYTES
        self._refusal = "no size was small enough to try"
        has_integers = not all(protos.is_float(value.dtype) for value in inputs)
        self._styles = INTEGER_STYLES if has_integers else INTEGER_STYLES[:1]

    def made_up(
        self, run: Run, *, profile_only: bool = False, most: int | None = None
    ) -> list[Tensors]:
        planner = self._planner
        tried: list[dict[str, Sizes]] = []
        samples: list[Tensors] = []
        shapes = 0

        def explore(plans: Iterable[dict[str, Sizes]], wanted: int) -> None:
            nonlocal shapes
            for plan in plans:
                if shapes < min(wanted, most or wanted) and plan not in tried:
                    tried.append(plan)
                    found = self._accepted(plan, run, {}, 1 if samples or most else 1 + _REPEATS)
                    samples.extend(found)
                    shapes += bool(found)

        explore(planner.from_profile(), 2)
        if not (profile_only and planner.ranges):
            explore(planner.phases(), shapes + _SHAPES_WANTED)
            explore(planner.made_up(), _SHAPES_WANTED)
            explore(planner.last_resorts(), 1)
        if not samples:
            raise RunError(self._refusal)
        return samples

    def completed(self, given: Sequence[Tensors], run: Run) -> list[Tensors]:
        """The user's samples, with made-up values for any input that they leave out."""
        samples = []
        for sample in given:
            planner = self._planner.agreeing_with(sample)
            found = self._accepted(next(planner.made_up()), run, sample, 1)
            if not found:
                raise RunError(self._refusal)
            samples += found
        return samples

    def _accepted(
        self, plan: dict[str, Sizes], run: Run, given: Tensors, wanted: int
    ) -> list[Tensors]:
        drawn = (value for value in self._inputs if value.name not in given)
        size = sum(math.prod(plan[v.name]) * np.dtype(v.dtype).itemsize for v in drawn)
        if size > self._bytes_left:
            name = max(plan, key=lambda each: math.prod(plan[each]))
            self._refusal = f"a sample of '{name}' ({dims_text(plan[name])}) would be too large"
            return []
        # Working out the shapes costs a pass over the graph, which small sizes are not worth.
        varied = {v.name: plan[v.name] for v in self._inputs if v.size is None and not given}
        is_long = any(length >= _LONG for sizes in varied.values() for length in sizes)
        if is_long and (reason := too_large(Index.of(self._inputs[0]), varied)):
            self._refusal = reason
            return []
        wanted = min(wanted, self._bytes_left // max(size, 1))
        samples: list[Tensors] = []
        for style in self._styles:
            for sample in self._draws(plan, style, given):
                try:
                    run(sample)
                except EndlessError:
                    raise
                except RunError as error:
                    self._refusal = str(error)
                    continue
                samples.append(sample)
                self._bytes_left -= size
                if len(samples) == wanted:
                    return samples
        return samples

    def _draws(self, plan: dict[str, Sizes], style: str, given: Tensors) -> Iterator[Tensors]:
        length = min((sizes[1] for sizes in plan.values() if len(sizes) > 1), default=1)
        rows = max((sizes[0] for sizes in plan.values() if sizes), default=1)
        for turn, signed in enumerate((True, False, False)):
            known = {**self._step(plan, is_padded=bool(turn)), **given, **self._fixed}
            yield {
                value.name: known[value.name]
                if value.name in known
                else draw(
                    value,
                    self._uses[value],
                    plan[value.name],
                    self._random,
                    style=style,
                    signed=signed,
                    sequence_length=rows if self._uses[value].offsets else length,
                )
                for value in self._inputs
            }

    def _step(self, plan: dict[str, Sizes], is_padded: bool) -> Tensors:
        relations, shapes = self._planner.relations, self._planner.shapes
        if not relations.cache:
            return {}
        sizes = {
            dim: size for name in shapes for dim, size in zip(shapes[name], plan[name], strict=True)
        }
        past, new = (
            each if isinstance(each, int) else sizes.get(each, 0) for each in relations.cache
        )
        return step_values(self._inputs, relations, plan, past, new, is_padded)
