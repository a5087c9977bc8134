"""Turns a log, however it was saved, into a stream of plain lines."""

import codecs
import gzip
import html
import io
import json
import os
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, Any, TypeAlias, cast

from onnxdoc.errors import InputError
from onnxdoc.files.encoding import UNICODE, encoding_of

LogSource: TypeAlias = str | os.PathLike[str] | bytes | IO[bytes] | IO[str]

HEAD_BYTES = 1 << 20
_BLOCK_BYTES = 1 << 20
_ENCODINGS = [*UNICODE, "utf_16_le", "utf_16_be", "cp1252", "latin_1"]  # the last, for stray bytes
# The escape character is often lost, or spelt out, on the way to a forum.
_COLOUR = re.compile(
    r"\x1b\[[0-9;?]{0,20}[A-Za-z]|(?:\^|\\u001b|\\033|\\e|[\ufffd\u241b]|\^\[)?\[[0-9;]{1,12}m(?![a-z]?\])"
)
_HAS_COLOUR = re.compile(r"\[[0-9;]{1,12}m")
_INVISIBLE = {**dict.fromkeys("\u00a0\t", " "), **dict.fromkeys("\ufeff\u200b\0", "")}
# What editors and forums make of plain text, undone only where they would have made it, so that
# a node's name may hold the same characters.
_TYPOGRAPHY = [
    (marks, re.compile(pattern), plain)
    for marks, pattern, plain in (
        ("\u2018\u2019`", r"(?<!\w)[\u2018\u2019`]|[\u2019`](?!\w)|\u2019(?=[st]\b)", "'"),
        ("\u201c\u201d", r"(?<!\w)[\u201c\u201d]|\u201d(?!\w)", '"'),
        ("\u2192", r"(?<!\w)\u2192|\u2192(?!\w)", "->"),
        ("\u2013", r"(?<![^\s'\"])\u2013", "--"),
        ("\u2014", r"(?<!\S)\u2014", "---"),
        ("\u2026", r"\u2026(?!\w)", "..."),
    )
]
# What a shell, a linker and Windows print in a Chinese locale. A phrase needs Latin letters.
_CHINESE = {
    "段错误": "Segmentation fault",
    "核心已转储": "core dumped",
    "已杀死": "Killed",
    "未找到命令": "command not found",
    "没有那个文件或目录": "No such file or directory",
    "无法打开共享对象文件": "cannot open shared object file",
    "找不到指定的模块": "The specified module could not be found",
    "找不到指定的程序": "The specified procedure could not be found",
    "找不到 -l": "cannot find -l",
    "无法打开文件\u201c": "cannot open file '",
    "无法打开输入文件\u201c": "cannot open input file '",
    "无法解析的外部符号": "unresolved external symbol",
    "无法打开包括文件": "Cannot open include file",
    "由于找不到 ": "Could not find: ",
    "无法定位程序输入点": "procedure entry point",
    "已退出\uff0c代码为": "exit code",
    "无法打开 源 文件": "cannot open source file",
    '": 不是 "': '": is not a member of "',
    "没有成员": "has no member",
    "重写虚函数的限制性异常规范": "overriding virtual function has less restrictive exception ",
    "未定义的引用": " undefined reference to",
}
_SHAPE = re.compile(r"(?<![^\s:=,(\[+])-?\d+(?:[x\u00d7]-?\d+)+(?![^\s,.)\]+'\"])")
_ENTITY = re.compile(r"&(?:amp|lt|gt|quot|apos|nbsp|#x?[0-9a-fA-F]{2,4});")
_MARKDOWN_ESCAPE = re.compile(r"\\([_*\[\]])")
_BOLD = re.compile(r"\*\*(?<![\w*(]\*\*)(?!kw)([\w\[][^*\n]{3,2000}(?<=\S))\*\*(?![\w*])")
_TAG = re.compile(
    r"</?(?:br|p|pre|code|span|div|b|i|em|strong)\b[^<>\n]{0,200}>|\[/?(?:code|quote)\]"
)
_JSON_RECORD = re.compile(r'^\{"log": ?(".*)$', re.MULTILINE)


@dataclass(frozen=True)
class Source:
    name: str
    head: bytes
    stream: IO[bytes]

    @cached_property
    def encoding(self) -> str | None:
        """None for a file that is not text."""
        return encoding_of(self.head[: _whole_characters(self.head)], _ENCODINGS)

    def blocks(self) -> Iterator[str]:
        """Clean text. A block ends with a line, unless that line is longer than a block."""
        decoder = codecs.getincrementaldecoder(self.encoding or "utf-8")("replace")
        data, rest = self.head, ""
        while data:
            text, data = rest + decoder.decode(data), _read(self.stream, _BLOCK_BYTES, self.name)
            line_end = text.rfind("\n") + 1 or text.rfind("\r", 0, -1) + 1
            end = line_end if data and line_end else len(text)
            rest = text[end:]
            yield _cleaned(text[:end])


