"""The gauges of each stay. Scoring only stores numbers, and a scrape turns them into text."""

import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coefficients.model.model import Model
from scorer.rows.scoring import risk_basis
from scorer.worker.outputs import stay_ids_of
from windows.arrays import Array, Floats
from windows.catalogue import ORGANS
from windows.held import HELD_COLUMNS
from windows.rows import Rows

_WORDS = ("stay_id", "ward", "bed")
_ALWAYS = ("model_key", "hour", "sofa", "stale", "test", "unmeasured", *ORGANS, *HELD_COLUMNS.values())


class StayGauges:
    """Each active stay's newest row, held as columns with one slot for each stay."""

    def __init__(self, scores: Sequence[str] = ()) -> None:
        self._scores = scores  # further columns to show, each as `msofa_<column>`
        self._lock = threading.Lock()
        self._slots: dict[str, int] = {}
        self._free: list[int] = []
        self._columns: dict[str, Array] = {name: np.empty(0, object) for name in _WORDS}
        self._models: Mapping[int, Model] = {}
        self._organ_bits: Sequence[str | None] = ORGANS
        self._changes = 0
        self._rendered = (-1, b"")

    def update(self, current: Rows, gone: Iterable[str], models: Mapping[int, Model]) -> None:
        self.remove(gone)
        if not len(current):
            return
        stay_ids = stay_ids_of(current)
        numbers = {*_ALWAYS, *self._scores, *(name for model in models.values() for name in model.inputs)}
        with self._lock:
            self._changes += 1
            self._models, self._organ_bits = models, current.kinds["unmeasured"].names
            slots = np.array(list(map(self._slots.get, stay_ids)), float)
            for at in np.flatnonzero(np.isnan(slots)).tolist():
                slots[at] = self._new_slot(stay_ids[at])
            where, size = slots.astype(np.int64), len(self._columns["stay_id"])
            for name in numbers:
                if name not in self._columns:
                    self._columns[name] = np.full(size, np.nan)
                self._columns[name][where] = current[name]
            for name in ("ward", "bed"):
                words = current.kinds[name].names
                chosen = np.nan_to_num(current[name], nan=-1).astype(np.int64).tolist()
                self._columns[name][where] = [words[at] if at >= 0 else None for at in chosen]

    def _new_slot(self, stay_id: str) -> int:
        if not self._free:
            size = len(self._columns["stay_id"])
            added = max(64, size // 2)
            self._columns = {name: np.resize(old, size + added) for name, old in self._columns.items()}
            self._free = list(reversed(range(size, size + added)))
        slot = self._slots[stay_id] = self._free.pop()
        self._columns["stay_id"][slot] = stay_id
        return slot

    def remove(self, stay_ids: Iterable[str]) -> None:
        with self._lock:
            for stay_id in stay_ids:
                if (slot := self._slots.pop(stay_id, None)) is not None:
                    self._free.append(slot)
                    self._changes += 1

    def render(self) -> bytes:
        """Prometheus text, kept until a stay changes."""
        with self._lock:
            changes, models = self._changes, self._models
            if changes == self._rendered[0]:
                return self._rendered[1]
            held = np.fromiter(self._slots.values(), np.int64, len(self._slots))
            columns = {name: values[held] for name, values in self._columns.items()}
        stale = int(np.nansum(columns.get("stale", 0)))
        head = _head("stale_stays", "Active stays with no measurement in the last 4 hours.")
        parts = [
            head,
            b"msofa_stale_stays %d\n" % stale,
            *(self._families(columns, models) if len(held) else ()),
        ]
        self._rendered = (changes, b"".join(parts))
        return self._rendered[1]

    def _families(self, columns: dict[str, Array], models: Mapping[int, Model]) -> Iterator[bytes]:
        stay, ward, bed = (_escaped(columns[name]) for name in _WORDS)

        def series(name: str, values: Floats, *labels: str | pa.Array) -> bytes:
            numbers = pa.array(values, mask=np.isnan(values)).cast(pa.string())
            return _joined(f'msofa_{name}{{stay_id="', stay, *labels, '"} ', numbers, "\n")

        yield _head("risk", "The probability of death that the stay's newest row gives.")
        yield series("risk", _risks(columns, models))
        yield _head("sofa", "SOFA over the last 24 hours.")
        yield series("sofa", columns["sofa"])
        yield _head("sofa_subscore", "An organ's part of SOFA; absent while the organ is unmeasured.")
        unmeasured = np.nan_to_num(columns["unmeasured"]).astype(np.int64)
        for organ in ORGANS:
            absent = (unmeasured >> self._organ_bits.index(organ) & 1 > 0) | np.isnan(columns["sofa"])
            yield series("sofa_subscore", np.where(absent, np.nan, columns[organ]), f'",organ="{organ}')
        yield _head("stay_info", "Where the stay is.")
        yield series("stay_info", np.ones(len(stay)), '",ward="', ward, '",bed="', bed)
        for flag, meaning in (("stale", "has no measurement in the last 4 hours"), ("test", "is a test")):
            yield _head(f"stay_{flag}", f"Present while the stay {meaning}.")
            yield series(f"stay_{flag}", np.where(columns[flag] > 0, 1, np.nan))
        for score in self._scores:
            yield _head(score, f"The column {score} of the stay's newest row.")
            yield series(score, columns[score])


def _risks(columns: dict[str, Array], models: Mapping[int, Model]) -> Floats:
    risks = np.full(len(columns["model_key"]), np.nan)
    for model_key, model in models.items():
        if (which := (columns["model_key"] == model_key) & ~np.isnan(columns[risk_basis(model)])).any():
            risks[which] = model.predict(
                {name: columns[name][which] for name in ("hour", *model.inputs, *HELD_COLUMNS.values())}
            ).risk
    return risks


def _head(name: str, meaning: str) -> bytes:
    return f"# HELP msofa_{name} {meaning}\n# TYPE msofa_{name} gauge\n".encode()


def _escaped(words: Array) -> pa.Array:
    text = pa.array(words, pa.string()).fill_null("")
    for character, escape in (("\\", r"\\"), ('"', r"\""), ("\n", r"\n")):
        text = pc.replace_substring(text, character, escape)
    return text


def _joined(*parts: str | pa.Array) -> bytes:
    """The parts side by side, line after line, without the lines that have a null."""
    lines = pc.binary_join_element_wise(*parts, "").drop_null()
    whole = pa.ListArray.from_arrays([0, len(lines)], lines)
    return bytes(pc.binary_join(whole, "")[0].as_buffer())
