"""What a fix writes: new nodes, and which of the model's values they now compute.

A patch deletes nothing, and never changes what an existing name means. Nodes that it leaves
unused are swept away afterwards. That is why the patches of one round can be combined freely,
and why a value of the same name can be compared before and after.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import numpy.typing as npt
from onnx import GraphProto, ValueInfoProto, helper

from onnxdoc import limits, protos
from onnxdoc.analysis.index import Index
from onnxdoc.diagnosis.finding import Fix
from onnxdoc.errors import CannotFixError, InputError
from onnxdoc.files.functions import Call
from onnxdoc.graph.index import Graph, Node, Value
from onnxdoc.protos import Dim
from onnxdoc.surgery.body import Body
from onnxdoc.surgery.expression import Builder, Expr
from onnxdoc.surgery.scratch import Operand, Tensor
from onnxdoc.target.target import Target
from onnxdoc.text import first_line
from onnxdoc.verification.runtime.adapter import Adapter


@dataclass(frozen=True)
class Declaration:
    elem_type: int | None
    shape: Sequence[Dim] | None


@dataclass
class Edits:
    """What a fix does to the model as a whole."""

    scopes: dict[Graph, "Patch"] = field(default_factory=dict)
    adapters: list[Adapter] = field(default_factory=list)
    renames: dict[str, str] = field(default_factory=dict)
    dropped_inputs: set[str] = field(default_factory=set)
    dropped_outputs: set[str] = field(default_factory=set)
    added_outputs: list[ValueInfoProto] = field(default_factory=list)
    superseded: set[Node] = field(default_factory=set)
    """Nodes with subgraphs that this fix writes anew, so that edits inside them would be lost."""
    discarded: set[Node] = field(default_factory=set)
    expanded_calls: set[Call] = field(default_factory=set)
    metadata: dict[str, str] = field(default_factory=dict)
    opset: int | None = None
    postponed: Fix | None = None
    cost: str | None = None
    is_rehearsal: bool = False

    @property
    def entered(self) -> set[Node]:
        """The nodes whose subgraphs it edits."""
        return {graph.owner for scope in self.scopes for graph in scope.lineage() if graph.owner}

    @property
    def claims(self) -> set[Value]:
        return {v for patch in self.scopes.values() for v in (*patch.replaced, *patch.declared)}


class Patch(Builder):
    """The edits to one scope. `inside` gives the patch for another."""

    def __init__(
        self,
        graph: Graph,
        target: Target,
        names: protos.Names,
        stem: str,
        edits: Edits | None = None,
    ) -> None:
        super().__init__((edits and edits.opset) or graph.index.opset, names, stem)
        self.graph = graph
        self.target = target
        self.edits = edits or Edits()
        self.edits.scopes[graph] = self
        self.replaced: list[Value] = []
        self.aliases: set[str] = set()
        self.declared: dict[Value, Declaration] = {}
        self._takeovers: dict[str, str] = {}

    def export(self) -> tuple[GraphProto, dict[str, str]]:
        graph, originals = super().export()
        for scope in self.graph.lineage():
            if patch := self.edits.scopes.get(scope):
                protos.rename_values(graph, patch._takeovers)
        return graph, originals

    @property
    def is_rehearsal(self) -> bool:
        """Whether `check` is only asking if the fix would decline. Read no large weights then."""
        return self.edits.is_rehearsal

    def require_room(self, size: int) -> None:
        """Call it with the bytes of a large constant, before making that."""
        if size > limits.CONSTANT_BYTES and size > self.graph.index.model.weights.allowance(
            limits.CONSTANT_BYTES
        ):
            raise CannotFixError(f"it needs a constant of {size >> 20:,} MiB")

    def tensor(self, operand: Operand) -> Tensor:
        if isinstance(array := getattr(operand, "operand", operand), np.ndarray):
            self.require_room(array.nbytes)
        return super().tensor(operand)

    def inside(self, graph: Graph) -> "Patch":
        existing = self.edits.scopes.get(graph)
        return existing or Patch(graph, self.target, self.names, self.stem, self.edits)

    def body(self) -> Body:
        """Start the body of a new Loop or Scan."""
        return Body(self)

    def alone(self, fix: Fix) -> None:
        """Apply this fix instead, in a round of its own, once no other fix is waiting."""
        self.edits.postponed = fix

    def set_cost(self, cost: str) -> None:
        """Say what the fix costs, where only the rewrite finds that out."""
        self.edits.cost = cost

    def set_opset(self, opset: int) -> None:
        """Only for a fix that runs `alone`, and that converts every node."""
        self.edits.opset = self.opset = opset
        self.edits.expanded_calls.update(self.graph.index.model.calls.by_node_name.values())

    def replace(self, old: Value, new: Operand) -> None:
        """From now on, `old` is computed as `new`. `new` must not be derived from `old`."""
        if old.graph is not self.graph:
            raise ValueError(f"'{old.name}' belongs to another scope; use patch.inside()")
        tensor = self.tensor(new)
        spoken_for = tensor.name in self._takeovers or tensor.name in self.edits.renames
        if old.producer is None or tensor.name not in self.results or spoken_for:
            tensor = self._identity(tensor)
            self.aliases.add(old.name)
        self._takeovers[tensor.name] = old.name
        self.replaced.append(old)
        if old.producer and old.producer.subgraphs:
            self.supersede(old.producer)

    def _identity(self, operand: Operand) -> Tensor:
        return self.append("Identity", [operand], 1, {})[0]

    def supersede(self, node: Node) -> None:
        """Say that a copy of this node's subgraphs takes its place."""
        self.edits.superseded.add(node)

    def discard(self, node: Node) -> None:
        """Let a node that nothing reads be swept away. Otherwise such a node is left alone."""
        self.inside(node.graph).edits.discarded.add(node)

    def update(self, node: Node, inputs: Mapping[int, Operand] = {}, **attributes: Any) -> None:
        """Replace a node by a changed copy of itself; see `copy`."""
        for old, new in zip(node.outputs, self.copy(node, inputs, **attributes), strict=True):
            if old:
                self.replace(old, new)

    def redeclare(
        self, value: Value, dtype: npt.DTypeLike | None = None, shape: Sequence[Dim] | None = None
    ) -> None:
        """Change the type or shape that the file records for a value."""
        elem_type = None if dtype is None else protos.onnx_type(dtype)
        self.inside(value.graph).declared[value] = Declaration(elem_type, shape)

    def keep_expanded(self, call: Call) -> None:
        """Save this call of a local function as the nodes of its body."""
        self.edits.expanded_calls.add(call)

    def adapt(self, adapter: Adapter) -> None:
        self.edits.adapters.append(adapter)

    def swap_input(
        self, old: Value, dtype: npt.DTypeLike | None = None, shape: Sequence[Dim] | None = None
    ) -> Expr:
        """Give a model input a new meaning under its old name, and return the new input.

        Then `replace` the old input, or else everything that was computed from it.
        """
        new = self.expr(self.variable(old.name), old.dtype if dtype is None else dtype)
        new.shape = old.shape if shape is None else shape
        self._swap(old, new, dtype, shape)
        return new

    def swap_output(
        self,
        old: Value,
        new: Expr,
        dtype: npt.DTypeLike | None = None,
        shape: Sequence[Dim] | None = None,
    ) -> None:
        """Return `new`, the result of a new node, under the name of the model output `old`."""
        self._swap(old, new, dtype, shape)

    def _swap(
        self, old: Value, new: Expr, dtype: npt.DTypeLike | None, shape: Sequence[Dim] | None
    ) -> None:
        if old.is_input and old.is_output:
            raise CannotFixError(f"'{old.name}' is both an input and an output")
        self.edits.renames |= {old.name: self.names.fresh(old.name), new.name: old.name}
        self.redeclare(old, dtype, shape)

    def add_output(
        self, name: str, new: Operand, dtype: npt.DTypeLike, shape: Sequence[Dim]
    ) -> str:
        """Return one more tensor from the model. The result is its name, which may have changed."""
        name = self.names.fresh(name)
        self._takeovers[self._identity(new).name] = name
        self.edits.added_outputs.append(
            helper.make_tensor_value_info(name, protos.onnx_type(dtype), shape)
        )
        return name

    def keep_only(self, outputs: Sequence[Value], unread: Sequence[Value]) -> None:
        """Cut the model: it returns these values, and no longer takes the `unread` inputs."""
        for value in outputs:
            dtype = (
                Index.of(value).propagated()[value].dtype if value.dtype is None else value.dtype
            )
            if dtype is None or value.shape is None:
                raise CannotFixError(f"the type or rank of '{value.name}' is not known")
            dims = [None if str(dim).startswith("?") else dim for dim in value.shape]
            info = helper.make_tensor_value_info(value.name, protos.onnx_type(dtype), dims)
            self.edits.added_outputs.append(info)
        self.edits.dropped_outputs.update(value.name for value in self.graph.outputs)
        self.edits.dropped_inputs.update(value.name for value in unread)
        self.edits.discarded.update(self.graph.nodes)

    def set_metadata(self, key: str, text: str) -> None:
        self.edits.metadata[key] = text

    def drop_output(self, old: Value) -> None:
        self.edits.dropped_outputs.add(old.name)

    def drop_input(self, old: Value, contents: Operand) -> None:
        self.replace(old, contents)
        self.edits.dropped_inputs.add(old.name)


def rehearsed(fix: Fix, node: Node, target: Target) -> Fix | str:
    """The fix, or the reason that it would decline, so that `check` promises no more than it has."""
    assert fix.rewrite
    try:
        names, edits = protos.Names(GraphProto()), Edits(is_rehearsal=True)
        fix.rewrite(Patch(node.graph, target, names, "rehearsal", edits))
    except CannotFixError as error:
        return str(error)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # the finding stands, whatever becomes of its fix
        return f"the fix crashed ({type(error).__name__}: {first_line(error)})"
    return fix
