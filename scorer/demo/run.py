"""Plays the simulated ward into a pipeline."""

import math
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import islice

import orjson

from scorer.demo.patient import HOUR
from scorer.demo.simulator import SimulatedWard
from scorer.replay.pipeline import Pipeline
from scorer.ward.page import WardPage

_EVENTS_AT_ONCE = 10_000
_STEP_SECONDS = 0.25


def play_ward(
    pipeline: Pipeline, page: WardPage, beds: int, seed: int, speed: float | None, hours: float | None
) -> Iterator[tuple[float, bool]]:
    """Yields the simulated hours played so far, and whether the play is over.

    With no `speed` it goes as fast as the worker does. With no `hours` it never ends.
    """
    start = datetime.now(UTC).replace(minute=0, second=0, microsecond=0)
    ward = SimulatedWard(beds, seed, start)
    played, end = 0.0, math.inf if hours is None else hours

    def publish() -> None:
        due = ward.events_until(start + played * HOUR)
        while events := list(islice(due, _EVENTS_AT_ONCE)):
            stay_ids, messages = [event["stay_id"] for event in events], list(map(orjson.dumps, events))
            pipeline.producer.publish(stay_ids, messages, timeout=math.inf)
        pipeline.check()

    def wait_for_page() -> None:
        pipeline.producer.wait_until_scored()
        page.catch_up()

    publish()
    wait_for_page()
    began = time.monotonic()
    while played < end:
        yield played, False
        if speed is None:
            played = min(end, played + 1)
        else:
            time.sleep(_STEP_SECONDS)
            # A step plays one hour at most, also after a laptop's sleep or at a very high speed.
            played = min(end, played + 1, (time.monotonic() - began) * speed / 3600)
        publish()
    wait_for_page()
    yield played, True
