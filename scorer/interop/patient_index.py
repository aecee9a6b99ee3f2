"""Finds a patient by identifier, visit number or bed. Identifiers and numbers are stored as digests."""

import sqlite3
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

from pydantic import TypeAdapter, ValidationError

from scorer.interop.messages import Death, Demographics, Identifier, Move, Place, Subject
from scorer.interop.store import GatewayState
from scorer.interop.visits import Event, IcuEpisode, IcuStay, Visit, icu_episodes, stay_events
from windows.arrays import DAY

VISIT = "\nvisit"  # stands for the authority of a visit number
TEST = "test"  # part of the digest of a test patient's numbers
KEPT_FOR_MS = 190 * DAY  # a hospital outcome may follow the ICU stay by 180 days
_MAX_CACHED = 50_000
_NOTE_IDENTIFIER = (
    "insert into identifiers values (?, ?, ?, ?) on conflict do"
    " update set is_record_number = true where excluded.is_record_number > is_record_number"
)


class Ambiguous(Exception):
    """Two patients, visits or stays fit equally well."""


@dataclass
class PatientRecord:
    id: str
    born: int | None = None
    sex: str | None = None
    visits: list[Visit] = field(default_factory=list)
    died: int | None = None
    cancelled_stays: list[str] = field(default_factory=list)  # whose events an erasure must find

    @property
    def moves(self) -> set[Move]:
        return {move for visit in self.visits for move in visit.moves}

    @property
    def stays(self) -> list[IcuStay]:
        return [stay for visit in self.visits for stay in visit.stays]

    @property
    def stay_ids(self) -> list[str]:
        """Of all stays that were ever published."""
        return [stay.id for stay in self.stays] + self.cancelled_stays

    @property
    def is_test(self) -> bool:
        return bool(self.visits) and all(visit.is_test for visit in self.visits)

    def join_visits(self, visits: list[Visit]) -> Visit:
        """Merge visits that turn out to be the same one."""
        first, *others = visits
        for other in others:
            first.numbers += other.numbers
            first.accounts += other.accounts
            first.own_stays += other.own_stays
            first.moves += other.moves
            first.stays += other.stays
            first.issued |= other.issued
        self.visits = [visit for visit in self.visits if not any(visit is other for other in others)]
        return first

    def visit_numbered(self, numbers: set[str]) -> Visit | None:
        """The visit with any of these numbers, which gets the others too. Visits that share them are one."""
        if not (found := [visit for visit in self.visits if numbers.intersection(visit.numbers)]):
            return None
        visit = self.join_visits(found)
        visit.numbers = sorted({*visit.numbers, *numbers})
        return visit

    def _episodes(self, return_ms: int) -> list[tuple[Visit, IcuEpisode]]:
        """Each episode with the visit in which it began. One that soon follows another continues it."""
        each = [(visit, one) for visit in self.visits for one in icu_episodes(visit.moves, self.died)]
        apart = [stay for stay in self.stays if not stay.may_join]
        found: list[tuple[Visit, IcuEpisode]] = []
        for visit, episode in sorted(each, key=lambda pair: pair[1].span[0]):
            earlier = next((one for _, one in found[::-1] if one.is_continued_by(episode, return_ms)), None)
            is_apart = episode.moves[0].source in visit.own_stays or any(
                earlier and one.overlaps(*episode.span) and not one.overlaps(*earlier.span) for one in apart
            )
            if earlier and not is_apart:
                earlier.take_in(episode)
            else:
                found.append((visit, episode))
        return found

    def update_stays(
        self, new_id: Callable[[IcuEpisode, list[IcuStay]], str], return_ms: int
    ) -> Iterator[tuple[str, list[Event]]]:
        """Rebuild the stays from the moves. Yields each stay's id and events; a cancelled stay has none.

        A stay keeps its id while an ICU episode overlaps it. `new_id` gets an episode and the other stays.
        """
        episodes = self._episodes(return_ms)
        former = [
            (visit, stay) for visit in self.visits for stay in sorted(visit.stays, key=lambda one: one.start)
        ]
        for visit in self.visits:
            visit.stays, visit.died = [], self.died
        for visit, episode in episodes:
            fits = (
                at for at, (of, stay) in enumerate(former) if of is visit and stay.overlaps(*episode.span)
            )
            if (at := next(fits, None)) is not None:
                stay = former.pop(at)[1]
                stay.start, stay.end = episode.span
            else:
                name = new_id(episode, self.stays + [stay for _, stay in former])
                stay = IcuStay(name, self.id, *episode.span, may_join=True)
            visit.stays.append(stay)
            yield stay.id, stay_events(stay, episode, self.born, self.sex)
        self.cancelled_stays = sorted({*self.cancelled_stays, *(stay.id for _, stay in former)})
        yield from ((stay.id, []) for _, stay in former)

    def note_death(self, said: Death) -> None:
        """A message from before the death cannot take it back."""
        if said.time is not None or (self.died is not None and said.as_of >= self.died):
            self.died = said.time

    def note(self, said: Demographics) -> None:
        if said.born is not None and (self.born is None or not said.estimated):
            self.born = said.born
        self.sex = said.sex or self.sex

    def inherit(self, other: "PatientRecord") -> None:
        """Take over the facts and visits of another record of the same person."""
        self.born = self.born if self.born is not None else other.born
        self.died = self.died if self.died is not None else other.died
        self.sex, self.visits = self.sex or other.sex, self.visits + other.visits
        self.cancelled_stays += other.cancelled_stays


