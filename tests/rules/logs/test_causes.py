"""The cause that `explain` gives for the logs in the text files here, and its cure."""

import io
import re
import textwrap
from pathlib import Path
from typing import NamedTuple

import pytest

import onnxdoc
from benchmarks.logs.against_check import judge_graph
from benchmarks.logs.real_log import failure_log
from log_samples import parse_failure, trtexec
from onnxdoc.diagnosis.discovery import log_knowledge
from support import needs_rtx, parse


class Case(NamedTuple):
    rule: str
    fault: str | None
    words: list[str]
    log: str


def cases(name):
    text = Path(__file__).with_name(name).read_text(encoding="utf-8")
    for heading, log in re.findall(r"^= (.*)\n((?:.+\n)+)", text, re.MULTILINE):
        names, *words = heading.split(" | ")
        rule, fault = names.split()
        yield Case(rule, None if fault == "-" else fault, words, log)


CASES, CURES, WARNINGS = (list(cases(f"{name}.txt")) for name in ("causes", "cures", "warnings"))
each_case = pytest.mark.parametrize("case", CASES, ids=[each.rule for each in CASES])


def explain(text, **options):
    return onnxdoc.explain(io.StringIO(text), **options)


def assert_says(finding, case):
    assert (finding.rule, finding.values.get("fault")) == (case.rule, case.fault)
    for word in case.words:
        assert (word.lstrip("!") in f"{finding.message} {finding.help}") == (word[0] != "!"), word


@pytest.mark.parametrize("case", CASES + CURES, ids=lambda case: case.rule)
def test_the_one_cause_and_who_is_at_fault(case):
    [cause] = explain(case.log).errors
    assert_says(cause, case)


@pytest.mark.parametrize("case", WARNINGS, ids=lambda case: case.rule)
def test_a_warning_that_is_the_whole_trouble(case):
    result = explain(case.log)
    assert not result.errors
    assert_says(result.findings[0], case)


def test_each_clue_has_a_case():
    said = " ".join(f.help for case in CURES + WARNINGS for f in explain(case.log).findings)
    assert [each.pattern for each in log_knowledge().clues if each.help not in said] == []


def test_a_clue_far_from_the_message_does_not_count():
    error = "./pets: libcudnn.so.8: cannot open shared object file\n"
    near, far = (explain("$ sudo ./pets\n" + "waiting\n" * n + error).errors[0] for n in (3, 40))
    assert near.help.startswith("sudo drops")
    assert near.help.endswith(far.help)
    assert "sudo" not in far.help


@pytest.mark.parametrize(
    ("reason", "step"),
    [
        ("The width must be even, but got 7", "Make the width be even."),
        ("When reuse is on, the model has to be paged", "Make the model be paged, or drop"),
        ("This runner only supports static shapes", "Keep to static shapes."),
        ("Expected a list, got a str", "Give a list."),
        (
            "The prompt length exceeds the limit of 77",
            "Lower the prompt length, or raise the limit",
        ),
        ("PETS_HOME is not set", "Set PETS_HOME."),
        ("shape cannot be used with profiles", "Leave out shape or profiles."),
        ("The cache is stale. Remove it first", "Do as the message says."),
        ("Expected a == b to be true but got false", "Read the lines"),
        ("The module is busy, and must be stopped", "Read the lines"),
    ],
)
def test_an_unlisted_demand_becomes_a_step(reason, step):
    log = f"Traceback (most recent call last):\nRuntimeError: {reason}\n"
    assert explain(log).errors[0].help.startswith(step)


def cut_at(width):
    return lambda line: [line[at : at + width].rstrip() for at in range(0, len(line), width)]


WRAPS = {
    "80 columns": cut_at(80),
    "120 columns": cut_at(120),
    "between words": lambda line: textwrap.wrap(
        line, 90, break_long_words=False, break_on_hyphens=False
    ),
}


@each_case
@pytest.mark.parametrize("wrap", WRAPS)
def test_a_wrapped_log_has_the_same_cause(case, wrap):
    lines = [part for line in case.log.splitlines() for part in WRAPS[wrap](line)]
    assert [each.rule for each in explain("\n".join(lines)).errors] == [case.rule]


