"""The HTML report's drawing of what runs on DLA: a lane for each device, and time downwards."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from xml.etree.ElementTree import Element

from onnxdoc.diagnosis.placement import Placement, Segment
from onnxdoc.report.markup import Child, shortened, tag
from onnxdoc.text import count, listing

_WIDTH, _HEIGHT, _ROW, _HEAD = 390, 54, 66, 30  # of a box, a row and the lanes' headings
_CENTRES = {"dla": 205, "gpu": 655}
_PAGE = 860
_LETTERS, _LISTED_NODES = 62, 6


def placement_section(file: str, placement: Placement) -> Iterator[Child]:
    yield tag("h2", f"{file} on {placement.board.title()}'s DLA")
    title = (
        f"{count(placement.subgraphs, 'subgraph')} on DLA, "
        f"and {count(len(placement.gpu_nodes), 'node')} on the GPU"
    )
    legend = "Each arrow between the lanes is a handover, which costs time."
    yield tag("p", f"{title}. This is a prediction: no DLA ran the model. {legend}")
    yield tag("div", _drawing(placement.segments, title), class_="scroll")
    by_reason = defaultdict(list)
    for node, reason in placement.reasons.items():
        by_reason[reason].append(node)
    rows = [
        tag("tr", tag("td", reason), tag("td", str(len(nodes))), tag("td", _some(nodes)))
        for reason, nodes in sorted(by_reason.items(), key=lambda each: -len(each[1]))
    ]
    if rows:
        heading = tag("tr", (tag("th", each) for each in ("Why on the GPU", "Nodes", "At")))
        yield tag("div", tag("table", heading, rows), class_="scroll")


def _some(names: list[str]) -> str:
    return listing(names, _LISTED_NODES)


def _drawing(segments: list[Segment], title: str) -> Element:
    centres = [
        (_CENTRES[segment.device], _HEAD + row * _ROW + _HEIGHT // 2)
        for row, segment in enumerate(segments)
    ]
    boxes, subgraphs = [], 0
    for segment, centre in zip(segments, centres, strict=True):
        subgraphs += segment.device == "dla"
        boxes.append(_box(segment, subgraphs, *centre))
    height = _HEAD + len(segments) * _ROW
    return tag(
        "svg",
        (tag("text", name.upper(), x=x, y=18, class_="lane") for name, x in _CENTRES.items()),
        (_arrow(*pair) for pair in pairwise(centres)),
        boxes,
        viewBox=f"0 0 {_PAGE} {height}",
        width=_PAGE,
        role="img",
        aria_label=title,
    )


def _arrow(start: tuple[int, int], end: tuple[int, int]) -> Element:
    """From the side of a box, or its bottom within a lane, to the top of the next."""
    (x1, y1), (x2, y2) = start, end
    side = (x2 > x1) - (x2 < x1)
    first = f"M{x1 + side * _WIDTH // 2} {y1 + 8}H{x2}" if side else f"M{x1} {y1 + _HEIGHT // 2}"
    return tag("path", d=f"{first}V{y2 - _HEIGHT // 2}m-4 -6l4 6l4 -6", class_="link")


def _box(segment: Segment, number: int, x: int, y: int) -> Element:
    is_dla, nodes = segment.device == "dla", segment.nodes
    heading = f"Subgraph {number}: " * is_dla + count(len(nodes), "node")
    operators = [f"{times} {op}" for op, times in segment.operators.items()]
    ends = list(dict.fromkeys([nodes[0], nodes[-1]]))
    span = " to ".join(shortened(name, _LETTERS // len(ends)) for name in ends)
    return tag(
        "g",
        tag("title", f"{', '.join(operators)}. It returns {_some(segment.outputs)}."),
        tag("rect", x=x - _WIDTH // 2, y=y - _HEIGHT // 2, width=_WIDTH, height=_HEIGHT, rx=5),
        tag("text", heading, x=x, y=y - 10, class_="op"),
        tag("text", shortened(listing(operators), _LETTERS), x=x, y=y + 5, class_="name"),
        tag("text", span, x=x, y=y + 19, class_="name"),
        class_=f"box changed {'passed' if is_dla else 'warning'}",
    )
