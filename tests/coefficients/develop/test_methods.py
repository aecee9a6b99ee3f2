"""The development methods, on synthetic patients."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from coefficients.develop import baselines, development, lime, network, points
from coefficients.develop.development import METHODS, develop
from coefficients.develop.genetic import evolve
from coefficients.develop.lasso import chained_imputer, with_chain
from coefficients.develop.screening import screen
from coefficients.develop.selection import keep_significant
from coefficients.develop.training import Settings, StayTable, Training
from coefficients.model.candidates import Candidate
from coefficients.model.developed import Categories, HiddenUnit, Network, Points
from coefficients.model.file import from_json, load_model, to_json
from coefficients.model.model import Model
from coefficients.reports import nomogram, score_card
from coefficients.reports.methods import method_sections
from coefficients.statistics.logistic import fit_logistic
from tests.support import synthetic_patients

QUICK = Settings(evolutions=20, bootstrap=0, splits=1)


def labelled(table):
    candidates = [Candidate(name=name, column=name) for name in table.columns.drop("died")]
    return table.assign(
        patient_id=table.index, source="synthetic", hour=24.0, died=table.died == 1
    ), candidates


def training_on(table, settings=QUICK):
    table, candidates = labelled(table)
    return Training(table, screen(candidates, StayTable(table))[0], settings)


@pytest.fixture(scope="module")
def planted():
    return training_on(synthetic_patients.planted_table())


@pytest.fixture(scope="module")
def compared():
    table, candidates = labelled(synthetic_patients.planted_table(variables=12))
    return table, develop(table, candidates, "compare", QUICK, {})


def test_on_pure_noise_every_method_is_at_chance_on_held_out_patients():
    done = develop(*labelled(synthetic_patients.noise_table(600, 200)), "compare", QUICK, {})
    assert {"lasso", "points", "tree", "ga-net", "logistic", "adaboost", "svm"} <= done.held_out.scores.keys()
    for name, score in done.held_out.scores.items():
        assert score.auroc.value == pytest.approx(0.5, abs=0.1), name
    assert done.training_aurocs["ga-net"] > 0.65  # what a leak would have reported


def test_every_method_finds_planted_effects(compared):
    _, done = compared
    for name, model in done.predictors.items():
        assert {"x0", "x1"} <= set(model.variables), name
        assert done.held_out.scores[name].auroc.low > 0.6, name
    sections = method_sections(done)
    ratios = {r.variable: r.odds_ratio for r in sections["lasso"].figures["odds_ratios"]}
    assert len(ratios) <= 4
    assert ratios["x0"].low < np.exp(1.5) < ratios["x0"].high
    assert set(list(sections["ga-net"].figures["frequencies"])[:2]) == {"x0", "x1"}


def test_a_saved_model_predicts_bit_for_bit_what_was_reported_in_any_batch(compared):
    table, done = compared
    for name, predictor in done.predictors.items():
        model = from_json(to_json(Model(kind=name, outcome="icu", predictor=predictor)))
        whole = model.log_odds(table)
        assert np.array_equal(1 / (1 + np.exp(-whole)), done.scores[name].values), name
        assert [model.log_odds(table[row : row + 1])[0] for row in range(25)] == whole[:25].tolist(), name


def test_the_held_out_patients_values_change_no_model():
    table, candidates = labelled(synthetic_patients.planted_table(300, 6))
    for method in ("lasso", "points", "tree"):
        first = develop(table, candidates, method, QUICK, {})
        changed = table.assign(x0=table.x0.mask(first.is_held_out, 99), x1=table.x1.mask(first.is_held_out))
        second = develop(changed, candidates, method, QUICK, {})
        assert second.predictors[method].model_dump() == first.predictors[method].model_dump()
    assert (
        develop(table, candidates, "tree", replace(QUICK, seed=1), {}).is_held_out != first.is_held_out
    ).any()


def test_compare_picks_its_model_without_the_held_out_patients(monkeypatch):
    monkeypatch.setattr(development, "_COMPARED", {name: METHODS[name] for name in ("tree", "lasso")})
    table, candidates = labelled(synthetic_patients.planted_table(400, 3))
    first = develop(table, candidates, "compare", QUICK, {})
    upside_down = table.assign(**{x: table[x].mask(first.is_held_out, -table[x]) for x in ("x0", "x1")})
    second = develop(upside_down, candidates, "compare", QUICK, {})
    assert second.held_out.scores["tree"].auroc.value > second.held_out.scores["lasso"].auroc.value
    assert list(first.predictors) == list(second.predictors) == ["lasso", "tree"]


def test_a_patients_stays_are_on_one_side_of_the_split():
    table, candidates = labelled(synthetic_patients.planted_table(300, 3))
    done = develop(table.assign(patient_id=table.index // 3), candidates, "tree", QUICK, {})
    assert set(done.is_held_out.reshape(-1, 3).sum(axis=1)) == {0, 3}


def test_the_stored_chain_imputes_as_scikit_learn_does():
    table = synthetic_patients.planted_table(300, 5)
    training = training_on(table.assign(x2=table.x2 / 3 + table.x0))
    inputs, columns = training.inputs, training.columns
    expected = chained_imputer(inputs, columns, 0).transform(inputs.standardise(inputs.read(columns)).T)
    assert pytest.approx(expected) == inputs.standardise(with_chain(inputs, columns, 0).filled(columns)).T
    assert np.abs(expected - inputs.standardise(training.values).T).max() > 1


def test_the_stored_network_and_booster_predict_as_scikit_learn_does(planted):
    chosen = np.arange(4)
    design = network.design_of(planted, chosen)
    fitted = network.train(design, planted.died, 3, 1, 0)
    stored = planted.predictor(planted.only(chosen), network.export_network(fitted))
    assert expit(stored.explain(planted.columns).log_odds) == pytest.approx(
        fitted.predict_proba(design)[:, 1]
    )
    booster = baselines.boost(planted, np.arange(700), 2, 20)
    stored = baselines.export_booster(planted, booster, 0, 2 / booster.estimator_weights_.sum())
    assert stored.explain(planted.columns).log_odds == pytest.approx(
        booster.decision_function(planted.values.T)
    )


def test_the_genetic_search_finds_a_u_shaped_effect():
    table = synthetic_patients.noise_table(500, 40)
    table["died"] = np.random.default_rng(0).random(500) < expit(table.x7**2 - 2)
    assert evolve(training_on(table)).frequencies(40)[-1, 7] == 20


def test_elimination_ends_where_refitting_after_each_drop_does(planted):
    kept = list(range(20))
    while True:
        fit = fit_logistic(planted.values[kept], planted.died)
        z = np.abs(fit.coefficients / fit.errors)
        if z.min() > 1.96:
            break
        del kept[z.argmin()]
    assert keep_significant(planted.values, planted.died)[0].tolist() == kept


def test_reading_the_nomogram_with_a_ruler_gives_the_regressions_risk(planted):
    fit = fit_logistic(planted.values[:2], planted.died)
    _, *variables, totals, risks = nomogram.scales(planted.only([0, 1]), fit)

    def read(value, marks, at):
        order = np.argsort(marks)
        return np.interp(value, np.array(marks)[order], np.array(at)[order])

    for patient in ([0.5, -0.5], [-1.0, 0.2], [1.2, 0.3]):
        total = sum(
            read(v, list(map(float, texts)), at) for v, (_, at, texts) in zip(patient, variables, strict=True)
        )
        place = read(total, list(map(float, totals[2])), totals[1])
        marked = np.array([float(text[:-1]) / 100 for text in risks[2]])
        assert read(place, risks[1], np.log(marked / (1 - marked))) == pytest.approx(
            fit.log_odds(patient), abs=0.01
        )


def test_points_are_halves_of_the_smallest_coefficient():
    each, unit = points.half_points([np.array([0, 0.4, 1.05]), np.array([0, -0.9]), np.array([0, 0.02])])
    assert ([levels.tolist() for levels in each], unit) == ([[0, 1, 2.5], [2, 0], [0, 0]], 0.4)
    assert (points.shrinkage_factor(100, 11), points.shrinkage_factor(3, 11)) == (0.9, 0)


def test_a_card_gives_the_risk_of_each_total_that_a_patient_can_have(planted):
    categories = [Categories(cuts=[0], points=[0, 2]), Categories(cuts=[0], points=[0, 8.5])]
    equation = Points(intercept=-4, per_point=0.5, categories=categories)
    _, bands, risks = score_card.score_card(planted.only([0, 1]), equation)
    assert [row[:2] for row in bands.rows] == [["low", "0 to 2"], ["high", "8.5"], ["very high", "10.5"]]
    assert (risks.header[1:], risks.rows[0][1:]) == (["0", "2", "8.5", "10.5"], ["2%", "5%", "56%", "78%"])


def test_a_point_scores_mean_risk_is_its_mortality_and_given_cuts_stand(planted):
    settings = replace(QUICK, predictors_named=True, cuts={"x2": [-0.5, 0.5]})
    named = replace(planted, inputs=planted.only([0, 2, 3]), settings=settings)
    model = points.fit_points(named).predictors["points"]
    assert (model.variables, model.equation.categories[1].cuts) == (("x0", "x2", "x3"), [-0.5, 0.5])
    assert expit(model.explain(planted.columns).log_odds).mean() == pytest.approx(planted.died.mean())


def test_the_bootstrap_repeats_the_selection_and_so_sees_through_noise():
    training = training_on(synthetic_patients.noise_table(200, 200, seed=3))
    design = points.z_scores(training.values)
    found = points.optimism_of(replace(training, settings=replace(QUICK, bootstrap=40)), design, 0.075)
    assert found.apparent_auroc.value > 0.65
    assert found.optimism > 0.05
    assert found.out_of_bag_auroc == pytest.approx(0.5, abs=0.06)


def test_garsons_importance():
    units = [HiddenUnit(bias=0, weights=[3, -1], output=2), HiddenUnit(bias=9, weights=[1, 1], output=-1)]
    assert network.importance(Network(intercept=0, units=units)) == pytest.approx([100, 50])


def test_lime_matches_the_lime_package():
    """Expected: lime 0.2.0.1 with 200,000 neighbours. On uniform values it draws them as we do."""
    values = np.random.default_rng(0).uniform(-2, 2, (3, 2000))
    uniform = training_on(pd.DataFrame(values.T).add_prefix("x").assign(died=np.resize([0, 1], 2000)))
    model = uniform.regression(uniform.inputs, -0.8, np.array([1.5, -1.2, 0]))
    effects = lime.explain(
        model, np.array([1.5, 1.2, 0.1]), values, 0, lambda v, above, up_to: (v.name, up_to)
    ).effects
    assert [name for name, _ in effects] == ["x0", "x1", "x2"]
    assert [up_to is None for _, up_to in effects] == [True, True, False]
    assert list(effects.values()) == pytest.approx([0.4552, -0.3292, -0.0010], abs=0.01)


@pytest.mark.parametrize("name", ["lasso", "points", "tree", "ga-net", "c-pim2"])
def test_stored_model_files_still_give_their_risks(name):
    folder = Path(__file__).with_name("stored")
    rows = pd.read_csv(folder / "synthetic_rows.csv")
    assert load_model(folder / f"{name}.json").predict(rows).risk.tolist() == rows[name].tolist()
