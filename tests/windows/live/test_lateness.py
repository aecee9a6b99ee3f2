"""An event is late only if its data is gone, and data goes only 8 days after it arrived."""

from itertools import permutations

import pytest

from tests.windows.building import at, event, file_rows
from tests.windows.live.feeding import Feed

SECOND, DAY, YEAR = 1 / 3600, 24, 365 * 24
YEAR_2099, YEAR_1970 = 72 * YEAR, -57 * YEAR
CLOCKS = pytest.mark.parametrize("clock", ["wall", "event"])


def retraction(made):
    return {**made, "retract": True, "version": 1}


def admitted(clock="event"):
    feed = Feed(clock=clock)
    feed.send(event(0, "admit", id="in"), event(0, "platelets", 90))
    return feed


def chart(feed, first, last, also=lambda hour: (), every=12):
    """Results every 3 h as they happen, sent with a clock record `every` so many hours."""
    for hour in range(first + every, last + 1, every):
        results = [event(hour - ago, "map", 60 + hour % 19, id="m") for ago in range(every - 3, -1, -3)]
        feed.send(*results, *also(hour), arrived=hour)
        feed.advance(hour)


def agrees_with_the_file(feed):
    """On the wall clock, a stay has come as far as a tick would take it."""
    reached = [event(max(feed.column("hour")), "tick")] if feed.settings[1] == "wall" else []
    return feed.rows() == file_rows(feed.accepted + reached)


def state_bytes(feed):
    feed.save(whole=True)
    return len(feed.segments[-1])


@CLOCKS
@pytest.mark.parametrize(("code", "value"), [("bilirubin", 7), ("culture", None), ("discharge", "alive")])
def test_every_code_may_be_8_days_late_but_not_9(clock, code, value):
    feed = admitted(clock)
    chart(feed, 0, 20 * DAY)
    late = [event(12 * DAY + SECOND, code, value), event(11 * DAY, code, value)]
    assert feed.send(*late, arrived=20 * DAY) == ["too_late"]
    assert feed.accepted[-1] is late[0] and agrees_with_the_file(feed)


@CLOCKS
def test_a_late_event_can_itself_be_retracted_for_8_days(clock):
    feed, late = admitted(clock), event(5 * DAY, "bilirubin", 7, id="b")
    chart(feed, 0, 12 * DAY)
    assert feed.send(late, arrived=12 * DAY) == []
    chart(feed, 12 * DAY, 20 * DAY)
    assert feed.send(retraction(late), arrived=20 * DAY) == []
    assert not any(feed.column("liver")) and agrees_with_the_file(feed)


@CLOCKS
def test_a_history_that_arrives_at_once_may_come_in_any_order(clock):
    feed = Feed(clock=clock)
    for day in range(30, 0, -1):
        feed.send(event(day * DAY, "map", 50 + day), arrived=60 * DAY - day * 6)
        feed.advance(60 * DAY - day * 6)
    assert feed.send(event(0, "admit"), arrived=60 * DAY) == []
    assert feed.reasons == [] and agrees_with_the_file(feed)


@CLOCKS
def test_a_gap_in_the_data_can_be_filled_whenever(clock):
    feed = admitted(clock)
    chart(feed, 0, 3 * DAY)
    chart(feed, 20 * DAY, 25 * DAY)
    assert feed.send(event(1, "gcs", 3), event(4 * DAY, "gcs", 3), arrived=25 * DAY) == ["too_late"]
    assert agrees_with_the_file(feed)


def test_after_a_long_outage_a_message_that_was_passed_on_is_not_late():
    feed = admitted("wall")
    feed.send(event(50, "discharge", "alive"), event(1, "map", 50, stay="B"), arrived=50)
    assert feed.advance(20 * DAY) == []
    assert feed.send(event(2, "bilirubin", 7), event(0, "admit", stay="B"), arrived=2) == []
    assert (feed.column("liver")[2], feed.column("map", "B")[1]) == (3, 50)


@pytest.mark.parametrize("standing", [0, 7 * DAY])
def test_two_results_mistyped_30_days_ahead_lock_nothing(standing):
    feed, slips = admitted(), [event(30 * DAY + hour, "map", 60, id="m") for hour in (0, 1)]
    feed.send(*slips)
    for hour in range(0, standing + 1, 12):
        feed.advance(hour)
    feed.send(event(1, "map", 50), arrived=standing)
    assert agrees_with_the_file(feed)
    feed.send(*map(retraction, slips), arrived=standing)
    assert feed.column("hour") == [0, 1]
    feed.send(event(2, "discharge", "alive"), arrived=standing)
    assert (feed.reasons, feed.column("map")) == ([], [None, 50, 50]) and agrees_with_the_file(feed)


