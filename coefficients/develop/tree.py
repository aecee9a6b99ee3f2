"""One pruned decision tree, whose leaves read as rules."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from coefficients.develop.training import MethodResult, Training
from coefficients.fitting.newton import log_losses
from coefficients.model.developed import Branches, Developed
from coefficients.model.trees import Tree, Trees
from windows.arrays import Floats, Ints, Mask

_DEPTH = 5  # the longest rule
_STRENGTHS = 15


def export_tree(fitted: Any, values: Floats, leaf_value: Callable[[int, Ints], float], digits: int) -> Tree:
    """From scikit-learn's `tree_`, with rounded cuts. `leaf_value` takes a node and its training rows."""
    column, left, right = (
        part.tolist() for part in (fitted.feature, fitted.children_left, fitted.children_right)
    )
    cuts = [float(f"{cut:.{digits}g}") for cut in fitted.threshold]
    value = [0.0] * len(column)

    def descend(node: int, rows: Ints) -> float:
        if column[node] < 0:
            value[node] = leaf_value(node, rows)
        else:
            low = values[column[node], rows] <= cuts[node]
            share = low.sum() / max(len(rows), 1)
            value[node] = share * descend(left[node], rows[low]) + (1 - share) * descend(
                right[node], rows[~low]
            )
        return value[node]

    descend(0, np.arange(values.shape[1]))
    columns = [max(at, -1) for at in column]
    return Tree(
        column=columns, threshold=cuts, null_left=[True] * len(column), left=left, right=right, value=value
    )


def as_predictor(training: Training, trees: list[Tree], intercept: float) -> Developed:
    """With only the variables that the trees use."""
    used = sorted({at for tree in trees for at in tree.column} - {-1})
    if not used:
        return training.base_rate()
    inputs, place = training.only(used), {at: place for place, at in enumerate(used)}
    trees = [tree.model_copy(update={"column": [place.get(at, -1) for at in tree.column]}) for tree in trees]
    return training.predictor(
        inputs, Branches(trees=Trees(columns=list(inputs.names), intercept=intercept, trees=trees))
    )


def _leaf_log_odds(deaths: Any, stays: Any, mortality: float) -> Any:
    """With two average patients added, so that no leaf claims certainty."""
    return np.log((deaths + 2 * mortality) / (stays - deaths + 2 * (1 - mortality)))


def _grow(values: Floats, died: Mask, strength: float, seed: int) -> DecisionTreeClassifier:
    least = max(5, len(died) // 100)
    tree = DecisionTreeClassifier(
        criterion="entropy", max_depth=_DEPTH, min_samples_leaf=least, ccp_alpha=strength, random_state=seed
    )
    return tree.fit(values.T, died)


def fit_tree(training: Training) -> MethodResult:
    values, died, seed = training.values, training.died, training.settings.seed
    path = _grow(values, died, 0, seed).cost_complexity_pruning_path(values.T, died).ccp_alphas.clip(0)
    # Between the strengths at which the tree changes; the first prunes all, and wins a tie.
    between = np.sqrt(path[:-1] * path[1:])[::-1]
    strengths = [
        1.0,
        *between[np.unique(np.linspace(0, len(between) - 1, min(_STRENGTHS, len(between))).astype(int))],
    ]

    def loss(strength: float) -> float:
        total = 0.0
        for fit, validation in training.folds:
            grown = _grow(values[:, fit], died[fit], strength, seed)
            stays = grown.tree_.n_node_samples
            by_node = _leaf_log_odds(grown.tree_.value[:, 0, 1] * stays, stays, died[fit].mean())
            total += log_losses(by_node[grown.apply(values[:, validation].T)], died[validation]).sum()
        return total

    grown = _grow(values, died, min(training.steps("Pruning", strengths), key=loss), seed)
    tree = export_tree(
        grown.tree_, values, lambda _, rows: _leaf_log_odds(died[rows].sum(), len(rows), died.mean()), 4
    )
    return MethodResult({"tree": as_predictor(training, [tree], 0)})
