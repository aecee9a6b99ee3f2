"""Readings to the stays that they belong to, now or when an admission makes that known."""

from collections import Counter
from dataclasses import replace
from functools import lru_cache

from scorer.interop.infusions import joined
from scorer.interop.messages import SETTINGS, Place, PumpReport, Reading, Results, Status
from scorer.interop.patient_index import Ambiguous, Registry
from scorer.interop.publication import Publication, iso
from scorer.interop.rate_limiter import Pace
from scorer.interop.result_store import KEPT_FOR, Entry, Ledger, supersedes
from scorer.interop.store import Store
from scorer.interop.values import is_stop, stopped
from scorer.interop.visits import Event, stays_for
from windows.arrays import DAY, HOUR
from windows.catalogue import CATALOGUE

_REFRESH = HOUR  # how often a device's unchanged setting is passed on
_PUMPED = sorted(SETTINGS - {"ventilation", "rrt", "ecmo"})


def _event(stay_id: str, reading: Reading, name: str) -> Event:
    assert reading.time is not None
    fields = {} if reading.value is None else {"value": reading.value}
    if reading.unit:
        fields["unit"] = reading.unit
    if reading.until is not None:
        fields["until"] = iso(reading.until)
    return Event(stay_id, reading.time, reading.code, name, fields)


def _repeats(reading: Reading, last: Reading) -> bool:
    return (reading.value, reading.unit) == (last.value, last.unit) and last.status != Status.WITHDRAWN


