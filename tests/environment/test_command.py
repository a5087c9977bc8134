"""The command in real virtual environments, with small libraries that the real loader loads."""

import json
import os
import shutil
import subprocess
import sys
import time
import venv
from dataclasses import replace
from pathlib import Path

import click
import jsonschema
import pytest

import onnxdoc
from onnxdoc.environment.host import this_host
from onnxdoc.environment.probing import run_probes

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's loader")

PACKAGE = Path(onnxdoc.__file__).parent
SCHEMA = json.loads((PACKAGE / "report" / "report.schema.json").read_text())
BINDINGS = "import ctypes\nctypes.CDLL('libnvinfer.so.10')\n__version__ = '10.3.0'\n"
DRIVER = """
#include <string.h>
int cuInit(int flags) { return STATUS; }
int cuDriverGetVersion(int *version) { *version = 12040; return 0; }
int cuDeviceGetCount(int *count) { *count = 1; return 0; }
int cuDeviceGet(int *device, int ordinal) { *device = ordinal; return 0; }
int cuDeviceGetName(char *name, int size, int device) { strcpy(name, "GTX 1080"); return 0; }
int cuDeviceTotalMem_v2(size_t *bytes, int device) { *bytes = 8ul << 30; return 0; }
int cuDeviceGetAttribute(int *value, int key, int device) { *value = key == 75 ? 6 : 1; return 0; }
"""


