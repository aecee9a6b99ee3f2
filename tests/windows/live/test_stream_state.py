"""The rules of the stream: clocks, parking, ending and models."""

import numpy as np
import pytest

from tests.windows.building import at, checked, event, file_rows
from tests.windows.live.feeding import Feed

SECOND, DAY = 1 / 3600, 24


def admitted(clock="event", **details):
    feed = Feed(clock=clock)
    feed.send(event(0, "admit", id="in", **details), event(0, "platelets", 90))
    return feed


def hours_sent(feed):
    return [(row["hour"], row["closed"]) for row in feed.sent]


def test_only_rows_that_changed_are_published():
    feed = admitted()
    feed.send(event(0.5, "map", 80))
    assert hours_sent(feed) == [(0, True), (1, False)]
    feed.send(event(0.7, "map", 85))
    assert feed.sent == []
    feed.send(event(3, "tick"))
    assert hours_sent(feed) == [(1, True), (2, True), (3, False)]
    feed.send(event(1.5, "map", 60))
    assert hours_sent(feed) == [(2, True), (3, False)]


def test_the_wall_clock_advances_a_silent_stay_then_parks_it_until_its_next_event():
    feed = admitted("wall")
    feed.advance(5)
    assert (feed.current["A"]["hour"], feed.current["A"]["stale"]) == (6, True)
    feed.advance(100)
    assert (feed.column("hour")[-1], feed.column("closed")[-1], feed.current) == (72, True, {})
    assert feed.stream.counts().parked == 1
    feed.send(event(100.5, "map", 60), arrived=100.5)
    assert (feed.column("hour"), feed.current["A"]["map"]) == (list(range(102)), 60)


def test_a_restored_stay_is_on_the_wall_clock_though_it_was_saved_long_before():
    feed = admitted("wall")
    feed.send(event(1, "map", 70, stay="waits"), arrived=1)
    for hours in (80, 90):
        feed.advance(hours)
        feed.save()
    feed.restart()
    feed.send(
        event(10, "map", 60), event(0, "admit", stay="waits"), event(30, "tick", stay="waits"), arrived=90
    )
    assert (feed.column("closed"), feed.current["waits"]["hour"]) == ([True] * 83, 91)


def test_a_test_stay_that_was_left_behind_is_not_counted_as_parked():
    feed = admitted("wall", test=True)
    feed.advance(100)
    assert (feed.current, sum(feed.stream.counts())) == ({}, 0)


def test_a_stay_is_silent_from_its_newest_event_but_a_census_from_its_arrival():
    feed = Feed(clock="wall")
    feed.advance(200)
    feed.send(event(0, "admit"), event(1, "map", 80), event(0, "admit", stay="stream"), arrived=200.5)
    assert (feed.column("hour")[-1], feed.column("hour", "stream")[-1]) == (73, 201)
    assert list(feed.current) == ["stream"]


def test_a_backlog_is_scored_whole():
    feed = admitted("wall")
    times = np.arange(1, 240)
    feed.accept([event(int(hour), "map", 60) for hour in times], times)
    feed.advance(240)
    assert (feed.reasons, feed.column("map")) == ([], [None] + [60] * 241)


@pytest.mark.parametrize("admits", [(0, 5), (5, 0)])
def test_a_second_admit_moves_the_event_clock_in_either_order(admits):
    feed = Feed()
    feed.send(*(event(hour, "admit") for hour in admits))
    assert feed.column("hour") == list(range(6))


def test_a_new_owner_withdraws_the_hours_that_only_the_old_one_could_see():
    feed = admitted()
    feed.save()
    slips = [event(100, "map", 60, id="m"), event(300, "discharge", "dead", id="out")]
    feed.accept(slips)
    feed.accept(every_six_hours(6, 60))
    feed.flush()
    feed.restart()
    feed.republish = [0]
    feed.accept(slips)
    feed.accept(every_six_hours(6, 60))
    feed.send(*({**slip, "retract": True} for slip in slips))
    assert feed.column("hour") == list(range(61))


