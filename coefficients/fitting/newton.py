"""A chain of logistic regressions, solved together by Newton's method.

The regressions are tied only to their neighbours, so the Hessian is banded and a step costs no more
than one for each on its own.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve_banded, cholesky_banded
from scipy.optimize import nnls

from windows.arrays import Array, Floats, Mask
from windows.logistic import to_risk

_MOST_STEPS = 100
_PATIENTS_AT_ONCE = 2000


class Sample(NamedTuple):
    """One regression's rows."""

    design: Array  # terms × rows; float32 is quicker where there are many terms
    died: Floats
    weight: Floats
    patient: Array
    offset: Floats | float = 0.0  # a part of the log-odds that is given


@dataclass(frozen=True)
class Prior:
    """With d = coefficients − centre, the penalty is ½ Σ dᵀ·precision·d + ½ Σ smoothing·(d − next d)²."""

    centre: Floats  # regressions × terms
    precision: Floats  # terms × terms, or that for each regression
    smoothing: Floats  # for each term, or for each pair of neighbours and term
    bounded: Mask  # for each term: whether it must not go below its floor
    floor: Floats | float = 0.0


def log_losses(log_odds: Array, died: Array) -> Floats:
    losses: Floats = np.log1p(np.exp(-np.abs(log_odds))) + np.maximum(log_odds, 0) - died * log_odds
    return losses


def solve(
    samples: Sequence[Sample], prior: Prior, start: Floats | None = None, tolerance: float = 1e-7
) -> Floats:
    """The coefficients of least penalised log loss, as regressions × terms."""
    floor = np.where(prior.bounded, prior.floor, -np.inf)
    coefficients = np.maximum(prior.centre if start is None else start, floor)
    loss, log_odds = _loss(samples, prior, coefficients)
    for _ in range(_MOST_STEPS):
        risks = [to_risk(part) for part in log_odds]
        gradient = _pull(prior, coefficients) + [
            sample.design @ (sample.weight * (risk - sample.died)).astype(sample.design.dtype)
            for sample, risk in zip(samples, risks, strict=True)
        ]
        blocks = _curvatures(samples, risks)
        # A coefficient stays on its floor for as long as the step would take it below.
        on_floor, held = coefficients <= floor, np.zeros(coefficients.shape, bool)
        pushed = on_floor & (gradient > 0)
        while True:
            held |= pushed
            factor = _factorise(blocks, prior, held)
            step = -cho_solve_banded((factor, True), np.where(held, 0, gradient).ravel()).reshape(held.shape)
            pushed = on_floor & ~held & (step < 0)
            if not pushed.any():
                break
        promised = -float((gradient * step).sum()) / 2
        if promised <= tolerance * loss:
            coefficients = np.maximum(coefficients + step, floor)
            break
        for halvings in range(30):
            trial = np.maximum(coefficients + step / 2**halvings, floor)
            trial_loss, log_odds = _loss(samples, prior, trial)
            if trial_loss <= loss:
                break
        coefficients, loss = trial, trial_loss
    return coefficients


def solve_within(sample: Sample, prior: Prior, start: Floats, matrix: Floats, least: Floats) -> Floats:
    """One regression, under matrix @ coefficients ≥ least. `start` should be near, as the free solution is.

    Each Newton step is a least-distance problem, solved as in Lawson and Hanson's Solving Least Squares
    Problems, chapter 23.
    """
    coefficients, loss = start, np.inf
    for _ in range(_MOST_STEPS):
        residual = sample.weight * (to_risk(_loss([sample], prior, coefficients[None])[1][0]) - sample.died)
        gradient = _pull(prior, coefficients[None])[0] + sample.design @ residual.astype(sample.design.dtype)
        whiten = np.linalg.inv(np.linalg.cholesky(curvature(sample, coefficients) + prior.precision)).T
        best = coefficients - whiten @ (gradient @ whiten)
        system = np.c_[matrix @ whiten, least - matrix @ best].T
        system /= np.maximum(np.linalg.norm(system[:-1], axis=0), 1e-12)
        target = np.eye(len(system))[-1]
        rest = system @ nnls(system, target, maxiter=100 * system.shape[1])[0] - target
        step = best - whiten @ rest[:-1] / rest[-1] - coefficients
        # The first step is whole, to get within the constraints. Any share of a later one stays within.
        for halvings in range(30):
            trial = coefficients + step / 2**halvings
            if (trial_loss := _loss([sample], prior, trial[None])[0]) <= loss:
                break
        coefficients, gained, loss = trial, loss - trial_loss, trial_loss
        if gained <= 1e-5 * loss:
            break
    return coefficients


