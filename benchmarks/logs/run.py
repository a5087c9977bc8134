"""Times `explain` on logs of 100 MB, usual and hostile. Linux only.

python -m benchmarks.logs.run
"""

import random
import string
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from benchmarks.speed.run import measure

SIZE = 100_000_000
_STAMP = "[03/09/2025-14:02:11]"
_END = "[E] Error Code 10: Internal Error (Could not find any implementation for node Conv_7.)\n"


def verbose(n: int) -> str:
    runner = f"{_STAMP} [V] [TRT] --------------- Timing Runner: Conv_{n % 900} (CaskConvolution)\n"
    tactics = (f"{_STAMP} [V] [TRT] Tactic: {n * 7919 + k} Time: 0.0{n % 997}\n" for k in range(8))
    skipped = f"{_STAMP} [V] [TRT] Tactic: 2 skipped. Scratch requested: {n}, available: 16777216\n"
    return "".join([runner, *tactics, skipped])


def unlike(_: int) -> str:
    name = "".join(random.choices(string.ascii_lowercase, k=24))
    return f"{_STAMP} [V] [TRT] Registering tensor: /{name}/out for ONNX tensor: /{name}/out\n"


def errors(n: int) -> str:
    return f"{_STAMP} [E] [TRT] Request: {n}MB. Device memory is insufficient to use tactic.\n"


def unknown(n: int) -> str:
    return (
        f"{_STAMP} [E] [TRT] Error Code 2: Internal Error (Assertion tensor_{n} is odd failed. )\n"
    )


def one_line(_: int) -> str:
    return (
        "Assertion [ ( kernel weights has count <a Error Code [0;3 While parsing node number 1 ["
        * 100
    )


LOGS: dict[str, tuple[Callable[[int], str], str]] = {
    "A verbose build": (verbose, "utf-8"),
    "The same in UTF-16": (verbose, "utf-16"),
    "No two lines alike": (unlike, "utf-8"),
    "Every line a known error": (errors, "utf-8"),
    "Every line an unknown error": (unknown, "utf-8"),
    "One line of near misses": (one_line, "utf-8"),
}


def main(path: Path) -> None:
    print("| Log | Seconds | Peak MiB |\n|---|---|---|")
    for name, (text, encoding) in LOGS.items():
        with path.open("w", encoding=encoding) as stream:
            step = 0
            while stream.tell() < SIZE:
                stream.write("".join(text(step + n) for n in range(100)))
                step += 100
            stream.write(_END)
        seconds, peak = measure([sys.executable, "-m", "onnxdoc", "explain", str(path)], 1)
        print(f"| {name} | {seconds:.1f} | {peak} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch) / "build.log")
