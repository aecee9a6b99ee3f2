"""A stay's newest risk as a FHIR R4 RiskAssessment."""

from typing import Any

import orjson

from scorer.rows import fhir
from scorer.rows.risk_row import read_row
from scorer.ward.views import Stay


def risk_assessment(stay: Stay) -> dict[str, Any]:
    return fhir.risk_assessment(*read_row(orjson.dumps(stay.rows[-1])), stay.summary.overdue)


def operation_outcome(code: str, cause: str) -> dict[str, Any]:
    return {
        "resourceType": "OperationOutcome",
        "issue": [{"severity": "error", "code": code, "diagnostics": cause}],
    }
