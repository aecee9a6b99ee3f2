"""What only the store knows of a stay: its whole course, its corrections and its readings."""

import time
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

import orjson

from scorer.alerts.history import Hour
from scorer.errors import UnusableInput
from scorer.rows.risk_row import EVIDENCE, ORGANS
from scorer.store.history import Revision, latest_by_hour, revisions, stay_events, stored_model
from scorer.store.store import Store
from scorer.vocabulary.alert_limits import AlertLimits
from scorer.ward.board import Board
from scorer.ward.views import Correction, Course, Readings, Summary

_FIGURES = ("risk", "sofa", "unmeasured", *ORGANS, *(name for names in EVIDENCE.values() for name in names))


def _summarised(hours: Sequence[Revision], marks: AlertLimits) -> tuple[Summary, list[Hour]] | None:
    board = Board(marks)
    board.read((hour.record, hour.published_ms / 1000) for hour in hours)
    return board.stay(hours[0].row.stay_id, time.time()) if hours else None


def stored_stay(store: Store, stay_id: str, marks: AlertLimits) -> tuple[Summary, list[Hour]] | None:
    """Like `Board.stay`, for a stay that the board has forgotten."""
    return _summarised(latest_by_hour(revisions(store, stay_id)), marks)


def course(store: Store, stay_id: str) -> Course | None:
    published = revisions(store, stay_id)
    hours = latest_by_hour(published)
    if not (found := _summarised(hours, AlertLimits())):
        return None
    rows = {hour.row.hour: orjson.loads(hour.record) for hour in hours if hour.row.hour <= found[0].hour}
    return Course(list(rows.values()), list(_corrections(published, rows)))


def _figures(row: dict[str, Any]) -> list[Any]:
    return [row.get(name) for name in _FIGURES]


def _corrections(published: Sequence[Revision], rows: dict[int, dict[str, Any]]) -> Iterator[Correction]:
    """Figures are compared, because a restart may publish an equal row under a higher revision."""
    closed: dict[int, list[Revision]] = {hour: [] for hour in rows}
    for one in sorted(published, key=lambda one: one.row.revision):
        if one.row.closed and one.row.hour in rows:
            closed[one.row.hour].append(one)
    for hour, versions in closed.items():
        now = _figures(rows[hour])
        if len(versions) > 1 and _figures(was := orjson.loads(versions[0].record)) != now:
            change = next(
                (one for one in versions if _figures(orjson.loads(one.record)) == now), versions[-1]
            )
            yield Correction(hour, datetime.fromtimestamp(change.published_ms / 1000, UTC), was)


def readings(store: Store, stay_id: str, hour: int) -> Readings | None:
    """Scores the hour again from the stored events. Raises UnusableInput if they or the model are gone."""
    # These load the engine, which a page needs only once someone opens an organ.
    from coefficients.model.file import load_model
    from scorer.explanation import explain_stay
    from scorer.rows.scoring import plan_for

    if not (found := latest_by_hour(one for one in revisions(store, stay_id) if one.row.hour == hour)):
        return None
    row = found[0].row
    model = stored_model(store, row.model) if row.model else load_model()
    plan = plan_for(model, store.setting("rules") or model.rules, store.setting("scores") or "")
    if not (events := stay_events(store, stay_id)).stay_ids:
        raise UnusableInput("the store holds no events of this stay")
    explanation = explain_stay(events, plan, model, hour, live=True).to_dict()
    points = [organ["points"] or 0 for organ in explanation["organs"]]
    return Readings(explanation, differs=points != [score or 0 for score in row.subscores()])
