"""The meaning of a site table's columns: outcomes, identifiers, dates and values."""

import re
import unicodedata
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from coefficients.model.candidates import Origin
from coefficients.model.model import LABEL_COLUMNS, Outcome
from scorer.errors import UnusableInput
from scorer.io.tables import Table
from scorer.io.tables.header import name_key
from scorer.studies.headers import parse_header, plausible
from windows.arrays import Array, Floats
from windows.catalogue import CATALOGUE

STAY_IDS = (
    "stay_id",
    "icustay_id",
    "patientunitstayid",
    "record_id",
    "encounter_id",
    "admission_id",
    "hadm_id",
)
PATIENT_IDS = ("patient_id", "subject_id", "uniquepid", "mrn", "patient", "subject", "pid", "id")
_OUTCOME_HEADERS = (
    *("outcome", "died", "death", "dead", "mortality", "icu_death", "hospital_outcome", "hospital_death"),
    *("in_hospital_death", "hospital_expire_flag"),
)
_OUTCOME_WORDS = {
    **dict.fromkeys(("dead", "died", "death", "deceased", "expired", "nonsurvivor"), 1.0),
    **dict.fromkeys(("alive", "survived", "survivor", "survival", "discharged"), 0.0),
}
_SURVIVAL = re.compile(r"surv(?!e)|alive|living")
_NOT_SURVIVAL = re.compile(r"(non|not)\W?(surv|alive|living)")
_EITHER_WAY = re.compile(r"dead|death|died|mortal|status|event|outcome")
_DATE = re.compile(r"\d{1,4}[-/. ]+\w{1,9}[-/. ]+\d{2,4}|[A-Za-z]{3,9}\.? \d{1,2},? \d{4}")
_SERIAL_DAYS = (32_874, 73_051)  # 1990 to 2100, as a spreadsheet's dates look once they lose their format
_LEAST_NUMERIC_SHARE = 0.8


def first_of(table: Table, headers: Sequence[str]) -> str | None:
    """The first of these headers that the table has, in the table's own spelling."""
    written = {name_key(name): name for name in table.names}
    return next((written[name_key(name)] for name in headers if name in table), None)


def texts(table: Table, header: str) -> Array:
    """The cells as text, with an empty string for null."""
    column = table.column(header)
    return np.array(column.filled_texts.to_pylist(), object)[column.indices]


def words(table: Table, header: str) -> Array:
    """The cells as text, with None for null."""
    cells = texts(table, header)
    cells[cells == ""] = None
    return cells


def groups(table: Table, header: str) -> Array:
    """`words`, where `North` and `NORTH` are one word. The spelling is the first in the table."""
    column, spellings = table.column(header), dict[str, str]()
    distinct = [
        spellings.setdefault(unicodedata.normalize("NFKC", text).casefold(), text) or None
        for text in column.filled_texts.to_pylist()
    ]
    return np.array(distinct, object)[column.indices]


def _by_word(table: Table, header: str, codes: Mapping[str, float]) -> Floats:
    column, known = table.column(header), {name_key(word): code for word, code in codes.items()}
    return np.array([known.get(name_key(text), np.nan) for text in column.texts.to_pylist()], float)[
        column.indices
    ]


def holds_dates(table: Table, header: str) -> bool:
    column = table.column(header)
    if pa.types.is_temporal(column.distinct.type):
        return True
    if table.is_numeric(header):
        days = table.numbers(header)[table.filled(header)]
        return bool(
            len(days)
            and days.min() > _SERIAL_DAYS[0]
            and days.max() < _SERIAL_DAYS[1]
            and np.ptp(days) < 10_000
        )
    cells = list(filter(None, column.filled_texts[:50].to_pylist()))
    return 2 * sum(bool(_DATE.match(cell)) for cell in cells) > len(cells)


def values(table: Table, header: str) -> Floats | None:
    """Numbers, yes and no, or the catalogue's words as their codes. None for other text."""
    filled = table.filled(header).sum()
    if np.isfinite(numbers := table.numbers(header)).sum() == filled:
        return numbers
    variable = CATALOGUE.get(parse_header(header)[0])
    readings = (table.flags(header), _by_word(table, header, variable.words if variable else {}), numbers)
    best = max(readings, key=lambda read: int(np.isfinite(read).sum()))
    return best if np.isfinite(best).sum() >= _LEAST_NUMERIC_SHARE * filled else None


