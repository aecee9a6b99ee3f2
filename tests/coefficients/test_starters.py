"""What a clinician may expect of the shipped models, from events to rows."""

import numpy as np
import pytest

from coefficients.model.file import STARTERS, load_model
from scorer.sources import read_source
from scorer.studies.training import labelled_rows
from tests.support.steady_patients import FAILED_ORGANS, WELL, log_odds_of, rows_of
from windows.catalogue import DRUGS
from windows.plan import Plan

pytestmark = pytest.mark.parametrize("model", STARTERS)

WORSENING = {
    "pao2": (130, 95, 75, 55, 30),
    "fio2": (21, 35, 60, 100),
    "ventilation": ("none", "noninvasive", "invasive"),
    "platelets": (600, 250, 120, 45, 5),
    "bilirubin": (0.2, 0.6, 3, 13, 45),
    "creatinine": (0.3, 0.9, 2, 4, 8),
    "urine": (7000, 2000, 700, 150, 0),
    "gcs": (15, 12, 10, 6, 3),
    "map": (130, 80, 65, 50, 25),
    **dict.fromkeys(("norepinephrine", "epinephrine"), (0, 0.03, 0.2, 2)),
    **dict.fromkeys(("dopamine", "dobutamine"), (0, 3, 10, 40)),
}
SICK = {"pao2": 70, "fio2": 60, "ventilation": "invasive", "platelets": 80, "bilirubin": 3, "creatinine": 2}
SICK |= {"urine": 600, "gcs": 12, "map": 60, "norepinephrine": 0.2}
ROUNDING = 1e-3


def from_hour(start, before, after):
    return lambda hour: after if hour >= start else before


@pytest.mark.parametrize("others", [{}, SICK], ids=["well", "sick"])
@pytest.mark.parametrize("start", [0, 5, 30])
def test_worse_is_never_safer_whether_steady_or_just_reached(model, others, start):
    patients = {
        f"{code} {value}": others | {code: from_hour(start, values[0], value)}
        for code, values in WORSENING.items()
        for value in values
    }
    log_odds = log_odds_of(model, patients, hours=56)
    for code, values in WORSENING.items():
        steps = np.diff([log_odds[f"{code} {value}"] for value in values], axis=0)
        assert steps.min() > -ROUNDING, code
        assert code == "ventilation" or steps.sum(axis=0)[-1] > 0, code


def test_a_first_bad_result_and_an_unknown_dose_are_no_safer_than_none(model):
    bad = {code: WORSENING[code][-2] for code in WELL if code != "ventilation"} | dict.fromkeys(DRUGS, "?")
    patients = {f"no {code}": {code: None} for code in bad}
    patients |= {code: {code: from_hour(10, None, value)} for code, value in bad.items()}
    log_odds = log_odds_of(model, patients, hours=40)
    for code in bad:
        rise = log_odds[code] - log_odds[f"no {code}"]
        assert rise.min() > -ROUNDING, code
        assert rise[11:].min() > 0, code


def test_polyuria_earns_no_credit(model):
    log_odds = log_odds_of(model, {"normal": {"gcs": 3}, "polyuria": {"gcs": 3, "urine": 9000}}, hours=50)
    assert log_odds["polyuria"] == pytest.approx(log_odds["normal"], abs=ROUNDING)


def test_oliguria_is_as_grave_however_seldom_the_bag_is_emptied(model):
    def emptied(every):
        return {"urine": lambda hour: None if hour % every else 240 * every}

    log_odds = log_odds_of(model, {f"every {every}": emptied(every) for every in (1, 4, 12)}, hours=36)
    assert np.ptp([course[36] for course in log_odds.values()]) < ROUNDING


def test_any_failed_organ_raises_the_odds_by_a_quarter_at_every_hour(model):
    brief = {"platelets": 19, "bilirubin": 12, "gcs": 5, "creatinine": 5}
    dips = {
        f"{code} once a day": {code: lambda hour, values=(value, WELL[code]): values[hour % 24 > 0]}
        for code, value in brief.items()
    }
    log_odds = log_odds_of(model, {"well": {}} | FAILED_ORGANS | dips, hours=216)
    assert (rows_of(model, FAILED_ORGANS, hours=24).query("hour == 24")["sofa"] == 4).all()
    for name in FAILED_ORGANS | dips:
        assert (log_odds[name] - log_odds["well"])[1:].min() >= np.log(1.25), name


def test_equivalent_doses_give_the_same_risk(model):
    doses = {"norepinephrine": 0.1, "epinephrine": 0.1, "dopamine": 10, "dobutamine": 10}
    first, *others = log_odds_of(
        model, {drug: {drug: dose} for drug, dose in doses.items()}, hours=60
    ).values()
    assert np.array(others) == pytest.approx(np.array([first] * 3), abs=ROUNDING)


def test_a_high_dose_of_epinephrine_is_clearly_graver_than_dobutamine(model):
    log_odds = log_odds_of(model, {"high": {"epinephrine": 1}, "usual": {"dobutamine": 10}}, hours=100)
    assert (log_odds["high"] - log_odds["usual"]).min() > np.log(1.5)


def test_a_feed_of_nothing_but_map_is_no_recovery(model):
    lost = {code: from_hour(20, value, None) for code, value in (WELL | SICK).items() if code != "map"}
    log_odds = log_odds_of(model, {"charted": SICK, "lost": SICK | lost}, hours=60)
    assert log_odds["lost"] == pytest.approx(log_odds["charted"], abs=0.05)


def test_an_unchanged_patients_odds_hardly_move_in_the_first_day(model):
    patients = {"well": {}, "sick": SICK, "shock": {"norepinephrine": 0.5}} | FAILED_ORGANS
    for name, log_odds in log_odds_of(model, patients, hours=24).items():
        first = 1 if "urine" in patients[name] else 0  # urine is unmeasured until the first hour ends
        assert np.ptp(log_odds[first:]) < np.log(1.5), name


def test_a_healthy_value_is_never_a_driver(model):
    healthy = {"pao2": 85, "platelets": 160, "bilirubin": 1.1, "creatinine": 1.1, "urine": 1000, "map": 71}
    patients = {"healthy": healthy, "coma": healthy | {"gcs": 4}, "hypoxia": {"pao2": 110, "fio2": 90}}
    rows = rows_of(model, patients, hours=50)
    named = {
        name: {driver["variable"] for drivers in own for driver in drivers} - {"age"}
        for name, own in rows.groupby("stay_id")["drivers"]
    }
    assert (named["healthy"], named["coma"]) == (set(), {"gcs"})
    assert set() < named["hypoxia"] <= {"fio2", "pf_ratio"}


def test_in_the_eicu_demo_the_risk_fits_at_every_stage_of_the_stay(model, data):
    starter = load_model(model)
    source = read_source(data("eicu-demo"))
    rows = labelled_rows([source], Plan(features=starter.inputs), outcome="hospital", every=6)
    by_hour = rows.assign(risk=starter.predict(rows).risk).groupby("hour")[["died", "risk"]].sum()
    assert (by_hour["died"] / by_hour["risk"])[[6, 24, 72]].between(0.75, 1.33).all()
