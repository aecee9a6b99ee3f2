"""A worker's part in the live refit: it follows the model in service and, if elected, runs the learner."""

import json
import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from prometheus_client import CollectorRegistry
from prometheus_client.core import GaugeMetricFamily

from coefficients.errors import ModelError
from coefficients.model.model import Model
from scorer.errors import UnusableInput
from scorer.kafka.models import ModelArchive
from scorer.kafka.settings import Kafka
from scorer.kafka.storage import Storage
from scorer.learning.lineage import Lineage, Promotion
from scorer.runtime.child import ChildProcess

_REFRESH_SECONDS = 0.5
_HEARTBEAT_SECONDS = 0.1
_RESTART_SECONDS = 10
_MONITOR_AFTER_SECONDS = 5  # a frozen worker's learner starts late, to leave the CPU to a short replay
_FIGURES = {
    "auroc": "AUROC of the risk at hour 24, in the monitored stays.",
    "calibration_slope": "1 if the monitored stays' risks are as spread as they should be.",
    "calibration_intercept": "With the slope held at 1: above 0, more died than predicted.",
    "observed_deaths": "Deaths among the monitored stays.",
    "expected_deaths": "The sum of the monitored stays' risks at hour 24.",
    "observed_expected_ratio": "Observed over expected deaths.",
    "monitored_stays": "The most recent stays with a risk at hour 24 and a settled outcome.",
    "followed_stays": "Stays that the live refit holds, ended or not.",
    "training_stays": "Settled stays with an outcome and with inputs to learn from.",
    "training_deaths": "Deaths among the training stays.",
    "refit_evidence": "Log loss that candidates have saved against the model in service.",
    "refit_margin": "The evidence at which a candidate may take over.",
    "unreadable_rows": "Records of the risk topic that the learner could not read.",
}
_TIMESTAMPS = {
    "promotion": "When the live refit last promoted a model, or 0.",
    "candidate": "When the live refit listed the model of another outcome that waits to be pinned, or 0.",
}

log = logging.getLogger(__name__)


class Learning:
    """Runs the live refit in threads and a child process, so that scoring never waits for it.

    A `frozen` worker keeps its model, and its learner only monitors.
    """

    def __init__(
        self,
        storage: Storage,
        model: Model,
        registry: CollectorRegistry,
        *,
        frozen: bool,
        learn_from_test: bool,
        training_days: int,
        embedded_broker: bool = False,
    ) -> None:
        self._lineage, self._wanted = None, model
        self._promotions: dict[str, Promotion | None] = {}
        if not frozen:
            self._lineage = Lineage(ModelArchive(storage), model)
            self._lineage.announce()
            self._wanted = self._lineage.serving()
        self._settings = {
            "where": (
                {"address": storage.address, "prefix": storage.prefix}
                if isinstance(storage, Kafka)
                else str(storage.directory)
            ),
            "version": model.version,
            "frozen": frozen,
            "learn_from_test": learn_from_test or embedded_broker,
            "training_days": training_days,
            "log_level": logging.getLevelName(log.getEffectiveLevel()),
        }
        # The learner has a low priority, except on the embedded broker, which soon drops unread rows.
        self._niceness = 19 if frozen else 0 if embedded_broker else 10
        self._delay_seconds = _MONITOR_AFTER_SECONDS if frozen else 0
        self._learner: ChildProcess | None = None
        self._stopping, self._supervision = threading.Event(), threading.Lock()
        registry.register(self)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        """The learner's figures, for Prometheus."""
        learner = self._learner
        running = learner is not None and learner.process.poll() is None
        yield GaugeMetricFamily("msofa_learner", "1 on the worker that monitors and refits.", running)
        for name, meaning in _TIMESTAMPS.items():
            gauge = GaugeMetricFamily(f"msofa_{name}_timestamp_seconds", meaning, labels=["version"])
            promotion = self._promotions.get(name) or Promotion(version="")
            gauge.add_metric([promotion.version], promotion.time)
            yield gauge
        if learner and running:
            for name, value in learner.reported.get("figures", {}).items():
                yield GaugeMetricFamily(f"msofa_{name}", _FIGURES[name], value)

    def wanted(self) -> Model:
        return self._wanted

    def start(self, elected: Callable[[], bool]) -> None:
        if self._lineage:
            threading.Thread(target=self._follow, args=[self._lineage], daemon=True).start()
        self._supervising = threading.Thread(target=self._supervise, args=[elected], daemon=True)
        self._supervising.start()

    def stop(self) -> None:
        self._stopping.set()
        self._supervising.join(2)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """No learner runs within the block. The next one knows only what is stored at the block's end."""
        with self._supervision:
            self._kill_learner()
            yield

    def _supervise(self, elected: Callable[[], bool]) -> None:
        start_at = time.monotonic() + self._delay_seconds
        environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        while not self._stopping.wait(_HEARTBEAT_SECONDS):
            with self._supervision:
                if self._learner and (not elected() or self._learner.exit_status() is not None):
                    start_at = time.monotonic() + (_RESTART_SECONDS if elected() else 0)
                    self._kill_learner()
                elif self._learner:
                    self._learner.send_heartbeat()
                elif elected() and time.monotonic() >= start_at:
                    arguments = [json.dumps(self._settings)]
                    self._learner = ChildProcess("scorer.cli.learner", arguments, environment, self._niceness)
        self._kill_learner()

    def _kill_learner(self) -> None:
        """This is safe at any point: what the learner has not saved is still on the risk topic."""
        if learner := self._learner:
            self._learner = None
            learner.stop(grace_seconds=0)

    def _follow(self, lineage: Lineage) -> None:
        last_error = ""
        while not self._stopping.wait(_REFRESH_SECONDS):
            try:
                lineage.archive.refresh()
                self._wanted, last_error = lineage.serving(), ""
                self._promotions = {"promotion": lineage.last_promotion(), "candidate": lineage.candidate()}
            except (UnusableInput, ModelError) as error:
                if str(error) != last_error:
                    log.warning("keeping the model in service: %s", last_error := str(error))
