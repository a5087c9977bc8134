"""Tensor data that is left where it lies, and fetched on demand."""

import io
import os
import weakref
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from onnx import ModelProto, TensorProto, numpy_helper

from onnxdoc.errors import InputError
from onnxdoc.files import wire
from onnxdoc.files.atomic import scratch_folder
from onnxdoc.files.wire import Chunk, Span
from onnxdoc.protos import Array, all_tensors, copy_of, onnx_type

# The location given to data that lies inside the model's own file.
EMBEDDED = "#embedded-in-the-model"
# The location of large tensors that a fix has made. They are written as embedded ones are.
SPILLED = f"{EMBEDDED}-later"
# Tensors up to this size are always read: shape inference needs their values.
SMALL_BYTES = 4096

ALIGNMENT = 4096  # lets runtimes map the data instead of copying it
_FLOAT_DATA, _RAW_DATA = 4, 9
_BLOCK_BYTES = 256 << 10  # larger ones leave the cache, and copy at half the speed


class WeightFile:
    """A file that must stay as it was when the model was read."""

    def __init__(self, path: Path) -> None:
        self.path = path
        status = path.stat()
        self.size = status.st_size
        self._modified = status.st_mtime_ns

    def open(self) -> BinaryIO:
        try:
            status = self.path.stat()
            if (status.st_size, status.st_mtime_ns) != (self.size, self._modified):
                raise InputError(f"{self.path} changed while it was in use.")
            return self.path.open("rb")
        except OSError as error:
            raise InputError(f"{self.path} cannot be read: {error.strerror}.") from error


class Spill(WeightFile):
    """A temporary file that grows, and that lasts as long as a model refers to it."""

    def __init__(self) -> None:
        with ExitStack() as stack:
            path = stack.enter_context(scratch_folder()) / "weights"
            path.touch()
            weakref.finalize(self, stack.pop_all().close)
        super().__init__(path.resolve())

    def open(self) -> BinaryIO:
        return self.path.open("rb")

    def append(self, array: Array) -> Span:
        span = Span(SPILLED, self.size + -self.size % ALIGNMENT, array.nbytes)
        try:
            with self.path.open("r+b") as stream:
                stream.seek(span.offset)
                stream.write(array.tobytes())
        except OSError as error:
            raise InputError(f"A temporary file cannot be written: {error.strerror}.") from error
        self.size = span.offset + span.length
        return span


def is_external(tensor: TensorProto) -> bool:
    return tensor.data_location == TensorProto.EXTERNAL


def point_at(tensor: TensorProto, span: Span) -> None:
    del tensor.external_data[:]
    tensor.data_location = TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value=span.location)
    tensor.external_data.add(key="offset", value=str(span.offset))
    tensor.external_data.add(key="length", value=str(span.length))


