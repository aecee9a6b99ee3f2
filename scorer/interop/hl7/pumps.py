"""Infusion pumps' own reports (IHE PCD-01 and PCD-10), where a drug, its rate and its state are separate."""

from collections.abc import Callable
from dataclasses import replace

from scorer.interop.hl7.message import ABSENT, Hl7Reader, Segment
from scorer.interop.messages import SETTINGS, Findings, PumpReport, Reading, Status, Value
from scorer.interop.observations import refusal_of
from scorer.interop.values import dose_of_flow, is_stop, number_in, running, stopped, unit_of
from scorer.vocabulary.codes import Coding
from scorer.vocabulary.words import UNKNOWN_INFUSION
from windows.arrays import DAY
from windows.catalogue import INFUSIONS

DRUG_NAME, DOSE_RATE, CONCENTRATION = "184514", "157924", "157760"
FLOW, CURRENT_FLOW = "157784", "158014"
STATUSES = DELIVERY_STATUS, INFUSING_STATUS, PUMP_STATUS = "158005", "184519", "184508"
ACTIVE_SOURCES = "MDC_DEV_PUMP_ACTIVE_SOURCES"
# A term that had no number when the pump was built is sent as 0, with its name.
_ITEMS = {
    **{code: code for code in (DRUG_NAME, DOSE_RATE, CONCENTRATION, FLOW, CURRENT_FLOW, *STATUSES)},
    "MDC_FLOW_FLUID_PUMP_CURRENT": CURRENT_FLOW,
    "MDC_DEV_PUMP_CURRENT_DELIVERY_STATUS": DELIVERY_STATUS,
    ACTIVE_SOURCES: ACTIVE_SOURCES,
}

REPORT_HOLDS_MS = DAY  # a pump that is unplugged reports no stop, but no syringe or bag hangs longer
_BOLUS_SOURCES = ("clinician", "loading", "pca", "bolus")
_RESULT_STATUSES = {"C": Status.CORRECTED, "D": Status.WITHDRAWN, "W": Status.WITHDRAWN}
_MAX_ITEMS = 500


def item_code(observation: Segment) -> str | None:
    """Which of a pump's items this is, if any."""
    if "_PUMP_" in (field := observation.raw(3)) and (named := _ITEMS.get(observation.get(3, 2))):
        return named
    return _ITEMS.get(field.partition(observation.separators.component)[0].strip())


def _path(segment: Segment) -> list[str]:
    """OBX-4 names the device, its module, the channel and the item."""
    return segment.get(4).split(".")[:3]


class _Channel:
    """One drug's source, with what its module reports for all of its sources."""

    def __init__(self, name: Segment, items: dict[str, list[Segment]], alone: bool) -> None:
        self._path, self._items, self._alone = _path(name), items, alone

    def _closeness(self, item: Segment) -> int:
        path = _path(item)
        return sum(path[:depth] == self._path[:depth] for depth in range(1, len(self._path) + 1))

    def item(self, code: str) -> Segment:
        shared = code in (INFUSING_STATUS, PUMP_STATUS, CURRENT_FLOW, ACTIVE_SOURCES)
        found = [(self._closeness(item), item) for item in self._items.get(code, ())]
        if not found:
            return ABSENT
        depth, nearest = max(found, key=lambda pair: pair[0])
        near = depth >= min(len(self._path), 2 if shared else 3)
        return nearest if near or (self._alone and len(self._path) < 3) else ABSENT

    def says(self, *words: str) -> bool:
        return any(word in self.item(code).raw(5).lower() for code in STATUSES for word in words)

    @property
    def gives_bolus(self) -> bool:
        """During a bolus, the pump's flow and dose rate are those of the bolus."""
        source, state = self.item(ACTIVE_SOURCES).raw(5).lower(), self.item(INFUSING_STATUS).raw(5).lower()
        at_rest = "not-infusing" in state or number_in(self.item(CURRENT_FLOW).get(5)) == 0
        return self.says("bolus") or (any(word in source for word in _BOLUS_SOURCES) and not at_rest)


