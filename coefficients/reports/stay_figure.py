"""One stay's course: its risk, its SOFA, and each organ's points."""

from io import BytesIO
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, PercentFormatter

from coefficients.reports.drawing import COLOURS, GREY, STYLE, short
from coefficients.reports.wording import OUTCOME_WORDS
from windows.arrays import Floats
from windows.catalogue import ORGANS

COLUMNS = (
    *("stay_id", "hour", "age", "sofa", *ORGANS, "unmeasured", "expired", "sepsis3_onset"),
    *("outcome", "hospital_outcome", "risk", "risk_of", "model", "extrapolated"),
)
_POINTS = ("#fdf6ec", "#fdd49e", "#fc8d59", "#d7301f", "#7f0000")
_UNMEASURED: dict[str, Any] = {
    "facecolor": "#e4e7eb",
    "edgecolor": "#aab1bb",
    "hatch": "////",
    "linewidth": 0,
}


class StayFigure(Figure):
    def _repr_png_(self) -> bytes:
        """A notebook shows a plain figure only once pyplot has been used."""
        png = BytesIO()
        self.savefig(png, format="png")
        return png.getvalue()


def _numbers(rows: pd.DataFrame, column: str) -> Floats:
    return rows[column].to_numpy(np.float64, na_value=np.nan)


def _risk(axes: Axes, rows: pd.DataFrame, edges: Floats) -> None:
    risk, extrapolated = _numbers(rows, "risk"), _numbers(rows, "extrapolated") == 1
    axes.stairs(np.where(extrapolated, np.nan, risk), edges, baseline=None, color=COLOURS[0], linewidth=1.8)
    if extrapolated.any():
        doubtful = np.where(extrapolated, risk, np.nan)
        axes.stairs(doubtful, edges, baseline=None, color=COLOURS[0], linestyle=":", label="extrapolated")
    axes.set_ylabel(f"Risk of\n{OUTCOME_WORDS[rows['risk_of'].iloc[0]]}")
    axes.set_ylim(0, min(1.15 * np.nanmax([*risk, 0.1]), 1.02))
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))


def _sofa(axes: Axes, rows: pd.DataFrame, edges: Floats) -> None:
    sofa = _numbers(rows, "sofa")
    axes.stairs(sofa, edges, baseline=None, color="black", linewidth=1.4, zorder=2)
    if (expired := rows["expired"].map(len, na_action="ignore").to_numpy(np.float64) > 0).any():
        label = "a failing organ is no longer measured"
        axes.stairs(np.where(expired, sofa, 0), edges, fill=True, label=label, **_UNMEASURED)
    if (onset := rows["sepsis3_onset"].dropna()).size:
        axes.axvline(onset.iloc[-1], color=COLOURS[1], linestyle="--", label="onset of Sepsis-3")
    axes.set_ylabel("SOFA")
    axes.set_ylim(-0.2, np.nanmax([*sofa, 4]) + 1)
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))


def _organs(axes: Axes, rows: pd.DataFrame, edges: Floats) -> None:
    points = np.array([_numbers(rows, organ) for organ in ORGANS])
    points[np.array([[np.isin(organ, names) for names in rows["unmeasured"]] for organ in ORGANS])] = np.nan
    lanes = np.arange(len(ORGANS) + 1) - 0.5
    axes.axvspan(edges[0], edges[-1], zorder=0, **_UNMEASURED)
    axes.pcolormesh(edges, lanes, points, cmap=ListedColormap(_POINTS), vmin=-0.5, vmax=4.5)
    axes.hlines(lanes, edges[0], edges[-1], color="white", linewidth=2)
    axes.set_yticks(range(len(ORGANS)), [organ.capitalize().replace("Cns", "CNS") for organ in ORGANS])
    axes.set_ylim(lanes[-1], lanes[0])
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    keys = [Patch(facecolor=colour, edgecolor=GREY, label=str(at)) for at, colour in enumerate(_POINTS)]
    keys[-1].set_label("4 points")
    _legend(axes, [*keys, Patch(label="not measured", **_UNMEASURED)])


def _legend(axes: Axes, handles: list[Patch] | None = None) -> None:
    """Above the panel, where it covers nothing."""
    if shown := handles or axes.get_legend_handles_labels()[0]:
        axes.legend(
            handles=shown, loc="lower right", bbox_to_anchor=(1, 1), ncols=len(shown), borderaxespad=0
        )


def _title(last: "pd.Series[Any]") -> str:
    ends = {
        "outcome": ("left the ICU alive", "died in the ICU"),
        "hospital_outcome": ("", "died in hospital"),
    }
    facts = [] if pd.isna(age := last["age"]) else [f"age {age:.0f}"]
    for column, (alive, dead) in ends.items():
        facts.append({"alive": alive, "dead": dead}.get(str(last[column]), ""))
        if facts[-1] == dead:
            break
    return ", ".join([f"Stay {short(str(last['stay_id']))}", *filter(None, facts)])


def stay_figure(rows: pd.DataFrame) -> StayFigure:
    """`rows` are the hourly rows of one stay. Each holds from its hour to the next, and a gap stays empty."""
    rows = rows.drop_duplicates("hour", keep="last").set_index("hour").sort_index()
    title, model = _title(rows.iloc[-1]), rows["model"].iloc[-1]
    hours = np.arange(rows.index[0], rows.index[-1] + 1)
    rows = rows.reindex(hours)
    edges = np.append(hours, hours[-1] + 1).astype(np.float64)
    with rc_context(STYLE):
        figure = StayFigure((9.6, 6), layout="constrained")
        risk, sofa, organs = figure.subplots(3, sharex=True)
        _risk(risk, rows, edges)
        _sofa(sofa, rows, edges)
        _organs(organs, rows, edges)
        for axes in (risk, sofa):
            axes.grid(axis="y", color="#e4e7eb")
            axes.set_axisbelow(True)
            _legend(axes)
        risk.set_title(title, loc="left", fontweight="bold")
        organs.set_xlabel(f"Hours since admission. Points are the worst in the last 24 h. Model {model}")
        organs.set_xlim(edges[0] - len(hours) / 200, edges[-1])
        organs.xaxis.set_major_locator(MaxNLocator(12, steps=[1, 1.2, 2.4, 4.8, 6, 10], integer=True))
    return figure
