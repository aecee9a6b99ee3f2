"""The worker's loop on the store, whose events are one partition with one owner.

A batch's rows go into the store in one transaction with the position that they cover. So after a crash the
worker scores again from its checkpoint up to that position, and publishes none of those rows twice.
"""

import logging
import math
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from itertools import chain, repeat
from typing import TypeVar

import numpy as np

from coefficients.model.model import Model
from scorer.errors import UnusableInput
from scorer.kafka.models import ModelArchive
from scorer.kafka.settings import TopicNames
from scorer.kafka.topics import Cluster
from scorer.store.database import StoreUnavailable
from scorer.store.log import NO_STAY
from scorer.store.store import Store, now_ms
from scorer.worker.checkpoints import next_checkpoint, recover, start_from_beginning
from scorer.worker.control import Control
from scorer.worker.metrics import WorkerHealth
from scorer.worker.outputs import RecordBatch
from scorer.worker.partition import Fetched, OwnedPartition
from scorer.worker.processor import Processor, ScoringSettings

_TOPICS = TopicNames()
_CLUSTER = Cluster("store", dict.fromkeys((_TOPICS.events, _TOPICS.risk, _TOPICS.rejects), 1))
_READER = "scoring"
_BATCH = 50_000
_STEP_SECONDS = 0.12  # a call of the engine costs much the same for one event as for hundreds
_LONGEST_PAUSE_SECONDS = 0.75
_CHECKPOINT_SECONDS = 10
_RETRY_SECONDS = 0.5
T = TypeVar("T")

log = logging.getLogger(__name__)


