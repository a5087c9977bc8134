"""Attention. What the fused layer cannot do, its ONNX function body can."""

from onnxdoc.kit import Answer, Node, Restriction, Versions, is_dynamic, static

from .._shared.conditions import is_used
from .._shared.sources import TABLES

_HEADS = "float16[1,2,4,16] q, float16[1,2,6,16] k, float16[1,2,6,16] v"
_FEATURES = ("softcap", "softmax_precision")


def _head_size(node: Node, slot: int) -> int | None:
    shape = node.input(slot).shape
    if not shape or not isinstance(shape[-1], int):
        return None
    heads = node.attr("kv_num_heads" if slot else "q_num_heads", 1) if len(shape) == 3 else 1
    return int(shape[-1] // heads)


def _uses_extras(node: Node) -> bool:
    has_window = max(node.attr("left_window_size", -1), node.attr("right_window_size", -1)) >= 0
    masks_twice = node.attr("is_causal") and node.optional_input(3)
    has_cache = any(map(is_used, node.outputs[1:])) or node.optional_input(4) is not None
    has_option = any(map(node.attr, _FEATURES)) or has_window or masks_twice
    return bool(has_cache or has_option or _head_size(node, 1) != _head_size(node, 2))


def _lacks_a_kernel(node: Node) -> bool | Answer:
    query, key, size = node.input(), node.input(1), _head_size(node, 0)
    if query is key:
        return True  # the builder crashes
    shape, key_shape = query.shape or (0, 0, 0, 0), key.shape or (0, 0, 0, 0)
    heads = node.attr("q_num_heads") if len(shape) == 3 else shape[1]
    key_heads = node.attr("kv_num_heads") if len(shape) == 3 else key_shape[1]
    if shape[-2] == 1:  # one step of decoding has a kernel of its own, for two rows or more
        return (shape[0] == 1 and heads == key_heads) or (
            key_shape[-2] == 1 and bool((size or 0) % 8)
        )
    is_masked = node.attr("is_causal") or node.optional_input(3)
    is_stored = key.is_literal or node.input(2).is_literal
    if len(shape) == 3 and static(shape) and static(key_shape) and not (is_masked or is_stored):
        return False
    odd_size = is_dynamic(query, -1) if size is None else size % 8 != 0 or not 16 <= size <= 256
    return str(query.dtype) in ("float32", "float64") or shape[0] == heads == 1 or odd_size


def _shares_its_key(node: Node) -> bool:
    """The first such node may stay."""
    others = (user for user, slot in node.input(1).uses if user.op == "Attention" and slot == 1)
    return next(others) is not node


def _is_in_control_flow(node: Node) -> bool:
    """The parser inlines an If whose condition is a constant."""
    owners = (graph.owner for graph in node.graph.lineage() if graph.owner)
    return any(owner.op != "If" or not owner.input().is_literal for owner in owners)


RULES = [
    Restriction(
        "attention-features",
        "Attention",
        Versions("10.14"),
        "has no cache, softcap, window, extra output, causal mask or second head size in {op}",
        _uses_extras,
        f"{_HEADS} : y = Attention<softcap=2.0>(q, k, v)",
        fine=("<softcap=2.0>", ""),
        opset=23,
    ),
    Restriction(
        "attention-lengths",
        "Attention",
        Versions("10.14", confirmed="11.1", rtx=False),
        "does not take nonpad_kv_seqlen in {op}",
        lambda node: node.optional_input(6),
        f"{_HEADS} <int64[1] n = {{3}}> : y = Attention(q, k, v, , , , n)",
        fine=(", , , , n", ""),
        opset=24,
        source=TABLES,
    ),
    Restriction(
        "attention-kernel",
        "Attention",
        Versions.RTX,
        "builds {op} only in 16-bit floats, with a head size of 16 to 256 in steps of 8, "
        "a key that is not the query, and more than one head or sequence",
        _lacks_a_kernel,
        f"{_HEADS.replace('float16', 'float')} : y = Attention(q, k, v)",
        fine=("float", "float16"),
        opset=23,
    ),
    Restriction(
        "attention-shared-key",
        "Attention",
        Versions.RTX,
        "crashes when two {op} nodes share their key",
        _shares_its_key,
        f"{_HEADS} : a = Attention(q, k, v) y = Attention(a, k, v)",
        fine=("a, k, v", "a, v, k"),
        opset=23,
    ),
    Restriction(
        "attention-in-subgraph",
        "Attention",
        Versions("10.16"),
        "fails on {op} inside an If or a loop",
        _is_in_control_flow,
        f"{_HEADS}, bool c : y = If(c) <then_branch = a () => (r1) {{ r1 = Attention(q, k, v) }}, "
        "else_branch = b () => (r2) { r2 = Neg(q) }>",
        fine=("Attention(q, k, v)", "Relu(q)"),
        opset=23,
        source="github.com/NVIDIA/TensorRT/issues/4757",
    ),
]
