"""Real worker processes, over the Kafka protocol."""

import json
import os
import random
import signal
from datetime import UTC, datetime, timedelta

from confluent_kafka import Producer

from coefficients.model.file import load_model, to_json
from scorer.kafka.topics import connect
from scorer.replay.worker_process import WorkerProcess
from scorer.worker.control import ControlHeaders
from scorer.worker.outputs import home_partitions
from tests.support.kafka import producer_config, read_json
from tests.support.latest_rows import scored_messages
from tests.support.messy_feed import Message
from tests.support.paths import ROOT
from tests.support.waiting import until, wait_until_drained
from tests.support.workers import deliver, event, latest_rows, ready_worker, samples, worker_options

AWKWARD = 'a "b"\\\nü'


def test_bad_messages_are_rejected_alone_and_the_gauges_follow_the_stays(kafka, tmp_path):
    good = [
        event(AWKWARD, 0, "admit", ward="North", bed="<7>"),
        event(AWKWARD, 1, "platelets", 43.21),
        event(AWKWARD, 2, "map", 85),
        event("stale", 0, "admit"),
        event("stale", 0, "gcs", 9),
        event("stale", 9, "tick"),
        event("silent", 0, "admit"),
    ]
    bad = {
        b"\xff\x00": "malformed",
        None: "malformed",
        b"[" * 100_000: "malformed",
        event("stale", 1, "map", 9999).value: "implausible",
        event("stale", 1, "map", 50, time="2024-03-01T01:00:00").value: "bad_time",
        event("stale", 1, "map", 50, padding="x" * 1_100_000).value: "too_large",
        b'{"format": 1, "control": "claim"}': "malformed",
    }
    with ready_worker(kafka, "--clock", "event") as worker:
        assert worker.get("/healthz") == (200, "ok\n")
        feed = [
            *good[:4],
            *(Message(b"k", value) for value in bad),
            *good[4:],
            event("waiting", 1, "map", 60),
        ]
        deliver(kafka, feed, worker, **{"message.max.bytes": 2_000_000})

        rejects = read_json(kafka, kafka.rejects)
        assert [each["reason"] for each in sorted(rejects, key=lambda each: each["offset"])] == list(
            bad.values()
        )
        assert len({(each["partition"], each["offset"]) for each in rejects}) == len(bad)
        assert all(each["detail"] and each["topic"] == kafka.events for each in rejects)
        implausible = event("stale", 1, "map", 9999)
        expected = scored_messages([message.value for message in (*good, implausible)], tmp_path)
        assert expected["stale", 9]["refused"] == ["cardiovascular"]
        assert latest_rows(kafka).differences(expected) == []

        seen = samples(worker)
        assert seen["msofa_risk", AWKWARD] == expected[AWKWARD, 2]["risk"]
        assert seen["msofa_sofa", AWKWARD] == 3
        organs = {
            key[1]: value for key, value in seen.items() if key[::2] == ("msofa_sofa_subscore", AWKWARD)
        }
        assert organs == {"coagulation": 3, "cardiovascular": 0}
        assert seen["msofa_stay_info", "<7>", AWKWARD, "North"] == 1
        assert [key[0] for key in seen if "silent" in key] == ["msofa_stay_info", "msofa_stay_stale"]
        counts = ("active_stays", "stale_stays", "stays_awaiting_admission", "consumer_lag")
        assert [seen[f"msofa_{name}",] for name in counts] == [3, 2, 1, 0]
        assert seen["msofa_events_total", "map"] == 2
        assert seen["msofa_rejected_total", "malformed"] == 4
        assert seen["msofa_event_to_risk_seconds_count",] == len(good) + 1
        assert any(key[0] == "msofa_model_info" and load_model().version in key for key in seen)

        deliver(kafka, [event(AWKWARD, 3, "discharge", "alive")], worker)
        assert not [key for key in samples(worker) if AWKWARD in key]
        assert worker.stop() == 0
    assert all({"time", "level", "message"} <= line.keys() for line in worker.log)
    assert not any(word in json.dumps(list(worker.log)) for word in ("43.21", "North", "stale", "silent"))


