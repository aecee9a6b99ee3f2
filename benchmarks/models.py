"""The three kinds of model: accuracy on Challenge 2012 set b when fitted on set a, and speed.

python -m benchmarks.models [accuracy] [fitting] [prediction] [starters] [--data FOLDER]
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from coefficients import MSofa
from coefficients.fitting.fit import KINDS, fit_model
from coefficients.fitting.msofa import NORMAL
from coefficients.model.file import STARTERS, load_model
from coefficients.model.model import Model
from coefficients.model.split import TEST
from coefficients.statistics.discrimination import concordance
from scorer.sources import read_source
from scorer.studies.training import labelled_rows
from tests.support.accuracy import HOURS, STARTER_SOURCES, accuracy
from tests.support.paths import DATA
from windows.catalogue import RAW_VARIABLES
from windows.plan import Plan


def seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The least CPU time of some runs."""
    times = []
    for _ in range(repeats):
        started = time.process_time()
        work()
        times.append(time.process_time() - started)
    return min(times)


def fitted_on_set_a(data: Path) -> tuple[dict[str, Model], pd.DataFrame]:
    a, b = (read_source(data / "challenge-2012" / f"set-{name}.zip") for name in "ab")
    models = {}
    for name, kind in KINDS.items():
        started = time.process_time()
        models[name] = fit_model(labelled_rows([a], Plan(features=kind.inputs), every=kind.every), name)
        print(f"fitted {name} on set a in {time.process_time() - started:.1f} CPU s")
    return models, labelled_rows([b], Plan(features=models["full"].inputs))


def print_accuracy(models: dict[str, Model], table: pd.DataFrame) -> None:
    print("\n| on set b | AUROC at hour 6 | 12 | 24 | 48 | least gain over SOFA | calibration slope | O/E |")
    at = [table.loc[table["hour"] == hour, ["died", "sofa"]] for hour in HOURS]
    print(
        "| SOFA |", *(f"{concordance(rows['died'].to_numpy(), rows['sofa'].to_numpy()):.4f} |" for rows in at)
    )
    for name, model in models.items():
        aurocs, gains, slope, ratio = accuracy(model, table)
        gain = min(gains.values(), key=lambda gain: gain.low)
        print(
            f"| {name} |",
            *(f"{auroc:.4f} |" for auroc in aurocs.values()),
            *(f"{one.value:.3f} ({one.low:.3f}–{one.high:.3f}) |" for one in (gain, slope)),
            f"{ratio:.3f} |",
        )


def print_prediction_speed(models: dict[str, Model], table: pd.DataFrame) -> None:
    print("\n| prediction with drivers, CPU | µs a row in bulk | µs for one row alone |")
    for name, model in models.items():
        many = {column: table[column].to_numpy()[:50_000] for column in ("hour", *model.inputs)}
        one = {column: values[:1] for column, values in many.items()}
        bulk, alone = (seconds(lambda rows=rows, model=model: model.predict(rows)) for rows in (many, one))
        print(f"| {name} | {bulk / 50_000 * 1e6:.2f} | {alone * 1e6:.0f} |")
    inputs = table[list(RAW_VARIABLES)].fillna(NORMAL).to_numpy()[:50_000]
    peer = LogisticRegression(solver="newton-cholesky").fit(inputs, table["died"][:50_000])
    bulk, alone = (seconds(lambda rows=rows: peer.predict_proba(rows)) for rows in (inputs, inputs[:1]))
    print(f"| one bare scikit-learn regression | {bulk / 50_000 * 1e6:.2f} | {alone * 1e6:.0f} |")


def print_fitting_speed(data: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        command = [
            sys.executable,
            "-m",
            "scorer",
            "fit",
            data / "challenge-2012",
            "--out",
            f"{folder}/m.json",
        ]
        started = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        print(f"\n`msofa fit` on 8,000 stays, from the raw files: {time.perf_counter() - started:.1f} s")

    table = labelled_rows([read_source(data / "challenge-2012")], Plan())
    inputs, died = table[["hour", *RAW_VARIABLES]], table["died"].to_numpy()

    unsmoothed = MSofa(smoothing=0, tail=0).fit(inputs, died)
    spreads = np.array([term.spread for term in unsmoothed.predictor_.terms])[:9]  # the source has no drugs

    def loop(**settings: object) -> np.ndarray:
        """The same penalty on the same scale, which it is spared from working out."""
        values = inputs.fillna(NORMAL).to_numpy()
        scaled = (values[:, 1:10] - values[:, 1:10].mean(axis=0)) / spreads
        fits = [
            LogisticRegression(**settings).fit(scaled[rows], died[rows])
            for rows in (np.flatnonzero(values[:, 0] == hour) for hour in unsmoothed.hours_)
        ]
        return np.array([fit.coef_[0] for fit in fits])

    def pipelines() -> None:
        for _, rows in table[["hour", "died", *RAW_VARIABLES]].groupby("hour"):
            pipeline = make_pipeline(StandardScaler(), LogisticRegression())
            pipeline.fit(rows[list(RAW_VARIABLES)].fillna(NORMAL), rows["died"])

    smoothed = seconds(lambda: MSofa().fit(inputs, died))
    ours = seconds(lambda: unsmoothed.fit(inputs, died))
    print(f"49 regressions: MSofa {ours:.3f} CPU s unsmoothed, {smoothed:.3f} smoothed")
    for name, peer in (
        ("a scikit-learn pipeline for each hour", pipelines),
        ("a loop on ready arrays, with its quickest solver", lambda: loop(solver="newton-cholesky")),
    ):
        theirs = seconds(peer)
        print(f"  {name}: {theirs:.3f} CPU s, {theirs / ours:.1f} times as long")
    apart = loop(solver="newton-cholesky", tol=1e-10) - unsmoothed.coef_[:, :9] * spreads
    print(f"  the largest difference in a standardised coefficient: {np.abs(apart).max():.1e}")


def print_starters(data: Path) -> None:
    print("\n| starter | held-out tenth of | stays | deaths | AUROC at hour 24 | SOFA's | O/E |")
    plan = Plan(features=KINDS["plus"].inputs)
    table = labelled_rows(
        (read_source(data / name) for name in STARTER_SOURCES), plan, outcome="hospital", every=24
    )
    table = table[table["hour"] == 24]
    for name in STARTERS:
        model = load_model(name)
        assert model.split
        for source, rows in table[model.split.parts(table) == TEST].groupby("source", observed=True):
            died, risk = rows["died"].to_numpy(), model.predict(rows).risk
            figures = ["too few deaths"]
            if died.sum() >= 10:
                aurocs = (concordance(died, score) for score in (risk, rows["sofa"].to_numpy()))
                figures = [*(f"{auroc:.3f}" for auroc in aurocs), f"{died.sum() / risk.sum():.2f}"]
            print("|", " | ".join([name, str(source), str(len(rows)), str(died.sum()), *figures]), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["accuracy", "prediction", "fitting", "starters"])
    parser.add_argument("--data", type=Path, default=DATA)
    options = parser.parse_args()
    with threadpool_limits(1):
        if {"accuracy", "prediction"} & set(options.parts):
            fitted = fitted_on_set_a(options.data)
        if "accuracy" in options.parts:
            print_accuracy(*fitted)
        if "prediction" in options.parts:
            print_prediction_speed(*fitted)
        if "fitting" in options.parts:
            print_fitting_speed(options.data)
        if "starters" in options.parts:
            print_starters(options.data)


if __name__ == "__main__":
    main()
