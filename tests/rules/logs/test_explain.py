"""What `explain` makes of logs. The tests write them, or have TensorRT-RTX write them."""

import io
import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import onnx
import pytest

import log_samples
import onnxdoc
from log_samples import trtexec
from onnxdoc.diagnosis.discovery import all_rules, log_knowledge
from onnxdoc.diagnosis.phrase import Phrase
from support import MODELS, needs_rtx, parse, rule_ids


def explain(text, **options):
    return onnxdoc.explain(io.StringIO(text), **options)


def said(finding):
    return f"{finding.message} {finding.help}"


def by_rule(result):
    return {each.rule: each for each in result.findings}


def test_a_failure_is_traced_to_the_tactic_that_was_skipped_for_its_node():
    result = explain(log_samples.UPSAMPLER)
    [cause] = result.errors
    assert (result.exit_code, cause.nodes) == (1, ("up_1",))
    assert "only candidate needed 48 MiB, and the workspace was 16 MiB" in cause.message
    assert "--workspace=64" in cause.help
    assert "Could not find any" in log_samples.UPSAMPLER.splitlines()[cause.lines[0] - 1]
    others = by_rule(result)
    assert others["convtranspose-uneven-padding"].nodes == ("up_1", "up_2")
    assert "transposed first" in others["channels-last-input"].message
    assert others["profile-missing"].severity == "warning"
    assert others["int64-narrowed"].values["role"] == "harmless"
    facts = result.facts
    assert (facts.version, facts.gpu, facts.workspace_mib) == ("8.0.0", "Orin", 16)
    assert (facts.command, facts.inputs["image"].shape) == (
        "trtexec --onnx=net.onnx --verbose",
        (-1, 64, 48, 3),
    )


SKIPPED = (
    "[W] [TRT] Skipping tactic 3 due to insufficient memory on requested size of 300000000 "
    "detected for tactic 0x4."
)
NO_MEMORY = (
    "[E] Error[1]: [resizingAllocator.cpp::allocate::62] Error Code 1: Cuda Runtime (out of memory)"
)


@pytest.mark.parametrize(
    ("before", "rule", "words"),
    [
        ([SKIPPED], "workspace-too-small", "--memPoolSize=workspace:512"),
        ([NO_MEMORY, SKIPPED], "out-of-memory", "smaller workspace"),
        (
            [
                "[W] [TRT] Tactic Device request: 9MB Available: 2MB. Device memory is "
                "insufficient to use tactic.",
                SKIPPED,
            ],
            "out-of-memory",
            "make it worse",
        ),
        ([], "no-implementation", "defect"),
        (
            [*log_samples.timing("other", 10**9), *log_samples.timing("{ForeignNode[a...b]}")],
            "no-implementation",
            "defect",
        ),
    ],
)
def test_no_implementation_means_what_the_lines_before_it_show(before, rule, words):
    text = trtexec(
        *before,
        log_samples.no_implementation("{ForeignNode[a...b]}"),
        version="8601",
        workspace="default",
    )
    [cause] = explain(text).errors
    assert cause.rule == rule
    assert words in said(cause)


@pytest.mark.parametrize(
    ("tool", "setting"),
    [
        ("$ tao-converter -k key -w 1048576 m.etlt", "-w 536870912"),
        ("Traceback (most recent call last):", "set_memory_pool_limit"),
        ("[I] Building engine with configuration:", "--pool-limit workspace:512M"),
        ("0:00:01 nvinfer gstnvinfer.cpp:638: NvDsInferContext[UID 1]: Info", "workspace-size=512"),
        (
            "[W:onnxruntime:Default, tensorrt_execution_provider.h:86 log] note",
            "trt_max_workspace_size",
        ),
    ],
)
def test_the_advice_suits_the_tool(tool, setting):
    [cause] = explain("\n".join([tool, SKIPPED, log_samples.no_implementation("Conv_3")])).errors
    assert setting in cause.help


