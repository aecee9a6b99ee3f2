"""Evaluates a model and published scores on a site's outcomes: the work of `msofa evaluate`."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np

from coefficients.fitting.fit import KINDS
from coefficients.model.split import TEST, UNSEEN, assign_folds
from coefficients.reports.evaluation import About, validation_report
from coefficients.reports.page import Page
from coefficients.reports.verdict import Verdict, verdict
from coefficients.reports.wording import OUTCOME_WORDS, UNKNOWN_TRAINING
from coefficients.statistics.assessment import ScoreValues
from coefficients.statistics.coefficient_table import coefficient_table
from coefficients.statistics.cross_validation import out_of_fold_risks, refit
from coefficients.statistics.evaluation import Evaluation, evaluate, stay_list
from coefficients.statistics.flow import NOT_AT_HOUR
from coefficients.statistics.study import MODEL, Study
from scorer.errors import UnusableInput
from scorer.sources.unused_options import unused_option_notes
from scorer.studies.loading import load_study
from scorer.studies.report_files import (
    as_csv,
    check_report_name,
    earlier_figures,
    name_start,
    report_files,
    write_files,
)
from scorer.studies.request import LoadedStudy, StudyRequest, check_choice

SplitChoice = Literal["test", "all"]

_PARTS = np.array(["train", "validation", "test", "unseen"], object)


def _choose_stays(loaded: LoadedStudy, split: SplitChoice | None) -> tuple[Study, About]:
    """The split `test` keeps every stay that the model was not fitted on."""
    study, model = loaded.study, loaded.study.model
    warnings, notes = list(loaded.warnings), list(loaded.notes)
    parts = model.split.parts(study.table) if model and model.split else np.full(len(study.table), UNSEEN)
    fitted_on = parts < TEST
    trained: int | None = study.table["stay_id"][fitted_on].nunique()
    if model and model.split:
        study = replace(study, table=study.table.assign(part=_PARTS[parts]))
        if model.split.partial:
            warnings.append(UNKNOWN_TRAINING)
    elif loaded.version:
        trained = None
        if split == "test":
            raise UnusableInput(
                "--split test needs the model that gave these risks, with its .patients file beside it"
            )
        warnings.append(UNKNOWN_TRAINING)
    if split == "test" and fitted_on.all():
        raise UnusableInput("the model was trained on every one of these stays, so --split test leaves none")
    if split is None:
        split = "test" if trained and not fitted_on.all() else "all"
    if trained and split == "test":
        notes.append(
            f"{trained:,} stays on which the model was fitted are left out; --split all includes them."
        )
        study, trained = study.take(np.flatnonzero(~fitted_on)), 0
        loaded.flow.narrow("the model was fitted on this patient", study.stays)
    elif trained:
        warnings.append(
            f"The model was trained on {trained:,} of these {study.stays:,} stays, "
            "so the figures below flatter it."
        )
    if model and (place := study.table["died_in"].iloc[0]) != model.outcome:
        warnings.append(
            f"The model predicts {OUTCOME_WORDS[model.outcome]} but is judged here on "
            f"{OUTCOME_WORDS[place]}, so its calibration will be off."
        )
    if model and model.split and model.split.partial:
        trained = trained or None
    return study, _about(replace(loaded, notes=notes, warnings=warnings), split, trained)


def _cross_validated(loaded: LoadedStudy, folds: int, seed: int) -> tuple[Study, About]:
    """The model only says what to fit. The report's coefficients are those of a fit on all the stays."""
    study, like = loaded.study, loaded.study.model
    if like is None or like.kind not in KINDS:
        raise UnusableInput(
            f"--cv fits the model again, so it needs a --model of the kind {' or '.join(KINDS)}"
        )
    if absent := [name for name in KINDS[like.kind].inputs if name not in study.table]:
        raise UnusableInput(f"--cv fits the model again, and the table lacks {', '.join(absent):.200}")
    like, scored = like.changed(cohort=loaded.cohort), np.isfinite(study.scores[MODEL].values)
    fold, risk = assign_folds(study.table, folds, seed), np.full(len(scored), np.nan)
    risk[scored] = out_of_fold_risks(like, study.table[scored], fold[scored], seed)
    parts = np.array([f"fold {number + 1}" for number in range(folds)], object)
    study = replace(
        study,
        table=study.table.assign(part=parts[fold]),
        scores=study.scores | {MODEL: ScoreValues(risk, True)},
        model=refit(like, study.table[scored], seed),
    )
    version = f"{like.kind} fitted to these stays, in {folds} folds by patient (seed {seed})"
    return study, _about(replace(loaded, version=version), "cross-validated", 0)


def _about(loaded: LoadedStudy, split: str, trained: int | None) -> About:
    return About(
        str(loaded.study.table["source"].iloc[0]),
        loaded.version,
        loaded.outcome,
        loaded.cohort,
        split,
        trained,
        loaded.rules,
        loaded.flow,
        loaded.warnings,
        loaded.notes,
    )


def report_paths(report: Path) -> list[Path]:
    """The HTML report, and the three files that are written beside it."""
    check_report_name(report)
    names = ("report.json", "coefficients.csv", "cohort.csv")
    return [report, *(report.with_name(name_start(report) + name) for name in names)]


@dataclass(frozen=True)
class EvaluationResult:
    about: About  # holds the notes and the warnings
    figures: Evaluation
    verdict: Verdict
    study: Study  # the rows that were evaluated

    @cached_property
    def page(self) -> Page:
        return validation_report(self.about, self.figures, self.verdict, self.study.model)

    def write(self, report: Path) -> None:
        _, json_path, coefficients, cohort = report_paths(report)
        figures = vars(self.about) | {"verdict": self.verdict} | vars(self.figures)
        tables = {
            coefficients: as_csv(coefficient_table(self.study.model)),
            cohort: as_csv(stay_list(self.study, self.figures.hour)),
        }
        write_files(
            report_files(self.page, figures, report, json_path) | tables, earlier_figures(report, json_path)
        )


def run_evaluation(request: StudyRequest, split: SplitChoice | None = None) -> EvaluationResult:
    check_choice("--split", split, SplitChoice)
    if request.folds and split:
        raise UnusableInput("--cv judges every stay by a model that was fitted without it: leave out --split")
    request.hooks.tell(unused_option_notes("without --cv", seed=request.seed and not request.folds))
    loaded = load_study(request, may_thin=not request.folds)
    if request.folds:
        study, about = _cross_validated(loaded, request.folds, request.seed)
    else:
        study, about = _choose_stays(loaded, split)
    request.hooks.tell(about.notes[len(loaded.notes) :])
    found = evaluate(study, loaded.hour, loaded.every)
    about.flow.narrow(NOT_AT_HOUR, found.at_hour.tally.rows)
    hour = found.hour if found.all_hours else None
    judged = verdict(found.at_hour, found.subgroups, found.by_hour, study.model, hour)
    return EvaluationResult(about, found, judged, study)
