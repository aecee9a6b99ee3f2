"""The whole pipeline on one machine: the embedded broker, a real worker, and a producer of events."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Self

from scorer.kafka.embedded import EmbeddedBroker
from scorer.kafka.producer import EventProducer
from scorer.replay.worker_process import WorkerFailed, WorkerProcess

METRICS_PORT = 8000


class Pipeline:
    """Runs for the length of a `with` block. With no `port`, the worker takes 8000 or else a free one."""

    def __init__(self, worker_options: Sequence[str] = (), port: int | None = None) -> None:
        # The producer waits for committed offsets, so frequent checkpoints make a replay faster.
        self._options = ["--checkpoint-seconds", "0.2", "--session-seconds", "60", *worker_options]
        self._port = port

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self.kafka = stack.enter_context(EmbeddedBroker()).kafka
            self.producer = stack.enter_context(EventProducer(self.kafka, waiting=self.check))
            try:
                self._start_worker(stack, METRICS_PORT if self._port is None else self._port)
            except WorkerFailed:
                if self._port is not None or not self.worker.reported.get("cannot_listen"):
                    raise
                self._start_worker(stack, 0)
            self.metrics_url = f"{self.worker.url}/metrics"
            self._stack = stack.pop_all()
        return self

    def _start_worker(self, stack: ExitStack, port: int) -> None:
        # Credentials for a real broker would be of no use with this one.
        environment = {
            name: value for name, value in os.environ.items() if not name.startswith("MSOFA_KAFKA_")
        }
        options = [*self._options, "--port", str(port)]
        self.worker = stack.enter_context(WorkerProcess(self.kafka, options, environment))
        self.worker.wait_until_ready()

    def check(self) -> None:
        self.worker.check()

    def __exit__(self, *exception: object) -> None:
        self._stack.close()
