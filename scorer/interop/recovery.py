"""Sends a stay again from the state, after the broker has lost it, and says what the state no longer has."""

import orjson

from scorer.interop.messages import SETTINGS
from scorer.interop.patient_index import PatientIndex, PatientRecord
from scorer.interop.publication import Publication
from scorer.interop.result_store import KEPT_FOR_MS, SAMPLES_KEPT_FOR_MS
from scorer.interop.results import ResultRouter
from scorer.interop.store import GatewayState
from scorer.interop.visits import Event, IcuStay
from windows.arrays import DAY, HOUR
from windows.catalogue import CATALOGUE

_MARKS_EVERY_MS = 12 * HOUR  # a `refused` event shows in the rows of the next 24 h
_SETTINGS = orjson.dumps(sorted(SETTINGS)).decode()
_ORGANS = ("pao2", "platelets", "bilirubin", "map", "gcs", "creatinine")
# The scores of the first day also read a monitor's values, such as the heart rate, that no mark can name.
_KEEP = """
update readings indexed by readings_by_expiry set expires = :now + :kept_for
where expires < :now and stays != '' and patient in (select id from patients where expires is null)
and (not device or code in (select value from json_each(:settings))
    or time <= (select max(time) + :day from published where scope = stays and code = 'admit'))
"""
_DROPPED = """
select stays, code, min(time), max(time) from readings indexed by readings_by_expiry
where expires < ? and stays != '' group by stays, code
"""
_NOTE_DROPPED = """
insert into dropped values (?, ?, ?, ?)
on conflict do update set first = min(first, excluded.first), last = max(last, excluded.last)
"""


class Recovery:
    def __init__(
        self, store: GatewayState, index: PatientIndex, publication: Publication, results: ResultRouter
    ) -> None:
        self._store, self._index, self._publication, self._results = store, index, publication, results

    def before_expiry(self, now: int) -> None:
        """Keep the readings of open stays, but a device's series. Note the times of the rest."""
        values = {"now": now, "kept_for": KEPT_FOR_MS, "day": DAY, "settings": _SETTINGS}
        self._store.execute(_KEEP, values)
        dropped = [
            (stay_id, code, first, last)
            for stays, code, first, last in self._store.execute(_DROPPED, (now,))
            for stay_id in stays.split()
            if code in CATALOGUE["refused"].words
        ]
        self._store.execute_many(_NOTE_DROPPED, dropped)

    def mark_all_as_lost(self) -> None:
        """An ended stay is marked too, since a return or a cancelled discharge may open it again."""
        self._store.execute("insert or ignore into lost select scope from published where code = 'admit'")

    def patients_to_send(self) -> list[str]:
        """Those with an open stay that is marked as lost."""
        lost = set(self._store.column("select stay from lost"))
        in_icu = self._store.column("select id from patients where expires is null") if lost else []
        stays = ((name, stay) for name in in_icu for stay in self._index.get(name).stays)
        return list(dict.fromkeys(name for name, stay in stays if stay.end is None and stay.id in lost))

    def send_lost(self, patient: PatientRecord) -> None:
        for stay in patient.stays:
            if stay.end is None and self._store.column(
                "delete from lost where stay = ? returning 1", stay.id
            ):
                self._publication.repeat(stay.id)
                self._results.repeat(patient.id, stay.id)
                for code, first, last in self._gaps(stay):
                    for time in (*range(first, last, _MARKS_EVERY_MS), last):
                        self._publication.send(
                            Event(stay.id, time, "refused", f"lost {code}", {"value": code})
                        )

    def _gaps(self, stay: IcuStay) -> list[tuple[str, int, int]]:
        gaps = self._store.execute(
            "select code, first, last from dropped where stay = ?", (stay.id,)
        ).fetchall()
        if until := self._store.fact("former names until"):  # 0.1.0 kept no note of what it dropped
            last = until - KEPT_FOR_MS - SAMPLES_KEPT_FOR_MS
            gaps += [(code, stay.start, last) for code in _ORGANS if stay.start < last]
        return gaps
