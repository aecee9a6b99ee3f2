import json
import re
import subprocess
import sys
from contextlib import nullcontext
from datetime import UTC, datetime
from urllib.request import urlopen

import numpy as np
import orjson
import pandas as pd
import pytest
from confluent_kafka import Producer

from scorer.errors import UnusableInput
from scorer.events.messages import decode, encode
from scorer.io.options import ReadOptions
from scorer.kafka.settings import Kafka
from scorer.kafka.topics import connect
from scorer.replay.player import refuse_clashes
from scorer.replay.schedule import schedule
from scorer.replay.worker_process import WorkerProcess
from scorer.rows.risk_row import ORGANS
from scorer.sources import read_source
from scorer.store.history import limits_as_of
from scorer.store.store import Store, now_ms
from tests.support.kafka import producer_config, read_json
from tests.support.latest_rows import LatestRows, read_lines, scored, scored_messages
from tests.support.messy_feed import wave
from tests.support.waiting import wait_until_drained
from tests.support.workers import event, latest_rows
from windows.arrays import HOUR, MINUTE, hour_ending
from windows.engine import hourly_rows
from windows.live.stream_state import StreamState
from windows.plan import Plan

MSOFA = [sys.executable, "-m", "scorer"]
ANY_PORTS = ["--port", "0", "--ward-port", "0"]
SHIFTED = ("window_end", "discharge_time", "test", *(f"{organ}_time" for organ in ORGANS))
NOW = 1_800_000_000_000


def test_the_mimic_demo_replays_to_the_rows_of_score(data, tmp_path):
    source, out = data("mimic-iv-demo"), tmp_path / "rows.jsonl"
    command = [*MSOFA, "replay", source, "--speed", "max", "--frozen", "--out", out, *ANY_PORTS]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as replay:
        url = next(line for line in replay.stderr if line.startswith("metrics: ")).split()[1]
        risks = {}
        while not risks:
            with urlopen(url) as response:
                risks = dict(
                    re.findall(r'^msofa_risk\{stay_id="(\d+)"\} (.+)', response.read().decode(), re.M)
                )
        report = replay.stderr.read()
    assert replay.returncode == 0, report
    assert "the worker rejected" not in report
    published = read_lines(out)
    latest = LatestRows(published)
    assert latest.differences(scored(source, tmp_path), SHIFTED) == []
    assert len({stay_id for stay_id, _ in latest.rows}) == 140
    assert all(row["test"] and row["closed"] for row in latest.rows.values())
    assert {(stay, float(risk)) for stay, risk in risks.items()} <= {
        (row["stay_id"], row.get("risk")) for row in published
    }


def test_broker_serve_and_replay_work_together_as_they_come(tmp_path):
    messages = [message.value for message in wave(3, stays=8) if not message.refused]
    messages += [event("neither admit nor discharge", hour, "map", 60 + hour).value for hour in (0.2, 70.5)]
    expected = scored_messages(messages, tmp_path)
    with subprocess.Popen([*MSOFA, "broker"], stdout=subprocess.PIPE, text=True) as broker:
        try:
            kafka = Kafka(broker.stdout.readline().strip())
            with WorkerProcess(kafka, ["--port", "0"]) as worker:
                command = [
                    *MSOFA,
                    "replay",
                    tmp_path / "events.jsonl",
                    "--broker",
                    kafka.address,
                    "--speed",
                    "max",
                ]
                subprocess.run(command, check=True)
                wait_until_drained(kafka, worker.check)
            assert read_json(kafka, kafka.rejects) == []
            assert latest_rows(kafka).differences(expected, SHIFTED) == []
        finally:
            broker.terminate()
    assert broker.returncode == 0


@pytest.mark.parametrize(
    ("test", "shifted_by", "refused"), [(True, 0, False), (True, 1, True), (False, 0, True)]
)
def test_a_replay_never_adds_to_another_stay_of_its_id(kafka, test, shifted_by, refused):
    events = decode([event("A17", 0, "admit").value, event("A17", 5, "gcs", 4).value], "UTC").events
    planned = schedule(events, NOW, beds=1).events
    hour_3 = int(hour_ending(planned.time[0])) + (3 + shifted_by) * HOUR
    row = {
        "stay_id": "A17",
        "hour": 3,
        "revision": 1,
        "window_end": datetime.fromtimestamp(hour_3 / 1000, UTC),
        "test": test,
    }
    connect(kafka)
    producer = Producer(producer_config(kafka))
    withdrawn = {"stay_id": "A17", "hour": 9, "revision": 1, "withdrawn": True}
    for key, value in (("B2", {"stay_id": "B2"}), ("A17", withdrawn), ("A17", row)):
        producer.produce(kafka.risk, orjson.dumps(value), key)
    assert producer.flush(10) == 0
    with pytest.raises(UnusableInput, match=r"'A17'.*--stay-prefix") if refused else nullcontext():
        refuse_clashes(kafka, planned)


