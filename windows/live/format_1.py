"""Reads the stays in snapshots of format 1, which version 0.1.0 wrote."""

import json
import zlib
from dataclasses import replace

import numpy as np

from windows.arrays import ALWAYS, DAY, HOUR, NEVER, Array
from windows.columns import OUTCOME
from windows.live.state_table import AWAITING, NEW_STATE
from windows.rows import ColumnKind, Rows


def _times(names: str) -> list[tuple[str, str]]:
    return [(name, "<i8") for name in names.split()]


_STATE = np.dtype(
    [
        *_times("admit next_admit earliest newest clock held furthest heard created floor"),
        ("route", "<i4"),
        ("held_code", "u1"),
        ("admit_wanted", "?"),
        ("test", "?"),
        *_times("noted confirmed trimmed oldest_row"),
        ("status", "u1"),
        ("first_model", "<i4"),
        *_times("admitted last_end"),
    ]
)
# How far behind `trimmed` a log still has its ids and retractions: of most codes, and of infections.
_REVISABLE, _INFECTIONS_REVISABLE = 48 * HOUR, 7 * DAY
_STORED_AS = {"partition": "shard", "model_key": "era"}


def states(data: memoryview) -> Array:
    """The states in today's form. Their data counts as arriving now, so it is kept for 8 more days."""
    old = np.frombuffer(data, _STATE)
    new = np.full(len(old), NEW_STATE)
    for name in ("heard", "earliest", "test", "status", "first_model", "admitted", "last_end"):
        new[name] = old[name]
    new["test_admit_seen"] = old["test"]

    floor = np.maximum(old["floor"], old["trimmed"] - _REVISABLE)
    trimmed = (floor > old["admitted"]) & (old["status"] != AWAITING)
    new["floor"] = np.where(trimmed, floor, ALWAYS)
    new["infection_grace_ms"] = np.where(
        trimmed, floor - np.maximum(old["floor"], old["trimmed"] - _INFECTIONS_REVISABLE), 0
    )

    new["at_rest"] = old["floor"] == NEVER
    charted = ~new["at_rest"] & (old["newest"] > ALWAYS)
    new["new_from"] = np.where(charted, np.maximum(old["newest"] - _REVISABLE, new["floor"]), NEVER)
    new["new_to"] = np.where(charted, np.maximum(old["newest"], old["furthest"]), ALWAYS)
    return new


def last_rows(stored: list[bytes], kinds: dict[str, ColumnKind]) -> Rows:
    """Of a stay that had long ended, format 1 has only the last row. A column that it lacks is null."""
    rows, fields = Rows(), [json.loads(zlib.decompress(row)) for row in stored]
    for name, kind in kinds.items():
        values = [row.get(_STORED_AS.get(name, name)) for row in fields]
        if kind.form == "list" or (kind.form == "word" and kind is not OUTCOME):  # these are spelled out
            lists = [tuple(value or ()) for value in values] if kind.form == "list" else ()
            kind = replace(kind, lists=lists, names=() if lists else values)
            values = [None if value is None else index for index, value in enumerate(values)]
        rows.add(name, np.array(values, float), kind)
    return rows
