"""`check` of a server's config: the command, the reports, and files as people save them."""

import json
import re
from pathlib import Path

import jsonschema
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

import onnxdoc
from onnxdoc import limits
from onnxdoc.diagnosis.discovery import all_rules
from onnxdoc.kit import ConfigRule
from support import ROOT, examples, parse, rule_ids

GRAY = "net (float[N,1,H,W] x) => (y) <float[4,1,1,1] w> { y = Conv(x, w) }"
KEYS = """[property]
onnx-file=model.onnx
model-engine-file=model.onnx_b2_gpu0_fp32.engine
network-type=100
output-tensor-meta=1
batch-size=2
infer-dims=1;8;8
model-color-format=2
"""
YAML = "property:\n" + "".join(f"  {line.replace('=', ': ')}\n" for line in KEYS.split()[1:])
PBTXT = 'backend: "tensorrt"\nmax_batch_size: 2\ninput {\n  name: "x"\n  dims: [1, 8, 8]\n}\n'
FORMS = {"config.txt": KEYS, "config.yml": YAML, "config.pbtxt": PBTXT}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(parse(GRAY), "model.onnx")


def saved(text, name="config.txt"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(text.encode() if isinstance(text, str) else text)
    return name


def serious(report):
    return [each for each in report.findings if each.severity != "note"]


@pytest.mark.parametrize(("name", "text"), FORMS.items())
@pytest.mark.parametrize(
    "change",
    [bytes, lambda t: t.replace(b"\n", b"\r\n"), lambda t: b"# caf\xe9\n\n" + t.rstrip()],
    ids=["plain", "crlf", "latin-1 comment"],
)
def test_a_config_that_fits_passes(name, text, change):
    report = onnxdoc.check(saved(change(text.encode()), name))
    assert (serious(report), report.evidence.static.status) == ([], "passed")
    assert (report.files, report.configs) == ([name, "model.onnx"], {name: "model.onnx"})


@pytest.mark.parametrize(("name", "text"), FORMS.items())
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_only_yaml_may_have_a_byte_order_mark(name, text, encoding):
    errors = onnxdoc.check(saved(text.encode(encoding), name)).errors
    assert ["byte-order mark" in each.help for each in errors] == [True] * (name != "config.yml")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("net-scale-factor=1/255", 1 / 255),
        ("net-scale-factor=0,5", 0.5),
        ("net-scale-factor=0.5 # half", 0.5),
        ("symmetric-padding=True", 1),
        ("infer-dims=1x8x8", [1, 8, 8]),
        ("batch-size: 2", "2"),
        ("batch-size=2.0", 2),
        ('onnx-file="model.onnx"', "model.onnx"),
        ("onnx-file=.\\model.onnx", "./model.onnx"),
        ("infer-dims=big", None),
    ],
)
def test_a_value_that_is_refused_gives_one_error_with_what_was_meant(line, expected):
    [error] = onnxdoc.check(saved(KEYS + line), served_model="model.onnx").errors
    assert (error.lines, error.values["expected"]) == ((9,), expected)
    assert error.values["key"] == re.split("[=:]", line)[0]


@pytest.mark.parametrize(
    ("line", "is_refused"),
    [
        ("  interval: 1\t# tab", False),
        ("  interval: 0x10", False),
        ("  interval: 08", True),
        ("  net-scale-factor: 1e-3", False),
        ("  output-blob-names: y:0;z:0", False),
        ("  offsets: 1/2", True),
        ("\t", True),
        ("\tinterval: 1", True),
        ("  interval:", True),
        ("  x: " + "[" * 3000, True),
    ],
    ids=lambda each: str(each)[:24],
)
def test_yaml_is_read_as_nvinfer_reads_it(line, is_refused):
    assert bool(onnxdoc.check(saved(f"{YAML}{line}\n", "a.yaml")).errors) == is_refused


