"""A user's table, with its columns read as text, numbers, times or flags on demand."""

import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scorer.errors import UnusableInput
from scorer.io.options import Mark, Order, ReadOptions, time_zone
from scorer.io.tables.column import CellNumbers, Column, as_mask
from scorer.io.tables.header import name_key
from scorer.io.times import (
    Times,
    Written,
    from_local,
    possible_orders,
    read_spelled,
    read_times,
    refuse_repeated_hours,
    split_dates,
    whole_milliseconds,
    with_midnight,
)
from windows.arrays import Floats, Ints, Mask

# With the words of Excel in German, French, Spanish and Italian.
FLAGS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1", "1.0", "wahr", "vrai", "verdadero", "vero"), 1.0),
    **dict.fromkeys(("false", "f", "no", "n", "0", "0.0", "falsch", "faux", "falso"), 0.0),
}


@dataclass(frozen=True)
class Sheet:
    """The names and columns that the reader of one file format found."""

    names: Sequence[str]
    column: Callable[[int], Column]
    place: str  # what the format calls a row
    numbers: Ints  # the line or row number of each row, for messages
    damaged: Mapping[int, str] = field(default_factory=dict)  # by line or row number
    decimal_commas_are_usual: bool = False


class Conventions:
    """How a file writes numbers and dates. All of its rows decide that, also if it is read in batches.

    `tables` reads the file once more, which only a cell that can be read in two ways asks for.
    """

    def __init__(self, tables: Callable[[], Iterable["Table"]], date_order: Order | None) -> None:
        self._tables, self.date_order = tables, date_order
        self._marks: dict[int, frozenset[Mark]] = {}

    def marks(self, at: int) -> frozenset[Mark]:
        """The decimal marks that the column with this index uses."""
        if at not in self._marks:
            self._marks[at] = frozenset(mark for one in self._tables() for mark in one.cell_numbers(at).shown)
        return self._marks[at]

    @cached_property
    def marks_of_numbers(self) -> frozenset[Mark]:
        """The decimal marks that the numeric columns use. A bed `3.1` in a column of names does not count."""
        found = [table.marks_by_numeric_column() for table in self._tables()]
        numeric = set(found[0]).intersection(*found)
        return frozenset(mark for marks in found for at in numeric for mark in marks[at])

    def days(self, at: int) -> set[str]:
        """The dates in the column with this index whose meaning depends on the order of day and month."""
        return {day for table in self._tables() for day in split_dates(table.time_texts(at).to_pylist())}


class MissingColumn(UnusableInput):
    """The table may be of another form than its reader expects."""


