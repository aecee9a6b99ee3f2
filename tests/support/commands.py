"""Fixtures for running the commands that write reports."""

import json
import sys
from types import SimpleNamespace

import pytest

from scorer.cli.main import main


@pytest.fixture
def msofa(tmp_path, monkeypatch, capsys):
    """Runs a command in this process and in `tmp_path`, since the libraries take seconds to import."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["msofa", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        out, err = capsys.readouterr()
        assert (ended.value.code or 0) == status, err
        return SimpleNamespace(out=out, err=err, last=err.strip().rpartition("\n")[2])

    return run


@pytest.fixture
def figures(tmp_path):
    return lambda name="report.json": json.loads((tmp_path / name).read_bytes())


@pytest.fixture
def undrawn(monkeypatch):
    """Figures are built but not rendered, which is most of a small report's time."""
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *arguments, **named: None)


@pytest.fixture(autouse=True)
def few_refits(monkeypatch):
    """A report's bootstrap refits a regression 200 times. Its own tests check that in full."""
    monkeypatch.setattr("coefficients.statistics.evaluation._BOOTSTRAP_SAMPLES", 20)
