"""Group membership, fetching and producing through Faust, by whole batches.

This is the only file that uses private names of Faust. Its version is pinned, and the fault tests check
what is assumed here.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Coroutine, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from itertools import repeat
from typing import Any, NamedTuple, TypeVar

import aiokafka
import faust
from aiokafka import TopicPartition, errors
from aiokafka.coordinator.assignors.sticky.sticky_assignor import StickyPartitionAssignor
from faust.tables import TableManager
from faust.transport.drivers import aiokafka as driver

from scorer.kafka.aiokafka_private import FetchedRecord, GroupMember, Headers, use_own_record_reader
from scorer.kafka.client import is_retriable
from scorer.kafka.offsets import heartbeat
from scorer.kafka.producer import BATCH_BYTES
from scorer.kafka.settings import BrokerError, Kafka
from scorer.kafka.workarounds import Workarounds
from scorer.worker.outputs import RecordBatch
from scorer.worker.partition import Fetched

_MAX_BATCH_RECORDS = 250_000
_SLIGHT_LAG = 1000
_MAX_BATCH_BYTES = 64 << 20
_RECORDS_AT_ONCE = 4096  # few enough that their Python objects stay in the CPU's cache
_MAX_GATHERING_SECONDS = 0.5
_FRESH_FETCH_SECONDS = 0.004
_CREATE_TIME = 0
T = TypeVar("T")

log = logging.getLogger(__name__)


class Assignment(NamedTuple):
    """The partitions that the consumer group gives this worker in one generation."""

    generation: int
    partitions: frozenset[int]


class Backlog:
    """Chooses the partitions to read when one batch cannot take all that waits.

    Scoring costs more by the stay than by the event, so a batch goes deep into a few partitions.
    """

    def __init__(self) -> None:
        self._last = -1

    def next_turn(self, fetched: Mapping[int, Fetched]) -> dict[int, int]:
        """The end offsets of the partitions to read on. Those that are only slightly behind never wait."""
        ends, room = {}, _MAX_BATCH_RECORDS
        for partition in sorted(fetched, key=lambda partition: (partition <= self._last, partition)):
            lag = fetched[partition].end - fetched[partition].position
            if lag <= _SLIGHT_LAG:
                ends[partition] = fetched[partition].end
            elif lag <= room or room == _MAX_BATCH_RECORDS:
                ends[partition], room, self._last = fetched[partition].end, room - lag, partition
            else:
                room = 0
        return ends


class _App(faust.App):
    def _create_directories(self) -> None:
        """Nothing is kept on disk."""


class _NoTables(TableManager):
    """Turns off Faust's table recovery, which skips errors and gaps. `checkpoints` recovers instead."""

    async def on_start(self) -> None:
        await self._update_channels()  # at once: there are no tables to wait a second for
        await self.recovery.start()


@contextmanager
def _allowing_a_refused_sync() -> Iterator[None]:
    """If the embedded broker refuses a member in spite of the delay, the member joins again."""
    try:
        yield
    except errors.KafkaError as error:
        if error.args != (repr(errors.InvalidRequestError()),):
            raise
        log.warning("the group refused this member's sync, so it joins again")


def _build_app(kafka: Kafka, workarounds: Workarounds, session_seconds: float) -> faust.App:
    sign_in = kafka.security.for_aiokafka()

    class Thread(driver.AIOKafkaConsumerThread):
        async def on_start(self) -> None:
            await super().on_start()
            if workarounds.leader_delay_seconds and self._consumer:
                GroupMember(self._consumer).delay_as_leader(workarounds.leader_delay_seconds)

        def _create_worker_consumer(self, transport: Any) -> Any:
            return aiokafka.AIOKafkaConsumer(
                bootstrap_servers=kafka.address,
                client_id="msofa",
                group_id=kafka.group,
                partition_assignment_strategy=[StickyPartitionAssignor],
                enable_auto_commit=False,
                auto_offset_reset="none",  # deleted input must be an error, never a jump
                isolation_level="read_committed",
                fetch_max_wait_ms=workarounds.fetch_wait_ms,
                session_timeout_ms=int(session_seconds * 1000),
                heartbeat_interval_ms=int(session_seconds * 100),
                rebalance_timeout_ms=60_000,
                request_timeout_ms=70_000 + int(session_seconds * 1000),
                **sign_in,
            )

    class Consumer(driver.Consumer):
        """Faust's path for single messages is left idle, with its acknowledgements and its seeks."""

        def _new_consumer_thread(self) -> Thread:
            return Thread(self, loop=self.loop, beacon=self.beacon)

        async def _drain_messages(self, fetcher: Any) -> None:
            pass

        async def perform_seek(self) -> None:
            pass

        def verify_event_path(self, now: float, tp: Any) -> None:
            pass

    class Producer(driver.Producer):
        def _settings_auth(self) -> dict[str, Any]:
            return sign_in

    app = _App(
        kafka.group,
        broker=[f"kafka://{server}" for server in kafka.address.split(",")],
        broker_client_id="msofa",
        loop=asyncio.get_running_loop(),
        web_enabled=False,  # it would listen on every interface
        topic_allow_declare=False,
        topic_disable_leader=True,
        producer_acks=-1,
        producer_compression_type="zstd",  # aiokafka runs lz4 at its slowest level
        producer_max_batch_size=BATCH_BYTES,
        producer_request_timeout=30,
        stream_wait_empty=False,
        TableManager=_NoTables,
    )
    transport: Any = app.transport  # it makes the producer too, though there is a `producer_transport`
    transport.Consumer, transport.Producer = Consumer, Producer

    @app.agent(app.topic(kafka.events, value_serializer="raw"), name="events")
    async def subscription(stream: Any) -> None:
        async for _ in stream:
            raise AssertionError("records reach the worker by whole batches")

    return app


