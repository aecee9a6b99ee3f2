"""The three kinds of model: accuracy on Challenge 2012 set b when fitted on set a, and speed.

python -m benchmarks.models [accuracy] [fitting] [prediction] [starters] [--data FOLDER]

`accuracy starters` gives every figure of docs/models.md and docs/model-card.md.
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
from sklearn.metrics import average_precision_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from coefficients import MSofa
from coefficients.fitting.fit import KINDS, fit_model
from coefficients.fitting.msofa import NORMAL
from coefficients.model.file import STARTERS, load_model
from coefficients.model.model import Model
from coefficients.model.monotone import safer_when_worse
from coefficients.model.split import assign_folds
from coefficients.statistics.discrimination import concordance
from coefficients.statistics.sample import Z95
from scorer.sources import read_source
from scorer.studies.training import labelled_rows
from tests.support.accuracy import HOURS, STARTER_SOURCES, accuracy
from tests.support.paths import DATA
from tests.support.steady_patients import FAILED_ORGANS, log_odds_of
from windows.catalogue import CATALOGUE, RAW_VARIABLES
from windows.plan import Plan

FOLDS = 3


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
    inputs = dict.fromkeys(column for model in models.values() for column in model.inputs)
    return models, labelled_rows([b], Plan(features=tuple(inputs)))


def print_accuracy(models: dict[str, Model], table: pd.DataFrame) -> None:
    print(
        "\n| on set b | AUROC at hour 6 | 12 | 24 | 48 | least gain over SOFA | calibration slope | O/E |",
        end=" ",
    )
    print("AUPRC at hour 48 | a worse value can lower the risk |")
    at = [table.loc[table["hour"] == hour, ["died", "sofa"]] for hour in HOURS]
    print(
        "| SOFA |", *(f"{concordance(rows['died'].to_numpy(), rows['sofa'].to_numpy()):.4f} |" for rows in at)
    )
    last = table[table["hour"] == HOURS[-1]]
    for name, model in models.items():
        aurocs, gains, slope, ratio = accuracy(model, table)
        gain = min(gains.values(), key=lambda gain: gain.low)
        print(
            f"| {name} |",
            *(f"{auroc:.4f} |" for auroc in aurocs.values()),
            *(f"{one.value:.3f} ({one.low:.3f}–{one.high:.3f}) |" for one in (gain, slope)),
            f"{ratio:.3f} |",
            f"{average_precision_score(last['died'], model.predict(last).risk):.3f} |",
            f"{' '.join(safer_when_worse(model)) or 'never'} |",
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

    unsmoothed = MSofa(smoothing=0, tail=0, monotone_doses=False).fit(inputs, died)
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
    plan = Plan(features=(*KINDS["plus"].inputs, "icu_type"))
    sources = (read_source(data / name) for name in STARTER_SOURCES)
    table = labelled_rows(sources, plan, outcome="hospital", every=KINDS["plus"].every)
    fold = assign_folds(table, FOLDS)
    for name in STARTERS:
        model = load_model(name)
        print(f"\n{model.version}, supported until hour {model.supported_until}")
        for source in model.data:
            print(f"  {source.name}: {source.stays:,} stays, {source.deaths:,} deaths")
        print_steady_patients(model)
        risk = np.zeros(len(table))
        for judged in (fold == number for number in range(FOLDS)):
            risk[judged] = fit_model(table[~judged], name).predict(table[judged]).risk
        print_groups(table.assign(risk=risk))


def print_steady_patients(model: Model) -> None:
    patients = {"normal": {}, "dobutamine 10": {"dobutamine": 10}, "epinephrine 1": {"epinephrine": 1}}
    log_odds = log_odds_of(model, patients | FAILED_ORGANS, hours=216)
    print("| steady patient | risk at hour 38 | least odds ratio to normal | odds' range in hours 1 to 24 |")
    for name, own in log_odds.items():
        ratio, drift = np.exp((own - log_odds["normal"])[1:].min()), np.exp(np.ptp(own[1:25]))
        print(f"| {name} | {1 / (1 + np.exp(-own[38])):.1%} | {ratio:.2f} | {drift:.2f} |")


def print_groups(table: pd.DataFrame) -> None:
    print("| cross-validated by patient | stays | deaths | AUROC | SOFA's | O/E |")
    groups = dict(list(table[table["hour"].isin((6, 24, 48, 72))].groupby(["source", "hour"], observed=True)))
    day_one = table[(table["hour"] == 24) & table["source"].str.startswith("Challenge")]
    for by in (
        pd.cut(day_one["age"], [0, 50, 65, 80, 121], right=False),
        *(day_one[name].map(CATALOGUE[name].word_of) for name in ("sex", "icu_type")),
    ):
        groups |= {("Challenge", 24, str(group)): rows for group, rows in day_one.groupby(by, observed=True)}
    for group, rows in groups.items():
        died = rows["died"].to_numpy()
        ratio, margin = died.sum() / rows["risk"].sum(), np.exp(Z95 / np.sqrt(died.sum()))
        aurocs = (f"{concordance(died, rows[score].to_numpy()):.3f} |" for score in ("risk", "sofa"))
        print(f"| {', '.join(map(str, group))} | {len(rows)} | {died.sum()} |", *aurocs, end=" ")
        print(f"{ratio:.2f} ({ratio / margin:.2f}–{ratio * margin:.2f}) |")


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
