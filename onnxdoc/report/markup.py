"""Elements of HTML and SVG. Text is only ever added as text, so no name can become markup."""

from collections.abc import Iterable
from typing import TypeAlias
from xml.etree.ElementTree import Element

from onnxdoc.text import printable

Child: TypeAlias = "Element | str | Iterable[Child] | None"


def tag(name: str, /, *children: Child, **attributes: object) -> Element:
    """`text_anchor` is written as 'text-anchor', and `class_` as 'class'."""
    element = Element(name)
    for key, value in attributes.items():
        text = f"{value:.1f}" if isinstance(value, float) else str(value)
        element.set(key.rstrip("_").replace("_", "-"), printable(text))
    _append(element, children)
    return element


def _append(parent: Element, child: Child) -> None:
    if isinstance(child, Element):
        parent.append(child)
    elif isinstance(child, str) and len(parent):
        parent[-1].tail = (parent[-1].tail or "") + printable(child)
    elif isinstance(child, str):
        parent.text = (parent.text or "") + printable(child)
    else:
        for each in child or ():
            _append(parent, each)


def shortened(text: str, limit: int) -> str:
    """The end of a name says most."""
    return text if len(text) <= limit else "…" + text[1 - limit :]
