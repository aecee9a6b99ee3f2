"""`msofa run` against its targets, with synthetic patients: python -m benchmarks.run [PART ...]

load    CPU, memory and the time to the page's API, with 2,000 beds and three vital signs a minute
ingest  events acknowledged a second, beside bare SQLite inserts of the same batches with the same sync
year    the store's size, and the time to be ready after a crash, with the past of a 60-bed unit
tools   the commands on a store, with a tenth of that past and with all of it, beside copying its file
kills   the kill drill

`--full` takes a whole year, 200 kills, and for `load` beds with four days behind them, which is slow.
"""

import argparse
import json
import os
import random
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from itertools import count, product, repeat
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import orjson

from benchmarks.records import run
from coefficients.model.file import load_model
from scorer.interop.publication import iso
from scorer.server.scoring import ScoringOptions
from scorer.store.database import checksum
from scorer.store.log import NO_STAY
from scorer.store.store import Store, filling, now_ms
from scorer.worker.store_driver import StoreWorker
from tests.support import hospital_messages as hl7
from tests.support.drivers import get
from tests.support.server import ANY_PORTS, addresses, kill_drill, post_events, send_hl7, wait_until_live
from tests.support.waiting import until
from windows.arrays import DAY, HOUR, MINUTE

VITALS = {"heart_rate": (60, 130), "map": (55, 100), "spo2": (88, 100)}
VITAL_CODES = ("8867-4^HR^LN", "8478-0^MAP^LN", "59408-5^SpO2^LN")
CHARTED = {"urine": (10, 120), "gcs": (6, 15), "fio2": (21, 80), "sbp": (80, 160), "platelets": (40, 300)}
STAY_MS = 4 * DAY
Batch = tuple[list[str], list[bytes]]


class Unit:
    """Full beds, each with three vital signs a minute and 20 other readings an hour, as the gateway sends."""

    def __init__(self, beds: int) -> None:
        self._chance, self._versions = random.Random(0), count(now_ms() * 1000)
        self.stays, self._ends = [""] * beds, [0] * beds

    def minute(self, now: int) -> Batch:
        chance, events = self._chance, []
        for bed, stay in enumerate(self.stays):
            if now >= self._ends[bed]:
                events += [(stay, {"code": "discharge", "value": "alive"})] if stay else []
                self._ends[bed] = now + (STAY_MS if stay else chance.randrange(HOUR, STAY_MS))
                stay = self.stays[bed] = chance.randbytes(10).hex()
                events.append((stay, {"code": "admit", "ward": "ICU", "bed": f"old {bed}"}))
            readings = [
                *VITALS.items(),
                *([chance.choice(list(CHARTED.items()))] * (chance.random() < 1 / 3)),
            ]
            events += [(stay, {"code": code, "value": chance.randint(*span)}) for code, span in readings]
        time_text = iso(now)
        return [stay for stay, _ in events], [
            orjson.dumps(
                {"stay_id": stay, "time": time_text, **fields}
                | {"version": next(self._versions), "id": chance.randbytes(10).hex()}
            )
            for stay, fields in events
        ]


