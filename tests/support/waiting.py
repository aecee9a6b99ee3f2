"""Waiting for a condition, with a time limit."""

import time
from collections.abc import Callable
from contextlib import closing

from scorer.kafka.offsets import WorkerProgress
from scorer.kafka.settings import Kafka


def until(condition, seconds=120):
    """The condition's first true value. Only a fault should take as long as the limit."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return value


def wait_for(condition: Callable[[], object], what: str, timeout: float = 120, step: float = 0.05) -> None:
    deadline = time.monotonic() + timeout
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout:g} s for {what}")
        time.sleep(step)


def wait_until_drained(kafka: Kafka, check: Callable[[], None] = lambda: None) -> None:
    """Until the workers have committed all their input, with what they rerouted."""

    def drained() -> bool:
        check()
        return progress.scored_up_to(ends := progress.ends()) and progress.ends() == ends

    with closing(WorkerProgress(kafka)) as progress:
        wait_for(drained, "the workers to drain their input", timeout=300, step=0.2)
