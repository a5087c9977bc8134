"""Work on another core gives what it would have given here."""

import multiprocessing
import os
import signal
import sys
import threading

import pytest

from onnxdoc import cores

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(cores, "_cores", lambda: 2)


def test_the_result_comes_from_a_fork():
    with cores.meanwhile(lambda: (os.getpid(), bytes(1 << 20))) as wait:
        process, data = wait()
    assert process != os.getpid() and len(data) == 1 << 20


def test_an_error_is_raised_here_and_printed_nowhere(capfd):
    with cores.meanwhile(lambda: 1 // 0) as wait, pytest.raises(ZeroDivisionError):
        wait()
    assert not capfd.readouterr().err


def test_the_work_of_a_killed_fork_is_done_here():
    parent = os.getpid()

    def work():
        if os.getpid() != parent:
            os.kill(os.getpid(), signal.SIGKILL)
        return "done"

    with cores.meanwhile(work) as wait:
        assert wait() == "done"


def test_an_interruption_leaves_no_process():
    with pytest.raises(KeyboardInterrupt), cores.meanwhile(threading.Event().wait):
        raise KeyboardInterrupt
    assert not multiprocessing.active_children()
