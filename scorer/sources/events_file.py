"""A file or data frame of events as a source."""

from pathlib import Path
from typing import TYPE_CHECKING

from scorer.events.messages import decode
from scorer.events.schema import field_named
from scorer.events.tabular import REQUIRED, from_table
from scorer.io.file_format import form_of, json_records
from scorer.io.options import ReadOptions
from scorer.io.tables import read_table
from scorer.io.times import refuse_repeated_hours
from scorer.sources.source import Source, SourceReject
from scorer.vocabulary.words import BUILT_IN, Words
from windows.events import Events

if TYPE_CHECKING:
    import pandas as pd


def recognises(path: Path) -> bool:
    return path.is_file()


def form(path: Path, options: ReadOptions) -> str:
    found = form_of(path, options)
    return "messages" if found == "json" else found


def read(path: Path, options: ReadOptions) -> Source:
    return (_read_messages if form(path, options) == "messages" else read_rows)(path, options)


def _words(options: ReadOptions) -> Words:
    if options.items is None:
        return BUILT_IN
    from scorer.vocabulary.site_file import read_site_file  # pydantic is slow to import

    return read_site_file(options.items).words()


def read_rows(source: "Path | pd.DataFrame", options: ReadOptions) -> Source:
    table = read_table(source, options, REQUIRED, keep_damaged=True)
    events, rejects, _ = from_table(table, refusals=True, words=_words(options))
    refused = [
        SourceReject(table.where(one.position), one.reason, one.detail, one.stay_id) for one in rejects
    ]
    notes = []
    if "unit" not in table and (others := [name for name in table.names if not field_named(name)]):
        notes.append(
            f"{table.name} has no column unit, so each code's own unit is assumed; "
            f"the columns {repr(others)[1:-1]:.200} are ignored"
        )
    return Source(table.name, events, refused, notes)


def _read_messages(path: Path, options: ReadOptions) -> Source:
    parts, rejects, words = [], [], _words(options)
    for place, numbers, messages in json_records(path, options):
        events, refused, _ = decode(
            messages, options.timezone, options.repeated_hour or "reject", refusals=True, words=words
        )
        parts.append(events)
        for one in refused:
            rejects.append(
                SourceReject(f"{place} {numbers[one.position]}", one.reason, one.detail, one.stay_id)
            )
    if options.repeated_hour is None:
        refuse_repeated_hours((f"{path.name}, {reject.where}", reject.detail) for reject in rejects)
    return Source(path.name, Events.concat(parts), rejects)
