"""Spreads independent work over the cores."""

import gc
import os
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any, TypeVar, cast

_T = TypeVar("_T")
_R = TypeVar("_R")
_WORTH_SECONDS = 0.3
_inherited: list[Callable[[int], Any]] = []


@contextmanager
def on_all_cores(function: Callable[[_T], _R], items: Sequence[_T]) -> Iterator[Iterator[_R]]:
    """The results in order, from forks once the work has proved long.

    Only the results are pickled: a fork inherits the function and the items.
    """
    with closing(_results(function, items)) as results:
        yield results


@contextmanager
def meanwhile(function: Callable[[], _R]) -> Iterator[Callable[[], _R]]:
    """Start the function in a fork, and yield a call that waits for its result.

    With one core, or if the fork fails in any way, that call runs the function itself.
    """
    if _cores() < 2 or not _may_fork():
        yield function
        return
    from multiprocessing import get_context

    receiver, sender = get_context("fork").Pipe(duplex=False)
    parent = os.getpid()

    def work() -> None:
        with suppress(BaseException):
            _detach(parent)
            sender.send(function())

    def result() -> _R:
        with suppress(EOFError, OSError):
            return cast(_R, receiver.recv())
        return function()

    child = get_context("fork").Process(target=work, daemon=True)
    with receiver:
        with sender, _quiet_fork(), suppress(OSError):
            child.start()
        try:
            yield result
        finally:
            if child.pid:
                child.kill()
                child.join()


def _cores() -> int:
    # Elsewhere a fork is unsafe or missing, and a new process would need a guard in the caller's script.
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else 1


def _results(function: Callable[[_T], _R], items: Sequence[_T]) -> Generator[_R, None, None]:
    cores, started = _cores(), time.monotonic()
    for done, item in enumerate(items):
        left = len(items) - done
        ahead = (time.monotonic() - started) / max(done, 1) * left
        if min(cores, left) > 1 and ahead > _WORTH_SECONDS and _may_fork():
            yield from _forked(
                lambda at: function(items[at]), range(done, len(items)), min(cores, left)
            )
            return
        yield function(item)


def _may_fork() -> bool:
    import multiprocessing  # not at the top, since one model needs none of it

    return not multiprocessing.current_process().daemon


def _forked(function: Callable[[int], _R], places: range, workers: int) -> Iterator[_R]:
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
    from multiprocessing import get_context

    pool = ProcessPoolExecutor(workers, get_context("fork"), _start, (function, os.getpid()))
    try:
        with _quiet_fork():
            results = pool.map(_call, places)
        yield from results
    except BrokenProcessPool as error:
        raise MemoryError from error
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def _quiet_fork() -> Iterator[None]:
    with warnings.catch_warnings():  # of NumPy's threads and the spinner's, which no child uses
        warnings.simplefilter("ignore", DeprecationWarning)
        yield


def _start(function: Callable[[int], Any], parent: int) -> None:
    _inherited.append(function)
    _detach(parent)


def _detach(parent: int) -> None:
    gc.freeze()  # the parent's garbage may own threads and files
    for number in (signal.SIGINT, signal.SIGTERM):  # the parent reports it
        signal.signal(number, signal.SIG_DFL)
    threading.Thread(target=_exit_with, args=[parent], daemon=True).start()


def _exit_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(1)


def _call(place: int) -> Any:
    return _inherited[-1](place)
