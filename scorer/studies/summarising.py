"""Summarises a source or a table as one row of candidate variables for each stay."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from coefficients.model.candidates import TABLE_ONLY, Condition, Origin
from coefficients.model.developed import TableLayout
from coefficients.model.model import FIRST_DAY
from coefficients.statistics.flow import NOT_AT_HOUR, CohortFlow
from coefficients.statistics.study import rows_at
from scorer.errors import UnusableInput
from scorer.io.tables import Table
from scorer.studies import cells
from scorer.studies.candidates import CandidateSet, candidates_of, table_candidates
from scorer.studies.detect_input import open_table
from scorer.studies.develop_options import SUMMARIES, DevelopOptions
from scorer.studies.request import GROUPING, simulated_in, source_outcome
from scorer.studies.site_table import SiteTable
from scorer.studies.table_rows import WantedColumns, find_columns, hourly_table, is_scored_rows, stay_table
from scorer.studies.table_study import outcome_of_table, score_columns
from scorer.studies.training import labelled_rows
from windows.arrays import HOUR
from windows.catalogue import DRUGS, NUMBER, RAW_VARIABLES
from windows.features import LONGEST_WINDOW, is_feature
from windows.plan import STANDARD_INPUTS, Plan

# The total stands for the parts of the GCS, and the day's volume for the single urine readings.
_NOT_SUMMARISED = ("gcs_eye", "gcs_verbal", "gcs_motor", "urine")
_OF_THE_DAY = ("ventilated", "urine", *DRUGS)


@dataclass(frozen=True)
class StaySummaries:
    """One labelled row for each stay, and the candidate variables among its columns."""

    table: pd.DataFrame
    offered: CandidateSet
    scores: tuple[str, ...]
    population: tuple[Condition, ...]  # with the names that the table has for their columns
    flow: CohortFlow
    layout: TableLayout | None = None
    source_notes: Sequence[str] = ()  # the reader's own, which do not go to `Hooks.on_note`
    rules: str | None = None  # None for a table, whose values are taken as they are


def _at_hour(
    rows: pd.DataFrame, names: list[str], options: DevelopOptions, scores: tuple[str, ...], flow: CohortFlow
) -> StaySummaries:
    table = rows.iloc[rows_at(rows, options.hour, short_stays=False)].reset_index(drop=True)
    if table.empty:
        raise UnusableInput(
            f"{options.path.name}: no stay lasts until hour {options.hour}; choose another --hour"
        )
    offered = CandidateSet(
        [candidate for name in dict.fromkeys(names) for candidate in candidates_of(name, name)]
    )
    offered.notes.append(f"Each adult stay that lasted until hour {options.hour} is summarised at that hour.")
    flow.narrow(NOT_AT_HOUR, len(table))
    return StaySummaries(table, offered, scores, options.where, flow)


def _summaries(codes: list[str], options: DevelopOptions) -> list[str]:
    hours = min(options.hour, LONGEST_WINDOW // HOUR)
    window = f"_{hours}h" if hours > FIRST_DAY else ""
    variables = [
        code for code in codes if is_feature(f"{code}_last") and code not in (*_NOT_SUMMARISED, *DRUGS)
    ]
    variables += [name for name, needs in (("gcs", "gcs_motor"), ("pf_ratio", "pao2")) if needs in codes]
    return [
        f"{variable}_{summary}{window}"
        for variable in variables
        for summary in options.summaries or SUMMARIES
    ]


def _from_source(options: DevelopOptions) -> StaySummaries:
    if options.maps or options.id or options.time:
        raise UnusableInput(
            f"--map, --id and --time name a table's columns, and {options.path.name} is a source"
        )
    outcome, scores = source_outcome(options.outcome), tuple(name.lower() for name in options.scores)
    try:
        plan = Plan(
            options.rules, (*options.predictors, *(condition.column for condition in options.where)), scores
        )
    except ValueError as error:
        raise UnusableInput(str(error)) from None
    source = options.hooks.read_source(
        options.path, replace(options.reading, codes=plan.codes if options.predictors else None)
    )
    codes = sorted((code for code, count in source.code_counts.items() if count), key=NUMBER.__getitem__)
    names = list(options.predictors) or [
        *filter(is_feature, codes),
        *_OF_THE_DAY,
        *_summaries(codes, options),
    ]
    plan = replace(plan, features=(*plan.features, *names, *GROUPING), holds=False)
    # Rows are kept in steps from hour 24. For hour 6, a step of 18 keeps only hours 6, 24, 42 and so on.
    only_that_hour = abs(options.hour - FIRST_DAY) or np.iinfo(np.int32).max
    flow = CohortFlow()
    rows = labelled_rows(
        [source], plan, outcome=outcome, cohort=options.cohort, every=only_that_hour, flow=flow
    )
    summarised = _at_hour(rows, names, options, scores, flow)
    summarised.offered.notes.extend(simulated_in(source.only("admit")))
    return replace(summarised, source_notes=source.notes, rules=str(options.rules))


def _from_scored_rows(table: Table, options: DevelopOptions) -> StaySummaries:
    table.require(*options.predictors, *(condition.column for condition in options.where))
    for name in options.predictors:
        if not (name in STANDARD_INPUTS or is_feature(name)):
            raise UnusableInput(f"--predictors: {name} is not a variable that a model can take")
    usual = (name for name in table.names if name in (*RAW_VARIABLES, "pf_ratio") or is_feature(name))
    names = list(options.predictors or usual)
    scores, columns = score_columns(table, options.scores)
    wanted = (*names, *RAW_VARIABLES, "age", *GROUPING, "sofa", "sepsis3", *(c.column for c in options.where))
    outcome, died_in = outcome_of_table(table, options.outcome, None)
    numbers = WantedColumns(find_columns(table, wanted)[0] | columns)
    hourly = hourly_table(
        table, numbers, TableLayout(outcome=outcome), died_in, options.cohort, adults_only=True
    )
    summarised = _at_hour(hourly.rows, names, options, scores, hourly.flow)
    summarised.offered.notes.extend(hourly.notes)
    return summarised


def _of_table(condition: Condition, site: SiteTable, offered: CandidateSet) -> Condition:
    """If the header maps to a column of the rows, the result names that column, so a worker can test it."""
    header = cells.first_of(site.table, [condition.column]) or condition.column
    origin = Origin(header=header, summary="first" if site.layout.time else None)
    column = f"{TABLE_ONLY}{header}"
    for candidate in offered.candidates:
        its = candidate.origin
        if its and its.header == header and not its.word and its.summary in (None, "first"):
            column, origin = candidate.column, its
    value = (condition.value + origin.offset) * origin.factor
    return Condition(column=column, sign=condition.sign, value=value, origin=origin)


def _from_site_table(table: Table, options: DevelopOptions) -> StaySummaries:
    outcome, died_in = outcome_of_table(table, options.outcome, None)
    table.require(
        *filter(None, (options.id, options.time)), *(condition.column for condition in options.where)
    )
    site = SiteTable(
        table, TableLayout(outcome=outcome, id=options.id, time=options.time), options.hour, died_in
    )
    offered = table_candidates(site, options.summaries or SUMMARIES[:1], options.predictors, options.maps)
    scores, columns = score_columns(table, options.scores) if options.scores else ((), {})
    population = tuple(_of_table(condition, site, offered) for condition in options.where)
    columns |= {condition.column: condition.origin for condition in population if condition.origin}
    site.labels = pd.concat([site.labels, pd.DataFrame(offered.columns)], axis=1)
    rows = stay_table(
        site,
        WantedColumns({name: at for name, at in columns.items() if name not in offered.columns}),
        options.cohort,
    )
    offered.notes[:0] = site.notes
    if cells.place_of_death(outcome, options.outcome) is None:
        offered.notes.append(
            f"The column {outcome} is taken as death in hospital. For the ICU, put icu in its name."
        )
    age = next((c.origin for c in offered.candidates if c.column == "age"), None)
    if options.servable:
        offered.left_out |= dict.fromkeys(offered.unmapped, "events cannot supply it (--servable)")
        offered.candidates = [c for c in offered.candidates if not c.column.startswith(TABLE_ONLY)]
    return StaySummaries(
        rows, offered, scores, population, site.flow, site.layout.model_copy(update={"age": age})
    )


def summarise_stays(options: DevelopOptions) -> StaySummaries:
    table = open_table(options.path, options.reading, options.hooks)
    if table is None:
        found = _from_source(options)
    else:
        found = (_from_scored_rows if is_scored_rows(table) else _from_site_table)(table, options)
    rows = found.table
    for condition in found.population:
        rows = rows[condition.holds(rows[condition.column].to_numpy())]
        found.flow.narrow(f"does not meet {condition}", len(rows))
        if rows.empty:
            raise UnusableInput(f"{options.path.name}: no stay is left by --where {condition}")
    found.offered.notes.extend(found.flow.notes())
    return replace(found, table=rows.reset_index(drop=True))
