"""The figures of a validation."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from coefficients.model.predictor import CoefficientPath
from coefficients.reports.drawing import COLOURS, GREY, drawn, panels, short
from coefficients.reports.wording import label
from coefficients.statistics.assessment import THRESHOLDS, Performance, Ranking
from coefficients.statistics.calibration import RiskGroup
from coefficients.statistics.cases import SofaLevel
from coefficients.statistics.discrimination import FALSE_ALARM_RATES
from coefficients.statistics.sample import Z95, Estimate, Withheld
from coefficients.statistics.transitions import Transition

_PERCENT = PercentFormatter(1, decimals=0)


def _with_bars(axes: Axes, at: Sequence[float], estimates: Sequence[Estimate], **style: object) -> None:
    value, low, high = np.array([[e.value, e.low, e.high] for e in estimates]).T
    axes.errorbar(at, value, [value - low, high - value], marker="o", markersize=4, elinewidth=0.7, **style)  # type: ignore[arg-type]


@drawn
def roc_and_calibration(scores: Mapping[str, Performance]) -> Figure:
    figure, (roc, calibration) = panels(2, height=4.4)
    highest = 0.0
    for position, (name, score) in enumerate(scores.items()):
        roc.plot(
            [0, *FALSE_ALARM_RATES],
            [0, *score.sensitivity],
            label=f"{short(label(name))} {score.auroc.value:.2f}",
        )
        if score.calibration:
            tenths = score.calibration.tenths
            predicted = [group.expected / group.rows for group in tenths]
            bars = {} if position == 0 or len(scores) < 4 else {"ecolor": "none"}
            observed = [group.mortality for group in tenths]
            _with_bars(calibration, predicted, observed, color=f"C{position}", linewidth=1, **bars)
            highest = max(highest, *predicted, *(mortality.high for mortality in observed))
    roc.set(
        title="Discrimination",
        xlabel="Survivors flagged (1 − specificity)",
        ylabel="Deaths flagged (sensitivity)",
    )
    roc.legend(loc="lower right", title="AUROC")
    calibration.set(
        title="Calibration", xlabel="Predicted mortality", ylabel="Observed mortality", visible=highest > 0
    )
    for axes, end in ((roc, 1.0), (calibration, highest)):
        axes.plot([0, end], [0, end], ":", color=GREY)
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    return figure


@drawn
def decision_curves(scores: Mapping[str, Performance], mortality: float) -> Figure:
    figure, (axes,) = panels()
    for name, score in scores.items():
        axes.plot(THRESHOLDS, 100 * np.array(score.net_benefit), label=short(label(name)))
    everyone = 100 * (mortality - (1 - mortality) * THRESHOLDS / (1 - THRESHOLDS))
    axes.plot(THRESHOLDS, everyone, "--", color=GREY, label="Act on everyone")
    axes.axhline(0, color=GREY, linestyle=":", label="Act on no one")
    axes.set(xlabel="Risk at which one would act", ylabel="Net benefit per 100 patients")
    axes.set_ylim(-20 * mortality, 110 * mortality)
    axes.xaxis.set_major_formatter(_PERCENT)
    figure.legend(loc="outside right upper")
    return figure


def _over_hours(axes: Axes, scores: Mapping[str, Mapping[int, Estimate | Withheld | None]]) -> None:
    """The first two with their intervals."""
    for position, (name, estimates) in enumerate(scores.items()):
        if known := {hour: e for hour, e in estimates.items() if isinstance(e, Estimate)}:
            value, low, high = np.array([[e.value, e.low, e.high] for e in known.values()]).T
            colour, marker = f"C{position}", "." if len(known) < 5 else ""
            axes.plot(list(known), value, color=colour, marker=marker, label=short(label(name)))
            if position < 2:
                axes.fill_between(list(known), low, high, color=colour, alpha=0.15, linewidth=0)
    axes.set_xlabel("Hours since admission")
    axes.xaxis.set_major_locator(MaxNLocator(steps=[1, 1.2, 2.4, 6, 10], integer=True))


@drawn
def hour_by_hour(by_hour: Mapping[int, Ranking]) -> Figure:
    """A panel for the AUROCs and one for the mortality ratios, if there are any."""
    first = next(iter(by_hour.values()))
    names, count = first.auroc | first.smr, bool(first.auroc) + bool(first.smr)
    figure, grid = panels(1, count, height=3 * count)
    if first.auroc:
        _over_hours(grid[0], {name: {h: r.auroc[name] for h, r in by_hour.items()} for name in names})
        grid[0].set_ylabel("AUROC")
    if first.smr:
        _over_hours(grid[-1], {name: {h: r.smr.get(name) for h, r in by_hour.items()} for name in names})
        grid[-1].axhline(1, color=GREY, linestyle=":")
        grid[-1].set_ylabel("Observed / expected deaths")
    figure.legend(*grid[0].get_legend_handles_labels(), loc="outside right upper")
    return figure


@drawn
def predictions_against_mortality(levels: Sequence[SofaLevel], tenths: Sequence[RiskGroup]) -> Figure:
    """Figure 2 of the mSOFA paper. `tenths` are the model's."""
    figure = Figure((9.6, 4), layout="constrained")
    against, axes = figure.subplots(1, 2, width_ratios=(2, 3))
    observed, by_sofa = [v.mortality for v in levels], [v.predicted_by_sofa for v in levels]
    by_model = [group.expected / group.rows for group in tenths]
    _with_bars(
        against, by_model, [g.mortality for g in tenths], linewidth=1, label="Model, by tenths of risk"
    )
    _with_bars(against, by_sofa, observed, linewidth=1, label="SOFA, by totals")
    end = max(*by_model, *by_sofa)
    against.plot([0, end], [0, end], ":", color=GREY)
    against.set(xlabel="Predicted probability of death", ylabel="Observed mortality")
    against.xaxis.set_major_formatter(_PERCENT)
    against.yaxis.set_major_formatter(_PERCENT)
    against.legend(loc="upper left")
    at = range(len(levels))
    low, high = np.array([level.risk_range for level in levels]).T
    axes.fill_between(at, low, high, color=COLOURS[0], alpha=0.15, linewidth=0, label="Model, middle 80%")
    axes.plot(at, [level.predicted_mortality for level in levels], label="Model, mean risk")
    axes.plot(at, by_sofa, label="SOFA's own probability")
    _with_bars(axes, at, observed, color="black", linestyle="none", label="Observed mortality")
    ticks = [
        f"{v.lowest}" + (f"–{v.highest}" if v.highest > v.lowest else "") + f"\n{v.deaths}\n{v.stays}"
        for v in levels
    ]
    axes.set_xticks(at, ticks, fontsize=7)
    axes.set(xlabel="SOFA, with its deaths and stays below", ylabel="Mortality")
    axes.yaxis.set_major_formatter(_PERCENT)
    axes.legend(loc="upper left")
    return figure


@drawn
def coefficient_paths(paths: Sequence[CoefficientPath], transitions: Sequence[Transition]) -> Figure:
    rows = -(-len(paths) // 4)
    figure, grid = panels(4, rows, height=1.9 * rows)
    for axes, path in zip(grid, paths, strict=False):
        margin = Z95 * path.errors
        axes.plot(path.hours, path.values, marker="." if len(path.hours) < 5 else "")
        axes.fill_between(path.hours, path.values - margin, path.values + margin, alpha=0.2, linewidth=0)
        axes.axhline(0, color=GREY, linewidth=0.6)
        for shift in transitions:
            if shift.variable == path.variable:
                axes.axvline(shift.hour, color=COLOURS[1], linestyle="--", linewidth=1)
        axes.set_title(short(label(path.variable, unit=True)), fontsize=9)
        axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 1.2, 2.4, 6, 10], integer=True))
        axes.locator_params("y", nbins=4)
    for unused in grid[len(paths) :]:
        unused.remove()
    figure.supxlabel("Hours since admission", fontsize=9)
    figure.supylabel("Log-odds of death per unit", fontsize=9)
    return figure
