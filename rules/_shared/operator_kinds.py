"""How the parser resolves an operator: a built-in importer, a local function, then a plugin."""

from enum import Enum, auto

from onnxdoc.kit import Index, Node, PluginKey, Target, Versions, operators, stock_plugins

# The parser ignores domains. Only these of onnxruntime's operators mean what their namesakes do.
_SAME_IN_ONNXRUNTIME = operators.names(
    "DequantizeLinear Gelu GridSample QuantizeLinear Range Trilu"
)
MAKERS = operators.names(
    "SequenceConstruct SequenceEmpty SequenceErase SequenceInsert SequenceMap SplitToSequence"
)
READERS = operators.names("ConcatFromSequence SequenceAt SequenceLength")
_VARIABLE_SIZED = operators.names("Compress NonMaxSuppression NonZero Unique")
_WITH_OWN_RULES = MAKERS | READERS | _VARIABLE_SIZED | {"ai.onnx.ml.ZipMap"}


class Kind(Enum):
    BUILT_IN = auto()
    STOCK_PLUGIN = auto()
    USER_PLUGIN = auto()
    MISSING_STOCK_PLUGIN = auto()
    UNSUPPORTED = auto()
    BLOCKED_LAYOUT = auto()
    OWN_RULE = auto()
    THIRD_PARTY_PLUGIN = auto()


def plugin_version(node: Node) -> str:
    version = node.attr("plugin_version", "1")
    return f"{version:g}" if isinstance(version, int | float) else str(version)


def _is_supplied(node: Node, target: Target) -> bool:
    """Whether the user promised the plugin, or gave a library that registers it."""
    name, version = node.proto.op_type, plugin_version(node)
    namespaces = [str(node.attr("plugin_namespace", ""))]
    namespaces += [node.proto.domain] if target in Versions("10.10") else []
    is_loaded = any(PluginKey(name, version, each) in target.loaded for each in namespaces)
    return is_loaded or not target.assumed.isdisjoint((name, node.op))


def kind_of(node: Node, target: Target) -> Kind:
    name = node.proto.op_type
    if name not in target.operators and _is_supplied(node, target):
        return Kind.USER_PLUGIN
    if node.proto.domain == "com.microsoft.nchwc":
        return Kind.BLOCKED_LAYOUT
    if operators.is_onnxruntime_own(node.proto) and name not in _SAME_IN_ONNXRUNTIME:
        return Kind.UNSUPPORTED
    if name in target.operators:
        return Kind.BUILT_IN
    if node.op in _WITH_OWN_RULES:
        return Kind.OWN_RULE
    is_stock = name in stock_plugins() and not node.attr("plugin_namespace")
    if is_stock and any(p.version == plugin_version(node) for p in target.plugins.get(name, ())):
        return Kind.STOCK_PLUGIN
    if not operators.is_foreign(node.proto):
        return Kind.UNSUPPORTED
    return Kind.MISSING_STOCK_PLUGIN if is_stock else Kind.THIRD_PARTY_PLUGIN


def nodes_of_kind(model: Index, target: Target, kind: Kind) -> list[Node]:
    found: list[Node] = []
    for op, nodes in model.by_op.items():
        if op in target.operators or not nodes:
            continue
        # Only for a plugin does the kind depend on more than the operator.
        may_vary = target.loaded or nodes[0].proto.op_type in stock_plugins()
        if may_vary or kind_of(nodes[0], target) is kind:
            own = (node for node in nodes if not may_vary or kind_of(node, target) is kind)
            found += (node for node in own if node.graph.is_parsed)
    return found
