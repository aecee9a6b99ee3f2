"""A report's conclusion in plain words: how good the first score is, and everywhere that it fails."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import groupby

from coefficients.model.model import Model
from coefficients.model.monotone import safer_when_worse
from coefficients.reports.page import Block, Caution
from coefficients.reports.wording import from_to, interval, label, percent, share
from coefficients.statistics.assessment import Assessment, Performance, Ranking
from coefficients.statistics.sample import Estimate, Withheld
from coefficients.statistics.subgroups import Subgroups


@dataclass(frozen=True)
class Verdict:
    summary: str  # of all the stays together
    gaps: list[str]  # what the summary hides
    safer_when_worse: list[str] | None  # variables; None without a model to check

    def __str__(self) -> str:
        return "\n".join([self.summary, *self.gaps])

    def blocks(self) -> list[Block]:
        return [self.summary, *map(Caution, self.gaps)]


def _discrimination(assessment: Assessment, name: str, score: Performance, subject: str) -> list[str]:
    findings: dict[str, list[str]] = {}
    for compared in assessment.comparisons:
        if compared.score == name and not isinstance(gain := compared.auroc, Withheld):
            way = "better than" if gain.difference.value > 0 else "worse than"
            way = way if gain.p < 0.05 else "not clearly different from"
            findings.setdefault(way, []).append(label(compared.against))
    return [
        f"{subject}: of one patient who died and one who survived, it ranks the first higher "
        f"{score.auroc.value:.0%} of the time: AUROC {interval(score.auroc)}.",
        *(f"It is {way} {', '.join(others)}." for way, others in findings.items()),
    ]


def _calibration(score: Performance, has_gaps: bool) -> list[str]:
    if not (found := score.calibration):
        return []
    finding = "The two agree only on average" if has_gaps else "The two agree within chance"
    if found.smr.excludes(1):
        finding = f"Its risks run too {'low' if found.smr.value > 1 else 'high'} here"
    sentences = [
        f"It predicts a mortality of {percent(found.predicted_mortality)}, and "
        f"{share(score.tally.rows_died, score.tally.rows)} died. "
        f"{finding}: observed over expected deaths {interval(found.smr, '.2f')}."
    ]
    if not isinstance(line := found.line, Withheld) and line.slope.excludes(1):
        spread = "too extreme" if line.slope.value < 1 else "too close to the average"
        sentences.append(
            f"Its high and low risks are {spread}: calibration slope {interval(line.slope, '.2f')}."
        )
    return sentences


def _clear_ratio(ranking: Ranking, name: str) -> float | None:
    """Observed over expected deaths, if its interval excludes 1."""
    ratio = ranking.smr.get(name)
    return ratio.value if isinstance(ratio, Estimate) and ratio.excludes(1) else None


def _ratios_by_subgroup(groups: Mapping[str, Ranking], name: str) -> list[str]:
    return [
        f"{group}, {ratio:.2f} ({ranking.tally.rows_died:,} of {ranking.tally.rows:,} died)"
        for group, ranking in groups.items()
        if (ratio := _clear_ratio(ranking, name)) is not None
    ]


def _ratios_by_hour(by_hour: Mapping[int, Ranking], name: str) -> list[str]:
    """Neighbouring hours that are off in the same direction are named together."""
    ratios = {hour: _clear_ratio(ranking, name) for hour, ranking in by_hour.items()}
    found = []
    for _, run in groupby(ratios.items(), lambda each: None if each[1] is None else each[1] > 1):
        if off := {hour: ratio for hour, ratio in run if ratio is not None}:
            hours = f"hour {min(off)}" if len(off) == 1 else f"hours {min(off)} to {max(off)}"
            found.append(f"{from_to(f'{min(off.values()):.2f}', f'{max(off.values()):.2f}')} at {hours}")
    return found


def _poor_aurocs(groups: Mapping[str, Ranking], name: str, overall: Estimate) -> list[str]:
    return [
        f"{group}, AUROC {interval(area, '.2f')}"
        for group, ranking in groups.items()
        if isinstance(area := ranking.auroc.get(name), Estimate) and area.high < overall.low
    ]


def named_subgroups(subgroups: Subgroups) -> dict[str, Ranking]:
    return {f"{label(name)}: {word}": r for name, words in subgroups.items() for word, r in words.items()}


def verdict(
    assessment: Assessment,
    subgroups: Subgroups,
    by_hour: Mapping[int, Ranking],
    model: Model | None,
    hour: int | None = None,
) -> Verdict:
    """`hour` is that of the assessment, if there are others."""
    name, score = next(iter(assessment.scores.items()))
    groups, reversed_ = named_subgroups(subgroups), safer_when_worse(model) if model else None
    in_groups, at_hours = _ratios_by_subgroup(groups, name), _ratios_by_hour(by_hour, name)
    if isinstance(score, Withheld):
        sentences, poor = [score.statement], []
    else:
        subject = ("After recalibration" if name == "After" else label(name)) + (
            "" if hour is None else f" at hour {hour}"
        )
        sentences = _discrimination(assessment, name, score, subject)
        sentences += _calibration(score, has_gaps=bool(in_groups or at_hours))
        poor = _poor_aurocs(groups, name, score.auroc)
    gaps = {
        "In these subgroups, observed over expected deaths are clearly off": in_groups,
        "By hour, observed over expected deaths are clearly off": at_hours,
        "In these subgroups, it ranks patients clearly worse": poor,
        "A patient who gets worse in one of these can get a lower risk": [*map(label, reversed_ or ())],
    }
    named = [f"{what}: {'; '.join(found)}." for what, found in gaps.items() if found]
    return Verdict(" ".join(sentences), named, reversed_)
