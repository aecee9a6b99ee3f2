"""First-level customisation: a logistic regression of a site's outcomes on a model's own log-odds."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from coefficients.errors import ModelError
from coefficients.labelled import summarise
from coefficients.model import Cohort, Model, Recalibration
from coefficients.predictors.predictor import to_risk
from coefficients.split import TEST, Split, assign_parts, deal
from coefficients.validation import sections
from coefficients.validation.assessment import Assessment, Performance, Score, assess
from coefficients.validation.calibration import separates
from coefficients.validation.glossary import GLOSSARY
from coefficients.validation.logistic import fit_logistic
from coefficients.validation.page import Alert, Section, render
from coefficients.validation.sample import Outcomes, Withheld
from coefficients.validation.wording import interval, p_value, patients
from windows.arrays import Floats, Mask

_FOLDS = 5


@dataclass(frozen=True)
class Customisation:
    model: Model
    line: Recalibration
    held_out: Assessment  # of "After" and "Before"


def _line(log_odds: Floats, died: Mask) -> Recalibration:
    fit = fit_logistic(log_odds[None], died)
    return Recalibration(intercept=fit.intercept, slope=float(fit.coefficients[0]))


def recalibrate(model: Model, table: pd.DataFrame, log_odds: Floats, cohort: Cohort) -> Customisation:
    """`log_odds` are the model's for the labelled rows. Each patient is judged by a line fitted on others."""
    outcomes = Outcomes.of(table["died"].to_numpy(), table["patient_id"].factorize()[0])
    died = outcomes.died
    if few := outcomes.too_few():
        raise ModelError(f"cannot recalibrate. {few.statement}")
    parts = assign_parts(table)
    fitted = parts != TEST
    if np.ptp(log_odds) == 0:
        raise ModelError("cannot recalibrate: every stay has the same risk")
    if separates(died[fitted], log_odds[fitted]):
        raise ModelError(
            "cannot recalibrate: the risks separate deaths from survivors completely, so no finite slope fits"
        )
    line = _line(log_odds[fitted], died[fitted])
    if line.slope <= 0:
        raise ModelError(
            f"cannot recalibrate: higher risks do not go with more deaths here (slope {line.slope:.2f})"
        )
    fold, after = deal(table, _FOLDS), np.empty(len(table))
    for judged in (fold == number for number in range(_FOLDS)):
        others = _line(log_odds[~judged], died[~judged])
        after[judged] = to_risk(others.intercept + others.slope * log_odds[judged])
    has_risk = model.predictor.type != "published" or model.predictor.reads == "risk" or model.recalibration
    before = Score(to_risk(log_odds), True) if has_risk else Score(log_odds, False)
    has_parent = model.predictor.type != "published" or model.recalibration
    customised = model.changed(
        recalibration=line.after(model.recalibration),
        parent=model.version if has_parent else None,
        cohort=cohort,
        outcome=table["died_in"].iloc[0],
        data=[*model.data, *summarise(table, fitted)],
        split=model.split_with(Split.of(table, parts)),
    )
    # The line keeps the order of the risks, so there is no change in AUROC to test.
    found = assess(
        outcomes, {"After": Score(after, True), "Before": before}, table["stay_id"].nunique() < len(table)
    )
    return Customisation(customised, line, Assessment(found.tally, found.scores, []))


def method(done: Customisation) -> str:
    return (
        f"New log-odds = {done.line.intercept:.4f} + {done.line.slope:.4f} × the old. The figures are for "
        f"{patients(done.held_out.tally)}, "
        f"each judged by a line fitted without them ({_FOLDS}-fold cross-validation)."
    )


def _figures(score: Performance | Withheld) -> dict[str, str]:
    if isinstance(score, Withheld):
        return {"AUROC": score.statement}
    figures = {"AUROC": interval(score.auroc)}
    if found := score.calibration:
        figures |= {
            "SMR (observed/expected)": interval(found.smr, ".2f"),
            "Brier score": interval(found.brier),
        }
        if not isinstance(found.line, Withheld):
            figures["Calibration slope"] = interval(found.line.slope, ".2f")
            figures["Calibration intercept"] = interval(found.line.intercept, "+.2f")
        for name, test in (
            ("deciles", found.hosmer_lemeshow_deciles),
            ("bands", found.hosmer_lemeshow_bands),
        ):
            if not isinstance(test, Withheld):
                figures[f"Hosmer-Lemeshow p, {name}"] = p_value(test.p)
    return figures


def summary(done: Customisation) -> str:
    """For a terminal."""
    columns = {name: _figures(done.held_out.scores[name]) for name in ("Before", "After")}
    return pd.DataFrame(columns).fillna("-").to_string(col_space=24)


def recalibration_report(done: Customisation, warnings: list[str]) -> bytes:
    found = done.held_out
    blocks = [*sections.performance(found), *sections.goodness_of_fit(found), *sections.decisions(found)]
    return render(
        f"Recalibration to {done.model.data[-1].name}: {done.model.version}",
        [*map(Alert, warnings), method(done)],
        [Section("Before and after", blocks), GLOSSARY],
    )
