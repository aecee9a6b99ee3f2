"""The figures that show how variables were chosen and what they do."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from coefficients.develop.lime import LocalEffects
from coefficients.develop.network import Trial
from coefficients.develop.selection import LassoPath
from coefficients.reports.drawing import COLOURS, GREY, drawn, panels, short
from coefficients.reports.wording import label, percent
from coefficients.statistics.baseline import Characteristic
from windows.arrays import Ints

_NAMED = 10
_BARS = 20


@drawn
def lasso_path(path: LassoPath) -> Figure:
    figure, (axes,) = panels(height=2.8)
    penalties = np.log(path.penalties)
    axes.errorbar(penalties, path.log_losses, path.errors, marker="o", markersize=4, elinewidth=0.7)
    axes.axvline(np.log(path.penalty), color=COLOURS[1], linestyle="--")
    axes.set(xlabel="Log of the penalty", ylabel="Cross-validated log loss")
    above = axes.secondary_xaxis("top")
    above.set_xticks(penalties, [str(size) for size in path.sizes])
    above.set_xlabel("Variables kept")
    return figure


@drawn
def volcano(rows: Sequence[Characteristic]) -> Figure:
    figure, (axes,) = panels(height=4)
    points = sorted(
        (
            (-np.log10(max(row.p, 1e-300)), row.standardised_difference, row.name)
            for row in rows
            if row.p is not None and row.standardised_difference is not None
        ),
        reverse=True,
    )
    axes.scatter([x for _, x, _ in points[_NAMED:]], [y for y, _, _ in points[_NAMED:]], 12, color=GREY)
    for (height, difference, name), colour in zip(points[:_NAMED], COLOURS, strict=False):
        axes.scatter(difference, height, 36, color=colour, label=short(label(name)))
    axes.axhline(3, color=GREY, linestyle=":")
    axes.set(xlabel="Standardised mean difference (above 0: higher in those who died)", ylabel="−log10 p")
    if points:
        figure.legend(loc="outside right upper")
    return figure


@drawn
def evolution(names: Sequence[str], ranked: Ints, frequencies: Ints, generations: Ints) -> Figure:
    figure = Figure((9.6, 5), layout="constrained")
    bars, ranks, lengths = figure.subplot_mosaic("AB;AB;AC").values()
    top = ranked[:_BARS]
    colours = [*COLOURS, *[GREY] * _BARS][: len(top)]
    bars.barh(
        range(len(top)),
        frequencies[-1, top],
        color=colours,
        tick_label=[short(label(names[at])) for at in top],
    )
    bars.set(title="Frequency", xlabel="Evolutions")
    bars.invert_yaxis()
    rank = np.argsort(np.argsort(-frequencies, axis=1, kind="stable"), axis=1) + 1
    ranks.plot(np.arange(1, len(rank) + 1), rank[:, top[:_NAMED]], linewidth=1)
    ranks.set(
        title="Stability", xlabel="Evolutions so far", ylabel="Rank", ylim=(min(_BARS, len(names)) + 0.5, 0.5)
    )
    ranks.yaxis.set_major_locator(MaxNLocator(integer=True))
    lengths.hist(generations, np.arange(0.5, generations.max() + 1).tolist())
    lengths.set(xlabel="Generations to the fittest chromosome", ylabel="Evolutions")
    return figure


@drawn
def forward_selection(trials: Sequence[Trial], chosen: Mapping[str, Trial]) -> Figure:
    figure, (axes,) = panels(height=2.8)
    axes.plot(
        [trial.variables for trial in trials], [trial.auroc for trial in trials], marker="o", markersize=4
    )
    for (name, trial), colour in zip(chosen.items(), COLOURS[1:], strict=False):
        axes.axvline(trial.variables, color=colour, linestyle="--", label=name)
    axes.set(xlabel="Variables", ylabel="Cross-validated AUROC")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend()
    return figure


@drawn
def importances(networks: Mapping[str, Mapping[str, float]]) -> Figure:
    longest = min(max(map(len, networks.values())), _BARS)
    figure, grid = panels(len(networks), height=0.22 * longest + 1)
    for axes, (name, weights) in zip(grid, networks.items(), strict=True):
        top = sorted(weights, key=weights.__getitem__, reverse=True)[:_BARS]
        axes.barh(range(len(top)), [weights[v] for v in top], tick_label=[short(label(v)) for v in top])
        axes.set(title=name, ylim=(longest - 0.4, -0.6))
    return figure


@drawn
def explanations(patients: Mapping[str, LocalEffects]) -> Figure:
    figure, grid = panels(2, 2, height=5)
    for axes, (name, found) in zip(grid, patients.items(), strict=False):
        effects = list(found.effects.items())[:8]
        colours = [COLOURS[effect > 0] for _, effect in effects]
        texts = [short(text) for text, _ in effects]
        axes.barh(
            range(len(effects)), [100 * effect for _, effect in effects], color=colours, tick_label=texts
        )
        axes.set(title=f"{name}: risk {percent(found.risk)}", xlabel=f"Points of risk (R² {found.fit:.2f})")
        axes.invert_yaxis()
    return figure
