"""Runs a model in onnxruntime, or failing that in ONNX's reference evaluator."""

import os
import re
import threading
import warnings
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from onnx import ModelProto

from onnxdoc import limits, protos
from onnxdoc.cores import meanwhile
from onnxdoc.files.weights import Weights
from onnxdoc.graph.operators import RANDOM, schema_of
from onnxdoc.text import first_line
from onnxdoc.verification.runtime.adapter import Tensors
from onnxdoc.verification.runtime.parts import PART_NODES, PartedSession, needs_parts
from onnxdoc.verification.runtime.quantized import drop_shortcuts, needs_one_thread
from onnxdoc.verification.runtime.saturation import with_unsigned_products
from onnxdoc.verification.runtime.wide_floats import (
    SHORT_FLOATS,
    has_bfloat16,
    widened_feeds,
    with_fp16_widened,
)
from onnxdoc.verification.runtime.wide_integers import widen_integers

ONNXRUNTIME = "onnxruntime"
WIDENED = "onnxruntime, with INT32 read as INT64"
FP16_WIDENED = "onnxruntime, with 16-bit floats read as FP32"
REFERENCE = "ONNX's reference evaluator"

_READ_WIDER = {WIDENED: (onnx.TensorProto.INT32,), FP16_WIDENED: SHORT_FLOATS}
_DEFAULT_SEVERITY, _FATAL_ONLY = 2, 4
_SAFE_IR_VERSION = 10
_KEPT_BYTES = 32 << 20
_NO_CODE = re.compile(r"support|implement|numpy.type|ValidateNoTransposeReduce", re.IGNORECASE)
_NO_MEMORY = re.compile(
    r"bad_alloc|bad allocation|Failed to allocate memory|Cannot allocate memory"
)
_REFERENCE_NODE_LIMIT = 200  # the reference evaluator is too slow to search sizes beyond this


class RunError(Exception):
    """The model cannot be loaded, or cannot run on these inputs."""


class AllocationError(RunError):
    """The memory ran out, which says nothing of the model."""


class EndlessError(RunError):
    """A loop ran into the time limit, so other inputs are not worth the wait."""


