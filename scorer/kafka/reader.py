"""Following every partition of a topic, outside any consumer group."""

import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from typing import Self

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, Message, TopicPartition

from scorer.kafka.settings import BrokerError, Kafka
from scorer.kafka.topics import Cluster, connect

_PATIENCE_SECONDS = 30


class RecordsLost(BrokerError):
    """The broker deleted records before they were read."""


class TopicReader:
    """Reads from the oldest record that the broker has, or from `start` (offsets by partition).

    For one thread at a time. It rides out a broker's absence, during which `poll` returns nothing.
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
        self._assigned = False

    def _assign(self) -> None:
        """Put off until needed: on the embedded broker, other requests would queue behind the fetches."""
        if not self._assigned:
            self._assigned = True
            starts = {at: self._start.get(at, OFFSET_BEGINNING) for at in self._partitions}
            self._consumer.assign([TopicPartition(self._topic, *start) for start in starts.items()])

    def poll(self, timeout: float = 0.1, most: int = 10_000) -> list[Message]:
        """The records that are there, waiting up to `timeout` seconds for the first."""
        self._assign()
        first = self._consumer.poll(timeout)
        records = []
        for message in [] if first is None else [first, *self._consumer.consume(most - 1, 0)]:
            if not (error := message.error()):
                records.append(message)
            elif error.code() == KafkaError._AUTO_OFFSET_RESET:
                raise RecordsLost(f"the broker deleted records of {self._topic} before they were read")
            elif error.fatal() or error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
                raise BrokerError(f"cannot read {self._topic}: {error.str()}")
        return records

    def offsets(self, timeout: float = _PATIENCE_SECONDS) -> dict[int, tuple[int, int]]:
        """Each partition's first offset and end offset. Asks the broker."""
        try:
            return {
                at: self._consumer.get_watermark_offsets(TopicPartition(self._topic, at), timeout=timeout)
                for at in self._partitions
            }
        except KafkaException as error:
            raise BrokerError(f"cannot read {self._topic}: {error.args[0].str()}") from None

    def unread_ends(self, timeout: float = _PATIENCE_SECONDS) -> dict[int, int]:
        """The end offset of each partition that has records still to read. Asks the broker."""
        return self._unread({at: end for at, (first, end) in self.offsets(timeout).items() if end > first})

    def catch_up(self) -> Iterator[list[Message]]:
        """Every record that the topic holds now and that was not read yet, in batches."""
        ends, heard = self.unread_ends(), time.monotonic()
        while ends := self._unread(ends):
            if records := self.poll():
                yield records
                heard = time.monotonic()
            elif time.monotonic() - heard > _PATIENCE_SECONDS:
                raise BrokerError(f"the broker stopped sending {self._topic}")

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

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
