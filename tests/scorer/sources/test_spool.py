"""A source gives the same events and rows whether it stays in memory or waits on disk."""

import errno
import gc
import os
import tempfile
import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from scorer.errors import UnusableInput
from scorer.io import tables
from scorer.io.tables import delimited
from scorer.sources import read_source, spool
from scorer.sources.spool import EventSpool
from tests.scorer.events.sample import CLEAN, HEADER
from tests.scorer.sources.made_up import at, rows_of
from windows.engine import hourly_rows
from windows.events import COLUMNS, Events
from windows.plan import Plan
from windows.rules import Rules
from windows.scores import NAMES


def made_up(rng, count, stays, ids=False):
    names = [f"s{number}" for number in rng.permutation(stays)]
    code = flags = np.zeros(count, np.uint8)
    stay, time = rng.integers(stays, size=count, dtype=np.int32), rng.integers(10**9, size=count)
    return Events(names, stay, time, code, rng.random(count), flags, id=time.astype("u8") if ids else None)


def by_stay(events):
    ordered = events.take(np.argsort(events.stay, kind="stable"))
    return list(events.stay_ids), {name: ordered.column(name).tolist() for name in COLUMNS}


@pytest.mark.parametrize("limit", [40, 700, 10**6])
def test_parts_hold_whole_stays_in_the_order_of_tables_and_arrival(monkeypatch, limit):
    monkeypatch.setattr(spool, "EVENTS_IN_MEMORY", limit)
    rng, gathered = np.random.default_rng(limit), EventSpool()
    added = [(made_up(rng, rng.integers(200), 5 + step, step % 4 == 0), "ba"[step % 2]) for step in range(20)]
    for events, table in added:
        gathered.add(events, table)
    first_seen = Events.empty(list(dict.fromkeys(name for events, _ in added for name in events.stay_ids)))
    expected = Events.concat([first_seen, *(events for events, _ in sorted(added, key=lambda one: one[1]))])
    for _ in range(2):
        parts = list(gathered.parts())
        assert (len(parts) > 1) == (limit < len(expected))
        assert [name for part in parts for name in part.stay_ids] == gathered.stay_ids
        assert by_stay(Events.concat(parts)) == by_stay(expected)


def test_ten_times_the_events_need_no_more_memory(monkeypatch):
    monkeypatch.setattr(spool, "EVENTS_IN_MEMORY", 50_000)
    monkeypatch.setattr(spool, "_BATCHES_PER_RUN", 25)
    batch = made_up(np.random.default_rng(1), 20_000, 500)

    def peak(batches):
        tracemalloc.start()
        gathered = EventSpool(batch.stay_ids)
        for _ in range(batches):
            gathered.add(batch.take(np.arange(len(batch))))
        assert sum(map(len, gathered.parts())) == batches * len(batch)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    peak(3)  # loads what is needed once
    assert peak(60) < 1.5 * peak(6)


def test_spilled_events_are_private_nameless_and_closed_with_their_source(monkeypatch, tmp_path):
    opened, create = [], tempfile.TemporaryFile
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda: opened.append(create(dir=tmp_path)) or opened[-1])
    read_source(CLEAN)
    assert not opened
    monkeypatch.setattr(spool, "EVENTS_IN_MEMORY", 4)
    source = read_source(CLEAN)
    (file,) = opened
    assert (os.fstat(file.fileno()).st_mode & 0o077, list(tmp_path.iterdir())) == (0, [])
    del source
    assert file.closed


def test_a_full_disk_is_named(monkeypatch):
    def full():
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(tempfile, "TemporaryFile", full)
    monkeypatch.setattr(spool, "EVENTS_IN_MEMORY", 4)
    with pytest.raises(UnusableInput, match=r"No space left on device\. Set TMPDIR"):
        read_source(CLEAN)


def assert_same_when_spilled(monkeypatch, path):
    whole = read_source(path)
    monkeypatch.setattr(spool, "EVENTS_IN_MEMORY", 4)
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 100)
    monkeypatch.setattr(tables, "BATCH_ROWS", 2)
    spilled = read_source(path)
    assert len(list(spilled.parts())) > 1
    assert replace(spilled, stored=None, origins=None) == replace(whole, stored=None, origins=None)
    pd.testing.assert_frame_equal(rows := rows_of(spilled.parts()), rows_of(whole.events))
    return rows, whole


def test_readmissions_limits_and_doubts_are_found_across_parts(monkeypatch, tmp_path):
    rows = [
        f"{stay},2027-01-{day:02} {rest}"
        for day in (2, 9)
        for rest in ("05:00,admit,,", "06:00,urine,50,mL", "06:00,urine,50,mL", "08:00,discharge,alive,")
        for stay in "BAC"
    ]
    rows += ["D,2027-01-02 05:00,admit,,", "D,2027-01-02 05:30,map,60,", "D,2037-01-02 05:30,map,60,"]
    (tmp_path / "e.csv").write_text(HEADER + "\n".join(rows) + "\n")
    rows, source = assert_same_when_spilled(monkeypatch, tmp_path / "e.csv")
    assert list(rows.stay_id.unique()) == ["B", "A", "C", "D", "B#2", "A#2", "C#2"]
    assert [reject.reason for reject in source.rejects] == ["stay_too_long"]
    assert any(note.startswith("6 urine rows") for note in source.notes)


def test_ventilation_and_open_stays_are_resolved_across_parts(monkeypatch, mimic4):
    mimic4.add("icustays", stay_id=101, intime=at(100))
    for stay, hour in ((101, 102), (100, 2), (101, 104), (100, 5), (100, 30)):
        mimic4.chart(hour, 226732, "Endotracheal tube", stay_id=stay)
        mimic4.chart(hour, 220052, 60, stay_id=stay)
    mimic4.lab(150, 50912, 3.0, "mg/dL")
    rows, _ = assert_same_when_spilled(monkeypatch, mimic4.write())
    second = rows[rows.stay_id == "101"]
    assert (len(second), second.creatinine.count(), bool(second.ventilated.iloc[-1])) == (5, 0, True)


@pytest.mark.parametrize("rules", ["standard", "mimic-code"])
def test_a_chunk_is_freed_without_the_garbage_collector(tmp_path, rules):
    child = "child,2027-01-02 05:00,admit\nchild,2027-01-02 05:00,age,4\nchild,2027-01-02 05:10,map,50\n"
    (tmp_path / "e.csv").write_text(CLEAN.read_text("utf-8") + child, "utf-8")
    plan = Plan(Rules.parse(rules), scores=tuple(NAMES))
    events = read_source(tmp_path / "e.csv").events
    list(hourly_rows(events, plan))  # compiling keeps frames alive
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        list(hourly_rows(events, plan))
        gc.collect()
        assert [kind for kind in map(type, gc.garbage) if kind.__module__.startswith("windows")] == []
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
