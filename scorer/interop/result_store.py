"""The recent results of every patient, kept to correct them and to attach them to a later admission."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from scorer.interop.messages import Place, Reading, Status
from scorer.interop.store import GatewayState
from scorer.interop.visits import LOOK_BACK_MS, is_bedside
from windows.arrays import DAY, MINUTE
from windows.catalogue import CATALOGUE

KEPT_FOR_MS = 10 * DAY  # the worker takes a correction for 8 to 9 days
SAMPLES_KEPT_FOR_MS = LOOK_BACK_MS + DAY
_COLUMNS = (
    'rowid, patient, code, time, value, unit, status, "order", item, device, line, until, lapses,'
    " issued, visit, ward, bed, facility, bed_key, id, stays"
)
_PUT = f"replace into readings ({_COLUMNS}, expires) values (?{', ?' * 21})"
_OF_ORDER = '"order" = ? and "order" != \'\''  # SQLite uses a partial index only if its condition is repeated


@dataclass(slots=True)
class StoredResult:
    """A row of the `readings` table: a reading, its origin, and where it was published."""

    patient: str  # or the bed's key, while the bed's patient is unknown
    reading: Reading  # with a digest for its order
    issued: int
    visit: str
    place: Place
    by_bed: bool
    id: str = ""  # of its events; a monitor's rapid reading has none until it is changed
    stays: Sequence[str] = ()  # to which it has been published
    row: int | None = None

    @property
    def time(self) -> int:
        assert self.reading.time is not None
        return self.reading.time


def _stored_result(row: Sequence[Any]) -> StoredResult:
    rowid, patient, *reading, issued, visit, ward, bed, facility, bed_key, name, stays = row
    origin = issued, visit, Place(ward, bed, facility), bool(bed_key)
    return StoredResult(patient, Reading(*reading), *origin, name, stays.split(), rowid)


class ResultStore:
    def __init__(self, store: GatewayState) -> None:
        self._execute = store.execute

    def _where(self, condition: str, *values: object) -> list[StoredResult]:
        rows = self._execute(f"select {_COLUMNS} from readings where {condition}", values)
        return [_stored_result(row) for row in rows]

    def _latest(self, condition: str, *values: object) -> StoredResult | None:
        return next(iter(self._where(f"{condition} order by time desc limit 1", *values)), None)

    def put(self, entry: StoredResult, now: int) -> None:
        kept_for = SAMPLES_KEPT_FOR_MS if entry.reading.is_sampled else KEPT_FOR_MS
        code, time, value, unit, status, order, item, device, line, until, lapses = entry.reading
        # Plain ints, since sqlite3 is slow to bind an enum or a bool.
        reading = code, time, value, unit, int(status), order, item, int(device), line, until, int(lapses)
        origin = entry.issued, entry.visit, *entry.place, entry.place.bed_key if entry.by_bed else ""
        values = entry.row, entry.patient, *reading, *origin, entry.id, " ".join(entry.stays), now + kept_for
        entry.row = self._execute(_PUT, values).lastrowid

    def last_in_minute(self, entry: StoredResult) -> StoredResult | None:
        """The latest result of the entry's series in the same clock minute."""
        reading, end = entry.reading, -(-entry.time // MINUTE) * MINUTE
        condition = "patient = ? and code = ? and time > ? and time <= ? and item = ?"
        return self._latest(condition, entry.patient, reading.code, end - MINUTE, end, reading.item)

    def of_order(self, order: str) -> list[StoredResult]:
        return self._where(_OF_ORDER, order)

    def known_as(self, name: str) -> list[StoredResult]:
        """The results of an order, and those that have this as an alias."""
        named = "(rowid, id) in (select row, id from aliases where name = ?)"
        return self.of_order(name) + self._where(f'{named} and "order" != ?', name, name)

    def add_alias(self, name: str, row: int) -> None:
        self._execute(
            "replace into aliases select ?, rowid, id, expires from readings where rowid = ?", (name, row)
        )

    def deleted_at(self, name: str) -> int:
        """When an order was deleted, or 0. Its older versions may arrive later, and must not hold."""
        row = self._execute("select issued from deletions where name = ?", (name,)).fetchone()
        return int(row[0]) if row else 0

    def add_deletion(self, name: str, issued: int, now: int) -> None:
        self._execute("replace into deletions values (?, ?, ?)", (name, issued, now + KEPT_FOR_MS))

    def order_ends(self, name: str) -> list[int]:
        """When an order was stopped or held. Its administrations may be charted later."""
        return [time for (time,) in self._execute("select time from order_ends where name = ?", (name,))]

    def add_order_end(self, name: str, time: int, now: int) -> None:
        self._execute("replace into order_ends values (?, ?, ?)", (name, time, now + KEPT_FOR_MS))

    def of_patient(self, patient: str, since: int) -> list[StoredResult]:
        return self._where("patient = ? and time >= ? order by time", patient, since)

    def of_code(self, patient: str, code: str) -> list[StoredResult]:
        return self._where("patient = ? and code = ? and status != ?", patient, code, Status.WITHDRAWN)

    def standing(self) -> list[StoredResult]:
        return self._where("status != ?", Status.WITHDRAWN)

    def of_bed(self, bed: str, since: int) -> list[StoredResult]:
        return self._where("bed_key = ? and bed_key != '' and time >= ?", bed, since)

    def last_on_line(self, patient: str, code: str, line: str, time: int) -> StoredResult | None:
        condition = "patient = ? and code = ? and time <= ? and line = ? and status != ?"
        return self._latest(condition, patient, code, time, line, Status.WITHDRAWN)

    def reassign(self, patient: str, survivor: str) -> None:
        self._execute("update readings set patient = ? where patient = ?", (survivor, patient))

    def alike(self, patient: str, reading: Reading) -> list[StoredResult]:
        """The results of any order with this code, time and item."""
        condition = "patient = ? and code = ? and time = ? and item = ?"
        return self._where(condition, patient, reading.code, reading.time, reading.item)

    def original(self, patient: str, reading: Reading) -> StoredResult | None:
        """The earlier report of this result, if there is exactly one that fits."""
        alike = self.alike(patient, reading)
        for entry in alike:
            resent = reading.device and entry.reading.device and entry.reading.value == reading.value
            if resent or entry.reading.order == reading.order:
                return entry
        amends = reading.status >= Status.CORRECTED
        # A device gives each message a new order number, and so does the chart that verifies its reading.
        if len(alike) == 1 and (amends or alike[0].reading.device != reading.device):
            return alike[0]
        if reading.device:
            return None
        is_lab = CATALOGUE[reading.code].kind == "measurement" and not is_bedside(reading.code)
        if not reading.order or not (amends or is_lab):
            return None
        # The time itself may have changed: in a correction, or between a preliminary and a final result.
        condition = f"{_OF_ORDER} and +patient = ? and item = ? limit 2"
        in_order = self._where(condition, reading.order, patient, reading.item)
        if len(in_order) != 1:
            return None
        old = in_order[0].reading
        return in_order[0] if amends or (old.status != reading.status and not old.device) else None
