"""Saves and restores a partition's state as a chain of segments.

A segment holds the events accepted since the previous one. It spends as many bytes again on whole copies of
the stays that were copied longest ago. So no segment is large, and the chain that recovery needs stays about
twice the size of the state.

A segment's bytes are the magic word, the format version (2 bytes), a CRC-32 of the rest (4), and its parts.
Each part follows its length (8). The parts are the fields of `SnapshotSegment` in order, the header as JSON.
Format 1 has other states, and one more log: the last rows of the stays that had long ended.
"""

import json
import struct
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from windows.arrays import ALWAYS, NEVER, Array, Ints
from windows.events import Details
from windows.live import format_1
from windows.live.state_table import STATE, StateTable, oldest_row, pick, put
from windows.log import Log, concat_records, in_log_order
from windows.plan import Plan

FORMAT_VERSION = 2
_MAGIC = b"msofa-state"
_PREFIX = struct.Struct(f"<{len(_MAGIC)}sHI")
_LENGTH = struct.Struct("<Q")


class SnapshotError(ValueError):
    """Saved state that cannot be restored whole."""


@dataclass(frozen=True)
class SnapshotSegment:
    """The first `header["whole"]` stays are whole. Of the others, the log has only the new events."""

    header: dict[str, Any]
    states: Array
    changed_from: Ints
    logs: Log
    memories: Log  # of the whole stays
    version: int = FORMAT_VERSION

    def to_bytes(self) -> bytes:
        parts = [json.dumps(self.header, separators=(",", ":")).encode(), self.states.tobytes()]
        parts.append(self.changed_from.astype("<i8").tobytes())
        for log in (self.logs, self.memories):
            parts += [np.diff(log.offsets).astype("<u4").tobytes(), log.data.tobytes()]
        body = b"".join(piece for part in parts for piece in (_LENGTH.pack(len(part)), part))
        return _PREFIX.pack(_MAGIC, FORMAT_VERSION, zlib.crc32(body)) + body

    @classmethod
    def from_bytes(cls, data: bytes) -> "SnapshotSegment":
        if len(data) <= _PREFIX.size or not data.startswith(_MAGIC):
            raise SnapshotError("the saved state is not a snapshot of msofa")
        _, version, checksum = _PREFIX.unpack_from(data)
        if version > FORMAT_VERSION:
            raise SnapshotError(f"the saved state has format {version}: it needs a newer msofa")
        body = memoryview(data)[_PREFIX.size :]
        if version < 1 or zlib.crc32(body) != checksum:
            raise SnapshotError("the saved state is damaged or cut short")
        parts = []
        while body:
            stop = _LENGTH.size + _LENGTH.unpack_from(body)[0]
            parts.append(body[_LENGTH.size : stop])
            body = body[stop:]
        logs, memories, *last_rows = (
            Log(np.frombuffer(packed, np.uint8), np.cumsum([0, *np.frombuffer(sizes, "<u4").tolist()]))
            for sizes, packed in zip(parts[3::2], parts[4::2], strict=True)
        )
        states = format_1.states(parts[1]) if version == 1 else np.frombuffer(parts[1], STATE)
        if version == 1:  # a stay has carried state or a last row, never both
            memories = Log.join(list(map(bytes.__add__, memories.split(), last_rows[0].split())))
        header, changed_from = json.loads(bytes(parts[0])), np.frombuffer(parts[2], "<i8")
        return cls(header, states, changed_from, logs, memories, version)


LONGEST_CHAIN = 1024  # segments, however little each holds


class Saved(NamedTuple):
    """The result of saving a partition."""

    data: bytes | None  # None if nothing changed
    needs: int  # how many of the newest segments recovery needs


