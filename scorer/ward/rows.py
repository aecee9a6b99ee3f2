"""What the ward reads of a record on the risk topic."""

from dataclasses import dataclass
from typing import Annotated, Any

import orjson
from pydantic import AwareDatetime, Field, TypeAdapter

# Each organ, and the row's values that its subscore rests on.
EVIDENCE = {
    "respiration": ("pf_ratio", "pao2", "fio2", "ventilated"),
    "coagulation": ("platelets",),
    "liver": ("bilirubin",),
    "cardiovascular": ("map", "norepinephrine", "epinephrine", "dopamine", "dobutamine"),
    "cns": ("gcs",),
    "renal": ("creatinine", "urine"),
}
ORGANS = tuple(EVIDENCE)

_Count = Annotated[int, Field(ge=0, lt=2**63)]
_Subscore = Annotated[int, Field(ge=0, le=4)] | None


@dataclass(slots=True)
class Row:
    stay_id: str
    hour: _Count
    revision: _Count
    withdrawn: bool | None = False
    window_end: AwareDatetime | None = None
    ward: str | None = None
    bed: str | None = None
    test: bool | None = False
    closed: bool | None = False
    sofa: Annotated[int, Field(ge=0, le=24)] | None = None
    respiration: _Subscore = None
    coagulation: _Subscore = None
    liver: _Subscore = None
    cardiovascular: _Subscore = None
    cns: _Subscore = None
    renal: _Subscore = None
    risk: Annotated[float, Field(ge=0, le=1)] | None = None
    risk_of: str | None = None
    model: str | None = None
    extrapolated: bool | None = False
    sepsis3: bool | None = None
    stale: bool | None = False
    unmeasured: tuple[str, ...] | None = None
    expired: tuple[str, ...] | None = None
    cns_carried: bool | None = False
    unscored_support: bool | None = False
    discharged: bool | None = False

    def subscores(self) -> tuple[int | None, ...]:
        """In the order of ORGANS. An unmeasured organ is None here, though SOFA counts it as 0."""
        unmeasured = self.unmeasured or ()
        return tuple([None if organ in unmeasured else getattr(self, organ) for organ in ORGANS])


_validate = TypeAdapter(Row).validator.validate_python


def read_row(record: bytes) -> tuple[Row, dict[str, Any]]:
    """The fields that the ward acts on, and all of the record's. Raises ValueError if it is no row."""
    fields = orjson.loads(record)
    row: Row = _validate(fields)
    if row.window_end is None and not row.withdrawn:
        raise ValueError("a row needs a window_end")
    return row, fields
