"""Results as FHIR R4 transactions. Each resource has a fixed id, so sending it twice does no harm."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

import orjson

from scorer.errors import UnusableInput
from scorer.interop.identity import Identity
from scorer.rows.fhir import TEST_DATA, risk_assessment
from scorer.rows.risk_row import read_row
from scorer.sending.results import ALERT, SOFA, SUBSCORES, Code, Result
from scorer.sending.transport import JsonEndpoint, NotDelivered, Undeliverable

LOCAL_CODES = "urn:uuid:6f0d3c52-8b1e-4a57-9c34-2e7a5d91b0c8"  # msofa has no web address to name them by
_TERMINOLOGY = "http://terminology.hl7.org/CodeSystem"
_JSON = "application/fhir+json"
_URI = re.compile(r"(https?://|urn:)\S+")

Json = dict[str, Any]


def read_systems(text: str) -> dict[str, str]:
    """The value of `--fhir-systems`."""
    entries = [entry.partition("=") for entry in text.split(",") if entry.strip()]
    systems = {name.strip().casefold(): system.strip() for name, _, system in entries}
    if len(systems) < len(entries) or not all(map(_URI.fullmatch, systems.values())):
        raise UnusableInput("--fhir-systems takes ISSUER=URI, once for each issuer, with commas between them")
    return systems


def _escaped(value: str) -> str:
    return quote(re.sub(r"([\\$,|])", r"\\\1", value), safe=":/")


def _search(kind: str, system: str, value: str) -> Json:
    """A conditional reference. The server refuses the transaction unless exactly one resource matches."""
    return {"reference": f"{kind}?identifier={_escaped(system)}|{_escaped(value)}"}


def _subject(identity: Identity, systems: Mapping[str, str]) -> Json:
    if identity.patient_reference:
        return {"reference": identity.patient_reference}
    if not identity.identifiers:
        raise Undeliverable("the patient has no record number")
    number, issuer, _ = identity.identifiers[0]
    if _URI.fullmatch(system := systems.get(issuer.casefold() or "patient", issuer)):
        return _search("Patient", system, number)
    # A search by the number alone could find another patient, who has it from another issuer.
    terms = {"identifier": number, "family": identity.family_name, "given": identity.given_name}
    if not all(terms.values()):
        raise NotDelivered("--fhir-systems lacks the issuer of the record number", issuer or "patient")
    return {"reference": "Patient?" + "&".join(f"{name}={_escaped(term)}" for name, term in terms.items())}


def _encounter(identity: Identity, systems: Mapping[str, str]) -> Json | None:
    reference, _, token = (identity.encounter_reference or "").partition("?identifier=")
    if reference and not token:
        return {"reference": reference}
    system, _, number = token.rpartition("|")
    system, number = system or systems.get("visit", ""), number or identity.visit_number or ""
    if system and number:
        return _search("Encounter", system, number)
    return {"type": "Encounter", "identifier": {"value": number}} if number else None


def _concept(code: Code) -> Json:
    system = "http://loinc.org" if code.is_loinc else LOCAL_CODES
    return {"coding": [{"system": system, "code": code.code, "display": code.name}]}


def _score(code: Code, points: int | None) -> Json:
    if points is None:
        unknown = {"system": f"{_TERMINOLOGY}/data-absent-reason", "code": "unknown"}
        return {"code": _concept(code), "dataAbsentReason": {"coding": [unknown]}}
    quantity = {"value": points, "unit": "score", "system": "http://unitsofmeasure.org", "code": "{score}"}
    return {"code": _concept(code), "valueQuantity": quantity}


def _resources(result: Result) -> list[Json]:
    observation: Json = {
        "resourceType": "Observation",
        "id": result.id,
        "category": [{"coding": [{"system": f"{_TERMINOLOGY}/observation-category", "code": "survey"}]}],
        "effectiveDateTime": result.observed_at,
    }
    if result.alert:
        abnormal = {"coding": [{"system": f"{_TERMINOLOGY}/v3-ObservationInterpretation", "code": "A"}]}
        said = {"code": _concept(ALERT), "valueString": result.alert.text, "interpretation": [abnormal]}
        return [observation | said]
    row, fields = read_row(result.record.encode())
    observation |= _score(SOFA, row.sofa) | {"component": list(map(_score, SUBSCORES, row.subscores()))}
    assessment = risk_assessment(row, fields) | {"basis": [{"reference": f"Observation/{result.id}"}]}
    assessment["occurrenceDateTime"] = result.observed_at
    del assessment["encounter"]
    if "note" in assessment:
        observation["note"] = assessment["note"]
    return [observation, assessment]


def transaction(result: Result, identity: Identity, systems: Mapping[str, str]) -> Json:
    entries: list[Json]
    if result.status == "deleted":
        kinds = ("RiskAssessment", "Observation")  # the first refers to the second
        entries = [{"request": {"method": "DELETE", "url": f"{kind}/{result.id}"}} for kind in kinds]
    else:
        common: Json = {"status": result.status, "subject": _subject(identity, systems)}
        if encounter := _encounter(identity, systems):
            common["encounter"] = encounter
        if result.test:
            common["meta"] = TEST_DATA
        entries = [
            {
                "resource": one | common,
                "request": {"method": "PUT", "url": f"{one['resourceType']}/{result.id}"},
            }
            for one in _resources(result)
        ]
    return {"resourceType": "Bundle", "type": "transaction", "entry": entries}


class FhirDestination:
    name, is_record = "fhir", True

    def __init__(self, base_url: str, systems: str = "") -> None:
        self._endpoint, self._systems = JsonEndpoint(self.name, base_url), read_systems(systems)
        self._base = base_url.partition("?")[0].rstrip("/")

    def send(self, result: Result, identity: Identity) -> None:
        bundle = transaction(result, identity, self._systems)
        for entry in bundle["entry"]:
            if "resource" in entry:
                entry["fullUrl"] = f"{self._base}/{entry['request']['url']}"
        answer = self._endpoint.post(bundle, {"Content-Type": _JSON, "Accept": _JSON})
        try:
            statuses = [entry["response"]["status"][0] for entry in orjson.loads(answer)["entry"]]
        except (ValueError, LookupError, TypeError):  # a sign-in page also comes with status 200
            statuses = []
        if statuses != ["2"] * len(bundle["entry"]):
            raise NotDelivered("the answer does not confirm the transaction", answer.decode(errors="replace"))

    def close(self) -> None:
        """Each request has its own connection."""
