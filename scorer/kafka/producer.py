"""Writing records and waiting until the broker has them."""

import asyncio
import math
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import lru_cache
from typing import Literal

from aiokafka.partitioner import murmur2
from aiokafka.record.default_records import DefaultRecordBatch, DefaultRecordBatchBuilder

from scorer.kafka.client import Client, NoAnswer
from scorer.kafka.offsets import WorkerProgress
from scorer.kafka.settings import TIMEOUT_SECONDS, BrokerError, Kafka
from scorer.kafka.topics import connect
from scorer.kafka.workarounds import Backpressure

BATCH_BYTES = 900_000  # a larger record goes alone, and Kafka's default limit has room for any event
_WRITE_BYTES = 1_000_000
_RECORD_OVERHEAD_BYTES = 80
_COMPRESSED_FROM_BYTES = 4096


@lru_cache(maxsize=1 << 18)
def key_hash(key: str) -> int:
    """Kafka's own partitioner puts a key on this number modulo the count of partitions."""
    return int(murmur2(key.encode(errors="replace"))) & 0x7FFFFFFF


def _fill_batch(
    records: Sequence[tuple[str, bytes | None]], producer: tuple[int, int], sequence: int
) -> tuple[bytes, int, int]:
    """One batch of the first records. Gives its bytes, its count of records and its size uncompressed."""
    small = (
        len(records) < 100
        and sum(len(key) + len(value or b"") for key, value in records) < _COMPRESSED_FROM_BYTES
    )
    codec = DefaultRecordBatch.CODEC_NONE if small else DefaultRecordBatch.CODEC_ZSTD
    builder = DefaultRecordBatchBuilder(2, codec, 0, *producer, sequence % 2**31, BATCH_BYTES)
    now, count = int(time.time() * 1000), 0
    for key, value in records:
        if builder.append(count, now, key.encode(), value, []) is None:
            break
        count += 1
    size = builder.size()
    return bytes(builder.build()), count, size


class RecordWriter:
    """Writes keyed records to one topic, for one thread at a time.

    It keeps to the count of partitions that it first sees, so that a key never changes its partition.
    """

    def __init__(self, kafka: Kafka, topic: str) -> None:
        self.client, self._topic, self._partitions = Client(kafka), topic, 0
        self._producer: tuple[int, int] | None = None
        self._sequences: defaultdict[int, int] = defaultdict(int)  # by partition, the records under that id
        self.ends: dict[int, int] = {}  # by partition, the offset after the last record stored
        self.sizes: defaultdict[int, int] = defaultdict(int)  # by partition, the bytes of the last write

    def write(self, records: Iterable[tuple[str, bytes | None]], timeout: float = TIMEOUT_SECONDS) -> None:
        """Return once the broker has every (key, value). After a `BrokerError` it may have some of them."""
        self.client.run(self.send(records, timeout))

    async def send(self, records: Iterable[tuple[str, bytes | None]], timeout: float) -> None:
        """`write`, as one of the client's coroutines."""
        deadline = time.monotonic() + timeout
        self.sizes.clear()
        try:
            self._partitions = self._partitions or await self.client.partition_count(self._topic, timeout)
            producer = self._producer = self._producer or await self.client.new_producer_id(timeout)
            unsent = defaultdict(list)
            for record in records:
                unsent[key_hash(record[0]) % self._partitions].append(record)
            while batches := {
                at: _fill_batch(left, producer, self._sequences[at]) for at, left in unsent.items() if left
            }:
                data = {at: batch for at, (batch, _, _) in batches.items()}
                firsts = await self.client.send(self._topic, data, deadline - time.monotonic())
                for at, (_, count, size) in batches.items():
                    del unsent[at][:count]
                    self._sequences[at] += count
                    self.ends[at] = firsts[at] + count
                    self.sizes[at] += size
        except BrokerError as error:
            self._producer = None  # it is not known which sequence numbers the broker has
            self._sequences.clear()
            raise type(error)(f"cannot write to {self._topic}: {error}") from None

    def touch_every_partition(self) -> None:
        """Delete an unused key in each. Kafka compacts the newest records only after a later write."""
        partitions = len(self.client.topic(self._topic).leaders)
        keys = {key_hash(key) % partitions: key for key in map("unused/{}".format, range(30 * partitions))}
        self.write((key, None) for key in keys.values())

    def close(self) -> None:
        self.client.close()


