"""Orders and their observations (OBR, OBX, SPM): labs, charting, monitors, ventilators and cultures."""

from collections import Counter
from dataclasses import dataclass, field

from scorer.interop.hl7.message import ABSENT, Hl7Reader, PatientGroup, Segment
from scorer.interop.hl7.pumps import PUMP_ITEMS, read_pumps
from scorer.interop.messages import SETTINGS, Reading, Results, Status, Subject, Value
from scorer.interop.unknowns import Unknown
from scorer.interop.values import (
    charted_setting,
    fits_specimen,
    note_unmapped,
    number_in,
    split_readings,
    unit_of,
    value_in,
)
from scorer.vocabulary.codes import IGNORE, Meaning
from windows.catalogue import CATALOGUE

# HL7 table 0085.
_STATUSES = {
    **dict.fromkeys(("P", "R", "S", ""), Status.PRELIMINARY),
    **dict.fromkeys("FUV", Status.FINAL),
    **dict.fromkeys("CAB", Status.CORRECTED),
    **dict.fromkeys("DWX", Status.WITHDRAWN),
}
_NO_RESULT = ("I", "N", "O")
_NOT_OF_THE_PATIENT = {"INV", "NAV", "TEST", "DEMO", "CAL"}  # a device's flags in OBX-8
_ALARM, _STANDBY = "196616", "202836"  # MDC_EVT_ALARM, MDC_EVT_STAT_STANDBY


@dataclass
class Order:
    request: Segment = field(default_factory=lambda: ABSENT)
    control: Segment = field(default_factory=lambda: ABSENT)
    specimen: Segment = field(default_factory=lambda: ABSENT)
    observations: list[Segment] = field(default_factory=list)

    @property
    def number(self) -> str:
        """The order number and the test's code. A lab may give one number to all tests of a specimen."""
        number = self.request.get(3) or self.control.get(3) or self.request.get(2) or self.control.get(2)
        return number and f"{number} {self.request.get(4)}"


def _orders(group: PatientGroup, specimen_first: bool) -> list[Order]:
    orders, control, specimen = [Order()], ABSENT, ABSENT
    for segment in group.segments:
        if segment.name == "OBX":
            orders[-1].observations.append(segment)
        elif segment.name == "OBR":
            orders.append(Order(segment, control, specimen))
            control = ABSENT
        elif segment.name == "ORC" and not specimen_first:
            control = segment
        elif segment.name == "SPM" and specimen_first:
            specimen = segment
        elif segment.name == "SPM":
            orders[-1].specimen = segment
    return [order for order in orders if order.observations or order.request.fields]


def _value(reader: Hl7Reader, code: str, observation: Segment) -> Value:
    raw, separators = observation.raw(5), observation.separators
    if code != "ventilation" and (number := number_in(raw)) is not None:
        return number
    if separators.repetition in raw:
        return None
    parts = observation.components(5)
    if observation.get(2) == "NM" and len(parts) > 1 and number_in(parts[1]) is not None:
        return None
    if observation.get(2) == "SN":  # a comparator and a number; a range or a ratio has more
        return number_in("".join(parts[:2])) if not any(parts[2:]) else None
    return value_in(reader.codes, code, observation.words(5))


