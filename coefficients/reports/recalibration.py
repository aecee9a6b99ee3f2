"""The figures before and after a recalibration, for a terminal and as a page."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from coefficients.reports import sections
from coefficients.reports.page import Alert, Block, HtmlTable, Section, render
from coefficients.reports.sections import GLOSSARY
from coefficients.reports.wording import interval, p_value, patients
from coefficients.statistics.assessment import Performance
from coefficients.statistics.recalibration import FOLDS, Customisation
from coefficients.statistics.sample import Withheld

_SIDES = ("Before", "After")


def _method(done: Customisation) -> str:
    intercept, slope = (float(part[0]) for part in done.lines.at(np.array([done.hour or 0])))
    when = "" if done.hour is None else f" at hour {done.hour}"
    return (
        f"New log-odds{when} = {intercept:.4f} + {slope:.4f} × the old. "
        + ("Other hours have lines of their own. " if done.lines.later else "")
        + f"The figures{when} are for {patients(done.held_out.tally)}, "
        f"each judged by a line fitted without them ({FOLDS}-fold cross-validation)."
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


def _hour_by_hour(done: Customisation) -> list[Block]:
    header = ["Hour", "Patients", "Deaths", *(f"Observed / expected {side.lower()}" for side in _SIDES)]
    rows = [
        [
            str(hour),
            f"{ranking.tally.patients:,}",
            f"{ranking.tally.deaths:,}",
            *(interval(ranking.smr[side], ".2f") for side in _SIDES),
        ]
        for hour, ranking in sections.tabulated(done.by_hour).items()
    ]
    return sections.over_time(done.by_hour) + ([HtmlTable(header, rows)] if rows else [])


def recalibration_report(done: Customisation, warnings: Sequence[str], notes: Sequence[str]) -> bytes:
    found = done.held_out
    blocks = [*sections.performance(found), *sections.goodness_of_fit(found), *sections.decisions(found)]
    return render(
        f"Recalibration to {done.model.data[-1].name}: {done.model.version}",
        [*map(Alert, warnings), _method(done), *(f"Note: {note}" for note in notes)],
        [Section("Before and after", blocks), Section("Hour by hour", _hour_by_hour(done)), GLOSSARY],
    )
