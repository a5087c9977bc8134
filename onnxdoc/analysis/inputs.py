"""What the graph implies about its inputs: their sizes, and the use it makes of their values."""

from collections.abc import Callable, Iterator, Mapping

from onnxdoc.analysis.index import Index
from onnxdoc.graph.index import GraphIndex, Node, Value
from onnxdoc.graph.operators import BROADCASTING, SHAPE_SLOTS, is_data_slot
from onnxdoc.graph.profile import Profile, Range, Sizes, corners, shapes_text
from onnxdoc.protos import fits, is_float

_SUGGESTED_BATCHES = (1, 1, 8)
_SUGGESTED_SIZES = {4: 224, 5: 32}  # by rank: images and volumes
_SUGGESTED_LENGTH = 128
_SUGGESTED_CONTEXT = 256
_ROTARY_TABLES = {
    "com.microsoft.GroupQueryAttention": 7,
    "com.microsoft.RotaryEmbedding": 2,
    "RotaryEmbedding": 1,
}

Ranges = dict[str, tuple[int, int, int]]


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


def reads_by_step(node: Node, slot: int) -> bool:
    """Whether each step of a loop takes its own entry of this operand, as of a list of offsets."""
    is_in_loop = any(graph.owner and graph.owner.op != "If" for graph in node.graph.lineage())
    picks = node.op in ("Gather", "Slice") and not slot and node.optional_input(1)
    return bool(is_in_loop and picks and not node.input(1).is_constant)


def is_shape_input(value: Value) -> bool:
    """Whether the input's values set a size, so that a profile gives values for it."""
    if value.dtype is None or value.dtype.kind != "i" or (value.rank or 0) > 1:
        return False

    def passes(node: Node, slot: int) -> bool:
        if reads_by_step(node, slot):
            return False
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
    if not dynamic_inputs(index):
        return required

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
        elif node.op == "com.microsoft.GroupQueryAttention" and len(node.outputs) > 1:
            for past in map(node.optional_input, (3, 4)):
                require(past, -1, (node.results[1].shape or (None,))[-1])
                if node.attr("sliding_window_cache"):  # the least capacity, and CUDA's only one
                    require(past, -2, node.attr("local_window_size"))
        elif node.op == "Concat" and other and node.input().is_input:
            for axis, size in enumerate(other.shape or ()):
                if axis != node.attr("axis") % len(other.shape or ()):
                    require(node.input(), axis, size)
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


def axis_ranges(
    index: Index, given: Ranges, guesses: Mapping[str, tuple[int, int, int]] = {}
) -> Ranges:
    """For every dynamic axis: the given sizes, or else those that follow, the guessed or the usual."""
    usual: Ranges = {}
    for value in dynamic_inputs(index):
        shape = value.shape or ()
        size = _SUGGESTED_SIZES.get(len(shape), _SUGGESTED_LENGTH)
        for axis, dim in enumerate(shape):
            if isinstance(dim, str):
                usual.setdefault(
                    dim, _SUGGESTED_BATCHES if is_batch_axis(value, axis) else (size,) * 3
                )
    required = {symbol: (size,) * 3 for symbol, size in required_sizes(index).items()}
    usual |= {**_cache_ranges(index, usual), **guesses, **required}
    settled = [
        index.relations.settled(
            *({name: sizes[at] for name, sizes in each.items()} for each in (given, usual))
        )
        for at in range(3)
    ]
    return {name: (settled[0][name], settled[1][name], settled[2][name]) for name in settled[0]}


