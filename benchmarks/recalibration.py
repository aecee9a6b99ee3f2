"""Observed over expected deaths by hour on open data: as fitted, after one line, and after a line an hour.

    python -m benchmarks.recalibration [--data DIR]

Each model is mSOFA, fitted on another hospital's patients. No line has seen the patients that judge it.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from coefficients.fitting.fit import fit_model
from coefficients.model.model import FIRST_DAY, Model, Recalibration
from coefficients.model.split import assign_folds
from coefficients.statistics.assessment import ScoreValues
from coefficients.statistics.logistic import fit_logistic
from coefficients.statistics.recalibration import FOLDS, recalibrate
from coefficients.statistics.study import MODEL, Study, risk_of
from scorer.io.options import ReadOptions
from scorer.sources import read_source
from scorer.studies.training import labelled_rows
from tests.support.paths import DATA
from windows.plan import Plan

HOURS = [6, 24, 48]
AMPLE_DEATHS = 30


def one_line(model: Model, table: pd.DataFrame) -> Model:
    log_odds = model.log_odds({name: table[name].to_numpy() for name in ("hour", *model.inputs)})
    fit = fit_logistic(log_odds[None], table["died"].to_numpy())
    return model.changed(recalibration=Recalibration(intercept=fit.intercept, slope=fit.coefficients[0]))


def a_line_an_hour(model: Model, table: pd.DataFrame) -> Model:
    study = Study(table, {MODEL: ScoreValues(risk_of(model, table), True)}, model)
    return recalibrate(model, study, FIRST_DAY, "all").model


WAYS: dict[str, Callable[[Model, pd.DataFrame], Model]] = {
    "as fitted": lambda model, table: model,
    "one line": one_line,
    "a line an hour": a_line_an_hour,
}


def folds(table: pd.DataFrame) -> list[tuple[pd.DataFrame, pd.DataFrame]]:
    fold = assign_folds(table, FOLDS)
    return [(table[fold != number], table[fold == number]) for number in range(FOLDS)]


def show(title: str, model: Model, splits: list[tuple[pd.DataFrame, pd.DataFrame]]) -> None:
    print(title)
    for name, way in WAYS.items():
        judged = pd.concat(test.assign(risk=risk_of(way(model, train), test)) for train, test in splits)
        hours = judged.groupby("hour")[["died", "risk"]].sum()
        ratio = (hours["died"] / hours["risk"])[hours["died"] >= AMPLE_DEATHS]
        shown = "  ".join(f"{hour} h {ratio[hour]:.2f}" for hour in HOURS if hour in ratio.index)
        brier = np.mean((judged["risk"] - judged["died"]) ** 2)
        early, later = ratio.loc[:5], ratio.loc[6:]
        ranges = f"from hour 6 {later.min():.2f} to {later.max():.2f}; before it up to {early.max():.2f}"
        print(f"  {name:15} {shown}; {ranges}; Brier {brier:.4f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA)
    data = parser.parse_args().data

    def rows(*names: str) -> pd.DataFrame:
        sources = (read_source(data / name, ReadOptions()) for name in names)
        return labelled_rows(sources, Plan(), outcome="hospital")

    set_a, set_b = (rows(f"challenge-2012/set-{name}.zip") for name in "ab")
    eicu, mimic = rows("eicu-demo"), rows("mimic-iii-demo", "mimic-iv-demo")
    of_eicu = fit_model(eicu)
    show("Challenge 2012, from set a to set b; model from eICU", of_eicu, [(set_a, set_b)])
    show("eICU demo, cross-validated; model from Challenge 2012 set a", fit_model(set_a), folds(eicu))
    show("MIMIC-III and MIMIC-IV demos, cross-validated; model from eICU", of_eicu, folds(mimic))


if __name__ == "__main__":
    main()
