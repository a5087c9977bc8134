"""Reports go to standard output; progress and complaints go to standard error."""

import re
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from onnxdoc.progress import Progress
from onnxdoc.report.lines import print_lines
from onnxdoc.text import printable

_QUIET_SECONDS = 2.0
_HEARTBEAT_SECONDS = 10.0


def complain(sentence: str) -> None:
    print_lines([[("error", "bold red"), f": {sentence}"]], sys.stderr)


def notify(sentence: str) -> None:
    print_lines([[("notice", "bold cyan"), f": {sentence}"]], sys.stderr)


@contextmanager
def progress_display() -> Iterator[Progress]:
    """A spinner on a terminal. In a log: the current step, once the work has proved long."""
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.text import Text

        with Console(stderr=True).status("Starting") as status:
            yield lambda message: status.update(Text(printable(message)))
        return

    step, finished, started = "Starting", threading.Event(), time.monotonic()

    def note(message: str) -> None:
        nonlocal step
        step = message

    def report() -> None:
        said, said_at = None, started
        while not finished.wait(0.25 if said else _QUIET_SECONDS):
            now = time.monotonic()
            # A count that goes up is no new step.
            if (gist := re.sub(r"\d+", "", step)) != said or now - said_at > _HEARTBEAT_SECONDS:
                said, said_at = gist, now
                print_lines([[f"[{now - started:4.0f} s] {step}"]], sys.stderr)

    reporter = threading.Thread(target=report, daemon=True)
    reporter.start()
    try:
        yield note
    finally:
        finished.set()
        reporter.join()
