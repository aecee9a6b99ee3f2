"""From an event's sending until a consumer has its row, measured by probes among a steady load."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import orjson
from confluent_kafka import Consumer, TopicPartition

from benchmarks.stream_rig import Messages, Rig, new_producer
from tests.support.kafka import consumer_config

PROBES_A_SECOND = 20


def latencies(rig: Rig, load: Messages, rate: int, seconds: float, name: str) -> np.ndarray:
    """Each probe is the admit of a new stay, so that it makes exactly one row. In seconds."""
    kafka, sent, received, done = rig.kafka, {}, {}, threading.Event()
    producer = new_producer(kafka, linger_ms=0)
    consumer = Consumer(consumer_config(kafka) | {"fetch.wait.max.ms": 2, "fetch.queue.backoff.ms": 1})
    consumer.list_topics(kafka.risk)
    ends = rig.ends(kafka.risk)
    consumer.assign([TopicPartition(kafka.risk, partition, end) for partition, end in ends.items()])

    def listen() -> None:
        while not (done.is_set() and len(received) == len(sent)):
            for row in consumer.consume(5000, 0.002):
                if row.key() in sent:
                    received.setdefault(row.key(), time.perf_counter())
            rig.worker.check()

    def probe(stay_id: str) -> None:
        sent[stay_id.encode()] = time.perf_counter()
        admit = {"stay_id": stay_id, "time": "2027-01-01T00:00:00Z", "code": "admit"}
        producer.produce(kafka.events, orjson.dumps(admit), stay_id.encode())

    producer.produce(kafka.events, *reversed(load[0]))
    producer.flush()
    with ThreadPoolExecutor(1) as thread:
        listening, started, position = thread.submit(listen), time.perf_counter(), 0
        while (elapsed := time.perf_counter() - started) < seconds:
            for key, value in load[position : int(elapsed * rate)]:
                producer.produce(kafka.events, value, key)
            position = int(elapsed * rate)
            if len(sent) < elapsed * PROBES_A_SECOND:
                probe(f"{name}-{len(sent)}")
            time.sleep(0.01)
        done.set()
        listening.result()
    consumer.close()
    return np.array([received[key] - at for key, at in sent.items()])
