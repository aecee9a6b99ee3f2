"""From notices to events: follows the patients through the hospital, and gives their stays pseudonyms."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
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
    Move,
    Movement,
    Notice,
    Results,
    Subject,
)
from scorer.interop.patient_index import Ambiguous, Patient, Registry
from scorer.interop.publication import Publication
from scorer.interop.results import ResultFiling
from scorer.interop.store import Store
from scorer.interop.visits import LOOK_BACK, Event, Spell, Stay, Visit, spells, stay_events
from windows.arrays import NEVER


def _moves(patient: Patient) -> set[Move]:
    return {move for visit in patient.visits for move in visit.moves}


def _stays(patient: Patient) -> list[Stay]:
    return [stay for visit in patient.visits for stay in visit.stays]


def _overlap(stay: Stay, start: int, end: int | None) -> bool:
    return stay.start == start or (
        (end is None or stay.start < end) and (stay.end is None or start < stay.end)
    )


def _fold(patient: Patient, visits: Sequence[Visit]) -> Visit:
    """Make one of visits that turn out to be the same."""
    first, *others = visits
    for other in others:
        first.numbers += other.numbers
        first.moves += other.moves
        first.stays += other.stays
        first.issued |= other.issued
    patient.visits = [visit for visit in patient.visits if not any(visit is other for other in others)]
    return first


class Router:
    """Call it within a transaction of the store."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.tally: Counter[str] = Counter()  # readings held, and what was left out by its cause
        self._registry, self.publication = Registry(store), Publication(store)
        self._results = ResultFiling(store, self._registry, self.publication, self.tally)
        definitions = store.execute("select reference, resource from definitions")
        self.definitions: dict[str, Any] = {name: orjson.loads(resource) for name, resource in definitions}

    def take(self, name: str, notices: Sequence[Notice], now: int) -> list[Event]:
        """The events of one message, or none for a resend. `name`, if any, is the same only for a resend."""
        store = self._store
        # What a device says counts once by itself, and is too frequent to be remembered.
        of_device = all(isinstance(one, Results) and one.is_of_device for one in notices)
        digest = "" if of_device or not name else store.digest(name)
        if digest and store.one("select 1 from messages where digest = ?", digest):
            self.tally["resent"] += 1
            return []
        understood = True
        for notice in notices:
            try:
                self._apply(notice, now)
            except Ambiguous:
                self.tally["ambiguous"] += 1
                understood = False
        self._results.settle(now)
        if digest and understood:
            of_census = any(isinstance(one, Movement) and one.action == "census" for one in notices)
            store.execute(
                "insert into messages values (?, ?)",
                (digest, None if of_census else now + result_store.KEPT_FOR),
            )
        return self.publication.take()

    def abandon(self) -> None:
        """Forget what was worked out in a transaction that is rolled back."""
        self._registry.forget_cached()
        self._results.forget_unsettled()
        self.tally.clear()
        self.publication.take()

    def _apply(self, notice: Notice, now: int) -> None:
        if isinstance(notice, Definition):
            row = notice.reference, orjson.dumps(notice.resource)
            self._store.execute("replace into definitions values (?, ?)", row)
            self.definitions[notice.reference] = notice.resource
            return
        subject = notice.subject
        named = bool(subject.patient or subject.visit)
        if isinstance(notice, Results):
            if named or subject.place.bed or (notice.restates and not notice.readings):
                self._results.file(notice, self._identify(subject, now).id if named else None, now)
            else:
                self.tally["no_patient"] += 1
        elif not named:
            self.tally["no_patient"] += 1
        elif subject.test and self._concerns_a_real_visit(notice):
            self.tally["test_message"] += 1
        elif isinstance(notice, Merge):
            self._merge(notice, now)
        else:
            with self._changing(self._identify(subject, now), now) as patient:
                self._change(patient, notice, now)

    def _concerns_a_real_visit(
        self, notice: Demographics | Movement | Cancellation | EncounterState | Merge
    ) -> bool:
        """One that production messages opened. A census does not say which kind its patients are."""
        subjects = [notice.subject, notice.prior] if isinstance(notice, Merge) else [notice.subject]
        patients = [self._registry.get(name) for subject in subjects for name in self._registry.find(subject)]
        arrivals = [move for patient in patients for move in _moves(patient) if move.kind == "admit"]
        return any(not move.test and move.source != CENSUS for move in arrivals)

    def _identify(self, subject: Subject, now: int) -> Patient:
        registry = self._registry
        found = registry.find(subject)
        if registry.is_recorded(subject):
            return registry.get(found[0])
        if sum(bool(_stays(registry.get(name))) for name in found) > 1:
            raise Ambiguous  # only a merge message may join two patients who each have stays
        if not found and registry.has_namesake(subject):
            # Most likely two names for one issuer, which the site must say.
            self.tally["other_authority"] += 1
        return registry.get(registry.record(subject, self._unite(found, now), now))

    def _unite(self, names: list[str], now: int) -> str | None:
        """Make one patient of these. The one whose stay began first goes on, and so does that stay."""
        if len(names) < 2:
            return names[0] if names else None
        patients = [self._registry.get(name) for name in names]
        heir, *others = sorted(patients, key=lambda one: min((s.start for s in _stays(one)), default=2**63))
        with self._changing(heir, now, wholly=True):
            for other in others:
                heir.inherit(other)
                self._results.settle(now)
                self._results.ledger.hand_over(other.id, heir.id)
                self._registry.remove(other.id, heir.id)
            in_icu = [visit for visit in heir.visits if any(stay.end is None for stay in visit.stays)]
            if in_icu:
                _fold(heir, in_icu)
        return heir.id

    def _merge(self, merge: Merge, now: int) -> None:
        registry = self._registry
        prior = merge.prior if merge.prior.patient else merge.prior._replace(patient=merge.subject.patient)
        name = self._unite(sorted({*registry.find(merge.subject), *registry.find(prior)}), now)
        name = registry.record(prior, registry.record(merge.subject, name, now), now)
        numbers = [self._store.digest(number) for number in merge.subject.visit + prior.visit]
        with self._changing(registry.get(name), now) as patient:
            if prior.visit and (same := [one for one in patient.visits if set(numbers) & set(one.numbers)]):
                visit = _fold(patient, same)
                visit.numbers = sorted({*visit.numbers, *numbers})

    def _visit(self, patient: Patient, notice: Movement | Cancellation | EncounterState) -> Visit:
        subject = notice.subject
        numbers = {self._store.digest(number) for number in subject.visit}
        found = [visit for visit in patient.visits if numbers.intersection(visit.numbers)]
        if found:
            found = [_fold(patient, found)]
        else:
            admits = not isinstance(notice, Cancellation) and (
                not isinstance(notice, Movement) or notice.move.kind == "admit"
            )
            places = [subject.place, notice.origin] if isinstance(notice, Movement) else [subject.place]
            current = [visit for visit in patient.visits if visit.is_open]
            in_bed = [one for one in current if one.last and any(map(one.last.place.is_bed, places))]
            if not numbers:
                found = in_bed or current or patient.visits[-1:]
            else:  # only one that has no number, as from a census, or that is plainly this one
                arrives = isinstance(notice, EncounterState) or (
                    isinstance(notice, Movement) and notice.move.icu
                )
                unnumbered = [one for one in current if not one.numbers and (arrives or one.is_near(places))]
                found = unnumbered if admits else in_bed or unnumbered
        if len(found) > 1:
            raise Ambiguous
        if not found:
            patient.visits.append(Visit())
        visit = found[0] if found else patient.visits[-1]
        visit.numbers = sorted({*visit.numbers, *numbers})
        return visit

    def _change(
        self, patient: Patient, notice: Demographics | Movement | Cancellation | EncounterState, now: int
    ) -> None:
        if isinstance(notice, Demographics):
            patient.note(notice)
        elif isinstance(notice, Cancellation):
            self._visit(patient, notice).cancel(notice)
        elif isinstance(notice, EncounterState):
            self._visit(patient, notice).restate(notice, now)
        elif notice.action == "update":
            self._visit(patient, notice).update(notice)
        elif notice.action == "add" or all(
            stay.end and stay.end < notice.move.time for stay in _stays(patient)
        ):
            self._visit(patient, notice).add(notice)  # the feed knows better than a census

    @contextmanager
    def _changing(self, patient: Patient, now: int, wholly: bool = False) -> Iterator[Patient]:
        """Afterwards, tell the topic what has become of the patient's stays, and attach the results."""
        moves, starts = _moves(patient), {(stay.id, stay.start) for stay in _stays(patient)}
        yield patient
        for visit in patient.visits:
            self._review(patient, visit)
        patient.visits = [visit for visit in patient.visits if visit.moves or visit.issued]
        self._registry.save(patient, now)
        changed = _moves(patient) ^ moves
        starts ^= {(stay.id, stay.start) for stay in _stays(patient)}
        times = [move.time for move in changed] + [-NEVER] * wholly
        for bed in {move.place.bed_key for move in moves | changed} - {""} if times else ():
            self._results.refile_bed(bed, min(times), now)
        if times := times + [start - LOOK_BACK for _, start in starts]:
            self._results.refile_patient(patient.id, min(times), now)

    def _review(self, patient: Patient, visit: Visit) -> None:
        """A stay keeps its id for as long as the visit has a spell in the ICU that overlaps it."""
        former, visit.stays = sorted(visit.stays, key=lambda stay: stay.start), []
        for spell in spells(visit.moves):
            start, end = spell.moves[0].time, spell.end.time if spell.end else None
            if old := next((stay for stay in former if _overlap(stay, start, end)), None):
                former.remove(old)
            name = old.id if old else self._new_stay_id(patient, spell, former)
            visit.stays.append(stay := Stay(name, old.patient_id if old else patient.id, start, end))
            self.publication.restate(name, stay_events(stay, spell, patient.born, patient.sex), None)
        for stay in former:
            self.publication.restate(stay.id, [], None)

    def _new_stay_id(self, patient: Patient, spell: Spell, former: list[Stay]) -> str:
        """The same again for an admission that is cancelled and then made anew."""
        name, taken = self._store.digest(patient.id, spell.moves[0].time), [*_stays(patient), *former]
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
            scopes = [(stay.id,) for stay in _stays(self._registry.get(name))]
            store.execute_many("delete from published where scope = ?", scopes)
            self._registry.remove(name)