def fill(data: Path, unit: Unit, days: float, step_minutes: int) -> None:
    """Score the past days under a clock that is set back. It ends as a crash would."""
    model, end = load_model(), now_ms()
    now = end - int(days * DAY) // MINUTE * MINUTE
    with filling(data, "run", 400) as store, patch("time.time", lambda: now / 1000):
        options = ScoringOptions(model)
        worker = StoreWorker(store, options.settings())
        options.save(store)
        worker.recover(model)
        while now < end:
            # The last minute comes alone, after the last checkpoint.
            minutes = max(1, min(step_minutes, (end - now) // MINUTE - 1))
            if minutes == 1 or now // HOUR % 6 == 0:
                worker.checkpoint()
            with store.database.transaction():
                for _ in range(minutes):
                    now += MINUTE
                    store.events.append(*unit.minute(now), repeat(now))
            until(lambda: worker.step(model) or worker.position == store.events.end(), step_seconds=0)  # type: ignore[func-returns-value]
            while store.pack():
                pass


@contextmanager
def server(data: Path) -> Iterator[tuple[Any, int, float]]:
    """The real command, with its live refit. Gives its addresses, its id and the seconds until it is live."""
    command = [sys.executable, "-m", "scorer", "run", f"--data={data}", "--icu-locations=ICU", *ANY_PORTS]
    started = time.monotonic()
    with subprocess.Popen([*command, "--log-level=warning"], stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            found = addresses("".join(process.stdout.readline() for _ in range(3)))
            until(lambda: get(f"{found.metrics}/readyz")[0] == 200, 600)
            wait_until_live(found)
            yield found, process.pid, time.monotonic() - started
        finally:
            process.kill()


def usage(pid: int) -> tuple[float, float]:
    """CPU seconds and resident MB, of a process and its children."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    cpu, memory = (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK"), int(fields[21]) * 4096 / 1e6
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(FileNotFoundError):  # a thread that has ended
            for more_cpu, more_memory in map(usage, map(int, children.read_text().split())):
                cpu, memory = cpu + more_cpu, memory + more_memory
    return cpu, memory


def learner_has_caught_up(folder: Path) -> bool:
    with Store(folder) as store:
        progress = [value for key, value in store.table("training").latest_values().items() if "/" not in key]
        return bool(progress) and json.loads(progress[0])["offsets"].get("0") == store.risk.end()


def time_to_page(found: Any, stop: threading.Event) -> list[float]:
    """From the acknowledgement of a lower platelet count until the API shows it."""
    seconds = []
    for number in count():
        stay, value, now = f"probe-{number // 200}", 400 - number % 200, iso(now_ms() - MINUTE)
        events = [{"code": "admit"}] * (value == 400) + [{"code": "platelets", "value": value}]
        assert post_events(found, orjson.dumps([{"stay_id": stay, "time": now} | one for one in events]))
        acknowledged = time.monotonic()
        while True:
            status, text = get(f"{found.ward}/api/stays/{stay}")
            organs = json.loads(text)["summary"]["organs"] if status == 200 else None
            if organs and organs["coagulation"]["values"]["platelets"] == value:
                break
            time.sleep(0.01)
        seconds.append(time.monotonic() - acknowledged)
        if stop.wait(random.uniform(0, 0.1)):
            return seconds
    raise AssertionError


def load(folder: Path, full: bool, beds: int = 2000) -> None:
    """Each bed sends a message a minute: half of them as events over HTTP, and half as HL7."""
    unit, chance = Unit(beds), random.Random(0)
    fill(folder, unit, 4 if full else 0.05, 30)
    with server(folder) as (found, pid, ready):
        print(f"load: ready in {ready:.1f} s after a crash with {beds:,} beds")

        def hours() -> float:
            return (time.time() - hl7.START.timestamp()) / 3600

        for bed, stay in enumerate(unit.stays[::2]):
            ended = {"stay_id": stay, "time": iso(now_ms()), "code": "discharge"}
            assert post_events(found, orjson.dumps(ended))
            assert send_hl7(found, hl7.adt("A01", hours() - 1, f"ICU^^{bed}", f"P{bed}", f"V{bed}")) == "AA"

        def feed(seconds: float) -> None:
            started = time.monotonic()
            for number in range(int(seconds * beds / 60)):
                time.sleep(max(0, started + number * 60 / beds - time.monotonic()))
                values = {code: chance.randint(*span) for code, span in VITALS.items()}
                if (bed := number % beds) % 2 == 0:
                    results = map(hl7.obx, VITAL_CODES, values.values(), ("/min", "mm[Hg]", "%"))
                    assert send_hl7(found, hl7.oru(hours(), *results, patient=f"P{bed // 2}")) == "AA"
                    continue
                if chance.random() < 2 / 3:
                    code, span = chance.choice(list(CHARTED.items()))
                    values[code] = chance.randint(*span)
                place = {"stay_id": unit.stays[bed], "time": iso(now_ms())}
                events = [place | {"code": code, "value": value} for code, value in values.items()]
                assert post_events(found, orjson.dumps(events))

        until(lambda: learner_has_caught_up(folder), 1200, 1)
        seconds, before, started = 60 if full else 15, usage(pid)[0], time.monotonic()
        feed(seconds)
        cpu, memory = usage(pid)
        share = (cpu - before) / (time.monotonic() - started)
        print(f"load: {share:.0%} of a core (target 25%), {memory:,.0f} MB (target 1,000)")
        with ThreadPoolExecutor(1) as thread:
            probing = thread.submit(time_to_page, found, stop := threading.Event())
            try:
                feed(seconds)
            finally:
                stop.set()
        median, p99 = np.percentile(probes := probing.result(), [50, 99]) * 1000
        print(f"load: to the page's API {median:.0f} ms, p99 {p99:.0f} ms of {len(probes)} (target 250)")


def ingest(folder: Path, full: bool) -> None:
    unit, minutes, size = Unit(2000), 200 if full else 30, 1000
    messages = [one for ago in range(minutes, 0, -1) for one in unit.minute(now_ms() - ago * MINUTE)[1]]
    batches = [messages[at : at + size] for at in range(0, len(messages), size)]
    with closing(sqlite3.connect(folder / "bare.sqlite")) as bare:
        bare.executescript(
            "pragma journal_mode = wal; pragma synchronous = full; create table events (value)"
        )
        started = time.monotonic()
        for batch in batches:
            with bare:
                bare.executemany("insert into events values (?)", zip(batch))
        peer = len(messages) / (time.monotonic() - started)
    with server(folder / "data") as (found, pid, _):
        assert post_events(found, b"\n".join(batches[0]))
        until(lambda: learner_has_caught_up(folder / "data"), 600, 1)
        before, started = usage(pid)[0], time.monotonic()
        assert all(post_events(found, b"\n".join(batch)) for batch in batches[1:])
        acknowledged = time.monotonic() - started
        with Store(folder / "data") as store:  # a last event that surely changes a row
            assert post_events(
                found, orjson.dumps({"stay_id": "last", "time": iso(now_ms()), "code": "admit"})
            )
            end = store.events.end()
            until(lambda: (store.position("scoring") or 0) >= end, 600)
        scored, cpu, sent = time.monotonic() - started, usage(pid)[0] - before, len(messages) - size
    print(
        f"ingest: {sent / acknowledged:,.0f} events/s acknowledged (target 20,000), "
        f"{sent / scored:,.0f} scored, {sent / cpu:,.0f} a CPU second; bare SQLite takes {peer:,.0f}"
    )


def add_past(folder: Path, days: int, copies: range) -> None:
    """Only the last days are scored. The days before are copies of their blocks, under other stay ids."""
    with Store(folder) as store:
        events = store.events.end()
        while any(log.pack(now_ms() + DAY) for log in (store.events, store.risk)):
            pass
        connection = store.database.connect()
        connection.create_function("checksum", -1, checksum)
        columns = "stay_id || ?1, pack_end - ?1 * ?2, newest_ms - ?3, records"
        for copy, log in product(copies, ("events", "risk")):
            connection.execute(
                f"""insert into {log}_packed select null, {columns}, checksum({columns})
                from {log}_packed where pack_end > 0 and stay_id != ?4""",
                (copy, events, 14 * DAY + (copy - 1) * days * DAY, NO_STAY),
            )


def year(folder: Path, full: bool) -> None:
    days, copies = (9, 40) if full else (3, 9)
    fill(folder, Unit(60), days, 60)
    add_past(folder, days, range(1, copies + 1))
    with Store(folder) as store:
        events, rows = store.events.end(), store.risk.end()
        saved = sum(map(len, store.table("changelog").latest_values().values()))
    size, times = (folder / "msofa.sqlite").stat().st_size / 1e9, copies + 1
    print(
        f"year: {days * times} days, {events * times:,} events and {rows * times:,} rows take {size:.2f} GB"
    )
    with server(folder) as (_, _, ready):
        print(f"year: ready in {ready:.1f} s after a crash, from a checkpoint of {saved / 1e6:.0f} MB")
    print("year: the targets for 365 days are 10 GB and 10 s")


def tools(folder: Path, full: bool) -> None:
    (days, copies), data, unit = (9, 40) if full else (3, 9), folder / "data", Unit(60)
    fill(data, unit, days, 60)
    tenth = (copies + 1) // 10
    for stay, more in zip(unit.stays, (range(1, tenth), range(tenth, copies + 1)), strict=False):
        add_past(data, days, more)
        file, backup = data / "msofa.sqlite", folder / "backup"
        print(f"tools: {days * more.stop} days, {file.stat().st_size / 1e9:.2f} GB")
        print(f"  cp       {run(['cp', file, backup], 1)[0]:6.1f} s")
        for command in (
            ["history", stay, "--data", data],
            ["explain", data, "--stay", stay, "--hour", "0"],
            ["backup", "--data", data, "--out", backup],
            ["restore", backup, "--data", folder / stay],
            ["erase", stay, "--data", data, "--yes"],
            ["stays", data, "--out", folder / "stays.csv"],
        ):
            seconds, _ = run([sys.executable, "-m", "scorer", *command], 1)
            print(f"  {command[0]:8} {seconds:6.1f} s", flush=True)


def kills(folder: Path, full: bool) -> None:
    acknowledged, faults = kill_drill(folder, times := 200 if full else 20)
    print(f"kills: {times} kills, {acknowledged:,} messages acknowledged, {len(faults)} faults (target 0)")
    if faults:
        sys.exit("\n".join(faults[:20]))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (load, ingest, year, tools, kills)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(parts), metavar="PART")
    parser.add_argument("--full", action="store_true")
    parser.add_argument("--folder", type=Path, help="Where to make the stores. It must be a real disk.")
    arguments = parser.parse_args()
    for name in arguments.parts:
        with tempfile.TemporaryDirectory(dir=arguments.folder) as made:
            parts[name](Path(made), arguments.full)  # type: ignore[operator]
