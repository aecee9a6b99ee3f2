"""`msofa replay --data`: playing a source into a new store."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

import pyarrow as pa

from scorer.errors import UnusableInput
from scorer.replay.player import ShowProgress, play, reasons_of
from scorer.replay.recording import write_records
from scorer.replay.schedule import Timetable
from scorer.runtime.http import LOOPBACK, Listener
from scorer.server.scoring import RunningScoring, ScoringOptions, scoring
from scorer.store.database import database_path
from scorer.store.history import save_limits
from scorer.store.store import filling
from scorer.vocabulary.alert_limits import AlertLimits
from scorer.ward.feed import StoreFeed
from scorer.ward.page import WardPage


def require_new_store(directory: Path) -> None:
    if database_path(directory).exists():
        raise UnusableInput(f"{directory} already holds a store, and a replay fills only a new one")


@contextmanager
def serving(
    directory: Path,
    options: ScoringOptions,
    limits: AlertLimits,
    port: int | None,
    ward_port: int | None,
    frozen: bool,
) -> Iterator[tuple[RunningScoring, WardPage]]:
    """`msofa run` without its gateway."""
    with (
        filling(directory, "run", None) as store,
        scoring(store, options, Listener.from_options(LOOPBACK, port or 0), frozen) as running,
        WardPage(StoreFeed(store, limits, lambda: running.worker.scored_at), ward_port, store=store) as page,
    ):
        save_limits(store, limits)
        yield running, page


def play_into(
    running: RunningScoring,
    planned: Timetable,
    speed: float | None,
    show: ShowProgress,
    out: Path | None,
    row_schema: pa.Schema,
) -> Counter[str]:
    """As `play_through` does on Kafka."""

    def progress(done: int, total: int) -> None:
        running.check()
        show(done, total)

    running.wait_until_scored()  # so that the play does not begin with a backlog
    play(planned, running.publish, speed, progress)
    running.wait_until_scored()
    if out:
        write_records(running.store.risk.values(), out, row_schema)
    return reasons_of(chain.from_iterable(running.store.rejects.values()))
