"""Reads the samples and the pinned values that a user gives."""

import base64
import io
import json
import os
import re
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from onnx import TensorProto

from onnxdoc import protos
from onnxdoc.analysis.index import Index
from onnxdoc.errors import InputError
from onnxdoc.files.reader import open_file
from onnxdoc.graph.index import Value
from onnxdoc.graph.profile import Profile, spanning
from onnxdoc.protos import Array
from onnxdoc.text import dims_text, first_line, listing, suggestion
from onnxdoc.verification.runtime.adapter import Tensors

InputsArg: TypeAlias = (
    str
    | os.PathLike[str]
    | Mapping[str, Any]
    | Sequence[str | os.PathLike[str] | Mapping[str, Any]]
    | None
)
PinsArg: TypeAlias = Mapping[str, Any] | Sequence[str] | str | None

_BFLOAT16 = protos.numpy_type(TensorProto.BFLOAT16)
_UNREADABLE = (ValueError, OSError, EOFError, KeyError, TypeError, MemoryError, RecursionError)


def read_samples(source: InputsArg, index: Index, *, any_batch: bool = False) -> list[Tensors]:
    """Samples for the model's inputs. An array with one extra leading axis holds several."""
    if source is None:
        return []
    raw: list[Any] = []
    for each in [source] if isinstance(source, str | os.PathLike | Mapping) else source:
        raw += _read_file(Path(each), index) if isinstance(each, str | os.PathLike) else [each]
    if not raw or not all(isinstance(sample, Mapping) and sample for sample in raw):
        raise InputError("The inputs must hold at least one sample, as arrays by input name.")
    samples = []
    for sample in raw:
        arrays = {value: _typed(sample[value.name], value) for value in named_inputs(sample, index)}
        for single in _unstacked(arrays, any_batch):
            for value, array in single.items():
                if not protos.fits(value.shape, array.shape):
                    raise InputError(
                        f"The sample for '{value.name}' is {dims_text(array.shape)}, "
                        f"but the model takes {dims_text(value.declared_shape)}."
                    )
            samples.append({value.name: array for value, array in single.items()})
    return samples


def profile_of(samples: Sequence[Tensors], index: Index) -> Profile:
    """The range of sizes that the samples show for each dynamic input."""
    shapes = {
        value.name: [sample[value.name].shape for sample in samples if value.name in sample]
        for value in (index.inputs if samples else ())
        if value.shape and value.size is None
    }
    return {name: spanning(seen) for name, seen in shapes.items() if seen}


def named_inputs(given: Mapping[str, Any], index: Index) -> list[Value]:
    inputs = {value.name: value for value in index.inputs}
    for name in given:
        if name not in inputs:
            raise InputError(
                f"The model has no input '{name}'{suggestion(str(name), inputs)}; "
                f"it has {listing(map(repr, inputs)) or 'none'}."
            )
    return [inputs[name] for name in given]


def _from_torch(tensor: Any) -> Any:
    """It may require grad, lie on a GPU, or have a type that NumPy lacks."""
    plain = tensor.detach().cpu()
    return plain.float() if plain.is_floating_point() and plain.element_size() < 4 else plain


def _typed(contents: Any, value: Value) -> Array:
    try:
        array = np.asarray(_from_torch(contents) if hasattr(contents, "detach") else contents)
        # NumPy saves a type that it lacks, such as bfloat16, as plain bytes.
        if array.dtype.kind == "V" and not array.dtype.isbuiltin and not array.dtype.names:
            own = np.dtype(value.dtype)
            is_bfloat16 = array.itemsize == 2 and own.isbuiltin == 1
            array = array.view(np.dtype(_BFLOAT16) if is_bfloat16 else own)
        with np.errstate(all="ignore"):
            typed = array.astype(value.dtype or array.dtype)
    except (ValueError, TypeError, OverflowError) as error:
        raise InputError(f"The values for '{value.name}' are not of type {value.dtype}.") from error
    if not protos.is_float(value.dtype) and not np.array_equal(typed, array):
        raise InputError(f"The values for '{value.name}' do not fit its type, {value.dtype}.")
    return typed


