"""Fits a model's level and slope to a site's outcomes: the work of `msofa recalibrate`."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from coefficients.model.file import model_files
from coefficients.model.model import Model
from coefficients.model.published import Published
from coefficients.model.split import TEST
from coefficients.reports.recalibration import recalibration_report
from coefficients.reports.verdict import Verdict, verdict
from coefficients.reports.wording import UNKNOWN_TRAINING
from coefficients.statistics.flow import NO_SCORE, NOT_AT_HOUR, CohortFlow
from coefficients.statistics.recalibration import Customisation, recalibrate
from coefficients.statistics.study import MODEL, Study
from scorer.errors import UnusableInput
from scorer.rows.scoring import score_name
from scorer.studies.loading import load_study
from scorer.studies.report_files import (
    check_report_name,
    earlier_figures,
    report_files,
    write_files,
)
from scorer.studies.request import StudyRequest
from windows.scores import NAMES

# On its training stays, the slope of `plus` is 1.5 with 80 deaths, and 1.02 with 1,250.
_PLUS_OVERFITS_BELOW_DEATHS = 1000


def _of_score(study: Study, name: str) -> tuple[Model, Study]:
    """A model that is the score itself, and the rows that have it."""
    name = name if name in study.scores else score_name(name)
    score = study.scores[name]
    predictor = Published(score=name, reads="risk" if score.is_risk else "points")
    kind = f"c-{name}" if name in NAMES else "c-score"
    model = Model(kind=kind, outcome=study.table["died_in"].iloc[0], predictor=predictor)
    return model, replace(study, scores={MODEL: score}, model=model)


def _overfits(model: Model) -> bool:
    if model.kind == "plus":
        return sum(data.deaths for data in model.data) < _PLUS_OVERFITS_BELOW_DEATHS
    return model.predictor.overfits


def _without_training_stays(model: Model, study: Study) -> tuple[Study, list[str]]:
    """The stays to recalibrate on, and warnings.

    On its training stays, a flexible model's risks do not look extreme enough. A line that was fitted there
    would make them too extreme for new patients.
    """
    if model.split is None:
        return study, []
    fitted_on = model.split.parts(study.table) < TEST
    if not (trained := study.table["stay_id"][fitted_on].nunique()):
        return study, []
    fact = f"The original model was trained on {trained:,} of these stays"
    if not _overfits(model):
        return study, [f"{fact}, so both sets of figures flatter it."]
    others = study.take(np.flatnonzero(~fitted_on))
    if few := others.outcomes.too_few():
        raise UnusableInput(f"cannot recalibrate. {fact}, which cannot be used. {few.statement}")
    return others, [f"{fact}, which are left out."]


def report_paths(report: Path) -> list[Path]:
    """The HTML report, and the JSON file of its figures."""
    check_report_name(report)
    return [report, report.with_suffix(".json")]


@dataclass(frozen=True)
class RecalibrationResult:
    fitted: Customisation  # holds the new model, and the figures before and after
    verdict: Verdict  # on the new model
    flow: CohortFlow
    rules: str | None  # None for a table, whose values are taken as they are
    notes: list[str]
    warnings: list[str]

    def write(self, out: Path, report: Path | None = None) -> None:
        done = self.fitted
        contents = model_files(done.model, out)
        if report is None:
            return write_files(contents)
        _, json_path = report_paths(report)
        figures = {"model": done.model.version, "hour": done.hour}
        about = {name: value for name, value in vars(self).items() if name != "fitted"}
        parts = {"by_hour": done.by_hour, "subgroups": done.subgroups}
        page = recalibration_report(done, self.verdict, self.flow, self.rules, self.warnings, self.notes)
        numbers = figures | about | done.lines.model_dump() | vars(done.held_out) | parts
        contents |= report_files(page, numbers, report, json_path)
        return write_files(contents, earlier_figures(report, json_path))


def run_recalibration(request: StudyRequest) -> RecalibrationResult:
    loaded = load_study(request)
    model, study = (
        _of_score(loaded.study, request.scores[0]) if request.scores else (loaded.study.model, loaded.study)
    )
    if model is None:
        raise UnusableInput(f"{request.name}: no stay has a risk from this model")
    study = study.take(np.flatnonzero(np.isfinite(study.scores[MODEL].values)))
    loaded.flow.narrow(NO_SCORE, study.stays)
    # A model that is refitted for each hour serves them all; the others were made for one.
    if request.hour is not None or not model.predictor.is_hourly:
        study = study.at(loaded.hour, not study.is_hourly_model)
        loaded.flow.narrow(NOT_AT_HOUR, study.stays)
    study, warnings = _without_training_stays(model, study)
    loaded.flow.narrow("the original model was fitted on this patient", study.stays)
    done = recalibrate(model, study, loaded.hour, loaded.cohort)
    loaded.flow.narrow(NOT_AT_HOUR, done.held_out.tally.rows)

    warnings += loaded.warnings
    if done.model.split and done.model.split.partial:
        warnings.append(UNKNOWN_TRAINING)
    if (score := model.predictor.published_score) and score not in NAMES:
        warnings.append(f"Events cannot supply {score}, so the new model works only on tables.")
    judged = verdict(done.held_out, done.subgroups, done.by_hour, done.model, done.hour)
    return RecalibrationResult(done, judged, loaded.flow, loaded.rules, loaded.notes, warnings)
