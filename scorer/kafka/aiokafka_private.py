"""The only file that uses private names of aiokafka, whose version is pinned.

It holds three things that aiokafka does not offer: a reader of fetched records that no record can stop,
two newer requests, and a consumer's view of its group.
"""

import asyncio
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from operator import attrgetter
from typing import Any, Protocol

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.consumer import fetcher
from aiokafka.errors import CorruptRecordException
from aiokafka.protocol.admin import AlterConfigsResponse_v0
from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.metadata import MetadataRequest_v4
from aiokafka.protocol.types import (
    Array,
    Boolean,
    CompactArray,
    CompactString,
    Int8,
    Int16,
    Int32,
    Int64,
    Schema,
    String,
    TaggedFields,
)
from aiokafka.record.default_records import DefaultRecord, _DefaultRecordBatchPy
from aiokafka.record.memory_records import MemoryRecords
from cramjam import DecompressionError

Headers = list[tuple[str, bytes | None]]

_BYTES_AT_ONCE = 1 << 20
_PARSE_ERRORS = (CorruptRecordException, DecompressionError, EOFError, IndexError, OSError, ValueError)
_BATCH_PREFIX_BYTES = 12  # the first offset, and then the length of the rest


class FetchedRecord(Protocol):
    """One record, as aiokafka's parser gives it."""

    offset: int
    timestamp: int | None
    key: bytes | None
    value: bytes | None
    headers: Headers


class _LenientText(bytearray):
    """Bytes whose slices decode without an error."""

    def __getitem__(self, where: Any) -> Any:
        part = super().__getitem__(where)
        return _LenientText(part) if isinstance(where, slice) else part

    def decode(self, encoding: str = "utf-8", errors: str = "replace") -> str:
        return super().decode(encoding, errors)


def _parse(batch: Any, raw: bytes) -> list[FetchedRecord]:
    """A batch that cannot be parsed reads as one record that is no JSON, so its reader rejects it."""
    with suppress(*_PARSE_ERRORS):
        return list(batch)
    with suppress(*_PARSE_ERRORS):  # a broker stores any bytes as a header's name
        slow = _DefaultRecordBatchPy(raw)
        slow._maybe_uncompress()
        slow._buffer = _LenientText(slow._buffer)
        return list(slow)
    return [DefaultRecord(batch.next_offset - 1, -1, 0, None, b"a record batch that cannot be parsed", [])]


class PartitionRecords:
    """The committed records in one partition's part of a fetch, from `offset` on.

    Batches are unpacked only as they are taken, because a small fetch can hold gigabytes when compressed.
    `aborted` has the producer and the first offset of each aborted transaction.
    """

    def __init__(self, data: bytes, aborted: Sequence[tuple[int, int]] | None, offset: int) -> None:
        self.next_fetch_offset = offset
        self.exhausted = False
        self._batches = self._unpack(data, deque(sorted(aborted or (), key=lambda each: each[1])))
        self._left: list[FetchedRecord] = []  # of the batch that was unpacked last
        self._batch_end = offset

    def _unpack(self, data: bytes, aborted: deque[tuple[int, int]]) -> Iterator[list[FetchedRecord]]:
        batches, start, aborting = MemoryRecords(data), 0, set()
        while batches.has_next():
            batch = batches.next_batch()
            stop = start + _BATCH_PREFIX_BYTES + int.from_bytes(data[start + 8 : start + _BATCH_PREFIX_BYTES])
            raw, start = data[start:stop], stop
            if not batch.validate_crc():
                raise CorruptRecordException("a batch has the wrong checksum")
            while aborted and aborted[0][1] < batch.next_offset:
                aborting.add(aborted.popleft()[0])
            if batch.is_control_batch:  # the end of a transaction
                aborting.discard(batch.producer_id)
            hidden = batch.is_control_batch or (batch.is_transactional and batch.producer_id in aborting)
            records = [] if hidden else _parse(batch, raw)
            if records and records[0].offset < self.next_fetch_offset:
                records = [record for record in records if record.offset >= self.next_fetch_offset]
            self._batch_end = max(self._batch_end, batch.next_offset)
            yield records

    def take(self, most: int) -> list[FetchedRecord]:
        """Up to `most` records. It unpacks no further batch once it has a megabyte."""
        taken: list[FetchedRecord] = []
        size = 0
        while len(taken) < most and size < _BYTES_AT_ONCE and not self.exhausted:
            if not self._left:
                batch = next(self._batches, None)
                self.exhausted, self._left = batch is None, batch or []
            room = most - len(taken)
            part, self._left = self._left[:room], self._left[room:]
            taken += part
            if len(taken) < most:
                size += _size_of(part)
            self.next_fetch_offset = self._left[0].offset if self._left else self._batch_end
        return taken


def _size_of(records: Sequence[FetchedRecord]) -> int:
    """The bytes of their keys, values and headers."""
    size = sum(sum(map(len, filter(None, map(attrgetter(part), records)))) for part in ("key", "value"))
    for headers in filter(None, map(attrgetter("headers"), records)):
        size += sum(len(name) + len(value or b"") for name, value in headers)
    return size


def _fields(**types: Any) -> list[tuple[str, Any]]:
    return [*types.items(), ("tags", TaggedFields)]


_TEXT, _NODES = CompactString("utf-8"), CompactArray(Int32)
_BROKER = _fields(node_id=Int32, host=_TEXT, port=Int32, rack=_TEXT)
_PARTITION = _fields(
    error_code=Int16, partition=Int32, leader=Int32, epoch=Int32, replicas=_NODES, isr=_NODES, offline=_NODES
)
_TOPIC = _fields(
    error_code=Int16,
    topic=_TEXT,
    id_high=Int64,
    id_low=Int64,
    is_internal=Boolean,
    partitions=CompactArray(*_PARTITION),
    operations=Int32,
)


