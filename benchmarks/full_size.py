"""Peak memory of `score`, `stays` and `fit` on made-up folders as large as eICU-CRD 2.0 and MIMIC-IV 3.1.

    python -m benchmarks.full_size [--share 1] [--only eicu,mimic4] [--commands NAMES] [--keep FOLDER]

Each table has at least its published number of rows, times `--share`. The rows are those of the open demos
under new ids, and synthetic where the eICU demo lacks a table. They are in the worst order: each stay's rows
are spread over the whole file. The full size needs about 30 GB for the folders and 5 GB in TMPDIR.
"""

import argparse
import math
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from isal import igzip

from benchmarks.records import IDS, MARK, run
from scorer.sources.database.download import find_tables
from tests.support.paths import DATA

LIMIT_MB = 4000
SCORES = "saps2,oasis,aps3"

# The demo, and the published rows of each table that is read. The table of stays comes first.
DATABASES = {
    "eicu": (
        "eicu-demo",
        {
            "patient": 200_859,
            "vitalperiodic": 146_671_642,
            "nursecharting": 151_604_232,
            "lab": 39_132_531,
            "vitalaperiodic": 25_075_074,
            "respiratorycharting": 20_168_176,
            "intakeoutput": 12_030_289,
            "physicalexam": 9_212_316,
            "medication": 7_301_853,
            "infusiondrug": 4_803_719,
            "treatment": 3_688_745,
            "respiratorycare": 865_381,
            "apachepredvar": 171_177,
            "apacheapsvar": 171_177,
            "microlab": 16_996,
        },
    ),
    "mimic4": (
        "mimic-iv-demo",
        {
            "icustays": 94_458,
            "chartevents": 432_997_491,
            "labevents": 158_374_764,
            "prescriptions": 20_292_611,
            "inputevents": 10_953_713,
            "diagnoses_icd": 6_364_488,
            "outputevents": 5_359_395,
            "microbiologyevents": 3_988_224,
            "procedureevents": 808_706,
            "services": 593_071,
            "admissions": 546_028,
            "patients": 364_627,
        },
    ),
}
# For the synthetic tables: the share of rows, the mean and the standard deviation.
MONITOR = {
    "temperature": (0.1, 37, 0.7),
    "sao2": (0.9, 95, 1),
    "heartrate": (1, 85, 15),
    "respiration": (0.9, 20, 4),
    "systemicsystolic": (0.2, 120, 15),
    "systemicdiastolic": (0.2, 60, 8),
    "systemicmean": (0.2, 80, 10),
}
NURSING = {
    ("Heart Rate", "Heart Rate"): (0.12, 85, 15),
    ("Respiratory Rate", "Respiratory Rate"): (0.11, 20, 4),
    ("O2 Saturation", "O2 Saturation"): (0.1, 95, 1),
    ("Non-Invasive BP", "Non-Invasive BP Systolic"): (0.1, 120, 15),
    ("Non-Invasive BP", "Non-Invasive BP Diastolic"): (0.1, 60, 8),
    ("Non-Invasive BP", "Non-Invasive BP Mean"): (0.09, 80, 10),
    ("Temperature", "Temperature (C)"): (0.05, 37, 0.7),
    ("Glasgow coma score", "GCS Total"): (0.03, 12, 0.6),
    ("Pain Score/Goal", "Pain Score"): (0.3, 4, 1),
}


def synthetic(table: str, patients: pd.DataFrame, rows: int, rng: np.random.Generator) -> pd.DataFrame:
    """Rows at even steps through the demo's stays."""
    minutes = patients["unitdischargeoffset"].astype(int).clip(lower=1).to_numpy()
    ends, at = np.cumsum(minutes), np.linspace(0, minutes.sum(), rows, endpoint=False).astype(int)
    stay = np.searchsorted(ends, at, "right")
    ids, offset = patients["patientunitstayid"].to_numpy()[stay], at - (ends - minutes)[stay]
    if table == "vitalperiodic":
        values = {
            name: pd.array(
                np.where(rng.random(rows) < share, rng.normal(mean, sd, rows).round(), np.nan), "Int64"
            )
            for name, (share, mean, sd) in MONITOR.items()
        }
        return pd.DataFrame({"patientunitstayid": ids, "observationoffset": offset, **values})
    shares, means, sds = np.array(list(NURSING.values())).T
    item = rng.choice(len(NURSING), rows, p=shares)
    labels, names = np.array(list(NURSING), object).T
    return pd.DataFrame(
        {
            "patientunitstayid": ids,
            "nursingchartoffset": offset,
            "nursingchartcelltypevallabel": labels[item],
            "nursingchartcelltypevalname": names[item],
            "nursingchartvalue": rng.normal(means[item], sds[item]).round().astype(int),
        }
    )


