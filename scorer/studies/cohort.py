"""A user's own cohort and subgroups: a list of stays, first stays, and columns joined from another table."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from coefficients.statistics.flow import CohortFlow
from scorer.errors import UnusableInput
from scorer.io.options import ReadOptions
from scorer.io.tables import Table, read_table
from scorer.sources.source import Source
from scorer.studies import cells
from scorer.studies.site_table import identifiers
from scorer.vocabulary.headers import id_named
from windows.arrays import NEVER, Array
from windows.catalogue import NUMBER
from windows.events import Events
from windows.log import Log
from windows.stays import StayBounds

NOT_LISTED = "not in the list of stays"
NOT_FIRST = "not the patient's first stay"
NOT_GIVEN = "not given"  # the subgroup of the stays that a joined table lacks

_STAY_HEADERS = ("stay_id", "icustay_id", "patientunitstayid", "record_id")
_ADMISSION_HEADERS = ("admission_time", "intime", "window_end")
# These put a patient's stays in order. eICU has no dates, but it numbers the stays of one hospital visit.
_ORDER = ("admitted", "age", "unitvisitnumber")


def side_table(given: Any, reading: ReadOptions) -> Table | None:
    """The table of `--stays` or `--join`: a path, or one in memory. `--sheet` is the source's."""
    if given is None:
        return None
    table = read_table(given, replace(reading, sheet=None))
    if not isinstance(given, Path):
        table.name = "the table of ids"  # the source may be "the data frame" too
    return table


@dataclass(frozen=True)
class StayIds:
    """Every stay of a source or table, with `stay_id`, `patient_id`, other ids, and some of `_ORDER`."""

    name: str
    stays: pd.DataFrame

    @classmethod
    def of_source(cls, source: Source) -> "StayIds":
        parts = []
        for events in source.parts():
            log = Log.of(events.take(np.isin(events.code, (NUMBER["admit"], NUMBER["age"]))))
            bounds = StayBounds.of(log)
            details = map(events.details.get, bounds.admission.tolist())
            columns = {
                "stay_id": events.stay_ids,
                "patient_id": [(entry and entry.patient_id) or None for entry in details],
                "admitted": bounds.admitted,
                "age": log.read(NUMBER["age"]).by_stay().first(),
            }
            parts.append(pd.DataFrame(columns).iloc[np.unique(events.stay)])
        stays = pd.concat(parts, ignore_index=True)
        for name, ids in source.own_ids.items():
            if name not in stays:
                stays[name] = stays["stay_id"].map({stay: str(value) for stay, value in ids.items()})
        return cls(source.name, stays)

    @classmethod
    def of_table(cls, table: Table, id_header: str | None) -> "StayIds":
        header = id_header or cells.first_of(table, (*cells.STAY_IDS, *cells.PATIENT_IDS))
        if header is None:
            raise UnusableInput(f"{table.name} has no column that identifies a stay: name it with --id")
        others = filter(table.__contains__, (header, *cells.STAY_IDS, *cells.PATIENT_IDS))
        columns: dict[str, Array | None] = {name: cells.words(table, name) for name in others}
        patient = cells.first_of(table, cells.PATIENT_IDS[:-1])
        columns["stay_id"] = identifiers(table, header)
        columns["patient_id"] = cells.words(table, patient) if patient else None
        if admitted := cells.first_of(table, _ADMISSION_HEADERS):
            columns["admitted"] = table.times(admitted).ms
        rows = pd.DataFrame(columns)
        rows = rows.sort_values("admitted") if admitted else rows
        return cls(table.name, rows.groupby("stay_id", as_index=False).first())

    def shared_id(self, table: Table) -> tuple[str, "pd.Series[str]"] | None:
        """The table's header that tells these stays apart best, and each stay's value for it."""
        own = {name: name for name in self.stays.columns if name not in _ORDER}
        columns = dict.fromkeys(_STAY_HEADERS, "stay_id") | dict.fromkeys(
            cells.PATIENT_IDS[:-1], "patient_id"
        )
        shared = [
            (header, self.stays[column])
            for name, column in (columns | own).items()
            if (header := cells.first_of(table, [name])) and self.stays[column].notna().any()
        ]
        return max(shared, key=lambda pair: pair[1].nunique(), default=None)

    def no_shared_id(self, table: Table) -> UnusableInput:
        known = [name for name in self.stays.columns if name not in _ORDER and self.stays[name].notna().any()]
        return UnusableInput(
            f"{table.name} needs a column with an id of {self.name}: {', '.join(known)}. "
            f"Its columns are {repr(table.names)[1:-1]:.200}"
        )

    def none_found(self, table: Table, theirs: Sequence[str], ours: "pd.Series[str]") -> UnusableInput:
        if not any(theirs):
            return UnusableInput(f"{table.name} holds no ids")
        examples = [repr(next(iter(ids), "")) for ids in (theirs, ours.dropna())]
        return UnusableInput(
            f"no id of {table.name} is in {self.name}: its first is {examples[0]:.60}, "
            f"and that of {self.name} is {examples[1]:.60}"
        )


