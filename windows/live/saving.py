"""A shard's state as a chain of segments.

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
from windows.live.segment import Segment, SnapshotError
from windows.live.state_table import STATE, StateTable, pick, put
from windows.log import Log, in_log_order
from windows.packing import RECORD
from windows.plan import Plan

LONGEST_CHAIN = 1024  # segments, however little each holds


class Saved(NamedTuple):
    data: bytes | None  # None if nothing changed
    needs: int  # how many of the newest segments recovery needs


@dataclass
class Shard:
    number: int
    now: int = ALWAYS  # of the last clock record
    eras: list[int] = field(default_factory=list)
    segments: int = 0  # how many have ever been saved
    credit: float = 0  # bytes of whole stays that the next segment may rewrite
    changed: bool = False
    unsaved: list[Array] = field(default_factory=list)  # records, with slots for stays
    placed: set[int] = field(default_factory=set)  # the slots with unsaved details
    forgotten: list[str] = field(default_factory=list)


def save(roster: StateTable, shard: Shard, plan: Plan, everything: bool) -> Saved:
    slots = roster.of_shard(shard.number)
    if everything:
        roster.saved_in[slots] = -1
    saved_in = roster.saved_in[slots]
    if not (everything or shard.changed or roster.unsaved[slots].any() or (saved_in < 0).any()):
        return Saved(None, shard.segments - int(saved_in.min(initial=max(shard.segments - 1, 0))))

    by_age = slots[saved_in >= 0][np.argsort(saved_in[saved_in >= 0], kind="stable")]
    cost = np.cumsum(roster.size[by_age] + 4 * STATE.itemsize)
    total = cost[-1] if len(cost) else 0
    shard.credit = min(shard.credit, total)
    rewritten = int(np.searchsorted(cost, shard.credit, side="right"))
    whole = np.concatenate((slots[saved_in < 0], by_age[:rewritten]))
    partial = by_age[rewritten:][roster.unsaved[by_age[rewritten:]]]
    stays = np.concatenate((whole, partial))
    roster.saved_in[whole] = shard.segments
    needs = shard.segments + 1 - int(roster.saved_in[slots].min(initial=shard.segments))

    records = np.concatenate([np.empty(0, RECORD), *shard.unsaved])
    place = np.full(len(roster.ids), -1)
    place[partial] = np.arange(len(partial))
    records["stay"] = place[records["stay"]]
    news = Log.empty(len(partial)).with_records(in_log_order(records[records["stay"] >= 0]))
    placed = [
        *range(len(whole)),
        *(len(whole) + int(place[slot]) for slot in shard.placed if place[slot] >= 0),
    ]
    header = {
        "number": shard.segments,
        "needs": needs,
        "stays": len(slots),
        "now": shard.now,
        "eras": shard.eras,
        "rules": str(plan.rules),
        "scores": sorted(plan.scores),
        "forgotten": shard.forgotten,
        "whole": len(whole),
        "ids": roster.ids_of(stays),
        "details": [[at, [entry.to_json() for entry in roster.details[stays[at]]]] for at in placed],
    }
    data = Segment(
        *(header, roster.state[stays], roster.unsaved_from[stays]),
        roster.log(whole).followed_by(news),
        *(Log.join(pick(column, whole)) for column in (roster.memories, roster.last_rows)),
    ).to_bytes()

    earned = len(news.data) + len(partial) * STATE.itemsize + total / LONGEST_CHAIN
    shard.credit += earned - (cost[rewritten - 1] if rewritten else 0)
    shard.segments, shard.changed = shard.segments + 1, False
    shard.unsaved, shard.placed, shard.forgotten = [], set(), []
    roster.unsaved[stays], roster.unsaved_from[stays] = False, NEVER
    return Saved(data, needs)


def restore(roster: StateTable, shard: Shard, plan: Plan, saved: Sequence[bytes]) -> list[Array]:
    """Fill the roster from the chain, and give the records that its logs are yet to take in."""
    segments = [Segment.from_bytes(data) for data in saved]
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
        forgotten = _slots(roster, shard, segment.header["forgotten"])
        roster.close(forgotten[forgotten >= 0])
        news.append(_take_in(roster, shard, segment))
    slots = roster.of_shard(shard.number)
    if len(slots) != last["stays"]:
        raise SnapshotError(f"the saved state is incomplete: it has {len(slots)} of {last['stays']} stays")
    shard.now, shard.eras, shard.segments = last["now"], last["eras"], last["number"] + 1
    if any(segment.header["scores"] != sorted(plan.scores) for segment in segments):
        # A score that was off has remembered nothing, so it goes over all that can still be computed.
        state = roster.state[slots]
        roster.touch(slots, np.maximum(state["confirmed"] - INFECTION_LATENESS, state["floor"]))
    # Events from before a stay's last whole copy are in that copy.
    return [
        records[(roster.saved_in[records["stay"]] < number) & (roster.shard[records["stay"]] == shard.number)]
        for number, records in zip(numbers, news, strict=True)
    ]


def _slots(roster: StateTable, shard: Shard, stay_ids: list[str]) -> Ints:
    slots = np.array([roster.slots.get(stay_id, -1) for stay_id in stay_ids], np.int64)
    if (roster.shard[slots[slots >= 0]] != shard.number).any():
        raise SnapshotError("a saved stay is also on another partition: the partition count must not change")
    return slots


def _take_in(roster: StateTable, shard: Shard, segment: Segment) -> Array:
    header, count = segment.header, segment.header["whole"]
    slots = _slots(roster, shard, header["ids"])
    new = np.flatnonzero(slots[:count] < 0)
    slots[new] = roster.open([header["ids"][at] for at in new.tolist()], shard.number)
    known, whole = slots >= 0, slots[:count]  # the others are whole in a later segment

    roster.state[slots[known]] = segment.states[known]
    roster.touch(slots[known], segment.changed_from[known])
    roster.store(whole, segment.logs.part(0, count))
    put(roster.memories, whole, segment.memories.split())
    put(roster.last_rows, whole, segment.last_rows.split())
    roster.saved_in[whole], roster.touched_from[whole] = header["number"], NEVER
    for at, entries in header["details"]:
        if known[at]:
            roster.details[slots[at]] = tuple(map(Details.from_json, entries))

    records = segment.logs.part(count, len(slots)).records()
    records["stay"] = slots[count:][records["stay"]]
    return records[records["stay"] >= 0]
