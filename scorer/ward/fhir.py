"""A stay's newest risk as a FHIR R4 RiskAssessment."""

from hashlib import sha256
from typing import Any

from scorer.ward.views import Stay, Summary

_TEST_DATA = {"system": "http://terminology.hl7.org/CodeSystem/v3-ActReason", "code": "HTEST"}
_OUTCOMES = {"icu": "Death in the ICU", "hospital": "Death in hospital"}


def risk_assessment(stay: Stay) -> dict[str, Any]:
    summary, row = stay.summary, stay.rows[-1]
    resource: dict[str, Any] = {
        "resourceType": "RiskAssessment",
        # FHIR ids allow few characters and 64 of them; a stay's id may be any text.
        "id": sha256(f"{summary.hour}:{summary.stay_id}".encode()).hexdigest(),
        "status": "final" if row.get("closed") else "preliminary",
        "method": {"text": f"msofa, model {summary.model or 'unknown'}"},
        "subject": {"type": "Patient", "display": f"The patient of ICU stay {summary.stay_id}"},
        "encounter": {"type": "Encounter", "identifier": {"value": summary.stay_id}},
        "occurrenceDateTime": summary.window_end,
    }
    if row.get("patient_id"):
        resource["subject"]["identifier"] = {"value": str(row["patient_id"])}
    if summary.test:
        resource["meta"] = {"security": [_TEST_DATA]}
    if summary.risk is not None:
        percent = round(summary.risk * 100, 4)  # FHIR defines the decimal as a percentage
        resource["prediction"] = [
            {
                "outcome": {"text": _OUTCOMES.get(summary.risk_of or "", "Death")},
                "probabilityDecimal": percent,
                "rationale": f"{percent:g}% at hour {summary.hour} of the stay, with SOFA {summary.sofa}.",
            }
        ]
    if cautions := _cautions(summary):
        resource["note"] = [{"text": text} for text in cautions]
    return resource


def _cautions(stay: Summary) -> list[str]:
    unmeasured = [name for name, organ in stay.organs.items() if organ.score is None]
    cautions = {
        "No risk could be computed.": stay.risk is None,
        "Nothing was measured in the last 4 hours.": stay.stale,
        "A newer assessment is overdue.": stay.overdue,
        f"Unmeasured, and 0 in SOFA: {', '.join(unmeasured)}.": unmeasured and stay.risk is not None,
        f"No longer measured, so the risk uses earlier values: {', '.join(stay.held)}.": stay.held,
        f"A reading could not be used: {', '.join(stay.refused)}.": stay.refused,
        f"Not charted for 24 hours, so SOFA takes as stopped: {', '.join(stay.lapsed)}.": stay.lapsed,
        "The patient had organ support that SOFA ignores.": stay.unscored_support,
        "The GCS behind SOFA was carried from before intubation or sedation.": stay.cns_carried,
        "The model saw too few deaths at this hour of a stay, or among such patients.": stay.extrapolated,
        "The stay has ended.": stay.discharged,
    }
    return [text for text, applies in cautions.items() if applies]


def operation_outcome(code: str, cause: str) -> dict[str, Any]:
    return {
        "resourceType": "OperationOutcome",
        "issue": [{"severity": "error", "code": code, "diagnostics": cause}],
    }
