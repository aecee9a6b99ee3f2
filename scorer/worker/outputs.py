"""Rows and rejects as records of their topics, and the partition that each stay belongs to."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import orjson
import pyarrow as pa

from scorer.io import json
from scorer.kafka.aiokafka_private import Headers
from scorer.kafka.producer import key_hash
from scorer.kafka.settings import TopicNames
from scorer.kafka.topics import Cluster
from scorer.store.history import quoted
from scorer.worker.control import MessageOrigin
from windows.arrays import Ints
from windows.events import Reject
from windows.rows import Rows

REJECT_FORMAT = 1


class RecordBatch(NamedTuple):
    """Records for one partition."""

    topic: str
    partition: int
    keys: Sequence[bytes | None]
    values: Sequence[bytes | None]
    headers: Sequence[Headers] | None = None


def home_partitions(stay_ids: Sequence[str], partitions: int) -> Ints:
    """The partition that Kafka's own partitioner gives each stay id."""
    return np.fromiter(map(key_hash, stay_ids), np.int64, len(stay_ids)) % partitions


def stay_ids_of(rows: Rows) -> list[str]:
    names = rows.kinds["stay_id"].names
    return [names[at] for at in rows["stay_id"].astype(np.int64).tolist()]


class Outputs:
    """Collects records, which `take` hands over as one batch for each partition."""

    def __init__(self, topics: TopicNames, cluster: Cluster) -> None:
        self._topics, self._partitions = topics, cluster.partitions
        self._records: defaultdict[tuple[str, int], tuple[list[bytes | None], list[bytes]]] = defaultdict(
            lambda: ([], [])
        )

    def add_rows(self, rows: Rows, table: pa.Table, revisions: Ints) -> None:
        """`revisions` is indexed by input partition."""
        revision = pa.array(revisions[rows["partition"].astype(np.int64)])
        self._add_by_stay(stay_ids_of(rows), json.encode(table.append_column("revision", revision)))

    def add_withdrawn(self, hours: Sequence[tuple[str, int, int]], revisions: Ints) -> None:
        values = [
            orjson.dumps(
                {"stay_id": stay, "hour": hour, "revision": int(revisions[partition]), "withdrawn": True}
            )
            for stay, hour, partition in hours
        ]
        self._add_by_stay([stay for stay, _, _ in hours], values)

    def add_erased(self, stay_ids: Sequence[str], revision: int) -> None:
        fields = {"hour": 0, "revision": revision, "withdrawn": True, "erased": True}
        self._add_by_stay(list(stay_ids), [orjson.dumps({"stay_id": stay} | fields) for stay in stay_ids])

    def _add_by_stay(self, stay_ids: list[str], values: list[bytes]) -> None:
        topic = self._topics.risk
        partitions = home_partitions(stay_ids, self._partitions[topic])
        for stay_id, value, partition in zip(stay_ids, values, partitions.tolist(), strict=True):
            keys, records = self._records[topic, partition]
            keys.append(stay_id.encode())
            records.append(value)

    def add_reject(
        self, reject: Reject, partition: int, origin: MessageOrigin | None, message: bytes | None
    ) -> None:
        """`origin` is None for events that were accepted at first and rejected later."""
        stay_id = reject.stay_id and _printable(reject.stay_id)
        value = {
            "format": REJECT_FORMAT,
            "reason": reject.reason,
            "detail": _printable(reject.detail),
            "stay_id": stay_id,
            "topic": self._topics.events,
            "partition": origin.partition if origin else partition,
            "offset": origin.offset if origin else None,
            "message": None if message is None else quoted(message),
        }
        topic = self._topics.rejects
        keys, records = self._records[topic, partition % self._partitions[topic]]
        keys.append(stay_id.encode() if stay_id else None)
        records.append(orjson.dumps(value))

    def take(self) -> Iterator[RecordBatch]:
        while self._records:
            (topic, partition), (keys, values) = self._records.popitem()
            yield RecordBatch(topic, partition, keys, values)


def _printable(text: str) -> str:
    """JSON's escapes can spell half a character, which UTF-8 cannot."""
    return text.encode(errors="replace").decode()
