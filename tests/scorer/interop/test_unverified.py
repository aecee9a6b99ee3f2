"""A device's unverified readings: they can be taken back, also if they come every second."""

import random

import pytest

from tests.support.hospital_messages import MAP, adt, bundle, encounter, monitor, observation, obx, oru

SECOND = 1 / 3600


def charted(hours, value, status, **options):
    return oru(hours, obx(MAP, value, "mm[Hg]", status), **options)


def pressure(hours, value, status="preliminary", name="obs-1", **fields):
    return observation(hours, value, "8478-0", "mm[Hg]", name, status, device={"display": "M1"}, **fields)


@pytest.mark.parametrize(("status", "lowest"), [("C", 75), ("F", 75), ("D", 80), ("W", 80)])
@pytest.mark.parametrize("apart", [10, 60, 900])
@pytest.mark.parametrize("overtaking", [False, True])
def test_a_reading_is_replaced_or_withdrawn_and_stays_so(gateway, status, lowest, apart, overtaking):
    hours = [1 + step * apart * SECOND for step in range(-12, 1)]
    feed = [*(monitor(at, 80) for at in hours[:-1]), monitor(1, 30, order="M1")]
    change = charted(1, 75, status, order="CHART", sent=2)
    gateway.send(adt("A01", -3), *[change] * overtaking, *feed)
    gateway.restart()
    gateway.send(change, *feed, monitor(1, 30, order="M1", sent=3))
    assert [value for _, value in gateway.values("map")] == [80] * 12 + [75] * (lowest == 75)
    assert gateway.rows()["map"].min() >= lowest


@pytest.mark.parametrize("meta", [{}, {"meta": {"versionId": "2"}}])
@pytest.mark.parametrize(("status", "left"), [("amended", [75]), ("final", [75]), ("entered-in-error", [])])
def test_a_preliminary_observation_is_too(gateway, status, left, meta):
    gateway.send(encounter(0, None, ("ICU",)), pressure(1, 30))
    gateway.restart()
    gateway.send(pressure(1, 75, status, **meta), pressure(1, 30))
    assert [value for _, value in gateway.values("map")] == left


def test_a_preliminary_observation_is_deleted_or_ends_without_a_value(gateway):
    gateway.send(encounter(0, None, ("ICU",)), pressure(1, 30), pressure(2, 30, name="obs-2"))
    gateway.request("DELETE", "/fhir/Observation/obs-1")
    gateway.send(pressure(2, 0, "final", "obs-2", valueQuantity={}))
    assert gateway.values("map") == []


def test_a_late_transfer_moves_a_beds_readings_to_the_right_patient(gateway):
    gateway.send(adt("A01", 0), *(monitor(at, 90 - 10 * at, patient="", bed="ICU^1^A") for at in (1, 5)))
    gateway.send(adt("A02", 3, "ICU^9"), adt("A01", 4, patient="B", visit="VB"))
    assert gateway.stays("map") == [[80], [40]]


def test_a_reading_each_second_leaves_little_state_and_a_slower_pace_has_ids_again(gateway):
    feed = [monitor(1 + (second + 0.5) * SECOND, 60 + second // 10) for second in range(200)]
    gateway.send(adt("A01", 0), *feed)
    assert gateway.store.one("select count(*) from readings") == 8 + 4  # and the last of each minute
    assert ["id" in one for one in gateway.events("map")] == [True] * 8 + [False] * 192
    before = gateway.rows()["map"].tolist()
    gateway.restart()
    gateway.send(*feed[100:], *feed[:9])
    assert gateway.rows()["map"].tolist()[2:] == before[2:]
    gateway.send(monitor(1.1, 30), charted(1.1, "", "W"))
    assert gateway.rows()["map"].tolist()[2:] == before[2:]


def test_before_admission_the_last_of_each_rapid_minute_is_kept(gateway):
    gateway.send(*(monitor((second + 0.5) * SECOND, 50 + second) for second in range(1, 121)))
    gateway.send(adt("A01", 1))
    assert gateway.stays("map") == [[*range(51, 59), 110, 170]]


def each_second(minutes, start=1):
    return [start + second * SECOND for second in range(1, 60 * minutes + 1)]


def lowest_pressures(gateway):
    return gateway.rows().groupby("stay_id", sort=False)["map"].min().fillna(0).tolist()


@pytest.mark.parametrize(("status", "lowest"), [("C", 75), ("F", 75), ("D", 0), ("W", 0)])
@pytest.mark.parametrize("seed", range(3))
def test_a_rapid_feed_is_replaced_or_withdrawn_in_any_order_and_stays_so(gateway, status, lowest, seed):
    chance, hours = random.Random(seed), each_second(2)
    feed = [monitor(at, 30, order=f"M{at}") for at in hours]
    gateway.send(adt("A01", 0), *(chance.sample(feed, len(feed)) if seed else feed))
    assert lowest_pressures(gateway) == [30]
    gateway.restart()
    gateway.send(*(charted(at, 75, status, order="CHART", sent=2) for at in chance.sample(hours, len(hours))))
    assert lowest_pressures(gateway) == [lowest]
    gateway.send(*feed)
    assert lowest_pressures(gateway) == [lowest]


def test_the_one_rapid_reading_that_counts_is_deleted_by_its_id(gateway):
    feed = [pressure(at, 80, name=f"p{at}") for at in each_second(1, 1 - 60 * SECOND)]
    feed += [pressure(at, 30 + at, name=f"p{round((at - 1) / SECOND)}") for at in each_second(1)]
    gateway.send(encounter(0, None, ("ICU",)), bundle(*feed))
    assert lowest_pressures(gateway)[0] < 40
    gateway.request("DELETE", "/fhir/Observation/p60")
    assert lowest_pressures(gateway) == [80]


def test_a_late_transfer_and_its_cancellation_move_a_rapid_feed(gateway):
    gateway.send(adt("A01", 0), monitor(0.5, 80), adt("A01", 0.1, "ICU^2", "B", "VB"))
    gateway.send(*(monitor(at, 40, patient="", bed="ICU^1^A") for at in each_second(3)))
    assert lowest_pressures(gateway) == [40, 0]
    gateway.restart()
    gateway.send(adt("A02", 0.8, "ICU^9"), adt("A02", 0.9, "ICU^1^A", "B", "VB"))
    assert lowest_pressures(gateway) == [80, 40]
    gateway.send(adt("A12", 0.9, "ICU^2", "B", "VB"), adt("A12", 0.8))
    assert lowest_pressures(gateway) == [40, 0]


def test_of_a_rapid_ventilator_every_change_counts_and_can_be_withdrawn(gateway):
    def oxygen(second, value, status="R"):
        return oru(1 + second * SECOND, obx("152196^^MDC", value, "%", status))

    gateway.send(adt("A01", 0), *(oxygen(second, 100 if second == 90 else 40) for second in range(1, 121)))
    assert (gateway.rows()["fio2"].max(), len(gateway.values("fio2"))) == (100, 8 + 3)
    gateway.send(oxygen(90, "", "W"))
    assert gateway.rows()["fio2"].max() == 40
