"""The table of the patients who are already in the unit when the feed begins."""

import math
import re
from dataclasses import replace
from pathlib import Path

from scorer.errors import UnusableInput
from scorer.interop.hl7.patients import is_icu, place_of
from scorer.interop.messages import (
    CENSUS,
    Demographics,
    Findings,
    Identification,
    Identifier,
    Message,
    Move,
    Movement,
    Reading,
    Results,
    Subject,
    Unreadable,
    bounded,
    short_name,
)
from scorer.interop.visits import YEAR
from scorer.io.options import ReadOptions
from scorer.io.tables import Table, read_table
from scorer.vocabulary.codes import CodeMap
from windows.arrays import NEVER
from windows.catalogue import CATALOGUE
from windows.limits import AHEAD_OF_ARRIVAL, LONGEST_STAY

_TEXTS = ("patient_id", "authority", "visit", "ward", "room", "bed", "sex", "name")


def _admission_times(path: Path, table: Table, options: ReadOptions, has_zone: bool) -> list[int]:
    times, problems = table.times("admitted")
    for row, cause in problems.items():
        raise UnusableInput(f"{table.name}, {table.where(row)}: admitted {cause}")
    if not has_zone:  # only times that carry their offset come out the same in any zone
        elsewhere = read_table(path, replace(options, timezone="Etc/GMT+1"), ("admitted",))
        if (elsewhere.times("admitted").ms != times).any():
            raise UnusableInput(f"{table.name}: admitted has no UTC offset: add one, or set --timezone")
    return list(times.tolist())


def _measures(table: Table, name: str) -> list[float]:
    if name not in table:
        return [math.nan] * len(table)
    numbers, (low, high) = table.numbers(name), CATALOGUE[name].range
    for row in (table.filled(name) & ~((numbers >= low) & (numbers <= high))).nonzero()[0].tolist():
        raise UnusableInput(
            f"{table.name}, {table.where(row)}: {name} must be a number from {low:g} to {high:g}"
        )
    return list(numbers.tolist())


def _as_in_the_feed(cell: str) -> str:
    """A data frame writes 17 as 17.0, and a fixed-width export pads with NUL: neither would ever match."""
    return re.sub(r"^([0-9]+)\.0$", r"\1", cell.strip("\0"))


def _row(
    codes: CodeMap, cells: dict[str, str], admitted: int, age: float, weight: float, now: int
) -> Findings:
    place = place_of(cells["ward"], cells["room"], cells["bed"])
    if not cells["patient_id"]:
        raise Unreadable("patient_id is empty")
    if admitted == NEVER or not now - LONGEST_STAY < admitted < now + AHEAD_OF_ARRIVAL:
        raise Unreadable("admitted must be a time in the last 1,000 days")
    if place.ward and not is_icu(codes, place):
        raise Unreadable("its ward is not one of --icu-locations")
    sex = {"f": "female", "female": "female", "m": "male", "male": "male"}.get(cells["sex"].lower())
    patient = Identifier(bounded(cells["patient_id"]), codes.authority(bounded(cells["authority"])))
    subject = Subject((patient,), (bounded(cells["visit"]),) if cells["visit"] else (), place)
    born = None if math.isnan(age) else admitted - round(age * YEAR)
    messages: list[Message] = [
        Demographics(subject, born, sex, estimated=True),
        Movement(subject, "census", Move("admit", admitted, place, icu=True, source=CENSUS)),
        *([] if math.isnan(weight) else [Results(subject, [Reading("weight", admitted, weight, "kg")])]),
    ]
    as_written = Identifier(patient.value, cells["authority"])
    said = Identification(subject, (as_written,), short_name(cells["name"], ""))
    return Findings(messages, identifications=[said])


def read_census(path: Path, codes: CodeMap, options: ReadOptions, has_zone: bool, now: int) -> list[Findings]:
    """The messages of each row. One unusable row refuses the file, so that no patient is silently missing."""
    table = read_table(path, options, ("patient_id", "admitted"))
    texts = {name: table.text(name).to_pylist() if name in table else [""] * len(table) for name in _TEXTS}
    times = _admission_times(path, table, options, has_zone)
    ages, weights = _measures(table, "age"), _measures(table, "weight")
    rows, seen = [], dict[tuple[str, str], int]()
    for row, (admitted, age, weight) in enumerate(zip(times, ages, weights, strict=True)):
        cells = {name: _as_in_the_feed(column[row]) for name, column in texts.items()}
        try:
            rows.append(_row(codes, cells, admitted, age, weight, now))
            if (first := seen.setdefault((cells["patient_id"], cells["authority"]), row)) != row:
                raise Unreadable(f"the same patient as in {table.where(first)}")
        except Unreadable as problem:
            raise UnusableInput(f"{table.name}, {table.where(row)}: {problem}") from None
    return rows
