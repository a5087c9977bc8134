"""One state of a model, from the original to the last round of fixes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from onnxdoc.analysis.index import Index
from onnxdoc.diagnosis.finding import Finding
from onnxdoc.graph.profile import Profile
from onnxdoc.verification.runtime.adapter import Adapter


@dataclass(frozen=True, eq=False)
class Stage:
    index: Index
    profile: Profile = field(default_factory=dict)
    adapters: Sequence[Adapter] = ()
    """They translate between the original's inputs and outputs and this model's."""
    applied: Sequence[Finding] = ()
    previous: "Stage | None" = None
    causes: Sequence[Finding] = ()
    """The findings of the round that led here, with their subjects in the previous stage."""
    originals: Mapping[str, str] = field(default_factory=dict)
    """For each result of a copied node, the value that it was copied from, oldest first."""
    is_lossy: bool = False
    is_patched: bool = True
    """It came from patches, so a name that the original has too means the same in both."""
    makers: Mapping[str, int] = field(default_factory=dict)
    """For each value that a patch added, the place in `applied` of its finding."""

    @property
    def history(self) -> list["Stage"]:
        """From the original to this one."""
        stages = [self]
        while previous := stages[-1].previous:
            stages.append(previous)
        return stages[::-1]

    @property
    def is_redefined(self) -> bool:
        """Whether the round that led here gave a broken node its meaning."""
        return any(each.fix and each.fix.redefines for each in self.causes)
