"""Loads a table as a study: finds the model, the scores and the outcome that it holds."""

from functools import partial

import numpy as np
import pandas as pd

from coefficients.model.candidates import ModelVariable, Origin
from coefficients.model.developed import TableLayout
from coefficients.model.file import STARTERS, load_model
from coefficients.model.model import LABEL_COLUMNS, Cohort, Model, Outcome
from coefficients.reports.wording import by_reason
from coefficients.statistics.flow import NO_SCORE
from coefficients.statistics.study import MODEL, risk_of
from scorer.errors import UnusableInput
from scorer.io.tables import Table
from scorer.io.tables.header import name_key
from scorer.studies import cells
from scorer.studies.cohort import StayIds
from scorer.studies.request import (
    GROUPING,
    LoadedStudy,
    StudyRequest,
    adults_only,
    hour_and_cohort,
    source_outcome,
    study_of,
)
from scorer.studies.site_table import SiteTable
from scorer.studies.table_rows import WantedColumns, find_columns, hourly_table, is_scored_rows, stay_table
from windows.catalogue import ADULT_AGE, ORGANS, RAW_VARIABLES
from windows.held import HELD_COLUMNS
from windows.scores import NAMES

_AS_LOG_ODDS = ("pim", "pim2", "pim3")
_DESCRIPTIVE = ("age", *GROUPING, "sofa", *ORGANS, *RAW_VARIABLES)


def _model_of_rows(table: Table) -> tuple[Model | None, str | None]:
    """The model that gave a table's risks, if it is one that ships, and the table's name for it."""
    versions = sorted(set(cells.texts(table, "model")) - {""}) if "model" in table else []
    starters = (
        load_model(name) for name in STARTERS if len(versions) == 1 and versions[0].startswith(f"{name}-")
    )
    shipped = next((model for model in starters if [model.version] == versions), None)
    return shipped, ", ".join(versions[:5]) or None


def _is_on_scale(table: Table, variable: ModelVariable, origin: Origin) -> bool:
    """Another site may use the same header for another unit."""
    values = None if origin.word or variable.equals is not None else cells.values(table, origin.header)
    if values is None or np.isnan(values).all():
        return True
    return bool(variable.low <= (np.nanmedian(values) + origin.offset) * origin.factor <= variable.high)


def _model_columns(table: Table, model: Model) -> tuple[dict[str, Origin], dict[str, str]]:
    """Where the table holds the model's inputs, and why it does not hold the others."""
    predictor = model.predictor
    if predictor.published_score is not None:
        found, column = _columns_of_score(table, predictor.published_score), predictor.required_column
        return found, {} if column in found else {column: "it has no such column"}
    own, doubts = {}, {}
    for variable in () if is_scored_rows(table) else predictor.chosen_variables:
        if variable.origin and variable.origin.header in table:
            own[variable.column] = variable.origin
            if not _is_on_scale(table, variable, variable.origin):
                doubts[variable.name] = (
                    "most values are beyond those that the model knows, as in another unit"
                )
    found, absent = find_columns(table, (name for name in model.inputs if name not in own))
    return own | found, absent | doubts


def _holds_probabilities(table: Table, header: str) -> bool:
    values = table.numbers(header)[table.filled(header)]
    return bool(((values >= 0) & (values <= 1)).all() and (values % 1).any())


def _columns_of_score(table: Table, name: str) -> dict[str, Origin]:
    """A site's column `pim2` often holds the probability. In the rows, `pim2` holds the log-odds."""
    risk = f"{name}_risk"
    if risk in table:
        cells.risks(table, risk)
        return {column: Origin(header=column) for column in (name, risk) if column in table}
    values = cells.numbers(table, name)
    if not is_scored_rows(table) and _holds_probabilities(table, name):
        return {risk: Origin(header=name)}
    if name in _AS_LOG_ODDS and np.isfinite(values).any() and not (values < 0).any():
        raise UnusableInput(
            f"{table.name}: {name} must hold log-odds, or probabilities from 0 to 1, not percentages"
        )
    return {name: Origin(header=name)}


def score_columns(table: Table, asked: tuple[str, ...]) -> tuple[tuple[str, ...], dict[str, Origin]]:
    """The scores that were named; without any, those that the table has."""
    names = tuple(name.lower() if name.lower() in NAMES else name for name in asked)
    if not names:
        risks = (
            h[:-5] for h in table.names if h.casefold().endswith("_risk") and _holds_probabilities(table, h)
        )
        known = [name for name in NAMES if name in table or f"{name}_risk" in table]
        names = (*known, *(name for name in risks if name_key(name) not in NAMES))
    return names, {column: at for name in names for column, at in _columns_of_score(table, name).items()}


def _own_layout(model: Model | None) -> TableLayout | None:
    return model.predictor.table_layout if model else None


