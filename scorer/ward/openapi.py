"""The OpenAPI description of the ward's API."""

from importlib.metadata import version
from typing import Any

from pydantic import TypeAdapter

from scorer.ward.views import Course, Patients, Readings, Stay, Update, Ward

_JSON, _FHIR = "application/json", "application/fhir+json"
_STAY_ID = {"name": "stay_id", "in": "path", "required": True, "schema": {"type": "string"}}
_WARD = {"name": "ward", "in": "query", "description": "Only this ward.", "schema": {"type": "string"}}
_HOUR = {"name": "hour", "in": "path", "required": True, "schema": {"type": "integer", "minimum": 0}}
_ONE_STAY = {"name": "stay_id", "in": "query", "description": "Only this stay.", "schema": {"type": "string"}}
_ERROR = {"type": "object", "required": ["error"], "properties": {"error": {"type": "string"}}}


def _view(name: str) -> dict[str, str]:
    return {"$ref": f"#/components/schemas/{name}"}


def _resource(name: str) -> dict[str, Any]:
    return {"type": "object", "required": ["resourceType"], "properties": {"resourceType": {"const": name}}}


def _answer(description: str, schema: dict[str, Any], media: str = _JSON) -> dict[str, Any]:
    return {"description": description, "content": {media: {"schema": schema}}}


def _get(name: str, parameters: list[Any], answers: dict[str, Any]) -> dict[str, Any]:
    refusals = {
        "401": {"description": "The token is missing or wrong."},
        "403": {"description": "The request came from another site's page, or named another host."},
    }
    summary = answers["200"]["description"]
    return {
        "get": {
            "operationId": name,
            "summary": summary,
            "parameters": parameters,
            "responses": refusals | answers,
        }
    }


def description() -> dict[str, Any]:
    _, schemas = TypeAdapter.json_schemas(
        [
            (view, "serialization", TypeAdapter(view))
            for view in (Ward, Update, Stay, Course, Readings, Patients)
        ],
        ref_template="#/components/schemas/{model}",
    )
    unknown, not_live = "No such stay, or it ended long ago.", "The newest rows have not been read."
    unusable = "The store or the audit log cannot be used."
    not_stored = {
        "404": _answer("The server has no store, or the store has no such rows.", _ERROR),
        "503": _answer(unusable, _ERROR),
    }
    outcome = _resource("OperationOutcome")
    paths = {
        "/api/stays": _get(
            "listStays",
            [_WARD],
            {"200": _answer("The stays in the unit.", _view("Ward")), "503": _answer(not_live, _ERROR)},
        ),
        "/api/stays/{stay_id}": _get(
            "getStay",
            [_STAY_ID],
            {
                "200": _answer("One stay, hour by hour.", _view("Stay")),
                "404": _answer(unknown, _ERROR),
                "503": _answer(f"{not_live} Or: {unusable}", _ERROR),
            },
        ),
        "/api/stays/{stay_id}/course": _get(
            "getCourse",
            [_STAY_ID],
            {"200": _answer("Every stored hour, and its corrections.", _view("Course")), **not_stored},
        ),
        "/api/stays/{stay_id}/hours/{hour}": _get(
            "getReadings",
            [_STAY_ID, _HOUR],
            {"200": _answer("The readings behind one hour.", _view("Readings")), **not_stored},
        ),
        "/api/patients": _get(
            "listPatients",
            [_ONE_STAY],
            {
                "200": _answer("The record numbers and names of the stays in the unit.", _view("Patients")),
                "403": _answer("The viewer has not signed in.", _ERROR),
                "503": _answer("The identities or the audit log cannot be used.", _ERROR),
            },
        ),
        "/api/stays/{stay_id}/fhir": _get(
            "getRiskAssessment",
            [_STAY_ID],
            {
                "200": _answer(
                    "The newest risk as a FHIR R4 RiskAssessment; probabilityDecimal is a percentage.",
                    _resource("RiskAssessment"),
                    _FHIR,
                ),
                "404": _answer(unknown, outcome, _FHIR),
                "503": _answer(not_live, outcome, _FHIR),
            },
        ),
        "/api/updates": _get(
            "followStays",
            [],
            {
                "200": _answer(
                    "Server-sent events without end, at least one every 2 seconds. Each holds an Update.",
                    {"type": "string", "contentMediaType": _JSON, "contentSchema": _view("Update")},
                    "text/event-stream",
                )
            },
        ),
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "msofa ward", "version": version("msofa")},
        "paths": paths,
        "security": [{}, {"token": []}, {"tokenAsPassword": []}],
        "components": {
            "schemas": schemas["$defs"],
            "securitySchemes": {
                "token": {"type": "http", "scheme": "bearer", "description": "Needed beyond loopback."},
                "tokenAsPassword": {"type": "http", "scheme": "basic", "description": "With any user name."},
            },
        },
    }