def _cache_ranges(index: Index, usual: Ranges) -> Ranges:
    """From an empty past, and within the positions that the model has."""
    if not (cache := index.relations.cache):
        return {}
    half = min(most_positions(index) or _SUGGESTED_CONTEXT, _SUGGESTED_CONTEXT) // 2
    # Any other length, such as the encoder's, is no image's.
    ranges = {
        name: (_SUGGESTED_LENGTH,) * 3
        for name, sizes in usual.items()
        if sizes != _SUGGESTED_BATCHES
    }
    if index.nodes_of("com.microsoft.GroupQueryAttention"):  # it takes a batch only in some steps
        ranges |= {name: (1, 1, 1) for name, sizes in usual.items() if sizes == _SUGGESTED_BATCHES}
    ranges[cache.past] = 0, half // 2, half
    return ranges | (
        {cache.new: (1, max(half // 4, 1), max(half, 1))} if isinstance(cache.new, str) else {}
    )


def most_positions(index: Index) -> int | None:
    """The rows of the shortest table that positions are looked up in."""
    tables = [
        node.optional_input(slot)
        for op, slot in _ROTARY_TABLES.items()
        for node in index.nodes_of(op)
    ]
    counters = [value for value in index.inputs if is_position(value)]
    counters += [node.output for node in index.nodes_of("Range") if node.output.size is None]

    def counts(node: Node, slot: int) -> bool:
        return keeps_values(node, slot) or node.op == "Add"

    for start in counters:
        gathers = (node for node, slot in downstream(start, counts) if node.op == "Gather" and slot)
        tables += [node.input() for node in gathers if not node.attr("axis")]
    sizes = [table.shape[0] for table in tables if table and table.is_literal and table.shape]
    return min((size for size in sizes if isinstance(size, int) and size > 3), default=None)


def is_position(value: Value) -> bool:
    return "position" in value.name.lower() and not is_float(value.dtype)


def completed_profile(
    index: Index, profile: Profile, guesses: Mapping[str, tuple[int, int, int]] = {}
) -> Profile:
    """The profile, with the guessed or else the usual sizes for each axis that it leaves out."""
    missing = [value for value in dynamic_inputs(index) if value.name not in profile]
    ranges = axis_ranges(index, given_sizes(index, profile), guesses) if missing else {}
    return profile | {value.name: range_of(value, ranges) for value in missing}


def range_of(value: Value, ranges: Ranges) -> Range:
    axes = [(dim,) * 3 if isinstance(dim, int) else ranges[str(dim)] for dim in value.shape or ()]
    return Range(*zip(*axes, strict=True))


def consistent(index: Index, profile: Profile) -> Profile:
    """With each axis that follows from others worked out anew, as the corners of several samples need."""
    derived = {each.axis for each in index.relations.sums}
    ranges = given_sizes(index, profile)
    if not derived or not all(each.terms.keys() <= ranges.keys() for each in index.relations.sums):
        return profile
    ranges = axis_ranges(
        index, {name: sizes for name, sizes in ranges.items() if name not in derived}
    )
    following = (
        v for v in dynamic_inputs(index) if v.name in profile and derived & {*(v.shape or ())}
    )
    return profile | {value.name: range_of(value, ranges) for value in following}


def by_phase(index: Index, profile: Profile) -> list[Profile]:
    """For a decoder: the whole range, tuned for a prompt, and then one for a single new token."""
    cache, ranges = index.relations.cache, given_sizes(index, profile)
    if not cache or cache.past not in ranges or cache.new not in ranges:
        return [profile]
    (least, best, most), past = ranges[str(cache.new)], ranges[cache.past]
    if not (least == 1 < most and past[2]):
        return [profile]

    def varied(changes: Ranges) -> Profile:
        inputs = (value for value in dynamic_inputs(index) if value.name in profile)
        return consistent(index, profile | {v.name: range_of(v, ranges | changes) for v in inputs})

    prefill = varied({str(cache.new): (1, most, most), cache.past: (past[0], past[0], past[2])})
    decode = varied({str(cache.new): (1, 1, 1), cache.past: (past[0], past[1] or past[2], past[2])})
    return [profile if best > 1 else prefill, decode]


def profile_flags(index: Index, profile: Profile) -> list[str]:
    """The shortest flags that give this profile."""
    ranges, declared = (
        given_sizes(index, profile),
        {d for v in index.inputs for d in v.declared_shape or ()},
    )
    derived = {*(each.axis for each in index.relations.sums), *required_sizes(index)}
    shapes = [
        word
        for corner, sizes in corners(profile).items()
        for word in (f"--{corner}-shapes", shapes_text(sizes))
    ]
    inputs = [value for value in dynamic_inputs(index) if value.name in profile]
    is_named = all(
        name in declared and not {",", "="} & {*name} for name in ranges.keys() - derived
    )
    if (
        len(inputs) < max(len(profile), 2)
        or not is_named
        or any(range_of(v, ranges) != profile[v.name] for v in inputs)
    ):
        return shapes if profile else []
    entries = (
        f"{name}={low if low == high else f'{low}:{best}:{high}'}"
        for name, (low, best, high) in ranges.items()
        if name not in derived
    )
    return ["--dims", ",".join(entries)]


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
