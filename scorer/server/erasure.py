"""Removing stays from the store or from Kafka's topics, whether or not a server is running."""

import time
from collections.abc import Collection, Sequence
from contextlib import closing, suppress
from pathlib import Path

from scorer.errors import UnusableInput
from scorer.kafka.offsets import WorkerProgress
from scorer.kafka.settings import BrokerError, Kafka
from scorer.kafka.topics import connect, limit_compaction_lag
from scorer.learning.store import erase_training_data
from scorer.server.scoring import ScoringOptions
from scorer.store.database import StoreInUse, locked
from scorer.store.store import Store
from scorer.worker.erasure import request_erasure
from scorer.worker.store_driver import StoreWorker

_PATIENCE_SECONDS = 300
_WORKER_SECONDS = 20


def erase_stays(directory: Path, stay_ids: Collection[str]) -> None:
    """Return once no file of the store, and no running server, holds anything of these stays.

    That covers events, rows, rejects, checkpoints and training data. The gateway's tables are not changed.
    """
    with Store(directory) as store:
        if store.setting("model") is None:  # no worker has scored this store
            store.erase(stay_ids)
        else:
            erase_training_data(store, stay_ids)  # for the next learner, which the worker starts as it erases
            store.request_erasure(stay_ids)
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while store.requested_erasures():
            with suppress(StoreInUse), locked(directory):
                options = ScoringOptions.saved(store)
                worker = StoreWorker(store, options.settings())
                worker.stopping.set()  # so that a full disk is an error, and is not waited out
                worker.recover(options.model)
                worker.erase_requested()
            if time.monotonic() > deadline:
                raise UnusableInput(f"the server on {directory} has not erased the stays yet: see its log")
            time.sleep(0.05)
        store.database.scrub()


def erase_from_topics(
    kafka: Kafka, stay_ids: Sequence[str], wait_seconds: float = _WORKER_SECONDS
) -> list[str]:
    """Remove stays from the workers, the learner, the ward servers and the compacted topics.

    Returns a sentence for each part that is not done. The other topics keep the stays until their retention.
    """
    pending = []
    erase_training_data(kafka, stay_ids)  # first, since the learner reads the lists again when it is told
    ends = request_erasure(kafka, stay_ids)
    try:
        if not connect(kafka).embedded:
            limit_compaction_lag(kafka)
    except BrokerError as error:
        pending.append(f"the broker may never compact the stays away: set max.compaction.lag.ms ({error})")
    deadline = time.monotonic() + wait_seconds
    with closing(WorkerProgress(kafka)) as workers:
        while not workers.scored_up_to(ends):
            if time.monotonic() > deadline:
                return [
                    *pending,
                    "no worker has erased the stays from its checkpoints yet: the next to run will",
                ]
            time.sleep(0.1)
    return pending
