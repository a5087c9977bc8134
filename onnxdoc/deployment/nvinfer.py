"""A config of DeepStream's nvinfer, with the meaning that nvinfer gives its keys."""

import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

from onnxdoc import limits
from onnxdoc.deployment.config import ServerConfig, is_file
from onnxdoc.deployment.nvinfer_keys import CLASS_KEYS, DEPRECATED, PROPERTY_KEYS
from onnxdoc.deployment.setting import Setting
from onnxdoc.deployment.vision import Vision, is_probability
from onnxdoc.errors import InputError
from onnxdoc.files.calibration import read_cache
from onnxdoc.graph.index import Value

NETWORK_TYPES = {
    "detector": 0,
    "classifier": 1,
    "segmentation": 2,
    "instance-segmentation": 3,
    "other": 100,
}
PARSER_KEYS = {
    "detector": "parse-bbox-func-name",
    "classifier": "parse-classifier-func-name",
    "segmentation": "parse-segmentation-func-name",
    "instance-segmentation": "parse-bbox-instance-mask-func-name",
}
MODES = {0: "fp32", 1: "int8", 2: "fp16", 3: "best"}
MOST_BATCHES = 1024


def engine_name(stem: str, batch: int, device: str, mode: str) -> str:
    """Where nvinfer saves an engine that it builds."""
    return f"{stem}_b{batch}_{device}_{mode}.engine"


class Nvinfer(ServerConfig):
    """`config[key]` is a setting of the group 'property'."""

    server = "deepstream"
    deprecated = DEPRECATED

    def __getitem__(self, key: str) -> Setting:
        return self.root["property"][key]

    @property
    def is_readable(self) -> bool:
        return bool(self.root["property"].children)

    @staticmethod
    def keys_of(group: str) -> Mapping[str, str]:
        """The keys that nvinfer knows in that group, each with its type."""
        is_class = group.startswith("class-attrs-")
        return PROPERTY_KEYS if group == "property" else CLASS_KEYS if is_class else {}

    def file(self, key: str) -> Path | None:
        name = self[key].value
        if not name or "\0" in name:
            return None
        folder = self.path.resolve().parent if self.path.is_symlink() else self.path.parent
        path = folder / name
        short = Path(os.path.normpath(path))
        return short if os.path.realpath(short) == os.path.realpath(path) else path

    def has_file(self, key: str) -> bool:
        return is_file(self.file(key))

    def named_model(self) -> Path | None:
        return self.file("onnx-file") if self.has_file("onnx-file") else None

    @cached_property
    def vision(self) -> Vision | None:
        return Vision(self.model) if self.model else None

    @staticmethod
    def is_probability(output: Value) -> bool:
        return is_probability(output)

    @property
    def batch_size(self) -> int:
        size = self["batch-size"].value
        return size if size and 0 < size <= MOST_BATCHES else 1

    @property
    def least_batch(self) -> int:
        return 1 if self.dla_core is None else self.batch_size

    @property
    def network_type(self) -> str | None:
        """A name in NETWORK_TYPES, or None if the key holds none of theirs."""
        setting = self["network-type"]
        number = setting.value if setting.is_set else int(self["is-classifier"].value or 0)
        return next((name for name, each in NETWORK_TYPES.items() if each == number), None)

    @property
    def parser(self) -> Setting | None:
        """The key that names a custom parser for this type of network, whether set or not."""
        key = PARSER_KEYS.get(self.network_type or "")
        return self[key] if key else None

    @property
    def has_custom_parser(self) -> bool:
        return bool(self.parser and self.parser.value and self["custom-lib-path"].value)

    @property
    def has_custom_builder(self) -> bool:
        return bool(self["engine-create-func-name"].value and self["custom-lib-path"].value)

    @property
    def takes_frames(self) -> bool:
        """Whether nvinfer prepares the input itself."""
        return not self["input-tensor-from-meta"].value

    @property
    def dims(self) -> Setting:
        """'infer-dims', or the deprecated key that stands in for it."""
        settings = [self[key] for key in ("infer-dims", "uff-input-dims", "input-dims")]
        return next((each for each in settings if each.value is not None), settings[0])

    @property
    def image_size(self) -> tuple[int, int, int] | None:
        """Channels, height and width as the config gives them."""
        sizes = self.dims.value or []
        is_whole = len(sizes) == (3 if self.dims.key == "infer-dims" else 4) and min(sizes[:3]) > 0
        return (sizes[0], sizes[1], sizes[2]) if is_whole else None

    def input_sizes(self, batch: int) -> Mapping[str, Sequence[int | None]]:
        sizes: dict[str, list[int | None]] = {}
        for each in (each for each in self.inputs if each.shape):
            given: Sequence[int | None] = [None] * len(each.shape or ())
            if each is self.inputs[0] and len(given) == 4 and self.vision and self.image_size:
                channels, *area = self.image_size
                channels = self.vision.image_size[0] or channels
                is_last = self.vision.channel_axis == 3
                given = [None, *area, channels] if is_last else [None, channels, *area]
            pairs = zip(each.shape or (), given, strict=True)
            sizes[each.name] = [batch, *[d if isinstance(d, int) else n for d, n in pairs][1:]]
        return sizes

    @property
    def mode(self) -> str:
        """The precision that nvinfer builds with, as the engine's name has it."""
        mode = MODES.get(self["network-mode"].value, "fp32")
        has_scales = self["int8-calib-file"].value or self.has_custom_builder
        has_scales = has_scales or self["tlt-encoded-model"].value
        return "fp16" if mode in ("int8", "best") and not has_scales else mode

    @property
    def dla_core(self) -> int | None:
        core = self["use-dla-core"].value or 0
        return core if self["enable-dla"].value and core >= 0 else None

    @property
    def precision(self) -> str:
        if self["strongly-typed"].value:
            return "fp32"
        is_raised = self.dla_core is not None and self.mode == "fp32"
        return "fp16" if is_raised else self.mode.replace("best", "int8")

    @property
    def calibration_cache(self) -> Path | None:
        is_used = self.precision == "int8" and self.has_file("int8-calib-file")
        return self.file("int8-calib-file") if is_used and not self.cache_fault else None

    @cached_property
    def cache_fault(self) -> str | None:
        """Why the file of 'int8-calib-file' is no calibration cache, if it is there."""
        try:
            if self.has_file("int8-calib-file") and (path := self.file("int8-calib-file")):
                read_cache(path)
        except InputError as error:
            return str(error)
        return None

    @property
    def built_engine(self) -> str | None:
        """The name under which nvinfer saves an engine that it builds, as a path of the config."""
        sources = (self[key].value for key in ("tlt-encoded-model", "onnx-file"))
        stem = "model" if self.has_custom_builder else next(filter(None, sources), None)
        device = f"gpu{self['gpu-id'].value or 0}"
        device = device if self.dla_core is None else f"dla{self.dla_core}"
        return stem and engine_name(stem, self.batch_size, device, self.mode)

    def head_of(self, key: str) -> bytes | None:
        """The file that the key names, up to the size of a file of labels. None if it cannot be read."""
        try:
            if self.has_file(key) and (path := self.file(key)):
                with path.open("rb") as stream:
                    return stream.read(limits.LABEL_BYTES)
        except OSError:
            pass
        return None
