"""The worker's loop on Kafka: follow the assignment, fetch, score, publish, and now and then checkpoint."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from coefficients.model.model import Model
from scorer.kafka.reader import TopicReader
from scorer.kafka.settings import BrokerError, Kafka
from scorer.kafka.topics import Cluster
from scorer.runtime.child import report
from scorer.worker.checkpoints import next_checkpoint, recover
from scorer.worker.control import Control
from scorer.worker.faust_driver import Assignment, FaustDriver
from scorer.worker.metrics import WorkerHealth
from scorer.worker.outputs import RecordBatch
from scorer.worker.partition import OwnedPartition
from scorer.worker.processor import Processor, model_key_of
from windows.arrays import HOUR

_FETCH_SECONDS = 0.2
_HOUSEKEEPING_SECONDS = 1.0

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class WorkerSettings:
    """The options of `msofa serve`. Workers that share topics must agree on the first three."""

    clock: Literal["wall", "event"]
    admit: Literal["event", "first-event"]
    timezone: str | None
    checkpoint_seconds: float
    session_seconds: float
    accept_data_loss: bool


class Worker:
    """Owns the partitions that its consumer group assigns. `wanted` gives the model that should serve."""

    def __init__(
        self,
        processor: Processor,
        settings: WorkerSettings,
        wanted: Callable[[], Model],
        health: WorkerHealth,
    ) -> None:
        self.stopping = False
        self._processor, self._settings, self._wanted, self._health = processor, settings, wanted, health
        self._kafka, self._cluster = processor.kafka, processor.cluster
        self._history, self._metrics = processor.history, processor.metrics
        self._partitions = processor.cluster.partitions[processor.kafka.events]
        self._assignment = Assignment(-1, frozenset())
        self._owned: dict[int, OwnedPartition] = {}
        self._model = ""
        self._claim_at = self._checkpoint_at = self._housekeeping_at = 0.0

    def holds(self, partition: int) -> bool:
        return partition in self._assignment.partitions

    async def run(self) -> None:
        self._driver = FaustDriver(self._kafka, self._cluster.workarounds, self._settings.session_seconds)
        try:
            while not self.stopping:
                await self._step()
            await self._checkpoint_all()
        finally:
            await self._driver.stop()

    async def _step(self) -> None:
        if (assignment := await self._driver.assignment()) is None:
            self._health.waiting = "joining the consumer group"
            await asyncio.sleep(0.02)
            return
        if assignment != self._assignment:
            self._change_assignment(assignment)
        if time.monotonic() >= self._housekeeping_at:
            await self._do_housekeeping()
        if unclaimed := assignment.partitions - self._owned.keys() - self._health.halted.keys():
            self._health.waiting = "recovering partitions"
            if time.monotonic() >= self._claim_at:
                await self._take_over(sorted(unclaimed))
        else:
            self._health.waiting = None
        await self._score_a_batch()
        if time.monotonic() >= self._checkpoint_at:
            await self._checkpoint_all()

    def _change_assignment(self, assignment: Assignment) -> None:
        if max(assignment.partitions, default=0) >= self._partitions:
            raise BrokerError(f"{self._kafka.events} has gained partitions, which would split its stays")
        # After a generation that this worker missed, any partition may have had another owner.
        unbroken = assignment.generation == self._assignment.generation + 1
        self._release([at for at in self._owned if not (unbroken and at in assignment.partitions)])
        self._health.halted = {
            at: why for at, why in self._health.halted.items() if at in assignment.partitions
        }
        self._assignment, self._claim_at = assignment, 0.0
        log.info("assigned", extra={"partitions": sorted(assignment.partitions)})

    def _release(self, partitions: Iterable[int]) -> None:
        for partition in partitions:
            del self._owned[partition]
            self._metrics.stays.remove(self._processor.state.drop(partition))
        self._update_gauges()

    async def _take_over(self, partitions: list[int]) -> None:
        started = time.monotonic()
        self._claim_at = started + self._settings.session_seconds / 10
        if not await self._driver.is_member(self._assignment):
            return
        epochs = await self._driver.publish(
            [self._control(at, Control(control="claim")) for at in partitions]
        )
        try:
            found = await asyncio.to_thread(read_changelog, self._kafka, self._cluster, partitions)
            firsts = await asyncio.to_thread(first_offsets, self._kafka, self._cluster, partitions)
        except BrokerError as error:
            log.error("cannot read the checkpoints, and will try again", extra={"cause": str(error)})
            return
        if not await self._driver.is_member(self._assignment):  # what was read may be a later owner's
            return
        for partition, epoch in zip(partitions, epochs, strict=True):
            owned = self._owned[partition] = OwnedPartition(
                partition, epoch, 0, self._model, end=epoch + 1, awaited=epoch
            )
            recover(owned, found.pop(partition), self._partitions, self._processor.state, self._history)
            # Look for a gap before writing anything, so that a halted partition keeps its checkpoint.
            if not owned.halt_reason and firsts[partition] > owned.position:
                self._handle_gap(owned, firsts[partition])
        self._halt_failed()
        taken = [self._owned[partition] for partition in partitions if partition in self._owned]
        for batches in self._processor.flush(self._owned):
            await self._driver.publish(batches)
        # No row goes out until the changelog says where this owner starts, so its successor starts there too.
        if taken and not await self._checkpoint(taken):
            self._release([owned.partition for owned in taken])
            return
        self._update_gauges()
        positions = {owned.partition: owned.position for owned in taken}
        log.info("recovered", extra={"offsets": positions, "seconds": round(time.monotonic() - started, 3)})

    def _control(self, partition: int, control: Control) -> RecordBatch:
        value = control.model_dump_json(exclude_none=True).encode()
        headers = self._processor.control_headers.for_control(partition)
        return RecordBatch(self._kafka.events, partition, [None], [value], [headers])

    async def _score_a_batch(self) -> None:
        positions = {partition: owned.position for partition, owned in self._owned.items()}
        wait = min(_FETCH_SECONDS, self._settings.checkpoint_seconds)
        fetched = await self._driver.fetch(self._assignment, positions, wait)
        for partition, part in fetched.items():
            self._owned[partition].end = max(self._owned[partition].end, part.end)
        if moved := {at: part for at, part in fetched.items() if part.position > positions[at]}:
            self._update_gauges()
            for batches in self._processor.score(self._owned, moved):
                await self._driver.publish(batches)
            self._update_gauges()
        for partition, part in fetched.items():
            if part.deleted:
                firsts = await asyncio.to_thread(first_offsets, self._kafka, self._cluster, [partition])
                self._handle_gap(self._owned[partition], firsts[partition])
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
            log.error("partition halted", extra={"partition": owned.partition, "cause": owned.halt_reason})
            report(halted=owned.halt_reason)
            self._health.halted = self._health.halted | {owned.partition: str(owned.halt_reason)}
            self._release([owned.partition])

    async def _do_housekeeping(self) -> None:
        """Confirm the group's membership, and put the hour and the model into each partition's log."""
        self._housekeeping_at = time.monotonic() + _HOUSEKEEPING_SECONDS
        if (model := self._wanted()).version != self._model:
            self._history.load(model.version)
            self._model = model.version
            self._metrics.serving(model)
            log.info("model in service", extra={"version": model.version})
        if not await self._driver.is_member(self._assignment):
            return
        self._health.heard_from_broker()
        caught_up = [owned for owned in self._owned.values() if owned.position > owned.awaited]
        due = [(owned, control) for owned in caught_up if (control := self._control_due(owned))]
        offsets = await self._driver.publish([self._control(owned.partition, what) for owned, what in due])
        for (owned, _), offset in zip(due, offsets, strict=True):
            owned.awaited = offset

    def _control_due(self, owned: OwnedPartition) -> Control | None:
        if owned.model != self._model:
            return Control(control="model", model=self._model)
        if owned.clock_ms <= int(time.time() * 1000) // HOUR * HOUR:
            return Control(control="clock")
        return None

    async def _checkpoint_all(self) -> None:
        if owned_partitions := [owned for owned in self._owned.values() if owned.committed != owned.position]:
            await self._checkpoint(owned_partitions)
            in_use = {model_key_of(self._model)}
            for at, owned in self._owned.items():
                in_use |= {model_key_of(owned.model), *self._processor.state.model_keys(at)}
            self._history.keep_only(in_use)
            self._checkpoint_at = time.monotonic() + self._settings.checkpoint_seconds

    async def _checkpoint(self, owned_partitions: Sequence[OwnedPartition]) -> bool:
        """Save progress, in the one order that is safe to interrupt. False if the partitions have moved."""
        # 1. The rows. The broker has them all, because this is called only between batches.
        changed = [owned for owned in owned_partitions if owned.saved != owned.position]

        # 2. The segments, and behind them on the same partition the manifest that makes them count.
        await self._driver.publish([next_checkpoint(owned, self._processor) for owned in changed])

        # 3. The offsets. Recovery trusts the manifest; these pace producers, show lag and prove ownership.
        positions = {owned.partition: owned.position for owned in owned_partitions}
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

    def _update_gauges(self) -> None:
        metrics, counts = self._metrics, self._processor.state.counts()
        metrics.active.set(counts.active)
        metrics.awaiting.set(counts.awaiting)
        metrics.parked.set(counts.parked)
        metrics.partitions.set(len(self._owned))
        metrics.lag.set(sum(max(0, owned.end - owned.position) for owned in self._owned.values()))


def read_changelog(kafka: Kafka, cluster: Cluster, partitions: list[int]) -> dict[int, dict[bytes, bytes]]:
    with TopicReader(kafka, kafka.changelog, cluster=cluster, partitions=partitions) as reader:
        return reader.compacted()


def first_offsets(kafka: Kafka, cluster: Cluster, partitions: list[int]) -> dict[int, int]:
    """Where the input that the broker still has begins."""
    with TopicReader(kafka, kafka.events, cluster=cluster, partitions=partitions) as reader:
        return {partition: held.start for partition, held in reader.offsets().items()}
