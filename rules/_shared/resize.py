"""Reads a Resize or an Upsample, in any opset."""

from onnxdoc.kit import Node


def resize_parameter(node: Node) -> tuple[str, int]:
    """Whether a Resize or Upsample takes scales or sizes, and in which slot."""
    if node.op == "Upsample" or node.graph.index.opset < 11:
        return "scales", 1
    sizes = node.optional_input(3)
    return ("sizes", 3) if sizes and sizes.size != 0 else ("scales", 2)


def resized_axes(node: Node, rank: int) -> list[int] | None:
    name, slot = resize_parameter(node)
    values, shape = node.param(name, slot), node.input().shape
    if values is None or shape is None:
        return None
    axes = [axis % rank for axis in node.attr("axes", range(rank))]
    pairs = zip(axes, values, strict=True)
    return [axis for axis, value in pairs if value != (1 if name == "scales" else shape[axis])]
