"""An export's ICU stays, from its rows of admissions, discharges and facts."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, time
from fnmatch import fnmatchcase
from itertools import pairwise, zip_longest
from typing import Any

import numpy as np

from scorer.errors import UnusableInput
from scorer.interop.unknowns import locations_seen
from scorer.io.options import time_zone
from scorer.io.times import EARLIEST, LATEST
from scorer.sources.database.raw import map_names
from scorer.sources.database.stays import expand_ranges
from scorer.sources.tables.files import Export
from scorer.sources.tables.rows import MappedRows, MappedTable, scan
from scorer.vocabulary.table_map import IDS, MEASURES, STAY_KEYS, STAY_TEXTS, STAY_TIMES
from windows.arrays import DAY, NEVER, Array, Ints
from windows.intake import MAX_ID_LENGTH, Labels

ZERO_MS = 946_684_800_000  # an export with offsets and no dates begins on 2000-01-01 at 00:00

Record = dict[str, Any]  # a row's filled cells, by the map's keys


class Offset(int):
    """Milliseconds since an admission."""


@dataclass
class MappedStay:
    admit: int
    end: int | None  # None if the export gives no discharge
    facts: Record = field(default_factory=dict)  # with the ids
    zero: int | None = None  # what its offsets count from, if not from its admission
    name: str = ""
    is_open: bool = False  # the patient had not left when the export was made
    returns: bool = False  # the patient has a later stay
    away_since: int = -NEVER  # the end of the stay before it

    def clock(self, ms: int) -> int:
        return (self.admit if self.zero is None else self.zero) + ms if isinstance(ms, Offset) else ms


class StayFinder:
    """The stays that have an id, for one kind of id."""

    def __init__(self, ids: Sequence[str]) -> None:
        labels = Labels.of(ids)
        self._order = np.argsort(labels.indices, kind="stable")
        self._starts = np.searchsorted(labels.indices[self._order], np.arange(len(labels.names) + 2))
        self._exact = {name: at for at, name in enumerate(labels.names) if name}
        self._bare = {name.lstrip("0"): at for name, at in self._exact.items()}
        self._none, self._has_zeros = len(labels.names), _has_zeros(labels.names)

    def pairs(self, ids: Labels) -> tuple[Ints, Ints]:
        """Pairs of a row and a stay. Leading zeros do not count if a spreadsheet took them from one side."""
        known, names = self._exact, ids.names
        if _has_zeros(names) != self._has_zeros and len(self._bare) == len(known):
            known, names = self._bare, [name.lstrip("0") or name for name in names]
        found = np.array([known.get(name, self._none) if name else self._none for name in names], np.int64)
        found = found[ids.indices]
        rows, at = expand_ranges(self._starts[found], self._starts[found + 1])
        return rows, self._order[at]


def _latest(ms: int) -> int:
    """A time at midnight may stand for all of its day."""
    return ms if ms % DAY else ms + DAY - 1


def _has_zeros(ids: Sequence[str]) -> bool:
    return any(len(name) > 1 and name[0] == "0" for name in ids)


def _distinct(columns: Sequence[Array], count: int) -> tuple[Ints, Ints]:
    """The first row of each distinct combination of these columns, in order, and each row's combination."""
    which = np.zeros(count, np.int64)
    for column in columns:
        values, cells = np.unique(column, return_inverse=True)
        which = np.unique(which * len(values) + cells, return_inverse=True)[1]
    first = np.unique(which, return_index=True)[1]
    order = np.argsort(first)
    return first[order], np.argsort(order)[which]