def _rate(reader: Hl7Reader, code: str, channel: _Channel) -> tuple[Value, str]:
    flow_item = channel.item(CURRENT_FLOW) if channel.item(CURRENT_FLOW).fields else channel.item(FLOW)
    flow = number_in(flow_item.get(5))
    states = {reader.codes.words.state(said) for status in STATUSES for said in channel.item(status).words(5)}
    if "stopped" in states or flow == 0:
        return stopped(code), ""
    dose_item, strength_item = channel.item(DOSE_RATE), channel.item(CONCENTRATION)
    dose, strength = number_in(dose_item.get(5)), number_in(strength_item.get(5))
    if dose is not None and not channel.says("kvo"):  # at "keep vein open" the programmed dose does not run
        return dose, unit_of(reader.codes, code, reader.units(dose_item, 6), reader.findings)
    mass, _, volume = "".join(reader.units(strength_item, 6)[:1]).partition("/")
    per_ml = (strength, mass) if strength and volume.lower() == "ml" else None
    if found := dose_of_flow(code, flow, reader.units(flow_item, 6), per_ml):
        return found[0], unit_of(reader.codes, code, found[1], reader.findings)
    return (running(code) if flow or "running" in states else None), ""


def _runs(reader: Hl7Reader, channel: _Channel) -> bool:
    """Whatever its drug. The units of an unknown drug are not worth listing."""
    value, _ = _rate(replace(reader, findings=Findings()), UNKNOWN_INFUSION, channel)
    return value is not None and not is_stop(value)


def read_pumps(
    reader: Hl7Reader, request: Segment, observations: list[Segment], time_of: Callable[[Segment], int | None]
) -> tuple[list[Reading], list[PumpReport]]:
    items = [one for one in observations if item_code(one)][:_MAX_ITEMS]
    if not items:
        return [], []
    time = time_of(next((item for item in items if item.get(14)), items[-1]))
    if time is None:
        reader.findings.leave_out(items[0].part, "no_time")
        return [], []
    by_code: dict[str, list[Segment]] = {}
    for item in items:
        by_code.setdefault(item_code(item) or "", []).append(item)
    serial = next(filter(None, (one.get(18) for one in observations)), "")
    names = by_code.get(DRUG_NAME, [])
    loaded: dict[str, list[str]] = {f"{serial} {'.'.join(_path(item)[:2])}": [] for item in items}
    readings = []
    for name in names or by_code.get(DOSE_RATE, items[::-1])[:1]:
        codings = [Coding("", "", " ".join(name.components(5)[:2]))] if names else request.codings(4)
        module, channel = f"{serial} {'.'.join(_path(name)[:2])}", _Channel(name, by_code, len(names) < 2)
        if (meaning := reader.drug(codings, name.part)) is None:
            unit = channel.item(DOSE_RATE).raw(6)
            if reader.codes.may_be_vasoactive(codings, unit) and _runs(reader, channel):
                readings += refusal_of(Reading(UNKNOWN_INFUSION, time, item=module, device=True))
            continue
        code = meaning.code
        loaded[module].append(code)
        letter = _Channel(name, by_code, True).item(DOSE_RATE).get(11)
        status = _RESULT_STATUSES.get(letter, Status.FINAL)
        if channel.says("transitioning"):  # between two rates, when a pump may report no flow
            continue
        if code in SETTINGS and channel.gives_bolus:
            reader.findings.leave_out(name.part, "bolus")
            continue
        value, unit = _rate(reader, code, channel)
        if value is None:
            reader.findings.leave_out(name.part, "bad_value")
            readings += refusal_of(Reading(code, time, item=module, device=True))
        elif code in SETTINGS:
            line = module if serial else meaning.name if code == "sedation" else ""
            reading = Reading(code, time, value, unit, status, item=f"{line} {name.get(4)}", line=line)
            reading = reading._replace(device=status is Status.FINAL)
            if not is_stop(value) and code not in INFUSIONS:  # rows name a rate that lapses by itself
                reading = reading._replace(until=time + REPORT_HOLDS_MS, lapses=True)
            readings.append(reading)
        elif code == "antibiotic" and not is_stop(value):
            readings.append(Reading(code, time, device=True))
    reports = [PumpReport(line if serial else "", time, tuple(codes)) for line, codes in loaded.items()]
    return readings, reports
