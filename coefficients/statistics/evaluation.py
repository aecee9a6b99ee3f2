"""The whole validation of a model or of published scores on one cohort."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from coefficients.fitting.msofa import term_for
from coefficients.model.windowed import from_normal
from coefficients.statistics.assessment import Assessment, Ranking, assess
from coefficients.statistics.baseline import Characteristic, characteristics
from coefficients.statistics.cases import SameSofa, SofaLevel, example_pairs, same_sofa, sofa_levels
from coefficients.statistics.logistic import fit_logistic
from coefficients.statistics.optimism import Optimism, bootstrap_optimism
from coefficients.statistics.sample import Withheld
from coefficients.statistics.study import MODEL, Study
from coefficients.statistics.subgroups import Subgroups, subgroups
from coefficients.statistics.transitions import Transition, critical_transitions
from windows.arrays import Floats, Ints
from windows.catalogue import DRUGS, RAW_VARIABLES

_BOOTSTRAP_SAMPLES = 200
_MOST_INPUTS_TO_REFIT = 40


@dataclass(frozen=True)
class Refitted:
    """A logistic regression on these inputs, fitted to the evaluated stays and judged on the same."""

    inputs: list[str]
    optimism: Optimism


@dataclass(frozen=True)
class Evaluation:
    stays: int
    patients: int
    deaths: int  # stays that ended in death
    hour: int
    short_stays_included: bool  # whether `at_hour` takes the last row of a stay that ended earlier
    at_hour: Assessment
    first_day: Assessment | None  # published scores on every stay, where `at_hour` leaves out the short ones
    all_hours: Assessment | None
    by_hour: dict[int, Ranking]
    characteristics: list[Characteristic]
    by_sofa: list[SofaLevel]
    same_sofa: SameSofa | None
    subgroups: Subgroups
    refitted: Refitted | Withheld
    transitions: list[Transition] | Withheld


def stay_list(study: Study, hour: int) -> pd.DataFrame:
    """One row for each evaluated stay, with its scores at the hour."""
    table = study.table
    first = [name for name in ("patient_id", "died", "age", "sex", "stay_hours", "part") if name in table]
    stays = table.groupby("stay_id", observed=True, sort=False)
    listed = stays[first].first()
    if "sofa" in table:
        listed["highest_sofa"] = stays["sofa"].max()
    at = study.at(hour, not study.is_hourly_model)
    values = {
        "risk" if name == MODEL else f"{name}_risk" if score.is_risk else name: score.values
        for name, score in at.scores.items()
    }
    scored = pd.DataFrame({"hour": at.table["hour"].to_numpy(), **values}, at.table["stay_id"])
    if both := _with_risk_and_sofa(at):
        pairs = example_pairs(both)
        stay_ids = both.table["stay_id"].to_numpy()
        numbers = {stay_ids[row]: number for number, pair in enumerate(pairs, 1) for row in pair}
        scored["pair"] = pd.array([numbers.get(stay) for stay in scored.index], "Int64")
    return listed.join(scored[scored.columns.difference(listed.columns, sort=False)]).reset_index()


def _characteristics(stays: pd.DataFrame, at: Study) -> list[Characteristic]:
    described = {"Male": "sex", "age": "age", "Highest SOFA": "highest_sofa", "Days observed": "stay_hours"}
    of_stays = {
        name: stays[column].to_numpy(np.float64) / (24 if column == "stay_hours" else 1)
        for name, column in described.items()
        if column in stays
    }
    at_hour = {}
    for name in filter(at.table.__contains__, RAW_VARIABLES):
        values = at.table[name].to_numpy(np.float64)
        if name not in DRUGS:
            at_hour[name] = values
        elif (values > 0).any():  # the quartiles of a dose that few get are all 0; a null is an unknown dose
            at_hour[f"{name.capitalize()} given"] = (values != 0).astype(np.float64)
    at_hour |= {name: score.values for name, score in at.scores.items() if not score.is_risk}
    return characteristics(of_stays, stays["died"].to_numpy()) + characteristics(at_hour, at.outcomes.died)


def _refitted(at: Study) -> Refitted | Withheld:
    own = at.model.inputs if at.model and len(at.model.inputs) <= _MOST_INPUTS_TO_REFIT else RAW_VARIABLES
    columns = {name: at.table[name].to_numpy(np.float64) for name in own if name in at.table}
    columns = {
        name: values for name, values in columns.items() if len(np.unique(values[~np.isnan(values)])) > 1
    }
    outcomes = at.outcomes
    if few := outcomes.too_few():
        return few
    if not columns:
        return Withheld("These rows hold no inputs that a model could be refitted on.")
    values = from_normal([term_for(name, column) for name, column in columns.items()], columns)

    def refit(rows: Ints) -> Floats:
        return fit_logistic(values[:, rows], outcomes.died[rows]).log_odds(values)

    return Refitted(list(columns), bootstrap_optimism(outcomes, refit, range(_BOOTSTRAP_SAMPLES)))


def _with_risk_and_sofa(at: Study) -> Study | None:
    """None if they are too few."""
    if not {MODEL, "sofa"} <= at.scores.keys():
        return None
    both = at.take(np.flatnonzero(~np.isnan(at.scores[MODEL].values + at.scores["sofa"].values)))
    return None if both.outcomes.too_few() else both


def evaluate(study: Study, hour: int, every: int = 1) -> Evaluation:
    """The figures over all hours take those hours that `every` divides."""
    course = study.take(np.flatnonzero(study.table["hour"] % every == 0)) if every > 1 else study
    stays, short_stays = stay_list(study, hour), not study.is_hourly_model
    at = study.at(hour, short_stays)
    hourly = len(study.table) > len(stays)
    first_day = None
    if len(at.table) < len(stays) and not short_stays and study.scores.keys() - {MODEL, "sofa"}:
        everyone = study.at(hour, short_stays=True)
        first_day = assess(everyone.outcomes, {n: s for n, s in everyone.scores.items() if n != MODEL})
    both = _with_risk_and_sofa(at)
    return Evaluation(
        stays=len(stays),
        patients=study.outcomes.patients,
        deaths=int(stays["died"].sum()),
        hour=hour,
        short_stays_included=short_stays,
        at_hour=assess(at.outcomes, at.scores),
        first_day=first_day,
        all_hours=assess(course.outcomes, course.scores, hourly=True) if hourly and not short_stays else None,
        by_hour=course.by_hour() if hourly else {},
        characteristics=_characteristics(stays, at),
        by_sofa=sofa_levels(both) if both else [],
        same_sofa=same_sofa(both) if both else None,
        subgroups=subgroups(at),
        refitted=_refitted(at),
        transitions=critical_transitions(study.model.predictor.coefficient_paths() if study.model else []),
    )
