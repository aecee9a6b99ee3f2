"""Telling a table of patients or rows from a source of events."""

from pathlib import Path

from scorer.errors import UnusableInput
from scorer.events.tabular import REQUIRED
from scorer.io.file_format import form_of, json_records
from scorer.io.options import ReadOptions
from scorer.io.tables import Table, read_table
from scorer.sources import events_file, find_reader
from scorer.sources.unused_options import unused_read_option_notes
from scorer.studies.request import Hooks

_SAMPLE_RECORDS = 100


def _holds_json_events(path: Path, reading: ReadOptions) -> bool:
    """Looks only at the first records. A damaged event must be rejected, but would stop the table reader."""
    _, _, records = next(iter(json_records(path, reading)), ("", [], []))
    return any(b'"code"' in (record or b"").lower() for record in records[:_SAMPLE_RECORDS])


def open_table(path: Path, reading: ReadOptions, hooks: Hooks) -> Table | None:
    """The table at this path, or None if the path is a source of events."""
    path = path.expanduser()
    if not path.is_file() or find_reader(path) is not events_file:
        return None
    if form_of(path, reading) == "json" and _holds_json_events(path, reading):
        return None
    table = read_table(path, reading, keep_damaged=True)
    if all(name in table for name in REQUIRED):
        return None
    for row, cause in table.damaged.items():
        raise UnusableInput(f"{table.name}, {table.where(row)}: {cause}")
    if not len(table):
        raise UnusableInput(f"{table.name} has no rows")
    hooks.tell(unused_read_option_notes(form_of(path, reading), reading))
    return table
