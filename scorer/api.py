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
from scorer.io.options import RETURN_HOURS, Mark, Order, ReadOptions, RepeatedHour
from scorer.rows.scoring import plan_for, scored_rows
from scorer.sources import read_source
from scorer.sources.events_file import read_rows
from scorer.sources.validation import reject_summary, validate_source
from windows.rules import Rules

# A column has the same type whether or not it holds a null.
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
    icu_locations: Sequence[str] | str = (),
    return_hours: float = RETURN_HOURS,
) -> pd.DataFrame:
    """SOFA and risk for every hour of every stay: the rows that `msofa score` writes.

    Notes on the source and a summary of its rejected events are given as warnings.

    Parameters
    ----------
    source
        An events file, a file or folder of HL7 messages or FHIR resources, the folder of a database download,
        or a data frame with an events file's columns.
    model
        A model, a model file, or the name of a shipped model. The default is the starter.
    rules
        `"standard"`, `"mimic-code"`, named settings as for `--rules`, or a `Rules` object.
    scores
        Further published scores to add as columns, such as `["saps2", "qsofa"]` or `"saps2,qsofa"`.
    timezone
        The IANA zone of times that have no offset. The times in the rows are always UTC.
    date_order
        Whether 03/04/27 is day first (`"dmy"`), month first (`"mdy"`) or year first (`"ymd"`).
    repeated_hour
        When the clocks go back, 02:30 can occur twice. Take the `"first"` or `"second"`, or `"reject"` it.
    midnight
        Read a date without a time of day as 00:00.
    decimal
        The decimal mark, `"point"` or `"comma"`, for a table in which 1,200 could be read both ways.
    encoding
        The encoding of a text file.
    sheet
        The sheet to read, if a workbook has several.
    items
        A TOML file with a site's additions to a database's item map, or to the code map of HL7 and FHIR.
    icu_locations
        For HL7 and FHIR, the wards that are ICUs, such as `["MICU", "*CCU"]` or `"MICU,*CCU"`. `"*"` is all.
    return_hours
        For HL7 and FHIR, a patient who is back in the ICU within this time continues the stay.

    Raises
    ------
    UnusableInput
        If the source or an option cannot be used. It is a `ValueError`, and its message names the cause.

    Example
    -------
    >>> import pandas as pd
    >>> import scorer
    >>> times = ["2027-01-02 05:30", "2027-01-02 06:15"]
    >>> events = pd.DataFrame({"stay_id": "A", "time": times, "code": "platelets", "value": [120, 45]})
    >>> scorer.score(events, timezone="Europe/Berlin")[["hour", "window_end", "platelets", "sofa"]]
       hour                window_end  platelets  sofa
    0     0 2027-01-02 05:00:00+00:00      120.0     1
    1     1 2027-01-02 06:00:00+00:00       45.0     3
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
        icu_locations=icu_locations if isinstance(icu_locations, str) else ",".join(icu_locations),
        return_hours=return_hours,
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
