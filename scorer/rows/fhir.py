"""A row as a FHIR R4 RiskAssessment. The ward's API and `msofa send` both give it."""

from collections.abc import Mapping
from hashlib import sha256
from typing import Any

from scorer.rows.risk_row import NOT_COUNTED, ORGANS, RiskRow
from windows.catalogue import DRUGS

TEST_DATA = {"security": [{"system": "http://terminology.hl7.org/CodeSystem/v3-ActReason", "code": "HTEST"}]}
_OUTCOMES = {"icu": "Death in the ICU", "hospital": "Death in hospital"}


def resource_id(stay_id: str, part: int | str) -> str:
    """FHIR ids allow few characters and 64 of them; a stay's id may be any text."""
    return sha256(f"{part}:{stay_id}".encode()).hexdigest()


def outcome_of(row: RiskRow) -> str:
    return _OUTCOMES.get(row.risk_of or "", "Death")


def method_of(row: RiskRow) -> str:
    return f"msofa, model {row.model or 'unknown'}"


def risk_assessment(row: RiskRow, fields: Mapping[str, Any], overdue: bool = False) -> dict[str, Any]:
    """It names the patient and the encounter only by msofa's own ids."""
    resource: dict[str, Any] = {
        "resourceType": "RiskAssessment",
        "id": resource_id(row.stay_id, row.hour),
        "status": "final" if row.closed else "preliminary",
        "method": {"text": method_of(row)},
        "subject": {"type": "Patient", "display": f"The patient of ICU stay {row.stay_id}"},
        "encounter": {"type": "Encounter", "identifier": {"value": row.stay_id}},
        "occurrenceDateTime": row.window_end,
    }
    if fields.get("patient_id"):
        resource["subject"]["identifier"] = {"value": str(fields["patient_id"])}
    if row.test:
        resource["meta"] = TEST_DATA
    if row.risk is not None:
        percent = round(row.risk * 100, 4)  # FHIR defines the decimal as a percentage
        resource["prediction"] = [
            {
                "outcome": {"text": outcome_of(row)},
                "probabilityDecimal": percent,
                "rationale": f"{percent:g}% at hour {row.hour} of the stay, with SOFA {row.sofa}.",
            }
        ]
    if notes := cautions(row, fields, overdue):
        resource["note"] = [{"text": text} for text in notes]
    return resource


def cautions(row: RiskRow, fields: Mapping[str, Any], overdue: bool = False) -> list[str]:
    """What a reader must know before they trust the row."""
    unmeasured = [name for name, score in zip(ORGANS, row.subscores(), strict=True) if score is None]
    held = [name for name in row.held or () if fields.get(name) is None and row.risk is not None]
    refused, lapsed, not_counted = row.refused or (), row.lapsed or (), row.not_counted or ()
    undosed = [drug for drug in DRUGS if fields.get(drug, 0) is None and row.sofa is not None]
    applying = {
        "No risk could be computed.": row.risk is None,
        "Nothing was measured in the last 4 hours.": row.stale,
        "A newer assessment is overdue.": overdue,
        f"Unmeasured, and 0 in SOFA: {', '.join(unmeasured)}.": unmeasured and row.sofa is not None,
        f"No longer measured, so the risk uses earlier values: {', '.join(held)}.": held,
        f"A reading was unusable or incomplete, so the points may be too few: {', '.join(refused)}.": refused,
        f"The GCS was charted worse than SOFA counts it: {NOT_COUNTED['gcs']}.": "gcs" in not_counted,
        f"Not charted for 24 hours, so SOFA takes as stopped: {', '.join(lapsed)}.": lapsed,
        f"The dose is unknown, so SOFA takes the lowest band: {', '.join(undosed)}.": undosed,
        "The patient had organ support that SOFA ignores.": row.unscored_support,
        "Under a tube or sedation, SOFA takes an earlier GCS, or takes speech as normal.": row.cns_carried,
        "The model saw too few deaths at this hour of a stay, or among such patients.": row.extrapolated,
        "The stay has ended.": row.discharged,
    }
    return [text for text, applies in applying.items() if applies]
