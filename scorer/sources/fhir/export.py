"""Reads a whole FHIR export as events. All of it is at hand, so no event is ever retracted."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from scorer.interop.clock import Clock
from scorer.interop.fhir import resources
from scorer.interop.fhir.mapping import RESULTS, read_entry, referable, resource_of, type_in
from scorer.interop.fhir.references import DEFINITIONS, FhirContext
from scorer.interop.infusions import merge_infusions
from scorer.interop.messages import (
    SETTINGS,
    Death,
    Demographics,
    EncounterState,
    Merge,
    Message,
    Place,
    Reading,
    Results,
    Subject,
    Unreadable,
)
from scorer.interop.patient_index import Ambiguous, PatientIndex, PatientRecord
from scorer.interop.store import GatewayState, scratch_state
from scorer.interop.unknowns import UnknownList, unknown_notes
from scorer.interop.visits import IcuEpisode, IcuStay, Visit, is_bedside, stays_for
from scorer.io.options import ReadOptions, time_zone
from scorer.sources.charted import ChartedReadings
from scorer.sources.feeds import (
    code_map_for,
    left_out_notes,
    no_icu_stay,
    note_skipped,
    other_ward_notes,
    stay_name,
)
from scorer.sources.fhir.files import entries_in, texts_in
from scorer.sources.fhir.origins import note_origins
from scorer.sources.fhir.versions import Version, standing_readings
from scorer.sources.origins import ReadingOrigin
from scorer.sources.source import Source, SourceReject
from scorer.sources.spool import EventSpool
from windows.arrays import NEVER
from windows.events import Details, Events
from windows.intake import Labels, RawEvents, check, hash_ids, with_refusals

_REFERABLE = "Patient", "Encounter", *DEFINITIONS
_MARKS = [f'"{word}"'.encode() for word in (*_REFERABLE, "DELETE")]
_ROWS_AT_ONCE = 10_000


class _Row(NamedTuple):
    where: str
    stay_id: str
    reading: Reading
    details: Details | None = None


def _raw_events(rows: Sequence[_Row]) -> RawEvents:
    readings = [row.reading for row in rows]
    return RawEvents(
        stay=Labels.of([row.stay_id for row in rows]),
        time=np.array([one.time for one in readings], np.int64),
        code=Labels.of([one.code for one in readings]),
        number=np.array([None if isinstance(one.value, str) else one.value for one in readings], float),
        text=Labels.of([one.value if isinstance(one.value, str) else "" for one in readings]),
        unit=Labels.of([one.unit for one in readings]),
        until=np.array([NEVER if one.until is None else one.until for one in readings], np.int64),
        # Equal volumes from two drains are two readings; of all else, a repeat changes nothing.
        id=hash_ids(one.order + one.item if one.code == "urine" else "" for one in readings),
        details={at: row.details for at, row in enumerate(rows) if row.details},
    )


class _ExportPatients:
    """An export's patients. The gateway's index tells them apart, but they keep their own identifiers."""

    def __init__(self, store: GatewayState) -> None:
        self._index = PatientIndex(store)
        self.by_pseudonym: dict[str, PatientRecord] = {}
        self.find = cache(self._find)  # for use once all have been entered

    def enter(self, *subjects: Subject) -> PatientRecord:
        """Record these subjects as one patient. The patient's id is the first identifier seen."""
        index, known = self._index, self.by_pseudonym
        found = [name for one in subjects for name in sorted(index.find(one), key=lambda at: known[at].id)]
        survivor, *others = dict.fromkeys(found or [index.record(subjects[0], None, 0)])
        patient = known.setdefault(survivor, PatientRecord(""))
        for name in others:
            patient.inherit(known.pop(name))
            index.remove(name, survivor)
        for subject in subjects:
            index.record(subject, survivor, 0)
            patient.id = patient.id or next((one.value for one in subject.patient), "")
        return patient

    def _find(self, subject: Subject) -> PatientRecord | None:
        found = self._index.find(subject)
        if len(found) > 1:
            raise Ambiguous
        return self.by_pseudonym[found[0]] if found else None