class _MetadataResponseV10(Response):  # type: ignore[misc]
    API_KEY, API_VERSION = 3, 10
    SCHEMA = Schema(
        *_fields(
            throttle_time_ms=Int32,
            brokers=CompactArray(*_BROKER),
            cluster_id=_TEXT,
            controller_id=Int32,
            topics=CompactArray(*_TOPIC),
            operations=Int32,
        )
    )


class _MetadataRequestV10(RequestStruct):  # type: ignore[misc]
    API_KEY, API_VERSION, FLEXIBLE_VERSION, RESPONSE_TYPE = 3, 10, True, _MetadataResponseV10
    SCHEMA = Schema(
        *_fields(
            topics=CompactArray(*_fields(id_high=Int64, id_low=Int64, topic=_TEXT)),
            allow_auto_topic_creation=Boolean,
            cluster_operations=Boolean,
            topic_operations=Boolean,
        )
    )


class MetadataRequest(Request[MetadataRequest_v4 | _MetadataRequestV10]):  # type: ignore[misc]
    """aiokafka's own stops at version 5. Version 10 (Kafka 2.8) is the first to give a topic's id."""

    API_KEY = 3

    def __init__(self, topics: Sequence[str], create: bool) -> None:
        self._topics, self._create = topics, create

    def build(self, version: Any) -> Any:
        if version is MetadataRequest_v4:
            return version(self._topics, self._create)
        return version([(0, 0, name, {}) for name in self._topics], self._create, False, False, {})


class _AlterConfigsResponse(Response):  # type: ignore[misc]
    API_KEY, API_VERSION = 44, 0
    SCHEMA = AlterConfigsResponse_v0.SCHEMA


class _AlterConfigsRequest(RequestStruct):  # type: ignore[misc]
    API_KEY, API_VERSION, RESPONSE_TYPE = 44, 0, _AlterConfigsResponse
    _CHANGES = Array(("name", String("utf-8")), ("operation", Int8), ("value", String("utf-8")))
    SCHEMA = Schema(
        ("resources", Array(("type", Int8), ("name", String("utf-8")), ("changes", _CHANGES))),
        ("validate_only", Boolean),
    )


class SetConfigRequest(Request[_AlterConfigsRequest]):  # type: ignore[misc]
    """Kafka's IncrementalAlterConfigs. aiokafka's older request resets all other settings."""

    API_KEY = 44

    def __init__(self, resource_type: int, resource: str, setting: str, value: str) -> None:
        self._resource = (resource_type, resource, [(setting, 0, value)])

    def build(self, version: Any) -> Any:
        return version([self._resource], False)


class _FetchedBytes:
    """Stands in for `MemoryRecords` in aiokafka's fetcher, and keeps the bytes."""

    def __init__(self, data: bytes) -> None:
        records = MemoryRecords(data)
        self.data, self.has_next, self.size_in_bytes = data, records.has_next, records.size_in_bytes


def _partition_records(
    partition: TopicPartition, fetched: _FetchedBytes, aborted: Any, offset: int, *unused: object
) -> PartitionRecords:
    return PartitionRecords(fetched.data, aborted, offset)


class _FetchResult(fetcher.FetchResult):  # type: ignore[misc]
    def getall(self, max_records: int) -> list[FetchedRecord]:
        if not self.check_assignment(self._topic_partition):
            return []
        unread: PartitionRecords = self._partition_records  # type: ignore[has-type]
        records = unread.take(max_records)
        self._update_position()
        self._partition_records = None if unread.exhausted else unread
        return records


def use_own_record_reader() -> None:
    """Make every consumer of this process read with `PartitionRecords`."""
    fetcher.MemoryRecords, fetcher.PartitionRecords = _FetchedBytes, _partition_records
    fetcher.FetchResult = _FetchResult


class GroupMember:
    """A consumer's view of its group. Use it in the consumer's own event loop."""

    def __init__(self, consumer: AIOKafkaConsumer) -> None:
        self._coordinator, self._subscription = consumer._coordinator, consumer._subscription

    @property
    def started(self) -> bool:
        return self._coordinator is not None

    @property
    def generation(self) -> int | None:
        """None while the group is being formed."""
        generation: int = self._coordinator.generation
        return None if self._subscription.reassignment_in_progress or generation < 0 else generation

    @property
    def assignment(self) -> Any:
        """It has the partitions as `tps`, their offsets by `state_value`, and `active` until it ends."""
        return self._subscription.subscription.assignment

    def check(self) -> None:
        """Raise the group's error, if any. It counts as a poll, so a member that was held up joins again."""
        polling: AbstractContextManager[None] = self._subscription.fetch_context()
        with polling:
            self._coordinator.check_errors()

    async def heartbeat(self) -> bool:
        """Whether the coordinator answers that the generation stands."""
        return await self._coordinator._do_heartbeat() and not self._coordinator._rejoin_needed_fut.done()

    async def leave(self) -> None:
        await self._coordinator.close()

    def delay_as_leader(self, seconds: float) -> None:
        """Let the other members ask for their partitions before the leader does."""
        assign = self._coordinator._perform_assignment

        async def assign_later(response: Any) -> Any:
            await asyncio.sleep(seconds if len(response.members) > 1 else 0)
            return await assign(response)

        self._coordinator._perform_assignment = assign_later
