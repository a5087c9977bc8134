"""Patterns for log lines, such as 'kernel weights has count <has> but <wants> was expected'.

A phrase is found anywhere in a line, whatever the case. Its pieces are searched for one after the
other and never again, so no line can make it slow. It must consist of whole words. At either end a
field is one word, unless it is written <name...>; the field <> is skipped.
"""

import re
from dataclasses import dataclass
from functools import cached_property

_FIELD = re.compile(r"<(\w*(?:\.\.\.)?)>")
_NOT_LETTERS = bytes(code if 97 <= code <= 122 else 32 for code in range(256))
_PUNCTUATION = " .,:;!?'\""


def words_of(lowered: str) -> list[bytes]:
    return lowered.encode(errors="replace").translate(_NOT_LETTERS).split()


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
    def _longest(self) -> str:
        return max(self._pieces, key=len)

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

    def fields(self, line: str, lower: str) -> dict[str, str] | None:
        """None unless the line holds the phrase. `lower` is the line in lower case."""
        if self._longest not in lower:
            return None
        found: dict[str, str] = {}
        end = 0
        for position, piece in enumerate(self._pieces):
            start = lower.find(piece, end) if piece else len(line) * bool(position)
            if start < 0:
                return None
            if position and (name := self._names[position - 1]):
                text = line[end:start].strip()
                if name.endswith("..."):
                    name = name[:-3]
                elif not piece:
                    text = text.partition(" ")[0].rstrip(")" * (text.count("(") < text.count(")")))
                elif position == 1 and not self._pieces[0]:
                    text = text.rpartition(" ")[2].lstrip("(")
                found[name] = text.strip(_PUNCTUATION)
            end = start + len(piece)
        return found

    def example(self) -> str:
        return _FIELD.sub("7", self.text)
