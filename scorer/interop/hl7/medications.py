"""Administrations from the medication record (RXA), and the ends of their orders (ORC)."""

import re
from dataclasses import dataclass, field, replace

from scorer.interop import values
from scorer.interop.hl7.message import ABSENT, Hl7Reader, PatientGroup, Segment
from scorer.interop.messages import (
    ORDER_END,
    SETTINGS,
    Findings,
    Omission,
    Part,
    Reading,
    Results,
    Status,
    Subject,
)
from scorer.interop.observations import refusal_of
from scorer.vocabulary.codes import IGNORE, Meaning
from scorer.vocabulary.words import UNKNOWN_INFUSION
from windows.arrays import DAY, HOUR, MINUTE, SECOND

_PER_TIME = re.compile(r"([SMHD])([1-9][0-9]{0,3})")  # RXA-12: H1 is "per hour"
_DURATIONS = {"S": SECOND, "M": MINUTE, "H": HOUR, "D": DAY}
# An order is discontinued, cancelled or held: HL7 tables 0119 (ORC-1) and 0038 (ORC-5).
_ENDING_CONTROLS = ("DC", "DR", "OD", "CA", "CR", "OC", "HD", "HR", "OH")
_COMPLETIONS = ("CP", "PA", "RE", "NA", "COMPLETE", "COMPLETED")  # RXA-20: HL7 table 0322, and CP in full
_ENDED_STATUSES = ("DC", "CA", "HD")


@dataclass
class _DrugOrder:
    """An ORC and the segments up to the next."""

    control: Segment
    segments: list[Segment] = field(default_factory=list)

    def named(self, name: str) -> list[Segment]:
        return [segment for segment in self.segments if segment.name == name]

    @property
    def numbers(self) -> list[str]:
        """The placer's number comes first, as the system that ends an order may not know the filler's."""
        return list(dict.fromkeys(filter(None, (self.control.get(2), self.control.get(3)))))

    def ordered_drug(self, reader: Hl7Reader) -> Meaning | None:
        """The drug of a mixture's components, else of the order."""
        for name, number in (("RXC", 2), ("RXE", 2), ("RXO", 1)):
            codings = [coding for one in self.named(name)[:20] for coding in one.codings(number)]
            if codings and (meaning := reader.codes.drug(codings)):
                return meaning
        return None

    def end(self, reader: Hl7Reader) -> int | None:
        """When the order's infusion was stopped, if this ORC says that it was."""
        control = self.control
        completed = (control.get(1), control.get(5)) == ("SC", "CM") and not self.named("RXA")
        if not (control.get(1) in _ENDING_CONTROLS or control.get(5) in _ENDED_STATUSES or completed):
            return None
        # ORC-15 is when the change takes effect, but some senders repeat the order's start there.
        starts = control.get(7, 4), *(timing.get(7) for timing in self.named("TQ1"))
        effective = "" if control.get(15) in starts else control.get(15)
        return reader.clock.first(effective, control.get(9), reader.header.get(7))


def _line(meaning: Meaning) -> str:
    return meaning.name if meaning.code == "sedation" else ""


def _strength(given: Segment) -> tuple[float, str] | None:
    """From RXA-13 and RXA-14, with their volume in RXA-23 and RXA-24, and from the product's name."""
    volume = f"/{given.get(23)} {given.get(24)}" if given.get(23) else ""
    return values.strength_in([f"{given.get(13)} {given.get(14)}{volume}", *given.words(5)])


def _infusion(reader: Hl7Reader, given: Segment, reading: Reading, time: int) -> Reading | None:
    amount, units = values.number_in(given.get(6)), reader.units(given, 7)
    if amount != 0 and (written := values.written_quantity(reading.code, (given.get(6), given.get(12)))):
        amount, units = written
    end = reader.clock.first(given.get(4))
    until = end if end is not None and end > time else None
    if amount == 0:
        return reading._replace(value=values.stopped(reading.code))
    if not values.is_rate(units):
        if per := _PER_TIME.fullmatch(given.get(12).upper()):
            duration = _DURATIONS[per[1]] * int(per[2])
        elif until is not None and until - time >= values.SHORTEST_INFUSION_MS:
            duration = until - time
        else:
            reason = "bad_value" if amount is None else "bolus" if units else "missing_unit"
            reader.findings.leave_out(given.part, reason)
            return None if reason == "bolus" else next(iter(refusal_of(reading)), None)
        amount, units = (None, []) if amount is None else values.mean_rate(amount, units, duration)
    if amount is None:
        if given.get(6):
            reader.findings.omissions.append(Omission(given.part, "bad_value", "the dose counts as unknown"))
        return reading._replace(value=values.running(reading.code), until=until)
    amount, units = values.dose_of_flow(reading.code, amount, units, _strength(given)) or (amount, units)
    unit = values.unit_of(reader.codes, reading.code, units, reader.findings)
    return reading._replace(value=amount, unit=unit, until=until)