class ResultFiling:
    def __init__(
        self, store: Store, registry: Registry, publication: Publication, tally: Counter[str]
    ) -> None:
        self._digest, self._registry, self._publication = store.digest, registry, publication
        self._digest_of_number = lru_cache(4096)(lambda number: number and store.digest(number))
        self._tally = tally
        self.ledger, self._pace = Ledger(store), Pace()
        self._unsettled: dict[tuple[str, str], int] = {}  # a patient's setting, and from when it changed

    def file(self, results: Results, patient: str | None, now: int) -> None:
        """Without a patient, each reading is the one's who lay in the bed at its time."""
        place, digest = results.subject.place, self._digest_of_number
        visit = digest(results.subject.visit[0]) if results.subject.visit else ""
        replaced = self.ledger.of_order(digest(results.restates)) if results.restates else []
        if replaced and not results.anywhere:
            replaced = [old for old in replaced if old.patient == (patient or self._owner(place, old.time))]
        if replaced and results.issued and any(old.issued > results.issued for old in replaced):
            return
        kept = set()
        for reading in (
            results.readings + self._emptied(results, patient) if results.pumps else results.readings
        ):
            if results.restates and reading.status is Status.WITHDRAWN and (replaced or reading.time is None):
                continue
            owner = patient or self._owner(place, reading.time or results.issued or now)
            filed = reading._replace(order=digest(reading.order))
            entry = Entry(owner, filed, results.issued, visit, place, patient is None)
            kept.add(self._enter(entry, results.is_newest, now))
        for old in replaced:
            if old.row not in kept and old.reading.status != Status.WITHDRAWN:
                self._withdraw(old, results.issued, now)

    def _owner(self, place: Place, time: int) -> str:
        try:
            occupant = self._registry.occupant(place, time)
        except Ambiguous:
            self._tally["ambiguous"] += 1
            occupant = None
        return occupant or f"{place.bed_key}\n{place.facility}"

    def _emptied(self, results: Results, patient: str | None) -> list[Reading]:
        """A stop for each drug that a pump ran and no longer names."""

        def ran(report: PumpReport, code: str) -> bool:
            owner = patient or self._owner(results.subject.place, report.time)
            last = self.ledger.last_on_line(owner, code, report.line, report.time)
            return last is not None and not is_stop(last.reading.value)

        return [
            Reading(code, report.time, stopped(code), item=report.line, device=True, line=report.line)
            for report in results.pumps
            for code in _PUMPED
            if report.line and code not in report.codes and ran(report, code)
        ]

    def _enter(self, entry: Entry, is_newest: bool, now: int) -> int | None:
        """Returns the row that stands for this result."""
        reading = entry.reading
        if reading.device and not reading.is_sampled and self._is_unchanged(entry):
            return None
        series = entry.patient, reading.code, reading.item
        rapid = reading.is_sampled and self._pace.is_rapid(series, entry.time)
        last = self.ledger.last_in_minute(entry) if rapid else None
        is_latest = last is not None and last.time < entry.time
        old = None if is_latest else self.ledger.original(entry.patient, reading)
        if rapid and not old and CATALOGUE[reading.code].monitor:
            self._pass_on(entry, last, now)
            return None
        if last and is_latest and _repeats(reading, last.reading):  # of other codes, every change counts
            return None
        if reading.is_void:
            if not old or old.reading.status != Status.PRELIMINARY:
                return None
            reading = reading._replace(status=Status.WITHDRAWN)
        if old and not is_newest and not supersedes(reading, entry.issued, old):
            return old.row
        if old and reading.status is Status.WITHDRAWN:
            self._withdraw(old, entry.issued, now)
            return old.row
        if reading.status is Status.WITHDRAWN:  # it is kept all the same, in case it overtook its result
            self._tally["nothing_to_withdraw"] += 1
            if reading.time is None:
                return None
        entry.id, entry.row = (old.id, old.row) if old else (self._new_id(entry), None)
        self._publish(entry, old, count=True)
        self.ledger.put(entry, now)
        return entry.row

    def _new_id(self, entry: Entry) -> str:
        return self._digest(entry.patient, entry.reading.order, entry.reading.item, entry.reading.time)

    def _is_unchanged(self, entry: Entry) -> bool:
        reading = entry.reading
        last = self.ledger.last_on_line(entry.patient, reading.code, reading.line, entry.time)
        return last is not None and _repeats(reading, last.reading) and entry.time - last.time < _REFRESH

    def _withdraw(self, old: Entry, issued: int, now: int) -> None:
        entry = replace(
            old, reading=old.reading._replace(status=Status.WITHDRAWN), issued=max(issued, old.issued)
        )
        self._publish(entry, old)
        self.ledger.put(entry, now)

    def _stays(self, entry: Entry, count: bool = False) -> list[str]:
        stays = stays_for(self._registry.get(entry.patient).visits, entry.reading, entry.visit, entry.place)
        if count and not stays:
            self._tally["ambiguous" if stays is None else "held"] += 1
        return [stay.id for stay in stays or ()]

    def _pass_on(self, entry: Entry, last: Entry | None, now: int) -> None:
        """Of a monitor's minute only the last reading counts, so the ledger keeps no other.

        Nor does a worker, as long as they have no ids. To retract the last is to retract them all.
        """
        entry.stays = self._stays(entry, count=True)
        for stay_id in entry.stays:
            self._publication.send(_event(stay_id, entry.reading, ""))
        if last and not last.id and last.stays == entry.stays:
            if last.time > entry.time:
                return
            entry.row = last.row
        self.ledger.put(entry, now)

    def _publish(self, entry: Entry, old: Entry | None, count: bool = False) -> None:
        """Tell the topic how an entry differs from what it was."""
        entry.stays = [] if entry.reading.status == Status.WITHDRAWN else self._stays(entry, count)
        if entry.reading.code in SETTINGS:
            for one in filter(None, (entry, old)):
                key = one.patient, one.reading.code
                self._unsettled[key] = min(one.time, self._unsettled.get(key, one.time))
            return
        told = [_event(stay_id, old.reading, old.id) for stay_id in old.stays] if old else []
        if old and not old.id and not (entry.stays == old.stays and _repeats(entry.reading, old.reading)):
            entry.id = self._new_id(entry)
        wanted = [_event(stay_id, entry.reading, entry.id) for stay_id in entry.stays]
        for event in wanted:
            if event not in told:
                self._publication.send(event)
        for event in told:
            if all(event[:4] != other[:4] for other in wanted):
                self._publication.retract(event)

    def settle(self, now: int) -> None:
        """Publish the settings that changed: once for a message, however many of its readings they have."""
        while self._unsettled:
            (patient, code), since = self._unsettled.popitem()
            stays = [stay.id for visit in self._registry.get(patient).visits for stay in visit.stays]
            entries = self.ledger.of_code(patient, code) if stays else []
            for stay_id in stays:
                series = joined(entry.reading for entry in entries if stay_id in entry.stays)
                events = [_event(stay_id, reading, code) for reading in series]
                self._publication.restate(f"{stay_id} {code}", events, now + KEPT_FOR + DAY, since)

    def forget_unsettled(self) -> None:
        self._unsettled.clear()

    def refile_bed(self, bed: str, since: int, now: int) -> None:
        """After a change to who lay in it."""
        for entry in self.ledger.of_bed(bed, since):
            if (owner := self._owner(entry.place, entry.time)) != entry.patient:
                self._refile(entry, owner, now)

    def refile_patient(self, patient: str, since: int, now: int) -> None:
        """After a change to their stays."""
        for entry in self.ledger.of_patient(patient, since):
            self._refile(entry, patient, now)

    def _refile(self, old: Entry, patient: str, now: int) -> None:
        entry = replace(old, patient=patient)
        self._publish(entry, old)
        if entry != old:
            self.ledger.put(entry, now)
