"""The recent results of every patient, kept to correct them and to attach them to a later admission."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import orjson

from scorer.gateway.notices import Place, Reading, Status
from scorer.gateway.store import Store
from scorer.gateway.visits import LOOK_BACK
from windows.arrays import DAY, MINUTE
from windows.catalogue import CATALOGUE

KEPT_FOR = 10 * DAY  # the worker takes a culture 7 days late
_COLUMNS = 'id, patient, code, time, value, unit, status, "order", item, device, line, until, lapses, issued'
_COLUMNS += ", visit, place, bed"


class Entry(NamedTuple):
    id: str
    patient: str  # or the bed, while nobody is known to have lain in it
    reading: Reading  # with digests for its order, item and line
    issued: int
    visit: str
    place: Place
    by_bed: bool

    @property
    def time(self) -> int:
        assert self.reading.time is not None
        return self.reading.time


def _row(entry: Entry, expires: int) -> tuple[Any, ...]:
    place = orjson.dumps(tuple(entry.place))
    bed = entry.place.bed_key if entry.by_bed else ""
    return entry.id, entry.patient, *entry.reading, entry.issued, entry.visit, place, bed, expires


def _entry(row: Sequence[Any]) -> Entry:
    issued, visit, place, bed = row[13:]
    return Entry(row[0], row[1], Reading(*row[2:13]), issued, visit, Place(*orjson.loads(place)), bool(bed))


def supersedes(new: Reading, issued: int, old: Entry) -> bool:
    """Whether a second report of one result is news, or a repeat that was overtaken."""
    if old.reading.status == Status.WITHDRAWN != new.status:
        return issued > old.issued or (issued == old.issued and old.reading.value not in (None, new.value))
    return (new.status, issued) >= (old.reading.status, old.issued)


class Ledger:
    def __init__(self, store: Store) -> None:
        self._store = store

    def _where(self, condition: str, *values: object) -> list[Entry]:
        return list(
            map(_entry, self._store.execute(f"select {_COLUMNS} from readings where {condition}", values))
        )

    def put(self, entry: Entry, now: int) -> None:
        self._store.execute(f"replace into readings values (?{', ?' * 17})", _row(entry, now + KEPT_FOR))

    def hold(self, entry: Entry, now: int) -> None:
        """Of a monitor's readings, only the last of each minute is kept."""
        name = self._store.digest(entry.patient, entry.reading.item, -(-entry.time // MINUTE))
        self._store.execute(
            f"insert into readings values (?{', ?' * 17}) on conflict (id) do update"
            " set (time, value, unit) = (excluded.time, excluded.value, excluded.unit)"
            " where excluded.time > time",
            _row(entry._replace(id=name), now + LOOK_BACK + DAY),
        )

    def remove(self, entry: Entry) -> None:
        self._store.execute("delete from readings where id = ?", (entry.id,))

    def of_order(self, order: str) -> list[Entry]:
        return self._where('"order" = ? and "order" != \'\'', order)

    def of_patient(self, patient: str, since: int) -> list[Entry]:
        return self._where("patient = ? and time >= ? order by time", patient, since)

    def of_code(self, patient: str, code: str) -> list[Entry]:
        return self._where("patient = ? and code = ? and status != ?", patient, code, Status.WITHDRAWN)

    def of_bed(self, bed: str, since: int) -> list[Entry]:
        return self._where("bed = ? and bed != '' and time >= ?", bed, since)

    def last_on_line(self, patient: str, code: str, line: str, time: int) -> Entry | None:
        condition = (
            "patient = ? and code = ? and time <= ? and line = ? and status != ? order by time desc limit 1"
        )
        return next(iter(self._where(condition, patient, code, time, line, Status.WITHDRAWN)), None)

    def hand_over(self, patient: str, heir: str) -> None:
        self._store.execute("update readings set patient = ? where patient = ?", (heir, patient))

    def move(self, entry: Entry, patient: str) -> None:
        self._store.execute("update readings set patient = ? where id = ?", (patient, entry.id))

    def original(self, patient: str, reading: Reading) -> Entry | None:
        """The earlier report of this result, if it can be told."""
        at_time = self._where("patient = ? and code = ? and time = ?", patient, reading.code, reading.time)
        alike = [entry for entry in at_time if entry.reading.item == reading.item]
        for entry in alike:
            if entry.reading.order == reading.order:
                return entry
        amends = reading.status >= Status.CORRECTED
        if amends and len(alike) == 1:  # a device gives each of its messages a new order number
            return alike[0]
        variable = CATALOGUE[reading.code]
        if not reading.order or not (amends or (variable.kind == "measurement" and not variable.monitor)):
            return None
        # The time itself may have changed: in a correction, or between a preliminary and a final result.
        condition = '"order" = ? and "order" != \'\' and +patient = ? and +code = ? and item = ? limit 2'
        in_order = self._where(condition, reading.order, patient, reading.code, reading.item)
        if len(in_order) == 1 and (
            amends or (in_order[0].reading.status != reading.status and reading.code != "urine")
        ):
            return in_order[0]
        return None
