"""What a worker does on either driver: Kafka or the store."""

import json
from datetime import UTC, datetime, timedelta

from coefficients.model.file import load_model, to_json
from tests.support.latest_rows import scored_messages
from tests.support.messy_feed import Message, wave
from tests.support.waiting import until
from tests.support.workers import event, samples

AWKWARD = 'a "b"\\\nü'


def test_bad_messages_are_rejected_alone_and_the_gauges_follow_the_stays(driver, tmp_path):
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
    with driver.worker(clock="event") as worker:
        assert worker.get("/healthz") == (200, "ok\n")
        feed = [
            *good[:4],
            *(Message(b"k", value) for value in bad),
            *good[4:],
            event("waiting", 1, "map", 60),
        ]
        driver.deliver(feed, worker)

        rejects = driver.read("rejects")
        assert [each["reason"] for each in sorted(rejects, key=lambda each: each["offset"])] == list(
            bad.values()
        )
        assert len({(each["partition"], each["offset"]) for each in rejects}) == len(bad)
        assert all(each["detail"] and each["topic"].endswith(".events") for each in rejects)
        implausible = event("stale", 1, "map", 9999)
        expected = scored_messages([message.value for message in (*good, implausible)], tmp_path)
        assert expected["stale", 9]["refused"] == ["cardiovascular"]
        assert driver.rows().differences(expected) == []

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

        driver.deliver([event(AWKWARD, 3, "discharge", "alive")], worker)
        assert not [key for key in samples(worker) if AWKWARD in key]

        habits = [message for message in wave(5, stays=4) if message.shows_in_rows]
        habits = [each._replace(key=json.loads(each.value)["stay_id"].encode()) for each in habits]
        driver.deliver(habits, worker)
        rows = driver.rows()
        rows.top = {key: row for key, row in rows.top.items() if key[0].startswith("synthetic")}
        assert rows.differences(scored_messages([each.value for each in habits], tmp_path)) == []
    assert all({"time", "level", "message"} <= line.keys() for line in worker.log)
    assert not any(word in json.dumps(list(worker.log)) for word in ("43.21", "North", "stale", "silent"))


def test_after_three_days_off_the_missed_hours_close(driver, tmp_path):
    start = datetime.now(UTC).replace(minute=0, second=0, microsecond=0) - timedelta(hours=80)
    feed = [event("A", 0, "admit", start=start)]
    feed += [event("A", hour + 0.5, "urine", 5 + hour, start=start) for hour in range(77)]
    times = [int(datetime.fromisoformat(json.loads(each.value)["time"]).timestamp() * 1000) for each in feed]
    with driver.worker() as worker:
        driver.deliver(feed[:5], worker, times[:5])
    driver.deliver(feed[5:], None, times[5:])
    with driver.worker() as worker:
        ahead = event("A", 83, "map", 30, start=start)
        driver.deliver([ahead], worker)
        driver.deliver([ahead], worker, [4_000_000_000_000])  # a sender's own timestamp does not vouch for it
    latest = driver.rows()
    newest = max(hour for _, hour in latest.rows)
    assert newest in (81, 82)  # 82 if the hour turned meanwhile
    assert [latest.rows["A", hour]["closed"] for hour in range(newest + 1)] == [True] * newest + [False]
    tick = event("A", newest, "tick", start=start)
    assert latest.differences(scored_messages([each.value for each in (*feed, tick)], tmp_path)) == []
    assert [each["reason"] for each in driver.read("rejects")] == ["ahead_of_time"] * 2


def test_closed_hours_keep_their_model_after_a_restart_and_an_erased_stay_stays_gone(driver, tmp_path):
    other = tmp_path / "other.json"
    other.write_bytes(to_json(load_model()).replace(b'"column":"map"', b'"column":"map_mean"'))
    assert "map_mean" in load_model(other).inputs
    feed = [event("A", 0, "admit"), event("A", 0.5, "map", 60), event("A", 3.5, "map", 50)]
    later = [event("A", 0.6, "platelets", 30), event("A", 5.5, "map", 55)]
    with driver.worker(clock="event", model=other) as worker:
        driver.deliver([*feed, event("to erase", 0, "admit", bed="erased bed")], worker)
        until(lambda: driver.rows().rows["to erase", 0])
        driver.erase(["to erase"])
        assert not [key for key in samples(worker) if "to erase" in key]
        until(lambda: b"erase" not in b"".join(driver.table("changelog").values()))
    with driver.worker(clock="event") as worker:
        until(lambda: driver.rows().rows["A", 4]["model"] == load_model().version)
        driver.deliver(later, worker)
        seen = samples(worker)
    assert seen["msofa_active_stays",] == 1
    values = [each.value for each in feed + later]
    before, after = (
        scored_messages(values, tmp_path, "--model", str(other)),
        scored_messages(values, tmp_path),
    )
    expected = {key: row if key[1] < 4 else row | after[key] for key, row in before.items()}
    assert driver.rows().differences(expected) == []
    assert seen["msofa_risk", "A"] == after["A", 6]["risk"] != before["A", 6]["risk"]
