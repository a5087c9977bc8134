"""Writes a model atomically, streaming its weights from where they lie."""

import hashlib
import itertools
import re
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from onnx import TensorProto

from onnxdoc.files.atomic import same_file, write_atomically
from onnxdoc.files.model import Model
from onnxdoc.files.weights import ALIGNMENT, EMBEDDED, SMALL_BYTES, Weights, is_external, point_at
from onnxdoc.files.wire import Chunk, Span
from onnxdoc.protos import all_tensors, copy_of

PROTOBUF_LIMIT = 2**31 - 1


def write_model(model: Model, path: Path) -> None:
    weights = model.weights
    old = model.path
    in_place = old is not None and old.name == path.name and same_file(old.parent, path.parent)
    if in_place and not model.edited:
        return
    # In place, the existing data files still serve, unless the model was a link to elsewhere.
    moves_data = weights.has_data_files and (not in_place or path.is_symlink())
    if not model.edited and not moves_data:
        write_atomically(path, weights.blocks(Span(EMBEDDED, 0, weights.size(EMBEDDED))))
        return

    proto = copy_of(model.stored_form())
    too_large = sum(map(len, weights.reattach(proto))) > PROTOBUF_LIMIT
    leaving = [
        tensor
        for tensor in (all_tensors(proto) if too_large or moves_data else ())
        if (too_large and _embedded(tensor, weights))
        or (moves_data and is_external(tensor) and not _embedded(tensor, weights))
    ]
    created = _write_data(leaving, weights, path) if leaving else None
    try:
        write_atomically(path, weights.stream(weights.reattach(proto)))
    except BaseException:
        if created:
            created.unlink()
        raise


def _embedded(tensor: TensorProto, weights: Weights) -> bool:
    if is_external(tensor):
        return weights.span(tensor).location.startswith(EMBEDDED)
    return len(tensor.raw_data) > SMALL_BYTES


def _write_data(tensors: list[TensorProto], weights: Weights, model_path: Path) -> Path | None:
    """Move the tensors to a data file beside the model. Return the file if it is a new one.

    An existing data file is never overwritten, as the input or an earlier output may need it.
    """
    chunks: list[Chunk] = []
    ranges, end = [], 0
    for tensor in tensors:
        data = weights.span(tensor) if is_external(tensor) else tensor.raw_data
        padding = -end % ALIGNMENT if len(data) > SMALL_BYTES else 0
        chunks += [bytes(padding), data]
        ranges.append((end + padding, len(data)))
        end += padding + len(data)

    # The model records this name, and can hold only UTF-8.
    stem = re.sub("[\ud800-\udfff]", "_", model_path.name)
    for attempt in itertools.count(1):
        suffix = ".data" if attempt == 1 else f".{attempt}.data"
        path = model_path.with_name(stem + suffix)
        is_new = not path.exists() and not path.is_symlink()
        if is_new or _holds(path, end, weights.stream(chunks)):
            break
    if is_new:
        write_atomically(path, weights.stream(chunks))
    for tensor, (offset, length) in zip(tensors, ranges, strict=True):
        tensor.ClearField("raw_data")
        point_at(tensor, Span(path.name, offset, length))
    return path if is_new else None


def _holds(path: Path, size: int, blocks: Iterable[bytes]) -> bool:
    if path.is_symlink() or not path.is_file() or path.stat().st_size != size:
        return False
    with path.open("rb") as stream:
        return digest(iter(partial(stream.read, 1 << 20), b"")) == digest(blocks)


def digest(blocks: Iterable[bytes]) -> bytes:
    state = hashlib.sha256()
    for block in blocks:
        state.update(block)
    return state.digest()