def test_an_event_may_be_an_hour_ahead_of_its_arrival_but_a_test_stay_any():
    assert admitted("wall").send(event(1, "map", 80), event(1 + SECOND, "map", 80)) == ["ahead_of_time"]
    feed = admitted("wall", test=True)
    assert feed.send(event(30, "map", 80)) == []
    feed.advance(50)
    assert (feed.current["A"]["hour"], feed.current["A"]["test"]) == (30, True)


def test_a_late_discharge_withdraws_hours_and_only_its_retraction_reopens_the_stay():
    feed, discharge = admitted("wall"), event(2.5, "discharge", "alive", id="out")
    feed.advance(6)
    feed.send(discharge, event(0, "admit", id="in"), event(5, "admit"), arrived=6.1)
    feed.advance(8)
    assert (feed.column("outcome"), feed.current) == ([None, None, None, "alive"], {})
    feed.send({**discharge, "retract": True}, arrived=8.1)
    assert (feed.column("discharged"), feed.current["A"]["hour"]) == ([False] * 10, 9)


def test_a_corrected_admission_renumbers_the_hours():
    feed = admitted()
    feed.send(event(5, "tick"))
    feed.send(event(0, "admit", id="in", retract=True))
    assert (feed.published, feed.current) == ({}, {})
    feed.send(event(3, "admit", id="in"))
    assert feed.column("window_end") == [at(3), at(4), at(5)]


def test_a_closed_hour_keeps_its_model():
    feed = Feed()
    feed.stream.switch_model(0, 11)
    feed.send(event(0, "admit"), event(2.5, "map", 80))
    feed.stream.switch_model(0, 22)
    feed.flush()
    assert hours_sent(feed) == [(3, False)]
    feed.save()
    feed.restart()
    feed.send(event(0, "map", 50), event(4, "tick"), event(0, "admit", stay="B"))
    assert (feed.column("model_key"), feed.column("model_key", "B")) == ([11, 11, 11, 22, 22], [22])
    assert feed.stream.model_keys(0) == [11, 22]


def test_hours_that_a_retraction_opens_again_take_the_current_model():
    feed, slip = Feed(), event(50, "map", 80, id="m")
    feed.stream.switch_model(0, 11)
    feed.send(event(0, "admit"), event(2.5, "map", 80), slip)
    for model_key, hour in ((22, 60), (33, 61)):
        feed.stream.switch_model(0, model_key)
        feed.send(event(hour, "map", 80, id="m"))
    feed.send(*(event(hour, "map", id="m", retract=True) for hour in (50, 60, 61)))
    feed.advance(3)
    feed.send(event(70, "tick"))
    assert feed.column("model_key") == [11] * 3 + [33] * 68


def test_a_stay_is_never_split_between_partitions():
    feed = admitted()
    rejects = feed.stream.accept(checked([event(1, "map", 50)]).events, np.array([1]), np.array([at(1)]))
    assert [reject.reason for reject in rejects] == ["wrong_partition"]
    assert (feed.stream.drop(1), feed.stream.drop(0)) == ([], ["A"])


def test_a_monitor_leaves_one_reading_a_minute():
    feed = admitted()
    for minute in range(0, 60, 10):
        feed.send(
            *(event((minute * 60 + second) * SECOND, "map", 60 + second % 7) for second in range(1, 601))
        )
    feed.save(whole=True)
    assert len(feed.segments[-1]) < 1000


def every_six_hours(first, last):
    return [event(hour, "platelets", 90) for hour in range(first, last + 1, 6)]


def agrees_with_the_file(feed):
    return feed.rows() == file_rows(feed.accepted)


