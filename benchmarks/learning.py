"""The live refit on real data: it starts from a spoiled model, and Challenge 2012 set a is replayed.

python -m benchmarks.learning [replay] [orders] [--orders N]

`replay` runs the whole pipeline. `orders` runs the same rounds without a broker, on the stays in many
random orders, since what one run ends with owes something to which stays came first.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from coefficients.fitting.fit import fit_model
from coefficients.model.file import load_model
from coefficients.model.model import Model
from scorer.sources import read_source
from scorer.studies.training import labelled_rows
from tests.support.learning import ended_stays, judge, learn, shuffled_outcomes, spoiled
from tests.support.model_files import save_model
from tests.support.paths import DATA
from windows.plan import Plan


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
