"""Machines laid out as directory trees. Nothing in them is run, so the driver's answer is given."""

import os
import random
from dataclasses import replace

import pytest

from onnxdoc.environment.components import components
from onnxdoc.environment.host import Host
from onnxdoc.environment.inspection import judge
from onnxdoc.environment.inventory import survey
from onnxdoc.environment.probing import Gpu, Outcome
from onnxdoc.environment.releases import differ, jetpack_of, unpacked

pytestmark = pytest.mark.skipif(os.name == "nt", reason="the trees have links and pipes")

SITE = "venv/lib/python3.10/site-packages"
LIB = "usr/lib/x86_64-linux-gnu"
CUDA_ON_WINDOWS = "Program Files/NVIDIA GPU Computing Toolkit/CUDA/v12.4/bin"
NO_DRIVER = Outcome("OSError: libcuda.so.1: cannot open shared object file")
CARD = {"sys/bus/pci/devices/1/vendor": "0x10de\n", "sys/bus/pci/devices/1/class": "0x030000\n"}
ORIN = {
    "etc/nv_tegra_release": "# R36 (release), REVISION: 4.3, GCID: 1, BOARD: generic\n",
    "proc/device-tree/model": "NVIDIA Jetson Orin Nano Developer Kit\0",
}


def driver(*capabilities, cuda=(12, 4)):
    gpus = [Gpu(f"GPU {each}", each, 2**33) for each in capabilities or [(8, 6)]]
    return Outcome(file="/libcuda.so.1", cuda=cuda, status=0, gpus=gpus)


def tensorrt(folder, version):
    files = {}
    for stem in ("nvinfer", "nvonnxparser", "nvinfer_builder_resource"):
        files[f"{folder}/lib{stem}.so.{version}"] = "ELF"
        files[f"{folder}/lib{stem}.so.{version.split('.')[0]}"] = f"->lib{stem}.so.{version}"
    return files


def wheel(name, version, files=(), site=SITE):
    record = f"{site}/{name.replace('-', '_')}-{version}.dist-info/RECORD"
    listed = {f"{site}/{file}": text for file, text in dict(files).items()}
    return listed | {record: "".join(f"{file},,\n" for file in files)}


def pip_tensorrt(version, cuda=12):
    stems = ("nvinfer", "nvonnxparser", "nvinfer_builder_resource_sm86")
    libraries = {f"tensorrt_libs/lib{stem}.so.{version.split('.')[0]}": "ELF" for stem in stems}
    source = {"tensorrt_bindings/__init__.py": f'__version__ = "{version}"\n'}
    return (
        wheel(f"tensorrt-cu{cuda}", version, {"tensorrt/__init__.py": ""})
        | wheel(f"tensorrt-cu{cuda}-bindings", version, source)
        | wheel(f"tensorrt-cu{cuda}-libs", version, libraries)
    )


def debian(**versions):
    stanzas = [
        f"Package: {name.replace('_', '-')}\nStatus: install ok installed\nVersion: {version}\n"
        for name, version in versions.items()
    ]
    return {"var/lib/dpkg/status": "\n".join(stanzas)}


@pytest.fixture
def machine(tmp_path_factory):
    def make(files, answer=None, system="Linux", outcomes=(), **environ):
        root = tmp_path_factory.mktemp("root")
        for name, text in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            if text.startswith("->"):
                (root / name).symlink_to(text[2:])
            elif text == "|":
                os.mkfifo(root / name)
            else:
                (root / name).write_text(text)
        environ = {name: value.replace("@", f"{root}/") for name, value in environ.items()}
        host = Host(system, root, environ, "python", (root / SITE,), root / "work")
        answers = {("driver",): answer or driver(), **dict(outcomes)}
        return replace(survey(host), outcomes=answers)

    return make


def verdicts(found):
    return {each.rule: str(each.severity) for each in judge(found)}


def finding(found, rule):
    return next(each for each in judge(found) if each.rule == rule)


def rows(found, name):
    return [(each.version, each.source) for each in components(found) if each.name == name]


def test_a_sound_pip_install_has_no_finding(machine):
    found = machine(pip_tensorrt("10.13.0.35"))
    assert verdicts(found) == {}
    assert rows(found, "TensorRT") == [("10.13.0", "pip: tensorrt-cu12-libs")]


