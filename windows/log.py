"""The events of many stays, after repeats, corrections and retractions are applied."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from windows import packing
from windows.arrays import ALWAYS, NEVER, Array, Ints, Mask
from windows.catalogue import CATALOGUE
from windows.events import Events
from windows.packing import NO_VALUE, RECORD
from windows.series import Charted, Moments


def code_mask(names: Sequence[str]) -> Mask:
    """A table, by code number, that is true for these codes."""
    mask = np.zeros(256, bool)
    mask[[CATALOGUE[name].number for name in names]] = True
    return mask


MONITOR_CODES = code_mask([name for name, variable in CATALOGUE.items() if variable.monitor])
_NO_CODES = code_mask([])


def new_records(stay: Array, code: int | Array, time: Ints, value: float | Array) -> Array:
    records = np.zeros(len(stay), RECORD)
    records["stay"], records["code"], records["time"], records["value"] = stay, code, time, value
    records["until"] = NEVER
    return records


def to_records(events: Events, stay: Array) -> Array:
    """Events as records of the stays numbered `stay`."""
    records = new_records(stay, events.code, events.time, np.fmax(events.value, NO_VALUE))
    records["flags"] = events.flags
    if events.until is not None:
        records["until"] = events.until
    if events.id is not None:
        records["id"] = events.id.view(np.int64)
        if events.version is not None:
            records["version"] = np.where(events.id != 0, events.version, 0)
    return records


def concat_records(parts: Iterable[Array]) -> Array:
    """As plain bytes, because numpy joins records field by field, which takes ten times as long."""
    plain = np.dtype((np.void, RECORD.itemsize))
    return np.concatenate([np.empty(0, plain), *(part.view(plain) for part in parts)]).view(RECORD)


def in_log_order(records: Array) -> Array:
    """By stay, code and time, and in order of arrival where those are equal."""
    stay = records["stay"]
    # numpy sorts 16-bit keys by radix, which is several times faster.
    keys = (records["time"], records["code"], stay.astype(np.uint16), (stay >> 16).astype(np.uint16))
    return records.take(np.lexsort(keys))


@dataclass(frozen=True)
class Log:
    """Stay `s` is the bytes from `offsets[s]` to `offsets[s + 1]`, laid out as `windows.packing` says."""

    data: Array
    offsets: Ints

    @classmethod
    def empty(cls, stays: int) -> "Log":
        return cls(np.empty(0, np.uint8), np.zeros(stays + 1, np.int64))

    @classmethod
    def from_records(cls, stays: int, records: Array) -> "Log":
        return cls.empty(stays).with_records(records)

    @classmethod
    def of(cls, events: Events) -> "Log":
        return cls.from_records(len(events.stay_ids), in_log_order(to_records(events, events.stay)))

    @classmethod
    def join(cls, logs: Sequence[bytes]) -> "Log":
        offsets = np.zeros(len(logs) + 1, np.int64)
        np.cumsum(np.fromiter(map(len, logs), np.int64, len(logs)), out=offsets[1:])
        return cls(np.frombuffer(bytearray().join(logs), np.uint8), offsets)

    def split(self) -> list[bytes]:
        data = self.data.tobytes()
        return [data[start:stop] for start, stop in pairwise(self.offsets.tolist())]

    def part(self, first: int, stop: int) -> "Log":
        offsets = self.offsets[first : stop + 1]
        return Log(self.data[offsets[0] : offsets[-1]].copy(), offsets - offsets[0])

    def followed_by(self, other: "Log") -> "Log":
        offsets = np.concatenate((self.offsets, other.offsets[1:] + len(self.data)))
        return Log(np.concatenate((self.data, other.data)), offsets)

    @property
    def stays(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def _runs(self) -> Array:
        return packing.find_runs(self.data, self.offsets)

    @cached_property
    def _runs_by_code(self) -> dict[int, Array]:
        codes = self._runs["code"].astype(np.uint8)
        runs, counts = self._runs.take(np.argsort(codes, kind="stable")), np.bincount(codes)
        present = np.flatnonzero(counts)
        bounds = pairwise([0, *np.cumsum(counts[present]).tolist()])
        return {code: runs[start:stop] for code, (start, stop) in zip(present.tolist(), bounds, strict=True)}

    @cached_property
    def _nothing(self) -> Charted:
        none = np.empty(0, np.int64)
        return Charted(np.zeros(self.stays + 1, np.int64), none, np.empty(0), np.empty(0, bool), none)

    def has(self, code: int) -> bool:
        return code in self._runs_by_code

    def with_records(self, records: Array) -> "Log":
        """The log with these records added. They must be `in_log_order`."""
        keep_all = np.full(self.stays, NEVER)
        return Log(*packing.write(self.data, self._runs, records, keep_all, MONITOR_CODES))

    def replaced_after(self, time: Ints, records: Array) -> "Log":
        """The log with `records` in place of all after each stay's `time`. Only carried state needs this."""
        return Log(*packing.write(self.data, self._runs, records, time, _NO_CODES))

    def records(self) -> Array:
        """Every record, retractions too, in log order."""
        return packing.unpack(self.data, self._runs)

    def read(
        self, code: int, since: Ints | None = None, floor: Ints | None = None, thin: bool = False
    ) -> Charted:
        """A code's events from `since` on, and those of the last time before it. Retracted ones are left out.

        Events before `floor` are ignored. `thin` keeps only the last time of each clock minute.
        """
        if not self.has(code):
            return self._nothing
        runs = self._runs_by_code[code]
        since = np.full(self.stays, ALWAYS) if since is None else since
        floor = np.full(self.stays, ALWAYS) if floor is None else floor
        most = int((runs["stop"] - runs["start"]).sum())  # a record takes at least a byte
        room = min(most, max(512 * len(runs), 1 << 17))
        while True:
            offsets, *columns = packing.read(self.data, runs, since, floor, thin, room)
            if len(offsets):
                return Charted(offsets, *columns)  # type: ignore[arg-type]
            room = min(most, room * 8)

    def latest_time(self, codes: Mask, moments: Moments) -> Ints:
        """For each of the sorted moments, the time of the last event of these codes, or ALWAYS."""
        offsets = np.searchsorted(moments.stay, np.arange(self.stays + 1))
        latest = np.full(len(moments.time), ALWAYS)
        for code, runs in self._runs_by_code.items():
            if codes[code]:
                packing.raise_to_latest(latest, self.data, runs, offsets, moments.time)
        return latest

    def latest_time_of(self, code: int, time: Ints) -> Ints:
        """For each stay, the time of the code's last event at or before its `time`, or ALWAYS."""
        latest = np.full(self.stays, ALWAYS)
        if self.has(code):
            runs = self._runs_by_code[code]
            packing.raise_to_latest(latest, self.data, runs, np.arange(self.stays + 1), time)
        return latest
