"""The rules of the stream: clocks, lateness, waiting, parking and shrinking."""

from itertools import permutations

import numpy as np
import pytest

from tests.windows.building import at, checked, event, file_rows
from tests.windows.live.feeding import Feed

SECOND, DAY = 1 / 3600, 24
YEAR_2099, YEAR_1970 = 72 * 365 * DAY, -57 * 365 * DAY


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


@pytest.mark.parametrize(
    ("code", "value", "allowed"),
    [
        ("map", 60, 48),
        ("culture", None, 7 * DAY),
        ("antibiotic", None, 7 * DAY),
        ("hospital_outcome", "dead", 180 * DAY),
    ],
)
def test_lateness_is_judged_by_the_newest_event(code, value, allowed):
    feed, newest = admitted("wall"), 200 * DAY
    feed.send(event(newest, "map", 80), event(newest + 30, "tick"), arrived=newest + 30)
    assert feed.send(event(newest - allowed, code, value), arrived=newest + 30) == []
    assert feed.send(event(newest - allowed - SECOND, code, value), arrived=newest + 30) == ["too_late"]


def test_an_event_from_before_admission_is_as_late_as_the_admission():
    feed = admitted()
    assert feed.send(event(48, "map", 80), event(-20, "bilirubin", 7)) == []
    assert feed.column("liver")[:5] == [3, 3, 3, 3, 0]
    assert feed.send(event(49, "map", 80), event(-1, "bilirubin", 13)) == ["too_late"]


@pytest.mark.parametrize(
    ("order", "routes"),
    [
        ((0, 1, 2), 0),
        ((0, 2, 1), 0),
        ((2, 0, 1), 0),
        *((order, (1, 2, 3)) for order in permutations(range(3))),
    ],
)
def test_lateness_follows_a_corrected_admission_in_any_order(order, routes):
    feed, mistyped = Feed(), event(-30, "admit", id="in")
    admits = [mistyped, {**mistyped, "retract": True, "version": 1}, event(0, "admit", id="in")]
    feed.accept([admits[at] for at in order], route=routes)
    feed.send(*every_six_hours(6, 12))
    feed.save()
    feed.restart()
    feed.send(*every_six_hours(18, 48))
    assert feed.send(event(-20, "bilirubin", 7), event(49, "map", 80)) == []
    assert feed.send(event(-20, "bilirubin", 13)) == ["too_late"]
    assert agrees_with_the_file(feed)


def test_events_that_others_overtook_on_another_route_are_not_too_late():
    feed, overtaken = admitted("wall"), event(5, "bilirubin", 7)
    feed.accept(every_six_hours(6, 300), arrived=range(6, 301, 6))
    feed.advance(300, confirmed=False)
    assert feed.accept([overtaken], arrived=300, route=3) == []
    feed.flush()
    assert feed.column("liver")[4:6] == [0, 3]
    feed.stream.confirm(0)
    for route in (0, 3):
        late = [event(252, "map", 60), event(252 - SECOND, "map", 60)]
        assert feed.accept(late, arrived=300, route=route) == ["too_late"]


def test_on_one_route_lateness_is_exact_whichever_it_is():
    feed = Feed()
    feed.accept([event(0, "admit"), *every_six_hours(6, 60)], route=3)
    assert feed.accept([event(12, "map", 60), event(12 - SECOND, "map", 60)], route=3) == ["too_late"]


def test_nothing_is_given_up_on_while_events_may_be_on_their_way():
    feed = admitted("wall")
    feed.send(event(5, "discharge", "alive"), event(1, "map", 50, stay="B"), arrived=5)
    feed.advance(10 * DAY, confirmed=False)
    detoured = [event(2, "bilirubin", 7), event(0, "admit", stay="B")]
    assert feed.accept(detoured, arrived=10 * DAY, route=3) == []
    assert feed.advance(10 * DAY) == []
    assert (feed.column("liver")[2], feed.column("map", "B")[1]) == (3, 50)


@pytest.mark.parametrize("typo", [30 * DAY, YEAR_2099])
def test_an_admission_mistyped_far_ahead_can_be_corrected(typo):
    feed, mistyped = Feed(), event(typo, "admit", id="in")
    feed.send(mistyped)
    right = [event(0, "admit", id="in"), event(1.5, "map", 60)]
    assert feed.send({**mistyped, "retract": True}, *right) == []
    assert hours_sent(feed) == [(0, True), (1, True), (2, False)] and feed.rows() == file_rows(right)
    assert feed.send(event(20 * DAY, "map", 50), event(1.6, "map", 50)) == []
    assert feed.column("map") == [None, None, 50]


@pytest.mark.parametrize("admits", [(0, 5), (5, 0)])
def test_a_second_admit_moves_the_event_clock_in_either_order(admits):
    feed = Feed()
    feed.send(*(event(hour, "admit") for hour in admits))
    assert feed.column("hour") == list(range(6))


