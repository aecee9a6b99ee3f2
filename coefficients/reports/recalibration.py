"""The figures before and after a recalibration, for a terminal and as a page."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from coefficients.reports import sections
from coefficients.reports.page import Block, Caution, HtmlTable, Page, Section
from coefficients.reports.sections import GLOSSARY
from coefficients.reports.verdict import Verdict, named_subgroups
from coefficients.reports.wording import interval, p_value, patients
from coefficients.statistics.assessment import Performance, Ranking
from coefficients.statistics.flow import CohortFlow
from coefficients.statistics.recalibration import FOLDS, Customisation
from coefficients.statistics.sample import Withheld

_SIDES = ("Before", "After")


def _method(done: Customisation) -> str:
    intercept, slope = (float(part[0]) for part in done.lines.at(np.array([done.hour or 0])))
    when = "" if done.hour is None else f" at hour {done.hour}"
    return (
        f"New log-odds{when} = {intercept:.4f} + {slope:.4f} × the old. "
        + ("Other hours have lines of their own. " if done.lines.later else "")
        + f"The figures{when} are for {patients(done.held_out.tally)}. "
        f"Each patient is judged by a line that was fitted on others ({FOLDS}-fold cross-validation)."
    )


def _figures(score: Performance | Withheld) -> dict[str, str]:
    if isinstance(score, Withheld):
        return {"AUROC": score.statement}
    figures = {"AUROC": interval(score.auroc)}
    if found := score.calibration:
        figures["SMR (observed/expected)"] = interval(found.smr, ".2f")
        figures["Brier score"] = interval(found.brier)
        if not isinstance(found.line, Withheld):
            figures["Calibration slope"] = interval(found.line.slope, ".2f")
            figures["Calibration intercept"] = interval(found.line.intercept, "+.2f")
        tests = {"deciles": found.hosmer_lemeshow_deciles, "bands": found.hosmer_lemeshow_bands}
        for name, test in tests.items():
            if not isinstance(test, Withheld):
                figures[f"Hosmer-Lemeshow p, {name}"] = p_value(test.p)
    return figures


def summary(done: Customisation) -> str:
    columns = {side: _figures(done.held_out.scores[side]) for side in _SIDES}
    for hour, ranking in sections.tabulated(done.by_hour).items():
        for side, figures in columns.items():
            figures[f"SMR at hour {hour}"] = interval(ranking.smr[side], ".2f")
    return f"{_method(done)}\n{pd.DataFrame(columns).fillna('-').to_string(col_space=24)}"


def _ratios(title: str, rankings: Mapping[str, Ranking] | Mapping[int, Ranking]) -> list[Block]:
    header = [title, "Stays", "Deaths", *(f"Observed / expected {side.lower()}" for side in _SIDES)]
    rows = [
        [
            str(name),
            f"{ranking.tally.rows:,}",
            f"{ranking.tally.rows_died:,}",
            *(interval(ranking.smr[side], ".2f") if side in ranking.smr else "–" for side in _SIDES),
        ]
        for name, ranking in rankings.items()
    ]
    return [HtmlTable(header, rows)] if rows else []


def recalibration_report(
    done: Customisation,
    verdict: Verdict,
    flow: CohortFlow,
    rules: str | None,
    warnings: Sequence[str],
    notes: Sequence[str],
) -> Page:
    source = done.model.data[-1].name
    facts = HtmlTable(["Data", source], sections.made_with(rules))
    by_hour = sections.over_time(done.by_hour) + _ratios("Hour", sections.tabulated(done.by_hour))
    return Page(
        f"Recalibration to {source}: {done.model.version}",
        [*map(Caution, warnings), *verdict.blocks(), _method(done), facts, *(f"Note: {n}" for n in notes)],
        [
            sections.cohort_flow(flow),
            Section("Before and after", sections.in_full(done.held_out)),
            Section("Hour by hour", by_hour),
            Section("Subgroups", _ratios("Subgroup", named_subgroups(done.subgroups))),
            GLOSSARY,
        ],
    )
