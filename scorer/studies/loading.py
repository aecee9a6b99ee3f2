"""Loads a source or a table as a study of a model and of published scores."""

from dataclasses import replace
from functools import partial

import numpy as np

from coefficients.fitting.fit import KINDS
from coefficients.model.file import load_model
from coefficients.model.model import Outcome
from coefficients.statistics.flow import NO_SCORE, CohortFlow
from coefficients.statistics.study import risk_of
from scorer.errors import UnusableInput
from scorer.io.tables import Table
from scorer.rows.scoring import plan_for, score_name
from scorer.studies.cohort import NOT_GIVEN, StayIds, joined_words
from scorer.studies.detect_input import open_table
from scorer.studies.request import (
    GROUPING,
    Hooks,
    LoadedStudy,
    StudyRequest,
    adults_only,
    hour_and_cohort,
    simulated_in,
    source_outcome,
    study_of,
)
from scorer.studies.table_study import from_table
from scorer.studies.thinning import JudgedRows, ThinnedRows
from scorer.studies.training import labelled_rows
from windows.catalogue import ADULT_AGE, NUMBER
from windows.events import Events

_MOST_SUBGROUPS = 50


def _usable_outcome(events: Events, outcome: Outcome) -> Outcome | None:
    """The model's outcome, unless the source lacks it or holds only children, who have no adult model."""
    ages = events.value[events.code == NUMBER["age"]]
    labels = events.value[events.code == NUMBER["discharge" if outcome == "icu" else "hospital_outcome"]]
    return outcome if np.isfinite(labels).any() and not (len(ages) and (ages < ADULT_AGE).all()) else None


def _from_source(request: StudyRequest, may_thin: bool) -> LoadedStudy:
    if request.by or request.id:
        raise UnusableInput(
            f"--by and --id name a table's columns, and {request.name} is a source. "
            "For subgroups, add a table with --join"
        )
    model, names = request.model or load_model(), [score_name(score) for score in request.scores]
    hour, cohort = hour_and_cohort(request, model)
    outcome, plan = source_outcome(request.outcome), plan_for(model, model.rules, request.scores)
    refitted = KINDS[model.kind].inputs if request.folds and model.kind in KINDS else ()
    plan = replace(plan, features=(*plan.features, *refitted, *GROUPING))
    source = request.hooks.read_source(request.data, replace(request.reading, codes=plan.codes))
    facts = source.only("admit", "age", "discharge", "hospital_outcome")
    flow, notes = CohortFlow(), simulated_in(facts)
    kept = JudgedRows(hour) if may_thin else ThinnedRows()
    table = labelled_rows(
        [source],
        plan,
        outcome=outcome or _usable_outcome(facts, model.outcome),
        cohort=cohort,
        adults_only=adults_only(model, names),
        selection=request.selection,
        thinned=kept,
        note=notes.append,
        flow=flow,
    )
    notes += kept.notes()
    study = study_of(table, model, risk_of(model, table), names, request)
    version = model.version if study.model else None
    request.hooks.tell(notes)
    return LoadedStudy(
        study,
        hour,
        cohort,
        table["died_in"].iloc[0],
        version,
        str(model.rules),
        flow,
        [*notes, *source.notes],
        partial(StayIds.of_source, source),
        every=kept.every,
    )


def _of_population(loaded: LoadedStudy, hooks: Hooks) -> LoadedStudy:
    """A model that was developed with --where is evaluated on the stays that meet the same conditions."""
    study, notes, warnings = loaded.study, [], []
    for condition in study.model.population if study.model else ():
        if condition.column not in study.table:
            warnings.append(
                f"The model is for stays with {condition}, and the data do not say which those are."
            )
            continue
        at = study.at(loaded.hour, short_stays=False).table
        meets = study.table["stay_id"].isin(at["stay_id"][condition.holds(at[condition.column].to_numpy())])
        if not meets.any():
            raise UnusableInput(f"the model is for stays with {condition}, and none of these is")
        study = study.take(np.flatnonzero(meets))
        loaded.flow.narrow(f"does not meet {condition}", study.stays)
        notes.append(f"The model is for stays with {condition}, which leaves {study.stays:,}.")
    hooks.tell(notes)
    return replace(loaded, study=study, notes=[*loaded.notes, *notes], warnings=warnings)


def _with_joined(loaded: LoadedStudy, table: Table, headers: list[str], hooks: Hooks) -> LoadedStudy:
    study, ids, groups, notes = loaded.study, loaded.ids(), {}, []
    stay_ids = study.table["stay_id"].astype(str)
    for header in headers:
        words = stay_ids.map(joined_words(ids, table, header))
        if lacking := stay_ids[words.isna()].nunique():
            notes.append(f"{table.name} gives no {header} for {lacking:,} of these {study.stays:,} stays.")
        groups[header] = words.fillna(NOT_GIVEN)
    hooks.tell(notes)
    return replace(loaded, study=replace(study, groups=study.groups | groups), notes=[*loaded.notes, *notes])


def load_study(request: StudyRequest, may_thin: bool = False) -> LoadedStudy:
    """Each note goes to the request's hooks. The warnings are only returned.

    With `may_thin`, a large source gives only the rows that `JudgedRows` keeps, which no fit may use.
    """
    table, join = open_table(request.data, request.reading, request.hooks), request.join
    joined = [header for header in request.by if join is not None and (table is None or header not in table)]
    if join is not None:
        join.require(*joined)
    request = replace(request, by=tuple(name for name in request.by if name not in joined), join=None)
    if table is None:
        loaded = _from_source(request, may_thin)
    else:
        loaded = from_table(table, request)
        request.hooks.tell(loaded.notes)
    loaded.flow.narrow(NO_SCORE, loaded.study.stays)
    request.hooks.tell(notes := loaded.flow.notes())
    loaded.notes.extend(notes)
    loaded = _of_population(loaded, request.hooks)
    if join is not None:
        loaded = _with_joined(loaded, join, joined, request.hooks)
    for header, words in loaded.study.groups.items():
        if words.nunique() > _MOST_SUBGROUPS:
            raise UnusableInput(
                f"--by {header} gives {words.nunique():,} subgroups; the most is {_MOST_SUBGROUPS}"
            )
    return loaded