def test_a_culture_from_before_admission_can_be_retracted_a_week_later():
    feed, culture = admitted(), event(-20, "culture", id="c")
    feed.send(culture, event(1, "antibiotic"), *every_six_hours(6, 162))
    assert feed.column("sepsis3")[-1] is True
    feed.advance(0)
    feed.advance(7 * DAY)
    assert feed.send({**culture, "retract": True, "version": 1}, arrived=7 * DAY) == []
    assert not any(feed.column("sepsis3"))


@pytest.mark.parametrize("last", [12, 300])
def test_retracting_the_events_after_a_gap_takes_the_gap_back(last):
    feed, slips = admitted(), [event(last + hours, "map", 60, id="m") for hours in (100, 101)]
    feed.send(*every_six_hours(6, last), *slips)
    feed.save()
    feed.restart()
    assert feed.send(*({**slip, "retract": True} for slip in slips)) == []
    assert feed.column("hour")[-1] == last and agrees_with_the_file(feed)


def test_a_late_retry_does_not_bring_a_retracted_admit_back():
    feed, wrong = admitted(), event(-3, "admit", id="wrong")
    feed.send(wrong, {**wrong, "retract": True, "version": 1}, *every_six_hours(6, 72))
    feed.send(wrong)
    assert feed.column("window_end")[0] == at(0)


def test_recomputing_from_hour_0_still_finds_the_last_testable_gcs():
    feed = admitted()
    intubated = [event(hour, "gcs_verbal", "intubated") for hour in (-50, -40, 1)]
    feed.send(event(-60, "gcs_verbal", 2), event(1, "gcs_eye", 1), *intubated, *every_six_hours(6, 162))
    feed.advance(162)
    feed.send(event(0, "antibiotic"), arrived=162)
    assert feed.column("cns")[1] == 2 and agrees_with_the_file(feed)


@pytest.mark.parametrize("early", [event(1.5, "map", 60), event(1.5, "tick")])
def test_a_test_stay_leaves_the_wall_clock_though_events_came_before_its_admit(early):
    feed = Feed(clock="wall")
    feed.advance(500)
    feed.send(early, arrived=500)
    feed.send(event(0, "admit", test=True), arrived=500)
    assert hours_sent(feed) == [(0, True), (1, True), (2, False)]


def test_each_of_many_transfers_is_kept_once():
    feed = admitted()
    moves = [event(move / 1000, "transfer", bed=str(move)) for move in range(1, 5001)]
    feed.send(*moves, *moves)
    feed.save()
    feed.restart()
    feed.send(event(0, "map", 60))
    assert [row["bed"] for row in feed.sent] == [None, "1000", "2000", "3000", "4000", "5000"]


def test_a_flush_of_many_long_stays_comes_in_pieces():
    feed, now = Feed(clock="wall"), 500 * DAY
    feed.advance(now)
    feed.accept([event(0, "admit", stay=str(stay)) for stay in range(20)], arrived=now)
    sizes = [len(update.rows) for update in feed.stream.flush()]
    assert sum(sizes) == 20 * (now + 2) and max(sizes) < 100_000


def test_readings_after_the_last_row_are_counted():
    feed = admitted()
    feed.send(event(2.5, "discharge"), event(2.9, "map", 60), event(9, "admit"), event(9, "map", 45))
    assert feed.stream.take_after_end() == 2
    feed.send(event(1, "map", 60), event(9, "dopamine", 0), event(9, "hospital_outcome", "dead"))
    assert feed.stream.take_after_end() == 0


def test_a_long_row_resumes_after_the_rows_between_were_trimmed():
    feed = admitted("wall")
    feed.send(event(0, "dopamine", 16, until=40 * DAY), event(0, "weight", 80))
    for hour in range(12, 22 * DAY, 12):
        lasts = 12 if hour < 18 * DAY else 1
        feed.send(event(hour, "map", 80), event(hour, "dopamine", 4, until=hour + lasts), arrived=hour)
        feed.advance(hour)
    assert [feed.published["A", day * DAY]["dopamine"] for day in (17, 21)] == [4, 16]
