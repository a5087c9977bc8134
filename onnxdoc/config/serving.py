"""What `package` is told that a graph cannot say."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

from onnxdoc import limits
from onnxdoc.config.arguments import PathArg, one_of, positive
from onnxdoc.config.options import Group
from onnxdoc.errors import InputError
from onnxdoc.files.encoding import text_of
from onnxdoc.files.reader import open_file

LabelsArg: TypeAlias = PathArg | Sequence[str] | None

SERVERS = ("deepstream", "triton")
_NETWORK_TYPES = ("detector", "classifier", "segmentation", "instance-segmentation", "other")
_OF_DEEPSTREAM = ("network_type", "parser_lib", "parser_function", "letterbox")


@dataclass(frozen=True, kw_only=True)
class ServingOptions(Group):
    server: str
    batch_size: int | None = None
    labels: LabelsArg = None
    network_type: str | None = None
    parser_lib: PathArg | None = None
    parser_function: str | None = None
    letterbox: bool | None = None
    overwrite: bool = False

    def __post_init__(self) -> None:
        one_of("server", self.server, SERVERS)
        one_of("network_type", self.network_type, [None, *_NETWORK_TYPES])
        if not isinstance(positive("batch_size", self.batch_size), int | None):
            raise InputError("batch_size must be a whole number.")
        for name in _OF_DEEPSTREAM if self.server != "deepstream" else ():
            if getattr(self, name) is not None:
                raise InputError(f"--{name.replace('_', '-')} is only for DeepStream.")
        if self.parser_function is not None and not self.parser_lib:
            raise InputError("--parser-function needs --parser-lib.")
        if self.parser_function is not None and not self.parser_function.isidentifier():
            raise InputError("--parser-function takes the name of a C function.")

    def completed_by(self, stored: Mapping[str, Any]) -> "ServingOptions":
        """With what the config file says for this server, where the caller did not say."""
        foreign = _OF_DEEPSTREAM if self.server != "deepstream" else ()
        unsaid = (name for name in stored if getattr(self, name) is None and name not in foreign)
        return replace(self, **{name: stored[name] for name in unsaid})

    def label_names(self) -> list[str] | None:
        """A file has one on each line, or all on one line and joined by ';'."""
        if not isinstance(self.labels, str | os.PathLike):
            return None if self.labels is None else [str(each) for each in self.labels]
        file = open_file(Path(self.labels))
        if file.size > limits.LABEL_BYTES:
            raise InputError(f"{self.labels} is too large to be a file of labels.")
        with file.open() as stream:
            lines = re.split(r"\r\n?|\n", text_of(stream.read(), str(self.labels)))
        names = [line.strip() for line in lines if line.strip()]
        if not names:
            raise InputError(f"{self.labels} holds no label.")
        return names[0].rstrip(";").split(";") if len(names) == 1 else names
