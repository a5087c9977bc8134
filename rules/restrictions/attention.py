"""Attention. What the fused layer cannot do, its ONNX function body can."""

from onnxdoc.kit import Answer, Node, Restriction, Versions, is_dynamic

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
    query, size = node.input(), _head_size(node, 0)
    if query is node.input(1):
        return True  # the builder crashes
    if (query.shape or (0, 0))[-2] == 1 and not node.optional_input(3):
        return False  # one step of decoding has a kernel of its own
    odd_size = is_dynamic(query, -1) if size is None else size % 8 != 0 or not 16 <= size <= 256
    return str(query.dtype) in ("float32", "float64") or odd_size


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
        opset=24,
        source=TABLES,
    ),
    Restriction(
        "attention-kernel",
        "Attention",
        Versions.RTX,
        "builds {op} only in 16-bit floats, with a head size of 16 to 256 in steps of 8, "
        "and a key that is not the query",
        _lacks_a_kernel,
        f"{_HEADS.replace('float16', 'float')} : y = Attention(q, k, v)",
        fine=("float", "float16"),
        opset=23,
    ),
]
