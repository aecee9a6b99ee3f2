"""Asking the workers on Kafka to forget stays."""

from collections.abc import Sequence
from contextlib import closing

from aiokafka.record.default_records import DefaultRecordBatch, DefaultRecordBatchBuilder

from scorer.kafka.client import Client
from scorer.kafka.settings import TIMEOUT_SECONDS, Kafka
from scorer.kafka.topics import connect
from scorer.worker.control import Control, ControlHeaders
from scorer.worker.outputs import home_partitions


def request_erasure(kafka: Kafka, stay_ids: Sequence[str]) -> dict[int, int]:
    """Write a control record for each stay. Returns the offset after the last one, by partition.

    A worker that has committed that offset has written a checkpoint without the stay. It has also told the
    risk topic's readers, such as the learner and the ward page.
    """
    cluster, ends = connect(kafka), {}
    headers = ControlHeaders.of(cluster.id, kafka.events)
    homes = home_partitions(stay_ids, cluster.partitions[kafka.events]).tolist()
    with closing(Client(kafka)) as client:
        for stay_id, home in zip(stay_ids, homes, strict=True):
            value = Control(control="erase", stays=(stay_id,)).to_bytes()
            batch = DefaultRecordBatchBuilder(2, DefaultRecordBatch.CODEC_NONE, 0, -1, -1, -1, len(value))
            batch.append(0, None, None, value, headers.for_control(home))
            ends[home] = client.produce(kafka.events, {home: bytes(batch.build())}, TIMEOUT_SECONDS)[home] + 1
    return ends
