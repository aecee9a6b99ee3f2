"""Gathers the events of a database's tables: checked, within their stays, and no more than are needed."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from scorer.io.options import ReadOptions
from scorer.sources.database import infusions, ventilation
from scorer.sources.database.raw import fingerprints, join, labels_at, named, raw_events, take
from scorer.sources.database.stays import Stays
from scorer.sources.source import Source, SourceReject
from windows.arrays import NEVER, Array
from windows.catalogue import CATALOGUE
from windows.events import Details, Events
from windows.intake import Labels, RawEvents, check

_GCS = {"gcs", "gcs_eye", "gcs_verbal", "gcs_motor"}
_ALWAYS_RECORDED = {"admit", "transfer", "discharge", "tick", "screening_culture"}
# No model takes these, and a score names its own missing inputs. Listing them would only lengthen every row.
_FOR_SCORES_ONLY = {
    *("hospital_admission_type", "pre_icu_stay", "chronic_disease", "coded_disease", "admission_diagnosis"),
    *("procedure", "first_contact", "pupils", "avpu", "peep", "aa_gradient", "high_flow", "other_vasoactive"),
    *("circulatory_support", "delirium_drug", "a2best2_total", "infected_lung_area", "income", "smoking"),
    *("steroid_delay", "regular_medication"),
}


def unrecorded(supplied: Iterable[str]) -> tuple[str, ...]:
    """The catalogue's codes other than these. The GCS is recorded if its total or its parts are."""
    recorded = {*supplied, *_ALWAYS_RECORDED, *_FOR_SCORES_ONLY}
    return tuple(sorted(CATALOGUE.keys() - recorded - (_GCS if recorded & _GCS else set())))


class Sink:
    """Takes the events of one table, from one thread."""

    def __init__(self, table: str, stays: Stays, options: ReadOptions) -> None:
        self.table, self.stays = table, stays
        self.parts: list[Events] = []
        self.rejects: list[SourceReject] = []
        self.ventilation: list[RawEvents] = []
        self.intervals: list[RawEvents] = []
        self._measurement, self._spare = np.zeros((2, 256), bool)
        for name, variable in CATALOGUE.items():
            if variable.kind == "measurement":
                self._measurement[variable.number] = True
                self._spare[variable.number] = options.codes is not None and name not in options.codes
        self._measured = np.zeros(stays.slot_count, bool)

    def add(self, raw: RawEvents) -> None:
        """Takes what falls within its stay or the look-back before it. Settings wait for all tables."""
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
        self.add_as_is(take(raw, inside & ~runs))

    def add_as_is(self, raw: RawEvents) -> None:
        # The stays' ids are numbers, so checking them all again for every batch would only cost time.
        events, rejects, positions = check(replace(raw, stay=Labels.same("any", len(raw.time))))
        stay, names = raw.stay.indices, self.stays.names
        events = replace(events, stay_ids=names, stay=stay[positions].astype(np.int32, copy=False))
        for position, reason, detail, _ in rejects:
            time = np.datetime64(int(raw.time[position]) // 1000, "s")
            self.rejects.append(
                SourceReject(f"{self.table} at {time}", reason, detail, names[stay[position]])
            )
        self.parts.append(self._thinned(events) if self._spare[events.code].any() else events)

    def _thinned(self, events: Events) -> Events:
        """Without the measurements that nobody asked for, but for one in each hour that has no other."""
        measured = np.flatnonzero(self._measurement[events.code])
        slot = self.stays.slot(events.stay[measured], events.time[measured])
        keep = ~self._spare[events.code]
        self._measured[slot[keep[measured]]] = True
        needed = np.flatnonzero(~self._measured[slot])
        slots, first = np.unique(slot[needed], return_index=True)
        self._measured[slots] = True
        keep[measured[needed[first]]] = True
        return events.take(np.flatnonzero(keep))


class Collector:
    def __init__(self, stays: Stays, options: ReadOptions) -> None:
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
        admissions = raw_events(np.arange(len(stays)), stays.admit, "admit")
        self.sink(table).add_as_is(replace(admissions, details=details))

    def source(self, name: str, rejects: Sequence[SourceReject] = ()) -> Source:
        """Everything gathered, table by table in a fixed order, whichever thread finished first."""
        sinks, stays = [self._sinks[table] for table in sorted(self._sinks)], self.stays
        evidence = join([part for sink in sinks for part in sink.ventilation])
        intervals = join([part for sink in sinks for part in sink.intervals])
        for settings in (
            ventilation.resolve(evidence, stays),
            infusions.resolve(intervals, stays, self._sedation_recorded),
        ):
            self.sink("settings").add_as_is(
                take(settings, stays.covers(settings.stay.indices, settings.time))
            )
        sinks = [self._sinks.pop(table) for table in sorted(self._sinks)]
        events = Events.concat([part for sink in sinks for part in sink.parts])
        rejects = [*rejects, *(reject for sink in sinks for reject in sink.rejects)]
        return Source(name, events, rejects, self.notes)


def keep_urine_apart(raw: RawEvents, outlet: Array) -> RawEvents:
    """Ids that make volumes at one time separate readings, unless both outlet and volume are the same."""
    assert raw.text is not None
    volume = fingerprints(raw.text)
    ids = (outlet.astype(np.uint64) + np.uint64(1)) << np.uint64(32) | volume
    return replace(raw, id=np.where(named(raw.code, "urine"), ids, np.uint64(0)))
