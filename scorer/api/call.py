"""What every call does: it takes its arguments as Python gives them, and passes on notes and rejects."""

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, Protocol, TypedDict, runtime_checkable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from coefficients.errors import ModelError
from coefficients.model.file import load_model
from coefficients.model.model import Model
from scorer.errors import UnusableInput
from scorer.io.options import Mark, Order, ReadOptions, RepeatedHour
from scorer.io.tables import Frame
from scorer.runtime.text import split_names
from scorer.sources import read_source
from scorer.sources.source import Source, SourceReject, rejects_table
from scorer.sources.validation import MostlyRejected, reject_summary
from windows.arrays import Array

# A column has the same type whether or not it holds a null.
_NULLABLE = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}


@runtime_checkable
class Fitted(Protocol):
    """What `scorer.fit` returns, or a fitted `MSofa`."""

    def to_model(self) -> Model: ...


AnyTable = str | PathLike[str] | pd.DataFrame | Frame
AnySource = AnyTable | Mapping[str, pd.DataFrame | Frame]
AnyModel = str | PathLike[str] | Model | Fitted | None
Names = Sequence[str] | str


class ReadKeywords(TypedDict, total=False):
    """The options for reading a source. Every call takes them as keywords.

    Parameters
    ----------
    timezone
        The IANA zone of times that have no offset. The default is UTC, and results are always in UTC.
    date_order
        Whether 03/04/27 is day first (`"dmy"`), month first (`"mdy"`) or year first (`"ymd"`).
    repeated_hour
        When the clocks go back, 02:30 can occur twice. Take the `"first"` or `"second"`, or `"reject"` it.
    midnight
        Read a date without a time of day as 00:00.
    decimal
        The decimal mark, `"point"` or `"comma"`, for a table in which 1,200 could be read both ways.
    encoding
        The encoding of a text file.
    sheet
        The sheet to read, if a workbook has several.
    items
        A site's TOML file: the map of its tables, or its additions to the codes of a database, HL7 or FHIR.
    icu_locations
        For HL7, FHIR and maps, the wards that are ICUs, such as `["MICU", "*CCU"]`. `"*"` is all.
    return_hours
        For the same sources, a patient who is back in the ICU within this time continues the stay.
    """

    timezone: str
    date_order: Order | None
    repeated_hour: RepeatedHour | None
    midnight: bool
    decimal: Mark | None
    encoding: str
    sheet: str | None
    items: str | PathLike[str] | None
    icu_locations: Names
    return_hours: float


def read_options(reading: ReadKeywords) -> ReadOptions:
    known = ReadKeywords.__annotations__
    if unknown := reading.keys() - known:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}; reading takes {', '.join(known)}")
    items, wards = reading.get("items"), ",".join(split_names(reading.get("icu_locations", ())))
    given: dict[str, Any] = {**reading, "items": items and Path(items), "icu_locations": wards}
    return ReadOptions(**given)


def as_data(given: object) -> Any:
    """A path, or tables in memory."""
    if isinstance(given, str | PathLike):
        return Path(given)
    if isinstance(given, Mapping):
        return {str(name): as_data(table) for name, table in given.items()}
    if isinstance(given, pa.RecordBatchReader):  # it can be read only once, and a table is read more often
        return given.read_all()
    if isinstance(given, Frame) and not hasattr(given, "dtype"):
        return given
    raise UnusableInput(f"give a path, or a table of pandas, polars or Arrow, not a {type(given).__name__}")


def as_model(given: AnyModel) -> Model:
    if isinstance(given, Model):
        return given
    if isinstance(given, Fitted):
        return given.to_model()
    if given is None or isinstance(given, str | PathLike):
        return load_model(given if given is None or isinstance(given, str) else Path(given))
    raise UnusableInput(
        f"model is a name, a path, or the result of scorer.fit or MSofa.fit, not a {type(given).__name__}"
    )


def _shared_lists(lists: pa.Array) -> Array:
    """Equal lists of names share one read-only array. An array for each row would double a frame's memory."""
    keys = pc.binary_join(lists, "\0").dictionary_encode("encode")
    which: Array = keys.indices.to_numpy()
    examples = np.empty(len(keys.dictionary), np.int64)
    examples[which] = np.arange(len(which))
    distinct: Array = np.empty(len(examples), object)
    for at, names in enumerate(lists.take(examples).to_pylist()):
        if names is not None:
            distinct[at] = np.array(names, object)
            distinct[at].flags.writeable = False
    return distinct[which]


def as_frame(table: pa.Table) -> pd.DataFrame:
    lists = {at: field.name for at, field in enumerate(table.schema) if field.type == pa.list_(pa.string())}
    frame: pd.DataFrame = table.drop_columns(list(lists.values())).to_pandas(types_mapper=_NULLABLE.get)
    for at, name in lists.items():
        parts = map(_shared_lists, table[name].chunks)
        frame.insert(at, name, np.concatenate([np.empty(0, object), *parts]))
    return frame


@dataclass
class Messages:
    """What a command would print and write beside its result."""

    notes: list[str] = field(default_factory=list)
    rejects: list[SourceReject] = field(default_factory=list)

    def read(self, data: Any, options: ReadOptions) -> Source:
        source = read_source(data, options)
        self.notes += filter(None, [*source.notes, "\n".join(reject_summary(source))])
        self.rejects += source.rejects
        return source

    def reject_frame(self) -> pd.DataFrame:
        return as_frame(rejects_table(self.rejects))

    def frame_of(self, tables: Iterable[pa.Table]) -> pd.DataFrame:
        """A plain data frame, with the attributes `rejects` and `notes`."""
        frame = as_frame(pa.concat_tables(tables))
        # Not in `attrs`, where a frame would break `concat` and `to_parquet`.
        vars(frame).update(rejects=self.reject_frame(), notes=self.notes)
        return frame


@contextmanager
def calling() -> Iterator[Messages]:
    """Gives the notes as warnings at the caller's line, and each refusal as `UnusableInput`."""
    messages = Messages()
    try:
        yield messages
    except ModelError as error:
        raise UnusableInput(str(error)) from None
    except MostlyRejected as error:
        vars(error).update(rejects=Messages(rejects=error.rejects).reject_frame())
        raise
    for note in messages.notes:
        warnings.warn(note, stacklevel=4)