def test_a_paced_replay_into_a_store_writes_a_table(msofa, tmp_path):
    feed = [event("007", 0, "admit"), event("007", 1, "gcs", 4), event("007", 5.5, "discharge", "dead")]
    (tmp_path / "in.jsonl").write_bytes(b"\n".join(each.value for each in feed))
    options = ["--speed", "18000", "--frozen", "--out", tmp_path / "rows.parquet", "--stay-prefix", "again-"]
    (tmp_path / "site.toml").write_text("[alerts]\nhigh_risk = 0.01\n")
    msofa("replay", "in.jsonl", "--data", "trial", "--items", "site.toml", *options, *ANY_PORTS)
    with Store(tmp_path / "trial") as store:
        assert limits_as_of(store, now_ms()).high_risk == 0.01
    assert "already holds a store" in msofa("replay", "in.jsonl", "--data", "trial", status=2).err
    assert len(scored(tmp_path / "trial", tmp_path)) == 7
    rows = pd.read_parquet(tmp_path / "rows.parquet").sort_values("revision").groupby("hour").tail(1)
    assert sorted(zip(rows.stay_id, rows.hour, rows.sofa.fillna(-1), strict=True)) == [
        ("again-007", hour, 4 if hour else -1) for hour in range(7)
    ]
    assert rows.closed.all()
    assert rows.withdrawn.isna().all()


@pytest.mark.parametrize("name", ["mimic-iii-demo", "eicu-demo", "challenge-2012"])
def test_every_sources_schedule_gives_the_live_engine_the_rows_of_the_file(data, name):
    plan = Plan()
    events = read_source(data(name), ReadOptions(codes=plan.codes, entry_times=True)).events
    events = events.take(events.stay < 30)
    played = schedule(events, NOW, beds=10).events
    census, live = StreamState(plan), {}

    def summary(rows):
        names = rows.kinds["stay_id"].names
        values = np.nan_to_num(
            [rows[name] for name in ("sofa", "urine", "pf_ratio", "sepsis3", "outcome")], nan=-1
        )
        keys = zip([names[int(at)] for at in rows["stay_id"]], rows["hour"].tolist(), strict=True)
        return dict(zip(keys, values.T.tolist(), strict=True))

    for start in range(0, len(played), 1000):
        part = decode(encode(played.take(slice(start, start + 1000))), None).events
        assert census.accept(part, np.zeros(len(part), int), np.full(len(part), NOW)) == []
        for update in census.flush():
            live |= summary(update.rows)
            assert not update.withdrawn
    assert live == {key: row for rows in hourly_rows(events, plan) for key, row in summary(rows).items()}


def test_results_arrive_when_entered_but_within_a_day_and_settings_at_their_time():
    feed = [
        (event("A", -5, "platelets", 100), 1),
        (event("A", 0.5, "admit", ward="North"), 0),
        (event("A", 1, "creatinine", 1, unit="mg/dL"), 100),
        (event("A", 1, "map", 70), 0.25),
        (event("A", 1, "culture"), 30),
        (event("A", 1, "sedation", "on"), 2),
        (event("A", 2.5, "discharge"), 0),
        (event("A", 2000, "hospital_outcome", "alive"), 0),
        (event("B", 5000, "map", 70), 0),
    ]
    events = decode([message.value for message, _ in feed], None).events
    object.__setattr__(events, "entered", events.time + np.array([int(delay * HOUR) for _, delay in feed]))
    played, arrival = schedule(events, NOW + 10 * MINUTE, beds=1)
    sent = [json.loads(message) for message in encode(played)]
    hours = [
        (each["stay_id"], each["code"], round((at - NOW) / HOUR, 2))
        for each, at in zip(sent, arrival, strict=True)
    ]
    assert hours == [
        *[("A", "admit", -0.5), ("A", "platelets", -0.5), ("A", "culture", 0), ("A", "sedation", 0)],
        *[("A", "tick", 0), ("A", "map", 0.25), ("A", "tick", 1), ("A", "discharge", 1.5)],
        *[("B", "admit", 3), ("B", "map", 3), ("A", "creatinine", 24), ("A", "hospital_outcome", 25.5)],
    ]
    assert [(each.get("ward"), each["test"]) for each in sent if each["code"] == "admit"] == [
        ("North", True),
        (None, True),
    ]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--speed", "0"], "--speed takes a number above 0"),
        (["--speed", "nan"], "--speed takes a number above 0"),
        (["--broker", "localhost:1", "--out", "rows.jsonl"], "--out needs the embedded worker"),
        (["--data", "trial", "--broker", "localhost:1"], "not both"),
        (["--out", "rows.txt"], "its name must end in"),
    ],
)
def test_unusable_options_get_one_line(msofa, options, cause):
    (line,) = msofa("replay", "in.jsonl", *options, status=2).err.splitlines()
    assert cause in line
