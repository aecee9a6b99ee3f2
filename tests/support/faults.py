"""Real workers under a messy feed and random faults. Their last rows must be those of `msofa score`."""

import json
import random
import signal
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

from confluent_kafka import Producer

from scorer.kafka.embedded import EmbeddedBroker
from scorer.kafka.reader import TopicReader
from scorer.kafka.settings import Kafka
from scorer.kafka.topics import connect
from scorer.replay.worker_process import WorkerProcess
from tests.support.kafka import producer_config
from tests.support.latest_rows import LatestRows, scored_messages
from tests.support.messy_feed import Message, send, wave
from tests.support.waiting import until, wait_until_drained

FAULTS = ("kill", "terminate", "scale", "freeze", "kill_while_starting", "outage")


class Drill:
    """`outage` takes the broker away, and brings it back. The feed sends `burst` messages, then pauses."""

    def __init__(
        self,
        kafka: Kafka,
        seed: int,
        outage: Callable[[], object],
        session_seconds: float = 3,
        burst: int = 10,
        pause_seconds: float = 0.02,
    ) -> None:
        self._burst, self._pause_seconds = burst, pause_seconds
        self.kafka, self.seed, self._outage = kafka, seed, outage
        self._options = ["--clock", "event", "--frozen", "--port", "0", "--checkpoint-seconds", "1"]
        self._options += ["--session-seconds", str(session_seconds)]
        self._partitions = connect(kafka).partitions[kafka.events]
        self.chance = random.Random(seed)
        self.workers: list[WorkerProcess] = []
        self.sent: list[Message] = []
        self.latest_rows = LatestRows()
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
        expected = scored_messages((message.value for message in self.sent if message.shows_in_rows), folder)
        problems = self.latest_rows.differences(expected)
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
        with WorkerProcess(self.kafka, self._options) as worker:
            until(lambda: any(line["message"] == "assigned" for line in list(worker.log)))
            time.sleep(self.chance.uniform(0, 0.3))
            worker.process.kill()
        self._resize(len(self.workers))

    def outage(self) -> None:
        self._outage()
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
        self.workers += [WorkerProcess(self.kafka, self._options) for _ in range(size - len(self.workers))]

        def settled() -> bool:
            self._check()
            held = [
                gauge(worker, "msofa_partitions") * gauge(worker, "msofa_ready") for worker in self.workers
            ]
            return not held or (sum(held) == self._partitions and all(held))

        until(settled, step_seconds=0.25)

    def _feed(self) -> None:
        producer = Producer(producer_config(self.kafka))
        for number in count():
            messages = wave(self.seed * 100_000 + number)
            for start in range(0, len(messages), self._burst):
                send(producer, self.kafka, messages[start : start + self._burst])
                self._fed.wait(self._pause_seconds)
            self.sent += messages
            if self._fed.is_set():
                break
        if producer.flush(120):
            raise TimeoutError("the broker did not take the feed")

    def _collect(self) -> None:
        with TopicReader(self.kafka, self.kafka.risk) as risk:
            while not self._drained.is_set():
                self.latest_rows.add(json.loads(record.value or b"") for record in risk.poll())
            self.latest_rows.add(
                json.loads(record.value or b"") for part in risk.catch_up() for record in part
            )
        with TopicReader(self.kafka, self.kafka.rejects) as rejects:
            for reject in (json.loads(record.value or b"") for part in rejects.catch_up() for record in part):
                self.rejects[reject["partition"], reject["offset"]] = reject["reason"]


def cut_off(broker: EmbeddedBroker, seconds: float) -> None:
    broker.set_reachable(False)
    time.sleep(seconds)
    broker.set_reachable(True)


def gauge(worker: WorkerProcess, series: str) -> float:
    """A series' value, or 0 if it is absent."""
    lines = worker.get("/metrics")[1].splitlines()
    return sum(float(line.rpartition(" ")[2]) for line in lines if line.startswith(f"{series} "))
