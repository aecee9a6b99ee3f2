"""`MSofa` on the rows of `scorer.score`, for synthetic patients."""

import numpy as np
import pyarrow as pa
import pytest
from sklearn.model_selection import GroupKFold, KFold, cross_val_predict, train_test_split

import scorer
from coefficients import MSofa
from tests.support.commands import few_refits  # noqa: F401
from tests.support.synthetic_patients import adult_events
from windows.catalogue import RAW_VARIABLES

pytestmark = pytest.mark.filterwarnings("ignore:.*never yields")

INPUTS = [*RAW_VARIABLES, "hour"]


@pytest.fixture(scope="module")
def events():
    return adult_events(60)


@pytest.fixture(scope="module")
def rows(events):
    rows = scorer.score(events)
    return rows.assign(died=rows.groupby("stay_id").outcome.transform("last") == "dead").dropna(subset="sofa")


@pytest.mark.parametrize("columns", [slice(None), INPUTS], ids=["with stay_id", "only the inputs"])
def test_a_label_from_the_last_row_and_a_shuffled_split_are_refused(rows, columns):
    X, estimator = rows.loc[:, columns], MSofa(stride=24)
    with pytest.raises(ValueError, match="marks only one row of each stay"):
        estimator.fit(X, rows.outcome == "dead")
    with pytest.raises(ValueError, match="other hours of the training stays"):
        cross_val_predict(estimator, X, rows.died, cv=KFold(2, shuffle=True, random_state=0))
    train, test, died, _ = train_test_split(X, rows.died, random_state=0)
    with pytest.raises(ValueError, match="other hours of the training stays"):
        estimator.fit(train, died).predict_proba(test)

    assert len(estimator.predict(X)) == len(estimator.predict(test[:3].reset_index())) + len(X) - 3
    grouped = cross_val_predict(estimator, X, rows.died, groups=rows.stay_id, cv=GroupKFold(2))
    assert np.mean(grouped == rows.died) > 0.6


def test_a_fitted_estimator_scores_events_as_it_predicts_rows(events, rows):
    estimator = MSofa(stride=24).fit(pa.table(rows.reset_index(drop=True)), rows.died)
    scored = scorer.score(events, model=estimator).dropna(subset="sofa")
    np.testing.assert_allclose(scored.risk, estimator.predict_proba(rows)[:, 1], atol=1e-6)
    with pytest.warns(UserWarning, match="trained on 60 of these 60 stays"):
        scorer.evaluate(rows, model=estimator)

    assert MSofa(outcome="hospital").fit(rows[INPUTS], rows.died).to_model().outcome == "hospital"
    with pytest.warns(UserWarning, match="taken to predict death in the ICU"):
        scorer.score(events, model=estimator.fit(rows[INPUTS], rows.died))
    with pytest.raises(ValueError, match="not fitted yet"):
        scorer.score(events, model=MSofa())