_RECORD = TypeAdapter(PatientRecord)


class PatientIndex:
    def __init__(self, store: GatewayState) -> None:
        self._store = store
        self._patients: dict[str, PatientRecord] = {}
        self._identified: dict[Subject, list[str]] = {}
        self._in_bed: dict[str, list[tuple[int, int, Place, str, bool]]] = {}

    def forget_cached(self) -> None:
        self._patients.clear()
        self._identified.clear()
        self._in_bed.clear()

    def get(self, patient_id: str) -> PatientRecord:
        if (patient := self._patients.get(patient_id)) is None:
            if len(self._patients) > _MAX_CACHED:
                self.forget_cached()
            record = self._store.one("select record from patients where id = ?", patient_id)
            try:
                patient = _RECORD.validate_json(record) if record else PatientRecord(patient_id)
            except ValidationError:  # whose text quotes the record
                raise sqlite3.DatabaseError("a patient's record cannot be read") from None
            self._patients[patient_id] = patient
        return patient

    def patients(self) -> Iterator[PatientRecord]:
        return map(self.get, self._store.column("select id from patients"))

    def numbers_of(self, patient_id: str) -> list[str]:
        """The digests of the patient's identifiers: the record numbers, if there are any."""
        own = self._own(patient_id)
        return [one.value for one in own if one.is_record_number] or [one.value for one in own]

    def save(self, patient: PatientRecord, now: int) -> None:
        store = self._store
        open_stays = sum(stay.end is None for stay in patient.stays)
        row = patient.id, _RECORD.dump_json(patient), open_stays, None if open_stays else now + KEPT_FOR_MS
        store.execute("replace into patients values (?, ?, ?, ?)", row)
        beds = {move.place.bed_key for move in patient.moves} - {""}
        former = store.column("delete from beds where patient = ? returning bed", patient.id)
        store.execute_many("insert into beds values (?, ?)", [(bed, patient.id) for bed in beds])
        for bed in beds.union(former):
            self._in_bed.pop(bed, None)
        self._patients[patient.id] = patient

    def remove(self, patient_id: str, survivor: str | None = None) -> None:
        store = self._store
        if survivor:
            query = "update or ignore identifiers set patient = ? where patient = ?"
            store.execute(query, (survivor, patient_id))
        store.execute("delete from patients where id = ?", (patient_id,))
        for table in ("identifiers", "beds", "persons", "identities"):
            store.execute(f"delete from {table} where patient = ?", (patient_id,))
        self.forget_cached()

    def forget(self, patient_id: str) -> None:
        """Remove a patient, and the notes on what was published of their stays."""
        for stay_id in self.get(patient_id).stay_ids:
            self._store.execute(
                "delete from published where scope between ? and ?", (stay_id, stay_id + " ~")
            )
            for table in ("dropped", "lost"):
                self._store.execute(f"delete from {table} where stay = ?", (stay_id,))
        self.remove(patient_id)

    def move_visit_numbers(self, numbers: list[str], source: str, target: str) -> None:
        query = "update or replace identifiers set patient = ? where (value, authority, patient) = (?, ?, ?)"
        self._store.execute_many(query, [(target, number, VISIT, source) for number in numbers])
        self._identified.clear()

    def _occupancies(self, bed: str) -> list[tuple[int, int, Place, str, bool]]:
        if (known := self._in_bed.get(bed)) is None:
            known = [
                (start, end, place, name, visit.is_test)
                for name in self._store.column("select patient from beds where bed = ?", bed)
                for visit in self.get(name).visits
                for start, end, place in visit.bed_intervals()
                if place.bed_key == bed
            ]
            if len(self._in_bed) < _MAX_CACHED:
                self._in_bed[bed] = known
        return known

    def knows_bed(self, place: Place) -> bool:
        return any(there.is_bed(place) for _, _, there, _, _ in self._occupancies(place.bed_key))

    def locations(self) -> Counter[str]:
        """The wards that the stored patients have been in."""
        return Counter(move.place.ward for one in self.patients() for move in one.moves if move.place.ward)

    def occupant(self, place: Place, time: int, test: bool = False) -> str | None:
        """Who was in the bed. Real and test patients have each their own beds, even of one name."""
        found = {
            name
            for start, end, there, name, is_test in self._occupancies(place.bed_key)
            if start <= time < end and is_test == test and there.is_bed(place)
        }
        if len(found) > 1:
            raise Ambiguous
        return found.pop() if found else None

    def _digests(self, subject: Subject) -> tuple[list[Identifier], list[Identifier]]:
        # A training system is often a copy of the real one, with the same numbers.
        digest = partial(self._store.digest, TEST) if subject.test else self._store.digest
        named = [one._replace(value=digest(one.value)) for one in subject.patient]
        return named, [Identifier(digest(number), VISIT) for number in subject.visit]

    def _holders(self, value: str) -> list[tuple[str, str]]:
        query = "select authority, patient from identifiers where value = ?"
        return self._store.execute(query, (value,)).fetchall()

    def _own(self, patient_id: str) -> set[Identifier]:
        query = "select value, authority, is_record_number from identifiers where patient = ?"
        return set(
            map(Identifier._make, self._store.execute(f"{query} and authority != ?", (patient_id, VISIT)))
        )

    def _contradicts(self, patient_id: str, named: list[Identifier], issuers: tuple[str, str]) -> bool:
        """Whether an authority knows this patient only by other numbers than the message's.

        `issuers` are those of the number that matched, as it is held and as the message has it.
        """
        own = self._own(patient_id)
        held, sent = (
            {one.value for one in numbers if one.is_record_number and one.authority == issuer}
            for numbers, issuer in zip((own, named), issuers, strict=True)
        )
        if held and sent and not held & sent:
            return True
        shared = {one.authority for one in own} & {one.authority for one in named} - {""}
        agreed = {(one.value, one.authority) for one in own} & {(one.value, one.authority) for one in named}
        return bool(shared - {authority for _, authority in agreed})

    def find(self, subject: Subject) -> list[str]:
        """The ids of the known patients that match. Several ids mean that these records are one person."""
        if subject in self._identified:
            return self._identified[subject]
        named, numbers = self._digests(subject)
        visiting = {
            who for one in numbers for authority, who in self._holders(one.value) if authority == VISIT
        }

        def is_confirmed(who: str) -> bool:
            visits = self.get(who).visits
            return who in visiting or any(one.last and one.last.place.is_bed(subject.place) for one in visits)

        found, unclear = set[str](), False
        for value, authority, _ in named:
            holders = {
                who
                for issuer, who in self._holders(value)
                if issuer != VISIT
                and (issuer == authority or not issuer or not authority or is_confirmed(who))
                if not self._contradicts(who, named, (issuer, authority))
            }
            if len(holders) > 1:
                holders = set(filter(is_confirmed, holders)) or holders
            unclear |= len(holders) > 1
            found |= holders if len(holders) == 1 else set()
        if named:  # a visit number alone never overrules a patient's identifier
            found |= {who for who in visiting if not self._own(who)}
        else:
            found, unclear = (visiting, False) if len(visiting) < 2 else (set(), True)
        if unclear and not found:
            raise Ambiguous
        return sorted(found)

    def has_number_from_other_issuer(self, subject: Subject) -> bool:
        """Whether a patient with a stay has one of these numbers, from another authority."""
        named, _ = self._digests(subject)
        holders = {who for one in named for issuer, who in self._holders(one.value) if issuer != VISIT}
        return any(self.get(who).stays for who in holders)

    def is_recorded(self, subject: Subject) -> bool:
        return subject in self._identified

    def record(self, subject: Subject, patient_id: str | None, now: int) -> str:
        """Note the subject's identifiers as this patient's, or as a new one's."""
        store = self._store
        named, numbers = self._digests(subject)
        if patient_id is None:
            erasures = filter(None, [store.fact("erasures")])  # so an erased patient never gets the same ids
            patient_id = store.digest("patient", *named, *numbers, *erasures)
            while store.one("select 1 from patients where id = ?", patient_id):
                patient_id = store.digest(patient_id)
            self.save(PatientRecord(patient_id), now)
        else:
            query = "update patients set expires = ? where id = ? and expires < ?"
            store.execute(query, (now + KEPT_FOR_MS, patient_id, now + KEPT_FOR_MS - DAY))
        before, own = store.changes, self._own(patient_id)
        for value, authority, is_record_number in named + numbers:
            # Once its issuer is known, a number no longer matches the same number of any other.
            if authority not in ("", VISIT):
                query = "delete from identifiers where (value, authority, patient) = (?, '', ?)"
                store.execute(query, (value, patient_id))
            if authority or all(one.value != value for one in own):
                store.execute(_NOTE_IDENTIFIER, (value, authority, patient_id, is_record_number))
        if store.changes != before or len(self._identified) > _MAX_CACHED:
            self._identified.clear()
        self._identified[subject] = [patient_id]
        return patient_id
