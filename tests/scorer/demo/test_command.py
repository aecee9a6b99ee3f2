import json
import os
import re
import signal
import subprocess
import sys
from functools import partial
from urllib.request import urlopen

import pytest

DEMO = [sys.executable, "-m", "scorer", "demo", "--beds", "5", "--port", "0", "--ward-port", "0"]


def test_a_bounded_run_ends_with_the_wards_table():
    done = subprocess.run(
        [*DEMO, "--hours", "3", "--speed", "max"], capture_output=True, text=True, timeout=300
    )
    assert (done.returncode, done.stderr) == (0, "")
    _, table = done.stdout.split("SYNTHETIC patients, after 3 simulated hours")
    assert len(re.findall(r"^1-0\d +\d+ +\d+% +\d+ ", table, re.MULTILINE)) == 5


def test_page_and_metrics_agree_and_ctrl_c_leaves_nothing_running():
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    terminal = os.environ | {"TTY_COMPATIBLE": "1", "TTY_INTERACTIVE": "1", "TERM": "xterm"}
    # A background job, as this test may be, would pass on that it ignores Ctrl-C.
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen([*DEMO, "--speed", "0.001"], env=terminal, preexec_fn=heed, **pipes) as demo:
        try:
            _, page, metrics, table = (demo.stdout.readline() for _ in range(4))
            assert "SYNTHETIC" in table
            page, metrics = page.split()[-1], metrics.split()[-1]
            stays = json.load(urlopen(f"{page}/api/stays"))["stays"]
            gauges = re.findall(
                r'^msofa_risk{stay_id="(.+)"} (.+)', urlopen(metrics).read().decode(), re.MULTILINE
            )
            assert len(gauges) == 5
            assert {name: float(risk) for name, risk in gauges} == {
                one["stay_id"]: one["risk"] for one in stays
            }
            assert all(one["test"] for one in stays)
        finally:
            demo.send_signal(signal.SIGINT)
        output, errors = demo.communicate(timeout=60)
    assert (demo.returncode, errors) == (0, "")
    assert output.endswith("\x1b[?25h")  # the cursor is back
    with pytest.raises(OSError, match="refused"):
        urlopen(metrics)
