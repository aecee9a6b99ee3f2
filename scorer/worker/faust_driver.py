"""Group membership, fetching and producing through Faust, by whole batches.

This is the only file that uses private names of Faust or aiokafka. Their versions are pinned, and the
fault tests check what is assumed here.
"""

import asyncio
import logging
import ssl
import time
from collections.abc import Callable, Coroutine, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from itertools import repeat
from typing import Any, NamedTuple, TypeVar

import aiokafka
import faust
from aiokafka import TopicPartition, errors
from aiokafka.consumer import fetcher
from aiokafka.coordinator.assignors.sticky.sticky_assignor import StickyPartitionAssignor
from faust.tables import TableManager
from faust.transport.drivers import aiokafka as driver

from scorer.kafka.settings import BrokerError, Kafka, Security
from scorer.kafka.workarounds import Workarounds
from scorer.worker.control import Headers
from scorer.worker.outputs import RecordBatch
from scorer.worker.partition import Fetched, FetchedRecord

_MAX_BATCH_RECORDS = 250_000
_SLIGHT_LAG = 1000
_BATCH_BYTES = 900_000  # a larger record goes alone, and Kafka's default limit has room for any event
_RECORDS_AT_ONCE = 4096  # few enough that their Python objects stay in the CPU's cache
_MAX_GATHERING_SECONDS = 0.5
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


class _BareRecords(fetcher.PartitionRecords):  # type: ignore[misc]
    """Hands over the C parser's records: wrapping each in a dataclass costs more than parsing it."""

    def __iter__(self) -> Iterator[FetchedRecord]:
        return self._records_iterator  # type: ignore[no-any-return]

    def _consumer_record(self, partition: TopicPartition, record: FetchedRecord) -> FetchedRecord:
        return record


class _App(faust.App):
    def _create_directories(self) -> None:
        """Nothing is kept on disk."""


class _NoTables(TableManager):
    """Turns off Faust's table recovery, which skips errors and gaps. `checkpoints` recovers instead."""

    async def on_start(self) -> None:
        await self._update_channels()  # at once: there are no tables to wait a second for
        await self.recovery.start()


def _let_followers_sync_first(coordinator: Any, delay_seconds: float) -> None:
    """Unlike Kafka, the embedded broker refuses a member that asks for its partitions after the leader."""
    assign = coordinator._perform_assignment

    async def assign_later(response: Any) -> Any:
        await asyncio.sleep(delay_seconds if len(response.members) > 1 else 0)
        return await assign(response)

    coordinator._perform_assignment = assign_later


@contextmanager
def _allowing_a_refused_sync() -> Iterator[None]:
    """If the embedded broker refuses a member in spite of the delay, the member joins again."""
    try:
        yield
    except errors.KafkaError as error:
        if error.args != (repr(errors.InvalidRequestError()),):
            raise
        log.warning("the group refused this member's sync, so it joins again")


def _ssl_context(security: Security) -> ssl.SSLContext | None:
    if not security.tls:
        return None
    try:
        context = ssl.create_default_context(cafile=security.ca_file)
        if security.cert_file:
            context.load_cert_chain(security.cert_file, security.key_file, security.key_password or "")
    except OSError as error:
        raise BrokerError(f"the Kafka TLS files are unusable: {error}") from None
    return context


def sign_in_settings(security: Security) -> dict[str, Any]:
    """For aiokafka. Faust's own translation falls back to plain text in silence."""
    settings: dict[str, Any] = {"security_protocol": security.protocol, "ssl_context": _ssl_context(security)}
    if security.username:
        settings["sasl_mechanism"] = security.mechanism
        settings["sasl_plain_username"] = security.username
        settings["sasl_plain_password"] = security.password
    return settings