def test_a_result_mistyped_ahead_and_left_standing_costs_no_event_and_few_rows():
    feed, slip = admitted(), event(60 * DAY, "bilirubin", 7, id="b")
    feed.send(slip)
    chart(feed, 0, 20 * DAY, every=DAY)
    feed.send(event(20 * DAY + 1, "map", 30), arrived=20 * DAY + 1)
    assert 24 <= len(feed.sent) < 200 and len(feed.published) == 60 * DAY + 1
    feed.send(retraction(slip), arrived=20 * DAY + 1)
    assert feed.reasons == [] and agrees_with_the_file(feed)


def test_a_mistyped_last_event_does_not_lock_a_stay_that_then_falls_silent():
    feed = admitted()
    chart(feed, 0, 3 * DAY)
    feed.send(event(40 * DAY, "map", 60), arrived=4 * DAY)
    for day in range(4, 30):
        feed.advance(day * DAY)
    assert feed.send(event(30 * DAY, "map", 50), arrived=30 * DAY) == [] and agrees_with_the_file(feed)


@pytest.mark.parametrize("typo", [30 * DAY, -30 * DAY, YEAR_2099, YEAR_1970])
def test_a_mistyped_first_event_locks_nothing_where_it_admits(typo):
    feed, slip = Feed(admit="first-event"), event(typo, "map", 60, id="m")
    right = [event(0, "map", 70), event(2, "map", 50)]
    feed.send(slip)
    feed.advance(0)
    assert feed.send(*right) == []
    assert len(feed.published) == (3 if abs(typo) > YEAR else 30 * DAY + 1 + 2 * (typo < 0))
    assert feed.send(retraction(slip)) == [] and feed.rows() == file_rows(right)


@pytest.mark.parametrize(
    ("clock", "typo"),
    [("wall", -YEAR), ("event", -YEAR), ("event", 30 * DAY), ("event", YEAR_2099), ("event", YEAR_1970)],
)
def test_a_mistyped_admission_can_be_corrected_after_readings_have_come(clock, typo):
    feed, slip, readings = Feed(clock=clock), event(typo, "admit", id="in"), [event(2, "map", 60)]
    reasons = feed.send(slip, *readings, arrived=2)
    assert reasons == ["stay_too_long"] * (abs(typo) > YEAR)
    feed.advance(1.5)
    assert feed.send(retraction(slip), event(0, "admit", id="in"), arrived=2) == []
    assert feed.rows() == file_rows([event(0, "admit"), *readings])


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_an_admission_is_corrected_in_any_order(order):
    feed, slip = Feed(), event(-30, "admit", id="in")
    for step in order:
        feed.send([slip, retraction(slip), event(0, "admit", id="in")][step])
    chart(feed, 0, 12 * DAY, every=DAY)
    assert feed.send(slip, arrived=12 * DAY) == ["too_late"]  # a retry must not bring it back
    assert feed.column("window_end")[0] == at(0) and agrees_with_the_file(feed)


def test_a_discharge_mistyped_far_ahead_can_be_corrected():
    feed, slip = admitted(), event(30 * DAY, "discharge", "alive", id="out")
    feed.send(slip, slip)
    assert feed.column("hour")[-1] == 30 * DAY
    assert feed.send(retraction(slip), event(3, "discharge", "alive", id="out")) == []
    assert feed.column("hour") == [0, 1, 2, 3] and agrees_with_the_file(feed)


@pytest.mark.parametrize(("clock", "ahead"), [("wall", "ahead_of_time"), ("event", "stay_too_long")])
@pytest.mark.parametrize("days", [0, 12])
def test_wrong_device_clocks_change_nothing(clock, ahead, days):
    feed = admitted(clock)
    chart(feed, 0, days * DAY, every=DAY)
    for code, value in [("dopamine", 20), ("discharge", "dead")]:
        slips = event(YEAR_2099, code, value), event(YEAR_1970, code, value)
        assert (feed.send(*slips, arrived=days * DAY), feed.sent) == ([ahead, "stay_too_long"], [])
    feed.send(event(days * DAY + 1, "discharge", "alive"), arrived=days * DAY + 1)
    assert feed.column("outcome")[-1] == "alive" and agrees_with_the_file(feed)


@pytest.mark.parametrize("admit", ["event", "first-event"])
def test_a_new_owner_withdraws_only_hours_that_a_stay_with_wrong_clocks_can_have_had(admit):
    feed, slip = Feed(admit=admit), event(9, "map", 70, id="slip")
    feed.send(event(0, "admit"), event(1, "map", 80), event(YEAR_2099, "map", 50), event(YEAR_1970, "gcs", 3))
    feed.accept([slip, retraction(slip)])
    assert [hour for update in feed.stream.flush([0]) for _, hour, _ in update.withdrawn] == [*range(2, 10)]


def test_wrong_device_clocks_before_the_admit_change_nothing():
    feed = Feed()
    feed.send(event(YEAR_2099, "map", 50), event(YEAR_2099 + 1, "map", 50), event(YEAR_1970, "dopamine", 20))
    feed.advance(1)
    feed.send(event(0, "admit"), event(2, "map", 80))
    assert (feed.reasons, feed.column("cardiovascular")) == ([], [0, 0, 0])


