"""Builds new models from a site's own patients: the work of `msofa develop`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from coefficients.develop.development import Development, develop
from coefficients.develop.training import Settings
from coefficients.fitting.labelled import summarise
from coefficients.model.candidates import Candidate
from coefficients.model.file import model_files
from coefficients.model.model import Model
from coefficients.model.split import TEST, TRAIN, Split
from coefficients.reports.development import Provenance, development_report, warnings_of
from coefficients.reports.equation import equation_text
from coefficients.reports.methods import ReportSection, method_sections
from coefficients.reports.verdict import Verdict, verdict
from coefficients.reports.wording import OUTCOME_WORDS
from coefficients.statistics.study import published_scores
from scorer.errors import UnusableInput
from scorer.io.tables.header import name_key
from scorer.studies.candidates import CandidateSet
from scorer.studies.develop_options import DevelopOptions
from scorer.studies.report_files import (
    as_csv,
    check_creatable,
    earlier_figures,
    listed_in,
    report_files,
    write_files,
)
from scorer.studies.summarising import StaySummaries, summarise_stays


def _find_candidates(offered: CandidateSet, name: str, option: str) -> list[Candidate]:
    """`name` is a candidate's own name, or the header, column or variable that it comes from."""
    found = [c for c in offered.candidates if name_key(name) == name_key(c.name)] or [
        c
        for c in offered.candidates
        if name_key(name)
        in map(name_key, (c.column, c.origin.header if c.origin else c.column.rpartition("_")[0]))
    ]
    reason = next(
        (why for header, why in offered.left_out.items() if name_key(header) == name_key(name)), None
    )
    if not found and not (reason and option == "--exclude"):
        raise UnusableInput(f"{option}: {name} cannot be used: {reason or 'there is no such variable'}")
    return found


def _chosen(offered: CandidateSet, options: DevelopOptions) -> Sequence[Candidate]:
    named = {
        c.name: c for name in options.predictors for c in _find_candidates(offered, name, "--predictors")
    }
    excluded = {c.name for name in options.exclude for c in _find_candidates(offered, name, "--exclude")}
    return [c for c in named.values() or offered.candidates if c.name not in excluded]


def _scope(table: pd.DataFrame, options: DevelopOptions) -> str:
    conditions = (["Sepsis-3"] if options.cohort == "sepsis3" else []) + [*map(str, options.where)]
    only = f", and is only for stays with {' and '.join(conditions)}" if conditions else ""
    return f"The model predicts {OUTCOME_WORDS[table['died_in'].iloc[0]]}{only}."


def _models(done: Development, stays: StaySummaries, options: DevelopOptions) -> dict[str, Model]:
    table = stays.table
    about = {"layout": stays.layout, "population": list(stays.population)}
    data = summarise(table, ~done.is_held_out)
    split = Split.of(table, np.where(done.is_held_out, TEST, TRAIN))
    return {
        name: Model(
            kind=name,
            outcome=table["died_in"].iloc[0],
            rules=options.rules,
            cohort=options.cohort,
            data=data,
            supported_until=options.hour,
            predictor=predictor.model_copy(update=about),
            split=split,
        )
        for name, predictor in done.predictors.items()
    }


