"""Fits an hourly risk model to sources: the work of `msofa fit`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import pandas as pd

from coefficients.fitting.fit import KINDS, fit_model
from coefficients.model.developed import TableLayout
from coefficients.model.model import FIRST_DAY, Cohort, Model, Outcome
from coefficients.model.monotone import safer_when_worse
from coefficients.model.split import assign_folds
from scorer.errors import UnusableInput
from scorer.io.options import ReadOptions
from scorer.io.tables import Table
from scorer.runtime.memory import release_unused
from scorer.sources.source import Source
from scorer.sources.validation import MostlyRejected
from scorer.studies.cohort import EVERY_STAY, Selection, StayIds
from scorer.studies.detect_input import open_table
from scorer.studies.request import Data, Hooks, check_choice, check_folds
from scorer.studies.table_rows import WantedColumns, find_columns, hourly_table, is_scored_rows
from scorer.studies.table_study import outcome_of_table
from scorer.studies.thinning import ThinnedRows
from scorer.studies.training import labelled_rows
from windows.catalogue import RAW_VARIABLES
from windows.held import HELD_COLUMNS
from windows.plan import Plan
from windows.rules import Rules

if TYPE_CHECKING:
    from coefficients.statistics.assessment import Assessment

Kind = Literal["msofa", "plus", "full"]

_PLACES = {"icu": "the ICU", "hospital": "hospital"}


@dataclass(frozen=True)
class FitResult:
    model: Model
    cross_validation: "Assessment | None" = None  # at hour 24, beside SOFA

    def description(self) -> list[str]:
        model = self.model
        lines = [f"{model.version} predicts death in {_PLACES[model.outcome]}. It was fitted on:"]
        for data in model.data:
            lines.append(
                f"  {data.name}: {data.stays:,} stays, {data.deaths:,} deaths in {_PLACES[data.outcome]}"
            )
        if model.supported_hours[1] >= 0:
            lines.append(f"Rows after hour {model.supported_until} will be marked `extrapolated`.")
        return lines

    def warnings(self) -> list[str]:
        found = []
        if self.model.supported_hours[1] < 0:
            found.append("these are too few deaths to rely on, so every row will be marked `extrapolated`")
        if variables := safer_when_worse(self.model):
            found.append(
                f"this model is not monotone: a worse {', '.join(variables)} can lower its risk. "
                "By default, `msofa fit` gives a model that never does"
            )
        return found

    def verdict(self) -> str:
        """The cross-validation in plain words."""
        if self.cross_validation is None:
            return ""
        from coefficients.reports.verdict import verdict

        return f"Cross-validated by patient. {verdict(self.cross_validation, {}, {}, None, FIRST_DAY)}"


def _of_scored_rows(
    table: Table, kind: Kind, cohort: Cohort, outcome: Outcome | None, selection: Selection, hooks: Hooks
) -> pd.DataFrame:
    inputs = KINDS[kind].inputs
    if absent := [name for name in inputs if name not in table]:
        raise UnusableInput(f"{table.name} lacks inputs of {kind}, such as {absent[0]}: fit on its source")
    wanted = WantedColumns(
        find_columns(table, (*inputs, *HELD_COLUMNS.values(), "age", "sofa", "sepsis3"))[0]
    )
    header, died_in = outcome_of_table(table, outcome or ("icu" if _has(table, "outcome") else None), None)
    rows, flow, notes = hourly_table(table, wanted, TableLayout(outcome=header), died_in, cohort, True)
    if selection:
        rows = rows.iloc[selection.chosen_rows(rows, StayIds.of_table(table, None), flow, notes.append)]
    hooks.tell([*notes, *flow.notes()])
    return rows[rows["hour"] % KINDS[kind].every == 0]


def _has(table: Table, column: str) -> bool:
    return column in table and bool(table.filled(column).any())


def _cross_validation(model: Model, table: pd.DataFrame, folds: int, seed: int) -> "Assessment":
    # These need the `report` extra, which a plain fit does not.
    from coefficients.statistics.assessment import ScoreValues, assess
    from coefficients.statistics.cross_validation import out_of_fold_risks
    from coefficients.statistics.study import MODEL, Study, published_scores

    risk = out_of_fold_risks(model, table, assign_folds(table, folds, seed), seed)
    study = Study(table, {MODEL: ScoreValues(risk, True)} | published_scores(table, ["sofa"]))
    at = study.at(FIRST_DAY, short_stays=False)
    return assess(at.outcomes, at.scores)


def run_fit(
    data: Sequence[Data],
    reading: ReadOptions,
    hooks: Hooks,
    *,
    kind: Kind,
    rules: Rules,
    cohort: Cohort,
    outcome: Outcome | None,
    stride: int,
    constrained: bool,
    selection: Selection = EVERY_STAY,
    seed: int = 0,
    folds: int | None = None,
) -> FitResult:
    """`data` is sources, or one table of scored rows. With `folds`, no patient is held out of the model."""
    check_choice("--kind", kind, Kind)
    check_choice("--cohort", cohort, Cohort)
    check_choice("--outcome", outcome, Outcome)
    check_folds(folds)
    if stride not in range(1, FIRST_DAY + 1):
        raise UnusableInput(f"--stride is from 1 to {FIRST_DAY}, not {stride!r}")
    inputs, every = KINDS[kind].inputs, KINDS[kind].every
    plan = Plan(rules=rules, features=tuple(name for name in inputs if name not in RAW_VARIABLES))
    distinct = {each if isinstance(each, Path) else id(each): each for each in data}.values()
    sources: Iterator[Source] = (
        hooks.read_source(each, replace(reading, codes=plan.codes)) for each in distinct
    )
    try:
        sources = chain([next(sources)], sources)
    except UnusableInput as error:
        # Asked only now, since opening a large file of events as a table would take it into memory.
        rows = (
            None
            if len(data) > 1 or isinstance(error, MostlyRejected)
            else open_table(data[0], reading, hooks)
        )
        if rows is None or not is_scored_rows(rows):
            raise
        table = _of_scored_rows(rows, kind, cohort, outcome, selection, hooks)
    else:
        table = labelled_rows(
            sources,
            plan,
            outcome=outcome,
            cohort=cohort,
            every=every,
            selection=selection,
            thinned=(thinned := ThinnedRows(inputs)),
            note=hooks.on_note,
        )
        hooks.tell(thinned.notes())
    release_unused()
    model = fit_model(
        table,
        kind,
        rules=rules,
        cohort=cohort,
        stride=stride,
        constrained=constrained,
        seed=seed,
        hold_out=not folds,
    )
    return FitResult(model, _cross_validation(model, table, folds, seed) if folds else None)
