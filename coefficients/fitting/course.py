"""How the risk moves with the hour of the stay, for a patient whose values stay the same."""

import numpy as np
from scipy.linalg import block_diag

from coefficients.fitting import newton
from coefficients.fitting.cases import Cases
from coefficients.fitting.windowed import FEWEST_DEATHS, SITE_PRECISION, rounded
from coefficients.model.model import FIRST_DAY, Model
from coefficients.model.windowed import Windowed, window_at
from windows.arrays import Array, Floats, Mask

FIRST_DAY_DRIFT = float(np.log(1.3))  # the most that the log-odds may move in the first day
_ANCHORS = np.array([0, 6, 24, 48, 72, 120, 240])  # the course is straight between these hours
_STEP_SD = 0.3  # of the course from one anchor to the next
_SHORTEST_SHARE = 0.02


def nearness(hour: Array, anchors: Array) -> Floats:
    """Anchors × hours: the weights that draw straight lines between the anchors."""
    return np.array([np.interp(hour, anchors, anchor) for anchor in np.eye(len(anchors))])


def steadied(first_day: Floats) -> Floats:
    """The first day's intercepts, cut to that band of `FIRST_DAY_DRIFT` which changes them least."""
    lows = np.r_[first_day, first_day - FIRST_DAY_DRIFT][:, None]
    cut = np.clip(first_day, lows, lows + FIRST_DAY_DRIFT)
    best: Floats = cut[np.abs(cut - first_day).sum(axis=1).argmin()]
    return best


def steady_first_day(model: Model) -> Floats | None:
    """The intercepts of hours 0 to 24, if those hours share their coefficients."""
    if (windowed := model.predictor.windowed) is None:
        return None
    hours = np.arange(FIRST_DAY + 1)
    table = windowed.table[:, window_at(windowed.starts, hours)]
    if model.recalibration:
        table = model.recalibration.fold_into(table, hours)
    return table[0] if np.allclose(table[1:], table[1:, :1]) else None


def with_course(windowed: Windowed, cases: Cases) -> Windowed:
    """Gives the first day the coefficients of its last window, and fits the intercepts again.

    A window that is still filling holds milder extremes, so coefficients of its own would make the risk
    of an unchanged patient drift.
    """
    starts = windowed.starts
    full = int(window_at(starts, np.array(FIRST_DAY)))
    own = ("hour", "pooled", "stays", "deaths")
    lines = [
        windowed.windows[max(at, full)].model_copy(update={name: getattr(line, name) for name in own})
        for at, line in enumerate(windowed.windows)
    ]
    course = _course(Windowed(terms=windowed.terms, windows=lines), cases)
    course[: full + 1] = steadied(course[: full + 1])
    lines = [
        line.model_copy(update={"intercept": rounded(line.intercept + change)})
        for line, change in zip(lines, course, strict=True)
    ]
    return Windowed(terms=windowed.terms, windows=lines)


def _of_all_comers(cases: Cases) -> Mask:
    """Leaves out the hours that a source's stays had to outlast, if other sources can speak for them.

    In a source that holds only stays of 48 h or more, nobody dies or goes home early. Its rows stand
    for all patients in the unit only from hour 48 on.
    """
    is_last = np.append(np.diff(cases.stay) != 0, True)
    required = np.zeros(cases.site.max() + 1)
    for site in np.unique(cases.site):
        shortest = np.quantile(cases.hour[is_last & (cases.site == site)], _SHORTEST_SHARE, method="lower")
        required[site] = shortest if shortest >= FIRST_DAY else 0
    enough = cases.died[is_last & (required[cases.site] == 0)].sum() >= FEWEST_DEATHS
    kept: Mask = cases.hour >= (required[cases.site] if enough else 0)
    return kept


def _course(windowed: Windowed, cases: Cases) -> Floats:
    """What to add to each window's intercept. The sites share it, each at a level of its own.

    The level is that of site 0. If that site is selected, it is the mean of the sites with its outcome.
    """
    kept = _of_all_comers(cases)
    selected, cases = not kept[cases.site == 0].all(), cases.take(kept)
    hour = windowed.starts[window_at(windowed.starts, cases.hour)]
    sites = cases.site_indicators()
    design = np.vstack([nearness(hour, _ANCHORS), sites], dtype=np.float32)
    # Each day of a stay counts once, however many rows it has.
    day = np.unique(cases.stay * (int(hour.max()) + 1) + hour // FIRST_DAY, return_inverse=True)[1]
    weight = 1 / np.bincount(day)[day]
    sample = newton.Sample(
        design, cases.died, weight, cases.patient, windowed.explain(cases.columns).log_odds
    )
    steps = np.diff(np.eye(len(_ANCHORS)), axis=0) / _STEP_SD
    precision = block_diag(steps.T @ steps, SITE_PRECISION * np.eye(len(sites))) + 1e-6 * np.eye(len(design))
    none = np.zeros(len(design))
    heights = newton.solve([sample], newton.Prior(none[None], precision, none, none > 0))[0]
    deaths = np.bincount(cases.site, weight * cases.died * ~np.isin(cases.site, cases.other_outcome))
    level = deaths[1:] @ heights[len(_ANCHORS) :] / deaths.sum() if selected else 0
    course: Floats = level + heights[: len(_ANCHORS)] @ nearness(windowed.starts, _ANCHORS)
    return course
