"""Every statistic for a set of scores on the same rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from coefficients.statistics import calibration
from coefficients.statistics.calibration import CalibrationLine, HosmerLemeshow, RiskGroup
from coefficients.statistics.discrimination import Difference, auprc, auroc, compare_aurocs, roc_curve
from coefficients.statistics.logistic import fit_logistic
from coefficients.statistics.sample import Estimate, Outcomes, Withheld
from coefficients.statistics.thresholds import AtThreshold, at_thresholds
from windows.arrays import Array, Floats, Mask
from windows.logistic import to_risk

THRESHOLDS = np.arange(1, 81) / 100


def net_benefit(died: Mask, risk: Floats) -> list[float]:
    """The decision curve (Vickers and Elkin 2006): at each of THRESHOLDS, the net benefit per row."""
    found, false_alarms = (
        rows.sum() - np.searchsorted(np.sort(risk[rows]), THRESHOLDS) for rows in (died, ~died)
    )
    return list(((found - false_alarms * THRESHOLDS / (1 - THRESHOLDS)) / len(died)).tolist())


@dataclass(frozen=True)
class ScoreValues:
    """A score's value for each row, NaN where it has none. Higher is worse."""

    values: Floats
    is_risk: bool  # a probability of death, not points

    def take(self, which: Array) -> "ScoreValues":
        return replace(self, values=self.values[which])


@dataclass(frozen=True)
class SampleSize:
    rows: int
    patients: int
    deaths: int  # patients who died
    rows_died: int
    mortality: float  # of the rows

    @classmethod
    def of(cls, outcomes: Outcomes) -> "SampleSize":
        rows, died = len(outcomes), int(outcomes.died.sum())
        return cls(rows, outcomes.patients, outcomes.counts.died, died, died / max(rows, 1))


@dataclass(frozen=True)
class Calibration:
    observed_mortality: float
    predicted_mortality: float
    smr: Estimate
    brier: Estimate
    line: CalibrationLine | Withheld
    tenths: list[RiskGroup]
    hosmer_lemeshow_deciles: HosmerLemeshow | Withheld
    hosmer_lemeshow_bands: HosmerLemeshow | Withheld


@dataclass(frozen=True)
class Performance:
    """Every statistic of one score."""

    tally: SampleSize
    auroc: Estimate
    auprc: Estimate
    calibration: Calibration | None  # None for points
    sensitivity: list[float]
    net_benefit: list[float]  # points are first turned into risks on these same rows, which favours them
    thresholds: list[AtThreshold]  # empty for all hours together


@dataclass(frozen=True)
class Comparison:
    score: str
    against: str
    tally: SampleSize  # of the rows that have both
    auroc: Difference | Withheld


@dataclass(frozen=True)
class Assessment:
    tally: SampleSize
    scores: dict[str, Performance | Withheld]
    comparisons: list[Comparison]

    def judged(self) -> dict[str, Performance]:
        return {name: score for name, score in self.scores.items() if isinstance(score, Performance)}


@dataclass(frozen=True)
class Ranking:
    """The discrimination alone, for the many small sets: an hour, a subgroup."""

    tally: SampleSize
    auroc: dict[str, Estimate | Withheld]
    comparisons: list[Comparison]
    smr: dict[str, Estimate | Withheld]


def _known(outcomes: Outcomes, *scores: ScoreValues) -> tuple[Outcomes, list[Floats]]:
    rows = np.logical_and.reduce([~np.isnan(score.values) for score in scores])
    if rows.all():
        return outcomes, [score.values for score in scores]
    return outcomes.take(rows), [score.values[rows] for score in scores]


def _hosmer_lemeshow(outcomes: Outcomes, risk: Floats) -> Sequence[HosmerLemeshow | Withheld]:
    """The test needs independent rows, so it takes each patient's first."""
    first = np.unique(outcomes.patient, return_index=True)[1]
    outcomes, risk = outcomes.take(first), risk[first]
    return [
        outcomes.too_few() or calibration.hosmer_lemeshow(outcomes, risk, group(risk))
        for group in (calibration.deciles, calibration.fixed_bands)
    ]


def _calibration(outcomes: Outcomes, risk: Floats, hourly: bool) -> Calibration:
    untested = Withheld("The test needs one row a patient, not every hour.")
    by_deciles, by_bands = (untested, untested) if hourly else _hosmer_lemeshow(outcomes, risk)
    return Calibration(
        float(outcomes.died.mean()),
        float(risk.mean()),
        calibration.smr(outcomes, risk),
        calibration.brier(outcomes, risk),
        calibration.calibration_line(outcomes, risk),
        calibration.risk_groups(outcomes, risk, calibration.deciles(risk)),
        by_deciles,
        by_bands,
    )


def as_risk(outcomes: Outcomes, points: Floats) -> Floats:
    """By a logistic regression on these same rows."""
    return to_risk(fit_logistic(points[None], outcomes.died).log_odds(points[None]))


def _performance(outcomes: Outcomes, score: ScoreValues, hourly: bool) -> Performance | Withheld:
    outcomes, (values,) = _known(outcomes, score)
    return outcomes.too_few() or Performance(
        SampleSize.of(outcomes),
        auroc(outcomes, values),
        auprc(outcomes, values),
        _calibration(outcomes, values, hourly) if score.is_risk else None,
        roc_curve(outcomes.died, values),
        net_benefit(outcomes.died, values if score.is_risk else as_risk(outcomes, values)),
        [] if hourly else at_thresholds(outcomes, values, score.is_risk),
    )


def comparison(outcomes: Outcomes, scores: Mapping[str, ScoreValues], name: str, against: str) -> Comparison:
    outcomes, both = _known(outcomes, scores[name], scores[against])
    return Comparison(
        name, against, SampleSize.of(outcomes), outcomes.too_few() or compare_aurocs(outcomes, *both)
    )


def _first_against_the_rest(outcomes: Outcomes, scores: Mapping[str, ScoreValues]) -> list[Comparison]:
    first, *others = scores
    return [comparison(outcomes, scores, first, other) for other in others]


def assess(outcomes: Outcomes, scores: Mapping[str, ScoreValues], hourly: bool = False) -> Assessment:
    """Each score on the rows that have it, and the first against each other on the rows that have both."""
    performances = {name: _performance(outcomes, score, hourly) for name, score in scores.items()}
    return Assessment(SampleSize.of(outcomes), performances, _first_against_the_rest(outcomes, scores))


def _smr_unless_unclear(outcomes: Outcomes, risk: Floats) -> Estimate | Withheld:
    """Few deaths must not hide a clear gap, such as 3 deaths where 30 were expected."""
    if not (few := outcomes.too_few()):
        return calibration.smr(outcomes, risk)
    return ratio if len(risk) and (ratio := calibration.smr(outcomes, risk)).excludes(1) else few


def rank(outcomes: Outcomes, scores: Mapping[str, ScoreValues]) -> Ranking:
    aurocs: dict[str, Estimate | Withheld] = {}
    ratios: dict[str, Estimate | Withheld] = {}
    for name, score in scores.items():
        scored, (values,) = _known(outcomes, score)
        aurocs[name] = scored.too_few() or auroc(scored, values)
        if score.is_risk:
            ratios[name] = _smr_unless_unclear(scored, values)
    return Ranking(SampleSize.of(outcomes), aurocs, _first_against_the_rest(outcomes, scores), ratios)
