"""Fits gradient-boosted trees with scikit-learn, and copies them into a model file's form.

scikit-learn has no public way to read these trees. This is the only file that uses its private names
(`_predictors`, `_baseline_prediction` and the nodes' fields), and the reason for the cap on its version.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier

from coefficients.fitting.cases import Cases
from coefficients.fitting.inputs import variable_of
from coefficients.fitting.ramps import knots_of, normal_of
from coefficients.fitting.windowed import rounded
from coefficients.model.curves import LATE_HOUR
from coefficients.model.model import FIRST_DAY
from coefficients.model.trees import Tree, Trees
from windows.arrays import Array
from windows.catalogue import DRUGS

_BEYOND_ANY_VALUE = 1e30


def fit_trees(cases: Cases) -> Trees:
    """A label may be a share of a death: each row is given twice, as a death and as a survivor."""
    columns = cases.filled_in()
    signs = [int(column in DRUGS) for column in columns]
    booster, inputs = _prepare(
        cases, columns, signs, max_iter=300, learning_rate=0.05, max_depth=4, min_samples_leaf=160
    )
    booster.fit(np.tile(inputs, (2, 1)), np.repeat([1, 0], len(cases)), np.append(cases.died, 1 - cases.died))
    return export_trees(booster, list(columns))


def fit_monotone_trees(cases: Cases) -> Trees:
    """Trees that only rise toward the worse side, and take an unmeasured value as normal.

    They cannot tell the hours of the first day apart. Doses are left to the ramps, which pool them.
    """
    normals = {
        column: normal_of(column, values)
        for column, values in cases.columns.items()
        if column not in ("hour", *DRUGS)
    }
    columns, signs = {}, []
    for column, normal in normals.items():
        well, ill = knots_of(column)[[0, -1]]
        columns[column] = np.nan_to_num(cases.columns[column], nan=normal).clip(*sorted([well, ill]))
        signs.append(int(np.sign(ill - well)))
    columns["hour"] = cases.hour.clip(FIRST_DAY, LATE_HOUR)
    booster, inputs = _prepare(
        cases, columns, [*signs, 0], max_iter=60, learning_rate=0.2, max_depth=5, min_samples_leaf=80
    )
    booster.fit(inputs, cases.died)
    return export_trees(booster, list(columns), [*normals.values(), FIRST_DAY])


def _prepare(
    cases: Cases, columns: dict[str, Array], signs: list[int], **settings: float
) -> tuple[HistGradientBoostingClassifier, Array]:
    """A booster and its inputs. A sign of 1 or -1 lets the risk only rise or only fall with a column."""
    booster = HistGradientBoostingClassifier(
        **settings,
        max_features=0.1,
        max_bins=32,
        l2_regularization=100,
        monotonic_cst=signs + [0] * int(cases.site.max()),
        early_stopping=False,
        random_state=0,
    )
    inputs = np.vstack([*columns.values(), cases.site_indicators()])
    inputs[np.isnan(inputs).all(axis=1)] = 0  # scikit-learn cannot bin a column without a value
    return booster, inputs.T


def export_trees(
    booster: HistGradientBoostingClassifier, columns: Sequence[str], if_null: Sequence[float] = ()
) -> Trees:
    """Inputs after the named `columns` are taken to be 0, as are the indicators of other sites.

    With `if_null`, a null goes the way of that value of its column.
    """
    return Trees(
        columns=list(columns),
        variable_of=variable_of(columns),
        intercept=float(booster._baseline_prediction.item()),
        trees=[_export(predictor.nodes, len(columns), if_null) for (predictor,) in booster._predictors],
    )


def _export(nodes: Any, named: int, if_null: Sequence[float]) -> Tree:
    split = ~nodes["is_leaf"].astype(bool)
    left, right = nodes["left"].astype(int), nodes["right"].astype(int)
    right = np.where(nodes["feature_idx"] >= named, left, right)
    value, count = nodes["value"].copy(), nodes["count"].astype(float)
    for node in np.flatnonzero(split)[::-1]:
        children = [left[node], right[node]]
        value[node] = np.average(value[children], weights=count[children])
    column = np.where(nodes["feature_idx"] < named, nodes["feature_idx"], 0)
    null_left = np.take(if_null, column) <= nodes["num_threshold"] if if_null else nodes["missing_go_to_left"]
    return Tree(
        column=np.where(split, column, -1).tolist(),
        threshold=np.where(split, np.minimum(nodes["num_threshold"], _BEYOND_ANY_VALUE), 0).tolist(),
        null_left=null_left.astype(bool).tolist(),
        left=left.tolist(),
        right=right.tolist(),
        value=[rounded(mean) for mean in value],
    )
