"""The one look of all figures, and how they get into a page."""

import warnings
from collections.abc import Callable
from functools import wraps
from io import BytesIO
from typing import Any, ParamSpec

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from coefficients.reports.page import Drawing

# Okabe and Ito's colours, which people with colour blindness can tell apart, and three more.
COLOURS = (
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#cc79a7",
    "#e69f00",
    "#56b4e9",
    "#000000",
    "#882255",
    "#999933",
    "#332288",
)
GREY = "#7a8491"

STYLE: dict[Any, Any] = {
    "axes.prop_cycle": cycler(linestyle=["-", "--"]) * cycler(color=COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 10,
    "font.size": 9,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "msofa",  # the same data give the same file
    "text.parse_math": False,  # a column's name may hold dollar signs
}
Arguments = ParamSpec("Arguments")


def drawn(draw: Callable[Arguments, Figure]) -> Callable[Arguments, Drawing]:
    """Makes a function that builds a figure return it as SVG, named like the function."""

    @wraps(draw)
    def as_svg(*arguments: Arguments.args, **named: Arguments.kwargs) -> Drawing:
        svg = BytesIO()
        with rc_context(STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser's fonts draw the text
            draw(*arguments, **named).savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
        return Drawing(draw.__name__.replace("_", "-"), svg.getvalue())

    return as_svg


def panels(columns: int = 1, rows: int = 1, height: float = 3.6) -> tuple[Figure, list[Axes]]:
    figure = Figure((9.6, height), layout="constrained")
    return figure, list(figure.subplots(rows, columns, squeeze=False).flat)


def short(name: str) -> str:
    """A name that fits beside an axis, without the control characters that SVG cannot hold."""
    name = "".join(c if c.isprintable() else " " for c in name)
    return name if len(name) <= 40 else f"{name[:21]}…{name[-18:]}"
