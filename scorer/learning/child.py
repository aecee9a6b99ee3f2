"""The learner's process. Its worker writes a byte each second while elected, and reads figures from it."""

import json
import logging
import os
import sys
import threading
import time

from coefficients.errors import ModelError
from scorer.errors import UnusableInput
from scorer.kafka.models import ModelArchive
from scorer.kafka.settings import Kafka
from scorer.learning.learner import Learner
from scorer.learning.lineage import Lineage, find
from scorer.runtime.logs import log_as_json

_LEASE_SECONDS = 3

log = logging.getLogger("scorer.learning")


class Lease:
    """Keeps the learner of a stalled worker from writing, and ends that of a dead one."""

    def __init__(self) -> None:
        self._renewed = time.monotonic()
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        while os.read(sys.stdin.fileno(), 4096):
            self._renewed = time.monotonic()
        os._exit(0)

    def wait(self) -> None:
        while time.monotonic() - self._renewed > _LEASE_SECONDS:
            time.sleep(0.1)


def main(
    address: str, prefix: str, version: str, frozen: bool, learn_from_test: bool, log_level: str
) -> None:
    lease = Lease()
    log_as_json(log_level)
    try:
        kafka = Kafka.from_options(address, prefix)
        archive = ModelArchive(kafka)
        lineage = Lineage(archive, find(archive, version), frozen)
        if frozen:  # other workers do this as they start
            lineage.announce()
        learner = Learner(
            kafka,
            lineage,
            learn_from_test,
            report=lambda figures: print(json.dumps(figures), flush=True),
            confirm=lease.wait,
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
