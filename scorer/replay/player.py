"""Publishing a source's events at their scheduled times: onto a site's broker, or through a pipeline."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import orjson
import pyarrow as pa

from scorer.errors import UnusableInput
from scorer.events.messages import encode
from scorer.kafka.producer import EventProducer
from scorer.kafka.reader import TopicReader
from scorer.kafka.settings import Kafka
from scorer.replay.pipeline import Pipeline
from scorer.replay.recording import recording
from scorer.replay.schedule import Timetable
from scorer.rows.risk_row import read_row
from windows.arrays import HOUR, SECOND, hour_ending
from windows.catalogue import NUMBER
from windows.events import Events

Publish = Callable[[Sequence[str], Sequence[bytes]], None]  # takes stay ids, and their messages
ShowProgress = Callable[[int, int], None]  # takes the events sent, and their total

_PATIENCE_SECONDS = 10
_EVENTS_AT_ONCE = 8192
_STEP_SECONDS = 0.02


def play(planned: Timetable, publish: Publish, speed: float | None, progress: ShowProgress) -> None:
    """Publish the events `speed` times faster than life, or without pauses if `speed` is None.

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
            publish(stay_ids, encode(part))
            sent += len(part)
        progress(sent, len(events))
        if sent == due < len(events):
            time.sleep(_STEP_SECONDS)


def play_onto(
    planned: Timetable, kafka: Kafka, speed: float | None, show: ShowProgress, say: Callable[[str], None]
) -> None:
    """Publish onto a site's broker. `say` gets a message if the events wait 10 seconds for a worker."""
    refuse_clashes(kafka, planned.events)
    say_at = time.monotonic() + _PATIENCE_SECONDS

    def waiting() -> None:
        nonlocal say_at
        if time.monotonic() > say_at:
            say("waiting for a worker (msofa serve) to read on, as the embedded broker holds little")
            say_at = float("inf")

    def progress(done: int, total: int) -> None:
        nonlocal say_at
        say_at = time.monotonic() + _PATIENCE_SECONDS
        show(done, total)

    with EventProducer(kafka, waiting=waiting) as producer:
        publish = partial(producer.publish, timeout=np.inf if producer.cluster.embedded else 120)
        play(planned, publish, speed, progress)


def play_through(
    pipeline: Pipeline,
    planned: Timetable,
    speed: float | None,
    show: ShowProgress,
    out: Path | None,
    row_schema: pa.Schema,
) -> Counter[str]:
    """Publish, and wait until all is scored. Returns how many events the worker rejected, by reason."""
    kafka, rejected = pipeline.kafka, Counter[str]()

    def progress(done: int, total: int) -> None:
        pipeline.check()
        check_recording()
        rejected.update(reasons_of(record.value for record in rejects.poll(0)))
        show(done, total)

    with (
        TopicReader(kafka, kafka.rejects) as rejects,
        recording(kafka, out, row_schema) if out else nullcontext(lambda: None) as check_recording,
    ):
        play(planned, partial(pipeline.producer.publish, timeout=np.inf), speed, progress)
        pipeline.producer.wait_until_scored()
        rejected.update(reasons_of(record.value for record in chain.from_iterable(rejects.catch_up())))
    return rejected


def reasons_of(rejects: Iterable[bytes | None]) -> Counter[str]:
    return Counter(orjson.loads(reject or b"")["reason"] for reject in rejects)


def refuse_clashes(kafka: Kafka, events: Events) -> None:
    """Refuse a replay that would add events to another stay of the same id, such as a real patient's.

    The same test stay at the same times is no clash, because its repeated events count once.
    """
    admits = events.take(events.code == NUMBER["admit"])
    keys = [events.stay_ids[stay].encode() for stay in admits.stay.tolist()]
    planned = set(zip(keys, hour_ending(admits.time).tolist(), strict=True))
    unchecked = set(keys)
    with TopicReader(kafka, kafka.risk) as reader:
        for message in chain.from_iterable(reader.catch_up()):
            if (key := message.key) is None or key not in unchecked:
                continue
            try:
                row, _ = read_row(message.value or b"")
            except ValueError:
                continue
            if row.withdrawn or not row.window_end:
                continue
            hour_0 = round(row.window_end.timestamp() * SECOND) - row.hour * HOUR
            if not row.test or (key, hour_0) not in planned:
                raise UnusableInput(
                    f"{kafka.risk} already has a stay {row.stay_id!r}, which this would change: "
                    "give it ids of its own with --stay-prefix"
                )
            unchecked.remove(key)
