"""Every score on the stream equals the file's, whatever was late, forgotten or restarted."""

import random
from dataclasses import replace
from functools import cache

import pytest

from tests.windows.awkward import awkward_ward
from tests.windows.building import START, at, event, file_rows
from tests.windows.live.feeding import Feed
from tests.windows.live.test_properties import arrivals, batches, send_through_restarts
from tests.windows.scores.crowding import EVERY_SCORE, reading, score_events
from tests.windows.test_properties import LABELS
from windows.arrays import HOUR
from windows.catalogue import CATALOGUE
from windows.plan import Plan
from windows.scores import NAMES


def late_arrivals(seed, hours):
    rng = random.Random(seed)
    timed = [pair for pair in arrivals(seed, hours, hours // 4) if pair[1]["code"] != "age" or seed % 3 == 0]
    for each in score_events(seed, 3, hours):
        timed.append((max((each["time"] - START) / HOUR + rng.choice([0, 0, 0, 0, 1, 5, 30, 47]), 0), each))
    return sorted(timed, key=lambda pair: pair[0])


def test_the_latest_rows_equal_the_file_through_trimming_and_restarts():
    seen = set()
    for seed in range(2):
        rng, plan = random.Random(seed), EVERY_SCORE[seed % 2]
        feed = Feed(plan)
        send_through_restarts(feed, rng, batches(rng, late_arrivals(seed, hours=420), sizes=(1, 5, 20, 50)))
        expected = file_rows(feed.accepted, plan)
        assert feed.rows() == expected, seed
        seen |= {
            name for row in expected.values() for name in NAMES if row[name] is not None and row["hour"] > 220
        }
    assert seen == set(NAMES)  # each was still being carried after its stay's first events were forgotten


@cache
def sixty_hours(which):
    """A plan with every score on, some events, and their rows in a file."""
    events = [event(0.5, "admit", stay=f"s{stay}") for stay in range(6)] + score_events(1, 6, 60)
    events += [event(hour, "tick", stay=f"s{stay}") for stay in range(6) for hour in range(1, 61)]
    events = [each for each in events if each["time"] <= at(60)]
    return EVERY_SCORE[which], events, file_rows(events, EVERY_SCORE[which])


@pytest.mark.parametrize("name", NAMES)
def test_alone_and_hour_by_hour_a_score_equals_the_file_with_all_on(name):
    """So its own reach is enough, and `Plan.codes` names all that it reads."""
    whole, events, expected = sixty_hours(NAMES.index(name) % 2)
    plan = replace(whole, scores=(name,), site_tables=whole.site_tables if name == "a2best2" else ())
    feed, needed = Feed(plan), [each for each in events if each["code"] in plan.codes]
    feed.send(*(each for each in needed if each["time"] <= at(1)))
    for hour in range(1, 60):
        feed.send(*(each for each in needed if at(hour) < each["time"] <= at(hour + 1)))

    def own(rows):
        columns = [column for column in rows["s0", 0] if column.split("_")[0] == name]
        return {key: {column: row[column] for column in columns} for key, row in rows.items()}

    assert any(row[name] is not None for row in feed.published.values())
    assert own(feed.published) == own(expected)


@pytest.mark.parametrize("seed", range(6))
def test_no_row_depends_on_a_later_event_or_on_the_order(seed):
    rng, plan = random.Random(seed), EVERY_SCORE[seed % 2]
    events = awkward_ward(seed, stays=6, hours=120) + score_events(seed, 6, 60)
    whole = file_rows(events, plan)
    for cut in (1, 2, rng.randint(3, 23), 24, 25, rng.randint(26, 59)):
        known = [each for each in events if each["time"] <= at(cut)] * 2
        known += [event(cut, "tick", stay=f"s{stay}") for stay in range(6)]
        rng.shuffle(known)
        early = file_rows(known, plan)
        assert len(early) >= 6 * cut
        for key, row in early.items():
            assert row | dict.fromkeys(LABELS) == whole[key] | dict.fromkeys(LABELS)


def test_scores_change_no_other_column():
    events = awkward_ward(0, stays=6) + score_events(0, 6, 60)
    with_scores = file_rows(events, EVERY_SCORE[0])
    for key, row in file_rows(events).items():
        assert row.items() <= with_scores[key].items()


def test_a_score_asks_for_known_codes_and_has_carried_state_of_its_own():
    scores = EVERY_SCORE[0].declared_scores.values()
    assert EVERY_SCORE[0].codes <= CATALOGUE.keys()
    assert len({score.number for score in scores}) == len(NAMES)
    assert all(0 <= score.number <= 26 and len(score.all_tables) <= 4 for score in scores)
    assert "heart_rate" not in Plan(scores=("qsofa",)).codes


ON = Plan(scores=("saps2", "qsofa"))


def chart(feed, hours):
    """A pulse of 30 (11 points) in hour 20 alone."""
    for hour in hours:
        feed.send(
            reading(hour, "heart_rate", 30 if hour == 20 else 80), reading(hour, "sbp", 110), arrived=hour
        )
        feed.advance(hour)


def restart_with(feed, plan):
    feed.save(whole=True)
    feed.settings = (plan, *feed.settings[1:])
    feed.restart()


@pytest.mark.parametrize(
    ("switched_on", "expected"), [(10, 11), (100, 11), (190, 11), (260, None), (300, None)]
)
def test_a_score_switched_on_later_is_right_or_null(switched_on, expected):
    feed = Feed()
    feed.send(event(0, "admit"))
    chart(feed, range(0, switched_on, 5))
    restart_with(feed, ON)
    chart(feed, range(switched_on, switched_on + 40, 5))
    assert feed.current["A"]["saps2"] == expected
    assert feed.current["A"]["qsofa"] == 0  # it needs no past


def test_what_was_remembered_before_a_score_was_switched_off_is_not_trusted():
    feed = Feed(ON)
    feed.send(event(0, "admit"))
    chart(feed, range(0, 300, 5))
    assert feed.current["A"]["saps2"] == 11
    restart_with(feed, Plan())
    chart(feed, range(300, 320, 5))
    restart_with(feed, ON)
    chart(feed, [320])
    assert feed.current["A"]["saps2"] is None
