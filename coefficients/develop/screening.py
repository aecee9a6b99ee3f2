"""Which candidates are fit to be modelled, judged on the training patients alone."""

from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np

from coefficients.develop.training import StayTable
from coefficients.model.candidates import Candidate, Inputs, ModelVariable
from coefficients.statistics.calibration import separates
from coefficients.statistics.discrimination import concordance
from windows.arrays import Floats, Mask
from windows.catalogue import DRUGS

MOST_MISSING = 0.3
MOST_CATEGORIES = 12
GIVES_AWAY = "gives the outcome away"
_TOO_GOOD = 0.99  # an AUROC that no single measurement taken beforehand reaches
_TAIL = 0.005


def _gives_away(values: Floats, died: Mask, is_named: bool) -> str | None:
    known = ~np.isnan(values)
    only_one_outcome = (is_named or known.mean() >= 1 - MOST_MISSING) and len(np.unique(died[known])) == 1
    if only_one_outcome or abs(concordance(died, known.astype(np.float64)) - 0.5) >= _TOO_GOOD - 0.5:
        return f"{GIVES_AWAY}: it is filled for only the deaths or only the survivors"
    values, died = values[known], died[known]
    if min(died.sum(), (~died).sum()) < 5:
        return None
    levels, level = np.unique(values, return_inverse=True)
    if len(levels) <= MOST_CATEGORIES:  # the code for death may lie between the others
        values = (np.bincount(level, died) / np.bincount(level))[level]
    area = 0.5 + abs(concordance(died, values) - 0.5)
    if area >= _TOO_GOOD:
        how = "complete separation" if separates(died, values) else "near separation"
        return f"{GIVES_AWAY}: alone it has an AUROC of {area:.3f} ({how})"
    return None


def _leaks(candidates: Sequence[Candidate], patients: StayTable, named: Collection[str]) -> dict[str, str]:
    """A column of categories is judged whole: if one of them is death, each of the others is survival."""
    by_column = defaultdict(list)
    for candidate in candidates:
        origin = candidate.origin
        by_column[origin.header if origin and origin.word else candidate.column].append(candidate)
    leaks: dict[str, str] = {}
    for parts in by_column.values():
        codes = np.arange(1, len(parts) + 1) @ np.array([part.read(patients.columns) for part in parts])
        if reason := _gives_away(codes, patients.died, parts[0].name in named):
            leaks |= {part.name: reason for part in parts}
    return leaks


def _unfit(values: Floats, is_named: bool) -> str | None:
    if not is_named and np.isnan(values).mean() > MOST_MISSING:
        return f"over {MOST_MISSING:.0%} missing"
    if np.isnan(values).all():
        return "never measured"
    return "constant" if np.nanmin(values) == np.nanmax(values) else None


def _variable(candidate: Candidate, values: Floats) -> ModelVariable:
    """Limited to what the data hold, less a tail at each end, so that one wild value cannot rule."""
    known = values[~np.isnan(values)]
    low, lower, typical, upper, high = np.quantile(
        known, [_TAIL, 0.25, 0.5, 0.75, 1 - _TAIL], method="nearest"
    )
    if low == high:
        low, high = known.min(), known.max()
    spread = (upper - lower) / 1.349 or np.clip(known, low, high).std()
    if candidate.column in DRUGS and (known > 0).any():  # its null is an unknown dose, not none
        typical = min(np.median(known[known > 0]), high)
    yes_or_no = bool(np.isin(known, (0, 1)).all())
    return ModelVariable(
        **dict(candidate), yes_or_no=yes_or_no, typical=typical, low=low, high=high, spread=spread
    )


def screen(
    candidates: Sequence[Candidate], patients: StayTable, named: Collection[str] = ()
) -> tuple[Inputs, dict[str, str]]:
    """Those that remain, and why each other was left out. The `named` may have any share of nulls."""
    variables, left_out, seen = [], {}, dict[bytes, str]()
    leaks = _leaks(candidates, patients, named)
    for candidate in candidates:
        values = candidate.read(patients.columns)
        if reason := leaks.get(candidate.name) or _unfit(values, candidate.name in named):
            left_out[candidate.name] = reason
        elif seen.setdefault(np.nan_to_num(values, nan=np.inf).tobytes(), candidate.name) != candidate.name:
            left_out[candidate.name] = "the same as another column"
        else:
            variables.append(_variable(candidate, values))
    return Inputs(variables=variables), left_out
