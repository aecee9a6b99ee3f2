from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from coefficients.model.file import load_model
from coefficients.refit import review as reviewing
from coefficients.refit.promotion import Contest
from coefficients.refit.review import last_settled_admission, recorded_outcome, review, running_figures
from coefficients.refit.stays import FollowedStay
from coefficients.statistics.calibration import calibration_line
from coefficients.statistics.sample import Outcomes


def unit(now, outcome="icu", count=20_000):
    """Synthetic: a fifth die, after stays four times as long. Survivors leave hospital 10 days later."""
    random, stays = np.random.default_rng(0), []
    for number in range(count):
        admitted, died = int(random.integers(now)), bool(random.random() < 0.2)
        length = int(random.exponential(160 if died else 40))
        stay = FollowedStay(str(number), str(number), admitted, min(length, now - admitted), inputs={0: b""})
        stay.discharged = admitted + length <= now
        stay.hospital_outcome_after = length + 240 * (outcome == "hospital" and not died)
        if admitted + stay.hospital_outcome_after <= now:
            stay.died[outcome] = died
        stays.append(stay)
    return stays


@pytest.mark.parametrize(("outcome", "now"), [("icu", 600), ("hospital", 600)])
def test_the_stays_that_end_first_do_not_set_the_death_rate(outcome, now):
    stays = unit(now, outcome)
    until = last_settled_admission(stays, outcome, now)
    ended = [stay for stay in stays if outcome in stay.died]
    naive = np.mean([stay.died[outcome] for stay in ended])
    settled = [stay.died[outcome] for stay in ended if stay.admitted <= until]
    assert abs(naive - 0.2) > 0.03
    assert np.mean(settled) == pytest.approx(0.2, abs=0.02)
    assert len(settled) > 1500


def test_on_the_first_days_only_a_wholly_ended_start_counts():
    assert last_settled_admission(unit(48), "icu", 48) < 0


def test_the_models_outcome_holds_unless_the_site_reports_only_the_other():
    icu = unit(2000, count=300)
    assert recorded_outcome(icu, "hospital") == "icu"
    assert recorded_outcome(unit(2000, "hospital", 300), "icu") == "hospital"
    both = [replace(stay, died=stay.died | {"hospital": stay.died["icu"]}) for stay in icu if stay.died]
    assert [recorded_outcome(both, own) for own in ("icu", "hospital")] == ["icu", "hospital"]
    deaths_only = [replace(stay, died=stay.died if stay.died["icu"] else {"icu": False}) for stay in both]
    assert recorded_outcome(deaths_only, "hospital") == "icu"


def test_a_site_that_leaves_out_many_outcomes_teaches_nothing():
    stays = [stay if int(stay.stay_id) % 4 else replace(stay, died={}) for stay in unit(2000, count=400)]
    played, figures, _ = review(load_model(), load_model(), stays, 2000, Contest())
    assert "settled stays have their icu outcome" in played.verdict
    assert not played.judged
    assert not figures


def test_the_oldest_settled_stays_go_and_a_sepsis_model_learns_from_sepsis(monkeypatch):
    monkeypatch.setattr(reviewing, "SETTLED_STAYS_KEPT", 10)
    stays = [
        FollowedStay(
            str(at), str(at), at, septic=at % 2 == 0, discharged=True, died={"icu": False}, inputs={0: b""}
        )
        for at in range(14)
    ]
    played, _, outdated = review(
        model := load_model().changed(cohort="sepsis3"), model, stays[::-1], 100, Contest()
    )
    assert outdated == stays[:4]
    assert played.judged == stays[4::2]


def test_running_figures_are_of_recent_risks_of_the_sites_outcome():
    random = np.random.default_rng(0)
    log_odds = random.normal(-1, 2, 1300)
    risk, died = 1 / (1 + np.exp(-log_odds)), random.random(1300) < 1 / (1 + np.exp(-log_odds / 2))
    stays = [
        FollowedStay(
            "", "", 0, died={"icu": died[at]}, first_day_risk=(risk[at], "icu" if at < 1200 else "hospital")
        )
        for at in range(1300)
    ]
    figures, recent = running_figures(stays, "icu"), slice(200, 1200)
    assert figures["auroc"] == pytest.approx(roc_auc_score(died[recent], risk[recent]))
    assert figures["observed_expected_ratio"] == pytest.approx(died[recent].sum() / risk[recent].sum())
    assert figures["calibration_slope"] == pytest.approx(0.5, abs=0.1)
    reported = calibration_line(Outcomes.of(died[recent], np.arange(1000)), risk[recent])
    assert figures["calibration_intercept"] == pytest.approx(reported.intercept.value)
    assert "auroc" not in running_figures(stays[:15], "icu")


def test_monitoring_alone_keeps_only_the_stays_that_it_monitors_or_that_a_refit_has_used(monkeypatch):
    monkeypatch.setattr(reviewing, "RECENT_STAYS", 10)
    ended = {"discharged": True, "died": {"hospital": False}, "first_day_risk": (0.1, "hospital")}
    stays = [FollowedStay(str(at), str(at), at, judged=at == 0, **ended) for at in range(14)]
    _, figures, outdated = review(model := load_model(), model, stays, 100, Contest(), False, True)
    assert (outdated, figures["monitored_stays"], figures["training_stays"]) == (stays[1:4], 10, 0)
    assert review(model, model, stays, 100, Contest()).outdated == []
