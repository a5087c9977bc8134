"""What the operating system says of the board, the container and the driver's kernel module."""

import re
from dataclasses import dataclass

from onnxdoc.environment.host import Host, entries, text_in
from onnxdoc.environment.packages import Package
from onnxdoc.environment.releases import dotted, jetpack_of, numbers


@dataclass(frozen=True)
class Jetson:
    board: str
    l4t: str | None
    jetpack: str | None
    source: str


@dataclass(frozen=True)
class System:
    jetson: Jetson | None
    is_container: bool
    is_wsl: bool
    has_card: bool
    """Whether an NVIDIA GPU is on the PCI bus, with a driver or without."""
    has_device_files: bool
    kernel_driver: str | None
    has_nouveau: bool


def read_system(host: Host, packages: list[Package]) -> System:
    version_file = text_in(host.root / "proc/driver/nvidia/version")
    module = re.search(r"^NVRM version:.*?\s(\d{3,}\.\d[\d.]*)\s", version_file)
    cards = [
        device
        for device in entries(host.root / "sys/bus/pci/devices")
        if text_in(device / "vendor").startswith("0x10de")
        and text_in(device / "class").startswith("0x03")
    ]
    return System(
        jetson=_jetson(host, packages),
        is_container=host.has(".dockerenv")
        or host.has("run/.containerenv")
        or bool({"KUBERNETES_SERVICE_HOST", "APPTAINER_CONTAINER"} & set(host.environ)),
        is_wsl="microsoft" in text_in(host.root / "proc/version").lower(),
        has_card=bool(cards),
        has_device_files=any(host.has(f"dev/{name}") for name in ("nvidiactl", "dxg", "nvmap")),
        kernel_driver=module[1] if module else None,
        has_nouveau=host.has("sys/module/nouveau"),
    )


def _jetson(host: Host, packages: list[Package]) -> Jetson | None:
    debian = {each.name: each.version for each in packages if each.manager == "apt"}
    board = text_in(host.root / "proc/device-tree/model").strip("\0\n")
    release = re.search(
        r"R(\d+) \(release\), REVISION: ([\d.]+)", text_in(host.root / "etc/nv_tegra_release")
    )
    # The file comes first: in a container it is the host's, while the packages are the image's.
    if release:
        l4t, source = f"{release[1]}.{release[2]}", "/etc/nv_tegra_release"
    elif "nvidia-l4t-core" in debian:
        l4t, source = dotted(numbers(debian["nvidia-l4t-core"])), "apt: nvidia-l4t-core"
    else:
        return Jetson(board, None, None, "the device tree") if "Jetson" in board else None
    jetpack = jetpack_of(l4t)
    if (not jetpack or jetpack.endswith("x")) and "nvidia-jetpack" in debian:
        jetpack, source = dotted(numbers(debian["nvidia-jetpack"])), "apt: nvidia-jetpack"
    return Jetson(board, l4t, jetpack, source)
