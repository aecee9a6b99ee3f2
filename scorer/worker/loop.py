"""The worker's one loop: follow the assignment, fetch, score, publish, and now and then checkpoint."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterable, Mapping

from coefficients.model.model import Model
from scorer.kafka.settings import BrokerError
from scorer.worker.batch import BatchScorer
from scorer.worker.checkpoint import checkpoint
from scorer.worker.control import Control
from scorer.worker.detours import Detours
from scorer.worker.faust_driver import Assignment, FaustDriver
from scorer.worker.health import Health
from scorer.worker.model_history import era_of
from scorer.worker.partition import Shard
from scorer.worker.publisher import RecordBatch, publish
from scorer.worker.recovery import first_offsets, read_changelog, recover
from scorer.worker.settings import WorkerSettings
from windows.arrays import HOUR

_FETCH_SECONDS = 0.2
_CHORES_SECONDS = 1.0
_RECORDS_PER_CLOCK = 500_000  # so that old events are trimmed in a fast replay too

log = logging.getLogger(__name__)


class Worker:
    def __init__(
        self, scorer: BatchScorer, settings: WorkerSettings, wanted: Callable[[], Model], health: Health
    ) -> None:
        self.stopping = False
        self._scorer, self._settings, self._wanted, self._health = scorer, settings, wanted, health
        self._kafka, self._cluster = scorer.kafka, scorer.cluster
        self._eras, self._metrics = scorer.eras, scorer.metrics
        self._partitions = scorer.cluster.partitions[scorer.kafka.events]
        self._assignment = Assignment(-1, frozenset())
        self._shards: dict[int, Shard] = {}
        self._detours = Detours(scorer.kafka, scorer.cluster)
        self._model = ""
        self._claim_at = self._checkpoint_at = self._chores_at = 0.0

    def holds(self, partition: int) -> bool:
        return partition in self._assignment.partitions

    async def run(self) -> None:
        self._driver = FaustDriver(self._kafka, self._cluster.embedded, self._settings.session_seconds)
        try:
            while not self.stopping:
                await self._turn()
            await self._checkpoint()
        finally:
            await self._driver.stop()

    async def _turn(self) -> None:
        if (assignment := await self._driver.assignment()) is None:
            self._health.waiting = "joining the consumer group"
            await asyncio.sleep(0.02)
            return
        if assignment != self._assignment:
            self._follow(assignment)
        if time.monotonic() >= self._chores_at:
            await self._do_chores()
        if unclaimed := assignment.partitions - self._shards.keys() - self._health.halted.keys():
            self._health.waiting = "recovering partitions"
            if time.monotonic() >= self._claim_at:
                await self._take_over(sorted(unclaimed))
        else:
            self._health.waiting = None
        await self._score_a_batch()
        if time.monotonic() >= self._checkpoint_at:
            await self._checkpoint()

    def _follow(self, assignment: Assignment) -> None:
        if max(assignment.partitions, default=0) >= self._partitions:
            raise BrokerError(f"{self._kafka.events} has gained partitions, which would split its stays")
        # After a generation that this worker missed, any partition may have had another owner.
        unbroken = assignment.generation == self._assignment.generation + 1
        self._release([at for at in self._shards if not (unbroken and at in assignment.partitions)])
        self._health.halted = {
            at: why for at, why in self._health.halted.items() if at in assignment.partitions
        }
        self._assignment, self._claim_at = assignment, 0.0
        log.info("assigned", extra={"partitions": sorted(assignment.partitions)})

    def _release(self, partitions: Iterable[int]) -> None:
        for partition in partitions:
            del self._shards[partition]
            self._metrics.stays.remove(self._scorer.census.drop(partition))
        self._count()

    async def _take_over(self, partitions: list[int]) -> None:
        started = time.monotonic()
        self._claim_at = started + self._settings.session_seconds / 10
        if not await self._driver.is_member(self._assignment):
            return
        epochs = await publish(
            self._driver.producer, [self._control(at, Control(control="claim")) for at in partitions]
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
            shard = self._shards[partition] = Shard(
                partition, epoch, 0, self._model, end=epoch + 1, awaited=epoch
            )
            recover(shard, found.pop(partition), self._partitions, self._scorer.census, self._eras)
            # Known before anything is written, so a checkpoint that this worker cannot read is left intact.
            if not shard.trouble and firsts[partition] > shard.position:
                self._meet_gap(shard, firsts[partition])
        self._halt_troubled()
        taken = [self._shards[partition] for partition in partitions if partition in self._shards]
        for parcels in self._scorer.flush(self._shards):
            await publish(self._driver.producer, parcels)
        # No row goes out until the changelog says where this owner starts, so its successor starts there too.
        if taken and not await checkpoint(taken, self._scorer, self._driver, self._assignment):
            self._release([shard.partition for shard in taken])
            return
        self._count()
        positions = {shard.partition: shard.position for shard in taken}
        log.info("recovered", extra={"offsets": positions, "seconds": round(time.monotonic() - started, 3)})

    def _control(self, partition: int, control: Control) -> RecordBatch:
        value = control.model_dump_json(exclude_none=True).encode()
        return RecordBatch(
            self._kafka.events, partition, [None], [value], [self._scorer.marks.control_headers(partition)]
        )

    async def _score_a_batch(self) -> None:
        shards = self._shards
        positions = {partition: shard.position for partition, shard in shards.items()}
        wait = min(_FETCH_SECONDS, self._settings.checkpoint_seconds)
        fetched = await self._driver.fetch(self._assignment, positions, wait)
        for partition, part in fetched.items():
            shards[partition].end = max(shards[partition].end, part.end)
        if moved := {at: part for at, part in fetched.items() if part.position > positions[at]}:
            self._count()
            for parcels in self._scorer.score(shards, moved):
                await publish(self._driver.producer, parcels)
            self._count()
        for partition, part in fetched.items():
            if part.deleted:
                firsts = await asyncio.to_thread(first_offsets, self._kafka, self._cluster, [partition])
                self._meet_gap(shards[partition], firsts[partition])
        if ousted := [partition for partition, shard in shards.items() if shard.ousted]:
            log.warning("another worker has claimed these partitions", extra={"partitions": ousted})
            self._release(ousted)
            self._claim_at = time.monotonic() + self._settings.session_seconds / 5
        self._halt_troubled()

    def _meet_gap(self, shard: Shard, first: int) -> None:
        """The input now begins at `first`."""
        gap = f"the broker no longer has the input from offset {shard.position}, and no checkpoint covers it"
        if self._settings.accept_data_loss and first > shard.position:
            facts = {"partition": shard.partition, "cause": gap, "resumed_at": first}
            log.error("input is lost, so scores may be too low", extra=facts)
            shard.position = first
        else:
            shard.trouble = f"{gap}; --accept-data-loss goes on without it"

    def _halt_troubled(self) -> None:
        for shard in [shard for shard in self._shards.values() if shard.trouble]:
            log.error("partition halted", extra={"partition": shard.partition, "cause": shard.trouble})
            self._health.halted = self._health.halted | {shard.partition: str(shard.trouble)}
            self._release([shard.partition])

    async def _do_chores(self) -> None:
        """Confirm the group's membership, and put the hour and the model into each partition's log."""
        self._chores_at = time.monotonic() + _CHORES_SECONDS
        if (model := self._wanted()).version != self._model:
            self._eras.load(model.version)
            self._model = model.version
            self._metrics.serving(model)
            log.info("model in service", extra={"version": model.version})
        if not await self._driver.is_member(self._assignment):
            return
        self._health.heard_from_broker()
        caught_up = [shard for shard in self._shards.values() if shard.position > shard.awaited]
        rerouted = self._detours.passed(caught_up)
        due = [(shard, control) for shard in caught_up if (control := self._control_due(shard, rerouted))]
        offsets = await publish(
            self._driver.producer, [self._control(shard.partition, what) for shard, what in due]
        )
        for (shard, _), offset in zip(due, offsets, strict=True):
            shard.awaited = offset

    def _control_due(self, shard: Shard, rerouted: Mapping[int, int]) -> Control | None:
        if shard.model != self._model:
            return Control(control="model", model=self._model)
        if rerouted.get(shard.partition) == shard.clock_offset:
            return Control(control="rerouted", through=shard.clock_offset)
        hour_turned = shard.clock <= int(time.time() * 1000) // HOUR * HOUR
        if hour_turned or (shard.confirmed and shard.position - shard.clock_offset > _RECORDS_PER_CLOCK):
            return Control(control="clock")
        return None

    async def _checkpoint(self) -> None:
        if shards := [shard for shard in self._shards.values() if shard.committed != shard.position]:
            await checkpoint(shards, self._scorer, self._driver, self._assignment)
            census = self._scorer.census
            in_use = {
                era
                for at, shard in self._shards.items()
                for era in (*census.model_keys(at), era_of(shard.model))
            }
            self._eras.keep_only(in_use | {era_of(self._model)})
            self._checkpoint_at = time.monotonic() + self._settings.checkpoint_seconds

    def _count(self) -> None:
        metrics, counts = self._metrics, self._scorer.census.counts()
        metrics.active.set(counts.active)
        metrics.awaiting.set(counts.awaiting)
        metrics.parked.set(counts.parked)
        metrics.partitions.set(len(self._shards))
        metrics.lag.set(sum(max(0, shard.end - shard.position) for shard in self._shards.values()))
