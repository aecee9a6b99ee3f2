"""A logistic regression drawn as scales that can be read with a ruler."""

from collections.abc import Iterable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from coefficients.model.candidates import Inputs
from coefficients.model.published import log_odds
from coefficients.reports.drawing import drawn, panels, short
from coefficients.reports.score_card import answers
from coefficients.reports.wording import label
from coefficients.statistics.logistic import LogisticFit
from windows.arrays import Floats

Scale = tuple[str, Floats, list[str]]  # a name, where its marks stand from 0 to 100, and what they say

_RISKS = np.array([0.5, 0.1, 0.9, 0.01, 0.99, 0.3, 0.7, 0.05, 0.95, 0.2, 0.8, 0.001, 0.4, 0.6])  # best first
_CLOSEST_RISKS = 4.5


def _texts(values: Iterable[float]) -> list[str]:
    return [f"{value + 0:.6g}" for value in values]


def _marks(low: float, high: float, width: float) -> Floats:
    """Round values between the two limits, and the limits themselves."""
    whole = low.is_integer() and high.is_integer() and high - low > 1
    inner = np.array(
        MaxNLocator(max(int(width / 8), 1), steps=[1, 2, 5, 10], integer=whole).tick_values(low, high)
    )
    room = 5 * (high - low) / max(width, 1e-9)
    return np.array([low, *inner[(inner > low + room) & (inner < high - room)], high])


def scales(inputs: Inputs, fit: LogisticFit) -> list[Scale]:
    """The variable with the widest effect spans 100 points."""
    ends = np.hstack([inputs.each("low"), inputs.each("high")]) * fit.coefficients[:, None]
    least, per_point = ends.min(axis=1), np.ptp(ends, axis=1).max() / 100
    widths = np.ptp(ends, axis=1) / per_point
    rows: list[Scale] = [("Points", np.arange(0.0, 101, 10), _texts(range(0, 101, 10)))]
    for variable, coefficient, start, width in zip(
        inputs.variables, fit.coefficients, least, widths, strict=True
    ):
        marks = _marks(variable.low, variable.high, width)
        texts = _texts(float(f"{mark:.4g}") for mark in marks)
        if variable.yes_or_no:
            marks, texts = np.array([0.0, 1.0]), list(answers(variable))
        rows.append((label(variable.name, unit=True), (marks * coefficient - start) / per_point, texts))
    needed = (log_odds(_RISKS) - fit.intercept - least.sum()) / per_point
    # Totals beyond the risks that are drawn would only squeeze the scale.
    first, last = np.clip([needed.min(), needed.max()], 0, widths.sum())
    totals = np.array(MaxNLocator(12, steps=[1, 2, 5, 10]).tick_values(first, last))
    at = 100 * (needed - totals[0]) / np.ptp(totals)
    shown: list[int] = []
    for mark in np.flatnonzero((at >= 0) & (at <= 100)).tolist():
        if all(abs(at[mark] - at[other]) >= _CLOSEST_RISKS for other in shown):
            shown.append(mark)
    return [
        *rows,
        ("Total points", np.linspace(0, 100, len(totals)), _texts(totals)),
        ("Risk of death", at[shown], [f"{100 * risk:g}%" for risk in _RISKS[shown]]),
    ]


def _draw(axes: Axes, row: int, scale: Scale) -> None:
    _, marks, texts = scale
    axes.plot(marks, [row] * len(marks), "-", color="black", linewidth=1, marker=2, markersize=4)
    crowded = len(marks) == 2 and np.ptp(marks) < 6
    for mark, text in zip(marks, texts, strict=True):
        side = ("right" if mark == marks.min() else "left") if crowded else "center"
        axes.text(mark, row - 0.2, text, ha=side, va="bottom", fontsize=8)


@drawn
def nomogram(inputs: Inputs, fit: LogisticFit) -> Figure:
    rows = scales(inputs, fit)
    figure, (axes,) = panels(height=0.42 * len(rows) + 0.3)
    for row, scale in enumerate(rows):
        _draw(axes, row, scale)
    axes.vlines(range(0, 101, 10), 0, len(rows) - 2.7, color="#e1e5ea", linewidth=0.6, zorder=0)
    axes.set_yticks(range(len(rows)), [short(name) for name, _, _ in rows])
    axes.set(xticks=[], xlim=(-5, 103), ylim=(len(rows) - 0.6, -0.8), frame_on=False)
    axes.tick_params(length=0)
    return figure
