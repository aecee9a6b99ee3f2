"""A worker behind a broker, with the means to load it and to read its gauges."""

import signal
import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing
from typing import NamedTuple, Self

from confluent_kafka import Producer

from scorer.events.messages import encode
from scorer.kafka.client import Client
from scorer.kafka.offsets import WorkerProgress
from scorer.kafka.reader import TopicReader
from scorer.kafka.settings import Kafka
from scorer.replay.worker_process import WorkerProcess
from tests.support.faults import gauge
from tests.support.kafka import new_topics, producer_config
from tests.support.waiting import until, wait_until_drained
from windows.events import Events

PARTITIONS = 32  # the embedded broker keeps 5 MB of each
MAX_BACKLOG = 1_500_000

Messages = list[tuple[bytes, bytes]]


def messages_of(parts: Iterable[Events]) -> Messages:
    messages: Messages = []
    for events in parts:
        keys = [name.encode() for name in events.stay_ids]
        messages += zip(map(keys.__getitem__, events.stay.tolist()), encode(events), strict=True)
    return messages


def new_producer(kafka: Kafka, linger_ms: int = 100) -> Producer:
    limits = {"queue.buffering.max.messages": 2 * MAX_BACKLOG, "linger.ms": linger_ms}
    return Producer(producer_config(kafka) | limits | {"delivery.report.only.error": True})


def publish(producer: Producer, kafka: Kafka, messages: Messages) -> None:
    produce, topic = producer.produce, kafka.events
    for key, value in messages:
        produce(topic, value, key)
    producer.flush()


class Throughput(NamedTuple):
    events: int
    seconds: float
    cpu_seconds: float
    rows: int

    @property
    def rate(self) -> float:
        return self.events / self.seconds

    @property
    def cpu_us(self) -> float:
        return self.cpu_seconds / self.events * 1e6

    def __str__(self) -> str:
        return (
            f"{self.rate:,.0f} events/s, {self.cpu_us:.1f} µs "
            f"of CPU an event ({self.events:,} events, {self.rows:,} rows published)"
        )


class Rig:
    def __init__(self, options: Sequence[str] = (), broker: str | None = None) -> None:
        # The long session lets the worker be paused while its backlog is loaded.
        self._options = ["--clock", "event", "--frozen", "--port", "0", "--session-seconds", "15", *options]
        self._broker = broker

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self.kafka = stack.enter_context(new_topics(self._broker, PARTITIONS))
            self.producer = new_producer(self.kafka)
            self._client = stack.enter_context(closing(Client(self.kafka)))
            self._progress = stack.enter_context(closing(WorkerProgress(self.kafka)))
            stack.callback(lambda: self.worker.stop())
            self.start_worker()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    def start_worker(self) -> None:
        self.worker = WorkerProcess(self.kafka, self._options)
        self.worker.wait_until_ready()

    def feed(self, parts: Iterable[Events]) -> None:
        """Build up history, untimed."""
        for events in parts:
            for start in range(0, len(events), 200_000):
                messages = messages_of([events.take(slice(start, start + 200_000))])
                until(lambda: self.worker.check() or self._backlog() < MAX_BACKLOG // 2, 600)
                publish(self.producer, self.kafka, messages)
        wait_until_drained(self.kafka, self.worker.check)

    def time_backlog(self, messages: Messages) -> Throughput:
        """From the moment the worker may start on the messages until it has published their last row."""
        cpu, rows = gauge(self.worker, "process_cpu_seconds_total"), self.ends(self.kafka.risk)
        self.worker.process.send_signal(signal.SIGSTOP)
        try:
            publish(self.producer, self.kafka, messages)
        finally:
            started = time.time()
            self.worker.process.send_signal(signal.SIGCONT)
        wait_until_drained(self.kafka, self.worker.check)
        cpu = gauge(self.worker, "process_cpu_seconds_total") - cpu
        ends = self.ends(self.kafka.risk)
        last = {partition: max(0, end - 1) for partition, end in ends.items()}
        with TopicReader(self.kafka, self.kafka.risk, last) as reader:
            ended = max(row.timestamp_ms for part in reader.catch_up() for row in part) / 1000
        return Throughput(len(messages), ended - started, cpu, sum(ends.values()) - sum(rows.values()))

    def rejected(self) -> int:
        return sum(self.ends(self.kafka.rejects).values())

    def _backlog(self) -> int:
        return sum(self.ends(self.kafka.events).values()) - sum(self._progress.committed().values())

    def ends(self, topic: str) -> dict[int, int]:
        return {partition: held.stop for partition, held in self._client.offsets(topic, 30).items()}
