"""Stores readings and publishes them to their stays, at once or after a later admission."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache

from scorer.interop.infusions import merge_infusions
from scorer.interop.messages import ORDER_END, SETTINGS, Place, PumpReport, Reading, Results, Status, Subject
from scorer.interop.patient_index import Ambiguous, PatientIndex
from scorer.interop.publication import Publication, iso
from scorer.interop.rate_limiter import RateLimiter
from scorer.interop.result_store import KEPT_FOR_MS, ResultStore, StoredResult
from scorer.interop.store import GatewayState
from scorer.interop.values import is_stop, stopped
from scorer.interop.versions import is_outdated, supersedes
from scorer.interop.visits import Event, stays_for
from windows.arrays import DAY, HOUR, NEVER
from windows.catalogue import CATALOGUE

_REFRESH_MS = HOUR  # how often a device's unchanged setting is passed on
_PUMPED = dict.fromkeys(sorted(SETTINGS - {"ventilation", "rrt", "ecmo"}))


def _event(stay_id: str, reading: Reading, name: str) -> Event:
    assert reading.time is not None
    fields = {} if reading.value is None else {"value": reading.value}
    if reading.unit:
        fields["unit"] = reading.unit
    if reading.until is not None:
        fields["until"] = iso(reading.until)
    return Event(stay_id, reading.time, reading.code, name, fields)


def _setting_events(stay_id: str, entries: list[StoredResult]) -> list[Event]:
    series = merge_infusions(entry.reading for entry in entries if stay_id in entry.stays)
    return [_event(stay_id, reading, reading.code) for reading in series]


def _repeats(reading: Reading, last: Reading) -> bool:
    return (reading.value, reading.unit) == (last.value, last.unit) and last.status != Status.WITHDRAWN


class ResultRouter:
    def __init__(
        self, store: GatewayState, index: PatientIndex, publication: Publication, counts: Counter[str]
    ) -> None:
        self._digest, self._index, self._publication = store.digest, index, publication
        self._digest_of_number = lru_cache(4096)(lambda number: number and store.digest(number))
        self._counts = counts
        self.stored, self._rate_limiter = ResultStore(store), RateLimiter()
        self._changed_settings: dict[tuple[str, str], int] = {}  # the earliest change, by patient and code

    def file(self, results: Results, patient: str | None, now: int, again: bool = False) -> list[Reading]:
        """Store and publish the results. Without a patient, a reading goes to whoever was in the bed.

        A message is read `again` if it was taken before with another code map.
        Returns the readings that two patients or stays could claim.
        """
        place, digest = results.subject.place, self._digest_of_number
        visit = digest(results.subject.visit[0]) if results.subject.visit else ""
        replaced = self.stored.known_as(digest(results.restates)) if results.restates else []
        replaced = replaced and [old for old in replaced if old.reading.item != ORDER_END]
        if results.only:
            replaced = [old for old in replaced if old.reading.code in results.only]
        if replaced and not results.anywhere:
            replaced = [old for old in replaced if old.patient == (patient or self._owner(place, old.time))]
        if any(is_outdated(results.issued, old.issued) for old in replaced):
            return []
        if results.restates and results.anywhere and results.issued:
            if is_outdated(results.issued, self.stored.deleted_at(digest(results.restates))):
                return []
            statuses = {reading.status for reading in results.readings}
            if not replaced and (statuses == {Status.WITHDRAWN} or results.subject == Subject()):
                self.stored.add_deletion(digest(results.restates), results.issued, now)
        kept, ambiguous, counts = set(), [], self._counts
        if again:
            self._rename_urine(results, patient, now)
        stops = self._implied_stops(results, patient) if results.pumps else []
        for void in results.voids:
            self._void(void, results, patient, now)
        for reading in results.readings + stops:
            if results.restates and reading.status is Status.WITHDRAWN and (replaced or reading.time is None):
                continue
            doubts = counts.get("ambiguous")
            owner = patient or self._owner(place, reading.time or results.issued or now)
            filed = reading._replace(order=digest(reading.order))
            entry = StoredResult(owner, filed, results.issued, visit, place, patient is None)
            kept.add(self._enter(entry, results.is_newest, now))
            if counts.get("ambiguous") != doubts:
                ambiguous.append(reading)
        for alias in results.aliases:
            for row in filter(None, kept):
                self.stored.add_alias(self._digest(alias), row)
        for old in replaced:
            if old.row not in kept and old.reading.status != Status.WITHDRAWN:
                self._withdraw(old, results.issued, now)
        if patient and (results.ended or any(one.code in _PUMPED for one in results.readings)):
            self._end_orders(results, patient, now)
        return ambiguous

    def _rename_urine(self, results: Results, patient: str | None, now: int) -> None:
        """Find the volumes that the message gave before, perhaps under another item or an earlier time.

        Each takes its new item and time, and is then found like any repeated result. So none counts twice.
        """
        unmatched, matched = [], set()
        for reading in results.readings:
            if reading.code == "urine" and reading.time is not None and reading.value is not None:
                owner = patient or self._owner(results.subject.place, reading.time)
                filed = reading._replace(order=self._digest_of_number(reading.order))
                old = self.stored.original(owner, filed)
                if old and old.reading.value == reading.value:
                    matched.add(old.row)
                else:
                    unmatched.append((owner, filed, reading.time))
        for owner, new, time in unmatched:
            fitting = [
                old
                for old in self.stored.of_code(owner, "urine")
                if old.row not in matched and (old.reading.order, old.reading.value) == (new.order, new.value)
                if old.time == time or (old.reading.item == new.item and time - DAY <= old.time < time)
            ]
            if old := max(fitting, key=lambda one: one.time, default=None):
                matched.add(old.row)
                entry = replace(old, reading=old.reading._replace(time=time, item=new.item))
                self._publish(entry, old)
                self.stored.put(entry, now)

    def _owner(self, place: Place, time: int) -> str:
        try:
            occupant = self._index.occupant(place, time)
        except Ambiguous:
            self._counts["ambiguous"] += 1
            occupant = None
        return occupant or f"{place.bed_key}\n{place.facility}"

    def _void(self, void: Reading, results: Results, patient: str | None, now: int) -> None:
        owner = patient or self._owner(results.subject.place, void.time or now)
        for old in self.stored.alike(owner, void):
            holds = old.reading.status != Status.WITHDRAWN and not is_outdated(results.issued, old.issued)
            if holds and old.reading.order == self._digest_of_number(void.order):
                self._withdraw(old, results.issued, now)

    def _end_orders(self, results: Results, patient: str, now: int) -> None:
        """Apply the ends that these results state, and those that came before these administrations."""
        for number, time in results.ended:
            self.stored.add_order_end(self._digest(patient, number), time, now)
        numbers = {*dict(results.ended), *results.aliases, *(one.order for one in results.readings)}
        for number in sorted(numbers - {""}):
            for time in self.stored.order_ends(self._digest(patient, number)):
                self._end_order(number, time, patient, now)

    def _end_order(self, number: str, time: int, patient: str, now: int) -> None:
        """Stop each drug that was given under an order."""
        given = {
            (old.reading.order, old.reading.code, old.reading.line): old
            for old in self.stored.known_as(self._digest(number))
            if old.patient == patient and old.reading.code in SETTINGS
        }
        for (order, code, line), old in given.items():
            stop = Reading(code, time, stopped(code), order=order, item=ORDER_END, line=line)
            self._enter(replace(old, reading=stop, id="", stays=(), row=None), False, now)

    def _implied_stops(self, results: Results, patient: str | None) -> list[Reading]:
        """A stop for each drug that a pump ran and no longer names."""

        def ran(report: PumpReport, code: str) -> bool:
            owner = patient or self._owner(results.subject.place, report.time)
            last = self.stored.last_on_line(owner, code, report.line, report.time)
            return last is not None and not is_stop(last.reading.value)

        return [
            Reading(code, report.time, stopped(code), item=report.line, device=True, line=report.line)
            for report in results.pumps
            for code in _PUMPED
            if report.line and code not in report.codes and ran(report, code)
        ]

    def _enter(self, entry: StoredResult, is_newest: bool, now: int) -> int | None:
        """Store one result. Returns the id of its row, if it has one."""
        reading = entry.reading
        if reading.device and not reading.is_sampled and self._is_unchanged(entry):
            return None
        series = entry.patient, reading.code, reading.item
        rapid = reading.is_sampled and self._rate_limiter.is_rapid(series, entry.time)
        last = self.stored.last_in_minute(entry) if rapid else None
        is_latest = last is not None and last.time < entry.time
        old = None if is_latest else self.stored.original(entry.patient, reading)
        if rapid and not old and CATALOGUE[reading.code].monitor:
            self._publish_sample(entry, last, now)
            return None
        if last and is_latest and _repeats(reading, last.reading):  # of other codes, every change counts
            return None
        if reading.is_void:
            if not old or old.reading.status != Status.PRELIMINARY:
                return None
            reading = reading._replace(status=Status.WITHDRAWN)
        if old and not is_newest and not supersedes(reading, entry.issued, old.reading, old.issued):
            return old.row
        if old and reading.status is Status.WITHDRAWN:
            self._withdraw(old, entry.issued, now)
            return old.row
        if reading.status is Status.WITHDRAWN:  # store it, because its result may still arrive
            self._counts["nothing_to_withdraw"] += 1
            if reading.time is None:
                return None
            if reading.code not in SETTINGS:  # a state from a backup has forgotten what it published since
                for stay_id in self._stays(entry):
                    self._publication.retract(_event(stay_id, reading, self._new_id(entry)))
        entry.id, entry.row = (old.id, old.row) if old else (self._new_id(entry), None)
        self._publish(entry, old, count=True)
        self.stored.put(entry, now)
        return entry.row

    def _new_id(self, entry: StoredResult) -> str:
        return self._digest(entry.patient, entry.reading.order, entry.reading.item, entry.reading.time)

    def _is_unchanged(self, entry: StoredResult) -> bool:
        reading = entry.reading
        last = self.stored.last_on_line(entry.patient, reading.code, reading.line, entry.time)
        return last is not None and _repeats(reading, last.reading) and entry.time - last.time < _REFRESH_MS

    def _withdraw(self, old: StoredResult, issued: int, now: int) -> None:
        withdrawn = old.reading._replace(status=Status.WITHDRAWN)
        entry = replace(old, reading=withdrawn, issued=max(issued, old.issued))
        self._publish(entry, old)
        self.stored.put(entry, now)

    def _stays(self, entry: StoredResult, count: bool = False) -> list[str]:
        stays = stays_for(self._index.get(entry.patient).visits, entry.reading, entry.visit, entry.place)
        if count and not stays:
            self._counts["ambiguous" if stays is None else "held"] += 1
        return [stay.id for stay in stays or ()]

    def _publish_sample(self, entry: StoredResult, last: StoredResult | None, now: int) -> None:
        """Publish a fast monitor's reading without an id, and store only the last of each minute.

        A worker also keeps only the last, so retracting that one empties the minute.
        """
        entry.stays = self._stays(entry, count=True)
        for stay_id in entry.stays:
            self._publication.send(_event(stay_id, entry.reading, ""))
        if last and not last.id and last.stays == entry.stays:
            if last.time > entry.time:
                return
            entry.row = last.row
        self.stored.put(entry, now)

    def _publish(self, entry: StoredResult, old: StoredResult | None, count: bool = False) -> None:
        """Publish the difference between the old entry and the new one."""
        entry.stays = [] if entry.reading.status == Status.WITHDRAWN else self._stays(entry, count)
        if entry.reading.code in SETTINGS:
            for one in filter(None, (entry, old)):
                key = one.patient, one.reading.code
                self._changed_settings[key] = min(one.time, self._changed_settings.get(key, one.time))
            return
        published = [_event(stay_id, old.reading, old.id) for stay_id in old.stays] if old else []
        if old and not old.id and not (entry.stays == old.stays and _repeats(entry.reading, old.reading)):
            entry.id = self._new_id(entry)
        wanted = [_event(stay_id, entry.reading, entry.id) for stay_id in entry.stays]
        for event in wanted:
            # A correction is sent even if it changes nothing here, since the state may be from a backup.
            if event not in published or (count and entry.reading.status == Status.CORRECTED):
                self._publication.send(event)
        for event in published:
            if all((event.key, event.id) != (other.key, other.id) for other in wanted):
                self._publication.retract(event)

    def publish_settings(self, now: int) -> None:
        """Publish each changed setting once, after all readings of a message are stored."""
        while self._changed_settings:
            (patient, code), since = self._changed_settings.popitem()
            stays = [stay.id for stay in self._index.get(patient).stays]
            entries = self.stored.of_code(patient, code) if stays else []
            for stay_id in stays:
                events = _setting_events(stay_id, entries)
                self._publication.restate(f"{stay_id} {code}", events, now + KEPT_FOR_MS + DAY, since)

    def repeat(self, patient: str, stay_id: str) -> None:
        """Publish all stored readings of a stay again."""
        events, settings = [], defaultdict(list)
        for entry in self.stored.of_patient(patient, -NEVER):
            if entry.reading.code in SETTINGS:
                settings[entry.reading.code].append(entry)
            elif stay_id in entry.stays:
                events.append(_event(stay_id, entry.reading, entry.id))
        for entries in settings.values():
            events += _setting_events(stay_id, entries)
        for event in events:
            self._publication.send(event)

    def forget_changed_settings(self) -> None:
        self._changed_settings.clear()

    def reassign_bed(self, bed: str, since: int, now: int) -> None:
        """Assign a bed's readings again, after a patient moved into or out of it."""
        for entry in self.stored.of_bed(bed, since):
            if (owner := self._owner(entry.place, entry.time)) != entry.patient:
                self._reassign(entry, owner, now)

    def reassign_patient(self, patient: str, since: int, now: int) -> None:
        """Assign a patient's readings again, after their stays changed."""
        for entry in self.stored.of_patient(patient, since):
            self._reassign(entry, patient, now)

    def hand_over(self, source: str, target: str, goes: Callable[[str, int], bool], now: int) -> None:
        """Give the target those of the source's readings that `goes` picks by visit number and time."""
        for entry in self.stored.of_patient(source, -NEVER):
            if goes(entry.visit, entry.time):
                self._reassign(entry, target, now)
            elif entry.reading.code in SETTINGS and entry.stays:
                self._changed_settings[target, entry.reading.code] = -NEVER

    def _reassign(self, old: StoredResult, patient: str, now: int) -> None:
        entry = replace(old, patient=patient)
        self._publish(entry, old)
        if entry != old:
            self.stored.put(entry, now)
