"""Keeps the board up to date with the risk topic or the store, and knows when it is out of date."""

import asyncio
import logging
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime

from scorer.kafka.client import Client, RecordsLost, Refused
from scorer.kafka.offsets import WorkerProgress
from scorer.kafka.reader import TopicReader, TopicRecord
from scorer.kafka.settings import BrokerError, Kafka
from scorer.store.database import StoreUnavailable
from scorer.store.log import StoredRecord
from scorer.store.store import Store
from scorer.vocabulary.alert_limits import AlertLimits
from scorer.ward.board import DAY, GRACE_SECONDS, HOUR, Board
from scorer.ward.freshness import NEVER, TimeLag, WorkerWatch
from scorer.ward.views import Feed

PATIENCE_SECONDS = 5.0  # the page says NOT LIVE after this long without proof that it is current
UNSCORED_SECONDS = 12.0  # the same for the workers, whose proof takes up to 6 s to arrive
_ASKING_SECONDS = 2
_PUSH_SECONDS = 0.1
_SWEEP_SECONDS = 2.0
_PROBE_SECONDS = 1.0
_BATCH = 2000
_STORE_POLL_SECONDS = 0.025
_RECENT_SECONDS = 14 * DAY  # as long as the risk topic keeps a row
_HOUR_FIELD = re.compile(rb'"hour": ?([0-9]+)')
_WITHDRAWN, _DISCHARGED = re.compile(b'"withdrawn": ?true'), re.compile(b'"discharged": ?true')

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


class RiskFeed(ABC):
    """Reads rows into `board`, and tells the open pages which stays have changed."""

    def __init__(self, marks: AlertLimits) -> None:
        self.board = Board(marks)
        self.subscribers: set[Subscriber] = set()
        self.reading = TimeLag()
        self.shown_at = NEVER  # the board shows all that was published before this `time.monotonic()`
        self._started = self._heard_at = time.monotonic()
        self._scored_at = NEVER
        # The stays that were on the page when rows were lost. An open stay gets a new row within an hour.
        self._awaited: set[str] = set()
        self._awaited_until = NEVER

    @abstractmethod
    def _jobs(self) -> Iterable[Coroutine[None, None, None]]:
        """They read the rows, and keep `reading`, `_heard_at` and `_scored_at` up to date."""

    @property
    def loaded(self) -> bool:
        """Whether the topic has been read to its end. Until then the board holds old stays and scores."""
        return self.shown_at > NEVER

    def status(self) -> Feed:
        now = time.monotonic()
        newest = datetime.fromtimestamp(self.board.newest_row, UTC) if self.board.newest_row else None
        feed = Feed("live", newest, self.board.unreadable)
        if self._heard_at < now - PATIENCE_SECONDS:
            feed.state = "disconnected"
        elif not self.loaded:
            feed.state = "loading"
        elif self.shown_at < now - PATIENCE_SECONDS or self._awaited:
            feed.state = "behind"
        elif self._scored_at < now - UNSCORED_SECONDS:
            is_starting = self._scored_at == NEVER and self._started >= now - UNSCORED_SECONDS
            feed.state = "loading" if is_starting else "unscored"
        return feed

    async def run(self) -> None:
        tasks = [asyncio.create_task(job) for job in (*self._jobs(), self._push())]
        try:
            await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    def _read(self, records: Iterable[tuple[bytes, float]], next_offsets: dict[int, int]) -> None:
        """Take records, each with the time at which it was published."""
        now = time.time()
        self.board.read(records)
        if self.reading.reached(next_offsets):
            if self.loaded:
                self._notify(self.board.refresh(now))
            else:
                self.board.sweep(now)
                self._notify(set(self.board.in_unit))
            self.shown_at = self.reading.current_at  # last, since other threads go by it

    def _start_again(self) -> None:
        self._notify(set(self.board.in_unit))
        self.shown_at = NEVER
        self.board, self.reading = Board(self.board.marks), TimeLag()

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


class TopicFeed(RiskFeed):
    """Reads the risk topic."""

    def __init__(self, kafka: Kafka, marks: AlertLimits) -> None:
        super().__init__(marks)
        self._kafka = kafka
        self._refused: set[str] = set()

    def _jobs(self) -> Iterable[Coroutine[None, None, None]]:
        return self._follow(), self._probe_broker(), self._probe_workers()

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
                    now = time.time()
                    rows = ((record.value or b"", _published_at(record, now)) for record in records)
                    self._read(rows, reader.next_offsets)
            # A lost row may have been a discharge, so nothing read before the gap can be trusted.
            self._awaited |= {name for name, stay in self.board.in_unit.items() if not stay.test}
            self._awaited_until = time.monotonic() + HOUR + GRACE_SECONDS
            self._start_again()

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
                    self._heard_at = asked_at
                await asyncio.sleep(_PROBE_SECONDS)

    async def _probe_workers(self) -> None:
        with closing(WorkerProgress(self._kafka)) as progress:
            workers = WorkerWatch(progress)
            while True:
                with self._asking("the workers' heartbeats"):
                    await asyncio.to_thread(workers.ask, _ASKING_SECONDS)
                    self._scored_at = workers.current_at
                await asyncio.sleep(_PROBE_SECONDS)


def _standing(records: list[StoredRecord]) -> list[StoredRecord]:
    """Those of a stay's records that a new board needs. Parsing all of them would slow a restart.

    The store's worker publishes revisions in order, so the last record of an hour is its highest.
    """
    last = {found[1]: record for record in records if (found := _HOUR_FIELD.search(record.value))}
    standing = [last[hour] for hour in sorted(last, key=int) if not _WITHDRAWN.search(last[hour].value)]
    is_quiet = bool(standing) and records[-1].time_ms < (time.time() - DAY) * 1000
    return standing[-1:] if is_quiet and _DISCHARGED.search(standing[-1].value) else standing


class StoreFeed(RiskFeed):
    """Reads the store. `scored_at` gives the last `time.monotonic()` at which no event was unscored."""

    def __init__(self, store: Store, marks: AlertLimits, scored_at: Callable[[], float]) -> None:
        super().__init__(marks)
        self._store, self._ask_scored_at = store, scored_at

    def _jobs(self) -> Iterable[Coroutine[None, None, None]]:
        return (self._follow(),)

    async def _follow(self) -> None:
        while True:
            with suppress(StoreUnavailable):
                await self._follow_until_erasure()
            await asyncio.sleep(_STORE_POLL_SECONDS)
            self._start_again()

    async def _follow_until_erasure(self) -> None:
        store = self._store
        erasures, position = store.setting("erasures"), store.risk.end()
        recent = (time.time() - _RECENT_SECONDS) * 1000
        stay_ids = [stay_id for stay_id, newest in store.risk.newest_times().items() if newest > recent]
        for records in store.risk.of_stays(stay_ids):
            self._take(_standing(records), -1)
            self._heard_at = time.monotonic()
            await asyncio.sleep(0)
        while store.setting("erasures") == erasures:
            self._heard_at, self._scored_at = time.monotonic(), self._ask_scored_at()
            self.reading.note_ends(self._heard_at, {0: (end := store.risk.end())})
            records, position = store.risk.read(position, _BATCH) if position < end else ([], position)
            self._take(records, position)
            await asyncio.sleep(0 if position < end else _STORE_POLL_SECONDS)

    def _take(self, records: list[StoredRecord], position: int) -> None:
        self._read(((record.value, record.time_ms / 1000) for record in records), {0: position})
