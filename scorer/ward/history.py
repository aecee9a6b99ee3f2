"""The history of a stay, for callers that have not parsed the record's fields."""

import orjson

from scorer.alerts import history
from scorer.alerts.history import KEPT_HOURS, Hour
from scorer.rows.risk_row import RiskRow

__all__ = ["KEPT_HOURS", "History", "Hour"]


class History(history.History):
    def apply(self, row: RiskRow, record: bytes, published: float) -> bool:  # type: ignore[override]
        return super().apply(row, orjson.loads(record), record, published)