def outcome_of_table(table: Table, asked: str | None, model: Model | None) -> tuple[str, Outcome]:
    """The header of the outcome, and the place of death that it stands for."""
    if is_scored_rows(table) and (asked is None or asked in (*LABEL_COLUMNS, *LABEL_COLUMNS.values())):
        recorded = [
            place for place, column in LABEL_COLUMNS.items() if column in table and table.filled(column).any()
        ]
        own = model.outcome if model else cells.texts(table, "risk_of")[0] if "risk_of" in table else None
        place = source_outcome(asked) or next(
            (place for place in recorded if place == own), (*recorded, "icu")[0]
        )
        if place not in recorded:
            raise UnusableInput(
                f"{table.name} records no {place} outcome" + "".join(f": use --outcome {p}" for p in recorded)
            )
        return LABEL_COLUMNS[place], place
    layout = _own_layout(model)
    header = cells.outcome_header(
        table, asked or (layout.outcome if layout and layout.outcome in table else None)
    )
    return header, cells.place_of_death(header, asked) or (model.outcome if model else "hospital")


def _refuse_missing_inputs(table: Table, model: Model, absent: dict[str, str], was_named: bool) -> None:
    lacks = "; ".join(f"{', '.join(names)} ({why})" for why, names in by_reason(absent).items())
    hint = "" if was_named else "; a table needs those, or a column `risk`, or --scores"
    raise UnusableInput(f"{table.name} cannot supply these inputs of {model.version}: {lacks:.600}{hint}")


def _site_rows(
    site: SiteTable, wanted: WantedColumns, evaluated: dict[str, Origin], cohort: Cohort
) -> pd.DataFrame:
    """A column that changes within a stay can be used only if the model says how to summarise it."""
    changing = {name for name, at in wanted.numbers.items() if not at.summary and site.varies(at.header)}
    if needed := sorted(changing & evaluated.keys()):
        raise UnusableInput(
            f"{site.table.name}: {', '.join(needed)} changes within a stay; give one row a stay, "
            "or a column `hour`"
        )
    steady = {name: origin for name, origin in wanted.numbers.items() if name not in changing}
    return stay_table(site, WantedColumns(steady, wanted.words), cohort)


def _context_columns(table: Table, model: Model | None) -> dict[str, Origin]:
    """The columns that describe a stay, tell whether it is in the model's population, or give held values."""
    own, population = _own_layout(model), model.population if model else []
    columns = find_columns(table, (*_DESCRIPTIVE, *(condition.column for condition in population)))[0]
    known = {"sepsis3": Origin(header="sepsis3"), "age": own.age if own else None}
    if is_scored_rows(table) and (model is None or model.predictor.is_hourly):
        known |= {column: Origin(header=column) for column in HELD_COLUMNS.values()}
    if not is_scored_rows(table):
        known |= {condition.column: condition.origin for condition in population if condition.origin}
    return columns | {name: at for name, at in known.items() if at and at.header in table}


def _layout(table: Table, request: StudyRequest, own: TableLayout | None, outcome: str) -> TableLayout:
    ids = (*([own.id] if own and own.id else []), *cells.STAY_IDS, *cells.PATIENT_IDS)
    time = own.time if own and own.time and own.time in table else None
    return TableLayout(outcome=outcome, id=request.id or cells.first_of(table, ids), time=time)


def from_table(table: Table, request: StudyRequest) -> LoadedStudy:
    """Without --model, a column `risk` is evaluated. A table with no score gets the starter."""
    table.require(*request.by)
    names, evaluated = score_columns(table, request.scores)
    model, version = _model_of_rows(table)
    has_risk = "risk" in table and (request.model is None or request.model.version == version)
    if request.model or not (has_risk or names or ("sofa" in table and "gcs" not in table)):
        model = request.model or load_model()
    inputs, absent = _model_columns(table, model) if model else ({}, {})
    if model and absent and not has_risk:
        _refuse_missing_inputs(table, model, absent, request.model is not None)
    evaluated |= inputs
    if has_risk:
        cells.risks(table, "risk")
        evaluated["risk"] = Origin(header="risk")
    wanted = WantedColumns(_context_columns(table, model) | evaluated, request.by)

    hour, cohort = hour_and_cohort(request, model)
    outcome, died_in = outcome_of_table(table, request.outcome, model)
    scored, layout = is_scored_rows(table), _layout(table, request, _own_layout(model), outcome)
    if scored or ("hour" in table and layout.id and not layout.time):
        only_adults = scored and adults_only(model, names)
        rows, flow, notes = hourly_table(table, wanted, layout, died_in, cohort, only_adults)
        if request.hour is None and rows["hour"].nunique() == 1:
            hour = int(rows["hour"].iloc[0])
    else:
        site = SiteTable(table, layout, hour, died_in)
        rows, flow, notes = _site_rows(site, wanted, evaluated, cohort), site.flow, site.notes

    risk = rows["risk"].to_numpy(np.float64) if has_risk else risk_of(model, rows, scored) if model else None
    for_adults = model and model.predictor.is_hourly
    if risk is not None and for_adults and "age" in rows:
        risk = np.where(rows["age"] < ADULT_AGE, np.nan, risk)
    study = study_of(rows, model, risk, names, request)
    version = (model.version if model else version or "the column risk") if MODEL in study.scores else None
    outcome = died_in if scored and outcome in LABEL_COLUMNS.values() else outcome
    ids = partial(StayIds.of_table, table, layout.id)
    if request.selection:
        flow.narrow(NO_SCORE, study.stays)
        study = study.take(request.selection.chosen_rows(study.table, ids(), flow, notes.append))
    return LoadedStudy(study, hour, cohort, outcome, version, None, flow, notes, ids)