def test_every_format_gives_the_file_the_line_the_key_and_the_value(cli):
    name = saved(KEYS.replace("format=2", "format=0"))
    shown = {
        form: cli("check", name, "--format", form)
        for form in ("text", "json", "sarif", "github", "html")
    }
    for status, stdout, _ in shown.values():
        assert (status, "model-color-format=2" in stdout) == (1, True)
    assert all("config.txt:8, model-color-format" in shown[form][1] for form in ("text", "html"))
    assert "::error file=config.txt,line=8," in shown["github"][1]
    location = json.loads(shown["sarif"][1])["runs"][0]["results"][0]["locations"][0]
    assert location["physicalLocation"]["region"] == {"startLine": 8}
    document = json.loads(shown["json"][1])
    jsonschema.validate(
        document, json.loads((ROOT / "onnxdoc/report/report.schema.json").read_text())
    )
    finding = document["findings"][0]
    assert (finding["file"], finding["lines"], finding["values"]["expected"]) == (name, [8], 2)


def test_the_rules_can_be_selected_and_ignored():
    name = saved(KEYS.replace("format=2", "format=0"))
    assert not onnxdoc.check(name, select="deepstream").ok
    assert onnxdoc.check(name, ignore="nvinfer-color-*").ok


def test_the_model_is_checked_at_the_config_s_size_and_precision(cli):
    frozen = "net (float[N,1,H,W] x) => (y) <int64[2] s = {0,16}> { z = Reshape(x, s)  y = Exp(z) }"
    onnx.save(parse(frozen), "model.onnx")
    name = saved(KEYS + "network-mode=2")
    found = {each.rule: each.file for each in onnxdoc.check(name).findings}
    assert (found["frozen-size"], found["fp16-conversion"]) == ("model.onnx", "model.onnx")
    assert onnxdoc.check(saved(KEYS + "infer-dims=1;4;4")).ok


def test_the_target_is_the_server_s_newest_unless_one_is_named():
    assert "deepstream-" in onnxdoc.check(saved(KEYS)).target.origin
    saved('target = "jetpack-5"', "onnxdoc.toml")
    assert onnxdoc.check("config.txt").target.name == "trt-8.5"
    assert len(onnxdoc.check("config.txt", target="all").verdicts) > 20


def test_a_config_with_no_model_is_not_called_proven(cli):
    name = saved(PBTXT, "served/config.pbtxt")
    assert "1 config not compared with a model" in cli("check", name)[1].splitlines()[0]
    assert cli("check", name, "--require", "static")[0] == 1
    assert cli("check", name, "--require", "static", "--model", "model.onnx")[0] == 0


def test_folders_are_searched_for_configs_only_when_asked():
    for name, text in {
        **FORMS,
        "labels.txt": "a\nb",
        "app.txt": "[primary-gie]\nconfig-file=config.txt",
    }.items():
        saved(text, name)
    assert onnxdoc.check(".").files == ["model.onnx"]
    assert sorted(onnxdoc.check(".", configs=True).files) == sorted([*FORMS, "model.onnx"])
    assert onnxdoc.check(["labels.txt", "app.txt"], configs=True).ok


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("a.txt", "car\nbus", "nor a config of nvinfer"),
        ("a.txt", "", "nor a config of nvinfer"),
        ("a.txt", "[primary-gie]\nmodel-engine-file=a\nconfig-file=pgie.txt", "check pgie.txt"),
        ("a.txt", "infer_config { }", "nvinferserver"),
        ("a.txt", "[property]\nenable=1\ntarget-unique-ids=1", "nor a config of nvinfer"),
        ("a.pbtxt", "#" * (limits.CONFIG_BYTES + 1), "too large"),
        ("a.txt", KEYS + "\n" * limits.CONFIG_SETTINGS, "too many"),
        (
            "a.yml",
            "property: &a {"
            + "a: 1, " * 99
            + "}\n"
            + "".join(f"class-attrs-{n}: *a\n" for n in range(99)),
            "too large",
        ),
    ],
    ids=range(8),
)
def test_what_is_no_config_is_refused(name, text, words, cli):
    status, _, stderr = cli("check", saved(text, name))
    assert (status, words in stderr) == (2, True)


