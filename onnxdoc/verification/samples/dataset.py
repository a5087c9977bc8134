"""Calibration data, read a sample at a time so that memory does not grow with it."""

import math
import os
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from onnxdoc import limits
from onnxdoc.analysis.index import Index
from onnxdoc.errors import InputError
from onnxdoc.files.reader import open_file
from onnxdoc.graph.index import Value
from onnxdoc.protos import Array, is_float
from onnxdoc.text import first_line, listing
from onnxdoc.verification.runtime.adapter import Tensors
from onnxdoc.verification.samples.user_inputs import InputsArg, named_inputs, read_samples


@dataclass(frozen=True)
class Dataset:
    size: int
    read: Callable[[], Iterator[Tensors]]
    noun: str = "sample"
    remark: str = ""
    """How the samples were prepared, and what was left out."""


class _Column(NamedTuple):
    """One input's array, which is read from its start."""

    shape: tuple[int, ...]
    take: Callable[[int], Array]


def arrays_of(source: InputsArg, index: Index, pins: Mapping[str, Array]) -> Dataset:
    """An .npz or .npy, arrays by input name, or a list of samples. The first axis counts the samples."""
    if not isinstance(source, str | os.PathLike | Mapping):
        samples = [_complete({**pins, **each}, index) for each in read_samples(source, index)]
        return Dataset(len(samples), lambda: iter(samples))
    with _columns(source, index) as columns:
        _require_all({*pins, *(value.name for value in columns)}, index)
        size, rows, is_stacked = _layout(columns)

    def read() -> Iterator[Tensors]:
        with _columns(source, index) as columns:
            for _ in range(size):
                taken = {value.name: column.take(rows) for value, column in columns.items()}
                taken = {name: a[0] for name, a in taken.items()} if is_stacked else taken
                yield _complete({**pins, **read_samples(taken, index)[0]}, index)

    spare = next(iter(columns.values())).shape[0] - size * rows
    remark = f"the last {spare} rows fill no batch, and were not used" * bool(spare)
    return Dataset(size, read, "batch" if rows > 1 else "sample", remark)


def _require_all(given: Collection[str], index: Index) -> None:
    if missing := [repr(value.name) for value in index.inputs if value.name not in given]:
        raise InputError(f"The calibration data has nothing for {listing(missing)}.")


def _complete(sample: Tensors, index: Index) -> Tensors:
    _require_all(sample, index)
    for name, array in sample.items():
        if is_float(array.dtype) and np.isnan(array).any():
            raise InputError(f"The calibration data for '{name}' holds NaN.")
    return sample


def _layout(columns: Mapping[Value, _Column]) -> tuple[int, int, bool]:
    """The number of samples, the rows of each, and whether the first axis is an extra one."""
    lengths = {column.shape[0] if column.shape else 0 for column in columns.values()}
    if len(lengths) != 1:
        raise InputError(
            "The calibration arrays differ in their first size, which counts the samples."
        )
    length = lengths.pop()
    is_stacked = all(value.rank == len(column.shape) - 1 for value, column in columns.items())
    batch = (next(iter(columns)).shape or (None,))[0]
    rows = batch if isinstance(batch, int) and batch and not is_stacked else 1
    if length < rows:
        raise InputError(
            f"The calibration data has {length} rows, and the model takes {rows} at a time."
        )
    return length // rows, rows, is_stacked


@contextmanager
def _columns(source: Any, index: Index) -> Iterator[dict[Value, _Column]]:
    if isinstance(source, Mapping):
        yield {v: _in_memory(source[v.name]) for v in named_inputs(source, index)}
        return
    try:
        with ExitStack() as stack:
            stream = stack.enter_context(open_file(Path(source)).open())
            streams: dict[str, IO[bytes]] = {"arr_0": stream}
            is_archive = stream.read(2) == b"PK"
            stream.seek(0)
            if is_archive:
                archive = stack.enter_context(zipfile.ZipFile(stream))
                names = archive.namelist()
                streams = {
                    n.removesuffix(".npy"): stack.enter_context(archive.open(n)) for n in names
                }
            if list(streams) == ["arr_0"] and len(index.inputs) == 1:
                streams = {index.inputs[0].name: streams["arr_0"]}
            yield {v: _streamed(streams[v.name]) for v in named_inputs(streams, index)}
    except (
        ValueError,
        OSError,
        EOFError,
        NotImplementedError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(
            f"{source} is neither a folder of images nor a readable .npz or .npy: {first_line(error)}."
        ) from error


def _in_memory(array: Any) -> _Column:
    position = 0

    def take(rows: int) -> Any:
        nonlocal position
        position += rows
        return array[position - rows : position]

    return _Column(tuple(array.shape if hasattr(array, "shape") else np.shape(array)), take)


def _streamed(stream: IO[bytes]) -> _Column:
    npy = np.lib.format
    is_first = npy.read_magic(stream) == (1, 0)
    shape, is_fortran, dtype = (
        npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0
    )(stream)
    if dtype.hasobject:
        raise ValueError("it holds pickled objects")
    row = math.prod(shape[1:]) * dtype.itemsize
    if (size := row * (shape[0] if is_fortran else 1)) > limits.SAMPLE_BYTES:
        raise ValueError(
            f"{size >> 20:,} MiB would have to be read at once, and the limit is {limits.SAMPLE_BYTES >> 20}"
        )
    if is_fortran:  # its samples are interleaved
        return _in_memory(np.frombuffer(stream.read(), dtype).reshape(shape, order="F"))
    return _Column(
        shape, lambda rows: np.frombuffer(stream.read(rows * row), dtype).reshape(rows, *shape[1:])
    )
