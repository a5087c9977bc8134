"""Runs the property tests on many new examples.

python -m benchmarks.sweeps.run [FACTOR [PYTEST-ARGUMENT...]]    # 10 times as many by default
"""

import os
import subprocess
import sys


def main(factor: str = "10", *arguments: str) -> int:
    options = ["-q", "-n", "auto", "-m", "hypothesis", "--hypothesis-profile=fresh"]
    command = [sys.executable, "-m", "pytest", *options, *arguments]
    return subprocess.run(command, env=os.environ | {"EXAMPLES_FACTOR": factor}).returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