@pytest.mark.parametrize("times_sent", [1, 2])
def test_a_discharge_mistyped_far_ahead_can_be_corrected(times_sent):
    feed, mistyped = admitted(), event(30 * DAY, "discharge", "alive", id="out")
    feed.send(*[mistyped] * times_sent)
    assert feed.column("hour")[-1] == 30 * DAY
    assert feed.send({**mistyped, "retract": True}, event(20 * DAY, "map", 50), event(2, "map", 60)) == []
    assert feed.column("hour") == [0, 1, 2]
    assert feed.send(event(3, "discharge", "alive", id="out")) == []
    assert agrees_with_the_file(feed)


@pytest.mark.parametrize("overtaking", [[130], [130, 65], [130, 65, 170], [200, 300, 201, 301]])
def test_an_event_that_overtook_the_others_is_not_taken_for_a_lone_one(overtaking):
    feed, lone = admitted(), event(500, "map", 50)
    feed.accept([event(hour, "map", 60) for hour in overtaking] + [lone])
    feed.accept(every_six_hours(6, 120), route=3)
    feed.flush()
    assert feed.rows() == file_rows([each for each in feed.accepted if each is not lone])


def test_a_new_owner_withdraws_the_hours_that_only_the_old_one_could_see():
    feed = admitted()
    feed.save()
    slips = [event(100, "map", 60, id="m"), event(300, "discharge", "dead", id="out")]
    feed.accept(slips)
    feed.accept(every_six_hours(6, 60), route=3)
    feed.flush()
    feed.restart()
    feed.republish = [0]
    feed.accept(slips)
    feed.accept(every_six_hours(6, 60), route=3)
    feed.send(*({**slip, "retract": True} for slip in slips))
    assert feed.column("hour") == list(range(61))


@pytest.mark.parametrize("confirmed_before_admit", [True, False])
def test_a_wrong_device_clock_before_the_admit_leaves_no_mark(confirmed_before_admit):
    feed = Feed()
    feed.accept([event(YEAR_2099, "map", 50), event(YEAR_2099 + 1, "map", 50)])
    feed.advance(1, confirmed=confirmed_before_admit)
    mistake = event(2, "bilirubin", 7, id="b")
    feed.accept([event(0, "admit"), mistake, *every_six_hours(6, 12)])
    feed.flush()
    if not confirmed_before_admit:
        feed.stream.confirm(0)
    assert feed.accept([{**mistake, "retract": True}], route=3) == []
    feed.flush()
    assert feed.rows() == file_rows(feed.accepted[2:])


def test_the_wait_for_an_admit_starts_with_the_first_event_taken_whatever_the_batch():
    feed = Feed(clock="wall")
    events = [event(9, "map", 50), event(-100, "weight", 80), event(10, "map", 60)]
    assert feed.send(*events, arrived=[0, 10, 10]) == ["ahead_of_time"]
    assert feed.advance(100) == []


def test_wrong_device_clocks_change_nothing():
    for clock, ahead in (("wall", "ahead_of_time"), ("event", "stay_too_long")):
        feed = admitted(clock)
        assert feed.send(event(YEAR_2099, "map", 50), event(YEAR_1970, "dopamine", 20)) == [
            ahead,
            "stay_too_long",
        ]
        assert feed.sent == []
    feed = Feed()
    feed.send(event(YEAR_2099, "map", 50), event(YEAR_2099 + 1, "map", 50), event(YEAR_1970, "dopamine", 20))
    feed.send(event(0, "admit"), event(2, "map", 80))
    assert (feed.reasons, feed.column("cardiovascular")) == ([], [0, 0, 0])


def test_an_event_may_be_an_hour_ahead_of_its_arrival_but_a_test_stay_any():
    assert admitted("wall").send(event(1, "map", 80), event(1 + SECOND, "map", 80)) == ["ahead_of_time"]
    feed = admitted("wall", test=True)
    assert feed.send(event(30, "map", 80)) == []
    feed.advance(50)
    assert (feed.current["A"]["hour"], feed.current["A"]["test"]) == (30, True)


def test_a_lone_event_far_ahead_moves_nothing_until_another_confirms_it():
    feed = admitted()
    feed.send(event(60, "map", 60), event(60, "map", 60), event(1, "map", 80))
    assert feed.column("hour") == [0, 1]
    feed.send(event(61, "map", 90))
    assert feed.column("map")[59:] == [None, 60, 60]


def test_events_wait_96_hours_for_their_admit():
    feed = Feed(clock="wall")
    feed.send(event(0, "creatinine", 4), event(0, "map", 50, stay="B"))
    assert (feed.advance(95), feed.stream.counts().awaiting, feed.published) == ([], 2, {})
    feed.send(event(2, "admit"), arrived=95)
    assert feed.column("renal")[0] == 3
    assert [(reject.reason, reject.stay_id) for reject in feed.advance(97)] == [("no_admit", "B")]
    assert feed.stream.counts().awaiting == 0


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


