"""Telling a table of patients or rows from a source of events."""

from collections.abc import Mapping
from pathlib import Path

from scorer.errors import UnusableInput
from scorer.events.tabular import REQUIRED
from scorer.io.file_format import form_of, json_records
from scorer.io.options import ReadOptions
from scorer.io.tables import Table, read_table
from scorer.sources import events_file, find_reader
from scorer.sources.unused_options import unused_read_option_notes
from scorer.studies.request import Data, Hooks

_SAMPLE_RECORDS = 100


def _holds_json_events(path: Path, reading: ReadOptions) -> bool:
    """Looks only at the first records. A damaged event must be rejected, but would stop the table reader."""
    _, _, records = next(iter(json_records(path, reading)), ("", [], []))
    return any(b'"code"' in (record or b"").lower() for record in records[:_SAMPLE_RECORDS])


def _table_form(data: Data, reading: ReadOptions) -> str | None:
    """The form of a single table, which may still hold events. None for any other source."""
    if not isinstance(data, Path):
        return None if isinstance(data, Mapping) else "frame"
    path = data.expanduser()
    if not path.is_file() or find_reader(path, reading) is not events_file:
        return None
    form = form_of(path, reading)
    return None if form == "json" and _holds_json_events(path, reading) else form


def open_table(data: Data, reading: ReadOptions, hooks: Hooks) -> Table | None:
    """The table of patients or rows, or None if the data are a source of events."""
    if (form := _table_form(data, reading)) is None:
        return None
    table = read_table(data, reading, keep_damaged=True)
    if all(name in table for name in REQUIRED):
        return None
    for row, cause in table.damaged.items():
        raise UnusableInput(f"{table.name}, {table.where(row)}: {cause}")
    if not len(table):
        raise UnusableInput(f"{table.name} has no rows")
    hooks.tell(unused_read_option_notes(form, reading))
    return table
