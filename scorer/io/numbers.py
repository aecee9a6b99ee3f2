"""Numbers as people write them: with either decimal mark, grouped digits, or as a lab's bound."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scorer.io.options import Mark
from scorer.io.tables.column import Column, as_mask
from windows.arrays import Floats

_PLAIN = r"^-?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?$"
_MAYBE_GROUPED = r"^-?[1-9][0-9]{0,2}\.[0-9]{3}$"


def _spelling(decimal: str, groups: str) -> re.Pattern[str]:
    whole = rf"[0-9]*|[1-9][0-9]{{0,2}}(?:[{groups}'’\s][0-9]{{3}})+"
    return re.compile(rf"(?:[<>]=?|[≤≥])?\s*([-+−]?)({whole})(?:[{decimal}]([0-9]*))?([eE][-+]?[0-9]+)?")


_SPELLINGS: dict[Mark, re.Pattern[str]] = {"point": _spelling(".", ","), "comma": _spelling(",", ".")}


def _read(text: str, mark: Mark) -> float:
    match = _SPELLINGS[mark].fullmatch(text)
    if not match or not (match[2] or match[3]):
        return np.nan
    sign, whole, fraction, exponent = match.groups("")
    return float(f"{sign.replace('−', '-')}{re.sub('[^0-9]', '', whole)}.{fraction}{exponent}")


class Readings(NamedTuple):
    """Each distinct cell's number under either decimal mark, or NaN."""

    point: Floats
    comma: Floats
    shown: frozenset[Mark]  # the marks that some text can only be read with

    @classmethod
    def of(cls, column: Column) -> "Readings":
        if column.is_number:
            numbers = column.distinct.cast(pa.float64(), safe=False).fill_null(np.nan).to_numpy()
            return cls(numbers, numbers, frozenset())
        texts = column.texts
        stored = np.zeros(len(texts), bool) if column.stored_numbers is None else column.stored_numbers
        plain = as_mask(pc.match_substring_regex(texts, _PLAIN))
        plain = plain & (stored | ~as_mask(pc.match_substring_regex(texts, _MAYBE_GROUPED)))
        point = np.full(len(texts), np.nan)
        point[plain] = texts.filter(pa.array(plain)).cast(pa.float64()).to_numpy()
        comma = np.where(stored | ~as_mask(pc.match_substring(texts, ".")), point, np.nan)
        rest = ~plain & as_mask(pc.match_substring_regex(texts, "^[^a-df-zA-DF-Z:]*[0-9][.,]?$"))
        spelt = texts.filter(pa.array(rest)).to_pylist()
        point[rest], comma[rest] = ([_read(text, mark) for text in spelt] for mark in _SPELLINGS)
        only: dict[Mark, bool] = {
            "point": bool((np.isnan(comma) & ~np.isnan(point)).any()),
            "comma": bool((np.isnan(point) & ~np.isnan(comma)).any()),
        }
        return cls(point, comma, frozenset(mark for mark in only if only[mark]))

    def ambiguous(self) -> Sequence[int]:
        """The cells, such as 1,200, that are another number under each mark."""
        return np.flatnonzero((self.point < self.comma) | (self.point > self.comma)).tolist()

    def under(self, mark: Mark) -> Floats:
        """A cell that can only be read with the other mark is read with that."""
        first, other = (self.point, self.comma) if mark == "point" else (self.comma, self.point)
        numbers = np.where(np.isnan(first), other, first)
        return np.where(np.isfinite(numbers), numbers, np.nan)
