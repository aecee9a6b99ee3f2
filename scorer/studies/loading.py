"""A source or a table as a study of a model and of published scores."""

from dataclasses import replace

import numpy as np

from coefficients.model import Outcome
from coefficients.model_file import load_model
from coefficients.validation.study import risk_of
from scorer.commands.console import read_aloud, say
from scorer.errors import UnusableInput
from scorer.scoring import plan_for, score_name
from scorer.studies.opening import open_table
from scorer.studies.request import (
    GROUPING,
    Loaded,
    Request,
    adults_only,
    hour_and_cohort,
    source_outcome,
    study_of,
)
from scorer.studies.table_study import from_table
from scorer.training import labelled_rows
from windows.catalogue import NUMBER
from windows.events import Events
from windows.sofa import ADULT_AGE


def _if_suited(events: Events, outcome: Outcome) -> Outcome | None:
    """The model's outcome, unless the source lacks it or holds only children, who have no adult model."""
    ages = events.value[events.code == NUMBER["age"]]
    labels = events.value[events.code == NUMBER["discharge" if outcome == "icu" else "hospital_outcome"]]
    return outcome if np.isfinite(labels).any() and not (len(ages) and (ages < ADULT_AGE).all()) else None


def _simulated(events: Events) -> list[str]:
    """A note, if stays are marked `test`, so that the report cannot pass for one on patients."""
    keys = [key for key, details in events.details.items() if details.test]
    count = len(np.unique(events.stay[(events.code == NUMBER["admit"]) & np.isin(events.value, keys)]))
    return [f"{count:,} stays of this source are marked as tests: simulated or replayed."] if count else []


def _from_source(request: Request) -> Loaded:
    if request.by or request.id:
        raise UnusableInput(f"--by and --id name a table's columns, and {request.path.name} is a source")
    model, names = request.model or load_model(), [score_name(score) for score in request.scores]
    hour, cohort = hour_and_cohort(request, model)
    outcome, plan = source_outcome(request.outcome), plan_for(model, model.rules, request.scores)
    plan = replace(plan, features=(*plan.features, *GROUPING))
    source = read_aloud(request.path, replace(request.reading, codes=plan.codes))
    outcome = outcome or _if_suited(source.events, model.outcome)
    table = labelled_rows(
        [source], plan, outcome=outcome, cohort=cohort, adults_only=adults_only(model, names)
    )
    study = study_of(table, model, risk_of(model, table), names, request)
    return Loaded(
        study,
        hour,
        cohort,
        table["died_in"].iloc[0],
        model.version if study.model else None,
        [*_simulated(source.events), *source.notes],
    )


def load_study(request: Request) -> Loaded:
    table = open_table(request.path, request.reading)
    if table is None:
        return _from_source(request)
    loaded = from_table(table, request)
    for note in loaded.notes:
        say(f"note: {note}")
    return loaded