class FaustDriver:
    """The worker's connection to Kafka. The consumer runs in a thread of Faust's.

    `retrying` is called each time that a write finds no broker.
    """

    def __init__(
        self, kafka: Kafka, workarounds: Workarounds, session_seconds: float, retrying: Callable[[], None]
    ) -> None:
        self._retrying = retrying
        use_own_record_reader()
        self._topic, self._backlog = kafka.events, Backlog()
        self._tolerant = _allowing_a_refused_sync if workarounds.leader_delay_seconds else nullcontext
        self._app: Any = _build_app(kafka, workarounds, session_seconds)
        self._running = asyncio.create_task(self._app.start())

    async def stop(self) -> None:
        """Leave the group, so that its other members take over at once."""
        if self._joining:
            with suppress(TimeoutError, errors.KafkaError):
                await asyncio.wait_for(self._in_thread(GroupMember(self._consumer).leave), 3)

    async def publish(self, batches: Iterable[RecordBatch]) -> list[int]:
        """Return the offset of each batch's last record, once the broker has them all.

        A retry may repeat records, which every reader allows for.
        """
        return await asyncio.gather(*map(self._send, batches))

    async def _send(self, batch: RecordBatch) -> int:
        producer, sent, offset, warned = self._app.producer._ensure_producer(), 0, -1, False
        while sent < len(batch.values):
            builder = _fill(producer.create_batch(), batch, sent)
            try:
                receipt = await (await producer.send_batch(builder, batch.topic, partition=batch.partition))
            except errors.KafkaError as error:
                if not is_retriable(error):
                    raise BrokerError(f"the broker refuses records for {batch.topic}: {error}") from None
                if not warned:
                    log.warning("waiting for the broker", extra={"topic": batch.topic, "cause": str(error)})
                warned = True
                self._retrying()
                await asyncio.sleep(0.2)
                continue
            # This holds also without the right to read the topic's settings, and after they have changed.
            if batch.topic == self._topic and receipt.timestamp_type == _CREATE_TIME:
                raise BrokerError(
                    f"topic {batch.topic} has message.timestamp.type=CreateTime, but needs LogAppendTime"
                )
            sent += builder.record_count()
            offset = receipt.offset + builder.record_count() - 1
        return offset

    @property
    def _consumer(self) -> Any:
        return self._app.consumer._thread._consumer

    @property
    def _joining(self) -> bool:
        return self._consumer is not None and GroupMember(self._consumer).started

    def _in_thread(self, call: Callable[..., Coroutine[Any, Any, T]], *arguments: Any) -> "asyncio.Future[T]":
        loop = self._app.consumer._thread.thread_loop
        return asyncio.wrap_future(asyncio.run_coroutine_threadsafe(call(*arguments), loop))

    async def assignment(self) -> Assignment | None:
        """None while the group is being formed."""
        if self._running.done():
            self._running.result()
        if self._app.crash_reason:
            raise self._app.crash_reason
        if not self._joining:
            return None

        async def checked() -> Assignment | None:
            with self._tolerant():
                GroupMember(self._consumer).check()
            return self._assignment()

        return await self._in_thread(checked)

    def _assignment(self) -> Assignment | None:
        if (generation := GroupMember(self._consumer).generation) is None:
            return None
        return Assignment(generation, frozenset(each.partition for each in self._consumer.assignment()))

    async def is_member(self, assignment: Assignment) -> bool:
        """Whether the group's coordinator confirms, now, that the assignment stands."""

        async def ask() -> bool:
            return self._assignment() == assignment and await GroupMember(self._consumer).heartbeat()

        return await self._in_thread(ask)

    async def commit(self, assignment: Assignment, positions: Mapping[int, tuple[int, int]]) -> bool:
        """Commit each partition's checkpointed offset, with a heartbeat that tells its scored offset.

        It succeeds only while the assignment stands, which proves that no later owner exists yet.
        """
        offsets = {
            TopicPartition(self._topic, partition): (checkpointed, heartbeat(scored))
            for partition, (checkpointed, scored) in positions.items()
        }

        async def commit() -> bool:
            if self._assignment() != assignment:
                return False
            with self._tolerant(), suppress(errors.CommitFailedError, errors.IllegalStateError, TimeoutError):
                async with asyncio.timeout(5):
                    await self._consumer.commit(offsets)
                return self._assignment() == assignment
            return False

        return await self._in_thread(commit)

    async def fetch(
        self, assignment: Assignment, positions: Mapping[int, int], wait: float
    ) -> dict[int, Fetched]:
        """What the partitions hold from these offsets on. Waits up to `wait` seconds for a first record."""
        return await self._in_thread(self._fetch, assignment, positions, wait)

    async def _fetch(
        self, assignment: Assignment, positions: Mapping[int, int], wait: float
    ) -> dict[int, Fetched]:
        if self._assignment() != assignment:
            return {}
        held = GroupMember(self._consumer).assignment
        states = {each.partition: held.state_value(each) for each in held.tps}
        for each in held.tps:
            self._seek_or_pause(each, states[each.partition], positions.get(each.partition))
        fetched = {partition: Fetched(position) for partition, position in positions.items()}

        async def take(partitions: Iterable[int], wait: float) -> int:
            """Gives the count of records taken."""
            found = await self._records(partitions, wait, fetched)
            if not held.active:
                fetched.clear()
                return 0
            for each, records in found.items():
                fetched[each.partition].add(records)
            for partition, part in fetched.items():
                state = states[partition]
                part.position, part.end = state.position, state.lso or 0
                part.blocked = max(0, (state.highwater or 0) - part.end)
            return sum(map(len, found.values()))

        prefetched = any((states[at].lso or 0) > position for at, position in positions.items())
        count = await take((), wait)
        # aiokafka fetched these as the last batch began. What came since would wait for one more batch.
        if prefetched and 0 < count < _RECORDS_AT_ONCE:
            count += await take((), _FRESH_FETCH_SECONDS)

        # A backlog is taken in large batches, which cost far less an event. New arrivals are not awaited.
        ends, deadline = self._backlog.next_turn(fetched), time.monotonic() + _MAX_GATHERING_SECONDS
        taken = count
        while taken and count < _MAX_BATCH_RECORDS and time.monotonic() < deadline:
            is_full = sum(part.size for part in fetched.values()) >= _MAX_BATCH_BYTES
            if is_full or all(fetched[partition].position >= end for partition, end in ends.items()):
                break
            # Also those that have caught up: aiokafka holds all fetches back while fresh records lie unread.
            taken = await take(ends, wait)
            count += taken
        return fetched

    async def _records(
        self, partitions: Iterable[int], wait: float, fetched: Mapping[int, Fetched]
    ) -> dict[TopicPartition, list[FetchedRecord]]:
        """Of these partitions, or of any if none is named."""
        named = [TopicPartition(self._topic, partition) for partition in partitions]
        try:
            with self._tolerant(), suppress(errors.NoOffsetForPartitionError, TimeoutError):
                async with asyncio.timeout(wait + 0.1):  # else it would wait through a whole rebalance
                    return dict(
                        await self._consumer.getmany(
                            *named, timeout_ms=wait * 1000, max_records=_RECORDS_AT_ONCE
                        )
                    )
        except errors.OffsetOutOfRangeError as error:
            for each, offset in error.args[0].items():
                if each.partition in fetched and fetched[each.partition].position == offset:
                    fetched[each.partition].deleted = True
        return {}

    def _seek_or_pause(self, partition: TopicPartition, state: Any, position: int | None) -> None:
        if not state.has_valid_position or position not in (None, state.position):
            self._consumer.seek(partition, position or 0)
        if state.paused != (position is None):
            (self._consumer.resume if state.paused else self._consumer.pause)(partition)


def _fill(builder: Any, batch: RecordBatch, start: int) -> Any:
    part = slice(start, start + 10_000)
    headers: Iterable[Headers] = batch.headers[part] if batch.headers else repeat([])
    append, now = builder.append, int(time.time() * 1000)
    for key, value, extra in zip(batch.keys[part], batch.values[part], headers, strict=False):
        if append(timestamp=now, key=key, value=value, headers=extra) is None:
            break
    builder.close()
    return builder
