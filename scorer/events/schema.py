"""What one event's JSON may hold. Meanings and ranges are for `windows.intake` to judge."""

import re
from typing import Annotated, Any, NotRequired

from pydantic import AfterValidator, BeforeValidator, Field, Strict, TypeAdapter, ValidationError
from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12

from scorer.events.fields import MAX_VERSION, known_codes
from windows.events import Details
from windows.intake import MAX_ID_LENGTH


def _whole(number: float) -> int:
    if not number.is_integer():
        raise ValueError("not whole")
    return int(number)


_FirstThatFits = Field(union_mode="left_to_right")
_Integer = Annotated[int, Strict(), Field(gt=-(10 ** (MAX_ID_LENGTH - 1)), lt=10**MAX_ID_LENGTH)]
# Data frames write 17 as 17.0 in a column with gaps. Past 2**53 a float has lost digits.
_WholeFloat = Annotated[float, Strict(), Field(gt=-(2**53), lt=2**53), AfterValidator(_whole)]
_Id = Annotated[Annotated[str, Field(max_length=MAX_ID_LENGTH)] | _Integer | _WholeFloat, _FirstThatFits]
_Value = Annotated[Annotated[float, Strict(), Field(allow_inf_nan=False)] | str, _FirstThatFits]
_Version = Annotated[int, Field(ge=0, le=MAX_VERSION)]


class Message(TypedDict):
    stay_id: _Id
    time: str
    code: str
    value: NotRequired[_Value | None]
    unit: NotRequired[str | None]
    until: NotRequired[str | None]
    id: NotRequired[_Id | None]
    version: NotRequired[_Version | None]
    retract: NotRequired[bool | None]


def _listed(codes: Any) -> Any:
    return re.findall(r"""[^\s,;|()\[\]'"]+""", codes) if isinstance(codes, str) else codes


class Placement(TypedDict, total=False):
    """The further fields of an `admit` or a `transfer`."""

    ward: _Id | None
    bed: _Id | None
    patient_id: _Id | None
    test: bool | None
    unrecorded: Annotated[list[str], BeforeValidator(_listed), AfterValidator(known_codes)] | None


MESSAGE = TypeAdapter(Message).validator
PLACEMENT = TypeAdapter(Placement).validator

_AN_ID = f"text of at most {MAX_ID_LENGTH} characters, or a whole number"
EXPECTED = {
    **dict.fromkeys(("stay_id", "id", "ward", "bed", "patient_id"), _AN_ID),
    **dict.fromkeys(("time", "until"), "ISO 8601 text"),
    **dict.fromkeys(("code", "unit"), "text"),
    **dict.fromkeys(("retract", "test"), "true or false"),
    "value": "a finite number or text",
    "version": "a whole number from 0 to 2^63 - 1",
    "unrecorded": "a list of known codes",
}


def id_text(given: str | int | None) -> str:
    return "" if given is None else str(given).strip()


def details_of(placement: Placement) -> Details:
    ward, bed, patient_id = (id_text(placement.get(name)) or None for name in ("ward", "bed", "patient_id"))  # type: ignore[arg-type]
    return Details(
        ward, bed, patient_id, bool(placement.get("test")), tuple(placement.get("unrecorded") or ())
    )


def cause_of(error: ValidationError) -> tuple[str, str]:
    """The reason and detail of a reject."""
    first = error.errors(include_url=False)[0]
    if first["type"] in ("json_invalid", "json_type"):
        return "malformed", "not JSON: " + first["msg"].removeprefix("Invalid JSON: ")
    if not first["loc"]:
        return "malformed", "not a JSON object"
    name = str(first["loc"][0])
    if first["type"] == "missing":
        return "malformed", f"{name} is missing"
    reason = {"value": "bad_value", "time": "bad_time", "until": "bad_time"}.get(name, "malformed")
    return reason, f"{name} must be {EXPECTED[name]}, not {first['input']!r:.60}"
