"""A file or data frame of events as a source."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import orjson

from scorer.events.messages import decode
from scorer.events.schema import field_named
from scorer.events.tabular import REQUIRED, from_table
from scorer.io.file_format import form_of, json_records
from scorer.io.options import ReadOptions
from scorer.io.tables import Frame, Table, read_tables
from scorer.io.times import refuse_repeated_hours
from scorer.sources.origins import Origins, ReadingOrigin
from scorer.sources.source import Source, SourceReject
from scorer.sources.spool import EventSpool
from scorer.sources.validation import of_stays
from scorer.vocabulary.words import BUILT_IN, Words
from windows.events import Events
from windows.intake import Checked


def recognises(path: Path) -> bool:
    return path.is_file()


def form(path: Path, options: ReadOptions) -> str:
    found = form_of(path, options)
    return "messages" if found == "json" else found


def read(path: Path, options: ReadOptions) -> Source:
    if form(path, options) == "messages":
        return read_messages(path.name, json_records(path, options), options)
    return read_rows(path, options)


def _words(options: ReadOptions) -> Words:
    if options.items is None:
        return BUILT_IN
    from scorer.vocabulary.site_file import read_site_file  # pydantic is slow to import

    return read_site_file(options.items).words()


def _charted_row(table: Table, row: int) -> ReadingOrigin:
    code, value, unit = (table.cell(name, row) if name in table else "" for name in ("code", "value", "unit"))
    return ReadingOrigin(table.name, table.where(row), code, value, unit)


def _charted_message(
    name: str, place: str, numbers: list[int], messages: list[bytes], at: int
) -> ReadingOrigin:
    try:
        fields = {field_named(key): value for key, value in orjson.loads(messages[at]).items()}
    except (ValueError, AttributeError):
        fields = {}
    code, value, unit = (
        "" if cell is None else str(cell) for cell in map(fields.get, ("code", "value", "unit"))
    )
    return ReadingOrigin(name, f"{place} {numbers[at]}", code, value, unit)


def _chosen(
    checked: Checked, options: ReadOptions, origins: Origins, charted: Callable[[int], ReadingOrigin]
) -> Events:
    stay_ids = options.charted_stays
    return of_stays(
        origins.trace(checked, charted, stay_ids) if options.origins else checked.events, stay_ids
    )


def read_rows(source: Path | Frame, options: ReadOptions) -> Source:
    spool, origins, refused, words = EventSpool(), Origins(), list[SourceReject](), _words(options)
    for table in read_tables(source, options, REQUIRED, keep_damaged=True):
        checked = from_table(table, refusals=True, words=words)
        spool.add(_chosen(checked, options, origins, partial(_charted_row, table)))
        refused += (
            SourceReject(table.where(one.position), one.reason, one.detail, one.stay_id)
            for one in checked.rejects
        )
    notes = []
    if "unit" not in table and (others := [name for name in table.names if not field_named(name)]):
        notes.append(
            f"{table.name} has no column unit, so each code's own unit is assumed; "
            f"the columns {repr(others)[1:-1]:.200} are ignored"
        )
    return Source(table.name, spool, refused, notes, origins=origins)


def read_messages(
    name: str, records: Iterable[tuple[str, list[int], list[bytes]]], options: ReadOptions
) -> Source:
    """`records` are batches of events in JSON, as `json_records` gives them."""
    spool, origins, rejects, words = EventSpool(), Origins(), [], _words(options)
    for place, numbers, messages in records:
        checked = decode(
            messages, options.timezone, options.repeated_hour or "reject", refusals=True, words=words
        )
        charted = partial(_charted_message, name, place, numbers, messages)
        spool.add(_chosen(checked, options, origins, charted))
        for one in checked.rejects:
            rejects.append(
                SourceReject(f"{place} {numbers[one.position]}", one.reason, one.detail, one.stay_id)
            )
    if options.repeated_hour is None:
        refuse_repeated_hours((f"{name}, {reject.where}", reject.detail) for reject in rejects)
    return Source(name, spool, rejects, origins=origins)
