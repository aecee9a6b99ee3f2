"""What a resource's references point to: a patient, a visit, or a resource that is at hand."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from hashlib import blake2b
from typing import Any
from urllib.parse import parse_qsl

from scorer.interop.clock import Clock
from scorer.interop.fhir.resources import (
    Care,
    Concept,
    FhirCoding,
    FhirIdentifier,
    HumanName,
    Reference,
    Resource,
    validate,
)
from scorer.interop.messages import (
    NOT_PERSONAL,
    TEST_PREFIX,
    Identification,
    Identifier,
    Subject,
    bounded,
    short_name,
)
from scorer.vocabulary.codes import CodeMap, Coding

LOGICAL_IDS = "Patient"  # the issuer of the ids in `Patient/…`, which need not be record numbers
TEST_LABEL = "HTEST"
DEFINITIONS = ("Location", "Medication", "Specimen")
_TYPE = re.compile("[A-Z][a-z]+(?:[A-Z][a-z]+)*")
_ID = re.compile(r"[A-Za-z0-9.-]{1,64}")
_NO_CODING: list[FhirCoding] = [{}]
_ASSIGNED = "msofa-"  # begins the ids that the gateway gives to new resources


def codings_of(concept: Concept | None) -> list[Coding]:
    if not concept:
        return []
    text = concept.get("text", "")
    found = [
        Coding(coding.get("system", ""), coding.get("code", ""), coding.get("display") or text)
        for coding in concept.get("coding", ())
    ]
    return found or ([Coding("", "", text)] if text else [])


def words_of(concept: Concept | None) -> list[str]:
    if not concept:
        return []
    text = concept.get("text")
    words: list[str] = []
    for coding in concept.get("coding") or _NO_CODING:
        words += filter(None, (coding.get("code"), coding.get("display") or text))
    return words


def relative(reference: str) -> str:
    """`Type/id` or `Type?search`, without the server or the version."""
    path, mark, search = reference.partition("?")
    steps = path.partition("/_history/")[0].rstrip("/").split("/")
    return f"{steps[-1]}?{search}" if mark and _TYPE.fullmatch(steps[-1]) else "/".join(steps[-2:])


def name_at(url: str) -> str:
    """The name of the resource that a URL means. Empty for a search by anything but one identifier or id."""
    kind, mark, search = relative(url).partition("?")
    if not mark:
        return kind
    # A plus in an identifier is more often meant than a blank.
    match [pair for pair in parse_qsl(search.replace("+", "%2B")) if pair[0] not in ("_format", "_pretty")]:
        case [("_id", name)]:
            return f"{kind}/{name}"
        case [("identifier", token)] if token[-1] != "|":
            return f"{kind}?identifier={token}"
    return ""


def identifier_in(url: str, kind: str) -> FhirIdentifier:
    """The identifier that a conditional reference searches for, if it is one."""
    name = name_at(url) if "?" in url else ""
    system, _, value = name.partition("=")[2].rpartition("|")
    return {"system": system, "value": value} if name.startswith(f"{kind}?") else {}


def name_in(reference: Reference, kind: str) -> str:
    """The name of what a reference points to, unless that is contained."""
    target = reference.get("reference", "")
    return (
        "" if target.startswith("#") else name_at(target) or _searched(kind, reference.get("identifier", {}))
    )


def _searched(kind: str, identifier: FhirIdentifier) -> str:
    value = identifier.get("value")
    return f"{kind}?identifier={identifier.get('system', '')}|{value}" if value else ""


def assigned_id(content: bytes) -> str:
    """An id for a new resource. It depends only on the content, so a resend gets the same one."""
    return _ASSIGNED + blake2b(content, digest_size=16).hexdigest()


def is_assigned(name: str) -> bool:
    return name.rpartition("/")[2].startswith(_ASSIGNED)


def name_of(resource: Resource) -> str:
    """The name that identifies this resource across messages, or an empty string."""
    kind, name = resource["resourceType"], resource.get("id")
    if name and not name.startswith(_ASSIGNED):
        return f"{kind}/{name}"
    searches = (_searched(kind, identifier) for identifier in resource.get("identifier", ()))
    search = next(filter(None, searches), "")
    return f"{kind}/{name}" if name and name != assigned_id(search.encode()) else search


def names_of(resource: Resource) -> list[str]:
    """Each name by which a later reference, update or deletion may mean this resource."""
    kind = resource["resourceType"]
    names = [f"{kind}/{resource['id']}"] if resource.get("id") else []
    for one in resource.get("identifier", ()):
        if value := one.get("value"):
            names += _searched(kind, one), f"{kind}?identifier={value}"
    return names


def _personal_identifiers(patient: Resource) -> list[FhirIdentifier]:
    return [
        one
        for one in patient.get("identifier", ())
        if one.get("value") and "us-ssn" not in one.get("system", "")
        if NOT_PERSONAL.isdisjoint(words_of(one.get("type")))
    ]


def _person_name(names: Sequence[HumanName]) -> tuple[str, str]:
    """The official name, else the first that is still in use."""
    if not names:
        return "", ""
    name = min(names, key=lambda one: (one.get("use") != "official", one.get("use") in ("old", "maiden")))
    family, given = name.get("family", ""), " ".join(name.get("given", ()))
    return short_name(family, given) if family else short_name(name.get("text", given), "")


@dataclass
class FhirContext:
    """The code map, clock and known resources with which one request or export is read."""

    codes: CodeMap
    clock: Clock
    known: Mapping[str, Any] = field(default_factory=dict)  # checked resources, by reference
    identify: bool = False  # whether names are read
    test: bool = False  # the resource, or its Bundle, is labelled as test data

    def _known(self, name: str) -> Any:
        return (self.test and self.known.get(TEST_PREFIX + name)) or self.known.get(name)

    def within(self, resource: Any) -> "FhirContext":
        """The context for a resource or a Bundle, which the label HTEST marks as test data."""
        if resource and (meta := resource.get("meta")):
            labels = (one.get("code") for one in (*meta.get("security", ()), *meta.get("tag", ())))
            if TEST_LABEL in labels and not self.codes.is_production(TEST_LABEL):
                return replace(self, test=True)
        return self

    def resolve(self, reference: Reference | None, owner: Resource, kind: str) -> Any:
        """The resource of this type that is referred to, or an empty one."""
        target = reference.get("reference", "") if reference else ""
        found = None
        if target.startswith("#"):
            inside = next((one for one in owner.get("contained", ()) if one.get("id") == target[1:]), None)
            found = inside and validate(inside)
        elif target:
            found = self._known(target) or self._known(name_at(target))
        elif reference and kind in DEFINITIONS:
            found = self._known(_searched(kind, reference.get("identifier", {})))
        return found if found and found["resourceType"] == kind else {}

    def _described(self, reference: Reference, owner: Resource, kind: str) -> Resource:
        """The id and identifiers of what is referred to, as far as they are known."""
        target = reference.get("reference", "")
        if not target and "identifier" in reference:
            return {"resourceType": kind, "identifier": [reference["identifier"]]}
        found: Resource = self.resolve(reference, owner, kind)
        name = "" if target.startswith("#") else found.get("id", "")
        identifiers = [*found.get("identifier", ()), *filter(None, [reference.get("identifier")])]
        if "?" in target and (searched := identifier_in(target, kind)):
            identifiers.append(searched)
        elif target and (path := relative(target)).startswith(f"{kind}/"):
            name = name or path.partition("/")[2]
        elif target.startswith("urn:") and not name and not identifiers:
            name = target
        return {"resourceType": kind, "id": name, "identifier": identifiers}

    def identifiers(self, patient: Resource) -> tuple[Identifier, ...]:
        name = patient.get("id", "")
        found = [(name, _ASSIGNED if is_assigned(name) else LOGICAL_IDS)] if name else []
        found += [(one["value"], one.get("system", "")) for one in _personal_identifiers(patient)]
        return tuple([Identifier(bounded(value), self.codes.authority(system)) for value, system in found])

    def identification(self, resource: Any) -> Identification:
        """A Patient's own word, or how another resource refers to its patient."""
        visit: tuple[str, ...] = ()
        patient, issued = resource, self.issued(resource) or self.clock.now or 0
        if resource["resourceType"] != "Patient":
            patient, issued = self._described(resource.get("subject", {}), resource, "Patient"), 0
        identifiers = tuple(
            Identifier(one["value"], one.get("system", ""), "MR" in words_of(one.get("type")))
            for one in _personal_identifiers(patient)
            if one.get("use") != "old"
        )
        if resource["resourceType"] == "Encounter":
            visit = visit_numbers(resource) + self.visit(resource.get("partOf"), resource)
        own_id = patient.get("id", "")
        reference = f"Patient/{own_id}" if _ID.fullmatch(own_id) and not is_assigned(own_id) else ""
        subject = Subject(self.identifiers(patient), visit)
        return Identification(subject, identifiers, _person_name(patient.get("name", ())), reference, issued)

    def patient(self, reference: Reference | None, owner: Resource) -> tuple[Identifier, ...]:
        return self.identifiers(self._described(reference, owner, "Patient")) if reference else ()

    def visit(self, reference: Reference | None, owner: Resource) -> tuple[str, ...]:
        return visit_numbers(self._described(reference, owner, "Encounter")) if reference else ()

    def subject(self, resource: Care) -> Subject:
        encounter = resource.get("encounter") or resource.get("context")
        return Subject(self.patient(resource.get("subject"), resource), self.visit(encounter, resource))

    def issued(self, resource: Resource) -> int:
        meta = resource.get("meta")
        return (self.clock.if_clear(meta.get("lastUpdated", "")) or 0) if meta else 0


def visit_numbers(encounter: Resource) -> tuple[str, ...]:
    named = [f"Encounter/{bounded(encounter['id'])}"] if encounter.get("id") else []
    return (*named, *(bounded(one["value"]) for one in encounter.get("identifier", ()) if one.get("value")))
