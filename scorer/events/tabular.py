"""Events as the rows of a table, with the fields as columns."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scorer.errors import UnusableInput
from scorer.events.charted import as_charted
from scorer.events.fields import Problems, check_readable, lapse_times, placement_rows, time_problems
from scorer.events.schema import MAX_VERSION, field_named, placements, type_problem
from scorer.io.tables.column import as_mask
from scorer.io.tables.table import FLAGS, Table
from scorer.vocabulary.words import BUILT_IN, Words
from windows.arrays import Array, Floats, Ints, Mask
from windows.events import Details, Events
from windows.intake import MAX_ID_LENGTH, Checked, Labels, RawEvents, hash_ids

REQUIRED = ("stay_id", "time", "code", "value")

_ROUNDED_ID = re.compile(r"[0-9](?:[.,][0-9]+E|\.[0-9]+e)\+[0-9]{2}")
_TYPES = {
    **dict.fromkeys(("time", "until"), pa.timestamp("ms", "UTC")),
    **dict.fromkeys(("retract", "test"), pa.bool_()),
    "version": pa.int64(),
}


def _labels(table: Table, name: str) -> Labels:
    column = table.column(name)
    return Labels(column.indices, column.filled_texts.to_pylist())


def ids_in(table: Table, name: str) -> Labels:
    """`NA` may be a real id. It counts as empty only in an optional column with no empty cell."""
    column = table.column(name)
    names = (column.texts if name == "stay_id" or column.blank.any() else column.filled_texts).to_pylist()
    for at, text in enumerate(names):
        if "+" in text and _ROUNDED_ID.fullmatch(text):
            raise UnusableInput(
                f"{table.name}, {table.where(column.first_row(at))}: {name} {text} was rounded as a number, "
                "so different ids may have become one: save that column as text"
            )
    return Labels(column.indices, names)


def _stays(table: Table) -> Labels:
    """The stay ids, in the order of their first rows. Ids that differ only in outer spaces are one."""
    indices, names = ids_in(table, "stay_id")
    first_rows = np.full(len(names), len(indices))
    first_rows[indices[::-1]] = np.arange(len(indices))[::-1]
    order = np.argsort(first_rows)
    joined = Labels.of([names[at] for at in order.tolist()])
    return Labels(joined.indices[np.argsort(order)][indices], joined.names)


def _refuse(problems: Problems, name: str, cells: Labels, wrong: list[bool]) -> None:
    if any(wrong):
        for row in np.flatnonzero(np.array(wrong)[cells.indices]).tolist():
            problems[row] = type_problem(name, cells.at(row))


def _values(table: Table) -> tuple[Floats, Labels | None]:
    column, numbers = table.column("value"), table.distinct_numbers("value")
    worded = np.isnan(numbers) & ~column.blank
    if column.is_text:  # a bound keeps its text beside its number
        worded |= as_mask(pc.starts_with(column.texts, ">"))
    if not worded.any():
        return numbers[column.indices], None
    words = ["", *column.filled_texts.filter(pa.array(worded)).to_pylist()]
    indices = np.cumsum(worded, dtype=np.int32) * worded
    return numbers[column.indices], Labels(indices[column.indices], words)


def _event_ids(table: Table, problems: Problems) -> Array | None:
    ids = ids_in(table, "id")
    _refuse(problems, "id", ids, [len(name) > MAX_ID_LENGTH for name in ids.names])
    return hash_ids(ids.names)[ids.indices] if any(ids.names) else None


def _versions(table: Table, problems: Problems) -> Ints | None:
    """Read versions as integers: a version may be a time in nanoseconds, which a float would round."""
    cells = _labels(table, "version")
    digits = [re.fullmatch(r"([0-9]{1,19})(?:[.,]0+)?", text or "0") for text in cells.names]
    versions = [int(match[1]) if match and int(match[1]) <= MAX_VERSION else -1 for match in digits]
    _refuse(problems, "version", cells, [version < 0 for version in versions])
    return np.array(versions, np.int64)[cells.indices] if any(versions) else None


def _retractions(table: Table, problems: Problems) -> Mask | None:
    cells = _labels(table, "retract")
    _refuse(problems, "retract", cells, [bool(text) and text.lower() not in FLAGS for text in cells.names])
    retract: Mask = table.flags("retract") == 1
    return retract if retract.any() else None


def _details(table: Table, code: Labels, problems: Problems) -> dict[int, Details]:
    columns = {name: ids_in(table, name) for name in ("ward", "bed", "patient_id") if name in table}
    columns |= {name: _labels(table, name) for name in ("test", "unrecorded") if name in table}
    rows = placement_rows(code)
    given_fields: dict[str, list[Any]] = {
        name: [cells.at(row) or None for row in rows] for name, cells in columns.items()
    }
    if "test" in given_fields:
        given_fields["test"] = [text and FLAGS.get(text.lower(), text) for text in given_fields["test"]]
    return placements(rows, given_fields, problems)


def from_table(table: Table, refusals: bool = False, words: Words = BUILT_IN) -> Checked:
    """Check each row alone. Positions index the table's rows."""
    problems: Problems = {}
    table.rename(field_named)
    time = table.times("time")
    until = table.times("until") if "until" in table and table.filled("until").any() else None
    code = _labels(table, "code")
    number, text = _values(table)
    raw = RawEvents(
        stay=_stays(table),
        time=time.ms,
        code=code,
        number=number,
        text=text,
        unit=_labels(table, "unit") if "unit" in table else None,
        until=lapse_times(until),
        id=_event_ids(table, problems) if "id" in table else None,
        version=_versions(table, problems) if "version" in table else None,
        retract=_retractions(table, problems) if "retract" in table else None,
        details=_details(table, code, problems),
    )
    pa.default_memory_pool().release_unused()  # the check has arrays of its own to make
    damaged = {row: ("malformed", cause) for row, cause in table.damaged.items()}
    return check_readable(raw, time_problems(time, until) | problems | damaged, refusals, words)


def to_table(events: Events) -> pa.Table:
    """A table that `from_table` reads as the same events. `value` is text, as some values are words."""
    columns = {}
    for name, (positions, values) in as_charted(events).items():
        if name == "value":
            texts = {value: str(value).removesuffix(".0") for value in set(values)}
            values = list(map(texts.__getitem__, values))
        elif name == "unrecorded":
            values = list(map(";".join, values))
        columns[name] = pa.array(values, _TYPES.get(name, pa.string()))
        if len(positions) < len(events):
            which = np.full(len(events), -1)
            which[positions] = np.arange(len(positions))
            columns[name] = columns[name].take(pa.array(which, mask=which < 0))
    return pa.table(columns)