def test_a_three_day_backlog_is_scored_whole_and_silent_stays_reach_the_present(kafka, tmp_path):
    start = datetime.now(UTC).replace(minute=0, second=0, microsecond=0) - timedelta(hours=80)
    feed = [event("A", 0, "admit", start=start)]
    feed += [event("A", hour + 0.5, "urine", 5 + hour, start=start) for hour in range(77)]
    producer = Producer(producer_config(kafka))

    def arrive(messages):
        for key, value, *_ in messages:
            at = datetime.fromisoformat(json.loads(value)["time"])
            producer.produce(kafka.events, value, key, timestamp=int(at.timestamp() * 1000))
        producer.flush()

    with ready_worker(kafka) as worker:
        arrive(feed[:5])
        wait_until_drained(kafka, worker.check)
    arrive(feed[5:])
    with ready_worker(kafka) as worker:
        ahead = event("A", 83, "map", 30, start=start)
        deliver(kafka, [ahead], worker)
        # A sender's own timestamp does not vouch for it.
        producer.produce(kafka.events, ahead.value, ahead.key, timestamp=4_000_000_000_000)
        producer.flush()
        wait_until_drained(kafka, worker.check)
    latest = latest_rows(kafka)
    newest = max(hour for _, hour in latest.rows)
    assert newest in (81, 82)  # 82 if the hour turned meanwhile
    assert [latest.rows["A", hour]["closed"] for hour in range(newest + 1)] == [True] * newest + [False]
    tick = event("A", newest, "tick", start=start)
    assert latest.differences(scored_messages([each.value for each in (*feed, tick)], tmp_path)) == []
    assert [each["reason"] for each in read_json(kafka, kafka.rejects)] == ["ahead_of_time"] * 2


def test_a_ten_day_backlog_loses_nothing_that_came_by_other_partitions(kafka, tmp_path):
    feed = [event("A", 0, "admit")]
    for hour in range(240):
        feed += [event("A", hour + 0.5, "map", 60 + hour % 20)]
        feed += [event("A", hour + 0.6, "urine", hour % 50)._replace(key=None, partition=hour % 4)]
    largest = event("A", 5, "gcs", 3, note=random.Random(1).randbytes(499_900).hex())
    feed += [largest._replace(key=None, partition=(int(home_partitions(["A"], 4)[0]) + 1) % 4)]
    deliver(kafka, feed, **{"message.max.bytes": 2_000_000})
    with ready_worker(kafka, "--clock", "event") as worker:
        wait_until_drained(kafka, worker.check)
        assert read_json(kafka, kafka.rejects) == []
        assert latest_rows(kafka).differences(scored_messages([each.value for each in feed], tmp_path)) == []


def test_a_silent_stay_advances_when_the_hour_turns(embedded_broker, tmp_path):
    kafka, ahead = embedded_broker.kafka, tmp_path / "seconds ahead"
    (tmp_path / "sitecustomize.py").write_text(
        f"import os, time\nreal = time.time\ntime.time = lambda: real() + os.stat({str(ahead)!r}).st_size\n"
    )
    ahead.touch()
    start = datetime.now(UTC) - timedelta(minutes=1)
    feed = [event("A", 0, *reading, start=start) for reading in [("admit",), ("gcs", 8), ("sbp", 80)]]
    options = worker_options(kafka, "--scores", "qsofa")
    with WorkerProcess(
        kafka, options, os.environ | {"PYTHONPATH": f"{tmp_path}{os.pathsep}{ROOT}"}
    ) as worker:
        worker.wait_until_ready()
        deliver(kafka, feed, worker)
        before, seen = latest_rows(kafka).rows, samples(worker)
        os.truncate(ahead, 5 * 3600)
        until(lambda: len(latest_rows(kafka).rows) >= len(before) + 5)
        until(lambda: samples(worker)["msofa_stale_stays",] == 1)
    assert seen["msofa_qsofa", "A"] == before["A", 0]["qsofa"] == 2
    assert seen["msofa_stale_stays",] == 0
    *closed, newest = (row for _, row in sorted(latest_rows(kafka).rows.items()))
    assert all(row["closed"] for row in closed)
    assert (newest["closed"], newest["stale"], newest["sofa"]) == (False, True, 3)


