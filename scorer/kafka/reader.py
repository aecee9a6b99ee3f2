"""Following every partition of a topic, outside any consumer group."""

import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import AbstractContextManager, suppress
from typing import NamedTuple

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, TopicPartition

from scorer.kafka.offsets import offset_ranges
from scorer.kafka.settings import TIMEOUT_SECONDS, BrokerError, Kafka
from scorer.kafka.topics import Cluster, connect


class TopicRecord(NamedTuple):
    partition: int
    offset: int
    timestamp_ms: int  # not positive if the record has none
    key: bytes | None
    value: bytes | None  # None deletes the key from a compacted topic


class RecordsLost(BrokerError):
    """The broker deleted records before they were read."""


class TopicReader(AbstractContextManager["TopicReader"]):
    """Reads from the oldest record that the broker has, or from `start` (offsets by partition).

    For one thread at a time. While the broker is away, `poll` returns nothing.
    """

    def __init__(
        self,
        kafka: Kafka,
        topic: str,
        start: Mapping[int, int] | None = None,
        cluster: Cluster | None = None,
        partitions: Collection[int] | None = None,
    ) -> None:
        self.cluster = cluster or connect(kafka)
        self._topic = topic
        self._consumer = Consumer(kafka.consumer_config())
        self._partitions = partitions or range(self.cluster.partitions[topic])
        with suppress(KafkaException):  # without the leaders at hand, the first fetch waits half a second
            self._consumer.list_topics(topic, timeout=5)
        self._start = dict(start or {})
        self.next_offsets: dict[int, int] = {}  # where to go on, in each partition that has been read
        self._assigned = False
        self._compacted: dict[int, dict[bytes, bytes]] = {at: {} for at in self._partitions}

    def _assign(self) -> None:
        """Put off until needed: on the embedded broker, other requests would queue behind the fetches."""
        if not self._assigned:
            self._assigned = True
            starts = {at: self._start.get(at, OFFSET_BEGINNING) for at in self._partitions}
            self._consumer.assign([TopicPartition(self._topic, *start) for start in starts.items()])

    def poll(self, timeout: float = 0.1, most: int = 10_000) -> list[TopicRecord]:
        """The records that are there, waiting up to `timeout` seconds for the first."""
        self._assign()
        first = self._consumer.poll(timeout)
        records = []
        for message in [] if first is None else [first, *self._consumer.consume(most - 1, 0)]:
            if not (error := message.error()):
                partition, offset = message.partition() or 0, message.offset() or 0
                self.next_offsets[partition] = offset + 1
                records.append(
                    TopicRecord(partition, offset, message.timestamp()[1], message.key(), message.value())
                )
            elif error.code() == KafkaError._AUTO_OFFSET_RESET:
                raise RecordsLost(f"the broker deleted records of {self._topic} before they were read")
            elif error.fatal() or error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
                raise BrokerError(f"cannot read {self._topic}: {error.str()}")
        return records

    def offsets(self, timeout: float = TIMEOUT_SECONDS) -> dict[int, range]:
        """The offsets that each partition holds. Asks the broker."""
        return offset_ranges(self._consumer, self._topic, self._partitions, timeout)

    def unread_ends(self, timeout: float = TIMEOUT_SECONDS) -> dict[int, int]:
        """The end offset of each partition that has records still to read. Asks the broker."""
        return self._unread({at: held.stop for at, held in self.offsets(timeout).items() if held})

    def catch_up(self) -> Iterator[list[TopicRecord]]:
        """Every record that the topic holds now and that was not read yet, in batches."""
        ends, heard = self.unread_ends(), time.monotonic()
        while ends := self._unread(ends):
            if records := self.poll():
                yield records
                heard = time.monotonic()
            elif time.monotonic() - heard > TIMEOUT_SECONDS:
                raise BrokerError(f"the broker stopped sending {self._topic}")

    def compacted(self) -> dict[int, dict[bytes, bytes]]:
        """Catch up, and give each partition's newest value of each key, without the deleted keys."""
        for records in self.catch_up():
            for record in records:
                values, key = self._compacted[record.partition], record.key or b""
                if record.value is None:
                    values.pop(key, None)
                else:
                    values[key] = record.value
        return self._compacted

    def latest_values(self) -> dict[str, bytes]:
        """Like `compacted`, with all partitions together and the keys as text."""
        partitions = self.compacted().values()
        return {key.decode(errors="replace"): value for values in partitions for key, value in values.items()}

    def _unread(self, ends: dict[int, int]) -> dict[int, int]:
        self._assign()
        positions = self._consumer.position([TopicPartition(self._topic, at) for at in ends])
        return {
            at.partition: ends[at.partition]
            for at in positions
            if max(at.offset, self._start.get(at.partition, 0)) < ends[at.partition]
        }

    def close(self) -> None:
        self._consumer.close()

    def __exit__(self, *exception: object) -> None:
        self.close()