def _writes(stay_ids: Sequence[str], messages: Sequence[bytes]) -> Iterator[Iterable[tuple[str, bytes]]]:
    """The records, about a megabyte at a time."""
    start = size = 0
    for end, message in enumerate(messages, 1):
        size += len(message) + _RECORD_OVERHEAD_BYTES
        if size >= _WRITE_BYTES or end == len(messages):
            yield zip(stay_ids[start:end], messages[start:end], strict=True)
            start, size = end, 0


class EventProducer(AbstractContextManager["EventProducer"]):
    """Publishes events, keyed by stay, to the partitions where the workers expect them. Threads may share it.

    On the embedded broker it holds back until the workers make room. With `hold_back="once-scored"`, it
    does so only after a worker has scored something. It calls `waiting`, which may raise, while it waits.
    """

    def __init__(
        self,
        kafka: Kafka,
        hold_back: bool | Literal["once-scored"] = True,
        waiting: Callable[[], None] = lambda: None,
    ) -> None:
        self.cluster = connect(kafka)
        self._kafka, self._waiting = kafka, waiting
        self._writer = RecordWriter(kafka, kafka.events)
        self._offsets = WorkerProgress(kafka)
        self._lock = threading.Lock()
        self._backpressure = None
        if hold_back and (limit := self.cluster.workarounds.max_unscored_bytes):
            self._backpressure = Backpressure(self._offsets, limit, await_workers=hold_back == "once-scored")

    def publish(self, stay_ids: Sequence[str], messages: Sequence[bytes], timeout: float = 60) -> None:
        """Return once the broker has every message. After a `BrokerError` it may have some of them."""
        deadline = time.monotonic() + timeout
        with self._lock:
            for records in _writes(stay_ids, messages):
                self._wait_for_room(deadline)
                self._writer.client.run(self._write(records, deadline))

    async def apublish(self, stay_ids: Sequence[str], messages: Sequence[bytes], timeout: float) -> None:
        """`publish`, for one task on its own event loop. Never mix the two, and end with `disconnect`."""
        deadline = time.monotonic() + timeout
        for records in _writes(stay_ids, messages):
            if self._backpressure and self._backpressure.must_ask():
                await asyncio.to_thread(self._wait_for_room, deadline)
            await self._write(records, deadline)

    def wait_until_scored(self, timeout: float = math.inf) -> None:
        """Return once the rows of everything published so far are on the risk topic."""
        self._wait(
            lambda: self._offsets.scored_up_to(self._writer.ends.copy()),
            time.monotonic() + timeout,
            "the workers have not scored the events in time",
        )

    def _wait_for_room(self, deadline: float) -> None:
        if backpressure := self._backpressure:
            self._wait(backpressure.has_room, deadline, "the embedded broker is full, and no worker reads it")

    async def _write(self, records: Iterable[tuple[str, bytes]], deadline: float) -> None:
        try:
            await self._writer.send(records, deadline - time.monotonic())
        except NoAnswer:
            raise BrokerError(
                f"the broker at {self._kafka.address} did not take the events in time"
            ) from None
        finally:
            if self._backpressure:
                self._backpressure.add(self._writer.ends, self._writer.sizes)

    def _wait(self, done: Callable[[], bool], deadline: float, otherwise: str) -> None:
        while not done():
            if time.monotonic() > deadline:
                raise BrokerError(otherwise)
            self._waiting()
            time.sleep(0.02)

    def close(self) -> None:
        self._writer.close()
        self._offsets.close()

    async def disconnect(self) -> None:
        await self._writer.client.disconnect()

    def __exit__(self, *exception: object) -> None:
        self.close()
