"""Brings the rows of touched stays up to date, from each stay's earliest change to its open hour."""

from dataclasses import dataclass, field

import numpy as np

from windows.arrays import ALWAYS, HOUR, NEVER, Array, Ints, Mask, hour_ending
from windows.catalogue import NUMBER
from windows.columns import MEASUREMENTS, compute_rows
from windows.compiled import kernel
from windows.events import RETRACTED, Details
from windows.hours import Hours
from windows.limits import LONGEST_STAY, PARKED_AFTER
from windows.live import format_1
from windows.live.state_table import (
    ACTIVE,
    AWAITING,
    ENDED,
    MODEL_CODE,
    PARKED,
    PUBLISHED_HOURS,
    StateTable,
    oldest_row,
    pick,
    put,
)
from windows.log import Log
from windows.plan import Plan
from windows.rows import FLAG, INTEGER, Rows
from windows.series import Moments
from windows.stays import CLOCK_CODES, StayBounds, first_event_time, last_event_time

_NO_DETAILS = Details()


@dataclass(frozen=True)
class RowUpdate:
    """What a flush gives the worker to publish."""

    rows: Rows  # those that changed, with `closed`, `partition` and `model_key`
    current: Rows  # the newest row of each active stay, where it changed
    withdrawn: list[tuple[str, int, int]] = field(default_factory=list)  # stay_id, hour, partition
    gone: list[str] = field(default_factory=list)  # stays that are no longer active


