"""`msofa score` to Parquet on each database, as a whole process, beside merely unpacking its files.

    python -m benchmarks.records [--data FOLDER] [--copies N] [--only NAMES] [--mimic4 FOLDER] [--keep FOLDER]

The large downloads are the open demos, repeated under new ids. `--mimic4` times a folder as it is instead.
For databases of their full size, see `benchmarks.full_size`.
"""

import argparse
import csv
import gzip
import io
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

from isal import igzip

from scorer.sources.database.download import find_tables
from tests.support.paths import DATA

IDS = {"subject_id", "hadm_id", "stay_id", "icustay_id", "specimen_id"}
IDS |= {"patientunitstayid", "patienthealthsystemstayid", "uniquepid"}
MARK = "\x01"

# The demo, how many of `--copies` make one copy of it, and the tables that the peer unpacks (none: all).
DATABASES = {
    "mimic4": ("mimic-iv-demo", 1, ("chartevents", "labevents", "inputevents", "outputevents")),
    "mimic3": (
        "mimic-iii-demo",
        3,
        ("chartevents", "labevents", "inputevents_cv", "inputevents_mv", "outputevents"),
    ),
    "eicu": ("eicu-demo", 6, ()),
}


def repeat_table(file: Path, target: Path, copies: int) -> None:
    """Each copy's ids get its number in front."""
    with gzip.open(file, "rt", newline="", encoding="utf-8") as text:
        rows = csv.reader(text)
        header, template = next(rows), io.StringIO()
        ids = [at for at, name in enumerate(header) if name.lower() in IDS]
        writer = csv.writer(template, lineterminator="\n")
        for row in rows:
            for at in ids:
                row[at] = row[at] and MARK + row[at]
            writer.writerow(row)
    body = template.getvalue().encode()

    def packed(copy: int) -> bytes:
        rows = body.replace(MARK.encode(), b"%d" % (copy + 1))
        # As PhysioNet's files are packed, unless that would take minutes.
        return gzip.compress(rows, 6) if copies <= 30 else igzip.compress(rows, 2)  # type: ignore[no-untyped-call]

    target.parent.mkdir(parents=True, exist_ok=True)
    with target.open("wb") as out, ThreadPoolExecutor(2) as pool:
        out.write(gzip.compress(",".join(header).encode() + b"\n"))
        out.writelines(pool.map(packed, range(copies if ids else 1)))


def repeated(demo: Path, folder: Path, copies: int) -> Path:
    if not (folder / "complete").exists():
        for file in demo.rglob("*.csv.gz"):
            repeat_table(file, folder / file.relative_to(demo), copies)
        (folder / "complete").touch()
    return folder


def run(command: list[str | Path], repeats: int) -> tuple[float, float]:
    """The seconds of the quickest run, and the most megabytes of any."""
    times, peaks = [], []
    for _ in range(repeats):
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"failed: {' '.join(map(str, command))}")
        times.append(time.perf_counter() - start)
        peaks.append(usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3))
    return min(times), max(peaks)


def compare(name: str, source: Path, peer: list[str | Path], out: Path, repeats: int) -> None:
    seconds, megabytes = run([sys.executable, "-m", "scorer", "score", source, "--out", out], repeats)
    unpacking, _ = run(peer, min(repeats, 2))
    print(
        f"{name:24} msofa {seconds:6.2f} s {megabytes:6.0f} MB   {peer[0]} {unpacking:6.2f} s   "
        f"ratio {seconds / unpacking:.2f}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--copies", type=int, default=30)
    parser.add_argument("--only", default="mimic4,mimic3,eicu,challenge2012")
    parser.add_argument("--mimic4", type=Path)
    parser.add_argument("--keep", type=Path, help="build the copies here, or reuse them")
    options = parser.parse_args()
    names, repeats = options.only.split(","), 3 if options.copies <= 30 else 1
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(1) as builder:
        out = Path(scratch, "rows.parquet")
        for name, (demo, share, big) in DATABASES.items():
            if name not in names:
                continue
            copies = max(1, options.copies // share)
            label, folder = f"{name}, {copies} copies", (options.keep or Path(scratch)) / f"{name}-{copies}"
            if name == "mimic4" and options.mimic4:
                label, folder = name, options.mimic4
            else:  # in another process, as a child's peak memory starts at its parent's
                builder.submit(repeated, options.data / demo, folder, copies).result()
            files = [file for table, file in find_tables(folder).items() if table in big or not big]
            compare(label, folder, ["gzip", "-dc", *files], out, repeats)
        if "challenge2012" in names:
            folder = options.data / "challenge-2012"
            compare("challenge2012", folder, ["unzip", "-p", folder / "set-?.zip"], out, repeats)


if __name__ == "__main__":
    main()