def test_an_explicit_admit_cannot_move_a_start_whose_data_is_gone():
    feed = Feed(admit="first-event")
    chart(feed, 0, 16 * DAY)
    assert feed.send(event(15 * DAY, "admit"), arrived=16 * DAY) == ["too_late"]
    assert agrees_with_the_file(feed)


SENDERS = {
    "no other": lambda hour: [],
    "a monitor at 1 Hz": lambda hour: [event(hour - ago * SECOND, "heart_rate", 80) for ago in range(300)],
    "a repeated admit": lambda hour: [event(0, "admit", id="in")] * (hour % DAY == 0),
    "a stopped clock": lambda hour: [event(5, "heart_rate", 80)],
    "a clock in 1970": lambda hour: [event(YEAR_1970 + hour, "heart_rate", 80)],
    "a clock in 2099": lambda hour: [event(YEAR_2099 + hour, "heart_rate", 80)],
    "a result mistyped ahead": lambda hour: [event(46 * DAY, "heart_rate", 80)] * (hour == DAY),
    "a discharge long ago": lambda hour: [event(30, "discharge", "alive")] * (hour == 2 * DAY),
}


@pytest.mark.parametrize(
    ("clock", "sender"), [*(("event", name) for name in SENDERS), ("wall", "a clock a month behind")]
)
def test_the_state_of_a_long_stay_levels_off(clock, sender):
    feed, also = admitted(clock), SENDERS.get(sender, lambda hour: [event(hour - 30 * DAY, "sbp", 99)])
    chart(feed, 0, 25 * DAY, also, DAY)
    size = state_bytes(feed)
    chart(feed, 25 * DAY, 45 * DAY, also, DAY)
    assert state_bytes(feed) < 1.05 * size
    assert sum(each["code"] == "map" for each in feed.accepted) == 45 * 8
    assert agrees_with_the_file(feed)


def test_events_wait_8_days_for_their_admit():
    feed = Feed(clock="wall")
    feed.send(event(0, "creatinine", 4), event(0, "map", 50, stay="B"))
    feed.send(event(0, "hospital_outcome", "dead", stay="C"))
    assert (feed.advance(0), feed.advance(8 * DAY - 1), feed.stream.counts().awaiting) == ([], [], 3)
    feed.send(event(2, "admit"), arrived=8 * DAY - 1)
    assert feed.column("renal")[0] == 3
    expired = [(reject.reason, reject.stay_id) for reject in feed.advance(8 * DAY)]
    assert (expired, feed.stream.counts().awaiting) == ([("no_admit", "B"), ("no_admit", "C")], 0)


def test_a_stay_that_is_never_admitted_levels_off():
    feed = Feed()
    chart(feed, 0, 20 * DAY, every=DAY)
    size = state_bytes(feed)
    chart(feed, 20 * DAY, 40 * DAY, every=DAY)
    assert state_bytes(feed) < 1.05 * size


def test_an_ended_stay_shrinks_takes_its_outcome_months_later_and_is_forgotten_after_180_days():
    feed, wrong = admitted("wall"), event(100 * DAY, "hospital_outcome", "alive", id="o")
    chart(feed, 0, 7 * DAY, lambda hour: [event(hour - ago / 10, "heart_rate", 80) for ago in range(120)])
    feed.send(event(7 * DAY, "discharge", "alive"), arrived=7 * DAY)
    last, size = feed.published["A", 7 * DAY], state_bytes(feed)
    for day in (8, 17):
        feed.advance(day * DAY)
    feed.save()
    assert len(feed.segments) == 1 and len(feed.segments[0]) < size / 3
    feed.restart()
    assert feed.send(event(0, "admit"), event(7 * DAY, "map", 30), arrived=17 * DAY) == ["too_late"] * 2
    feed.send(wrong, arrived=100 * DAY)
    feed.advance(170 * DAY)
    feed.send(retraction(wrong), event(5, "hospital_outcome", "dead"), arrived=170 * DAY)
    assert feed.sent == [last | {"hospital_outcome": "dead"}]
    feed.advance(188 * DAY)
    feed.save()
    feed.restart()
    assert sum(feed.stream.counts()) == 0


@pytest.mark.parametrize(("clock", "admit"), [("wall", "event"), ("event", "first-event")])
def test_a_parked_stay_shrinks_and_still_fills_its_gap(clock, admit):
    feed = Feed(clock=clock, admit=admit)
    feed.send(event(0, "admit" if admit == "event" else "tick"), event(0, "dopamine", 9))
    chart(feed, 0, 8 * DAY, lambda hour: [event(hour - ago / 10, "heart_rate", 80) for ago in range(120)])
    size = state_bytes(feed)
    for day in (12, 17):
        feed.advance(day * DAY)
    assert state_bytes(feed) < size * 0.6
    assert feed.send(event(100, "culture"), event(17 * DAY, "map", 90), arrived=17 * DAY) == ["too_late"]
    assert feed.current["A"]["hour"] >= 17 * DAY and agrees_with_the_file(feed)
