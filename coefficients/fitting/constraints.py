"""What a fit may not contradict: worse is never safer, every failed organ counts, and a dose is a dose."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from coefficients.model.severity import SEVERITY
from coefficients.model.windowed import Covariate
from windows.arrays import Floats
from windows.catalogue import DRUGS

LEAST_RISE = float(np.log(1.27))  # in log-odds, for an organ at 4 points: a quarter, and room for rounding
_NEVER_FAIL_ALONE = ("ventilated", "map")


class Constraints(NamedTuple):
    """sign × coefficient ≥ least, for each term. Terms in one pool share a coefficient per spread."""

    sign: Floats
    least: Floats  # -inf for a free coefficient
    pools: Floats  # pools × terms: 1 for a member

    @classmethod
    def none(cls, terms: Sequence[Covariate]) -> Self:
        return cls(np.ones(len(terms)), np.full(len(terms), -np.inf), np.eye(len(terms)))

    @classmethod
    def on_values(cls, terms: Sequence[Covariate]) -> Self:
        """For terms that are measurements and doses. One that is not SOFA's is free."""
        sign, least, _ = cls.none(terms)
        for place, term in enumerate(terms):
            if scale := SEVERITY.get(term.column):
                rise = 0 if term.column in _NEVER_FAIL_ALONE else LEAST_RISE
                span = min(abs(scale.failed - start) for start in (scale.healthy, term.normal))
                sign[place], least[place] = scale.sign, rise / span
        return cls(sign, least, _doses_pooled(terms))

    @classmethod
    def on_weights(cls, terms: Sequence[Covariate], least: float = 0) -> Self:
        """For terms that are parts of another equation's log-odds."""
        return cls(np.ones(len(terms)), np.full(len(terms), least, float), _doses_pooled(terms))


def _doses_pooled(terms: Sequence[Covariate]) -> Floats:
    names = ["doses" if term.column in DRUGS else term.column for term in terms]
    return np.array([[name == pool for name in names] for pool in dict.fromkeys(names)], float)