def test_a_debian_install_is_listed_once_with_its_package(machine):
    files = tensorrt(LIB, "10.3.0") | debian(libnvinfer10="10.3.0.26-1+cuda12.5")
    files |= {
        "lib": "->usr/lib",
        f"{LIB}/libnvinfer.so": "->libnvinfer.so.10",
        "etc/ld.so.conf.d/x.conf": "# Multiarch\r\n/lib/x86_64-linux-gnu\r\n",
        "var/lib/dpkg/info/libnvinfer10:amd64.list": f"/{LIB}/libnvinfer.so.10.3.0\n",
    }
    found = machine(files)
    assert rows(found, "TensorRT") == [("10.3.0", "apt: libnvinfer10, ld.so.conf")]
    assert verdicts(found) == {"no-bindings": "warning"}
    assert "python3-libnvinfer" in finding(found, "no-bindings").help
    assert verdicts(machine(files, driver(cuda=(11, 8))))["driver-too-old"] == "error"


def test_two_tensorrts_count_only_when_both_can_be_found(machine):
    files = pip_tensorrt("10.13.0.35") | tensorrt("opt/TensorRT-8.6.1.6/lib", "8.6.1")
    unused = machine(files)
    assert verdicts(unused) == {}
    assert ("8.6.1", "not on the search path") in rows(unused, "TensorRT")
    found = machine(files, LD_LIBRARY_PATH="@opt/TensorRT-8.6.1.6/lib")
    assert verdicts(found) == {"two-tensorrts": "warning"}
    same = machine(pip_tensorrt("10.13.0.35") | tensorrt(LIB, "10.13.0"))
    assert verdicts(same) == {}


def test_wheels_of_two_releases(machine):
    files = pip_tensorrt("10.13.0.35")
    files[f"{SITE}/tensorrt_bindings/__init__.py"] = '__version__ = "10.3.0"\n'
    assert verdicts(machine(files)) == {"bindings-mismatch": "error"}


def test_debian_packages_of_two_releases(machine):
    files = debian(libnvinfer10="10.3.0.26-1+cuda12.5", libnvonnxparsers10="10.13.0.35-1+cuda12.9")
    assert "packages-mismatch" in verdicts(machine(files))
    removed = {
        name: text.replace("ok installed", "ok config-files") for name, text in files.items()
    }
    assert "packages-mismatch" not in verdicts(machine(removed))


@pytest.mark.parametrize(
    ("cuda", "expected"), [((12, 9), True), ((13, 0), False), ((14, 0), False)]
)
def test_the_driver_must_have_the_major_version_of_cuda(machine, cuda, expected):
    found = machine(pip_tensorrt("10.14.1.48", cuda=13), driver(cuda=cuda))
    assert verdicts(found) == ({"driver-too-old": "error"} if expected else {})
    assert not expected or "580" in finding(found, "driver-too-old").help


def test_wheels_for_two_cudas(machine):
    files = pip_tensorrt("10.14.1.48") | pip_tensorrt("10.14.1.48", cuda=13)
    assert set(verdicts(machine(files, driver(cuda=(13, 0))))) == {"wheels-overlap", "mixed-cuda"}
    files = pip_tensorrt("10.14.1.48", cuda=13) | wheel("torch", "2.8.0+cu128")
    assert verdicts(machine(files, driver(cuda=(13, 0)))) == {"mixed-cuda": "warning"}


@pytest.mark.parametrize(
    ("version", "capabilities", "severity"),
    [
        ("8.6.1", [(6, 1)], None),
        ("10.0.1", [(6, 1)], "error"),
        ("10.4.0", [(7, 0)], None),
        ("10.5.0", [(7, 0)], "error"),
        ("10.5.0", [(7, 0), (7, 5)], "warning"),
        ("8.4.3", [(8, 9)], "error"),
        ("10.7.0", [(12, 0)], "error"),
        ("10.8.0", [(12, 0)], None),
    ],
)
def test_a_gpu_must_be_in_the_releases_range(machine, version, capabilities, severity):
    found = machine(pip_tensorrt(version), driver(*capabilities))
    assert verdicts(found).get("unsupported-gpu") == severity


@pytest.mark.parametrize(
    ("gpu", "severity"), [((8, 9), None), ((9, 0), "warning"), ((6, 1), "error")]
)
def test_tensorrt_rtx_is_for_rtx_cards(machine, gpu, severity):
    files = {f"{SITE}/tensorrt_rtx/__init__.py": '__version__ = "1.4.0"\n'}
    assert verdicts(machine(files, driver(gpu))).get("unsupported-gpu") == severity


