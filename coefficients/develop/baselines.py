"""What the COVID study compares with, on all variables: logistic regression, AdaBoost and a linear SVM."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.ensemble import AdaBoostClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from coefficients.develop.selection import z_scores
from coefficients.develop.training import MethodResult, Training
from coefficients.develop.tree import as_predictor, export_tree
from coefficients.model.developed import Developed
from coefficients.statistics.logistic import LogisticFit, fit_logistic
from windows.arrays import Floats, Ints

_COSTS = (0.001, 0.01, 0.1, 1.0)
_ROUNDS = (25, 50, 100, 200)
_DEPTHS = (1, 2, 3)


def _best(training: Training, margins: Sequence[Floats]) -> tuple[int, float, float]:
    """Which out-of-fold margins fit the outcomes best, and Platt's line that turns them into log-odds."""
    lines: list[LogisticFit] = [fit_logistic(margin[None], training.died) for margin in margins]
    best = int(np.argmax([line.chi_square * np.sign(line.coefficients[0]) for line in lines]))
    if lines[best].coefficients[0] <= 0:  # no better than chance
        return best, float(np.log(training.died.sum() / (~training.died).sum())), 0.0
    return best, lines[best].intercept, float(lines[best].coefficients[0])


def _linear(training: Training, name: str, settings: Sequence[Any]) -> tuple[Developed, Any]:
    design, died = z_scores(training.values), training.died
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        margins = [
            cross_val_predict(setting, design, died, cv=training.folds, method="decision_function")
            for setting in training.steps(name, settings)
        ]
        best, intercept, slope = _best(training, margins)
        fitted = settings[best].fit(design, died)
    coefficients = slope * fitted.coef_[0] / training.values.std(axis=1)
    intercept += slope * fitted.intercept_[0] - coefficients @ training.values.mean(axis=1)
    return training.regression(training.inputs, float(intercept), coefficients), fitted


def boost(training: Training, rows: Ints, depth: int, rounds: int) -> AdaBoostClassifier:
    # Each split looks at a random few of the variables, which is ten times as quick and no worse.
    tree = DecisionTreeClassifier(max_depth=depth, max_features="sqrt")
    booster = AdaBoostClassifier(
        tree, n_estimators=rounds, learning_rate=0.5, random_state=training.settings.seed
    )
    return booster.fit(training.values[:, rows].T, training.died[rows])


def _votes(booster: AdaBoostClassifier) -> list[tuple[Any, Floats]]:
    """Each tree, with the weighted vote of each of its nodes."""
    each = zip(booster.estimators_, booster.estimator_weights_, strict=False)
    return [(tree, weight * (2 * tree.tree_.value[:, 0].argmax(axis=1) - 1)) for tree, weight in each]


def export_booster(
    training: Training, booster: AdaBoostClassifier, intercept: float, slope: float
) -> Developed:
    trees = [
        export_tree(tree.tree_, training.values, lambda node, _, vote=vote: slope * vote[node], 9)  # type: ignore[misc]
        for tree, vote in _votes(booster)
    ]
    return as_predictor(training, trees, intercept)


def _adaboost(training: Training) -> tuple[Developed, str]:
    margins = np.zeros((len(_DEPTHS), len(_ROUNDS), len(training.died)))
    for at, (fit, validation) in training.steps(
        "AdaBoost", [(at, fold) for at in range(len(_DEPTHS)) for fold in training.folds]
    ):
        design = np.ascontiguousarray(training.values[:, validation].T, np.float32)
        votes = _votes(boost(training, fit, _DEPTHS[at], _ROUNDS[-1]))
        staged = np.cumsum([vote[tree.tree_.apply(design)] for tree, vote in votes], axis=0)
        margins[at][:, validation] = staged[np.minimum(_ROUNDS, len(staged)) - 1]
    best, intercept, slope = _best(training, list(margins.reshape(-1, len(training.died))))
    depth, rounds = _DEPTHS[best // len(_ROUNDS)], _ROUNDS[best % len(_ROUNDS)]
    booster = boost(training, np.arange(len(training.died)), depth, rounds)
    return export_booster(training, booster, intercept, slope), f"{rounds} trees of depth {depth}"


@dataclass(frozen=True)
class Baselines(MethodResult):
    tuned: dict[str, str]


def fit_baselines(training: Training) -> Baselines:
    logistic, ridge = _linear(
        training, "Logistic regression", [LogisticRegression(C=cost, max_iter=300) for cost in _COSTS]
    )
    machines = [
        LinearSVC(C=cost / 10, class_weight=weight, dual=False)
        for cost in _COSTS
        for weight in (None, "balanced")
    ]
    svm, machine = _linear(training, "SVM", machines)
    adaboost, trees = _adaboost(training)
    tuned = {
        "logistic": f"ridge penalty, C = {ridge.C:g}",
        "adaboost": trees,
        "svm": f"linear, C = {machine.C:g}, {machine.class_weight or 'equal'} class weights",
    }
    return Baselines({"logistic": logistic, "adaboost": adaboost, "svm": svm}, tuned)
