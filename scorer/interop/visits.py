"""A hospital visit and its ICU stays. Stays come from all moves, so their order of arrival is irrelevant."""

from dataclasses import dataclass, field
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

from scorer.interop.messages import (
    CENSUS,
    SETTINGS,
    Cancellation,
    EncounterState,
    Move,
    Movement,
    Place,
    Reading,
)
from scorer.interop.versions import is_outdated
from scorer.io.options import RETURN_HOURS
from windows.arrays import DAY, HOUR, NEVER
from windows.catalogue import CATALOGUE

LOOK_BACK_MS = 96 * HOUR  # results from this long before an admission belong to the stay
RETURN_MS = RETURN_HOURS * HOUR
YEAR = 365.2425 * DAY
_time = attrgetter("time")
_ENDS = ("leave", "discharge")


class Event(NamedTuple):
    stay_id: str
    time: int
    code: str
    id: str  # empty for one that will never be changed
    fields: dict[str, Any]

    @property
    def key(self) -> tuple[int, str, str]:
        return self.time, self.stay_id, self.code


@dataclass
class IcuEpisode:
    """A time in the ICU, which may be broken by short absences."""

    moves: list[Move]
    end: Move | None = None
    hospital_discharge: Move | None = None

    @property
    def span(self) -> tuple[int, int | None]:
        return self.moves[0].time, self.end.time if self.end else None

    def is_continued_by(self, later: "IcuEpisode", within_ms: int) -> bool:
        if self.end is None or any(
            one and one.outcome == "dead" and one.time <= later.span[0]
            for one in (self.end, self.hospital_discharge)
        ):
            return False
        return within_ms > 0 and 0 <= later.span[0] - self.end.time <= within_ms

    def take_in(self, later: "IcuEpisode") -> None:
        self.moves, self.end, self.hospital_discharge = (
            self.moves + later.moves,
            later.end,
            later.hospital_discharge,
        )


@dataclass
class IcuStay:
    id: str
    patient_id: str
    start: int
    end: int | None
    may_join: bool = False  # an earlier stay. The stays in a state file of 0.1.0 keep their own ids and hours

    def covers(self, time: int) -> bool:
        return self.start <= time and (self.end is None or time <= self.end)

    def overlaps(self, start: int, end: int | None) -> bool:
        begins_in_time = end is None or self.start < end
        return self.start == start or (begins_in_time and (self.end is None or start < self.end))


def _in_order(moves: list[Move], died: int | None) -> list[Move]:
    """The moves by time. If the ICU has encounters of its own, their times replace the hospital's."""
    if any(move.part and move.icu for move in moves):
        last = max(move.time for move in moves if move.part)
        moves = [
            move if move.part else move._replace(time=max(move.time, last))
            for move in moves
            if move.part or move.kind == "discharge"
        ]
    moves = sorted(moves, key=lambda one: (one.time, one.kind == "leave", bool(one.source and not one.part)))
    if died is not None and (
        before := [one for one in moves if (one.time, one.kind != "admit") < (died, True)]
    ):
        # A death after the visit is not its outcome. Only a hospital encounter shows the visit's end.
        kind, followed = before[-1].kind, any(not move.part for move in moves)
        if kind != "discharge" and (kind != "leave" or followed):
            moves.insert(len(before), Move("discharge", died, outcome="dead"))
    return moves


def icu_episodes(moves: list[Move], died: int | None) -> list[IcuEpisode]:
    found: list[IcuEpisode] = []
    followed = any(not move.part for move in moves)  # the hospital visit is known, so a death would be too
    dead = False
    for move in _in_order(moves, died):
        current = found[-1] if found and found[-1].end is None else None
        dead = dead and move.kind != "admit"
        if move.kind == "discharge":
            dead = dead or move.outcome == "dead"
            for episode in found:
                episode.end = episode.end or move
                episode.hospital_discharge = episode.hospital_discharge or move
        elif move.kind == "leave":
            if current and current.moves[-1].source == move.source:
                current.end = move._replace(outcome=move.outcome or ("alive" if followed else None))
        elif move.icu and current:
            current.moves.append(move)
        elif move.icu and not dead:
            found.append(IcuEpisode([move]))
        elif current and (not move.part or current.moves[-1].source == move.source):
            current.end = move._replace(outcome="alive")
    return found


