"""A mapped table's rows of readings, as events of the stays that they belong to."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from zlib import crc32

import numpy as np

from scorer.errors import UnusableInput
from scorer.events.everyday import is_dose_rate
from scorer.events.fields import lapse_times, time_problems
from scorer.interop.observations import OF_BLOOD, VESSELS, specimen_fault
from scorer.interop.unknowns import Unknown
from scorer.interop.values import running
from scorer.io.numbers import message_number
from scorer.io.times import Times
from scorer.sources.database import infusions
from scorer.sources.database.collector import NO_VALUE, Collector
from scorer.sources.database.raw import (
    join,
    labels_at,
    map_names,
    name_hashes,
    named,
    of_kind,
    raw_events,
    renamed,
    take,
    with_name,
    with_word,
)
from scorer.sources.tables.infusions import RunningRows, add_periods, as_doses, mg_per_ml
from scorer.sources.tables.meanings import IGNORED, Known, Meanings, reads_every_cell
from scorer.sources.tables.rows import MappedRows, MappedTable, or_else
from scorer.sources.tables.stays import Stays
from scorer.vocabulary.headers import cell_says, is_rate, names_and_units
from scorer.vocabulary.item_map import SPECIMEN
from scorer.vocabulary.table_map import IDS
from scorer.vocabulary.words import IGNORE, UNKNOWN_INFUSION, Meaning
from windows.arrays import MINUTE, NEVER, Array, Floats, Ints, Mask
from windows.catalogue import CATALOGUE, DRUGS, INFUSIONS
from windows.intake import LONGEST_PUSH, Labels, RawEvents
from windows.units import conversion, is_amount

_FAULTS = {"not_blood": "it is not of blood", "not_arterial": "it is not arterial"}
_ACT_AFTER_A_PUSH = ("sedation", "delirium_drug")
_AT_THE_BEDSIDE = {name for name, one in CATALOGUE.items() if one.kind == "measurement"} - OF_BLOOD
_EARLIER = "it belongs to the ICU stay before"
_LABELS_NAMED = 8


class ReadingsReader:
    """Reads one table of readings, batch by batch."""

    def __init__(self, table: MappedTable, stays: Stays, collector: Collector, meanings: Meanings) -> None:
        self.table, self.spec, self._stays, self._meanings = table, table.map, stays, meanings
        self._collector, self._words, self._sink = collector, meanings.words, collector.sink(table.title)
        self._sink.where = table.where
        self._find = meanings.of_table(table.map)
        self._zero = np.array([stay.admit if stay.zero is None else stay.zero for stay in stays.all])
        self._away_since = np.array([stay.away_since for stay in stays.all])
        self.codes: set[str] = set()
        self._unknown, self._rows, self._known, self.placed = Counter[str](), 0, 0, 0
        self._corrected: dict[str, Ints] = {}  # by label, the moments that have a correction
        self._running: list[RunningRows] = []
        self._gases: list[tuple[RawEvents, Floats]] = []  # which wait for the rows that name their specimen
        self._vessels: dict[str, list[Ints]] = {vessel: [np.empty(0, np.int64)] for vessel in VESSELS}
        if not any(map(stays.finder, table.map.having(*IDS))):
            raise UnusableInput(
                f"the map gives the stays no {' or '.join(table.map.having(*IDS))}, "
                f"so the rows of {table.title} cannot be joined to them"
            )

    def note_corrections(self, rows: MappedRows) -> None:
        """A first pass, before `add`: a correction may stand anywhere in the table."""
        rows = rows.only(_corrects(rows.labels(self.spec.status)))
        if not len(rows):
            return
        rows, raw = self._placed_in_stays(rows)
        self._known = self.placed = 0  # `add` counts these rows
        self.table.left_out.clear()
        moment, label = self._collector.stays.moment(raw.stay.indices, raw.time), rows.labels(self.spec.label)
        if self.spec.is_wide:
            own = {name: rows.filled(name) for name in self.spec.items}
        else:
            label = _distinct_names(label)
            own = {label.names[at]: label.indices == at for at in np.unique(label.indices).tolist()}
        for name, which in own.items():
            self._corrected[name] = np.union1d(self._corrected.get(name, moment[:0]), moment[which])

    def add(self, rows: MappedRows) -> None:
        spec = self.spec
        self._rows += len(rows)
        if spec.is_wide:
            rows, raw = self._placed_in_stays(rows)
            for name in spec.items:
                if (known := self._find(name.strip()) or IGNORED).item.code != IGNORE:
                    filled = np.flatnonzero(rows.filled(name))
                    label = Labels.same(name, len(filled))
                    self._add_values(rows.only(filled), take(raw, filled), label, [known], [name])
            return
        label = rows.labels(spec.label or spec.drug)
        meant = list(map(self._find, label.names))
        used = np.array([bool(known and known.item.code != IGNORE) for known in meant], bool)[label.indices]
        if (doubtful := np.array([bool(known and known.needs_rate) for known in meant], bool)).any():
            rates = map_names(rows.labels(spec.unit), lambda unit: is_rate(self._words.unit(unit)))
            used &= ~doubtful[label.indices] | rates | is_rate(spec.unit_of("value"))
        for at, count in enumerate(np.bincount(label.indices[~used]).tolist()):
            if count and (meant[at] is None or doubtful[at]):
                self._unknown[label.names[at]] += count
        if (unknown := np.array([known is None for known in meant], bool)[label.indices]).any():
            self._mark_infusions(rows.only(unknown))
        rows, raw = self._placed_in_stays(rows.only(used))
        label = rows.labels(spec.label or spec.drug)
        self._add_values(rows, raw, label, [self._find(name) or IGNORED for name in label.names], spec.value)

    def _mark_infusions(self, rows: MappedRows) -> None:
        """Of these rows with unknown labels, name on their stays those that may be of a vasopressor."""
        spec, words = self.spec, self._words
        label, fits = rows.labels(spec.label or spec.drug), is_rate if spec.drug else is_dose_rate
        unit = or_else(rows.labels(spec.unit), Labels.same(spec.unit_of("value"), len(rows)))
        runs = map_names(unit, lambda name: fits(words.unit(name)))
        runs |= map_names(label, lambda name: _names_a_rate(name, fits))
        if runs.any():
            runs &= map_names(label, words.may_be_vasoactive) & (rows.numbers(spec.value) != 0)
        if runs.any():
            counts = self._known, self.placed, self.table.left_out.copy()
            _, raw = self._placed_in_stays(rows.only(runs))
            self._known, self.placed, self.table.left_out = counts  # they are counted as unknown
            self._sink.add(raw_events(raw.stay.indices, raw.time, "refused", UNKNOWN_INFUSION))

    def _placed_in_stays(self, rows: MappedRows) -> tuple[MappedRows, RawEvents]:
        """A row for each stay of its id, with its times. A stay takes only those near it, but later."""
        spec, index = self.spec, self._collector.stays
        self._known += len(rows)
        ids = {key: rows.ids(spec.named(key)) for key in spec.having(*IDS)}
        found, stay, no_id = self._stays.pairs(ids, len(rows))
        for row in no_id.tolist():
            rows.reject(row, "malformed", "the row has no id")
        of_a_stay = _count(np.bincount(found))
        self.table.left_out["of no ICU stay"] += len(rows) - len(no_id) - of_a_stay
        if spec.unit_of("time") and len(found) > of_a_stay and self._stays.all[0].zero is None:
            raise UnusableInput(
                f"{self.table.title} has offsets, and some of its ids have several ICU stays: "
                "give the table a `stay`, so that it is clear from which admission they count"
            )
        rows = rows.only(found)
        time, end = self._clock_times(rows, "time", stay), self._clock_times(rows, "end", stay)
        until = lapse_times(end)
        assert until is not None
        timed = np.ones(len(rows), bool)
        for row, (reason, detail) in time_problems(time, end if spec.end else None).items():
            rows.reject(row, reason, detail.replace("until", "end", 1), index.names[stay[row]])
            timed[row] = detail.startswith("until")  # the drug ran all the same
        inside = timed & (index.covers(stay, time.ms) | ((time.ms < index.first[stay]) & (until != NEVER)))
        self.placed += (placed := _count(np.bincount(found[inside])))
        self.table.left_out["outside the stays"] += _count(np.bincount(found[timed])) - placed
        entered = self._clock_times(rows, "entered", stay).ms if rows.table.options.entry_times else None
        until = np.where(until == time.ms, NEVER, until)
        raw = RawEvents(Labels(stay, ()), time.ms, Labels.same("", len(rows)), np.zeros(len(rows)))
        kept = index.of_chosen(np.flatnonzero(timed), stay[timed])[0]
        return rows.only(kept), take(replace(raw, until=until, entered=entered), kept)

    def _clock_times(self, rows: MappedRows, key: str, stay: Ints) -> Times:
        ms, problems = rows.times(key)
        if self.spec.unit_of(key):
            ms = np.where(ms == NEVER, NEVER, ms + self._zero[stay])
        return Times(ms, problems)

    def _add_values(
        self, rows: MappedRows, raw: RawEvents, label: Labels, known: Sequence[Known], columns: Sequence[str]
    ) -> None:
        """`known` has the meaning of each name in `label`."""
        if not len(rows):
            return
        spec, sink = self.spec, self._sink
        code = Labels(label.indices, [one.item.code for one in known])
        self.codes.update(code.names)
        unit = rows.labels([one.unit_column for one in known if one.unit_column][: spec.is_wide] or spec.unit)
        of_column = next((spec.units[name] for name in columns if name in spec.units), "")
        unit = or_else(unit, Labels(label.indices, [one.item.unit or of_column for one in known]))
        raw = replace(raw, code=code, number=rows.numbers(columns), unit=unit)
        if spec.comparator:
            raw = replace(raw, number=raw.number * map_names(rows.labels(spec.comparator), _bounding, float))
        if spec.end and raw.until is not None:  # a volume is known when its collection ends
            collected = named(code, "urine") & (raw.until != NEVER) & (raw.until > raw.time)
            raw = replace(raw, time=np.where(collected, raw.until, raw.time))
        worded = np.isnan(raw.number) | np.array([reads_every_cell(one.item) for one in known])[label.indices]
        has_bounds = any(one in rows.batch.table and rows.batch.table.column(one).is_text for one in columns)
        shown = worded | (of_kind(code, "drug") & has_bounds) | rows.table.options.origins
        charted, indices = rows.only(shown).labels(columns[::-1]), np.zeros(len(rows), np.int32)
        indices[shown] = charted.indices.astype(np.int32) + 1
        raw = replace(raw, text=Labels(indices, ["", *charted.names]))
        if rows.table.options.origins:
            raw = sink.traced(raw, label, rows.lines())
        else:
            raw = replace(raw, origin=rows.places())
        raw = self._with_meant_values(raw, worded, label, known)

        status = rows.labels(spec.status)
        state = renamed(status, lambda text: self._words.state(text) or "")
        stops, starts = named(state, "stopped"), named(state, "running")
        runs = infusions.runs(code) | (named(code, "ventilation") & (stops | starts))
        assert raw.text is not None and raw.until is not None
        blank = np.isnan(raw.number) & named(raw.text, "")
        speaks = of_kind(code, "marker") | (runs & (stops | starts)) | (not columns)
        speaks |= (runs | of_kind(code, "setting")) & (raw.until != NEVER)
        unended = (raw.until == NEVER) & bool(spec.end) & (runs | of_kind(code, "setting"))
        earlier = raw.time <= self._away_since[raw.stay.indices]
        unused = {
            NO_VALUE: named(raw.text, IGNORE) | (blank & ~speaks),
            "its status says that it did not take place": (
                map_names(status, lambda text: "void" in cell_says(text)) & ~(runs & stops)
            ),
            "a corrected row replaces it": self._is_superseded(raw, label, status),
            _EARLIER: earlier & (named(code, *_AT_THE_BEDSIDE) | unended),
            "it is not given by a route that counts": self._is_local(rows, code),
        }
        raw, faults = self._by_specimen(rows, raw, label, known)
        unused |= {why: named(faults, fault) for fault, why in _FAULTS.items()}
        kept = np.ones(len(rows), bool)
        for why, which in unused.items():
            sink.leave_out(raw, which & kept, why)
            if why not in (NO_VALUE, _EARLIER):
                self.table.left_out[f"where {why}"] += _count(which & kept)
            kept &= ~which

        if (which := kept & runs).any():
            said = take(_with_states(raw, blank & runs), which)
            own = Labels(label.indices[which], label.names)
            self._add_running(rows.only(which), said, own, known, stops[which], starts[which])
        if (which := kept & named(code, SPECIMEN)).any():
            self._note_specimens(take(raw, which))
        if (waits := kept & named(faults, "no_specimen")).any():
            counts_from = np.array([one.item.arterial_from for one in known])[label.indices[waits]]
            self._gases.append((replace(take(raw, waits), until=None), counts_from))
        raw = self._with_ends_and_ids(raw, label)
        sink.add(take(raw, kept & ~runs & ~waits & ~which))

    def _with_meant_values(
        self, raw: RawEvents, rows: Mask, label: Labels, known: Sequence[Known]
    ) -> RawEvents:
        assert raw.text is not None and raw.unit is not None
        count = len(raw.text.names)
        keys = label.indices[rows].astype(np.int64) * count + raw.text.indices[rows]
        pairs, pair = np.unique(keys, return_inverse=True)
        meant = [self._meanings.value(known[key // count].item, raw.text.names[key % count]) for key in pairs]
        numbers, words, units = zip(*meant, strict=True) if meant else ((), (), ())
        said = np.array([bool(word) for word in words], bool)[pair]
        number, text, unit = raw.number.copy(), raw.text.indices.copy(), np.zeros(len(rows), np.int32)
        read = np.array(numbers, float)[pair]
        number[rows] = np.where(np.isnan(read) & ~said, number[rows], read)
        text[rows], unit[rows] = count + pair, pair + 1
        named_unit = renamed(or_else(Labels(unit, ["", *units]), raw.unit), self._words.unit)
        every = np.arange(len(rows))
        texts = labels_at(Labels(text, [*raw.text.names, *words]), every)
        return replace(raw, number=number, text=texts, unit=_distinct_names(named_unit))

    def _is_superseded(self, raw: RawEvents, label: Labels, status: Labels) -> Mask:
        """Which results have a correction of their stay, time and label."""
        superseded = np.zeros(len(raw.time), bool)
        for at, name in enumerate(label.names):
            if name in self._corrected:
                own = np.flatnonzero(label.indices == at)
                moment = self._collector.stays.moment(raw.stay.indices[own], raw.time[own])
                superseded[own] = np.isin(moment, self._corrected[name])
        return superseded & ~_corrects(status) & of_kind(raw.code, "measurement")

    def _is_local(self, rows: MappedRows, code: Labels) -> Mask:
        if not self.spec.route:
            return np.zeros(len(rows), bool)
        route, words = rows.labels(self.spec.route), self._words
        swallowed = map_names(route, lambda text: "swallowed" in cell_says(text))
        local = map_names(route, lambda text: words.route(text) == "local")
        return (local & named(code, "antibiotic", *INFUSIONS)) | (swallowed & named(code, *INFUSIONS))

    def _by_specimen(
        self, rows: MappedRows, raw: RawEvents, label: Labels, known: Sequence[Known]
    ) -> tuple[RawEvents, Labels]:
        """Why each result of blood does not count, if so. One of an unknown specimen is to be rejected."""
        specimen, qualifiers = rows.labels(self.spec.specimen), self._words.qualifiers

        def fault(one: Known, text: str) -> str:
            if one.item.code not in OF_BLOOD:
                return ""
            if text and not (said := qualifiers(text) & {"blood", "fluid", *VESSELS}):
                return "unknown"
            meaning = Meaning(one.item.code, arterial=one.item.arterial)
            return specimen_fault(meaning, set(), said if text else set(), set()) or ""

        count = len(specimen.names)
        keys = label.indices.astype(np.int64) * count + specimen.indices
        pairs, pair = np.unique(keys, return_inverse=True) if count > 1 else (range(len(known)), keys)
        faults = Labels(pair, [fault(known[key // count], specimen.names[key % count]) for key in pairs])
        for at in np.unique(specimen.indices[unknown := named(faults, "unknown")]).tolist():
            said = f"a result of {specimen.names[at][:24]}: see [specimens]"
            raw = with_word(raw, unknown & (specimen.indices == at), said)
        return raw, faults

    def _with_ends_and_ids(self, raw: RawEvents, label: Labels) -> RawEvents:
        """Only a setting has an end. Equal volumes of urine at one time both count if their labels differ."""
        assert raw.until is not None
        until, ids = None, None
        if self.spec.end and (setting := of_kind(raw.code, "setting")).any():
            until = np.where(setting, self._or_discharge(raw), NEVER)
        if (urine := named(raw.code, "urine")).any():
            volume = np.nan_to_num(raw.number).view(np.uint64)
            ids = np.where(urine, (name_hashes(label).astype(np.uint64) << np.uint64(1) | 1) ^ volume, 0)
        return replace(raw, until=until, id=ids)

    def _or_discharge(self, raw: RawEvents) -> Ints:
        """In a table of periods, support that has no end goes on."""
        assert raw.until is not None
        last = self._collector.stays.last[raw.stay.indices]
        goes_on = (raw.until == NEVER) & ~named(raw.code, *INFUSIONS) & bool(self.spec.end)
        return np.where(goes_on, np.maximum(last, raw.time) + 1, raw.until)

    def _add_running(
        self,
        rows: MappedRows,
        raw: RawEvents,
        label: Labels,
        known: Sequence[Known],
        stops: Mask,
        starts: Mask,
    ) -> None:
        spec, words = self.spec, self._words
        raw = as_doses(raw, self._strengths(rows, label, known), self._dosing_weights(rows))
        assert raw.text is not None and raw.unit is not None and raw.until is not None
        has_end = raw.until != NEVER
        # On a row with an end of its own, a status such as `Stopped` says how it ended.
        stops = (stops & ~has_end) | (raw.number == 0) | named(raw.text, "off", "none")
        pushed = map_names(rows.labels(spec.route), lambda text: words.route(text) == "push")
        pushed |= map_names(rows.labels(spec.status), lambda text: words.action(text) == "push")
        pushed |= map_names(raw.unit, is_amount) & np.where(
            has_end, raw.until - raw.time < LONGEST_PUSH, ~starts
        )
        pushed &= ~stops & named(raw.code, *INFUSIONS, *_ACT_AFTER_A_PUSH)
        lingers = pushed & named(raw.code, *_ACT_AFTER_A_PUSH)
        self._sink.leave_out(raw, pushed & ~lingers, "a push is no infusion")
        self.table.left_out["where a push is no infusion"] += _count(pushed & ~lingers)
        unread = np.isnan(raw.number) & ~named(raw.text, "unknown", "on", "running") & ~stops
        unread = (unread & ~named(raw.code, "ventilation")) | (raw.until < raw.time)
        inside = self._collector.stays.covers(raw.stay.indices, raw.time)
        self._sink.add_unfiltered(take(raw, unread & inside))

        # Without a status, a drug's next rate replaces the last, whatever the product is called.
        lines = [
            name if spec.status or spec.end else one.item.code if one.item.code in DRUGS else one.name
            for name, one in zip(label.names, known, strict=True)
        ]
        line = np.array([crc32(name.casefold().encode()) for name in lines], np.uint64)[label.indices]
        line = (line << np.uint64(32) | name_hashes(rows.labels(spec.order))) + lingers
        until = np.where(lingers & ~has_end, raw.time + MINUTE, self._or_discharge(raw))
        raw = replace(raw, until=until, unit=with_name(raw.unit, ~of_kind(raw.code, "drug"), ""))
        kept = ~unread & (lingers | ~pushed)
        self._running.append(
            RunningRows(take(raw, kept), line[kept], stops[kept], starts[kept] & ~stops[kept])
        )

    def _strengths(self, rows: MappedRows, label: Labels, known: Sequence[Known]) -> Floats:
        """The mg in one mL: by the row, or else by the map's item, or else by the product's name."""
        spec = self.spec
        stated = [mg_per_ml(one.concentration, True) for one in known]
        strength = np.where(np.isnan(stated), list(map(mg_per_ml, label.names)), stated)[label.indices]
        if not spec.concentration:
            return strength
        mass, volume = spec.concentration[:1], spec.concentration[1:]
        number, text, per = rows.numbers(mass), rows.labels(mass), "/mL" if volume else ""
        if volume:
            number = number / np.where((ml := rows.numbers(volume)) > 0, ml, np.nan)
        unit = or_else(
            rows.labels(spec.concentration_unit), Labels.same(spec.unit_of("concentration"), len(rows))
        )
        of_unit = map_names(unit, lambda name: mg_per_ml(f"1 {name}{per}", True), float)
        own = np.where(
            np.isnan(number), map_names(text, lambda one: mg_per_ml(one, True), float), number * of_unit
        )
        return np.where(map_names(text, bool), own, strength)

    def _dosing_weights(self, rows: MappedRows) -> Floats:
        how = conversion("weight", self.spec.unit_of("dosing_weight"))
        assert how is not None
        return rows.numbers(self.spec.dosing_weight) * how.factor

    def _note_specimens(self, raw: RawEvents) -> None:
        assert raw.text is not None
        index = self._collector.stays
        stated = renamed(raw.text, lambda text: max(VESSELS & self._words.qualifiers(text), default=""))
        for vessel, moments in self._vessels.items():
            said = named(stated, vessel) & index.covers(raw.stay.indices, raw.time)
            moments.append(index.moment(raw.stay.indices[said], raw.time[said]))

    def _add_gases(self) -> None:
        """A gas is arterial if a row at its time says so. A PaO2 in doubt is rejected, and so is named."""
        raw = join([one for one, _ in self._gases])
        counts_from = np.concatenate([one for _, one in self._gases])
        moment = self._collector.stays.moment(raw.stay.indices, raw.time)
        arterial, other = (np.isin(moment, np.concatenate(self._vessels[one])) for one in sorted(VESSELS))
        counts = ~other & (arterial | (raw.number >= counts_from))
        doubtful = ~counts & (arterial | ~other) & named(raw.code, "pao2")
        raw = with_word(raw, doubtful, "a gas that is not known to be arterial")
        self.table.left_out["where it is not known to be arterial"] += _count(~counts & ~doubtful)
        self._sink.add(self._sink.without(raw, ~counts & ~doubtful, "it is not known to be arterial"))

    def finish(self) -> None:
        if self._gases:
            self._add_gases()
        if self._running:
            add_periods(self._sink, self._running, bool(self.spec.status))
        self._refuse_misfit()
        if left_out := +self.table.left_out:
            counts = ", ".join(f"{count:,} {why}" for why, count in left_out.most_common())
            self._collector.notes.append(f"{self.table.title}: rows left out: {counts}")
        if self._unknown:
            self._collector.notes.append(
                f"{self.table.title}: {len(self._unknown):,} labels are unknown, and so not scored; "
                f"the likeliest inputs of SOFA come first: {self._likeliest_unknown()}"
            )

    def _likeliest_unknown(self) -> str:
        entries = [(Unknown.of_code("", name), count) for name, count in self._unknown.most_common(10_000)]
        entries.sort(key=lambda entry: entry[0].rank)
        return ", ".join(f"{one.code!r} ({count:,})" for one, count in entries[:_LABELS_NAMED])

    def _refuse_misfit(self) -> None:
        spec, title = self.spec, self.table.title
        if self.placed or not spec.required:
            return
        if self._known:
            causes = [f"{count:,} are {why}" for why, count in (+self.table.left_out).most_common()]
            causes += [f"{one.where}: {one.detail}" for one in list(self.table.rejects)[:1]]
            raise UnusableInput(f"the map fits no row of {title}: {'; '.join(causes)}")
        if not self._rows and (spec.where or spec.unless):
            raise UnusableInput(f"the map fits no row of {title}: `where` or `unless` leaves none")
        if self._rows and (spec.label or any(item.code != IGNORE for item in spec.items.values())):
            labels = f"; its labels are such as {self._likeliest_unknown()}" if self._unknown else ""
            raise UnusableInput(f"the map fits no row of {title}, as no row has a known label{labels}")


def _corrects(status: Labels) -> Mask:
    return map_names(status, lambda text: "corrected" in cell_says(text))


@lru_cache(1 << 14)
def _names_a_rate(label: str, fits: Callable[[str], bool]) -> bool:
    return any(fits(unit) for _, unit in names_and_units(label))


def _bounding(comparator: str) -> float:
    """The factor that makes of 20 what a cell of `<20` gives."""
    factor = message_number(f"{comparator}1")
    return factor if abs(factor - 1) < 0.01 else 1


def _count(rows: Array) -> int:
    return int(np.count_nonzero(rows))


def _distinct_names(labels: Labels) -> Labels:
    distinct = Labels.of(labels.names)
    return Labels(distinct.indices[labels.indices], distinct.names)


def _with_states(raw: RawEvents, rows: Mask) -> RawEvents:
    """These rows have no value, and so say only that their drug or device runs."""
    for code in {code for code in raw.code.names if code in CATALOGUE}:
        if (own := rows & named(raw.code, code)).any():
            raw = with_word(raw, own, running(code))
    return raw
