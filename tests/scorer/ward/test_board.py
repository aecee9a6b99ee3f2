import json
import random
import tracemalloc

import orjson
import pytest

from scorer.alerts.history import KEPT_HOURS
from scorer.rows.risk_row import ORGANS
from scorer.vocabulary.alert_limits import AlertLimits
from scorer.ward import board as board_module
from scorer.ward.board import DAY, HOUR, Board
from scorer.ward.detail import in_detail
from scorer.ward.fhir import risk_assessment
from scorer.ward.views import LastMeasured
from tests.scorer.ward.building import at, row, silent, withdrawal
from windows import catalogue

NOW = 1_800_000_000


def read(*rows, board=None, now=NOW):
    board = board or Board(AlertLimits())
    board.read((json.dumps(one).encode(), now) for one in rows)
    board.refresh(now)
    return board


def summary(*rows):
    return read(*rows).in_unit["A"]


def test_the_organs_are_the_engines():
    assert tuple(catalogue.ORGANS) == ORGANS


@pytest.mark.parametrize("seed", range(30))
def test_the_highest_revision_wins_in_any_order(seed):
    rng = random.Random(seed)
    records = [
        withdrawal(*key) if rng.random() < 0.3 else row(*key, risk=rng.random())
        for key in ((rng.choice("ABC"), rng.randrange(5), revision) for revision in range(30))
    ]
    latest_rows = {(one["stay_id"], one["hour"]): one for one in records}
    standing = [one for _, one in sorted(latest_rows.items()) if "withdrawn" not in one]
    board = Board(AlertLimits())
    for one in rng.sample(records * 2, 60):
        read(one, board=board)
    shown = [json.loads(hour.record) for name in sorted(board.in_unit) for hour in board.stay(name, NOW)[1]]
    assert shown == standing
    assert {name: stay.risk for name, stay in board.in_unit.items()} == {
        one["stay_id"]: one["risk"] for one in standing
    }


def test_a_discharge_ends_a_stay_and_only_its_retraction_reopens_it():
    board = read(row(hour=0), row(hour=1), row(hour=2))
    read(row(hour=1, revision=2, discharged=True), board=board)
    assert not board.in_unit, "even before the withdrawal of hour 2 is read"
    read(withdrawal(hour=2, revision=2), row(hour=0, revision=3), row(hour=2), row(hour=3), board=board)
    assert not board.in_unit, "nor do late results, or a deposed worker's rows, bring it back"
    assert board.stay("A", NOW)[0].discharged
    read(row(hour=1, revision=4), board=board)
    assert "A" in board.in_unit


def test_a_stay_whose_rows_are_all_withdrawn_is_gone():
    board = read(row(), withdrawal(revision=2))
    assert not board.in_unit
    assert board.stay("A", NOW) is None


def test_a_dead_feed_comes_first_and_a_child_last():
    child = row("child", sofa=None, risk=None)
    board = read(row("low", risk=0.0), child, silent("dead"), row("high", risk=0.9, ward="South"))
    assert [stay.stay_id for stay in board.stays()] == ["dead", "high", "low", "child"]
    assert [stay.stay_id for stay in board.stays("South")] == ["high"]


def test_a_crash_is_marked_and_named_on_an_unbroken_curve_until_discharge():
    before, crash = row(unmeasured=["respiration"], pf_ratio=None), {"respiration": 4, "risk": 0.65}
    stay = summary(before, row(hour=2, **crash))
    assert (stay.high, stay.rising, stay.risk_by_hour[-3:]) == (True, True, [0.05, None, 0.65])
    assert [organ.text for organ in stay.worsened] == ["Lungs 4, newly measured"]
    assert [alert.hour for alert in stay.alerts] == [2]
    ended, _ = read(before, row(hour=2, discharged=True, **crash)).stay("A", NOW)
    assert not (ended.high or ended.rising or ended.worsened or ended.alerts)


def test_an_alert_pages_only_once_its_rows_are_whole_and_never_after_a_long_stop():
    def paged(read_until, now=NOW + 9):
        return [stay.stay_id for stay in board.alerted(read_until, now)]

    board = read(*(row(hour=hour, cns=4) for hour in range(40)))
    read(*(row(hour=hour, revision=2) for hour in range(38)), board=board)  # half of a correction
    assert board.in_unit["A"].alerts and paged(NOW - 1) == []
    read(row(hour=38, revision=2), row(hour=39, revision=2), board=board, now=NOW + 1)
    assert paged(NOW + 2) == []
    read(row(hour=40, cns=4), row("test", cns=4, test=True), board=board, now=NOW + 3)
    assert (paged(NOW + 2), paged(NOW + 4)) == ([], ["A"])
    read(row(hour=41, cns=4), board=board, now=NOW + 5)
    assert (paged(NOW + 4), paged(NOW + 4, NOW + 4 * HOUR), paged(NOW + DAY, NOW + DAY)) == (["A"], ["A"], [])


@pytest.mark.parametrize("since", [1, 10, 3 * KEPT_HOURS])
def test_an_expired_organ_keeps_its_last_value_however_old(since):
    lapsed = {"unmeasured": ["liver"], "expired": ["liver"], "bilirubin": None}
    rows = [row(hour=0, liver=3, bilirubin=9), row(hour=1, liver=2, bilirubin=3.1)]
    liver = summary(*rows, *(row(hour=2 + n, **lapsed) for n in range(since))).organs["liver"]
    assert (liver.score, liver.expired) == (None, True)
    assert liver.last == LastMeasured(2, {"bilirubin": 3.1}, 23 + since)


