"""Orders and their observations (OBR, OBX, SPM): labs, charting, monitors, ventilators and cultures."""

from functools import lru_cache
from typing import NamedTuple

from scorer.interop import observations as rules
from scorer.interop.hl7.message import Hl7Reader, PatientGroup, Segment, Separators
from scorer.interop.hl7.orders import Order, OrderSpecimen, orders_in
from scorer.interop.hl7.pumps import item_code, read_pumps
from scorer.interop.messages import SETTINGS, Reading, Results, Status, Subject, Value
from scorer.interop.unknowns import FREE_TEXT, Unknown
from scorer.interop.values import (
    charted_setting,
    is_stop,
    note_unmapped,
    number_in,
    split_readings,
    unit_of,
    value_in,
)
from scorer.vocabulary.codes import IGNORE, CodeMap, Coding, Meaning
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


def _value(reader: Hl7Reader, code: str, observation: Segment) -> Value:
    raw, separators = observation.raw(5), observation.separators
    if code != "ventilation" and (number := number_in(raw)) is not None:
        return number
    if separators.repetition in raw:
        return None
    parts = observation.components(5)
    if observation.get(2) in ("NM", "NA", "MA") and len(parts) > 1 and number_in(parts[1]) is not None:
        # An array is a systolic, a diastolic and perhaps a mean pressure, or else a curve.
        is_pressure = observation.get(2) == "NA" and code in rules.PRESSURES
        return value_in(reader.codes, code, ["/".join(filter(None, parts))]) if is_pressure else None
    if code in (*rules.PRESSURES, "gcs") and "/" in parts:
        return value_in(reader.codes, code, ["".join(parts)])
    if observation.get(2) == "SN":  # a comparator and a number; a range or a ratio has more
        if parts[2:3] != ["-"] or parts[0] or len(parts) != 4:
            return number_in("".join(parts[:2])) if not any(parts[2:]) else None
        low, high = number_in(parts[1]), number_in(parts[3])
        return None if low is None or high is None else rules.within_range(code, low, high)
    if observation.get(2) == "NR" and len(parts) == 2:
        return rules.within_range(code, *map(number_in, parts))
    return value_in(reader.codes, code, observation.words(5))


class _Test(NamedTuple):
    """What an OBX-3 or an OBR-4 says."""

    codings: list[Coding]
    meaning: Meaning | None
    is_mdc: bool
    qualifiers: set[str]
    culture: Meaning | None


@lru_cache(maxsize=4096)
def _test(codes: CodeMap, field: str, separators: str) -> _Test:
    """A feed repeats a few hundred codes, so each is looked up once."""
    segment = Segment("", [field], Separators(others=separators))
    codings, said = segment.codings(1), codes.words.qualifiers(*segment.words(1))
    systems = [codes.system(coding) for coding in codings]
    if "loinc" in systems:
        said.add("blood")  # a LOINC code names its specimen
    return _Test(codings, codes.meaning(codings), systems[:1] == ["mdc"], said, codes.culture(codings))


def _containers(order: Order) -> dict[str, Segment]:
    """A device's OBX-4 is a path: 1.2.3.4 is an item of channel 1.2.3.0, in module 1.2.0.0."""
    found = {}
    for one in order.observations:
        if not one.raw(5) and one.get(3, 3) == "MDC" and (path := one.get(4)[:40]):
            while path.endswith(".0"):
                path = path[:-2]
            found[path] = one
    return found


def _unknown_answer(code: str, observation: Segment) -> Unknown:
    kind, first, second = observation.get(2), observation.get(5), observation.get(5, 2)
    if kind in ("TX", "FT", "ED"):
        return Unknown.of_answer(code, FREE_TEXT)
    if first and kind in ("CE", "CWE", "CNE"):
        return Unknown.of_answer(code, first, second)
    return Unknown.of_answer(code, second or first)