def stay_events(stay: IcuStay, episode: IcuEpisode, born: int | None, sex: str | None) -> list[Event]:
    def event(time: int, code: str, **fields: Any) -> Event:
        return Event(stay.id, time, code, code, {name: value for name, value in fields.items() if value})

    places = {move.time: move.place for move in episode.moves}
    place = places[stay.start]
    admission = {"patient_id": stay.patient_id, "test": episode.moves[0].test}
    events = [event(stay.start, "admit", ward=place.ward, bed=place.bed, **admission)]
    for time, other in places.items():
        if (other.ward, other.bed) != (place.ward, place.bed):
            place = other
            events.append(event(time, "transfer", ward=place.ward, bed=place.bed))
    if born is not None and born <= stay.start + DAY:
        # Whole years, or an infant's months: more digits would give away the date of birth.
        years = max(0, stay.start - born + DAY / 2) / YEAR
        age = int(years) if years >= 2 else round(int(years * 12) / 12, 2)
        events.append(Event(stay.id, stay.start, "age", "age", {"value": age}))
    if sex:
        events.append(event(stay.start, "sex", value=sex))
    if episode.end:
        events.append(event(episode.end.time, "discharge", value=episode.end.outcome))
    if (discharge := episode.hospital_discharge) and discharge.outcome:
        events.append(event(discharge.time, "hospital_outcome", value=discharge.outcome))
    return events


@dataclass
class Visit:
    """One hospital visit. It is stored as JSON, so its field names are part of the state format."""

    numbers: list[str] = field(default_factory=list)  # as digests
    moves: list[Move] = field(default_factory=list)
    stays: list[IcuStay] = field(default_factory=list)
    issued: dict[str, int] = field(default_factory=dict)  # when each FHIR encounter was last updated
    accounts: list[str] = field(default_factory=list)  # as digests
    own_stays: list[str] = field(default_factory=list)  # the FHIR encounters that continue no earlier stay
    died: int | None = None  # the patient's time of death
    cancelled: bool = False  # so a later update that still shows the bed opens no stay

    @property
    def is_test(self) -> bool:
        return any(move.test for move in self.moves) and all(
            move.test for move in self.moves if any(move.place)
        )

    def bed_intervals(self) -> list[tuple[int, int, Place]]:
        """The start, end and place of each interval between two moves."""
        moves = _in_order(self.moves, self.died)
        ends = [move.time for move in moves[1:]] + [NEVER]
        return [(move.time, end, move.place) for move, end in zip(moves, ends, strict=False)]

    def place_at(self, time: int) -> Place:
        return next((place for start, end, place in self.bed_intervals() if start <= time < end), Place())

    @property
    def last(self) -> Move | None:
        return max(self.moves[::-1], key=_time, default=None)

    @property
    def is_open(self) -> bool:
        return self.last is not None and self.last.kind not in _ENDS

    def is_near(self, places: list[Place]) -> bool:
        """Whether a message that names these places can be about this visit."""
        wards = {place.ward.casefold() for place in places} - {""}
        return not wards or (self.last is not None and self.last.place.ward.casefold() in wards)

    def _latest(self, kind: str) -> Move | None:
        return max((move for move in self.moves[::-1] if move.kind == kind), key=_time, default=None)

    def add(self, movement: Movement, again: bool = False) -> None:
        """A message that is read `again` only renews its move, since that may have been cancelled."""
        move, discharge = movement.move, self._latest("discharge")
        # A readmission under the same visit number may repeat the first admission's time.
        if discharge and move.kind == "admit" and move.time <= discharge.time < (movement.announced or 0):
            move = move._replace(time=movement.announced or 0)
        key = move.kind, move.time
        twin = next((at for at, old in enumerate(self.moves) if (old.kind, old.time) == key), None)
        if twin is not None:
            self.moves[twin] = move._replace(outcome=move.outcome or self.moves[twin].outcome)
        elif not again:
            self.moves.append(move)

    def update(self, movement: Movement) -> None:
        """An A08 corrects a visit's times and disposition, and at some sites it reports a change of bed."""
        move, last = movement.move, self.last
        admissions = [old for old in self.moves if old.kind == "admit"]
        if len(admissions) == 1 and movement.admitted is not None:
            others = [old for old in self.moves if old is not admissions[0]]
            if admissions[0].source != CENSUS and all(movement.admitted < old.time for old in others):
                self.moves = [admissions[0]._replace(time=movement.admitted), *others]
        if last is None:  # the visit began with a registration, or before the feed did
            if movement.in_house and move.icu and not self.cancelled:
                self.moves.append(move)
        elif move.kind == last.kind == "discharge":
            self.moves[self.moves.index(last)] = move._replace(outcome=move.outcome or last.outcome)
        elif move.kind == "discharge":
            if move.outcome == "dead" and self.is_open and move.time > last.time:
                self.moves.append(move)
        elif self.is_open and move.place.ward:
            # A bed is often assigned within the minute of the admission.
            is_later = move.time > last.time or (move.time == last.time and move.icu and last.kind == "admit")
            if is_later and (
                move.place.ward != last.place.ward or move.place.bed not in ("", last.place.bed)
            ):
                self.moves.append(move)

    def cancel(self, cancellation: Cancellation) -> None:
        kind = cancellation.kind
        named = (move for move in self.moves if move.kind == kind and move.time == cancellation.time)
        cancelled = next(named, None) or self._latest(kind)
        if kind in ("admit", "visit"):  # and with it all that followed
            self.moves = [move for move in self.moves if cancelled and move.time < cancelled.time]
        elif cancelled:  # an A08 and an A02 may each have reported the one transfer
            runs = groupby(sorted(self.moves, key=_time), lambda move: (move.kind, move.place))
            same = next(run for run in (list(run) for _, run in runs) if cancelled in run)
            undone = same if kind == "transfer" else [cancelled]
            self.moves = [move for move in self.moves if move not in undone]
        self.cancelled = not self.moves

    def restate(self, state: EncounterState, now: int) -> None:
        if is_outdated(state.issued, self.issued.get(state.source, 0)):
            return
        self.issued[state.source] = max(state.issued, self.issued.get(state.source, 0))
        if state.own_stay and state.source not in self.own_stays:
            self.own_stays.append(state.source)
        known = [move for move in self.moves if move.source == state.source and move.kind not in _ENDS]
        moves = state.moves
        # Many senders list only where the patient is now. The way there must not be forgotten.
        if known and moves and state.undated:
            if moves[0].place != known[-1].place:
                ends = [move.time for move in moves if move.kind in _ENDS]
                since = max(known[-1].time + 1, min([state.issued or now, *ends]))
                moves = [*known, moves[0]._replace(kind="transfer", time=since), *moves[1:]]
            elif len(known) > 1:
                moves = [*known, *moves[1:]]
        elif known and moves and not any(moves[0].place) and any(move.place.ward for move in known):
            until = moves[1].time if len(moves) > 1 else None
            earlier = [move for move in known if until is None or move.time < until]
            moves = [*earlier, *moves[1:]] if earlier else moves
        self.moves = [move for move in self.moves if move.source != state.source] + moves