def _unstacked(arrays: dict[Value, Array], any_batch: bool) -> list[dict[Value, Array]]:
    lengths = {len(array) if array.ndim else 0 for array in arrays.values()}
    if len(lengths) != 1 or not (length := lengths.pop()):
        return [arrays]
    if all(value.rank == array.ndim - 1 for value, array in arrays.items()):
        return [{value: np.asarray(a[at]) for value, a in arrays.items()} for at in range(length)]
    batch = (next(iter(arrays)).shape or (None,))[0]
    if any_batch and isinstance(batch, int) and batch and length % batch == 0:
        starts = range(0, length, batch)
        return [{value: a[at : at + batch] for value, a in arrays.items()} for at in starts]
    return [arrays]


def _read_file(path: Path, index: Index) -> list[Mapping[str, Any]]:
    with open_file(path).open() as stream:
        try:
            if stream.read(4096).lstrip(b"\xef\xbb\xbf \t\r\n")[:1] in (b"[", b"{"):
                stream.seek(0)
                parsed = json.loads(stream.read(), object_hook=_polygraphy_array)
                return parsed if isinstance(parsed, list) else [parsed]
            stream.seek(0)
            loaded = np.load(stream, allow_pickle=False)
            arrays = {"arr_0": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
        except (*_UNREADABLE, zipfile.BadZipFile, zlib.error) as error:
            cause = "it holds pickled objects, or is damaged" if "pickle" in str(error) else error
            raise InputError(
                f"{path} is not a readable .npz, .npy or Polygraphy JSON file: {first_line(cause)}."
            ) from error
    if list(arrays) != ["arr_0"] or "arr_0" in index.graph.values:
        return [arrays]
    if len(index.inputs) != 1:
        raise InputError(f"{path} holds one unnamed array; use an .npz keyed by input name.")
    return [{index.inputs[0].name: arrays["arr_0"]}]


def _polygraphy_array(entry: dict[str, Any]) -> Any:
    # Polygraphy's own loader would also unpickle PyTorch tensors.
    kind = entry.get("polygraphy_class")
    if kind is None:
        return entry
    if kind != "ndarray":
        raise ValueError(f"it holds a {kind}, not a NumPy array")
    return np.load(io.BytesIO(base64.b64decode(entry["array"])), allow_pickle=False)


def read_pins(pins: PinsArg, index: Index) -> dict[str, Array]:
    """Read NAME=VALUE entries, or a mapping. One number fills the input's whole shape."""
    if not isinstance(pins, Mapping):
        pins = dict(map(_parse_pin, [pins] if isinstance(pins, str) else pins or ()))
    arrays = {}
    for value in named_inputs(pins, index):
        array = _typed(pins[value.name], value)
        sizes = protos.static(value.shape)
        if sizes is not None and array.size == 1:
            array = np.full(sizes, array.reshape(()))
        elif sizes is not None and array.size == value.size:
            array = array.reshape(sizes)
        elif value.rank is not None and array.ndim < value.rank:
            array = array.reshape((1,) * (value.rank - array.ndim) + array.shape)
        if not protos.fits(value.shape, array.shape):
            raise InputError(
                f"The pinned value of '{value.name}' is {dims_text(array.shape)}, "
                f"but the input is {dims_text(value.declared_shape)}."
            )
        arrays[value.name] = array
    return arrays


def _parse_pin(entry: str) -> tuple[str, Any]:
    name, _, text = entry.rpartition("=")
    text = re.sub(r"(?<=\d)x(?=\d)", ",", re.sub(r"(?<![\d])\.(?=\d)", "0.", text.lower()))
    try:
        values = json.loads(f"[{text}]")
    except (ValueError, RecursionError):
        values = []
    if not name or not values:
        raise InputError(f"'{entry}' is not a pin; write NAME=VALUE, as in sr=16000 or size=2,3.")
    return name, values[0] if len(values) == 1 else values
