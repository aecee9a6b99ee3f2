"""`msofa replay --data`: playing a source into a new store."""

from collections import Counter
from pathlib import Path

import orjson
import pyarrow as pa

from scorer.errors import UnusableInput
from scorer.replay.player import ShowProgress, play
from scorer.replay.recording import write_records
from scorer.replay.schedule import Timetable
from scorer.server.scoring import RunningScoring
from scorer.store.database import database_path


def require_new_store(directory: Path) -> None:
    if database_path(directory).exists():
        raise UnusableInput(f"{directory} already holds a store, and a replay fills only a new one")


def play_into(
    scoring: RunningScoring,
    planned: Timetable,
    speed: float | None,
    show: ShowProgress,
    out: Path | None,
    row_schema: pa.Schema,
) -> Counter[str]:
    """As `play_through` does on Kafka."""

    def progress(done: int, total: int) -> None:
        scoring.check()
        show(done, total)

    scoring.wait_until_scored()  # so that the play does not begin with a backlog
    play(planned, scoring.publish, speed, progress)
    scoring.wait_until_scored()
    if out:
        write_records(scoring.store.risk.values(), out, row_schema)
    return Counter(
        orjson.loads(value)["reason"] for values in scoring.store.rejects.values() for value in values
    )
