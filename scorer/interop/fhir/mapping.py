"""Maps a FHIR resource or Bundle to messages."""

from collections import ChainMap
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import orjson

from scorer.interop.clock import birth_time
from scorer.interop.fhir import resources
from scorer.interop.fhir.care import read_procedure, status_of
from scorer.interop.fhir.encounters import read_encounter
from scorer.interop.fhir.medications import held_at, read_administration
from scorer.interop.fhir.observations import codes_unfit_from, read_observation
from scorer.interop.fhir.references import (
    DEFINITIONS,
    TEST_LABEL,
    FhirContext,
    assigned_id,
    identifier_in,
    is_assigned,
    name_at,
    name_in,
    name_of,
    names_of,
    relative,
)
from scorer.interop.messages import (
    TEST_PREFIX,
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
from scorer.interop.publication import iso
from scorer.interop.unknowns import Unknown, words_in
from scorer.interop.values import split_readings
from windows.arrays import NEVER

CARE: dict[str, Callable[[FhirContext, Any, Findings], list[Reading]]] = {
    "Observation": read_observation,
    "MedicationAdministration": read_administration,
    "Procedure": read_procedure,
}
RESULTS = (*CARE, "MedicationRequest")  # the types that nothing needs to look up
_ENDED_ORDERS = ("stopped", "cancelled", "completed", "on-hold")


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


def _read_care(context: FhirContext, resource: Any, put: bool, findings: Findings) -> None:
    name, subject = name_of(resource), context.subject(resource)
    # An id that the gateway has just made up must not keep a final result from finding its preliminary one.
    order = "" if is_assigned(name) and not put else name
    has_others = order != name or "identifier" in resource
    aliases = tuple(one for one in names_of(resource) if one != order) if has_others else ()
    if (request := resource.get("request")) and (target := name_at(request.get("reference", ""))):
        aliases += (target,)  # so that the end of the order finds its administrations
    if (
        "specimen" in resource
        and context.clock.now
        and (specimen := name_in(resource["specimen"], "Specimen"))
    ):
        aliases += (
            TEST_PREFIX + specimen if context.test else specimen,
        )  # which may yet turn out to be urine
    readings = CARE[resource["resourceType"]](context, resource, findings)
    if order:
        readings = [one._replace(order=order) for one in readings]
    else:  # with no name to tell two urine readings apart, their volumes must
        readings = [
            one._replace(item=f"{one.item} {one.value}") if one.code == "urine" else one for one in readings
        ]
    if findings.unmapped:
        said = [resource.get("subject", {}).get("display", ""), *(one.value for one in subject.patient)]
        personal = set(words_in(" ".join(said)[:500]))
        findings.unmapped = [one.without(personal) for one in findings.unmapped]
    # A sender that creates resources may put any id in them, so an id alone does not replace the last one.
    meta = resource.get("meta", {})
    update = put or status_of(resource) >= Status.CORRECTED or "versionId" in meta or "lastUpdated" in meta
    restates = name if update and not any(reading.device for reading in readings) else ""
    if readings or restates:
        issued = context.issued(resource)
        is_newest = bool(restates and (put or issued))
        readings = split_readings(readings)
        findings.messages.append(
            Results(subject, readings, issued, restates, anywhere=True, is_newest=is_newest, aliases=aliases)
        )
    if request and target and (held := held_at(context, resource)) is not None:
        findings.messages.append(Results(subject, [], ended=((target, held),)))


def _read_request(context: FhirContext, request: resources.Care, findings: Findings) -> None:
    """An order that is over ends its infusion. Nothing in the resource says when, but its last update."""
    time = context.issued(request) or context.clock.now
    if request["status"] in _ENDED_ORDERS and time:
        ended = tuple((name, time) for name in names_of(request))
        findings.messages.append(Results(context.subject(request), [], time, ended=ended))


def read_resource(context: FhirContext, resource: Any, put: bool = False) -> Findings:
    """Map a resource from `resources.validate`. A PUT replaces all that the same resource said before."""
    findings, context = Findings(), context.within(resource)
    kind = resource["resourceType"] if resource else ""
    if kind in CARE:
        _read_care(context, resource, put, findings)
    elif kind == "MedicationRequest":
        _read_request(context, resource, findings)
    elif kind == "Encounter":
        findings.messages.append(read_encounter(context, resource, findings))
    elif kind == "Patient":
        _read_patient(context, resource, put, findings)
        for name in resource.get("name", ()):
            said = " ".join([name.get("text", ""), name.get("family", ""), *name.get("given", ())])
            findings.personal.update(words_in(said[:200]))
    elif kind in DEFINITIONS:
        unfit = codes_unfit_from(context, resource) if kind == "Specimen" else frozenset()
        is_update = put or not {"versionId", "lastUpdated"}.isdisjoint(resource.get("meta", ()))
        kept = resource | {"contained": []}
        findings.messages += [Definition(name, kept, unfit, is_update) for name in names_of(resource)]
    else:
        findings.skipped.append("message_type")
    if context.identify and findings.messages and kind not in DEFINITIONS:
        findings.identifications.append(context.identification(resource))
    return _labelled(context, findings)


def _labelled(context: FhirContext, findings: Findings) -> Findings:
    if context.test and findings.messages:
        findings.mark_as_test()
        findings.unmapped.append(Unknown.of_sender(TEST_LABEL, "security label"))
    return findings


def create(resource: Any, content: bytes) -> str | None:
    """Give a new resource an id if it has none, and return `Type/id`. None for a type that is not read."""
    if not resource:
        return None
    if not resource.get("id"):
        resource["id"] = assigned_id(name_of(resource).encode() or content)
    return f"{resource['resourceType']}/{resource['id']}"


def _type_at(url: str) -> str:
    return relative(url).partition("?")[0].partition("/")[0]


def _deleted(entry: resources.BundleEntry) -> str | None:
    request = entry.get("request", {})
    return request.get("url", "") if request.get("method") == "DELETE" else None


def type_in(entry: resources.BundleEntry) -> str:
    """The type of the resource that a Bundle entry holds or deletes."""
    url = _deleted(entry)
    return str(entry.get("resource", {}).get("resourceType")) if url is None else _type_at(url)


def read_deletion(url: str, issued: int = 0) -> Findings:
    name, kind = name_at(url), _type_at(url)
    if kind not in CARE and kind != "Encounter":
        return Findings(skipped=["message_type"])
    if not name:
        raise Unreadable("a conditional delete must search by one identifier or _id, and by nothing else")
    if kind in CARE:
        return Findings([Results(Subject(), [], issued, restates=name, anywhere=True)])
    number = identifier_in(name, kind).get("value", name)
    source = name if number == name and not is_assigned(name) else ""
    return Findings([EncounterState(Subject(visit=(number,)), source, [], issued)])


def entries_of(bundle: resources.Bundle, now: int) -> list[resources.BundleEntry]:
    """A Bundle's entries, oldest first. A history lists the newest first, and each entry is an update."""
    entries = bundle.get("entry", [])
    if "meta" in bundle:  # its labels hold for all that is in it
        entries = [entry | {"meta": bundle["meta"]} for entry in entries]
    if bundle.get("type") != "history":
        return entries
    updates: list[resources.BundleEntry] = []
    seen = set()
    for entry in entries:
        if (url := _deleted(entry)) is None:
            seen.add(f"{type_in(entry)}/{entry.get('resource', {}).get('id')}")
            updates.append(entry | {"request": {"method": "PUT"}})
        elif name_at(url) in seen or entry.get("response", {}).get("lastModified"):
            updates.append(entry)
        else:  # if the deletion is newest, it also holds over the versions on the history's later pages
            updates.append(entry | {"response": {"lastModified": iso(now)}})
    return updates[::-1]


def resource_of(entry: resources.BundleEntry) -> Any:
    """An entry's validated resource, if any. Without an id, one that is not a result is named by its URL."""
    if "resource" not in entry:
        return None
    if entry["resource"].get("resourceType") == "Bundle":
        raise Unreadable("a Bundle within a Bundle is not read: send it by itself")
    resource = resources.validate(entry["resource"])
    if (
        resource
        and resource["resourceType"] not in RESULTS
        and entry.get("fullUrl")
        and not name_of(resource)
    ):
        resource["id"] = relative(entry["fullUrl"]).rpartition("/")[2]
    return resource


def referable(entry: resources.BundleEntry, resource: Any) -> dict[str, Any]:
    """Maps each possible reference to the entry's resource. Nothing refers to a result, so it gives none."""
    if not resource or resource["resourceType"] in RESULTS:
        return {}
    names = names_of(resource) if resource["resourceType"] in DEFINITIONS else names_of(resource)[:1]
    return dict.fromkeys(filter(None, (entry.get("fullUrl"), name_of(resource), *names)), resource)


def read_entry(context: FhirContext, entry: resources.BundleEntry, resource: Any) -> Findings:
    context = context.within(entry)
    if (url := _deleted(entry)) is not None:
        issued = context.clock.if_clear(entry.get("response", {}).get("lastModified", "")) or 0
        return _labelled(context, read_deletion(url, issued))
    return read_resource(context, resource, entry.get("request", {}).get("method") == "PUT")


class EntryResult(NamedTuple):
    read: Findings | Unreadable
    location: str | None  # of the resource that the entry created
    kind: str


def read_bundle(context: FhirContext, bundle: resources.Bundle) -> tuple[Findings, list[EntryResult]]:
    """The findings of the whole Bundle, and the result of each entry."""
    entries = entries_of(bundle, context.clock.now or 0)
    locations: dict[int, str | None] = {}
    each: dict[int, Findings | Unreadable] = {}
    valid: dict[int, Any] = {}
    known: dict[str, Any] = {}
    for at, entry in enumerate(entries):
        try:
            valid[at] = resource_of(entry)
            if entry.get("request", {}).get("method") == "POST":
                locations[at] = create(valid[at], orjson.dumps(entry.get("resource")))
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
            findings.personal |= read.personal
            findings.identifications += read.identifications
        except Unreadable as problem:
            each[at] = problem
    findings.skipped += ["unreadable_entry" for read in each.values() if isinstance(read, Unreadable)]
    results = [EntryResult(each[at], locations.get(at), type_in(entries[at])) for at in range(len(entries))]
    return findings, results[::-1] if bundle.get("type") == "history" else results
