"""The steps of `msofa develop`."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import pandas as pd

from coefficients.develop.development import Development, develop
from coefficients.develop.report import Provenance, by_reason, development_report, warnings_of
from coefficients.develop.screening import GIVES_AWAY
from coefficients.develop.training import Settings
from coefficients.fitting.labelled import summarise
from coefficients.model.candidates import Candidate
from coefficients.model.file import model_files
from coefficients.model.model import Model
from coefficients.model.split import TEST, TRAIN, Split
from coefficients.reports.wording import OUTCOME_WORDS, interval, label, listed, patients
from coefficients.statistics.assessment import Performance
from coefficients.statistics.study import published_scores
from scorer.cli.console import progress_bars, say
from scorer.errors import UnusableInput
from scorer.io.output import check_writable, write_together
from scorer.io.tables.header import name_key
from scorer.studies.candidates import Offered
from scorer.studies.recipe import Recipe
from scorer.studies.summarising import Summarised, summarise_stays
from scorer.studies.writing import CURVE_AXES, as_csv, as_json, tell

_SECONDS_BETWEEN_LINES = 10


@contextmanager
def _progress() -> Iterator[Callable[[str, int, int], None]]:
    """Bars on a terminal; in a log, a line for each step and now and then within one."""
    said: dict[str, float] = {}

    def write(step: str, done: int, total: int) -> None:
        if done < total and time.monotonic() - said.get(step, -np.inf) > _SECONDS_BETWEEN_LINES:
            said[step] = time.monotonic()
            say(f"{step}: {done:,} of {total:,}" if done else f"{step}...")

    with progress_bars() as bars:
        yield bars if sys.stderr.isatty() else write


def _called(offered: Offered, name: str, option: str) -> list[Candidate]:
    """By a candidate's own name, or by the header, column or variable that it comes from."""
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


def _chosen(offered: Offered, recipe: Recipe) -> Sequence[Candidate]:
    named = {c.name: c for name in recipe.predictors for c in _called(offered, name, "--predictors")}
    excluded = {c.name for name in recipe.exclude for c in _called(offered, name, "--exclude")}
    return [c for c in named.values() or offered.candidates if c.name not in excluded]


def _scope(table: pd.DataFrame, recipe: Recipe) -> str:
    conditions = ["Sepsis-3"] * (recipe.cohort == "sepsis3") + [*map(str, recipe.where)]
    only = f", and is only for stays with {' and '.join(conditions)}" if conditions else ""
    return f"The model predicts {OUTCOME_WORDS[table['died_in'].iloc[0]]}{only}."


def _models(done: Development, stays: Summarised, recipe: Recipe) -> dict[str, Model]:
    table = stays.table
    about = {"layout": stays.layout, "population": list(stays.population)}
    data, split = (
        summarise(table, ~done.is_held_out),
        Split.of(table, np.where(done.is_held_out, TEST, TRAIN)),
    )
    return {
        name: Model(
            kind=name,
            outcome=table["died_in"].iloc[0],
            rules=recipe.rules,
            cohort=recipe.cohort,
            data=data,
            supported_until=recipe.hour,
            predictor=predictor.model_copy(update=about),
            split=split,
        )
        for name, predictor in done.predictors.items()
    }


def _figures(done: Development, provenance: Provenance, models: dict[str, Model]) -> dict[str, Any]:
    described = {
        name: {
            "version": models[name].version,
            "variables": predictor.variables,
            "headers": {v.name: v.origin.header for v in predictor.given.variables if v.origin},
            "unservable": predictor.unservable,
            "training_auroc": done.training_aurocs[name],
            "trial_log_loss": done.trial_log_losses.get(name),
        }
        for name, predictor in done.predictors.items()
    }
    return vars(provenance) | {
        "left_out": provenance.left_out | done.left_out,
        "warnings": warnings_of(done, provenance),
        "seed": done.training.settings.seed,
        "stays": len(done.everyone.died),
        "deaths": int(done.everyone.died.sum()),
        "candidates": done.training.inputs.names,
        "model": next(iter(models.values())).version,
        "models": described,
        "held_out": done.held_out,
        "all_pairs": done.all_pairs,
        "methods": {name: account.figures for name, account in done.accounts.items()},
        **CURVE_AXES,
    }


