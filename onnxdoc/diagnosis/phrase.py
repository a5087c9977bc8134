"""Patterns for log lines, such as 'kernel weights has count <has> but <wants> was expected'.

A phrase is found anywhere in a line, whatever the case. Its pieces are searched for one after the
other and never again, so no line can make it slow. It must consist of whole words. At either end a
field is one word, unless it is written <name...>; the field <> is skipped.
"""

import re
from dataclasses import dataclass
from functools import cached_property

_FIELD = re.compile(r"<(\w*(?:\.\.\.)?)>")
_LOWER_LETTERS = bytes(code | 32 if bytes([code]).isalpha() else 32 for code in range(256))
_TELLING_START = 25
_PUNCTUATION = " .,:;!?'\""


def words_of(text: str) -> list[bytes]:
    """In lower case."""
    return text.encode("utf-8", "replace").translate(_LOWER_LETTERS).split()


def lowered(text: str) -> str:
    """Of the same length as the text."""
    lower = text.lower()
    return lower if len(lower) == len(text) else "".join(char.lower()[0] for char in text)


@dataclass(frozen=True)
class Phrase:
    text: str

    @cached_property
    def _pieces(self) -> list[str]:
        pieces = [each.lower() for each in _FIELD.split(self.text)[::2]]
        # A fragment may lack the field at either end, and with it the space.
        if not pieces[0]:
            pieces[1] = pieces[1].lstrip()
        if not pieces[-1]:
            pieces[-2] = pieces[-2].rstrip()
        return pieces

    @cached_property
    def _names(self) -> list[str]:
        return _FIELD.split(self.text)[1::2]

    @cached_property
    def words(self) -> frozenset[bytes]:
        return frozenset(words_of(" ".join(self._pieces)))

    @cached_property
    def weight(self) -> int:
        """Of two phrases that fit a line, the heavier says more."""
        return sum(map(len, self._pieces))

    @cached_property
    def _steps(self) -> list[tuple[str, str, bool]]:
        """Each field, the piece after it, and whether it is one word at the phrase's end."""
        ends = (0,) * (not self._pieces[0]) + (len(self._names) - 1,) * (not self._pieces[-1])
        return [
            (name.removesuffix("..."), piece, at in ends and not name.endswith("..."))
            for at, (name, piece) in enumerate(zip(self._names, self._pieces[1:], strict=True))
        ]

    def fields(self, line: str, lower: str) -> dict[str, str] | None:
        """None unless the line holds the phrase. `lower` is the line in lower case."""
        first = self._pieces[0]
        end = lower.find(first)
        if end < 0:
            return None
        end += len(first)
        found: dict[str, str] = {}
        for name, piece, is_one_word in self._steps:
            start = lower.find(piece, end) if piece else len(line)
            if start < 0:
                return None
            if name:
                text = line[end:start]
                if is_one_word and piece:
                    text = text.strip().rpartition(" ")[2].lstrip("(")
                elif is_one_word:
                    text = text.strip().partition(" ")[0]
                    if text.endswith(")") and line.count("(", end) < line.count(")", end):
                        text = text.rstrip(")")
                found[name] = text.strip(_PUNCTUATION)
            end = start + len(piece)
        return found

    def is_begun(self, lower: str) -> bool:
        """Whether a line ends in so much of a phrase without fields that it can be no other."""
        whole = self._pieces[0]
        at = lower.rfind(whole[:_TELLING_START])
        is_long = not self._names and len(whole) > _TELLING_START
        return is_long and at >= 0 and whole.startswith(lower[at:])

    def example(self) -> str:
        return _FIELD.sub("7", self.text)