@dataclass
class Recomputer:
    """Computes the rows of live stays, and records in the table what was published."""

    table: StateTable
    plan: Plan
    wall_clock: bool
    first_event_admits: bool

    def update(self, slots: Ints, log: Log, now: Ints, republish: Mask) -> RowUpdate:
        """Recompute stays whose `log` holds all their events. `now` is each stay's wall clock."""
        table, state = self.table, self.table.state[slots]
        stays, details = self.bounds(log, state), self._details(slots)
        admitted, ended = stays.admitted < NEVER, stays.discharged < NEVER
        for stay in np.flatnonzero(state["test_admit_seen"]).tolist():
            state["test"][stay] = admitted[stay] and details.get(stays.admission[stay], _NO_DETAILS).test
        # As in a file, retracting the last event takes its hours back.
        last_event = np.maximum(last_event_time(log, stays.admitted + LONGEST_STAY), oldest_row(state))
        clock, stay_end, silent_since = self._reached(log, state, last_event, now)
        hour_zero = hour_ending(stays.admitted)
        last_end = np.maximum(hour_ending(np.where(ended, stays.discharged, stay_end)), hour_zero)
        last_end = np.where(admitted, np.minimum(last_end, hour_zero + LONGEST_STAY), ALWAYS)
        changed_from = np.minimum(hour_ending(table.touched_from[slots]), state["last_end"])
        changed_from[stays.admitted != state["admitted"]] = ALWAYS
        first_end = np.maximum(np.minimum(changed_from, last_end), hour_zero)

        rows, hours = self._rows(slots, log, stays, details, first_end, last_end, clock)
        put(table.memories, slots, hours.memory().split())
        last_hour = np.where(admitted, (last_end - hour_zero) // HOUR, -1)
        possible = self._last_possible_hour(log, state, np.maximum(last_event, clock), republish)
        withdrawn = self._withdraw(slots, state, last_hour, possible)
        changed = _changed_rows(rows, slots, hours.offsets, table) | republish[hours.stay]

        status = np.where(ended, ENDED, np.where(is_silent(silent_since, now), PARKED, ACTIVE))
        status[~admitted] = AWAITING
        newest_row = hours.offsets[1:][status == ACTIVE] - 1
        is_new = (
            changed[newest_row]
            | ((state["status"] != ACTIVE) | (state["last_end"] != last_end))[status == ACTIVE]
        )
        gone = table.ids_of(slots[(state["status"] == ACTIVE) & (status != ACTIVE)])

        for name, values in (("status", status), ("admitted", stays.admitted), ("last_end", last_end)):
            table.state[name][slots] = values
        table.state["test"][slots] = state["test"]
        table.unsaved_from[slots] = np.minimum(table.unsaved_from[slots], hours.settled + 1)
        table.unsaved[slots], table.touched[slots], table.touched_from[slots] = True, False, NEVER
        return RowUpdate(rows.take(np.flatnonzero(changed)), rows.take(newest_row[is_new]), withdrawn, gone)

    def hours_due(self, slots: Ints, now: Ints) -> Ints:
        """About how many rows `update` will compute for each of these stays."""
        state = self.table.state[slots]
        since = np.maximum(np.minimum(self.table.touched_from[slots], state["last_end"]), state["earliest"])
        until = np.maximum(state["new_to"], state["last_end"])
        until = np.where(until > state["admitted"] + LONGEST_STAY, state["last_end"], until)
        until = np.where(self.on_wall(state) & (state["status"] != ENDED), np.maximum(until, now), until)
        hours: Ints = (until - since) // HOUR
        return hours.clip(0, LONGEST_STAY // HOUR)

    def update_outcomes(self, slots: Ints, log: Log, republish: Mask) -> RowUpdate:
        """Of stays that format 1 had shrunk to their last row, only the hospital outcome can change."""
        table, none, empty = self.table, slots[:0], Log.empty(0)
        kinds = self._rows(none, empty, StayBounds.of(empty), {}, none, none, none)[0].kinds
        rows = format_1.last_rows(pick(table.memories, slots), kinds)
        rows.columns["hospital_outcome"] = log.read(NUMBER["hospital_outcome"]).by_stay().last()
        changed = _changed_rows(rows, slots, np.arange(len(slots) + 1), table) | republish
        table.unsaved[slots], table.touched[slots], table.touched_from[slots] = True, False, NEVER
        return RowUpdate(rows.take(changed), rows.take(slice(0)))

    def bounds(self, log: Log, state: Array) -> StayBounds:
        """The stays' bounds as a file has them, without the events that are too far from the admission."""
        stays = StayBounds.of(log)
        if self.first_event_admits and (unadmitted := stays.admitted == NEVER).any():
            start, trimmed = state["admitted"], state["floor"] > ALWAYS  # the first event may be gone
            if (unadmitted & ~trimmed).any():
                start = np.where(trimmed, start, _first_event_near_most(log))
            stays.admitted[unadmitted] = start[unadmitted]
        far = np.abs(stays.discharged - stays.admitted) > LONGEST_STAY
        for stay in np.flatnonzero(far & (stays.admitted < NEVER) & (stays.discharged < NEVER)).tolist():
            records = log.part(stay, stay + 1).records()
            near = records[np.abs(records["time"] - stays.admitted[stay]) <= LONGEST_STAY]
            own = StayBounds.of(Log.from_records(1, near))
            stays.discharged[stay], stays.outcome[stay] = own.discharged[0], own.outcome[0]
        return stays

    def on_wall(self, state: Array) -> Mask:
        on_wall: Mask = self.wall_clock & ~state["test"]
        return on_wall

    def _reached(self, log: Log, state: Array, last_event: Ints, now: Ints) -> tuple[Ints, Ints, Ints]:
        """Each stay's clock, how far its rows go but for a discharge, and since when it has been silent."""
        on_wall, heard = self.on_wall(state), state["heard"]
        silent_since = np.where(on_wall, np.minimum(last_event, heard), heard)
        clock = np.where(on_wall, np.maximum(now, silent_since), last_event)
        # A patient list may admit as of long ago. Until a measurement comes, silence counts from arrival.
        if (on_wall & (clock > silent_since + PARKED_AFTER)).any():
            measured = log.latest_time(MEASUREMENTS, Moments(np.arange(log.stays), last_event)) > ALWAYS
            silent_since = np.where(measured, silent_since, heard)
        return clock, np.where(on_wall, np.minimum(clock, silent_since + PARKED_AFTER), clock), silent_since

    def _details(self, slots: Ints) -> dict[float, Details]:
        return {entry.key: entry for entries in pick(self.table.details, slots) for entry in entries}

    def _rows(
        self,
        slots: Ints,
        log: Log,
        stays: StayBounds,
        details: dict[float, Details],
        first_end: Ints,
        last_end: Ints,
        clock: Ints,
    ) -> tuple[Rows, Hours]:
        table, plan = self.table, self.plan
        memory = Log.join(pick(table.memories, slots))
        hours = Hours(log, stays, details, first_end, last_end, plan.rules, plan.longest_window_ms, memory)
        rows = compute_rows(hours, table.ids_of(slots), plan)
        rows.add("closed", (hours.end < clock[hours.stay]) | (stays.discharged < NEVER)[hours.stay], FLAG)
        rows.add("partition", table.partition[slots][hours.stay], INTEGER)
        rows.add("model_key", np.fmax(log.read(MODEL_CODE, first_end).latest(hours.ends), 0), INTEGER)
        return rows, hours

    def _last_possible_hour(self, log: Log, state: Array, reached: Ints, republish: Mask) -> Ints:
        """When republishing, the last hour that an earlier owner may have published, by other batches."""
        furthest = np.minimum(
            np.maximum(reached, state["new_to"]),
            np.where(self.on_wall(state), state["heard"] + PARKED_AFTER, NEVER),
        )
        span = (hour_ending(furthest) - hour_ending(state["earliest"])).clip(0)
        # A time in the year 2099 gave no row, so 1,000 days of rows need not be withdrawn for it.
        for stay in np.flatnonzero(republish & (span > LONGEST_STAY) & ~self.on_wall(state)).tolist():
            span[stay] = _longest_span(log.part(stay, stay + 1).records(), state["admitted"][stay])
        return np.where(republish & (state["earliest"] < NEVER), span.clip(0, LONGEST_STAY) // HOUR, -1)

    def _withdraw(
        self, slots: Ints, state: Array, last_hour: Ints, possible: Ints
    ) -> list[tuple[str, int, int]]:
        """The hours past `last_hour` that were published, or are at most `possible`."""
        published = np.maximum((state["last_end"] - hour_ending(state["admitted"])) // HOUR, possible)
        withdrawn = []
        for stay in np.flatnonzero(published > last_hour).tolist():
            slot, hours = slots[stay], range(last_hour[stay] + 1, published[stay] + 1)
            withdrawn += [(self.table.ids[slot], hour, int(self.table.partition[slot])) for hour in hours]
            self.table.published[slot].put(hours, 0, mode="wrap")
        return withdrawn


def _first_event_near_most(log: Log) -> Ints:
    """Each stay's first event. One that is more than a longest stay before most of the others is not it."""
    first = first_event_time(log)
    for stay in np.flatnonzero(last_event_time(log) - first > LONGEST_STAY).tolist():
        records = log.part(stay, stay + 1).records()
        times = records["time"][CLOCK_CODES[records["code"]] & (records["flags"] & RETRACTED == 0)]
        hours = np.unique(hour_ending(times))
        first[stay] = times[times >= hours[(len(hours) - 1) // 2] - LONGEST_STAY].min()
    return first


def _longest_span(records: Array, start: int) -> int:
    """The longest stay that could begin and end at these times. Retracted events count."""
    times = np.unique(hour_ending(np.append(records["time"][CLOCK_CODES[records["code"]]], start)))
    return int((times[np.searchsorted(times, times + LONGEST_STAY, "right") - 1] - times).max())


def is_silent(since: Ints, now: Ints | int) -> Mask:
    """Whether the last hour before parking has closed."""
    return now > hour_ending(since + PARKED_AFTER)


def _changed_rows(rows: Rows, slots: Ints, offsets: Ints, table: StateTable) -> Mask:
    """Which rows differ from the digests in the table. The new digests replace the old ones."""
    digests, hours, counts = _digests(rows), rows["hour"].astype(np.int64), np.diff(offsets)
    changed = _compare(digests, np.repeat(slots, counts), hours, table.published)
    # An event mistyped far ahead makes every update of its stay long, though few of the rows change.
    earlier = {slot: table.more_published.pop(slot) for slot in table.more_published.keys() & slots.tolist()}
    for stay in np.flatnonzero(counts > PUBLISHED_HOURS).tolist():
        own, slot = np.arange(offsets[stay], offsets[stay + 1]), int(slots[stay])
        table.more_published[slot] = int(hours[own[0]]), digests[own]
        if slot in earlier:
            first_hour, known = earlier[slot]
            own = own[(hours[own] >= first_hour) & (hours[own] < first_hour + len(known))]
            changed[own] = digests[own] != known[hours[own] - first_hour]
    return changed


def _digests(rows: Rows) -> Ints:
    table = np.empty((len(rows.columns), len(rows)))
    for column, (name, values) in zip(table, rows.columns.items(), strict=True):
        kind = rows.kinds[name]
        if name != "stay_id" and kind.form in ("word", "list"):  # their indices hold for this batch only
            words = [*map(hash, kind.lists or kind.names), 0]
            column.view(np.int64)[:] = np.array(words)[np.where(values >= 0, values, -1).astype(np.int64)]
        else:
            column[:] = 0 if name == "stay_id" else values
    return _mix(table.view(np.uint64)).view(np.int64)


@kernel
def _mix(table: Array) -> Array:
    digests = np.ones(table.shape[1], np.uint64)
    for column in table:
        for row in range(len(digests)):
            mixed = (digests[row] ^ column[row]) * np.uint64(0x9E3779B97F4A7C15)
            mixed = (mixed ^ mixed >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93)
            digests[row] = mixed ^ mixed >> np.uint64(32)
    return digests


@kernel
def _compare(digests: Ints, slots: Ints, hours: Ints, published: Ints) -> Mask:
    changed = np.empty(len(slots), np.bool_)
    for row in range(len(slots)):  # compared before any is stored: hours share places
        changed[row] = published[slots[row], hours[row] % published.shape[1]] != digests[row]
    for row in range(len(slots)):
        published[slots[row], hours[row] % published.shape[1]] = digests[row]
    return changed
