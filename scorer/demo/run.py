"""Plays the simulated ward into a pipeline, and shows what comes out of it."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import islice

import orjson
from rich.console import Console
from rich.live import Live

from scorer.demo.patient import HOUR
from scorer.demo.simulator import SimulatedWard
from scorer.demo.terminal import LINES_AROUND_ROWS, ward_table
from scorer.replay.pipeline import Pipeline
from scorer.ward.page import WardPage

_EVENTS_AT_ONCE = 10_000
_STEP_SECONDS = 0.25
_LOG_SECONDS = 30  # between tables, when the output is no terminal
_LINES_ABOVE = 3


def play_ward(
    pipeline: Pipeline, page: WardPage, beds: int, seed: int, speed: float | None, hours: float | None
) -> None:
    """`speed` None is as fast as the worker goes, and `hours` None is for ever."""
    start = datetime.now(UTC).replace(minute=0, second=0, microsecond=0)
    ward = SimulatedWard(beds, seed, start)
    played, end = 0.0, math.inf if hours is None else hours

    def publish() -> None:
        due = ward.events_until(start + played * HOUR)
        while events := list(islice(due, _EVENTS_AT_ONCE)):
            stay_ids, messages = [event["stay_id"] for event in events], list(map(orjson.dumps, events))
            pipeline.producer.publish(stay_ids, messages, timeout=math.inf)
        pipeline.check()

    def settle() -> None:
        pipeline.producer.wait_until_scored()
        page.catch_up()

    publish()
    settle()
    began = time.monotonic()
    with _display(page) as show:
        while played < end:
            show(played, False)
            if speed is None:
                played = min(end, played + 1)
            else:
                time.sleep(_STEP_SECONDS)
                # After a laptop's sleep or at a wild speed, time is made up an hour a step.
                played = min(end, played + 1, (time.monotonic() - began) * speed / 3600)
            publish()
        settle()
        show(played, True)


@contextmanager
def _display(page: WardPage) -> Iterator[Callable[[float, bool], None]]:
    """Gives `show(hours, last)`: a table that redraws itself in a terminal, and one now and then in a log."""
    console, due = Console(), 0.0

    def show(hours: float, last: bool) -> None:
        nonlocal due
        if last or time.monotonic() > due:
            stays = page.stays()
            if console.is_interactive:
                fit = max(1, console.height - LINES_AROUND_ROWS - _LINES_ABOVE)
                live.update(ward_table(stays, hours, fit), refresh=True)
            else:
                console.print(ward_table(stays, hours, len(stays)))
            due = time.monotonic() + (_STEP_SECONDS if console.is_interactive else _LOG_SECONDS)

    with Live(console=console, auto_refresh=False) as live:
        yield show
