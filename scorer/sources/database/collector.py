"""Collects the events of a database's tables, checks them, and drops those that are not needed."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from scorer.events.everyday import check_everyday
from scorer.io.options import ReadOptions
from scorer.sources.database import infusions, ventilation
from scorer.sources.database.raw import join, labels_at, name_hashes, named, take
from scorer.sources.database.stays import StayIndex
from scorer.sources.source import Source, SourceReject
from windows.arrays import HOUR, NEVER, Array
from windows.catalogue import CATALOGUE, NUMBER
from windows.derived import MEDIAN_BIN
from windows.events import Details, Events
from windows.intake import Labels, RawEvents, with_refusals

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

    def __init__(self, table: str, stays: StayIndex, options: ReadOptions) -> None:
        self.table, self.stays = table, stays
        self.parts: list[Events] = []
        self.rejects: list[SourceReject] = []
        self.ventilation: list[RawEvents] = []
        self.intervals: list[RawEvents] = []
        self._measurement, self._unwanted = np.zeros((2, 256), bool)
        for name, variable in CATALOGUE.items():
            if variable.kind == "measurement":
                self._measurement[variable.number] = True
                self._unwanted[variable.number] = options.codes is not None and name not in options.codes
        self._measured = np.zeros(stays.slot_count, bool)
        self._has_map = np.zeros((stays.slot_count, HOUR // MEDIAN_BIN), bool)

    def add(self, raw: RawEvents) -> None:
        """Add the events within their stay or its look-back. Ventilation and infusions are resolved later."""
        inside = self.stays.covers(raw.stay.indices, raw.time)
        if raw.until is not None:  # what began earlier may still run
            first = self.stays.first[raw.stay.indices]
            inside |= (raw.time < first) & (raw.until > first) & (raw.until != NEVER)
        evidence = named(raw.code, "ventilation")
        if raw.text is not None and evidence.any():
            evidence[evidence] = named(labels_at(raw.text, evidence), *ventilation.EVIDENCE)
            self.ventilation.append(take(raw, inside & evidence))
            inside &= ~evidence
        if (runs := infusions.runs(raw.code)).any():
            self.intervals.append(take(raw, inside & runs))
        self.add_unfiltered(take(raw, inside & ~runs))

    def add_unfiltered(self, raw: RawEvents) -> None:
        # The stays' ids are numbers, so checking them all again for every batch would only cost time.
        unnamed = replace(raw, stay=Labels.same("any", len(raw.time)))
        events, rejects, positions = with_refusals(unnamed, check_everyday(unnamed))
        stay, ids = raw.stay.indices, self.stays.names
        events = replace(events, stay_ids=ids, stay=stay[positions].astype(np.int32, copy=False))
        for reject in rejects:
            where = f"{self.table} at {np.datetime64(int(raw.time[reject.position]) // 1000, 's')}"
            self.rejects.append(SourceReject(where, reject.reason, reject.detail, ids[stay[reject.position]]))
        if self._unwanted[NUMBER["sbp"]] or self._unwanted[NUMBER["dbp"]]:
            means = np.flatnonzero(events.code == NUMBER["map"])
            self._has_map[self._bins(events, means)] = True
        self.parts.append(self._thinned(events) if self._unwanted[events.code].any() else events)

    def _thinned(self, events: Events) -> Events:
        """Drop the unwanted measurements, but keep one in each hour that would otherwise have none."""
        measured = np.flatnonzero(self._measurement[events.code])
        slot = self.stays.slot(events.stay[measured], events.time[measured])
        keep = ~self._unwanted[events.code]
        pressures = np.flatnonzero((events.code == NUMBER["sbp"]) | (events.code == NUMBER["dbp"]))
        keep[pressures] |= ~self._has_map[self._bins(events, pressures)]  # they stand in for the mean
        self._measured[slot[keep[measured]]] = True
        needed = np.flatnonzero(~self._measured[slot])
        slots, first = np.unique(slot[needed], return_index=True)
        self._measured[slots] = True
        keep[measured[needed[first]]] = True
        return events.take(np.flatnonzero(keep))

    def _bins(self, events: Events, which: Array) -> tuple[Array, Array]:
        """The hour of these events, and their 5 minutes within it."""
        time = events.time[which]
        return self.stays.slot(events.stay[which], time), (time - 1) % HOUR // MEDIAN_BIN


class Collector:
    """Holds a `Sink` for each of a database's tables, and joins them into one `Source`."""

    def __init__(self, stays: StayIndex, options: ReadOptions) -> None:
        self.stays, self.options = stays, options
        self.notes: list[str] = []
        self._sinks: dict[str, Sink] = {}
        self._sedation_recorded = np.zeros(len(stays), bool)

    def sink(self, table: str) -> Sink:
        if table not in self._sinks:
            self._sinks[table] = Sink(table, self.stays, self.options)
        return self._sinks[table]

    def admit(self, table: str, missing: Sequence[tuple[str, ...]]) -> None:
        """Admits every stay; `missing` has each one's unrecorded codes."""
        stays = self.stays
        details = {
            at: Details(stays.ward.at(at) or None, None, stays.patient.at(at) or None, unrecorded=codes)
            for at, codes in enumerate(missing)
        }
        self._sedation_recorded = np.array(["sedation" not in codes for codes in missing], bool)
        self.sink(table).add_unfiltered(replace(stays.on_admission("admit"), details=details))

    def source(self, name: str, rejects: Sequence[SourceReject] = ()) -> Source:
        """Everything gathered, table by table in a fixed order, whichever thread finished first."""
        sinks, stays = [self._sinks[table] for table in sorted(self._sinks)], self.stays
        evidence = join([part for sink in sinks for part in sink.ventilation])
        intervals = join([part for sink in sinks for part in sink.intervals])
        for settings in (
            ventilation.resolve(evidence, stays),
            infusions.resolve(intervals, stays, self._sedation_recorded),
        ):
            inside = stays.covers(settings.stay.indices, settings.time)
            self.sink("settings").add_unfiltered(take(settings, inside))
        sinks = [self._sinks.pop(table) for table in sorted(self._sinks)]
        events = Events.concat([part for sink in sinks for part in sink.parts])
        rejects = [*rejects, *(reject for sink in sinks for reject in sink.rejects)]
        return Source(name, events, rejects, self.notes)


def with_urine_ids(raw: RawEvents, outlet: Array) -> RawEvents:
    """Give urine readings ids, so that equal volumes from two outlets at one time both count."""
    assert raw.text is not None
    volume = name_hashes(raw.text)
    ids = (outlet.astype(np.uint64) + np.uint64(1)) << np.uint64(32) | volume
    return replace(raw, id=np.where(named(raw.code, "urine"), ids, np.uint64(0)))