@pytest.mark.parametrize(
    ("files", "rule", "severity", "words"),
    [
        ({}, "no-gpu", "note", "use a machine"),
        (CARD, "no-gpu", "warning", "has an NVIDIA GPU"),
        (CARD | {"sys/module/nouveau/x": ""}, "no-gpu", "warning", "nouveau"),
        ({"proc/version": "5.15-microsoft-standard-WSL2"}, "no-gpu", "note", "on Windows"),
        (pip_tensorrt("10.3.0"), "no-gpu", "error", "use a machine"),
        ({".dockerenv": ""}, "container-without-gpu", "note", "--gpus all"),
        ({".dockerenv": ""} | ORIN, "container-without-gpu", "warning", "--runtime nvidia"),
        ({".dockerenv": "", "dev/nvidiactl": ""}, "no-gpu", "note", "DRIVER_CAPABILITIES"),
    ],
)
def test_a_missing_driver_gets_the_step_for_this_machine(machine, files, rule, severity, words):
    made = finding(machine(files, NO_DRIVER), rule)
    assert (made.severity, words in made.help) == (severity, True)


def test_a_driver_upgraded_without_a_reboot(machine):
    module = "NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  550.54.15  Release Build\n"
    found = machine({f"{LIB}/libcuda.so.570.86.10": "ELF", "proc/driver/nvidia/version": module})
    answer = Outcome(file=str(found.libraries[0].path), status=803)
    made = finding(replace(found, outcomes={("driver",): answer}), "driver-mismatch")
    assert "570.86.10 and 550.54.15" in made.message and "Reboot" in made.help
    # As cuda-compat does, where it works.
    answer = replace(driver(), file=answer.file)
    assert "driver-mismatch" not in verdicts(replace(found, outcomes={("driver",): answer}))


def test_a_jetson(machine):
    files = ORIN | tensorrt("usr/lib/aarch64-linux-gnu", "10.3.0")
    files["usr/lib/python3.10/dist-packages/tensorrt/__init__.py"] = '__version__ = "10.3.0"\n'
    found = machine(files, driver((8, 7)))
    assert rows(found, "JetPack") == [("6.2", "/etc/nv_tegra_release")]
    assert verdicts(found) == {"no-bindings": "warning"}
    assert "python3.10 -m venv --system-site-packages" in finding(found, "no-bindings").help
    assert verdicts(machine(files | pip_tensorrt("10.3.0"))) == {"wheel-on-jetson": "error"}
    other = ORIN | tensorrt("usr/lib/aarch64-linux-gnu", "8.6.2")
    assert "jetpack-mismatch" in verdicts(machine(other))


def test_a_jetpack_that_is_not_in_the_table_is_not_guessed(machine):
    assert (jetpack_of("39.9.0"), jetpack_of("50.1.0")) == ("7.x", None)
    files = debian(nvidia_l4t_core="39.9.0-2026", nvidia_jetpack="7.2.2+b1")
    assert rows(machine(files), "JetPack") == [("7.2.2", "apt: nvidia-jetpack")]


def test_windows(machine):
    zipped = "TensorRT-10.8.0.43/lib"
    names = ("nvinfer_10", "nvonnxparser_10", "nvinfer_builder_resource_10")
    files = {f"{zipped}/{name}.dll": "MZ" for name in names}
    files |= {f"{CUDA_ON_WINDOWS}/{name}.dll": "MZ" for name in ("cudart64_12", "cudnn64_9")}
    files |= wheel("tensorrt", "10.8.0.43", {"tensorrt/__init__.py": '__version__ = "10.8.0.43"'})
    found = machine(files, system="Windows", PATH=f'"@{zipped}";;@{CUDA_ON_WINDOWS};')
    assert verdicts(found) == {}
    assert rows(found, "TensorRT") == [("10.8.0", "PATH")]
    assert rows(found, "CUDA runtime") + rows(found, "cuDNN") == [("12.4", "PATH"), ("9", "PATH")]

    failure = Outcome("FileNotFoundError: Could not find: nvinfer_10.dll. Is it on your PATH?")
    found = machine(files, system="Windows", outcomes={("module", "tensorrt"): failure})
    assert finding(found, "missing-library").help.endswith(f"{zipped}, which has it, to PATH.")


def test_a_dll_copied_into_cudas_folder(machine):
    files = {f"{CUDA_ON_WINDOWS}/nvinfer_10.dll": "MZ"}
    found = machine(files, system="Windows", PATH=f"@{CUDA_ON_WINDOWS}")
    assert rows(found, "TensorRT") == [("10", "PATH")]
    assert "nvinfer_builder_resource" in finding(found, "incomplete-tensorrt").message