class _OrderReader:
    def __init__(self, reader: Hl7Reader, order: Order) -> None:
        self.reader, self.order, self.number = reader, order, order.number
        self.times = order.request.get(7), order.collected(1)
        self.culture = self._test(order.request, 4).culture
        self.repeats: dict[tuple[str, int | None], int] = {}
        self.voids: list[Reading] = []
        self._containers = _containers(order)
        self._specimen: OrderSpecimen | None = None

    def _test(self, segment: Segment, field: int = 3) -> _Test:
        return _test(self.reader.codes, segment.raw(field)[:1000], segment.separators.others)

    def _specimen_fault(self, meaning: Meaning, segment: Segment, test: _Test) -> str | None:
        if self._specimen is None:
            order = self.order
            observations = order.of_specimen[:20] + order.observations
            sources = [one for one in observations if "names_specimen" in self._test(one).qualifiers]
            self._specimen = OrderSpecimen(self.reader.codes.words, order, sources)
        return rules.specimen_fault(
            meaning, test.qualifiers, self._specimen.of(segment), self._specimen.by_name
        )

    def _around(self, segment: Segment) -> list[Segment]:
        """The channel, module and device that an item is in, the nearest first."""
        path = segment.get(4).split(".", 4)
        above = (".".join(path[:depth]) for depth in range(len(path) - 1, 0, -1))
        return [self._containers[one] for one in above if one in self._containers]

    def time_of(self, segment: Segment) -> int | None:
        if self._containers:
            return self.reader.clock.first(
                *(one.get(14) for one in (segment, *self._around(segment))), *self.times
            )
        return self.reader.clock.first(segment.get(14), *self.times)

    def _urine_time(self, time: int | None) -> int | None:
        """Urine that was collected over the order's period is known at the period's end."""
        first = self.reader.clock.first
        end = first(self.order.request.get(8), self.order.collected(2))
        return end if end and (time is None or first(*self.times) == time < end) else time

    def _is_other_pressure(self, segment: Segment, test: _Test) -> bool:
        said = test.qualifiers
        if segment.raw(20):
            said = said | self.reader.codes.words.qualifiers(*segment.words(20))
        if self._containers and (around := self._around(segment)):
            said = said | self._test(around[0]).qualifiers
        return "other_pressure" in said

    def _fault(self, meaning: Meaning, segment: Segment, test: _Test) -> str | None:
        """Why a value is not of the blood or the vessel that its code is taken for."""
        if meaning.code in rules.OF_BLOOD:
            return self._specimen_fault(meaning, segment, test)
        is_other = meaning.code in rules.PRESSURES and self._is_other_pressure(segment, test)
        return "not_systemic" if is_other else None

    def _unmapped_input(self, segment: Segment, test: _Test, unit: str) -> list[Reading]:
        """A refusal, if the label of an unmapped code says that SOFA is missing this reading."""
        meaning = self.reader.codes.likely(test.codings, unit)
        if meaning is None or self._fault(meaning, segment, test) not in (None, "no_specimen"):
            return []
        item = f"{test.codings[0].code} {segment.get(4)} 1"
        device = segment.get(11).upper() in ("R", "") and CATALOGUE[meaning.code].monitor
        time = self.time_of(segment)
        return rules.refusal_of(Reading(meaning.code, time, order=self.number, item=item, device=device))

    def observation(self, segment: Segment) -> list[Reading]:
        codes, findings = self.reader.codes, self.reader.findings
        letter = segment.get(11).upper()
        codings, meaning, mdc, said, _ = test = self._test(segment)
        if meaning is None:
            is_document = segment.get(2) in ("ED", "RP")
            if (
                segment.raw(5)
                and letter != "X"
                and not (self.culture or is_document or "names_specimen" in said)
            ):
                unit = segment.get(6, 2) or segment.get(6)
                note_unmapped(codes, codings, findings, segment.part, unit=unit)
                if letter not in _NO_RESULT and _STATUSES.get(letter) is not Status.WITHDRAWN:
                    return self._unmapped_input(segment, test, unit)
            return []
        code = meaning.code
        if code.endswith("culture"):
            self.culture = self.culture or meaning
            self.times = self.times[0] or self.times[1] or segment.get(14), self.times[1]
            return []
        if code == IGNORE or letter in _NO_RESULT:
            return []
        sub_id = segment.get(4)
        if mdc and (letter == "X" or sub_id.count(".") > 3):  # a lead is off, or this is a limit or a facet
            return []
        if segment.raw(8) and any(flag.get(1) in _NOT_OF_THE_PATIENT for flag in segment.repetitions(8)):
            findings.leave_out(segment.part, "flagged_invalid")
            return []
        time = self._urine_time(self.time_of(segment)) if code == "urine" else self.time_of(segment)
        item = f"{codings[0].code} {sub_id}"
        # Two drains' urine may differ in nothing else.
        self.repeats[item, time] = count = self.repeats.get((item, time), 0) + 1
        item = f"{item} {count}"
        status = _STATUSES.get(letter, Status.FINAL)
        device = letter in ("R", "") and (mdc or CATALOGUE[code].monitor) and code != "urine"
        reading = Reading(code, time, None, "", status, self.number, item, device)
        if letter not in _STATUSES:
            findings.leave_out(segment.part, "bad_status")
            return rules.refusal_of(reading)
        if fault := self._fault(meaning, segment, test):
            findings.leave_out(segment.part, fault)
            if fault == "no_specimen" and status is not Status.WITHDRAWN:
                return rules.refusal_of(reading)
            self.voids += (
                [reading] if self.number and time else []
            )  # an earlier report may have said "arterial"
            return []
        if status is Status.WITHDRAWN:
            self.voids += rules.refusal_of(reading)
            return [reading]
        if time is None:
            findings.leave_out(segment.part, "no_time")
            return []
        return self._with_value(reading, meaning, segment)

    def _with_value(self, reading: Reading, meaning: Meaning, segment: Segment) -> list[Reading]:
        reader, code = self.reader, meaning.code
        value: Value = None
        units = segment.units(6)
        if CATALOGUE[code].kind != "marker":
            value = meaning.value or _value(reader, code, segment)
            if value is None and len(segment.components(5)) == len(segment.repetitions(5)) == 1:
                value, units = rules.written_result(code, segment.get(5), units)
            if value is None:
                return self._without_value(reading, segment)
        if code in SETTINGS and not is_stop(value) and rules.is_single_dose(code, reader.units(segment, 6)):
            reader.findings.leave_out(segment.part, "bolus")
            return []
        if not reading.device and self._corrects(reading):
            self.voids += rules.refusal_of(reading)
        if code == "gcs" and not (reading.device or isinstance(value, str)):  # it may have been 9T before
            self.voids.append(reading._replace(code="gcs_verbal"))
        unit = unit_of(reader.codes, code, units, reader.findings)
        reading = reading._replace(value=value, unit=unit)
        rules.name_if_rejected(reading, segment.part, reader.clock, reader.findings)
        return [charted_setting(reading, meaning, None) if code in SETTINGS else reading]

    def _corrects(self, reading: Reading) -> bool:
        """Some labs mark only the order as corrected, and leave its results final."""
        return reading.status is Status.CORRECTED or self.order.request.get(25) == "C"

    def _without_value(self, reading: Reading, segment: Segment) -> list[Reading]:
        findings, refusal = self.reader.findings, []
        if said := segment.get(5, 2) or segment.get(5):
            findings.leave_out(segment.part, "bad_value")
            findings.unmapped.append(_unknown_answer(reading.code, segment))
            if segment.get(11).upper() not in ("P", "S"):  # such as "pending"
                refusal = rules.refusal_of(reading)
        elif not segment.raw(11):  # without its status too, the segment was cut short
            findings.leave_out(segment.part, "bad_value")
        # A correction to "haemolysed" withdraws the number.
        if reading.status is Status.CORRECTED or (said and not reading.device and self._corrects(reading)):
            return [reading._replace(status=Status.WITHDRAWN), *refusal]
        return [reading, *refusal] if said and reading.is_void else refusal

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
    for order in orders_in(group, kind):
        request, messages = order.request, reader.findings.messages
        if _ALARM in (request.get(4), *(segment.get(3) for segment in order.observations[:1])):
            reader.findings.leave_out((request if request.fields else order.observations[0]).part, "alarm")
            continue
        if request.get(25) == "X" or order.control.get(1) in ("CA", "OC", "CR"):
            if order.number:
                messages.append(Results(subject, [], _issued(reader, order), restates=order.number))
            continue
        of_order = _OrderReader(reader, order)
        readings, pumps = read_pumps(reader, request, order.observations, of_order.time_of)
        parts = [(order.observations[0].part, reading) for reading in readings]
        if kind in ("ORU", "OUL"):  # an order's OBX segments are background, and may be old
            for one in order.observations:
                if not (pumps and item_code(one)):
                    for reading in of_order.observation(one):
                        readings.append(reading)
                        parts.append((one.part, reading))
        if culture := of_order.culture_taken():
            readings.append(culture)
        if any(reading.code in SETTINGS for reading in readings):
            readings = _in_standby(readings, order)
        if readings or pumps or of_order.voids:
            issued, voids = _issued(reader, order), tuple(of_order.voids)
            messages.append(
                Results(
                    subject, split_readings(readings), issued, pumps=tuple(pumps), voids=voids, parts=parts
                )
            )


def read_facts(reader: Hl7Reader, subject: Subject, event: Segment, group: PatientGroup) -> None:
    """The weight and height that an ADT or RAS message may carry, which it seldom dates."""
    of_order = _OrderReader(reader, Order())
    of_order.times = event.get(6), event.get(2) or reader.header.get(7)
    parts = []
    for segment in group.segments:
        meaning = reader.codes.meaning(segment.codings(3)) if segment.name == "OBX" else None
        if meaning is None or meaning.code == IGNORE:
            continue
        if CATALOGUE[meaning.code].kind == "fact":
            parts += [(segment.part, reading) for reading in of_order.observation(segment)]
        elif segment.raw(5):
            reader.findings.leave_out(segment.part, "message_type")
    if readings := [reading for _, reading in parts]:
        reader.findings.messages.append(Results(subject, readings, _issued(reader, Order()), parts=parts))


def _issued(reader: Hl7Reader, order: Order) -> int:
    return reader.clock.if_clear(order.request.get(22), reader.header.get(7)) or 0
