"""One way to read and write topics, whether a broker or the store keeps them."""

import time
from contextlib import closing
from typing import Literal

from scorer.kafka.producer import RecordWriter
from scorer.kafka.reader import TopicReader
from scorer.kafka.settings import Kafka
from scorer.store.log import StoredLog, StoredRecord
from scorer.store.store import CompactedTable, Store

Storage = Kafka | Store


class CompactedTopic:
    """The newest value of each key of a topic. It has the methods of the store's `CompactedTable`."""

    def __init__(self, kafka: Kafka, topic: str) -> None:
        self._reader, self._writer = TopicReader(kafka, topic), RecordWriter(kafka, topic)
        self.latest_values, self.write = self._reader.latest_values, self._writer.write

    def close(self) -> None:
        self._reader.close()
        self._writer.close()


class LogReader:
    """Follows a log of the store, as `TopicReader` follows a topic of one partition."""

    def __init__(self, log: StoredLog, start: dict[int, int]) -> None:
        self._log, self.next_offsets = log, {0: start.get(0, 0)}

    def poll(self, timeout: float = 0.1, most: int = 10_000) -> list[StoredRecord]:
        records, self.next_offsets[0] = self._log.read(self.next_offsets[0], most)
        if not records:
            time.sleep(timeout)
        return records

    def close(self) -> None:
        """The store owns the connections."""


def compacted(
    storage: Storage, topic: Literal["coefficients", "patients", "training"]
) -> CompactedTopic | CompactedTable:
    return (
        storage.table(topic)
        if isinstance(storage, Store)
        else CompactedTopic(storage, getattr(storage, topic))
    )


def allow_compaction(storage: Storage) -> None:
    """Without this, a quiet topic would keep the records of an erased patient."""
    if isinstance(storage, Kafka):
        for topic in (storage.patients, storage.training):
            with closing(RecordWriter(storage, topic)) as writer:
                writer.touch_every_partition()


def risk_reader(storage: Storage, start: dict[int, int]) -> TopicReader | LogReader:
    """From these offsets on, or from the oldest row in the partitions that have none."""
    return (
        LogReader(storage.risk, start)
        if isinstance(storage, Store)
        else TopicReader(storage, storage.risk, start)
    )
