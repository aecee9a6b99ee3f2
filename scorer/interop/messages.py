"""Mapped messages: what an HL7 message or a FHIR resource says, in one form for both.

The state file holds digests of the `repr` of identifiers and of census rows. So the names and fields of the
classes that `gateway.census` uses are part of the stored format: give a new field `repr=False`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any, Literal, NamedTuple

from scorer.interop.unknowns import Unknown
from windows.catalogue import CATALOGUE
from windows.intake import MAX_ID_LENGTH

SETTINGS = frozenset(name for name, variable in CATALOGUE.items() if variable.kind in ("setting", "drug"))
# Kinds of identifier (HL7 table 0203) that relatives share, or that registration fills with placeholders.
NOT_PERSONAL = frozenset({"SS", "DL", "MB", "SN", "MA", "MC"})
ORDER_END = "end of the order"  # the `item` of a stop that ends only what its own order gave
TEST_PREFIX = "test "  # before the name of a FHIR definition that only test data may refer to
CENSUS = "census"  # the `source` of a move that comes from the census

Value = float | str | None
Outcome = Literal["alive", "dead"] | None
Part = tuple[str, int]  # a segment's name and its count from 1; or a FHIR list's name and an index, if any


class Unreadable(ValueError):
    """A message that cannot be taken. The text names the cause, and never quotes the message."""


def bounded(text: str) -> str:
    if len(text) > MAX_ID_LENGTH:
        raise Unreadable(f"an identifier or a location is over the limit of {MAX_ID_LENGTH} characters")
    return text


def short_name(family: str, given: str) -> tuple[str, str]:
    """A name on one line. A long one is cut, since it must not cost the message."""
    return " ".join(family[:MAX_ID_LENGTH].split()), " ".join(given[:MAX_ID_LENGTH].split())


class Identifier(NamedTuple):
    value: str
    authority: str = ""  # who issued it; empty if the sender does not say
    is_record_number: bool = False  # the issuer's other series of numbers may overlap with this one


def main_number(identifiers: Sequence[Identifier]) -> str:
    """The record number, else the first identifier."""
    return min(identifiers, key=lambda one: not one.is_record_number).value if identifiers else ""


class Place(NamedTuple):
    ward: str = ""
    bed: str = ""  # with its room
    facility: str = ""

    @property
    def bed_key(self) -> str:
        return f"{self.ward}\n{self.bed}".casefold() if self.bed else ""

    def is_bed(self, other: "Place") -> bool:
        facilities = {self.facility.casefold(), other.facility.casefold()} - {""}
        return bool(self.bed) and self.bed_key == other.bed_key and len(facilities) < 2


class Subject(NamedTuple):
    """The patient, visit and bed that a message names."""

    patient: tuple[Identifier, ...] = ()
    visit: tuple[str, ...] = ()
    place: Place = Place()
    test: bool = False  # the message is for training or debugging


class Status(IntEnum):
    """A result's status. A higher one replaces a lower one."""

    PRELIMINARY = 0
    FINAL = 1
    CORRECTED = 2
    WITHDRAWN = 3


class Reading(NamedTuple):
    code: str
    time: int | None  # only a withdrawal may lack it
    value: Value = None
    unit: str = ""
    status: Status = Status.FINAL
    order: str = ""  # the order or resource that it belongs to
    item: str = ""  # what it is within that order, in the sender's terms
    device: bool = False  # unverified, and perhaps sent every second
    line: str = ""  # of a setting: the pump or drug, since several may feed one code
    until: int | None = None
    lapses: bool = False  # `until` is only how long the report is believed

    @property
    def is_void(self) -> bool:
        """A final report without a value, such as "haemolysed"."""
        return self.status == Status.FINAL and self.value is None and CATALOGUE[self.code].kind != "marker"

    @property
    def is_sampled(self) -> bool:
        """One of a device's series of measurements."""
        return self.device and self.code not in SETTINGS


class PumpReport(NamedTuple):
    """All drugs that a pump held at one time. Any other drug on that line has stopped."""

    line: str
    time: int
    codes: tuple[str, ...]


@dataclass(slots=True)
class Results:
    subject: Subject
    readings: list[Reading]
    issued: int = 0  # when the sender issued it; 0 if unknown
    restates: str = ""  # an order that now holds these readings and no others
    anywhere: bool = False  # that order may have been stored under another patient
    is_newest: bool = False  # it replaces a result of any status, unless `issued` is older
    pumps: tuple[PumpReport, ...] = ()
    # Other names by which a later update or deletion may mean these readings.
    aliases: tuple[str, ...] = field(default=(), repr=False)
    # Each withdraws the result of the same order, code, item and time, if there is one.
    voids: tuple[Reading, ...] = field(default=(), repr=False)
    # Orders whose infusions stop, and when.
    ended: tuple[tuple[str, int], ...] = field(default=(), repr=False)
    # If it has any codes, `restates` replaces only their readings.
    only: frozenset[str] = field(default=frozenset(), repr=False)
    # The segment of each reading, by which the answer names one that finds no stay.
    parts: Sequence[tuple[Part, Reading]] = field(default=(), repr=False)

    def omissions(self, readings: list[Reading], reason: str) -> list["Omission"]:
        keys = {(one.item, one.time) for one in readings}
        parts = dict.fromkeys(part for part, one in self.parts if (one.item, one.time) in keys)
        return [Omission(part, reason) for part in parts]

    @property
    def is_of_device(self) -> bool:
        return not (self.restates or self.ended or self.voids) and all(
            reading.device for reading in self.readings
        )


