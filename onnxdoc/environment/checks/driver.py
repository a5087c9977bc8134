"""The driver and the GPU, against what is installed for them."""

from collections.abc import Iterator
from pathlib import Path

from onnxdoc.diagnosis.finding import Finding, Severity
from onnxdoc.environment.components import driver_library_version
from onnxdoc.environment.inventory import Inventory
from onnxdoc.environment.libraries import OFF_PATH
from onnxdoc.environment.probing import Gpu
from onnxdoc.environment.releases import (
    CLASSIC,
    EDITIONS,
    OLDEST_DRIVER,
    RTX,
    RTX_CAPABILITIES,
    Edition,
    Version,
    added_in,
    differ,
    dotted,
    dropped_in,
    numbers,
)
from onnxdoc.text import first_line

_STUB, _NO_DEVICE, _MISMATCH, _NOT_FORWARD_COMPATIBLE = 34, 100, 803, 804
_STATUSES = {
    2: ("out of memory", "Stop the programs that hold the GPU's memory; nvidia-smi lists them."),
    802: (
        "the system is not ready",
        "On a machine with NVSwitch, start nvidia-fabricmanager, of the driver's own version.",
    ),
}
_RESTART = (
    "Run nvidia-smi. If it fails too, reboot or reinstall the driver. If it works, check that "
    "the nvidia_uvm module is loaded and that you may open /dev/nvidia*."
)


def reachable_versions(found: Inventory, edition: Edition) -> list[Version]:
    """Of the library that the bindings load, or else of each that a program would find."""
    bindings = found.bindings_in_use(edition)
    copies = [each for each in found.copies(edition.library) if each.via != OFF_PATH]
    stated = [bindings.version] if bindings else [found.version_of(each) for each in copies]
    return list(dict.fromkeys(filter(None, map(numbers, stated))))


def cuda_starts(found: Inventory) -> Iterator[Finding]:
    driver = found.driver
    if driver.gpus or not (driver.error or driver.status is not None):
        return
    path, status = driver.file or "", driver.status
    library, kernel = driver_library_version(found), found.system.kernel_driver
    if status == _STUB or "stubs" in Path(path).parts[-2:]:
        message = "The libcuda that programs load is the toolkit's stub, which is only for linking."
        help = (
            "Take the stubs folder off LD_LIBRARY_PATH and out of /etc/ld.so.conf.d, and delete "
            "any link named libcuda.so.1 that leads to it."
        )
        yield Finding("stub-driver", Severity.ERROR, message, help, path)
    elif status in (_MISMATCH, _NOT_FORWARD_COMPATIBLE) or differ(library, kernel):
        versions = f" ({library} and {kernel})" if library and kernel else ""
        message = f"The driver's library and its kernel module do not fit together{versions}."
        help = (
            "Reboot, if the driver was upgraded. Otherwise remove the libcuda of the other driver."
        )
        if status == _NOT_FORWARD_COMPATIBLE or "compat" in path:
            help = (
                "This libcuda is from cuda-compat, which works only with some GPUs and drivers. "
                "Take its folder off the search path, upgrade the driver, or use an older image."
            )
        yield Finding("driver-mismatch", Severity.ERROR, message, help, path)
    elif status in (0, _NO_DEVICE) or _is_absent(driver.error):
        yield _no_gpu(found)
    else:
        meaning, help = _STATUSES.get(status or 0, ("", _RESTART))
        reason = driver.error or f"error {status}{meaning and ', ' + meaning}"
        message = f"CUDA cannot start: {first_line(reason)}."
        yield Finding("cuda-fails", Severity.ERROR, message, help, path)


def _is_absent(error: str | None) -> bool:
    signs = ("libcuda.so.1: cannot open", "FileNotFoundError", "no such file")
    return any(sign in (error or "") for sign in signs)


