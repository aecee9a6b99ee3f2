"""Passes a file's messages through the gateway's router, and keeps the events that stand at the end."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from scorer.events.messages import decode
from scorer.interop.hl7.mapping import read_message, resend_content
from scorer.interop.hl7.message import read_segments
from scorer.interop.messages import Definition, Findings, Movement, Reading, Status, Subject, Unreadable
from scorer.interop.patient_index import TEST, Ambiguous
from scorer.interop.publication import message_of
from scorer.interop.resends import Sending
from scorer.interop.router import Router
from scorer.interop.store import GatewayState, scratch_state
from scorer.interop.unknowns import unknown_notes
from scorer.interop.visits import stays_for
from scorer.io.json import dump_each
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
from scorer.sources.hl7.files import Sent, messages_in
from scorer.sources.hl7.origins import note_origins
from scorer.sources.hl7.standing import Standing, StandingEvents
from scorer.sources.origins import ReadingOrigin
from scorer.sources.source import Source, SourceReject
from scorer.sources.spool import EventSpool
from windows.events import Events


class _Feed:
    def __init__(self, store: GatewayState, options: ReadOptions) -> None:
        self._store, self.router = store, Router(store, options.return_ms)
        self.codes, self._zone = code_map_for(options), time_zone(options.timezone)
        self.standing = StandingEvents(store)
        self.charted, self._traces = ChartedReadings(), options.origins
        self.understood = False  # any message
        self.rejects: list[SourceReject] = []
        self.left_out: Counter[str] = Counter()
        self.wards: Counter[str] = Counter()
        self._numbers: dict[str, None] = {}  # of patients and visits, in the order of their first use

    def take(self, sent: Sent) -> None:
        try:
            segments = read_segments(sent.data)
            findings = read_message(segments, self.codes, self._zone, sent.time)
        except Unreadable as problem:
            self.rejects.append(SourceReject(sent.where, "malformed", str(problem)))
            return
        self.understood = True
        self._note(sent, findings)
        if self._traces:
            note_origins(self.charted, sent.where, segments, findings, self.codes, self._zone)
        sending = Sending.of(resend_content(sent.data, segments[0]), self.codes, findings)
        self.standing.take(sent, self.router.take(sending, findings.messages, sent.time))

    def _note(self, sent: Sent, findings: Findings) -> None:
        self.router.unknowns.add(findings.unmapped)
        note_skipped(findings.skipped, sent.where, self.rejects, self.left_out)
        for message in findings.messages:
            if not isinstance(message, Definition):
                subject = message.subject
                self._numbers.update(dict.fromkeys([*subject.visit, *(one.value for one in subject.patient)]))
                if isinstance(message, Movement) and subject.place.ward:
                    self.wards[subject.place.ward] += 1

    def notes(self) -> list[str]:
        left_out = self.left_out + self.router.counts
        query = "select count(*) from readings where stays = '' and status != ?"
        del left_out["held"], left_out["unknown_bed"]  # which a later admission may have mended
        notes = left_out_notes(left_out)
        if outside := self._store.one(query, Status.WITHDRAWN):
            notes.append(f"left out {outside:,} readings that lie outside every ICU stay")
        return notes + other_ward_notes(self.router.index.patients()) + unknown_notes(self.router.unknowns)

    def stays_of(
        self, ids: dict[str, tuple[str, str | None]], subject: Subject, reading: Reading
    ) -> list[str]:
        """The stays to which a reading belongs, now that all messages are read."""
        index, place = self.router.index, subject.place
        visit = self._store.digest(subject.visit[0]) if subject.visit else ""
        try:
            named = subject.patient or subject.visit
            found = (
                index.find(subject)
                if named
                else [index.occupant(place, reading.time or 0, subject.test) or ""]
            )
        except Ambiguous:
            return []
        return [
            ids[stay.id][0]
            for name in found
            for stay in stays_for(index.get(name).visits, reading, visit, place) or ()
        ]

    def own_ids(self) -> dict[str, tuple[str, str | None]]:
        """For each pseudonym of a stay: its visit's number, else its patient's; and the patient's number."""
        digest, numbers = self._store.digest, list(enumerate(self._numbers))
        known = {digest(*kind, number): (at, number) for at, number in numbers for kind in ((), (TEST,))}

        def first(digests: Sequence[str]) -> str | None:
            return min((known[one] for one in digests if one in known), default=(0, None))[1]

        stays = [
            (patient, visit, stay)
            for patient in self.router.index.patients()
            for visit in patient.visits
            for stay in visit.stays
        ]
        ids, taken = {}, set[str]()
        for patient, visit, stay in sorted(stays, key=lambda one: (one[1].is_test, one[2].start, one[2].id)):
            number = first(self.router.index.numbers_of(patient.id))
            name = stay_name(first(visit.numbers) or number or stay.id, taken)
            taken.add(name)
            ids[stay.id] = name, number
        return ids


@contextmanager
def _taken(name: str, files: Sequence[Path], options: ReadOptions) -> Iterator[_Feed]:
    with scratch_state() as store:
        feed = _Feed(store, options)
        for sent in messages_in(name, files, options):
            feed.take(sent)
        yield feed


def survey_feed(
    name: str, files: Sequence[Path], options: ReadOptions
) -> tuple[list[dict[str, Any]], Counter[str]]:
    with _taken(name, files, options) as feed:
        return feed.router.unknowns.entries(), feed.wards


def _checked(
    feed: _Feed, kept: list[Standing], ids: dict[str, tuple[str, str | None]], options: ReadOptions
) -> Events:
    """The events under their own ids. Their rejects go to the feed's."""
    objects = [message_of(one.event) | {"stay_id": ids[one.event.stay_id][0]} for one in kept]
    for fields, one in zip(objects, kept, strict=True):
        if "patient_id" in fields:
            fields["patient_id"] = ids[one.event.stay_id][1]

    def charted(position: int) -> ReadingOrigin:
        event, where, _ = kept[position]
        return feed.charted.origin(
            ids[event.stay_id][0], event.code, event.time, event.fields.get("value"), where
        )

    events, refused, positions = checked = decode(dump_each(objects), None, refusals=True)
    if options.origins:
        events = feed.charted.origins.trace(checked, charted, options.charted_stays)
    if options.entry_times:
        events = replace(events, entered=np.array([one.sent for one in kept], np.int64)[positions])
    feed.rejects += (
        SourceReject(kept[one.position].where, one.reason, one.detail, one.stay_id) for one in refused
    )
    return events


def read_feed(name: str, files: Sequence[Path], options: ReadOptions) -> Source:
    with _taken(name, files, options) as feed:
        ids, notes, spool = feed.own_ids(), feed.notes(), EventSpool()
        if feed.understood and not (ids and feed.codes.names_icus):
            raise no_icu_stay(name, feed.codes, feed.wards)
        feed.charted.assign(partial(feed.stays_of, ids), options)
        for batch in feed.standing.batches():
            spool.add(_checked(feed, [one for one in batch if one.event.stay_id in ids], ids, options))
    return Source(name, spool, feed.rejects, notes, origins=feed.charted.origins)
