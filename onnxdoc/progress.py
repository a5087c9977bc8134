"""How long work says what it is doing."""

from collections.abc import Callable
from typing import TypeAlias

Progress: TypeAlias = Callable[[str], None]


def silent(message: str) -> None:
    """The default: the library prints nothing."""