@pytest.mark.parametrize(
    "line",
    [
        "[I] [TRT] Registering layer: killed_by_gate for ONNX node: Killed",
        "[V] [TRT] Skipping tactic 0x1 due to exception an illegal memory access was encountered",
        "[W] [TRT] TensorRT was linked against cuDNN 8.6.0 but loaded cuDNN 8.5.0",
        "the worker was not killed",
        "ERROR: ld.so: 'libx.so' cannot be preloaded (cannot open shared object file): ignored.",
    ],
)
def test_an_alarming_word_is_no_failure(line):
    assert explain(f"[I] Engine built in 4 sec.\n{line}\n").ok


@pytest.mark.parametrize(
    "line",
    [
        "This layer is not supported on the DLA, falling back to the GPU",
        "The engine was loaded with no errors",
        "A plugin may fail if its tensor is empty",
    ],
)
def test_a_bare_line_that_goes_on_is_no_failure(line):
    assert explain(
        f"{line}\nLoaded engine size: 4 MiB\nInput filename: a.onnx\nSelected Device: T4"
    ).ok


@pytest.mark.parametrize(
    "text",
    [
        'Gtk-Message: Failed to load module "sound"\n[TRT] [I] Loaded engine size: 4 MiB',
        "File does not exist: pets.engine\n[TRT] [I] Building an engine",
        "[TRT] [I] Loaded engine size: 4 MiB\nlargest error: 0.001",
        "[TRT] [I] Loaded engine size: 4 MiB\nthe input must be square",
    ],
)
def test_chatter_in_a_log_with_no_verdict_is_no_failure(text):
    assert explain(text).ok


@needs_rtx
def test_a_plugin_that_needs_a_gpu_is_not_a_missing_driver():
    model = parse(
        "g (float[1,2,8,8] x, float[3,4] boxes, int64[3] image) => (y) {"
        "[roi] y = RoiAlign<output_height=2, output_width=2>(x, boxes, image) }"
    )
    log = failure_log(model.SerializeToString(), {}, {})
    [cause] = onnxdoc.explain(log).errors
    assert (cause.rule, cause.nodes) == ("unsupported-operator", ("roi",))


def test_the_report_says_the_stage_and_the_fault(cli, tmp_path):
    (tmp_path / "log").write_text(next(each.log for each in CASES if each.rule == "api-misuse"))
    out = " ".join(cli("explain", tmp_path / "log")[1].split())
    assert "Failed in: running the engine At fault: the calling program" in out


def test_a_model_drops_a_guess_for_the_fault_that_it_has():
    model = parse(
        "g (float[1,1,4,4] x) => (y) { [layer_9] y = LpPool<kernel_shape=[2,2], p=3>(x) }"
    )
    log = trtexec(*parse_failure("LpPool", "reshape would change volume"), version="100300")
    assert explain(log).errors[0].rule == "frozen-size"
    [cause] = explain(log, model=model).errors
    assert (cause.rule, cause.values["confirmed"]) == ("lp-pool-order", True)
    assert "Reshape" not in cause.message


def test_a_model_without_the_fault_casts_doubt_on_it():
    log = trtexec(*parse_failure("TopK", "K exceeds the maximum value allowed"), version="100300")
    [cause] = explain(log, model=parse("g (float[2] x) => (y) { y = Relu(x) }")).errors
    assert cause.values["confirmed"] is False
    assert "does not confirm" in cause.help


def test_a_fault_of_the_machine_gets_no_fix_command():
    log = next(each.log for each in CASES if each.rule == "cuda-start")
    assert explain(log, model=parse("g (float[2] x) => (y) { y = Relu(x) }")).fix_command is None


@needs_rtx
@pytest.mark.parametrize("seed", [30, 36, 57, 68, 117, 130, 177, 231, 349, 356])
def test_a_real_failure_gets_the_rule_and_the_node_that_check_gives(seed):
    outcome = judge_graph(seed)
    assert outcome.alone.blames_model and outcome.alone.rule, outcome
    assert outcome.with_model.rule and outcome.with_model.node, outcome


@pytest.mark.parametrize(
    ("after", "is_stalled"),
    [
        ("", True),
        ("[V] [TRT] Timing Runner: conv (CaskConvolution)\n", False),
        ("[I] Engine built in 3 sec.\n", False),
    ],
)
def test_a_log_that_ends_in_a_fused_region_says_to_wait(after, is_stalled):
    report = explain(f"[V] [TRT] Timing Runner: {{ForeignNode[a...b]}} (Myelin)\n{after}")
    assert any(each.rule == "build-stalled" for each in report.findings) == is_stalled
