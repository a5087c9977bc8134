"""What surrounds a failure must not change its cause, and alarming words are no failure."""

import io
import random
import re
from pathlib import Path

import pytest
from logs.surroundings import FORMS, PREFIXES, RUNS, prefixed, wrapped

import onnxdoc
from onnxdoc.diagnosis.discovery import log_knowledge
from onnxdoc.kit import Role


def logs_in(name):
    text = Path(__file__).with_name(name).read_text(encoding="utf-8")
    return re.findall(r"^= (.*)\n((?:.+\n)+)", text, re.MULTILINE)


FAILURES = [log for _, log in logs_in("causes.txt")]
HEALTHY = dict(logs_in("healthy.txt"))
# Whether these are short of memory or of workspace does depend on the tactics that were skipped.
BY_TACTICS = "any implementation"


def errors(text):
    return onnxdoc.explain(io.StringIO(text)).errors


def some(seed):
    """A fifth of the logs, which stay the same when others are added."""
    return [log for log in FAILURES if random.Random(seed + log).random() < 0.2]


@pytest.mark.parametrize("form", FORMS)
def test_prefixes_and_wrapping_keep_the_cause(form):
    for log in some(form):
        assert errors(FORMS[form](log))[0].rule == errors(log)[0].rule, log


@pytest.mark.parametrize("run", RUNS)
def test_a_whole_run_keeps_a_cause_that_a_message_names(run):
    for log in FAILURES:
        cause = errors(log)[0]
        if cause.values["is_known"] and BY_TACTICS not in log and "[I]" not in log:
            assert errors(RUNS[run](log, cause.values["stage"]))[0].rule == cause.rule, log


@pytest.mark.parametrize("run", RUNS)
def test_a_whole_run_with_a_prefix_that_was_cut_too_keeps_its_cause(run):
    for log in some(run):
        whole = RUNS[run](log, "build")
        cut = wrapped(133, prefixed(PREFIXES["journal"], whole))
        assert errors(cut)[0].rule == errors(whole)[0].rule, log


@pytest.mark.parametrize("warning", ["[W] [TRT] The weights (of conv_1", 'WARNING: the "fast flag'])
def test_a_warning_that_looks_unfinished_hides_no_failure(warning):
    for log in FAILURES:
        if errors(log)[0].values["is_known"]:
            assert errors(f"{warning}\n{log}"), log


def test_a_prefix_on_each_row_of_a_cut_line():
    line = "[E] [TRT] Error Code 4: Internal Error (The input is odd: no optimization profile has been defined.)"
    [cause] = errors(prefixed(PREFIXES["compose"], wrapped(80, line)))
    assert cause.rule == "profile-missing"


@pytest.mark.parametrize("name", HEALTHY)
@pytest.mark.parametrize("form", ["plain", "ci", "100 columns"])
def test_a_healthy_log_gets_no_error(name, form):
    text = FORMS.get(form, str)(HEALTHY[name])
    try:
        assert not errors(text)
    except onnxdoc.InputError as refusal:
        assert "holds no output" in str(refusal)


def test_the_message_of_a_cause_holds_no_guess():
    stopping = (Role.CAUSE, Role.CONSEQUENCE)
    messages = [each.message for each in log_knowledge().signatures if each.role in stopping]
    logs = FAILURES + [log for _, log in logs_in("cures.txt")]
    messages += [errors(log)[0].message for log in logs]
    assert not [each for each in messages if re.search("(?i)often|probabl|usual|perhaps", each)]


def test_an_error_that_lost_its_start_is_no_part_of_the_warning_before_it():
    log = (
        "[W] [TRT] The weights of this layer hold values that are too small for the type that was chosen\n"
        "network.cpp::validate::1] Error Code 4: Internal Error (no optimization profile has been defined.)\n"
    )
    assert [each.rule for each in errors(log)] == ["profile-missing"]
