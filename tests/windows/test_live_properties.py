import random

import pytest

from tests.windows.awkward import awkward_ward
from tests.windows.building import START, event, file_rows
from tests.windows.feeding import Feed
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
        if each["code"] in ("antibiotic", "culture"):
            return rng.choice([0, 30, 100, 165, 200])
        return rng.choice([0, 0, 0, 0, 1, 5, 30, 47, 60])

    timed = [(max((each["time"] - START) / HOUR + delay(each), 0), each) for each in events]
    return sorted(timed, key=lambda pair: pair[0])


def batches(rng, timed, sizes=(1, 3, 10, 60)):
    while timed:
        size = rng.choice(sizes)
        yield [each for _, each in timed[:size]], [hour for hour, _ in timed[:size]]
        timed = timed[size:]


@pytest.mark.parametrize("seed", range(12))
def test_the_last_word_equals_the_file_through_trimming_and_restarts(seed):
    rng, admit = random.Random(seed), seed % 4 > 0
    feed = Feed(PLANS[seed % 3], "event", "event" if admit else "first-event")
    for events, arrived in batches(rng, arrivals(seed, hours=500, bursts=400, admit=admit)):
        feed.send(*events, arrived=arrived)
        if rng.random() < 0.3:
            feed.save()
            if rng.random() < 0.3:
                current = feed.current
                feed.restart()
                assert feed.current == current
    assert set(feed.reasons) == {"too_late"}
    assert feed.rows() == file_rows(feed.accepted, PLANS[seed % 3])


@pytest.mark.parametrize("seed", range(4))
def test_on_the_wall_clock_the_last_word_equals_the_file(seed):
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
