"""Loads a source or a table as a study of a model and of published scores."""

from dataclasses import replace

import numpy as np

from coefficients.model.file import load_model
from coefficients.model.model import Outcome
from coefficients.statistics.flow import CohortFlow
from coefficients.statistics.study import risk_of
from scorer.errors import UnusableInput
from scorer.rows.scoring import plan_for, score_name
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
from scorer.studies.training import labelled_rows
from windows.catalogue import ADULT_AGE, NUMBER
from windows.events import Events


def _usable_outcome(events: Events, outcome: Outcome) -> Outcome | None:
    """The model's outcome, unless the source lacks it or holds only children, who have no adult model."""
    ages = events.value[events.code == NUMBER["age"]]
    labels = events.value[events.code == NUMBER["discharge" if outcome == "icu" else "hospital_outcome"]]
    return outcome if np.isfinite(labels).any() and not (len(ages) and (ages < ADULT_AGE).all()) else None


def _from_source(request: StudyRequest) -> LoadedStudy:
    if request.by or request.id:
        raise UnusableInput(f"--by and --id name a table's columns, and {request.path.name} is a source")
    model, names = request.model or load_model(), [score_name(score) for score in request.scores]
    hour, cohort = hour_and_cohort(request, model)
    outcome, plan = source_outcome(request.outcome), plan_for(model, model.rules, request.scores)
    plan = replace(plan, features=(*plan.features, *GROUPING))
    source = request.hooks.read_source(request.path, replace(request.reading, codes=plan.codes))
    outcome = outcome or _usable_outcome(source.events, model.outcome)
    flow = CohortFlow()
    table = labelled_rows(
        [source], plan, outcome=outcome, cohort=cohort, adults_only=adults_only(model, names), flow=flow
    )
    study = study_of(table, model, risk_of(model, table), names, request)
    version = model.version if study.model else None
    request.hooks.tell(notes := simulated_in(source.events))
    return LoadedStudy(
        study,
        hour,
        cohort,
        table["died_in"].iloc[0],
        version,
        str(model.rules),
        flow,
        [*notes, *source.notes],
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


def load_study(request: StudyRequest) -> LoadedStudy:
    """Each note goes to the request's hooks. The warnings are only returned."""
    if (table := open_table(request.path, request.reading, request.hooks)) is None:
        loaded = _from_source(request)
    else:
        loaded = from_table(table, request)
        request.hooks.tell(loaded.notes)
    loaded.flow.narrow("no risk or score", loaded.study.stays)
    request.hooks.tell(notes := loaded.flow.notes())
    loaded.notes.extend(notes)
    return _of_population(loaded, request.hooks)
