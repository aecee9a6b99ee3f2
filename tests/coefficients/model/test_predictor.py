"""The contract that every predictor keeps."""

from typing import get_args

import numpy as np
import pytest

from coefficients.model.file import from_json, load_model, to_json
from coefficients.model.model import AnyPredictor
from coefficients.model.predictor import CONSTANT
from coefficients.model.windowed import window_at
from tests.support.cohorts import wild_rows
from tests.support.stored_models import VERSIONS

MODELS = {path.stem: load_model(path) for path in VERSIONS}
MODELS["trees"] = MODELS["blend-1"].changed(predictor=MODELS["tree"].predictor.equation.trees)


@pytest.fixture(params=MODELS)
def model(request):
    return MODELS[request.param]


def test_every_predictor_is_under_test():
    assert {type(model.predictor) for model in MODELS.values()} == set(get_args(get_args(AnyPredictor)[0]))


@pytest.mark.parametrize("count", [0, 1, 50])
def test_it_explains_each_row_by_its_variables_and_leaves_the_columns_alone(model, count):
    columns = wild_rows(model, count)
    log_odds, contributions = model.predictor.explain(columns)
    assert (log_odds.shape, contributions.shape) == ((count,), (len(model.variables), count))
    np.testing.assert_equal(columns, wild_rows(model, count))


def test_only_a_null_in_the_required_column_gives_no_risk(model):
    columns = {"sofa": np.zeros(300)} | wild_rows(model)
    null = np.isnan(columns[model.predictor.required_column])
    assert np.array_equal(~np.isfinite(model.log_odds(columns)), null)


def test_a_row_is_the_same_to_the_bit_in_any_batch(model):
    columns = wild_rows(model)
    whole = model.predictor.explain(columns)
    for rows in (slice(1), slice(7, 8), slice(3, 20), slice(5, None, 7)):
        batch = model.predictor.explain({name: values[rows] for name, values in columns.items()})
        np.testing.assert_equal(tuple(batch), (whole.log_odds[rows], whole.contributions[:, rows]))


def test_its_file_gives_it_back(model):
    np.testing.assert_equal(
        from_json(to_json(model)).log_odds(wild_rows(model)), model.log_odds(wild_rows(model))
    )


def test_its_coefficients_start_with_the_constant_and_share_their_hours(model):
    paths = model.predictor.coefficient_paths()
    assert [path.variable == CONSTANT for path in paths] == [at == 0 for at in range(len(paths))]
    assert all(len(path.values) == len(path.errors) == len(paths[0].hours) for path in paths)


@pytest.mark.parametrize("name", [name for name, model in MODELS.items() if model.predictor.windowed])
def test_its_windowed_regressions_give_its_log_odds_and_can_be_replaced(name):
    predictor, columns = MODELS[name].predictor, wild_rows(MODELS[name])
    windowed, log_odds = predictor.windowed, predictor.explain(columns).log_odds
    assert np.array_equal(windowed.explain(predictor.windowed_inputs(columns)).log_odds, log_odds)
    windows = [w.model_copy(update={"intercept": w.intercept + w.hour}) for w in windowed.windows]
    raised = predictor.with_windowed(type(windowed)(terms=windowed.terms, windows=windows))
    added = windowed.starts[window_at(windowed.starts, columns["hour"])]
    assert raised.explain(columns).log_odds == pytest.approx(log_odds + added)