def write_scattered(
    rows: pd.DataFrame, target: Path, passes: int, copies: int, rng: np.random.Generator
) -> None:
    """Write the rows `passes` times. Each time, a row is of another copy, whose number starts its ids."""
    rows = rows.iloc[rng.permutation(len(rows))]
    ids = [name for name in rows if name in IDS]
    rows = rows.assign(
        **{name: rows[name].where(rows[name] == "", f"{MARK}000" + rows[name]) for name in ids}
    )
    text = np.frombuffer(
        bytearray(rows.to_csv(header=False, index=False, lineterminator="\n").encode()), "u1"
    )
    marks, line_ends = np.flatnonzero(text == ord(MARK)), np.flatnonzero(text == ord("\n"))
    first_copy = rng.integers(copies, size=len(line_ends))[np.searchsorted(line_ends, marks)]
    numbers = np.arange(1000, 1000 + copies).astype("S4").view("u4")
    four_bytes = np.ndarray(len(text) - 3, "u4", text, strides=(1,))
    with target.open("wb") as out:
        out.write(igzip.compress(",".join(rows).encode() + b"\n"))
        for done in range(passes):
            four_bytes[marks] = numbers[(first_copy + done) % copies]
            out.write(igzip.compress(text, 1))


def make(name: str, data: Path, folder: Path, share: float) -> None:
    if (folder / "complete").exists():
        return
    demo, published = DATABASES[name]
    files, rng = find_tables(data / demo), np.random.default_rng(0)
    folder.mkdir(parents=True, exist_ok=True)

    def read(table: str) -> pd.DataFrame:
        return pd.read_csv(files[table], dtype=str, keep_default_na=False)

    stays = read(next(iter(published)))
    copies = math.ceil(next(iter(published.values())) * share / len(stays))
    for table, count in published.items():
        wanted = math.ceil(count * share)
        rows = read(table) if table in files else synthetic(table, stays, math.ceil(wanted / copies), rng)
        passes = math.ceil(wanted / len(rows))
        # MIMIC's hospital tables also cover patients who were never in an ICU.
        beyond_icu = name == "mimic4" and files[table].parent.name == "hosp"
        write_scattered(
            rows, folder / f"{table}.csv.gz", passes, max(passes, copies) if beyond_icu else copies, rng
        )
    (folder / "complete").touch()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--share", type=float, default=0.02, help="1 is the full size")
    parser.add_argument("--only", default="eicu,mimic4")
    parser.add_argument("--commands", default="score,stays,fit")
    parser.add_argument("--scores", default=SCORES)
    parser.add_argument("--keep", type=Path, help="build the folders here, or reuse them")
    options, over = parser.parse_args(), False
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(1) as builder:
        table = ["--out", Path(scratch, "out.parquet"), "--scores", options.scores]
        arguments = {"score": table, "stays": table, "fit": ["--out", Path(scratch, "model.json")]}
        for name in options.only.split(","):
            folder = (options.keep or Path(scratch)) / f"{name}-{options.share:g}"
            # In another process, as a child's peak memory starts at its parent's.
            builder.submit(make, name, options.data, folder, options.share).result()
            for command in filter(None, options.commands.split(",")):
                seconds, megabytes = run(
                    [sys.executable, "-m", "scorer", command, folder, *arguments[command]], 1
                )
                print(f"{folder.name:12} {command:6} {seconds:7.1f} s {megabytes:6.0f} MB", flush=True)
                over |= megabytes > LIMIT_MB
    sys.exit(f"over {LIMIT_MB} MB" if over else 0)


if __name__ == "__main__":
    main()