@pytest.mark.parametrize(
    ("op", "version", "rule", "words"),
    [
        ("LayerNormalization", "8502", "unsupported-operator", "came with 8.6"),
        ("NonZero", "8201", "data-dependent-shape", "from 8.5"),
        ("EmbedLayerNormalization", "8601", "unsupported-operator", "onnxruntime"),
        ("EfficientNMS_TRT", "7203", "missing-plugin", "came with 8.0"),
        ("BatchedNMS_TRT", "110000", "missing-plugin", "removed in 11.0"),
        ("EfficientNMS_TRT", "100300", "plugin-not-registered", "init_libnvinfer_plugins"),
        ("TRTBatchedNMS", "100300", "third-party-plugin", "--staticPlugins"),
    ],
)
def test_plugin_not_found_is_told_apart_by_name_and_version(op, version, rule, words):
    [cause] = explain(trtexec(*log_samples.no_plugin(op), version=version)).errors
    assert cause.rule == rule
    assert words in said(cause)


SIGNATURES = [each for each in log_knowledge().signatures if each.phrases]


def test_a_signature_words_only_fields_that_it_is_given():
    for signature in SIGNATURES:
        given = {"gist", "node", "op", *re.findall(r"<(\w+)", " ".join(signature.phrases))}
        used = set(re.findall(r"\{(\w+)\}", signature.message + signature.help))
        assert used <= given, signature.id


@pytest.mark.parametrize("signature", SIGNATURES, ids=[each.id for each in SIGNATURES])
def test_each_phrase_is_recognised_and_worded(signature):
    assert set(signature.rules) <= all_rules().keys()
    for at, text in enumerate(signature.phrases):
        line = f"[E] [TRT] {Phrase(text).example()}"
        if signature.when and not signature.when(line):
            continue
        for passed in (False, True)[: 1 if at else 2]:
            result = explain(trtexec(line, passed=passed))
            assert result.exit_code == (not passed)
            for finding in result.findings:
                assert finding.rule != "unknown-error" or text.startswith(
                    ("In func", "Invalid Node")
                )
                assert finding.help, text
                assert not re.search(r"\{\w+\}|\[\[|\?[.,]", said(finding)), text
                is_elsewhere = finding.values.get("fault") not in (None, "model", "tensorrt")
                assert not (is_elsewhere and "onnxdoc reduce" in finding.help), text


def test_an_unknown_error_is_shown_with_its_context():
    text = trtexec(
        "[I] [TRT] just before",
        "[E] [TRT] the flux capacitor is empty",
    )
    [cause] = explain(text).errors
    assert (cause.rule, cause.lines) == ("unknown-error", (7,))
    assert "flux capacitor" in cause.message
    assert [line for _, line in cause.excerpt][1::2] == ["just before", "Engine creation failed"]


def test_repeats_are_grouped_and_errors_before_a_pass_are_no_failure():
    memory = "[E] [TRT] Tactic Device request: {}MB Available: 1MB. Device memory is insufficient to use tactic."
    scale = "[W] [TRT] Missing scale and zero-point for tensor t{}, expect fall back to non-int8 implementation"
    result = explain(
        trtexec(*map(memory.format, range(300)), *map(scale.format, [1, 2, 2]), passed=True)
    )
    assert result.ok
    assert "300 ERROR lines" in by_rule(result)["tactic-out-of-memory"].message
    assert "2 tensors" in by_rule(result)["missing-int8-scale"].message


def test_a_retry_that_passes_ends_well_and_another_model_does_not_hide_a_failure():
    retry = trtexec(passed=True, workspace="1024 MiB")
    assert explain(log_samples.UPSAMPLER + retry).ok
    assert not explain(log_samples.UPSAMPLER + retry.replace("net.onnx", "other.onnx")).ok
    assert not explain(retry + log_samples.UPSAMPLER).ok


