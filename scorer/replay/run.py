"""The two ways to replay: onto someone's broker, or through a pipeline of our own."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

import orjson
import pyarrow as pa

from scorer.cli.console import progress_bars, say
from scorer.kafka.producer import EventProducer
from scorer.kafka.reader import TopicReader, TopicRecord
from scorer.kafka.settings import Kafka
from scorer.replay.clashes import refuse_clashes
from scorer.replay.pipeline import Pipeline
from scorer.replay.player import play
from scorer.replay.recording import recording
from scorer.replay.schedule import schedule
from windows.events import Events

_NOTICE_SECONDS = 10


def replay_onto(kafka: Kafka, events: Events, speed: float | None, beds: int) -> None:
    planned = schedule(events, int(time.time() * 1000), beds)
    refuse_clashes(kafka, planned.events)
    notice_at = time.monotonic() + _NOTICE_SECONDS

    def waiting() -> None:
        nonlocal notice_at
        if time.monotonic() > notice_at:
            say("waiting for a worker (msofa serve) to read on, as the embedded broker holds little")
            notice_at = float("inf")

    def progress(done: int, total: int) -> None:
        nonlocal notice_at
        notice_at = time.monotonic() + _NOTICE_SECONDS
        show("replay", done, total)

    with EventProducer(kafka, waiting=waiting) as producer, progress_bars() as show:
        play(planned, producer, speed, progress)
    say(f"published {len(planned.events):,} events to {kafka.events}")


def replay_through(
    pipeline: Pipeline,
    events: Events,
    speed: float | None,
    beds: int,
    out: Path | None,
    row_schema: pa.Schema,
) -> None:
    kafka, rejected = pipeline.kafka, Counter[str]()
    with ExitStack() as stack:
        rejects = stack.enter_context(TopicReader(kafka, kafka.rejects))
        checks: list[Callable[[], None]] = [pipeline.check]
        if out:
            checks.append(stack.enter_context(recording(kafka, out, row_schema)))
        show = stack.enter_context(progress_bars())

        def count_rejects(messages: Sequence[TopicRecord]) -> None:
            rejected.update(orjson.loads(message.value or b"")["reason"] for message in messages)

        def progress(done: int, total: int) -> None:
            for check in checks:
                check()
            count_rejects(rejects.poll(0))
            show("replay", done, total)

        planned = schedule(events, int(time.time() * 1000), beds)
        play(planned, pipeline.producer, speed, progress)
        pipeline.producer.wait_until_scored()
        for messages in rejects.catch_up():
            count_rejects(messages)
    wrote = f"; wrote {out}" if out else ""
    say(f"replayed {len(planned.events):,} events of {len(events.stay_ids):,} stays{wrote}")
    for reason, times in rejected.most_common():
        say(f"  the worker rejected {times:,} as {reason}")
