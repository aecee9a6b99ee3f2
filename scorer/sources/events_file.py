"""A file or data frame of events as a source."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import orjson

from scorer.events.messages import decode
from scorer.events.schema import EXPECTED
from scorer.events.tabular import REQUIRED, from_table
from scorer.events.times import refuse_repeated_hours
from scorer.sources.source import ReadOptions, Source, SourceReject
from scorer.tables import read_table
from scorer.tables.header import name_key
from scorer.tables.opening import form_of, json_records
from windows.events import Events

if TYPE_CHECKING:
    import pandas as pd

_RECORDS_SAMPLED = 2000


def recognises(path: Path) -> bool:
    return path.is_file()


def read(path: Path, options: ReadOptions) -> Source:
    if form_of(path, options) == "json" and not _has_other_spellings(path, options):
        return _read_messages(path, options)
    return read_rows(path, options)


def _has_other_spellings(path: Path, options: ReadOptions) -> bool:
    """JSON with keys such as `Stay ID` is an exported table, and is read as tolerantly as one."""
    keys: set[str] = set()
    for text in next(json_records(path, options))[2][:_RECORDS_SAMPLED]:
        with suppress(orjson.JSONDecodeError, TypeError):
            keys.update({**orjson.loads(text)})
    spelt = set(map(name_key, keys))
    return any(name not in keys and name_key(name) in spelt for name in EXPECTED)


def read_rows(source: "Path | pd.DataFrame", options: ReadOptions) -> Source:
    table = read_table(source, options, REQUIRED, keep_damaged=True)
    events, rejects, _ = from_table(table)
    return Source(table.name, events, [SourceReject(table.where(row), *why) for row, *why in rejects])  # type: ignore[arg-type]


def _read_messages(path: Path, options: ReadOptions) -> Source:
    parts, rejects = [], []
    for place, numbers, messages in json_records(path, options):
        events, refused, _ = decode(messages, options.timezone, options.repeated_hour or "reject")
        parts.append(events)
        rejects += [SourceReject(f"{place} {numbers[at]}", *why) for at, *why in refused]  # type: ignore[arg-type]
    if options.repeated_hour is None:
        refuse_repeated_hours((f"{path.name}, {reject.where}", reject.detail) for reject in rejects)
    return Source(path.name, Events.concat(parts), rejects)