def test_an_ended_stay_shrinks_to_its_last_row_and_is_forgotten_after_180_days():
    feed = admitted("wall", ward="East", unrecorded=("culture",))
    feed.send(
        *(event(minute / 60, "map", 60) for minute in range(600)), event(10, "discharge", "alive"), arrived=10
    )
    last = feed.published["A", 10]
    feed.save(whole=True)
    size = len(feed.segments[-1])
    feed.advance(9 * DAY)
    feed.save()
    assert len(feed.segments) == 1 and len(feed.segments[0]) < size / 2
    feed.restart()
    assert feed.send(event(0, "admit"), event(9, "map", 30), arrived=9 * DAY) == ["too_late"] * 2
    feed.send(event(30 * DAY, "hospital_outcome", "dead"), arrived=30 * DAY)
    assert feed.sent == [last | {"hospital_outcome": "dead"}]
    feed.advance(181 * DAY)
    feed.save()
    feed.restart()
    assert sum(feed.stream.counts()) == 0


def test_a_parked_stay_shrinks_and_still_fills_its_gap():
    feed = admitted("wall")
    times = np.arange(1, 200, 0.25)
    feed.send(*(event(float(hour), "map", 60) for hour in times), arrived=times)
    feed.send(event(199, "dopamine", 9), arrived=200)
    feed.advance(300)
    feed.save(whole=True)
    size = len(feed.segments[-1])
    feed.advance(400)
    feed.save()
    assert len(feed.segments[-1]) < size * 0.7
    assert feed.send(event(100, "culture"), event(400, "map", 90), arrived=400) == ["too_late"]
    assert (feed.column("hour"), feed.current["A"]["sofa"]) == (list(range(402)), 3)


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


def test_a_culture_from_before_admission_can_be_retracted_for_7_days():
    feed, culture = admitted(), event(-20, "culture", id="c")
    feed.send(culture, event(1, "antibiotic"), *every_six_hours(6, 162))
    assert feed.column("sepsis3")[-1] is True
    assert feed.send({**culture, "retract": True, "version": 1}) == []
    assert not any(feed.column("sepsis3"))


@pytest.mark.parametrize("last", [12, 300])
def test_retracting_the_events_after_a_gap_takes_the_gap_back(last):
    feed, slips = admitted(), [event(last + hours, "map", 60, id="m") for hours in (100, 101)]
    feed.send(*every_six_hours(6, last), *slips)
    feed.save()
    feed.restart()
    assert feed.send(*({**slip, "retract": True} for slip in slips)) == []
    assert feed.column("hour")[-1] == last and agrees_with_the_file(feed)


def test_a_retraction_takes_back_no_hour_whose_events_are_forgotten():
    feed, slips = admitted(), [event(hour, "map", 60, id="m") for hour in (700, 701)]
    feed.send(*every_six_hours(6, 300), *slips)
    feed.send(*({**slip, "retract": True} for slip in slips))
    assert feed.rows() == file_rows([*feed.accepted, event(701 - 7 * DAY, "tick")])


def test_a_late_retry_does_not_bring_a_retracted_admit_back():
    feed, wrong = admitted(), event(-3, "admit", id="wrong")
    feed.send(wrong, {**wrong, "retract": True, "version": 1}, *every_six_hours(6, 72))
    feed.send(wrong)
    assert feed.column("window_end")[0] == at(0)


def test_a_retry_of_a_retracted_second_admit_does_not_become_the_admission():
    feed, spurious = admitted(), event(30 * DAY, "admit", id="again")
    feed.send(spurious, {**spurious, "retract": True, "version": 1}, spurious, *every_six_hours(6, 60))
    assert feed.send(event(1, "map", 60)) == ["too_late"]
    assert agrees_with_the_file(feed)


def test_a_second_admit_does_not_make_forgotten_hours_revisable():
    feed, spurious = admitted(), event(300, "admit", id="again")
    feed.send(*every_six_hours(6, 300))
    feed.send(spurious, {**spurious, "retract": True}, event(301, "admit"))
    assert feed.send(event(20, "map", 60)) == ["too_late"]
    assert agrees_with_the_file(feed)


def test_a_stay_without_admit_keeps_its_start_when_it_shrinks():
    feed = Feed(admit="first-event")
    feed.send(*every_six_hours(0, 120))
    feed.advance(80)
    feed.advance(200)
    feed.send(event(121, "map", 60), arrived=200)
    assert feed.column("hour") == list(range(122)) and agrees_with_the_file(feed)


def test_recomputing_from_hour_0_still_finds_the_last_testable_gcs():
    feed = admitted()
    intubated = [event(hour, "gcs_verbal", "intubated") for hour in (-50, -40, 1)]
    feed.send(event(-60, "gcs_verbal", 2), event(1, "gcs_eye", 1), *intubated, *every_six_hours(6, 162))
    feed.send(event(0, "antibiotic"))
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
