"""Follows sequences through a graph, and computes what is read from them out of plain tensors."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from onnxdoc.kit import CannotFixError, Expr, Index, Node, Patch, Value, protos, symbols

from .._shared.conditions import passed_on
from .._shared.loops import LoopEdit, carried, merged_steps
from .._shared.lowerings.indexing import chunks, entries
from .._shared.operator_kinds import MAKERS, READERS


class Part(NamedTuple):
    """One element, or with `is_stack` a run of them along the first axis."""

    tensor: Expr
    element_shape: tuple[symbols.Size, ...] | None
    is_stack: bool = False

    def within(self, patch: Patch) -> Expr:
        x = patch.expr(self.tensor.operand, self.tensor.dtype)
        if self.element_shape is not None:
            dims = protos.fixed_sizes(self.element_shape)
            x.shape = (*(self.tensor.shape or (None,))[:1], *dims) if self.is_stack else tuple(dims)
        return x


def families(model: Index) -> Iterator[list[Node]]:
    """The sequence operators, grouped by the sequences that link them."""
    order = {node: at for at, node in enumerate(model.nodes) if node.op in MAKERS | READERS}
    seen: set[Node] = set()
    for seed in order:
        if seed in seen or not seed.graph.is_parsed:
            continue
        values = [seed.output if seed.op in MAKERS else seed.input()]
        known, nodes = set(values), set()
        for value in values:
            nodes |= {node for node in (value.producer, *value.consumers) if node in order}
            fresh = set(_linked(value)) - known
            known |= fresh
            values += fresh
        seen |= nodes
        yield sorted(filter(None, nodes), key=order.__getitem__)


def _linked(value: Value) -> Iterator[Value]:
    for node in filter(None, (value.producer, *value.consumers, value.graph.owner)):
        if node.op in ("Identity", "SequenceErase", "SequenceInsert", "SequenceMap"):
            yield from (node.input(), node.output)
        elif node.op == "Loop":
            for states, final in zip(carried(node), node.outputs, strict=False):
                if value in (*states, final):
                    yield from filter(None, (*states, final))


class Unpacking:
    """Everything that one fix has worked out about its sequences."""

    def __init__(self, root: Patch) -> None:
        self._root, self._known = root, Index.of(root.graph).propagated()
        self._parts: dict[Value, list[Part]] = {}

    def replace_reader(self, node: Node) -> None:
        patch, source = self._root.inside(node.graph), passed_on(node.input()).producer
        if source and source.op == "SplitToSequence" and (chunk := self._open_chunk(source)):
            result = self._read_chunks(node, source, chunk, patch)
        elif node.op == "SequenceLength":
            parts = self.parts(node.input())
            total = patch.expr(np.array([sum(not part.is_stack for part in parts)], np.int64))
            result = sum((p.within(patch).size(0) for p in parts if p.is_stack), total).reshape()
        elif node.op == "SequenceAt":
            result = self._element(self.parts(node.input()), patch.expr(node.input(1)), patch)
        else:
            result = joined(
                self.parts(node.input()), patch, node.attr("axis"), node.attr("new_axis", 0)
            )
        patch.replace(node.output, result)

    def parts(self, wanted: Value) -> list[Part]:
        chain = [wanted]
        while chain[-1] not in self._parts and (node := chain[-1].producer):
            if node.op not in ("Identity", "SequenceErase", "SequenceInsert"):
                break
            chain.append(node.input())
        for value in reversed(chain):
            if value not in self._parts:
                self._parts[value] = self._made(value)
        return self._parts[wanted]

    def _part(self, value: Value, patch: Patch) -> Part:
        return Part(patch.expr(value, self._known[value].dtype), self._known[value].shape)

    def _made(self, value: Value) -> list[Part]:
        node = value.producer
        if node is None:
            origin = "carried by an outer Loop" if value.graph.owner else "an input of the model"
            raise CannotFixError(f"the sequence '{value.name}' is {origin}")
        patch = self._root.inside(node.graph)
        if node.op in ("SequenceEmpty", "SequenceConstruct"):
            return [self._part(each, patch) for each in node.inputs if each]
        if node.op == "SplitToSequence":
            return self._split(node, patch)
        if node.op == "Loop":
            self._unroll_lists(node)
            return self._parts[value]
        if node.op not in ("Identity", "SequenceErase", "SequenceInsert"):
            raise CannotFixError(f"no rule follows a sequence through {node.op}")
        parts = list(self._parts[node.input()])
        position = node.param("position", 2 if node.op == "SequenceInsert" else 1, [None])
        if node.op == "Identity":
            return parts
        if position is None:
            raise CannotFixError(f"the position of {node.op} is not constant")
        if node.op == "SequenceErase" or position[0]:
            parts = singles(parts, patch)
        if node.op == "SequenceErase":
            del parts[-1 if position[0] is None else position[0]]
        else:
            place = len(parts) if position[0] is None else position[0]
            parts.insert(place, self._part(node.input(1), patch))
        return parts

    def _open_chunk(self, split: Node) -> int | None:
        """The length of the chunks, where their number or the last one's length is not known."""
        given, axis = split.optional_input(1), split.attr("axis", 0)
        chunk = given.constant if given and given.rank == 0 else None
        is_open = not split.input().shape or not isinstance((split.input().shape or ())[axis], int)
        return int(chunk) if chunk is not None and chunk > 1 and is_open else None

    def _read_chunks(self, node: Node, split: Node, chunk: int, patch: Patch) -> Expr:
        x, axis = patch.expr(split.input()), split.attr("axis", 0)
        count = (x.size(axis) + (chunk - 1)) / chunk
        if node.op == "SequenceLength":
            return count.reshape()
        if node.op == "SequenceAt":
            start = patch.expr(node.input(1)).cast(np.int64).reshape(1).modulo(count) * chunk
            return x.slice(axis, start, start + chunk)
        if node.attr("new_axis") or (node.attr("axis") - axis) % x.rank:
            raise CannotFixError("the number of chunks follows a dynamic size")
        return x

    def _split(self, node: Node, patch: Patch) -> list[Part]:
        x, given = patch.expr(node.input()), node.optional_input(1)
        axis, shape = node.attr("axis", 0) % x.rank, self._known[node.input()].shape

        def with_length(*length: symbols.Size) -> tuple[symbols.Size, ...] | None:
            return None if shape is None else (*shape[:axis], *length, *shape[axis + 1 :])

        if given is None or (given.rank == 0 and node.param("split", 1) == [1]):
            keeps, count = node.attr("keepdims", 1), (node.input().shape or ())[axis]
            rows = x.unsqueeze(axis + 1) if keeps else x
            rows = rows.transpose([axis, *(at for at in range(x.rank + keeps) if at != axis)])
            stack = patch.expr(rows.operand, x.dtype)
            stack.shape = (count, *(None,) * (x.rank + keeps - 1))
            return [Part(stack, with_length(*[1] * keeps), is_stack=True)]
        size, lengths = (node.input().shape or ())[axis], node.param("split", 1)
        if given.rank == 0 and lengths and isinstance(size, int):
            lengths = [min(lengths[0], size - start) for start in range(0, size, lengths[0])]
        elif given.rank == 0 or given.size is None:
            raise CannotFixError("the number of chunks follows a dynamic size")
        sizes = x.dims(lengths) if lengths else patch.expr(given).cast(np.int64)
        pieces = enumerate(chunks(x, axis, entries(sizes, len(lengths or ()) or given.size or 0)))
        return [Part(piece, with_length(lengths[at]) if lengths else None) for at, piece in pieces]

    def _element(self, parts: list[Part], position: Expr, patch: Patch) -> Expr:
        if position.constant is not None:
            at = int(position.constant.item())
            passed = parts[: at + 1] if at >= 0 else parts[at:]
            if len(passed) == (at + 1 if at >= 0 else -at) and not any(p.is_stack for p in passed):
                return parts[at].within(patch)
        if not have_one_shape(parts):
            raise CannotFixError("it picks among elements that may differ in shape")
        return joined(parts, patch, 0, 1).gather(
            position if position.shape == () else position.reshape()
        )

    def _unroll_lists(self, loop: Node) -> None:
        """Every list that the loop appends to becomes a scan output."""
        edit, lists = LoopEdit(loop, self._root), []
        for position, (start, formal, result) in enumerate(carried(loop)):
            if not _is_sequence(formal, start):
                continue
            items, readers = _appended(formal, result)
            edit.drop(position)
            for item in items:
                edit.scan(item)
            if readers:
                edit.carry(self._last(start, items, edit.patch), items[-1], readers)
            lists.append((loop.outputs[position], start, items))
        scans = iter(edit.write())
        for final, start, items in lists:
            runs = [next(scans).unsqueeze(1) if len(items) > 1 else next(scans) for _ in items]
            shapes = {self._known[item].shape for item in items}
            if len(shapes) > 1:
                raise CannotFixError("the loop appends tensors of different shapes to one list")
            added = [Part(_interleaved(runs, shape), shape, is_stack=True) for shape in shapes]
            if final:
                self._parts[final] = [*self.parts(start), *added]

    def _last(self, start: Value, items: list[Value], patch: Patch) -> Expr:
        if not items:
            raise CannotFixError("the loop reads a list that it does not append to")
        return self._element(self.parts(start), patch.expr(np.array(-1, np.int64)), patch)


