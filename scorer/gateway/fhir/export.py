"""A whole export as events. With all of it at hand, stays are worked out once, and never retracted."""

from codecs import BOM_UTF8
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from scorer.gateway.clock import Clock
from scorer.gateway.codes import CodeMap
from scorer.gateway.fhir import shapes
from scorer.gateway.fhir.mapping import CARE, read_resource
from scorer.gateway.fhir.references import Context, name_of
from scorer.gateway.lines import joined
from scorer.gateway.notices import (
    SETTINGS,
    Demographics,
    EncounterState,
    Findings,
    Identifier,
    Place,
    Reading,
    Results,
    Status,
    Subject,
    Unreadable,
)
from scorer.gateway.registry import Patient
from scorer.gateway.visits import Stay, Visit, is_bedside, spells, stay_events, stays_for
from scorer.sources.source import ReadOptions, Source, SourceReject
from scorer.tables.opening import json_records, opened
from scorer.zones import time_zone
from windows.arrays import NEVER
from windows.events import Details
from windows.intake import Labels, RawEvents, check, hash_ids

_REJECTED = {
    "no_time": ("bad_time", "the resource has no time of day"),
    "bad_value": ("bad_value", "the value is neither a number nor a known answer"),
}


def _texts(path: Path, options: ReadOptions) -> Iterator[tuple[str, bytes]]:
    with opened(path) as (content, _):
        # One resource, laid out over many lines.
        if content.readline(8).removeprefix(BOM_UTF8).strip() == b"{":
            yield path.name, b"{" + content.read()
            return
    for place, numbers, texts in json_records(path, options):
        for number, text in zip(numbers, texts, strict=True):
            yield f"{path.name} {place} {number}", text


class _Export:
    def __init__(self, files: Sequence[Path], options: ReadOptions) -> None:
        self._files, self._options = files, options
        self._known: dict[str, Any] = {}
        self._context = Context(CodeMap(options.items), Clock(time_zone(options.timezone)), self._known)
        self._patients: dict[Identifier | str, Patient] = {}  # by identifier, and by visit number
        self._names: set[str] = set()
        self._names_by_encounter: dict[str, list[str]] = {}
        self.rejects: list[SourceReject] = []
        self.unmapped: Counter[tuple[str, str]] = Counter()
        self.left_out: Counter[str] = Counter()
        self.rows: list[tuple[str, str, Reading]] = []  # where, stay, and what
        self.details: dict[int, Details] = {}

    def _resources(self, of_care: bool) -> Iterator[tuple[str, Any]]:
        """Results refer to the rest, so the files are read twice. The first time, results are not parsed."""
        marks = [
            f'"{kind}"'.encode() for kind in ("Patient", "Encounter", "Location", "Medication", "Specimen")
        ]
        for path in self._files:
            for where, text in _texts(path, self._options):
                if of_care or any(mark in text for mark in marks):
                    yield from self._parsed(where, text, of_care)

    def _parsed(self, where: str, text: bytes, of_care: bool) -> Iterator[tuple[str, Any]]:
        try:
            resource = orjson.loads(text)
            inside = (
                shapes.checked(resource).get("entry", ()) if shapes.type_of(resource) == "Bundle" else None
            )
        except (Unreadable, orjson.JSONDecodeError) as problem:
            self.rejects += [SourceReject(where, "malformed", str(problem))] * of_care
            return
        for entry in [{"resource": resource}] if inside is None else inside:
            one = entry.get("resource", {"resourceType": ""})
            try:
                if (str(one.get("resourceType")) in CARE) == of_care and (checked := shapes.checked(one)):
                    if not of_care and "fullUrl" in entry:
                        self._known[entry["fullUrl"]] = checked
                    yield where, checked
            except Unreadable as problem:
                self.rejects.append(SourceReject(where, "malformed", str(problem)))

    def _findings(self, where: str, resource: Any) -> Findings:
        try:
            findings = read_resource(self._context, resource, update=True)
        except Unreadable as problem:
            self.rejects.append(SourceReject(where, "malformed", str(problem)))
            return Findings()
        self.unmapped.update(findings.unmapped)
        self.rejects += [SourceReject(where, *_REJECTED[why]) for why in findings.skipped if why in _REJECTED]
        return findings

    def _patient(self, subject: Subject) -> Patient | None:
        keys = subject.patient or subject.visit
        return next((self._patients[key] for key in keys if key in self._patients), None)

    def read_stays(self) -> None:
        resources = list(self._resources(of_care=False))
        self._known.update((name_of(resource), resource) for _, resource in resources)
        for notice in (notice for one in resources for notice in self._findings(*one).notices):
            if not isinstance(notice, Demographics | EncounterState) or not any(notice.subject[:2]):
                continue
            subject = notice.subject
            patient = self._patient(subject) or Patient(subject.patient[0].value if subject.patient else "")
            self._patients.update(dict.fromkeys((*subject.patient, *subject.visit), patient))
            if isinstance(notice, Demographics):
                patient.born, patient.sex = notice.born, notice.sex
                continue
            visit = next((one for one in patient.visits if set(one.numbers) & set(subject.visit)), None)
            if visit is None:
                patient.visits.append(visit := Visit())
            visit.numbers += subject.visit
            visit.restate(notice, 0)
        for patient in {id(one): one for one in self._patients.values()}.values():
            for visit in patient.visits:
                self._open_stays(patient, visit)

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
        if not self._names:
            names = [
                *(number.rpartition("/")[2] for number in subject.visit),
                *(one.value for one in subject.patient),
            ]
            self.left_out["that name no patient"] += not names
            return names[:1]
        patient = self._patient(subject)
        number = subject.visit[0] if subject.visit else ""
        if is_bedside(reading.code) and len(own := self._names_by_encounter.get(number, [])) == 1:
            return own  # charting often begins before the admission is entered, or ends after the discharge
        stays = stays_for(patient.visits, reading, number, Place()) if patient else []
        if not stays:
            self.left_out[
                "that two stays could claim" if stays is None else "that lie outside every ICU stay"
            ] += 1
        return [stay.id for stay in stays or ()]

    def read_results(self) -> None:
        latest: dict[object, tuple[str, Results]] = {}
        for where, resource in self._resources(of_care=True):
            for results in self._findings(where, resource).notices:
                assert isinstance(results, Results)
                key = results.restates or results.readings[0].order or len(latest)
                if key not in latest or results.issued >= latest[key][1].issued:
                    latest[key] = where, results
        settings: defaultdict[tuple[str, str], list[Reading]] = defaultdict(list)
        for where, results in latest.values():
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
    export = _Export(files, options)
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
