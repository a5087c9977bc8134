"""Writes a report in the form that `--format` names. Each form is imported only when it is used."""

from typing import TextIO

from onnxdoc.results import Report

FORMATS = ("text", "json", "sarif", "github", "html")


def write_report(report: Report, form: str, stream: TextIO) -> None:
    if form == "json":
        from onnxdoc.report.json_report import report_json

        print(report_json(report), file=stream)
    elif form == "html":
        from onnxdoc.report.html_report import report_html

        print(report_html(report), file=stream)
    elif form in ("sarif", "github"):
        from onnxdoc.report.annotations import github_lines, report_sarif

        lines = [report_sarif(report)] if form == "sarif" else github_lines(report)
        print(*lines, sep="\n", file=stream)
    else:
        from onnxdoc.report.lines import print_lines
        from onnxdoc.report.text_report import report_lines

        print_lines(report_lines(report), stream)
