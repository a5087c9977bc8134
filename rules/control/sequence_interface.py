from functools import partial

import numpy as np

from onnxdoc.kit import (
    Adapter,
    CannotFixError,
    Context,
    Example,
    Findings,
    Fix,
    Index,
    Patch,
    Rule,
    Run,
    Tensors,
    Value,
    rehearsed,
)

from .._shared.conditions import passed_on
from ._sequences import Unpacking, have_one_shape, joined, singles


class SequenceInterface(Rule):
    """An input or an output is a sequence, a map or an optional, and an engine binds only tensors.

    A returned sequence becomes one tensor with a new first axis. If its elements may differ in
    shape, it becomes one output for each, named NAME_0, NAME_1 and so on.
    """

    id = "sequence-interface"
    source = "onnx-tensorrt, ModelImporter.cpp; real TensorRT-RTX builds"

    def check_model(self, model: Index, context: Context) -> Findings:
        for value in dict.fromkeys([*model.inputs, *model.outputs]):
            kind = value.declared.type.WhichOneof("value") if value.declared else None
            source = passed_on(value).producer
            if kind in (None, "tensor_type") or (source and source.op == "ai.onnx.ml.ZipMap"):
                continue
            fix: Fix | str = "only the model's author knows which tensors it stands for"
            if source and kind == "sequence_type":
                fix = Fix.interface(
                    "return the elements as tensors", partial(_return_tensors, value)
                )
                fix = rehearsed(fix, source, context.target)
            noun = str(kind).removesuffix("_type").replace("_", " ")
            message = f"'{value.name}' is of the type {noun}, and an engine binds only tensors."
            advice = "Export with tensors for inputs and outputs."
            yield self.error(value, message, advice, fix, type=noun)

    flagged = (
        Example(
            """
            stacked (float[N,2] x) => (seq(float) y) {
                opposite = Neg(x)
                y = SequenceConstruct(x, opposite)
            }""",
            options={"allow_interface_change": True},
        ),
        Example(
            """
            pyramid (float[N,5] x) => (seq(float) y) <int64[2] sizes = {2,3}> {
                y = SplitToSequence<axis=1>(x, sizes)
            }""",
            options={"allow_interface_change": True},
        ),
    )
    near_misses = (Example("two (float[4] x) => (a, b) { a, b = Split(x) }"),)


def _return_tensors(value: Value, patch: Patch) -> None:
    parts, name = Unpacking(patch).parts(value), value.name
    if have_one_shape(parts):
        stack = joined(parts, patch, 0, 1)
        rank = parts[0].within(patch).rank + (not parts[0].is_stack)
        patch.swap_output(value, stack.op("Identity"), stack.dtype, [None] * rank)
        patch.adapt(Adapter(partial(_stacked, name)))
        return
    elements = [part.within(patch) for part in singles(parts, patch)]
    if not elements:
        raise CannotFixError("the sequence is empty")
    names = [
        patch.add_output(f"{name}_{at}", x, x.dtype, [None] * x.rank)
        for at, x in enumerate(elements)
    ]
    patch.drop_output(value)
    patch.adapt(Adapter(partial(_separate, name, names)))


def _stacked(name: str, run_old: Run, feeds: Tensors) -> Tensors:
    results = run_old(feeds)
    if name in results:
        results[name] = np.stack([results.pop(f"{name}[{at}]") for at in range(int(results[name]))])
    return results


def _separate(name: str, names: list[str], run_old: Run, feeds: Tensors) -> Tensors:
    results = run_old(feeds)
    if results.pop(name, None) is not None:
        results |= {new: results.pop(f"{name}[{at}]") for at, new in enumerate(names)}
    return results
