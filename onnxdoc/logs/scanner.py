"""One pass over a log, in bounded memory.

Most lines of a log differ only in their numbers. So the phrases that could fit a line are found
once, by its words, and remembered for every line that is the same without its digits.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from onnxdoc.diagnosis.log import MAX_LINES, MAX_NAMES, Log, Mark, Sighting
from onnxdoc.diagnosis.phrase import Phrase, lowered, words_of
from onnxdoc.diagnosis.signature import Role, Signature
from onnxdoc.logs.state import READERS, Line, Reader, State
from onnxdoc.logs.wording import LEVEL_WORDS, gist, is_calm, level_of, shortened, unprefixed
from onnxdoc.logs.wrapping import following, is_unfinished, joinings, unwrap

UNKNOWN_ERROR = Signature("unknown-error", (), by="gist", is_general=True)
UNKNOWN_WARNING = Signature("unknown-warning", (), role=Role.REMARK, is_general=True)

_DIGITS = b"0123456789"
_ZEROS = bytes.maketrans(_DIGITS, b"0" * 10)
_WINDOW, _OVERLAP = 4000, 500
_LEVEL_REACH = 600
_REMEMBERED = 50_000
_REMEMBERED_LENGTH = 600
_MAX_GROUPS = 40
_MAX_JOINS = 2000  # each costs as much as a hundred lines
_CONTEXT_LINES = 2
_NODE_REACH = 12  # lines after which the parser is no longer taken to speak of the same node


class _Plan(NamedTuple):
    """What to try on a kind of line."""

    readers: Sequence[tuple[Phrase, Reader]]
    signatures: Sequence[tuple[Phrase, Signature]]
    level: str
    is_mild: bool = False


class _Match(NamedTuple):
    signature: Signature
    fields: dict[str, str]
    weight: int


_NO_PLAN = _Plan((), (), "")


def _rank(signature: Signature) -> int:
    """Of the signatures that fit a line, one of the lowest rank is taken."""
    if signature.quotes:
        return 0
    return 3 if signature.role is Role.CONSEQUENCE else 2 if signature.is_symptom else 1


class Scanner:
    def __init__(self, log: Log, signatures: Iterable[Signature]) -> None:
        self.state = State(log)
        entries: list[tuple[Phrase, Reader | Signature]] = [*READERS]
        known = [(Phrase(text), each) for each in signatures for text in each.phrases]
        entries += sorted(known, key=lambda e: (_rank(e[1]), -e[0].weight))
        self._entries = entries
        self._by_word: dict[bytes, list[int]] = defaultdict(list)
        uses = Counter(word for phrase, _ in entries for word in phrase.words)
        for position, (phrase, _) in enumerate(entries):
            rarest = min(
                phrase.words, key=lambda word: (len(word) < 5, uses[word], -len(word), word)
            )
            self._by_word[rarest].append(position)
        self._keys = frozenset(self._by_word)
        self._plans: dict[bytes, _Plan | None] = {}
        self._groups: dict[tuple[str, str], Sighting] = {}
        self._group_counts: dict[str, int] = defaultdict(int)
        self._awaiting_context: list[Sighting] = []
        self._joined_to = 0  # the last line that was read as part of an earlier one
        self._joins_left = _MAX_JOINS

    def scan(self, blocks: Iterable[str]) -> State:
        number, state, plans = 1, self.state, self._plans
        for block in blocks:
            lines = block.split("\n")
            whole = "\n".join(lines) if unwrap(lines) else block
            kinds = whole.encode(errors="replace").translate(None, _DIGITS).split(b"\n")
            if not lines[-1]:
                lines.pop()
            for at, (text, kind) in enumerate(zip(lines, kinds, strict=False)):
                if len(text) > _WINDOW:
                    self._long_line(number + at, text)
                    continue
                if kind in plans:
                    plan = plans[kind]
                else:
                    plan = self._plan(text)
                    if len(plans) >= _REMEMBERED:
                        plans.clear()
                    if len(kind) <= _REMEMBERED_LENGTH:
                        plans[kind] = plan
                if plan or state.follower or state.next_line or self._awaiting_context:
                    self._visit(number + at, text, plan or _NO_PLAN, lines, at)
            number += len(kinds) - 1
        return state

    def _long_line(self, number: int, text: str) -> None:
        for start in range(0, len(text), _WINDOW - _OVERLAP):
            window = text[start : start + _WINDOW]
            self._visit(number, window, self._plan(window, is_start=not start) or _NO_PLAN, (), 0)

    def _plan(self, text: str, is_start: bool = True) -> _Plan | None:
        words = set(words_of(text.lower()))
        is_marked = "Error" in text or "Exception" in text or "[!]" in text
        has_level = is_marked or not words.isdisjoint(LEVEL_WORDS)
        level = level_of(text[:_LEVEL_REACH]) if has_level and is_start else ""
        keys = words & self._keys
        positions = [
            at for key in keys for at in self._by_word[key] if self._entries[at][0].words <= words
        ]
        if not (positions or level):
            return None
        found = [self._entries[at] for at in sorted(positions)]
        signatures = [(phrase, each) for phrase, each in found if isinstance(each, Signature)]
        is_mild = level == "warning" or (not level and bool(signatures) and is_calm(text))
        return _Plan(
            [(phrase, each) for phrase, each in found if not isinstance(each, Signature)],
            [(phrase, each) for phrase, each in signatures if not (is_mild and each.is_symptom)],
            level,
            is_mild,
        )

    def _visit(self, number: int, raw: str, plan: _Plan, block: Sequence[str], at: int) -> None:
        state, text = self.state, " ".join(raw.split())
        lower, level = lowered(text), plan.level
        if self._awaiting_context and text:
            self._add_context(number, text)
        if state.next_line and text:
            is_source, state.next_line = state.next_line == "source", ""
            if is_source and not level:
                plan = plan._replace(signatures=())
            elif not is_source and not plan.is_mild:
                level = level or "error"
        is_taken = bool(state.follower and state.follower(Line(number, text, lower, level, {})))
        if not is_taken:
            state.follower = None
        done = None
        for phrase, reader in plan.readers:
            if reader is not done and (fields := phrase.fields(text, lower)) is not None:
                done = reader
                reader(state, Line(number, text, lower, level, fields))
        if number <= self._joined_to:
            return
        match = _match(plan, text, lower) if plan.signatures else None
        if level and not is_taken and self._joins_left and (rest := following(block, at)):
            self._joins_left -= 1
            text, match = self._whole_message(number, [raw, *rest], match)
        if match:
            line = Line(number, text, lower, level, match.fields)
            self._record(match.signature, line, plan.is_mild, block, at)
        elif level and not is_taken:
            unknown = UNKNOWN_ERROR if level == "error" else UNKNOWN_WARNING
            self._record(unknown, Line(number, text, lower, level, {}), plan.is_mild, block, at)

    def _whole_message(
        self, number: int, parts: list[str], own: _Match | None
    ) -> tuple[str, _Match | None]:
        """Lines are joined while the message is unfinished, or if a phrase runs across them."""
        best, count = (" ".join(parts[0].split()), own), 1
        for end in range(2, len(parts) + 1):
            if not parts[end - 1].strip():
                continue
            is_open = is_unfinished(best[0]) and not "".join(parts[count : end - 1]).strip()
            alone = self._matched(parts[end - 1])[1]
            joined = [self._matched(each) for each in joinings(parts[:end])]
            longer = max(joined, key=lambda each: _merit(each[1]))
            if alone and (not is_open or _merit(alone) > _merit(longer[1])):
                is_split = _merit(longer[1]) > max(_merit(alone), _merit(best[1]))
                if not is_split:
                    break
            if is_open or _merit(longer[1]) > _merit(best[1]):
                best, count = longer, end
        self._joined_to = number + count - 1
        return best

    def _matched(self, raw: str) -> tuple[str, _Match | None]:
        text = " ".join(raw.split())
        return text, _match(self._plan(text) or _NO_PLAN, text, lowered(text))

    def _record(
        self, signature: Signature, line: Line, is_mild: bool, block: Sequence[str], at: int
    ) -> None:
        state, fields, number = self.state, line.fields, line.number
        near = state.node
        if signature.role is Role.CAUSE and near and number - near.line <= _NODE_REACH:
            known = {"node": near.node, **near.fields}
            fields = {key: value for key, value in known.items() if value} | fields
        key = (signature.id, self._group_of(signature, line, fields))
        group = self._groups.get(key)
        if group is None:
            before = [(number - at + n, block[n]) for n in range(max(at - _CONTEXT_LINES, 0), at)]
            shown = (*before, (number, line.text))
            context = [(n, shortened(unprefixed(text))) for n, text in shown if text.strip()]
            group = self._groups[key] = Sighting(
                signature, line.text, fields, dict(state.latest), context
            )
            group.stage, group.is_mild = state.stage, True
            self._group_counts[signature.id] += 1
            self._awaiting_context.append(group)
            state.log.sightings.append(group)
        elif signature.role is Role.CAUSE and len(group.fields) < 20:
            group.fields = fields | group.fields
        if group.last_line != number:
            group.last_line, group.count = number, group.count + 1
            group.is_mild &= is_mild
            group.errors += line.level == "error"
            if group.count <= MAX_LINES:
                group.lines.append(number)
        if (name := fields.get("tensor") or fields.get("node")) and len(group.names) < MAX_NAMES:
            group.names[shortened(name)] = None
        state.latest[signature.id] = Mark(number, fields, state.timed_layer)

    def _group_of(self, signature: Signature, line: Line, fields: dict[str, str]) -> str:
        if signature.by is None:
            return ""
        is_full = self._group_counts[signature.id] >= _MAX_GROUPS
        if signature is UNKNOWN_ERROR:
            start = line.text[:_LEVEL_REACH].encode(errors="replace")
            return "" if is_full else _without_numbers(start.translate(_ZEROS))
        value = fields.get(signature.by, "")
        return "" if is_full and (signature.id, value) not in self._groups else value

    def _add_context(self, number: int, text: str) -> None:
        for group in self._awaiting_context:
            if number > group.lines[0]:
                group.context.append((number, shortened(unprefixed(text))))
        self._awaiting_context = [
            g for g in self._awaiting_context if number < g.lines[0] + _CONTEXT_LINES
        ]


def _match(plan: _Plan, text: str, lower: str) -> _Match | None:
    for phrase, signature in plan.signatures:
        fields = phrase.fields(text, lower)
        if fields is not None and (signature.when is None or signature.when(text)):
            return _Match(signature, fields, phrase.weight)
    return None


def _merit(match: _Match | None) -> tuple[int, int]:
    return (-_rank(match.signature), match.weight) if match else (-4, 0)


@lru_cache(maxsize=1024)
def _without_numbers(line: bytes) -> str:
    return gist(line.decode(errors="replace")).replace("0", "")
