"""Waiting for a condition, with a time limit."""

import time
from collections.abc import Callable
from contextlib import closing

from scorer.kafka.offsets import WorkerProgress
from scorer.kafka.settings import Kafka


def until(condition, seconds=120, step_seconds=0.05):
    """The condition's first true value. Only a fault should take as long as the limit."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"the condition was still false after {seconds:g} s"
        time.sleep(step_seconds)
    return value


def wait_until_drained(kafka: Kafka, check: Callable[[], None] = lambda: None) -> None:
    """Until the workers have committed all their input, with what they rerouted."""

    def drained() -> bool:
        check()
        return progress.scored_up_to(ends := progress.ends()) and progress.ends() == ends

    with closing(WorkerProgress(kafka)) as progress:
        until(drained, 300, step_seconds=0.2)
