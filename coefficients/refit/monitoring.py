"""How well the published risks have held, judged at the end of each recent stay's first day."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import brentq
from scipy.special import logit

from coefficients.model.model import Outcome
from coefficients.refit.stays import FollowedStay
from coefficients.statistics.discrimination import concordance
from coefficients.statistics.logistic import fit_logistic
from coefficients.statistics.sample import FEWEST_DEATHS
from windows.logistic import to_risk

RECENT_STAYS = 1000


def running_figures(stays: Sequence[FollowedStay], outcome: Outcome) -> dict[str, float]:
    """Of settled stays in order of admission. A risk of another outcome than the site's is not judged."""
    pairs = [
        (stay.first_day_risk[0], stay.died[outcome])
        for stay in stays
        if stay.first_day_risk and stay.first_day_risk[1] == outcome
    ][-RECENT_STAYS:]
    if not pairs:
        return {}
    risk, died = (np.array(column) for column in zip(*pairs, strict=True))
    figures = {
        "monitored_stays": len(pairs),
        "observed_deaths": float(died.sum()),
        "expected_deaths": float(risk.sum()),
        "observed_expected_ratio": float(died.sum() / risk.sum()),
    }
    if min(died.sum(), (~died).sum()) >= FEWEST_DEATHS:
        log_odds = logit(risk)
        figures |= {
            "auroc": concordance(died, risk),
            "calibration_slope": float(fit_logistic(log_odds[None], died).coefficients[0]),
            "calibration_intercept": brentq(lambda shift: (to_risk(log_odds + shift) - died).sum(), -50, 50),
        }
    return figures
