"""Readings to the stays that they belong to, now or when an admission makes that known."""

from collections import Counter

from scorer.gateway.ledger import KEPT_FOR, Entry, Ledger, supersedes
from scorer.gateway.lines import joined
from scorer.gateway.notices import SETTINGS, Place, PumpReport, Reading, Results, Status
from scorer.gateway.publication import Publication, iso
from scorer.gateway.registry import Ambiguous, Registry
from scorer.gateway.store import Store
from scorer.gateway.values import is_stop, stopped
from scorer.gateway.visits import Event, Stay, stays_for
from windows.arrays import DAY, HOUR

_REFRESH = HOUR  # how often a device's unchanged setting is passed on
_PUMPED = sorted(SETTINGS - {"ventilation", "rrt", "ecmo"})


def _event(stay: Stay, reading: Reading, name: str) -> Event:
    assert reading.time is not None
    fields = {} if reading.value is None else {"value": reading.value}
    if reading.unit:
        fields["unit"] = reading.unit
    if reading.until is not None:
        fields["until"] = iso(reading.until)
    return Event(stay.id, reading.time, reading.code, name, fields)


def _is_fleeting(reading: Reading) -> bool:
    return bool(reading.device) and reading.code not in SETTINGS


class ResultFiling:
    def __init__(
        self, store: Store, registry: Registry, publication: Publication, tally: Counter[str]
    ) -> None:
        self._digest, self._registry, self._publication = store.digest, registry, publication
        self._tally = tally
        self.ledger = Ledger(store)
        self._unsettled: dict[tuple[str, str], int] = {}  # a patient's setting, and from when it changed

    def file(self, results: Results, patient: str | None, now: int) -> None:
        """Without a patient, each reading is the one's who lay in the bed at its time."""
        subject, digest = results.subject, self._digest
        visit = digest(subject.visit[0]) if subject.visit else ""
        replaced = self.ledger.of_order(digest(results.restates)) if results.restates else []
        if not results.anywhere:
            replaced = [
                old for old in replaced if old.patient == (patient or self._owner(subject.place, old.time))
            ]
        if results.issued and any(old.issued > results.issued for old in replaced):
            return
        kept = set()
        for reading in [*results.readings, *self._emptied(results, patient)]:
            if results.restates and reading.status is Status.WITHDRAWN and (replaced or reading.time is None):
                continue
            owner = patient or self._owner(subject.place, reading.time or results.issued or now)
            entry = Entry("", owner, reading, results.issued, visit, subject.place, patient is None)
            if _is_fleeting(reading):
                if not self._pass_on(entry):
                    self.ledger.hold(entry._replace(reading=reading._replace(order="")), now)
                continue
            order, line = reading.order and digest(reading.order), reading.line and digest(reading.line)
            entry = entry._replace(
                reading=reading._replace(order=order, item=digest(reading.item), line=line)
            )
            kept.add(self._enter(entry, bool(results.restates and results.issued), now))
        for old in replaced:
            if old.id not in kept and old.reading.status != Status.WITHDRAWN:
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
            last = self.ledger.last_on_line(owner, code, self._digest(report.line), report.time)
            return last is not None and not is_stop(last.reading.value)

        return [
            Reading(code, report.time, stopped(code), item=report.line, device=True, line=report.line)
            for report in results.pumps
            for code in _PUMPED
            if report.line and code not in report.codes and ran(report, code)
        ]

    def _enter(self, entry: Entry, is_newest: bool, now: int) -> str | None:
        """Returns the id of the entry that stands for this result."""
        reading = entry.reading
        if reading.device and self._is_unchanged(entry):
            return None
        old = self.ledger.original(entry.patient, reading)
        if old and not is_newest and not supersedes(reading, entry.issued, old):
            return old.id
        if old and reading.status is Status.WITHDRAWN:
            self._withdraw(old, entry.issued, now)
            return old.id
        if reading.status is Status.WITHDRAWN:
            self._tally["nothing_to_withdraw"] += 1
            if reading.time is None:
                return None
        name = (
            old.id
            if old
            else self._digest(entry.patient, reading.order, reading.item, reading.code, reading.time)
        )
        entry = entry._replace(id=name)
        self.ledger.put(entry, now)  # a withdrawal too, in case it overtook its result
        if old and reading.code in SETTINGS:
            self._unsettle(old)
        self._publish(entry, now, fresh=True)
        return name

    def _is_unchanged(self, entry: Entry) -> bool:
        reading = entry.reading
        last = self.ledger.last_on_line(entry.patient, reading.code, reading.line, entry.time)
        if last is None or (last.reading.value, last.reading.unit) != (reading.value, reading.unit):
            return False
        return entry.time - last.time < _REFRESH

    def _withdraw(self, old: Entry, issued: int, now: int) -> None:
        entry = old._replace(
            reading=old.reading._replace(status=Status.WITHDRAWN), issued=max(issued, old.issued)
        )
        self.ledger.put(entry, now)
        self._publish(entry, now)

    def _stays(self, entry: Entry, count: bool = False) -> list[Stay]:
        visits = self._registry.get(entry.patient).visits
        stays = stays_for(visits, entry.reading, entry.visit, entry.place)
        if count and not stays:
            self._tally["ambiguous" if stays is None else "held"] += 1
        return stays or []

    def _pass_on(self, entry: Entry, count: bool = True) -> bool:
        stays = self._stays(entry, count)
        for stay in stays:
            self._publication.send(_event(stay, entry.reading, ""))
        return bool(stays)

    def _publish(self, entry: Entry, now: int, fresh: bool = False) -> None:
        stays = [] if entry.reading.status == Status.WITHDRAWN else self._stays(entry, fresh)
        if entry.reading.code in SETTINGS:
            self._unsettle(entry)
        else:
            events = [_event(stay, entry.reading, entry.id) for stay in stays]
            self._publication.restate(entry.id, events, now + KEPT_FOR + DAY)

    def _unsettle(self, entry: Entry) -> None:
        key = entry.patient, entry.reading.code
        self._unsettled[key] = min(entry.time, self._unsettled.get(key, entry.time))

    def settle(self, now: int) -> None:
        """Publish the settings that changed: once for a message, however many of its readings they have."""
        unsettled, self._unsettled = self._unsettled, {}
        for (patient, code), since in unsettled.items():
            stays = [stay for visit in self._registry.get(patient).visits for stay in visit.stays]
            entries = (
                [(one.reading, self._stays(one)) for one in self.ledger.of_code(patient, code)]
                if stays
                else []
            )
            for stay in stays:
                series = joined(reading for reading, targets in entries if stay in targets)
                events = [_event(stay, reading, code) for reading in series]
                self._publication.restate(f"{stay.id} {code}", events, now + KEPT_FOR + DAY, since)

    def forget_unsettled(self) -> None:
        self._unsettled.clear()

    def refile(self, patient: str, beds: set[str], since: int, now: int) -> None:
        """After a change to a patient's stays, or to who lay in these beds."""
        for entry in (entry for bed in beds for entry in self.ledger.of_bed(bed, since)):
            if (owner := self._owner(entry.place, entry.time)) != entry.patient:
                self.ledger.move(entry, owner)
                if entry.reading.code in SETTINGS:
                    self._unsettle(entry)
                if owner != patient:
                    self._refile(entry._replace(patient=owner), now)
        for entry in self.ledger.of_patient(patient, since):
            self._refile(entry, now)

    def _refile(self, entry: Entry, now: int) -> None:
        if not _is_fleeting(entry.reading):
            self._publish(entry, now)
        elif self._pass_on(entry, count=False):
            self.ledger.remove(entry)
