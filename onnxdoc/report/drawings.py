"""The pictures of the HTML report, as SVG."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from itertools import pairwise
from statistics import fmean
from xml.etree.ElementTree import Element

from onnxdoc.report.markup import shortened, tag
from onnxdoc.results import Box, Diagram

_WIDTH, _HEIGHT = 200, 50  # of a box
_ROW, _GAP, _LANE, _MARGIN = 84, 14, 70, 8
_PLOTTED_OUTPUTS = 40
_Point = tuple[float, float]


def graph_drawing(diagram: Diagram, title: str) -> Element:
    """Rows by depth. A link that skips rows gets a lane in each, so it passes behind no box."""
    depths = [0] * len(diagram.boxes)
    for link in sorted(diagram.links, key=lambda link: link.sink):
        depths[link.sink] = max(depths[link.sink], depths[link.source] + 1)
    routes: list[list[int]] = []
    for link in diagram.links:
        skipped = range(depths[link.source] + 1, depths[link.sink])
        routes.append([link.source, *range(len(depths), len(depths) + len(skipped)), link.sink])
        depths += skipped
    centres = _placed(depths, routes, len(diagram.boxes))
    half = max((abs(x) for x, _ in centres.values()), default=0) + _WIDTH / 2 + 40
    height = max(depths, default=0) * _ROW + _HEIGHT + 2 * _MARGIN
    labelled = {link.source: number for number, link in enumerate(diagram.links)}
    labels = []
    for source, number in labelled.items():
        x, y = centres[source][0] + 7, centres[source][1] + _HEIGHT / 2 + 13
        labels.append(tag("text", diagram.links[number].label, x=x, y=y, class_="flow"))
    return tag(
        "svg",
        [_link([centres[stop] for stop in route]) for route in routes],
        labels,
        [_box(box, centres[number]) for number, box in enumerate(diagram.boxes)],
        viewBox=f"{-half:.0f} 0 {2 * half:.0f} {height}",
        width=round(2 * half),
        role="img",
        aria_label=f"{title}: {', '.join(box.op for box in diagram.boxes)}",
    )


def _placed(depths: list[int], routes: list[list[int]], boxes: int) -> dict[int, _Point]:
    above = defaultdict(list)
    for upper, lower in (pair for route in routes for pair in pairwise(route)):
        above[lower].append(upper)
    centres: dict[int, _Point] = {}
    for depth in range(max(depths, default=0) + 1):
        row = [stop for stop, own in enumerate(depths) if own == depth]
        row.sort(key=lambda stop: fmean([centres[upper][0] for upper in above[stop]] or [0]))
        widths = [_WIDTH + _GAP if stop < boxes else _LANE for stop in row]
        left = -sum(widths) / 2
        for stop, width in zip(row, widths, strict=True):
            centres[stop] = (left + width / 2, _MARGIN + _HEIGHT / 2 + depth * _ROW)
            left += width
    return centres


def _link(points: list[_Point]) -> Element:
    steps = [f"M{points[0][0]:.0f} {points[0][1] + _HEIGHT / 2:.0f}"]
    for (x1, y1), (x2, y2) in pairwise(points):
        start, end = y1 + _HEIGHT / 2, y2 - _HEIGHT / 2
        steps.append(
            f"V{start:.0f}C{x1:.0f} {end - 6:.0f} {x2:.0f} {start + 6:.0f} {x2:.0f} {end:.0f}"
        )
    return tag("path", d="".join(steps) + "m-4 -6l4 6l4 -6", class_="link")


def _box(box: Box, centre: _Point) -> Element:
    (x, y), details = centre, " ".join(box.particulars)
    left, top, rounding = x - _WIDTH / 2, y - _HEIGHT / 2, 19 if "boundary" in box.role else 5
    details = details if len(details) <= 34 else f"{details[:33]}…"
    return tag(
        "g",
        tag("title", " ".join(filter(None, [box.op, box.name, *box.particulars]))),
        tag("rect", x=left, y=top, width=_WIDTH, height=_HEIGHT, rx=rounding),
        tag("text", shortened(box.op, 22), x=x, y=y - 8, class_="op"),
        tag("text", shortened(box.name, 32), x=x, y=y + 5, class_="name"),
        tag("text", details, x=x, y=y + 18, class_="name"),
        class_=f"box {box.role}",
    )


def error_plot(errors: Mapping[str, float], title: str) -> Element:
    """A dot for each output on a logarithmic axis, the worst first."""
    shown = sorted(errors.items(), key=lambda each: -each[1])[:_PLOTTED_OUTPUTS]
    powers = [math.log10(error) for _, error in shown if 0 < error < math.inf]
    low, high = (
        min(math.floor(min(powers, default=0)), -7),
        max(math.ceil(max(powers, default=0)), 0),
    )
    zero, left, right, bottom = 200.0, 250.0, 700.0, 26 * len(shown) + 8

    def place(power: float) -> float:
        return left + (right - left) * (power - low) / (high - low)

    def ticks() -> Iterator[Element]:
        powers = range(low, high + 1, max(1, (high - low) // 8))
        for x, label in [(zero, "0"), *((place(power), f"1e{power}") for power in powers)]:
            yield tag("line", x1=x, x2=x, y1=0, y2=bottom, class_="grid")
            yield tag("text", label, x=x, y=bottom + 16, class_="tick")

    def dots() -> Iterator[Element]:
        for row, (name, error) in enumerate(shown):
            x, y = (min(place(math.log10(error)), right) if error else zero), 26 * row + 17
            label = "unbounded" if math.isinf(error) else f"{error:.2g}" if error else "identical"
            yield tag(
                "text",
                tag("title", name),
                shortened(name, 26),
                x=zero - 16,
                y=y + 4,
                class_="output",
            )
            yield tag("line", x1=zero, x2=x, y1=y, y2=y, class_="stem")
            yield tag("circle", cx=x, cy=y, r=5, class_="dot")
            yield tag("text", label, x=x + 10, y=y + 4, class_="figure")

    view = f"0 0 790 {bottom + 24}"
    return tag("svg", ticks(), dots(), viewBox=view, width=790, role="img", aria_label=title)


def drift_plot(
    layers: Mapping[str, float], outputs: Mapping[str, float], in_float: Collection[str], title: str
) -> Element:
    """A bar for each layer in the graph's order, then for each output. The steepest rises are named."""
    bars = [(name, error, "float" * (name in in_float)) for name, error in layers.items()]
    bars += [(name, error, "result") for name, error in outputs.items()]
    top = 1.15 * max((error for _, error, _ in bars if math.isfinite(error)), default=0) or 1
    left, right, bottom = 56.0, 780.0, 220.0
    step = (right - left) / max(len(bars), 8)
    rises = {at: bars[at][1] - (bars[at - 1][1] if at else 0) for at in range(len(layers))}
    named = sorted(rises, key=rises.__getitem__)[-1:] + [len(layers)] * bool(outputs)

    def level(error: float) -> float:
        return bottom - (bottom - 8) * min(error / top, 1)

    def marks() -> Iterator[Element]:
        for error in (top * quarter / 4 for quarter in range(5)):
            yield tag("line", x1=left, x2=right, y1=level(error), y2=level(error), class_="grid")
            yield tag("text", f"{error:.2g}", x=left - 8, y=level(error) + 4, class_="output")
        for at, (name, error, kind) in enumerate(bars):
            x, y = left + at * step, level(error)
            hint = tag("title", f"{name}: {error:.2g}{', left in float' * (kind == 'float')}")
            yield tag(
                "rect", hint, x=x, y=y, width=0.8 * step, height=bottom - y, class_=f"bar {kind}"
            )
        for row, at in enumerate(named, 1):
            x, words = (
                left + (at + 0.4) * step,
                "steepest rise, before" if at in rises else "output",
            )
            yield tag("line", x1=x, x2=x, y1=bottom, y2=bottom + 16 * row, class_="stem")
            is_right = x > (left + right) / 2
            label = f"{words} {shortened(bars[at][0], 40)}"
            yield tag(
                "text",
                label,
                x=x + (-4 if is_right else 4),
                y=bottom + 16 * row + 2,
                class_="output" if is_right else "figure",
            )

    return tag(
        "svg",
        marks(),
        viewBox=f"0 0 790 {bottom + 44:.0f}",
        width=790,
        role="img",
        aria_label=title,
    )
