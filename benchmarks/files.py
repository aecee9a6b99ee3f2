"""Events files in, rows out, each beside a peer in the same run. The events are synthetic.

    python -m benchmarks.files [--stays N] [--only formats,frame,outputs,messages,help]

The peers only read or only write, while msofa's figures for formats and frames are for the whole job.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pandas as pd
import pyarrow as pa

import scorer
from benchmarks import loads
from coefficients.model.file import load_model
from scorer.events import messages
from scorer.events.tabular import to_table
from scorer.io import json as json_rows
from scorer.io.output import write_lines, write_tables
from scorer.rows.scoring import plan_for, scored_rows
from windows.events import Events

HOURS = 48
SMALL_STAYS = 10
WORKBOOK_EVENTS = 50_000  # writing a larger one would take most of the run
MSOFA = (sys.executable, "-m", "scorer")

# File name: how pandas reads it, and msofa's options.
FORMATS = {
    "events.csv": ("read_csv(path, parse_dates=['time'], low_memory=False)", ()),
    "events.csv.gz": ("read_csv(path, parse_dates=['time'], low_memory=False)", ()),
    "german.csv": (
        "read_csv(path, sep=';', decimal=',', parse_dates=['time'], dayfirst=True, low_memory=False)",
        ("--timezone", "Europe/Berlin"),
    ),
    "events.jsonl": ("read_json(path, lines=True, convert_dates=['time'])", ()),
    "events.parquet": ("read_parquet(path)", ()),
    "events.xlsx": ("read_excel(path, engine='calamine')", ()),
}


def ward(stays: int) -> Events:
    names = loads.stay_ids(stays)
    return Events.concat([loads.admissions(names), *loads.charting(names, HOURS)])


def seconds(work: Callable[[], object], repeats: int = 2) -> float:
    """The quickest of a few runs."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def process(*command: object) -> Callable[[], object]:
    plain = {name: value for name, value in os.environ.items() if not name.startswith("MSOFA_")}
    return partial(subprocess.run, list(map(str, command)), check=True, capture_output=True, env=plain)


def show(what: str, ours: float, peer_name: str, peer: float, unit: str = "s") -> None:
    print(
        f"{what:<44}{ours:8.3f} {unit:<3} {peer_name:<22}{peer:8.3f} {unit:<3} ratio {ours / peer:.2f}",
        flush=True,
    )


def save(events: Events, path: Path) -> None:
    if path.suffix == ".jsonl":
        write_lines([messages.encode(events)], path)
    elif path.name.startswith("events") and path.suffix != ".xlsx":
        write_tables([to_table(events)], path)
    else:
        frame = to_table(events).to_pandas().dropna(axis=1, how="all")
        frame["time"] = frame["time"].dt.tz_localize(None)
        if path.suffix == ".xlsx":
            frame["value"] = (
                pd.to_numeric(frame["value"], errors="coerce").astype(object).fillna(frame["value"])
            )
            frame.to_excel(path, index=False)
        else:
            frame["value"] = frame["value"].str.replace(".", ",")
            frame.to_csv(path, sep=";", index=False, date_format="%d.%m.%Y %H:%M:%S")


def formats(events: Events, folder: Path) -> None:
    for name, (reading, options) in FORMATS.items():
        part, path = events.take(slice(WORKBOOK_EVENTS if name.endswith("xlsx") else None)), folder / name
        save(part, path)
        ours = seconds(process(*MSOFA, "score", path, "--out", folder / "rows.parquet", *options))
        peer = seconds(
            process(sys.executable, "-c", f"import pandas; path = {str(path)!r}; pandas.{reading}"), 1
        )
        show(f"msofa score {name}, {len(part):,} events", ours, "pandas reads it", peer)


def frame(events: Events, folder: Path) -> None:
    table = to_table(events).to_pandas()
    numbers = pd.to_numeric(table["value"], errors="coerce")

    def daily_worst() -> object:
        hourly = numbers.groupby([table["stay_id"], table["code"], table["time"].dt.ceil("h")]).min()
        return hourly.unstack("code").groupby("stay_id").rolling(24, min_periods=1).min()

    with warnings.catch_warnings(action="ignore"):
        ours = seconds(lambda: scorer.score(table))
    show(f"scorer.score(frame), {len(events):,} events", ours, "pandas rolling minima", seconds(daily_worst))


def rows_of(events: Events) -> list[pa.Table]:
    model = load_model()
    return list(scored_rows(events, plan_for(model), model))


def outputs(events: Events, folder: Path) -> None:
    tables = rows_of(events)
    rows = pa.concat_tables(tables).to_pandas()
    peers = {
        "csv": partial(rows.to_csv, index=False),
        "jsonl": partial(rows.to_json, orient="records", lines=True, date_format="iso"),
        "parquet": rows.to_parquet,
    }
    for form, peer in peers.items():
        path = folder / f"rows.{form}"
        ours = seconds(partial(write_tables, tables, path))
        show(
            f"write {len(rows):,} rows as {form}", ours, "pandas writes them", seconds(partial(peer, path), 1)
        )


def each(work: Callable[[], object], batch: int) -> float:
    """Microseconds an item."""
    calls = max(1, 1000 // batch)
    return seconds(lambda: [work() for _ in range(calls)], 3) / calls / batch * 1e6


def live(events: Events) -> None:
    sent, rows = messages.encode(events.take(slice(-10_000, None))), pa.concat_tables(rows_of(events))
    with_ids = [message[:-1] + b',"id":"lab-%d"}' % at for at, message in enumerate(sent)]
    for part, label in ((sent[:1], ""), (sent[:100], ""), (sent, ""), (with_ids, ", ids")):
        ours = each(partial(messages.decode, part, None), len(part))
        peer = each(lambda part=part: list(map(json.loads, part)), len(part))
        show(f"decode an event in a batch of {len(part):,}{label}", ours, "json.loads", peer, "µs")
    for batch in (1, 100, 10_000):
        table = rows.slice(max(0, len(rows) - batch))
        ours = each(partial(json_rows.encode, table), len(table))
        peer = each(
            lambda table=table: [json.dumps(row, default=str) for row in table.to_pylist()], len(table)
        )
        show(f"encode a row in a batch of {len(table):,}", ours, "to_pylist, json.dumps", peer, "µs")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--stays", type=int, default=1000, help=f"of {HOURS} h each, in the large input")
    parser.add_argument("--only", default="formats,frame,outputs,messages,help")
    options = parser.parse_args()
    chosen = options.only.split(",")
    small, large = ward(SMALL_STAYS), ward(options.stays)
    rows_of(small)  # so that no timing includes compiling the engine
    with tempfile.TemporaryDirectory() as folder:
        for part in (formats, frame, outputs):
            for events in (small, large) if part.__name__ in chosen else ():
                part(events, Path(folder))
    if "messages" in chosen:
        live(large)
    if "help" in chosen:
        ours, peer = (
            seconds(run, 5)
            for run in (process(*MSOFA, "--help"), process(sys.executable, "-c", "import typer"))
        )
        show("msofa --help", ours, "python imports typer", peer)


if __name__ == "__main__":
    main()