@dataclass(frozen=True)
class DevelopmentResult:
    method: str
    development: Development
    provenance: Provenance  # holds the notes on the data
    models: dict[str, Model]  # by method; the first is the result
    stays: pd.DataFrame

    @property
    def model(self) -> Model:
        return next(iter(self.models.values()))

    @property
    def warnings(self) -> list[str]:
        return warnings_of(self.development, self.provenance)

    @cached_property
    def verdict(self) -> Verdict:
        return verdict(self.development.held_out, self.development.subgroups, {}, self.model)

    @property
    def equation(self) -> str | None:
        return equation_text(next(iter(self.development.predictors.values())))

    @cached_property
    def sections(self) -> dict[str, ReportSection]:
        return method_sections(self.development)

    def predictions(self) -> pd.DataFrame:
        scores = {name: score.values for name, score in self.development.scores.items()}
        part = np.where(self.development.is_held_out, "test", "train")
        return self.stays[["stay_id", "patient_id", "died"]].assign(part=part, **scores)

    def _figures(self) -> dict[str, Any]:
        done = self.development
        described = {
            name: {
                "version": self.models[name].version,
                "variables": predictor.variables,
                "headers": {v.name: v.origin.header for v in predictor.given.variables if v.origin},
                "equation": equation_text(predictor),
                "unservable": predictor.unservable,
                "training_auroc": done.training_aurocs[name],
                "trial_log_loss": done.trial_log_losses.get(name),
            }
            for name, predictor in done.predictors.items()
        }
        return vars(self.provenance) | {
            "warnings": self.warnings,
            "seed": done.training.settings.seed,
            "stays": len(done.everyone.died),
            "deaths": int(done.everyone.died.sum()),
            "candidates": done.training.inputs.names,
            "model": self.model.version,
            "models": described,
            "verdict": self.verdict,
            "splits": done.splits,
            "held_out": done.held_out,
            "subgroups": done.subgroups,
            "all_pairs": done.all_pairs,
            "methods": {name: section.figures for name, section in self.sections.items()},
        }

    def write(self, folder: Path, source: Path | None = None) -> None:
        """Deletes the files of an earlier run, so that an old score card never lies beside a new model."""
        check_folder(folder, source)
        contents = {
            "predictions.csv": as_csv(self.predictions()),
            **{name: content for part in self.sections.values() for name, content in part.files.items()},
        }
        each = {f"model-{name}.json": model for name, model in self.models.items() if len(self.models) > 1}
        for name, model in ({"model.json": self.model} | each).items():
            contents |= {path.name: content for path, content in model_files(model, Path(name)).items()}
        report, json_path = folder / "report.html", folder / "report.json"
        page = development_report(
            self.development, self.provenance, self.sections, self.verdict, self.method, self.model.version
        )
        figures = {"method": self.method, "files": sorted([*contents, report.name])} | self._figures()
        files = {folder / name: content for name, content in contents.items()}
        names = listed_in(json_path, "files")
        earlier = [path for path in folder.glob("*") if path.name in names] + earlier_figures(
            report, json_path
        )
        write_files(files | report_files(page, figures, report, json_path), earlier, source)


def check_folder(folder: Path, source: Path | None) -> None:
    check_creatable(folder / "report.html", source)
    json_path = folder / "report.json"
    if listed_in(json_path, "decision_thresholds") and not listed_in(json_path, "files"):
        raise UnusableInput(f"{folder} holds the report.html of another command: give --out another folder")


def run_development(options: DevelopOptions, method: str, settings: Settings) -> DevelopmentResult:
    stays = summarise_stays(options)
    table, offered = stays.table, stays.offered
    candidates = _chosen(offered, options)
    cuts = {
        c.name: points
        for name, points in settings.cuts.items()
        for c in _find_candidates(offered, name, "--cuts")
    }
    for name in cuts.keys() - {candidate.name for candidate in candidates}:
        raise UnusableInput(f"--cuts: {name} is not among the predictors")
    offered.notes.append(scope := _scope(table, options))
    options.hooks.tell(offered.notes)
    comparators = published_scores(table, ["sofa", *stays.scores] if "sofa" in table else stays.scores)
    done = develop(table, candidates, method, replace(settings, cuts=cuts, scope=scope), comparators)
    outcome = stays.layout.outcome if stays.layout else OUTCOME_WORDS[table["died_in"].iloc[0]]
    notes = [*offered.notes, *stays.source_notes]
    provenance = Provenance(
        table["source"].iloc[0],
        outcome,
        offered.left_out | done.left_out,
        offered.unmapped,
        notes,
        stays.rules,
        stays.flow,
    )
    return DevelopmentResult(method, done, provenance, _models(done, stays, options), table)
