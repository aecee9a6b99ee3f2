import json
import time

from scorer.ward import course
from tests.scorer.ward.building import row, scored_stay, withdrawal
from tests.scorer.ward.test_api import get


def test_an_hour_is_corrected_only_if_its_figures_changed_after_it_closed(stored):
    stored.publish(
        *(row(hour=hour, liver=1) for hour in range(6)),
        *(row(hour=hour, revision=2, closed=True) for hour in range(6)),
        row(hour=1, revision=3, closed=True, bed="moved"),
        row(hour=2, revision=4, closed=True, renal=4),
        row(hour=2, revision=3, closed=True, renal=2),
        row(hour=3, revision=3, closed=True, renal=4),
        row(hour=3, revision=4, closed=True),
        row(hour=4, revision=5, closed=True, creatinine=0.9, discharged=True),
        withdrawal(hour=0, revision=3),
    )
    found = course.course(stored.store, "A")
    assert [(one["hour"], one["renal"]) for one in found.rows] == [(1, 0), (2, 4), (3, 0), (4, 0)]
    assert [(one.hour, one.was["revision"]) for one in found.corrections] == [(2, 2), (4, 2)]


def test_a_stay_that_the_board_has_forgotten_opens_from_the_store(stored):
    record = json.dumps(row(discharged=True, outcome="alive")).encode()
    stored.store.risk.append(["A"], [record], [int(time.time() - 90 * 86400) * 1000])
    url = stored.start()
    assert "A" not in stored.page._feed.board
    assert get(f"{url}/api/stays/A")[1]["rows"][0]["outcome"] == "alive"


def test_readings_say_when_they_do_not_give_the_published_points(stored):
    rows = scored_stay(stored, [(0, "platelets", 40, "10^3/uL"), (1.5, "platelets", 90, "10^3/uL")])
    stored.publish(*rows[:-1], rows[-1] | {"coagulation": 1})
    agreeing, differing = (course.readings(stored.store, "A", hour) for hour in (1, 2))
    assert [one["value"] for one in agreeing.explanation["organs"][1]["deciding"]] == [40]
    assert (agreeing.differs, differing.differs) == (False, True)


def test_rows_without_their_events_have_no_readings(stored):
    stored.publish(row(model=None))
    status, body = get(f"{stored.start()}/api/stays/A/hours/0")
    assert (status, body["error"]) == (503, "the store holds no events of this stay")
