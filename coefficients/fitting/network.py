"""Fits several small networks with scikit-learn, and joins them into one that gives their mean."""

import warnings

import numpy as np
from scipy.special import ndtri
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

from coefficients.fitting.cases import Cases
from coefficients.fitting.curves import knots_for
from coefficients.fitting.inputs import variable_of
from coefficients.fitting.windowed import rounded
from coefficients.model.curves import Curve
from coefficients.model.network import WEIGHT_UNIT, Rectifiers
from windows.arrays import Array
from windows.catalogue import CATALOGUE, DRUGS

_NETWORKS = 3
_UNITS = 64
_STEPS = 1000  # of gradient descent, within 3 and `_MOST_EPOCHS` passes over the rows
_MOST_EPOCHS = 40
_BATCH = 256
_DECAY = 3.0  # for `_TUNED_ROWS` rows: more need less
_TUNED_ROWS = 16_000


def _inputs(columns: dict[str, Array]) -> list[Curve]:
    """Each value's normal score, each category's indicator, and one for each distinct pattern of nulls."""
    curves, patterns = [], set()
    for column, values in columns.items():
        null = np.isnan(values)
        if column in DRUGS or null.all():  # a network could let a higher dose lower the risk
            continue
        knots, known = knots_for(values, 11), np.sort(values[~null])
        if column in CATALOGUE and CATALOGUE[column].words:
            curves += [
                Curve(column=column, knots=knots, values=one.tolist(), if_null=0)
                for one in np.eye(len(knots))
            ]
        else:
            rank = (np.searchsorted(known, knots) + np.searchsorted(known, knots, "right") + 1) / 2
            scores = ndtri(rank / (len(known) + 1)).clip(-2.5, 2.5)
            curves.append(Curve(column=column, knots=knots, values=scores.round(3).tolist(), if_null=0))
        if null.any() and null.tobytes() not in patterns:
            patterns.add(null.tobytes())
            curves.append(Curve(column=column, knots=[0], values=[0], if_null=1))
    return curves


def fit_networks(cases: Cases) -> Rectifiers:
    columns = cases.filled_in()
    curves = _inputs(columns)
    inputs = np.vstack(
        [*(curve.at(columns) for curve in curves), cases.site_indicators()], dtype=np.float32
    ).T.copy()
    batch = min(_BATCH, len(cases))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # stopping early is meant
        fitted = [
            MLPClassifier(
                (_UNITS,),
                alpha=_DECAY * _TUNED_ROWS / len(cases),
                batch_size=batch,
                max_iter=int(np.clip(round(_STEPS * batch / len(cases)), 3, _MOST_EPOCHS)),
                random_state=seed,
            ).fit(inputs, cases.died)
            for seed in range(_NETWORKS)
        ]
    weights = np.vstack([network.coefs_[0][: len(curves)].T for network in fitted])
    weights = np.rint(weights / WEIGHT_UNIT).astype(int)
    biases = np.concatenate([network.intercepts_[0] for network in fitted])
    outputs = np.concatenate([network.coefs_[1][:, 0] for network in fitted]) / _NETWORKS
    return Rectifiers(
        curves=curves,
        variable_of=variable_of(columns),
        weights=weights.tolist(),
        biases=[rounded(bias) for bias in biases],
        outputs=[rounded(output) for output in outputs],
        intercept=rounded(np.mean([network.intercepts_[1][0] for network in fitted])),
    )
