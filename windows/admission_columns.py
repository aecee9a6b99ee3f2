"""The columns that `admit` and `transfer` fill: ward, bed, patient and what the source never records."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from windows.arrays import Floats, Mask
from windows.catalogue import CATALOGUE
from windows.events import Details
from windows.hours import Hours
from windows.rows import ColumnKind

_NO_DETAILS = Details()


class TextColumn(NamedTuple):
    """A column of text: `values` are indices into the names or lists of `kind`."""

    values: Floats
    kind: ColumnKind


def admissions(hours: Hours) -> list[Details]:
    return [hours.details.get(key, _NO_DETAILS) for key in hours.stays.admission.tolist()]


def _words(names: Sequence[str | None], index: Floats) -> TextColumn:
    """A column in which row `r` is `names[index[r]]`."""
    missing = np.array([not name for name in names], bool)
    return TextColumn(np.where(missing[index.astype(np.int64)], np.nan, index), ColumnKind("word", names))


def patient_id(hours: Hours) -> TextColumn:
    return _words([entry.patient_id for entry in hours.shared(admissions)], hours.stay.astype(np.float64))


def is_test(hours: Hours) -> Mask:
    return np.array([entry.test for entry in hours.shared(admissions)], bool)[hours.stay]


def ward_and_bed(hours: Hours) -> tuple[TextColumn, TextColumn]:
    """A transfer that names only a bed keeps the ward; one that names only a ward leaves the bed unknown."""
    transfers = hours.series("transfer")
    transfers = transfers.where(transfers.time >= hours.stays.admitted[transfers.moments.stay])
    moves = [hours.details.get(key, _NO_DETAILS) for key in transfers.value.tolist()]
    places = hours.shared(admissions) + moves
    numbered = transfers.with_values(np.arange(len(moves)) + hours.log.stays)

    def latest(counts: Callable[[Details], object]) -> Floats:
        moved = numbered.where(np.array([bool(counts(move)) for move in moves], bool)).latest(hours.ends)
        return np.fmax(moved, hours.stay)

    return (
        _words([place.ward for place in places], latest(lambda move: move.ward)),
        _words([place.bed for place in places], latest(lambda move: move.ward or move.bed)),
    )


def unrecorded(hours: Hours) -> TextColumn:
    lists = [entry.unrecorded for entry in hours.shared(admissions)]
    distinct = {codes: index for index, codes in enumerate(dict.fromkeys(lists))}
    index = np.array([distinct[codes] for codes in lists], np.float64)
    known = [tuple(sorted({code.strip().lower() for code in codes} & CATALOGUE.keys())) for codes in distinct]
    return TextColumn(index[hours.stay], ColumnKind("list", lists=known))


def is_unrecorded(column: TextColumn, *codes: str) -> Mask:
    """The rows whose source never supplies one of these codes."""
    lacks = np.array([any(code in listed for code in codes) for listed in column.kind.lists], bool)
    return lacks[column.values.astype(np.int64)]