def _records(rows: MappedRows) -> Iterator[Record]:
    """The distinct rows. A wide table repeats its stay's facts in each."""
    spec = rows.table.map
    texts = {key: rows.ids(spec.named(key)) for key in spec.having(*IDS)}
    texts |= {key: rows.labels(spec.named(key)) for key in spec.having(*STAY_TEXTS)}
    numbers = {key: rows.numbers(spec.named(key)) for key in spec.having(*MEASURES)}
    times = {key: rows.times(key) for key in spec.having(*STAY_TIMES)}
    columns = [
        *(one.indices for one in texts.values()),
        *numbers.values(),
        *(one.ms for one in times.values()),
    ]
    for row in _distinct(columns, len(rows))[0].tolist():
        record: Record = {key: text for key, cells in texts.items() if (text := cells.at(row))}
        for key in (key for key in numbers if not np.isnan(numbers[key][row])):
            record[key] = float(numbers[key][row]), spec.unit_of(key)
        for key, (ms, problems) in times.items():
            if spec.unit_of(key) and ms[row] != NEVER:
                record[key] = Offset(ms[row])
            elif (ms[row] > EARLIEST or key == "birth") and ms[row] < LATEST:  # others stand for "not yet"
                record[key] = int(ms[row])
            elif row in problems or (key == "admit" and not spec.time):
                rows.reject(row, "bad_time", f"{key} {problems.get(row, 'is missing')}")
        if type(record.get("death")) is int:
            local = datetime.fromtimestamp(record["death"] // 1000, time_zone(rows.table.options.timezone))
            record["death_within"] = DAY if local.time() == time() else 0  # only its date is known
        if "admit" in record and spec.ward:
            record.setdefault("ward", "")  # which is not known to be an ICU
        admit, left = record.get("admit"), record.get("discharge")
        if admit is not None and left is not None and left < (admit if type(left) is type(admit) else 0):
            rows.reject(row, "malformed", "a stay is left out, as it ends before it begins")
            continue
        ids = [record[key] for key in IDS if key in record]
        if ids and max(map(len, ids)) < MAX_ID_LENGTH - 8:
            yield record
        elif not spec.time:  # or else its readings are rejected
            rows.reject(row, "malformed", "the row has no id, or one that is too long")


def _spans(export: Export, tables: Sequence[MappedTable]) -> Iterator[tuple[Record, int, int]]:
    """Ids, with the times of their first and last rows in a batch."""
    for rows in scan(export, tables):
        spec, ms = rows.table.map, rows.times("time").ms
        kind = Offset if spec.unit_of("time") else int
        timed = (ms > EARLIEST) & (ms < LATEST)
        rows, ms = rows.only(timed), ms[timed]
        ids = {key: rows.ids(spec.named(key)) for key in spec.having(*IDS)}
        heads, which = _distinct([one.indices for one in ids.values()], len(rows))
        first, last = np.full(len(heads), NEVER), np.full(len(heads), -NEVER)
        np.minimum.at(first, which, ms)
        np.maximum.at(last, which, ms)
        for row, start, stop in zip(heads.tolist(), first.tolist(), last.tolist(), strict=True):
            yield {key: one.at(row) for key, one in ids.items() if one.at(row)}, kind(start), kind(stop)


class Stays:
    """Reads the tables that tell of stays. It reads the others too only if a stay has no start or no end."""

    def __init__(self, export: Export, tables: Sequence[MappedTable], icus: Sequence[str], return_ms: int):
        self.notes: list[str] = []
        self._icus = [name.strip().casefold().replace("[", "[[]") for name in icus]
        self._return_ms = return_ms
        self._finders: dict[str, StayFinder] = {}
        of_readings = [table for table in tables if table.map.time]
        of_admissions = [table for table in tables if table.map.admit]
        keyed = of_admissions or of_readings
        shared = [key for key in IDS if all(table.map.named(key) for table in keyed)]
        if not shared:
            raise UnusableInput(f"the tables {', '.join(one.name for one in keyed)} have no id in common")
        self.key = shared[0]

        moves: list[Record] = []
        others: list[Record] = []
        for rows in scan(export, [table for table in tables if table.map.having(*STAY_KEYS)]):
            for record in _records(rows):
                (moves if "admit" in record else others).append(record)
        if of_admissions:
            self.all = self._admitted(moves, [one for one in others if one.keys() - IDS == {"discharge"}])
        else:
            self.all = self._charted(export, of_readings)
        if not self.all:
            raise UnusableInput(f"{keyed[0].title} holds no usable stay{self._why_none(keyed[0], moves)}")
        self._add_facts(others, ends=not of_admissions)
        if of_admissions and any(stay.end is None for stay in self.all):
            self._end_open(export, of_readings)

    def _why_none(self, table: MappedTable, moves: list[Record]) -> str:
        if moves and self._icus:
            wards = Counter(move.get("ward", "") for move in moves)
            return f" in icu_locations{locations_seen(wards)}"
        return next((f" ({one.where}: {one.detail})" for one in table.rejects), "")

    def finder(self, key: str) -> StayFinder | None:
        if key not in self._finders and any(key in stay.facts for stay in self.all):
            self._finders[key] = StayFinder([stay.facts.get(key, "") for stay in self.all])
        return self._finders.get(key)

    def pairs(self, ids: dict[str, Labels], count: int) -> tuple[Ints, Ints, Ints]:
        """Pairs of a row and a stay, by the row's narrowest id that stays have; and the rows with none."""
        rest, rows, stays = np.arange(count), [np.empty(0, np.int64)], [np.empty(0, np.int64)]
        for key, cells in ids.items():
            if len(rest) and (finder := self.finder(key)):
                own = Labels(cells.indices[rest], cells.names)
                found, stay = finder.pairs(own)
                rows.append(rest[found])
                stays.append(stay)
                rest = rest[~map_names(own, bool)]
        return np.concatenate(rows), np.concatenate(stays), rest

    def _with_stays(self, records: Sequence[Record], *keys: str) -> Iterator[tuple[int, MappedStay]]:
        ids = {key: Labels.of([record.get(key, "") for record in records]) for key in keys}
        rows, stays, _ = self.pairs(ids, len(records))
        return zip(rows.tolist(), map(self.all.__getitem__, stays.tolist()), strict=True)

    def _is_icu(self, move: Record) -> bool:
        if not self._icus or "ward" not in move:
            return True
        return any(fnmatchcase(move["ward"].casefold(), pattern) for pattern in self._icus)

    def _admitted(self, moves: list[Record], discharges: list[Record]) -> list[MappedStay]:
        """A row with no discharge ends at the next discharge or move of its id. Close rows are one stay."""
        by_id: dict[str, list[MappedStay]] = defaultdict(list)
        for move in moves:
            counted = isinstance(move["admit"], Offset)
            row = MappedStay(move["admit"] + ZERO_MS * counted, None, move, ZERO_MS if counted else None)
            row.end = row.clock(move["discharge"]) if "discharge" in move else None
            by_id[next(move[key] for key in IDS[IDS.index(self.key) :] + IDS if key in move)].append(row)
        left: dict[str, list[int]] = defaultdict(list)
        for record in discharges:
            left[record.get(self.key, "")].append(record["discharge"])
        stays: list[MappedStay] = []
        for name, rows in by_id.items():
            rows.sort(key=lambda row: (row.admit, row.end or NEVER))
            own: list[MappedStay] = []
            for row, after in zip_longest(rows, rows[1:]):
                if row.end is None:
                    ends = [end for end in map(row.clock, left[name]) if end > row.admit]
                    row.end = min([*ends, after.admit] if after else ends, default=None)
                if not self._is_icu(row.facts) or (row.end is not None and row.end < row.admit):
                    continue
                if own and own[-1].end is not None and row.admit <= own[-1].end + self._return_ms:
                    own[-1].end = row.end and max(row.end, own[-1].end)
                    later = {key: row.facts[key] for key in ("icu_outcome", "icu_death") if key in row.facts}
                    own[-1].facts = row.facts | own[-1].facts | later
                else:
                    row.name = f"{name}#{len(own) + 1}" if own else name
                    own.append(row)
            for stay, later_stay in pairwise(own):
                stay.returns, later_stay.away_since = True, stay.end or -NEVER
            stays += own
        if wards := Counter(move["ward"] for move in moves if not self._is_icu(move)):
            self.notes.append(
                f"outside the ICUs (see icu_locations){locations_seen(wards).replace(';', ',', 1)}"
            )
        return stays

    def _charted(self, export: Export, tables: Sequence[MappedTable]) -> list[MappedStay]:
        """With no table of stays, each id is a stay from its first row, or from offset 0, to its last."""
        if len({bool(table.map.unit_of("time")) for table in tables}) > 1:
            raise UnusableInput(
                "some tables have offsets and others clock times, so the map needs an `admit`"
            )
        stays: dict[str, MappedStay] = {}
        for ids, first, last in _spans(export, tables):
            if 0 < len(name := ids.get(self.key, "")) <= MAX_ID_LENGTH:
                start = ZERO_MS if isinstance(first, Offset) else first
                stay = stays.setdefault(name, MappedStay(start, start, ids, name=name))
                stay.admit, stay.end = min(stay.admit, start), max(stay.end or start, stay.clock(last))
                stay.facts = ids | stay.facts
        return list(stays.values())

    def _add_facts(self, records: list[Record], ends: bool) -> None:
        """A stay takes the first discharge from hospital after its admission, and what that row says."""
        records.sort(key=lambda record: record.get("hospital_discharge", -NEVER))
        for _ in range(2):  # a table of encounters may be the one that names the patients
            self._finders.clear()
            for row, stay in self._with_stays(records, *IDS):
                record = records[row]
                if "hospital_discharge" in record and not record.keys() & {"stay", "encounter"}:
                    left = stay.clock(record["hospital_discharge"])
                    if _latest(left) < stay.admit or "hospital_discharge" in stay.facts:
                        continue
                if ends and "discharge" in record:
                    stay.end = max(stay.admit, stay.clock(record["discharge"]))
                stay.facts = record | stay.facts
        self._finders.clear()

    def _end_open(self, export: Export, tables: Sequence[MappedTable]) -> None:
        for stay in self.all:
            if stay.end is None:
                stay.is_open, stay.end = True, stay.admit
        spans = list(_spans(export, [table for table in tables if table.map.named(self.key)] or tables))
        for row, stay in self._with_stays([ids for ids, _, _ in spans], *IDS):
            if stay.is_open:
                stay.end = max(stay.end or 0, stay.clock(spans[row][2]))
        count = sum(stay.is_open for stay in self.all)
        self.notes.append(f"{count:,} stays have no discharge, and end with their last row")
