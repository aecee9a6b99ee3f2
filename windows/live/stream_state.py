"""The stays of a live feed. Its rows depend only on the calls made, in their order within each partition."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import compress, pairwise, repeat
from typing import Literal, NamedTuple

import numpy as np

from windows.arrays import ALWAYS, NEVER, Array, Ints, Mask, chunk_starts
from windows.catalogue import CATALOGUE, DRUGS, NUMBER
from windows.events import RETRACTED, Details, Events, Reject
from windows.limits import LONGEST_STAY
from windows.live import housekeeping, lateness, snapshots
from windows.live.recompute import Recomputer, RowUpdate, is_silent
from windows.live.snapshots import PartitionInfo, Saved, SnapshotError
from windows.live.state_table import ACTIVE, AWAITING, ENDED, MODEL_CODE, PARKED, StateTable
from windows.log import code_mask, concat_records, in_log_order, new_records, to_records
from windows.plan import Plan
from windows.series import Moments

__all__ = ["RowUpdate", "Saved", "SnapshotError", "StayCounts", "StreamState"]

CHUNK_BYTES = 8 << 20  # of logs recomputed at a time
_BYTES_PER_STAY = 4096  # what a stay's rows weigh in a chunk, however short its log
_BYTES_PER_HOUR = 128  # and each further row
_HAS_DETAILS = code_mask(["admit", "transfer"])
_CHANGES_ONLY_THE_LAST_ROW = code_mask(["tick", "hospital_outcome"])
_DRUGS = code_mask(DRUGS)
_SHOWS_A_PATIENT = code_mask(
    ["admit", *(name for name, variable in CATALOGUE.items() if variable.kind in ("measurement", "drug"))]
)


class StayCounts(NamedTuple):
    active: int
    awaiting: int
    parked: int  # without test stays, which a stopped replay leaves behind
    ended: int


class StreamState:
    """The live engine. Call `accept` for a batch of events, `flush` for the changed rows, then `save`.

    A partition is a part of the feed with an order of its own. Times are milliseconds.
    """

    def __init__(
        self,
        plan: Plan,
        clock: Literal["wall", "event"] = "wall",
        admit: Literal["event", "first-event"] = "event",
    ) -> None:
        self._table = StateTable()
        self._recomputer = Recomputer(self._table, plan, clock == "wall", admit == "first-event")
        self._partitions: dict[int, PartitionInfo] = {}
        self._pending: list[Array] = []  # accepted records that no log has yet
        self._after_end = 0
        self._restored: list[tuple[int, RowUpdate]] = []

    @property
    def plan(self) -> Plan:
        return self._recomputer.plan

    @plan.setter
    def plan(self, plan: Plan) -> None:
        self._recomputer.plan = plan

    def accept(self, events: Events, partition: Array, arrived: Array) -> list[Reject]:
        """Take in events, each with its partition and time of arrival. Return those that were rejected."""
        if not len(events):
            return []
        table, partition, arrived = self._table, partition.astype(np.int64), arrived.astype(np.int64)
        slots, opened = self._slots_for(events, partition)
        records = to_records(events, slots)
        with_details = np.flatnonzero(_HAS_DETAILS[events.code] & (events.flags & RETRACTED == 0))
        details = [events.details[key] for key in events.value[with_details].tolist()]
        admits_a_test = np.zeros(len(events), bool)
        admits_a_test[with_details] = [entry.test for entry in details]
        admits_a_test &= events.code == NUMBER["admit"]
        verdicts = lateness.check_lateness(
            records,
            partition,
            arrived,
            admits_a_test,
            table.state,
            table.partition,
            self._recomputer.wall_clock,
            self._recomputer.first_event_admits,
        )

        kept = verdicts <= lateness.FAR
        self._keep_details(slots[with_details[kept[with_details]]], compress(details, kept[with_details]))
        self._add(records if kept.all() else records.compress(kept))
        if len(opened):
            self._begin(opened)
        if len(doubtful := np.flatnonzero(verdicts == lateness.PERHAPS_FAR)):
            verdicts[doubtful] = np.where(self._too_far(records[doubtful]), lateness.FAR, lateness.ACCEPTED)
        refused = np.flatnonzero(verdicts)
        return [
            Reject(position, *lateness.REFUSALS[verdict], events.stay_ids[stay])
            for position, verdict, stay in zip(
                refused.tolist(), verdicts[refused].tolist(), events.stay[refused].tolist(), strict=True
            )
        ]

    def advance(self, partition: int, now: int) -> list[Reject]:
        """Tell a partition the wall clock, which closes hours, parks stays and lets old data go.

        Call it after a flush. It returns the events that have waited too long for an `admit`.
        """
        table, info = self._table, self._partition(partition)
        slots = table.of_partition(partition)
        if table.touched[slots].any():
            raise RuntimeError("flush before advancing")
        rejects: list[Reject] = []
        if (turn := housekeeping.last_turn(partition, now)) > info.now:
            marks, rejects = housekeeping.run(self._recomputer, slots, turn)
            info.unsaved += marks
            info.forgotten += table.close(housekeeping.forgettable(table, slots, now))
            slots = table.of_partition(partition)
        info.now, info.changed = max(info.now, now), True

        state = table.state[slots]
        active, on_wall = state["status"] == ACTIVE, self._recomputer.on_wall(state)
        table.touch(slots[active & (on_wall & (state["last_end"] < now) | is_silent(state["heard"], now))])
        table.touch(slots[state["unpublished"]], state["new_from"][state["unpublished"]])
        table.resend[slots], table.state["unpublished"][slots] = state["unpublished"], False
        older = active & ~on_wall & (state["first_model"] < len(info.model_keys) - 1)
        if older.any():
            self._renew_models(slots[older], info.model_keys[-1])
        return rejects

    def switch_model(self, partition: int, model_key: int) -> None:
        """Score a partition's open hours, and all later ones, with this model. Call it after a flush."""
        table, info = self._table, self._partition(partition)
        if info.model_keys[-1:] == [model_key]:
            return
        info.model_keys, info.changed = [*info.model_keys, model_key], True
        slots = table.of_partition(partition)
        state = table.state[slots]
        may_go_on = (state["status"] != ENDED) | ~state["at_rest"] | (state["floor"] == ALWAYS)
        slots, state = slots[may_go_on], state[may_go_on]
        self._add(_model_records(slots, state["last_end"] + (state["status"] != ACTIVE), model_key))

    def flush(self, republish: Collection[int] = ()) -> Iterator[RowUpdate]:
        """Recompute the touched stays. For partitions in `republish`, unchanged rows are given too."""
        while self._restored:
            yield self._restored.pop()[1]
        pending, self._pending = self._pending, []
        for records in pending:
            self._keep_unsaved(records)
        yield from self._recompute(np.flatnonzero(self._table.touched), pending, republish)
        self._after_end += sum(map(self._count_after_end, pending))

    def take_after_end(self) -> int:
        """How many readings since the last call were timed after their stay's last row."""
        count, self._after_end = self._after_end, 0
        return count

    def _count_after_end(self, records: Array) -> int:
        state = self._table.state
        records = records[state["status"][records["stay"]] == ENDED]
        unseen = (records["time"] > state["last_end"][records["stay"]]) & ~state["test"][records["stay"]]
        # A stop is no news after a discharge, nor is a retraction.
        stops = _DRUGS[records["code"]] & (records["value"] == 0)
        unseen &= _SHOWS_A_PATIENT[records["code"]] & (records["flags"] & RETRACTED == 0) & ~stops
        return int(np.count_nonzero(unseen))

    def counts(self) -> StayCounts:
        status, test = self._table.state["status"], self._table.state["test"]
        count = np.bincount(status, minlength=ENDED + 1).tolist()
        parked = count[PARKED] and np.count_nonzero((status == PARKED) & ~test)
        return StayCounts(count[ACTIVE], count[AWAITING], int(parked), count[ENDED])

    def model_keys(self, partition: int) -> list[int]:
        """The keys of the models that may still score the partition's rows. The current one is last."""
        model_keys = self._partition(partition).model_keys
        first = self._table.state["first_model"][self._table.of_partition(partition)]
        return model_keys[first.min(initial=max(len(model_keys) - 1, 0)) :]

    def save(self, partition: int, whole: bool = False) -> Saved:
        """The partition's next segment. Call it straight after a flush."""
        if self._table.touched[self._table.of_partition(partition)].any():
            raise RuntimeError("flush before saving")
        return snapshots.save(self._table, self._partition(partition), self.plan, whole)

    def restore(self, partition: int, segments: Sequence[bytes]) -> None:
        """Take a partition over from its segments, oldest first. The next flush gives its `current` rows."""
        table = self._table
        self.drop(partition)
        try:
            records = snapshots.restore(table, self._partition(partition), self.plan, segments)
        except SnapshotError:
            self.drop(partition)
            raise
        slots = table.of_partition(partition)
        saved_end = table.state["last_end"][slots]
        for update in self._recompute(slots, records, ()):
            self._restored.append((partition, RowUpdate(update.rows.take(slice(0)), update.current)))
        table.unsaved[slots], table.unsaved_from[slots] = False, NEVER
        # Version 0.1.0 held some events back. Their rows go out with the next clock record, which has a
        # higher revision than any row of that version.
        state = table.state[slots]
        moved = state["last_end"] != saved_end
        state["unpublished"] |= moved
        state["new_from"] = np.where(moved, np.minimum(state["new_from"], saved_end), state["new_from"])
        state["new_to"] = np.where(moved, np.maximum(state["new_to"], saved_end), state["new_to"])
        table.state[slots] = state

    def drop(self, partition: int) -> list[str]:
        """Forget a partition, and give the ids of its stays."""
        self._partitions.pop(partition, None)
        self._pending = [
            records[self._table.partition[records["stay"]] != partition] for records in self._pending
        ]
        self._restored = [entry for entry in self._restored if entry[0] != partition]
        return self._table.close(self._table.of_partition(partition))

    def forget(self, partition: int, stay_ids: Iterable[str]) -> None:
        """Erase stays, straight after a flush. The next save needs none of the segments that hold them."""
        table, info, erased = self._table, self._partition(partition), set(stay_ids)
        slots = table.of_partition(partition)
        table.close(slots[[stay_id in erased for stay_id in table.ids_of(slots)]])
        table.saved_in[slots] = -1
        info.unsaved, info.unsaved_details, info.forgotten, info.changed = [], set(), [], True

    def _partition(self, number: int) -> PartitionInfo:
        if number not in self._partitions:
            self._partitions[number] = PartitionInfo(number)
        return self._partitions[number]

    def _slots_for(self, events: Events, partition: Ints) -> tuple[Ints, Ints]:
        """Each event's slot, and the slots that were opened for new stays."""
        table, stay_ids = self._table, events.stay_ids
        known = np.fromiter(map(table.slots.get, stay_ids, repeat(-1)), np.int64, len(stay_ids))
        unknown = np.flatnonzero(known[events.stay] < 0)
        if not len(unknown):
            return known[events.stay], unknown
        new, first = np.unique(events.stay[unknown], return_index=True)
        known[new] = opened = table.open([stay_ids[stay] for stay in new.tolist()], partition[unknown[first]])
        return known[events.stay], opened

    def _begin(self, slots: Ints) -> None:
        """Start new stays on their partition's model. Forget those with only refused events."""
        table, state = self._table, self._table.state
        refused = state["heard"][slots] == ALWAYS
        table.close(slots[refused])
        slots = slots[~refused]
        for number in np.unique(table.partition[slots]).tolist():
            info, own = self._partition(number), slots[table.partition[slots] == number]
            if info.model_keys:
                state["first_model"][own] = len(info.model_keys) - 1
                self._add(_model_records(own, np.full(len(own), ALWAYS + 1), info.model_keys[-1]))

    def _too_far(self, records: Array) -> Mask:
        """Which of these pending records are further from their stay's admission than a stay may last."""
        slots, position = np.unique(records["stay"], return_inverse=True)
        pending = np.concatenate([part[np.isin(part["stay"], slots)] for part in self._pending])
        pending["stay"] = np.searchsorted(slots, pending["stay"])
        log = self._table.log(slots).with_records(in_log_order(pending))
        admitted = self._recomputer.bounds(log, self._table.state[slots]).admitted[position]
        far: Mask = (admitted < NEVER) & (np.abs(records["time"] - admitted) > LONGEST_STAY)
        return far

    def _renew_models(self, slots: Ints, model_key: int) -> None:
        """Hours that a retraction has opened again take the current model, not the one they closed under."""
        last_end = self._table.state["last_end"][slots]
        models = self._table.log(slots).read(MODEL_CODE, last_end)
        stale = models.latest(Moments(np.arange(len(slots)), last_end)) != model_key
        stay, time = models.moments
        later = stale[stay] & (time > last_end[stay])
        self._add(_model_records(slots[stale], last_end[stale], model_key))
        self._add(_model_records(slots[stay[later]], time[later], model_key))

    def _keep_details(self, slots: Ints, details: Iterable[Details]) -> None:
        table, by_slot = self._table, defaultdict(list)
        for slot, entry in zip(slots.tolist(), details, strict=True):
            by_slot[slot].append(entry)
        for slot, entries in by_slot.items():
            distinct = {entry.key: entry for entry in (*table.details[slot], *entries)}
            if len(distinct) > len(table.details[slot]):
                table.details[slot] = tuple(distinct.values())
                self._partition(int(table.partition[slot])).unsaved_details.add(slot)

    def _add(self, records: Array) -> None:
        table, slots = self._table, records["stay"].astype(np.int64)
        table.touch(slots, np.where(_CHANGES_ONLY_THE_LAST_ROW[records["code"]], NEVER, records["time"]))
        self._pending.append(records)

    def _keep_unsaved(self, records: Array) -> None:
        partition = self._table.partition[records["stay"]]
        counts = np.bincount(partition)
        records, stops = (
            records.take(np.argsort(partition.astype(np.uint16), kind="stable")),
            np.cumsum(counts),
        )
        for number in np.flatnonzero(counts).tolist():
            self._partition(number).unsaved.append(records[stops[number] - counts[number] : stops[number]])

    def _recompute(
        self, slots: Ints, pending: list[Array], republish: Collection[int]
    ) -> Iterator[RowUpdate]:
        table = self._table
        if not len(slots):
            return
        # Stays that format 1 had shrunk to their last row come last, in chunks of their own.
        shrunk = table.state["floor"][slots] == NEVER
        slots, full = np.concatenate((slots[~shrunk], slots[shrunk])), int((~shrunk).sum())
        position = np.empty(len(table.ids), np.int32)
        position[slots] = np.arange(len(slots))
        records = concat_records(pending)
        records["stay"] = position[records["stay"]]
        records = in_log_order(records)
        starts = np.searchsorted(records["stay"], np.arange(len(slots) + 1))
        partitions = table.partition[slots]
        now = np.array([self._partition(number).now for number in range(partitions.max() + 1)])[partitions]
        again = np.isin(partitions, list(republish)) if republish else np.zeros(len(slots), bool)
        again, table.resend[slots] = again | table.resend[slots], False

        row_bytes = _BYTES_PER_STAY + _BYTES_PER_HOUR * self._recomputer.hours_due(slots, now)
        weights = table.size[slots] + 64 * np.diff(starts) + row_bytes
        for first, stop in pairwise(sorted({0, full, len(slots), *chunk_starts(weights, CHUNK_BYTES)})):
            chunk, added = slots[first:stop], records[starts[first] : starts[stop]]
            log = table.log(chunk)
            if len(added):
                added["stay"] -= first
                log = log.with_records(added)
                table.store(chunk, log)
            if first < full:
                yield self._recomputer.update(chunk, log, now[first:stop], again[first:stop])
            else:
                yield self._recomputer.update_outcomes(chunk, log, again[first:stop])


def _model_records(slots: Ints, time: Ints, model_key: int) -> Array:
    records = new_records(slots, MODEL_CODE, time, float(model_key))
    records["id"] = 1  # so that a later switch within the hour replaces it
    return records
