"""Keeps the board up to date with the risk topic, and knows when it is out of date."""

import asyncio
import logging
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime

from scorer.kafka.client import Client, RecordsLost, Refused
from scorer.kafka.offsets import WorkerProgress
from scorer.kafka.reader import TopicReader, TopicRecord
from scorer.kafka.settings import BrokerError, Kafka
from scorer.ward.board import GRACE_SECONDS, HOUR, Board
from scorer.ward.freshness import NEVER, TimeLag, WorkerWatch
from scorer.ward.views import Feed, Marks

PATIENCE_SECONDS = 5.0  # the page says NOT LIVE after this long without proof that it is current
UNSCORED_SECONDS = 12.0  # the same for the workers, whose proof takes up to 6 s to arrive
_ASKING_SECONDS = 2
_PUSH_SECONDS = 0.1
_SWEEP_SECONDS = 2.0
_PROBE_SECONDS = 1.0
_BATCH = 2000

log = logging.getLogger(__name__)


def _published_at(record: TopicRecord, now: float) -> float:
    """In seconds. A time that is missing or in the future counts as `now`."""
    return min(now, record.timestamp_ms / 1000) if record.timestamp_ms > 0 else now


class Subscriber:
    """The stays that one open page has not been sent yet. A slow page costs a set of ids, not a queue."""

    def __init__(self) -> None:
        self.changed: set[str] = set()
        self.woken = asyncio.Event()
        self.closed = False


class RiskFeed:
    """Reads the risk topic into `board`, and tells the open pages which stays have changed."""

    def __init__(self, kafka: Kafka, marks: Marks) -> None:
        self.board = Board(marks)
        self.subscribers: set[Subscriber] = set()
        self.reading = TimeLag()
        self._kafka = kafka
        self._started = self._broker_heard_at = time.monotonic()
        self._scored_at = NEVER
        # The stays that were on the page when rows were lost. An open stay gets a new row within an hour.
        self._awaited: set[str] = set()
        self._awaited_until = NEVER
        self._refused: set[str] = set()

    @property
    def loaded(self) -> bool:
        """Whether the topic has been read to its end. Until then the board holds old stays and scores."""
        return self.reading.current_at > NEVER

    def status(self) -> Feed:
        now = time.monotonic()
        newest = datetime.fromtimestamp(self.board.newest_row, UTC) if self.board.newest_row else None
        feed = Feed("live", newest, self.board.unreadable)
        if self._broker_heard_at < now - PATIENCE_SECONDS:
            feed.state = "disconnected"
        elif not self.loaded:
            feed.state = "loading"
        elif self.reading.current_at < now - PATIENCE_SECONDS or self._awaited:
            feed.state = "behind"
        elif self._scored_at < now - UNSCORED_SECONDS:
            feed.state = "unscored" if self._started < now - UNSCORED_SECONDS else "loading"
        return feed

    async def run(self) -> None:
        jobs = (self._follow(), self._probe_broker(), self._probe_workers(), self._push())
        tasks = [asyncio.create_task(job) for job in jobs]
        try:
            await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    async def _follow(self) -> None:
        loop = asyncio.get_running_loop()
        while True:
            with (
                suppress(RecordsLost),
                TopicReader(self._kafka, self._kafka.risk) as reader,
                ThreadPoolExecutor(1) as thread,  # leaving waits for the poll, before the reader closes
            ):
                while True:
                    records = await loop.run_in_executor(thread, reader.poll, 0.1, _BATCH)
                    self._read(records, reader.next_offsets)
            # A lost row may have been a discharge, so nothing read before the gap can be trusted.
            self._notify(set(self.board.in_unit))
            self._awaited |= {name for name, stay in self.board.in_unit.items() if not stay.test}
            self._awaited_until = time.monotonic() + HOUR + GRACE_SECONDS
            self.board = Board(self.board.marks)
            self.reading = TimeLag()

    def _read(self, records: list[TopicRecord], next_offsets: dict[int, int]) -> None:
        now = time.time()
        self.board.read((record.value or b"", _published_at(record, now)) for record in records)
        was_loaded = self.loaded
        if self.reading.reached(next_offsets):
            if was_loaded:
                self._notify(self.board.refresh(now))
            else:
                self.board.sweep(now)
                self._notify(set(self.board.in_unit))

    @contextmanager
    def _asking(self, about: str) -> Iterator[None]:
        """A failed question only gives no evidence. A refusal is logged once, since someone must mend it."""
        try:
            yield
        except BrokerError as error:
            if isinstance(error, Refused) and about not in self._refused:
                self._refused.add(about)
                log.error("the page is not live, because the broker refuses %s: %s", about, error)

    async def _probe_broker(self) -> None:
        with closing(Client(self._kafka)) as client:
            while True:
                asked_at = time.monotonic()
                with self._asking("the risk topic"):
                    held = await asyncio.to_thread(client.offsets, self._kafka.risk, _ASKING_SECONDS)
                    self.reading.note_ends(asked_at, {at: offsets.stop for at, offsets in held.items()})
                    self._broker_heard_at = asked_at
                await asyncio.sleep(_PROBE_SECONDS)

    async def _probe_workers(self) -> None:
        with closing(WorkerProgress(self._kafka)) as progress:
            workers = WorkerWatch(progress)
            while True:
                with self._asking("the workers' heartbeats"):
                    await asyncio.to_thread(workers.ask, _ASKING_SECONDS)
                    self._scored_at = workers.current_at
                await asyncio.sleep(_PROBE_SECONDS)

    async def _push(self) -> None:
        swept = 0.0
        while True:
            await asyncio.sleep(_PUSH_SECONDS)
            if time.monotonic() - swept > _SWEEP_SECONDS:
                changed, swept = self.board.sweep(time.time()), time.monotonic()
            else:
                changed = self.board.refresh(time.time()) if self.loaded else set()
            if self.loaded:
                self._notify(changed)
            waiting = self._awaited if time.monotonic() < self._awaited_until else ()
            self._awaited = {name for name in waiting if name not in self.board}

    def _notify(self, changed: set[str]) -> None:
        for subscriber in self.subscribers if changed else ():
            subscriber.changed |= changed
            subscriber.woken.set()
