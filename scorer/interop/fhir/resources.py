"""The parts of FHIR R4 resources that are read. Validation drops all others, names and notes among them."""

from typing import Annotated, Any, Required

from pydantic import Field, Strict, TypeAdapter, ValidationError
from typing_extensions import TypedDict

from scorer.interop.messages import Unreadable
from windows.intake import MAX_ID_LENGTH

Id = Annotated[str, Field(max_length=MAX_ID_LENGTH)]
Number = Annotated[float, Strict()]
_FEW = Field(max_length=1000)


class Coding(TypedDict, total=False):
    system: str
    code: str
    display: str


class Concept(TypedDict, total=False):
    coding: Annotated[list[Coding], _FEW]
    text: str


class Identifier(TypedDict, total=False):
    system: Id
    value: Id
    type: Concept


class Reference(TypedDict, total=False):
    reference: Annotated[str, Field(max_length=4 * MAX_ID_LENGTH)]
    identifier: Identifier
    display: str


class Period(TypedDict, total=False):
    start: str
    end: str


class Quantity(TypedDict, total=False):
    value: Number
    unit: str
    code: str


class Ratio(TypedDict, total=False):
    numerator: Quantity
    denominator: Quantity


class Meta(TypedDict, total=False):
    versionId: str
    lastUpdated: str


class Resource(TypedDict, total=False):
    resourceType: Required[str]
    id: Id
    meta: Meta
    identifier: Annotated[list[Identifier], Field(max_length=50)]
    contained: Annotated[list[dict[str, Any]], _FEW]


class Patient(Resource, total=False):
    gender: str
    birthDate: str
    link: Annotated[list["Link"], _FEW]


class Link(TypedDict, total=False):
    other: Reference
    type: str


class Location(Resource, total=False):
    name: Id
    physicalType: Concept
    partOf: Reference


class Medication(Resource, total=False):
    code: Concept


class Specimen(Resource, total=False):
    type: Concept


class Whereabouts(TypedDict, total=False):
    location: Required[Reference]
    status: str
    physicalType: Concept
    period: Period


class Hospitalization(TypedDict, total=False):
    dischargeDisposition: Concept


_Classed = TypedDict("_Classed", {"class": Coding}, total=False)


class Encounter(Resource, _Classed, total=False):
    status: Required[str]
    subject: Reference
    period: Period
    location: Annotated[list[Whereabouts], _FEW]
    partOf: Reference
    hospitalization: Hospitalization


class Component(TypedDict, total=False):
    code: Required[Concept]
    valueQuantity: Quantity
    valueCodeableConcept: Concept
    valueInteger: Number
    valueString: str
    valueBoolean: Annotated[bool, Strict()]
    dataAbsentReason: Concept


class Care(Resource, total=False):
    status: Required[str]
    subject: Reference
    encounter: Reference
    context: Reference  # a MedicationAdministration's name for its encounter


class Observation(Care, Component, total=False):
    category: list[Concept]
    effectiveDateTime: str
    effectiveInstant: str
    effectivePeriod: Period
    specimen: Reference
    device: Reference
    component: list[Component]


class Dosage(TypedDict, total=False):
    route: Concept
    dose: Quantity
    rateQuantity: Quantity
    rateRatio: Ratio


class MedicationAdministration(Care, total=False):
    medicationCodeableConcept: Concept
    medicationReference: Reference
    effectiveDateTime: str
    effectivePeriod: Period
    dosage: Dosage


class Procedure(Care, total=False):
    code: Concept
    category: Concept
    performedDateTime: str
    performedPeriod: Period


class Request(TypedDict, total=False):
    method: str
    url: str


class Entry(TypedDict, total=False):
    fullUrl: str
    resource: dict[str, Any]
    request: Request


class Bundle(TypedDict, total=False):
    type: str
    entry: list[Entry]


_SHAPES = (
    Patient,
    Location,
    Medication,
    Specimen,
    Encounter,
    Observation,
    MedicationAdministration,
    Procedure,
)
_VALIDATORS = {shape.__name__: TypeAdapter(shape).validator for shape in (*_SHAPES, Bundle)}


def type_of(resource: object) -> str:
    kind = resource.get("resourceType") if isinstance(resource, dict) else None
    if not isinstance(kind, str):
        raise Unreadable("this is not a FHIR resource: it has no resourceType")
    return kind


def checked(resource: object) -> Any:
    """The resource in its shape above, or None if its type is of no use."""
    validator = _VALIDATORS.get(kind := type_of(resource))
    try:
        return validator.validate_python(resource) if validator else None
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        raise Unreadable(f"{'.'.join(map(str, [kind, *first['loc']]))}: {first['msg']}") from None
