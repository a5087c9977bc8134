"""Files that appear whole or not at all, and a folder for those that do not last."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from onnxdoc.errors import InputError

_SYNC_BYTES = 32 << 20


def same_file(one: Path, other: Path) -> bool:
    try:
        return one.samefile(other)
    except OSError:
        return one.resolve() == other.resolve()


def require_writable(path: Path) -> None:
    """Fail before long work, not after it."""
    if path.is_dir():
        raise InputError(f"{path} is a folder; give a file name.")
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a regular file.")
    if not path.parent.is_dir():
        raise InputError(f"{path} cannot be written: the folder {path.parent} does not exist.")
    if not os.access(path.parent, os.W_OK):
        raise InputError(f"{path} cannot be written: its folder is read-only.")


def write_atomically(path: Path, blocks: Iterable[bytes]) -> None:
    """A link at `path` is replaced, not followed: what it leads to may be shared."""
    partial = path.with_name(f".{path.name[:64]}.{os.urandom(4).hex()}.partial")
    try:
        with partial.open("xb") as stream:
            _write_through(stream, blocks)
        if path.is_file():
            shutil.copymode(path, partial)
        partial.replace(path)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}.") from error
    finally:
        partial.unlink(missing_ok=True)


def _write_through(stream: BinaryIO, blocks: Iterable[bytes]) -> None:
    """The disk starts on a large file while the rest is written, which saves a third of the time."""
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(1) as disk:
        syncs, synced = [], 0
        for block in blocks:
            stream.write(block)
            if stream.tell() - synced >= _SYNC_BYTES:
                syncs.append(disk.submit(os.fsync, stream.fileno()))
                synced = stream.tell()
        stream.flush()
        os.fsync(stream.fileno())
    for sync in syncs:  # a failed write is reported to one of them only
        sync.result()


@contextmanager
def scratch_folder() -> Iterator[Path]:
    try:
        scratch = tempfile.TemporaryDirectory(prefix="onnxdoc-", ignore_cleanup_errors=True)
    except OSError as error:
        raise InputError(f"No temporary folder can be made: {error}.") from error
    with scratch as folder:
        yield Path(folder)
