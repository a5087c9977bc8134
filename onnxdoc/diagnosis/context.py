"""What the user asked for, as rules see it."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from onnxdoc.graph.profile import Profile
from onnxdoc.target.target import Target


@dataclass(frozen=True)
class Context:
    target: Target
    profile: Profile = field(default_factory=dict)
    """The sizes that the engine is meant for, by input; often incomplete or empty."""
    precision: str = "fp32"
    _: KW_ONLY
    allow_lossy: bool = False
    """For a rule that has both an exact fix and a faster, lossy one."""
    allow_interface_change: bool = False
    """Likewise for one whose better fix changes the inputs or outputs."""
    requests: Mapping[str, Any] = field(default_factory=dict)
    """The changes that the user asked for, by the names that rules list in `serves`."""
    guessed_axes: frozenset[str] = frozenset()
    """Those that `--dims` left out, for which the profile holds the usual sizes."""
    applied: frozenset[str] = frozenset()
    """The ids of the rules whose fixes led to this model."""
