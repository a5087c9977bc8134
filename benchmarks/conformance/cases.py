"""ONNX's own operator tests, as models with one live input."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx
import onnxruntime as ort
from onnx import numpy_helper

Array = npt.NDArray[Any]


@dataclass(frozen=True)
class Case:
    name: str
    model: bytes
    feeds: dict[str, Array]


def _array(data: Any) -> Array:
    return numpy_helper.to_array(data) if isinstance(data, onnx.TensorProto) else np.asarray(data)


def run(model: bytes, feeds: dict[str, Array]) -> list[Array] | None:
    """The outputs in onnxruntime, or None if it refuses."""
    options = ort.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    ort.set_default_logger_severity(4)
    try:
        session = ort.InferenceSession(model, options, enable_fallback=0)
        return list(session.run(None, feeds))
    except Exception:
        return None


def agree(expected: list[Array], actual: list[Array] | None, rtol: float, atol: float) -> bool:
    def same(one: Array, other: Array) -> bool:
        if one.shape != other.shape or one.dtype != other.dtype:
            return False
        if one.dtype.kind != "f":
            return bool(np.array_equal(one, other))
        return bool(np.allclose(other, one, rtol, atol, equal_nan=True))

    return actual is not None and len(expected) == len(actual) and all(map(same, expected, actual))


def collect() -> list[Case]:
    """The cases that onnxruntime gets right, without the expanded and the non-tensor ones."""
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        tests = collect_testcases(None)
    cases = []
    for test in tests:
        model = test.model
        if "expanded" in test.name or model is None or not test.data_sets:
            continue
        graph = model.graph
        if not all(value.type.HasField("tensor_type") for value in (*graph.input, *graph.output)):
            continue
        inputs, outputs = (list(map(_array, side)) for side in test.data_sets[0])
        named = list(zip([value.name for value in graph.input], inputs, strict=True))
        graph.initializer.extend(numpy_helper.from_array(data, name) for name, data in named[1:])
        del graph.input[1:]
        case = Case(test.name, model.SerializeToString(), dict(named[:1]))
        if agree(outputs, run(case.model, case.feeds), 1e-3, 1e-3):
            cases.append(case)
    return cases