def standard_errors(samples: Sequence[Sample], prior: Prior, coefficients: Floats) -> Floats:
    """Sandwich errors with the patient as the unit, since the same patients fill neighbouring windows."""
    risks = [to_risk(row @ s.design + s.offset) for row, s in zip(coefficients, samples, strict=True)]
    held = prior.bounded & (coefficients <= prior.floor)
    factor = _factorise(_curvatures(samples, risks), prior, held)
    residuals = [s.weight * (risk - s.died) for s, risk in zip(samples, risks, strict=True)]
    variance = np.zeros(coefficients.size)
    patients = max(int(sample.patient.max(initial=0)) for sample in samples) + 1
    for first in range(0, patients, _PATIENTS_AT_ONCE):
        count = min(_PATIENTS_AT_ONCE, patients - first)
        scores = np.zeros((*coefficients.shape, count))
        for score, sample, residual in zip(scores, samples, residuals, strict=True):
            rows = np.flatnonzero((sample.patient >= first) & (sample.patient < first + count))
            patient = sample.patient[rows] - first
            score[:] = [np.bincount(patient, term, count) for term in sample.design[:, rows] * residual[rows]]
        scores[held] = 0
        influence = cho_solve_banded((factor, True), scores.reshape(-1, count), check_finite=False)
        variance += np.einsum("ij,ij->i", influence, influence)
    return np.sqrt(variance).reshape(coefficients.shape)


def curvature(sample: Sample, coefficients: Floats) -> Floats:
    """The Hessian of one regression's log loss, without its penalty."""
    risk = to_risk(coefficients.astype(sample.design.dtype) @ sample.design + sample.offset)
    hessian: Floats = _curvatures([sample], [risk])[0]
    return hessian


def _pull(prior: Prior, coefficients: Floats) -> Floats:
    """The penalty's gradient."""
    distance = coefficients - prior.centre
    pull: Floats = (distance[:, None] @ prior.precision)[:, 0]
    change = np.diff(distance, axis=0) * prior.smoothing
    pull[:-1] -= change
    pull[1:] += change
    return pull


def _loss(samples: Sequence[Sample], prior: Prior, coefficients: Floats) -> tuple[float, list[Floats]]:
    log_odds = [
        (row.astype(sample.design.dtype) @ sample.design).astype(np.float64, copy=False) + sample.offset
        for row, sample in zip(coefficients, samples, strict=True)
    ]
    misfit = sum(s.weight @ log_losses(part, s.died) for s, part in zip(samples, log_odds, strict=True))
    return float(misfit + (_pull(prior, coefficients) * (coefficients - prior.centre)).sum() / 2), log_odds


def _curvatures(samples: Sequence[Sample], risks: Sequence[Floats]) -> Floats:
    scaled = (
        sample.design * np.sqrt(sample.weight * risk * (1 - risk)).astype(sample.design.dtype)
        for sample, risk in zip(samples, risks, strict=True)
    )
    return np.array([design @ design.T for design in scaled], np.float64)


def _factorise(curvatures: Floats, prior: Prior, held: Mask) -> Floats:
    """The Hessian's Cholesky factor in LAPACK's lower band form, with held coefficients cut out."""
    count, terms = held.shape
    free = ~held
    blocks = (curvatures + prior.precision) * free[:, :, None] * free[:, None, :]
    band = np.zeros((terms + 1, count, terms))
    for below in range(terms):
        band[below, :, : terms - below] = np.diagonal(blocks, -below, 1, 2)
    band[0, 1:] += prior.smoothing
    band[0, :-1] += prior.smoothing
    band[0] += held + 1e-9
    band[terms, :-1] = -prior.smoothing * free[1:] * free[:-1]
    factor: Floats = cholesky_banded(band.reshape(terms + 1, -1)[: held.size], lower=True)
    return factor
