"""Walks a network from its outputs, through loops and conditionals."""

from collections.abc import Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from onnxdoc.limits import REPLAY_STEPS
from onnxdoc.replay import arithmetic, attention, images, movement  # noqa: F401 (their kernels)
from onnxdoc.replay.kernels import KERNELS, Doubtful, FaultError
from onnxdoc.replay.network import Array, Construct, Layer, Network, Tensor, UnreadableError


@dataclass(frozen=True)
class Result:
    array: Array | None
    reason: str = ""
    """Why there is no array, or why it is doubtful."""
    is_fault: bool = False
    """There is none because the engine would fail."""


# It yields the tensors that it needs, and so a long chain needs no recursion.
_Task: TypeAlias = Generator[Tensor, Result, list[Result]]


@dataclass
class Evaluator:
    """One run. A tensor that is named in `known` is recorded, and then takes the known value.

    So each ONNX node is judged on the inputs that it has in onnxruntime: rounding does not
    compound, and what follows a wrong or unreadable layer is still judged.
    """

    network: Network
    bodies: Mapping[Construct, set[Tensor]]
    known: Mapping[str, Array]
    is_wide: bool = False
    """Compute floats in float64, as if nothing were rounded between layers."""
    recorded: dict[str, Result] = field(default_factory=dict)

    def run(self, inputs: Sequence[Array], wanted: Iterable[str]) -> dict[str, Result]:
        self._values = {
            t: Result(self._stored(x, t)) for t, x in zip(self.network.inputs, inputs, strict=True)
        }
        self._looped = {tensor for body in self.bodies.values() for tensor in body}
        self._unread: dict[Tensor, int] = {}
        self._steps, self._wanted = 0, set(wanted)
        with np.errstate(all="ignore"):
            for tensor in self.network.outputs:
                self._evaluate(tensor)
        return self.recorded

    def _evaluate(self, wanted: Tensor) -> None:
        stack: list[tuple[Tensor, _Task]] = []
        needed: Tensor | None = wanted
        while True:
            answer: Any = None
            if needed is not None and needed not in self._values:
                assert needed.producer
                stack.append((needed, self._task(needed.producer)))
            elif needed is not None:
                answer = self._values[needed]
            if not stack:
                return
            tensor, task = stack[-1]
            try:
                needed = task.send(answer)
            except StopIteration as finished:
                assert tensor.producer
                self._store(tensor.producer, finished.value)
                needed = stack.pop()[0]

    def _store(self, layer: Layer, results: list[Result]) -> None:
        for tensor, result in zip(layer.outputs, results, strict=True):
            if tensor not in self._looped and tensor.name in self._wanted:
                self.recorded[tensor.name] = result
                if tensor.name in self.known:
                    result = Result(self._stored(self.known[tensor.name], tensor))
            self._values[tensor] = result
        if layer.construct is None and layer.outputs[0] not in self._looped:
            for tensor in filter(None, layer.inputs):
                left = self._unread[tensor] = self._unread.get(tensor, len(tensor.consumers)) - 1
                if not left and tensor.producer and tensor not in self.network.outputs:
                    self._values.pop(tensor, None)

    def _stored(self, array: Array, tensor: Tensor) -> Array:
        """Rounded to the tensor's type, and then held in one that NumPy computes in."""
        dtype = array.dtype if tensor.dtype is None else tensor.dtype
        if "float" not in dtype.name:
            return array.astype(np.int8 if dtype.name == "int4" else dtype, copy=False)
        if self.is_wide and dtype.itemsize > 1:
            return array.astype(np.float64, copy=False)
        return array.astype(dtype, copy=False).astype(np.float32, copy=False)

    def _task(self, layer: Layer) -> _Task:
        self._steps += 1
        if layer.kind == "CONDITIONAL_OUTPUT":
            return self._conditional(layer)
        return self._loop_output(layer) if layer.kind == "LOOP_OUTPUT" else self._computed(layer)

    def _computed(self, layer: Layer) -> _Task:
        tensors = layer.inputs
        if layer.kind == "ATTENTION_OUTPUT" and layer.construct:
            tensors = layer.construct.of_kind("ATTENTION_INPUT")[0].inputs
        operands: list[Result | None] = []
        for tensor in tensors:
            operands.append(None if tensor is None else (yield tensor))
        present = list(filter(None, operands))
        if lost := next((each for each in present if each.array is None), None):
            return [lost] * len(layer.outputs)
        if layer.kind == "CONDITIONAL_INPUT":
            return present
        doubt = next((each.reason for each in present if each.reason), "")
        try:
            return self._kernel_results(layer, [each and each.array for each in operands], doubt)  # type: ignore[misc]
        except FaultError as error:
            return [Result(None, str(error), is_fault=not doubt)] * len(layer.outputs)
        except Exception as error:
            reason = error if isinstance(error, UnreadableError) else f"it failed ({error!r})"
            described = f"the {layer.kind} layer '{layer.name}': {reason}"
            return [Result(None, described)] * len(layer.outputs)

    def _kernel_results(self, layer: Layer, arrays: list[Array | None], doubt: str) -> list[Result]:
        if layer.kind not in KERNELS:
            raise UnreadableError("this kind is not evaluated")
        found = KERNELS[layer.kind](layer, *arrays)
        if isinstance(found, Doubtful):
            doubt, found = doubt or found.reason, found.array
        results = []
        for tensor, made in zip(
            layer.outputs, found if isinstance(found, list) else [found], strict=True
        ):
            array, shape = np.asarray(made), tensor.shape
            # This tells a mistake of the replay's from one of the parser's.
            if shape is not None and not _fits(shape, array.shape):
                raise UnreadableError(f"the replay makes {array.shape}, and TensorRT {shape}")
            results.append(Result(self._stored(array, tensor), doubt))
        return results

    def _conditional(self, layer: Layer) -> _Task:
        assert layer.construct
        [condition] = layer.construct.of_kind("CONDITION")
        choice = yield _input(condition, 0)
        if choice.array is None:
            return [choice]
        taken = yield _input(layer, 0 if choice.array.item() else 1)
        return [
            Result(taken.array, taken.reason or choice.reason, taken.is_fault and not choice.reason)
        ]

    def _loop_output(self, layer: Layer) -> _Task:
        """Run the whole loop once, and store its other outputs on the way."""
        assert layer.construct
        outputs = layer.construct.of_kind("LOOP_OUTPUT")
        results = yield from self._loop(layer.construct, outputs)
        for other, result in zip(outputs, results, strict=True):
            if other is not layer:
                self._store(other, [result])
        return [results[outputs.index(layer)]]

    def _loop(self, loop: Construct, outputs: list[Layer]) -> _Task:
        limits = {each["kind"]: _input(each, 0) for each in loop.of_kind("TRIP_LIMIT")}
        recurrences, iterators = loop.of_kind("RECURRENCE"), loop.of_kind("ITERATOR")
        scans: dict[Layer, list[Result]] = {
            each: [] for each in outputs if each["kind"] != "LAST_VALUE"
        }
        states = yield from _all(_input(each, 0) for each in recurrences)
        sources = yield from _all(_input(each, 0) for each in iterators)
        count = (yield limits["COUNT"]) if "COUNT" in limits else Result(np.array(np.inf))
        step, condition = 0, Result(np.array(True))
        while count.array is not None:
            for tensor in self.bodies[loop]:
                self._values.pop(tensor, None)
            self._values |= {
                each.outputs[0]: x for each, x in zip(recurrences, states, strict=True)
            }
            self._values |= {
                each.outputs[0]: _item(each, x, step)
                for each, x in zip(iterators, sources, strict=True)
            }
            if step < count.array.item() and "WHILE" in limits:
                condition = yield limits["WHILE"]
            if self._steps > REPLAY_STEPS:
                condition = Result(
                    None, f"a loop takes over {REPLAY_STEPS:,} evaluations of layers"
                )
            if step >= count.array.item() or condition.array is None or not condition.array.item():
                break
            for scan, items in scans.items():
                items.append((yield _input(scan, 0)))
            states = yield from _all(_input(each, 1) for each in recurrences)
            step, self._steps = step + 1, self._steps + 1
        if lost := next((each for each in (count, condition) if each.array is None), None):
            return [lost] * len(outputs)
        results = []
        for each in outputs:
            length = (yield each.inputs[1]) if each.inputs[1:] and each.inputs[1] else None
            results.append(
                _stacked(each, scans[each], length) if each in scans else (yield _input(each, 0))
            )
        return results


