from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from coefficients.fitting.fit import fit_model
from coefficients.model.model import Recalibration
from coefficients.model.split import TRAIN
from coefficients.refit.promotion import DEATHS_TO_FIT, DEATHS_TO_TEST, Contest, play_round
from coefficients.refit.refit import refit
from coefficients.refit.stays import is_kept, row_weights, to_cases
from scorer.sources import read_source
from scorer.studies.training import labelled_rows
from tests.support.cohorts import TRUTH, cohort, with_features
from tests.support.learning import ended_stays, judge, learn, shuffled_outcomes, spoiled
from windows.catalogue import DRUGS, RAW_VARIABLES
from windows.plan import Plan

HOURS = range(48)
TOO_HIGH = Recalibration(intercept=1.5, slope=1)


@cache
def right_model():
    return fit_model(cohort(30_000, [0]))


@cache
def stays(seed=1, count=1200, **settings):
    return ended_stays(cohort(count, HOURS, seed, **settings), RAW_VARIABLES)


def test_on_real_stays_a_spoiled_model_ends_as_good_as_the_offline_fit(data):
    a, b = (labelled_rows([read_source(data("challenge-2012") / f"set-{name}.zip")], Plan()) for name in "ab")
    offline = fit_model(a)
    feed = ended_stays(a, offline.inputs)
    target, start = judge(offline, b), judge(spoiled(offline), b)
    end = judge(learn(spoiled(offline), feed, "hospital", 200)[-1], b)
    assert start[0] < target[0] - 0.03
    assert start[2] < 0.7
    assert end[:2] == pytest.approx(target[:2], abs=0.01)
    assert 0.9 < end[2] < 1.1
    assert learn(offline, shuffled_outcomes(feed, 0), "hospital", 200) == [offline]


def test_a_right_model_outlasts_many_tries():
    assert len(learn(right_model(), stays(count=1500), "icu", at_once=25)) == 1


def test_a_model_that_was_right_for_long_is_replaced_when_the_site_drifts():
    served = learn(right_model(), stays() + stays(2, level=-4.5), "icu")
    assert served[1].data[-1].stays > len(stays())
    assert [model.parent for model in served[1:]] == [model.version for model in served[:-1]]


def test_outcomes_that_get_mixed_up_later_replace_nothing_once_they_are_all_that_is_recent():
    feed = [replace(stay, judged=True) for stay in stays()] + shuffled_outcomes(stays(2, 600), 0)
    played = play_round(right_model(), right_model(), feed[:-100], "icu", Contest())
    assert played.unfinished
    assert not played.winner
    assert len(learn(right_model(), feed, "icu", at_once=len(feed))) == 1


def test_the_winner_was_tested_on_patients_whom_it_never_saw_and_remembers_the_others():
    table = cohort(1200, HOURS, 1).drop(columns="age")
    table["patient_id"] = [f"patient-{row // 48 % 1000}" for row in range(len(table))]  # the last 200 return
    feed = [replace(stay, judged=at < 1150) for at, stay in enumerate(ended_stays(table, RAW_VARIABLES))]
    model = right_model().changed(recalibration=TOO_HIGH)
    winner = play_round(model, model, feed, "icu", Contest(model.version, "icu", evidence=5)).winner
    held_back = [stay for stay in feed[1000:] if not winner.split.learned_live([stay.patient_id])[0]]
    assert held_back == feed[-len(held_back) :]
    assert sum(stay.died["icu"] for stay in held_back) == DEATHS_TO_TEST
    assert winner.data[-1].stays == 1200 - 2 * len(held_back)
    assert (winner.split.parts(table) == TRAIN).sum() == 48 * winner.data[-1].stays
    # Those whom the model in service was fitted on have no say.
    again = [replace(stay, judged=at >= 100) for at, stay in enumerate(feed)]
    assert play_round(winner, model, again, "icu", Contest()).contest.evidence == 0


def test_nothing_is_promoted_on_too_few_deaths():
    feed = stays()[:520]
    assert 100 < sum(stay.died["icu"] for stay in feed) < DEATHS_TO_FIT + DEATHS_TO_TEST
    assert len(learn(right_model().changed(recalibration=TOO_HIGH), feed, "icu")) == 1


def test_a_site_with_another_outcome_gets_a_model_of_that_outcome():
    model = learn(right_model().changed(outcome="hospital", recalibration=TOO_HIGH), stays(), "icu")[-1]
    rows = cohort(5000, [24], seed=7)
    assert model.outcome == "icu"
    assert model.predict(rows).risk.mean() == pytest.approx(rows["died"].mean(), rel=0.1)


def test_coefficients_move_further_the_more_stays_contradict_them_and_doses_stay_harmful():
    truth = TRUTH | {"creatinine": 0.0, "norepinephrine": -2.0}
    feed = ended_stays(cohort(2500, HOURS, 3, truth=truth), RAW_VARIABLES)
    few, many = (refit(right_model(), to_cases(feed[:count], RAW_VARIABLES, "icu")) for count in (60, 2500))
    creatinine = 1 + RAW_VARIABLES.index("creatinine")
    assert few.table[creatinine, 0] > 0.15
    assert abs(many.table[creatinine, 0]) < 0.1
    assert (many.table[-len(DRUGS) :] >= 0).all()


def test_a_richer_model_keeps_its_curves_and_gets_new_weights():
    model = fit_model(with_features(cohort(1500, [0, 3, 6])), "plus").changed(recalibration=TOO_HIGH)
    promoted = learn(model, ended_stays(with_features(cohort(1200, HOURS, 1)), model.inputs), "icu", 400)[-1]
    rows = with_features(cohort(5000, [24], seed=7))
    assert promoted.predictor.members == model.predictor.members
    assert promoted.predict(rows).risk.mean() == pytest.approx(rows["died"].mean(), rel=0.1)


def test_no_stay_has_more_than_one_say():
    for name in map(str, range(50)):
        hours = np.array([hour for hour in range(24_000) if is_kept(name, hour)])
        assert 0.9 < row_weights(hours).sum() <= 1
