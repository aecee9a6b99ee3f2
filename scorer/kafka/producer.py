"""Writing records and waiting until the broker has them."""

import math
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Literal

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from scorer.kafka.offsets import TopicOffsets
from scorer.kafka.settings import TIMEOUT_SECONDS, BrokerError, Kafka
from scorer.kafka.topics import MAX_MODEL_BYTES, connect
from scorer.kafka.workarounds import Backpressure

_WRITE_BYTES = 1_000_000
_RECORD_OVERHEAD_BYTES = 80


def producer_config(kafka: Kafka) -> dict[str, object]:
    return kafka.client_config() | {
        "partitioner": "murmur2_random",  # Java's and aiokafka's; librdkafka's own default differs
        "enable.idempotence": True,
        "compression.type": "lz4",
        "message.timeout.ms": 0,  # the caller's timeout decides
    }


class WriteFailed(BrokerError):
    """`refusal` is the broker's reason, or None if the broker did not answer in time."""

    def __init__(self, topic: str, refusal: str | None) -> None:
        super().__init__(f"cannot write to {topic}: {refusal or 'no answer'}")
        self.refusal = refusal


class RecordWriter:
    """Writes keyed records, for one thread at a time."""

    def __init__(self, kafka: Kafka, for_models: bool = False) -> None:
        config = producer_config(kafka)
        if for_models:  # writing a model twice is harmless, and idempotence costs half a second at start-up
            config |= {"enable.idempotence": False, "max.in.flight": 1, "message.max.bytes": MAX_MODEL_BYTES}
        self._producer = Producer(config)
        self.ends: dict[int, int] = {}  # by partition, the offset after the last record stored
        self.sizes: defaultdict[int, int] = defaultdict(int)  # by partition, the bytes of the last write

    def write(
        self, topic: str, records: Iterable[tuple[str, bytes | None]], timeout: float = TIMEOUT_SECONDS
    ) -> None:
        """Return once the broker has every (key, value). After `WriteFailed` it may have some of them."""
        deadline = time.monotonic() + timeout
        errors: list[KafkaError] = []
        self.sizes.clear()

        def delivered(error: KafkaError | None, message: Message) -> None:
            if error:
                errors.append(error)
            else:
                partition = message.partition() or 0
                self.ends[partition] = (message.offset() or 0) + 1
                self.sizes[partition] += len(message) + _RECORD_OVERHEAD_BYTES

        try:
            for key, value in records:
                self._producer.produce(topic, value, key.encode(), on_delivery=delivered)
        except KafkaException as error:
            errors.append(error.args[0])
        while self._producer.flush(0.2):
            if time.monotonic() > deadline:
                self._producer.purge()
                self._producer.flush(0)
                raise WriteFailed(topic, None)
        if errors:
            raise WriteFailed(topic, errors[0].str())

    def close(self) -> None:
        self._producer.purge()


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
        self._writer = RecordWriter(kafka)
        self._offsets = TopicOffsets(kafka, kafka.events, self.cluster.partitions[kafka.events])
        self._lock = threading.Lock()
        self._backpressure = None
        if hold_back and (limit := self.cluster.workarounds.max_unscored_bytes):
            self._backpressure = Backpressure(self._offsets, limit, await_workers=hold_back == "once-scored")

    def publish(self, stay_ids: Sequence[str], messages: Sequence[bytes], timeout: float = 60) -> None:
        """Return once the broker has every message. After a `BrokerError` it may have some of them."""
        deadline = time.monotonic() + timeout
        with self._lock:
            start = size = 0
            for end, message in enumerate(messages, 1):
                size += len(message) + _RECORD_OVERHEAD_BYTES
                if size >= _WRITE_BYTES or end == len(messages):
                    self._write(zip(stay_ids[start:end], messages[start:end], strict=True), deadline)
                    start, size = end, 0

    def wait_until_scored(self, timeout: float = math.inf) -> None:
        """Return once the rows of everything published so far are on the risk topic."""
        self._wait(
            lambda: self._offsets.scored_up_to(self._writer.ends.copy()),
            time.monotonic() + timeout,
            "the workers have not scored the events in time",
        )

    def _write(self, records: Iterable[tuple[str, bytes]], deadline: float) -> None:
        if backpressure := self._backpressure:
            self._wait(backpressure.has_room, deadline, "the embedded broker is full, and no worker reads it")
        try:
            self._writer.write(self._kafka.events, records, deadline - time.monotonic())
        except WriteFailed as error:
            if error.refusal:
                raise BrokerError(f"the broker refused an event: {error.refusal}") from None
            raise BrokerError(
                f"the broker at {self._kafka.address} did not take the events in time"
            ) from None
        finally:
            if backpressure and self._writer.sizes:
                backpressure.add(self._writer.ends, self._writer.sizes)

    def _wait(self, done: Callable[[], bool], deadline: float, otherwise: str) -> None:
        while not done():
            if time.monotonic() > deadline:
                raise BrokerError(otherwise)
            self._waiting()
            time.sleep(0.02)

    def close(self) -> None:
        self._writer.close()
        self._offsets.close()

    def __exit__(self, *exception: object) -> None:
        self.close()
