"""Every method of `msofa develop` on the COVID workbook and on Challenge 2012, with figures and times.

    python -m benchmarks.develop [--data DIR] [--only covid,challenge,ards] [--keep DIR]

Each run is the whole command, from the raw files to the report. The COVID runs repeat on five splits.
"""

import argparse
import json
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from tests.support.paths import DATA

METHODS = ("lasso", "points", "tree", "ga-net", "compare")
STUDIES = {
    "covid": (METHODS, "covid-tongji/time_series_375_prerpocess_en.xlsx", "--outcome outcome"),
    "challenge": (METHODS, "challenge-2012", "--outcome hospital --splits 1"),
    "ards": (
        ("lasso",),
        "challenge-2012",
        "--outcome hospital --where ventilated=1 --where pf_ratio<=300 --scores saps2,oasis --splits 1",
    ),
}


def cpu_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def describe(figures: dict[str, Any]) -> None:
    for name, score in figures["held_out"]["scores"].items():
        line = "  {name:18} AUROC {value:.3f} ({low:.3f} to {high:.3f})".format(name=name, **score["auroc"])
        if calibration := score["calibration"]:
            slope = calibration["line"].get("slope", {}).get("value", float("nan"))
            line += f"  slope {slope:.2f}  Brier {calibration['brier']['value']:.3f}"
        if model := figures["models"].get(name):
            line += f"  {len(model['variables'])} variables, training AUROC {model['training_auroc']:.3f}"
        print(line, flush=True)
    for name, splits in figures["splits"].items():
        line = f"  {name:18} over {len(splits)} splits:"
        for figure in ("auroc", "slope"):
            if values := [split[figure] for split in splits if split[figure] is not None]:
                line += f"  {figure} {statistics.median(values):.3f} ({min(values):.3f} to {max(values):.3f})"
        print(line, flush=True)
    if optimism := figures["methods"].get("points", {}).get("optimism"):
        print(
            f"  corrected AUROC {optimism['corrected_auroc']['value']:.3f}, "
            f"out of bag {optimism['out_of_bag_auroc']:.3f}"
        )


def run(study: str, method: str, data: Path, out: Path) -> None:
    _, path, options = STUDIES[study]
    command = ["develop", str(data / path), "--method", method, "--out", str(out), *options.split()]
    started, used = time.perf_counter(), cpu_seconds()
    done = subprocess.run([sys.executable, "-m", "scorer", *command], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    figures = json.loads((out / "report.json").read_bytes())
    print(
        f"{study} {method}: {time.perf_counter() - started:.1f} s, {cpu_seconds() - used:.1f} CPU s; "
        f"{figures['stays']:,} stays, {figures['deaths']:,} deaths, {len(figures['candidates'])} candidates"
    )
    describe(figures)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--only", default=",".join(STUDIES))
    parser.add_argument("--keep", type=Path, help="an existing folder in which to keep the reports")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for study in options.only.split(","):
            for method in STUDIES[study][0]:
                run(study, method, options.data, (options.keep or Path(scratch)) / f"{study}-{method}")


if __name__ == "__main__":
    main()