def test_a_model_for_a_model_is_refused():
    with pytest.raises(onnxdoc.InputError, match="--model names"):
        onnxdoc.check("model.onnx", served_model="model.onnx")


def test_text_from_a_config_stays_text(cli):
    name = saved(KEYS + "\x1b[2J<script>=1\noutput-blob-names=\x1b[2J<script>\\n::error::x")
    assert "\x1b" not in cli("check", name)[1]
    assert "<script>" not in cli("check", name, "--format", "html")[1]
    assert "\n::error::x" not in cli("check", name, "--format", "github")[1]


def test_a_rule_of_another_package(monkeypatch):
    class EveryFrame(ConfigRule):
        id, server = "every-frame", "deepstream"

        def check_config(self, config, context):
            if config["interval"].value:
                yield self.config_error(config["interval"], "Frames are skipped.", expected=0)

    monkeypatch.setitem(all_rules(), EveryFrame.id, EveryFrame())
    [error] = onnxdoc.check(saved(YAML + "  interval: 4", "a.yml")).errors
    assert (error.rule, error.lines, error.help) == ("every-frame", (9,), "Set interval: 0")


WORDS = [
    "",
    "0",
    "1",
    "2",
    "3",
    "-1",
    "100",
    "9" * 12,
    "1;2",
    "0;0;0",
    "3;8;8;1",
    "1;-8;8",
    "nan",
    "a:b:c",
    "model.onnx",
    "/",
    "x" * 300,
]


@examples(50)
@given(st.data())
def test_no_value_of_any_key_crashes_a_rule(data):
    keys = st.sampled_from(sorted(onnxdoc.kit.Nvinfer.keys_of("property")))
    extra = data.draw(st.dictionaries(keys, st.sampled_from(WORDS), min_size=8, max_size=30))
    extra["network-type"] = data.draw(st.sampled_from("0123"))
    name, text, form = data.draw(
        st.sampled_from([("a.txt", KEYS, "{}={}\n"), ("a.yml", YAML, "  {}: {}\n")])
    )
    text += "".join(form.format(*each) for each in extra.items())
    found = onnxdoc.check(saved(text, name), served_model="model.onnx").findings
    assert "rule-crashed" not in rule_ids(found), found


@examples(50)
@given(st.data())
def test_no_shape_in_a_config_crashes_a_rule(data):
    sizes = st.lists(st.sampled_from([-2, -1, 0, 1, 4, 8, 2**40]), max_size=5)
    entry = st.builds(
        "{} {{ name: '{}' dims: {} {} }}".format,
        st.sampled_from(["input", "output"]),
        st.sampled_from(["x", "y", ""]),
        sizes,
        st.one_of(
            st.sampled_from(["", "is_shape_tensor: true", "data_type: 99"]),
            sizes.map("reshape {{ shape: {} }}".format),
        ),
    )
    top = [
        f"max_batch_size: {data.draw(st.sampled_from([-1, 0, 1, 8]))}",
        data.draw(st.sampled_from(["", "backend: 'onnxruntime'", "backend: 'tensorrt'"])),
    ]
    text = "\n".join([*top, *data.draw(st.lists(entry, max_size=3))])
    found = onnxdoc.check(saved(text, "config.pbtxt")).findings
    assert "rule-crashed" not in rule_ids(found), found


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("A.TXT", KEYS, None),
        ("pgie", KEYS, None),
        ("A.PBTXT", PBTXT.replace("\n", "\r"), None),
        ("A.YML", YAML, "lower case"),
        ("a.txt", KEYS.replace("\n", "\r"), "CRLF"),
        ("a.pbtxt", f"# note\n{PBTXT}".replace("\n", "\r"), "CRLF"),
        ("a.yml", YAML.replace("size: ", "size:\u00a0"), "no-break space"),
    ],
    ids=range(7),
)
def test_names_and_line_ends_count_as_they_do_for_the_server(name, text, words):
    errors = onnxdoc.check(saved(text, name), served_model="model.onnx").errors
    assert words in errors[0].help if words else not errors
