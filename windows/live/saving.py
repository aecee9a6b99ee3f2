"""A partition's state as a chain of segments.

Most of a segment is the events accepted since the one before. It also rewrites a few whole stays, those
longest unwritten, for as many bytes again. So the chain that recovery needs stays about twice the size of
the state, and no checkpoint is large.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from windows.arrays import ALWAYS, NEVER, Array, Ints
from windows.events import Details
from windows.limits import INFECTION_LATENESS
from windows.live.segment import SnapshotError, SnapshotSegment
from windows.live.state_table import STATE, StateTable, pick, put
from windows.log import Log, in_log_order
from windows.packing import RECORD
from windows.plan import Plan

LONGEST_CHAIN = 1024  # segments, however little each holds


class Saved(NamedTuple):
    data: bytes | None  # None if nothing changed
    needs: int  # how many of the newest segments recovery needs


@dataclass
class PartitionInfo:
    number: int
    now: int = ALWAYS  # of the last clock record
    model_keys: list[int] = field(default_factory=list)
    segments: int = 0  # how many have ever been saved
    credit: float = 0  # bytes of whole stays that the next segment may rewrite
    changed: bool = False
    unsaved: list[Array] = field(default_factory=list)  # records, with slots for stays
    placed: set[int] = field(default_factory=set)  # the slots with unsaved details
    forgotten: list[str] = field(default_factory=list)


def save(table: StateTable, partition: PartitionInfo, plan: Plan, everything: bool) -> Saved:
    slots = table.of_partition(partition.number)
    if everything:
        table.saved_in[slots] = -1
    saved_in = table.saved_in[slots]
    if not (everything or partition.changed or table.unsaved[slots].any() or (saved_in < 0).any()):
        return Saved(None, partition.segments - int(saved_in.min(initial=max(partition.segments - 1, 0))))

    by_age = slots[saved_in >= 0][np.argsort(saved_in[saved_in >= 0], kind="stable")]
    cost = np.cumsum(table.size[by_age] + 4 * STATE.itemsize)
    total = cost[-1] if len(cost) else 0
    partition.credit = min(partition.credit, total)
    rewritten = int(np.searchsorted(cost, partition.credit, side="right"))
    whole = np.concatenate((slots[saved_in < 0], by_age[:rewritten]))
    partial = by_age[rewritten:][table.unsaved[by_age[rewritten:]]]
    stays = np.concatenate((whole, partial))
    table.saved_in[whole] = partition.segments
    needs = partition.segments + 1 - int(table.saved_in[slots].min(initial=partition.segments))

    records = np.concatenate([np.empty(0, RECORD), *partition.unsaved])
    place = np.full(len(table.ids), -1)
    place[partial] = np.arange(len(partial))
    records["stay"] = place[records["stay"]]
    news = Log.empty(len(partial)).with_records(in_log_order(records[records["stay"] >= 0]))
    placed = [
        *range(len(whole)),
        *(len(whole) + int(place[slot]) for slot in partition.placed if place[slot] >= 0),
    ]
    header = {
        "number": partition.segments,
        "needs": needs,
        "stays": len(slots),
        "now": partition.now,
        "eras": partition.model_keys,
        "rules": str(plan.rules),
        "scores": sorted(plan.scores),
        "forgotten": partition.forgotten,
        "whole": len(whole),
        "ids": table.ids_of(stays),
        "details": [[at, [entry.to_json() for entry in table.details[stays[at]]]] for at in placed],
    }
    data = SnapshotSegment(
        *(header, table.state[stays], table.unsaved_from[stays]),
        table.log(whole).followed_by(news),
        *(Log.join(pick(column, whole)) for column in (table.memories, table.last_rows)),
    ).to_bytes()

    earned = len(news.data) + len(partial) * STATE.itemsize + total / LONGEST_CHAIN
    partition.credit += earned - (cost[rewritten - 1] if rewritten else 0)
    partition.segments, partition.changed = partition.segments + 1, False
    partition.unsaved, partition.placed, partition.forgotten = [], set(), []
    table.unsaved[stays], table.unsaved_from[stays] = False, NEVER
    return Saved(data, needs)


def restore(table: StateTable, partition: PartitionInfo, plan: Plan, saved: Sequence[bytes]) -> list[Array]:
    """Fill the table from the chain, and give the records that its logs are yet to take in."""
    segments = [SnapshotSegment.from_bytes(data) for data in saved]
    if not segments:
        return []
    last = segments[-1].header
    segments = segments[-last["needs"] :]
    numbers = [segment.header["number"] for segment in segments]
    if numbers != list(range(last["number"] + 1 - last["needs"], last["number"] + 1)):
        raise SnapshotError(f"the saved state is incomplete: it needs {last['needs']} segments in a row")
    if last["rules"] != str(plan.rules):
        raise SnapshotError(f"the saved stays were scored under the rules {last['rules']}, not {plan.rules}")

    news = []
    for segment in segments:
        forgotten = _slots(table, partition, segment.header["forgotten"])
        table.close(forgotten[forgotten >= 0])
        news.append(_take_in(table, partition, segment))
    slots = table.of_partition(partition.number)
    if len(slots) != last["stays"]:
        raise SnapshotError(f"the saved state is incomplete: it has {len(slots)} of {last['stays']} stays")
    partition.now, partition.model_keys, partition.segments = last["now"], last["eras"], last["number"] + 1
    if any(segment.header["scores"] != sorted(plan.scores) for segment in segments):
        # A score that was off has remembered nothing, so it goes over all that can still be computed.
        state = table.state[slots]
        table.touch(slots, np.maximum(state["confirmed"] - INFECTION_LATENESS, state["floor"]))
    # Events from before a stay's last whole copy are in that copy.
    return [
        records[
            (table.saved_in[records["stay"]] < number)
            & (table.partition[records["stay"]] == partition.number)
        ]
        for number, records in zip(numbers, news, strict=True)
    ]


def _slots(table: StateTable, partition: PartitionInfo, stay_ids: list[str]) -> Ints:
    slots = np.array([table.slots.get(stay_id, -1) for stay_id in stay_ids], np.int64)
    if (table.partition[slots[slots >= 0]] != partition.number).any():
        raise SnapshotError("a saved stay is also on another partition: the partition count must not change")
    return slots


def _take_in(table: StateTable, partition: PartitionInfo, segment: SnapshotSegment) -> Array:
    header, count = segment.header, segment.header["whole"]
    slots = _slots(table, partition, header["ids"])
    new = np.flatnonzero(slots[:count] < 0)
    slots[new] = table.open([header["ids"][at] for at in new.tolist()], partition.number)
    known, whole = slots >= 0, slots[:count]  # the others are whole in a later segment

    table.state[slots[known]] = segment.states[known]
    table.touch(slots[known], segment.changed_from[known])
    table.store(whole, segment.logs.part(0, count))
    put(table.memories, whole, segment.memories.split())
    put(table.last_rows, whole, segment.last_rows.split())
    table.saved_in[whole], table.touched_from[whole] = header["number"], NEVER
    for at, entries in header["details"]:
        if known[at]:
            table.details[slots[at]] = tuple(map(Details.from_json, entries))

    records = segment.logs.part(count, len(slots)).records()
    records["stay"] = slots[count:][records["stay"]]
    return records[records["stay"] >= 0]
