"""The machine under inspection, and ways to read its files that never raise."""

import os
import platform
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Host:
    system: str
    root: Path
    environ: Mapping[str, str]
    python: str
    python_path: tuple[Path, ...]
    folder: Path | None = None
    """The working folder. Nothing is run or imported from it."""
    timeout: float = 30.0

    @property
    def is_windows(self) -> bool:
        return self.system == "Windows"

    @property
    def library_variable(self) -> str:
        return "PATH" if self.is_windows else "LD_LIBRARY_PATH"

    def folders_in(self, variable: str) -> list[Path]:
        entries = self.environ.get(variable, "").split(";" if self.is_windows else ":")
        return [path for entry in entries if (path := Path(entry.strip('"'))).is_absolute()]

    def has(self, path: str) -> bool:
        return os.path.lexists(self.root / path)


def this_host() -> Host:
    try:
        folder = Path.cwd()
    except OSError:
        folder = None
    path = [Path(entry) for entry in dict.fromkeys(sys.path) if Path(entry).is_absolute()]
    return Host(
        platform.system(),
        Path(os.environ.get("SYSTEMDRIVE", "") + os.sep),
        dict(os.environ),
        sys.executable,
        tuple(each for each in path if each != folder or each.name.endswith("-packages")),
        folder,
    )


def entries(folder: Path, pattern: str = "*") -> list[Path]:
    try:
        return sorted(folder.iterdir() if pattern == "*" else folder.glob(pattern))
    except (OSError, ValueError):
        return []


def text_in(path: Path) -> str:
    """Empty for whatever is not a readable file, such as a pipe, which would block."""
    try:
        return path.read_text("utf-8", "replace") if path.is_file() else ""
    except OSError:
        return ""


def size_of(path: Path) -> int | None:
    """None unless the path leads to a file."""
    try:
        return path.stat().st_size if path.is_file() else None
    except OSError:
        return None


def real(path: Path) -> Path:
    return Path(os.path.realpath(path))
