"""What the API answers. The OpenAPI description is made from these classes."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from pydantic import ConfigDict

from scorer.alerts.rules import Alert
from scorer.alerts.trends import Change, Worsening
from scorer.vocabulary.alert_limits import AlertLimits


class _Described:
    __pydantic_config__ = ConfigDict(use_attribute_docstrings=True)


@dataclass
class LastMeasured(_Described):
    """An organ in the last row that had evidence for it."""

    score: int | None
    values: dict[str, Any]
    age_hours: int
    """About how old that evidence is. Urine may be younger, since it can drop out of a window early."""


@dataclass
class Organ(_Described):
    """One organ in the newest row."""

    score: int | None
    """Null if unmeasured, which SOFA counts as 0."""
    values: dict[str, Any]
    """The worst values in the window, in the units of rows."""
    expired: bool
    """Unmeasured now, and last scored above 0."""
    last: LastMeasured | None
    """For an expired organ, if the topic still held that row."""
    by: str | None
    """The line of the SOFA table that earned the points, as in a row's `<organ>_by`."""
    value: Any
    """The value that earned them. For a drug, null means an unknown dose."""


@dataclass
class Summary(_Described):
    """A stay as of its newest row."""

    stay_id: str
    ward: str | None
    bed: str | None
    test: bool
    """Replayed or simulated."""
    hour: int
    window_end: datetime | None
    revision: int
    """The highest of any of the stay's rows."""
    discharged: bool
    risk: float | None
    """The probability of death, from 0 to 1."""
    risk_of: str | None
    model: str | None
    extrapolated: bool
    sofa: int | None
    organs: dict[str, Organ]
    sepsis3: bool | None
    stale: bool
    """No measurement in the window's last 4 hours."""
    no_organ_measured: bool
    """Only signs that SOFA does not take, such as the pulse, were measured. So there is no SOFA."""
    held: dict[str, Any]
    """Variables with no value in the last 24 hours, each with the earlier one that the risk uses."""
    overdue: bool
    """The next row should have come: no worker is scoring this stay, or it is behind."""
    refused: tuple[str, ...]
    """Organs of which a reading in the last 24 hours could not be used, or was incomplete."""
    lapsed: tuple[str, ...]
    """Infusions that SOFA counts as stopped only because their rate was not charted for 24 hours."""
    not_counted: dict[str, str]
    """Variables whose worst value would earn more points than it does, each with the reason."""
    cns_carried: bool
    unscored_support: bool
    urgency: float
    """The list's sort key, highest first. It is the risk, unless there is an alert, no risk or no data."""
    high: bool
    """The risk is `high_risk` or more. Like `rising`, `worsened` and `alerts`, it ends at discharge."""
    rising: bool
    """Within 6 hours, the risk is up by `rise`, or the organs have gained `sofa_rise` points."""
    worsened: list[Worsening]
    """The organs that have gained points within 6 hours, the worst first."""
    alerts: list[Alert]
    """The stay's newest alert, if it is of the last 6 hours."""
    risk_change: Change | None
    """Within 6 hours, less any step from a new model. Null if time or lost data may be the cause."""
    sofa_change: Change | None
    """Of the total, within 6 hours. Null if lost data may be the cause, or if changes cancel out."""
    risk_by_hour: list[float | None]
    """The last 24 hours and now. Null where there is no risk."""


@dataclass
class Score(_Described):
    """A further published score in the newest row."""

    name: str
    title: str
    window: str | None
    """The time that it describes, such as the first 24 h of the stay."""
    value: Any
    risk: Any
    missing: Any
    """The inputs that it lacked."""
    complete: Any
    """Whether its window is complete."""
    details: dict[str, Any]
    """Its other columns, such as the points of each organ."""


@dataclass
class Feed(_Described):
    """Whether the stays shown are current."""

    state: Literal["loading", "live", "behind", "disconnected", "unscored"]
    """Unless `live`, the stays may be out of date: under `unscored`, a worker is silent or behind."""
    newest_row: datetime | None
    """When the newest row read was published."""
    unreadable: int
    """Records on the topic that were not rows."""


@dataclass
class Stay(_Described):
    """One stay with its recent rows."""

    feed: Feed
    summary: Summary
    scores: list[Score]
    rows: list[dict[str, Any]]
    """The rows of up to the last 168 hours as published, oldest first."""
    stored: bool
    """The server has a store, so the stay's course and readings can be asked for."""


@dataclass
class Correction(_Described):
    """An hour whose figures changed after it had closed."""

    hour: int
    time: datetime
    """When it got its present figures."""
    was: dict[str, Any]
    """The row with which it first closed."""


@dataclass
class Course(_Described):
    """All that the store holds of a stay's rows."""

    rows: list[dict[str, Any]]
    """Each hour at its highest revision, oldest first."""
    corrections: list[Correction]


@dataclass
class Readings(_Described):
    """One hour, scored again from the stored events."""

    explanation: dict[str, Any]
    """As `msofa explain` gives it in JSON."""
    differs: bool
    """Its points are not those of the published row."""


@dataclass
class Patient(_Described):
    """A stay's patient, as the hospital's feed names them."""

    record_number: str | None
    name: str | None


@dataclass
class Patients(_Described):
    """The patients by stay id. It is empty unless the server was given their identities."""

    patients: dict[str, Patient]


@dataclass
class Ward(_Described):
    """Every stay in the unit: by falling `urgency`."""

    feed: Feed
    marks: AlertLimits
    stays: list[Summary]


@dataclass
class Update(Ward):
    """The stays that changed, in no order. A stream's first update has every stay."""

    gone: list[str]
    """The ids of stays that are not in the unit, and have left it or changed."""