@dataclass
class Weights:
    """The sources that a model's external references lead to, by location."""

    sources: dict[str, WeightFile | bytes] = field(default_factory=dict)
    # By offset: the field that held embedded data, and whether `data_location` was written.
    _forms: dict[int, tuple[int, bool]] = field(default_factory=dict)

    @property
    def paths(self) -> list[Path]:
        return [source.path for source in self.sources.values() if isinstance(source, WeightFile)]

    @property
    def has_data_files(self) -> bool:
        return any(not location.startswith(EMBEDDED) for location in self.sources)

    @property
    def total_bytes(self) -> int:
        """Of the files, the graph included."""
        return sum(map(self.size, self.sources))

    def allowance(self, limit: int) -> int:
        """A limit on memory, for a model of this size."""
        return limit + 4 * self.total_bytes

    def store(self, array: Array) -> TensorProto:
        """A nameless tensor of one of NumPy's own types. A large one is kept out of memory."""
        if array.nbytes <= SMALL_BYTES:
            return numpy_helper.from_array(array)
        spill = self.sources.get(SPILLED)
        if not isinstance(spill, Spill):
            spill = self.sources[SPILLED] = Spill()
        tensor = TensorProto(data_type=onnx_type(array.dtype), dims=array.shape)
        point_at(tensor, spill.append(array))
        return tensor

    def open(self, location: str) -> BinaryIO:
        source = self.sources[location]
        return io.BytesIO(source) if isinstance(source, bytes) else source.open()

    def size(self, location: str) -> int:
        source = self.sources[location]
        return len(source) if isinstance(source, bytes) else source.size

    def was_detached(self, offset: str) -> bool:
        return offset.isdecimal() and int(offset) in self._forms

    def span(self, tensor: TensorProto) -> Span:
        entries = {entry.key: entry.value for entry in tensor.external_data}
        location, offset = entries["location"], int(entries.get("offset") or 0)
        return Span(location, offset, int(entries.get("length") or self.size(location) - offset))

    def blocks(self, chunk: Chunk) -> Iterator[bytes]:
        if isinstance(chunk, bytes):
            yield chunk
            return
        end = chunk.offset + chunk.length
        with self.open(chunk.location) as stream:
            for start in range(chunk.offset, end, _BLOCK_BYTES):
                yield wire.read_range(stream, start, min(start + _BLOCK_BYTES, end))

    def load(self, tensor: TensorProto) -> None:
        """Move a tensor's data into its proto."""
        tensor.raw_data = b"".join(self.blocks(self.span(tensor)))
        del tensor.external_data[:]
        tensor.ClearField("data_location")

    def array(self, tensor: TensorProto) -> Array:
        if is_external(tensor):
            loaded = TensorProto()
            loaded.CopyFrom(tensor)
            self.load(loaded)
            tensor = loaded
        try:
            return numpy_helper.to_array(tensor)
        except (ValueError, TypeError, KeyError) as error:
            raise InputError(f"The data of tensor '{tensor.name}' is damaged: {error}") from error

    def load_small(self, model: ModelProto) -> None:
        if self.has_data_files:
            for tensor in all_tensors(model):
                if is_external(tensor) and len(self.span(tensor)) <= SMALL_BYTES:
                    self.load(tensor)

    def loaded(self, model: ModelProto) -> ModelProto:
        """A copy of the model that holds all of its data."""
        copy = ModelProto.FromString(b"".join(self.stream(self.reattach(model))))
        for tensor in all_tensors(copy) if self.has_data_files else ():
            if is_external(tensor):
                self.load(tensor)
        return copy

    def stream(self, chunks: list[Chunk]) -> Iterator[bytes]:
        return (block for chunk in chunks for block in self.blocks(chunk))

    def for_runtime(self, model: ModelProto) -> tuple[ModelProto, Path | None]:
        """A model whose references are relative to the returned folder, as runtimes want them."""
        if not self._forms and self.sources.keys() == {EMBEDDED}:
            return model, None  # it refers to nothing
        files = {at: each.path for at, each in self.sources.items() if isinstance(each, WeightFile)}
        if not files or len({path.anchor for path in files.values()}) > 1:
            return self.loaded(model), None
        folder = Path(os.path.commonpath([path.parent for path in files.values()]))
        # A proto cannot name a file whose name is not UTF-8.
        files = {
            at: path for at, path in files.items() if str(path.relative_to(folder)).isprintable()
        }
        copy = copy_of(model)
        for tensor in filter(is_external, all_tensors(copy)):
            span = self.span(tensor)
            if span.location in files and len(span) > SMALL_BYTES:
                relative = files[span.location].relative_to(folder).as_posix()
                point_at(tensor, Span(relative, span.offset, span.length))
            else:
                self.load(tensor)
        return copy, folder

    def detach(self) -> bytes:
        """Serialize the embedded source with references in place of its large tensors."""
        with self.open(EMBEDDED) as stream:
            chunks = wire.rewrite_tensors(
                stream,
                self.size(EMBEDDED),
                lambda start, end: end - start > SMALL_BYTES,
                lambda start, end: [self._detach_tensor(stream, start, end)],
            )
        return b"".join(self.stream(chunks))

    def _detach_tensor(self, stream: BinaryIO, start: int, end: int) -> bytes:
        data = []
        for part in wire.fields(stream, start, end):
            if part.number in (_FLOAT_DATA, _RAW_DATA):
                data.append(part)
                if len(data) > 1:
                    break
        if len(data) == 1 and data[0].end - data[0].payload > SMALL_BYTES:
            number, _, before, payload, after = data[0]
            rest = wire.read_range(stream, start, before) + wire.read_range(stream, after, end)
            tensor = TensorProto.FromString(rest)
            # Packed float_data has the very bytes of raw_data.
            plain = number == _RAW_DATA or tensor.data_type == TensorProto.FLOAT
            if plain and not is_external(tensor) and not tensor.external_data:
                self._forms[payload] = (number, tensor.HasField("data_location"))
                point_at(tensor, Span(EMBEDDED, payload, after - payload))
                return tensor.SerializeToString()
        return wire.read_range(stream, start, end)

    def reattach(self, model: ModelProto) -> list[Chunk]:
        """The serialized model with its embedded data back in place, as chunks to stream."""
        data = model.SerializeToString()
        marker = EMBEDDED.encode()
        return wire.rewrite_tensors(
            io.BytesIO(data),
            len(data),
            lambda start, end: data.find(marker, start, end) >= 0,
            lambda start, end: self._reattach_tensor(data[start:end]),
        )

    def _reattach_tensor(self, data: bytes) -> list[Chunk]:
        tensor = TensorProto.FromString(data)
        if not is_external(tensor) or not (span := self.span(tensor)).location.startswith(EMBEDDED):
            return [data]
        is_new = span.location == SPILLED
        number, wrote_location = (_RAW_DATA, False) if is_new else self._forms[span.offset]
        del tensor.external_data[:]
        tensor.ClearField("data_location")
        if wrote_location:
            tensor.data_location = TensorProto.DEFAULT
        return [tensor.SerializeToString(), wire.field_header(number, len(span)), span]
