"""What the ward page showed of a stay at a past time."""

from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from scorer.errors import UnusableInput
from scorer.replay.recording import write_records
from scorer.rows.risk_row import RiskRow
from scorer.rows.scoring import plan_for, scored_rows
from scorer.store.history import Revision, latest_by_hour, limits_as_of, revisions, stored_model
from scorer.store.store import Store
from scorer.ward.board import Board
from scorer.ward.views import Summary
from windows.events import Events


class StayAsShown(NamedTuple):
    as_of_ms: int
    summary: Summary
    hours: list[Revision]  # as they stood then
    now: dict[int, RiskRow]  # each hour as it stands today


def review_stay(store: Store, stay_id: str, as_of_ms: int) -> StayAsShown:
    """The page's own code reads the rows that had been published, under the limits of that time."""
    if not (published := revisions(store, stay_id)):
        raise UnusableInput(f"{store.directory} has no rows of a stay {stay_id!r}")
    then = [revision for revision in published if revision.published_ms <= as_of_ms]
    board = Board(limits_as_of(store, as_of_ms))
    board.read((revision.record, revision.published_ms / 1000) for revision in then)
    if not (found := board.stay(stay_id, as_of_ms / 1000)):
        first = datetime.fromtimestamp(published[0].published_ms / 1000, UTC).isoformat(
            timespec="milliseconds"
        )
        raise UnusableInput(f"the page did not show {stay_id!r} at that time; its first row is from {first}")
    hours = [revision for revision in latest_by_hour(then) if revision.row.hour <= found[0].hour]
    return StayAsShown(
        as_of_ms, found[0], hours, {one.row.hour: one.row for one in latest_by_hour(published)}
    )


def write_rows(store: Store, review: StayAsShown, path: Path) -> None:
    model = stored_model(store, review.summary.model or "")
    plan = plan_for(model, store.setting("rules") or model.rules, store.setting("scores") or "")
    schema = next(scored_rows(Events.empty(), plan, model)).schema
    write_records([[hour.record for hour in review.hours]], path, schema)
