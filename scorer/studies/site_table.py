"""A site's own table, with one row or a series of rows for each stay, as one value for each stay."""

import re
from hashlib import blake2b

import numpy as np
import pandas as pd

from coefficients.model.candidates import Origin
from coefficients.model.developed import TableLayout
from coefficients.model.model import FIRST_DAY, Outcome
from coefficients.statistics.flow import NO_OUTCOME, CohortFlow
from scorer.errors import UnusableInput
from scorer.io.tables import Table
from scorer.io.tables.header import name_key
from scorer.studies import cells
from windows.arrays import HOUR, NEVER, Array, Floats

_HOURS_IN = {"hour": 1.0, "day": 24.0, "minute": 1 / 60, "second": 1 / 3600}
_ELAPSED = re.compile(rf"time|({'|'.join(_HOURS_IN)})s?")
_MOST_STAYS_A_PATIENT = 1.5  # on average; a table with more rows than that is a series


def is_named_as_id(header: str) -> bool:
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", header) or [""]
    usual = map(name_key, (*cells.STAY_IDS, *cells.PATIENT_IDS))
    return name_key(header) in usual or words[-1].lower() in ("id", "mrn", "identifier")


def identifiers(table: Table, header: str) -> Array:
    """In a series it is common to write the id only on a patient's first row."""
    ids = pd.Series(cells.words(table, header), dtype=object)
    blank = ids.isna().to_numpy()
    if blank.any() and (blank[0] or 3 * blank.sum() < len(blank)):
        raise UnusableInput(f"{table.name}, {table.where(int(blank.argmax()))}: {header} is empty")
    return ids.ffill().to_numpy()