class Environment:
    """Has onnxdoc and click, and empty modules in the place of the heavy ones."""

    def __init__(self, folder):
        self.folder, self.python = folder, folder / "venv/bin/python"
        venv.create(folder / "venv", symlinks=True)
        [self.site] = folder.glob("venv/lib/*/site-packages")
        for package in (PACKAGE, Path(click.__file__).parent):
            (self.site / package.name).symlink_to(package)
        for name in ("numpy", "onnx", "onnxruntime"):
            self.module(name, "__version__ = '1.0'\nget_available_providers = list\n")

    def module(self, name, source):
        (self.site / name).mkdir(exist_ok=True)
        (self.site / name / "__init__.py").write_text(source)

    def library(self, path, source):
        if not shutil.which("cc"):
            pytest.skip("no C compiler")
        (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        command = ["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", self.folder / path]
        subprocess.run(command, input=source, text=True, check=True)
        return str((self.folder / path).parent)

    def tensorrt(self, folder, number):
        source = f"int getInferLibVersion(void) {{ return {number}; }}"
        return self.library(f"{folder}/libnvinfer.so.10", source)

    def run(self, *arguments, **environ):
        command = [self.python, "-m", "onnxdoc", "env", *arguments]
        done = subprocess.run(command, env=environ, cwd=self.folder, capture_output=True, text=True)
        assert done.stderr == ""
        return done

    def report(self, **environ):
        done = self.run("--format", "json", **environ)
        report = json.loads(done.stdout)
        jsonschema.validate(report, SCHEMA)
        has_error = any(each["severity"] == "error" for each in report["findings"])
        assert done.returncode == report["exit_code"] == has_error != report["ok"]
        return report


@pytest.fixture
def environment(tmp_path):
    return Environment(tmp_path)


def said(report, rule):
    return [f"{f['message']} {f['help']}" for f in report["findings"] if f["rule"] == rule]


def test_the_function_finds_the_installed_tensorrt_rtx():
    tensorrt_rtx = pytest.importorskip("tensorrt_rtx")
    result = onnxdoc.env()
    [loaded] = [
        each
        for each in result.components
        if (each.name, each.detail) == ("TensorRT-RTX", "loaded by the bindings")
    ]
    assert tensorrt_rtx.__version__.startswith(loaded.version + ".")
    assert not {"load-fails", "bindings-mismatch"} & {each.rule for each in result.findings}


def test_it_works_when_its_own_dependencies_fail_crash_or_exit(environment):
    environment.module("numpy", "raise ImportError('numpy.core.multiarray failed to import')")
    environment.module(
        "onnx", "import ctypes; print('last words', flush=True); ctypes.string_at(0)"
    )
    environment.module("onnxruntime", "raise SystemExit(3)")
    environment.module("tensorrt", "import os; os._exit(0)")
    tensorrt, numpy, onnx, onnxruntime = said(environment.report(), "load-fails")
    assert "ended with status 0" in tensorrt and "another major version of NumPy" in numpy
    assert "crashed (Segmentation fault): last words" in onnx and "SystemExit" in onnxruntime


def test_an_onnxruntime_whose_twin_was_uninstalled(environment):
    (environment.site / "onnxruntime/__init__.py").unlink()
    (environment.site / "onnxruntime_gpu-1.23.2.dist-info").mkdir()
    [message] = said(environment.report(), "load-fails")
    assert "--force-reinstall onnxruntime-gpu" in message


def test_a_library_that_is_missing_then_of_another_version_then_right(environment):
    environment.module("tensorrt", BINDINGS)
    right = environment.tensorrt("TensorRT-10.3.0.26/lib", 100300)
    other = environment.tensorrt("other", 101300)
    [message] = said(environment.report(HOME=str(environment.folder)), "missing-library")
    assert f"Add {right}, which has it, to LD_LIBRARY_PATH" in message

    report = environment.report(LD_LIBRARY_PATH=f"{other}:{right}")
    assert (
        "10.3.0, and the library that they get is 10.13.0" in said(report, "bindings-mismatch")[0]
    )
    assert said(report, "two-tensorrts")

    report = environment.report(LD_LIBRARY_PATH=right)
    rules = {each["rule"] for each in report["findings"]}
    assert not rules & {"missing-library", "bindings-mismatch", "two-tensorrts", "load-fails"}


def test_a_library_that_is_not_one(environment):
    (environment.folder / "libnvinfer.so.10").write_text("<html>" * 100)
    [message] = said(environment.report(LD_LIBRARY_PATH=str(environment.folder)), "load-fails")
    assert "The file is damaged" in message


def test_the_driver_is_asked_for_its_gpus(environment):
    environment.module("tensorrt", BINDINGS)
    environment.tensorrt("lib", 100300)
    folder = environment.library("lib/libcuda.so.1", DRIVER.replace("STATUS", "0"))
    report = environment.report(LD_LIBRARY_PATH=folder)
    details = {each["name"]: each["detail"] for each in report["components"]}
    assert details["GPU"] == "GTX 1080, compute capability 6.1, 8.0 GiB"
    assert details["driver"] == "for CUDA up to 12.4"
    assert "older than 10.0" in said(report, "unsupported-gpu")[0]


@pytest.mark.parametrize(
    ("status", "rule"),
    [(34, "stub-driver"), (100, "gpu-hidden"), (804, "driver-mismatch"), (802, "cuda-fails")],
)
def test_a_driver_that_does_not_start(environment, status, rule):
    folder = environment.library("lib/libcuda.so.1", DRIVER.replace("STATUS", str(status)))
    assert said(environment.report(LD_LIBRARY_PATH=folder, CUDA_VISIBLE_DEVICES=""), rule)


def test_trtexec_gives_its_version_or_what_it_lacks(environment):
    scripts = {
        "new": "echo '&&&& RUNNING TensorRT.trtexec [TensorRT v101300] [b35] # trtexec --help'",
        "old": "echo 'trtexec: error while loading shared libraries: libnvinfer.so.7: cannot "
        "open shared object file' >&2; exit 127",
    }
    for name, script in scripts.items():
        (environment.folder / name).mkdir()
        (environment.folder / name / "trtexec").write_text(f"#!/bin/sh\n{script}\n")
        (environment.folder / name / "trtexec").chmod(0o755)
    path = ":".join(str(environment.folder / name) for name in scripts)
    report = environment.report(PATH=path, LD_LIBRARY_PATH=environment.tensorrt("lib", 100300))
    assert "10.13.0 in" in said(report, "two-tensorrts")[0]
    assert "libnvinfer.so.7 is not found" in said(report, "missing-library")[0]


def test_a_script_in_the_working_folder_is_named_and_not_run(environment):
    (environment.folder / "tensorrt.py").write_text("open('ran', 'w')")
    assert said(environment.report(), "shadowed-module")
    assert not (environment.folder / "ran").exists()


def test_names_from_disk_stay_text(environment):
    name = os.fsdecode(b"[red]\x1b[2J\n\xff")
    environment.module("onnx", "raise ImportError('\\x1b]0;title\\x07')")
    text = environment.run(LD_LIBRARY_PATH=environment.tensorrt(name, 100300)).stdout
    assert r"[red]\x1b[2J\n\udcff" in text and r"\x1b]0;title" in text and "\x1b" not in text
    assert text.splitlines()[-1].startswith("FAILED")


def test_an_import_that_hangs_is_stopped_with_its_children(tmp_path):
    beat = tmp_path / "beat"
    source = f"import os, time\nos.fork()\nwhile True: open({str(beat)!r}, 'w'); time.sleep(0.01)\n"
    (tmp_path / "stuck.py").write_text(source)
    host = this_host()
    host = replace(host, python_path=(tmp_path, *host.python_path), timeout=1)
    [outcome] = run_probes(host, [("module", "stuck")]).values()
    assert outcome.error == "it did not finish in 1 s"
    beat.unlink(missing_ok=True)
    time.sleep(0.2)
    assert not beat.exists()


def test_wrong_usage(cli):
    status, _, errors = cli("env", "--format", "sarif")
    assert status == 2 and "'text', 'json'" in errors
