"""Reads a model's graph and leaves its large weights where they are."""

import math
import os
from collections.abc import Container
from pathlib import Path, PureWindowsPath
from typing import TypeAlias

from google.protobuf.message import DecodeError, EncodeError
from onnx import GraphProto, ModelProto, TensorProto

from onnxdoc import limits
from onnxdoc.errors import InputError
from onnxdoc.files import sniff, wire
from onnxdoc.files.functions import expand_functions
from onnxdoc.files.model import Model
from onnxdoc.files.order import sort_and_validate
from onnxdoc.files.weights import EMBEDDED, SMALL_BYTES, WeightFile, Weights, is_external
from onnxdoc.protos import all_graphs, all_tensors, subgraphs
from onnxdoc.text import dims_text

ModelSource: TypeAlias = str | os.PathLike[str] | bytes | ModelProto

IN_MEMORY = "<model>"
_TOO_DEEP = f"its subgraphs are nested more than {limits.SUBGRAPH_DEPTH} deep"
_DAMAGED = "is not an ONNX model, or is damaged"


def source_name(source: ModelSource) -> str:
    return os.fspath(source) if isinstance(source, str | os.PathLike) else IN_MEMORY


def open_file(path: Path) -> WeightFile:
    try:
        if path.is_dir():
            raise InputError(f"{path} is a folder, not a file.")
        file = WeightFile(path.resolve())
    except FileNotFoundError as error:
        raise InputError(f"{path} does not exist.") from error
    except (OSError, RuntimeError, ValueError) as error:
        raise InputError(f"{path} cannot be read: {error}.") from error
    if not file.path.is_file():
        raise InputError(f"{path} is not a regular file.")
    return file


def read_model(source: ModelSource, opaque_functions: Container[str] = ()) -> Model:
    """Read and validate a model, or raise InputError with one sentence that names the cause."""
    name = source_name(source)
    path = Path(source) if isinstance(source, str | os.PathLike) else None
    weights = Weights({EMBEDDED: open_file(path) if path else _serialized(source)})
    proto = _parse(weights, name)
    try:
        _require_within_limits(proto.graph)
        _require_text_names(proto)
        tensors = list(all_tensors(proto))
        _find_external_data(tensors, weights, path)
        _require_whole_tensors(tensors, weights)
        calls = expand_functions(proto, opaque_functions)
        if proto.functions:
            _require_within_limits(proto.graph)
        sort_and_validate(proto.graph)
    except InputError as error:
        raise InputError(f"{name} cannot be used: {error}.") from error
    return Model(proto, weights, name, calls, path)


def _serialized(source: object) -> bytes:
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source)
    if not isinstance(source, ModelProto):
        raise InputError(f"Expected a path, bytes or a ModelProto, not {type(source).__name__}.")
    try:
        return source.SerializeToString()
    except (EncodeError, ValueError) as error:
        raise InputError(
            "A ModelProto over 2 GB cannot be passed in memory; "
            "save it with external data and pass its path."
        ) from error


def _parse(weights: Weights, name: str) -> ModelProto:
    with weights.open(EMBEDDED) as stream:
        head = stream.read(sniff.HEAD_BYTES)
    if verdict := sniff.impostor(head):
        raise InputError(f"{name} {verdict}.")
    try:
        proto = ModelProto.FromString(weights.detach())
    except wire.TruncatedError as error:
        # Every exporter writes ir_version first.
        cut = "is truncated: it ends in the middle of the model" if head[0] == 8 else _DAMAGED
        raise InputError(f"{name} {cut}.") from error
    except (wire.WireError, DecodeError) as error:
        if isinstance(error, wire.TooDeepError) or "depth" in str(error).lower():
            raise InputError(f"{name} cannot be used: {_TOO_DEEP}.") from error
        raise InputError(f"{name} {_DAMAGED}.") from error
    if not proto.HasField("graph"):
        raise InputError(f"{name} holds no graph: it is truncated, or not an ONNX model.")
    if not proto.opset_import:
        raise InputError(f"{name} declares no opset: it is truncated, or not an ONNX model.")
    if not proto.graph.output:
        raise InputError(f"{name} has a graph with no outputs.")
    return proto


