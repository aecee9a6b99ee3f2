"""One table's layout, and the tests of its columns that every kind of table needs."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from scorer.io.tables.header import name_key
from scorer.sources.tables.meanings import Known, Meanings
from scorer.sources.tables.samples import TableSample
from scorer.vocabulary.headers import fact_meaning, header_says, id_named, offset_unit
from windows.arrays import Floats

ASK = "?"  # stands where the site must fill something in; the map is refused until then
_CELLS_TRIED = 3000
_METRIC = {"weight": (0, 125), "height": (90, np.inf)}  # the middle of any ward lies within these


@dataclass
class Layout:
    """A table's entry in the draft, without its items."""

    sample: TableSample
    meanings: Meanings
    keys: dict[str, list[str]] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    tests: dict[str, dict[str, list[str]]] = field(default_factory=dict)  # `where` and `unless`
    wide: dict[str, Known] = field(default_factory=dict)
    doubts: list[str] = field(default_factory=list)  # what the site should check
    split: dict[str, str] = field(default_factory=dict)
    name: str = ""

    def __post_init__(self) -> None:
        self.name = self.name or self.sample.name

    @property
    def is_mimic(self) -> bool:
        labels = self.keys.get("label", self.keys.get("drug", []))
        return list(map(name_key, labels)) == ["itemid"] and "subject_id" in self.sample.table

    def free(self, *kinds: str) -> list[str]:
        taken = {name for names in self.keys.values() for name in names} | self.wide.keys()
        return [one for one in self.sample.names if one not in taken and self.sample.kind(one) in kinds]

    def give(self, key: str, names: Iterable[str]) -> str | None:
        """Give the key the first of these columns, if there is one."""
        if name := next(iter(names), None):
            self.keys[key] = [name]
        return name

    def share(self, name: str, test: Callable[[str], object]) -> float:
        """Of the column's filled rows, those whose cell passes the test."""
        cells = self.sample.cells(name)
        return sum(count for text, count in cells.most_common(_CELLS_TRIED) if test(text)) / (
            cells.total() or 1
        )

    def best(self, names: Iterable[str], test: Callable[[str], object], least: float = 0) -> list[str]:
        shares = {name: self.share(name, test) for name in names}
        return sorted((name for name in shares if shares[name] > least), key=lambda name: -shares[name])


def saying(names: Iterable[str], *keys: str, but: Iterable[str] = ()) -> list[str]:
    """The columns whose headers say any of the keys, and none of those in `but`."""
    return [one for one in names if header_says(one) & {*keys} and not header_says(one) & {*but}]


def looks_imperial(code: str, numbers: Floats) -> bool:
    """Whether most of these weights or heights are no adult's in kg or cm, as pounds and inches are not."""
    low, high = _METRIC.get(code, (-np.inf, np.inf))
    return bool(2 * np.sum((numbers < low) | (numbers > high)) > np.isfinite(numbers).sum())


def _counts_up(numbers: Floats) -> bool:
    """Which tells `hr` for the hour from `hr` for the heart rate."""
    return bool(len(numbers) > 1 and np.nanmin(numbers) <= 1 and np.mean(np.diff(numbers) == 1) > 0.5)


def times_of(layout: Layout) -> dict[str, list[str]]:
    """Each time's columns, by its headers: one, or a date and the clock time beside it, or an offset."""
    sample, found = layout.sample, {}
    for name, after in zip(sample.names, [*sample.names[1:], ""], strict=True):
        kind, says = sample.kind(name), header_says(name)
        if kind == "date" and after and sample.kind(after) == "clock":
            found[f"{name} {after}"] = [name, after]
        elif kind in ("time", "date") or (kind == "empty" and says & {"death", "discharge", "end"}):
            if kind != "empty" or not says & {"outcome", "status", "ward"}:
                found[name] = [name]
        elif kind == "number" and not id_named(name) and not fact_meaning(layout.meanings.words, name):
            is_named = (offset_unit(name) or "offset" in says) and not says & {"rate", "dose", "value"}
            if is_named and (not layout.meanings.guess(name, False) or _counts_up(sample.numbers(name))):
                found[name] = [name]
    return found


def give_time(layout: Layout, key: str, headers: Sequence[str], times: dict[str, list[str]]) -> None:
    if headers:
        layout.keys[key] = names = times.pop(headers[0])
        if layout.sample.kind(names[0]) == "number":
            layout.units[names[0]] = offset_unit(names[0]) or ASK
            if not offset_unit(names[0]):
                layout.doubts.append(
                    f"{names[0]} is an offset: give its unit (ms, s, min, h or d) under `units`"
                )