def _administration(
    reader: Hl7Reader, meaning: Meaning, order: str, given: Segment, route: Segment
) -> Reading | None:
    words = reader.codes.words
    if words.route(*route.words(1)) == "local":
        reader.findings.leave_out(given.part, "not_systemic")
        return None
    code, time = meaning.code, reader.clock.first(given.get(3))
    status = Status.CORRECTED if given.get(21) == "U" else Status.FINAL
    item = f"{meaning.name} {given.get(1)} {given.get(2)}"
    reading = Reading(code, time, status=status, order=order, item=item, line=_line(meaning))
    if given.get(21) == "D":
        return reading._replace(status=Status.WITHDRAWN)
    if time is None:
        reader.findings.leave_out(given.part, "no_time")
        return None
    not_given = given.get(20) in ("RE", "NA")
    nothing = reading._replace(status=Status.WITHDRAWN) if status is Status.CORRECTED else None
    if code not in SETTINGS:
        return nothing if not_given else reading if code == "antibiotic" else None
    # The nurse's action has no field of its own, so it comes as a note, a reason, a status or a dose.
    notes = [word for note in given.repetitions(9)[:20] for word in note.words(1)]
    notes += [
        *given.words(18),
        given.get(6),
        *(() if given.get(20).upper() in _COMPLETIONS else given.words(20)),
    ]
    amount, actions = values.number_in(given.get(6)), set(map(words.action, notes))
    ways = {words.route(*one.words(at)) for one, at in ((route, 1), (route, 4), (given, 8))}
    is_stopped = "stopped" in actions or (not amount and any(map(words.is_stop, notes)))
    if "local" in ways or ("push" in actions | ways and not is_stopped):
        reader.findings.leave_out(given.part, "not_systemic" if "local" in ways else "bolus")
        return nothing
    stop = reading._replace(value=values.stopped(code))
    if amount == 0 and values.is_rate(reader.units(given, 7)):
        return stop
    if not_given:  # a single dose that is held says nothing of another order's infusion
        return stop._replace(item=ORDER_END) if is_stopped else nothing
    if not is_stopped:
        return _infusion(reader, given, reading, time)
    end = reader.clock.first(given.get(4))
    return _infusion(reader, given, reading, time) if end and end > time and given.get(7) else stop


def _unknown_infusion(reader: Hl7Reader, order: _DrugOrder, given: Segment, route: Segment) -> Reading | None:
    """The refusal for an unknown drug that runs at a rate."""
    units, codings = reader.units(given, 7), given.codings(5)
    if not (
        values.is_rate([*units, given.get(6), given.get(12)]) or _PER_TIME.fullmatch(given.get(12).upper())
    ):
        return None
    codings += [coding for one in order.named("RXC")[:20] for coding in one.codings(2)]
    if not reader.codes.may_be_vasoactive(codings, " ".join(units)):
        return None
    quiet, number = replace(reader, findings=Findings()), "".join(order.numbers[:1])
    reading = _administration(quiet, Meaning(UNKNOWN_INFUSION, name=given.get(5)), number, given, route)
    if reading is None or values.is_stop(reading.value):
        return None
    if reading.status is Status.WITHDRAWN:
        return next((one._replace(status=reading.status) for one in refusal_of(reading)), None)
    return next(iter(refusal_of(reading)), reading)


def _administrations(reader: Hl7Reader, order: _DrugOrder) -> list[tuple[Part, Reading]]:
    readings, waiting, ordered_route = [], list[Segment](), ABSENT
    number, ordered = "".join(order.numbers[:1]), order.ordered_drug(reader)
    for segment in [*order.segments, ABSENT]:
        if segment.name == "RXA":
            waiting.append(segment)
        elif segment.name == "RXR" and not waiting:
            ordered_route = segment
        elif segment.name in ("RXR", ""):  # one route follows any number of administrations
            route = segment if segment.fields else ordered_route
            for given in waiting:
                codings = given.codings(5)  # of a mixture, this may be only the diluent or a local number
                is_known = not ordered or reader.codes.drug(codings)
                meaning = reader.drug(codings, given.part, given.get(7)) if is_known else ordered
                if meaning and meaning.code != IGNORE:
                    readings.append((given.part, _administration(reader, meaning, number, given, route)))
                elif not meaning:
                    readings.append((given.part, _unknown_infusion(reader, order, given, route)))
            waiting = []
    return [(part, reading) for part, reading in readings if reading]


def read_drug_orders(reader: Hl7Reader, subject: Subject, group: PatientGroup) -> None:
    orders = [_DrugOrder(ABSENT)]
    for segment in group.segments:
        if segment.name == "ORC":
            orders.append(_DrugOrder(segment))
        else:
            orders[-1].segments.append(segment)
    for order in orders:
        given, ended = _administrations(reader, order), []
        readings = [reading for _, reading in given]
        if not order.named("OBR") and (end := order.end(reader)) is not None:
            ended = [(number, end) for number in order.numbers]
            meaning = order.ordered_drug(reader)
            if meaning and meaning.code in SETTINGS:  # for administrations that name no order
                code, number = meaning.code, "".join(order.numbers[:1])
                stop = Reading(code, end, values.stopped(code), order=number, item=ORDER_END)
                readings.append(stop._replace(line=_line(meaning)))
        if readings or ended:
            issued = reader.clock.if_clear(reader.header.get(7)) or 0
            aliases = tuple(order.numbers[1:])  # its end may have only the filler's number
            reader.findings.messages.append(
                Results(subject, readings, issued, aliases=aliases, ended=tuple(ended), parts=given)
            )
