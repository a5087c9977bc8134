"""A plugin library of the user's own, compiled here and really loaded."""

import shutil
import subprocess
import sys

import onnx
import pytest

import onnxdoc
from support import FIXTURES, HAS_RTX, MODELS, fix, ops, parse, rule_ids

MODEL = "g (float[2,3] x) => (float[2,3] y) { r = Relu(x)  y = house.Twice(r) }"
# TensorRT's headers are not at hand, so the library registers a plugin that is written in Python.
LIBRARY = """
int PyGILState_Ensure(void); void PyGILState_Release(int); int PyRun_SimpleString(const char *);
__attribute__((constructor)) static void start(void) {
    int state = PyGILState_Ensure();
    PyRun_SimpleString("import sys; sys.path.append('%s'); import house_plugin");
    PyGILState_Release(state);
}"""


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    if not (HAS_RTX and shutil.which("cc") and sys.platform == "linux"):
        pytest.skip("it needs TensorRT-RTX and a C compiler")
    path = tmp_path_factory.mktemp("plugin") / "libhouse.so"
    source = LIBRARY % (FIXTURES)
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-xc", "-", "-o", path], input=source.encode(), check=True
    )
    return path


def test_a_library_is_loaded_for_the_check_and_the_build(library):
    assert "Plugin not found" in onnxdoc.build(parse(MODEL), target="rtx").errors[-1].message
    result = onnxdoc.build(parse(MODEL), target="rtx", plugin_lib=library)
    assert result.evidence.static.status == "passed"
    assert "Could not create the plugin" in result.errors[0].message
    assert f"--staticPlugins={library}" in result.build_command


def test_another_version_in_the_library_is_pointed_out(library):
    model = parse(MODEL.replace("Twice", 'Twice<plugin_version="2">'))
    [error] = onnxdoc.check(model, target="rtx", plugin_lib=library).errors
    assert "the library has '1'" in error.message


def test_a_promise_turns_the_error_into_a_note(cli, tmp_path):
    onnx.save(parse(MODEL), path := tmp_path / "m.onnx")
    assert cli("check", path, "--target", "trt-8.6")[0] == 1
    status, out, _ = cli("check", path, "--target", "trt-8.6", "--assume-plugin", "Twice")
    assert status == 0
    assert "assumed to be there" in out


def test_a_promised_stock_plugin_is_not_replaced():
    result = fix(MODELS / "nhwc_detector.onnx", assume_plugin="EfficientNMS_TRT")
    assert result.ok
    assert "EfficientNMS_TRT" in ops(result.model)


@pytest.mark.skipif(not HAS_RTX, reason="TensorRT-RTX is not installed")
@pytest.mark.parametrize(
    ("contents", "complaint"), [(None, "does not exist"), (b"text", "cannot be loaded")]
)
def test_a_bad_library_is_refused(tmp_path, contents, complaint):
    if contents:
        (tmp_path / "lib.so").write_bytes(contents)
    with pytest.raises(onnxdoc.InputError, match=complaint):
        onnxdoc.check(parse(MODEL), target="rtx", plugin_lib=tmp_path / "lib.so")


def test_a_path_in_the_model_is_not_loaded(library):
    model = parse(MODEL.replace("Twice", f'Twice<plugin_lib="{library}">'))
    model.metadata_props.add(key="plugin_lib", value=str(library))
    assert rule_ids(onnxdoc.check(model, target="rtx").errors) == ["third-party-plugin"]