class _OrderReader:
    def __init__(self, reader: Hl7Reader, order: Order) -> None:
        self.reader, self.order, self.number = reader, order, order.number
        self.times = order.request.get(7), order.specimen.get(17)
        specimen = order.request.raw(15), order.specimen.raw(4), order.request.get(4, 2)
        self.specimen = " ".join(specimen)[:500]
        self.culture = reader.codes.culture(order.request.codings(4))
        self.repeats: Counter[tuple[str, int | None]] = Counter()

    def observation(self, segment: Segment) -> Reading | None:
        codes, findings = self.reader.codes, self.reader.findings
        letter = segment.get(11).upper()
        status = _STATUSES.get(letter)
        codings = segment.codings(3)
        meaning = codes.meaning(codings)
        if meaning is None:
            if segment.raw(5) and letter != "X" and not self.culture:
                note_unmapped(codes, codings, findings, unit=segment.get(6, 2) or segment.get(6))
            return None
        if meaning.code.endswith("culture"):
            self.culture = self.culture or meaning
            self.times = self.times[0] or self.times[1] or segment.get(14), self.times[1]
            return None
        if meaning.code == IGNORE or letter in _NO_RESULT:
            return None
        if status is None:
            findings.skipped.append("bad_status")
            return None
        mdc, sub_id = codes.system(codings[0]) == "mdc", segment.get(4)
        if mdc and (letter == "X" or sub_id.count(".") > 3):  # a lead is off, or this is a limit or a facet
            return None
        if segment.raw(8) and any(flag.get(1) in _NOT_OF_THE_PATIENT for flag in segment.repetitions(8)):
            findings.skipped.append("flagged_invalid")
            return None
        if not fits_specimen(meaning, self.specimen):
            findings.skipped.append("not_arterial")
            return None
        time = self.reader.clock.first(segment.get(14), *self.times)
        item = f"{codings[0].code} {sub_id}"
        self.repeats[item, time] += 1  # two drains' urine may differ in nothing else
        item = f"{item} {self.repeats[item, time]}"
        reading = Reading(meaning.code, time, None, "", status, self.number, item)
        if status is Status.WITHDRAWN:
            return reading
        if time is None:
            findings.skipped.append("no_time")
            return None
        frequent = mdc or CATALOGUE[meaning.code].monitor
        device = letter in ("R", "") and frequent and meaning.code != "urine"
        return self._with_value(reading, meaning, segment, device)

    def _with_value(
        self, reading: Reading, meaning: Meaning, segment: Segment, device: bool
    ) -> Reading | None:
        code, findings = meaning.code, self.reader.findings
        value: Value = None
        if CATALOGUE[code].kind != "marker":
            value = meaning.value or _value(self.reader, code, segment)
            if value is None:
                if said := segment.get(5, 2) or segment.get(5):
                    findings.skipped.append("bad_value")
                    findings.unmapped.append(Unknown.of_answer(code, said))
                if reading.status is Status.CORRECTED:  # a correction to "haemolysed" withdraws the number
                    return reading._replace(status=Status.WITHDRAWN)
                return reading if said and reading.is_void else None
        unit = unit_of(self.reader.codes, code, segment.units(6), findings)
        reading = reading._replace(value=value, unit=unit, device=device)
        return charted_setting(reading, meaning, None) if code in SETTINGS else reading

    def culture_taken(self) -> Reading | None:
        time = self.reader.clock.first(*self.times) if self.culture else None
        if self.culture is None or time is None:  # as in an order for a specimen that is yet to be taken
            return None
        # A deleted organism leaves the specimen taken; results that were all another patient's do not.
        wrong = {segment.get(11).upper() for segment in self.order.observations} == {"W"}
        status = Status.WITHDRAWN if wrong else Status.FINAL
        return Reading(self.culture.code, time, status=status, order=self.number, item="culture")


def _in_standby(readings: list[Reading], order: Order) -> list[Reading]:
    """A ventilator in standby goes on reporting its mode and its oxygen."""
    standby = any(segment.raw(5).startswith(_STANDBY) for segment in order.observations)
    modes = [reading for reading in readings if reading.code == "ventilation"]
    if not any(standby or (mode.device and mode.value == "none") for mode in modes):
        return readings
    return [
        reading._replace(value="none", until=None, lapses=False) if reading.code == "ventilation" else reading
        for reading in readings
        if reading.code not in ("fio2", "peep", "plateau_pressure")
    ]


def read_results(reader: Hl7Reader, kind: str, subject: Subject, group: PatientGroup) -> None:
    for order in _orders(group, specimen_first=kind == "OUL"):
        request, messages = order.request, reader.findings.messages
        if _ALARM in (request.get(4), *(segment.get(3) for segment in order.observations[:1])):
            reader.findings.skipped.append("alarm")
            continue
        if request.get(25) == "X" or order.control.get(1) in ("CA", "OC", "CR"):
            if order.number:
                messages.append(Results(subject, [], _issued(reader, order), restates=order.number))
            continue
        of_order = _OrderReader(reader, order)
        readings, pumps = read_pumps(reader, request, order.observations, of_order.times)
        if kind in ("ORU", "OUL"):  # an order's OBX segments are background, and may be old
            rest = [one for one in order.observations if not pumps or one.get(3) not in PUMP_ITEMS]
            readings += filter(None, map(of_order.observation, rest))
        if culture := of_order.culture_taken():
            readings.append(culture)
        if any(reading.code in SETTINGS for reading in readings):
            readings = _in_standby(readings, order)
        if readings or pumps:
            messages.append(
                Results(subject, split_readings(readings), _issued(reader, order), pumps=tuple(pumps))
            )


def read_facts(reader: Hl7Reader, subject: Subject, event: Segment, group: PatientGroup) -> None:
    """The weight and height that an ADT message may carry, which it seldom dates."""
    of_order = _OrderReader(reader, Order())
    of_order.times = event.get(6), event.get(2) or reader.header.get(7)
    facts = [
        segment
        for segment in group.segments
        if segment.name == "OBX" and (meaning := reader.codes.meaning(segment.codings(3)))
        if meaning.code != IGNORE and CATALOGUE[meaning.code].kind == "fact"
    ]
    if readings := list(filter(None, map(of_order.observation, facts))):
        reader.findings.messages.append(Results(subject, readings, _issued(reader, Order())))


def _issued(reader: Hl7Reader, order: Order) -> int:
    return reader.clock.if_clear(order.request.get(22), reader.header.get(7)) or 0
