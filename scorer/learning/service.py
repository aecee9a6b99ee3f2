"""A worker's part in the live refit: it follows the model in service and, if elected, runs the learner."""

import json
import logging
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import IO

from prometheus_client import CollectorRegistry
from prometheus_client.core import GaugeMetricFamily

from coefficients.errors import ModelError
from coefficients.model import Model
from scorer.errors import UnusableInput
from scorer.kafka.models import ModelArchive
from scorer.kafka.settings import Kafka
from scorer.learning.lineage import Lineage

_TURN_SECONDS = 0.5
_RESTART_SECONDS = 10
_FIGURES = {
    "auroc": "AUROC of the risk at hour 24, in the monitored stays.",
    "calibration_slope": "1 if the monitored stays' risks are as spread as they should be.",
    "calibration_intercept": "The intercept that goes with the calibration slope.",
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

log = logging.getLogger(__name__)


class Learning:
    """All waiting and fitting is in a thread and a child process, so scoring never waits for it."""

    def __init__(
        self, kafka: Kafka, model: Model, learn_from_test: bool, registry: CollectorRegistry
    ) -> None:
        level = logging.getLevelName(log.getEffectiveLevel())
        self._arguments = [kafka.address, kafka.prefix, model.version, str(learn_from_test), level]
        self._lineage = Lineage(ModelArchive(kafka), model)
        self._lineage.announce()
        self._wanted = self._lineage.serving()
        self._figures: dict[str, float] = {}
        self._child: subprocess.Popen[bytes] | None = None
        self._stopping = threading.Event()
        registry.register(self)

    def wanted(self) -> Model:
        return self._wanted

    def start(self, elected: Callable[[], bool]) -> None:
        threading.Thread(target=self._follow, daemon=True).start()
        self._supervisor = threading.Thread(target=self._supervise, args=[elected], daemon=True)
        self._supervisor.start()

    def stop(self) -> None:
        self._stopping.set()
        self._supervisor.join(2)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        child = self._child
        running = child is not None and child.poll() is None
        yield GaugeMetricFamily("msofa_learner", "1 on the worker that runs the live refit.", running)
        for name, value in self._figures.items() if running else ():
            yield GaugeMetricFamily(f"msofa_{name}", _FIGURES[name], value)

    def _follow(self) -> None:
        trouble = ""
        while not self._stopping.wait(_TURN_SECONDS):
            try:
                self._lineage.archive.refresh()
                self._wanted, trouble = self._lineage.serving(), ""
            except (UnusableInput, ModelError) as error:
                if str(error) != trouble:
                    log.warning("keeping the model in service: %s", trouble := str(error))

    def _supervise(self, elected: Callable[[], bool]) -> None:
        start_at = 0.0
        while not self._stopping.wait(_TURN_SECONDS / 5):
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
            start_new_session=True,  # Ctrl-C is for the worker
        )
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
