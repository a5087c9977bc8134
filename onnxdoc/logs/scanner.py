"""One pass over a log, in bounded memory.

Most lines of a log differ only in their numbers. So the phrases that could fit a line are found
once, by its words, and remembered for every line that is the same without its digits.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import repeat
from typing import NamedTuple

from onnxdoc.diagnosis.log import MAX_LINES, MAX_NAMES, Log, Mark, Sighting, Stage
from onnxdoc.diagnosis.phrase import Phrase, lowered, words_of
from onnxdoc.diagnosis.signature import Role, Signature
from onnxdoc.logs.prefixes import strip_prefixes
from onnxdoc.logs.state import READERS, Line, Reader, State
from onnxdoc.logs.wording import (
    LEVEL_WORDS,
    gist,
    is_aside,
    is_calm,
    is_code,
    is_diagnostic,
    is_identifier,
    is_raised,
    is_underline,
    level_of,
    shortened,
    tells_of_failure,
    unmarked_errors,
    unprefixed,
)
from onnxdoc.logs.wrapping import following, is_quoted, is_sentence_on, joinings, runs_on, unwrap

UNKNOWN_ERROR = Signature("unknown-error", (), by="gist", is_general=True)
UNKNOWN_WARNING = Signature("unknown-warning", (), role=Role.REMARK, is_general=True)

_DIGITS = b"0123456789"
_ZEROS = bytes.maketrans(_DIGITS, b"0" * 10)
_WINDOW, _OVERLAP = 4000, 500
_LEVEL_REACH = 600
_REMEMBERED = 50_000
_REMEMBERED_WORDINGS = 2000
_REMEMBERED_LENGTH = 600
_EXCERPT = 20_000
_MAX_GROUPS = 40
_MAX_JOINS = 2000  # each costs as much as a hundred lines
_CONTEXT_LINES = 2
_AFTER, _AFTER_LENGTH = 30, 1000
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
_UNSEEN = _Plan((), (), "unseen")


def _rank(signature: Signature) -> int:
    """Of the signatures that fit a line, one of the lowest rank is taken."""
    if signature.quotes:
        return 0
    return 3 if signature.role is Role.CONSEQUENCE else 2 if signature.is_symptom else 1


def _kind(signature: Signature) -> tuple[str, Role, bool]:
    """Signatures may share an id, and a line that names a fault must not join one that does not."""
    return signature.id, signature.role, signature.is_symptom


_Entry = tuple[Phrase, Reader | Signature]


class _Vocabulary(NamedTuple):
    entries: list[_Entry]
    by_word: dict[bytes, list[int]]
    """Each entry's position, under the word of its phrase that the fewest others have."""
    words: frozenset[bytes]


@dataclass(frozen=True)
class _Tables:
    """A key for a cache. A signature may hold lists, so it is told by its identity."""

    signatures: Sequence[Signature] = field(compare=False)
    identities: tuple[int, ...]
    readers: int


@lru_cache(maxsize=1)
def _vocabulary(tables: _Tables) -> _Vocabulary:
    signatures = tables.signatures
    known = [(Phrase(text), each) for each in signatures for text in each.phrases]
    entries: list[_Entry] = [*READERS]
    entries += sorted(known, key=lambda entry: (_rank(entry[1]), -entry[0].weight))
    by_word = defaultdict(list)
    for position, word in enumerate(_rarest_words(tuple(phrase.words for phrase, _ in entries))):
        by_word[word].append(position)
    words = LEVEL_WORDS.union(*(phrase.words for phrase, _ in entries))
    return _Vocabulary(entries, by_word, words)


def _rarest_words(phrases: tuple[frozenset[bytes], ...]) -> list[bytes]:
    uses = Counter(word for words in phrases for word in words)
    return [min(words, key=lambda w: (len(w) < 5, uses[w], -len(w), w)) for words in phrases]


