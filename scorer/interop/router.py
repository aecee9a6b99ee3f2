"""Turns mapped messages into events: follows each patient, and gives each stay a pseudonym."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import orjson

from scorer.interop import result_store
from scorer.interop.messages import (
    CENSUS,
    Cancellation,
    Definition,
    Demographics,
    EncounterState,
    Merge,
    Message,
    Movement,
    Results,
    Subject,
)
from scorer.interop.patient_index import Ambiguous, PatientIndex, PatientRecord
from scorer.interop.publication import Publication
from scorer.interop.results import ResultRouter
from scorer.interop.store import Store
from scorer.interop.unknowns import UnknownList
from scorer.interop.visits import LOOK_BACK_MS, Event, IcuEpisode, IcuStay, Visit
from windows.arrays import NEVER

_Change = Demographics | Movement | Cancellation | EncounterState


def _merge_visits(patient: PatientRecord, visits: Sequence[Visit]) -> Visit:
    """Merge visits that turn out to be the same one."""
    first, *others = visits
    for other in others:
        first.numbers += other.numbers
        first.moves += other.moves
        first.stays += other.stays
        first.issued |= other.issued
    patient.visits = [visit for visit in patient.visits if not any(visit is other for other in others)]
    return first


class Router:
    """Applies messages to the state. Call it within a transaction of the store."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.counts: Counter[str] = Counter()  # readings held, and what was left out by its cause
        self.index, self.publication = PatientIndex(store), Publication(store)
        self._results = ResultRouter(store, self.index, self.publication, self.counts)
        self.unknowns = UnknownList(store)
        definitions = store.execute("select reference, resource from definitions")
        self.definitions: dict[str, Any] = {name: orjson.loads(resource) for name, resource in definitions}

    def take(self, name: str, messages: Sequence[Message], now: int) -> list[Event]:
        """The events of one HL7 or FHIR message. A message whose `name` was seen before gives none."""
        store = self._store
        # A device's messages are too frequent to remember, and a repeated one changes nothing.
        of_device = all(isinstance(one, Results) and one.is_of_device for one in messages)
        digest = "" if of_device or not name else store.digest(name)
        if digest and store.one("select 1 from messages where digest = ?", digest):
            self.counts["resent"] += 1
            return []
        understood = True
        for message in messages:
            try:
                self._apply(message, now)
            except Ambiguous:
                self.counts["ambiguous"] += 1
                understood = False
        self._results.publish_settings(now)
        if digest and understood:
            of_census = any(isinstance(one, Movement) and one.action == "census" for one in messages)
            expires = None if of_census else now + result_store.KEPT_FOR_MS
            store.execute("insert into messages values (?, ?)", (digest, expires))
        return self.publication.take()

    def discard_uncommitted(self) -> None:
        """Forget what was worked out in a transaction that is rolled back."""
        self.index.forget_cached()
        self._results.forget_changed_settings()
        self.counts.clear()
        self.publication.take()

    def _apply(self, message: Message, now: int) -> None:
        if isinstance(message, Definition):
            row = message.reference, orjson.dumps(message.resource)
            self._store.execute("replace into definitions values (?, ?)", row)
            self.definitions[message.reference] = message.resource
            return
        subject = message.subject
        named = bool(subject.patient or subject.visit)
        if isinstance(message, Results):
            if named or subject.place.bed or (message.restates and not message.readings):
                self._results.file(message, self._identify(subject, now).id if named else None, now)
            else:
                self.counts["no_patient"] += 1
        elif not named:
            self.counts["no_patient"] += 1
        elif subject.test and self._concerns_a_real_visit(message):
            self.counts["test_message"] += 1
        elif isinstance(message, Merge):
            self._merge(message, now)
        else:
            with self._changing(self._identify(subject, now), now) as patient:
                self._change(patient, message, now)

    def _concerns_a_real_visit(self, message: _Change | Merge) -> bool:
        """Whether production messages admitted this patient. A census row does not count as one."""
        subjects = [message.subject, message.prior] if isinstance(message, Merge) else [message.subject]
        patients = [self.index.get(name) for subject in subjects for name in self.index.find(subject)]
        arrivals = [move for patient in patients for move in patient.moves if move.kind == "admit"]
        return any(not move.test and move.source != CENSUS for move in arrivals)

    def _identify(self, subject: Subject, now: int) -> PatientRecord:
        index = self.index
        found = index.find(subject)
        if index.is_recorded(subject):
            return index.get(found[0])
        if sum(bool(index.get(name).stays) for name in found) > 1:
            raise Ambiguous  # only a merge message may join two patients who each have stays
        if not found and index.has_number_from_other_issuer(subject):
            # Most likely two names for one issuer, which the site must say.
            self.counts["other_authority"] += 1
        return index.get(index.record(subject, self._merge_patients(found, now), now))

    def _merge_patients(self, names: list[str], now: int) -> str | None:
        """Merge these patients. The record with the earliest stay survives, and so does that stay."""
        if len(names) < 2:
            return names[0] if names else None
        patients = [self.index.get(name) for name in names]
        survivor, *others = sorted(patients, key=lambda one: min((s.start for s in one.stays), default=2**63))
        with self._changing(survivor, now, wholly=True):
            for other in others:
                survivor.inherit(other)
                self._results.publish_settings(now)
                self._results.stored.reassign(other.id, survivor.id)
                self.index.remove(other.id, survivor.id)
            in_icu = [visit for visit in survivor.visits if any(stay.end is None for stay in visit.stays)]
            if in_icu:
                _merge_visits(survivor, in_icu)
        return survivor.id

    def _merge(self, merge: Merge, now: int) -> None:
        index = self.index
        prior = merge.prior if merge.prior.patient else merge.prior._replace(patient=merge.subject.patient)
        name = self._merge_patients(sorted({*index.find(merge.subject), *index.find(prior)}), now)
        name = index.record(prior, index.record(merge.subject, name, now), now)
        numbers = [self._store.digest(number) for number in merge.subject.visit + prior.visit]
        with self._changing(index.get(name), now) as patient:
            if prior.visit and (same := patient.visits_numbered(set(numbers))):
                visit = _merge_visits(patient, same)
                visit.numbers = sorted({*visit.numbers, *numbers})

    def _visit(self, patient: PatientRecord, message: Movement | Cancellation | EncounterState) -> Visit:
        subject = message.subject
        numbers = {self._store.digest(number) for number in subject.visit}
        if found := patient.visits_numbered(numbers):
            found = [_merge_visits(patient, found)]
        else:
            is_encounter = isinstance(message, EncounterState)
            move = message.move if isinstance(message, Movement) else None
            admits = is_encounter or (move and move.kind == "admit")
            places = [subject.place, message.origin] if isinstance(message, Movement) else [subject.place]
            current = [visit for visit in patient.visits if visit.is_open]
            in_bed = [one for one in current if one.last and any(map(one.last.place.is_bed, places))]
            if not numbers:
                found = in_bed or current or patient.visits[-1:]
            else:  # a new number may belong to a visit without one (from a census), or to the one in the bed
                arrives = is_encounter or (move and move.icu)
                unnumbered = [one for one in current if not one.numbers and (arrives or one.is_near(places))]
                found = unnumbered if admits else in_bed or unnumbered
        if len(found) > 1:
            raise Ambiguous
        if not found:
            patient.visits.append(Visit())
        visit = found[0] if found else patient.visits[-1]
        visit.numbers = sorted({*visit.numbers, *numbers})
        return visit

    def _change(self, patient: PatientRecord, message: _Change, now: int) -> None:
        if isinstance(message, Demographics):
            patient.note(message)
        elif isinstance(message, Cancellation):
            self._visit(patient, message).cancel(message)
        elif isinstance(message, EncounterState):
            self._visit(patient, message).restate(message, now)
        elif message.action == "update":
            self._visit(patient, message).update(message)
        elif message.action == "add" or all(one.end and one.end < message.move.time for one in patient.stays):
            self._visit(patient, message).add(message)  # a census row never overrides the feed

    @contextmanager
    def _changing(self, patient: PatientRecord, now: int, wholly: bool = False) -> Iterator[PatientRecord]:
        """After the block, publish the changes to the patient's stays and assign their results again."""
        moves, starts = patient.moves, {(stay.id, stay.start) for stay in patient.stays}
        yield patient
        for stay_id, events in patient.update_stays(partial(self._new_stay_id, patient.id)):
            self.publication.restate(stay_id, events, None)
        patient.visits = [visit for visit in patient.visits if visit.moves or visit.issued]
        self.index.save(patient, now)
        changed = patient.moves ^ moves
        starts ^= {(stay.id, stay.start) for stay in patient.stays}
        times = [-NEVER] if wholly else [move.time for move in changed]
        for bed in {move.place.bed_key for move in moves | changed} - {""} if times else ():
            self._results.reassign_bed(bed, min(times), now)
        if times := times + [start - LOOK_BACK_MS for _, start in starts]:
            self._results.reassign_patient(patient.id, min(times), now)

    def _new_stay_id(self, patient_id: str, episode: IcuEpisode, taken: list[IcuStay]) -> str:
        """An admission that is cancelled and then sent again gets the same id again."""
        name = self._store.digest(patient_id, episode.moves[0].time)
        while any(stay.id == name for stay in taken):
            name = self._store.digest(name)
        return name

    def open_stays(self) -> int:
        return int(self._store.one("select total(open_stays) from patients where expires is null"))

    def expire(self, now: int) -> None:
        store = self._store
        for table in ("readings", "published", "messages"):
            store.execute(f"delete from {table} where expires < ?", (now,))
        for name in store.column("select id from patients where expires < ? limit 1000", now):
            scopes = [(stay.id,) for stay in self.index.get(name).stays]
            store.execute_many("delete from published where scope = ?", scopes)
            self.index.remove(name)
