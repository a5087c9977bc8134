"""Advice on where to cut a model, so that what cannot be built is left to the application."""

from collections.abc import Collection

from onnxdoc.kit import Index, Node, Target, Value, inputs, is_float, protos, shell_command


def cut_before(model: Index, nodes: Collection[Node]) -> list[Value]:
    """The tensors from which all that follows these nodes can be computed."""
    later = set[Node]()
    starts = {_outermost(node) for node in nodes}
    read: dict[Value, None] = {}
    for node in model.graph.nodes:
        values = [model.graph.value(name) for name in protos.reads(node.proto)]
        if node in starts or any(value.producer in later for value in values):
            later.add(node)
            read |= dict.fromkeys(values)
    crossing = [v for v in (*read, *model.outputs) if not v.is_literal and v.producer not in later]
    # A mask is no result: what it was computed from is.
    kept = dict.fromkeys(source for value in crossing for source in _behind_masks(value))
    return [value for value in kept if _follows_contents(value) or _is_table(value)]


def _is_table(value: Value) -> bool:
    """Such as anchors, which the graph computes and the application will need."""
    return not value.is_literal and is_float(value.dtype) and (value.rank or 0) > 1


def _outermost(node: Node) -> Node:
    return next(filter(None, (graph.owner for graph in list(node.graph.lineage())[::-1])), node)


def _behind_masks(value: Value) -> list[Value]:
    sources = inputs.upstream(value, lambda node, _: node.output.dtype == bool)
    found = [each for each in sources if each.dtype != bool or not each.producer]
    return [each for each in found if each is value or is_float(each.dtype)] or [value]


def _follows_contents(value: Value) -> bool:
    sources = inputs.upstream(value, lambda node, _: node.op not in ("Shape", "Size"))
    return any(each.is_input for each in sources)


def cut_advice(model: Index, nodes: Collection[Node], target: Target) -> tuple[str, list[str]]:
    """A sentence with the command, and the names in it."""
    values = cut_before(model, nodes)
    names = [value.name for value in values]
    if not any(value.producer for value in values):
        return "Do this part outside the engine.", names
    source = model.model.name
    lists = names if any("," in name for name in names) else [",".join(names)]
    words = ["onnxdoc", "fix", source, "-o", f"{source.removesuffix('.onnx')}.cut.onnx"]
    command = shell_command(
        [*words, "--target", target.name, *(f"--outputs={each}" for each in lists)]
    )
    return f"Cut the model, and do the rest outside the engine: {command}", names