class Scanner:
    def __init__(self, log: Log, signatures: Sequence[Signature]) -> None:
        self.state = State(log)
        self.excerpt = ""
        """The whole log, if it is so short that it may have lost the lines that tell its source."""
        self._unmarked: frozenset[str] = frozenset()  # errors, although they have no level
        tables = _Tables(signatures, tuple(map(id, signatures)), len(READERS))
        self._entries, self._by_word, self._words = _vocabulary(tables)
        self._candidates = lru_cache(_REMEMBERED_WORDINGS)(self._fitting)
        self._plans: dict[bytes, _Plan | None] = {}
        self._groups: dict[tuple[str, Role, bool, str], Sighting] = {}
        self._group_counts: dict[str, int] = defaultdict(int)
        self._awaiting_context: list[Sighting] = []
        self._joined_to = 0  # the last line that was read as part of an earlier one
        self._joins_left = _MAX_JOINS

    def scan(self, blocks: Iterable[str]) -> State:
        number, state, plans = 1, self.state, self._plans
        # The kinds of line that come so often, and say so little, that they are only counted.
        repeats: dict[bytes, Sighting] = {}
        is_waiting = False  # for the next line, whatever it holds
        for block in blocks:
            if len(repeats) > MAX_LINES:
                repeats.clear()
            lines = block.split("\n")
            whole = "\n".join(lines) if self._restore(lines, len(block)) else block
            if number == 1 and len(block) <= _EXCERPT:
                self.excerpt, self._unmarked = block, unmarked_errors(whole)
            kinds = whole.encode(errors="replace").translate(None, _DIGITS).split(b"\n")
            if not lines[-1]:
                lines.pop()
            for at, plan in enumerate(map(plans.get, kinds, repeat(_UNSEEN, len(lines)))):
                if plan is None and not is_waiting:
                    continue
                text, kind = lines[at], kinds[at]
                if len(text) > _WINDOW:
                    self._long_line(number + at, text)
                elif not is_waiting and kind in repeats and plan and plan is not _UNSEEN:
                    self._count(repeats[kind], number + at, plan.level, {})
                    continue
                else:
                    plan = self._new_plan(kind, text) if plan is _UNSEEN else plan
                    if plan is None and not is_waiting:
                        continue
                    group = self._visit(number + at, text, plan or _NO_PLAN, lines, at)
                    if group and group.count > MAX_LINES and not is_waiting:
                        repeats[kind] = group
                is_waiting = bool(state.follower or state.next_line or self._awaiting_context)
            number += len(kinds) - 1
        return state

    def _restore(self, lines: list[str], size: int) -> bool:
        """Undo what a terminal and a collector of logs did to the lines, in either order."""
        is_stripped = strip_prefixes(lines, size)
        is_joined = unwrap(lines, self._telling)
        if is_joined and not is_stripped:
            strip_prefixes(lines, size)
        return is_stripped or is_joined

    def _telling(self, raw: str) -> dict[str, int]:
        """What a line says, to compare it with its pieces."""
        match = self._matched(raw)[1]
        said = {match.signature.id: match.weight} if match else {}
        return said | {level: 1} if (level := level_of(raw[:_LEVEL_REACH])) else said

    def _new_plan(self, kind: bytes, text: str) -> _Plan | None:
        plan = self._plan(text)
        if len(self._plans) >= _REMEMBERED:
            self._plans.clear()
        if len(kind) <= _REMEMBERED_LENGTH:
            self._plans[kind] = plan
        return plan

    def _long_line(self, number: int, text: str) -> None:
        for start in range(0, len(text), _WINDOW - _OVERLAP):
            window = text[start : start + _WINDOW]
            self._visit(number, window, self._plan(window, is_start=not start) or _NO_PLAN, (), 0)

    def _fitting(self, words: frozenset[bytes]) -> tuple[list[_Entry], bool]:
        """The entries that have no other words than these, and whether one may give a level."""
        entries = self._entries
        positions = sorted(at for word in words for at in self._by_word.get(word, ()))
        found = [entries[at] for at in positions if entries[at][0].words <= words]
        return found, not words.isdisjoint(LEVEL_WORDS)

    def _plan(self, text: str, is_start: bool = True) -> _Plan | None:
        found, has_level = self._candidates(self._words.intersection(words_of(text)))
        has_level = (
            has_level
            or "Error" in text
            or "Exception" in text
            or "Warning: " in text
            or "[!]" in text
            or "#assert" in text
        )
        level = level_of(text[:_LEVEL_REACH]) if has_level and is_start else ""
        if self._unmarked and text in self._unmarked:
            level = "error"
        if not (found or level) or is_code(text):
            return None
        signatures = [(phrase, each) for phrase, each in found if isinstance(each, Signature)]
        if level != "error" and signatures:
            signatures = [(p, each) for p, each in signatures if not _only_names(p, each, text)]
        if signatures and is_diagnostic(text[:_LEVEL_REACH]):
            signatures = [(p, each) for p, each in signatures if _is_of_compiling(p, each)]
        is_mild = level == "warning" or (
            not level and bool(signatures) and is_start and is_calm(text[:_LEVEL_REACH])
        )
        if is_mild and signatures and is_aside(text[:_LEVEL_REACH]):
            signatures = [
                (p, each) for p, each in signatures if each.role is not Role.CAUSE or each.by
            ]
        return _Plan(
            [(phrase, each) for phrase, each in found if not isinstance(each, Signature)],
            [(phrase, each) for phrase, each in signatures if not (is_mild and each.is_symptom)],
            level,
            is_mild,
        )

    def _visit(
        self, number: int, raw: str, plan: _Plan, block: Sequence[str], at: int
    ) -> Sighting | None:
        """The result is the line's sighting, if another such line would only add to its count."""
        state, text = self.state, " ".join(raw.split()) if "  " in raw else raw.strip()
        lower, level = lowered(text), plan.level
        if self._awaiting_context and text:
            self._add_context(number, text)
        expected = state.next_line if text else ""
        if expected and not (expected == "raised" and is_underline(text)):
            state.next_line = "raised" if expected == "source" else ""
        if expected == "quoted" and raw.startswith("  "):
            return None
        if (expected == "error" and not plan.is_mild) or (expected == "raised" and is_raised(text)):
            level = level or "error"
        elif plan.signatures and not level and (expected == "source" or is_quoted(block, at)):
            # Code that names an error has not met it; it shows at most what has failed.
            closing = [each for each in plan.signatures if each[1].role is Role.CONSEQUENCE]
            plan = plan._replace(signatures=closing)
        is_taken = bool(state.follower and state.follower(Line(number, text, lower, level, {})))
        if not is_taken:
            state.follower = None
        done = None
        for phrase, reader in plan.readers:
            if reader is not done and (fields := phrase.fields(text, lower)) is not None:
                done = reader
                reader(state, Line(number, text, lower, level, fields))
        if number <= self._joined_to:
            return None
        match = _match(plan, text, lower) if plan.signatures else None
        if level and not is_taken and self._joins_left and (rest := following(block, at)):
            self._joins_left -= 1
            text, match = self._whole_message(number, [raw, *rest], match)
        if not match and level == "error" and self.excerpt and text.count("(") > text.count(")"):
            match = self._cut_short(text)
        if match:
            signature, fields = match.signature, match.fields
        elif level and not is_taken:
            signature, fields = UNKNOWN_ERROR if level == "error" else UNKNOWN_WARNING, {}
        else:
            return None
        line = Line(number, text, lower, level, fields)
        group = self._record(signature, line, plan.is_mild, block, at)
        return None if fields or done or signature.when or state.node else group

    def _whole_message(
        self, number: int, parts: list[str], own: _Match | None
    ) -> tuple[str, _Match | None]:
        """Lines are joined while the message is unfinished, or if a phrase runs across them."""
        best, count = (" ".join(parts[0].split()), own), 1
        is_warning = level_of(parts[0][:_LEVEL_REACH]) == "warning"
        for end in range(2, len(parts) + 1):
            if not parts[end - 1].strip():
                continue
            if is_warning and self._is_error(parts[end - 1]):
                break  # an error is no part of a warning, however unfinished that looks
            alone = self._matched(parts[end - 1])[1]
            if alone and alone.signature.role is Role.CONTEXT:
                break  # it would hide the error that it is joined to
            is_next = not "".join(parts[count : end - 1]).strip()
            is_open = is_next and runs_on(best[0], parts[end - 1])
            joined = [self._matched(each) for each in joinings(parts[:end])]
            longer = max(joined, key=lambda each: _merit(each[1]))
            is_split = _merit(longer[1]) > max(_merit(alone), _merit(best[1]))
            # A bracket that a warning leaves open is too little to take a cause into it.
            is_sure = not is_warning or is_sentence_on(best[0], parts[end - 1])
            if alone and not is_split and not (is_open and is_sure and best[1] is None):
                break  # it is a message of its own
            if is_open or _merit(longer[1]) > _merit(best[1]):
                best, count = longer, end
        self._joined_to = number + count - 1
        return best

    def _is_error(self, raw: str) -> bool:
        return raw in self._unmarked or level_of(raw[:_LEVEL_REACH]) == "error"

    def _cut_short(self, text: str) -> _Match | None:
        """The message that a line was about to finish, if only one starts so."""
        lower = lowered(text)
        begun = {
            each.id: _Match(each, {}, phrase.weight)
            for phrase, each in self._entries
            if isinstance(each, Signature) and phrase.is_begun(lower) and not (each.when or each.by)
        }
        return begun.popitem()[1] if len(begun) == 1 else None

    def _matched(self, raw: str) -> tuple[str, _Match | None]:
        text = " ".join(raw.split())
        return text, _match(self._plan(text) or _NO_PLAN, text, lowered(text))

    def _record(
        self, signature: Signature, line: Line, is_mild: bool, block: Sequence[str], at: int
    ) -> Sighting:
        state, fields, number = self.state, line.fields, line.number
        near = state.node
        if signature.role is Role.CAUSE and near and number - near.line <= _NODE_REACH:
            known = {"node": near.node, **near.fields}
            fields = {key: value for key, value in known.items() if value} | fields
        key = (*_kind(signature), self._group_of(signature, line, fields))
        group = self._groups.get(key)
        if group is None:
            before = [(number - at + n, block[n]) for n in range(max(at - _CONTEXT_LINES, 0), at)]
            shown = (*before, (number, line.text))
            context = [(n, shortened(unprefixed(text))) for n, text in shown if text.strip()]
            group = self._groups[key] = Sighting(
                signature, line.text, fields, dict(state.latest), context
            )
            group.stage, group.is_mild = state.stage, True
            group.after = [each[:_AFTER_LENGTH] for each in block[at + 1 : at + 1 + _AFTER]]
            group.earlier = [each[:_AFTER_LENGTH] for each in block[max(at - _AFTER, 0) : at]]
            self._group_counts[signature.id] += 1
            self._awaiting_context.append(group)
            state.log.sightings.append(group)
        elif signature.role is Role.CAUSE and len(group.fields) < 20:
            group.fields = fields | group.fields
        group.is_mild &= is_mild
        if (name := fields.get("tensor") or fields.get("node")) and len(group.names) < MAX_NAMES:
            group.names[shortened(name)] = None
        self._count(group, number, line.level, fields)
        return group

    def _count(self, group: Sighting, number: int, level: str, fields: dict[str, str]) -> None:
        if group.last_line != number:
            group.last_line, group.count = number, group.count + 1
            group.errors += level == "error"
            if group.count <= MAX_LINES:
                group.lines.append(number)
        self.state.latest[group.signature.id] = Mark(number, fields, self.state.timed_layer)

    def _group_of(self, signature: Signature, line: Line, fields: dict[str, str]) -> str:
        if signature.by is None:
            return ""
        is_full = self._group_counts[signature.id] >= _MAX_GROUPS
        if signature is UNKNOWN_ERROR:
            start = line.text[:_LEVEL_REACH].encode(errors="replace")
            return "" if is_full else _without_numbers(start.translate(_ZEROS))
        value = fields.get(signature.by, "")
        return "" if is_full and (*_kind(signature), value) not in self._groups else value

    def _add_context(self, number: int, text: str) -> None:
        for group in self._awaiting_context:
            if number > group.lines[0]:
                group.context.append((number, shortened(unprefixed(text))))
        self._awaiting_context = [
            g for g in self._awaiting_context if number < g.lines[0] + _CONTEXT_LINES
        ]


def _only_names(phrase: Phrase, signature: Signature, text: str) -> bool:
    """A name from a program's source also turns up in listings, and in the log of its build."""
    is_failure = signature.role in (Role.CAUSE, Role.CONSEQUENCE)
    return is_failure and is_identifier(phrase.text) and not tells_of_failure(text)


def _is_of_compiling(phrase: Phrase, signature: Signature) -> bool:
    """A compiler quotes the names and the conditions that the program would print as it ran."""
    is_later = signature.stage in (Stage.PARSE, Stage.BUILD, Stage.LOAD, Stage.RUN, Stage.EXIT)
    return not (is_later or is_identifier(phrase.text))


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
