"""The table of `check --target all`."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from onnxdoc.report.lines import Line
from onnxdoc.results import TargetVerdict
from onnxdoc.text import listing

HEADINGS = ("Target", "JetPack", "Errors", "Exact fixes", "Warnings", "Rules at fault")


def by_model(verdicts: Sequence[TargetVerdict]) -> dict[str, list[TargetVerdict]]:
    return {file: list(own) for file, own in groupby(verdicts, lambda each: each.file)}


def table_rows(verdicts: Sequence[TargetVerdict]) -> Iterator[tuple[str, ...]]:
    """Neighbours that fare alike, and that no JetPack tells apart, share a row."""

    def outcome(each: TargetVerdict) -> object:
        return (
            each.target[:3],
            each.errors,
            each.fixable,
            each.warnings,
            each.rules,
            _jetpacks(each),
        )

    for _, group in groupby(verdicts, outcome):
        first, *others = group
        yield (
            f"{first.target} to {others[-1].target}" if others else first.target,
            " to ".join(dict.fromkeys(_jetpacks(first)[:1] + _jetpacks(first)[-1:])),
            *map(str, (first.errors, first.fixable, first.warnings)),
            listing(first.rules, 3),
        )


def _jetpacks(verdict: TargetVerdict) -> list[str]:
    versions = (each.removeprefix("jetpack-") for each in verdict.aliases if "jetpack" in each)
    return [version for version in versions if "." in version]


def jetpack_answer(verdicts: Sequence[TargetVerdict]) -> str:
    shipped = [each for each in verdicts if _jetpacks(each)]
    clean = [each for each in shipped if not each.errors]
    fixable = [each for each in shipped if each.fixable == each.errors]
    answer = "Every JetPack has errors"
    if clean:
        answer = f"JetPack {_jetpacks(clean[0])[0]} is the oldest with no error"
        if later := [e for e in shipped[shipped.index(clean[0]) :] if e.errors]:
            answer += f", but {listing(_jetpacks(each)[0] for each in later)} would have some"
    if fixable and fixable[:1] != clean[:1]:
        answer += f"; on {_jetpacks(fixable[0])[0]}, 'onnxdoc fix' has an exact fix for each"
    return f"{answer}."


def table_lines(verdicts: Sequence[TargetVerdict]) -> Iterator[Line]:
    for file, own in by_model(verdicts).items():
        rows = [HEADINGS, *table_rows(own)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        yield from [[], [(f"{file} on every target", "bold")]]
        for row in rows:
            text = "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True))
            style = "dim" if row is HEADINGS else "green" if row[2] == "0" else ""
            yield [(f"  {text.rstrip()}", style)]
        yield [f"  {jetpack_answer(own)}"]
