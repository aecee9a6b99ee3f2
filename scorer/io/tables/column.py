"""A table's column as its distinct cells, so that each spelling is read once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from typing import Any, NamedTuple, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scorer.io.csv import joined
from scorer.io.numbers import cell_number
from scorer.io.options import Mark
from windows.arrays import Array, Floats, Mask

# What R, pandas, databases and spreadsheets write for "nothing". `none` is a value of `ventilation`.
_NOTHING = ["", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "(null)", "\\n", "-", "–", "—", "."]
_EXACT_INTEGERS = 2**53
_PLAIN = r"^-?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?$"
_MAYBE_GROUPED = r"^-?[1-9][0-9]{0,2}\.[0-9]{3}$"


def _cell_text(cell: Any) -> str:
    if isinstance(cell, str):
        return cell
    if isinstance(cell, float | np.floating):
        whole = abs(float(cell)) < _EXACT_INTEGERS and cell == int(cell)
        return str(int(cell)) if whole else "" if cell != cell else str(cell)
    if isinstance(cell, bytes):
        return cell.decode(errors="replace")
    if isinstance(cell, date):
        return cell.isoformat()
    if isinstance(cell, list | tuple | set | np.ndarray):
        return ";".join(map(_cell_text, cell))
    return "" if cell is None else str(cell)


def _is_plain(kind: pa.DataType) -> bool:
    """Whether Arrow can read the type as text, numbers or times."""
    if pa.types.is_dictionary(kind):
        return _is_plain(kind.value_type)
    tests = ("string", "large_string", "integer", "float32", "float64", "decimal", "boolean", "timestamp")
    return any(getattr(pa.types, f"is_{test}")(kind) for test in tests)


@dataclass(frozen=True)
class Column:
    """A dictionary-encoded column: its distinct cells, and each row's index into them."""

    indices: Array  # for each row, into `distinct`; of the narrowest type, so not for arithmetic
    distinct: pa.Array  # text, or the numbers or times of a format that has types
    stored_numbers: Mask | None = None  # the texts that were numbers in their file, so have a decimal point

    @classmethod
    def of_arrow(cls, cells: pa.Array | pa.ChunkedArray) -> "Column":
        if isinstance(cells, pa.Array):
            cells = pa.chunked_array([cells])
        kind = cells.type
        if pa.types.is_list(kind) and (
            pa.types.is_string(kind.value_type) or pa.types.is_struct(kind.value_type)
        ):
            cells = pa.chunked_array(list(map(joined, cells.chunks)), pa.string())
        elif not _is_plain(kind):
            return cls.of_cells(cells.to_pylist())
        encoded = cells.dictionary_encode().combine_chunks()
        indices, distinct = encoded.indices, encoded.dictionary
        if indices.null_count:
            indices = indices.cast(pa.int32()).fill_null(len(distinct))
            distinct = pa.concat_arrays([distinct, pa.nulls(1, distinct.type)])
        if pa.types.is_float32(distinct.type) or pa.types.is_decimal(distinct.type):
            # Convert through text, or a float32 dose of 0.1 would come out above 0.1.
            distinct = distinct.cast(pa.string()).cast(pa.float64())
        column = cls(indices.to_numpy().astype(np.min_scalar_type(len(distinct))), distinct)
        return column.only(slice(None)) if pa.types.is_dictionary(kind) else column

    @classmethod
    def of_cells(cls, cells: Sequence[Any]) -> "Column":
        """From Python values of any mix of types."""
        encoded = pa.array(map(_cell_text, cells), pa.string(), size=len(cells)).dictionary_encode()
        indices = encoded.indices.to_numpy()
        stored = np.zeros(len(encoded.dictionary), bool)
        stored[indices[[at for at, cell in enumerate(cells) if isinstance(cell, float | np.floating)]]] = True
        return cls(indices, encoded.dictionary, stored)

    @property
    def is_number(self) -> bool:
        return bool(pa.types.is_floating(self.distinct.type) or pa.types.is_integer(self.distinct.type))

    @property
    def is_text(self) -> bool:
        return not (self.is_number or pa.types.is_timestamp(self.distinct.type))

    @cached_property
    def texts(self) -> pa.Array:
        """The distinct cells as text without outer spaces or NUL padding; 17.0 is `17`, and null is empty."""
        if pa.types.is_floating(self.distinct.type):
            return pa.array(list(map(_cell_text, self.distinct.to_pylist())), pa.string())
        return pc.utf8_trim_whitespace(pc.utf8_rtrim(self.distinct.cast(pa.string()).fill_null(""), "\0"))

    @cached_property
    def blank(self) -> Mask:
        """Which distinct cells are empty."""
        return as_mask(pc.equal(self.texts, "") if self.is_text else self.distinct.is_null(nan_is_null=True))

    @cached_property
    def filled_texts(self) -> pa.Array:
        """`texts`, with such as `NA` and `NULL` made empty."""
        nothing = pc.is_in(pc.ascii_lower(self.texts), pa.array(_NOTHING, pa.string()))
        return pc.if_else(nothing, "", self.texts)

    def only(self, rows: Array | slice) -> "Column":
        """These rows, and no cell that only the others had."""
        used = np.zeros(len(self.distinct), bool)
        used[self.indices[rows]] = True
        if used.all():
            return replace(self, indices=self.indices[rows])
        renumbered = (np.cumsum(used) - 1).astype(self.indices.dtype)[self.indices[rows]]
        stored = None if self.stored_numbers is None else self.stored_numbers[used]
        return Column(renumbered, self.distinct.filter(pa.array(used)), stored)

    def first_row(self, cell: int) -> int:
        return int(np.argmax(self.indices == cell))


def as_mask(flags: pa.Array) -> Mask:
    return flags.cast(pa.uint8()).to_numpy().view(bool)  # type: ignore[no-any-return]


class CellNumbers(NamedTuple):
    """Each distinct cell's number under either decimal mark, or NaN."""

    point: Floats
    comma: Floats
    shown: frozenset[Mark]  # the marks that some text can only be read with

    @classmethod
    def of(cls, column: Column) -> "CellNumbers":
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
        point[rest], comma[rest] = ([cell_number(text, mark) for text in spelt] for mark in get_args(Mark))
        only: dict[Mark, bool] = {
            "point": bool((np.isnan(comma) & ~np.isnan(point)).any()),
            "comma": bool((np.isnan(point) & ~np.isnan(comma)).any()),
        }
        return cls(point, comma, frozenset(mark for mark in only if only[mark]))

    def ambiguous(self) -> Sequence[int]:
        """The cells whose number depends on the decimal mark, such as 1,200."""
        return np.flatnonzero((self.point < self.comma) | (self.point > self.comma)).tolist()

    def under(self, mark: Mark) -> Floats:
        """A cell that can only be read with the other mark is read with that."""
        first, other = (self.point, self.comma) if mark == "point" else (self.comma, self.point)
        numbers = np.where(np.isnan(first), other, first)
        return np.where(np.isfinite(numbers), numbers, np.nan)