def _is_sequence(formal: Value, start: Value) -> bool:
    source = passed_on(start).producer
    declared = formal.declared is not None and formal.declared.type.HasField("sequence_type")
    return declared or (source is not None and source.op in MAKERS)


def _appended(formal: Value, result: Value) -> tuple[list[Value], list[Value]]:
    """What one step appends, and the values that read the element that was last before it."""
    picks = (n for n in formal.consumers if n.op == "SequenceAt" and n.graph is formal.graph)
    readers = [node.output for node in picks if node.param("position", 1) == [-1]]
    items: list[Value] = []
    current = formal
    users = [user for user in formal.consumers if user.output not in readers]
    while current is not result or users:
        step = users[0] if len(users) == 1 and users[0].graph is formal.graph else None
        if step is None or step.op not in ("Identity", "SequenceInsert") or step.optional_input(2):
            raise CannotFixError("the loop does more with the list than append and read its end")
        items += filter(None, step.inputs[1:2])
        current, users = step.output, step.output.consumers
    return items, readers


def _interleaved(runs: list[Expr], shape: tuple[symbols.Size, ...] | None) -> Expr:
    if len(runs) == 1:
        return runs[0]
    both = runs[0].concat(runs[1:], 1)
    both.shape = (None, len(runs), *protos.fixed_sizes(shape))
    return merged_steps(both, 0)


def have_one_shape(parts: list[Part]) -> bool:
    shapes = {part.element_shape for part in parts}
    return len(parts) == 1 or (len(shapes) == 1 and None not in shapes)


def singles(parts: list[Part], patch: Patch) -> list[Part]:
    found = []
    for part in parts:
        x = part.within(patch)
        if not part.is_stack:
            found.append(part)
        elif isinstance(count := (x.shape or (None,))[0], int):
            found += [Part(x.gather(at), part.element_shape) for at in range(count)]
        else:
            raise CannotFixError("the length of the sequence is not fixed")
    return found


def joined(parts: list[Part], patch: Patch, axis: int, stacks: int) -> Expr:
    pieces = []
    for part in parts:
        x = part.within(patch)
        if not part.is_stack:
            pieces.append(x.unsqueeze(axis) if stacks else x)
        elif stacks:
            place = axis % x.rank
            pieces.append(x.transpose([*range(1, place + 1), 0, *range(place + 1, x.rank)]))
        else:
            pieces.append(merged_steps(x, axis))
    if not pieces:
        raise CannotFixError("the sequence is empty")
    return pieces[0].concat(pieces[1:], axis)
