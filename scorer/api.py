"""Scoring from Python."""

import warnings
from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import pandas as pd
import pyarrow as pa

from coefficients.errors import ModelError
from coefficients.model.file import load_model
from coefficients.model.model import Model
from scorer.errors import UnusableInput
from scorer.io.options import Mark, Order, ReadOptions, RepeatedHour
from scorer.rows.scoring import plan_for, scored_rows
from scorer.sources import read_source
from scorer.sources.events_file import read_rows
from scorer.sources.validation import reject_summary, validate_source
from windows.rules import Rules

# One type for each column whether or not it holds a null, so that code which works today works tomorrow.
_NULLABLE = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}


def score(
    source: str | PathLike[str] | pd.DataFrame,
    *,
    model: Model | str | Path | None = None,
    rules: Rules | str = "standard",
    scores: Sequence[str] | str = (),
    timezone: str = "UTC",
    date_order: Order | None = None,
    repeated_hour: RepeatedHour | None = None,
    midnight: bool = False,
    decimal: Mark | None = None,
    encoding: str = "utf-8",
    sheet: str | None = None,
    items: str | Path | None = None,
) -> pd.DataFrame:
    """The rows that `msofa score` writes, for a source's path or a data frame of events.

    The arguments are that command's options. Notes on the source and a summary of its rejects are given as
    warnings. Unusable input raises `UnusableInput`, a ValueError.
    """
    try:
        fitted = model if isinstance(model, Model) else load_model(model)
    except ModelError as error:
        raise UnusableInput(str(error)) from None
    plan = plan_for(fitted, rules, scores)
    options = ReadOptions(
        codes=plan.codes,
        timezone=timezone,
        date_order=date_order,
        repeated_hour=repeated_hour,
        midnight=midnight,
        decimal=decimal,
        encoding=encoding,
        sheet=sheet,
        items=None if items is None else Path(items),
    )
    if isinstance(source, pd.DataFrame):
        read = validate_source(read_rows(source, options), options, "frame")
    else:
        read = read_source(Path(source), options)
    for message in filter(None, [*read.notes, "\n".join(reject_summary(read))]):
        warnings.warn(message, stacklevel=2)
    table = pa.concat_tables(scored_rows(read.events, plan, fitted))
    rows: pd.DataFrame = table.to_pandas(types_mapper=_NULLABLE.get)
    return rows
