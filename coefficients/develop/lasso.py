"""The ARDS study's recipe: chained imputation, LASSO, logistic regression, odds ratios and a nomogram."""

from base64 import b64decode
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from coefficients.develop import figures
from coefficients.develop.imputation import with_chain
from coefficients.develop.nomogram import nomogram
from coefficients.develop.selection import LassoPath, keep_significant, lasso_choice, tune_lasso, z_scores
from coefficients.develop.training import SEPARATION, Account, Patients, Training
from coefficients.model.developed import Developed
from coefficients.reports.page import Block, Picture, Table
from coefficients.reports.wording import interval, label, number, p_value
from coefficients.statistics.logistic import LogisticFit
from coefficients.statistics.sample import Estimate


@dataclass(frozen=True)
class OddsRatio:
    variable: str
    coefficient: float  # per unit
    standard_error: float
    per: float  # the step that the ratio is for: 1, unless that is far from the variable's scale
    odds_ratio: Estimate
    p: float


def _odds_ratio(name: str, spread: float, coefficient: float, error: float) -> OddsRatio:
    per = 1.0 if spread < 100 and abs(coefficient) < 5 else float(10 ** np.floor(np.log10(spread)))
    log = Estimate.normal(coefficient * per, error * per)
    ratio = Estimate(*np.exp([log.value, log.low, log.high]).tolist())
    return OddsRatio(name, coefficient, error, per, ratio, float(2 * ndtr(-abs(coefficient) / error)))


@dataclass(frozen=True)
class Lasso:
    predictors: dict[str, Developed]
    path: LassoPath
    chosen: list[str]
    fit: LogisticFit

    def account(self, held_out: Patients) -> Account:
        (model,) = self.predictors.values()
        each = zip(
            model.given.variables, self.fit.coefficients.tolist(), self.fit.errors.tolist(), strict=True
        )
        ratios = [_odds_ratio(v.name, v.spread, coefficient, error) for v, coefficient, error in each]
        blocks: list[Block] = [
            f"Nulls were imputed by chained equations. LASSO kept {len(self.chosen)} variables, of which "
            f"{len(ratios)} stayed significant in one logistic regression.",
            Picture(
                figures.lasso_path(self.path),
                "The penalty was chosen by cross-validation in the training set.",
            ),
        ]
        files = {}
        if ratios:
            rows = [
                [label(r.variable, unit=True), number(r.per), interval(r.odds_ratio), p_value(r.p)]
                for r in ratios
            ]
            drawing = nomogram(model.given, self.fit)
            files["nomogram.svg"] = b64decode(drawing.partition(",")[2])
            blocks += [
                Table(
                    ["Variable", "Per", "Odds ratio", "p"],
                    rows,
                    "The same patients chose these variables, so the intervals are too narrow",
                ),
                Picture(
                    drawing,
                    "Nomogram: read each value's points on the top scale, add them, and read the risk "
                    "below the total. A value beyond its scale counts as the scale's end.",
                ),
            ]
        found = {
            "path": self.path,
            "chosen": self.chosen,
            "intercept": self.fit.intercept,
            "odds_ratios": ratios,
        }
        return Account(blocks, found, [SEPARATION] * self.fit.restrained, files)


def fit_lasso(training: Training) -> Lasso:
    columns, died, seed = training.columns, training.died, training.settings.seed
    training.settings.progress("Imputation", 0, 1)
    values = with_chain(training.inputs, columns, seed).filled(columns)
    training.settings.progress("Imputation", 1, 1)
    design = z_scores(values)
    path = tune_lasso(training, design)
    kept = chosen = lasso_choice(design, died, path.penalty)
    kept = kept[keep_significant(values[kept], died)[0]]
    # At the bedside only the model's own variables can impute one another, so it is fitted that way.
    while True:
        inputs = with_chain(training.only(kept), columns, seed)
        still, fit = keep_significant(inputs.filled(columns), died)
        if len(still) == len(kept):
            model = training.regression(inputs, fit.intercept, fit.coefficients)
            return Lasso({"lasso": model}, path, list(training.only(chosen).names), fit)
        kept = kept[still]
