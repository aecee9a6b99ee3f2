"""What a database's items mean, as declared in `items/*.toml` and in a site's own file."""

import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np

from scorer.errors import UnusableInput
from windows.arrays import Array, Mask
from windows.catalogue import CATALOGUE
from windows.intake import Labels, RawEvents

SOURCES = ("mimic", "eicu", "challenge2012")
IGNORE = "ignore"  # as a code or as a word's meaning: the row is no event
SPECIMEN = "specimen"  # as a code: the row says which blood a gas was drawn from


@dataclass(frozen=True)
class Item:
    """One entry of an item map; docs/sources.md explains the fields."""

    __pydantic_config__ = {"extra": "forbid"}  # noqa: RUF012

    code: str
    items: Sequence[int | str] = ()
    pattern: str = ""
    unit: str = ""
    value: str = ""
    words: dict[str, str] = field(default_factory=dict)
    arterial: bool = False
    arterial_from: float = np.inf

    def meaning(self, text: str) -> str | None:
        """The value that a row with this text stands for, or None if it is to be taken as charted."""
        for pattern, meaning in self.words.items():
            if _compiled(pattern).search(text.strip()):
                return meaning
        return self.value or None


_UNLISTED = Item(IGNORE)


class Items:
    """The item map of one table. If two entries match an item, the later one wins."""

    def __init__(self, entries: Sequence[Item]) -> None:
        self.entries = [_UNLISTED, *entries]
        self._named = {
            str(name).strip().lower(): at for at, entry in enumerate(self.entries) for name in entry.items
        }
        self._patterns = [
            (at, _compiled(entry.pattern)) for at, entry in enumerate(self.entries) if entry.pattern
        ]
        self._found: dict[str, int] = {}

    @property
    def names(self) -> list[str] | None:
        """Every item that can yield an event, or None if patterns leave that open."""
        if self._patterns:
            return None
        return [name for name, at in self._named.items() if self.entries[at].code != IGNORE]

    def _find(self, name: str) -> int:
        if name not in self._found:
            at = self._named.get(name.strip().lower().removesuffix(".0"), 0)
            for later, pattern in self._patterns:
                if later > at and (at or self.entries[later].code != IGNORE) and pattern.search(name):
                    at = later
            self._found[name] = 0 if self.entries[at].code == IGNORE else at
        return self._found[name]

    def find(self, items: Labels) -> Array:
        """Each row's index into `entries`, or 0 for a row that is not needed."""
        return np.array([self._find(name) for name in items.names], np.int32)[items.indices]

    @property
    def codes(self) -> set[str]:
        return {entry.code for entry in self.entries}

    def having(self, entry: Array, **fields: object) -> Mask:
        """Which rows' entries have these values, as in `having(entry, code="urine")`."""
        match = [all(getattr(item, name) == value for name, value in fields.items()) for item in self.entries]
        return np.array(match, bool)[entry]

    def translate(self, entry: Array, raw: RawEvents) -> tuple[RawEvents, Mask]:
        """Give rows their entries' codes, units and words. Also returns which rows have a value."""
        number, text = raw.number, raw.text or Labels.same("", len(entry))
        blank = np.array([not name.strip() for name in text.names], bool)
        has_value = ~np.isnan(number) | ~blank[text.indices]
        worded = np.flatnonzero(np.array([bool(item.words or item.value) for item in self.entries])[entry])
        if len(worded):
            keys = entry[worded].astype(np.int64) * len(text.names) + text.indices[worded]
            pairs, pair = np.unique(keys, return_inverse=True)
            meanings = [
                self.entries[key // len(text.names)].meaning(text.names[key % len(text.names)])
                for key in pairs.tolist()
            ]
            meant = np.array([meaning is not None for meaning in meanings])[pair]
            rows, pair = worded[meant], pair[meant]
            number, indices = number.copy(), text.indices.astype(np.int32)
            number[rows], indices[rows] = np.nan, len(text.names) + pair
            has_value[rows] = np.array([meaning != IGNORE for meaning in meanings])[pair]
            text = Labels(indices, [*text.names, *(meaning or "" for meaning in meanings)])
        unit = Labels(entry, [item.unit for item in self.entries])
        if raw.unit is not None:  # the row's own unit holds where it has one
            charted = np.array([bool(name.strip()) for name in raw.unit.names], bool)[raw.unit.indices]
            indices = np.where(charted, raw.unit.indices + len(unit.names), entry)
            unit = Labels(indices, [*unit.names, *raw.unit.names])
        code = Labels(entry, [item.code for item in self.entries])
        return replace(raw, code=code, number=number, text=text, unit=unit), has_value


def load_items(source: str, additions: Path | None = None) -> dict[str, Items]:
    """A source's items by table, a site's `additions` last."""
    tables = _built_in(source)
    for table, entries in read_additions(additions).get(source, {}).items():
        tables[table] += entries
    return {table: Items(entries) for table, entries in tables.items()}


@cache
def _data(name: str) -> dict[str, Any]:
    return tomllib.loads((files(__package__) / "items" / f"{name}.toml").read_text("utf-8"))


def _built_in(source: str) -> dict[str, list[Item]]:
    return {table: [Item(**entry) for entry in rows] for table, rows in _data(source)[source].items()}


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    """A pattern, with the shared ones of `items/names.toml` filled in."""
    shared = _data("names") if "{" in pattern else {}
    for name, meaning in shared.items():
        pattern = pattern.replace(f"{{{name}}}", f"(?:{meaning})")
    return re.compile(pattern, re.IGNORECASE)


def read_additions(path: Path | None) -> dict[str, dict[str, list[Item]]]:
    if path is None:
        return {}
    from pydantic import TypeAdapter, ValidationError

    try:
        content = tomllib.loads(path.read_text("utf-8-sig"))
        additions = TypeAdapter(dict[str, dict[str, list[Item]]]).validate_python(content)
    except ValidationError as error:
        first = error.errors()[0]
        raise UnusableInput(f"{path}: {'.'.join(map(str, first['loc']))}: {first['msg']}") from None
    except (OSError, ValueError) as error:
        raise UnusableInput(f"{path} cannot be read as an item map in TOML: {error}") from None
    for source, tables in additions.items():
        if source not in SOURCES:
            raise UnusableInput(f"{path}: unknown source {source!r}; use {', '.join(SOURCES)}")
        known = _built_in(source)
        for table, entries in tables.items():
            if table not in known:
                raise UnusableInput(f"{path}: {source} has no items in {table!r}; use {', '.join(known)}")
            for entry in entries:
                _check_entry(entry, f"{path}: {source}.{table}")
    return additions


def _check_entry(entry: Item, where: str) -> None:
    if entry.code not in (*CATALOGUE, IGNORE, SPECIMEN):
        raise UnusableInput(f"{where}: unknown code {entry.code!r}")
    if not entry.items and not entry.pattern:
        raise UnusableInput(f"{where}: the entry for {entry.code} needs `items` or a `pattern`")
    for pattern in (entry.pattern, *entry.words):
        try:
            _compiled(pattern)
        except re.error as error:
            raise UnusableInput(f"{where}: {pattern!r} is no regular expression: {error}") from None
