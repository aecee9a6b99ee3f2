"""What a database's items mean, as declared in `items/*.toml` and in a site's own file."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

import numpy as np

from scorer.vocabulary.phrases import as_pattern
from scorer.vocabulary.words import BUILT_IN, IGNORE, Words, built_in
from windows.arrays import Array, Mask
from windows.intake import Labels, RawEvents

SOURCES = ("mimic", "eicu", "challenge2012")
SPECIMEN = "specimen"  # as a code: the row says which blood a gas was drawn from

# The lists of `words.toml` that a pattern may include as {name}.
_INCLUDES = {
    "antibacterials": ("drugs", "antibiotic"),
    "not_systemic": ("drugs", "ignore", "ignore unless_injected"),
    "stopped": ("states", "stopped"),
    "mask": ("ventilation", "noninvasive", "noninvasive cpap"),
    "ventilator": ("ventilation", "tube", "invasive"),
    "high_flow": ("ventilation", "high_flow"),
    "unsupported": ("ventilation", "none", "none mask", "none oxygen", "high_flow"),
}


@dataclass(frozen=True)
class Item:
    """One entry of an item map; docs/sources.md explains the fields."""

    __pydantic_config__ = {"extra": "forbid"}  # noqa: RUF012

    code: str
    items: Sequence[int | str] = ()
    pattern: str = ""
    drugs: bool = False
    unit: str = ""
    value: str = ""
    words: dict[str, str] = field(default_factory=dict)
    answers: bool = False
    arterial: bool = False
    arterial_from: float = np.inf

    def meaning(self, text: str, words: Words) -> str | None:
        """The value that a row with this text stands for, or None if it is to be taken as charted."""
        for pattern, meaning in self.words.items():
            if compiled(pattern).search(text.strip()):
                return meaning
        if self.answers and (answer := words.value(self.code, [text])) is not None:
            return str(answer)
        return self.value or None


_UNLISTED = Item(IGNORE)


class Items:
    """The item map of one table. If two entries match an item, the later one wins."""

    def __init__(self, entries: Sequence[Item], additions: Sequence[Item], words: Words) -> None:
        self.entries, self.words = [_UNLISTED, *entries, *additions], words
        self._own = 1 + len(entries)  # where the site's entries start
        self._named = {
            str(name).strip().lower(): at for at, entry in enumerate(self.entries) for name in entry.items
        }
        self._patterns = [
            (at, compiled(entry.pattern)) for at, entry in enumerate(self.entries) if entry.pattern
        ]
        self._drugs = {entry.code: at for at, entry in enumerate(self.entries) if entry.drugs}
        self._found: dict[str, int] = {}

    @property
    def names(self) -> list[str] | None:
        """Every item that can yield an event, or None if patterns leave that open."""
        if self._patterns or self._drugs:
            return None
        return [name for name, at in self._named.items() if self.entries[at].code != IGNORE]

    def _drug(self, name: str) -> int:
        """An order's name is `drug: route`."""
        drug, _, route = name.rpartition(": ") if "antibiotic" in self._drugs else (name, "", "")
        meaning = self.words.drug(drug or route)
        return self._drugs.get(meaning.code, 0) if meaning else 0

    def _find(self, name: str) -> int:
        if name not in self._found:
            at = self._named.get(name.strip().lower().removesuffix(".0"), 0)
            at = max(at, self._drug(name)) if self._drugs else at
            for later, pattern in self._patterns:
                if later > at and (at or self.entries[later].code != IGNORE) and pattern.search(name):
                    at = later
            code = self.entries[at].code
            is_local = code == "antibiotic" and self.words.route(name.rpartition(": ")[2]) == "local"
            self._found[name] = 0 if code == IGNORE or (is_local and at < self._own) else at
        return self._found[name]

    def entry(self, name: str) -> Item:
        return self.entries[self._find(name)]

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
        worded = np.flatnonzero(
            np.array([bool(item.words or item.value or item.answers) for item in self.entries])[entry]
        )
        if len(worded):
            keys = entry[worded].astype(np.int64) * len(text.names) + text.indices[worded]
            pairs, pair = np.unique(keys, return_inverse=True)
            meanings = [
                self.entries[key // len(text.names)].meaning(text.names[key % len(text.names)], self.words)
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
            unit = Labels(indices, [*unit.names, *map(self.words.unit, raw.unit.names)])
        code = Labels(entry, [item.code for item in self.entries])
        return replace(raw, code=code, number=number, text=text, unit=unit), has_value


def load_items(source: str, additions: Path | None = None) -> dict[str, Items]:
    """A source's items by table, a site's `additions` last."""
    words, own = BUILT_IN, {}
    if additions:
        from scorer.vocabulary.site_file import read_site_file  # pydantic is slow to import

        site = read_site_file(additions)
        words, own = site.words(), getattr(site, source)
    return {
        table: Items(entries, own.get(table, ()), words) for table, entries in built_in_items(source).items()
    }


def built_in_items(source: str) -> dict[str, list[Item]]:
    tables = built_in("items", f"{source}.toml")[source]
    return {table: [Item(**entry) for entry in rows] for table, rows in tables.items()}


@cache
def compiled(pattern: str) -> re.Pattern[str]:
    for name, (section, *keys) in _INCLUDES.items():
        if f"{{{name}}}" in pattern:
            lists = (built_in("words.toml") | built_in("words.toml")["answers"])[section]
            pattern = pattern.replace(
                f"{{{name}}}", f"(?:{as_pattern(one for key in keys for one in lists[key])})"
            )
    return re.compile(pattern, re.IGNORECASE)