def _predictions(done: Development, table: pd.DataFrame) -> pd.DataFrame:
    scores = {name: score.values for name, score in done.scores.items()}
    return table[["stay_id", "patient_id", "died"]].assign(
        part=np.where(done.is_held_out, "test", "train"), **scores
    )


def _sum_up(done: Development, provenance: Provenance) -> None:
    left_out = by_reason(provenance.left_out | done.left_out).items()
    tell("note", (f"left out ({why}): {listed(names)}" for why, names in left_out if GIVES_AWAY not in why))
    tell("warning", warnings_of(done, provenance))
    print(f"Held-out AUROC, on {patients(done.held_out.tally)}:")
    for name, score in done.held_out.scores.items():
        print(f"  {label(name):20}{interval(score.auroc if isinstance(score, Performance) else score)}")


def _replace_run(out: Path, contents: dict[str, bytes], source: Path) -> None:
    """The files of an earlier run go, or its score card would lie beside another model."""
    try:
        earlier = set(orjson.loads((out / "report.json").read_bytes())["files"])
    except (OSError, ValueError, LookupError, TypeError):
        earlier = set()
    out.mkdir(exist_ok=True)
    outdated = [path for path in out.iterdir() if path.name in earlier - contents.keys()]
    for path in (*(out / name for name in contents), *outdated):
        check_writable(path, source)
    write_together({out / name: content for name, content in contents.items()})
    for path in outdated:
        path.unlink()


def run_development(recipe: Recipe, method: str, settings: Settings, out: Path) -> None:
    if out.exists() and not out.is_dir():
        raise UnusableInput(f"cannot write into {out}: it is not a folder")
    check_writable(out / "report.html" if out.is_dir() else out, recipe.path)
    stays = summarise_stays(recipe)
    table, offered = stays.table, stays.offered
    candidates = _chosen(offered, recipe)
    cuts = {
        c.name: points for name, points in settings.cuts.items() for c in _called(offered, name, "--cuts")
    }
    for name in cuts.keys() - {candidate.name for candidate in candidates}:
        raise UnusableInput(f"--cuts: {name} is not among the predictors")
    offered.notes.append(scope := _scope(table, recipe))
    tell("note", offered.notes)
    comparators = published_scores(table, [*["sofa"] * ("sofa" in table), *stays.scores])
    with _progress() as progress:
        done = develop(
            table,
            candidates,
            method,
            replace(settings, cuts=cuts, scope=scope, progress=progress),
            comparators,
        )

    outcome = stays.layout.outcome if stays.layout else OUTCOME_WORDS[table["died_in"].iloc[0]]
    provenance = Provenance(
        table["source"].iloc[0],
        outcome,
        offered.left_out,
        offered.unmapped,
        [*offered.notes, *stays.source_notes],
    )
    models = _models(done, stays, recipe)
    result = next(iter(models.values()))
    contents = {
        "report.html": development_report(done, provenance, method, result.version),
        "predictions.csv": as_csv(_predictions(done, table)),
        **{name: content for account in done.accounts.values() for name, content in account.files.items()},
    }
    rivals = {f"model-{name}.json": model for name, model in models.items() if len(models) > 1}
    for name, model in ({"model.json": result} | rivals).items():
        contents |= {path.name: content for path, content in model_files(model, Path(name)).items()}
    contents["report.json"] = as_json(
        {"method": method, "files": sorted(contents)} | _figures(done, provenance, models)
    )
    _replace_run(out, contents, recipe.path)
    _sum_up(done, provenance)
    say(f"Wrote {out / 'report.html'}, and {result.version} as model.json.")
