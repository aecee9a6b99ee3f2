"""Collects the events of a database's tables, checks them, and drops those that are not needed."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from scorer.events.everyday import check_everyday
from scorer.io.options import ReadOptions
from scorer.sources.database import infusions, ventilation
from scorer.sources.database.raw import join, labels_at, name_hashes, named, take
from scorer.sources.database.stays import LOOK_BACK, StayIndex
from scorer.sources.origins import Origins, ReadingOrigin
from scorer.sources.source import Source, SourceReject
from scorer.sources.spool import EventSpool
from scorer.vocabulary.item_map import Items
from scorer.vocabulary.words import BUILT_IN, Words
from windows.arrays import HOUR, NEVER, Array, Mask
from windows.catalogue import CATALOGUE, NUMBER
from windows.derived import MEDIAN_BIN
from windows.events import NO_ORIGIN, Details, Events
from windows.intake import Labels, RawEvents, with_refusals

NO_VALUE = "it has no value, or one that says nothing"

_GCS = {"gcs", "gcs_eye", "gcs_verbal", "gcs_motor"}
_ALWAYS_RECORDED = {"admit", "transfer", "discharge", "tick", "screening_culture", "refused"}
# No model takes these, and a score names its own missing inputs. Listing them would only lengthen every row.
_FOR_SCORES_ONLY = """
    hospital_admission_type pre_icu_stay chronic_disease coded_disease admission_diagnosis procedure
    first_contact pupils avpu peep aa_gradient high_flow other_vasoactive circulatory_support delirium_drug
    a2best2_total infected_lung_area income smoking steroid_delay regular_medication
"""


def unrecorded(supplied: Iterable[str]) -> tuple[str, ...]:
    """The catalogue's codes other than these. The GCS is recorded if its total or its parts are."""
    recorded = {*supplied, *_ALWAYS_RECORDED, *_FOR_SCORES_ONLY.split()}
    return tuple(sorted(CATALOGUE.keys() - recorded - (_GCS if recorded & _GCS else set())))