class Runner:
    """`lenient` also accepts a model that onnxruntime finds invalid, as an original may be.

    `repeated` is for many runs: it keeps buffers and packed weights, and fuses no Q/DQ nodes.
    """

    def __init__(
        self,
        model: ModelProto,
        weights: Weights,
        *,
        lenient: bool = False,
        optimize: bool = False,
        repeated: bool = False,
    ) -> None:
        ops = protos.op_types(model.graph)
        is_edited = not ops.isdisjoint({*RANDOM, "Dropout", "MatMulNBits"})
        self._model, self._weights = protos.copy_of(model) if is_edited else model, weights
        self._is_random = bool(ops & {*RANDOM, "Dropout"}) and _seed_random_nodes(self._model)
        self.changes = ["its random operators seeded"] * self._is_random
        """How what runs differs from the model, beyond what `name` says."""
        self.changes += ["its accuracy_level ignored"] * (
            "MatMulNBits" in ops and drop_shortcuts(self._model)
        )
        self._may_not_end = "Loop" in ops
        self._inputs = {value.name for value in protos.real_inputs(model.graph)}
        self._outputs = {v.name: v.type.tensor_type.elem_type for v in model.graph.output}
        self._ahead: list[tuple[Tensors, Tensors]] = []
        self._room = _KEPT_BYTES
        refusals: list[RunError] = []
        settings = {"optimize": optimize, "repeated": repeated}
        # No opener refers to this runner, so its session and weights are freed as soon as it is.
        for name, opener in _openers(self._model, weights, ops, lenient, settings, refusals):
            try:
                self._session = _guarded(opener)
                self.name: str = name
                self._open = opener
            except AllocationError:
                raise
            except RunError as error:
                refusals.append(error)
            else:
                refusals.clear()
                return
        raise refusals[0]

    @property
    def is_huge(self) -> bool:
        return isinstance(self._session, PartedSession) and len(self._model.graph.node) > PART_NODES

    def run_ahead(
        self, samples: Sequence[Tensors], alongside: Callable[[], object] | None = None
    ) -> bool:
        """Run a huge graph on all of these at once, and keep the results for later calls.

        `alongside` is other work for that time, which leaves this to another core.
        """
        if not self.is_huge or self._is_random:
            return False
        if [id(sample) for sample, _ in self._ahead] == list(map(id, samples)):
            return True
        run = partial(self._run_all, samples)
        with meanwhile(run) if alongside else nullcontext(run) as wait:
            if alongside:
                alongside()
            results = wait()
        self._ahead = [*zip(samples, results, strict=True)] if results else []
        return bool(results)

    def _run_all(self, samples: Sequence[Tensors]) -> list[Tensors]:
        feeds = [self._taken(sample) for sample in samples]
        try:
            results = _guarded(lambda: self._session.run_all(list(self._outputs), feeds))
        except RunError:
            return []
        return list(map(self._named, results))

    def run_and_keep(self, sample: Tensors) -> Tensors:
        """Small results are kept for later calls, so that trying a sample costs no second run."""
        results = self(sample)
        self._room -= sum(array.nbytes for array in results.values())
        if self._room >= 0:
            self._ahead.append((sample, dict(results)))
        return results

    def close(self) -> None:
        """Free the session and its weights. Another run opens it again."""
        self._session = None

    def __call__(self, feeds: Tensors) -> Tensors:
        if known := next((results for sample, results in self._ahead if sample is feeds), None):
            return dict(known)
        try:
            return self._run(feeds)
        except RunError as error:
            # onnxruntime loads some nodes, and types, that it then has no code for.
            is_small = len(self._model.graph.node) <= _REFERENCE_NODE_LIMIT
            if self.name == REFERENCE or not is_small or not _NO_CODE.search(str(error)):
                raise
        opener = partial(_open_reference, self._model, self._weights)
        self._session, self.name, self._open = _guarded(opener), REFERENCE, opener
        return self._run(feeds)

    def _run(self, feeds: Tensors) -> Tensors:
        if self._is_random or self._session is None:
            # A new session restarts the seeded generators, so both models draw the same numbers.
            self._session = _guarded(self._open)
        taken = self._taken(feeds)
        extra = []
        if self.name != REFERENCE:
            extra.append(ort.RunOptions())
            extra[0].log_severity_level = _FATAL_ONLY
        if self.name == WIDENED:
            taken = {k: a.astype(np.int64) if a.dtype == np.int32 else a for k, a in taken.items()}
        if self.name == FP16_WIDENED:
            taken = widened_feeds(taken)
        with _time_limit(extra[0]) if extra and self._may_not_end else nullcontext():
            results = _guarded(lambda: self._session.run(list(self._outputs), taken, *extra))
        return self._named(results)

    def _taken(self, feeds: Tensors) -> Tensors:
        return {name: np.asarray(feeds[name], order="C") for name in self._inputs if name in feeds}

    def _named(self, results: list[Any]) -> Tensors:
        tensors: Tensors = {}
        for (name, kind), result in zip(self._outputs.items(), results, strict=True):
            tensors |= _as_tensors(name, result)
            if kind in _READ_WIDER.get(self.name, ()):
                tensors[name] = tensors[name].astype(protos.numpy_type(kind))
        return tensors


def _openers(
    model: ModelProto,
    weights: Weights,
    ops: set[str],
    lenient: bool,
    settings: dict[str, bool],
    refusals: list[RunError],
) -> Iterator[tuple[str, Callable[[], Any]]]:
    """Each way to run the model, the best first. `refusals` says why those so far have failed."""

    def session(change: Callable[[ModelProto], ModelProto]) -> Callable[[], Any]:
        return lambda: _open_session(change(model), weights, ops, **settings)

    if needs_parts(model, ops):
        open_part = partial(
            Runner,
            weights=weights,
            lenient=lenient,
            optimize=settings["optimize"],
            repeated=settings["repeated"],
        )
        yield ONNXRUNTIME, partial(PartedSession, model, weights, ops, open_part)
        return
    if unsigned := with_unsigned_products(model, ops):
        yield ONNXRUNTIME, session(lambda _: unsigned)
        refusals.clear()
    # NumPy cannot hand bfloat16 to onnxruntime, which has few kernels for it besides.
    if has_bfloat16(model, at_boundary=True):
        yield FP16_WIDENED, session(with_fp16_widened)
    yield ONNXRUNTIME, session(lambda same: same)
    yield ONNXRUNTIME, session(_with_oldest_versions)
    if lenient:
        yield WIDENED, session(lambda each: widen_integers(_with_oldest_versions(each), weights))
    if has_bfloat16(model) or (lenient and "tensor(float16)" in str(refusals[0])):
        yield FP16_WIDENED, session(with_fp16_widened)
    if lenient or "NOT_IMPLEMENTED" in str(refusals[0]):
        yield REFERENCE, partial(_open_reference, model, weights)