class Move(NamedTuple):
    """A step of a visit. `leave` ends one FHIR encounter within it, and `discharge` the whole visit."""

    kind: Literal["admit", "transfer", "leave", "discharge"]
    time: int
    place: Place = Place()
    icu: bool = False
    outcome: Outcome = None
    test: bool = False
    source: str = ""  # the FHIR encounter that says so
    part: bool = False  # that encounter is part of another


@dataclass(frozen=True)
class Movement:
    """An ADT event, or a row of the census."""

    subject: Subject
    action: Literal["add", "update", "census"]
    move: Move
    announced: int | None = None  # the event's own time, where the move's is the visit's admission time
    origin: Place = field(default_factory=Place)
    admitted: int | None = None  # for an update: the visit's admission time
    account: str = field(default="", repr=False)  # by which the visit may be moved to another patient
    in_house: bool = field(default=False, repr=False)  # an update says that the patient is in that bed now


@dataclass(frozen=True)
class Cancellation:
    subject: Subject
    kind: Literal["admit", "transfer", "discharge", "visit"]
    time: int | None = None  # of the move that is cancelled, if the sender says


@dataclass(frozen=True)
class EncounterState:
    """All that a FHIR Encounter now says; no moves if it was cancelled."""

    subject: Subject
    source: str  # empty in a deletion that knows the encounter only by the subject's visit number
    moves: list[Move]
    issued: int = 0
    undated: bool = False  # its location says where the patient is, but not since when
    own_stay: bool = False  # a database has numbered it as a stay, so it continues no earlier one


@dataclass(frozen=True)
class Demographics:
    subject: Subject
    born: int | None = None
    sex: str | None = None
    estimated: bool = False  # `born` is worked out from an age


@dataclass(frozen=True)
class Merge:
    subject: Subject
    prior: Subject


@dataclass(frozen=True)
class VisitMove:
    """A visit was registered under the wrong patient. `prior` has that patient, and the visit or account."""

    subject: Subject
    prior: Subject


@dataclass(frozen=True)
class Death:
    """A time of death; or without one, that the patient was alive at `as_of`."""

    subject: Subject
    time: int | None
    as_of: int = 0


@dataclass(frozen=True)
class Definition:
    """A FHIR Location, Medication or Specimen, kept for the resources that will refer to it."""

    reference: str
    resource: dict[str, Any]
    unfit_for: frozenset[str] = frozenset()  # of a Specimen: the codes whose results from it do not count
    is_update: bool = False


Message = (
    Results | Movement | Cancellation | EncounterState | Demographics | Death | Merge | VisitMove | Definition
)


def _as_test(message: Message) -> Message:
    if isinstance(message, Definition):
        return replace(message, reference=TEST_PREFIX + message.reference)
    message = replace(message, subject=message.subject._replace(test=True))
    if isinstance(message, Merge | VisitMove):
        return replace(message, prior=message.prior._replace(test=True))
    if isinstance(message, Results):  # a real result may have the same id
        return replace(message, anywhere=False)
    if isinstance(message, EncounterState):
        return replace(message, moves=[move._replace(test=True) for move in message.moves])
    return (
        replace(message, move=message.move._replace(test=True)) if isinstance(message, Movement) else message
    )


class Identification(NamedTuple):
    """How a message names its patient. It is read only with `--identify`."""

    subject: Subject
    identifiers: tuple[Identifier, ...] = ()  # with their issuers as sent
    name: tuple[str, str] = ("", "")  # family and given
    reference: str = ""  # to the FHIR Patient
    issued: int = 0  # when registration said so. Without it, it only adds what is not known yet


class Omission(NamedTuple):
    """A part of a message that gives no score, as the answer names it."""

    part: Part
    reason: str
    detail: str = ""


@dataclass
class Findings:
    """The result of mapping one HL7 message or FHIR resource."""

    messages: list[Message] = field(default_factory=list)
    unmapped: list[Unknown] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)  # a fixed word for each thing left out
    omissions: list[Omission] = field(default_factory=list)
    identifications: list[Identification] = field(default_factory=list)
    personal: set[str] = field(default_factory=set)  # the words of the names that it registers

    def mark_as_test(self) -> None:
        self.messages = list(map(_as_test, self.messages))
        self.identifications = [
            one._replace(subject=one.subject._replace(test=True)) for one in self.identifications
        ]

    def leave_out(self, part: Part, reason: str) -> None:
        self.skipped.append(reason)
        self.omissions.append(Omission(part, reason))
