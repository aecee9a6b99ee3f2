"""A point score as a card to print, and its bands of risk."""

from dataclasses import dataclass

import numpy as np

from coefficients.model.candidates import Inputs, ModelVariable
from coefficients.model.developed import Points
from coefficients.reports.page import Block, HtmlTable
from coefficients.reports.wording import from_to, label, percent
from coefficients.statistics.calibration import mortality
from coefficients.statistics.sample import Estimate, Outcomes
from windows.arrays import Floats, Ints
from windows.logistic import to_risk

_BANDS = ("low", "moderate", "high", "very high")
_BAND_RISKS = (0.05, 0.30, 0.70)
_TOTALS_IN_A_ROW = 16


@dataclass(frozen=True)
class Band:
    name: str
    lowest: float
    highest: float
    stays: int
    deaths: int
    predicted: float
    observed: Estimate


def _totals(equation: Points) -> Floats:
    """Those that a patient can have, in order."""
    totals = np.zeros(1)
    for each in equation.categories:
        totals = np.unique(np.add.outer(totals, each.points))
    return totals


def _risk(equation: Points, totals: Floats) -> Floats:
    return to_risk(equation.intercept + equation.per_point * totals)


def _band(equation: Points, totals: Floats) -> Ints:
    return np.searchsorted(_BAND_RISKS, _risk(equation, totals), "right")


def risk_bands(equation: Points, totals: Floats, outcomes: Outcomes) -> list[Band]:
    """Those that hold a patient."""
    band, possible = _band(equation, totals), _totals(equation)
    bands = []
    for at in np.unique(band).tolist():
        rows, span = band == at, possible[_band(equation, possible) == at]
        predicted = float(_risk(equation, totals[rows]).mean())
        bands.append(
            Band(
                _BANDS[at],
                float(span[0]),
                float(span[-1]),
                int(rows.sum()),
                int(outcomes.died[rows].sum()),
                predicted,
                mortality(outcomes.take(rows)),
            )
        )
    return bands


def answers(variable: ModelVariable) -> tuple[str, str]:
    """What 0 and 1 stand for."""
    return ("female", "male") if variable.column == "sex" else ("no", "yes")


def span_text(variable: ModelVariable, above: float | None, up_to: float | None) -> str:
    """The values above one cut and up to another, either of which may be absent."""
    if variable.yes_or_no:
        return answers(variable)[above is not None]
    if above is None:
        return f"≤ {up_to:g}"
    return f"> {above:g}" if up_to is None else f"> {above:g} to {up_to:g}"


def _rounded(risk: float) -> str:
    return "<1%" if risk < 0.01 else ">99%" if risk > 0.99 else f"{risk:.0%}"


def score_card(inputs: Inputs, equation: Points) -> list[Block]:
    rows = []
    for variable, each in zip(inputs.variables, equation.categories, strict=True):
        spans = zip([None, *each.cuts], [*each.cuts, None], each.points, strict=True)
        for at, (above, up_to, points) in enumerate(spans):
            unknown = ", or unknown" if at == np.searchsorted(each.cuts, variable.typical) else ""
            rows.append(
                [
                    label(variable.name, unit=True) if at == 0 else "",
                    span_text(variable, above, up_to) + unknown,
                    f"{points:g}",
                ]
            )
    totals = _totals(equation)
    risks = [
        [
            name,
            from_to(f"{span[0]:g}", f"{span[-1]:g}"),
            from_to(*map(percent, _risk(equation, span[[0, -1]]))),
        ]
        for at, name in enumerate(_BANDS)
        if len(span := totals[_band(equation, totals) == at])
    ]
    lookup = [
        HtmlTable(
            ["Total", *(f"{total:g}" for total in row)], [["Risk", *map(_rounded, _risk(equation, row))]]
        )
        for row in np.array_split(totals, -(-len(totals) // _TOTALS_IN_A_ROW))
    ]
    return [
        HtmlTable(["Variable", "Value", "Points"], rows, "Add the points of each variable"),
        HtmlTable(["Band", "Total", "Risk of death"], risks),
        *lookup,
    ]
