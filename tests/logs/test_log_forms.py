"""A log gives the same findings however it was saved."""

import gzip
import html
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import log_samples
import onnxdoc
from onnxdoc.diagnosis.discovery import log_knowledge
from onnxdoc.logs import source
from onnxdoc.logs.state import READERS
from support import examples

SAMPLES = [
    log_samples.UPSAMPLER,
    log_samples.trtexec(*log_samples.no_plugin("GridSample"), version="8401"),
]


def each_line(change):
    return lambda text: "".join(f"{change(line)}\n" for line in text.splitlines()).encode()


FORMS = {
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 without a mark": lambda text: text.encode("utf-16-le"),
    "big-endian": lambda text: text.encode("utf-16-be"),
    "bom": lambda text: text.encode("utf-8-sig"),
    "old mac": lambda text: text.replace("\n", "\r").encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
    "colour": each_line(lambda line: f"\x1b[0;31m{line}\x1b[0m".replace("[E]", "\x1b[1m[E]\x1b[m")),
    "colour without escapes": each_line(lambda line: f"[38;5;9m{line}[0m"),
    "ci timestamps": each_line(lambda line: f"2025-03-09T14:02:11.1234567Z {line}"),
    "compose": each_line(lambda line: f"builder-1  | {line}"),
    "docker build": each_line(lambda line: f"#12 4.207 {line}"),
    "docker json": each_line(lambda line: json.dumps({"log": f"{line}\n", "stream": "stderr"})),
    "quoted": each_line(lambda line: f"> {line}"),
    "html": each_line(lambda line: f"{html.escape(line)}<br>"),
    "markdown": each_line(lambda line: re.sub(r"([_*\[\]])", r"\\\1", line)),
    "forum": lambda text: (
        f"[code]{text}[/code]".replace("->", "\u2192").replace(" --", " \u2013").encode()
    ),
    "smart quotes": lambda text: re.sub(r'"(.*?)"', "\u201c\\1\u201d", text).encode("cp1252"),
    "invalid bytes": lambda text: text.encode().replace(b"[TRT]", b"[TRT]\xff\xfe", 2),
    "hard spaces": lambda text: text.replace(" ", "\u00a0").encode(),
}


def summary(contents):
    result = onnxdoc.explain(contents)
    found = [
        (each.rule, each.severity, each.message, each.lines, each.nodes) for each in result.findings
    ]
    return found, result.facts, result.evidence


@pytest.mark.parametrize("sample", SAMPLES, ids=["build", "parse"])
@pytest.mark.parametrize("form", FORMS)
def test_a_saved_log_gives_the_same_findings(sample, form):
    assert summary(FORMS[form](sample)) == summary(sample.encode())


@pytest.mark.parametrize("form", ["powershell", "colour"])
@pytest.mark.parametrize("size", [701, 1024])
def test_where_a_block_ends_makes_no_difference(monkeypatch, form, size):
    expected = summary(log_samples.UPSAMPLER.encode())
    monkeypatch.setattr(source, "HEAD_BYTES", size)
    monkeypatch.setattr(source, "_BLOCK_BYTES", size)
    assert summary(FORMS[form](log_samples.UPSAMPLER)) == expected