@dataclass(frozen=True)
class Selection:
    """`--stays` and `--first-stay`. A stay must meet both."""

    listed: Table | None = None
    first_stay: bool = False

    def __bool__(self) -> bool:
        return self.listed is not None or self.first_stay

    def left_out(self, ids: StayIds, note: Callable[[str], None]) -> dict[str, "pd.Series[str]"]:
        """The ids of the stays that each rule leaves out. A stay is under one rule only."""
        listed = np.ones(len(ids.stays), bool) if self.listed is None else _is_listed(ids, self.listed, note)
        first = _is_first(ids, note) if self.first_stay else listed
        if not (listed & first).any():
            raise UnusableInput(f"{ids.name}: none of the listed stays is a patient's first")
        rules = {NOT_LISTED: ~listed, NOT_FIRST: listed & ~first}
        return {reason: ids.stays["stay_id"][out] for reason, out in rules.items() if out.any()}

    def chosen_events(
        self, source: Source, flow: CohortFlow, note: Callable[[str], None]
    ) -> Iterator[Events]:
        """The source's parts, with only the chosen stays. `flow` counts all stays, and those left out."""
        left_out = self.left_out(StayIds.of_source(source), note) if self else {}
        for reason, stay_ids in left_out.items():
            flow.exclude(reason, len(stay_ids))
        unwanted = set().union(*left_out.values())
        for events in source.parts():
            flow.stays += int(np.count_nonzero(np.bincount(events.stay)))
            keep = np.array([name not in unwanted for name in events.stay_ids], bool)[events.stay]
            if keep.any():
                yield events if keep.all() else events.take(keep)

    def chosen_rows(
        self, rows: pd.DataFrame, ids: StayIds, flow: CohortFlow, note: Callable[[str], None]
    ) -> Array:
        """The positions of the chosen stays' rows."""
        keep = np.ones(len(rows), bool)
        for reason, stay_ids in self.left_out(ids, note).items():
            keep &= ~rows["stay_id"].isin(stay_ids).to_numpy()
            flow.narrow(reason, rows["stay_id"][keep].nunique())
        if not keep.any():
            raise UnusableInput(f"{ids.name}: none of the chosen stays has an outcome and a score")
        return np.flatnonzero(keep)


EVERY_STAY = Selection()


def _spelled_like(ours: "pd.Series[str]", theirs: Iterable[str]) -> list[str]:
    """pandas writes the id 17 as 17.0 if its column has a null."""
    present = set(ours)
    return [name if name in present else name.removesuffix(".0") for name in theirs]


def _is_listed(ids: StayIds, table: Table, note: Callable[[str], None]) -> Array:
    if shared := ids.shared_id(table):
        wanted, ours = list(cells.texts(table, shared[0])), shared[1]
        if ours.dropna().duplicated().any():
            note(f"{table.name} is matched by {shared[0]}, so every stay with a listed {shared[0]} is taken")
    elif len(table.names) == 1:
        wanted, ours = list(cells.texts(table, table.names[0])), ids.stays["stay_id"]
        if not id_named(table.names[0]):  # a plain list, whose first id was taken for a header
            wanted.insert(0, table.names[0])
        elif not ours.isin(_spelled_like(ours, wanted)).any():
            raise ids.no_shared_id(table)
    else:
        raise ids.no_shared_id(table)
    wanted, present = list(dict.fromkeys(_spelled_like(ours, filter(None, wanted)))), set(ours)
    absent = [name for name in wanted if name not in present]
    if len(absent) == len(wanted):
        raise ids.none_found(table, wanted, ours)
    if absent:
        note(
            f"{len(absent):,} of the {len(wanted):,} ids in {table.name} are not in {ids.name}, "
            f"such as {absent[0]!r:.60}"
        )
    return ours.isin(wanted).to_numpy()


def _is_first(ids: StayIds, note: Callable[[str], None]) -> Array:
    stays = ids.stays[ids.stays["patient_id"].notna()]
    if stays.empty:
        raise UnusableInput(f"--first-stay needs to know the patients, and {ids.name} has no patient_id")
    if "admitted" not in stays or (stays["admitted"] == NEVER).all():
        raise UnusableInput(
            f"--first-stay needs to know the order of the stays, and {ids.name} has no admission_time"
        )
    order = {name: pd.to_numeric(stays[name], errors="coerce") for name in _ORDER if name in stays}
    stays = stays.assign(**order).sort_values([*order, "stay_id"])
    later = stays.duplicated("patient_id")
    if tied := int((stays.duplicated(["patient_id", *order], keep=False) & ~later).sum()):
        note(
            f"{ids.name} does not tell which stay came first for {tied:,} patients, "
            "so the lowest stay_id is taken"
        )
    return ~ids.stays.index.isin(stays.index[later])


def joined_words(ids: StayIds, table: Table, header: str) -> "pd.Series[str]":
    """The table's value for each stay, by `stay_id`. A stay that the table lacks has null."""
    if not (shared := ids.shared_id(table)):
        raise ids.no_shared_id(table)
    key, ours = shared
    given = pd.DataFrame(
        {"id": _spelled_like(ours, cells.texts(table, key)), "word": cells.groups(table, header)}
    )
    if not (found := given["id"].isin(ours.dropna())).any():
        raise ids.none_found(table, given["id"].tolist(), ours)
    given = given[found].dropna().drop_duplicates()
    for name in given["id"][given.duplicated("id")]:
        raise UnusableInput(
            f"{table.name} has several values of {header} for {key} {name}: keep one for each"
        )
    return ours.map(given.set_index("id")["word"]).set_axis(ids.stays["stay_id"].tolist())