def test_a_script_that_builds_after_a_failed_parse_is_told_so():
    lines = [
        "[TRT] [E] 4: [network.cpp::validate::2671] Error Code 4: Internal Error (Network must "
        "have at least one output)"
    ]
    lines += [
        "Traceback (most recent call last):",
        "AttributeError: 'NoneType' object has no attribute 'serialize'",
    ]
    assert rule_ids(explain("\n".join(lines)).errors) == ["no-output"]
    assert rule_ids(explain("\n".join([*log_samples.no_plugin("Mod"), *lines])).errors) == [
        "unsupported-operator"
    ]


def test_deepstream_looking_for_an_engine_is_no_failure():
    lines = [
        "ERROR: Deserialize engine failed because file path: /m/a.engine open error",
        "0:00:01 WARN nvinfer gstnvinfer.cpp:635: NvDsInferContext[UID 1]: deserialize engine "
        "from file :/m/a.engine failed",
        "0:04:00 INFO nvinfer gstnvinfer.cpp:638: serialize cuda engine to file: /m/a.engine successfully",
    ]
    result = explain("\n".join(lines))
    assert (result.evidence.build.status, result.facts.tool) == ("passed", "DeepStream")


def test_a_profile_that_the_model_ignores_points_to_the_flags():
    lines = [
        "$ ./tao-converter -k key -p in:0,1x64x32x1,2x64x32x1,4x64x32x1 -t int8 m.etlt",
        "[INFO] Detected input dimensions from the model: (1, 64, 32, 3)",
        "[INFO] [GpuLayer] pre/transpose",
        "[INFO] [GpuLayer] up/conv2d_transpose",
        "[INFO] Total Host Persistent Memory: 100",
        "---- 1 Engine Input(s) ----",
        "{in:0 [dtype=float32, shape=(1, 64, 32, 3)]}",
    ]
    found = by_rule(explain("\n".join(lines)))
    assert found["profile-mismatch"].values["flags"] == ["--input-channels 1", "--dynamic-batch"]
    assert found["redundant-transposes"].nodes == ("pre/transpose",)
    assert "float-bindings" in found


def test_the_ssd_assertion_gets_its_numbers_from_the_layer_shapes():
    shapes = "[p -> (1, 2, 400, 1)[FLOAT]], [loc -> (1, 400, 1, 1)[FLOAT]], [conf -> (1, 700, 1, 1)[FLOAT]],"
    [cause] = explain(
        f"[V] [TRT] head [NMS_TRT] inputs: {shapes}\n#assertion/src/nmsPlugin.cpp,249\n"
    ).errors
    assert "confidence" in cause.message
    assert "100 priors and 7 classes" in cause.message
    assert "[1, 2, 0]" in cause.help


def test_a_pool_size_with_a_unit_is_bytes_from_10_1():
    options = "--memPoolSize=workspace:4096MiB"
    assert "workspace-unit" in by_rule(
        explain(trtexec(version="100300", options=options, passed=True))
    )
    assert "workspace-unit" not in by_rule(
        explain(trtexec(version="8601", options=options, passed=True))
    )


def test_the_median_latency_is_the_hosts():
    summary = [
        f"[I] {name}: min = 1 ms, max = 9 ms, mean = 3 ms, median = {ms} ms, percentile(99%) = 8 ms"
        for name, ms in (("Latency", 2.5), ("H2D Latency", 0.1), ("GPU Compute Time", 2.25))
    ]
    facts = explain(trtexec(*summary, version="100300", passed=True)).facts
    assert (facts.latency_ms, facts.gpu_latency_ms) == (2.5, 2.25)


TIMES = {
    "conv1 + relu1": 6.0,
    "Reformatting CopyNode for Input Tensor 0 to conv1": 1.0,
    "/Transpose_2": 2.0,
    "/up/ConvTranspose": 1.0,
}
OLD_TABLE = [
    "Layer   Time (ms)   Avg. Time (ms)   Time %",
    *(f"{n}   {t:.2f}   0.01   9.9" for n, t in TIMES.items()),
    "Total 10.00 0.04 100.0",
]
NEW_TABLE = [
    "Time(ms)  Avg.(ms)  Median(ms)  Time(%)  Layer",
    *(f"{t:.2f} 0.01 0.01 9.9   {n}" for n, t in TIMES.items()),
    "10.00 0.04 0.04 100.0 Total",
]


