"""The contract that every rule is held to, built-in or not. See docs/kit.md.

It runs models on its own, so as not to rest on onnxdoc's verification alone.
"""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest import SkipTest

import numpy as np
import onnx
import onnxruntime as ort
from onnx.reference import ReferenceEvaluator

import onnxdoc
from onnxdoc import protos
from onnxdoc.diagnosis.discovery import all_rules
from onnxdoc.evidence import Evidence
from onnxdoc.files.atomic import scratch_folder
from onnxdoc.graph.operators import is_foreign
from onnxdoc.graph.profile import parse_shapes
from onnxdoc.kit import Array, Example, Finding, Rule, Setting
from onnxdoc.target.catalog import TARGETS
from onnxdoc.target.installed import builder_for

__all__ = ["Case", "assert_close", "assert_fixed", "cases", "random_feeds", "run"]

_CHECK_OPTIONS = inspect.signature(onnxdoc.check).parameters
_BUILD_OPTIONS = {"shapes", "min_shapes", "opt_shapes", "max_shapes", "dims", "precision"}
_BUILDS: dict[tuple[bytes, str], Evidence] = {}


@dataclass(frozen=True)
class Case:
    """Call `run`. It raises AssertionError, or unittest's SkipTest without TensorRT-RTX."""

    name: str
    run: Callable[[], None]

    def __str__(self) -> str:
        return self.name


def cases(package: ModuleType) -> list[Case]:
    """The tests of each rule in an installed package or module."""
    prefix = f"{package.__name__}."
    rules = [rule for rule in all_rules().values() if f"{rule.__module__}.".startswith(prefix)]
    assert rules, f"{package.__name__} registers no rule; install it, with its entry point"
    found = [Case(f"{rule.id}-documented", partial(_documented, rule)) for rule in rules]
    for rule in rules:
        for at, example in enumerate(rule.flagged):
            test = _flagged_config if example.files else _flagged
            found.append(Case(f"{rule.id}-flagged-{at}", partial(test, rule, example)))
        for at, example in enumerate(rule.near_misses):
            test = _near_miss_config if example.files else _near_miss
            found.append(Case(f"{rule.id}-near-miss-{at}", partial(test, rule, example)))
    return found


def _documented(rule: Rule) -> None:
    assert rule.explanation.splitlines()[0].endswith("."), "the summary must be a sentence"
    assert rule.source, "the rule names no source"
    assert rule.flagged and rule.near_misses, "the rule needs examples of both kinds"


def _flagged(rule: Rule, example: Example) -> None:
    finding = next(iter(_findings(rule, example)), None)
    assert finding, "the example is not flagged"
    assert finding.message.endswith(".") and finding.help, "the finding needs a sentence and help"
    assert (finding.fix is None) == bool(finding.no_fix), "give a fix, or the reason for none"
    is_error = finding.severity == "error"
    # With a profile, the fault may lie at sizes that the replay is not given.
    is_replayed = is_error and example.misread and not example.options
    _assert_builds(example, not is_error or example.misread, is_replayed or None)
    if finding.fix:
        result = assert_fixed(example, allow_lossy=finding.fix.kind == "lossy")
        assert rule.id in [each.rule for each in result.applied], "the fix was not applied"
        assert rule.id not in [each.rule for each in result.remaining], "it is flagged again"


def _near_miss(rule: Rule, example: Example) -> None:
    assert not _findings(rule, example), "the near miss is flagged"
    _assert_builds(example, True, is_misread=False)


def _flagged_config(rule: Rule, example: Example) -> None:
    """The value that a finding calls right must end that finding."""
    with scratch_folder() as folder:
        path = example.write(folder / "model")
        found = [each for each in _config_findings(path, example) if each.rule == rule.id]
        assert found, "the example is not flagged"
        for finding in found:
            assert finding.message.endswith(".") and finding.help, "give a sentence and help"
            assert finding.file == str(path) and finding.lines, "the finding has no line"
        first = found[0]
        if first.values["expected"] is not None:
            _set_expected(path, first)
            messages = [each.message for each in _config_findings(path, example)]
            assert first.message not in messages, "it is flagged again with the expected value"