def test_closed_hours_keep_their_model_after_a_restart_with_one_of_other_inputs(kafka, tmp_path):
    other = tmp_path / "other.json"
    other.write_bytes(to_json(load_model()).replace(b'"column":"map"', b'"column":"map_mean"'))
    assert "map_mean" in load_model(other).inputs
    feed = [event("A", 0, "admit"), event("A", 0.5, "map", 80), event("A", 3.5, "map", 75)]
    later = [event("A", 0.6, "platelets", 30), event("A", 5.5, "map", 75)]
    with ready_worker(kafka, "--clock", "event", "--model", str(other)) as worker:
        deliver(kafka, feed, worker)
    with ready_worker(kafka, "--clock", "event") as worker:
        until(lambda: latest_rows(kafka).rows["A", 4]["model"] == load_model().version)
        deliver(kafka, later, worker)
        risk = samples(worker)["msofa_risk", "A"]
    values = [each.value for each in feed + later]
    before, after = (
        scored_messages(values, tmp_path, "--model", str(other)),
        scored_messages(values, tmp_path),
    )
    expected = {key: row if key[1] < 4 else row | after[key] for key, row in before.items()}
    assert latest_rows(kafka).differences(expected) == []
    assert risk == after["A", 6]["risk"] != before["A", 6]["risk"]


def test_a_later_claim_stops_an_owner_until_the_group_confirms_it(kafka, tmp_path):
    feed = [
        event(stay, hour, code, value)
        for hour, code, value in [(0, "admit", None), (1, "gcs", 5)]
        for stay in "ABCDEF"
    ]
    control_headers = ControlHeaders.of(connect(kafka).id, kafka.events)
    producer = Producer(producer_config(kafka))
    with ready_worker(kafka, "--clock", "event") as worker:
        deliver(kafka, feed[:6], worker)
        for partition in range(4):
            claim = b'{"format": 1, "control": "claim"}'
            producer.produce(
                kafka.events, claim, partition=partition, headers=control_headers.for_control(partition)
            )
        producer.flush()
        deliver(kafka, feed[6:], worker)
    fenced = [
        at for line in worker.log if line["message"].startswith("another worker") for at in line["partitions"]
    ]
    assert sorted(fenced) == [0, 1, 2, 3]
    assert latest_rows(kafka).differences(scored_messages([each.value for each in feed], tmp_path)) == []


def test_a_worker_that_froze_while_taking_over_does_not_halt_at_its_successors_checkpoint(kafka, tmp_path):
    frozen = tmp_path / "frozen"
    (tmp_path / "sitecustomize.py").write_text(
        "import os, signal, scorer.worker.loop as loop\n"
        "read = loop.read_changelog\n"
        "def read_later(*arguments):\n"
        f"    if not os.path.exists({str(frozen)!r}):\n"
        f"        os.mkdir({str(frozen)!r})\n"
        "        os.kill(os.getpid(), signal.SIGSTOP)\n"
        "    return read(*arguments)\n"
        "loop.read_changelog = read_later\n"
    )
    feed = [event(stay, 0, *reading) for reading in [("admit",), ("gcs", 5)] for stay in "ABCDEF"]
    options = worker_options(kafka, "--clock", "event")
    with WorkerProcess(kafka, options, os.environ | {"PYTHONPATH": f"{tmp_path}{os.pathsep}{ROOT}"}) as slow:
        until(frozen.exists)
        with ready_worker(kafka, "--clock", "event") as successor:
            deliver(kafka, feed[:6], successor)
        slow.process.send_signal(signal.SIGCONT)
        deliver(kafka, feed[6:], slow)
    assert latest_rows(kafka).differences(scored_messages([each.value for each in feed], tmp_path)) == []
