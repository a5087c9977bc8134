"""The part of the graph around each fix, before and after it."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice, pairwise

from onnx import AttributeProto

from onnxdoc import protos
from onnxdoc.diagnosis.finding import Finding
from onnxdoc.graph.index import Graph, Node, Value
from onnxdoc.results import Box, Diagram, Link, Picture
from onnxdoc.text import dims_text
from onnxdoc.verification.changes import is_changed
from onnxdoc.verification.stage import Stage

# Repeats look alike, and a picture of more nodes cannot be read.
_PER_KIND, _CHANGED_NODES, _NEIGHBOURS = 3, 12, 6
_PLAIN = (AttributeProto.INT, AttributeProto.INTS, AttributeProto.FLOAT, AttributeProto.STRING)


def pictures(last: Stage) -> list[Picture]:
    drawn, kinds = [], Counter[object]()
    for old, new in pairwise(last.history):
        twins = {graph.path: graph for graph in new.index.graphs}
        for number, finding in enumerate(new.causes, start=len(old.applied)):
            kinds[kind := (finding.rule, finding.fix and finding.fix.description)] += 1
            if kinds[kind] <= _PER_KIND:
                drawn.append(Picture(number, *_diagrams(finding, old.index.graph, twins)))
    return drawn


def _diagrams(finding: Finding, root: Graph, twins: dict[str, Graph]) -> tuple[Diagram, Diagram]:
    old = finding.subjects[0].graph if finding.subjects else root
    while old.path not in twins and old.owner:
        old = old.owner.graph
    new = twins[old.path]
    named = [node for each in finding.subjects for node in _nodes_at(each) if node.graph is old]
    before, is_cut = _region(named or _first_change(old, new), new)
    # The nodes that replace them meet the rest of the graph at the same values.
    names = (value.name for node in before for value in (*node.outputs, *node.inputs) if value)
    meeting = [new.values[n] for n in names if n in new.values and not new.values[n].is_literal]
    near = [node for value in meeting for node in _nodes_at(value) if node.graph is new]
    made = [node for node in near if is_changed(node, old)]
    after, is_cut_too = _region(made or near or _first_change(new, old), old)
    return _diagram(before, new, is_cut), _diagram(after, old, is_cut_too)


def _nodes_at(subject: Node | Value) -> list[Node]:
    if isinstance(subject, Node):
        return [subject]
    return [*filter(None, [subject.producer]), *subject.consumers[:_CHANGED_NODES]]


def _first_change(graph: Graph, other: Graph) -> list[Node]:
    changed = (node for node in graph.nodes if node.op != "Constant" and is_changed(node, other))
    return [*islice(changed, 1)] or graph.nodes[:1]


def _beside(node: Node) -> Iterator[Node]:
    sources = (value.producer for value in node.inputs if value and not value.is_literal)
    readers = (user for value in node.outputs if value for user, _ in value.uses[:_CHANGED_NODES])
    return (other for other in (*sources, *readers) if other and other.graph is node.graph)


def _region(seeds: Iterable[Node], other: Graph) -> tuple[list[Node], bool]:
    """The seeds and the changed nodes that touch them, and whether there were too many."""
    region = list(dict.fromkeys(seeds))[: _CHANGED_NODES + 1]
    for node in region:
        for near in _beside(node):
            if len(region) <= _CHANGED_NODES and near not in region and is_changed(near, other):
                region.append(near)
    return region[:_CHANGED_NODES], len(region) > _CHANGED_NODES


def _diagram(region: list[Node], other: Graph, is_cut: bool) -> Diagram:
    around = dict.fromkeys(near for node in region for near in _beside(node) if near not in region)
    nodes = sorted([*region, *islice(around, _NEIGHBOURS)], key=lambda node: node.position)
    boxes: dict[object, Box] = {}
    links: list[tuple[object, object, Value]] = []
    for node in nodes:
        for value in dict.fromkeys(filter(None, node.inputs)):
            if value.producer in boxes:
                links.append((value.producer, node, value))
            elif node in region and value.producer is None and not value.is_literal:
                boxes.setdefault(value, _boundary("input", value, other))
                links.append((value, node, value))
        boxes[node] = _box(node, other)
        for value in node.results:
            if value.is_output and node in region:
                boxes[value] = _boundary("output", value, other)
                links.append((node, value, value))
    places = {key: place for place, key in enumerate(boxes)}
    drawn = [Link(places[source], places[sink], _label(value)) for source, sink, value in links]
    return Diagram(list(boxes.values()), drawn, is_cut)


def _box(node: Node, other: Graph) -> Box:
    own = _particulars(node)
    if not is_changed(node, other):
        return Box(node.proto.op_type, node.proto.name, own, "same")
    namesakes = (each for each in other.index.nodes_of(node.op) if each.label == node.label)
    shared = _particulars(twin) if (twin := next(namesakes, None)) else []
    return Box(node.proto.op_type, node.proto.name, sorted(own, key=shared.__contains__), "changed")


def _particulars(node: Node) -> list[str]:
    plain = (each for each in node.proto.attribute if each.type in _PLAIN and each.ByteSize() < 200)
    attributes = [f"{each.name}={protos.attribute_value(each)}".replace(" ", "") for each in plain]
    return attributes + [_label(value) for value in node.inputs[:8] if value and value.is_literal]


def _boundary(kind: str, value: Value, other: Graph) -> Box:
    twin = other.values.get(value.name)
    is_same = twin is not None and twin.declared == value.declared
    role = "boundary" if is_same else "boundary changed"
    return Box(kind, value.name, [dims_text(value.declared_shape)], role)


def _label(value: Value) -> str:
    shape = value.shape and protos.fixed_sizes(value.shape)
    return f"{'' if value.dtype is None else value.dtype} {'' if shape is None else dims_text(shape)}".strip()
