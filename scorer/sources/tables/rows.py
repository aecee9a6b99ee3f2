"""Some rows of a mapped table, whose cells are asked for by the map's keys."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, reduce
from pathlib import PurePosixPath

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scorer.errors import UnusableInput
from scorer.events.tabular import ids_in
from scorer.io.options import Order, ReadOptions
from scorer.io.tables.column import Column
from scorer.io.tables.table import Sheet, Table
from scorer.io.times import LATEST, OFFSET, Times, possible_orders, split_dates, with_midnight
from scorer.sources.database.raw import map_names, renamed
from scorer.sources.source import SourceReject
from scorer.sources.tables.files import Export, FileBatch, stem
from scorer.vocabulary.headers import offset_ms
from scorer.vocabulary.table_map import FILE, FOLDER, READING_TIMES, STAY_TIMES, TableMap
from windows.arrays import NEVER, Array, Floats, Ints, Mask
from windows.intake import Labels

_CLOCK = r"[ T,]+\d\d?:\d.*"
_ENDS_IN_OFFSET = re.compile(rf":\d\d(?:\.\d+)? ?(?:{OFFSET}|utc|gmt)$", re.IGNORECASE)
_AS_FLOAT = re.compile(r"(?<=\d)[.,]0$")  # pandas saves 17 as 17.0
_LINES = 1 << 40  # more than any file has
_BOUNDS = ("<*", ">*", "≤*", "≥*")
_DAYS_WILL_DO = ("birth", "death", "hospital_discharge")


@dataclass
class MappedTable:
    """A table of the map, with its files and what was found while reading them."""

    name: str
    map: TableMap
    files: list[str]
    options: ReadOptions
    rejects: dict[SourceReject, None] = field(default_factory=dict)  # a file may be read twice
    left_out: Counter[str] = field(default_factory=Counter)  # rows, by the reason
    zoned: set[bool] = field(default_factory=set)  # whether its times have an offset from UTC
    line_word: str = "line"  # a workbook has rows

    @cached_property
    def file_numbers(self) -> dict[str, int]:
        return {file: number for number, file in enumerate(self.files)}

    def where(self, place: int) -> str:
        return f"{self.files[place // _LINES]}, {self.line_word} {place % _LINES}"

    @property
    def title(self) -> str:
        return self.files[0] if len(self.files) == 1 else self.name


def scan(export: Export, tables: Iterable[MappedTable]) -> Iterator["MappedRows"]:
    """The rows that the tables' `where` and `unless` let through. Tables of one file share its reading."""
    groups: dict[object, list[MappedTable]] = {}
    for table in tables:
        groups.setdefault((tuple(table.files), table.options), []).append(table)
    for group in groups.values():
        required = list(dict.fromkeys(name for table in group for name in table.map.columns))
        for batch in export.batches(group[0].files, group[0].options, required):
            yield from (MappedRows.of(batch, table) for table in group)


def date_orders(columns: Iterable[Column]) -> list[Order] | None:
    """The orders of day and month that fit all of these columns, or None if no date depends on that."""
    texts = (pc.replace_substring_regex(one.filled_texts, _CLOCK, "") for one in columns if one.is_text)
    days = split_dates(with_midnight(day) for dates in texts for day in dates.unique().to_pylist())
    orders = possible_orders(days)
    return None if not days else ["dmy"] if "dmy" in orders and all("." in day for day in days) else orders


def or_else(first: Labels, second: Labels) -> Labels:
    """The first text of each row, or the second where that is empty."""
    indices = np.where(
        map_names(first, bool), first.indices, second.indices.astype(np.int32) + len(first.names)
    )
    return Labels(indices, [*first.names, *second.names])


def _column_of(labels: Labels) -> Column:
    return Column(labels.indices, pa.array(labels.names, pa.string()))


@lru_cache(1 << 17)
def _part(pattern: str, group: str, text: str) -> str:
    match = re.search(pattern, text[:1000])
    return (match and match[group]) or ""


