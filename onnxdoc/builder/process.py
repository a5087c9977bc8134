"""Starts the worker, follows it, and stops it at the time limit."""

import json
import os
import subprocess
import sys
import threading
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from onnxdoc.progress import Progress

_WORKER = [sys.executable, "-m", "onnxdoc.builder.worker"]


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


def run_worker(
    request: dict[str, Any], folder: Path, timeout: float, progress: Progress
) -> Transcript:
    (folder / "request.json").write_text(json.dumps(request), encoding="utf-8")
    # The worker must find the same packages, also when the caller has changed sys.path.
    search_path = os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path if entry)
    transcript, expired = Transcript(), threading.Event()
    log = folder / "worker.log"
    with (
        log.open("wb") as stderr,
        subprocess.Popen(
            [*_WORKER, str(folder)],
            cwd=folder,
            env={**os.environ, "PYTHONPATH": search_path},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr,
        ) as process,
    ):

        def expire() -> None:
            expired.set()
            process.kill()

        timer = threading.Timer(timeout, expire)
        timer.daemon = True
        timer.start()
        try:
            for line in process.stdout or ():
                if line.startswith(b'{"event"') and line.endswith(b"\n"):
                    transcript.events.append(event := json.loads(line))
                    if event["event"] == "progress":
                        progress(event["message"])
            process.wait()
        finally:
            timer.cancel()
            process.kill()
    if not transcript.of("finished"):
        last_words = log.read_text(errors="replace").strip().splitlines()[-1:]
        transcript.abrupt_end = (
            f"did not finish within {timeout:g} s"
            if expired.is_set()
            else ": ".join([f"crashed with status {process.returncode}", *last_words])
        )
    return transcript
