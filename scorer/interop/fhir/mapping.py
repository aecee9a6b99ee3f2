"""Maps a FHIR resource or Bundle to messages."""

from collections import ChainMap
from collections.abc import Callable
from dataclasses import replace
from typing import Any
from urllib.parse import unquote

from scorer.interop.clock import birth_time
from scorer.interop.fhir import resources
from scorer.interop.fhir.care import read_administration, read_observation, read_procedure, status_of
from scorer.interop.fhir.encounters import read_encounter
from scorer.interop.fhir.references import FhirContext, name_of, relative
from scorer.interop.messages import (
    Death,
    Definition,
    Demographics,
    EncounterState,
    Findings,
    Merge,
    Reading,
    Results,
    Status,
    Subject,
    Unreadable,
)
from scorer.interop.values import split_readings
from windows.arrays import NEVER

CARE: dict[str, Callable[[FhirContext, Any, Findings], list[Reading]]] = {
    "Observation": read_observation,
    "MedicationAdministration": read_administration,
    "Procedure": read_procedure,
}
DEFINITIONS = ("Location", "Medication")


def _read_patient(
    context: FhirContext, patient: resources.FhirPatient, put: bool, findings: Findings
) -> None:
    subject = Subject(context.identifiers(patient))
    for link in patient.get("link", ()):
        other = Subject(context.patient(link.get("other"), patient))
        if other.patient and link.get("type") in ("replaces", "replaced-by"):
            merge = Merge(subject, other) if link["type"] == "replaces" else Merge(other, subject)
            findings.messages.append(merge)
    sex = patient.get("gender") if patient.get("gender") in ("female", "male") else None
    findings.messages.append(Demographics(subject, birth_time(patient.get("birthDate", "")), sex))
    if (died := context.clock.first(patient.get("deceasedDateTime", ""))) is not None:
        findings.messages.append(Death(subject, died))
    elif "deceasedDateTime" not in patient and not patient.get(
        "deceasedBoolean", not put or "link" in patient
    ):
        # It says that the patient lives, or replaces a version that may have had a death.
        findings.messages.append(Death(subject, None, context.issued(patient) or NEVER))


def _read_care(context: FhirContext, resource: resources.Care, put: bool, findings: Findings) -> None:
    order, subject = name_of(resource), context.subject(resource)
    readings = [
        # With no name to tell two urine readings apart, their volumes must.
        one._replace(
            order=order, item=one.item if order or one.code != "urine" else f"{one.item} {one.value}"
        )
        for one in CARE[resource["resourceType"]](context, resource, findings)
    ]
    # A sender that creates resources may put any id in them, so an id alone does not replace the last one.
    meta = resource.get("meta", {})
    update = put or status_of(resource) >= Status.CORRECTED or "versionId" in meta or "lastUpdated" in meta
    restates = order if update and not any(reading.device for reading in readings) else ""
    if readings or restates:
        issued = context.issued(resource)
        is_newest = bool(restates and (put or issued))
        results = Results(
            subject, split_readings(readings), issued, restates, anywhere=True, is_newest=is_newest
        )
        findings.messages.append(results)


def read_resource(context: FhirContext, resource: Any, put: bool = False) -> Findings:
    """Map a resource from `resources.validate`. A PUT replaces all that the same resource said before."""
    findings = Findings()
    kind = resource["resourceType"] if resource else ""
    if kind in CARE:
        _read_care(context, resource, put, findings)
    elif kind == "Encounter":
        findings.messages.append(read_encounter(context, resource, findings))
    elif kind == "Patient":
        _read_patient(context, resource, put, findings)
    elif kind in DEFINITIONS and (name := name_of(resource)):
        findings.messages.append(Definition(name, resource | {"contained": []}))
    elif kind != "Specimen":
        findings.skipped.append("message_type")
    return findings


def _type_at(url: str) -> str:
    return relative(url).partition("?")[0].partition("/")[0]


def _deleted(entry: resources.BundleEntry) -> str | None:
    request = entry.get("request", {})
    return request.get("url", "") if request.get("method") == "DELETE" else None


def type_in(entry: resources.BundleEntry) -> str:
    """The type of the resource that a Bundle entry holds or deletes."""
    url = _deleted(entry)
    return str(entry.get("resource", {}).get("resourceType")) if url is None else _type_at(url)


def read_deletion(url: str) -> Findings:
    name, kind = unquote(relative(url)), _type_at(url)
    if kind == "Encounter":
        return Findings([EncounterState(Subject(visit=(name,)), name, [])])
    return Findings([Results(Subject(), [], restates=name, anywhere=True)] if kind in CARE else [])


def resource_of(entry: resources.BundleEntry) -> Any:
    """An entry's validated resource, if any. Without an id, one that is not a result is named by its URL."""
    if "resource" not in entry:
        return None
    if entry["resource"].get("resourceType") == "Bundle":
        raise Unreadable("a Bundle within a Bundle is not read: send it by itself")
    resource = resources.validate(entry["resource"])
    if resource and resource["resourceType"] not in CARE and entry.get("fullUrl") and not name_of(resource):
        resource["id"] = relative(entry["fullUrl"]).rpartition("/")[2]
    return resource


def referable(entry: resources.BundleEntry, resource: Any) -> dict[str, Any]:
    """Maps each possible reference to the entry's resource. Nothing refers to a result, so it gives none."""
    if not resource or resource["resourceType"] in CARE:
        return {}
    return dict.fromkeys(filter(None, (entry.get("fullUrl"), name_of(resource))), resource)


def read_entry(context: FhirContext, entry: resources.BundleEntry, resource: Any) -> Findings:
    if (url := _deleted(entry)) is not None:
        return read_deletion(url)
    return read_resource(context, resource, entry.get("request", {}).get("method") == "PUT")


def read_bundle(
    context: FhirContext, bundle: resources.Bundle
) -> tuple[Findings, list[Findings | Unreadable]]:
    """The findings of the whole Bundle, and the findings or the error of each entry."""
    entries = bundle.get("entry", [])
    each: dict[int, Findings | Unreadable] = {}
    valid: dict[int, Any] = {}
    known: dict[str, Any] = {}
    for at, entry in enumerate(entries):
        try:
            valid[at] = resource_of(entry)
            known |= referable(entry, valid[at])
        except Unreadable as problem:
            each[at] = problem
    context, findings = replace(context, known=ChainMap(known, context.known)), Findings()  # type: ignore[arg-type]
    first = {"Patient": 0, "Encounter": 1}  # so that what follows finds its stay
    for at in sorted(valid, key=lambda at: first.get((valid[at] or {}).get("resourceType", ""), 2)):
        try:
            each[at] = read = read_entry(context, entries[at], valid[at])
            findings.messages += read.messages
            findings.unmapped += read.unmapped
            findings.skipped += read.skipped
        except Unreadable as problem:
            each[at] = problem
    findings.skipped += ["unreadable_entry" for read in each.values() if isinstance(read, Unreadable)]
    return findings, [each[at] for at in range(len(entries))]