class StoreWorker:
    """Scores the store's events. The caller must hold the store's lock."""

    def __init__(self, store: Store, settings: ScoringSettings) -> None:
        archive = ModelArchive(store)
        archive.put(settings.model)
        self.processor = Processor.of(_TOPICS, _CLUSTER, settings, archive.get)
        self.health = WorkerHealth("recovering", heard_at=math.inf)
        self.stopping = threading.Event()
        self.scored_at = -math.inf  # the last `time.monotonic()` at which no event was unscored
        self._store, self._changelog = store, store.table("changelog")
        self._owned = OwnedPartition(0, 0, 0, "")

    @property
    def position(self) -> int:
        """Of the first event that is not scored."""
        return self._owned.position

    def run(
        self, wanted: Callable[[], Model], without_learner: Callable[[], AbstractContextManager[None]]
    ) -> None:
        """Score until `stopping` is set. `wanted` gives the model that should serve."""
        self.recover(wanted())
        checkpoint_at = time.monotonic() + _CHECKPOINT_SECONDS
        while not self.stopping.is_set():
            started, cpu_before = time.monotonic(), time.thread_time()
            self.erase_requested(without_learner)
            self.step(wanted())
            if started >= checkpoint_at:
                self.checkpoint()
                checkpoint_at = started + _CHECKPOINT_SECONDS
            if self.scored_at >= started:
                # In a burst, leave most of the time to the gateway. Larger batches also cost less an event.
                pause = min(3 * (time.thread_time() - cpu_before), _LONGEST_PAUSE_SECONDS)
                self.stopping.wait(max(pause, started + _STEP_SECONDS - time.monotonic()))
        self.checkpoint()

    def recover(self, model: Model) -> None:
        """Come back to where the last owner's rows end."""
        started, processor = time.monotonic(), self.processor
        processor.put_in_service(model)
        epoch = self._add_control(Control(control="claim", model=model.version))
        self._owned = owned = OwnedPartition(0, epoch, 0, model.version, end=epoch + 1, awaited=epoch)
        records = {
            key.encode(): value for key, value in self._store.table("changelog").latest_values().items()
        }
        if not recover(owned, records, processor):
            first_claim = Control.model_validate_json(self._store.events.of_stay(NO_STAY)[0].value)
            start_from_beginning(owned, first_claim.model or model.version, {}, processor)
        self._refuse_if_halted()
        published = self._store.position(_READER) or 0
        restored = list(chain.from_iterable(processor.flush({0: owned})))
        if owned.position >= published:  # rows that other options, or another version, have changed
            self._publish(restored)
        while owned.position < published:
            self._score(published)
        log.info(
            "recovered", extra={"offset": owned.position, "seconds": round(time.monotonic() - started, 3)}
        )

    def step(self, model: Model) -> None:
        """Score one batch, and publish its rows."""
        owned, processor = self._owned, self.processor
        self.health.beat()
        processor.put_in_service(model)
        if control := processor.control_due(owned):
            owned.awaited = self._add_control(control)
        asked_at, owned.end = time.monotonic(), self._store.events.end()
        if owned.position < owned.end:
            self._publish(self._score(owned.end))
            processor.metrics.published(processor.arrivals)
            processor.update_gauges({0: owned})
        if owned.position == owned.end:
            self.scored_at, self.health.waiting = asked_at, None

    def checkpoint(self) -> None:
        if self._owned.saved != self._owned.position:
            self._write(partial(self._changelog.write, self._next_checkpoint()))
            self.processor.forget_unused_models({0: self._owned})

    def erase_requested(
        self, without_learner: Callable[[], AbstractContextManager[None]] = nullcontext
    ) -> None:
        """Remove the stays that `Store.request_erasure` has named from the state and the store, at once."""
        if not (stay_ids := self._store.requested_erasures()):
            return
        self.processor.erase(self._owned, stay_ids)
        checkpoint = self._next_checkpoint()

        def erase() -> None:
            self._changelog.write(checkpoint)
            self._store.erase(stay_ids)

        with without_learner():
            self._write(erase)
        self.processor.update_gauges({0: self._owned})
        log.info("erased", extra={"stays": len(stay_ids)})

    def _next_checkpoint(self) -> list[tuple[str, bytes | None]]:
        batch = next_checkpoint(self._owned, self.processor)
        obsolete, self._owned.obsolete_keys = self._owned.obsolete_keys, set()
        records = chain(zip(batch.keys, batch.values, strict=True), zip(obsolete, repeat(None)))
        return [(key.decode(), value) for key, value in records if key]

    def _score(self, end: int) -> list[RecordBatch]:
        """Apply the next records before `end`."""
        owned = self._owned
        records, position = self._store.events.read(owned.position, _BATCH)
        if position > end:
            records, position = [record for record in records if record.position < end], end
        fetched = Fetched(position)
        if records:
            offsets, stay_ids, times, values = zip(*records, strict=True)
            fetched.values, fetched.offsets, fetched.timestamps = (
                list(values),
                [np.array(offsets)],
                [np.array(times)],
            )
            control = self.processor.control_headers.for_control(0)
            fetched.headers = {at: control for at, stay_id in enumerate(stay_ids) if stay_id == NO_STAY}
        batches = list(chain.from_iterable(self.processor.score({0: owned}, {0: fetched})))
        self._refuse_if_halted()
        return batches

    def _refuse_if_halted(self) -> None:
        if cause := self._owned.halt_reason or (self._owned.fenced and "another process scores it"):
            raise UnusableInput(f"cannot score {self._store.directory}: {cause}")

    def _publish(self, batches: list[RecordBatch]) -> None:
        def write() -> None:
            for batch in batches:
                stay_ids = (key.decode() if key else NO_STAY for key in batch.keys)
                stored = self._store.risk if batch.topic == _TOPICS.risk else self._store.rejects
                stored.append(stay_ids, [value or b"" for value in batch.values], repeat(now_ms()))
            self._store.save_position(_READER, self._owned.position)

        if batches:
            self._write(write)

    def _add_control(self, control: Control) -> int:
        """Returns the record's position."""
        return self._write(lambda: self._store.events.append([NO_STAY], [control.to_bytes()], [now_ms()])) - 1

    def _write(self, write: Callable[[], T]) -> T:
        """Do it in one transaction. The state has moved on already, so a full disk is waited out."""
        waiting = self.health.waiting
        while True:
            try:
                with self._store.database.transaction():
                    result = write()
            except StoreUnavailable as error:
                if self.health.waiting != str(error):
                    log.error("scoring waits for the store", extra={"cause": str(error)})
                self.health.waiting = str(error)
                self.health.beat()
                if self.stopping.wait(_RETRY_SECONDS):
                    raise
            else:
                self.health.waiting = waiting
                return result