def _set_expected(path: Path, finding: Finding) -> None:
    key, lines = finding.values["key"], path.read_text(encoding="utf-8").split("\n")
    syntax = {".pbtxt": "pbtxt", ".yml": "yaml", ".yaml": "yaml"}.get(path.suffix, "key file")
    setting = Setting(key, 0, syntax).spelled(finding.values["expected"])
    at, value = finding.lines[0] - 1, r"(\[.*?\]|\S+)" if syntax == "pbtxt" else ".*"
    lines[at], replaced = re.subn(rf"\b{key} *[=:] *{value}", lambda _: setting, lines[at], count=1)
    if not replaced and syntax == "pbtxt":
        is_inside = finding.values["section"]
        lines[at] = (
            lines[at].replace("{", f"{{ {setting}", 1) if is_inside else f"{setting} {lines[at]}"
        )
    elif not replaced:
        lines.insert(at + 1, "  " * (syntax == "yaml") + setting)
    path.write_text("\n".join(lines), encoding="utf-8")


def _near_miss_config(rule: Rule, example: Example) -> None:
    with scratch_folder() as folder:
        found = _config_findings(example.write(folder / "model"), example)
    assert rule.id not in [each.rule for each in found], "the near miss is flagged"
    assert not (errors := [each.message for each in found if each.severity == "error"]), errors


def _config_findings(path: Path, example: Example) -> list[Finding]:
    found = onnxdoc.check(path, target=example.target, **_shared_options(example)).findings
    assert not (crashes := [each.message for each in found if each.rule == "rule-crashed"]), crashes
    return found


def _shared_options(example: Example) -> dict[str, Any]:
    return {key: value for key, value in example.options.items() if key in _CHECK_OPTIONS}


def _findings(rule: Rule, example: Example) -> list[Finding]:
    """What the rule reports: in `check`, or for a rule that waits for its flag, in `fix`."""
    if not getattr(builder_for(TARGETS["rtx"]), "is_rtx", False):
        raise SkipTest("TensorRT-RTX is not installed")
    options = {"target": example.target, **_shared_options(example)}
    found = onnxdoc.check(example.model(), **options).findings
    if rule.id not in [each.rule for each in found]:
        result = onnxdoc.fix(example.model(), target=example.target, build=False, **example.options)
        found += result.applied + result.remaining + result.rolled_back
    assert not (crashes := [each.message for each in found if each.rule == "rule-crashed"]), crashes
    return [each for each in found if each.rule == rule.id]


def _assert_builds(example: Example, builds: bool, is_misread: bool | None) -> None:
    if example.target == "rtx":
        evidence = _built(example.model(), _shared_options(example))
        rung, replay = evidence.build, evidence.replay
        assert rung.status == ("passed" if builds else "failed"), f"the example's build {rung}"
        if is_misread is not None:
            assert (replay.status == "failed") == is_misread, f"the example's replay {replay}"


def _built(model: onnx.ModelProto, options: Mapping[str, Any]) -> Evidence:
    """Examples for several targets often come to the same model, which is then built once."""
    own = {key: value for key, value in options.items() if key in _BUILD_OPTIONS and value}
    key = model.SerializeToString(), repr(own)
    if key not in _BUILDS:
        _BUILDS[key] = onnxdoc.build(model, target="rtx", **own).evidence
    return _BUILDS[key]