def _require_within_limits(root: GraphProto) -> None:
    level, nodes = [root], 0
    for _ in range(limits.SUBGRAPH_DEPTH + 1):
        nodes += sum(len(graph.node) for graph in level)
        if nodes > limits.NODES:
            raise InputError(f"it has more than {limits.NODES:,} nodes")
        level = [
            child
            for graph in level
            for node in graph.node
            if node.attribute
            for _, child in subgraphs(node)
        ]
    if level:
        raise InputError(_TOO_DEEP)


def _require_whole_tensors(tensors: list[TensorProto], weights: Weights) -> None:
    """A runtime would set aside the memory that a tensor declares before it missed the data."""
    for tensor in tensors:
        elements = math.prod(tensor.dims[:])
        if elements > SMALL_BYTES:
            size = weights.span(tensor).length if is_external(tensor) else tensor.ByteSize()
            if size < elements // 4:  # the narrowest types have two bits
                raise InputError(
                    f"the tensor '{tensor.name}' is declared as {dims_text(tensor.dims)}, "
                    "and holds less data than that"
                )


def _require_text_names(proto: ModelProto) -> None:
    # protobuf hands back bytes for a string that is not UTF-8.
    texts: list[object] = [entry.domain for entry in proto.opset_import]
    nodes = [node for body in proto.functions for node in body.node]
    for graph in all_graphs(proto.graph):
        nodes += graph.node
        texts += [tensor.name for tensor in graph.initializer]
        for value in (*graph.input, *graph.output, *graph.value_info):
            texts += (value.name, *(dim.dim_param for dim in value.type.tensor_type.shape.dim))
    for node in nodes:
        texts += (node.name, node.op_type, node.domain, *node.output[:])
    if bytes in set(map(type, texts)):
        raise InputError("it holds a name that is not UTF-8 text, so it is probably damaged")


def _find_external_data(tensors: list[TensorProto], weights: Weights, path: Path | None) -> None:
    for tensor in filter(is_external, tensors):
        entries = {entry.key: entry.value for entry in tensor.external_data}
        location = str(entries.get("location", ""))
        if location == EMBEDDED and weights.was_detached(entries.get("offset", "")):
            continue
        if location.startswith(EMBEDDED) or not location or "\0" in location:
            raise InputError(f"the external tensor '{tensor.name}' names no valid data file")
        if location not in weights.sources:
            weights.sources[location] = _data_file(location, path)
        try:
            span = weights.span(tensor)
        except ValueError as error:
            raise InputError(f"the external tensor '{tensor.name}' has a bad range") from error
        if min(span.offset, span.length) < 0 or span.offset + span.length > weights.size(location):
            raise InputError(
                f"its external data file '{location}' is truncated or the wrong one, "
                f"being too short for tensor '{tensor.name}'"
            )


def _data_file(location: str, model: Path | None) -> WeightFile:
    if model is None:
        raise InputError(
            f"its weights are in the external data file '{location}', "
            "so pass the model's path or load the weights first"
        )
    outside = InputError(f"its external data file '{location}' lies outside the model's folder")
    either_style = PureWindowsPath(location)
    if either_style.anchor or PureWindowsPath(os.path.normpath(location)).parts[:1] == ("..",):
        raise outside
    # A linked model, as in the Hugging Face cache, has two folders that count as its own.
    folders = [model.parent.resolve(), model.resolve().parent]
    found = next((f / location for f in folders if (f / location).is_file()), None)
    if found is None:
        raise InputError(f"its external data file '{location}' is missing from {folders[0]}")
    if not any(found.resolve().is_relative_to(folder) for folder in folders):
        raise outside
    file = WeightFile(found.resolve())
    with file.open() as stream:
        if stream.read(len(sniff.LFS_POINTER)) == sniff.LFS_POINTER:
            raise InputError(
                f"its external data file '{location}' is a Git LFS pointer; run 'git lfs pull'"
            )
    return file
