"""A config.pbtxt of Triton, with the model repository around it."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from onnxdoc.analysis.inputs import is_shape_input, upstream
from onnxdoc.deployment.config import Binding, ServerConfig, is_file
from onnxdoc.deployment.setting import Setting, Word

if TYPE_CHECKING:
    from onnxdoc.logs.engine_file import EngineHeader

PLATFORMS = {"tensorrt": "tensorrt_plan", "onnxruntime": "onnxruntime_onnx"}
_FILES = {"tensorrt": "model.plan", "onnxruntime": "model.onnx"}
_HEADER_BYTES = 1 << 20


def data_type(name: str) -> Word | None:
    """Triton's word for one of NumPy's types."""
    word = name.replace("bfloat", "bf").replace("float", "fp").replace("object", "string")
    is_known = re.fullmatch(r"bool|string|bf16|fp(16|32|64)|u?int(8|16|32|64)", word)
    return Word(f"TYPE_{word.upper()}") if is_known else None


class Tensor(NamedTuple):
    """An entry of 'input' or 'output', and what the engine has under its name."""

    entry: Setting
    name: str
    binding: Binding | None

    @property
    def sizes(self) -> Setting:
        """The setting that the engine's shape is compared with."""
        reshape = self.entry["reshape"]
        return reshape["shape"] if reshape.is_set else self.entry["dims"]

    @property
    def dims(self) -> list[int] | None:
        """None if auto-complete is left to fill them in."""
        return self.sizes.value or [] if self.entry["reshape"].is_set else self.sizes.value or None

    @property
    def is_shape_input(self) -> bool:
        binding = self.binding
        return bool(binding and self.entry.key == "input" and is_shape_input(binding.value))


class Triton(ServerConfig):
    """`config[key]` is a field at the top of the file."""

    server = "triton"
    platforms = PLATFORMS
    data_type = staticmethod(data_type)

    def __getitem__(self, key: str) -> Setting:
        return self.root[key]

    @property
    def folder_name(self) -> str:
        return Path(os.path.abspath(self.path)).parent.name  # noqa: PTH100 (links stay as they are)

    def has_file(self, name: str) -> bool:
        """Beside the config."""
        return is_file(self.path.parent / name)

    @staticmethod
    def word(name: str) -> Word:
        """The name of an enum's value, for `expected`."""
        return Word(name)

    @cached_property
    def folders(self) -> list[Path]:
        """Those beside the file, if it has the name that Triton looks for."""
        with suppress(OSError):
            if self.path.name == "config.pbtxt":
                return sorted(filter(os.path.isdir, self.path.parent.iterdir()))
        return []

    @property
    def versions(self) -> list[Path]:
        """The version folders that Triton loads, newest first."""
        numbered = (each for each in self.folders if re.fullmatch("0|[1-9][0-9]{0,17}", each.name))
        found = sorted(numbered, key=lambda each: -int(each.name))
        policy = self["version_policy"]
        if policy["specific"].is_set:
            return [
                each for each in found if int(each.name) in policy["specific"].get("versions", [])
            ]
        return found if policy["all"].is_set else found[: policy["latest"].get("num_versions", 1)]

    @cached_property
    def backend(self) -> str | None:
        """As the config names it, or as auto-complete finds it from the files."""
        platform, named = self["platform"].value, self["default_model_filename"].value
        if self["backend"].value or platform:
            backends = {each: backend for backend, each in PLATFORMS.items()}
            return str(self["backend"].value or backends.get(platform, platform))
        for backend, name in (_FILES | {"python": "model.py", "pytorch": "model.pt"}).items():
            if named == name or (not named and any(is_file(v / name) for v in self.versions)):
                return backend
        return None

    @property
    def uses_tensorrt(self) -> bool:
        return self.backend in ("tensorrt", None)

    @property
    def uses_onnx(self) -> bool:
        return self.backend in (*PLATFORMS, None)

    @property
    def model_filename(self) -> str:
        return self["default_model_filename"].value or _FILES.get(self.backend or "tensorrt", "")

    def named_model(self) -> Path | None:
        # nvinfer's engines keep the model's name at the start of theirs.
        stem = re.sub(r"\.onnx.*|\.[^.]*$", "", self.model_filename)
        folders = [*self.versions, self.path.parent] if self.uses_onnx else []
        paths = [folder / f"{name}.onnx" for folder in folders for name in (stem, "model")]
        for folder in folders if self.path.name == "config.pbtxt" else []:
            found = list(folder.glob("*.onnx"))
            paths += found if len(found) == 1 else []
        return next(filter(is_file, paths), None)

    def plans(self) -> Iterator[tuple[Path, "EngineHeader | None"]]:
        """Each engine file that Triton would load. The header is None if it is no engine's."""
        from onnxdoc.logs.engine_file import engine_header  # so that `check` starts sooner

        names = [self.model_filename, *self.root.get("cc_model_filenames", {}).values()]
        for path in filter(is_file, (folder / name for folder in self.versions for name in names)):
            with suppress(OSError), path.open("rb") as stream:
                yield path, engine_header(stream.read(_HEADER_BYTES))

    @cached_property
    def tensors(self) -> list[Tensor]:
        found = []
        for key, bound in (("input", self.inputs), ("output", self.outputs)):
            by_name = {each.name: each for each in bound}
            named = ((entry, entry.get("name", "")) for entry in self.root.all(key))
            found += [Tensor(entry, name, by_name.get(name)) for entry, name in named]
        return found

    def may_be_shape(self, output: Binding) -> bool:
        """Whether TensorRT may work an output out from sizes alone, and so call it a shape tensor."""
        value = output.value
        if value.is_input or not output.type.startswith("int") or len(output.shape or ()) > 1:
            return False
        sources = upstream(value, lambda node, _: node.op not in ("Shape", "Size"))
        return self.uses_tensorrt and all(is_shape_input(each) for each in sources if each.is_input)

    @property
    def batch_size(self) -> int:
        return max(int(self.root.get("max_batch_size", 0)), 0)

    @cached_property
    def is_batched(self) -> bool:
        """Whether `dims` leave out a batch axis. Auto-complete takes a size of 0 as not given."""
        short = [
            len(each.dims) + 1 == len(each.binding.shape)
            for each in self.tensors
            if each.dims and each.binding and each.binding.shape
            if not (each.is_shape_input or self.may_be_shape(each.binding))
        ]
        return self.batch_size > 0 or (self.uses_tensorrt and bool(short) and all(short))

    def input_sizes(self, batch: int) -> Mapping[str, Sequence[int | None]]:
        listed = {each.name: each.dims for each in self.tensors if each.entry.key == "input"}
        ragged = {each.name for each in self.tensors if each.entry.get("allow_ragged_batch")}
        sizes = {}
        for each in self.inputs:
            if not each.shape or each.name in ragged or is_shape_input(each.value):
                continue
            lead = [batch] * self.is_batched
            dims = listed.get(each.name) or []
            if len(lead) + len(dims) != len(each.shape):
                dims = [-1] * (len(each.shape) - len(lead))
            sizes[each.name] = [
                dim if isinstance(dim, int) else size if size > 0 else None
                for dim, size in zip(each.shape, [*lead, *dims], strict=True)
            ]
        return sizes