class Sink:
    """Takes the events of one table, from one thread."""

    def __init__(self, table: str, collector: "Collector") -> None:
        stays, options = collector.stays, collector.options
        self.table, self.stays = table, stays
        self._events, self._evidence, self._words = collector.events, collector.evidence, collector.words
        self._origins, self._labels = collector.origins if options.origins else None, collector.item_labels
        # Unless origins are asked for, a reader may put a number in `origin`, by which this names a reject.
        self.where: Callable[[int], str] | None = None
        self.rejects: list[SourceReject] = []
        self.intervals: list[RawEvents] = []
        self._measurement, self._unwanted = np.zeros((2, 256), bool)
        wanted = None if options.origins else options.codes
        for name, variable in CATALOGUE.items():
            if variable.kind == "measurement":
                self._measurement[variable.number] = True
                self._unwanted[variable.number] = wanted is not None and name not in wanted
        self._measured = np.zeros(stays.slot_count, bool)
        self._has_map = np.zeros(stays.slot_count, np.uint16)  # a bit for each 5 minutes

    def traced(self, raw: RawEvents, item: Labels | None = None, lines: Labels | None = None) -> RawEvents:
        """If origins are asked for, note the rows as they stand now. `lines` names each one's line."""
        if self._origins is None:
            return raw
        stay, blank = raw.stay.indices, Labels.same("", len(raw.time))
        text, unit, item, lines = raw.text or blank, raw.unit or blank, item or blank, lines or blank
        rows = np.arange(len(stay)) if self.stays.chosen is None else np.flatnonzero(self.stays.chosen[stay])
        origin = np.full(len(stay), NO_ORIGIN)
        origin[rows] = self._origins.add(
            [
                ReadingOrigin(
                    table=self.table,
                    line=lines.at(row),
                    item=item.at(row),
                    value=text.at(row) or ("" if np.isnan(raw.number[row]) else f"{raw.number[row]:.10g}"),
                    unit=unit.at(row),
                    label=self._labels.get(item.at(row), ""),
                    stay_id=self.stays.names[stay[row]],
                    time=int(raw.time[row]),
                    code=raw.code.at(row),
                )
                for row in rows.tolist()
            ]
        )
        return replace(raw, origin=origin)

    def translate(self, items: Items, entry: Array, raw: RawEvents, item: Labels) -> tuple[RawEvents, Mask]:
        """`Items.translate` for rows whose `entry` is an item in the map, with their origins."""
        raw = self.traced(replace(raw, code=codes_of(items, entry)), item)
        return items.translate(entry, raw)

    def leave_out(self, raw: RawEvents, rows: Mask, why: str) -> None:
        """Note why these rows give no event. The caller drops them."""
        if self._origins is not None and raw.origin is not None:
            self._origins.leave_out(raw.origin[rows], why)

    def without(self, raw: RawEvents, rows: Mask, why: str) -> RawEvents:
        self.leave_out(raw, rows, why)
        return take(raw, ~rows)

    def _chosen(self, raw: RawEvents) -> RawEvents:
        """The events of the stays that are read, with origins if those are asked for."""
        raw = self.traced(raw) if raw.origin is None else raw
        return raw if self.stays.chosen is None else take(raw, self.stays.chosen[raw.stay.indices])

    def add(self, raw: RawEvents) -> None:
        """Add the events within their stay or its look-back. Ventilation and infusions are resolved later."""
        raw = self._chosen(raw)
        inside = self.stays.covers(raw.stay.indices, raw.time)
        if raw.until is not None:  # what began earlier may still run
            first = self.stays.first[raw.stay.indices]
            inside |= (raw.time < first) & (raw.until > first) & (raw.until != NEVER)
        self.leave_out(raw, ~inside, f"it is after the stay, or over {LOOK_BACK // HOUR} h before it")
        evidence = named(raw.code, "ventilation")
        if raw.text is not None and evidence.any():
            evidence[evidence] = named(labels_at(raw.text, evidence), *ventilation.EVIDENCE)
            self._evidence.add(ventilation.packed(take(raw, inside & evidence), self.stays), self.table)
            inside &= ~evidence
        if (runs := infusions.runs(raw.code)).any():
            self.intervals.append(take(raw, inside & runs))
        self.add_checked(take(raw, inside & ~runs))

    def add_unfiltered(self, raw: RawEvents) -> None:
        """Add events whatever their time."""
        self.add_checked(self._chosen(raw))

    def add_checked(self, raw: RawEvents) -> None:
        """Check events of the stays that are read, and keep those that pass."""
        # The stays' ids are numbers, so checking them all again for every batch would only cost time.
        unnamed = replace(raw, stay=Labels.same("any", len(raw.time)))
        if self._origins is None:
            unnamed = replace(unnamed, origin=None)
        events, rejects, positions = with_refusals(unnamed, check_everyday(unnamed, self._words))
        stay, ids = raw.stay.indices, self.stays.names
        events = replace(events, stay_ids=ids, stay=stay[positions].astype(np.int32, copy=False))
        for reject in rejects:
            where = self._place_of(raw, reject.position)
            self.rejects.append(SourceReject(where, reject.reason, reject.detail, ids[stay[reject.position]]))
            if self._origins is not None and raw.origin is not None:
                self._origins.leave_out(raw.origin[[reject.position]], reject.detail)
        if self._unwanted[NUMBER["sbp"]] or self._unwanted[NUMBER["dbp"]]:
            means = np.flatnonzero(events.code == NUMBER["map"])
            np.bitwise_or.at(self._has_map, *self._bins(events, means))
        self._events.add(self._thinned(events) if self._unwanted[events.code].any() else events, self.table)

    def _place_of(self, raw: RawEvents, row: int) -> str:
        number = NO_ORIGIN if raw.origin is None else int(raw.origin[row])
        if self._origins is not None:
            if (origin := self._origins[number]) and origin.line:
                return f"{origin.table}, {origin.line}"
        elif self.where and number != NO_ORIGIN:
            return self.where(number)
        return f"{self.table} at {np.datetime64(int(raw.time[row]) // 1000, 's')}"

    def _thinned(self, events: Events) -> Events:
        """Drop the unwanted measurements, but keep one in each hour that would otherwise have none."""
        measured = np.flatnonzero(self._measurement[events.code])
        slot = self.stays.slot(events.stay[measured], events.time[measured])
        keep = ~self._unwanted[events.code]
        pressures = np.flatnonzero((events.code == NUMBER["sbp"]) | (events.code == NUMBER["dbp"]))
        hour, bit = self._bins(events, pressures)
        keep[pressures] |= self._has_map[hour] & bit == 0  # they stand in for the mean
        self._measured[slot[keep[measured]]] = True
        needed = np.flatnonzero(~self._measured[slot])
        slots, first = np.unique(slot[needed], return_index=True)
        self._measured[slots] = True
        keep[measured[needed[first]]] = True
        return events.take(np.flatnonzero(keep))

    def _bins(self, events: Events, which: Array) -> tuple[Array, Array]:
        """The hour of these events, and the bit of their 5 minutes within it."""
        time = events.time[which]
        return self.stays.slot(events.stay[which], time), (1 << (time - 1) % HOUR // MEDIAN_BIN).astype(
            np.uint16
        )


