"""Tries modules, libraries, programs and the driver, each in a child process with a time limit."""

import json
import os
import re
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeAlias

from onnxdoc.environment.host import Host, text_in

Request: TypeAlias = tuple[str, ...]
_SCRIPT = Path(__file__).with_name("probe.py")
_OUTPUT_LIMIT = 1 << 16


@dataclass(frozen=True)
class Gpu:
    name: str
    capability: tuple[int, ...]
    memory: int


@dataclass(frozen=True)
class Outcome:
    """As much as a probe learned. Each kind of probe fills its own fields."""

    error: str | None = None
    is_absent: bool = False
    file: str | None = None
    version: str | None = None
    library: str | None = None
    library_version: int | None = None
    providers: Sequence[str] = ()
    cuda: Sequence[int] = ()
    status: int | None = None
    gpus: Sequence[Gpu] = ()


def run_probes(host: Host, requests: Sequence[Request]) -> dict[Request, Outcome]:
    """All at once, so that the time limit holds for the whole."""
    with (
        TemporaryDirectory(prefix="onnxdoc-", ignore_cleanup_errors=True) as name,
        ExitStack() as stack,
    ):
        folder = Path(name)
        (folder / "path.json").write_text(json.dumps([str(each) for each in host.python_path]))
        outcomes, children = {}, {}
        for number, request in enumerate(requests):
            answer = folder / f"{number}.json"
            try:
                children[request] = _start(host, request, answer), answer
                stack.callback(_stop, children[request][0])
            except OSError as error:
                outcomes[request] = Outcome(f"it cannot be started ({error.strerror or error})")
        deadline = time.monotonic() + host.timeout
        for request, (child, answer) in children.items():
            try:
                status = child.wait(max(0, deadline - time.monotonic()))
                outcomes[request] = _outcome(request, status, answer)
            except subprocess.TimeoutExpired:
                outcomes[request] = Outcome(f"it did not finish in {host.timeout:g} s")
        return outcomes


def _start(host: Host, request: Request, answer: Path) -> "subprocess.Popen[bytes]":
    is_program = request[0] == "program"
    probe = [host.python, str(_SCRIPT), str(answer), json.dumps(request)]
    # Into a file: a pipe stays open for as long as any grandchild lives.
    with answer.with_suffix(".log").open("wb") as log:
        return subprocess.Popen(
            [request[1], "--help"] if is_program else probe,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=subprocess.STDOUT,
            env=host.environ,
            start_new_session=True,
        )


def _stop(child: "subprocess.Popen[bytes]") -> None:
    if child.poll() is not None:
        return
    with suppress(OSError):
        os.killpg(child.pid, signal.SIGKILL) if hasattr(os, "killpg") else child.kill()
    # A process that waits on a wedged driver cannot be killed.
    with suppress(subprocess.TimeoutExpired):
        child.wait(1)


def _outcome(request: Request, status: int, answer: Path) -> Outcome:
    with suppress(ValueError):
        return _parsed(json.loads(text_in(answer)))
    with answer.with_suffix(".log").open("rb") as log:
        output = log.read(_OUTPUT_LIMIT).decode(errors="replace")
    if request[0] == "program":
        banner = re.search(r"\[TensorRT\S* v(\d{4,6})\]", output)
        if banner or not status:
            return Outcome(library_version=int(banner[1]) if banner else None)
    last = output.strip().splitlines()[-1:]
    return Outcome(": ".join([_ending(status), *last]))


def _parsed(answer: Mapping[str, Any]) -> Outcome:
    gpus = [Gpu(g["name"], tuple(g["capability"]), g["memory"]) for g in answer.get("gpus", ())]
    return Outcome(**{**answer, "gpus": gpus})


def _ending(status: int) -> str:
    if status < 0:
        return f"the process crashed ({signal.strsignal(-status) or -status})"
    if status == 0xC0000135:
        return "Windows did not find a DLL that it needs"
    return (
        f"the process ended with status {status:#x}"
        if status > 255
        else f"the process ended with status {status}"
    )
