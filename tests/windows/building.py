"""Events written as plain dictionaries, and rows read back as such."""

from datetime import UTC, datetime

import numpy as np

from windows.arrays import HOUR, NEVER
from windows.engine import hourly_rows, within_limits
from windows.events import Details
from windows.intake import Labels, RawEvents, check, hash_ids
from windows.plan import Plan
from windows.rows import INTEGER, TIME, Rows

START = int(datetime(2027, 1, 1, tzinfo=UTC).timestamp() * 1000)
USUAL_UNITS = {
    "pao2": "mmHg",
    **dict.fromkeys(("bilirubin", "creatinine"), "mg/dL"),
    **dict.fromkeys(("norepinephrine", "epinephrine", "dopamine", "dobutamine"), "ug/kg/min"),
}


def at(hours):
    return START + round(hours * HOUR)


def event(hours, code, value=None, unit=None, stay="A", until=None, **more):
    made = {"stay": stay, "time": at(hours), "code": code, "value": value, **more}
    made["unit"] = USUAL_UNITS.get(code, "") if unit is None else unit
    return made if until is None else {**made, "until": at(until)}


def checked(events):
    def column(name, default):
        return [default if each.get(name) is None else each[name] for each in events]

    values = column("value", "")
    details = {
        position: Details(**{key: each[key] for key in Details.__dataclass_fields__ if key in each})
        for position, each in enumerate(events)
        if each["code"] in ("admit", "transfer")
    }
    return check(
        RawEvents(
            stay=Labels.of(column("stay", "A")),
            time=np.array(column("time", 0), np.int64),
            code=Labels.of(column("code", "")),
            number=np.array([np.nan if isinstance(value, str) else value for value in values], float),
            text=Labels.of([value if isinstance(value, str) else "" for value in values]),
            unit=Labels.of(column("unit", "")),
            until=np.array(column("until", NEVER), np.int64),
            id=hash_ids(column("id", "")),
            version=np.array(column("version", 0), np.int64),
            retract=np.array(column("retract", False), bool),
            details=details,
        )
    )


def as_dicts(rows):
    if not len(rows):
        return []
    times = {name: INTEGER for name, kind in rows.kinds.items() if kind == TIME}
    columns = Rows(rows.columns, rows.kinds | times).arrow_columns()
    listed = zip(*(column.to_pylist() for column in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in listed]


def file_rows(events, plan=None):
    """{(stay, hour): row} of events that must all be accepted."""
    accepted, rejects, _ = checked(events)
    accepted, too_long = within_limits(accepted)
    assert rejects + too_long == []
    chunks = hourly_rows(accepted, plan or Plan())
    return {(row["stay_id"], row["hour"]): row for rows in chunks for row in as_dicts(rows)}


def row_at(hour, *events, plan=None):
    """That hour's row of a stay admitted at hour 0."""
    return file_rows([event(0, "admit"), event(hour, "tick"), *events], plan)["A", hour]
