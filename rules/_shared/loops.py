"""Writes a Loop anew, with other carried values, scan outputs or conditions."""

from collections.abc import Sequence

import numpy as np
from onnx import GraphProto, ValueInfoProto, helper, numpy_helper

from onnxdoc.kit import CannotFixError, Expr, Index, Node, Operand, Patch, Value, protos, symbols


def carried(loop: Node) -> list[tuple[Value, Value, Value]]:
    """Each carried value: its start, its name in the body, and its next state."""
    body = loop.subgraphs["body"]
    starts = [loop.input(slot) for slot in range(2, len(loop.inputs))]
    return list(zip(starts, body.inputs[2:], body.outputs[1:], strict=False))


def varies_by_step(value: Value, loop: Node) -> bool:
    """Whether the shape of a value in the body follows anything that the body defines."""
    body = loop.subgraphs["body"]
    origins = symbols.origins(Index.of(value).propagated()[value].shape or ())
    return any(isinstance(each, Value) and body in each.graph.lineage() for each in origins)


def merged_steps(steps: Expr, axis: int) -> Expr:
    """Join what lies along the first axis, end to end along this axis of each."""
    rank = steps.rank - 1
    axis %= rank
    count, *sizes = steps.sizes()
    sizes[axis] = sizes[axis] * count
    return steps.transpose([*range(1, axis + 1), 0, *range(axis + 1, rank + 1)]).reshape(*sizes)


class LoopEdit:
    """Describe the changes, then `write` once. Positions count the carried values."""

    def __init__(self, loop: Node, root: Patch) -> None:
        self._loop, self.patch = loop, root.inside(loop.graph)
        self._body = GraphProto()
        self._body.CopyFrom(loop.subgraphs["body"].proto)
        self._limits: list[Operand] = [loop.optional_input(0), loop.optional_input(1)]
        self._dropped: set[int] = set()
        self._added: list[tuple[Operand, ValueInfoProto, ValueInfoProto]] = []
        self._scans: list[Value] = []

    def run_exactly(self, steps: Expr) -> None:
        self._limits = [steps, np.array(True)]
        name = self._body.output[0].name = self.patch.names.fresh("keep_going")
        self._body.output[0].type.tensor_type.shape.Clear()
        true = numpy_helper.from_array(np.array(True))
        self._body.node.append(helper.make_node("Constant", [], [name], value=true))

    def drop(self, position: int) -> None:
        self._dropped.add(position)

    def carry(self, start: Expr, following: Value, readers: Sequence[Value]) -> None:
        """Carry a new value, which the body knows under the names of `readers`."""
        formal = self._declared(following, "last")
        names = {value.name for value in readers}
        for node in self._body.node:
            if names.intersection(node.output):
                node.CopyFrom(helper.make_node("Identity", [formal.name], node.output, node.name))
        self._added.append((start, formal, self._returned(following)))

    def scan(self, value: Value) -> None:
        shape = Index.of(value).propagated()[value].shape
        if shape is None or varies_by_step(value, self._loop):
            raise CannotFixError(f"'{value.name}' may have another shape at each step")
        self._scans.append(value)

    def _declared(self, like: Value, stem: str) -> ValueInfoProto:
        dtype, shape, _ = Index.of(like).propagated()[like]
        if dtype is None or shape is None:
            raise CannotFixError(f"the type or rank of '{like.name}' is not known")
        dims = protos.fixed_sizes(shape)
        name = self.patch.names.fresh(f"{like.name}/{stem}")
        return helper.make_tensor_value_info(name, protos.onnx_type(dtype), dims)

    def _returned(self, value: Value) -> ValueInfoProto:
        info = self._declared(value, "out")
        self._body.node.append(helper.make_node("Identity", [value.name], [info.name]))
        return info

    def write(self) -> list[Expr]:
        """Return the new scan outputs."""
        loop, body, patch = self._loop, self._body, self.patch
        count = len(loop.inputs) - 2
        kept = [at for at in range(max(count, 0)) if at not in self._dropped]
        old_scans = list(range(max(count, 0), len(body.output) - 1))
        scans = [self._returned(value) for value in self._scans]
        starts, formals, results = zip(*self._added, strict=True) if self._added else ((), (), ())
        given = [*body.input[:2], *(body.input[at + 2] for at in kept), *formals]
        states = [*(body.output[at + 1] for at in kept), *results]
        returned = [body.output[0], *states, *(body.output[at + 1] for at in old_scans), *scans]
        protos.replace_items(body.input, given)
        protos.replace_items(body.output, returned)
        protos.prune(body)
        operands = [*self._limits, *(loop.inputs[at + 2] for at in kept), *starts]
        outputs = patch.add("Loop", *operands, outputs=len(body.output) - 1, body=body)
        patch.supersede(loop)
        for at, output in zip([*kept, *[None] * len(starts), *old_scans], outputs, strict=False):
            if at is not None and at < len(loop.outputs) and (old := loop.outputs[at]):
                patch.replace(old, output)
        stacked = outputs[len(outputs) - len(scans) :]
        for info, steps in zip(scans, stacked, strict=True):
            steps.shape = (None, *(protos.shape_of(info.type) or ()))
        return stacked
