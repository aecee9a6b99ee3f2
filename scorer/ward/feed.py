"""Keeps a board up with the risk topic, and knows when it is not."""

import asyncio
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from confluent_kafka import KafkaException, Message, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec

from scorer.kafka.reader import RecordsLost, TopicReader
from scorer.kafka.settings import Kafka
from scorer.kafka.topics import Cluster
from scorer.ward.board import Board
from scorer.ward.views import Feed, Marks

PATIENCE_SECONDS = 5.0  # without proof of being current, after which the page says that it is not
_PUSH_SECONDS = 0.1
_SWEEP_SECONDS = 2.0
_PROBE_SECONDS = 1.0
_BATCH = 2000


class Watcher:
    """What one open page has not been told yet. A slow one holds ids, never a queue of updates."""

    def __init__(self) -> None:
        self.changed: set[str] = set()
        self.woken = asyncio.Event()


class RiskFeed:
    def __init__(self, kafka: Kafka, cluster: Cluster, marks: Marks) -> None:
        self.board = Board(marks)
        self.watchers: set[Watcher] = set()
        self._kafka, self._cluster = kafka, cluster
        self._positions: dict[int, int] = {}
        self._goals: deque[tuple[float, dict[int, int]]] = deque(maxlen=600)  # the topic's ends, and when
        self.current_at: float | None = None  # everything published before then has been read
        self._broker_heard_at = time.monotonic()

    @property
    def loaded(self) -> bool:
        """Until then the board holds the past: patients who have left, and old scores."""
        return self.current_at is not None

    def status(self) -> Feed:
        long_ago = time.monotonic() - PATIENCE_SECONDS
        newest = datetime.fromtimestamp(self.board.newest_row, UTC) if self.board.newest_row else None
        feed = Feed("live", newest, self.board.unreadable)
        if self._broker_heard_at < long_ago:
            feed.state = "disconnected"
        elif self.current_at is None:
            feed.state = "loading"
        elif self.current_at < long_ago:
            feed.state = "behind"
        return feed

    async def run(self) -> None:
        tasks = [asyncio.create_task(job) for job in (self._follow(), self._probe(), self._push())]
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
                TopicReader(self._kafka, self._kafka.risk, cluster=self._cluster) as reader,
                ThreadPoolExecutor(1) as thread,  # leaving waits for the poll, before the reader closes
            ):
                while True:
                    self._read(await loop.run_in_executor(thread, reader.poll, 0.1, _BATCH))
            # A lost row may have been a discharge, so nothing read before the gap can be trusted.
            self._tell(set(self.board.in_unit))
            self.board, self.current_at = Board(self.board.marks), None
            self._positions.clear()
            self._goals.clear()

    def _read(self, records: list[Message]) -> None:
        now = time.time()
        self.board.read((record.value() or b"", _published(record, now)) for record in records)
        self._positions.update({record.partition() or 0: (record.offset() or 0) + 1 for record in records})
        while self._goals and all(self._positions.get(at, 0) >= end for at, end in self._goals[0][1].items()):
            if self.loaded:
                self._tell(self.board.refresh(now))
            else:
                self.board.sweep(now)
                self._tell(set(self.board.in_unit))
            self.current_at = self._goals.popleft()[0]

    async def _probe(self) -> None:
        """A quiet topic and a lost broker look the same to a consumer, so ask where the topic ends."""
        admin = AdminClient(self._kafka.client_config())
        partitions = [
            TopicPartition(self._kafka.risk, at) for at in range(self._cluster.partitions[self._kafka.risk])
        ]

        async def offsets(which: Any) -> dict[int, int]:
            asked = admin.list_offsets(dict.fromkeys(partitions, which), request_timeout=2)
            answers = await asyncio.gather(*map(asyncio.wrap_future, asked.values()))
            return {at.partition: answer.offset for at, answer in zip(asked, answers, strict=True)}

        while True:
            with suppress(KafkaException):
                asked_at = time.monotonic()
                ends, starts = await offsets(OffsetSpec.latest()), await offsets(OffsetSpec.earliest())
                self._broker_heard_at = time.monotonic()
                self._goals.append((asked_at, {at: end for at, end in ends.items() if end > starts[at]}))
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
                self._tell(changed)

    def _tell(self, changed: set[str]) -> None:
        for watcher in self.watchers if changed else ():
            watcher.changed |= changed
            watcher.woken.set()


def _published(record: Message, now: float) -> float:
    milliseconds = record.timestamp()[1]
    return min(now, milliseconds / 1000) if milliseconds > 0 else now
