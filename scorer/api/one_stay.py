"""The calls that look at one stay."""

from dataclasses import replace
from operator import index
from typing import TYPE_CHECKING, Unpack

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from scorer.api.call import (
    AnyModel,
    AnySource,
    ReadKeywords,
    as_data,
    as_frame,
    as_model,
    calling,
    read_options,
)
from scorer.errors import UnusableInput
from scorer.explanation import Explanation, explain_source, reading_for
from scorer.io.tables import Frame
from scorer.rows.scoring import plan_for, scored_rows
from scorer.studies.report_extra import require_report_extra
from windows.rules import Rules

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def explain(
    source: AnySource,
    stay: str | int,
    hour: int,
    *,
    model: AnyModel = None,
    rules: Rules | str = "standard",
    **reading: Unpack[ReadKeywords],
) -> Explanation:
    """Why a stay has its SOFA and risk at an hour. It prints as `msofa explain` does, and has `to_dict()`.

    Parameters
    ----------
    stay, hour
        The row's `stay_id` and `hour`.
    source, model, rules, **reading
        As for `score`.

    Example
    -------
    >>> import pandas as pd
    >>> import scorer
    >>> events = pd.DataFrame({"stay_id": "A", "time": "2027-01-02 05:30", "code": "gcs", "value": [8]})
    >>> why = scorer.explain(events, "A", 0).to_dict()
    >>> [(organ["organ"], organ["points"]) for organ in why["organs"] if organ["points"]]
    [('cns', 3)]
    """
    with calling() as messages:
        fitted = as_model(model)
        plan = plan_for(fitted, rules)
        read = messages.read(as_data(source), reading_for(read_options(reading), str(stay), plan))
        return explain_source(read, str(stay), index(hour), plan, fitted)


def _column_names(table: Frame) -> list[str]:
    """As Arrow, pandas and polars give them. Reading a stream for them could use it up."""
    return list(getattr(table, "column_names", None) or getattr(table, "columns", ()))


def _rows_of(rows: Frame, stay: str) -> pd.DataFrame:
    if not isinstance(rows, pd.DataFrame):
        # Arrow can neither filter the strings of polars, nor give lists of them to pandas.
        table = pa.table(rows)
        at = pc.indices_nonzero(pc.equal(table["stay_id"].cast(pa.string()), stay)).to_pylist() or [0]
        rows = pd.DataFrame(table.slice(at[0], at[-1] + 1 - at[0]).to_pydict())
    return rows[rows["stay_id"].astype(str) == stay]


def plot(
    source: AnySource,
    stay: str | int,
    *,
    model: AnyModel = None,
    rules: Rules | str = "standard",
    **reading: Unpack[ReadKeywords],
) -> "Figure":
    """One stay's course as a Matplotlib figure: its risk, its SOFA and each organ's points, hour by hour.

    Parameters
    ----------
    source
        As for `score`. Or the rows that `score` returned, which are drawn as they are.
    stay
        The `stay_id`.
    model, rules, **reading
        As for `score`.

    Example
    -------
    >>> import pandas as pd
    >>> import scorer
    >>> times = ["2027-01-02 05:30", "2027-01-02 16:15"]
    >>> events = pd.DataFrame({"stay_id": "A", "time": times, "code": "platelets", "value": [120, 45]})
    >>> figure = scorer.plot(events, "A")
    >>> figure.axes[1].get_ylabel()
    'SOFA'
    """
    require_report_extra("plot")
    from coefficients.reports.stay_figure import COLUMNS, stay_figure

    with calling() as messages:
        data, options = as_data(source), read_options(reading)
        if isinstance(data, Frame) and "window_end" in _column_names(data):
            if model is not None or rules != "standard":
                raise UnusableInput(
                    "these rows are scored already: for another model or rules, give the source"
                )
            if absent := [name for name in COLUMNS if name not in _column_names(data)]:
                raise UnusableInput(f"the rows have no column {', '.join(absent)}")
            rows = _rows_of(data, str(stay))
        else:
            fitted = as_model(model)
            plan = plan_for(fitted, rules)
            read = messages.read(data, replace(options, codes=plan.codes, stays=frozenset({str(stay)})))
            rows = as_frame(pa.concat_tables(scored_rows(read.parts(), plan, fitted)))
        if rows.empty:
            raise UnusableInput(f"there is no row of stay {stay}")
        return stay_figure(rows)
