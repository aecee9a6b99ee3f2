"""What a resource's references point to: a patient, a visit, or a resource that is at hand."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

from scorer.interop.clock import Clock
from scorer.interop.fhir.resources import Care, Concept, Reference, Resource, validate
from scorer.interop.messages import NOT_PERSONAL, Identifier, Subject, bounded
from scorer.vocabulary.codes import CodeMap, Coding

LOGICAL_IDS = "Patient"  # the issuer of the ids in `Patient/…`, which need not be record numbers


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
    return [word for coding in codings_of(concept) for word in (coding.code, coding.text) if word]


def relative(reference: str) -> str:
    """`Type/id`, without the server or the version."""
    return reference if "?" in reference else "/".join(reference.partition("/_history/")[0].split("/")[-2:])


def name_of(resource: Resource) -> str:
    """The name that identifies this resource across messages, or an empty string."""
    if name := resource.get("id"):
        return f"{resource['resourceType']}/{name}"
    for identifier in resource.get("identifier", ()):
        if value := identifier.get("value"):
            return f"{resource['resourceType']}?identifier={identifier.get('system', '')}|{value}"
    return ""


@dataclass
class FhirContext:
    """The code map, clock and known resources with which one request or export is read."""

    codes: CodeMap
    clock: Clock
    known: Mapping[str, Any] = field(default_factory=dict)  # checked resources, by reference

    def resolve(self, reference: Reference | None, owner: Resource, kind: str) -> Any:
        """The resource of this type that is referred to, or an empty one."""
        target = reference.get("reference", "") if reference else ""
        found = None
        if target.startswith("#"):
            inside = next((one for one in owner.get("contained", ()) if one.get("id") == target[1:]), None)
            found = inside and validate(inside)
        elif target:
            found = self.known.get(target) or self.known.get(relative(target))
        return found if found and found["resourceType"] == kind else {}

    def _described(self, reference: Reference, owner: Resource, kind: str) -> Resource:
        """The id and identifiers of what is referred to, as far as they are known."""
        target = reference.get("reference", "")
        found: Resource = self.resolve(reference, owner, kind)
        name = "" if target.startswith("#") else found.get("id", "")
        identifiers = [*found.get("identifier", ()), *filter(None, [reference.get("identifier")])]
        if target.startswith(f"{kind}?identifier="):
            system, _, value = unquote(target.partition("=")[2]).rpartition("|")
            identifiers.append({"system": system, "value": value})
        elif relative(target).startswith(f"{kind}/"):
            name = name or relative(target).partition("/")[2]
        elif target.startswith("urn:") and not name and not identifiers:
            name = target
        return {"resourceType": kind, "id": name, "identifier": identifiers}

    def identifiers(self, patient: Resource) -> tuple[Identifier, ...]:
        found = [
            (one.get("value", ""), one.get("system", ""))
            for one in patient.get("identifier", ())
            if not NOT_PERSONAL.intersection(words_of(one.get("type")))
            and "us-ssn" not in one.get("system", "")
        ]
        return tuple(
            Identifier(bounded(value), self.codes.authority(system))
            for value, system in [(patient.get("id", ""), LOGICAL_IDS), *found]
            if value
        )

    def patient(self, reference: Reference | None, owner: Resource) -> tuple[Identifier, ...]:
        return self.identifiers(self._described(reference, owner, "Patient")) if reference else ()

    def visit(self, reference: Reference | None, owner: Resource) -> tuple[str, ...]:
        return visit_numbers(self._described(reference, owner, "Encounter")) if reference else ()

    def subject(self, resource: Care) -> Subject:
        encounter = resource.get("encounter") or resource.get("context")
        return Subject(self.patient(resource.get("subject"), resource), self.visit(encounter, resource))

    def issued(self, resource: Resource) -> int:
        return self.clock.if_clear(resource.get("meta", {}).get("lastUpdated", "")) or 0


def visit_numbers(encounter: Resource) -> tuple[str, ...]:
    named = [f"Encounter/{bounded(encounter['id'])}"] if encounter.get("id") else []
    return (*named, *(bounded(one["value"]) for one in encounter.get("identifier", ()) if one.get("value")))
