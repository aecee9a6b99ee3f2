"""The learner's process. Its worker sends heartbeats while elected, and serves its figures."""

import json
import logging
import os
import sys
from pathlib import Path

from coefficients.errors import ModelError
from scorer.errors import UnusableInput
from scorer.kafka.models import ModelArchive
from scorer.kafka.settings import Kafka
from scorer.learning.learner import Learner
from scorer.learning.lineage import Lineage, find
from scorer.runtime.child import ParentProcess, report
from scorer.runtime.logs import log_as_json
from scorer.store.store import Store

_LEASE_SECONDS = 3  # without a heartbeat for so long, the worker has stalled and its learner must not write

log = logging.getLogger("scorer.learning")


def main(
    where: str | dict[str, str],
    version: str,
    frozen: bool,
    learn_from_test: bool,
    training_days: int,
    log_level: str,
) -> None:
    worker = ParentProcess(on_end=lambda: os._exit(0))
    log_as_json(log_level)
    try:
        storage = Store(Path(where)) if isinstance(where, str) else Kafka.from_options(**where)
        archive = ModelArchive(storage)
        lineage = Lineage(archive, find(archive, version), frozen)
        if frozen:  # other workers do this as they start
            lineage.announce()
        learner = Learner(
            storage,
            lineage,
            learn_from_test,
            training_days,
            report=lambda figures: report(figures=figures),
            confirm=lambda: worker.wait_for_heartbeat(_LEASE_SECONDS),
        )
        while True:
            learner.step()
    except (UnusableInput, ModelError) as error:
        log.error("the live refit stopped: %s", error)
    except Exception:
        log.exception("the live refit failed")
    os._exit(1)


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
