"""How far a quantized model is from its float one, over samples that are kept on disk."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from onnxdoc.analysis.postprocessing import postprocessing, read_by
from onnxdoc.errors import InputError
from onnxdoc.graph.index import Node, Value
from onnxdoc.graph.operators import DATA_DEPENDENT
from onnxdoc.protos import Array, is_float
from onnxdoc.verification.difference import ordinary
from onnxdoc.verification.runtime.adapter import Tensors
from onnxdoc.verification.runtime.extraction import Runnable


class Cases:
    """Inputs, with what the float model made of them."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._names: list[tuple[list[str], list[str]]] = []
        folder.mkdir()

    def __len__(self) -> int:
        return len(self._names)

    def add(self, sample: Tensors, expected: Tensors) -> None:
        try:
            np.savez(self._folder / f"{len(self)}.npz", *sample.values(), *expected.values())
        except OSError as error:
            raise InputError(f"A temporary file cannot be written: {error.strerror}.") from error
        self._names.append((list(sample), list(expected)))

    def __iter__(self) -> Iterator[tuple[Tensors, Tensors]]:
        for number, (inputs, results) in enumerate(self._names):
            with np.load(self._folder / f"{number}.npz") as file:
                arrays = iter(list(file.values()))
            yield {name: next(arrays) for name in inputs}, {name: next(arrays) for name in results}


def judged(part: Runnable) -> list[str]:
    """The float outputs. For those that follow a choice of rows, what that choice reads."""
    index = part.index
    choosing = {*postprocessing(index), *index.nodes_of("TopK", "ArgMax", *DATA_DEPENDENT)}
    after: set[Node] = set()
    read: list[Value] = []
    for node in index.graph.nodes:
        if any(value.producer in after for value in read_by(node)):
            after.add(node)
        elif node in choosing and any(
            is_float(v.dtype) and not v.is_constant for v in read_by(node)
        ):
            after.add(node)
            read += read_by(node)
    values = (v for v in (*part.results(), *read) if v.producer and v.producer not in after)
    floats = (
        v for v in values if is_float(v.dtype) and v not in part.blocked and not v.is_constant
    )
    return list(dict.fromkeys(value.name for value in floats))


class RelativeErrors:
    """For each tensor, the L2 norm of its difference over its own, across all samples."""

    def __init__(self) -> None:
        self._sums: dict[str, Array] = defaultdict(lambda: np.zeros(2))
        self.absolute: dict[str, float] = defaultdict(float)

    def add(self, names: Iterable[str], expected: Tensors, actual: Tensors) -> None:
        for name in names:
            if expected[name].shape != actual[name].shape:
                self._sums[name] += math.inf, 0
                continue
            wanted, got = expected[name].ravel(), actual[name].ravel()
            with np.errstate(all="ignore"):
                if wanted.dtype != np.float32 or not np.dot(wanted, wanted) < 1e16:
                    wanted, got = ordinary(wanted, got)
                gaps = np.nan_to_num(wanted - got, nan=math.inf, posinf=math.inf)
                self._sums[name] += np.dot(gaps, gaps), np.dot(wanted, wanted)
            self.absolute[name] = max(self.absolute[name], float(abs(gaps).max(initial=0)))

    def by_name(self) -> dict[str, float]:
        return {n: math.sqrt(gap / max(size, 1e-60)) for n, (gap, size) in self._sums.items()}

    @property
    def worst(self) -> float:
        return max(self.by_name().values(), default=0)

    @property
    def shows_something(self) -> bool:
        return any(size for _, size in self._sums.values())
