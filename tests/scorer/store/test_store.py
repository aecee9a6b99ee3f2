"""The store's logs, its retention, and reading its history back."""

import json
import random
import sqlite3
import threading
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest

from coefficients.model.file import load_model
from scorer.errors import UnusableInput
from scorer.server.scoring import ScoringOptions
from scorer.store import history
from scorer.store.log import NO_STAY, StoredRecord
from scorer.store.store import Store, filling, now_ms
from scorer.vocabulary.alert_limits import AlertLimits
from scorer.worker.store_driver import StoreWorker
from tests.support.latest_rows import read_lines, scored, scored_messages
from tests.support.messy_feed import wave
from tests.support.waiting import until
from tests.support.workers import event
from windows.arrays import DAY

MODEL = load_model()


def recovered(store):
    """A worker that the test steps by hand. To leave it is to crash."""
    worker = StoreWorker(store, ScoringOptions(MODEL, clock="event").settings())
    worker.recover(MODEL)
    return worker


@pytest.mark.parametrize("seed", range(3))
def test_a_log_reads_as_a_list_however_it_is_packed(on_store, seed):
    chance, store, expected = random.Random(seed), on_store.storage, []
    log, stays = store.events, ["A", "b\x00'", "ü", NO_STAY]
    for _ in range(40):
        new = [
            StoredRecord(
                at, chance.choice(stays), chance.randrange(2**41), chance.randbytes(chance.randrange(9))
            )
            for at in range(log.end(), log.end() + chance.randrange(1, 12))
        ]
        _, stay_ids, times, values = zip(*new, strict=True)
        assert log.append(stay_ids, values, times) == new[-1].position + 1
        expected += new
        log.pack_size = chance.randrange(1, 30)
        if chance.random() < 0.5:
            log.pack(0)
        if chance.random() < 0.15:
            store.delete([gone := chance.choice(stays)])
            expected = [record for record in expected if record.stay_id != gone]
        position, found = (start := chance.randrange(log.end())), []
        while position < log.end():
            records, position = log.read(position, chance.randrange(1, 20))
            found += records
        assert found == [record for record in expected if record.position >= start]
        assert list(log.of_stays(stays)) == [
            [one for one in expected if one.stay_id == stay] for stay in stays
        ]


def test_a_stay_expires_whole_and_the_site_s_time_is_remembered(tmp_path):
    now = now_ms()
    with filling(tmp_path, "run", 30) as store:
        ages = {"old": (50, 31), "long": (50, 29), "revised": (50, 40), NO_STAY: (50, 40)}
        for stay_id, days in ages.items():
            store.events.append([stay_id] * 2, [b"{}"] * 2, [now - day * DAY for day in days])
        store.pack()
        store.risk.append(["old", "revised"], [b"{}"] * 2, [now - 31 * DAY, now - 29 * DAY])
        store.rejects.append(["old", NO_STAY, NO_STAY], [b"{}"] * 3, [now - 31 * DAY] * 2 + [now])
    with filling(tmp_path, "run", None) as store:
        list(store.expire(now))
        assert [len(records) for records in store.events.of_stays(ages)] == [0, 2, 2, 2]
        assert store.risk.newest_times().keys() == {"revised"}
        assert [record.time_ms for record in store.rejects.read(0)[0]] == [now]
    with pytest.raises(UnusableInput, match="its own --data"), filling(tmp_path, "ward", None):
        pass


def test_a_crash_at_any_point_repeats_no_row_and_a_lost_checkpoint_is_rebuilt(on_store, tmp_path):
    chance, store = random.Random(1), on_store.storage
    feed = [each for each in wave(2, stays=3) if each.shows_in_rows]
    feed = [each._replace(key=json.loads(each.value)["stay_id"].encode()) for each in feed]
    worker, store.events.pack_size = recovered(store), 100
    for turn, start in enumerate(range(0, len(feed), 40)):
        on_store.deliver(feed[start : start + 40])
        for act in (partial(worker.step, MODEL), worker.checkpoint, store.pack):
            if chance.random() < 0.6:
                act()
        if turn == 9:
            store.table("changelog").write((key, None) for key in on_store.table("changelog"))
        if turn % 3 == 0:
            published = store.risk.end()
            worker = recovered(store)
            assert store.risk.end() == published
    until(lambda: worker.step(MODEL) or worker.position == store.events.end(), step_seconds=0)
    revisions = [row["revision"] for row in on_store.read("risk")]
    assert revisions == sorted(revisions)
    assert (
        len({reject["offset"] for reject in on_store.read("rejects")}) == len(on_store.read("rejects")) == 3
    )
    expected = scored_messages([each.value for each in feed], tmp_path)
    assert on_store.rows().differences(expected) == []
    assert scored(store.directory, tmp_path) == expected


