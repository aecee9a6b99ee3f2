"""What a message says, in the same terms for HL7 and FHIR. Identifiers go no further than the router."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, Literal, NamedTuple

from windows.catalogue import CATALOGUE
from windows.intake import MAX_ID_LENGTH

SETTINGS = frozenset(name for name, variable in CATALOGUE.items() if variable.kind in ("setting", "drug"))
# Kinds of identifier (HL7 table 0203) that relatives share, or that registration fills with placeholders.
NOT_PERSONAL = frozenset({"SS", "DL", "MB", "SN", "MA", "MC"})
CENSUS = "census"  # as the source of a move

Value = float | str | None
Outcome = Literal["alive", "dead"] | None


class Unreadable(ValueError):
    """A message that cannot be taken. The text names the cause, and never quotes the message."""


def bounded(text: str) -> str:
    if len(text) > MAX_ID_LENGTH:
        raise Unreadable(f"an identifier or a location is over the limit of {MAX_ID_LENGTH} characters")
    return text


class Identifier(NamedTuple):
    value: str
    authority: str = ""  # who issued it; empty if the sender does not say
    is_record_number: bool = False  # as against the issuer's other series, whose numbers may overlap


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
    """All that a message says of whom it concerns."""

    patient: tuple[Identifier, ...] = ()
    visit: tuple[str, ...] = ()
    place: Place = Place()
    test: bool = False  # the message is for training or debugging


class Status(IntEnum):
    """In the order in which one replaces another."""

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
    """At this time the pump held these drugs, and so no other."""

    line: str
    time: int
    codes: tuple[str, ...]


@dataclass(frozen=True)
class Results:
    subject: Subject
    readings: list[Reading]
    issued: int = 0  # if unknown
    restates: str = ""  # an order that now holds these readings and no others
    anywhere: bool = False  # and that order may have been filed under another patient
    is_newest: bool = False  # unless `issued` says otherwise, whatever the status of what it replaces
    pumps: tuple[PumpReport, ...] = ()

    @property
    def is_of_device(self) -> bool:
        return not self.restates and all(reading.device for reading in self.readings)


class Move(NamedTuple):
    """A step of a visit. `leave` ends one FHIR encounter within it, and `discharge` the whole visit."""

    kind: Literal["admit", "transfer", "leave", "discharge"]
    time: int
    place: Place = Place()
    icu: bool = False
    outcome: Outcome = None
    test: bool = False
    source: str = ""  # the FHIR encounter that says so
    part: bool = False  # which is part of another


@dataclass(frozen=True)
class Movement:
    """An ADT event, or a row of the census."""

    subject: Subject
    action: Literal["add", "update", "census"]
    move: Move
    announced: int | None = None  # the event's own time, where the move's is the visit's admission time
    origin: Place = field(default_factory=Place)
    admitted: int | None = None  # for an update: the visit's admission time


@dataclass(frozen=True)
class Cancellation:
    subject: Subject
    kind: Literal["admit", "transfer", "discharge"]
    time: int | None = None  # of the move that is cancelled, if the sender says


@dataclass(frozen=True)
class EncounterState:
    """All that a FHIR Encounter now says; no moves if it was cancelled."""

    subject: Subject
    source: str
    moves: list[Move]
    issued: int = 0
    undated: bool = False  # its location says where the patient is, but not since when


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
class Definition:
    """A FHIR Location or Medication, kept for the resources that will refer to it."""

    reference: str
    resource: dict[str, Any]


Notice = Results | Movement | Cancellation | EncounterState | Demographics | Merge | Definition


@dataclass
class Findings:
    """What came of reading one message."""

    notices: list[Notice] = field(default_factory=list)
    unmapped: list[tuple[str, str]] = field(default_factory=list)  # system and code
    skipped: list[str] = field(default_factory=list)  # a fixed word for each thing left out

    def extend(self, other: "Findings") -> None:
        self.notices += other.notices
        self.unmapped += other.unmapped
        self.skipped += other.skipped