class _Export:
    def __init__(self, files: Sequence[Path], options: ReadOptions, store: GatewayState) -> None:
        self._files, self._options, self._patients = files, options, _ExportPatients(store)
        self._known: dict[str, Any] = {}
        self._context = FhirContext(code_map_for(options), Clock(time_zone(options.timezone)), self._known)
        self._has_encounters = False
        self.wards: Counter[str] = Counter()
        self._encounter_of_stay: dict[str, str] = {}
        self._names_by_encounter: dict[str, list[str]] = {}
        self.rejects: list[SourceReject] = []
        self.unknowns = UnknownList(store)
        self._skipped: Counter[str] = Counter()
        self._left_out: Counter[str] = Counter()
        self.charted = ChartedReadings()

    def _entries(self, of_results: bool) -> Iterator[tuple[str, resources.BundleEntry, Any]]:
        """Results refer to the rest, so the files are read twice. The first time, results are not parsed."""
        for where, text in (one for path in self._files for one in texts_in(path, self._options)):
            if not (of_results or any(mark in text for mark in _MARKS)):
                continue
            try:
                entries = [one for one in entries_in(text) if (type_in(one) in _REFERABLE) != of_results]
            except Unreadable as problem:
                if of_results:  # both passes meet this line; report it once
                    self.rejects.append(SourceReject(where, "malformed", str(problem)))
                continue
            for entry in entries:
                try:
                    resource = resource_of(entry)
                except Unreadable as problem:
                    self.rejects.append(SourceReject(where, "malformed", str(problem)))
                else:
                    yield where, entry, resource

    def _messages(self, where: str, entry: resources.BundleEntry, resource: Any) -> list[Message]:
        try:
            findings = read_entry(self._context, entry, resource)
        except Unreadable as problem:
            self.rejects.append(SourceReject(where, "malformed", str(problem)))
            return []
        self.unknowns.add(findings.unmapped)
        if self._options.origins and resource:
            note_origins(self.charted, where, resource, findings, self._context)
        note_skipped(findings.skipped, where, self.rejects, self._skipped)
        return findings.messages

    def read_stays(self) -> list[_Row]:
        entries, rows = list(self._entries(of_results=False)), []
        for _, entry, resource in entries:
            self._known |= referable(entry, resource)
        messages = [(one[0], message) for one in entries for message in self._messages(*one)]
        for where, message in sorted(messages, key=lambda one: isinstance(one[1], EncounterState)):
            try:
                self._note(message)
            except Ambiguous:
                self.rejects.append(SourceReject(where, "malformed", "two patients have its identifier"))
        for patient in self._patients.by_pseudonym.values():
            for stay_id, events in patient.update_stays(self._new_stay_id, self._options.return_ms):
                for _, time, code, _, fields in events:
                    ward, bed, number = map(fields.get, ("ward", "bed", "patient_id"))
                    details = Details(ward, bed, number, fields.get("test", False))
                    reading = Reading(code, time, fields.get("value"))
                    rows.append(_Row(self._encounter_of_stay[stay_id], stay_id, reading, details))
        return rows

    def notes(self) -> list[str]:
        del self._skipped["message_type"]  # an export has many types that no score needs
        notes = [f"left out {count:,} readings {why}" for why, count in self._left_out.items() if count]
        notes += left_out_notes(self._skipped) + other_ward_notes(self._patients.by_pseudonym.values())
        return notes + unknown_notes(self.unknowns)

    def check_locations(self, name: str) -> None:
        codes = self._context.codes
        if not self._encounter_of_stay and (self._has_encounters or not codes.names_icus):
            raise no_icu_stay(name, codes, self.wards)

    def _note(self, message: Message) -> None:
        if isinstance(message, Merge):
            self._patients.enter(message.subject, message.prior)
        elif isinstance(message, Demographics) and message.subject.patient:
            self._patients.enter(message.subject).note(message)
        elif isinstance(message, Death) and message.subject.patient:
            self._patients.enter(message.subject).note_death(message)
        elif isinstance(message, EncounterState):
            self._has_encounters = True
            patient, numbers = self._patients.enter(message.subject), message.subject.visit
            if not (visit := patient.visit_numbered(set(numbers))):
                patient.visits.append(visit := Visit(sorted(set(numbers))))
            self.wards.update({move.place.ward or move.place.bed for move in message.moves} - {""})
            visit.restate(message, 0)

    def _new_stay_id(self, episode: IcuEpisode, _: list[IcuStay]) -> str:
        """The Encounter's first identifier, else its id."""
        source = episode.moves[0].source
        numbers = (one.get("value") for one in self._known.get(source, {}).get("identifier", ()))
        name = stay_name(next(filter(None, numbers), source.partition("/")[2]), self._encounter_of_stay)
        self._encounter_of_stay[name] = source
        self._names_by_encounter.setdefault(source, []).append(name)
        return name

    def _stays(self, left_out: Counter[str], subject: Subject, reading: Reading) -> list[str]:
        # With no encounters, a stay is all that refers to the same one, or to one patient.
        if not self._has_encounters:
            names = [number.rpartition("/")[2] for number in subject.visit]
            names += [one.value for one in subject.patient]
            left_out["that name no patient"] += not names
            return names[:1]
        number = subject.visit[0] if subject.visit else ""
        if is_bedside(reading.code) and len(own := self._names_by_encounter.get(number, [])) == 1:
            return own  # charting often begins before the admission is entered, or ends after the discharge
        try:
            patient = self._patients.find(subject)
            stays = stays_for(patient.visits, reading, number, Place()) if patient else []
        except Ambiguous:
            stays = None
        if not stays:
            why = "that two stays could claim" if stays is None else "that lie outside every ICU stay"
            left_out[why] += 1
        return [stay.id for stay in stays or ()]

    def versions(self) -> Iterator[Version]:
        for where, entry, resource in self._entries(of_results=True):
            yield from (
                (where, one) for one in self._messages(where, entry, resource) if isinstance(one, Results)
            )
        self.charted.assign(partial(self._stays, Counter()), self._options)

    def read_results(self) -> Iterator[_Row]:
        settings: defaultdict[tuple[str, str], list[Reading]] = defaultdict(list)
        for where, subject, reading in standing_readings(self.versions()):
            for stay in self._stays(self._left_out, subject, reading):
                if reading.code in SETTINGS:
                    settings[stay, reading.code].append(reading)
                else:
                    yield _Row(where, stay, reading)
        for (stay, _), series in settings.items():
            yield from (_Row(f"stay {stay}", stay, one) for one in merge_infusions(series))

    def checked(self, rows: Sequence[_Row]) -> Events:
        def charted(position: int) -> ReadingOrigin:
            where, stay_id, reading, _ = rows[position]
            return self.charted.origin(stay_id, reading.code, reading.time or 0, reading.value, where)

        raw, options = _raw_events(rows), self._options
        checked = with_refusals(raw, check(raw))
        self.rejects += (
            SourceReject(rows[one.position].where, one.reason, one.detail) for one in checked.rejects
        )
        return (
            self.charted.origins.trace(checked, charted, options.charted_stays)
            if options.origins
            else checked.events
        )

    def encounter_ids(self) -> dict[str, str]:
        sources = self._encounter_of_stay.items()
        return {stay: source.partition("/")[2] for stay, source in sources if source.startswith("Encounter/")}


def survey_export(files: Sequence[Path], options: ReadOptions) -> tuple[list[dict[str, Any]], Counter[str]]:
    with scratch_state() as store:
        export = _Export(files, options, store)
        export.read_stays()
        deque(export.versions(), 0)
        return export.unknowns.entries(), export.wards


def read_export(name: str, files: Sequence[Path], options: ReadOptions) -> Source:
    with scratch_state() as store:
        export, spool = _Export(files, options, store), EventSpool()
        rows = chain(export.read_stays(), export.read_results())
        export.check_locations(name)
        while batch := list(islice(rows, _ROWS_AT_ONCE)):
            spool.add(export.checked(batch))
        notes = export.notes()
    if not (spool.stay_ids or notes):
        notes.append(f"the resourceTypes that give events are Encounter, {', '.join(RESULTS)}")
    own_ids = {"encounter_id": ids} if (ids := export.encounter_ids()) else {}
    return Source(name, spool, export.rejects, notes, own_ids, export.charted.origins)
