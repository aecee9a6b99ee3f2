"""A parent and a real child process."""

import os
import signal
import subprocess

import pytest

from scorer.runtime.child import ChildProcess, report
from tests.support.waiting import until

PRELUDE = """\
import os, signal, sys, time
from scorer.runtime.child import ParentProcess, report
parent = ParentProcess(on_end=lambda: os._exit(7))
"""


@pytest.fixture
def start(tmp_path, pytestconfig):
    children = []

    def started(code, **options):
        (tmp_path / "program.py").write_text(PRELUDE + code)
        path = os.pathsep.join(map(str, (tmp_path, pytestconfig.rootpath)))
        children.append(ChildProcess("program", [], os.environ | {"PYTHONPATH": path}, **options))
        return children[-1]

    yield started
    for child in children:
        child.stop(grace_seconds=0)


def test_an_ended_child_leaves_its_status_its_latest_facts_and_its_stderr(start):
    child = start(
        "report(a=1, b=1); report(b=2); os.write(1, b'{\"b\": 3'); sys.exit('no')", keep_stderr=True
    )
    assert until(child.exit_status) == 1
    assert (child.reported, list(child.stderr)) == ({"a": 1, "b": 2}, [b"no\n"])


def test_a_child_ends_when_its_parents_pipe_closes(start):
    child = start("time.sleep(600)")
    child.process.stdin.close()
    assert until(child.exit_status) == 7


@pytest.mark.parametrize(
    ("handler", "grace", "ended_by"), [("SIG_DFL", 60, "SIGTERM"), ("SIG_IGN", 0.1, "SIGKILL")]
)
def test_stop_kills_only_a_child_that_outlasts_the_grace(start, handler, grace, ended_by):
    child = start(f"signal.signal(signal.SIGTERM, signal.{handler}); report(ready=True); time.sleep(600)")
    until(lambda: child.reported)
    assert child.stop(grace) == -signal.Signals[ended_by]


def test_a_child_waits_for_a_heartbeat(start):
    child = start("time.sleep(1.1); report(waits=True); parent.wait_for_heartbeat(1); sys.exit(3)")
    until(lambda: child.reported)
    with pytest.raises(subprocess.TimeoutExpired):
        child.process.wait(0.3)
    assert until(lambda: child.send_heartbeat() or child.exit_status()) == 3


def test_a_process_that_is_no_child_reports_nothing(capfd):
    report(url="http://127.0.0.1:8080")
    assert capfd.readouterr().out == ""
