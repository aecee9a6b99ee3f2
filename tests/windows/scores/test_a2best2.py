import random

import pytest

from tests.windows.scores.bedside import charted, scored, stay_rows
from tests.windows.scores.crowding import MADE_UP_TABLE, reading
from windows.plan import Plan
from windows.scores.site_table import SitePoints

PATIENT = {
    "admission_diagnosis": "asthma",
    "infected_lung_area": 3,
    "albumin": 3,
    "weight": 90,
    "height": 170,
    "income": "middle",
    "smoking": "former",
    "steroid_delay": 30,
    "regular_medication": "yes",
}


def on_the_table(*events, **changes):
    tables = (SitePoints("a2best2", MADE_UP_TABLE),)
    return stay_rows("a2best2", *charted(**PATIENT | changes), *events, until=60, tables=tables)[60]


@pytest.mark.parametrize(
    ("totals", "risk"),
    [((0, 4), 0.0137), ((4.2, 4.5, 8), 0.1492), ((8.5, 11), 0.5740), ((11.5, 13.5), 0.9032)],
)
def test_a_supplied_total_falls_in_a_published_band(totals, risk):
    for total in totals:
        assert scored("a2best2", a2best2_total=total) == {
            "value": total,
            "risk": risk,
            "missing": [],
            "complete": True,
        }


def test_no_points_are_invented():
    assert set(scored("a2best2", **PATIENT).values()) == {None}


def test_a_sites_table_takes_the_first_days_values():
    row = on_the_table(reading(5, "albumin", 4), reading(40, "weight", 60))
    assert (row["value"], row["risk"], row["missing"]) == (2 + 2 + 1 + 1 + 1 + 2.5, 0.5740, [])


def test_a_sites_table_needs_asthma_and_every_predictor_and_yields_to_a_total():
    assert set(on_the_table(admission_diagnosis="other").values()) == {None}
    assert on_the_table(smoking=[]) == {"value": None, "risk": None, "missing": ["smoking"], "complete": True}
    assert on_the_table(smoking=[], a2best2_total=2)["value"] == 2


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("bmi =", "weight =", "a line for each of"),
        ('"2 |3.5| 0"', '"2 |3.5|"', "albumin must be points between rising cut points"),
        ('"2 |3.5| 0"', '"2 |nan| 0"', "albumin must be points between rising cut points"),
        ('"2 |3.5| 0"', "2", "albumin must be points between rising cut points"),
        ('"2 |3.5| 0"', '"1.2 |3.5| 0"', "whole or half"),
        ('"2 |3.5| 0"', '"9 |3.5| 0"', "add up to 20.5"),
        ("poor = 2, ", "", "income must give the points of each of poor, middle, rich"),
        ("poor = 2", 'poor = "2"', "whole or half"),
        ("bmi =", "bmi", "line 4"),
    ],
)
def test_an_unusable_table_is_refused_with_the_cause(old, new, message):
    with pytest.raises(ValueError, match=f"the points table of a2best2: .*{message}"):
        Plan(scores=("a2best2",), site_tables=(SitePoints("a2best2", MADE_UP_TABLE.replace(old, new)),))


def test_a_damaged_table_is_refused_or_usable():
    rng, usable = random.Random(0), 0
    for _ in range(1500):
        at = rng.randrange(len(MADE_UP_TABLE))
        insert = rng.choice(
            ["", "|", "||", ">", "-", '"', "{", "[1]", "inf", "1e999", "true", "\n", "\0", "é", "0"]
        )
        text = MADE_UP_TABLE[:at] + insert + MADE_UP_TABLE[at + rng.randrange(4) :]
        try:
            Plan(scores=("a2best2",), site_tables=(SitePoints("a2best2", text),))
            usable += 1
        except ValueError as error:
            assert str(error).startswith("the points table of a2best2: ") and "\n" not in str(error)
    assert 0 < usable < 750
