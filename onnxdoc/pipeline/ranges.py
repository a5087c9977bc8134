"""Chooses the profile to build with, where the user gave none. A model must take a range of sizes."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace

from onnxdoc.analysis.inputs import (
    completed_profile,
    dynamic_inputs,
    given_sizes,
    is_shape_input,
    required_sizes,
)
from onnxdoc.builder.builder import Built
from onnxdoc.graph.profile import Profile, spanning
from onnxdoc.text import listing
from onnxdoc.verification.reference import Reference
from onnxdoc.verification.runtime.runner import RunError
from onnxdoc.verification.stage import Stage

_Ranges = dict[str, tuple[int, int, int]]
_LARGEST_STEP = 64
_MAX_GROUPS = 12


def needed_profile(stage: Stage, guesses: Mapping[str, tuple[int, int, int]] = {}) -> Profile:
    """Every input that needs a range has one. trtexec refuses ranges for the others."""
    index = stage.index
    wanted = {v.name for v in (*dynamic_inputs(index), *filter(is_shape_input, index.inputs))}
    complete = completed_profile(index, stage.profile, guesses)
    return {name: sizes for name, sizes in complete.items() if name in wanted}


def extent(stage: Stage, profile: Profile) -> str:
    """What a build with this profile has tried, to end a sentence. Empty for a static model."""
    ranges = given_sizes(stage.index, profile)
    required = required_sizes(stage.index)
    frozen = [
        name for name, (low, _, high) in ranges.items() if low == high and name not in required
    ]
    if frozen and all(low == high for low, _, high in ranges.values()):
        return ", for one shape only"
    if frozen:
        return f", with {listing(_axis(stage, name) for name in frozen)} at one size only"
    return ", for a range of sizes" if ranges.keys() - required.keys() else ""


def _axis(stage: Stage, symbol: str) -> str:
    shapes = ((value.name, value.shape or ()) for value in stage.index.inputs)
    return next(
        f"axis {shape.index(symbol)} of '{name}'" for name, shape in shapes if symbol in shape
    )


def _grown(size: int) -> int:
    """Larger, and still a multiple of the powers of two that a network may want."""
    return size + min(size & -size or 1, _LARGEST_STEP)


@dataclass(frozen=True)
class RangeBuild:
    build: Callable[[Profile], Built]
    reference: Reference
    """Of the stage's own model."""
    stage: Stage

    def run(self) -> tuple[Built, Profile]:
        index, given = self.stage.index, self.stage.profile
        settled = {*given_sizes(index, given), *required_sizes(index)}
        settled.update(each.axis for each in index.relations.sums)
        usual = {
            s: r
            for s, r in given_sizes(index, needed_profile(self.stage)).items()
            if s not in settled
        }
        built, profile = self._attempt(
            {s: (a, b, c if a < c else _grown(b)) for s, (a, b, c) in usual.items()}
        )
        if not (profile.keys() - given.keys() and built.failure and built.failure.depends_on_sizes):
            return built, profile
        # The guess may be at fault, so keep to sizes at which the model is known to run.
        try:
            sample = self.reference.cases(Stage(index, given))[0][0]
        except RunError:
            doubt = "The sizes were a guess and may be the cause; give real ones with --shapes."
            return replace(
                built, failure=replace(built.failure, help=doubt, is_sure=False)
            ), profile
        values = {name: spanning([tuple(sample[name].ravel().tolist())]) for name in built.assumed}
        sizes = given_sizes(index, {name: spanning([x.shape]) for name, x in sample.items()})
        proven = replace(self, stage=replace(self.stage, profile=given | values))
        return proven._between_corners({symbol: sizes[symbol] for symbol in usual})

    def _attempt(self, guesses: _Ranges) -> tuple[Built, Profile]:
        # Sizes for static inputs go in too, so that the builder judges a contradiction.
        names = {value.name for value in self.stage.index.inputs}
        given = {name: sizes for name, sizes in self.stage.profile.items() if name in names}
        built = self.build(profile := given | needed_profile(self.stage, guesses))
        return built, profile | built.assumed

    def _runs(self, ranges: _Ranges, corner: int) -> bool:
        profile = needed_profile(self.stage, {s: (each[corner],) * 3 for s, each in ranges.items()})
        try:
            return bool(replace(self.reference, samples=()).cases(Stage(self.stage.index, profile)))
        except RunError:
            return False

    def _between_corners(self, frozen: _Ranges) -> tuple[Built, Profile]:
        ranges, varied = dict(frozen), []
        for group in _groups(frozen):
            larger = ranges | {s: (frozen[s][0], frozen[s][1], _grown(frozen[s][1])) for s in group}
            if all(ranges[s] == frozen[s] for s in group) and self._runs(larger, 2):
                ranges = larger
                varied.append(group)
        built, profile = self._attempt(ranges)
        if not (built.failure and varied) or self._attempt(frozen)[0].failure:
            return built, profile
        alone = (g for g in varied if self._attempt(frozen | {s: ranges[s] for s in g})[0].failure)
        axes = listing(_axis(self.stage, s) for s in next(alone, [s for g in varied for s in g]))
        words = built.failure.message.partition(": ")[2] or built.failure.message
        failure = replace(
            built.failure,
            rule="frozen-profile-only",
            message=f"builds the model for one shape, but not when {axes} varies: {words}",
            help="If one shape is enough, give it with --shapes.",
            cause=built.failure,
        )
        return replace(built, failure=failure), profile


def _groups(frozen: _Ranges) -> Iterable[list[str]]:
    """Each axis by itself; then those of one size, and all, since they may have to move together."""
    by_size = [[s for s in frozen if frozen[s] == size] for size in dict.fromkeys(frozen.values())]
    singles = [[symbol] for symbol in frozen] if len(frozen) <= _MAX_GROUPS else []
    return [*singles, *(group for group in (*by_size, list(frozen)) if len(group) > 1)]
