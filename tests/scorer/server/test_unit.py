"""The systemd unit. No test runs it under systemd."""

import re
import shutil
import subprocess
import sys

import typer

from scorer.cli.main import app
from tests.support.paths import ROOT

UNIT = (ROOT / "deploy" / "systemd" / "msofa.service").read_text()


def test_systemd_has_no_remark_on_the_unit(require, tmp_path):
    def remarks(text):
        (unit := tmp_path / "msofa.service").write_text(text.replace("/opt/msofa/bin/msofa", sys.executable))
        done = subprocess.run([analyze, "verify", unit], capture_output=True, text=True)
        return done.returncode, [line for line in done.stderr.splitlines() if "msofa" in line]

    analyze = require(shutil.which("systemd-analyze"), "systemd-analyze")
    assert remarks(UNIT) == (0, [])
    assert remarks(UNIT.replace("Restart=always", "Restart=allways"))[1]


def test_the_unit_s_command_line_is_one_that_msofa_takes():
    _, name, *arguments = re.search(r"(?m)^ExecStart=(.*)", UNIT)[1].split()
    context = typer.main.get_command(app).commands[name].make_context(name, arguments)
    assert str(context.params["data"]) == "/var/lib/" + re.search(r"(?m)^StateDirectory=(.*)", UNIT)[1]
