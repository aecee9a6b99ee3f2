"""One row for each stay of a finished set of events. docs/stays.md defines the columns."""

from typing import NamedTuple

import numpy as np

from windows import admission_columns
from windows.arrays import DAY, HOUR, NEVER, WINDOW, Floats, Ints, Mask
from windows.catalogue import ADULT_AGE, CATALOGUE, INVASIVE, ORGANS
from windows.columns import MEASUREMENTS, compute_rows
from windows.engine import hours_of
from windows.events import Events
from windows.hours import Hours
from windows.intervals import in_force, intervals, was_on
from windows.limits import ONSET_AFTER_SUSPICION
from windows.plan import Plan
from windows.rows import FLAG, INTEGER, TIME, ColumnKind, Rows
from windows.scores.spans import BEFORE_ADMISSION
from windows.sepsis import Infections, infections
from windows.series import Moments
from windows.sofa import FINDINGS, deciding
from windows.stays import start_and_end

FURTHER_CODES = frozenset({"lactate"})  # that a stay's row needs besides `Plan.codes`
VASOPRESSORS = ("norepinephrine", "epinephrine", "dopamine", "vasopressin", "phenylephrine")
SHOCK_LACTATE = 2.0  # mmol/L (Singer et al., JAMA 2016)

_SEX = ColumnKind("word", sorted(("female", "male"), key=CATALOGUE["sex"].words.__getitem__))


class StayRows(NamedTuple):
    stays: Rows
    at_hour_24: Rows  # each stay's hourly row at hour 24, or its last if it ended earlier
    reached_hour_24: Mask  # whether the patient was still in the unit at the end of that row


