"""The bytes of a stay's log, at about four to an event. Snapshots store them, so they are a format.

A log is one run for each code, by rising code. A run is its code (1 byte), the length of its records
(4), the time of its newest record (8), and the records, newest first. So adding an event rewrites only
the head of one run, and reading a window stops at the window's start. A record is a header byte, then:

    bits 0-3  the value: 0-7 itself; 8-11 a varint with 0-3 decimals; 12 eight bytes; 13 none
    bits 4-5  the gap to the next older record: none, or a varint of minutes, seconds or milliseconds
    bit 6     an id of eight bytes
    bit 7     a byte of flags, then varints for `until` (from the record's time) and the version if flagged
"""

from typing import Any

import numpy as np

from windows.arrays import ALWAYS, MINUTE, NEVER, SECOND, Array, Floats, Ints, Mask
from windows.compiled import inlined, kernel
from windows.events import OWN_UNIT, RETRACTED

RECORD = np.dtype("i8, f8, i8, i8, i8, i4, u1, u1", align=True)
RECORD.names = ("time", "value", "until", "id", "version", "stay", "code", "flags")
RUN = np.dtype([("stay", "i8"), ("code", "i8"), ("start", "i8"), ("stop", "i8"), ("newest", "i8")])
NO_VALUE = -np.inf  # unlike NaN, it sorts and equals itself

_RUN_HEADER = 13
_MOST_BYTES_PER_RECORD = 72  # with a run header of its own, and a neighbour's gap growing
_DECIMAL, _FLOAT, _NONE = 8, 12, 13
_HAS_ID, _HAS_FLAGS = 64, 128
_HAS_UNTIL, _HAS_VERSION = 4, 8


@inlined
def _put_fixed(data: Array, at: int, number: int, size: int) -> int:
    for byte in range(size):
        data[at + byte] = number >> 8 * byte & 255
    return at + size


@inlined
def _get_fixed(data: Array, at: int, size: int) -> int:
    number = 0
    for byte in range(size):
        number |= np.int64(data[at + byte]) << 8 * byte  # type: ignore[assignment]
    return number


@inlined
def _put_varint(data: Array, at: int, number: int) -> int:
    while number >> 7:
        data[at] = number & 127 | 128
        number = number >> 7 & (1 << 57) - 1  # a logical shift, so that a negative number ends
        at += 1
    data[at] = number
    return at + 1


@inlined
def _get_varint(data: Array, at: int) -> tuple[Any, int]:
    number, shift = np.int64(data[at] & 127), 7
    while data[at] & 128:
        at += 1
        number |= np.int64(data[at] & 127) << shift
        shift += 7
    return number, at + 1


