"""Keeps the learner's process running on the elected worker, and serves its figures as gauges."""

import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import IO

from prometheus_client.core import GaugeMetricFamily

_TURN_SECONDS = 0.1
_RESTART_SECONDS = 10
_FIGURES = {
    "auroc": "AUROC of the risk at hour 24, in the monitored stays.",
    "calibration_slope": "1 if the monitored stays' risks are as spread as they should be.",
    "calibration_intercept": "With the slope held at 1: above 0, more died than predicted.",
    "observed_deaths": "Deaths among the monitored stays.",
    "expected_deaths": "The sum of the monitored stays' risks at hour 24.",
    "observed_expected_ratio": "Observed over expected deaths.",
    "monitored_stays": "The most recent stays with a risk at hour 24 and a settled outcome.",
    "followed_stays": "Stays that the live refit holds, ended or not.",
    "training_stays": "Settled stays with an outcome.",
    "training_deaths": "Deaths among the training stays.",
    "refit_evidence": "Log loss that candidates have saved against the model in service.",
    "refit_margin": "The evidence at which a candidate may take over.",
    "unreadable_rows": "Records of the risk topic that the learner could not read.",
}


class Supervisor:
    """`niceness` is how far the learner's priority lies below the worker's."""

    def __init__(self, arguments: Sequence[str], niceness: int, delay_seconds: float) -> None:
        self._arguments, self._niceness, self._delay_seconds = arguments, niceness, delay_seconds
        self._figures: dict[str, float] = {}
        self._child: subprocess.Popen[bytes] | None = None

    def collect(self) -> Iterator[GaugeMetricFamily]:
        child = self._child
        running = child is not None and child.poll() is None
        yield GaugeMetricFamily("msofa_learner", "1 on the worker that monitors and refits.", running)
        for name, value in self._figures.items() if running else ():
            yield GaugeMetricFamily(f"msofa_{name}", _FIGURES[name], value)

    def run(self, elected: Callable[[], bool], stopping: threading.Event) -> None:
        start_at = time.monotonic() + self._delay_seconds
        while not stopping.wait(_TURN_SECONDS):
            if self._child and (not elected() or self._child.poll() is not None):
                start_at = time.monotonic() + _RESTART_SECONDS * elected()
                self._end_child()
            elif self._child and self._child.stdin:
                with suppress(OSError):
                    self._child.stdin.write(b".")
            elif elected() and time.monotonic() >= start_at:
                self._start_child()
        self._end_child()

    def _start_child(self) -> None:
        self._figures = {}
        self._child = subprocess.Popen(
            [sys.executable, "-P", "-m", "scorer.learning.child", *self._arguments],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
            # Ctrl-C is for the worker. In a session of its own, Linux would ignore the learner's niceness.
            process_group=0,
        )
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, self._child.pid, os.nice(0) + self._niceness)
        threading.Thread(target=self._read_figures, args=[self._child.stdout], daemon=True).start()

    def _read_figures(self, lines: IO[bytes]) -> None:
        with lines:
            for line in lines:
                with suppress(ValueError):  # cut short by the learner's end
                    self._figures = json.loads(line)

    def _end_child(self) -> None:
        """It may be killed at any point: what it has not saved is still on the risk topic."""
        if child := self._child:
            self._child = None
            child.kill()
            child.wait()
            assert child.stdin
            child.stdin.close()
