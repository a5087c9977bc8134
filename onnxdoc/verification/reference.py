"""The original model, which other models and engines are compared with."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from onnxdoc.analysis.index import Index
from onnxdoc.analysis.inputs import dynamic_inputs, is_shape_input
from onnxdoc.errors import InputError
from onnxdoc.graph.profile import Profile
from onnxdoc.progress import Progress, silent
from onnxdoc.protos import Array
from onnxdoc.verification.budget import too_large
from onnxdoc.verification.runtime.adapter import Run, Tensors, adapted, emulation
from onnxdoc.verification.runtime.extraction import Runnable
from onnxdoc.verification.runtime.runner import RunError, Runner
from onnxdoc.verification.samples.sampler import Sampler, plan_sizes
from onnxdoc.verification.stage import Stage


@dataclass(frozen=True)
class Reference:
    """The original model, and what the user said about its inputs."""

    index: Index
    samples: Sequence[Tensors] = ()
    pins: Mapping[str, Array] = field(default_factory=dict)
    progress: Progress = silent
    tolerance: float | None = None
    """The user's own, in place of the one that suits the model's types."""

    def cases(self, candidate: Stage) -> list[tuple[Tensors, Tensors]]:
        """Inputs for the candidate, inside its profile, with what the original makes of them."""
        part = Runnable(self.index)
        runner, samples = self.prepare(part, [v.name for v in part.results()], candidate, True)
        run = emulation(runner, candidate.adapters)
        shaped = {v.name for v in dynamic_inputs(candidate.index)} & candidate.profile.keys()
        ranges = {name: candidate.profile[name] for name in shaped}
        inside = [s for s in samples if all(r.holds(s[name].shape) for name, r in ranges.items())]
        if not inside:
            raise RunError("no sample lies within the profile")
        return [(sample, run(sample)) for sample in inside]

    def prepare(
        self,
        part: Runnable,
        wanted: list[str],
        candidate: Stage,
        profile_only: bool = False,
        most: int | None = None,
        alongside: Callable[[Runner, list[Tensors]], object] | None = None,
    ) -> tuple[Runner, list[Tensors]]:
        """A runner for the original, and samples for the candidate's interface.

        While a huge original runs, `alongside` is given what will most likely be returned.
        """
        if reason := too_large(self.index) or too_large(candidate.index):
            raise RunError(reason)
        inputs = [*self.index.inputs, *part.stand_ins]
        planner = plan_sizes(inputs, candidate.index, candidate.adapters, candidate.profile)
        fixed = {**self._shape_values(candidate.profile), **self.pins}
        runner = Runner(part.model(wanted), self.index.model.weights, lenient=True)

        def drawn(run: Run) -> list[Tensors]:
            sampler = Sampler(inputs, planner, fixed)
            if not self.samples:
                return sampler.made_up(run, profile_only=profile_only, most=most)
            try:
                return sampler.completed(self.samples[:most], run)
            except RunError as error:
                raise InputError(f"The model does not run on the given inputs: {error}") from error

        # The first samples that come to hand usually run, and a huge graph takes them best together.
        if runner.is_huge:
            likely = adapted(first := drawn(dict), candidate.adapters)
            if runner.run_ahead(first, alongside and partial(alongside, runner, likely)):
                return runner, likely
        return runner, adapted(drawn(runner.run_and_keep), candidate.adapters)

    def _shape_values(self, profile: Profile) -> Tensors:
        given = {v: profile[v.name].opt for v in self.index.inputs if v.name in profile}
        return {
            value.name: np.array(sizes, value.dtype).reshape((-1,) * (value.rank or 0))
            for value, sizes in given.items()
            if is_shape_input(value) and value.size == len(sizes)
        }
