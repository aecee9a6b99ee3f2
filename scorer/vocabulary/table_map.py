"""The part of a site's file that says how to read its tables. docs/tables.md explains the keys."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, model_validator

from scorer.errors import UnusableInput
from scorer.io.options import Mark, Order, ReadOptions, RepeatedHour
from scorer.vocabulary.headers import offset_ms
from windows.units import conversion

FILE, FOLDER = "{file}", "{folder}"  # as columns: the names of a row's file and of that file's folder
IDS = ("stay", "encounter", "patient")  # the narrowest first
STAY_TIMES = ("admit", "discharge", "birth", "death", "hospital_discharge")
MEASURES = ("age", "weight", "height")
STAY_TEXTS = ("ward", "sex", "icu_outcome", "hospital_outcome", "icu_death", "hospital_death")
STAY_KEYS = (*STAY_TIMES, *MEASURES, *STAY_TEXTS)
READING_TIMES = ("time", "end", "entered")
_READING_KEYS = (
    *READING_TIMES,
    *("label", "drug", "value", "comparator", "unit", "specimen", "status", "route", "order"),
    *("concentration", "concentration_unit", "dosing_weight"),
)

Names = Annotated[list[str], BeforeValidator(lambda given: given if isinstance(given, list) else [given])]


def check_pattern(pattern: str, compiled: Callable[[str], object] = re.compile, where: str = "") -> None:
    try:
        compiled(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"{where}{pattern!r} is no regular expression: {error}") from None


class MapSection(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


class FileOptions(MapSection):
    """Reading options, under the names that the commands give them."""

    timezone: str | None = None
    date_order: Order | None = None
    repeated_hour: RepeatedHour | None = None
    midnight: bool | None = None
    decimal: Mark | None = None
    encoding: str | None = None
    sheet: str | None = None

    @staticmethod
    def given_in(options: ReadOptions) -> dict[str, object]:
        """Those that do not have their default."""
        every = {name: getattr(options, name) for name in FileOptions.model_fields}
        return {name: value for name, value in every.items() if value != getattr(ReadOptions, name)}

    def over(self, options: ReadOptions) -> ReadOptions:
        given = {name: getattr(self, name) for name in FileOptions.model_fields}
        return replace(options, **{name: value for name, value in given.items() if value is not None})

    @model_validator(mode="after")
    def _are_usable(self) -> Self:
        try:
            self.over(ReadOptions())
        except UnusableInput as error:
            raise ValueError(str(error)) from None
        return self


class TableItem(MapSection):
    """What a label of a long table, or a column of a wide one, means."""

    code: str
    unit: str = ""
    unit_column: str = ""
    concentration: str = ""
    words: dict[str, str] = {}


_ItemOrCode = Annotated[
    TableItem, BeforeValidator(lambda given: {"code": given} if isinstance(given, str) else given)
]


class TableMap(FileOptions):
    """One table of an export. Most keys name the columns that hold what the key says."""

    file: Names
    required: bool = True
    optional: Names = []
    split: dict[str, str] = {}
    where: dict[str, Names] = {}
    unless: dict[str, Names] = {}
    units: dict[str, str] = {}

    stay: Names = []
    encounter: Names = []
    patient: Names = []

    admit: Names = []
    discharge: Names = []
    ward: Names = []
    birth: Names = []
    age: Names = []
    sex: Names = []
    weight: Names = []
    height: Names = []
    death: Names = []
    icu_outcome: Names = []
    icu_death: Names = []
    hospital_discharge: Names = []
    hospital_outcome: Names = []
    hospital_death: Names = []

    time: Names = []
    end: Names = []
    entered: Names = []
    label: Names = []
    drug: Names = []
    value: Names = []
    comparator: Names = []
    unit: Names = []
    specimen: Names = []
    status: Names = []
    route: Names = []
    order: Names = []
    concentration: Names = []
    concentration_unit: Names = []
    dosing_weight: Names = []
    database: Literal["mimic"] | None = None
    items: dict[str, _ItemOrCode] = {}

    def named(self, key: str) -> list[str]:
        names: list[str] = getattr(self, key)
        return names

    def having(self, *keys: str) -> list[str]:
        return [key for key in keys if self.named(key)]

    def unit_of(self, key: str) -> str:
        """The unit that `units` gives to this key's column."""
        return next((self.units[name] for name in self.named(key) if name in self.units), "")

    @property
    def is_wide(self) -> bool:
        return bool(self.time) and not (self.label or self.drug)

    @property
    def columns(self) -> list[str]:
        """The columns that the table's files must have."""
        names = [name for key in (*IDS, *STAY_KEYS, *_READING_KEYS) for name in self.named(key)]
        names += [*self.split, *self.where, *self.unless, *self.units, *(self.items if self.is_wide else ())]
        names += [item.unit_column for item in self.items.values() if item.unit_column]
        made = {part for pattern in self.split.values() for part in re.compile(pattern).groupindex}
        return [name for name in dict.fromkeys(names) if name not in {FILE, FOLDER, *made, *self.optional}]

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if not self.having(*IDS):
            raise ValueError(f"name the column of at least one of {', '.join(IDS)}")
        if not self.time and (self.having(*_READING_KEYS) or self.items or not self.having(*STAY_KEYS)):
            raise ValueError("a table of readings needs `time`, and a table of stays `admit`")
        if self.label and self.drug:
            raise ValueError("give `label` or `drug`, not both")
        if self.is_wide and (not self.items or self.value):
            raise ValueError("a long table needs `label` or `drug`, and a wide one `items` and no `value`")
        for pattern in (*self.split.values(), *(one for item in self.items.values() for one in item.words)):
            check_pattern(pattern)
        return self

    @model_validator(mode="after")
    def _units_fit(self) -> Self:
        for key in (*STAY_TIMES, *READING_TIMES):
            if (unit := self.unit_of(key)) and not offset_ms(unit):
                raise ValueError(f"{key} counts in ms, s, min, h or d, not in {unit!r}")
        for key in (*MEASURES, "dosing_weight"):
            if not conversion(key.removeprefix("dosing_"), unit := self.unit_of(key)):
                raise ValueError(f"{key} is not measured in {unit!r}")
        return self
