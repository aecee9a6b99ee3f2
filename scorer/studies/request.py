"""What a caller asks of its data, and the study that it gets."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from pathlib import Path
from typing import Any, get_args

import numpy as np
import pandas as pd

from coefficients.model.model import FIRST_DAY, LABEL_COLUMNS, Cohort, Model, Outcome
from coefficients.statistics.assessment import ScoreValues
from coefficients.statistics.flow import CohortFlow
from coefficients.statistics.study import MODEL, Study, published_scores
from scorer.errors import UnusableInput
from scorer.io.options import ReadOptions
from scorer.io.tables import Table
from scorer.sources import read_source
from scorer.sources.source import Source
from scorer.studies.cohort import EVERY_STAY, Selection, StayIds
from windows.arrays import Floats
from windows.catalogue import NUMBER
from windows.events import Events

GROUPING = ("sex", "icu_type", "admission_type")
_MOST_FOLDS = 20

Data = Path | Any  # a path or, from Python, tables in memory


@dataclass(frozen=True)
class Hooks:
    """How a caller follows a study while it runs. With the defaults, the study is silent.

    `read_source` may show a source's notes and rejects. `on_note` gets each other note at once.
    """

    read_source: Callable[[Data, ReadOptions], Source] = read_source
    on_note: Callable[[str], None] = lambda note: None

    def tell(self, notes: Iterable[str]) -> None:
        for note in notes:
            self.on_note(note)


@dataclass(frozen=True)
class StudyRequest:
    """The options of `evaluate` and `recalibrate`. Where one is None, the model decides, or else the data."""

    data: Data
    reading: ReadOptions
    hooks: Hooks = field(default_factory=Hooks)
    model: Model | None = None
    scores: tuple[str, ...] = ()
    outcome: str | None = None
    cohort: Cohort | None = None
    hour: int | None = None
    id: str | None = None
    by: tuple[str, ...] = ()
    join: Table | None = None  # holds columns for `by`
    selection: Selection = EVERY_STAY
    folds: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        check_choice("--cohort", self.cohort, Cohort)
        check_folds(self.folds)
        if self.join is not None and not self.by:
            raise UnusableInput(f"--join needs --by, with columns of {self.join.name}")

    @property
    def name(self) -> str:
        return self.data.name if isinstance(self.data, Path) else "the data frame"


@dataclass(frozen=True)
class LoadedStudy:
    """A study, and the choices that were made to load it."""

    study: Study
    hour: int
    cohort: Cohort
    outcome: str  # icu, hospital, or the header in a site's table
    version: str | None
    rules: str | None  # None for a table, whose values are taken as they are
    flow: CohortFlow
    notes: list[str]
    ids: Callable[[], StayIds]  # of all stays in the data, worked out only if they are needed
    warnings: list[str] = field(default_factory=list)
    every: int = 1  # only the hours that this divides are sure to have all their rows


def check_choice(option: str, given: object, choices: Any) -> None:
    """`choices` is a Literal. A command's parser checks this itself, but a call from Python has none."""
    if given not in (None, *get_args(choices)):
        raise UnusableInput(f"{option} is {' or '.join(get_args(choices))}, not {given!r}")


def check_folds(folds: object) -> None:
    """A splitter of scikit-learn is refused too, since it could put one patient's hours on both sides."""
    if folds is not None and not (isinstance(folds, Integral) and 2 <= int(folds) <= _MOST_FOLDS):
        raise UnusableInput(
            f"--cv is a number of folds from 2 to {_MOST_FOLDS}, not {folds!r:.40}. "
            "The folds are always by patient"
        )


def source_outcome(asked: str | None) -> Outcome | None:
    """For a source, `--outcome` names the place of death, or that outcome's column in the rows."""
    for place, column in LABEL_COLUMNS.items():
        if asked is not None and (asked.casefold() == column or place in asked.casefold()):
            return place
    if asked is not None:
        raise UnusableInput(f"--outcome is icu or hospital for a source, not {asked!r}")
    return None


def simulated(stays: int) -> list[str]:
    """A note, so that nobody takes a report on stays marked `test` for a report on patients."""
    return [f"{stays:,} stays of this source are marked as tests: simulated or replayed."] if stays else []


def simulated_in(events: Events) -> list[str]:
    keys = [key for key, details in events.details.items() if details.test]
    return simulated(
        len(np.unique(events.stay[(events.code == NUMBER["admit"]) & np.isin(events.value, keys)]))
    )


def hour_and_cohort(request: StudyRequest, model: Model | None) -> tuple[int, Cohort]:
    choices = (request.hour, model.predictor.fixed_hour if model else None, FIRST_DAY)
    hour = next(choice for choice in choices if choice is not None)
    return hour, request.cohort or (model.cohort if model else "all")


def adults_only(model: Model | None, scores: Sequence[str]) -> bool:
    """Children are kept only for published scores, because the fitted models are for adults."""
    return not scores and not (model and model.predictor.published_score)


def study_of(
    table: pd.DataFrame, model: Model | None, risk: Floats | None, names: Sequence[str], request: StudyRequest
) -> Study:
    """Keeps the rows that have any score. The first score, the model if any, is compared with the rest."""
    sofa = published_scores(table, ["sofa"] if "sofa" in table else [])
    named = published_scores(table, names)
    scores = named | sofa
    if risk is not None and np.isfinite(risk).any():
        scores = {MODEL: ScoreValues(risk, True)} | sofa | named
    given = {name: score for name, score in scores.items() if np.isfinite(score.values).any()}
    if not given:
        wanted = "one of these scores" if names else "a risk; for children, name their scores with --scores"
        raise UnusableInput(f"{request.name}: no stay has {wanted}")
    # A score that was asked for stays in the report, to say that nobody has it.
    scores = given | (named if request.scores else {})
    groups = {header: table[f"by:{header}"] for header in request.by}
    study = Study(table, scores, model if MODEL in scores else None, groups)
    return study.take(np.flatnonzero(np.isfinite([score.values for score in scores.values()]).any(axis=0)))