class SiteTable:
    """A site's table, grouped by stay. `labels` has one row for each stay whose outcome is known.

    Where a stay has a series of rows, only those of its first `hour` hours count.
    """

    def __init__(self, table: Table, layout: TableLayout, hour: int, died_in: Outcome) -> None:
        self.table, self.notes = table, list[str]()
        died = cells.deaths(table, layout.outcome)
        id_header = layout.id or self._id_header(died)
        # Made-up ids must be the same each time this table is read, and differ from another table's.
        digest = blake2b(np.nan_to_num(died, nan=2).tobytes(), digest_size=3).hexdigest()
        row_ids = np.array([f"{digest}-{row + 1}" for row in range(len(table))], object)
        ids = identifiers(table, id_header) if id_header else row_ids
        patient_header = cells.first_of(table, cells.PATIENT_IDS[:-1])
        patients = cells.words(table, patient_header) if patient_header else ids
        self._stay = pd.factorize(ids)[0]
        repeats = self._stay.max() + 1 < len(table)
        time = (layout.time or self._time_header()) if repeats else None
        if repeats and time is None:
            of_patients = id_header == cells.first_of(table, cells.PATIENT_IDS)
            if not of_patients or len(table) > _MOST_STAYS_A_PATIENT * (self._stay.max() + 1):
                raise UnusableInput(
                    f"{table.name} has several rows for one {id_header}: name their time with --time"
                )
            self.notes.append(
                f"{id_header} repeats and no column gives a time, so each row counts as a stay."
            )
            patients, ids, self._stay = ids, row_ids, np.arange(len(table))
        if id_header is None:
            self.notes.append(
                "No column is an id, so each row counts as a patient. If not, name it with --id."
            )
        self.layout = TableLayout(outcome=layout.outcome, id=id_header, time=time)
        self._rows = self._in_window(time, hour) if time else np.arange(len(table))

        by_stay = pd.DataFrame({"id": ids, "patient": patients, "died": died}).groupby(self._stay)
        for stay in np.flatnonzero(by_stay["died"].nunique() > 1):
            raise UnusableInput(
                f"{table.name}: {layout.outcome} differs between the rows of {id_header} "
                f"{ids[self._stay == stay][0]}; a stay has one outcome, and --id names the stay's column"
            )
        stays = by_stay.first()
        self._known = stays["died"].notna().to_numpy()
        if not self._known.any():
            raise UnusableInput(f"{table.name}: no stay has an outcome in {layout.outcome}")
        self.flow = CohortFlow(len(stays), {NO_OUTCOME: int((~self._known).sum())})
        labels = {"stay_id": stays["id"], "patient_id": stays["patient"].fillna(stays["id"])}
        self.labels = (
            pd.DataFrame(labels | {"source": table.name, "died_in": died_in, "unrecorded": ""})[self._known]
            .astype("category")
            .assign(died=stays["died"][self._known] == 1, hour=float(hour))
            .reset_index(drop=True)
        )

    def _id_header(self, died: Floats) -> str | None:
        """A usual header, or an id-like one with one outcome for each value, unlike a ward's id."""
        return cells.first_of(self.table, (*cells.STAY_IDS, *cells.PATIENT_IDS)) or next(
            (
                header
                for header in filter(is_named_as_id, self.table.names)
                if pd.Series(died).groupby(pd.Series(cells.words(self.table, header)).ffill()).nunique().max()
                <= 1
            ),
            None,
        )

    def _time_header(self) -> str | None:
        table = self.table
        timing = [
            name
            for name in table.names
            if _ELAPSED.fullmatch(name.casefold()) or cells.holds_dates(table, name)
        ]
        varying = [name for name in timing if self.varies(name)]
        if len(varying) > 1:
            raise UnusableInput(
                f"{table.name}: say with --time which gives a row's time: {', '.join(varying)}"
            )
        return varying[0] if varying else None

    def _hours(self, header: str) -> Floats:
        table = self.table
        if table.is_numeric(header):
            unit = next((unit for unit in _HOURS_IN if unit in header.casefold()), "hour")
            unit = "day" if cells.holds_dates(table, header) else unit
            self.notes.append(f"{header} is taken to count {unit}s.")
            return table.numbers(header) * _HOURS_IN[unit]
        times, problems = table.times(header)
        for row, cause in problems.items():
            raise UnusableInput(f"{table.name}, {table.where(row)}: {header} {cause}")
        return np.where(times == NEVER, np.nan, times / HOUR)

    def _in_window(self, header: str, hour: int) -> Array:
        """The rows that count, in order of time."""
        hours = self._hours(header)
        first = pd.Series(hours).groupby(self._stay).min()
        start = first.to_numpy()[self._stay]
        if untimed := int((np.isnan(hours) & ~np.isnan(start)).sum()):
            self.notes.append(f"{untimed:,} rows without a {header} are left out.")
        # If time counts from admission, a 24 h window ends at hour 24, even if the first row is at hour 20.
        since_admission = self.table.is_numeric(header) and first.median() <= max(hour, FIRST_DAY)
        origin = "admission" if since_admission else "its first"
        self.notes.append(f"Each stay's rows are used up to {hour} h after {origin}, by {header}.")
        rows = np.flatnonzero((hours - (0 if since_admission else start) <= hour + 1e-6) | np.isnan(start))
        return rows[np.argsort(hours[rows], kind="stable")]

    def varies(self, header: str) -> bool:
        """Whether any stay has two values in this column."""
        filled, column = self.table.filled(header), self.table.column(header)
        cell = pd.Index(column.texts.to_pylist(), dtype=str).str.casefold().factorize()[0][column.indices]
        stay = self._stay[filled]
        return len(np.unique(stay * len(column.distinct) + cell[filled])) > len(np.unique(stay))

    def per_stay(self, values: Array, summary: str | None = None) -> "pd.Series[float]":
        by_stay = pd.Series(values[self._rows]).groupby(self._stay[self._rows]).agg(summary or "first")
        return by_stay.reindex(np.flatnonzero(self._known)).reset_index(drop=True)

    def column(self, name: str, origin: Origin) -> Floats:
        values = cells.of_origin(self.table, name, origin, self.notes)
        return np.asarray(self.per_stay(values, origin.summary), np.float64)