@pytest.mark.parametrize(
    "name",
    ["stem_3\u00d73\u2013conv", "3\u00d73_conv", "a\u2192b", "l\u2019axe", "\u5377\u79ef/a\u2014b"],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_name_keeps_its_typography(name, encoding):
    line = f"[E] Could not find any implementation for node {name}."
    [cause] = onnxdoc.explain(line.encode(encoding)).errors
    assert cause.nodes == (name,)


def test_a_typeset_command_gives_its_profile():
    line = "trtexec \u2013onnx=a.onnx \u2013shapes=x:1\u00d73\u00d78\n[I] Engine built in 3 sec."
    assert onnxdoc.explain(line.encode()).facts.profile["x"].opt == (1, 3, 8)


@pytest.mark.parametrize("shift", range(4))
def test_a_character_at_the_end_of_the_first_block_does_not_change_the_encoding(monkeypatch, shift):
    monkeypatch.setattr(source, "HEAD_BYTES", 200 + shift)
    name = "\u5377\u79ef" * 40
    line = f"[E] Could not find any implementation for node {name}."
    assert onnxdoc.explain(f"[I] start\n{line}".encode()).errors[0].nodes == (name,)


def test_a_fragment_of_one_line_is_enough():
    [cause] = onnxdoc.explain(b"not find any implementation for node Conv_7").errors
    assert cause.nodes == ("Conv_7",)


def test_a_message_is_found_in_the_middle_of_a_huge_line():
    padding = "[ ( <a> " * 40_000
    [cause] = onnxdoc.explain(
        f"first\n{padding}K exceeds the maximum value allowed {padding}".encode()
    ).errors
    assert (cause.rule, cause.lines) == ("topk-limit", (2,))


PHRASES = [text for each in log_knowledge().signatures for text in each.phrases] + [
    p.text for p, _ in READERS
]
FILLINGS = [
    "",
    "0",
    "-1",
    "1e+99",
    "9" * 5000,
    "\u0130\u00b2",
    "a, b",
    "(1, 2)",
    "{x}",
    "nan",
    "x=1x2+3+4",
    ".",
]
LINES = st.builds(
    lambda text, filling, level: level + re.sub(r"<[\w.]*>", lambda _: filling, text),
    st.sampled_from(PHRASES),
    st.sampled_from(FILLINGS),
    st.sampled_from(["", "[E] ", "[I] "]),
)


@examples(300)
@given(st.lists(LINES | st.text(max_size=30), max_size=25), st.binary(max_size=8))
def test_no_log_raises_anything_but_an_input_error(lines, junk):
    try:
        result = onnxdoc.explain("\n".join(lines).encode(errors="replace") + junk)
    except onnxdoc.InputError:
        return
    assert bool(result.errors) == (result.evidence.build.status == "failed")


PIECES = [
    *(
        "[E] ",
        "[W] ",
        "[I] ",
        "Error Code 3: API Usage Error (",
        "Error Code 1: Cuda Runtime (",
        ")",
    ),
    *(
        "In function importConv:",
        "Invalid Node - a",
        'File "a.py", line 1',
        "ValueError: ",
        "&&",
        '"',
    ),
    *(
        "[a.cpp::f::1] ",
        "IBuilder::f: ",
        "In node 1 (f): INVALID_NODE: ",
        "Assertion a failed",
        ": ",
    ),
    *(
        "a.cpp (1) - Cuda Error in f: 2 (",
        "Cuda failure: 700",
        "Killed",
        "SM 75",
        "x" * 80,
        " ",
        "\n",
        "\n",
    ),
]


@examples(300)
@given(st.lists(st.sampled_from(PIECES), max_size=40), st.integers(30, 130))
def test_any_mix_of_an_errors_parts_gets_a_verdict_with_lines_that_exist(pieces, width):
    lines = f"[I] [TRT] TensorRT version: 10.3.0\n{''.join(pieces)}".split("\n")
    lines = [line[at : at + width] for line in lines for at in range(0, len(line) + 1, width)]
    try:
        result = onnxdoc.explain("\n".join(lines).encode())
    except onnxdoc.InputError:
        return
    assert bool(result.errors) == (result.evidence.build.status == "failed")
    for finding in result.findings:
        assert finding.message and finding.help
        assert all(1 <= line <= len(lines) for line in finding.lines)


@pytest.mark.parametrize("width", [80, 97])
def test_a_log_that_a_terminal_cut_gives_the_same_facts_and_messages(width):
    lines = log_samples.UPSAMPLER.splitlines()
    cut = "\n".join(line[at : at + width] for line in lines for at in range(0, len(line), width))
    whole, wrapped = (onnxdoc.explain(text.encode()) for text in (log_samples.UPSAMPLER, cut))
    assert [each.message for each in wrapped.findings] == [each.message for each in whole.findings]
    assert wrapped.facts.command == whole.facts.command


def test_a_flood_of_one_error_is_counted_to_its_last_line():
    flood = "".join(
        f"[E] [TRT] Error Code 2: Internal Error (Assertion t{n} failed.)\n" for n in range(900)
    )
    result = onnxdoc.explain(flood.encode())
    assert result.errors[0].values["count"] == 900
    assert "line 900" in result.evidence.build.detail
