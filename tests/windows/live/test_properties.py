import random
from itertools import groupby

import pytest

from tests.windows.awkward import awkward_stay, awkward_ward
from tests.windows.building import START, event, file_rows
from tests.windows.live.feeding import Feed
from windows.arrays import HOUR
from windows.plan import Plan
from windows.rules import Rules

PLANS = [
    Plan(),
    Plan(Rules.parse("mimic-code")),
    Plan(
        features=(
            "gcs_min_48h",
            "pf_ratio_first_48h",
            "map_sd",
            "ventilated_mean_48h",
            "dopamine_last",
            "weight",
        )
    ),
]


def arrivals(seed, hours, bursts, admit=True):
    """(hour of arrival, event): most on time, some late or too late, some twice, and admissions revised."""
    rng = random.Random(seed)
    events = awkward_ward(seed, stays=3, hours=hours, bursts=bursts)
    events = [each for each in events if admit or each["code"] != "admit"]
    for stay in ("s0", "s1", "s2"):
        events += [event(hour, "tick", stay=stay) for hour in range(0, hours + 30, 20)]
    mistake = event(rng.uniform(5, hours / 2), "discharge", "alive", stay="s0", id="out")
    events += [mistake, {**mistake, "retract": True, "version": 1}]
    earlier = event(-2.5, "admit", stay="s1", id="early")
    events += [earlier, {**earlier, "retract": True, "version": 1}][: rng.randint(0, 2) * admit]
    events += rng.choices(events, k=len(events) // 10)

    def delay(each):
        if each["code"] in ("admit", "discharge", "tick"):
            return rng.uniform(0, 8)
        if rng.random() < 0.02 and each["stay"] != "s0":
            return 360
        if each["code"] in ("antibiotic", "culture"):
            return rng.choice([0, 30, 100, 165 if each["stay"] == "s2" else 0])
        return rng.choice([0, 0, 0, 0, 1, 5, 30, 47, 60])

    timed = [(max((each["time"] - START) / HOUR + delay(each), 0), each) for each in events]
    return sorted(timed, key=lambda pair: pair[0])


def batches(rng, timed, sizes=(1, 3, 10, 60)):
    while timed:
        size = rng.choice(sizes)
        yield [each for _, each in timed[:size]], [hour for hour, _ in timed[:size]]
        timed = timed[size:]


def send_through_restarts(feed, rng, batched):
    for events, arrived in batched:
        feed.send(*events, arrived=arrived)
        feed.advance(arrived[-1])
        if rng.random() < 0.3:
            feed.save()
            if rng.random() < 0.3:
                current = feed.current
                feed.restart()
                assert feed.current == current


@pytest.mark.parametrize("seed", range(2 * len(PLANS)))
def test_the_latest_rows_equal_the_file_through_trimming_and_restarts(seed):
    rng, admit = random.Random(seed), seed < len(PLANS)
    feed = Feed(PLANS[seed % 3], "event", "event" if admit else "first-event")
    send_through_restarts(feed, rng, batches(rng, arrivals(seed, hours=500, bursts=400, admit=admit)))
    probes = [event(1, "map", 40, stay=f"s{stay}") for stay in range(3)]
    assert "too_late" in feed.send(*probes, arrived=1000)  # so data did go
    assert set(feed.reasons) == {"too_late"}
    assert feed.rows() == file_rows(feed.accepted, PLANS[seed % 3])


@pytest.mark.parametrize("seed", range(2))
def test_on_the_wall_clock_the_latest_rows_equal_the_file(seed):
    feed, timed = Feed(clock="wall"), arrivals(seed, hours=300, bursts=250)
    for hour in range(0, 420, 3):
        if due := [pair for pair in timed if hour - 3 < pair[0] <= hour]:
            feed.accept([each for _, each in due], [arrived for arrived, _ in due])
        feed.advance(hour)
    newest = [(key[0], row["window_end"]) for key, row in feed.published.items()]
    ticks = [event((end - START) / HOUR, "tick", stay=stay) for stay, end in newest]
    assert len(feed.published) > 400
    assert feed.rows() == file_rows(feed.accepted + ticks)


@pytest.mark.parametrize("seed", range(6))
def test_batching_and_crashes_change_neither_verdicts_nor_rows(seed):
    rng, timed = random.Random(seed), arrivals(seed, hours=120, bursts=80)
    steady = Feed()
    steady.send(*(each for _, each in timed), arrived=[hour for hour, _ in timed])

    crashing, position, saved = Feed(), 0, (0, [])
    while position < len(timed):
        events, arrived = next(batches(rng, timed[position:]))
        crashing.send(*events, arrived=arrived)
        position += len(events)
        if rng.random() < 0.3:
            crashing.save()
            saved = position, list(crashing.reasons)
        elif rng.random() < 0.2:  # what was published since the save stays published
            crashing.restart()
            crashing.republish, (position, crashing.reasons) = [0], (saved[0], list(saved[1]))
    assert crashing.reasons == steady.reasons
    assert crashing.published == steady.published


def troubled_arrivals(rng, stay, admit):
    """A stay with mistaken admits, discharges and infections, retries days late, and perhaps an outage."""
    hours = rng.choice([1, 30, 60, 120, 175, 260])
    events = awkward_stay(rng, stay, hours, rng.randint(10, 60), admit)
    events = [each for each in events if each["code"] != "discharge"]
    events += [
        event(hour, "heart_rate", 80, stay=stay) for hour in range(0, hours + rng.choice([0, 100]), 12)
    ]
    for number in range(rng.randint(0, 3)):
        code = rng.choice(["discharge", "culture", "antibiotic", *["admit"] * 2 * admit])
        mistake = event(rng.choice([-30, -3, 2, 30, hours / 2, hours]), code, stay=stay, id=f"m{number}")
        events += [mistake] * rng.randint(1, 3) + [{**mistake, "retract": True, "version": 1}] * rng.randint(
            0, 2
        )
    outage_from, outage = rng.uniform(0, hours + 60), rng.choice([0, 0, 80, 200])
    for each in events:
        prompt = each.get("id") == "in" or each["code"] == "heart_rate"
        due = max((each["time"] - START) / HOUR, 0) + (
            0 if prompt else rng.choice([0, 0, 5, 47, 60, 120, 165])
        )
        yield due + outage * (due > outage_from), each


@pytest.mark.parametrize(("clock", "admit"), [("wall", True), ("event", False)])
def test_the_latest_rows_equal_the_file_through_mistakes_parking_and_shrinking(clock, admit):
    rng, feed = random.Random(1), Feed(clock=clock, admit="event" if admit else "first-event")
    timed = [pair for stay in range(20) for pair in troubled_arrivals(rng, f"s{stay}", admit)]
    timed.sort(key=lambda pair: pair[0])
    for now in range(0, int(timed[-1][0]) + 30, 12):
        if due := [pair for pair in timed if now - 12 < pair[0] <= now]:
            feed.send(*(each for _, each in due), arrived=[arrived for arrived, _ in due])
        assert feed.advance(now) == []
        if rng.random() < 0.4:
            feed.save()
            if rng.random() < 0.3:
                feed.restart()
    ends = [(key[0], row["window_end"]) for key, row in feed.published.items() if clock == "wall"]
    ticks = [event((end - START) / HOUR, "tick", stay=stay) for stay, end in ends]
    assert feed.rows() == file_rows(feed.accepted + ticks)


def shuffled_log(rng, timed):
    """(event, hour) as one partition gets them, with None for a clock record. Some are passed on late."""
    log, away, told = [], [], -1
    for hour, each in timed:
        (away if rng.random() < 0.5 else log).append((each, hour))
        if rng.random() < 0.02 or (away and hour - away[0][1] > 24):
            log, away = log + away, []
        if hour - told > 12:
            log.append((None, told := hour))
    return log + away


def apply(feed, records):
    for is_event, run in groupby(records, lambda record: record[0] is not None):
        if is_event:
            feed.accept(*zip(*run, strict=True))
            feed.flush()
            continue
        for _, hour in run:
            assert feed.advance(hour) == []


@pytest.mark.parametrize("admit", [True, False])
@pytest.mark.parametrize("clock", ["wall", "event"])
def test_the_rows_are_the_files_whatever_the_order_the_batching_and_the_crashes(clock, admit):
    rng = random.Random(2)
    timed = [pair for stay in range(8) for pair in troubled_arrivals(rng, f"s{stay}", admit)]
    log = shuffled_log(rng, sorted(timed, key=lambda pair: pair[0]))
    steady, crashing = (Feed(clock=clock, admit="event" if admit else "first-event") for _ in range(2))
    apply(steady, log)

    position, saved = 0, (0, [])
    while position < len(log):
        size = rng.choice([1, 5, 30, 100])
        apply(crashing, log[position : position + size])
        position += size
        if rng.random() < 0.5:
            crashing.save()
            saved = position, list(crashing.reasons)
        elif rng.random() < 0.5:
            crashing.restart()
            crashing.republish, (position, crashing.reasons) = [0], (saved[0], list(saved[1]))
    assert (crashing.reasons, crashing.published) == (steady.reasons, steady.published)
    ends = [(key[0], row["window_end"]) for key, row in steady.published.items() if clock == "wall"]
    ticks = [event((end - START) / HOUR, "tick", stay=stay) for stay, end in ends]
    assert steady.rows() == file_rows(steady.accepted + ticks)