def _whole_characters(head: bytes) -> int:
    """Where to cut the start of a longer file so that no character of UTF-8, 16 or 32 is split."""
    ends = range(HEAD_BYTES // 4 * 4 - 4, 0, -4) if len(head) >= HEAD_BYTES else ()
    return next((end for end in ends if head[end] >> 6 != 0b10), len(head))


@contextmanager
def opened(log: LogSource) -> Iterator[Source]:
    with ExitStack() as stack:
        name, stream = _stream(log, stack)
        head = _read(stream, HEAD_BYTES, name)
        if head.startswith(b"\x1f\x8b"):
            packed = io.BufferedReader(_Rejoined(head, stream))
            stream = stack.enter_context(cast(IO[bytes], gzip.GzipFile(fileobj=packed)))
            head = _read(stream, HEAD_BYTES, name)
        yield Source(name, head, stream)


def _stream(log: Any, stack: ExitStack) -> tuple[str, IO[bytes]]:
    if isinstance(log, bytes):
        return "<log>", io.BytesIO(log)
    if hasattr(log, "read"):
        return "<log>", log
    if log == "-":
        return "<stdin>", cast(IO[bytes], getattr(sys.stdin, "buffer", sys.stdin))
    if not isinstance(log, str | os.PathLike) or "\n" in os.fspath(log):
        raise InputError(
            "Give a log as a path, as bytes or as an open file; for text, use io.StringIO."
        )
    try:
        return os.fspath(log), stack.enter_context(Path(log).open("rb"))
    except FileNotFoundError as error:
        raise InputError(f"{log} does not exist.") from error
    except IsADirectoryError as error:
        raise InputError(f"{log} is a folder, not a file.") from error
    except (OSError, ValueError) as error:
        raise InputError(f"{log} cannot be read: {error}.") from error


def _read(stream: Any, size: int, name: str) -> bytes:
    try:
        data = stream.read(size)
    except (OSError, EOFError, zlib.error, UnicodeError) as error:
        raise InputError(f"{name} cannot be read: {error}.") from error
    return data.encode(errors="replace") if isinstance(data, str) else bytes(data)


class _Rejoined(io.RawIOBase):
    """A stream with the bytes put back that were read from it."""

    def __init__(self, head: bytes, stream: IO[bytes]) -> None:
        self._parts = (io.BytesIO(head), stream)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._parts[0].read(len(buffer)) or self._parts[1].read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def _cleaned(text: str) -> str:
    """Lines keep their numbers. Each step is guarded by a search that costs far less.

    A search for one character is the cheapest by far.
    """
    if "\r" in text:
        # Within a line, a carriage return only redraws a progress bar.
        text = text.replace("\r\n", "\n").replace("\r", " " if "\n" in text else "\n")
    if "{" in text and '{"log":' in text:
        text = _JSON_RECORD.sub(_unwrapped, text)
    if "\x1b" in text or _HAS_COLOUR.search(text):
        text = _COLOUR.sub("", text)
    if (">" in text and ("</" in text or "<br" in text)) or "code]" in text:
        text = _TAG.sub("", text)
    if not text.isascii():
        for words, english in _CHINESE.items():
            text = text.replace(words, english)
    if "&" in text:
        text = _ENTITY.sub(lambda entity: html.unescape(entity[0]).replace("\n", " "), text)
    if "\\" in text and ("\\_" in text or "\\[" in text):
        text = _MARKDOWN_ESCAPE.sub(r"\1", text)
    if "*" in text and "**" in text:
        text = _BOLD.sub(r"\1", text)
    for mark, plain in _INVISIBLE.items():
        text = text.replace(mark, plain)
    for marks, pattern, plain in _TYPOGRAPHY:
        if any(mark in text for mark in marks):
            text = pattern.sub(plain, text)
    if "\u00d7" in text:
        text = _SHAPE.sub(lambda shape: shape[0].replace("\u00d7", "x"), text)
    return text


def _unwrapped(record: re.Match[str]) -> str:
    """Docker keeps each line as a JSON object."""
    with suppress(ValueError):
        return str(json.JSONDecoder().raw_decode(record[1])[0]).rstrip("\r\n").replace("\n", " ")
    return record[0]