@pytest.mark.parametrize(
    "text",
    [
        *(
            trtexec(
                "[I] === Profile (9 iterations ) ===", *(f"[I] {row}" for row in rows), passed=True
            )
            for rows in (OLD_TABLE, NEW_TABLE)
        ),
        json.dumps([{"count": 9}, *({"name": n, "timeMs": t} for n, t in TIMES.items())], indent=2),
        '[\n  { "count" : 9 }\n'
        + "".join(
            f', {{ "name" : "\\{n}", "timeMs" : {t}, "averageMs" : 1 }}\n' for n, t in TIMES.items()
        ),
    ],
)
def test_a_layer_profile_gives_the_share_of_reformats_and_transposes(text):
    values = by_rule(explain(text))["layer-profile"].values
    assert (values["reformat_share"], values["transpose_share"]) == (0.1, 0.2)


def test_a_kernel_listing_is_no_build():
    rows = [
        "1\tfprop\tstem\tconv2d\tN=8,C=3,K=64\tvolta_fp16_scudnn_fp16_128x64_relu",
        "2\tfprop\tb1\tconv2d\tN=8,C=64,K=64\tnchwToNhwcKernel",
        "3\tfprop\tb1\tconv2d\tN=8,C=64,K=64\tturing_fp16_s1688cudnn_fp16_256x64",
        "4\tbprop\tb1\tconv2d\tN=8,C=64,K=64\tnhwcToNchwKernel",
    ]
    result = explain("\n".join(rows))
    assert (result.kind, result.evidence.build.status, result.ok) == (
        "kernel listing",
        "not run",
        True,
    )
    assert by_rule(result)["layout-kernels"].values["by_layer"] == {"b1": 1}
    assert by_rule(result)["off-tensor-cores"].nodes == ("stem",)


ENGINE = b"ftrt" + bytes(20) + bytes([10, 3, 0, 26]) + bytes(50)


def test_an_engine_tells_its_version_behind_the_prefix_of_ultralytics():
    assert onnxdoc.explain(ENGINE).facts.version == "10.3.0.26"
    assert onnxdoc.explain(b"ptrt" + ENGINE[4:]).facts.version is None
    prefix = json.dumps({"version": "8.3.1", "task": "detect"}).encode()
    result = onnxdoc.explain(len(prefix).to_bytes(4, "little") + prefix + ENGINE)
    assert result.facts.version == "10.3.0.26"
    assert result.findings[0].values["prefix_bytes"] == len(prefix) + 4


@needs_rtx
def test_a_real_engine_tells_its_version(tmp_path):
    built = onnxdoc.build(parse("g (float[2] x) => (y) { y = Relu(x) }"), engine=tmp_path / "e")
    assert (
        f"RTX {onnxdoc.explain(tmp_path / 'e').facts.version} built" in built.evidence.build.detail
    )


def test_a_model_ties_the_cause_to_a_rule_and_gives_a_command_that_works(tmp_path, cli):
    model = parse("g (float[N,4] x) => (y) <float[4] s> { [layer_9] y = LayerNormalization(x, s) }")
    onnx.save(model, path := tmp_path / "my model.onnx")
    text = trtexec(
        *log_samples.no_plugin("LayerNormalization"),
        version="8502",
        options="--minShapes=x:1x4 --optShapes=x:2x4 --maxShapes=x:8x4",
    )
    result = explain(text, model=path)
    [cause] = result.errors
    assert (cause.nodes, cause.fix.kind) == (("layer_9",), "exact")
    assert "--target trt-8.5 --min-shapes x:1x4" in result.fix_command
    assert cli(*shlex.split(result.fix_command)[1:], "--no-build")[0] == 0


