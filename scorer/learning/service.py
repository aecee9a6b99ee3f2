"""A worker's part in the live refit: it follows the model in service and, if elected, runs the learner."""

import json
import logging
import threading
from collections.abc import Callable

from prometheus_client import CollectorRegistry

from coefficients.errors import ModelError
from coefficients.model.model import Model
from scorer.errors import UnusableInput
from scorer.kafka.models import ModelArchive
from scorer.kafka.settings import Kafka
from scorer.kafka.topics import Cluster
from scorer.learning.lineage import Lineage
from scorer.learning.supervisor import Supervisor

_TURN_SECONDS = 0.5
_MONITOR_AFTER_SECONDS = 5  # a frozen worker's start, and a short replay, need not share the machine with it

log = logging.getLogger(__name__)


class Learning:
    """All waiting and fitting is in threads and a child process, so scoring never waits for it.

    A `frozen` worker keeps its model, and its learner only monitors.
    """

    def __init__(
        self,
        kafka: Kafka,
        cluster: Cluster,
        model: Model,
        registry: CollectorRegistry,
        *,
        frozen: bool,
        learn_from_test: bool,
    ) -> None:
        self._lineage, self._wanted = None, model
        if not frozen:
            self._lineage = Lineage(ModelArchive(kafka), model)
            self._lineage.announce()
            self._wanted = self._lineage.serving()
        settings = {
            "address": kafka.address,
            "prefix": kafka.prefix,
            "version": model.version,
            "frozen": frozen,
            "learn_from_test": learn_from_test or cluster.embedded,
            "log_level": logging.getLevelName(log.getEffectiveLevel()),
        }
        # Scoring comes first, but the embedded broker soon drops what a slow refit has not read.
        niceness = 19 if frozen else 0 if cluster.embedded else 10
        self._supervisor = Supervisor([json.dumps(settings)], niceness, _MONITOR_AFTER_SECONDS * frozen)
        self._stopping = threading.Event()
        registry.register(self._supervisor)

    def wanted(self) -> Model:
        return self._wanted

    def start(self, elected: Callable[[], bool]) -> None:
        if self._lineage:
            threading.Thread(target=self._follow, args=[self._lineage], daemon=True).start()
        self._supervising = threading.Thread(
            target=self._supervisor.run, args=[elected, self._stopping], daemon=True
        )
        self._supervising.start()

    def stop(self) -> None:
        self._stopping.set()
        self._supervising.join(2)

    def _follow(self, lineage: Lineage) -> None:
        trouble = ""
        while not self._stopping.wait(_TURN_SECONDS):
            try:
                lineage.archive.refresh()
                self._wanted, trouble = lineage.serving(), ""
            except (UnusableInput, ModelError) as error:
                if str(error) != trouble:
                    log.warning("keeping the model in service: %s", trouble := str(error))