class Table:
    """A user's table. If no column has a name exactly, letter case, spaces and underscores are ignored."""

    def __init__(
        self, name: str, sheet: Sheet, options: ReadOptions, conventions: Conventions | None = None
    ) -> None:
        self.name, self._sheet, self._options = name, sheet, options
        self._name([name.strip() for name in sheet.names])
        itself = weakref.proxy(self)  # a cycle would keep each batch until the next garbage collection
        self._conventions = conventions or Conventions(lambda: [itself], options.date_order)
        whole = cache(sheet.column)
        kept = self._rows_with_content(whole)
        self._column = column = whole if kept is None else cache(lambda at: whole(at).only(kept))
        self.line_numbers = sheet.numbers if kept is None else sheet.numbers[kept]
        self.cell_numbers = cache(lambda at: CellNumbers.of(column(at)))
        damaged = (
            np.flatnonzero(np.isin(self.line_numbers, list(sheet.damaged))).tolist() if sheet.damaged else []
        )
        self.damaged = {row: sheet.damaged[int(self.line_numbers[row])] for row in damaged}

    def _name(self, names: list[str]) -> None:
        self._names, self.names = names, list(filter(None, names))
        self._by_key: dict[str, list[int]] = {}
        for at, name in enumerate(names):
            self._by_key.setdefault(name_key(name), []).append(at)

    def _rows_with_content(self, column: Callable[[int], Column]) -> Ints | None:
        """All but blank rows and repeats of the header, or None if there are none of those."""
        blank, heading = np.ones((2, len(self._sheet.numbers)), bool)
        for at, name in enumerate(self._names):
            if not (blank.any() or heading.any()):
                return None
            if name:
                cells = column(at)
                blank &= cells.blank[cells.indices]
                if heading.any():
                    heading &= cells.is_text and as_mask(pc.equal(cells.texts, name))[cells.indices]
        return np.flatnonzero(~(blank | heading))

    def __len__(self) -> int:
        return len(self.line_numbers)

    def __contains__(self, name: str) -> bool:
        return name_key(name) in self._by_key

    def require(self, *names: str) -> None:
        if missing := [name for name in names if name not in self]:
            raise MissingColumn(
                f"{self.name} has no column {', '.join(missing)}; "
                f"its columns are {repr(self.names)[1:-1]:.200}"
            )

    def rename(self, name_for: Callable[[str], str | None]) -> None:
        """Rename the columns. If two get the same name, asking for it is an error, so neither is lost."""
        self._name([name_for(name) or name for name in self._names])

    def where(self, row: int) -> str:
        return f"{self._sheet.place} {self.line_numbers[row]}"

    def _index(self, name: str) -> int:
        self.require(name)
        alike = self._by_key[name_key(name)]
        exact = [at for at in alike if self._names[at] == name]
        if len(alike) > 1 and len(exact) != 1:
            raise UnusableInput(f"{self.name} has {len(alike)} columns named {name}: keep one")
        return (exact or alike)[0]

    def column(self, name: str) -> Column:
        return self._column(self._index(name))

    def text(self, name: str) -> pa.Array:
        """Without outer spaces, and empty for null."""
        column = self.column(name)
        return column.texts.take(pa.array(column.indices))

    def cell(self, name: str, row: int) -> str:
        column = self.column(name)
        return str(column.texts[int(column.indices[row])].as_py())

    def filled(self, name: str) -> Mask:
        """Which rows hold more than nothing, `NA`, `NULL` and the like."""
        column = self.column(name)
        filled = ~column.blank if column.is_number else as_mask(pc.not_equal(column.filled_texts, ""))
        return filled[column.indices]

    def flags(self, name: str) -> Floats:
        """1 for true or yes, 0 for false or no, and otherwise NaN."""
        column = self.column(name)
        flags = np.array([FLAGS.get(text.lower(), np.nan) for text in column.texts.to_pylist()])
        return flags[column.indices]

    def is_numeric(self, name: str) -> bool:
        """Whether every filled cell is a number."""
        numbers = self.cell_numbers(self._index(name)).under("point")[self.column(name).indices]
        return not (np.isnan(numbers) & self.filled(name)).any()

    def numbers(self, name: str) -> Floats:
        """NaN where a cell is no finite number. A bound such as `<0.2` is read as its number."""
        return self.distinct_numbers(name)[self.column(name).indices]

    def distinct_numbers(self, name: str) -> Floats:
        readings = self.cell_numbers(self._index(name))
        return readings.under(self._options.decimal or self._decimal_mark(name, readings))

    def _decimal_mark(self, name: str, readings: CellNumbers) -> Mark:
        column, ambiguous = self.column(name), readings.ambiguous()
        if not ambiguous:
            return "point"
        if len(shown := self._conventions.marks(self._index(name))) == 1:
            return next(iter(shown))
        texts = column.texts.take(pa.array(ambiguous, pa.int64())).to_pylist()
        if not shown and len(self._conventions.marks_of_numbers) == 1:
            return next(iter(self._conventions.marks_of_numbers))
        doubtful = [
            at for at, text in enumerate(texts) if "," in text or self._sheet.decimal_commas_are_usual
        ]
        if not doubtful:
            return "point"
        cell = ambiguous[doubtful[0]]
        raise UnusableInput(
            f"{self.name}, {self.where(column.first_row(cell))}: {name} {texts[doubtful[0]]!r} "
            f"is ambiguous: it is {readings.point[cell]:g} with --decimal point, "
            f"and {readings.comma[cell]:g} with --decimal comma"
        )

    def marks_by_numeric_column(self) -> dict[int, frozenset[Mark]]:
        numeric = [name for name in self.names if self.names.count(name) == 1 and self.is_numeric(name)]
        return {at: self.cell_numbers(at).shown for at in map(self._index, numeric)}

    def time_texts(self, at: int) -> pa.Array:
        """The distinct cells of the column with this index, with null for those that hold nothing."""
        filled = self._column(at).filled_texts
        texts = pc.if_else(pc.equal(filled, ""), None, filled)
        if self._options.midnight:
            return pa.array(list(map(with_midnight, texts.to_pylist())), pa.string())
        return texts

    def times(self, name: str) -> Times:
        """Milliseconds in UTC, with the cause for each row that is filled but holds no time."""
        column = self.column(name)
        zone, repeated = time_zone(self._options.timezone), self._options.repeated_hour or "reject"
        if pa.types.is_timestamp(column.distinct.type):
            ms = whole_milliseconds(column.distinct)
            ms, causes = Times(ms, {}) if column.distinct.type.tz else from_local(ms, zone, repeated)
            causes = {at: f"{column.distinct[at]} {cause}" for at, cause in causes.items()}
        else:
            texts = self.time_texts(self._index(name))
            ms, causes = read_times(texts, zone, repeated, partial(self._spelling, name, texts))
        times = Times(ms, causes).take(column.indices)
        if self._options.repeated_hour is None:
            refuse_repeated_hours(
                (f"{self.name}, {self.where(row)}", f"{name} {cause}")
                for row, cause in times.problems.items()
            )
        return times

    def _spelling(self, name: str, texts: pa.Array) -> Callable[[str], Written]:
        """The order of day and month is settled once for the table, by the dates that only one order fits."""
        conventions = self._conventions
        if conventions.date_order is None and (own := split_dates(texts.to_pylist())):
            days = conventions.days(self._index(name))
            orders = possible_orders(days)
            if "dmy" in orders and all("." in day for day in days):
                orders = ["dmy"]  # wherever dates have dots, the day comes first
            if len(orders) != 1:
                text = next(iter(own.values()))
                row = self.column(name).first_row(texts.index(text).as_py())
                trouble = "is ambiguous" if orders else "and other dates fit no one order of day and month"
                raise UnusableInput(
                    f"{self.name}, {self.where(row)}: {name} {text[:60]!r} {trouble}: "
                    f"set --date-order {' or '.join(orders or ('dmy', 'mdy'))}"
                )
            conventions.date_order = orders[0]
        return partial(read_spelled, order=conventions.date_order or "dmy")
