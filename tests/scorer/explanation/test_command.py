"""`msofa explain` as a user runs it, and each reason for ignoring a reading. Only MIMIC's stay is real."""

import json

import pytest

from coefficients.model.file import load_model
from scorer.errors import UnusableInput
from scorer.explanation import explain_stay
from tests.windows.building import checked, event
from windows.plan import Plan

CHART = """stay_id,time,code,value,unit,id,version,retract
A,2027-01-01 00:00,admit,,,,,
A,2027-01-01 00:00,weight,80,kg,,,
A,2027-01-01 00:10,weight,40,kg,,,
A,2027-01-01 00:30,gcs,14,,,,
A,2027-01-01 01:00,platelets,15,,p1,1,
A,2027-01-01 01:00,platelets,95,,p1,2,
A,2027-01-01 01:30,platelets,10,,p2,1,
A,2027-01-01 01:30,platelets,,,p2,2,true
A,2027-01-01 02:00,platelets,clumped,,,,
A,2027-01-01 02:00,bilirubin,34,umol/L,,,
A,2027-01-01 02:00,bilirubin,34,umol/L,,,
A,2026-12-30 02:00,bilirubin,13,mg/dL,,,
A,2027-01-01 01:00,norepinephrine,8,ug/min,,,
A,2027-01-01 03:30,dopamine,20,ug/kg/min,,,
A,2027-01-01 02:00,pao2,300,mmHg,,,
A,2027-01-01 02:30,ventilation,invasive,,,,
A,2027-01-01 02:30,fio2,0.5,,,,
A,2027-01-01 03:00,pao2,10,kPa,,,
A,2027-01-01 03:00,gcs,3T,,,,
A,2027-01-01 03:30,gcs,6T,,,,
A,2027-01-01 03:00,urine,10,mL,,,
B,2027-01-01 03:00,platelets,5,,,,
"""


@pytest.fixture
def explain(msofa, tmp_path):
    (tmp_path / "chart.csv").write_text(CHART)
    return lambda *more, **named: msofa("explain", "chart.csv", "--stay", *more, **named)


def lines(readings):
    return [int(reading["origin"].removeprefix("chart.csv, line ")) for reading in readings]


def test_each_organ_names_its_readings_and_why_others_were_ignored(explain):
    explained = json.loads(explain("A", "--hour", 4, "--json").out)
    found = {
        organ["organ"]: (
            organ["points"],
            sorted(set(lines(organ["deciding"]))),
            dict(zip(lines(organ["ignored"]), (one["reason"] for one in organ["ignored"]), strict=True)),
        )
        for organ in explained["organs"]
    }
    assert found == {
        "respiration": (3, [17, 18, 19], {16: "no_fio2"}),
        "coagulation": (2, [7], {6: "replaced", 8: "retracted", 10: "refused"}),
        "liver": (2, [11], {12: "repeat", 13: "outside_window"}),
        "cardiovascular": (3, [3, 14], {4: "not_believed", 15: "too_short"}),
        "cns": (1, [5, 21], {20: "untestable"}),
        "renal": (0, [], {22: "too_early"}),
    }
    gas = explained["organs"][0]["deciding"][-1]
    assert (gas["charted"], round(gas["value"]), gas["time"]) == ("10 kPa", 75, "2027-01-01T03:00:00Z")


def test_the_text_shows_the_arithmetic_in_the_users_time_zone(explain):
    text = explain("A", "--hour", 4, "--timezone", "Asia/Tokyo").out
    for part in (
        "up to 2027-01-01 04:00 (Asia/Tokyo)",
        "SOFA 11 = 3 + 2 + 2 + 3 + 1 + 0",
        "PaO2 75 mmHg / FiO2 50% = 150.01.",
        "8 ug/min / 80 kg = 0.1 ug/kg/min.",
        "Points for bilirubin in umol/L: 1 from 20, 2 from 33, 3 from 102, 4 above 204.",
        "Ignored (the infusion had not yet run for 60 minutes):\n    Jan 01 03:30  dopamine 20 ug/kg/min",
    ):
        assert part in text


def test_a_stay_or_hour_that_does_not_exist_is_named(explain):
    assert "has no stay C" in explain("C", "--hour", 1, status=2).last
    assert "has no hour 5: its hours are 0 to 4" in explain("A", "--hour", 5, status=2).last


def test_a_live_stay_has_hours_after_its_last_event():
    events = [event(0, "admit"), event(1, "norepinephrine", 0.3), event(30, "platelets", 40)]

    def explained(*more):
        return explain_stay(checked([*events, *more])[0], Plan(), load_model(), 52, live=True)

    assert explained().sofa == 3
    assert [one.reason for one in explained().organs[3].ignored] == ["lapsed"]
    assert "norepinephrine 0.3 ug/kg/min (held)" in str(explained())
    with pytest.raises(UnusableInput):
        explained(event(40, "discharge"))


def test_times_are_shown_in_the_zone_of_the_map_and_one_stay_raises_no_alarm(msofa, tmp_path):
    (tmp_path / "labs.csv").write_text("id,drawn,plt\nA,2027-01-01 09:10,95\n")
    (tmp_path / "site.toml").write_text(
        '[reading]\ntimezone = "America/Chicago"\n'
        '[tables.labs]\nfile = "labs.csv"\nstay = "id"\ntime = "drawn"\nitems = { plt = "platelets" }\n'
    )
    result = msofa("explain", "labs.csv", "--items", "site.toml", "--stay", "A", "--hour", 0)
    assert "09:10" in result.out
    assert "never yields" not in result.err


def test_urine_that_seems_not_to_add_up_in_mimic(msofa, data):
    text = msofa("explain", data("mimic-iv-demo"), "--stay", 32587226, "--hour", 37).out
    assert "383 x 24 / 20 = 459.6 mL per 24 h" in text
    assert text.count("outputevents, item 226559 (Foley)") == 17
    assert 'not known to be arterial):\n    Sep 27 00:59  PaO2, charted "224 mm Hg"' in text
