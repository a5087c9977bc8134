"""Hands a request to the worker, follows it, and stops it at the time limit."""

import json
import os
import re
import signal
import subprocess
import sys
import threading
import weakref
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from onnxdoc.progress import Progress

_WORKER = [sys.executable, "-m", "onnxdoc.builder.worker"]
_SETTINGS = re.compile(r"PATH|^(?:CUDA|LD|NVIDIA|POLYGRAPHY|TENSORRT|TRT)_")
_idle: dict[object, "_Worker"] = {}


@dataclass
class Transcript:
    """What the worker reported."""

    events: list[dict[str, Any]] = field(default_factory=list)
    abrupt_end: str | None = None
    """How it crashed or hung, if it did."""

    def of(self, kind: str) -> list[dict[str, Any]]:
        return [event for event in self.events if event["event"] == kind]

    def messages(self, kind: str) -> list[str]:
        return [event["message"] for event in self.of(kind)]


class _Worker:
    """A process that has imported TensorRT, which takes longer than a small build."""

    def __init__(self, command: tuple[str, ...], search_path: str) -> None:
        self._process = subprocess.Popen(
            command,
            cwd=Path(sys.executable).parent,  # `python -m` imports from the working folder
            env={**os.environ, "PYTHONPATH": search_path},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # so that one signal stops it and its fork
        )
        weakref.finalize(self, _stop, self._process, os.getpid())

    def events(self, folder: Path) -> Iterator[dict[str, Any]]:
        """Those of the request in the folder. The last one is 'exited'."""
        assert self._process.stdin and self._process.stdout
        with suppress(OSError):
            os.write(self._process.stdin.fileno(), f"{json.dumps(str(folder))}\n".encode())
        for line in self._process.stdout:
            if line.startswith(b'{"event"') and line.endswith(b"\n"):
                event = json.loads(line)
                yield event
                if event["event"] == "exited":
                    return
        yield {"event": "exited", "status": self._process.wait()}

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def kill(self) -> None:
        if self.is_alive and hasattr(os, "killpg"):
            with suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.kill()


def _stop(process: "subprocess.Popen[bytes]", owner: int) -> None:
    if os.getpid() == owner:
        with process:
            process.kill()


def run_worker(
    request: dict[str, Any], folder: Path, timeout: float, progress: Progress
) -> Transcript:
    (folder / "request.json").write_text(json.dumps(request), encoding="utf-8")
    (log := folder / "worker.log").write_bytes(b"")
    # The worker must find the same packages, also when the caller has changed sys.path.
    search_path = os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path if entry)
    command = (*_WORKER, request["module"])
    # What TensorRT and its plugins read from the environment is fixed when the worker starts.
    settings = sorted(item for item in os.environ.items() if _SETTINGS.search(item[0]))
    key = (os.getpid(), command, search_path, *settings)
    worker = _idle.pop(key, None)
    worker = worker if worker and worker.is_alive else _Worker(command, search_path)
    transcript, expired = Transcript(), threading.Event()

    def expire() -> None:
        expired.set()
        worker.kill()

    timer = threading.Timer(timeout, expire)
    timer.daemon = True
    timer.start()
    try:
        for event in worker.events(folder.absolute()):
            transcript.events.append(event)
            if event["event"] == "progress":
                progress(event["message"])
    except BaseException:
        worker.kill()
        raise
    finally:
        timer.cancel()
    if transcript.of("finished") and not expired.is_set():
        _idle.clear()
        _idle[key] = worker
    if not transcript.of("finished"):
        last_words = log.read_text(errors="replace").strip().splitlines()[-1:]
        crash = f"crashed with status {transcript.events[-1]['status']}"
        hang = f"did not finish within {timeout:g} s"
        transcript.abrupt_end = hang if expired.is_set() else ": ".join([crash, *last_words])
    return transcript
