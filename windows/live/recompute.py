"""Brings the rows of touched stays up to date, from each stay's earliest change to its open hour."""

from dataclasses import dataclass, field

import numpy as np

from windows.arrays import ALWAYS, HOUR, NEVER, Array, Ints, Mask, hour_ending
from windows.catalogue import NUMBER
from windows.columns import MEASUREMENTS, compute_rows
from windows.compiled import kernel
from windows.hours import Hours
from windows.limits import INFECTION_LATENESS, LATENESS, LONE_JUMP, LONGEST_STAY, PARKED_AFTER
from windows.live import last_row
from windows.live.state_table import (
    ACTIVE,
    AWAITING,
    ENDED,
    MODEL_CODE,
    PARKED,
    SEVERAL_ROUTES,
    StateTable,
    pick,
    put,
)
from windows.log import Log
from windows.plan import Plan
from windows.rows import FLAG, INTEGER, Rows
from windows.stays import StayBounds, first_event_time, last_event_time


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
        stays = self._stays(log, state)
        admitted, ended = stays.admitted < NEVER, stays.discharged < NEVER
        stay_end, silent_since = self._reached(log, state)
        clock = np.where(self.on_wall(state), state["clock"], stay_end)
        hour_zero = hour_ending(stays.admitted)
        last_end = np.maximum(hour_ending(np.where(ended, stays.discharged, stay_end)), hour_zero)
        last_end = np.where(admitted, np.minimum(last_end, hour_zero + LONGEST_STAY), ALWAYS)
        changed_from = np.minimum(hour_ending(table.touched_from[slots]), state["last_end"])
        changed_from[stays.admitted != state["admitted"]] = ALWAYS
        first_end = np.maximum(np.minimum(changed_from, last_end), hour_zero)

        rows, hours = self._rows(slots, log, stays, first_end, last_end, clock)
        put(table.memories, slots, hours.memory().split())
        last_hour = np.where(admitted, (last_end - hour_zero) // HOUR, -1)
        withdrawn = self._withdraw(slots, state, last_hour, republish)
        changed = _changed_rows(rows, slots[hours.stay], table.published) | republish[hours.stay]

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
        table.unsaved_from[slots] = np.minimum(table.unsaved_from[slots], hours.settled + 1)
        table.unsaved[slots], table.touched[slots], table.touched_from[slots] = True, False, NEVER
        return RowUpdate(rows.take(np.flatnonzero(changed)), rows.take(newest_row[is_new]), withdrawn, gone)

    def hours_due(self, slots: Ints) -> Ints:
        """About how many rows `update` will compute for each of these stays."""
        state = self.table.state
        since = np.minimum(self.table.touched_from[slots], state["last_end"][slots])
        until = np.maximum(state["clock"][slots], state["furthest"][slots])
        hours: Ints = (until - np.maximum(since, state["earliest"][slots])) // HOUR
        return hours.clip(0, LONGEST_STAY // HOUR)

    def last_rows(self, slots: Ints) -> Rows:
        """The newest row of each of these stays, which are up to date."""
        log, state = self.table.log(slots), self.table.state[slots]
        last_end = state["last_end"].copy()
        return self._rows(slots, log, self._stays(log, state), last_end, last_end, state["clock"])[0]

    def update_outcomes(self, slots: Ints, log: Log, republish: Mask) -> RowUpdate:
        """Of stays shrunk to their last row, only the hospital outcome can change."""
        table = self.table
        rows = last_row.thaw(pick(table.last_rows, slots), self.last_rows(slots[:0]).kinds)
        rows.columns["hospital_outcome"] = log.read(NUMBER["hospital_outcome"]).by_stay().last()
        changed = _changed_rows(rows, slots, table.published) | republish
        table.unsaved[slots], table.touched[slots], table.touched_from[slots] = True, False, NEVER
        return RowUpdate(rows.take(changed), rows.take(slice(0)))

    def _stays(self, log: Log, state: Array) -> StayBounds:
        stays = StayBounds.of(log)
        if self.first_event_admits and (unadmitted := stays.admitted == NEVER).any():
            # Once it can no longer move, the first event may have been trimmed away.
            final = state["admitted"] < np.maximum(state["trimmed"] - INFECTION_LATENESS, state["floor"])
            start = state["admitted"]
            if (unadmitted & ~final).any():
                start = np.where(final, start, first_event_time(log))
            stays.admitted[unadmitted] = start[unadmitted]
        return stays

    def on_wall(self, state: Array) -> Mask:
        on_wall: Mask = self.wall_clock & ~state["test"]
        return on_wall

    def _reached(self, log: Log, state: Array) -> tuple[Ints, Ints]:
        """How far each stay has come, but for a discharge, and since when it has been silent."""
        on_wall, heard = self.on_wall(state), state["heard"]
        clock = np.where(on_wall, state["clock"], np.maximum(state["clock"], state["admit"]))
        unordered = ~on_wall & (state["route"] == SEVERAL_ROUTES) & (state["furthest"] > clock)
        if unordered.any():
            clock = _past_overtakers(log, clock, np.where(unordered, state["furthest"], clock))
        # As in a file, retracting the last event takes its hours back.
        at_least = np.where(on_wall, state["newest"] - LATENESS, state["oldest_row"])
        last_event = np.maximum(last_event_time(log, clock), at_least)
        # A patient list may admit as of long ago. Until a measurement comes, silence counts from arrival.
        measured = log.has(MEASUREMENTS)
        silent_since = np.where(on_wall & measured, np.minimum(last_event, heard), heard)
        return np.where(on_wall, np.minimum(clock, silent_since + PARKED_AFTER), last_event), silent_since

    def _rows(
        self, slots: Ints, log: Log, stays: StayBounds, first_end: Ints, last_end: Ints, clock: Ints
    ) -> tuple[Rows, Hours]:
        table, plan = self.table, self.plan
        details = {entry.key: entry for entries in pick(table.details, slots) for entry in entries}
        memory = Log.join(pick(table.memories, slots))
        hours = Hours(log, stays, details, first_end, last_end, plan.rules, plan.longest_window_ms, memory)
        rows = compute_rows(hours, table.ids_of(slots), plan)
        rows.add("closed", (hours.end < clock[hours.stay]) | (stays.discharged < NEVER)[hours.stay], FLAG)
        rows.add("partition", table.partition[slots][hours.stay], INTEGER)
        rows.add("model_key", np.fmax(log.read(MODEL_CODE, first_end).latest(hours.ends), 0), INTEGER)
        return rows, hours

    def _withdraw(
        self, slots: Ints, state: Array, last_hour: Ints, republish: Mask
    ) -> list[tuple[str, int, int]]:
        """The hours past `last_hour` that were published or, when republishing, that may have been."""
        published = np.maximum((state["last_end"] - hour_ending(state["admitted"])) // HOUR, -1)
        furthest = np.minimum(
            np.maximum(state["clock"], state["furthest"]),
            np.where(self.on_wall(state), state["heard"] + PARKED_AFTER, NEVER),
        )
        possible = (
            hour_ending(np.maximum(furthest, state["earliest"])) - hour_ending(state["earliest"])
        ) // HOUR
        possible = np.where(state["earliest"] < NEVER, np.minimum(possible, LONGEST_STAY // HOUR), -1)
        published = np.where(republish, np.maximum(published, possible), published)
        withdrawn = []
        for stay in np.flatnonzero(published > last_hour).tolist():
            slot, hours = slots[stay], range(last_hour[stay] + 1, published[stay] + 1)
            withdrawn += [(self.table.ids[slot], hour, int(self.table.partition[slot])) for hour in hours]
            self.table.published[slot].put(hours, 0, mode="wrap")
        return withdrawn


def _past_overtakers(log: Log, clock: Ints, furthest: Ints) -> Ints:
    """The event clock, moved on to the latest event that is not lone.

    One that overtook the events before it looked lone to `check_lateness`, so only the log can tell.
    """
    latest = last_event_time(log, furthest)
    while True:
        before = np.maximum(last_event_time(log, latest - 1), clock)
        lone = latest - before > LONE_JUMP
        if not lone.any():
            return np.maximum(clock, latest)
        latest = np.where(lone, before, latest)


def is_silent(since: Ints, now: Ints | int) -> Mask:
    """Whether the last hour before parking has closed."""
    return now > hour_ending(since + PARKED_AFTER)


def _changed_rows(rows: Rows, slots: Ints, published: Ints) -> Mask:
    """Which rows differ from the digests in `published`. The new digests replace the old ones."""
    table = np.empty((len(rows.columns), len(rows)))
    for column, (name, values) in zip(table, rows.columns.items(), strict=True):
        kind = rows.kinds[name]
        if name != "stay_id" and kind.form in ("word", "list"):  # their indices hold for this batch only
            words = [*map(hash, kind.lists or kind.names), 0]
            column.view(np.int64)[:] = np.array(words)[np.where(values >= 0, values, -1).astype(np.int64)]
        else:
            column[:] = 0 if name == "stay_id" else values
    return _compare(table.view(np.uint64), slots, rows["hour"].astype(np.int64), published)


@kernel
def _compare(table: Array, slots: Ints, hours: Ints, published: Ints) -> Mask:
    digests = np.ones(len(slots), np.uint64)
    for column in table:
        for row in range(len(slots)):
            mixed = (digests[row] ^ column[row]) * np.uint64(0x9E3779B97F4A7C15)
            mixed = (mixed ^ mixed >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93)
            digests[row] = mixed ^ mixed >> np.uint64(32)
    changed = np.empty(len(slots), np.bool_)
    for row in range(len(slots) - 1, -1, -1):  # compared before any is stored: hours share places
        changed[row] = published[slots[row], hours[row] % published.shape[1]] != np.int64(digests[row])
    for row in range(len(slots)):
        published[slots[row], hours[row] % published.shape[1]] = np.int64(digests[row])
    return changed
