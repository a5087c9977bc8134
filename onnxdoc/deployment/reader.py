"""Tells a server's config from other files, and reads it."""

import codecs
import re
from contextlib import suppress
from pathlib import Path

from onnxdoc import limits
from onnxdoc.deployment import key_file
from onnxdoc.deployment.config import ServerConfig
from onnxdoc.deployment.nvinfer import Nvinfer
from onnxdoc.deployment.nvinfer_values import read_values
from onnxdoc.deployment.setting import Fault, Setting
from onnxdoc.deployment.triton import Triton
from onnxdoc.errors import InputError
from onnxdoc.files.encoding import text_of
from onnxdoc.files.reader import open_file
from onnxdoc.text import listing

_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
# Other plugins of DeepStream have a group 'property' too, but none of these keys.
_OWN_KEY = re.compile(
    r"""(?:^|[\r{,])[ \t"']*(?:onnx-file|model-file|uff-file|tlt-encoded-model|net-scale-factor
    |network-mode|infer-dims|model-color-format|model-engine-file)["' \t]*[=:]""",
    re.MULTILINE | re.VERBOSE,
)
_PROPERTY = re.compile(r"^[ \t]*(?:\[property\]|property[ \t]*:)", re.MULTILINE)
_OF_AN_APPLICATION = re.compile(r"^[ \t\[]*(?:primary|secondary)-gie\d*[\]:]", re.MULTILINE)
_NAMED_CONFIG = re.compile(r"^[ \t]*config-file(?:-path)?[ \t]*[=:][ \t]*(\S+)", re.MULTILINE)


def is_config(path: Path) -> bool:
    """Whether a search should take it for one. A file that cannot be read is taken, to be reported."""
    if path.suffix.lower() == ".pbtxt":
        return path.name == "config.pbtxt"
    with suppress(InputError):
        text = _text(_head(path)[: limits.CONFIG_BYTES], path)
        return bool(_PROPERTY.search(text) and _OWN_KEY.search(text))
    return False


def read_config(path: Path) -> ServerConfig:
    data = _head(path)
    if len(data) > limits.CONFIG_BYTES:
        raise InputError(f"{path} is over {limits.CONFIG_BYTES >> 10} KiB, too large for a config.")
    text = _text(data, path)
    if "\0" in text:
        raise InputError(f"{path} is not text in UTF-8, so it is no config.")
    lines, faults = re.split(r"\r?\n", text), []
    if len(lines) > limits.CONFIG_SETTINGS:
        raise InputError(
            f"{path} has over {limits.CONFIG_SETTINGS:,} lines, too many for a config."
        )
    is_yaml = path.suffix in (".yml", ".yaml")
    if data.startswith(_MARKS) and not is_yaml:
        reason = "starts with a byte-order mark" if data.startswith(_MARKS[0]) else "is in UTF-16"
        advice = "Save it as UTF-8 with no byte-order mark (BOM)."
        faults.append(Fault(Setting("", 1, ""), f"the file {reason}", advice))
    is_pbtxt = path.suffix.lower() == ".pbtxt"
    # To protobuf a CR is a space, and so it matters only that it ends no comment.
    if "\n" not in text.rstrip() and "\r" in text.rstrip() and ("#" in text or not is_pbtxt):
        advice = "Save it with LF or CRLF at the end of each line."
        faults.append(Fault(Setting("", 1, ""), "the lines end in CR alone", advice))
        text, lines = text.replace("\r", "\n"), text.split("\r")
    if is_pbtxt:
        from onnxdoc.deployment import pbtxt

        if re.search(r"^[ \t]*infer_config\b", text, re.MULTILINE):
            raise InputError(_OF_NVINFERSERVER.format(path))
        root, found = pbtxt.parse(_without_surrogates(text))
        return Triton(path, lines, root, faults + found)
    _require_nvinfer(text, path)
    if is_yaml:
        from onnxdoc.deployment import yaml_file

        try:
            (root, found), readers = yaml_file.parse(_without_surrogates(text)), yaml_file.READERS
        except InputError as error:
            raise InputError(f"{path} is too large for a config: {error}.") from error
    else:
        (root, found), readers = key_file.parse(text), key_file.READERS
    return Nvinfer(path, lines, root, faults + found, read_values(root, readers))


_OF_NVINFERSERVER = (
    "{} is a config of nvinferserver; check the config.pbtxt of the model that it names."
)


def _head(path: Path) -> bytes:
    with open_file(path).open() as stream:
        return stream.read(limits.CONFIG_BYTES + 1)


def _text(data: bytes, path: Path) -> str:
    """The servers read bytes, and so take a comment in any encoding."""
    if data.startswith(_MARKS):
        return text_of(data, str(path))
    return data.decode(errors="surrogateescape")


def _without_surrogates(text: str) -> str:
    return text.encode(errors="replace").decode()


def _require_nvinfer(text: str, path: Path) -> None:
    if _OF_AN_APPLICATION.search(text) and not _PROPERTY.search(text):
        named = listing(dict.fromkeys(_NAMED_CONFIG.findall(text))) or "the one that it names"
        raise InputError(f"{path} is a config of an application, not of nvinfer; check {named}.")
    if re.search(r"^[ \t]*infer_config\b", text, re.MULTILINE):
        raise InputError(_OF_NVINFERSERVER.format(path))
    is_another_plugin = re.search(r"^[ \t]*enable[ \t]*[=:]", text, re.MULTILINE)
    if not _OWN_KEY.search(text) and (is_another_plugin or not _PROPERTY.search(text)):
        raise InputError(
            f"{path} is not an ONNX model, nor a config of nvinfer: it has no group 'property' "
            "with a key such as 'onnx-file'."
        )
