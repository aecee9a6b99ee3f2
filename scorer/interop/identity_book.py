"""Keeps record numbers and names for `--identify`. Nothing else in the state holds them as they were sent."""

import sqlite3
from dataclasses import dataclass, field

from pydantic import TypeAdapter

from scorer.errors import UnusableInput
from scorer.interop.fhir.references import is_assigned
from scorer.interop.identity import IDENTITY, Identity
from scorer.interop.messages import Identification, Identifier, Subject, main_number
from scorer.interop.patient_index import Ambiguous, PatientIndex
from scorer.interop.store import GatewayState
from scorer.interop.visits import IcuStay, Visit

_MAX_REGISTRATIONS = 20
_MAX_REMEMBERED = 50_000


@dataclass
class _Registration:
    """What the senders last said of a patient under one number."""

    number: str
    identifiers: tuple[Identifier, ...]
    reference: str
    name: tuple[str, str]
    issued: int


@dataclass
class _Person:
    """It is stored as JSON, so its field names are part of the state format."""

    registrations: list[_Registration] = field(default_factory=list)
    visit_numbers: list[str] = field(default_factory=list)  # the newest first
    # What a merge or a change of number has replaced. A late message with one must not bring it back.
    former_numbers: list[str] = field(default_factory=list)
    former_visit_numbers: list[str] = field(default_factory=list)

    def note(self, said: Identification) -> None:
        self.visit_numbers[:0] = [one for one in said.subject.visit if one not in self.visit_numbers]
        if not (number := main_number(said.subject.patient)):
            return
        new = _Registration(number, said.identifiers, said.reference, said.name, said.issued)
        if old := next((one for one in self.registrations if one.number == number), None):
            self.registrations.remove(old)
            first, other = (new, old) if said.issued and said.issued >= old.issued else (old, new)
            identifiers, reference = (
                first.identifiers or other.identifiers,
                first.reference or other.reference,
            )
            name = first.name if any(first.name) else other.name
            new = _Registration(number, identifiers, reference, name, first.issued)
        self.registrations = sorted([*self.registrations, new], key=self._rank)[:_MAX_REGISTRATIONS]

    def _is_former(self, registration: _Registration) -> bool:
        return not {registration.number, main_number(registration.identifiers)}.isdisjoint(
            self.former_numbers
        )

    def _rank(self, registration: _Registration) -> tuple[bool, int, str]:
        return self._is_former(registration), -registration.issued, registration.number

    def identity(self, visit_number: str | None, encounter: str | None) -> Identity:
        ranked = sorted(self.registrations, key=self._rank)
        current = [one for one in ranked if not self._is_former(one)]
        numbers = [one for registration in current for one in registration.identifiers]
        numbers = sorted(dict.fromkeys(numbers), key=lambda one: not one.is_record_number)
        numbers = [one for one in numbers if one.value not in self.former_numbers]
        reference = next((one.reference for one in current if one.reference), None)
        family, given = next((one.name for one in ranked if any(one.name)), ("", ""))
        record_number = numbers[0].value if numbers else None
        return Identity(record_number, family, given, tuple(numbers), visit_number, reference, encounter)


_PERSON = TypeAdapter(_Person)


def _replaced(former: list[str], prior: set[str], current: set[str]) -> list[str]:
    return sorted({*former, *prior} - current - {""})


def _encounter_of(visit: Visit, stay: IcuStay) -> str | None:
    """The FHIR Encounter in which the stay began, unless only the gateway knows its id."""
    sources = (move.source for move in visit.moves if move.icu and move.time == stay.start)
    return next((one for one in sources if one.startswith("Encounter") and not is_assigned(one)), None)


def drop_identities(store: GatewayState) -> None:
    """Remove all that an earlier start with `--identify` has kept, also from the file's free space."""
    if store.one("select 1 from persons") or store.fact("unscrubbed"):
        with store.transaction():
            store.execute("delete from persons")
            store.execute("delete from identities")
            store.set_fact("unscrubbed", True)
        try:
            store.scrub()
        except sqlite3.Error as error:
            raise UnusableInput(f"cannot remove the names that --identify has kept: {error}") from None
        with store.transaction():
            store.set_fact("unscrubbed", False)


class IdentityBook:
    """`persons` has a row for each patient. `identities` has what follows for each stay, for the readers."""

    def __init__(self, store: GatewayState, index: PatientIndex, is_kept: bool) -> None:
        self._store, self._index, self._is_kept = store, index, is_kept
        self._noted: set[tuple[str, Identification]] = set()  # a monitor repeats its patient all day

    def forget_cached(self) -> None:
        self._noted.clear()

    def _get(self, patient_id: str) -> _Person:
        record = self._store.one("select record from persons where patient = ?", patient_id)
        return _PERSON.validate_json(record) if record else _Person()

    def _save(self, patient_id: str, person: _Person) -> None:
        self._store.execute("replace into persons values (?, ?)", (patient_id, _PERSON.dump_json(person)))
        self.restate(patient_id)

    def note(self, said: Identification) -> None:
        try:
            found = self._index.find(said.subject) if self._is_kept else []
        except Ambiguous:
            return
        if len(found) != 1 or (key := (found[0], said)) in self._noted:
            return
        if len(self._noted) >= _MAX_REMEMBERED:
            self._noted.clear()
        if not said.issued:
            self._noted.add(key)
        person = self._get(found[0])
        person.note(said)
        self._save(found[0], person)

    def replace_numbers(self, patient_id: str, current: Subject, prior: Subject) -> None:
        if self._is_kept:
            person, numbers = self._get(patient_id), {one.value for one in current.patient}
            if (former := main_number(prior.patient)) != main_number(current.patient):
                numbers.discard(former)  # the surviving record may list the number that it replaces
            person.former_numbers = _replaced(person.former_numbers, {former}, numbers)
            if current.visit:
                visits = set(prior.visit), set(current.visit)
                person.former_visit_numbers = _replaced(person.former_visit_numbers, *visits)
            self._save(patient_id, person)

    def merge(self, other_id: str, survivor_id: str) -> None:
        if self._is_kept:
            other, survivor = self._get(other_id), self._get(survivor_id)
            for name, values in vars(other).items():
                getattr(survivor, name).extend(values)
            self._save(survivor_id, survivor)

    def move_visit(self, visit: Visit, source_id: str, target_id: str) -> None:
        if self._is_kept:
            source, target = self._get(source_id), self._get(target_id)
            target.visit_numbers += self._numbers_of(visit, source)
            self._save(target_id, target)

    def _numbers_of(self, visit: Visit, person: _Person) -> list[str]:
        return [
            number
            for number in person.visit_numbers
            if self._store.digest(number) in visit.numbers
            if number not in person.former_visit_numbers and not number.startswith("Encounter/")
        ]

    def restate(self, patient_id: str) -> None:
        """Write the identity of each of the patient's stays."""
        if not self._is_kept:
            return
        self._store.execute("delete from identities where patient = ?", (patient_id,))
        person = self._get(patient_id)
        for visit in self._index.get(patient_id).visits:
            for stay in visit.stays:
                number = next(iter(self._numbers_of(visit, person)), None)
                identity = person.identity(number, _encounter_of(visit, stay))
                if identity != Identity():
                    row = stay.id, patient_id, IDENTITY.dump_json(identity)
                    self._store.execute("replace into identities values (?, ?, ?)", row)
