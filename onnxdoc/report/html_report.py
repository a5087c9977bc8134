"""One page that needs no other file, and runs no script."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, tostring

from onnxdoc import __version__
from onnxdoc.diagnosis.finding import Finding
from onnxdoc.report import text_targets
from onnxdoc.report.drawings import drift_plot, error_plot, graph_drawing
from onnxdoc.report.markup import Child, tag
from onnxdoc.report.placement import placement_section
from onnxdoc.report.text_explanation import log_facts
from onnxdoc.report.text_findings import (
    by_file,
    described,
    fix_text,
    grouped,
    grouped_fixes,
    places,
)
from onnxdoc.report.text_precision import sizes_and_scales
from onnxdoc.report.verdict import next_step, verdict
from onnxdoc.results import ExplainResult, FixResult, Picture, Report
from onnxdoc.text import listing

_MEANINGS = {
    "static": "No rule finds an error",
    "parity": "Same results in onnxruntime",
    "replay": "Same results from the parsed layers",
    "build": "TensorRT builds an engine",
    "engine": "Same results on a GPU",
}
_LISTED_PLACES = 30
_HALF_PAGE = 600


def report_html(report: Report) -> str:
    style = Element("style")
    style.text = Path(__file__).with_name("report.css").read_text(encoding="utf-8")
    policy = "default-src 'none'; style-src 'unsafe-inline'"
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        tag("title", f"onnxdoc {report.command}: {listing(report.files, 2)}"),
        style,
    )
    page = tag("html", head, tag("body", tag("main", _sections(report))), lang="en")
    # In ASCII, it survives whatever encoding standard output has.
    return f"<!doctype html>\n{tostring(page, 'us-ascii', 'html').decode()}"


def _sections(report: Report) -> Iterator[Child]:
    word, summary = verdict(report)
    target = report.target
    yield tag(
        "p", f"onnxdoc {__version__} · {report.command} · {listing(report.files)}", class_="quiet"
    )
    yield tag("h1", tag("span", word, class_=f"verdict {word.lower()}"), f" {summary}")
    if not report.targets:
        yield tag("p", f"Target: {target.name}, {target.title} ({target.origin})")
    yield (
        tag("p", f"Target: {t.name} for {file} ({t.origin})") for file, t in report.targets.items()
    )
    if step := next_step(report):
        yield tag(
            "div", tag("b", "Next: "), step[0], step[1] and tag("pre", step[1]), class_="next"
        )
    yield (
        tag("p", sentence) for sentence in (*report.unreadable.values(), *report.skipped.values())
    )
    if isinstance(report, ExplainResult):
        yield _details(list(log_facts(report)))
    yield from _evidence(report)
    if isinstance(report, FixResult):
        yield from _precision(report)
    yield (placement_section(*each) for each in report.placements.items())
    for file, own in text_targets.by_model(report.verdicts).items():
        rows = (
            tag("tr", (tag("td", cell) for cell in row)) for row in text_targets.table_rows(own)
        )
        table = tag("table", tag("tr", (tag("th", each) for each in text_targets.HEADINGS)), rows)
        yield tag("h2", f"{file} on every target"), tag("p", text_targets.jetpack_answer(own))
        yield tag("div", table, class_="scroll")
    for file, findings in by_file(report.findings).items():
        yield tag("h2", f"{'Left' if isinstance(report, FixResult) else 'Findings'} in {file}")
        yield map(_finding, grouped(findings))
    if isinstance(report, FixResult):
        if report.rolled_back:
            yield tag("h2", "Rolled back"), map(_finding, grouped(report.rolled_back))
        yield from _fixes(report)


def _evidence(report: Report) -> Iterator[Child]:
    rungs = (
        tag(
            "li",
            tag("b", name),
            tag("span", str(rung.status), class_="status"),
            tag("p", _MEANINGS[name], class_="quiet"),
            tag("p", rung.detail),
            class_=rung.status.name.lower(),
        )
        for name, rung in report.evidence.items()
    )
    yield tag("h2", "Evidence"), tag("ol", rungs, class_="ladder")
    for name, rung in report.evidence.items():
        if rung.errors:
            title = f"Largest absolute difference of each output ({name})"
            yield tag("h3", title), tag("div", error_plot(rung.errors, title), class_="scroll")


def _precision(result: FixResult) -> Iterator[Child]:
    if sentences := list(sizes_and_scales(result)):
        yield tag("h2", "Precision"), (tag("p", each) for each in sentences)
    if accuracy := result.calibration:
        title = "Drift by layer: the relative error of what each layer reads, and of the outputs"
        plot = drift_plot(accuracy.drift_by_layer, accuracy.errors, accuracy.float_layers, title)
        yield tag("h3", title), tag("div", plot, class_="scroll")
        yield tag("p", "Grey layers stay in float. Point at a bar for its name.", class_="quiet")


def _details(entries: Sequence[tuple[str, str | None]]) -> Element:
    return tag("dl", ((tag("dt", label), tag("dd", text)) for label, text in entries if text))


def _heading(group: list[Finding], label: str, text: str) -> Element:
    repeats = f" ({len(group)} times)" if len(group) > 1 else ""
    return tag(
        "h3", tag("span", label, class_="status"), tag("code", group[0].rule), f" {text}{repeats}"
    )


def _finding(group: list[Finding]) -> Element:
    first = group[0]
    excerpt = (tag("pre", f"{number:>6} | {text}") for number, text in first.excerpt)
    details = [
        ("At", places(group, _LISTED_PLACES)),
        ("Help", first.help),
        ("Fix", fix_text(first)),
    ]
    heading = _heading(group, str(first.severity), first.message)
    return tag("article", heading, excerpt, _details(details), class_=first.severity)


def _fixes(result: FixResult) -> Iterator[Child]:
    pictures = {id(result.applied[each.applied]): each for each in result.pictures}
    if result.applied:
        legend = "Coloured nodes differ. Point at a node for all of its attributes and constants."
        yield tag("h2", "Fixes"), tag("p", legend, class_="quiet")
    for group in grouped_fixes(result.applied):
        first = group[0]
        assert first.fix
        drawn = [_pair(pictures[id(each)]) for each in group if id(each) in pictures]
        yield tag(
            "article",
            _heading(group, str(first.fix.kind), described(first.fix)),
            _details([("Problem", first.message), ("At", places(group, _LISTED_PLACES))]),
            drawn[:1],
            tag("details", tag("summary", f"The next {len(drawn) - 1}"), drawn[1:])
            if drawn[1:]
            else None,
            class_="passed",
        )


def _pair(picture: Picture) -> Element:
    diagrams = {"Before": picture.before, "After": picture.after}
    drawings = {title: graph_drawing(diagram, title) for title, diagram in diagrams.items()}
    is_wide = any(int(each.attrib["width"]) > _HALF_PAGE for each in drawings.values())
    cut = {title: " (part of a larger change)" * each.is_cut for title, each in diagrams.items()}
    figures = (
        tag("figure", tag("figcaption", title, cut[title]), drawings[title], class_=title.lower())
        for title in diagrams
    )
    return tag("div", figures, class_="pair wide" if is_wide else "pair")