@inlined
def _put_record(data: Array, start: int, record: Any, gap: int) -> int:
    at, value, header = start + 1, record.value, _FLOAT
    if value == NO_VALUE:
        header = _NONE
    elif 0 <= value < _DECIMAL and value == int(value):
        header = int(value)
    elif 0 <= value < 1e12:
        scale = 1.0
        for decimals in range(4):
            digits = int(value * scale + 0.5)
            if digits / scale == value:
                header, at = _DECIMAL + decimals, _put_varint(data, at, digits)
                break
            scale *= 10
    if header == _FLOAT:
        at = _put_fixed(data, at, np.float64(value).view(np.int64), 8)  # type: ignore[arg-type]
    if gap:
        form = 1 if gap % MINUTE == 0 else 2 if gap % SECOND == 0 else 3
        header |= form << 4
        at = _put_varint(data, at, gap // MINUTE if form == 1 else gap // SECOND if form == 2 else gap)
    if record.id:
        header, at = header | _HAS_ID, _put_fixed(data, at, record.id, 8)
    flags = record.flags | _HAS_UNTIL * (record.until != NEVER) | _HAS_VERSION * (record.version != 0)
    if flags:
        header, data[at], at = header | _HAS_FLAGS, flags, at + 1
        if flags & _HAS_UNTIL:
            at = _put_varint(data, at, record.until - record.time)
        if flags & _HAS_VERSION:
            at = _put_varint(data, at, record.version)
    data[start] = header
    return at


@inlined
def _get_record(data: Array, at: int, time: int) -> tuple[int, int, float, int, int, int, int]:
    """The next record's place and time, then this one's value, flags, until, id and version."""
    header = data[at]
    form, at = header & 15, at + 1
    value, older, flags, until, event_id, version = float(form), time, 0, NEVER, 0, 0
    if form == _FLOAT:
        value, at = np.int64(_get_fixed(data, at, 8)).view(np.float64), at + 8
    elif form == _NONE:
        value = NO_VALUE
    elif form >= _DECIMAL:
        digits, at = _get_varint(data, at)
        value = digits / (1.0, 10.0, 100.0, 1000.0)[form - _DECIMAL]
    if header & 48:
        gap, at = _get_varint(data, at)
        older -= gap * (0, MINUTE, SECOND, 1)[header >> 4 & 3]
    if header & _HAS_ID:
        event_id, at = _get_fixed(data, at, 8), at + 8
    if header & _HAS_FLAGS:
        flags, at = data[at] & 255, at + 1
        if flags & _HAS_UNTIL:
            until, at = _get_varint(data, at)
            until += time
        if flags & _HAS_VERSION:
            version, at = _get_varint(data, at)
    return at, older, value, flags & (OWN_UNIT | RETRACTED), until, event_id, version


@inlined
def _load(data: Array, at: int, time: int, record: Any) -> tuple[int, int]:
    record.time = time
    at, time, record.value, record.flags, record.until, record.id, record.version = _get_record(
        data, at, time
    )
    return at, time


@inlined
def _copy(source: Array, start: int, stop: int, target: Array, at: int) -> int:
    # Slices with a plain loop are what the compiler turns into a block copy.
    read, written = source[start:stop], target[at:]
    for index in range(len(read)):
        written[index] = read[index]
    return at + len(read)


@kernel
def find_runs(data: Array, offsets: Ints) -> Array:
    """Where each run of each stay's log lies."""
    runs, count = np.empty(min(len(data) // _RUN_HEADER, 256 * len(offsets)), RUN), 0
    for stay in range(len(offsets) - 1):
        at = offsets[stay]
        while at < offsets[stay + 1]:
            run: Any = runs[count]
            run.stay, run.code, run.newest = stay, data[at], _get_fixed(data, at + 5, 8)
            run.start = at + _RUN_HEADER
            run.stop = at = run.start + _get_fixed(data, at + 1, 4)
            count += 1
    return runs[:count]


@inlined
def _sort_ties(records: Array, order: Ints, start: int, stop: int, by_id: bool) -> None:
    """Shell-sort `order[start:stop]`, highest first: by id, version and arrival, or by content."""
    step = stop - start
    while step > 1:
        step = max(step * 5 // 11, 1)
        for index in range(start + step, stop):
            moved = order[index]
            while index - step >= start:
                ahead = order[index - step]
                a, b = records[ahead], records[moved]
                if by_id:
                    if (a.id, a.version, ahead) >= (b.id, b.version, moved):
                        break
                elif (a.value, a.flags, a.until, a.id != 0) >= (b.value, b.flags, b.until, b.id != 0):
                    break
                order[index] = ahead
                index -= step
            order[index] = moved


@inlined
def _settle_ties(records: Array, order: Ints, start: int, stop: int) -> int:
    """Of records of one time, keep each id's winner and one of each repeat; return where they end."""
    for by_id in (True, False):
        _sort_ties(records, order, start, stop, by_id)
        kept = start + 1
        for index in range(start + 1, stop):
            a, b = records[order[kept - 1]], records[order[index]]
            same = (a.value, a.flags, a.until) == (b.value, b.flags, b.until)
            if a.id != b.id or not (b.id != 0 if by_id else b.id == 0 and same):
                order[kept] = order[index]
                kept += 1
        stop = kept
    return stop


@inlined
def _clears(record: Any) -> bool:
    """Whether it retracts a monitor's readings without id at its time, and all before them in that minute."""
    return bool(record.id == 0 and record.flags & RETRACTED)


@inlined
def _without_cleared(records: Array, order: Ints, start: int, stop: int) -> int:
    kept = start
    for index in range(start, stop):
        if records[order[index]].id != 0 or _clears(records[order[index]]):
            order[kept] = order[index]
            kept += 1
    return kept


@inlined
def _merge(records: Array, stored: int, count: int, monitor: bool, whole_run: bool, order: Ints) -> int:
    """Order `records[:stored]` (newest first) and the new ones after them (oldest first) for packing."""
    old, new, kept = 0, count - 1, 0
    superseded_after = NEVER  # a reading without id is final, so its minute's earlier ones can go
    cleared_after = NEVER
    while old < stored or new >= stored:
        time = max(
            records[old].time if old < stored else ALWAYS, records[new].time if new >= stored else ALWAYS
        )
        stop, final = kept, False
        while old < stored and records[old].time == time:
            order[stop], stop, old = old, stop + 1, old + 1
        while new >= stored and records[new].time == time:
            order[stop], stop, new = new, stop + 1, new - 1
        oldest = whole_run and old == stored and new < stored  # it may mark the stay's start
        clears = False
        for index in range(kept, stop):
            clears |= _clears(records[order[index]])
        if time > cleared_after or (time > superseded_after and not oldest and not clears):
            continue
        if clears:
            stop, cleared_after = _without_cleared(records, order, kept, stop), (time - 1) // MINUTE * MINUTE
        if stop - kept > 1:
            stop = _settle_ties(records, order, kept, stop)
        for index in range(kept, stop):
            final |= records[order[index]].id == 0
        if monitor and final:
            superseded_after = (time - 1) // MINUTE * MINUTE
        kept = stop
    return kept


@kernel
def write(data: Array, runs: Array, new: Array, drop_after: Ints, monitor: Mask) -> tuple[Array, Ints]:
    """The logs without what is after `drop_after`, and with `new` (by stay, code, time and arrival)."""
    out = np.empty(len(data) + _MOST_BYTES_PER_RECORD * len(new), np.uint8)
    offsets = np.zeros(len(drop_after) + 1, np.int64)
    most = len(new)
    for run in runs:
        most = max(most, len(new) + run.stop - run.start)
    records, order = np.empty(most, RECORD), np.empty(most, np.int64)
    size = next_run = first = 0
    while next_run < len(runs) or first < len(new):
        stored_key = runs[next_run].stay * 256 + runs[next_run].code if next_run < len(runs) else NEVER
        key = min(stored_key, new[first].stay * 256 + new[first].code if first < len(new) else NEVER)
        stay, code, last = key >> 8, key & 255, first
        while last < len(new) and new[last].stay * 256 + new[last].code == key:
            last += 1
        at, stop, time = 0, 0, 0
        if key == stored_key:
            at, stop, time = runs[next_run].start, runs[next_run].stop, runs[next_run].newest
            next_run += 1

        unchanged = drop_after[stay]
        if last > first:
            before = new[first].time - 1
            unchanged = min(unchanged, before // MINUTE * MINUTE if monitor[code] else before)
        stored = 0
        while at < stop and time > unchanged:
            wanted = time <= drop_after[stay]
            at, time = _load(data, at, time, records[stored])
            stored += wanted
        for index in range(first, last):
            records[stored + index - first] = new[index]
        count = _merge(records, stored, stored + last - first, monitor[code], at == stop, order)
        first = last

        if count or at < stop:
            end = size + _RUN_HEADER
            for index in range(count):
                record = records[order[index]]
                older = time if at < stop else record.time
                if index + 1 < count:
                    older = records[order[index + 1]].time
                end = _put_record(out, end, record, record.time - older)
            end = _copy(data, at, stop, out, end)
            out[size] = code
            _put_fixed(out, size + 1, end - size - _RUN_HEADER, 4)
            _put_fixed(out, size + 5, records[order[0]].time if count else time, 8)
            size = end
        offsets[stay + 1] = size
    for stay in range(1, len(offsets)):
        offsets[stay] = max(offsets[stay], offsets[stay - 1])
    return out[:size], offsets


@kernel
def unpack(data: Array, runs: Array) -> Array:
    """Every record, retractions too, by stay, code and time."""
    count = 0
    for run in runs:
        at = run.start
        while at < run.stop:
            at, count = _get_record(data, at, run.newest)[0], count + 1
    records = np.empty(count, RECORD)
    for index in range(len(runs) - 1, -1, -1):
        run = runs[index]
        at, time = run.start, run.newest
        while at < run.stop:
            count -= 1
            record: Any = records[count]
            record.stay, record.code = run.stay, run.code
            at, time = _load(data, at, time, record)
    return records


@kernel
def read(
    data: Array, runs: Array, since: Ints, floor: Ints, monitor: bool, room: int
) -> tuple[Ints, Ints, Floats, Mask, Ints]:
    """The records that count in one code's runs: from `since` on, and those of the last time before it.

    Earlier records count too if they may resume, as their `until` is after `since`.
    They come as offsets, time, value, own unit and until, with no offsets if `room` was too little.
    """
    times, values = np.empty(room, np.int64), np.empty(room)
    own_unit, untils = np.empty(room, np.bool_), np.empty(room, np.int64)
    offsets, first = np.full(len(since) + 1, room, np.int64), room
    for index in range(len(runs) - 1, -1, -1):
        run = runs[index]
        at, time, stop, start, lowest = run.start, run.newest, run.stop, since[run.stay], floor[run.stay]
        last_time, last_value, last_flags, last_until = NEVER, 0.0, 0, NEVER
        may_resume = True
        while at < stop and time >= lowest and (may_resume or time == last_time):
            at, older, value, flags, until, event_id, _ = _get_record(data, at, time)
            if time == last_time:
                hidden = event_id == 0 and value == last_value and flags == last_flags and until == last_until
            elif last_time < start:
                hidden = until <= start
            else:
                hidden = monitor and (time - 1) // MINUTE == (last_time - 1) // MINUTE
            if not hidden and not flags & RETRACTED:
                if first == 0:
                    return offsets[:0], times, values, own_unit, untils
                first -= 1
                times[first], values[first], own_unit[first], untils[first] = time, value, flags, until
                last_time, last_value, last_flags, last_until = time, value, flags, until
                may_resume = may_resume and (time >= start or until != NEVER)
            time = older
        offsets[run.stay] = first
    for stay in range(len(since) - 1, -1, -1):
        offsets[stay] = min(offsets[stay], offsets[stay + 1])
    return offsets - first, times[first:], values[first:], own_unit[first:], untils[first:]


@kernel
def raise_to_latest(latest: Ints, data: Array, runs: Array, offsets: Ints, times: Ints) -> None:
    """For each of a stay's rising `times`, raise `latest` to the runs' last unretracted record up to it."""
    for run in runs:
        at, time, first, index = run.start, run.newest, offsets[run.stay], offsets[run.stay + 1] - 1
        while at < run.stop and index >= first:
            at, older, _, flags, _, _, _ = _get_record(data, at, time)
            while not flags & RETRACTED and index >= first and time <= times[index]:
                latest[index] = max(latest[index], time)
                index -= 1
            time = older
