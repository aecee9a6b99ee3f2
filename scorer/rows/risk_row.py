"""A record of the risk topic: its type, its reader, and the rule that the highest revision wins."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from io import BytesIO
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import orjson
from pydantic import AwareDatetime, Field, TypeAdapter

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

# Each organ, and the row's values from which its subscore is computed.
EVIDENCE = {
    "respiration": ("pf_ratio", "pao2", "fio2", "ventilated"),
    "coagulation": ("platelets",),
    "liver": ("bilirubin",),
    "cardiovascular": ("map", "norepinephrine", "epinephrine", "dopamine", "dobutamine"),
    "cns": ("gcs",),
    "renal": ("creatinine", "urine"),
}
ORGANS = tuple(EVIDENCE)

# Why a raw variable is in `not_counted`.
NOT_COUNTED = {
    "pf_ratio": "without ventilatory support, a gas gives at most 2 points",
    "map": "these rules take no MAP from systolic and diastolic pressure",
    "gcs": "it could not be tested under a tube or sedation",
    "urine": "urine counts from 24 h after admission, once its readings cover 18 h",
    **dict.fromkeys(EVIDENCE["cardiovascular"][1:], "a drug counts once it has run for 60 minutes"),
}

_Count = Annotated[int, Field(ge=0, lt=2**63)]
_Subscore = Annotated[int, Field(ge=0, le=4)] | None


@dataclass(slots=True)
class RiskRow:
    """The fields that the ward, the learner and replay act on. docs/rows.md describes each of them.

    A withdrawn row has only `stay_id`, `hour` and `revision`.
    """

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
    held: tuple[str, ...] | None = None
    refused: tuple[str, ...] | None = None
    lapsed: tuple[str, ...] | None = None
    not_counted: tuple[str, ...] | None = None
    cns_carried: bool | None = False
    unscored_support: bool | None = False
    discharged: bool | None = False

    def subscores(self) -> tuple[int | None, ...]:
        """In the order of ORGANS. An unmeasured organ is None here, though SOFA counts it as 0."""
        unmeasured = self.unmeasured or ()
        return tuple([None if organ in unmeasured else getattr(self, organ) for organ in ORGANS])


_validate = TypeAdapter(RiskRow).validator.validate_python


def read_row(record: bytes) -> tuple[RiskRow, dict[str, Any]]:
    """The checked row, and all of the record's fields. Raises ValueError if the record is no row.

    >>> row, fields = read_row(b'{"stay_id": "A", "hour": 3, "revision": 7, "withdrawn": true}')
    >>> row.hour, row.withdrawn, row.risk
    (3, True, None)
    """
    fields = orjson.loads(record)
    row: RiskRow = _validate(fields)
    if row.window_end is None and not row.withdrawn:
        raise ValueError("a row needs a window_end")
    return row, fields


class Counted(NamedTuple):
    """What earned an organ's points. docs/rows.md describes the fields."""

    by: str
    value: float | None
    time: Any  # as the row has it
    latest: float | None


def counted(fields: Mapping[str, Any], organ: str) -> Counted | None:
    """None if the organ has no evidence, or the row is from version 0.1.0.

    >>> counted({"cns_value": 15, "cns_time": "2027-03-08T21:30:00Z", "cns_latest": 11}, "cns")
    Counted(by='gcs', value=15, time='2027-03-08T21:30:00Z', latest=11)
    """
    if (time := fields.get(f"{organ}_time")) is None:
        return None
    by = fields.get(f"{organ}_by", EVIDENCE[organ][0])
    return Counted(by, fields.get(f"{organ}_value", fields.get(by)), time, fields.get(f"{organ}_latest"))


def supersedes(revision: int, stored_revision: int) -> bool:
    """Whether a row replaces the stored one. The highest revision wins, in any order of arrival.

    A worker that lost its partition may still send old revisions. Equal revisions are equal rows.
    """
    return revision >= stored_revision


def highest_revisions(frame: "pd.DataFrame") -> "pd.DataFrame":
    """`supersedes` for a frame: each stay's hours at their highest `revision`, less those `withdrawn`."""
    latest = frame.sort_values("revision", kind="stable").drop_duplicates(["stay_id", "hour"], keep="last")
    return latest[~latest["withdrawn"]].drop(columns=["revision", "withdrawn"])


def read_table(records: Sequence[bytes], file_schema: "pa.Schema") -> "pa.Table":
    """Many records at once, with the columns of a file's rows and then those that only the topic has."""
    import pyarrow as pa
    from pyarrow import json

    schema = pa.schema(
        [*file_schema, ("closed", pa.bool_()), ("revision", pa.int64()), ("withdrawn", pa.bool_())]
    )
    if not records:
        return schema.empty_table()
    options = json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore")
    return json.read_json(BytesIO(b"\n".join(records)), parse_options=options)