def outcome_header(table: Table, asked: str | None) -> str:
    """`asked` is a header, or `icu` or `hospital` for the usual header of that outcome."""
    if asked is not None and asked not in LABEL_COLUMNS:
        table.require(asked)
        return asked
    other = {"icu": "hospital", "hospital": "icu"}.get(asked or "", "neither")
    usual = sorted(
        (name for name in _OUTCOME_HEADERS if other not in name), key=lambda name: str(asked) not in name
    )
    if found := first_of(table, [name for name in usual if name in table and table.filled(name).any()]):
        return found
    raise UnusableInput(f"{table.name} has no column for the outcome: name it with --outcome")


def place_of_death(header: str, asked: str | None) -> Outcome | None:
    """None if neither `--outcome` nor the header names the ICU or the hospital."""
    name = name_key(asked if asked in LABEL_COLUMNS else header)
    return "icu" if "icu" in name else "hospital" if "hosp" in name else None


def _means_survival(table: Table, header: str) -> bool:
    """Whether 1 and yes stand for survival under this header."""
    key = name_key(header)
    if not _SURVIVAL.search(key):
        return False
    if _EITHER_WAY.search(key):
        raise UnusableInput(
            f"{table.name}: 1 or yes in {header} could mean death or survival: "
            "name the column died or survived, or write dead and alive in it"
        )
    return not _NOT_SURVIVAL.search(key)


def deaths(table: Table, header: str) -> Floats:
    """1 for a death, 0 for survival and NaN for unknown."""
    flags, numbers = table.flags(header), table.numbers(header)
    flags = np.where(np.isin(numbers, (0, 1)), numbers, flags)
    if np.isfinite(flags).any() and _means_survival(table, header):
        flags = 1 - flags
    died = np.where(np.isnan(flags), _by_word(table, header, _OUTCOME_WORDS), flags)
    for row in np.flatnonzero(np.isnan(died) & table.filled(header))[:1].tolist():
        raise UnusableInput(
            f"{table.name}, {table.where(row)}: the outcome {header} is {texts(table, header)[row]!r:.40}, "
            "and must be 1 or 0, yes or no, or dead or alive"
        )
    return died


def risks(table: Table, header: str) -> Floats:
    risk = table.numbers(header)
    for row in np.flatnonzero(table.filled(header) & ~((risk >= 0) & (risk <= 1)))[:1].tolist():
        raise UnusableInput(
            f"{table.name}, {table.where(row)}: {header} is {texts(table, header)[row]!r:.40}, "
            "and must be a probability from 0 to 1"
        )
    return risk


def numbers(table: Table, header: str) -> Floats:
    """Like `values`, but a filled cell that holds no number is an error."""
    read = values(table, header)
    read = table.numbers(header) if read is None else read
    for row in np.flatnonzero(table.filled(header) & np.isnan(read))[:1].tolist():
        raise UnusableInput(
            f"{table.name}, {table.where(row)}: {header} {texts(table, header)[row]!r:.40} is no number"
        )
    return read


def _has_word(table: Table, origin: Origin) -> tuple[Floats, str | None]:
    written = np.array([text.casefold() for text in texts(table, origin.header)], object)
    absent = f"{origin.header} is never {origin.word!r} here, which the model looks for: check the spelling."
    return np.where(written == "", np.nan, written == origin.word), None if origin.word in written else absent


def _converted(table: Table, name: str, origin: Origin) -> tuple[Floats, str | None]:
    read = values(table, origin.header)
    read = numbers(table, origin.header) if read is None else read
    converted = plausible(name, (read + origin.offset) * origin.factor)
    if not len(lost := np.flatnonzero(table.filled(origin.header) & np.isnan(converted))):
        return converted, None
    return converted, (
        f"{origin.header}: {len(lost):,} cells hold no plausible number, and count as missing "
        f"(the first in {table.where(int(lost[0]))})."
    )


def of_origin(table: Table, name: str, origin: Origin, notes: list[str]) -> Floats:
    """The rows' column `name`, read from this table. A doubt about its cells is added to `notes`."""
    column, note = _has_word(table, origin) if origin.word else _converted(table, name, origin)
    if note and note not in notes:
        notes.append(note)
    return column
