"""The fields of an event and their types. `windows.intake` checks their meanings and ranges."""

import re
from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator, BeforeValidator, Field, Strict, TypeAdapter, ValidationError

from scorer.events.fields import Problems
from scorer.io.tables.header import name_key
from windows.catalogue import CATALOGUE
from windows.events import Details
from windows.intake import MAX_ID_LENGTH

MAX_VERSION = 2**63 - 1


def _whole(number: float) -> str:
    if not number.is_integer():
        raise ValueError("not whole")
    return str(int(number))


def _listed(codes: Any) -> Any:
    return re.findall(r"""[^\s,;|()\[\]'"]+""", codes) if isinstance(codes, str) else codes


def _known_codes(names: list[str]) -> tuple[str, ...]:
    """Refuse unknown codes: after a typing error, a fit would treat an unrecorded code as recorded."""
    codes = {name.strip().lower() for name in names}
    if not codes <= CATALOGUE.keys():
        raise ValueError("unknown code")
    return tuple(sorted(codes))


_LeftToRight = Field(union_mode="left_to_right")
_IdText = Annotated[str, Field(max_length=MAX_ID_LENGTH)]
_IdInteger = Annotated[
    int, Strict(), Field(gt=-(10 ** (MAX_ID_LENGTH - 1)), lt=10**MAX_ID_LENGTH), AfterValidator(str)
]
# Data frames write 17 as 17.0 in a column with gaps. Past 2**53 a float has lost digits.
_IdFloat = Annotated[float, Strict(), Field(gt=-(2**53), lt=2**53), AfterValidator(_whole)]
_Id = Annotated[_IdText | _IdInteger | _IdFloat, _LeftToRight]
_Value = Annotated[Annotated[float, Strict(), Field(allow_inf_nan=False)] | str, _LeftToRight]
_Codes = Annotated[list[str], BeforeValidator(_listed), AfterValidator(_known_codes)]


class FieldType(NamedTuple):
    """A field's type for pydantic, and how a reject describes it."""

    type: Any
    in_words: str
    reason: str = "malformed"  # of the reject, if a value is not of this kind


_ID = FieldType(_Id, f"text of at most {MAX_ID_LENGTH} characters, or a whole number")
_TIME = FieldType(str, "ISO 8601 text", "bad_time")
_TEXT = FieldType(str, "text")
_FLAG = FieldType(bool, "true or false")

REQUIRED = {"stay_id": _ID, "time": _TIME, "code": _TEXT}
OPTIONAL = {
    "value": FieldType(_Value, "a finite number or text", "bad_value"),
    "unit": _TEXT,
    "until": _TIME,
    "id": _ID,
    "version": FieldType(Annotated[int, Field(ge=0, le=MAX_VERSION)], "a whole number from 0 to 2^63 - 1"),
    "retract": _FLAG,
}
# Only an `admit` and a `transfer` have these.
PLACEMENT = {
    "ward": _ID,
    "bed": _ID,
    "patient_id": _ID,
    "test": _FLAG,
    "unrecorded": FieldType(_Codes, "a list of known codes"),
}
FIELDS = REQUIRED | OPTIONAL | PLACEMENT

_BY_KEY = {name_key(name): name for name in FIELDS} | {"units": "unit", "retracted": "retract"}


def field_named(key: str) -> str | None:
    """The field that a JSON key or a column's name stands for, as `Stay ID` does for `stay_id`."""
    return key if key in FIELDS else _BY_KEY.get(name_key(key))


@cache
def _validator(name: str) -> TypeAdapter[list[Any]]:
    one = FIELDS[name].type | None
    return TypeAdapter(list[one])  # type: ignore[valid-type]


def type_problem(name: str, given: Any) -> tuple[str, str]:
    """The reason and detail of the reject for a value that is not of its field's kind."""
    return FIELDS[name].reason, f"{name} must be {FIELDS[name].in_words}, not {given!r:.60}"


def validated(name: str, column: list[Any], problems: Problems) -> list[Any]:
    """Validate one field of many events. A value of the wrong type becomes None and joins `problems`."""
    if name in REQUIRED and not all(column):
        for at in [at for at, value in enumerate(column) if value is None]:
            problems.setdefault(at, ("malformed", f"{name} is missing"))
    try:
        return _validator(name).validate_python(column)
    except ValidationError as error:
        fitting = list(column)
        for at in {int(each["loc"][0]) for each in error.errors(include_url=False, include_context=False)}:
            problems.setdefault(at, type_problem(name, column[at]))
            fitting[at] = None
        return _validator(name).validate_python(fitting)


def placements(
    positions: list[int], given_fields: Mapping[str, list[Any]], problems: Problems
) -> dict[int, Details]:
    """Build the `Details` of the events at these positions. An empty text counts as absent."""
    own: Problems = {}
    fields: list[dict[str, Any]] = [{} for _ in positions]
    for name, column in given_fields.items():
        for given, value in zip(fields, validated(name, column, own), strict=True):
            if value := value.strip() if isinstance(value, str) else value:
                given[name] = value
    for at, problem in own.items():
        problems.setdefault(positions[at], problem)
    return {at: Details(**given) for at, given in zip(positions, fields, strict=True)}