@dataclass
class PartitionInfo:
    """A partition's clock and models, and its changes that no segment holds yet."""

    number: int
    now: int = ALWAYS  # of the last clock record
    model_keys: list[int] = field(default_factory=list)
    segments: int = 0  # how many have ever been saved
    rewrite_bytes: float = 0  # bytes of whole stays that the next segment may rewrite
    changed: bool = False
    unsaved: list[Array] = field(default_factory=list)  # records, with slots for stays
    unsaved_details: set[int] = field(default_factory=set)  # slots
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
    partition.rewrite_bytes = min(partition.rewrite_bytes, total)
    rewritten = int(np.searchsorted(cost, partition.rewrite_bytes, side="right"))
    whole = np.concatenate((slots[saved_in < 0], by_age[:rewritten]))
    partial = by_age[rewritten:][table.unsaved[by_age[rewritten:]]]
    stays = np.concatenate((whole, partial))
    table.saved_in[whole] = partition.segments
    needs = partition.segments + 1 - int(table.saved_in[slots].min(initial=partition.segments))

    records = concat_records(partition.unsaved)
    position = np.full(len(table.ids), -1)
    position[partial] = np.arange(len(partial))
    records["stay"] = position[records["stay"]]
    added = Log.from_records(len(partial), in_log_order(records.compress(records["stay"] >= 0)))
    with_details = [
        *range(len(whole)),
        *(len(whole) + int(position[slot]) for slot in partition.unsaved_details if position[slot] >= 0),
    ]
    header = {
        "number": partition.segments,
        "needs": needs,
        "stays": len(slots),
        "now": partition.now,
        "eras": partition.model_keys,  # the key's name is part of the format
        "rules": str(plan.rules),
        "scores": sorted(plan.scores),
        "forgotten": partition.forgotten,
        "whole": len(whole),
        "ids": table.ids_of(stays),
        "details": [[at, [entry.to_json() for entry in table.details[stays[at]]]] for at in with_details],
    }
    logs = table.log(whole).followed_by(added)
    memories = Log.join(pick(table.memories, whole))
    segment = SnapshotSegment(header, table.state[stays], table.unsaved_from[stays], logs, memories)

    earned = len(added.data) + len(partial) * STATE.itemsize + total / LONGEST_CHAIN
    partition.rewrite_bytes += earned - (cost[rewritten - 1] if rewritten else 0)
    partition.segments, partition.changed = partition.segments + 1, False
    partition.unsaved, partition.unsaved_details, partition.forgotten = [], set(), []
    table.unsaved[stays], table.unsaved_from[stays] = False, NEVER
    return Saved(segment.to_bytes(), needs)


def restore(table: StateTable, partition: PartitionInfo, plan: Plan, saved: Sequence[bytes]) -> list[Array]:
    """Fill the table from a chain of segments. Return the records that must still be added to its logs."""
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

    added = []
    for segment in segments:
        forgotten = _slots(table, partition, segment.header["forgotten"])
        table.close(forgotten[forgotten >= 0])
        added.append(_apply_segment(table, partition, segment))
    slots = table.of_partition(partition.number)
    if len(slots) != last["stays"]:
        raise SnapshotError(f"the saved state is incomplete: it has {len(slots)} of {last['stays']} stays")
    partition.now, partition.model_keys, partition.segments = last["now"], last["eras"], last["number"] + 1
    if any(segment.header["scores"] != sorted(plan.scores) for segment in segments):
        # A score that was off has remembered nothing, so it goes over all that can still be computed.
        table.touch(slots, oldest_row(table.state[slots]))
    # Events from before a stay's last whole copy are in that copy.
    added = [
        records[
            (table.saved_in[records["stay"]] < number)
            & (table.partition[records["stay"]] == partition.number)
        ]
        for number, records in zip(numbers, added, strict=True)
    ]
    if segments[-1].version < FORMAT_VERSION:  # so that no chain mixes formats
        table.saved_in[slots] = -1
    return added


def _slots(table: StateTable, partition: PartitionInfo, stay_ids: list[str]) -> Ints:
    slots = np.array([table.slots.get(stay_id, -1) for stay_id in stay_ids], np.int64)
    if (table.partition[slots[slots >= 0]] != partition.number).any():
        raise SnapshotError("a saved stay is also on another partition: the partition count must not change")
    return slots


def _apply_segment(table: StateTable, partition: PartitionInfo, segment: SnapshotSegment) -> Array:
    header, count = segment.header, segment.header["whole"]
    slots = _slots(table, partition, header["ids"])
    new = np.flatnonzero(slots[:count] < 0)
    slots[new] = table.open([header["ids"][at] for at in new.tolist()], partition.number)
    known, whole = slots >= 0, slots[:count]  # the others are whole in a later segment

    table.state[slots[known]] = segment.states[known]
    table.touch(slots[known], segment.changed_from[known])
    table.store(whole, segment.logs.part(0, count))
    put(table.memories, whole, segment.memories.split())
    table.saved_in[whole], table.touched_from[whole] = header["number"], NEVER
    for at, entries in header["details"]:
        if known[at]:
            table.details[slots[at]] = tuple(map(Details.from_json, entries))

    records = segment.logs.part(count, len(slots)).records()
    records["stay"] = slots[count:][records["stay"]]
    return records[records["stay"] >= 0]
