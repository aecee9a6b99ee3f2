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
from coefficients.fitting.windowed import rounded
from coefficients.model.trees import Tree, Trees
from windows.catalogue import DRUGS

_BEYOND_ANY_VALUE = 1e30


def fit_trees(cases: Cases) -> Trees:
    """A label may be a share of a death: each row is given twice, as a death and as a survivor."""
    columns = cases.filled_in()
    booster = HistGradientBoostingClassifier(
        max_iter=300,
        learning_rate=0.05,
        max_depth=4,
        min_samples_leaf=160,
        max_features=0.1,
        max_bins=32,
        l2_regularization=100,
        monotonic_cst=[int(column in DRUGS) for column in columns] + [0] * int(cases.site.max()),
        early_stopping=False,
        random_state=0,
    )
    inputs = np.vstack([*columns.values(), cases.site_indicators()])
    inputs[np.isnan(inputs).all(axis=1)] = 0  # scikit-learn cannot bin a column without a value
    booster.fit(np.tile(inputs, 2).T, np.repeat([1, 0], len(cases)), np.append(cases.died, 1 - cases.died))
    return export_trees(booster, list(columns))


def export_trees(booster: HistGradientBoostingClassifier, columns: Sequence[str]) -> Trees:
    """Inputs after the named `columns` are taken to be 0, as are the indicators of other sites."""
    return Trees(
        columns=list(columns),
        variable_of=variable_of(columns),
        intercept=float(booster._baseline_prediction.item()),
        trees=[_export(predictor.nodes, len(columns)) for (predictor,) in booster._predictors],
    )


def _export(nodes: Any, named: int) -> Tree:
    split = ~nodes["is_leaf"].astype(bool)
    left, right = nodes["left"].astype(int), nodes["right"].astype(int)
    right = np.where(nodes["feature_idx"] >= named, left, right)
    value, count = nodes["value"].copy(), nodes["count"].astype(float)
    for node in np.flatnonzero(split)[::-1]:
        children = [left[node], right[node]]
        value[node] = np.average(value[children], weights=count[children])
    return Tree(
        column=np.where(split, np.where(nodes["feature_idx"] < named, nodes["feature_idx"], 0), -1).tolist(),
        threshold=np.where(split, np.minimum(nodes["num_threshold"], _BEYOND_ANY_VALUE), 0).tolist(),
        null_left=nodes["missing_go_to_left"].astype(bool).tolist(),
        left=left.tolist(),
        right=right.tolist(),
        value=[rounded(mean) for mean in value],
    )