def _all(tensors: Iterable[Tensor]) -> _Task:
    results = []
    for tensor in tensors:
        results.append((yield tensor))
    return results


def _input(layer: Layer, slot: int) -> Tensor:
    tensor = layer.inputs[slot]
    assert tensor
    return tensor


def _fits(shape: Sequence[int], sizes: Sequence[int]) -> bool:
    return len(shape) == len(sizes) and all(a in (-1, b) for a, b in zip(shape, sizes, strict=True))


def _item(iterator: Layer, source: Result, step: int) -> Result:
    if source.array is None:
        return source
    if step >= source.array.shape[iterator["axis"]]:
        return Result(None, "a loop reads past the end of what it iterates over", is_fault=True)
    place = -1 - step if iterator["reverse"] else step
    return Result(np.asarray(source.array.take(place, iterator["axis"])), source.reason)


def _stacked(layer: Layer, items: list[Result], length: Result | None) -> Result:
    """The length of a scan output is an operand, not the number of trips."""
    if lost := next((each for each in (*items, length) if each and each.array is None), None):
        return lost
    arrays, declared = (
        [each.array for each in items if each.array is not None],
        _input(layer, 0).shape,
    )
    wanted = len(arrays) if length is None or length.array is None else int(length.array.item())
    if len({each.shape for each in arrays}) > 1 or not (arrays or -1 not in (declared or ())):
        return Result(None, f"the shape of the scan output '{layer.name}' is not known")
    blank = np.zeros_like(arrays[0]) if arrays else np.zeros(declared or ())
    doubt = "the end of a scan output is not written" if wanted > len(arrays) else ""
    stack = np.stack([*arrays, *[blank] * max(wanted - len(arrays), 1)])[:wanted]
    stack = np.moveaxis(stack[::-1] if layer["kind"] == "REVERSE" else stack, 0, layer["axis"])
    return Result(stack, next((each.reason for each in items if each.reason), doubt))


def loop_bodies(network: Network) -> dict[Construct, set[Tensor]]:
    """For each loop, the tensors that change from trip to trip. The API does not say which."""
    bodies: dict[Construct, set[Tensor]] = {}
    for loop in {layer.construct for layer in network.layers if layer.kind == "LOOP_OUTPUT"}:
        assert loop
        body = bodies[loop] = {each.outputs[0] for each in loop.of_kind("RECURRENCE", "ITERATOR")}
        pending = list(body)
        while pending:
            for user in (each for each in pending.pop().consumers if each.construct is not loop):
                # What enters another construct may decide every one of its outputs.
                layers = user.construct.layers if user.construct else [user]
                fresh = {tensor for each in layers for tensor in each.outputs} - body
                body |= fresh
                pending += fresh
    return bodies
