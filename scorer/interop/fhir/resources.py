"""The parts of FHIR R4 resources that are read. Validation drops all others, such as notes."""

import re
from typing import Annotated, Any, Required

from pydantic import Field, OnErrorOmit, Strict, TypeAdapter, ValidationError
from typing_extensions import TypedDict

from scorer.interop.messages import Unreadable
from windows.intake import MAX_ID_LENGTH

Id = Annotated[str, Field(max_length=MAX_ID_LENGTH)]
Number = Annotated[float, Strict()]
_MAX_1000 = Field(max_length=1000)


class FhirCoding(TypedDict, total=False):
    system: str
    code: str
    display: str


class Concept(TypedDict, total=False):
    coding: Annotated[list[FhirCoding], _MAX_1000]
    text: str


class FhirIdentifier(TypedDict, total=False):
    system: Id
    value: Id
    type: Concept
    use: OnErrorOmit[str]


class Reference(TypedDict, total=False):
    reference: Annotated[str, Field(max_length=4 * MAX_ID_LENGTH)]
    identifier: FhirIdentifier
    display: str


class Period(TypedDict, total=False):
    start: str
    end: str


class Quantity(TypedDict, total=False):
    value: Number
    comparator: str
    unit: str
    code: str


class Range(TypedDict, total=False):
    low: Quantity
    high: Quantity


class Extension(TypedDict, total=False):
    url: str
    valueQuantity: Quantity


class Ratio(TypedDict, total=False):
    numerator: Quantity
    denominator: Quantity


class Meta(TypedDict, total=False):
    versionId: str
    lastUpdated: str
    security: Annotated[list[FhirCoding], _MAX_1000]
    tag: Annotated[list[FhirCoding], _MAX_1000]


class Resource(TypedDict, total=False):
    resourceType: Required[str]
    id: Id
    meta: Meta
    identifier: Annotated[list[FhirIdentifier], Field(max_length=50)]
    contained: Annotated[list[dict[str, Any]], _MAX_1000]


class HumanName(TypedDict, total=False):
    use: str
    text: str
    family: str
    given: list[str]


class FhirPatient(Resource, total=False):
    name: OnErrorOmit[list[OnErrorOmit[HumanName]]]  # a faulty name must not cost the patient's score
    gender: str
    birthDate: str
    deceasedDateTime: str
    deceasedBoolean: bool
    link: Annotated[list["Link"], _MAX_1000]


class Link(TypedDict, total=False):
    other: Reference
    type: str


class Location(Resource, total=False):
    name: Id
    type: list[Concept]
    physicalType: Concept
    partOf: Reference


class Ingredient(TypedDict, total=False):
    itemCodeableConcept: Concept
    itemReference: Reference
    strength: Ratio


class Medication(Resource, total=False):
    code: Concept
    form: Concept
    ingredient: Annotated[list[Ingredient], Field(max_length=100)]


class Collection(TypedDict, total=False):
    collectedDateTime: str
    collectedPeriod: Period
    bodySite: Concept


class Specimen(Resource, total=False):
    type: Concept
    collection: Collection


class EncounterLocation(TypedDict, total=False):
    location: Required[Reference]
    status: str
    physicalType: Concept
    period: Period


class Hospitalization(TypedDict, total=False):
    dischargeDisposition: Concept


_Classed = TypedDict("_Classed", {"class": FhirCoding}, total=False)


class Encounter(Resource, _Classed, total=False):
    status: Required[str]
    type: list[Concept]
    serviceType: Concept
    subject: Reference
    period: Period
    location: Annotated[list[EncounterLocation], _MAX_1000]
    partOf: Reference
    hospitalization: Hospitalization


class Component(TypedDict, total=False):
    code: Required[Concept]
    valueQuantity: Quantity
    valueCodeableConcept: Concept
    valueInteger: Number
    valueRange: Range
    valueRatio: Ratio
    valueSampledData: Quantity  # never read, but named as left out
    valueString: str
    valueBoolean: Annotated[bool, Strict()]
    dataAbsentReason: Concept


class Care(Resource, total=False):
    status: Required[str]
    subject: Reference
    encounter: Reference
    context: Reference  # a MedicationAdministration's name for its encounter
    request: Reference  # a MedicationAdministration's order


class Observation(Care, Component, total=False):
    category: list[Concept]
    effectiveDateTime: str
    effectiveInstant: str
    effectivePeriod: Period
    specimen: Reference
    bodySite: Concept
    device: Reference
    component: list[Component]


class Dosage(TypedDict, total=False):
    text: str
    route: Concept
    method: Concept
    dose: Quantity
    rateQuantity: Quantity
    rateRatio: Ratio


class MedicationAdministration(Care, total=False):
    medicationCodeableConcept: Concept
    medicationReference: Reference
    effectiveDateTime: str
    effectivePeriod: Period
    dosage: Dosage
    statusReason: Annotated[list[Concept], _MAX_1000]
    extension: Annotated[list[Extension], _MAX_1000]


class Procedure(Care, total=False):
    code: Concept
    category: Concept
    performedDateTime: str
    performedPeriod: Period


class BundleRequest(TypedDict, total=False):
    method: str
    url: str


class BundleResponse(TypedDict, total=False):
    lastModified: str


class BundleEntry(TypedDict, total=False):
    fullUrl: str
    resource: dict[str, Any]
    request: BundleRequest
    response: BundleResponse
    meta: Meta  # the Bundle's, copied by `entries_of`


class Bundle(TypedDict, total=False):
    meta: Meta
    type: str
    entry: list[BundleEntry]


_TYPES = Location, Medication, Specimen, Encounter, Observation, MedicationAdministration, Procedure, Bundle
_VALIDATORS = {kind.__name__: TypeAdapter(kind).validator for kind in _TYPES}
_VALIDATORS["MedicationRequest"] = TypeAdapter(Care).validator
_VALIDATORS["Patient"] = TypeAdapter(FhirPatient).validator
_TYPE_NAME = re.compile("(?:[A-Z][a-z]+)+")


def type_of(resource: object) -> str:
    kind = resource.get("resourceType") if isinstance(resource, dict) else None
    if not isinstance(kind, str):
        raise Unreadable("this is not a FHIR resource: it has no resourceType")
    if not _TYPE_NAME.fullmatch(kind):  # or a result would pass as a type that no score needs
        raise Unreadable("its resourceType is not written as FHIR writes one, such as Observation")
    return kind


def validate(resource: object) -> Any:
    """The validated resource, without the fields that are not read. None if its type is not read."""
    validator = _VALIDATORS.get(kind := type_of(resource))
    try:
        return validator.validate_python(resource) if validator else None
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        raise Unreadable(f"{'.'.join(map(str, [kind, *first['loc']]))}: {first['msg']}") from None