@pytest.mark.parametrize(
    ("name", "text", "severity"),
    [
        ("libnvinfer.so.8", "->libnvinfer.so.8.6.1", "error"),
        ("libnvinfer.so.8", "->libnvinfer.so.8", "error"),
        ("libnvinfer.so.8", "", "error"),
        ("libnvinfer.so", "->gone", "warning"),
        ("libcuda.so.450.51.06", "", None),
    ],
)
def test_dangling_links_and_empty_files(machine, name, text, severity):
    assert verdicts(machine({f"{LIB}/{name}": text})).get("broken-library") == severity


def test_a_mistyped_search_path(machine):
    found = machine({}, LD_LIBRARY_PATH="~/TensorRT-10.3.0.26/lib:/usr/local/nvidia/lib")
    [made] = [each for each in judge(found) if each.rule == "missing-folder"]
    assert "~/TensorRT" in made.message


def test_a_script_named_tensorrt(machine):
    assert "shadowed-module" in verdicts(machine({"work/tensorrt.py": ""}))


def test_onnxruntimes_provider_names_what_it_needs(machine):
    needs = "\0libnvinfer.so.10\0libcudart.so.12\0libcudnn.so.9\0libc.so.6\0"
    provider = {"onnxruntime/capi/libonnxruntime_providers_tensorrt.so": needs}
    files = wheel("onnxruntime-gpu", "1.23.2", provider) | pip_tensorrt("11.0.0")
    files |= {f"{LIB}/libcudart.so.12": "ELF"}
    files |= wheel("nvidia-cudnn-cu12", "9.1.0", {"nvidia/cudnn/lib/libcudnn.so.9": "ELF"})
    lacking, in_wheel = judge(machine(files))
    assert lacking.values == {"missing": ["libnvinfer.so.10"]}
    assert in_wheel.severity == "note" and "libcudnn.so.9" in in_wheel.message


def test_both_onnxruntimes(machine):
    files = wheel("onnxruntime", "1.23.2") | wheel("onnxruntime-gpu", "1.23.2")
    for provider, severity in (("CPU", "error"), ("CUDA", "warning")):
        outcome = {("module", "onnxruntime"): Outcome(providers=[f"{provider}ExecutionProvider"])}
        assert verdicts(machine(files, outcomes=outcome))["two-onnxruntimes"] == severity
    files = wheel("onnxruntime-gpu", "1.23.2") | wheel("onnxruntime-genai", "0.8")
    assert "two-onnxruntimes" not in verdicts(machine(files))


def test_version_numbers():
    packed = {8502: "8.5.2", 8601: "8.6.1", 100300: "10.3.0", 101303: "10.13.3", 10701: "1.7.1"}
    assert {number: unpacked(number) for number in packed} == packed
    assert differ("10.1", "10.13.0") and not differ("10", "10.3.0") and not differ(None, "8")


@pytest.mark.parametrize("seed", range(40))
def test_no_damage_to_a_tree_raises(machine, seed):
    chance = random.Random(seed)
    files = ORIN | CARD | pip_tensorrt("10.3.0") | tensorrt(LIB, "8.6.1")
    files |= debian(libnvinfer8="8.6.1-1+cuda12.0", nvidia_l4t_core="36.4.3")
    provider = {"onnxruntime/capi/onnxruntime_providers_tensorrt.dll": "\0cudart64_110.dll\0"}
    files |= wheel("onnxruntime-gpu", "1.0", provider) | {"etc/ld.so.conf": "/a\0b\n/[\n"}
    files |= {
        f"{LIB}/libcudart.so": "ELF",
        f"{LIB}/NVINFER.DLL": "MZ",
        f"{LIB}/libcuda.so.1": "ELF",
    }
    for name in chance.sample(sorted(files), 8):
        files[name] = chance.choice(["", "|", "->gone", "->.", "\0\x1b\n" * 9, files[name][:9]])
    answer = chance.choice([NO_DRIVER, driver(cuda=(10, 2)), Outcome(file="x", status=999)])
    system = chance.choice(["Linux", "Windows"])
    found = machine(files, answer, system, PATH=f"@{LIB}", LD_LIBRARY_PATH="::@\x1b")
    assert all(each.name for each in components(found))
    assert judge(found) and all(each.message and each.help for each in judge(found))
