"""Publishing events, keyed by stay, to the partition where the workers expect them."""

import math
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from typing import Self

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer, TopicPartition

from scorer.kafka.settings import BrokerError, Kafka
from scorer.kafka.topics import connect

# The embedded broker drops a partition's oldest records beyond 5 MB, read or not.
_MAX_UNSCORED_BYTES = 2_000_000
_PIECE_BYTES = 1_000_000
_RECORD_OVERHEAD_BYTES = 80


def producer_config(kafka: Kafka) -> dict[str, object]:
    return kafka.client_config() | {
        "partitioner": "murmur2_random",  # Java's and aiokafka's; librdkafka's own default differs
        "enable.idempotence": True,
        "compression.type": "lz4",
        "message.timeout.ms": 0,  # the caller's deadline decides
    }


class WorkerProgress:
    """How far the workers have come. They commit an offset only once its rows are published."""

    def __init__(self, kafka: Kafka, partitions: int) -> None:
        # It never joins the group. Under `read_committed`, a partition would end at an open transaction.
        self._consumer = Consumer(
            kafka.consumer_config(kafka.group) | {"isolation.level": "read_uncommitted"}
        )
        self._partitions = [TopicPartition(kafka.events, number) for number in range(partitions)]

    def committed(self) -> list[int]:
        """For each partition, the first offset that is not known to be scored."""
        try:
            return [max(0, at.offset) for at in self._consumer.committed(self._partitions, timeout=2)]
        except KafkaException:
            return [0] * len(self._partitions)

    def ends(self) -> list[int]:
        """For each partition, the offset that they have to reach."""
        try:
            return [self._consumer.get_watermark_offsets(at, timeout=30)[1] for at in self._partitions]
        except KafkaException as error:
            raise BrokerError(f"cannot find the end of the events: {error.args[0].str()}") from None

    def close(self) -> None:
        self._consumer.close()


class EventProducer:
    """Safe to share between threads.

    On the embedded broker it holds back for the workers, and calls `waiting` (which may raise) meanwhile.
    """

    def __init__(
        self, kafka: Kafka, hold_back: bool = True, waiting: Callable[[], None] = lambda: None
    ) -> None:
        self.cluster = connect(kafka)
        self._kafka, self._waiting = kafka, waiting
        self._holds_back = hold_back and self.cluster.embedded
        self._producer = Producer(producer_config(kafka))
        self._progress = WorkerProgress(kafka, self.cluster.partitions[kafka.events])
        self._lock = threading.Lock()
        self._ends: dict[int, int] = {}
        self._unscored: defaultdict[int, deque[tuple[int, int]]] = defaultdict(deque)  # (end, bytes)
        self._unscored_bytes: defaultdict[int, int] = defaultdict(int)

    def publish(self, stay_ids: Sequence[str], messages: Sequence[bytes], timeout: float = 60) -> None:
        """Return once the broker has every message. After a `BrokerError` it may have some of them."""
        deadline = time.monotonic() + timeout
        with self._lock:
            start = size = 0
            for end, message in enumerate(messages, 1):
                size += len(message) + _RECORD_OVERHEAD_BYTES
                if size >= _PIECE_BYTES or end == len(messages):
                    self._wait(
                        self._has_room, deadline, "the embedded broker is full, and no worker reads it"
                    )
                    self._send(stay_ids[start:end], messages[start:end], deadline)
                    start, size = end, 0

    def wait_until_scored(self, timeout: float = math.inf) -> None:
        """Return once the rows of everything published so far are on the risk topic."""

        def scored() -> bool:
            committed = self._progress.committed()
            return all(committed[partition] >= end for partition, end in list(self._ends.items()))

        self._wait(scored, time.monotonic() + timeout, "the workers have not scored the events in time")

    def _send(self, stay_ids: Sequence[str], messages: Sequence[bytes], deadline: float) -> None:
        errors: list[KafkaError] = []
        sizes: defaultdict[int, int] = defaultdict(int)

        def delivered(error: KafkaError | None, message: Message) -> None:
            if error:
                errors.append(error)
            else:
                partition = message.partition() or 0
                self._ends[partition] = (message.offset() or 0) + 1
                sizes[partition] += len(message) + _RECORD_OVERHEAD_BYTES

        topic = self._kafka.events
        try:
            for stay_id, message in zip(stay_ids, messages, strict=True):
                self._producer.produce(topic, message, stay_id.encode(), on_delivery=delivered)
        except KafkaException as error:
            errors.append(error.args[0])
        while self._producer.flush(0.2):
            if time.monotonic() > deadline:
                self._producer.purge()
                self._producer.flush(0)
                raise BrokerError(f"the broker at {self._kafka.address} did not take the events in time")
        if self._holds_back:
            for partition, size in sizes.items():
                self._unscored[partition].append((self._ends[partition], size))
                self._unscored_bytes[partition] += size
        if errors:
            raise BrokerError(f"the broker refused an event: {errors[0].str()}")

    def _has_room(self) -> bool:
        if max(self._unscored_bytes.values(), default=0) > _MAX_UNSCORED_BYTES:
            for partition, committed in enumerate(self._progress.committed()):
                pieces = self._unscored[partition]
                while pieces and pieces[0][0] <= committed:
                    self._unscored_bytes[partition] -= pieces.popleft()[1]
        return max(self._unscored_bytes.values(), default=0) <= _MAX_UNSCORED_BYTES

    def _wait(self, done: Callable[[], bool], deadline: float, otherwise: str) -> None:
        while not done():
            if time.monotonic() > deadline:
                raise BrokerError(otherwise)
            self._waiting()
            time.sleep(0.02)

    def close(self) -> None:
        self._producer.purge()
        self._progress.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
