"""Turns mapped messages into events: follows each patient, and gives each stay a pseudonym."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import orjson

from scorer.interop import result_store
from scorer.interop.identity_book import IdentityBook
from scorer.interop.messages import (
    Cancellation,
    Death,
    Definition,
    Demographics,
    EncounterState,
    Identification,
    Merge,
    Message,
    Movement,
    Omission,
    Reading,
    Results,
    Subject,
    VisitMove,
)
from scorer.interop.patient_index import Ambiguous, PatientIndex, PatientRecord
from scorer.interop.publication import Publication
from scorer.interop.recovery import Recovery
from scorer.interop.resends import Resends, Sending
from scorer.interop.results import ResultRouter
from scorer.interop.store import GatewayState
from scorer.interop.unknowns import Unknown, UnknownList
from scorer.interop.visits import LOOK_BACK_MS, RETURN_MS, Event, IcuEpisode, IcuStay, Visit
from windows.arrays import NEVER

_Change = Demographics | Death | Movement | Cancellation | EncounterState


def explained(reason: str) -> str:
    """A reason for leaving something out, with what to do about it if the word alone does not say."""
    if reason == "test_message":
        return f"{reason} (processing id T or D, or HTEST: if it is live, name it in production_senders)"
    return reason


class _RealPatient(Exception):
    """A training message is about a real patient or bed, or about nobody whom training has admitted."""


class Router:
    """Applies messages to the state. Call it within a transaction of the store."""

    def __init__(self, store: GatewayState, return_ms: int = RETURN_MS, identify: bool = False) -> None:
        self._store, self._return_ms, self._resends = store, return_ms, Resends(store)
        self.counts: Counter[str] = Counter()  # readings held, and what was left out by its cause
        self.omissions: list[Omission] = []  # the parts of the last message that found no stay
        self.index, self.publication = PatientIndex(store), Publication(store)
        self._results = ResultRouter(store, self.index, self.publication, self.counts)
        self.recovery = Recovery(store, self.index, self.publication, self._results)
        self._erasures = store.fact("erasures")
        self._identities = IdentityBook(store, self.index, identify)
        self.unknowns = UnknownList(store)
        definitions = store.execute("select reference, resource from definitions")
        self.definitions: dict[str, Any] = {name: orjson.loads(resource) for name, resource in definitions}

    def take(
        self,
        sending: Sending | None,
        messages: list[Message],
        now: int,
        identifications: Sequence[Identification] = (),
    ) -> list[Event]:
        """The events of one HL7 or FHIR message. A resend under the same code map gives none."""
        self.omissions = []
        # A device's messages are too frequent to remember, and a repeated one changes nothing.
        if all(isinstance(one, Results) and one.is_of_device for one in messages):
            sending = None
        seen = sending and self._resends.seen(sending, messages, now)
        if seen == "same":
            self.counts["resent"] += 1
            for said in identifications:
                self._identities.note(said._replace(issued=0))
            return []
        left_out = set()
        for message in messages:
            try:
                self._apply(message, now, again=bool(seen))
            except Ambiguous:
                self.counts["ambiguous"] += 1
                left_out.add("ambiguous")
                self._name(message, "ambiguous")
            except _RealPatient:
                self.counts["test_message"] += "test_message" not in left_out
                left_out.add("test_message")
                self._name(message, "test_message")
        self._results.publish_settings(now)
        for said in identifications:
            self._identities.note(said)
        if sending and not left_out:
            of_census = any(isinstance(one, Movement) and one.action == "census" for one in messages)
            self._resends.remember(sending, None if of_census else now + result_store.KEPT_FOR_MS)
        return self.publication.take()

    def send_lost(self, patient_id: str) -> list[Event]:
        """The admission comes last, since a worker scores nothing before it. So no row lacks a reading."""
        self.recovery.send_lost(self.index.get(patient_id))
        return sorted(self.publication.take(), key=lambda one: one.code == "admit")

    def notice_erasures(self) -> None:
        """Another process erases patients, so what is cached may be gone."""
        if (erasures := self._store.fact("erasures")) != self._erasures:
            self._erasures = erasures
            self.discard_uncommitted()

    def _name(self, message: Message, reason: str, readings: list[Reading] | None = None) -> None:
        if isinstance(message, Results):
            self.omissions += message.omissions(readings or message.readings, reason)

    def _file(self, results: Results, patient: str | None, now: int, again: bool) -> None:
        if ambiguous := self._results.file(results, patient, now, again):
            self._name(results, "ambiguous", ambiguous)

    def discard_uncommitted(self) -> None:
        """Forget what was worked out in a transaction that is rolled back."""
        self.index.forget_cached()
        self._identities.forget_cached()
        self._results.forget_changed_settings()
        self.counts.clear()
        self.publication.take()

    def _apply(self, message: Message, now: int, again: bool) -> None:
        if isinstance(message, Definition):
            self._define(message, now)
            return
        subject = message.subject
        named = bool(subject.patient or subject.visit)
        if isinstance(message, Results):
            if subject.test:
                self._file(message, self._test_patient(message), now, again)
            elif named:
                self._file(message, self._identify(subject, now).id, now, again)
            elif subject.place.bed or (message.restates and not message.readings):
                self._file(message, None, now, again)
                if subject.place.bed and not self.index.knows_bed(subject.place):
                    self.counts["unknown_bed"] += 1
                    self.unknowns.add([Unknown.of_bed(*subject.place)])
            else:
                self.counts["no_patient"] += 1
                self._name(message, "no_patient")
            return
        if not named:
            self.counts["no_patient"] += 1
            return
        if subject.test:
            message = replace(message, subject=self._test_subject(subject))
            if isinstance(message, Merge | VisitMove):
                message = replace(message, prior=self._test_subject(message.prior))
        if isinstance(message, Merge):
            self._merge(message, now)
        elif isinstance(message, VisitMove):
            self._move_visit(message, now)
        elif not (again and isinstance(message, Cancellation)):  # which would now cancel another move
            with self._changing(self._identify(message.subject, now), now) as patient:
                self._change(patient, message, now, again)

    def _define(self, definition: Definition, now: int) -> None:
        reference, resource = definition.reference, definition.resource
        # A sender that creates resources may repeat an id, and the results of its first use must stand.
        if definition.unfit_for and (definition.is_update or reference not in self.definitions):
            withdrawal = Results(Subject(), [], restates=reference, anywhere=True, only=definition.unfit_for)
            self._results.file(withdrawal, None, now)
        if resource["resourceType"] == "Specimen":  # unlike beds and drugs, these are without number
            resource = resource | {"expires": now + result_store.KEPT_FOR_MS}
            resource.pop("identifier", None)
        self._store.execute("replace into definitions values (?, ?)", (reference, orjson.dumps(resource)))
        self.definitions[reference] = resource

    def _test_subject(self, subject: Subject) -> Subject:
        """The subject of a training message, unless it names a real patient and no test patient."""
        index, real = self.index, subject._replace(test=False)
        if any(index.get(name).visits for name in index.find(subject)):
            return subject
        known = [patient for patient in map(index.get, index.find(real)) if patient.visits]
        if not all(patient.is_test for patient in known):
            raise _RealPatient
        return real if known else subject  # 0.1.0 kept test patients among the real ones

    def _test_patient(self, results: Results) -> str:
        subject, index = results.subject, self.index
        if subject.patient or subject.visit:
            found = [name for name in index.find(self._test_subject(subject)) if index.get(name).visits]
        else:
            times = [reading.time for reading in results.readings if reading.time is not None]
            found = list(
                filter(None, [index.occupant(subject.place, max(times, default=results.issued), True)])
            )
        if len(found) != 1:
            raise _RealPatient
        return found[0]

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
                self._identities.merge(other.id, survivor.id)
                self.index.remove(other.id, survivor.id)
            in_icu = [visit for visit in survivor.visits if any(stay.end is None for stay in visit.stays)]
            if in_icu:
                survivor.join_visits(in_icu)
        return survivor.id

    def _merge(self, merge: Merge, now: int) -> None:
        index = self.index
        prior = merge.prior if merge.prior.patient else merge.prior._replace(patient=merge.subject.patient)
        name = self._merge_patients(sorted({*index.find(merge.subject), *index.find(prior)}), now)
        name = index.record(prior, index.record(merge.subject, name, now), now)
        self._identities.replace_numbers(name, merge.subject, prior)
        numbers = [self._store.digest(number) for number in merge.subject.visit + prior.visit]
        with self._changing(index.get(name), now) as patient:
            if prior.visit:
                patient.visit_numbered(set(numbers))

    def _move_visit(self, move: VisitMove, now: int) -> None:
        """Give a visit, its stays and its readings to another patient. The two patients stay apart."""
        index, digest = self.index, self._store.digest
        target_id = self._identify(move.subject._replace(visit=()), now).id
        numbers = set(map(digest, move.prior.visit))
        for source in map(
            index.get, index.find(move.prior._replace(visit=()) if move.prior.patient else move.prior)
        ):
            visits = [one for one in source.visits if numbers.intersection(one.numbers + one.accounts)]
            # The account of a visit is unknown if its messages had none, or if 0.1.0 stored it.
            visits = visits or [one for one in source.visits if one.is_open and not one.accounts]
            if len(visits) > 1 and not any(
                numbers.intersection(one.numbers + one.accounts) for one in visits
            ):
                raise Ambiguous
            for visit in visits:
                if source.id != target_id:
                    self._hand_over(visit, source, index.get(target_id), now)
                if len(visits) == 1:
                    visit.numbers = sorted({*visit.numbers, *map(digest, move.subject.visit)})
        with self._changing(self._identify(move.subject, now), now) as patient:
            patient.visit_numbered(set(map(digest, move.subject.visit)))

    def _hand_over(self, visit: Visit, source: PatientRecord, target: PatientRecord, now: int) -> None:
        own, intervals = {*visit.numbers, *visit.accounts}, visit.bed_intervals()
        others = {number for one in source.visits if one is not visit for number in one.numbers}
        start, end = (intervals[0][0], NEVER if visit.is_open else intervals[-1][0]) if intervals else (0, 0)

        def is_of_visit(number: str, time: int) -> bool:
            return number in own or (number not in others and start <= time <= end)

        with self._changing(target, now, wholly=True), self._changing(source, now, wholly=True):
            source.visits = [one for one in source.visits if one is not visit]
            target.visits.append(visit)
            for stay in visit.stays:
                stay.patient_id = target.id
            target.visit_numbered(set(visit.numbers))
            self.index.save(source, now)
            self.index.save(target, now)
            self.index.move_visit_numbers(sorted(own), source.id, target.id)
            self._identities.move_visit(visit, source.id, target.id)
            self._results.hand_over(source.id, target.id, is_of_visit, now)

    def _visit(self, patient: PatientRecord, message: Movement | Cancellation | EncounterState) -> Visit:
        subject = message.subject
        numbers = {self._store.digest(number) for number in subject.visit}
        if numbered := patient.visit_numbered(numbers):
            found = [numbered]
        elif isinstance(message, Cancellation) and message.kind == "visit":  # never guess what to delete
            found = [] if numbers else patient.visits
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
        if isinstance(message, Movement) and message.account:
            visit.accounts = sorted({*visit.accounts, self._store.digest(message.account)})
        return visit

    def _change(self, patient: PatientRecord, message: _Change, now: int, again: bool) -> None:
        if isinstance(message, Demographics):
            patient.note(message)
        elif isinstance(message, Death):
            patient.note_death(message)
        elif isinstance(message, Cancellation):
            self._visit(patient, message).cancel(message)
        elif isinstance(message, EncounterState):
            visit = self._visit(patient, message)
            if not message.source and len(visit.issued) > 1:
                raise Ambiguous  # the number may be of the hospital's encounter, or of one that is part of it
            visit.restate(replace(message, source=message.source or next(iter(visit.issued), "")), now)
        elif message.action == "update":
            self._visit(patient, message).update(message)
        elif message.action == "add" or all(one.end and one.end < message.move.time for one in patient.stays):
            self._visit(patient, message).add(message, again)  # a census row never overrides the feed

    @contextmanager
    def _changing(self, patient: PatientRecord, now: int, wholly: bool = False) -> Iterator[PatientRecord]:
        """After the block, publish the changes to the patient's stays and assign their results again."""

        def bounds() -> set[tuple[str, int]]:
            """The times from which readings belong to each stay, and after which they do not."""
            starts = {(stay.id, stay.start - LOOK_BACK_MS) for stay in patient.stays}
            return starts | {(stay.id, stay.end) for stay in patient.stays if stay.end is not None}

        moves, former_bounds, died = patient.moves, bounds(), patient.died
        yield patient
        for stay_id, events in patient.update_stays(partial(self._new_stay_id, patient.id), self._return_ms):
            self.publication.restate(stay_id, events, None)
        patient.visits = [one for one in patient.visits if one.moves or one.issued or one.cancelled]
        self.index.save(patient, now)
        self._identities.restate(patient.id)
        changed = patient.moves ^ moves
        times = [-NEVER] if wholly else [move.time for move in changed]
        times += [time for time in {died} ^ {patient.died} if time is not None]
        for bed in {move.place.bed_key for move in moves | changed} - {""} if times else ():
            self._results.reassign_bed(bed, min(times), now)
        if times := times + [time for _, time in former_bounds ^ bounds()]:
            self._results.reassign_patient(patient.id, min(times), now)
        for place in {move.place for move in changed if move.place.bed}:
            self.unknowns.forget_bed(*place)
        self.recovery.send_lost(patient)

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
        self.recovery.before_expiry(now)
        for table in ("readings", "published", "messages", "aliases", "deletions", "order_ends"):
            store.execute(f"delete from {table} where expires < ?", (now,))
        for name in [name for name, one in self.definitions.items() if one.get("expires", NEVER) < now]:
            store.execute("delete from definitions where reference = ?", (name,))
            del self.definitions[name]
        for name in store.column("select id from patients where expires < ? limit 1000", now):
            self.index.forget(name)