def test_an_unknown_message_gets_the_rule_at_its_node_and_later_blockers_are_listed():
    model = parse(
        "g (float[1,1,4,4] x) => (y) { [layer_9] p = LpPool<kernel_shape=[2,2], p=3>(x)  y = Det(p) }"
    )
    result = explain(
        trtexec(*log_samples.parse_failure("LpPool", "p < 3"), version="100300"), model=model
    )
    assert [each.values.get("rules", each.rule) for each in result.errors] == [
        ["lp-pool-order"],
        "unsupported-operator",
    ]


@needs_rtx
@pytest.mark.parametrize(
    ("body", "options", "rule"),
    [
        ("(float[3,3] x) => (y) { y = Det(x) }", [], "unsupported-operator"),
        ("(float[3] x) => (float[3] y) { y = house.Twice(x) }", [], "third-party-plugin"),
        ("(float[5000] x) => (y, i) <int64[1] k = {4000}> { y, i = TopK(x, k) }", [], "topk-limit"),
        ("(int32[2] a, int64[2] b) => (int64[2] y) { y = Add(a, b) }", [], "mixed-integer-types"),
        (
            "(float[1,6,4,4] x) => (float[1,2,2,2] y) <float[2,4,3,3] w> { y = Conv(x, w) }",
            [],
            "channel-mismatch",
        ),
        (
            "(float[1,192,180,320] x) => (y) <float[192,128,3,3] w> { y = ConvTranspose<strides=[2,2]>(x, w) }",
            ["--pool-limit", "workspace:16M"],
            "workspace-too-small",
        ),
        ("(float[3] x) => (y) { y = Relu(x) }", [], None),
    ],
)
def test_live_logs_of_polygraphy(tmp_path, body, options, rule):
    onnx.save(parse(f"g {body}"), tmp_path / "m.onnx")
    tool = [
        Path(sys.executable).with_name("polygraphy"),
        "convert",
        "m.onnx",
        "-o",
        "m.engine",
    ]
    done = subprocess.run(
        [*tool, *options], cwd=tmp_path, env=os.environ | {"POLYGRAPHY_USE_TENSORRT_RTX": "1"},
        stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
    )  # fmt: skip
    result = onnxdoc.explain(done.stdout)
    assert rule_ids(result.errors) == [rule] * bool(rule), done.stdout.decode()
    assert result.evidence.build.status == ("failed" if rule else "passed")


@needs_rtx
def test_build_explains_its_own_failure_in_the_same_words():
    model = parse("g (float[5000] x) => (y, i) <int64[1] k = {4000}> { y, i = TopK(x, k) }")
    [failure] = onnxdoc.build(model, target="rtx", ignore="topk-limit").errors
    assert explain("K exceeds the maximum value allowed (3840).").errors[0].help in failure.help


def test_the_command_reads_standard_input_and_keeps_text_as_text(cli, monkeypatch):
    hostile = trtexec(log_samples.no_implementation("a\x07\x1b]0;title\x07 [bold]"))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(hostile.encode())))
    status, out, _ = cli("explain", "-")
    assert (status, out.startswith("FAILED"), "\x1b" in out or "\x07" in out) == (1, True, False)


def test_the_json_report_has_lines_and_facts(cli, tmp_path):
    (tmp_path / "log").write_text(log_samples.UPSAMPLER)
    report = json.loads(cli("explain", tmp_path / "log", "--format", "json")[1])
    assert report["facts"]["workspace_mib"] == 16
    assert report["findings"][0]["lines"][0] == report["findings"][0]["excerpt"][0]["line"]


@pytest.mark.parametrize(
    ("contents", "complaint"),
    [
        (b"", "is empty"),
        (bytes(range(256)) * 9, "binary"),
        ((MODELS / "demo.onnx").read_bytes(), "ONNX model"),
        (b"Dear diary,\nnothing failed today.\n", "no output of TensorRT"),
        (b"AttributeError: 'Soup' object has no attribute 'spoon'\n", "no output of TensorRT"),
        (b"\x1f\x8b broken", "cannot be read"),
    ],
    ids=range(6),
)
def test_what_is_no_log_gets_a_clear_message(contents, complaint):
    with pytest.raises(onnxdoc.InputError, match=complaint):
        onnxdoc.explain(contents)
