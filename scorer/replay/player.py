"""Publishing a source's events at their scheduled times."""

import time
from collections.abc import Callable

import numpy as np

from scorer.events.messages import encode
from scorer.kafka.producer import EventProducer
from scorer.replay.schedule import Schedule

_EVENTS_AT_ONCE = 8192
_STEP_SECONDS = 0.02


def play(
    planned: Schedule, producer: EventProducer, speed: float | None, progress: Callable[[int, int], None]
) -> None:
    """`speed` times faster than life, or at once if None.

    `progress` is called many times a second, and may raise in order to stop the play.
    """
    events, arrival = planned
    started, sent = time.monotonic(), 0
    while sent < len(events):
        due = len(events)
        if speed is not None:
            now = min(int(arrival[0]) + (time.monotonic() - started) * 1000 * speed, int(arrival[-1]))
            due = int(np.searchsorted(arrival, int(now), side="right"))
        part = events.take(slice(sent, min(due, sent + _EVENTS_AT_ONCE)))
        if len(part):
            stay_ids = [part.stay_ids[stay] for stay in part.stay.tolist()]
            producer.publish(stay_ids, encode(part), timeout=np.inf if producer.cluster.embedded else 120)
            sent += len(part)
        progress(sent, len(events))
        if sent == due < len(events):
            time.sleep(_STEP_SECONDS)