class Collector:
    """Holds a `Sink` for each of a database's tables, and joins them into one `Source`."""

    def __init__(self, stays: StayIndex, options: ReadOptions, words: Words = BUILT_IN) -> None:
        self.stays, self.options, self.words = stays.choosing(options.charted_stays), options, words
        self.events, self.evidence = EventSpool(self.stays.names), EventSpool(self.stays.names)
        self.origins, self.item_labels = Origins(), dict[str, str]()
        self.notes: list[str] = []
        self._sinks: dict[str, Sink] = {}
        self._sedation_recorded = np.zeros(len(stays), bool)

    def sink(self, table: str) -> Sink:
        if table not in self._sinks:
            self._sinks[table] = Sink(table, self)
        return self._sinks[table]

    def admit(self, table: str, missing: Sequence[tuple[str, ...]]) -> None:
        """Admits every stay; `missing` has each one's unrecorded codes."""
        stays = self.stays
        every = np.arange(len(stays))
        details = {
            row: Details(
                stays.ward.at(at) or None, None, stays.patient.at(at) or None, unrecorded=missing[at]
            )
            for row, at in enumerate(stays.of_chosen(every, every)[1].tolist())
        }
        self._sedation_recorded = np.array(["sedation" not in codes for codes in missing], bool)
        self.sink(table).add_unfiltered(replace(stays.on_admission("admit"), details=details))

    def _add_settings(self) -> None:
        stays, first = self.stays, 0
        intervals = join([part for table in sorted(self._sinks) for part in self._sinks[table].intervals])
        for sink in self._sinks.values():
            sink.intervals.clear()
        sink = self.sink("settings")

        def add(settings: RawEvents) -> None:
            stay = settings.stay.indices
            chosen = True if stays.chosen is None else stays.chosen[stay]
            sink.add_checked(take(settings, stays.covers(stay, settings.time) & chosen))

        for part in self.evidence.parts():
            add(ventilation.resolve(replace(part, stay=part.stay + first), stays))
            first += len(part.stay_ids)
        add(infusions.resolve(intervals, stays, self._sedation_recorded))

    def source(
        self,
        name: str,
        rejects: Sequence[SourceReject] = (),
        own_ids: Mapping[str, Sequence[int | str | None]] | None = None,
    ) -> Source:
        """Everything gathered, table by table in a fixed order, whichever thread finished first.

        Each column of `own_ids` has an entry for each stay, which is None where it has no such id.
        """
        self._add_settings()
        rejects = [
            *rejects,
            *(one for table in sorted(self._sinks) for one in self._sinks.pop(table).rejects),
        ]
        by_stay = {
            column: {stay: id_ for stay, id_ in zip(self.stays.names, ids, strict=True) if id_ is not None}
            for column, ids in (own_ids or {}).items()
        }
        return Source(name, self.events, rejects, self.notes, by_stay, self.origins)


def codes_of(items: Items, entry: Array) -> Labels:
    return Labels(entry, [one.code for one in items.entries])


def with_urine_ids(raw: RawEvents, outlet: Array) -> RawEvents:
    """Give urine readings ids, so that equal volumes from two outlets at one time both count."""
    assert raw.text is not None
    volume = name_hashes(raw.text)
    ids = (outlet.astype(np.uint64) + np.uint64(1)) << np.uint64(32) | volume
    return replace(raw, id=np.where(named(raw.code, "urine"), ids, np.uint64(0)))
