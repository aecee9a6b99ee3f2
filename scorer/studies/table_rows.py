"""Labelled rows from a table: those that `msofa score` wrote, or a site's own."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from coefficients.model.candidates import Origin
from coefficients.model.developed import TableLayout
from coefficients.model.model import LABEL_COLUMNS, Cohort, Outcome
from coefficients.statistics.flow import NOT_SEPSIS, CohortFlow
from scorer.errors import UnusableInput
from scorer.io.tables import Table
from scorer.rows.risk_row import highest_revisions
from scorer.studies import cells
from scorer.studies.headers import Unmapped, map_column, parse_header
from scorer.studies.request import simulated
from scorer.studies.site_table import SiteTable, identifiers
from scorer.studies.training import label_table
from windows.arrays import NEVER, Array
from windows.catalogue import CATALOGUE


@dataclass(frozen=True)
class WantedColumns:
    """The columns to take from a table."""

    numbers: Mapping[str, Origin]  # by the name that each gets in the rows
    words: tuple[str, ...] = ()  # headers that give subgroups


class HourlyTable(NamedTuple):
    rows: pd.DataFrame
    flow: CohortFlow
    notes: list[str]


def is_scored_rows(table: Table) -> bool:
    return all(name in table for name in ("stay_id", "hour", "window_end", "sofa"))


def find_columns(table: Table, names: Iterable[str]) -> tuple[dict[str, Origin], dict[str, str]]:
    """Where the table holds these columns of the rows, and why it does not hold the others."""
    found, absent = {}, {}
    headers = {parse_header(header)[0]: header for header in reversed(table.names)}
    for name in dict.fromkeys(names):
        header = cells.first_of(table, [name]) or headers.get(name)
        if header is None:
            absent[name] = "it has no such column"
        elif is_scored_rows(table):
            found[name] = Origin(header=header)
        elif (values := cells.values(table, header)) is None:
            absent[name] = "it holds text"
        else:
            try:
                check_words(table, header, name)
                _, offset, factor = map_column(name, parse_header(header)[1], values, "last", is_series=False)
                found[name] = Origin(header=header, offset=offset, factor=factor)
            except Unmapped as reason:
                absent[name] = str(reason)
    return found, absent


def check_words(table: Table, header: str, name: str) -> None:
    variable = CATALOGUE.get(name)
    coded = variable and variable.words and not variable.range and header.casefold() != "male"
    if variable and coded and table.is_numeric(header) and table.filled(header).any():
        raise Unmapped(f"it holds numbers, where events have the words {', '.join(variable.words)}")


def _latest_revisions(table: Table, frame: pd.DataFrame) -> pd.DataFrame:
    """A copy of the risk topic may hold several revisions of a row. Any other table must hold one."""
    if "revision" in table:
        withdrawn = table.flags("withdrawn") == 1 if "withdrawn" in table else False
        return highest_revisions(frame.assign(revision=table.numbers("revision"), withdrawn=withdrawn))
    for row in np.flatnonzero(frame.duplicated(["stay_id", "hour"]) | frame["hour"].isna())[:1].tolist():
        raise UnusableInput(
            f"{table.name}, {table.where(row)}: each row needs an hour, and a stay one row for each"
        )
    return frame


def hourly_table(
    table: Table,
    wanted: WantedColumns,
    layout: TableLayout,
    died_in: Outcome,
    cohort: Cohort,
    adults_only: bool,
) -> HourlyTable:
    notes: list[str] = []
    columns: dict[str, Array] = {
        "stay_id": identifiers(table, layout.id or "stay_id"),
        "hour": cells.numbers(table, "hour"),
        LABEL_COLUMNS[died_in]: cells.deaths(table, layout.outcome),
    }
    for name, origin in wanted.numbers.items():
        if is_scored_rows(table):
            columns[name] = cells.numbers(table, origin.header)
        else:
            columns[name] = cells.of_origin(table, name, origin, notes)
    columns |= {f"by:{header}": cells.groups(table, header) for header in wanted.words}
    if patient := cells.first_of(table, cells.PATIENT_IDS[:-1]):
        by_stay = pd.Series(cells.words(table, patient), dtype=object).groupby(columns["stay_id"])
        columns["patient_id"] = by_stay.transform("first").to_numpy()  # it may be on one row only
    if is_scored_rows(table):
        for name in filter(table.__contains__, ("window_end", "discharge_time")):
            times = table.times(name)[0]
            columns[name] = np.where(times == NEVER, np.nan, times)
        if layout.outcome == LABEL_COLUMNS["hospital"] and (icu := LABEL_COLUMNS["icu"]) in table:
            columns[icu] = cells.deaths(table, icu)  # a death there is one in hospital too
        if "unrecorded" in table:
            columns["unrecorded"] = cells.texts(table, "unrecorded")
        if "test" in table:
            notes += simulated(len(set(columns["stay_id"][table.flags("test") == 1])))
    frame = _latest_revisions(table, pd.DataFrame(columns))
    flow = CohortFlow()
    rows = label_table(frame, table.name, outcome=died_in, cohort=cohort, adults_only=adults_only, flow=flow)
    return HourlyTable(rows, flow, notes)


def stay_table(site: SiteTable, wanted: WantedColumns, cohort: Cohort) -> pd.DataFrame:
    numbers = {name: site.column(name, origin) for name, origin in wanted.numbers.items()}
    words = {f"by:{header}": site.per_stay(cells.groups(site.table, header)) for header in wanted.words}
    table = pd.concat([site.labels, pd.DataFrame(numbers | words)], axis=1)
    if cohort == "sepsis3":
        site.table.require("sepsis3")
        septic = site.per_stay(site.table.flags("sepsis3"), "max") == 1
        if not septic.any():
            raise UnusableInput(f"{site.table.name}: no stay meets Sepsis-3")
        site.flow.narrow(NOT_SEPSIS, int(septic.sum()))
        return table[septic].reset_index(drop=True)
    return table
