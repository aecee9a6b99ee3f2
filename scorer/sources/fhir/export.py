"""A whole export as events. With all of it at hand, stays are worked out once, and never retracted."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import reduce
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from scorer.interop.clock import Clock
from scorer.interop.fhir import resources as shapes
from scorer.interop.fhir.mapping import CARE, read_entry, referable, resource_of, type_in
from scorer.interop.fhir.references import Context
from scorer.interop.infusions import joined
from scorer.interop.messages import (
    SETTINGS,
    Demographics,
    EncounterState,
    Merge,
    Notice,
    Place,
    Reading,
    Results,
    Status,
    Subject,
    Unreadable,
)
from scorer.interop.patient_index import Ambiguous, Patient
from scorer.interop.store import Store
from scorer.interop.visits import Stay, Visit, is_bedside, spells, stay_events, stays_for
from scorer.io.options import ReadOptions, time_zone
from scorer.sources.fhir.files import entries_in, texts_in
from scorer.sources.fhir.patients import Patients
from scorer.sources.source import Source, SourceReject
from scorer.vocabulary.codes import CodeMap
from windows.arrays import NEVER
from windows.events import Details
from windows.intake import Labels, RawEvents, check, hash_ids

_REJECTED = {
    "no_time": ("bad_time", "the resource has no time of day"),
    "bad_value": ("bad_value", "the value is neither a number nor a known answer"),
}
_REFERABLE = [f'"{kind}"'.encode() for kind in ("Patient", "Encounter", "Location", "Medication", "Specimen")]

_Version = tuple[str, Results]  # where it stands, and what it says


def _standing(versions: list[_Version]) -> list[_Version]:
    """Of the resources with one name: the newest that replaces the rest, else the last word on each time."""
    if restating := [one for one in versions if one[1].restates]:
        return [reduce(lambda old, new: old if 0 < new[1].issued < old[1].issued else new, restating)]
    status = max(results.readings[0].status for _, results in versions)
    return list(
        {one[1].readings[0].time: one for one in versions if one[1].readings[0].status == status}.values()
    )


class _Export:
    def __init__(self, files: Sequence[Path], options: ReadOptions, patients: Patients) -> None:
        self._files, self._options, self._patients = files, options, patients
        self._known: dict[str, Any] = {}
        self._context = Context(CodeMap(options.items), Clock(time_zone(options.timezone)), self._known)
        self._has_encounters = False
        self._names: set[str] = set()
        self._names_by_encounter: dict[str, list[str]] = {}
        self.rejects: list[SourceReject] = []
        self.unmapped: Counter[tuple[str, str]] = Counter()
        self.left_out: Counter[str] = Counter()
        self.rows: list[tuple[str, str, Reading]] = []  # where, stay, and what
        self.details: dict[int, Details] = {}

    def _entries(self, of_results: bool) -> Iterator[tuple[str, shapes.Entry, Any]]:
        """Results refer to the rest, so the files are read twice. The first time, results are not parsed."""
        for where, text in (one for path in self._files for one in texts_in(path, self._options)):
            if not (of_results or b'"DELETE"' in text or any(mark in text for mark in _REFERABLE)):
                continue
            try:
                entries = [one for one in entries_in(text) if (type_in(one) in CARE) == of_results]
            except Unreadable as problem:
                self.rejects += [SourceReject(where, "malformed", str(problem))] * of_results
                continue
            for entry in entries:
                try:
                    resource = resource_of(entry)
                except Unreadable as problem:
                    self.rejects.append(SourceReject(where, "malformed", str(problem)))
                else:
                    yield where, entry, resource

    def _notices(self, where: str, entry: shapes.Entry, resource: Any) -> list[Notice]:
        try:
            findings = read_entry(self._context, entry, resource)
        except Unreadable as problem:
            self.rejects.append(SourceReject(where, "malformed", str(problem)))
            return []
        self.unmapped.update(findings.unmapped)
        self.rejects += [SourceReject(where, *_REJECTED[why]) for why in findings.skipped if why in _REJECTED]
        return findings.notices

    def read_stays(self) -> None:
        entries = list(self._entries(of_results=False))
        for _, entry, resource in entries:
            self._known |= referable(entry, resource)
        notices = [(one[0], notice) for one in entries for notice in self._notices(*one)]
        for where, notice in sorted(notices, key=lambda one: isinstance(one[1], EncounterState)):
            try:
                self._note(notice)
            except Ambiguous:
                self.rejects.append(SourceReject(where, "malformed", "two patients have its identifier"))
        for patient in self._patients.by_pseudonym.values():
            for visit in patient.visits:
                self._open_stays(patient, visit)

    def _note(self, notice: Notice) -> None:
        if isinstance(notice, Merge):
            self._patients.enter(notice.subject, notice.prior)
        elif isinstance(notice, Demographics) and notice.subject.patient:
            self._patients.enter(notice.subject).note(notice)
        elif isinstance(notice, EncounterState):
            self._has_encounters = True
            visits, numbers = self._patients.enter(notice.subject).visits, notice.subject.visit
            visit = next((one for one in visits if set(one.numbers) & set(numbers)), None)
            if visit is None:
                visits.append(visit := Visit())
            visit.numbers += numbers
            visit.restate(notice, 0)

    def _open_stays(self, patient: Patient, visit: Visit) -> None:
        for spell in spells(visit.moves):
            source = spell.moves[0].source
            numbers = (one.get("value") for one in self._known.get(source, {}).get("identifier", ()))
            name = first = next(filter(None, numbers), source.partition("/")[2])
            entries = 1
            while name in self._names:
                name = f"{first}-{(entries := entries + 1)}"
            self._names.add(name)
            self._names_by_encounter.setdefault(source, []).append(name)
            visit.stays.append(
                stay := Stay(name, patient.id, spell.moves[0].time, spell.end and spell.end.time)
            )
            for _, time, code, _, said in stay_events(stay, spell, patient.born, patient.sex):
                if code in ("admit", "transfer"):
                    self.details[len(self.rows)] = Details(
                        said.get("ward"), said.get("bed"), said.get("patient_id")
                    )
                self.rows.append((source, name, Reading(code, time, said.get("value"))))

    def _stays(self, subject: Subject, reading: Reading) -> list[str]:
        # With no encounters, a stay is all that refers to the same one, or to one patient.
        if not self._has_encounters:
            names = [
                *(number.rpartition("/")[2] for number in subject.visit),
                *(one.value for one in subject.patient),
            ]
            self.left_out["that name no patient"] += not names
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
            self.left_out[
                "that two stays could claim" if stays is None else "that lie outside every ICU stay"
            ] += 1
        return [stay.id for stay in stays or ()]

    def read_results(self) -> None:
        by_name: defaultdict[str | int, list[_Version]] = defaultdict(list)
        for where, entry, resource in self._entries(of_results=True):
            for results in self._notices(where, entry, resource):
                assert isinstance(results, Results)
                by_name[results.restates or results.readings[0].order or len(by_name)].append(
                    (where, results)
                )
        settings: defaultdict[tuple[str, str], list[Reading]] = defaultdict(list)
        for where, results in chain.from_iterable(map(_standing, by_name.values())):
            for reading in results.readings:
                if reading.status is Status.WITHDRAWN or reading.is_void:
                    continue
                for stay in self._stays(results.subject, reading):
                    if reading.code in SETTINGS:
                        settings[stay, reading.code].append(reading)
                    else:
                        self.rows.append((where, stay, reading))
        self.rows += [
            (f"stay {stay}", stay, one) for (stay, _), series in settings.items() for one in joined(series)
        ]

    def raw_events(self) -> RawEvents:
        readings = [reading for _, _, reading in self.rows]
        return RawEvents(
            stay=Labels.of([stay for _, stay, _ in self.rows]),
            time=np.array([one.time for one in readings], np.int64),
            code=Labels.of([one.code for one in readings]),
            number=np.array([None if isinstance(one.value, str) else one.value for one in readings], float),
            text=Labels.of([one.value if isinstance(one.value, str) else "" for one in readings]),
            unit=Labels.of([one.unit for one in readings]),
            until=np.array([NEVER if one.until is None else one.until for one in readings], np.int64),
            # Equal volumes from two drains are two readings; of all else, a repeat changes nothing.
            id=hash_ids(one.order + one.item if one.code == "urine" else "" for one in readings),
            details=self.details,
        )


def read_export(name: str, files: Sequence[Path], options: ReadOptions) -> Source:
    with closing(Store(None)) as store:
        export = _Export(files, options, Patients(store))
        export.read_stays()
        export.read_results()
    events, refused, _ = check(export.raw_events())
    rejects = [SourceReject(export.rows[one.position][0], *one[1:]) for one in refused]
    notes = [f"left out {count:,} readings {why}" for why, count in export.left_out.items() if count]
    if unmapped := export.unmapped:
        commonest = ", ".join(
            f"{system} {code} ({count:,})" for (system, code), count in unmapped.most_common(5)
        )
        notes.append(f"{len(unmapped):,} codes are not in the code map (see --items), most often {commonest}")
    return Source(name, events, export.rejects + rejects, notes)
