"""Building, slicing and joining events that are not checked yet."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from zlib import crc32

import numpy as np

from windows.arrays import Array, Floats, Ints, Mask
from windows.catalogue import CATALOGUE
from windows.events import OPTIONAL_COLUMNS
from windows.intake import Labels, RawEvents

_LABELS = ("stay", "code", "text", "unit")
_ARRAYS = {
    "time": 0,
    "number": np.nan,
    **{name: kind(absent) for name, (absent, kind) in OPTIONAL_COLUMNS.items()},
}


def raw_events(
    stay: Array,
    time: Ints,
    code: str | Labels = "",
    value: Floats | Labels | str = "",
    *,
    text: Labels | None = None,
    unit: Labels | None = None,
    entered: Ints | None = None,
) -> RawEvents:
    """Events of the stays with these indices. `value` is numbers, words, or one word for all."""
    count = len(stay)
    if not isinstance(value, np.ndarray):
        text = Labels.same(value, count) if isinstance(value, str) else value
        value = np.full(count, np.nan)
    code = Labels.same(code, count) if isinstance(code, str) else code
    return RawEvents(Labels(stay, ()), time, code, value, text, unit, entered=entered)


def labels_at(labels: Labels, which: Array) -> Labels:
    """Some of the rows. If they are few, unused names are dropped, which spares work on those."""
    indices = labels.indices[which]
    if not 0 < len(indices) < 8 * len(labels.names):
        return Labels(indices, labels.names)
    used, indices = np.unique(indices, return_inverse=True)
    return Labels(indices, [labels.names[index] for index in used.tolist()])


def map_names(labels: Labels, function: Callable[[str], object], dtype: type = bool) -> Array:
    """The function's result for each row. It is called once for each distinct name."""
    return np.array([function(name) for name in labels.names], dtype)[labels.indices]


def renamed(labels: Labels, function: Callable[[str], str]) -> Labels:
    return Labels(labels.indices, [function(name) for name in labels.names])


def with_name(labels: Labels, rows: Mask, name: str) -> Labels:
    """The same labels, with this name in these rows."""
    return Labels(np.where(rows, len(labels.names), labels.indices), [*labels.names, name])


def named(labels: Labels, *names: str) -> Mask:
    """Which rows have one of these lower-case names."""
    return map_names(labels, lambda name: name.strip().lower() in names)


def of_kind(code: Labels, kind: str) -> Mask:
    return named(code, *(name for name, variable in CATALOGUE.items() if variable.kind == kind))


def paired(first: Labels, second: Labels) -> Labels:
    """Two columns as one, such as `Vancomycin: IV`, for patterns that need both."""
    count = len(second.names)
    keys, indices = np.unique(first.indices.astype(np.int64) * count + second.indices, return_inverse=True)
    return Labels(
        indices, [f"{first.names[key // count]}: {second.names[key % count]}" for key in keys.tolist()]
    )


def name_hashes(labels: Labels) -> Array:
    """A 31-bit number for each row's name, the same in every batch."""
    return map_names(labels, lambda name: crc32(name.strip().encode()) >> 1, np.uint32)


def with_word(raw: RawEvents, rows: Mask, word: str) -> RawEvents:
    """The same events, with a word in place of the values of these rows."""
    text = with_name(raw.text or Labels.same("", len(rows)), rows, word)
    return replace(raw, number=np.where(rows, np.nan, raw.number), text=text)


def take(raw: RawEvents, which: Array) -> RawEvents:
    """The events at these indices, or under this mask."""
    if which.dtype == bool:
        if which.all():
            return raw
        which = np.flatnonzero(which)
    labels = {name: labels_at(column, which) for name in _LABELS if (column := getattr(raw, name))}
    arrays = {name: column[which] for name in _ARRAYS if (column := getattr(raw, name)) is not None}
    return replace(raw, **labels, **arrays)  # type: ignore[arg-type]


def join(parts: Sequence[RawEvents]) -> RawEvents:
    """One part after the other. All must index the same stays."""
    if not parts:
        return raw_events(np.empty(0, np.int32), np.empty(0, np.int64))
    columns: dict[str, Labels | Array] = {}
    for name, absent in _ARRAYS.items():
        given = [(getattr(part, name), len(part.time)) for part in parts]
        if any(column is not None for column, _ in given):
            filled = [np.full(count, absent) if column is None else column for column, count in given]
            columns[name] = np.concatenate(filled)
    columns["stay"] = Labels(np.concatenate([part.stay.indices for part in parts]), ())
    for name in ("code", "text", "unit"):
        labels = [getattr(part, name) or Labels.same("", len(part.time)) for part in parts]
        columns[name] = _join_labels(labels)
    return RawEvents(**columns)  # type: ignore[arg-type]


def _join_labels(parts: Sequence[Labels]) -> Labels:
    joined = Labels.of([name for part in parts for name in part.names])
    starts = np.cumsum([0, *(len(part.names) for part in parts[:-1])])
    indices = [joined.indices[start:][part.indices] for start, part in zip(starts, parts, strict=True)]
    return Labels(np.concatenate(indices), joined.names)
