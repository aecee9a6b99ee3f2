"""The calls that read a source and return one table."""

from dataclasses import replace
from typing import Unpack

import pandas as pd

from scorer.api.call import (
    AnyModel,
    AnySource,
    Names,
    ReadKeywords,
    as_data,
    as_model,
    calling,
    read_options,
)
from scorer.events.tabular import to_table
from scorer.rows.scoring import plan_for, scored_rows
from scorer.runtime.text import split_names
from scorer.studies.stay_table import codes_for_stays, stay_tables
from windows.rules import Rules


def score(
    source: AnySource,
    *,
    model: AnyModel = None,
    rules: Rules | str = "standard",
    scores: Names = (),
    columns: Names = (),
    **reading: Unpack[ReadKeywords],
) -> pd.DataFrame:
    """SOFA and risk for every hour of every stay: the rows that `msofa score` writes.

    The frame's attribute `rejects` is a frame of what was rejected. Its `notes` are also given as warnings.

    Parameters
    ----------
    source
        The path of anything that `msofa score` reads; a table of pandas, polars or Arrow; or, with a map in
        `items`, a dict of such tables by name.
    model
        The name of a shipped model, a model file, the result of `scorer.fit`, or a fitted `MSofa`.
        The default is the starter.
    rules
        `"standard"`, `"mimic-code"`, named settings as for `--rules`, or a `Rules` object.
    scores
        Further published scores to add as columns, such as `["saps2", "qsofa"]` or `"saps2,qsofa"`.
    columns
        Further statistics to add as columns, such as `["lactate_max", "heart_rate_last"]`.
    **reading
        How to read the source, such as `timezone="Europe/Berlin"`. See `scorer.api.call.ReadKeywords`.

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
    with calling() as messages:
        fitted = as_model(model)
        plan = plan_for(fitted, rules, scores, split_names(columns))
        read = messages.read(as_data(source), replace(read_options(reading), codes=plan.codes))
        return messages.frame_of(scored_rows(read.parts(), plan, fitted))


def stays(
    source: AnySource,
    *,
    model: AnyModel = None,
    rules: Rules | str = "standard",
    scores: Names = (),
    **reading: Unpack[ReadKeywords],
) -> pd.DataFrame:
    """One row for each stay: the table that `msofa stays` writes, with `rejects` and `notes` as in `score`.

    Parameters
    ----------
    source, model, rules, scores, **reading
        As for `score`.

    Example
    -------
    >>> import pandas as pd
    >>> import scorer
    >>> events = pd.DataFrame({"stay_id": "A", "code": ["admit", "platelets", "discharge"]})
    >>> events["time"] = ["2027-01-02 05:30", "2027-01-02 06:15", "2027-01-03 11:30"]
    >>> events["value"] = [None, 45, "alive"]
    >>> scorer.stays(events)[["stay_id", "los_hours", "sofa_first_day", "outcome"]]
      stay_id  los_hours  sofa_first_day outcome
    0       A       30.0               3   alive
    """
    with calling() as messages:
        fitted = as_model(model)
        plan = plan_for(fitted, rules, scores)
        read = messages.read(as_data(source), replace(read_options(reading), codes=codes_for_stays(plan)))
        return messages.frame_of(stay_tables(read, plan, fitted))


def read_events(source: AnySource, **reading: Unpack[ReadKeywords]) -> pd.DataFrame:
    """The events that `msofa events` writes, in standard units, with `rejects` and `notes` as in `score`.

    Every call takes this frame as a source, so you can change or add events before you score them.

    Parameters
    ----------
    source, **reading
        As for `score`.

    Example
    -------
    >>> import pandas as pd
    >>> import scorer
    >>> charted = pd.DataFrame({"stay_id": "A", "time": "2027-01-02 05:30", "code": "MAP", "value": [62, 7]})
    >>> events = scorer.read_events(charted)
    >>> events.rejects[["where", "reason"]]
       where       reason
    0  row 1  implausible
    """
    with calling() as messages:
        read = messages.read(as_data(source), read_options(reading))
        return messages.frame_of(map(to_table, read.parts()))
