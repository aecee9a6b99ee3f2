"""The worker's loop on Kafka: follow the assignment, fetch, score, publish, and now and then checkpoint."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from coefficients.model.model import Model
from scorer.kafka.client import Client, NoAnswer
from scorer.kafka.offsets import HEARTBEAT_SECONDS
from scorer.kafka.reader import TopicReader
from scorer.kafka.settings import TIMEOUT_SECONDS, BrokerError, Kafka
from scorer.runtime.child import report
from scorer.worker.checkpoints import (
    CheckpointTurns,
    next_checkpoint,
    recover,
    start_from_beginning,
    topic_change,
)
from scorer.worker.control import Control, ControlHeaders, UnreadableControl
from scorer.worker.faust_driver import Assignment, FaustDriver
from scorer.worker.metrics import WorkerHealth
from scorer.worker.outputs import RecordBatch
from scorer.worker.partition import OwnedPartition
from scorer.worker.processor import Processor

_FETCH_SECONDS = 0.2
_HOUSEKEEPING_SECONDS = 1.0
_TOPIC_CHECK_SECONDS = 1.0

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class WorkerSettings:
    """The options of `msofa serve` that only Kafka needs."""

    checkpoint_seconds: float
    session_seconds: float
    accept_data_loss: bool


class Worker:
    """Owns the partitions that its consumer group assigns. `wanted` gives the model that should serve."""

    def __init__(
        self,
        kafka: Kafka,
        processor: Processor,
        settings: WorkerSettings,
        wanted: Callable[[], Model],
        health: WorkerHealth,
    ) -> None:
        self.stopping = False
        self._processor, self._settings, self._wanted, self._health = processor, settings, wanted, health
        self._kafka, self._cluster = kafka, processor.cluster
        self._metrics = processor.metrics
        self._client = Client(kafka)
        self._topic_changed: str | None = None
        self._assignment = Assignment(-1, frozenset())
        self._owned: dict[int, OwnedPartition] = {}
        self._claim_at = self._housekeeping_at = 0.0
        self._heartbeat_at = self._topic_check_at = 0.0
        self._turns = CheckpointTurns(settings.checkpoint_seconds)

    def holds(self, partition: int) -> bool:
        return partition in self._assignment.partitions

    async def run(self) -> None:
        self._driver = FaustDriver(
            self._kafka, self._cluster.workarounds, self._settings.session_seconds, self._health.beat
        )
        try:
            while not self.stopping:
                self._health.beat()
                await self._step()
            await self._checkpoint_changed(self._owned.values())
        finally:
            await self._driver.stop()

    async def _step(self) -> None:
        if (assignment := await self._driver.assignment()) is None:
            self._health.waiting = "joining the consumer group"
            await asyncio.sleep(0.02)
            return
        if assignment != self._assignment:
            self._change_assignment(assignment)
        if not await self._topic_stands():
            await asyncio.sleep(_FETCH_SECONDS)
            return
        if time.monotonic() >= self._housekeeping_at:
            await self._do_housekeeping()
        if unclaimed := assignment.partitions - self._owned.keys() - self._health.halted.keys():
            self._health.waiting = "recovering partitions"
            if time.monotonic() >= self._claim_at:
                await self._take_over(sorted(unclaimed))
        else:
            self._health.waiting = None
        await self._score_a_batch()
        await self._checkpoint_in_turn()

    def _change_assignment(self, assignment: Assignment) -> None:
        # After a generation that this worker missed, any partition may have had another owner.
        unbroken = assignment.generation == self._assignment.generation + 1
        self._release([at for at in self._owned if not (unbroken and at in assignment.partitions)])
        self._health.halted = {
            at: why for at, why in self._health.halted.items() if at in assignment.partitions
        }
        self._assignment, self._claim_at, self._topic_check_at = assignment, 0.0, 0.0
        log.info("assigned", extra={"partitions": sorted(assignment.partitions)})

    async def _topic_stands(self) -> bool:
        """Whether the events topic was, within the last second, the one that this worker started on.

        If it has changed, every partition halts: a stay may now be split, or its offsets mean other events.
        """
        if not self._topic_changed and (asked_at := time.monotonic()) >= self._topic_check_at:
            try:
                found = await asyncio.to_thread(self._client.metadata, [self._kafka.events], timeout=2)
            except NoAnswer:
                return False
            if not (topic := found.topics.get(self._kafka.events)):
                self._health.waiting = f"topic {self._kafka.events} does not exist"
                return False
            self._topic_changed = topic_change(self._processor.topic, (topic.id, len(topic.leaders)))
            self._topic_check_at = asked_at + _TOPIC_CHECK_SECONDS
        if self._topic_changed:
            for partition in self._assignment.partitions - self._health.halted.keys():
                self._halt(partition, self._topic_changed)
        return not self._topic_changed

    def _release(self, partitions: Iterable[int]) -> None:
        for partition in partitions:
            del self._owned[partition]
            self._metrics.stays.remove(self._processor.state.drop(partition))
        self._processor.update_gauges(self._owned)

    async def _take_over(self, partitions: list[int]) -> None:
        started = time.monotonic()
        self._claim_at = started + self._settings.session_seconds / 10
        if not await self._driver.is_member(self._assignment):
            return
        epochs = await self._driver.publish(
            [self._control(at, Control(control="claim", model=self._processor.model)) for at in partitions]
        )
        try:
            found = await asyncio.to_thread(read_changelog, self._kafka, partitions)
            held = await asyncio.to_thread(self._client.offsets, self._kafka.events, TIMEOUT_SECONDS)
        except BrokerError as error:
            log.error("cannot read the checkpoints, and will try again", extra={"cause": str(error)})
            return
        if not await self._driver.is_member(self._assignment):  # what was read may be a later owner's
            return
        claimed = [
            OwnedPartition(partition, epoch, 0, self._processor.model, end=epoch + 1, awaited=epoch)
            for partition, epoch in zip(partitions, epochs, strict=True)
        ]
        self._owned |= {owned.partition: owned for owned in claimed}
        new = [
            owned for owned in claimed if not recover(owned, found.pop(owned.partition, {}), self._processor)
        ]
        if new and not await self._start_from_beginning(new):
            self._release(partitions)
            return
        for owned in claimed:
            # Look for a gap before writing anything, so that a halted partition keeps its checkpoint.
            if not owned.halt_reason and held[owned.partition].start > owned.position:
                self._handle_gap(owned, held[owned.partition].start)
        self._halt_failed()
        taken = [self._owned[partition] for partition in partitions if partition in self._owned]
        for batches in self._processor.flush(self._owned):
            await self._driver.publish(batches)
        # No row goes out until the changelog says where this owner starts, so its successor starts there too.
        if taken and not await self._checkpoint(taken):
            self._release([owned.partition for owned in taken])
            return
        self._processor.update_gauges(self._owned)
        positions = {owned.partition: owned.position for owned in taken}
        log.info("recovered", extra={"offsets": positions, "seconds": round(time.monotonic() - started, 3)})

    async def _start_from_beginning(self, new: list[OwnedPartition]) -> bool:
        """False if the broker did not answer."""
        kafka, headers = self._kafka, self._processor.control_headers
        try:
            models = await asyncio.to_thread(first_models, kafka, headers, [owned.partition for owned in new])
            first = (await asyncio.to_thread(read_changelog, kafka, [0])).get(0, {})
        except BrokerError as error:
            log.error("cannot read the first claims, and will try again", extra={"cause": str(error)})
            return False
        for owned in new:
            start_from_beginning(
                owned, models.get(owned.partition) or self._processor.model, first, self._processor
            )
        return True

    def _control(self, partition: int, control: Control) -> RecordBatch:
        headers = self._processor.control_headers.for_control(partition)
        return RecordBatch(self._kafka.events, partition, [None], [control.to_bytes()], [headers])

    async def _score_a_batch(self) -> None:
        positions = {partition: owned.position for partition, owned in self._owned.items()}
        wait = min(_FETCH_SECONDS, self._settings.checkpoint_seconds)
        fetched = await self._driver.fetch(self._assignment, positions, wait)
        if moved := {at: part for at, part in fetched.items() if part.position > positions[at]}:
            self._topic_check_at = 0.0  # a topic can be made anew within a second, so ask before every batch
        if not await self._topic_stands():
            return
        for partition, part in fetched.items():
            self._owned[partition].note_end(part, time.monotonic())
        self._processor.update_gauges(self._owned)
        if moved:
            for batches in self._processor.score(self._owned, moved):
                await self._driver.publish(batches)
            self._metrics.published(self._processor.arrivals)
            self._processor.update_gauges(self._owned)
        for partition, part in fetched.items():
            if part.deleted:
                with suppress(BrokerError):  # the next fetch meets the gap again
                    held = await asyncio.to_thread(self._client.offsets, self._kafka.events, TIMEOUT_SECONDS)
                    self._handle_gap(self._owned[partition], held[partition].start)
        if fenced := [partition for partition, owned in self._owned.items() if owned.fenced]:
            log.warning("another worker has claimed these partitions", extra={"partitions": fenced})
            self._release(fenced)
            self._claim_at = time.monotonic() + self._settings.session_seconds / 5
        self._halt_failed()

    def _handle_gap(self, owned: OwnedPartition, first: int) -> None:
        """The broker has deleted unscored input, and the partition now begins at `first`."""
        gap = f"the broker no longer has the input from offset {owned.position}, and no checkpoint covers it"
        if self._settings.accept_data_loss and first > owned.position:
            facts = {"partition": owned.partition, "cause": gap, "resumed_at": first}
            log.error("input is lost, so scores may be too low", extra=facts)
            owned.position = first
        else:
            owned.halt_reason = f"{gap}; --accept-data-loss goes on without it"

    def _halt_failed(self) -> None:
        for owned in [owned for owned in self._owned.values() if owned.halt_reason]:
            self._halt(owned.partition, str(owned.halt_reason))

    def _halt(self, partition: int, cause: str) -> None:
        log.error("partition halted", extra={"partition": partition, "cause": cause})
        report(halted=cause)
        self._health.halted = self._health.halted | {partition: cause}
        self._release(self._owned.keys() & {partition})

    async def _do_housekeeping(self) -> None:
        """Confirm the group's membership, and put the hour and the model into each partition's log."""
        self._housekeeping_at = time.monotonic() + _HOUSEKEEPING_SECONDS
        self._processor.put_in_service(self._wanted())
        if not await self._driver.is_member(self._assignment):
            return
        self._health.heard_from_broker()
        if time.monotonic() >= self._heartbeat_at:  # the ward page is live only while these commits go on
            self._heartbeat_at = time.monotonic() + HEARTBEAT_SECONDS - _HOUSEKEEPING_SECONDS / 2
            if offsets_now := {at: (each.committed or 0, each.position) for at, each in self._owned.items()}:
                await self._driver.commit(self._assignment, offsets_now)
        due = [
            (owned, what) for owned in self._owned.values() if (what := self._processor.control_due(owned))
        ]
        offsets = await self._driver.publish([self._control(owned.partition, what) for owned, what in due])
        for (owned, _), offset in zip(due, offsets, strict=True):
            owned.awaited = offset

    async def _checkpoint_in_turn(self) -> None:
        unsaved = any(owned.committed != owned.position for owned in self._owned.values())
        if unsaved and (turn := self._turns.take(list(self._owned), time.monotonic())):
            await self._checkpoint_changed(self._owned[partition] for partition in turn)
            self._turns.last_ended = time.monotonic()

    async def _checkpoint_changed(self, owned_partitions: Iterable[OwnedPartition]) -> None:
        if changed := [owned for owned in owned_partitions if owned.committed != owned.position]:
            await self._checkpoint(changed)
            self._processor.forget_unused_models(self._owned)

    async def _checkpoint(self, owned_partitions: Sequence[OwnedPartition]) -> bool:
        """Save progress, in the one order that is safe to interrupt. False if the partitions have moved."""
        # 1. The rows. The broker has them all, because this is called only between batches.
        changed = [owned for owned in owned_partitions if owned.saved != owned.position]

        # 2. The segments, and behind them on the same partition the manifest that makes them count.
        await self._driver.publish([next_checkpoint(owned, self._processor) for owned in changed])

        # 3. The offsets. Recovery trusts the manifest; these pace producers, show lag and prove ownership.
        positions = {owned.partition: (owned.position, owned.position) for owned in owned_partitions}
        if not await self._driver.commit(self._assignment, positions):
            return False

        # 4. Any later owner will read that manifest, so what it does not list can go.
        tombstones = []
        for owned in owned_partitions:
            owned.committed = owned.position
            keys, owned.obsolete_keys = sorted(owned.obsolete_keys), set()
            tombstones.append(RecordBatch(self._kafka.changelog, owned.partition, keys, [None] * len(keys)))
        await self._driver.publish(tombstones)
        return True


def read_changelog(kafka: Kafka, partitions: list[int]) -> dict[int, dict[bytes, bytes]]:
    with TopicReader(kafka, kafka.changelog, partitions=partitions) as reader:
        return reader.compacted()


def first_models(kafka: Kafka, headers: ControlHeaders, partitions: list[int]) -> dict[int, str | None]:
    """The model that each partition's first claim names. A claim of 0.1.0 names none."""
    found: dict[int, str | None] = {}
    with TopicReader(kafka, kafka.events, partitions=partitions) as reader:
        for records in reader.catch_up():
            for record in [each for each in records if each.headers and each.partition not in found]:
                with suppress(UnreadableControl):  # scoring halts there
                    if control := headers.control(record.headers, record.value, record.partition):
                        found.setdefault(record.partition, control.model)
            if len(found) == len(partitions):
                break
    return found
