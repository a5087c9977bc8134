"""Rewrites the tensors of a serialized model without parsing, or even reading, the rest."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import BinaryIO, NamedTuple, TypeAlias

LENGTH_DELIMITED = 2
_FIXED_WIDTHS = {1: 8, 5: 4}
_MAX_DEPTH = 100  # protobuf's own limit

# For each message that can hold a tensor: field number -> the message in that field.
_CHILDREN = {
    "model": {7: "graph", 25: "function"},
    "function": {7: "node"},
    "graph": {1: "node", 5: "tensor"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph"},
}


class WireError(ValueError):
    """The bytes are not a protobuf message."""


class TruncatedError(WireError):
    """A field runs past the end of its message."""


class TooDeepError(WireError):
    """Messages are nested more deeply than protobuf reads."""


@dataclass(frozen=True)
class Span:
    """Bytes that stay in a weight file until they are needed."""

    location: str
    offset: int
    length: int

    def __len__(self) -> int:
        return self.length


Chunk: TypeAlias = bytes | Span


class Field(NamedTuple):
    number: int
    wire_type: int
    start: int
    payload: int
    end: int


def read_range(stream: BinaryIO, start: int, end: int) -> bytes:
    stream.seek(start)
    return stream.read(end - start)


def field_header(number: int, length: int) -> bytes:
    encoded = bytearray()
    for value in (number << 3 | LENGTH_DELIMITED, length):
        while value > 0x7F:
            encoded.append(value & 0x7F | 0x80)
            value >>= 7
        encoded.append(value)
    return bytes(encoded)


def _varint(data: bytes, position: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 70, 7):
        if position >= len(data):
            raise TruncatedError
        byte = data[position]
        position += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value, position
    raise WireError


def fields(stream: BinaryIO, start: int, end: int) -> Iterator[Field]:
    while start < end:
        head = read_range(stream, start, min(start + 20, end))
        tag, used = _varint(head, 0)
        wire_type = tag & 7
        if tag < 8:
            raise WireError
        if wire_type == LENGTH_DELIMITED:
            length, used = _varint(head, used)
        elif wire_type == 0:
            length = _varint(head, used)[1] - used
        elif wire_type in _FIXED_WIDTHS:
            length = _FIXED_WIDTHS[wire_type]
        else:
            raise WireError
        stop = start + used + length
        if stop > end:
            raise TruncatedError
        yield Field(tag >> 3, wire_type, start, start + used, stop)
        start = stop


def rewrite_tensors(
    stream: BinaryIO,
    size: int,
    worth_entering: Callable[[int, int], bool],
    rewrite: Callable[[int, int], list[Chunk]],
) -> list[Chunk]:
    """Pass each tensor's byte range through `rewrite`, and mend the lengths around it.

    A nested message is copied unread unless `worth_entering` accepts its range.
    """

    def visit(kind: str, start: int, end: int, depth: int) -> list[Chunk]:
        if kind == "tensor":
            return rewrite(start, end)
        if depth > _MAX_DEPTH:
            raise TooDeepError
        chunks: list[Chunk] = []
        children = _CHILDREN[kind]
        copied = start
        for field in fields(stream, start, end):
            is_child = field.wire_type == LENGTH_DELIMITED and field.number in children
            if is_child and worth_entering(field.payload, field.end):
                inner = visit(children[field.number], field.payload, field.end, depth + 1)
                chunks.append(read_range(stream, copied, field.start))
                chunks.append(field_header(field.number, sum(map(len, inner))))
                chunks += inner
                copied = field.end
        chunks.append(read_range(stream, copied, end))
        return chunks

    return visit("model", 0, size, 0)
