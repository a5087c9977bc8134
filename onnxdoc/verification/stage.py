"""One state of the model during the fix loop."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from onnxdoc import protos
from onnxdoc.analysis.index import Index
from onnxdoc.diagnosis.context import Context
from onnxdoc.diagnosis.finding import Finding, FixKind
from onnxdoc.graph.profile import Profile, Range, Sizes
from onnxdoc.surgery.patch import Edits
from onnxdoc.surgery.splice import splice
from onnxdoc.verification.runtime.adapter import Adapter


@dataclass(frozen=True, eq=False)
class Step:
    """A finding, and the edits that its fix wrote."""

    finding: Finding
    edits: Edits


@dataclass(frozen=True, eq=False)
class Stage:
    index: Index
    context: Context
    applied: tuple[Finding, ...] = ()
    adapters: tuple[Adapter, ...] = ()
    previous: "Stage | None" = None
    causes: Sequence[Finding] = ()
    """The findings that led here, with their subjects in the previous stage."""

    @property
    def history(self) -> list["Stage"]:
        """From the original to this one."""
        stages = [self]
        while previous := stages[-1].previous:
            stages.append(previous)
        return stages[::-1]

    @property
    def is_lossy(self) -> bool:
        return any(
            each.fix
            and each.fix.kind is FixKind.LOSSY
            and not (each.fix.redefines or each.fix.precision)
            for each in self.applied
        )

    @property
    def is_redefined(self) -> bool:
        """Whether the round that led here gave a broken node its meaning."""
        return any(each.fix and each.fix.redefines for each in self.causes)

    def after(self, steps: Sequence[Step], names: protos.Names) -> "Stage":
        index = Index(splice(self.index, [step.edits for step in steps], names))
        adapters = [adapter for step in steps for adapter in step.edits.adapters]
        profile = _carried_over(self.context.profile, adapters, self.index, index)
        return Stage(
            index,
            replace(self.context, profile=profile, scales=_inherited(self.context.scales, steps)),
            (*self.applied, *(step.finding.detached() for step in steps)),
            (*self.adapters, *adapters),
            self,
            [step.finding for step in steps],
        )


def _inherited(
    scales: Mapping[str, float] | None, steps: Sequence[Step]
) -> Mapping[str, float] | None:
    """A copy of a node, as in another layout, has the range that the cache gives its original."""
    if scales is None:
        return None
    patches = (patch for step in steps for patch in step.edits.scopes.values())
    copies = {new: old for patch in patches for new, old in patch.originals.items()}
    return {new: scales[old] for new, old in copies.items() if old in scales} | dict(scales)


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