def _build_app(kafka: Kafka, workarounds: Workarounds, session_seconds: float) -> faust.App:
    sign_in = sign_in_settings(kafka.security)

    class Thread(driver.AIOKafkaConsumerThread):
        async def on_start(self) -> None:
            await super().on_start()
            if workarounds.leader_delay_seconds and self._consumer:
                _let_followers_sync_first(self._consumer._coordinator, workarounds.leader_delay_seconds)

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
        producer_max_batch_size=_BATCH_BYTES,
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
    """The worker's connection to Kafka. The consumer runs in a thread of Faust's."""

    def __init__(self, kafka: Kafka, workarounds: Workarounds, session_seconds: float) -> None:
        fetcher.PartitionRecords = _BareRecords
        self._topic, self._backlog = kafka.events, Backlog()
        self._tolerant = _allowing_a_refused_sync if workarounds.leader_delay_seconds else nullcontext
        self._app: Any = _build_app(kafka, workarounds, session_seconds)
        self._running = asyncio.create_task(self._app.start())

    async def stop(self) -> None:
        """Leave the group, so that its other members take over at once."""
        if self._joining:
            with suppress(TimeoutError, errors.KafkaError):
                await asyncio.wait_for(self._in_thread(self._consumer._coordinator.close), 3)

    async def publish(self, batches: Iterable[RecordBatch]) -> list[int]:
        """Return the offset of each batch's last record, once the broker has them all.

        A retry may repeat records, which every reader allows for.
        """
        return await asyncio.gather(*(_send(self._app.producer._ensure_producer(), each) for each in batches))

    @property
    def _consumer(self) -> Any:
        return self._app.consumer._thread._consumer

    @property
    def _joining(self) -> bool:
        return self._consumer is not None and self._consumer._coordinator is not None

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
            # This counts as a poll: a consumer that was held up for minutes would otherwise never join again.
            with self._tolerant(), self._consumer._subscription.fetch_context():
                self._consumer._coordinator.check_errors()
            return self._assignment()

        return await self._in_thread(checked)

    def _assignment(self) -> Assignment | None:
        consumer = self._consumer
        generation = consumer._coordinator.generation
        if consumer._subscription.reassignment_in_progress or generation < 0:
            return None
        return Assignment(generation, frozenset(each.partition for each in consumer.assignment()))

    async def is_member(self, assignment: Assignment) -> bool:
        """Whether the group's coordinator confirms, now, that the assignment stands."""

        async def ask() -> bool:
            coordinator = self._consumer._coordinator
            answered = self._assignment() == assignment and await coordinator._do_heartbeat()
            return answered and not coordinator._rejoin_needed_fut.done()

        return await self._in_thread(ask)

    async def commit(self, assignment: Assignment, positions: Mapping[int, int]) -> bool:
        """Succeeds only while the assignment stands, which proves that no later owner exists yet."""

        async def commit() -> bool:
            if self._assignment() != assignment:
                return False
            with self._tolerant(), suppress(errors.CommitFailedError, errors.IllegalStateError, TimeoutError):
                async with asyncio.timeout(5):
                    await self._consumer.commit(
                        {TopicPartition(self._topic, at): offset for at, offset in positions.items()}
                    )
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
        held = self._consumer._subscription.subscription.assignment
        states = {each.partition: held.state_value(each) for each in held.tps}
        for each in held.tps:
            self._seek_or_pause(each, states[each.partition], positions.get(each.partition))
        fetched = {partition: Fetched(position) for partition, position in positions.items()}

        async def take(partitions: Iterable[int]) -> int:
            found = await self._records(partitions, wait, fetched)
            if not held.active:
                fetched.clear()
                return 0
            for each, records in found.items():
                fetched[each.partition].add(records)
            for partition, part in fetched.items():
                part.position, part.end = states[partition].position, states[partition].lso or 0
            return sum(map(len, found.values()))

        # A backlog is taken in large batches, which cost far less an event. New arrivals are not awaited.
        count = taken = await take(())
        ends, deadline = self._backlog.next_turn(fetched), time.monotonic() + _MAX_GATHERING_SECONDS
        while taken and count < _MAX_BATCH_RECORDS and time.monotonic() < deadline:
            if all(fetched[partition].position >= end for partition, end in ends.items()):
                break
            # Also those that have caught up: aiokafka holds all fetches back while fresh records lie unread.
            taken = await take(ends)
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


async def _send(producer: aiokafka.AIOKafkaProducer, batch: RecordBatch) -> int:
    sent, offset, warned = 0, -1, False
    while sent < len(batch.values):
        builder = _fill(producer.create_batch(), batch, sent)
        try:
            receipt = await (await producer.send_batch(builder, batch.topic, partition=batch.partition))
        except errors.KafkaError as error:
            if not (error.retriable or isinstance(error, errors.KafkaTimeoutError)):
                raise BrokerError(f"the broker refuses records for {batch.topic}: {error}") from None
            if not warned:
                log.warning("waiting for the broker", extra={"topic": batch.topic, "cause": str(error)})
            warned = True
            await asyncio.sleep(0.2)
        else:
            sent += builder.record_count()
            offset = receipt.offset + builder.record_count() - 1
    return offset


def _fill(builder: Any, batch: RecordBatch, start: int) -> Any:
    part = slice(start, start + 10_000)
    headers: Iterable[Headers] = batch.headers[part] if batch.headers else repeat([])
    append, now = builder.append, int(time.time() * 1000)
    for key, value, extra in zip(batch.keys[part], batch.values[part], headers, strict=False):
        if append(timestamp=now, key=key, value=value, headers=extra) is None:
            break
    builder.close()
    return builder