def assert_fixed(example: Example, allow_lossy: bool = False) -> onnxdoc.FixResult:
    """`fix` must leave a valid model that matches, builds, and needs no second run."""
    original, options = example.model(), {"allow_lossy": allow_lossy, **example.options}
    result = onnxdoc.fix(original, target=example.target, build=False, **options)
    assert not result.rolled_back, result.rolled_back[0].no_fix
    assert result.ok and result.model and result.applied, result.reasons or "nothing was fixed"
    assert original == example.model(), "the original was changed"
    parity = result.evidence.parity
    is_lossy = options["allow_lossy"] and "moved the outputs" in parity.detail
    assert parity.status == "passed" or is_lossy, f"parity {parity}"
    # TensorRT-RTX stands in for the other targets, and lacks some of what they have.
    nodes = list(protos.all_nodes(result.model.graph))
    known = TARGETS["rtx"].operators | {function.name for function in original.functions}
    if example.target == "rtx" or all(node.op_type in known for node in nodes):
        profile = result.profile if any("shapes" in key for key in options) else {}
        corners = {
            f"{corner}_shapes": {name: getattr(sizes, corner) for name, sizes in profile.items()}
            for corner in ("min", "opt", "max")
        }
        evidence = _built(result.model, {**options, "shapes": None, **corners})
        assert evidence.build.status == "passed", f"build {evidence.build}"
        assert evidence.replay.status != "failed", f"replay {evidence.replay}"
    again = onnxdoc.fix(
        result.model, target=example.target, build=False, **_shared_options(example)
    )
    assert not again.applied, "a second run changes the model again"
    if not any(map(is_foreign, nodes)):
        onnx.checker.check_model(result.model, full_check=True)
    is_exact = all(
        each.fix and each.fix.kind == "exact" and not each.invalid for each in result.applied
    )
    if is_exact and not any(map(is_foreign, [*nodes, *protos.all_nodes(original.graph)])):
        feeds = random_feeds(result.model, parse_shapes(example.options.get("shapes")))
        assert_close(run(original, feeds, anyhow=True), run(result.model, feeds, anyhow=True))
    return result


def run(model: Any, feeds: Mapping[str, Array], anyhow: bool = False) -> Any:
    """In plain onnxruntime. With `anyhow`, ONNX's reference runs what that has no code for."""
    options = ort.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    try:
        return ort.InferenceSession(source, options, ["CPUExecutionProvider"]).run(None, feeds)
    except Exception:
        if not anyhow:
            raise
        return ReferenceEvaluator(model).run(None, dict(feeds))


def random_feeds(
    model: onnx.ModelProto, shapes: Mapping[str, Sequence[int]] | None = None, seed: int = 99
) -> dict[str, Array]:
    """Dynamic axes that `shapes` leaves out get sizes that onnxdoc's own samples do not use."""
    random, feeds = np.random.default_rng(seed), {}
    sizes: dict[object, int] = {}
    for value in protos.real_inputs(model.graph):
        kind = value.type.tensor_type
        dims = enumerate(kind.shape.dim)
        usual = [
            dim.dim_value or sizes.setdefault(dim.dim_param or at, 4 + 5 * at) for at, dim in dims
        ]
        shape = (shapes or {}).get(value.name) or usual
        dtype = onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type)
        top = {"b": 2, "u": 256}.get(dtype.kind, 3)
        drawn = (
            random.standard_normal(shape) if dtype.kind == "f" else random.integers(0, top, shape)
        )
        feeds[value.name] = np.asarray(drawn).astype(dtype)
    return feeds


def assert_close(expected: Sequence[Array], actual: Sequence[Array]) -> None:
    """Within 2e-5 of each output's largest finite value in FP32, 5e-3 in FP16, and otherwise equal."""
    for wanted, got in zip(expected, actual, strict=True):
        assert (wanted.shape, wanted.dtype) == (got.shape, got.dtype)
        tolerance = {"float16": 5e-3, "float32": 2e-5}.get(wanted.dtype.name, 0)
        sizes = np.abs(wanted.astype(float))
        scale = float(sizes.max(initial=0, where=np.isfinite(sizes)))
        np.testing.assert_allclose(got.astype(float), wanted, rtol=0, atol=tolerance * scale)
