"""What a rule sees of any server's config, and of the engine that it is for."""

from __future__ import annotations

import bisect
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import ClassVar, NamedTuple

from onnxdoc import protos
from onnxdoc.analysis.index import Index
from onnxdoc.analysis.inputs import Ranges
from onnxdoc.deployment.setting import Fault, Setting
from onnxdoc.graph.index import Value
from onnxdoc.protos import Shape
from onnxdoc.target.target import Target

HEADING = "# Written by onnxdoc for --target "


class Binding(NamedTuple):
    """An input or output of the engine."""

    name: str
    type: str
    """NumPy's name for it, or 'unknown'."""
    shape: Shape | None
    value: Value


def bindings(values: Sequence[Value], target: Target | None) -> list[Binding]:
    """With the types that this target's parser gives them, or with no target ONNX's."""
    narrowed = {"float64": "float32"} if target else {}
    narrowed |= {"int64": "int32"} if target and not target.has_int64 else {}
    types = {v: "unknown" if v.dtype is None else protos.type_name(v.dtype) for v in values}
    return [Binding(v.name, narrowed.get(name, name), v.shape, v) for v, name in types.items()]


def is_file(path: Path | None) -> bool:
    return path is not None and os.path.isfile(path)  # noqa: PTH113 (it never raises)


@dataclass(frozen=True)
class ServerConfig:
    server: ClassVar[str]
    unconfirmed_mark: ClassVar[str] = "# TO CONFIRM:"
    """Starts the comment above a setting that `package` could not learn from the model."""

    path: Path
    lines: Sequence[str]
    root: Setting
    syntax_faults: Sequence[Fault]
    value_faults: Sequence[Fault] = ()
    model: Index | None = None
    """None if there is none to compare with. `inputs` and `outputs` are then empty."""
    target: Target | None = None
    is_model_given: bool = False
    """The user named the model, so the config may be far from the files that it names."""

    @property
    def is_readable(self) -> bool:
        """If not, only the rules for its syntax run."""
        return bool(self.root.children) or not self.syntax_faults

    @property
    def uses_tensorrt(self) -> bool:
        return True

    @property
    def uses_onnx(self) -> bool:
        """Whether an ONNX model can be what it serves."""
        return True

    @cached_property
    def inputs(self) -> list[Binding]:
        return self._bound(self.model.inputs if self.model else [])

    @cached_property
    def outputs(self) -> list[Binding]:
        return self._bound(self.model.outputs if self.model else [])

    def _bound(self, values: Sequence[Value]) -> list[Binding]:
        return bindings(values, self.target if self.uses_tensorrt else None)

    @property
    def written_for(self) -> str | None:
        """The target that `package` names on the first line."""
        first = self.lines[0].strip()
        return first.removeprefix(HEADING) if first.startswith(HEADING) else None

    def unconfirmed(self) -> Iterator[tuple[Setting, str]]:
        """Each setting that is marked, with the words of its mark."""
        settings = sorted(self.root.walk(), key=lambda each: each.line)
        for number, line in enumerate(map(str.strip, self.lines), start=1):
            if line.startswith(self.unconfirmed_mark):
                at = bisect.bisect(settings, number, key=lambda each: each.line)
                if at < len(settings):
                    yield settings[at], line.removeprefix(self.unconfirmed_mark).strip()

    def named_model(self) -> Path | None:
        """The ONNX file that it names or that lies with it, if that exists."""
        raise NotImplementedError

    def input_sizes(self, batch: int) -> Mapping[str, Sequence[int | None]]:
        """The sizes that the server gives the inputs at this batch size. None where it is free."""
        raise NotImplementedError

    @property
    def batch_size(self) -> int:
        raise NotImplementedError

    @property
    def least_batch(self) -> int:
        return 1

    @property
    def precision(self) -> str | None:
        """If the config sets one."""
        return None

    @property
    def calibration_cache(self) -> Path | None:
        return None

    def axis_ranges(self) -> Ranges:
        """What the config says about each dynamic axis of the inputs."""
        least, most = self.input_sizes(self.least_batch), self.input_sizes(self.batch_size)
        ranges: Ranges = {}
        for each in self.inputs:
            sizes = (sizes.get(each.name, ()) for sizes in (least, most))
            for axis, low, high in zip(each.shape or (), *sizes, strict=False):
                if isinstance(axis, str) and low and high:
                    ranges.setdefault(str(axis), (low, high, high))
        return ranges
