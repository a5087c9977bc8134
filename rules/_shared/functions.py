"""The calls of local functions, as the file holds them."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from onnx import AttributeProto, FunctionProto, GraphProto, NodeProto

from onnxdoc.kit import Example, Fix, Index, Node, Patch, protos


class Invocation(NamedTuple):
    """One call, which may itself lie in a function."""

    call: NodeProto
    function: FunctionProto

    @property
    def nodes(self) -> list[NodeProto]:
        return list(protos.all_nodes(GraphProto(node=self.function.node)))

    def references(self) -> Iterator[tuple[NodeProto, AttributeProto]]:
        """The attributes in the body that take their value from the call."""
        return ((node, a) for node in self.nodes for a in node.attribute if a.ref_attr_name)


def invocations(model: Index) -> Iterator[tuple[Node, list[Invocation]]]:
    """For each call in the graph: its first node, and it and all the calls that it leads to."""
    if not model.model.calls.by_node_name:
        return
    functions = {(f.domain, f.name, f.overload): f for f in model.model.proto.functions}
    firsts = {
        node.call: node for node in reversed(model.nodes) if node.call and node.graph.is_parsed
    }
    for call, first in reversed(firsts.items()):
        found, pending, opened = [], [call.node], set()
        while pending:
            node = pending.pop()
            if function := functions.get(key := (node.domain, node.op_type, node.overload)):
                found.append(Invocation(node, function))
                pending += [] if key in opened else found[-1].nodes
                opened.add(key)
        yield first, found


def inlined(node: Node) -> Fix:
    assert node.call
    return Fix.exact("inline the function", partial(Patch.keep_expanded, call=node.call))


def example(body: str, *functions: str, misread: bool = False) -> Example:
    """A graph from x to y, and functions in the domain 'local'."""
    header = '<domain: "local", opset_import: ["": 17, "local": 1]>'
    listed = " ".join(f"{header} {each}" for each in functions)
    return Example(f"g (float[1,1,4,4] x) => (y) {{ {body} }} {listed}", misread=misread)