def _no_gpu(found: Inventory) -> Finding:
    host, system = found.host, found.system
    # Classic TensorRT cannot even build without a GPU. onnxdoc and TensorRT-RTX can.
    severity = Severity.NOTE
    if reachable_versions(found, CLASSIC):
        severity = Severity.ERROR
    elif system.has_card or system.jetson or system.kernel_driver:
        severity = Severity.WARNING
    lost = (
        "TensorRT can neither build nor run" if severity is Severity.ERROR else "no engine can run"
    )
    visible = host.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is not None and found.driver.file and visible != "0":
        message = f"CUDA finds no GPU with CUDA_VISIBLE_DEVICES='{visible}', so {lost}."
        return Finding("gpu-hidden", severity, message, "Unset it, or name a GPU that is here.")
    if system.is_container and not system.has_device_files:
        flag = "--runtime nvidia" if system.jetson else "--gpus all"
        help = (
            f"To use one, start the container with '{flag}', on a host that has NVIDIA's driver "
            "and Container Toolkit. In Kubernetes, request nvidia.com/gpu."
        )
        message = f"No GPU was passed into this container, so {lost}."
        return Finding("container-without-gpu", severity, message, help)
    if system.is_container and not found.driver.file:
        help = "Add 'compute' to NVIDIA_DRIVER_CAPABILITIES, and start it with NVIDIA's runtime."
    elif system.is_wsl:
        help = "Install NVIDIA's driver on Windows, and none inside WSL, which has it in /usr/lib/wsl/lib."
    elif system.jetson:
        help = "Reinstall nvidia-l4t-cuda, and check that you are in the group 'video'."
    elif system.has_nouveau and not system.kernel_driver:
        help = "The nouveau driver holds the GPU. Install NVIDIA's driver, and reboot."
    elif found.driver.file and system.has_card and not system.kernel_driver:
        help = "The kernel module is not loaded. Run 'sudo modprobe nvidia'; Secure Boot may forbid it."
    elif found.driver.file:
        help = "Check with nvidia-smi that this machine has a GPU which the driver supports."
    elif system.has_card:
        help = "This machine has an NVIDIA GPU. Install NVIDIA's driver, and reboot."
    else:
        help = "To run engines, use a machine with an NVIDIA GPU and its driver."
    message = "CUDA finds no GPU" if found.driver.file else "No NVIDIA driver was found"
    return Finding("no-gpu", severity, f"{message}, so {lost}.", help)


def driver_is_new_enough(found: Inventory) -> Iterator[Finding]:
    """Within a major version, CUDA runs on an older driver."""
    if not found.driver.cuda:
        return
    have = found.driver.cuda[0]
    said = set()
    for user, need, severity in _cuda_users(found):
        if need > have and need not in said:
            said.add(need)
            newer = (
                f"version {OLDEST_DRIVER[need]} or later"
                if need in OLDEST_DRIVER
                else "a newer one"
            )
            upgrade = "Upgrade JetPack" if found.system.jetson else f"Upgrade the driver to {newer}"
            help = f"{upgrade}, or install the build for CUDA {have}, such as tensorrt-cu{have}."
            message = (
                f"{user} needs CUDA {need}, and the driver has only "
                f"{dotted(tuple(found.driver.cuda))}."
            )
            values = {"needs": need, "driver": have}
            yield Finding("driver-too-old", severity, message, help, values=values)


def _cuda_users(found: Inventory) -> Iterator[tuple[str, int, Severity]]:
    for edition in EDITIONS:
        for library in found.copies(edition.library):
            for owner in library.owners:
                if owner.cuda and library.via != OFF_PATH:
                    yield str(owner), owner.cuda, Severity.ERROR
    for name in found.provider_needs():
        if "cudart" in name:
            digits = name.removesuffix(".dll").replace("_", ".").split(".")
            major = next(int(part[:2]) for part in digits if part.isdigit())
            yield "onnxruntime's GPU build", major, Severity.ERROR
    for library in found.copies("cudart"):
        if library.via != OFF_PATH and (version := numbers(library.version)):
            yield f"The CUDA runtime in {library.path.parent}", version[0], Severity.WARNING


def gpus_are_supported(found: Inventory) -> Iterator[Finding]:
    gpus = found.driver.gpus
    for edition in (CLASSIC, RTX):
        for version in reachable_versions(found, edition):
            refusals = {gpu: why for gpu in gpus if (why := _refusal(edition, version, gpu))}
            is_certain = edition == CLASSIC or all(gpu.capability < (7, 5) for gpu in gpus)
            is_error = is_certain and all(gpu in refusals for gpu in gpus)
            for gpu, help in refusals.items():
                message = (
                    f"{edition.title} {dotted(version)} does not support the {gpu.name}, "
                    f"of compute capability {dotted(gpu.capability)}."
                )
                severity = Severity.ERROR if is_error else Severity.WARNING
                yield Finding("unsupported-gpu", severity, message, help)


def _refusal(edition: Edition, version: Version, gpu: Gpu) -> str | None:
    if edition == RTX:
        is_listed = gpu.capability in RTX_CAPABILITIES or gpu.capability > max(RTX_CAPABILITIES)
        return None if is_listed else "It is made for RTX cards. Use classic TensorRT for this GPU."
    if (dropped := dropped_in(gpu.capability)) and (*version, 0)[:2] >= dropped:
        return f"Install a TensorRT older than {dotted(dropped)}, or use a newer GPU."
    if (added := added_in(gpu.capability)) and (*version, 99)[:2] < added:
        return f"Install TensorRT {dotted(added)} or later."
    return None


CHECKS = (cuda_starts, driver_is_new_enough, gpus_are_supported)
