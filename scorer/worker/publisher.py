"""Sending records in whole batches, in order, until the broker has them."""

import asyncio
import logging
import time
from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import Any, NamedTuple

from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError, KafkaTimeoutError

from scorer.kafka.settings import BrokerError
from scorer.worker.control import Headers

log = logging.getLogger(__name__)


class RecordBatch(NamedTuple):
    """Records for one partition."""

    topic: str
    partition: int
    keys: Sequence[bytes | None]
    values: Sequence[bytes | None]
    headers: Sequence[Headers] | None = None


async def publish(producer: AIOKafkaProducer, parcels: Iterable[RecordBatch]) -> list[int]:
    """The offset of each parcel's last record. A retry may repeat records, which every reader allows for."""
    return await asyncio.gather(*(_send(producer, parcel) for parcel in parcels))


async def _send(producer: AIOKafkaProducer, parcel: RecordBatch) -> int:
    sent, offset, warned = 0, -1, False
    while sent < len(parcel.values):
        batch = _fill(producer.create_batch(), parcel, sent)
        try:
            receipt = await (await producer.send_batch(batch, parcel.topic, partition=parcel.partition))
        except KafkaError as error:
            if not (error.retriable or isinstance(error, KafkaTimeoutError)):
                raise BrokerError(f"the broker refuses records for {parcel.topic}: {error}") from None
            if not warned:
                log.warning("waiting for the broker", extra={"topic": parcel.topic, "cause": str(error)})
            warned = True
            await asyncio.sleep(0.2)
        else:
            sent += batch.record_count()
            offset = receipt.offset + batch.record_count() - 1
    return offset


def _fill(batch: Any, parcel: RecordBatch, start: int) -> Any:
    part = slice(start, start + 10_000)
    headers: Iterable[Headers] = parcel.headers[part] if parcel.headers else repeat([])
    append, now = batch.append, int(time.time() * 1000)
    for key, value, extra in zip(parcel.keys[part], parcel.values[part], headers, strict=False):
        if append(timestamp=now, key=key, value=value, headers=extra) is None:
            break
    batch.close()
    return batch
