"""What the graph implies about its inputs: their sizes, and the use it makes of their values."""

from collections.abc import Callable, Iterator, Mapping

from onnxdoc.graph.index import GraphIndex, Node, Value
from onnxdoc.graph.operators import BROADCASTING, SHAPE_SLOTS, is_data_slot
from onnxdoc.graph.profile import Profile, Range, Sizes, corners, shapes_text
from onnxdoc.protos import fits

_SUGGESTED_BATCHES = (1, 1, 8)
_SUGGESTED_SIZES = {4: 224, 5: 32}  # by rank: images and volumes
_SUGGESTED_LENGTH = 128


def downstream(start: Value, passes: Callable[[Node, int], bool]) -> Iterator[tuple[Node, int]]:
    """Each use of a value, and of what becomes of it through the uses that `passes` accepts."""
    seen, pending = {start}, [start]
    while pending:
        for node, slot in pending.pop().uses:
            yield node, slot
            if passes(node, slot):
                fresh = [value for value in node.results if value not in seen]
                seen.update(fresh)
                pending += fresh


def upstream(start: Value, passes: Callable[[Node, int], bool]) -> Iterator[Value]:
    """A value, and those that it is computed from through the inputs that `passes` accepts."""
    seen, pending = set(), [start]
    while pending:
        if (value := pending.pop()) not in seen:
            seen.add(value)
            yield value
            if node := value.producer:
                pending += [v for slot, v in enumerate(node.inputs) if v and passes(node, slot)]


def keeps_values(node: Node, slot: int) -> bool:
    return is_data_slot(node.op, slot) or node.op == "Cast"


def is_shape_input(value: Value) -> bool:
    """Whether the input's values set a size, so that a profile gives values for it."""
    if value.dtype is None or value.dtype.kind != "i" or (value.rank or 0) > 1:
        return False

    def passes(node: Node, slot: int) -> bool:
        reduces = node.op.startswith("Reduce")
        return keeps_values(node, slot) or node.op in BROADCASTING or reduces

    return any(slot in SHAPE_SLOTS.get(node.op, ()) for node, slot in downstream(value, passes))


def expected_channels(node: Node) -> int | None:
    """The size of axis 1 that the weights of a convolution or normalization call for."""
    weights = node.optional_input(1)
    shape = weights.shape if weights else None
    if not shape:
        return None
    if node.op == "Conv" and len(shape) > 2 and isinstance(shape[1], int):
        return int(shape[1] * node.attr("group", 1))
    # GroupNormalization's weights were per group before opset 21.
    per_group = node.op == "GroupNormalization" and node.graph.index.opset < 21
    if node.op in WEIGHTED_BY_CHANNEL - {"Conv"} and isinstance(shape[0], int) and not per_group:
        return shape[0]
    return None


WEIGHTED_BY_CHANNEL = frozenset(
    {"BatchNormalization", "Conv", "ConvTranspose", "GroupNormalization", "InstanceNormalization"}
)


def required_sizes(index: GraphIndex) -> dict[str, int]:
    """The dynamic input dimensions, by symbol, for which the weights allow only one size."""
    required: dict[str, int] = {}

    def require(value: Value | None, axis: int, size: object) -> None:
        shape = value.shape if value else None
        if shape and -len(shape) <= axis < len(shape) and isinstance(size, int):
            symbol = shape[axis]
            if isinstance(symbol, str):
                required.setdefault(symbol, size)

    for node in index.nodes:
        other = node.optional_input(1)
        if node.op in WEIGHTED_BY_CHANNEL:
            require(node.optional_input(0), 1, expected_channels(node))
        elif node.op in ("MatMul", "Gemm") and other and len(shape := other.shape or ()) > 1:
            axis = 0 if node.attr("transA") else -1
            require(node.optional_input(0), axis, shape[-1 if node.attr("transB") else -2])
        elif node.op in ("LSTM", "GRU", "RNN") and other and other.shape:
            require(node.optional_input(0), -1, other.shape[-1])
        elif node.op in BROADCASTING and len(node.inputs) == 2:
            for fixed, free in (node.inputs, node.inputs[::-1]):
                for back, size in enumerate(reversed((fixed and fixed.shape) or ()), start=1):
                    if size != 1:
                        require(free, -back, size)
    return required


def dynamic_inputs(index: GraphIndex) -> list[Value]:
    return [value for value in index.inputs if value.shape and value.size is None]


def given_sizes(index: GraphIndex, profile: Profile) -> dict[str, tuple[int, int, int]]:
    """The range that a profile gives to each dimension symbol."""
    ranges: dict[str, tuple[int, int, int]] = {}
    for value in dynamic_inputs(index):
        given = profile.get(value.name)
        if given and all(fits(value.shape, sizes) for sizes in given):
            for symbol, *sizes in zip(value.shape or (), *given, strict=True):
                if isinstance(symbol, str):
                    ranges.setdefault(symbol, (sizes[0], sizes[1], sizes[2]))
    return ranges


def sizes_to_try(index: GraphIndex, profile: Profile) -> list[tuple[str, dict[str, Sizes]]]:
    """First no sizes at all, then each distinct corner of the profile, with words to introduce it."""
    given = {value: profile[value.name] for value in dynamic_inputs(index) if value.name in profile}
    usable = {v.name: sizes for v, sizes in given.items() if all(fits(v.shape, s) for s in sizes)}
    tries: list[tuple[str, dict[str, Sizes]]] = [("", {})]
    for corner, word in (("opt", "optimum"), ("min", "minimum"), ("max", "maximum")):
        sizes = corners(usable)[corner]
        if all(sizes != tried for _, tried in tries):
            tries.append((f"at the profile's {word} ({shapes_text(sizes)}), ", sizes))
    return tries


def completed_profile(
    index: GraphIndex, profile: Profile, guesses: Mapping[str, tuple[int, int, int]] = {}
) -> Profile:
    """The profile, with the guessed or else the usual sizes for each axis that it leaves out."""
    missing = [value for value in dynamic_inputs(index) if value.name not in profile]
    if not missing:
        return dict(profile)
    ranges = {symbol: (size,) * 3 for symbol, size in required_sizes(index).items()}
    ranges = {**guesses, **ranges, **given_sizes(index, profile)}
    completed = dict(profile)
    for value in missing:
        shape = value.shape or ()
        usual = _SUGGESTED_SIZES.get(len(shape), _SUGGESTED_LENGTH)
        axes = []
        for axis, dim in enumerate(shape):
            guess = _SUGGESTED_BATCHES if is_batch_axis(value, axis) else (usual,) * 3
            axes.append((dim,) * 3 if isinstance(dim, int) else ranges.setdefault(str(dim), guess))
        completed[value.name] = Range(*zip(*axes, strict=True))
    return completed


def is_batch_axis(value: Value, axis: int) -> bool:
    """A guess, from the axis' name where it has a telling one and otherwise from its place."""
    symbol = str((value.declared_shape or ())[axis]).lower()
    if any(word in symbol for word in ("seq", "len", "time")):
        return False
    return "batch" in symbol or axis == 0


def independent_of_data(index: GraphIndex) -> set[Node]:
    """The nodes that work on sizes and constants alone."""
    fixed: set[Node] = set()
    for node in index.nodes:
        is_fixed = all(v.is_literal or v.producer in fixed for v in node.inputs if v)
        if node.op in ("Shape", "Size") or (is_fixed and not node.subgraphs):
            fixed.add(node)
    return fixed
