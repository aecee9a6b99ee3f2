"""Following every partition of a topic, outside any consumer group."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import AbstractContextManager, suppress
from typing import NamedTuple

from scorer.kafka.aiokafka_private import Headers, PartitionRecords
from scorer.kafka.client import Client, NoAnswer, RecordsLost, Refused
from scorer.kafka.settings import TIMEOUT_SECONDS, BrokerError, Kafka

_FETCH_WAIT_SECONDS = 0.05  # a broker with no records holds up those of the others for so long
_POLL_LIMIT_SECONDS = 5


class TopicRecord(NamedTuple):
    partition: int
    offset: int
    timestamp_ms: int  # not positive if the record has none
    key: bytes | None
    value: bytes | None  # None deletes the key from a compacted topic
    headers: Headers


class TopicReader(AbstractContextManager["TopicReader"]):
    """Reads from the oldest record that the broker has, or from `start` (offsets by partition).

    Without `partitions` it reads all, also those that are added later. It is for one thread at a time.
    `RecordsLost` is raised if the broker deleted unread records, or if the topic was created again.
    """

    def __init__(
        self,
        kafka: Kafka,
        topic: str,
        start: Mapping[int, int] | None = None,
        partitions: Collection[int] | None = None,
    ) -> None:
        self.next_offsets = dict(start or {})  # where to go on, in each partition
        self._client, self._topic, self._partitions = Client(kafka), topic, partitions
        self._topic_id: str | None = None
        self._fetched: dict[int, PartitionRecords] = {}
        self._compacted: defaultdict[int, dict[bytes, bytes]] = defaultdict(dict)

    def poll(self, timeout: float = 0.1, most: int = 10_000) -> list[TopicRecord]:
        """The next records, waiting up to `timeout` seconds for one. With no broker there are none."""
        deadline = time.monotonic() + timeout
        records = self._take(most)
        with suppress(NoAnswer):
            while not records:
                self._fetch(min(_FETCH_WAIT_SECONDS, max(0, deadline - time.monotonic())))
                records = self._take(most)
                if time.monotonic() >= deadline:
                    break
        return records

    def _fetch(self, wait: float) -> None:
        try:
            topic = self._client.topic(self._topic, _POLL_LIMIT_SECONDS)
            if self._topic_id and topic.id and topic.id != self._topic_id:
                raise RecordsLost(f"{self._topic} was deleted and created again")
            self._topic_id = topic.id
            partitions = self._partitions or topic.leaders.keys()
            if not self.next_offsets.keys() >= set(partitions):
                self.offsets(_POLL_LIMIT_SECONDS)
            positions = {at: offset for at, offset in self.next_offsets.items() if at in partitions}
            self._fetched = self._client.fetch(self._topic, positions, wait, _POLL_LIMIT_SECONDS)
        except Refused as error:
            raise BrokerError(f"cannot read {self._topic}: {error}") from None

    def _take(self, most: int) -> list[TopicRecord]:
        records: list[TopicRecord] = []
        for at, unread in list(self._fetched.items()):
            records += [
                TopicRecord(at, each.offset, each.timestamp or -1, each.key, each.value, each.headers)
                for each in unread.take(most - len(records))
            ]
            self.next_offsets[at] = unread.next_fetch_offset
            if unread.exhausted:
                del self._fetched[at]
        return records

    def offsets(self, timeout: float = TIMEOUT_SECONDS) -> dict[int, range]:
        """The offsets that each partition holds. Asks the broker."""
        try:
            held = self._client.offsets(self._topic, timeout)
        except BrokerError as error:
            raise type(error)(f"cannot read {self._topic}: {error}") from None
        held = {at: offsets for at, offsets in held.items() if at in (self._partitions or held)}
        self.next_offsets = {at: offsets.start for at, offsets in held.items()} | self.next_offsets
        return held

    def unread_ends(self) -> dict[int, int]:
        """The end offset of each partition that has records still to read. Asks the broker."""
        return self._unread({at: held.stop for at, held in self.offsets().items()})

    def catch_up(self) -> Iterator[list[TopicRecord]]:
        """Every record that the topic holds now and that was not read yet, in batches."""
        ends, heard = self.unread_ends(), time.monotonic()
        while ends := self._unread(ends):
            if records := self.poll(0):
                yield records
                heard = time.monotonic()
            elif time.monotonic() - heard > TIMEOUT_SECONDS:
                raise NoAnswer(f"the broker stopped sending {self._topic}")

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
        return {at: end for at, end in ends.items() if self.next_offsets[at] < end}

    def close(self) -> None:
        self._client.close()

    def __exit__(self, *exception: object) -> None:
        self.close()