def _is_among(column: Column, patterns: Sequence[str]) -> Mask:
    either = "|".join(".*".join(map(re.escape, pattern.strip().split("*"))) for pattern in patterns)
    found = pc.match_substring_regex(column.texts, f"^(?:{either})$", ignore_case=True)
    among: Mask = found.to_numpy(zero_copy_only=False)[column.indices]
    return among


@dataclass(frozen=True)
class MappedRows:
    batch: FileBatch
    table: MappedTable
    at: Ints  # their positions in the batch

    @classmethod
    def of(cls, batch: FileBatch, table: MappedTable) -> "MappedRows":
        rows = cls(batch, table, np.arange(len(batch.table)))
        for row, cause in batch.table.damaged.items():
            rows.reject(row, "malformed", cause)
        rows = rows.only(np.delete(rows.at, list(batch.table.damaged)))
        for wanted, tests in ((True, table.map.where), (False, table.map.unless)):
            for name, patterns in tests.items():
                rows = rows.only(_is_among(rows.column(name), patterns) == wanted)
        return rows

    def __len__(self) -> int:
        return len(self.at)

    def only(self, which: Array) -> "MappedRows":
        return replace(self, at=self.at[which])

    def reject(self, row: int, reason: str, detail: str, stay_id: str | None = None) -> None:
        where = ", ".join(self.batch.where(int(self.at[row])))
        self.table.rejects[SourceReject(where, reason, detail, stay_id)] = None

    def places(self) -> Ints:
        """Each row's file and line as one number, which `MappedTable.where` reads."""
        batch, file = self.batch, self.batch.file_of(self.at)
        self.table.line_word = batch.table.where(0).partition(" ")[0]
        first = self.table.file_numbers[batch.files[0]]  # joined files follow each other
        places: Ints = (first + file) * _LINES + batch.table.line_numbers[self.at] - batch.starts[file]
        return places

    def lines(self) -> Labels:
        """Each row's line, after its file if the table has several."""
        places = map(self.batch.where, self.at.tolist())
        return Labels.of([", ".join(place[len(self.table.files) == 1 :]) for place in places])

    def _made(self, name: str) -> Labels | None:
        """A column that the map makes: a part of another, the name of the file, or one that may be absent."""
        if name in (FILE, FOLDER):
            names = [
                stem(one) if name == FILE else PurePosixPath(one).parent.name for one in self.batch.files
            ]
            return Labels(self.batch.file_of(self.at), names)
        for whole, pattern in self.table.map.split.items():
            if name in re.compile(pattern).groupindex:
                unsplit = replace(self.table, map=self.table.map.model_copy(update={"split": {}}))
                cells = replace(self, table=unsplit).labels([whole])
                return Labels(cells.indices, [_part(pattern, name, text) for text in cells.names])
        if name in self.table.map.optional and name not in self.batch.table:
            return Labels.same("", len(self))
        return None

    def column(self, name: str) -> Column:
        if (made := self._made(name)) is not None:
            return _column_of(made)
        return self.batch.table.column(name).only(self.at)

    def _as_table(self, name: str, column: Column, options: ReadOptions) -> Table:
        """Cells that the map made, to be read as a file's cells are. The first column keeps blank rows."""
        columns = [_column_of(Labels.same("row", len(self))), column]
        sheet = Sheet(["#", name], columns.__getitem__, "line", self.batch.table.line_numbers[self.at])
        return Table(self.batch.table.name, sheet, options)

    def _first_filled(self, names: Sequence[str], read: Callable[[str], Labels]) -> Labels:
        return reduce(or_else, map(read, names)) if names else Labels.same("", len(self))

    def labels(self, names: Sequence[str]) -> Labels:
        """Each row's text in the first of these columns that has one."""

        def read(name: str) -> Labels:
            column = self.column(name)
            return Labels(column.indices, column.filled_texts.to_pylist())

        return self._first_filled(names, read)

    def ids(self, names: Sequence[str]) -> Labels:
        def read(name: str) -> Labels:
            ids = ids_in(self._as_table(name, self.column(name), self.table.options), name)
            return renamed(ids, lambda text: _AS_FLOAT.sub("", text))

        return self._first_filled(names, read)

    def filled(self, name: str) -> Mask:
        made = self._made(name)
        return self.batch.table.filled(name)[self.at] if made is None else map_names(made, bool)

    def numbers(self, names: Sequence[str]) -> Floats:
        """Each row's number in the first of these columns that has one, or NaN.

        A bound such as `<20` comes first, since a column of numbers beside it has 20 or a placeholder.
        """
        found = np.full(len(self), np.nan)
        for name in names:
            if (made := self._made(name)) is None:
                table = self.batch.table
                own = table.distinct_numbers(name)[table.column(name).indices[self.at]]
            else:
                own = self._as_table(name, _column_of(made), self.table.options).numbers(name)
            wins = np.isnan(found)
            if name != names[0] and (column := self.column(name)).is_text:
                wins |= _is_among(column, _BOUNDS) & ~np.isnan(own)
            found = np.where(wins, own, found)
        return found

    def times(self, key: str) -> Times:
        """Clock times, or offsets if the column has a unit. Two columns are a date and a time."""
        names = self.table.map.named(key)
        if not names or not len(self):
            return Times(np.full(len(self), NEVER), {})
        if unit := self.table.map.unit_of(key):
            return self._offsets(names, offset_ms(unit) or 0)
        column = self.column(names[0]) if len(names) == 1 else self._date_and_time(names)
        options = self.table.options
        if key not in _DAYS_WILL_DO:
            self.table.zoned |= _are_zoned(column)
        if options.date_order is None and (orders := self._date_orders(key)) and len(orders) == 1:
            options = self.table.options = replace(options, date_order=orders[0])
        options = replace(options, midnight=options.midnight or key in _DAYS_WILL_DO)
        return self._as_table(" ".join(names), column, options).times(" ".join(names))

    def _date_orders(self, key: str) -> list[Order] | None:
        """All the table's dates show their order, also those of the rows that are not read."""
        keys = READING_TIMES if key in READING_TIMES else STAY_TIMES
        every, spec = replace(self, at=np.arange(len(self.batch.table))), self.table.map
        return date_orders(every.column(spec.named(one)[0]) for one in spec.having(*keys))

    def _offsets(self, names: Sequence[str], step_ms: int) -> Times:
        with np.errstate(over="ignore"):
            ms = np.rint(self.numbers(names) * step_ms)
        usable = np.abs(ms) < LATEST
        texts, unread = self.only(~usable).labels(names), np.flatnonzero(~usable).tolist()
        problems = {
            row: f"{texts.at(at)[:60]!r} is no offset" for at, row in enumerate(unread) if texts.at(at)
        }
        return Times(np.where(usable, ms, NEVER).astype(np.int64), problems)

    def _date_and_time(self, names: Sequence[str]) -> Column:
        day, clock = self.column(names[0]), self.column(names[1])
        # Workbooks and Parquet give a date the time 00:00.
        days = pc.replace_substring_regex(day.filled_texts, r"[ T]00:00[0:.]*$", "").take(day.indices)
        both = pc.binary_join_element_wise(days, clock.filled_texts.take(clock.indices), " ")
        return Column.of_arrow(both)


def _are_zoned(column: Column) -> set[bool]:
    if pa.types.is_timestamp(column.distinct.type):
        return {column.distinct.type.tz is not None}
    return {
        bool(_ENDS_IN_OFFSET.search(text)) for text in column.filled_texts[:20].to_pylist() if ":" in text
    }


def refuse_mixed_zones(tables: Sequence[MappedTable]) -> None:
    """Local times that were taken for UTC would lie hours from the times that name their offset."""
    zoned = [table for table in tables if True in table.zoned]
    for table in tables:
        if zoned and False in table.zoned and table.options.timezone == "UTC" and not table.map.timezone:
            raise UnusableInput(
                f"{zoned[0].title} has times with an offset from UTC, and {table.title} has times with none: "
                "set `timezone` under [reading] in the map, also if it is UTC"
            )
