"""Real workers under a messy feed and random faults; the risk topic must end as `msofa score` does.

python -m benchmarks.faults [--faults 50] [--seed 1] [--outage 60]      (takes about ten minutes)
"""

import argparse
import json
import random
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count
from pathlib import Path

from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec

from scorer.kafka.embedded import EmbeddedBroker
from scorer.kafka.producer import WorkerProgress, producer_config
from scorer.kafka.reader import TopicReader
from scorer.kafka.settings import Kafka
from scorer.kafka.topics import connect
from scorer.replay.worker_process import WorkerProcess
from tests.support.latest_rows import LastWord, scored_messages
from tests.support.messy_feed import Message, wave

FAULTS = ("kill", "terminate", "scale", "freeze", "kill_while_starting", "outage")
OPTIONS = [
    "--clock",
    "event",
    "--frozen",
    "--port",
    "0",
    "--session-seconds",
    "3",
    "--checkpoint-seconds",
    "1",
]


def wait_for(condition: Callable[[], object], what: str, timeout: float = 120, step: float = 0.05) -> None:
    deadline = time.monotonic() + timeout
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout:g} s for {what}")
        time.sleep(step)


def end_offsets(kafka: Kafka, topic: str, partitions: int) -> dict[int, int]:
    admin = AdminClient(kafka.client_config())
    asked = admin.list_offsets({TopicPartition(topic, at): OffsetSpec.latest() for at in range(partitions)})
    return {at.partition: answer.result().offset for at, answer in asked.items()}


def wait_until_drained(kafka: Kafka, check: Callable[[], None] = lambda: None) -> None:
    """Until the workers have committed all their input, with what they rerouted."""
    partitions = connect(kafka).partitions[kafka.events]

    def drained() -> bool:
        check()
        return progress.committed() == progress.ends()

    with closing(WorkerProgress(kafka, partitions)) as progress:
        wait_for(drained, "the workers to drain their input", timeout=300, step=0.2)


def send(producer: Producer, kafka: Kafka, messages: Sequence[Message]) -> None:
    for key, value, partition, _ in messages:
        producer.produce(kafka.events, value, key, -1 if partition is None else partition)
    producer.poll(0)


