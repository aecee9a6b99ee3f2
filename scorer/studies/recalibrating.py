"""The steps of `msofa recalibrate`."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from coefficients.model.file import model_files
from coefficients.model.model import Model
from coefficients.model.published import Published
from coefficients.model.split import TEST
from coefficients.reports.recalibration import recalibration_report, summary
from coefficients.reports.wording import MODEL, OUTCOME_WORDS, UNKNOWN_TRAINING
from coefficients.statistics.recalibration import recalibrate
from coefficients.statistics.study import Study
from scorer.cli.console import say
from scorer.errors import UnusableInput
from scorer.io.output import check_writable, write_together
from scorer.rows.scoring import score_name
from scorer.studies.loading import load_study
from scorer.studies.request import Request
from scorer.studies.writing import CURVE_AXES, as_json, check_report_name, tell
from windows.scores import NAMES

_DEATHS_TO_STEADY_PLUS = 1000  # its slope on its own patients is 1.5 with 80 deaths, and 1.02 with 1,250


def _of_score(study: Study, name: str) -> tuple[Model, Study]:
    """A model that is the score itself, and the rows that have it."""
    name = name if name in study.scores else score_name(name)
    score = study.scores[name]
    predictor = Published(score=name, reads="risk" if score.is_risk else "points")
    kind = f"c-{name}" if name in NAMES else "c-score"
    model = Model(kind=kind, outcome=study.table["died_in"].iloc[0], predictor=predictor)
    return model, replace(study, scores={MODEL: score}, model=model)


def _memorises(model: Model) -> bool:
    if model.kind == "plus":
        return sum(data.deaths for data in model.data) < _DEATHS_TO_STEADY_PLUS
    return model.predictor.type not in ("windowed", "published")


def _without_training_stays(model: Model, study: Study) -> tuple[Study, list[str]]:
    """With warnings. A flexible model looks timid on its own patients, so a line would make it rash."""
    if model.split is None:
        return study, []
    fitted_on = model.split.parts(study.table) < TEST
    if not (trained := study.table["stay_id"][fitted_on].nunique()):
        return study, []
    fact = f"The original model was trained on {trained:,} of these stays"
    if not _memorises(model):
        return study, [f"{fact}, so both sets of figures flatter it."]
    others = study.take(np.flatnonzero(~fitted_on))
    if few := others.outcomes.too_few():
        raise UnusableInput(f"cannot recalibrate. {fact}, which cannot be used. {few.statement}")
    return others, [f"{fact}, which are left out."]


def run_recalibration(request: Request, out: Path, report: Path | None, model_file: Path | None) -> None:
    if report:
        check_report_name(report)
    reports = [report, report.with_suffix(".json")] if report else []
    if out in reports[1:]:
        raise UnusableInput(f"--report {report} writes its figures to {out}: give it another name than --out")
    check_writable(out, request.path, model_file, *reports)
    for path in reports:
        check_writable(path, request.path, model_file)
    loaded = load_study(request)
    model, study = (
        _of_score(loaded.study, request.scores[0]) if request.scores else (loaded.study.model, loaded.study)
    )
    if model is None:
        raise UnusableInput(f"{request.path.name}: no stay has a risk from this model")
    study = study.take(np.flatnonzero(np.isfinite(study.scores[MODEL].values)))
    # A model that is refitted for each hour serves them all; the others were made for one.
    if request.hour is not None or model.predictor.type in ("published", "developed"):
        study = study.at(loaded.hour, not study.is_hourly_model)
    study, warnings = _without_training_stays(model, study)
    done = recalibrate(model, study, loaded.hour, loaded.cohort)

    warnings += loaded.warnings
    if done.model.split and done.model.split.partial:
        warnings.append(UNKNOWN_TRAINING)
    if isinstance(model.predictor, Published) and model.predictor.score not in NAMES:
        warnings.append(
            f"Events cannot supply {model.predictor.score}, so the new model works only on tables."
        )
    contents = model_files(done.model, out)
    if report:
        about = {"model": done.model.version, "warnings": warnings, "notes": loaded.notes, "hour": done.hour}
        figures = about | done.lines.model_dump() | vars(done.held_out) | {"by_hour": done.by_hour}
        page = recalibration_report(done, warnings, loaded.notes)
        contents |= zip(reports, (page, as_json(figures | CURVE_AXES)), strict=True)
    write_together(contents)
    print(summary(done))
    tell("warning", warnings)
    say(f"Wrote {done.model.version} to {out}. It predicts {OUTCOME_WORDS[done.model.outcome]}.")
    if done.lines.hours:
        first, last = done.model.supported_hours
        hours = f"hour {first:g}" if first == last else f"hours {first:g} to {last:g}"
        say(f"Rows will be marked `extrapolated`{f', except at {hours}' * (first <= last)}.")
