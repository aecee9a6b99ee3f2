"""The Faust agent that copies the risk topic into the sender's store. It uses only Faust's public API.

Faust may repeat or skip records, so the offsets in the store decide what is new, and a gap is read again.
"""

import asyncio
import logging
import secrets
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from math import inf
from typing import Any

import faust

from scorer.errors import UnusableInput
from scorer.kafka.client import Client
from scorer.kafka.reader import TopicReader, TopicRecord
from scorer.kafka.settings import BrokerError, Kafka, Security
from scorer.kafka.topics import connect
from scorer.rows.risk_row import read_row
from scorer.store.database import StoreUnavailable
from scorer.store.log import NO_STAY
from scorer.store.store import Store, now_ms

_ASK_SECONDS, _ANSWER_SECONDS = 0.5, 5
_STALLED_SECONDS = 30

log = logging.getLogger(__name__)


def _credentials(security: Security) -> Any:
    context = security.for_aiokafka()["ssl_context"]
    if security.username:
        return faust.SASLCredentials(
            username=security.username,
            password=security.password,
            mechanism=security.mechanism,
            ssl_context=context,
        )
    return context and faust.SSLCredentials(context)


class RiskAgent:
    """`current_at` is the last `time.monotonic()` at which the store lacked no record of the topic."""

    def __init__(self, kafka: Kafka, store: Store) -> None:
        self._kafka, self._store = kafka, store
        self.current_at, self.losses = -inf, 0
        self._writing, self._last_error = asyncio.Lock(), ""
        cluster = connect(kafka)
        store.copy_only_from(f"{cluster.id} {kafka.risk} {cluster.events_id}")
        # Each store needs every partition, so each has a group of its own.
        self._group = store.setting("group") or f"{kafka.prefix}.send-{secrets.token_hex(4)}"
        store.save_settings(group=self._group)

    async def run(self) -> None:
        """Until it is cancelled."""
        app = faust.App(
            self._group,
            broker=[f"kafka://{server}" for server in self._kafka.address.split(",")],
            broker_credentials=_credentials(self._kafka.security),
            broker_session_timeout=10,
            broker_max_poll_records=1000,
            datadir=self._store.directory / "faust",
            loop=asyncio.get_running_loop(),
            web_enabled=False,  # it would listen on every interface
            topic_allow_declare=False,
            topic_disable_leader=True,
        )

        @app.agent(app.topic(self._kafka.risk, key_serializer="raw", value_serializer="raw"), name="send")
        async def agent(stream: Any) -> None:
            async for events in stream.take_events(1000, within=0.1):
                messages = (event.message for event in events)
                await self.copy(
                    [
                        TopicRecord(one.partition, one.offset, int(one.timestamp * 1000), None, one.value, [])
                        for one in messages
                    ]
                )

        starting = asyncio.create_task(app.start())
        try:
            await self._watch(app)
        finally:
            starting.cancel()
            with suppress(TimeoutError):
                await asyncio.wait_for(app.stop(), _ANSWER_SECONDS)

    async def _watch(self, app: faust.App) -> None:
        """Keeps `current_at`, and reads what Faust has not brought in time."""
        with closing(Client(self._kafka)) as client:
            while not app.crashed:
                asked_at = time.monotonic()
                with self._waiting_out():
                    held = await asyncio.to_thread(client.offsets, self._kafka.risk, _ANSWER_SECONDS)
                    if any(self._position(at) > offsets.stop for at, offsets in held.items()):
                        # The store may only have been quicker than the answer.
                        await self._check_not_ahead(client)
                    progress_at, last = asked_at, list[int]()
                    while behind := [at for at, one in held.items() if self._position(at) < one.stop]:
                        if last != (last := list(map(self._position, behind))):
                            progress_at = time.monotonic()
                        is_deleted = any(self._position(at) < held[at].start for at in behind)
                        if is_deleted or app.crashed or time.monotonic() - progress_at > _STALLED_SECONDS:
                            async with self._writing:
                                await asyncio.to_thread(self._read_gaps, behind)
                        await asyncio.sleep(0.05)
                    self.current_at, self._last_error = asked_at, ""
                await asyncio.sleep(_ASK_SECONDS)
        raise BrokerError(f"Faust has stopped reading {self._kafka.risk}: see the log")

    async def _check_not_ahead(self, client: Client) -> None:
        async with self._writing:
            held = await asyncio.to_thread(client.offsets, self._kafka.risk, _ANSWER_SECONDS)
            if any(self._position(at) > offsets.stop for at, offsets in held.items()):
                raise UnusableInput(f"{self._kafka.risk} has lost its newest records: use a new --data")

    @contextmanager
    def _waiting_out(self) -> Iterator[None]:
        try:
            yield
        except (BrokerError, StoreUnavailable) as error:
            if str(error) != self._last_error:
                log.warning("reading rows waits", extra={"cause": str(error)})
            self._last_error = str(error)

    def _position(self, partition: int) -> int:
        return self._store.position(f"{self._kafka.risk}/{partition}") or 0

    async def copy(self, records: list[TopicRecord]) -> None:
        async with self._writing:
            with self._waiting_out():  # what fails here is a gap next time
                if gaps := await asyncio.to_thread(self._append, records):
                    await asyncio.to_thread(self._read_gaps, gaps)

    def _read_gaps(self, partitions: Iterable[int]) -> None:
        start = {at: self._position(at) for at in partitions}
        log.info("reading past Faust, to fill a gap", extra={"partitions": sorted(start)})
        with TopicReader(self._kafka, self._kafka.risk, start, list(start)) as reader:
            for at, held in reader.offsets().items():
                if 0 < start[at] < held.start:
                    self.losses += 1
                    log.error("the broker has deleted rows before they were sent", extra={"partition": at})
                reader.next_offsets[at] = max(start[at], held.start)
            for records in reader.catch_up():
                self._append(records, is_whole=True)
            for at in start:
                self._store.save_position(f"{self._kafka.risk}/{at}", reader.next_offsets[at])

    def _append(self, records: list[TopicRecord], is_whole: bool = False) -> set[int]:
        """Store the records with their offsets. Returns the partitions in which some are missing."""
        store, gaps, new, erased = self._store, set(), [], []
        positions = {at: self._position(at) for at in {record.partition for record in records}}
        for record in records:
            if record.offset > positions[record.partition] and not is_whole:
                gaps.add(record.partition)
            elif record.offset >= positions[record.partition]:
                positions[record.partition], stay_id = record.offset + 1, NO_STAY
                with suppress(ValueError):  # the senders count it
                    row, fields = read_row(record.value or b"")
                    stay_id = row.stay_id
                    erased += [stay_id] if fields.get("erased") else []
                time_ms = record.timestamp_ms if 0 < record.timestamp_ms < now_ms() else now_ms()
                new.append((stay_id, record.value or b"", time_ms))
        with store.database.transaction():
            store.risk.append([one[0] for one in new], [one[1] for one in new], [one[2] for one in new])
            if erased:
                store.erase(erased)
            for at, position in positions.items():
                store.save_position(f"{self._kafka.risk}/{at}", position)
        if erased:
            store.database.scrub()
        return gaps
