"""The stays of a live feed. Its rows depend only on the calls made, in their order within each shard."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import compress, pairwise, repeat
from typing import Literal, NamedTuple

import numpy as np

from windows.arrays import ALWAYS, NEVER, Array, Ints, chunk_starts
from windows.catalogue import NUMBER
from windows.events import RETRACTED, Details, Events, Reject
from windows.live import housekeeping, lateness, saving
from windows.live.recompute import Recomputer, Update, is_silent
from windows.live.saving import Saved, Shard
from windows.live.segment import SnapshotError
from windows.live.state_table import ACTIVE, AWAITING, ENDED, PARKED, StateTable
from windows.live.trimming import ERA
from windows.log import code_mask, in_log_order, new_records, to_records
from windows.packing import RECORD
from windows.plan import Plan

__all__ = ["Counts", "Saved", "SnapshotError", "StreamState", "Update"]

CHUNK_BYTES = 8 << 20  # of logs recomputed at a time
_BYTES_PER_STAY = 4096  # what a stay's rows weigh in a chunk, however short its log
_BYTES_PER_HOUR = 128  # and each further row
_PLACES = code_mask(["admit", "transfer"])
_CHANGES_ONLY_THE_LAST_ROW = code_mask(["tick", "hospital_outcome"])


class Counts(NamedTuple):
    active: int
    awaiting: int
    parked: int  # without test stays, which a stopped replay leaves behind
    ended: int


class StreamState:
    """A shard is a part of the feed with an order of its own, such as a partition. Times are milliseconds."""

    def __init__(
        self,
        plan: Plan,
        clock: Literal["wall", "event"] = "wall",
        admit: Literal["event", "first-event"] = "event",
    ) -> None:
        self._roster = StateTable()
        self._recomputer = Recomputer(self._roster, plan, clock == "wall", admit == "first-event")
        self._shards: dict[int, Shard] = {}
        self._pending: list[Array] = []  # accepted records that no log has yet
        self._announcements: list[tuple[int, Update]] = []

    @property
    def plan(self) -> Plan:
        return self._recomputer.plan

    @plan.setter
    def plan(self, plan: Plan) -> None:
        self._recomputer.plan = plan

    def accept(
        self, events: Events, shard: Array, arrived: Array, route: Array | None = None
    ) -> list[Reject]:
        """Take in events, each with its shard and time of arrival, and say which were refused.

        An event's `route` is the shard that it first came to. Only those of one route keep their order.
        """
        if not len(events):
            return []
        roster, shard, arrived = self._roster, shard.astype(np.int64), arrived.astype(np.int64)
        route = shard if route is None else route.astype(np.int64)
        slots, opened = self._slots_for(events, shard)
        records = to_records(events, slots)
        placed = np.flatnonzero(_PLACES[events.code] & (events.flags & RETRACTED == 0))
        details = [events.details[key] for key in events.value[placed].tolist()]
        admits_a_test = np.zeros(len(events), bool)
        admits_a_test[placed] = [entry.test for entry in details]
        admits_a_test &= events.code == NUMBER["admit"]
        verdicts = lateness.judge(
            *(records, shard, route, arrived, admits_a_test, roster.state, roster.shard),
            *(lateness.ALLOWED_LATENESS, self._recomputer.wall_clock, self._recomputer.first_event_admits),
        )

        taken = verdicts[placed] == lateness.ACCEPTED
        self._keep_details(slots[placed[taken]], compress(details, taken))
        refused = np.flatnonzero(verdicts)
        self._add(records[verdicts == lateness.ACCEPTED] if len(refused) else records)
        if len(opened):
            self._begin(opened)
        return [
            Reject(position, *lateness.REFUSALS[verdict], events.stay_ids[stay])
            for position, verdict, stay in zip(
                refused.tolist(), verdicts[refused].tolist(), events.stay[refused].tolist(), strict=True
            )
        ]

    def advance(self, shard: int, now: int) -> None:
        """Tell a shard the wall clock, which closes hours and parks stays."""
        roster, kept = self._roster, self._shard(shard)
        kept.now, kept.changed = max(kept.now, now), True
        slots = roster.of_shard(shard)
        roster.carry_over(slots, "newest", "noted")
        self._follow_wall(slots, kept.now)
        state = roster.state[slots]
        moves = self._recomputer.on_wall(state) & (state["last_end"] < now) | is_silent(state["heard"], now)
        roster.touch(slots[moves & (state["status"] == ACTIVE)])

    def confirm(self, shard: int) -> list[Reject]:
        """Tell a shard that it has every event from before its last `advance`, by whatever route.

        Only then are old events trimmed, silent stays shrunk and long waits ended. Call it after a flush.
        """
        roster, kept = self._roster, self._shard(shard)
        slots = roster.of_shard(shard)
        if roster.touched[slots].any():
            raise RuntimeError("flush before confirming")
        housekeeping.follow_admissions(roster, slots)
        roster.carry_over(slots, "noted", "confirmed")
        rejects = housekeeping.expire_waiting(roster, slots, kept.now)
        housekeeping.shrink(self._recomputer, slots, kept.now)
        housekeeping.trim_old_events(self._recomputer, slots)
        kept.forgotten += roster.close(housekeeping.forgettable(roster, slots, kept.now))
        kept.changed = True
        return rejects

    def switch_model(self, shard: int, era: int) -> None:
        """Score a shard's open hours, and all later ones, in this era. Call it straight after a flush."""
        roster, kept = self._roster, self._shard(shard)
        if kept.eras[-1:] == [era]:
            return
        kept.eras, kept.changed = [*kept.eras, era], True
        slots = roster.of_shard(shard)
        slots = slots[roster.state["floor"][slots] < NEVER]
        state = roster.state[slots]
        self._add(_era_records(slots, state["last_end"] + (state["status"] != ACTIVE), era))

    def flush(self, republish: Collection[int] = ()) -> Iterator[Update]:
        """Recompute all that was touched. On the shards to `republish`, even unchanged rows go out."""
        while self._announcements:
            yield self._announcements.pop()[1]
        pending, self._pending = self._pending, []
        for records in pending:
            self._keep_unsaved(records)
        yield from self._recompute(np.flatnonzero(self._roster.touched), pending, republish)

    def counts(self) -> Counts:
        status, test = self._roster.state["status"], self._roster.state["test"]
        count = np.bincount(status, minlength=ENDED + 1).tolist()
        parked = count[PARKED] and np.count_nonzero((status == PARKED) & ~test)
        return Counts(count[ACTIVE], count[AWAITING], int(parked), count[ENDED])

    def eras(self, shard: int) -> list[int]:
        """The eras that the shard's rows may still be in; the last is the current one."""
        eras = self._shard(shard).eras
        first = self._roster.state["first_era"][self._roster.of_shard(shard)]
        return eras[first.min(initial=max(len(eras) - 1, 0)) :]

    def save(self, shard: int, whole: bool = False) -> Saved:
        """The shard's next segment. Call it straight after a flush."""
        if self._roster.touched[self._roster.of_shard(shard)].any():
            raise RuntimeError("flush before saving")
        return saving.save(self._roster, self._shard(shard), self.plan, whole)

    def restore(self, shard: int, segments: Sequence[bytes]) -> None:
        """Take a shard over from its segments, oldest first. The next flush gives its `current` rows."""
        roster = self._roster
        self.drop(shard)
        try:
            records = saving.restore(roster, self._shard(shard), self.plan, segments)
        except SnapshotError:
            self.drop(shard)
            raise
        slots = roster.of_shard(shard)
        self._follow_wall(slots, self._shard(shard).now)  # a stay is not saved for the clock alone
        for update in self._recompute(slots, records, ()):
            self._announcements.append((shard, Update(update.rows.take(slice(0)), update.current)))
        roster.unsaved[slots], roster.unsaved_from[slots] = False, NEVER

    def drop(self, shard: int) -> list[str]:
        """Forget a shard, and give the ids of its stays."""
        self._shards.pop(shard, None)
        self._pending = [records[self._roster.shard[records["stay"]] != shard] for records in self._pending]
        self._announcements = [entry for entry in self._announcements if entry[0] != shard]
        return self._roster.close(self._roster.of_shard(shard))

    def _shard(self, number: int) -> Shard:
        if number not in self._shards:
            self._shards[number] = Shard(number)
        return self._shards[number]

    def _slots_for(self, events: Events, shard: Ints) -> tuple[Ints, Ints]:
        """Each event's slot, and the slots that were opened for new stays."""
        roster, stay_ids = self._roster, events.stay_ids
        known = np.fromiter(map(roster.slots.get, stay_ids, repeat(-1)), np.int64, len(stay_ids))
        unknown = np.flatnonzero(known[events.stay] < 0)
        if not len(unknown):
            return known[events.stay], unknown
        new, first = np.unique(events.stay[unknown], return_index=True)
        known[new] = opened = roster.open([stay_ids[stay] for stay in new.tolist()], shard[unknown[first]])
        return known[events.stay], opened

    def _begin(self, slots: Ints) -> None:
        """Start new stays on their shard's clock and era, and forget those whose every event was refused."""
        roster, state = self._roster, self._roster.state
        refused = state["heard"][slots] == ALWAYS
        roster.close(slots[refused])
        slots = slots[~refused]
        for number in np.unique(roster.shard[slots]).tolist():
            kept, own = self._shard(number), slots[roster.shard[slots] == number]
            self._follow_wall(own, kept.now)
            if kept.eras:
                state["first_era"][own] = len(kept.eras) - 1
                self._add(_era_records(own, np.full(len(own), ALWAYS + 1), kept.eras[-1]))

    def _follow_wall(self, slots: Ints, now: int) -> None:
        state = self._roster.state
        slots = slots[self._recomputer.on_wall(state[slots])]
        state["clock"][slots] = np.maximum(state["clock"][slots], now)

    def _keep_details(self, slots: Ints, details: Iterable[Details]) -> None:
        roster, by_slot = self._roster, defaultdict(list)
        for slot, entry in zip(slots.tolist(), details, strict=True):
            by_slot[slot].append(entry)
        for slot, entries in by_slot.items():
            distinct = {entry.key: entry for entry in (*roster.details[slot], *entries)}
            if len(distinct) > len(roster.details[slot]):
                roster.details[slot] = tuple(distinct.values())
                self._shard(int(roster.shard[slot])).placed.add(slot)

    def _add(self, records: Array) -> None:
        roster, slots = self._roster, records["stay"].astype(np.int64)
        roster.touch(slots, np.where(_CHANGES_ONLY_THE_LAST_ROW[records["code"]], NEVER, records["time"]))
        self._pending.append(records)

    def _keep_unsaved(self, records: Array) -> None:
        shard = self._roster.shard[records["stay"]]
        counts = np.bincount(shard)
        records, stops = records.take(np.argsort(shard.astype(np.uint16), kind="stable")), np.cumsum(counts)
        for number in np.flatnonzero(counts).tolist():
            self._shard(number).unsaved.append(records[stops[number] - counts[number] : stops[number]])

    def _recompute(self, slots: Ints, pending: list[Array], republish: Collection[int]) -> Iterator[Update]:
        roster = self._roster
        if not len(slots):
            return
        # Stays shrunk to their last row come last, in chunks of their own.
        shrunk = roster.state["floor"][slots] == NEVER
        slots, full = np.concatenate((slots[~shrunk], slots[shrunk])), int((~shrunk).sum())
        place = np.empty(len(roster.ids), np.int32)
        place[slots] = np.arange(len(slots))
        records = np.concatenate([np.empty(0, RECORD), *pending])
        records["stay"] = place[records["stay"]]
        records = in_log_order(records)
        starts = np.searchsorted(records["stay"], np.arange(len(slots) + 1))
        shards = roster.shard[slots]
        now = np.array([self._shard(number).now for number in range(shards.max() + 1)])[shards]
        again = np.isin(shards, list(republish)) if republish else np.zeros(len(slots), bool)

        rows_weigh = _BYTES_PER_STAY + _BYTES_PER_HOUR * self._recomputer.hours_due(slots)
        weights = roster.size[slots] + 64 * np.diff(starts) + rows_weigh
        for first, stop in pairwise(sorted({0, full, len(slots), *chunk_starts(weights, CHUNK_BYTES)})):
            chunk, news = slots[first:stop], records[starts[first] : starts[stop]]
            log = roster.log(chunk)
            if len(news):
                news["stay"] -= first
                log = log.with_records(news)
                roster.store(chunk, log)
            if first < full:
                yield self._recomputer.update(chunk, log, now[first:stop], again[first:stop])
            else:
                yield self._recomputer.update_outcomes(chunk, log, again[first:stop])


def _era_records(slots: Ints, time: Ints, era: int) -> Array:
    records = new_records(slots, ERA, time, float(era))
    records["id"] = 1  # so that a later switch within the hour replaces it
    return records
