"""What pip, dpkg and conda have recorded."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from onnxdoc.environment.host import Host, entries, text_in
from onnxdoc.environment.releases import numbers

_OF_INTEREST = re.compile(r"tensorrt|nvinfer|nvonnx|nvidia|cuda|cudnn|onnx|^numpy$|^torch$")


@dataclass(frozen=True)
class Package:
    manager: str
    name: str
    version: str
    folder: Path
    """Where its files are installed: site-packages, or a prefix."""

    def __str__(self) -> str:
        return f"{self.name} {self.version}"

    @property
    def cuda(self) -> int | None:
        """The major version of CUDA that it was built for."""
        if found := re.search(r"(?:-cu|\+cuda)(1\d)\b", f"{self.name} {self.version}"):
            return int(found[1])
        if found := re.search(r"\+cu(1\d)\d\b", self.version):
            return int(found[1])
        # From CUDA 13 on, this wheel has no suffix.
        major = numbers(self.version)[:1]
        return major[0] if self.name == "nvidia-cuda-runtime" and major >= (13,) else None


def installed_packages(host: Host) -> list[Package]:
    found = [*_wheels(host), *_debian(host), *_conda(host)]
    return [package for package in found if _OF_INTEREST.search(package.name)]


def _wheels(host: Host) -> Iterator[Package]:
    # By the folders' names, which outlive the damage that importlib.metadata raises on.
    for folder in host.python_path:
        for entry in entries(folder):
            if found := re.fullmatch(r"(\w[\w.]*)-(\d[^-]*)(-py.*)?\.(dist|egg)-info", entry.name):
                yield Package("pip", re.sub(r"[_.]+", "-", found[1]).lower(), found[2], folder)


def _debian(host: Host) -> Iterator[Package]:
    for stanza in text_in(host.root / "var/lib/dpkg/status").split("\n\n"):
        fields = dict(re.findall(r"^(Package|Status|Version): (.*)", stanza, re.MULTILINE))
        if len(fields) == 3 and fields["Status"].endswith(" installed"):
            yield Package("apt", fields["Package"], fields["Version"], host.root / "usr")


def _conda(host: Host) -> Iterator[Package]:
    for prefix in host.folders_in("CONDA_PREFIX"):
        for entry in entries(prefix / "conda-meta"):
            if found := re.fullmatch(r"(.+)-([^-]+)-[^-]+\.json", entry.name):
                yield Package("conda", found[1], found[2], prefix)


def owns(package: Package, path: Path, host: Host) -> bool:
    """Whether the package's own list of files has the path."""
    if not path.is_relative_to(package.folder):
        return False
    relative = path.relative_to(package.folder).as_posix()
    if package.manager == "pip":
        name = package.name.replace("-", "_")
        records = entries(package.folder, f"{name}-{package.version}.dist-info/RECORD")
        return any(f"\n{relative}," in "\n" + text_in(record) for record in records)
    if package.manager == "conda":
        records = entries(package.folder, f"conda-meta/{package.name}-{package.version}-*.json")
        return any(f'"{relative}"' in text_in(record) for record in records)
    folder = host.root / "var/lib/dpkg/info"
    records = [folder / f"{package.name}{arch}.list" for arch in ("", ":amd64", ":arm64")]
    return any(f"/usr/{relative}\n" in text_in(record) for record in records)