def _open_session(
    model: ModelProto, weights: Weights, ops: set[str], optimize: bool, repeated: bool
) -> Any:
    options = ort.SessionOptions()
    options.log_severity_level = _FATAL_ONLY
    options.enable_cpu_mem_arena = repeated
    # Its reuse of buffers trusts dimension names, which are sometimes what is wrong.
    options.enable_mem_reuse = False
    options.execution_order = ort.ExecutionOrder.PRIORITY_BASED  # the file's own order
    if needs_one_thread(ops):
        options.intra_op_num_threads = 1
    if not optimize:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.disable_quant_qdq", str(int(repeated)))
    options.add_session_config_entry("session.disable_prepacking", str(int(not repeated)))
    options.add_session_config_entry("session.x64quantprecision", "1")
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    proto, folder = weights.for_runtime(model)
    if folder:
        key = "session.model_external_initializers_file_folder_path"
        options.add_session_config_entry(key, os.fsencode(folder))
    with _without_default_warnings("RoiAlign" in ops):
        return ort.InferenceSession(
            proto.SerializeToString(), options, ["CPUExecutionProvider"], enable_fallback=0
        )


def run_in_reference(model: ModelProto, weights: Weights, feeds: Tensors) -> list[Any]:
    return list(_guarded(lambda: _open_reference(model, weights).run(None, feeds)))


def _open_reference(model: ModelProto, weights: Weights) -> Any:
    from onnx.reference import ReferenceEvaluator

    return ReferenceEvaluator(weights.loaded(model))


@contextmanager
def _time_limit(options: Any) -> Iterator[None]:
    timer = threading.Timer(limits.LOOP_SECONDS, setattr, (options, "terminate", True))
    timer.daemon = True
    timer.start()
    try:
        yield
    except RunError as error:
        if options.terminate:
            raise EndlessError(f"it did not finish in {limits.LOOP_SECONDS:g} s") from error
        raise
    finally:
        timer.cancel()


@contextmanager
def _without_default_warnings(warns: bool) -> Iterator[None]:
    """RoiAlign warns through the global logger, whose level cannot be read, so touch it rarely."""
    if warns:
        ort.set_default_logger_severity(_FATAL_ONLY)
    try:
        yield
    finally:
        if warns:
            ort.set_default_logger_severity(_DEFAULT_SEVERITY)


def _guarded(action: Callable[[], Any]) -> Any:
    # Neither runtime has a common base class for its errors.
    try:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            return action()
    except Exception as error:
        if isinstance(error, MemoryError) or _NO_MEMORY.search(str(error)):
            raise AllocationError("this machine has too little memory") from error
        raise RunError(first_line(error).removeprefix("[ONNXRuntimeError] : ")) from error


def _as_tensors(name: str, result: Any) -> Tensors:
    """Sequences and maps are compared element by element."""
    if isinstance(result, dict):
        return {name: np.array(list(result.values())), f"{name}.keys": np.array(list(result))}
    if not isinstance(result, list):
        return {name: np.asarray(result)}
    tensors = {name: np.array(len(result))}
    for position, element in enumerate(result):
        tensors |= _as_tensors(f"{name}[{position}]", element)
    return tensors


def _seed_random_nodes(model: ModelProto) -> bool:
    found = False
    for node in protos.all_nodes(model.graph):
        trains = node.op_type == "Dropout" and len(node.input) > 2 and bool(node.input[2])
        if (trains or node.op_type in RANDOM) and node.output:
            found = True
            if protos.attribute_of(node, "seed") is None:
                seed = zlib.crc32(node.output[0].encode()) % 65536
                node.attribute.append(
                    onnx.helper.make_attribute("seed", seed if trains else float(seed))
                )
    return found


def _with_oldest_versions(model: ModelProto) -> ModelProto:
    """onnx may write versions that onnxruntime does not know; use the oldest equivalent ones."""
    copy = protos.copy_of(model)
    copy.ir_version = min(max(copy.ir_version, 4), _SAFE_IR_VERSION)
    for entry in copy.opset_import:
        if entry.domain in protos.DEFAULT_DOMAINS:
            schemas = [schema_of(n.op_type, entry.version) for n in protos.all_nodes(copy.graph)]
            needed = max((schema.since_version for schema in schemas if schema), default=0)
            entry.version = min(entry.version, max(needed, 7))
    return copy
