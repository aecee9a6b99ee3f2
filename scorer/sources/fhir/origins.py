"""A FHIR resource's readings as they were charted."""

from typing import Any

from scorer.interop.fhir.references import FhirContext, codings_of, words_of
from scorer.interop.messages import Findings, Reading, Results
from scorer.sources.charted import ChartedReadings, as_read, origin_at
from scorer.sources.origins import ReadingOrigin
from scorer.vocabulary.codes import Coding
from windows.catalogue import CATALOGUE


def _origin(where: str, codings: list[Coding], quantity: Any, text: str = "") -> ReadingOrigin:
    _, code, label = codings[0] if codings else Coding("", "", "")
    value = f"{quantity.get('comparator', '')}{quantity['value']:.15g}" if "value" in quantity else text
    return origin_at(where, code or label, value, quantity.get("unit") or quantity.get("code", ""), label)


def _of_part(where: str, part: Any) -> ReadingOrigin:
    answer = " ".join(words_of(part.get("valueCodeableConcept")))
    quantity = part.get("valueQuantity") or (
        {"value": part["valueInteger"]} if "valueInteger" in part else {}
    )
    return _origin(where, codings_of(part.get("code")), quantity, part.get("valueString", answer))


def _of_administration(where: str, given: Any, context: FhirContext) -> ReadingOrigin:
    medication = context.resolve(given.get("medicationReference"), given, "Medication")
    codings, dosage = (
        codings_of(given.get("medicationCodeableConcept") or medication.get("code")),
        given.get("dosage", {}),
    )
    return _origin(
        where, codings, dosage.get("rateQuantity") or dosage.get("dose", {}), dosage.get("text", "")
    )


def note_origins(
    charted: ChartedReadings, where: str, resource: Any, findings: Findings, context: FhirContext
) -> None:
    parts = {("", 0): resource} | {
        ("component", at): one for at, one in enumerate(resource.get("component", ()))
    }
    meanings = {at: context.codes.meaning(codings_of(part.get("code"))) for at, part in parts.items()}
    by_item = {meaning.name: parts[at] for at, meaning in meanings.items() if meaning}
    for results in (one for one in findings.messages if isinstance(one, Results)):
        for reading in results.readings:
            if resource["resourceType"] == "MedicationAdministration":
                origin = _of_administration(where, resource, context)
            else:
                origin = _of_part(where, by_item.get(reading.item, resource))
            charted.add(
                results.subject, reading, origin._replace(value=origin.value or as_read(where, reading).value)
            )
    for at, reason, _ in findings.omissions:
        if reason in findings.skipped and (meaning := meanings.get(at)) and meaning.code in CATALOGUE:
            period = resource.get("effectivePeriod", {})
            time = context.clock.if_clear(resource.get("effectiveDateTime", ""), *reversed(period.values()))
            charted.add(
                context.subject(resource), Reading(meaning.code, time), _of_part(where, parts[at]), reason
            )