def is_bedside(code: str) -> bool:
    """Whether a code is a unit's own charting, and not a result that goes with the patient."""
    return code in SETTINGS or code in ("urine", "irrigation") or CATALOGUE[code].monitor


def _reaches(reading: Reading, time: int, stay: IcuStay, stays: list[IcuStay]) -> bool:
    """Whether a reading from before this stay belongs to it. An earlier stay's charting does not."""
    if not stay.start - LOOK_BACK_MS <= time < stay.start:
        return False
    runs_on = reading.until is not None and not reading.lapses and reading.until > stay.start
    if runs_on or not is_bedside(reading.code):
        return True
    return not any(other.end is not None and time <= other.end <= stay.start for other in stays)


def stays_for(visits: list[Visit], reading: Reading, number: str, place: Place) -> list[IcuStay] | None:
    """The stay that contains a reading and the stays that begin soon after it. None if two contain it."""
    time = reading.time
    assert time is not None
    stays = [stay for visit in visits for stay in visit.stays]
    if len(stays) == 1 and stays[0].covers(time):
        return stays
    covering = [stay for stay in stays if stay.covers(time)]
    if not covering:  # a stay's last window runs on to the whole hour
        hour = (time - 1) // HOUR * HOUR
        covering = [stay for stay in stays if stay.end is not None and hour < stay.end < time]
    if len(covering) > 1:
        pairs = [(visit, stay) for visit in visits for stay in visit.stays if stay in covering]
        by_number = [stay for visit, stay in pairs if number in visit.numbers]
        by_bed = [stay for visit, stay in pairs if visit.place_at(time).is_bed(place)]
        covering = by_number or by_bed or covering
        covering = [stay for stay in covering if stay.end != time] or covering[:1]
        if len(covering) > 1:
            return None
    return covering + [stay for stay in stays if _reaches(reading, time, stay, stays)]
