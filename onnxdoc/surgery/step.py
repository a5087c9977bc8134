"""Applies one round of fixes to a stage."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from onnxdoc import protos
from onnxdoc.analysis.index import Index
from onnxdoc.diagnosis.finding import Finding, FixKind
from onnxdoc.graph.profile import Profile, Range, Sizes
from onnxdoc.surgery.patch import Edits
from onnxdoc.surgery.splice import splice
from onnxdoc.verification.runtime.adapter import Adapter
from onnxdoc.verification.stage import Stage


@dataclass(frozen=True, eq=False)
class Step:
    """A finding, and the edits that its fix wrote."""

    finding: Finding
    edits: Edits

    @property
    def applied(self) -> Finding:
        finding = self.finding.detached()
        fix = finding.fix and replace(finding.fix, cost=self.edits.cost or finding.fix.cost)
        return replace(finding, fix=fix)


def after(stage: Stage, steps: Sequence[Step], names: protos.Names) -> Stage:
    index = Index(splice(stage.index, [step.edits for step in steps], names))
    adapters = [adapter for step in steps for adapter in step.edits.adapters]
    patches = (patch for step in steps for patch in step.edits.scopes.values())
    fixes = filter(None, (step.finding.fix for step in steps))
    originals = {new: old for each in patches for new, old in each.originals.items()}
    return Stage(
        index,
        _carried_over(stage.profile, adapters, stage.index, index),
        (*stage.adapters, *adapters),
        (*stage.applied, *(step.applied for step in steps)),
        stage,
        [step.finding for step in steps],
        {**stage.originals, **originals},
        stage.is_lossy or any(fix.kind is FixKind.LOSSY and not fix.redefines for fix in fixes),
        makers={**stage.makers, **_makers(steps, len(stage.applied))},
    )


def _makers(steps: Sequence[Step], first: int) -> dict[str, int]:
    patches = (
        (place, each)
        for place, step in enumerate(steps, first)
        for each in step.edits.scopes.values()
    )
    return {name: place for place, patch in patches for name in patch.results}


def _carried_over(profile: Profile, adapters: list[Adapter], old: Index, new: Index) -> Profile:
    """A profile describes the fixed model, but one that only fits the old inputs follows them."""
    before = {value.name: value.declared_shape for value in old.inputs}
    after = {value.name: value.declared_shape for value in new.inputs}
    moves = {name: perm for adapter in adapters for name, perm in adapter.moved_axes.items()}
    carried = {}
    for name, sizes in profile.items():
        if name in moves and _agreement(before[name], sizes) > _agreement(after[name], sizes):
            carried[name] = Range(*(tuple(each[axis] for axis in moves[name]) for each in sizes))
        elif name in after and name not in moves:
            carried[name] = Range(*(_resized(each, before[name], after[name]) for each in sizes))
        elif name in after or name not in before:
            carried[name] = sizes
    return carried


def _resized(sizes: Sizes, before: protos.Shape | None, after: protos.Shape | None) -> Sizes:
    if before is None or after is None or not len(sizes) == len(before) == len(after):
        return sizes
    return tuple(
        new if size == old and isinstance(new, int) else size
        for size, old, new in zip(sizes, before, after, strict=True)
    )


def _agreement(shape: protos.Shape | None, sizes: Range) -> int:
    if shape is None or any(len(each) != len(shape) for each in sizes):
        return 0
    return sum(dim == size for dim, size in zip(shape, sizes.opt, strict=True))
