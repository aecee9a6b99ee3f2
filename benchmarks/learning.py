"""The live refit on real data: it starts from a spoiled model, and Challenge 2012 set a is replayed.

python -m benchmarks.learning [replay] [orders] [--orders N]

`replay` runs the whole pipeline. `orders` runs the same rounds without a broker, on the stays in many
random orders, since what one run ends with owes something to which stays came first.
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.models import DATA
from coefficients.fitting.fit import fit_model
from coefficients.model.file import load_model
from coefficients.model.model import Model, Outcome, Recalibration
from coefficients.model.windowed import Windowed
from coefficients.refit.promotion import Contest, play_round
from coefficients.refit.stays import FollowedStay, is_kept
from coefficients.statistics.discrimination import concordance
from scorer.sources import read_source
from scorer.studies.training import labelled_rows
from tests.support.model_files import save_model
from windows.plan import Plan


def spoiled(model: Model) -> Model:
    """It overstates the risk, ignores urine and bilirubin, and triples the weight of MAP."""
    assert isinstance(model.predictor, Windowed)
    factors = [{"urine": 0, "bilirubin": 0, "map": 3}.get(name, 1) for name in model.inputs]
    windows = [
        window.model_copy(update={"coefficients": np.multiply(window.coefficients, factors).tolist()})
        for window in model.predictor.windows
    ]
    return model.changed(
        predictor=Windowed(terms=model.predictor.terms, windows=windows),
        recalibration=Recalibration(intercept=0, slope=0.6),
    )


def ended_stays(table: pd.DataFrame, inputs: Sequence[str]) -> list[FollowedStay]:
    """Labelled rows as the learner would hold them."""
    stays: dict[str, FollowedStay] = {}
    labels = table[["stay_id", "patient_id", "hour", "died_in", "died"]].astype({"hour": int})
    for (name, patient, hour, outcome, died), values in zip(
        labels.itertuples(index=False), table[sorted(inputs)].to_numpy("<f4"), strict=True
    ):
        if name not in stays:
            stays[name] = FollowedStay(name, patient, len(stays), discharged=True, died={outcome: died})
        if is_kept(name, hour):
            stays[name].inputs[hour] = values.tobytes()
    return [stay for stay in stays.values() if stay.inputs]


def learn(model: Model, stays: Sequence[FollowedStay], outcome: Outcome, at_once: int = 100) -> list[Model]:
    """Each model that served, as the stays settle some at a time."""
    stays, served, contest = [replace(stay) for stay in stays], [model], Contest()
    for settled in range(at_once, len(stays) + at_once, at_once):
        unfinished = True
        while unfinished:
            contest, judged, _, winner, unfinished = play_round(
                served[-1], model, stays[:settled], outcome, contest
            )
            served += [winner] if winner else []
            for stay in judged:
                stay.judged = True
    return served


def shuffled_outcomes(stays: Sequence[FollowedStay], seed: int) -> list[FollowedStay]:
    order = np.random.default_rng(seed).permutation(len(stays))
    return [replace(stay, died=stays[other].died) for stay, other in zip(stays, order, strict=True)]


def judge(model: Model, table: pd.DataFrame) -> tuple[float, float, float]:
    """The AUROC at hours 24 and 48, and observed over expected deaths in all hours."""
    risk, died, hour = model.predict(table).risk, table["died"].to_numpy(), table["hour"].to_numpy()
    at_24, at_48 = (concordance(died[hour == end], risk[hour == end]) for end in (24, 48))
    return at_24, at_48, died.sum() / risk.sum()


def replayed(model: Model, source: Path) -> Model:
    with tempfile.TemporaryDirectory() as folder:
        save_model(model, start := Path(folder, "start.json"))
        options = ["--speed", "max", "--port", "0", "--ward-port", "0", "--model", start]
        end = Path(folder, "end.json")
        subprocess.run(
            [sys.executable, "-m", "scorer", "replay", source, *options, "--model-out", end], check=True
        )
        return load_model(end)


def print_orders(offline: Model, a: pd.DataFrame, b: pd.DataFrame, count: int) -> None:
    stays, target = ended_stays(a, offline.inputs), np.array(judge(offline, b))
    orders = [
        [stays[at] for at in np.random.default_rng(seed).permutation(len(stays))] for seed in range(count)
    ]
    ends = np.array([judge(learn(spoiled(offline), order, "hospital", 200)[-1], b) for order in orders])
    close, calibrated = (ends[:, :2] > target[:2] - 0.01).all(axis=1), abs(ends[:, 2] - 1) <= 0.1
    print(f"\nof {count} random orders, {close.sum()} end within 0.01 AUROC of the offline fit at both hours")
    print(f"and {calibrated.sum()} with O/E within 0.9–1.1 ({ends[:, 2].min():.2f}–{ends[:, 2].max():.2f})")
    for name, feeds in (
        ("true", orders),
        ("shuffled", [shuffled_outcomes(order, seed) for seed, order in enumerate(orders)]),
    ):
        replaced = sum(len(learn(offline, feed, "hospital", 200)) > 1 for feed in feeds)
        print(f"with {name} outcomes, the offline fit was replaced in {replaced}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["replay", "orders"])
    parser.add_argument("--orders", type=int, default=12)
    options = parser.parse_args()
    sets = [DATA / "challenge-2012" / f"set-{name}.zip" for name in "ab"]
    a, b = (labelled_rows([read_source(path)], Plan()) for path in sets)
    models = {"offline fit on set a": (offline := fit_model(a)), "spoiled": spoiled(offline)}
    if "replay" in options.parts:
        models["after the replay"] = replayed(models["spoiled"], sets[0])
    print("| on set b | AUROC at hour 24 | at hour 48 | observed/expected |")
    for name, model in models.items():
        print(f"| {name} |", *(f"{figure:.3f} |" for figure in judge(model, b)))
    if "orders" in options.parts:
        with threadpool_limits(1):
            print_orders(offline, a, b, options.orders)


if __name__ == "__main__":
    main()