class Drill:
    """Without an embedded `broker`, there can be no outage."""

    def __init__(
        self, kafka: Kafka, seed: int, broker: EmbeddedBroker | None = None, outage: float = 5
    ) -> None:
        self.kafka, self.seed, self.broker, self.outage_seconds = kafka, seed, broker, outage
        self.chance = random.Random(seed)
        self.workers: list[WorkerProcess] = []
        self.sent: list[Message] = []
        self.last_word = LastWord()
        self.rejects: dict[tuple[int, int], str] = {}
        self.slowest_stop = 0.0
        self._fed, self._drained = threading.Event(), threading.Event()

    def run(self, faults: Sequence[str], folder: Path, report: Callable[[str], None] = print) -> list[str]:
        """All that is wrong at the end."""
        with ThreadPoolExecutor() as threads:
            feeding, collecting = threads.submit(self._feed), threads.submit(self._collect)
            try:
                self._resize(1)
                for fault in faults:
                    self._pause()
                    report(fault)
                    getattr(self, fault)()
                self._fed.set()
                feeding.result()
                wait_until_drained(self.kafka, self._check)
            finally:
                self._fed.set()
                self._drained.set()
                for worker in self.workers:
                    worker.stop()
            collecting.result()
        expected = scored_messages((message.value for message in self.sent if not message.refused), folder)
        problems = self.last_word.differences(expected)
        if len(self.rejects) != (refused := sum(message.refused for message in self.sent)):
            problems.append(
                f"{refused} messages were bad, but these were rejected: {Counter(self.rejects.values())}"
            )
        return problems

    def kill(self) -> None:
        worker = self.workers.pop(self.chance.randrange(len(self.workers)))
        worker.process.kill()
        worker.stop()
        self._resize(len(self.workers) + 1)

    def terminate(self) -> None:
        size = len(self.workers)
        self._resize(size - 1)
        self._resize(size)

    def scale(self) -> None:
        self._resize(3)
        self._pause()
        self._resize(1)

    def freeze(self) -> None:
        self._resize(2)
        self._pause()
        frozen = self.workers.pop(self.chance.randrange(2))
        frozen.process.send_signal(signal.SIGSTOP)
        try:
            self._resize(1)
            self._pause()
        finally:
            frozen.process.send_signal(signal.SIGCONT)
            self.workers.append(frozen)
        self._pause()
        self._resize(2)

    def kill_while_starting(self) -> None:
        with WorkerProcess(self.kafka, OPTIONS) as worker:
            wait_for(lambda: any(line["message"] == "assigned" for line in list(worker.log)), "an assignment")
            time.sleep(self.chance.uniform(0, 0.3))
            worker.process.kill()
        self._resize(len(self.workers))

    def outage(self) -> None:
        assert self.broker
        self.broker.set_reachable(False)
        time.sleep(self.outage_seconds)
        self.broker.set_reachable(True)
        self._resize(len(self.workers))

    def _pause(self) -> None:
        time.sleep(self.chance.uniform(0.2, 1.5))

    def _check(self) -> None:
        for worker in self.workers:
            worker.check()

    def _resize(self, size: int) -> None:
        """Start or stop workers, and wait until they share all the partitions."""
        while len(self.workers) > size:
            worker, started = self.workers.pop(self.chance.randrange(len(self.workers))), time.monotonic()
            if status := worker.stop():
                raise RuntimeError(f"SIGTERM gave exit status {status}: {list(worker.log)[-3:]}")
            self.slowest_stop = max(self.slowest_stop, time.monotonic() - started)
        self.workers += [WorkerProcess(self.kafka, OPTIONS) for _ in range(size - len(self.workers))]

        def settled() -> bool:
            self._check()
            held = [
                gauge(worker, "msofa_partitions") * gauge(worker, "msofa_ready") for worker in self.workers
            ]
            return not held or (sum(held) == 4 and all(held))

        wait_for(settled, f"{size} workers to share the partitions")

    def _feed(self) -> None:
        producer = Producer(producer_config(self.kafka))
        for number in count():
            messages = wave(self.seed * 100_000 + number)
            for start in range(0, len(messages), 10):
                send(producer, self.kafka, messages[start : start + 10])
                self._fed.wait(0.02)
            self.sent += messages
            if self._fed.is_set():
                break
        if producer.flush(120):
            raise TimeoutError("the broker did not take the feed")

    def _collect(self) -> None:
        with TopicReader(self.kafka, self.kafka.risk) as risk:
            while not self._drained.is_set():
                self.last_word.add(json.loads(record.value() or b"") for record in risk.poll())
            self.last_word.add(
                json.loads(record.value() or b"") for part in risk.catch_up() for record in part
            )
        with TopicReader(self.kafka, self.kafka.rejects) as rejects:
            for reject in (
                json.loads(record.value() or b"") for part in rejects.catch_up() for record in part
            ):
                self.rejects[reject["partition"], reject["offset"]] = reject["reason"]


def gauge(worker: WorkerProcess, series: str) -> float:
    """A series' value, or 0 if it is absent."""
    lines = worker.get("/metrics")[1].splitlines()
    return sum(float(line.rpartition(" ")[2]) for line in lines if line.startswith(f"{series} "))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=50)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--outage", type=float, default=60, help="seconds without a broker")
    options = parser.parse_args()
    chance = random.Random(options.seed)
    faults = [*FAULTS, *chance.choices(FAULTS[:-1], [3, 1, 1, 2, 1], k=options.faults)][: options.faults]
    chance.shuffle(faults)
    with EmbeddedBroker() as broker, tempfile.TemporaryDirectory() as folder:
        drill = Drill(broker.kafka, options.seed, broker, options.outage)
        problems = drill.run(faults, Path(folder), lambda fault: print(fault, file=sys.stderr))
    print(f"{len(faults)} faults: {dict(Counter(faults))}")
    print(
        f"{len(drill.sent):,} messages, {len(drill.rejects):,} rejected, {len(drill.last_word.rows):,} rows"
    )
    print(f"slowest exit on SIGTERM: {drill.slowest_stop:.1f} s")
    print(f"{len(problems)} wrong, missing, extra or tied rows", *problems[:10], sep="\n")
    sys.exit(bool(problems))


if __name__ == "__main__":
    main()
