"""Styled lines of text, and their printing."""

import os
from collections.abc import Iterable, Sequence
from typing import TextIO, TypeAlias

from onnxdoc.text import printable

Piece: TypeAlias = str | tuple[str, str]  # plain text, or (text, style)
Line: TypeAlias = Sequence[Piece]


def print_lines(lines: Iterable[Line], stream: TextIO) -> None:
    """All text is escaped here, and never read as markup, since models and logs supply some."""
    styled = [
        [(printable(p), "") if isinstance(p, str) else (printable(p[0]), p[1]) for p in line]
        for line in lines
    ]
    if not stream.isatty() or os.environ.get("NO_COLOR"):
        stream.writelines("".join(text for text, _ in line).rstrip() + "\n" for line in styled)
        return
    from rich.console import Console
    from rich.text import Text

    console = Console(file=stream, soft_wrap=True)
    for line in styled:
        console.print(Text.assemble(*line))
