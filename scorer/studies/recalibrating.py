"""The steps of `msofa recalibrate`."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from coefficients.model import Model
from coefficients.model_file import model_files
from coefficients.predictors.published import Published, log_odds
from coefficients.split import TEST
from coefficients.validation.recalibration import method, recalibrate, recalibration_report, summary
from coefficients.validation.study import Study, rows_at
from coefficients.validation.wording import MODEL, UNKNOWN_TRAINING
from scorer.commands.console import say
from scorer.errors import UnusableInput
from scorer.rows.files import check_writable, write_together
from scorer.scoring import score_name
from scorer.studies.loading import load_study
from scorer.studies.request import Request
from scorer.studies.writing import CURVE_AXES, as_json
from windows.scores import NAMES


def _of_score(study: Study, name: str) -> tuple[Model, Study]:
    """A model that is the score itself, and the rows that have it."""
    name = name if name in study.scores else score_name(name)
    score = study.scores[name]
    predictor = Published(score=name, reads="risk" if score.is_risk else "points")
    kind = f"c-{name}" if name in NAMES else "c-score"
    model = Model(kind=kind, outcome=study.table["died_in"].iloc[0], predictor=predictor)
    return model, replace(study, scores={MODEL: score}, model=model)


def run_recalibration(request: Request, out: Path, report: Path | None, model_file: Path | None) -> None:
    if report and report.suffix.lower() not in (".html", ".htm"):
        raise UnusableInput(f"cannot write {report}: the report's name must end in .html")
    reports = [report, report.with_suffix(".json")] if report else []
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
        study = study.take(rows_at(study.table, loaded.hour, not study.is_hourly_model))
    table, score = study.table, study.scores[MODEL]
    done = recalibrate(model, table, log_odds(score.values) if score.is_risk else score.values, loaded.cohort)

    warnings = []
    if model.split and (trained := table["stay_id"][model.split.parts(table) < TEST].nunique()):
        warnings.append(
            f"The original model was trained on {trained:,} of these stays, "
            "so both sets of figures flatter it."
        )
    if done.model.split and done.model.split.partial:
        warnings.append(UNKNOWN_TRAINING)
    if isinstance(model.predictor, Published) and model.predictor.score not in NAMES:
        warnings.append(
            f"Events cannot supply {model.predictor.score}, so the new model works only on tables."
        )
    contents = model_files(done.model, out)
    if report:
        figures = {
            "model": done.model.version,
            "warnings": warnings,
            **done.line.model_dump(),
            **vars(done.held_out),
        }
        contents |= zip(
            reports, (recalibration_report(done, warnings), as_json(figures | CURVE_AXES)), strict=True
        )
    write_together(contents)
    print(method(done), summary(done), sep="\n")
    for text in warnings:
        say(f"warning: {text}")
    say(f"Wrote {done.model.version} to {out}.")
