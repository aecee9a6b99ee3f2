"""From a resource or a Bundle to notices."""

from collections import ChainMap
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from scorer.gateway.clock import birth_time
from scorer.gateway.fhir import shapes
from scorer.gateway.fhir.care import read_administration, read_observation, read_procedure, status_of
from scorer.gateway.fhir.encounters import read_encounter
from scorer.gateway.fhir.references import Context, name_of, relative
from scorer.gateway.notices import (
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

CARE: dict[str, Callable[[Context, Any, Findings], list[Reading]]] = {
    "Observation": read_observation,
    "MedicationAdministration": read_administration,
    "Procedure": read_procedure,
}
DEFINITIONS = ("Location", "Medication")


def _read_patient(context: Context, patient: shapes.Patient, findings: Findings) -> None:
    subject = Subject(context.identifiers(patient))
    for link in patient.get("link", ()):
        other = Subject(context.patient(link.get("other"), patient))
        if other.patient and link.get("type") in ("replaces", "replaced-by"):
            findings.notices.append(
                Merge(subject, other) if link["type"] == "replaces" else Merge(other, subject)
            )
    sex = patient.get("gender") if patient.get("gender") in ("female", "male") else None
    findings.notices.append(Demographics(subject, birth_time(patient.get("birthDate", "")), sex))


def _read_care(context: Context, resource: shapes.Care, update: bool, findings: Findings) -> None:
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
    update = update or status_of(resource) >= Status.CORRECTED or "versionId" in meta or "lastUpdated" in meta
    restates = order if update and not any(reading.device for reading in readings) else ""
    if readings or restates:
        findings.notices.append(Results(subject, readings, context.issued(resource), restates, anywhere=True))


def read_resource(context: Context, resource: Any, update: bool = False) -> Findings:
    """`resource` comes from `shapes.checked`. An update replaces all that the same resource said before."""
    findings = Findings()
    kind = resource["resourceType"] if resource else ""
    if kind in CARE:
        _read_care(context, resource, update, findings)
    elif kind == "Encounter":
        findings.notices.append(read_encounter(context, resource))
    elif kind == "Patient":
        _read_patient(context, resource, findings)
    elif kind in DEFINITIONS and (name := name_of(resource)):
        findings.notices.append(Definition(name, resource | {"contained": []}))
    elif kind != "Specimen":
        findings.skipped.append("message_type")
    return findings


def read_deletion(url: str) -> Findings:
    name = relative(url)
    kind = name.partition("/")[0].partition("?")[0]
    if kind == "Encounter":
        return Findings([EncounterState(Subject(visit=(name,)), name, [])])
    return Findings([Results(Subject(), [], restates=name, anywhere=True)] * (kind in CARE))


def read_bundle(context: Context, bundle: shapes.Bundle) -> tuple[Findings, list[Unreadable | None]]:
    """Also says of each entry why it could not be read."""
    entries = bundle.get("entry", [])
    problems: list[Unreadable | None] = [None] * len(entries)
    resources: dict[int, Any] = {}
    known = {}
    for at, entry in enumerate(entries):
        try:
            if entry.get("resource", {}).get("resourceType") == "Bundle":
                raise Unreadable("a Bundle within a Bundle is not read: post it by itself")
            resources[at] = resource = shapes.checked(entry["resource"]) if "resource" in entry else None
        except Unreadable as problem:
            problems[at] = problem
            continue
        if resource and resource["resourceType"] not in CARE:
            if url := entry.get("fullUrl"):
                resource.update({} if name_of(resource) else {"id": relative(url).rpartition("/")[2]})
                known[url] = resource
            known[name_of(resource)] = resource
    context, findings = replace(context, known=ChainMap(known, context.known)), Findings()  # type: ignore[arg-type]
    first = {"Patient": 0, "Encounter": 1}  # so that what follows finds its stay
    for at in sorted(resources, key=lambda at: first.get((resources[at] or {}).get("resourceType", ""), 2)):
        request = entries[at].get("request", {})
        try:
            if request.get("method") == "DELETE":
                findings.extend(read_deletion(request.get("url", "")))
            else:
                findings.extend(read_resource(context, resources[at], request.get("method") == "PUT"))
        except Unreadable as problem:
            problems[at] = problem
    return findings, problems
