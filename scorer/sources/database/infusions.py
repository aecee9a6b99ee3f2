"""Turns charted infusions and device runs into the events that start, change and stop them."""

from dataclasses import replace

import numpy as np

from scorer.sources.database.raw import join, map_names, named, of_kind, raw_events, renamed, take
from scorer.sources.database.stays import StayIndex, expand_ranges
from windows.arrays import HOUR, NEVER, Array, Floats, Ints, Mask
from windows.catalogue import CATALOGUE
from windows.events import NO_ORIGIN
from windows.intake import Labels, RawEvents
from windows.limits import RATE_LAPSES
from windows.units import is_amount

LAPSE = 4 * HOUR  # how long something is taken to run after it was last charted
SWITCHES = tuple(name for name, variable in CATALOGUE.items() if "on" in variable.words)


def runs(code: Labels) -> Mask:
    """Which rows are of a drug or device that runs for a time."""
    return of_kind(code, "drug") | named(code, *SWITCHES)


def until_next(
    rows: RawEvents, drug: Array, stopped: Mask, lapse_ms: int = NEVER, tail_ms: int = 0
) -> RawEvents:
    """Turn rates that were charted now and then into intervals. `drug` tells a stay's infusions apart.

    A rate holds until that drug's next rate or stop, and for at most `lapse_ms`. With neither, it ends
    `tail_ms` after the drug's last row. Rows that only give an amount change no rate.
    """
    order = np.lexsort((rows.time, drug, rows.stay.indices))
    rows, drug, stopped = take(rows, order), drug[order], stopped[order]
    if not len(order):
        return rows
    stay, time = rows.stay.indices, rows.time
    new_drug = np.concatenate([[True], (stay[1:] != stay[:-1]) | (drug[1:] != drug[:-1])])
    moment = np.cumsum(new_drug | np.concatenate([[True], time[1:] != time[:-1]]))
    rated = ~np.isnan(rows.number) | (named(rows.text, "unknown", "on") if rows.text else False)
    last_rows = np.flatnonzero(np.append(new_drug[1:], True))
    changes = np.flatnonzero(rated | stopped)
    following = np.append(changes, len(time))[np.searchsorted(moment[changes], moment, "right")]
    last = last_rows[np.cumsum(new_drug) - 1]
    end = time[np.minimum(following, last)] + np.where(following > last, tail_ms, 0)
    # A rate beside a stop is a new bag if the charting goes on, and otherwise the old bag's last rate.
    ended = np.isin(moment, moment[stopped | (rows.number == 0)]) & (end - time > LAPSE)
    return take(replace(rows, until=np.minimum(end, time + lapse_ms)), rated & ~stopped & ~ended)


def dosing_weights(rates: RawEvents, weight: Floats) -> RawEvents:
    """The weight that the pump was set to, wherever a rate per patient needs one."""
    assert rates.unit is not None
    per_kg = map_names(rates.unit, lambda name: "kg" in name.lower())
    needed = of_kind(rates.code, "drug") & (rates.number > 0) & ~per_kg & (weight > 1)
    return take(raw_events(rates.stay.indices, rates.time, "weight", weight), needed)


def resolve(intervals: RawEvents, stays: StayIndex, known_off: Mask) -> RawEvents:
    """Settings from intervals, which may overlap. `known_off`: the stays whose sedation is recorded."""
    assert intervals.text is not None
    until = intervals.time + LAPSE if intervals.until is None else intervals.until
    until = np.where(until == NEVER, intervals.time + LAPSE, until)
    running = (intervals.number != 0) & ~named(intervals.text, "off") & (until > intervals.time)
    intervals = take(replace(intervals, until=until), running)
    parts = [
        _doses(code, take(intervals, named(intervals.code, code)), stays)
        for code, variable in CATALOGUE.items()
        if variable.kind == "drug"
    ]
    for code in SWITCHES:
        off = np.flatnonzero(known_off & (code == "sedation"))
        parts.append(_switches(code, take(intervals, named(intervals.code, code)), stays, off))
    return join(parts)


def _changes(intervals: RawEvents, stays: StayIndex, also: Ints) -> tuple[Ints, Ints, Ints, Mask]:
    """The moments when any interval starts or ends, each one's range of them, and whether any runs then."""
    assert intervals.until is not None
    starts = stays.moment(intervals.stay.indices, intervals.time)
    ends = stays.moment(intervals.stay.indices, intervals.until)
    moments, which = np.unique(np.concatenate([starts, ends, also]), return_inverse=True)
    first, last, _ = np.split(which, [len(starts), 2 * len(starts)])
    depth = np.cumsum(np.bincount(first, minlength=len(moments)) - np.bincount(last, minlength=len(moments)))
    return moments, first, last, depth > 0


def _origins(intervals: RawEvents, first: Ints, last: Ints, moments: int) -> Ints | None:
    """For each moment, the origin of an interval that starts then, or else of one that ends."""
    if intervals.origin is None:
        return None
    origin = np.full(moments, NO_ORIGIN)
    origin[last] = intervals.origin
    origin[first] = intervals.origin
    return origin


def _doses(code: str, intervals: RawEvents, stays: StayIndex) -> RawEvents:
    """At each change, emit every rate that is running, or a stop if none is. The engine takes the highest."""
    moments, first, last, running = _changes(intervals, stays, np.empty(0, np.int64))
    stay, time = stays.stay_and_time(moments)
    which, at = expand_ranges(first, last)
    # The next change ends a rate. Only one that would lapse before it needs an `until`.
    until = np.where(time[at + 1] - time[at] >= RATE_LAPSES, time[at + 1], NEVER)
    rates = replace(take(intervals, which), time=time[at], until=until if (until < NEVER).any() else None)
    if rates.unit is not None:  # it ran for a time, so a unit such as `mg` leaves only its dose unknown
        rates = replace(rates, unit=renamed(rates.unit, lambda unit: "" if is_amount(unit) else unit))
    stops = raw_events(stay, time, code, np.zeros(len(stay)))
    return join([rates, take(replace(stops, origin=_origins(intervals, first, last, len(stay))), ~running)])


def _switches(code: str, intervals: RawEvents, stays: StayIndex, off_at_admission: Ints) -> RawEvents:
    admissions = stays.moment(off_at_admission, stays.admit[off_at_admission])
    moments, first, last, running = _changes(intervals, stays, admissions)
    stay, time = stays.stay_and_time(moments)
    changed = np.ones(len(stay), bool)
    changed[1:] = (running[1:] != running[:-1]) | (stay[1:] != stay[:-1])
    settings = raw_events(stay, time, code, running.astype(float))
    return take(replace(settings, origin=_origins(intervals, first, last, len(stay))), changed)