def test_a_stay_is_overdue_when_its_hour_is_not_closed():
    board = read(row(window_end=at(NOW + 60)), row("replayed", window_end=at(0), test=True))
    assert board.sweep(NOW + 300) == set()
    assert board.sweep(NOW + 400) == {"A"}
    assert board.sweep(NOW + HOUR + 400) == {"replayed"}
    assert all(stay.overdue for stay in board.stays())
    read(row(hour=1, window_end=at(NOW + 2 * HOUR)), board=board, now=NOW + HOUR + 400)
    assert not board.in_unit["A"].overdue


def test_a_patient_is_listed_until_discharged_however_long_the_silence():
    others = row("replayed", test=True), row("ended", discharged=True), row("a late result", closed=True)
    board = read(row("open"), silent("parked", closed=True), *others)
    for later, left in [(2 * HOUR, 4), (4 * HOUR, 3), (2 * DAY, 2), (999 * DAY, 2)]:
        board.sweep(NOW + later)
        assert len(board.in_unit) == left
    assert {stay.stay_id: stay.overdue for stay in board.stays()} == {"open": True, "parked": True}
    assert board.stay("ended", NOW) is None
    board.sweep(NOW + 1001 * DAY)
    assert not board.in_unit


@pytest.mark.parametrize("restarted", [False, True])
def test_after_a_day_a_parked_stay_goes_last_and_takes_little_room_until_it_returns(restarted):
    rows = [row("parked", 0, liver=2), *(silent("parked", hour, closed=True) for hour in range(1, 99))]
    rows.append(row("child", sofa=None, risk=None))
    board = read(*rows)
    assert [stay.stay_id for stay in board.stays()] == ["parked", "child"]
    if restarted:
        board = Board(AlertLimits())
        board.read((json.dumps(one).encode(), NOW) for one in rows)
    assert "parked" in board.sweep(NOW + 2 * DAY)
    assert [stay.stay_id for stay in board.stays()] == ["child", "parked"]
    assert [hour.hour for hour in board.stay("parked", NOW + 2 * DAY)[1]] == [0, 98]
    assert board.sweep(NOW + 3 * DAY) == set()
    read(row("parked", 170, 2), board=board, now=NOW + 3 * DAY)
    assert [stay.stay_id for stay in board.stays()] == ["parked", "child"]


def test_a_late_result_does_not_revive_a_stay_that_has_shrunk(monkeypatch):
    monkeypatch.setattr(board_module, "ENDED_IN_FULL", 1)
    board = read(row(hour=0), row(hour=1, discharged=True))
    read(row("B", discharged=True), board=board)
    assert board.stay("A", NOW) is None
    assert not read(row(hour=0, revision=2), board=board).in_unit


def test_memory_stays_flat_through_long_stays_and_many_discharges(monkeypatch):
    monkeypatch.setattr(board_module, "ENDED_IN_FULL", 5)
    monkeypatch.setattr(board_module, "ENDED_REMEMBERED", 20)
    board, held = Board(AlertLimits()), []
    tracemalloc.start()
    try:
        for hour in range(900):
            read(row("long", hour), row(f"S{hour}"), row(f"S{hour}", 1, discharged=True), board=board)
            if hour % 300 == 299:
                held.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert held[2] < 1.25 * held[0]
    assert len(in_detail(None, *board.stay("long", NOW)).rows) == KEPT_HOURS


def test_damaged_records_are_counted_and_break_nothing():
    rng, board = random.Random(1), read(row("sound"))
    odd = [
        None,
        -1,
        2**70,
        1e308,
        "",
        "x",
        "\ud800",
        [],
        [[]],
        {},
        True,
        0.5,
        float("nan"),
        "0001-01-01T00:00:00Z",
    ]
    for revision in range(3000):
        fields = row(
            hour=rng.randrange(3),
            revision=revision,
            expired=["liver"],
            unmeasured=["liver"] * rng.randrange(2),
        )
        fields[rng.choice(list(fields))] = rng.choice(odd)
        record = json.dumps(fields).encode()
        cut = rng.randrange(len(record))
        damaged = rng.choice(
            [record, record, record[:cut], record[:cut] + rng.randbytes(1) + record[cut + 1 :]]
        )
        board.read([(damaged, NOW)])
        for stay_id in board.refresh(NOW) & board.in_unit.keys():
            stay = in_detail(None, *board.stay(stay_id, NOW))
            assert orjson.dumps([stay, risk_assessment(stay)])
    assert 1000 < board.unreadable < 3000
    assert board.in_unit["sound"].risk == 0.05


def test_what_rests_on_no_organ_comes_first_and_what_has_no_risk_goes_by_sofa():
    board = read(
        row("a well, no risk", risk=None),
        row("b sick, no risk", risk=None, renal=3),
        row("c sick", risk=0.9),
        row("d well", risk=0),
        row("e pulse only", unmeasured=list(ORGANS), sofa=None, risk=None),
        silent("f silent"),
    )
    assert [stay.stay_id[0] for stay in board.stays()] == list("efcdba")
    assert [stay.stay_id[0] for stay in board.stays() if stay.no_organ_measured] == ["e"]


def test_a_published_score_has_its_title():
    board = read(row(saps2=40, saps2_complete=True, future=1, future_complete=True))
    assert [score.title for score in in_detail(None, *board.stay("A", NOW)).scores] == ["SAPS II", "FUTURE"]