def test_scoring_waits_out_a_full_disk_and_says_so(on_store):
    store, worker = on_store.storage, recovered(on_store.storage)
    on_store.deliver([event("A", 0, "admit"), event("A", 0, "gcs", 5), event("A", 40, "tick")])
    connections = []

    def step_on_a_full_disk():
        with store.database.transaction() as connection:
            connections.append(connection)
        connection.execute("pragma max_page_count = 1")
        worker.step(MODEL)

    (thread := threading.Thread(target=step_on_a_full_disk)).start()
    until(lambda: "disk is full" in str(worker.health.readiness_errors()))
    assert (store.risk.end(), worker.scored_at) == (0, float("-inf"))
    connections[0].execute("pragma max_page_count = 1000000")
    thread.join()
    assert len(on_store.rows().rows) == 41
    assert worker.health.readiness_errors() == []


def test_an_erased_stay_leaves_no_byte_in_the_files_of_a_stopped_server(on_store):
    store, stays = on_store.storage, [f"stay-{number:02}" for number in range(40)]
    store.events.pack_size = store.risk.pack_size = 70
    with on_store.worker(clock="event") as worker:
        for hour, code, value in [(0, "admit", None), (1, "gcs", 9), (2, "map", 9999), (3, "tick", None)]:
            on_store.deliver([event(stay, hour, code, value, bed=f"bed of {stay}") for stay in stays], worker)
            store.pack()
    store.table("training").write([("0123abcd/stay-17", b"stay-17"), ("0123abcd/stay-18", b"stay-18")])
    on_store.deliver([event("stay-17", 4, "gcs", 3)])  # not scored yet
    on_store.erase(["stay-17"])
    assert b"stay-18" in store.database.path.read_bytes()
    assert not any(b"stay-17" in path.read_bytes() for path in store.directory.iterdir())
    with on_store.worker(clock="event") as worker:
        on_store.deliver([event(stay, 5, "gcs", 3) for stay in stays], worker)
    assert {stay for (stay, hour) in on_store.rows().rows if hour == 5} == set(stays) - {"stay-17"}


def test_history_says_what_the_page_showed_before_a_correction(on_store, msofa, tmp_path):
    start, store = datetime.now(UTC).replace(minute=0) - timedelta(hours=2), on_store.storage
    data = ["--data", store.directory]

    def moment():
        time.sleep(0.003)
        now = datetime.now(UTC).isoformat()
        time.sleep(0.003)
        return now

    history.save_limits(store, AlertLimits(high_risk=0.001))
    before = moment()
    with on_store.worker() as worker:
        on_store.deliver(
            [event("A", 0, "admit", start=start), event("A", 0, "gcs", 3, start, id="x")], worker
        )
        then = moment()
        history.save_limits(store, AlertLimits(high_risk=0.9))
        ahead = event("A", 30, "platelets", 10, start)
        on_store.deliver([event("A", 0, "gcs", 15, start, id="x", version=2), ahead], worker)
    shown = msofa("history", "A", *data, "--as-of", then, "--out", "then.jsonl").out
    assert all(text in shown.split("\n\n")[0] for text in ("SOFA 4", "marks: high"))
    assert all(line.endswith("SOFA 0") for line in shown.splitlines()[-2:])
    assert {row["gcs"] for row in read_lines(tmp_path / "then.jsonl")} == {3}
    assert all(text in msofa("history", "A", *data).out for text in ("SOFA 0", "marks: none"))
    for arguments, cause in [
        (["A", "--as-of", before], "did not show"),
        (["A", "--as-of", then[:19]], "--as-of"),
        (["B"], "no rows of a stay 'B'"),
    ]:
        assert cause in msofa("history", *arguments, *data, status=2).err

    # The event that the live scoring rejected is in no explanation, and in no export.
    assert len(history.stay_events(store, "A")) == 3
    assert "1 events are left out" in msofa("events", store.directory, "--out", "events.jsonl").err
    assert {line["code"] for line in read_lines(tmp_path / "events.jsonl")} == {"admit", "gcs"}


def test_what_is_no_store_of_this_format_is_refused_and_left_alone(tmp_path):
    with pytest.raises(UnusableInput, match="holds no store"):
        Store(tmp_path)
    with closing(sqlite3.connect(tmp_path / "msofa.sqlite")) as other:
        other.execute("create table theirs (a)")
        with pytest.raises(UnusableInput, match="not a store"):
            Store(tmp_path, create=True)
        other.executescript("pragma application_id = 0x6D536F53; pragma user_version = 2")
        with pytest.raises(UnusableInput, match="has format 2"):
            Store(tmp_path, create=True)
        assert other.execute("select name from sqlite_master").fetchall() == [("theirs",)]
