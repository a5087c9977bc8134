"""Finds the nodes that mean one of NVIDIA's plugins, whether or not the target has it."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

from onnxdoc.kit import Fix, Index, Node, Patch, Plugin, Target, operators, stock_plugins

from .._shared.operator_kinds import Kind, kind_of, plugin_version

# How `--attach-nms` marks its node, and names its outputs.
ATTACHED = "attached by onnxdoc"
NMS_OUTPUTS = ("num_detections", "detection_boxes", "detection_scores", "detection_classes")


def is_stock(node: Node) -> bool:
    named = node.proto.op_type in stock_plugins() and operators.is_foreign(node.proto)
    return named and not node.attr("plugin_namespace")


def stock_nodes(model: Index, target: Target, *names: str) -> list[Node]:
    """Those of these names, or else all. A plugin of the user's own may have any contract."""
    kinds = (Kind.STOCK_PLUGIN, Kind.MISSING_STOCK_PLUGIN)
    wanted = names or stock_plugins()
    nodes = model.nodes_of(
        *(op for op, each in model.by_op.items() if each[0].proto.op_type in wanted)
    )
    return [node for node in nodes if kind_of(node, target) in kinds and node.graph.is_parsed]


def runs_plugin(node: Node, target: Target) -> bool:
    return kind_of(node, target) is Kind.STOCK_PLUGIN


def plugin_of(node: Node) -> Plugin:
    """The version that the node asks for, or else the newest."""
    versions = stock_plugins()[node.proto.op_type]
    return next((each for each in versions if each.version == plugin_version(node)), versions[-1])


@dataclass(frozen=True)
class Fault:
    """A breach of a plugin's contract."""

    message: str
    help: str
    fix: Fix | str
    is_fatal: bool = True
    values: dict[str, Any] = field(default_factory=dict)


def setting(node: Node, description: str, **attributes: Any) -> Fix:
    """A fix that sets attributes of a broken node, or with None removes them."""
    return Fix.exact(description, partial(_set, node, attributes)).redefining()


def resetting(node: Node, description: str, **attributes: Any) -> Fix:
    """The same for a node that does run, and whose results will change."""
    return Fix.lossy(description, partial(_set, node, attributes)).redefining()


def _set(node: Node, attributes: dict[str, Any], patch: Patch) -> None:
    patch.update(node, **attributes)
