"""The live refit's result at the end of a replay."""

import time
from collections.abc import Callable
from contextlib import closing

from coefficients.model.model import Model
from scorer.kafka.models import ModelArchive
from scorer.kafka.reader import TopicReader
from scorer.kafka.settings import BrokerError, Kafka
from scorer.learning.lineage import Lineage, find
from scorer.learning.store import Progress

_PATIENCE_SECONDS = 120


def final_model(kafka: Kafka, check: Callable[[], None] = lambda: None) -> tuple[Model, str]:
    """The best model and the last verdict, once the learner has reviewed the whole risk topic.

    The best model is the one in service, unless a refit of another outcome waits to be pinned.
    """
    with TopicReader(kafka, kafka.risk) as rows:
        ends = rows.unread_ends()
    progress, heard = Progress(), time.monotonic()
    with TopicReader(kafka, kafka.training) as training:
        while progress.review_due or any(progress.offsets.get(at, 0) < end for at, end in ends.items()):
            check()
            for record in training.poll():
                if b"/" not in (record.key or b"/"):
                    progress, heard = Progress.model_validate_json(record.value or b""), time.monotonic()
            if time.monotonic() - heard > _PATIENCE_SECONDS:
                raise BrokerError("the live refit has stopped: see the worker's log")
    with closing(ModelArchive(kafka)) as archive:
        lineage = Lineage.of_workers(archive)
        model = find(archive, waiting.version) if (waiting := lineage.candidate()) else lineage.serving()
        return archive.with_patients(model), progress.verdict