def stay_rows(events: Events, plan: Plan) -> StayRows:
    """The events are of whole stays, as for `engine.rows_of`."""
    hours = hours_of(events, plan)
    hourly = compute_rows(hours, events.stay_ids, plan)
    stay = np.flatnonzero(np.diff(hours.offsets))  # not those whose events were all retracted
    first, last = hours.offsets[stay], hours.offsets[stay + 1] - 1
    hour_24 = np.minimum(first + WINDOW // HOUR, last)
    admitted, discharged = hours.stays.admitted[stay], hours.stays.discharged[stay]
    end = start_and_end(hours.stays, hours.log)[1]
    observed_until = np.minimum(hours.last_end[stay], discharged)
    rows = Rows()

    def copy(name: str, row: Ints = last) -> None:
        rows.add(name, hourly[name][row], hourly.kinds[name])

    copy("stay_id")
    copy("patient_id")
    rows.add("admission_time", admitted, TIME)
    copy("discharge_time")
    rows.add("los_hours", np.where(discharged < NEVER, (end[stay] - admitted) / HOUR, np.nan))
    age = hours.fact("age")
    known_age = hours.per_row(age).where(~np.isnan(age)).by_stay().first()[stay]
    rows.add("age", known_age)
    rows.add("sex", hours.fact("sex")[last], _SEX)

    early = events.take(events.time <= np.minimum(end, hours.stays.admitted + 2 * DAY)[events.stay])
    day_1, day_2 = np.where(known_age < ADULT_AGE, np.nan, _two_days(hours_of(early, plan), stay))
    rows.add("sofa_first_day", _total(day_1), INTEGER)
    for organ, points in zip(ORGANS, day_1, strict=True):
        rows.add(f"{organ}_first_day", points, INTEGER)
    sofa = hours.per_row(hourly["sofa"]).where(~np.isnan(hourly["sofa"]))
    rows.add("sofa_max", sofa.by_stay().highest()[stay], INTEGER)
    # An organ that is no longer measured has not recovered.
    change = _total(np.where(np.isnan(day_2), day_1, day_2)) - _total(day_1)
    has_day_2 = (observed_until >= admitted + 2 * DAY) & ~np.isnan(_total(day_2))
    rows.add("sofa_change_48h", np.where(has_day_2, change, np.nan), INTEGER)

    _add_sepsis(rows, hours, hourly, stay, last)
    for name, codes, least in (
        ("ventilation", ("ventilation",), 0),
        ("invasive_ventilation", ("ventilation",), INVASIVE),
        ("vasopressor", VASOPRESSORS, 0),
    ):
        time_on = _time_on(hours, codes, least, end)[stay]
        rows.add(f"{name}_hours", np.where(_never_recorded(hours, codes)[last], np.nan, time_on / HOUR))
    for name, score in plan.declared_scores.items():
        rolling = hours.shared(score.tables[0].window.span).closes is None
        for column in hourly.columns:
            if column.partition("_")[0] == name:
                copy(column, hour_24 if rolling else last)
    for name in ("outcome", "hospital_outcome", "test"):
        copy(name)
    return StayRows(rows, hourly.take(hour_24), observed_until >= hours.first_end[stay] + WINDOW)


def _two_days(hours: Hours, stay: Ints) -> Floats:
    """Days × organs × stays: the points in the first 24 h and in the next, NaN without evidence."""
    admitted = hours.stays.admitted[stay]

    def points(end: Ints) -> Floats:
        window = hours.asked_at(Moments(stay, end))
        measured = end - hours.log.latest_time(MEASUREMENTS, window.ends) < WINDOW
        return np.where(measured, [deciding(FINDINGS[organ](window)).points for organ in ORGANS], np.nan)

    # A window leaves out its first instant. So a second one covers the start of the first day.
    start = admitted - (BEFORE_ADMISSION if hours.rules.first_day_from == "6-hours-before" else 0)
    day_1 = np.fmax(points(start - 1 + WINDOW), points(admitted + DAY))
    return np.array([day_1, points(admitted + 2 * DAY)])


def _total(points: Floats) -> Floats:
    return np.where(np.isnan(points).all(axis=0), np.nan, np.nansum(points, axis=0))


def _never_recorded(hours: Hours, codes: tuple[str, ...]) -> Mask:
    """The hourly rows whose source supplies none of these codes."""
    unrecorded = hours.shared(admission_columns.unrecorded)
    never: Mask = np.all([admission_columns.is_unrecorded(unrecorded, code) for code in codes], axis=0)
    return never


def _add_sepsis(rows: Rows, hours: Hours, hourly: Rows, stay: Ints, last: Ints) -> None:
    found, septic = infections(hours, hourly["sofa"]), hourly["sepsis3"][last]
    # The pair with the earliest onset. Among equals, and for a stay without sepsis, the earliest pair.
    order = np.lexsort((found.antibiotic, found.culture, found.suspected.time, found.onset, found.stay))
    chosen = found.take(order[np.unique(found.stay[order], return_index=True)[1]])
    for name, values in {
        "suspected_infection_time": chosen.suspected.time,
        "antibiotic_time": chosen.antibiotic,
        "culture_time": chosen.culture,
    }.items():
        times = np.full(hours.log.stays, np.nan)
        times[chosen.stay] = values
        rows.add(name, times[stay], TIME)
    rows.add("sepsis3", septic, FLAG)
    rows.add("sepsis3_onset_time", hours.first_end[stay] + hourly["sepsis3_onset"][last] * HOUR, TIME)
    shock = _septic_shock(hours, found.take(~np.isnan(found.onset)))[stay]
    rows.add("septic_shock", np.where(septic == 1, shock, septic), FLAG)


def _septic_shock(hours: Hours, sepsis: Infections) -> Floats:
    """For each stay, 1 if a window of a sepsis holds a vasopressor and a high lactate; NaN if unknown."""
    lactate = hours.series("lactate").over(hours.ends).highest()
    treated = np.any([was_on(hours, code) for code in VASOPRESSORS], axis=0)
    # From the row of the onset to the last whose window reaches into the span in which the onset is searched.
    until = sepsis.suspected.earlier(-ONSET_AFTER_SUSPICION - WINDOW)

    def in_sepsis(holds: Mask) -> Mask:
        windows = (
            hours.per_row(holds).where(holds).over(until, until.time - sepsis.onset.astype(np.int64) + 1)
        )
        return np.bincount(sepsis.stay[windows.count() > 0], minlength=hours.log.stays) > 0

    unknown = in_sepsis(treated) & ~in_sepsis(treated & ~np.isnan(lactate))
    unknown |= in_sepsis(_never_recorded(hours, VASOPRESSORS))
    return np.select([in_sepsis(treated & (lactate > SHOCK_LACTATE)), unknown], [1.0, np.nan], 0.0)


def _time_on(hours: Hours, codes: tuple[str, ...], least: float, end: Ints) -> Floats:
    """For each stay, the ms up to `end` in which any of the codes was on, at `least` that level."""
    each = [intervals(hours, code) for code in codes]
    stay = np.concatenate([events.moments.stay for events in each] * 2)
    time = np.concatenate([events.time for events in each] + [events.until for events in each])
    time = np.clip(time, hours.stays.admitted[stay], end[stay])
    order = np.lexsort((time, stay))
    changes = Moments(stay[order], time[order])  # nothing starts or stops between two of these
    level = np.max([in_force(hours, code, changes, 0).highest for code in codes], axis=0)
    on = (level > 0) & (level >= least) & (np.diff(changes.stay, append=-1) == 0)
    return np.bincount(changes.stay, np.diff(changes.time, append=0) * on, hours.log.stays).astype(np.float64)
