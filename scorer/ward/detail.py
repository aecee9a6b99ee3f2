"""What a stay's own page adds to its summary."""

from collections.abc import Mapping, Sequence
from typing import Any

import orjson

from scorer.alerts.history import KEPT_HOURS, Hour
from scorer.ward.views import Feed, Score, Stay, Summary
from windows.scores import NAMES


def in_detail(feed: Feed, summary: Summary, hours: Sequence[Hour], stored: bool = False) -> Stay:
    rows = [orjson.loads(hour.record) for hour in hours if hour.hour > summary.hour - KEPT_HOURS]
    newest = rows[-1]
    # Any column with a `_complete` beside it is a published score, so a new score needs nothing here.
    scores = [_score(name, newest) for name in newest if f"{name}_complete" in newest]
    return Stay(feed, summary, scores, rows, stored)


def _score(name: str, row: Mapping[str, Any]) -> Score:
    parts = {key.removeprefix(f"{name}_"): value for key, value in row.items() if key.startswith(f"{name}_")}
    risk, missing, complete = (parts.pop(part, None) for part in ("risk", "missing", "complete"))
    title, window = _title_and_window(name)
    return Score(name, title, window, row[name], risk, missing, complete, parts)


def _title_and_window(name: str) -> tuple[str, str | None]:
    if name not in NAMES:  # from a newer worker
        return name.upper(), None
    from windows.scores.declaration import declared  # loads the engine, which most wards never need

    scale = declared(name)
    return scale.title, " and ".join(dict.fromkeys(table.window.title for table in scale.tables))
