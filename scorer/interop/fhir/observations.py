"""An Observation and its components as readings."""

from scorer.interop import observations as rules
from scorer.interop import values
from scorer.interop.fhir import resources
from scorer.interop.fhir.care import WHOLE, number_of, status_of, units_of
from scorer.interop.fhir.references import FhirContext, codings_of, words_of
from scorer.interop.messages import SETTINGS, Findings, Part, Reading, Status, Value
from scorer.interop.unknowns import Unknown
from scorer.vocabulary.codes import IGNORE, Meaning
from windows.catalogue import CATALOGUE


def _meaning(
    context: FhirContext, observation: resources.Observation, part: resources.Component
) -> Meaning | None:
    codings = codings_of(part["code"])
    meaning = context.codes.meaning(codings)
    if meaning and meaning.code == "sao2":  # the vital signs profile gives pulse oximetry this code too
        categories = [word for category in observation.get("category", ()) for word in words_of(category)]
        others = [context.codes.meaning([coding]) for coding in codings]
        if "vital-signs" in categories or any(other and other.code == "spo2" for other in others):
            return Meaning("spo2")
    return meaning or context.codes.culture(codings)


def _value(context: FhirContext, code: str, part: resources.Component) -> Value:
    if "value" in (quantity := part.get("valueQuantity", {})):
        return number_of(quantity)
    if "valueInteger" in part:
        return values.usable(part["valueInteger"])
    if code in rules.PRESSURES and (ratio := part.get("valueRatio")):
        sides = ratio.get("numerator", {}), ratio.get("denominator", {})
        return values.value_in(context.codes, code, ["/".join(f"{one.get('value', -1):g}" for one in sides)])
    if ends := part.get("valueRange"):
        low, high = ends.get("low", {}), ends.get("high", {})
        return values.usable(rules.within_range(code, low.get("value"), high.get("value")))
    if "valueBoolean" in part and "on" in CATALOGUE[code].words:
        return "on" if part["valueBoolean"] else "off"
    return values.value_in(context.codes, code, _words(part))


def _value_units(part: resources.Component) -> list[str]:
    if quantity := part.get("valueQuantity"):
        return units_of(quantity)
    ends = part.get("valueRange", {})
    return units_of(ends.get("low") or ends.get("high") or part.get("valueRatio", {}).get("numerator", {}))


def _has_value(part: resources.Component) -> bool:
    return any(name.startswith("value") for name in part)


def _words(part: resources.Component) -> list[str]:
    words = words_of(part.get("valueCodeableConcept") or part.get("dataAbsentReason"))
    return words or [part.get("valueString", "").strip()]


def _unknown_answers(code: str, part: resources.Component) -> list[Unknown]:
    for coding in part.get("valueCodeableConcept", {}).get("coding", ()):
        if "code" in coding and "display" in coding:
            return [Unknown.of_answer(code, coding["code"], coding["display"])]
    return [Unknown.of_answer(code, said) for said in _words(part)[-1:] if said]


def _specimen_qualifiers(context: FhirContext, specimen: resources.Specimen) -> set[str]:
    qualifiers, site = context.codes.words.qualifiers, specimen.get("collection", {}).get("bodySite")
    return qualifiers(*words_of(specimen.get("type"))) | qualifiers(*words_of(site)) & rules.VESSELS


def codes_unfit_from(context: FhirContext, specimen: resources.Specimen) -> frozenset[str]:
    """The results that do not count if they are from this specimen, whatever else is said of them."""
    said = _specimen_qualifiers(context, specimen)
    return frozenset(
        code for code in rules.OF_BLOOD if rules.specimen_fault(Meaning(code), set(), said, set())
    )


def _fault(
    context: FhirContext, observation: resources.Observation, part: resources.Component, meaning: Meaning
) -> str | None:
    """Why a value is not of the blood or the vessel that its code is taken for."""
    site, qualifiers = words_of(observation.get("bodySite")), context.codes.words.qualifiers
    if meaning.code in rules.PRESSURES:
        panel = () if part is observation else words_of(observation["code"])
        said = qualifiers(*words_of(part["code"]), *panel, *site)
        return "not_systemic" if "other_pressure" in said else None
    if meaning.code not in rules.OF_BLOOD:
        return None
    codings, reference = codings_of(part["code"]), observation.get("specimen", {})
    label = qualifiers(part["code"].get("text", ""), *(coding.text for coding in codings))
    if any(context.codes.system(coding) == "loinc" for coding in codings):
        label.add("blood")  # a LOINC code names its specimen
    if part is observation and not (reference or site or "component" in observation):
        return rules.specimen_fault(meaning, label, set(), set())
    specimen = context.resolve(reference, observation, "Specimen")
    said = qualifiers(reference.get("display", "")) | _specimen_qualifiers(context, specimen)
    said |= qualifiers(*site) & rules.VESSELS
    for sibling in observation.get("component", ())[:100]:
        if _names_specimen(context, sibling):
            said |= qualifiers(*_words(sibling))
    of_panel = set() if part is observation else qualifiers(*words_of(observation["code"]))
    return rules.specimen_fault(meaning, label, said, of_panel)


def _names_specimen(context: FhirContext, part: resources.Component) -> bool:
    return "names_specimen" in context.codes.words.qualifiers(*words_of(part["code"]))


def _time(context: FhirContext, observation: resources.Observation, code: str) -> int | None:
    instant = observation.get("effectiveDateTime") or observation.get("effectiveInstant", "")
    period = observation.get("effectivePeriod", {})
    if instant and not period:
        return context.clock.first(instant)
    if not (instant or period):
        collection = context.resolve(observation.get("specimen"), observation, "Specimen").get(
            "collection", {}
        )
        instant, period = collection.get("collectedDateTime", ""), collection.get("collectedPeriod", {})
    bounds = [period.get("start", ""), period.get("end", "")]
    # What is measured over a period, such as urine, is known at its end.
    return context.clock.first(instant, *(bounds[::-1] if CATALOGUE[code].kind == "measurement" else bounds))


def _read_part(
    context: FhirContext,
    observation: resources.Observation,
    part: resources.Component,
    meaning: Meaning,
    where: Part,
    findings: Findings,
) -> list[Reading]:
    code, status, time = meaning.code, status_of(observation), _time(context, observation, meaning.code)
    reading = Reading(code, time, status=status, item=meaning.name)
    if fault := _fault(context, observation, part, meaning):
        findings.leave_out(where, fault)
        return rules.refusal_of(reading) if fault == "no_specimen" and status is not Status.WITHDRAWN else []
    if status is Status.WITHDRAWN:
        return [reading]
    if time is None:
        findings.leave_out(where, "no_time")
        return []
    if CATALOGUE[code].kind == "marker":
        return [reading]
    value, units = meaning.value or _value(context, code, part), _value_units(part)
    if value is None and "valueString" in part:
        value, units = rules.written_result(code, part["valueString"], units)
    if value is None:
        void = [reading] if reading.is_void else []
        if not _has_value(part):
            return void
        findings.leave_out(where, "bad_value")
        findings.unmapped += _unknown_answers(code, part)
        return void + (rules.refusal_of(reading) if status is not Status.PRELIMINARY else [])
    if code in SETTINGS and not values.is_stop(value) and rules.is_single_dose(code, units):
        findings.leave_out(where, "bolus")
        return []
    device = status is Status.PRELIMINARY and "device" in observation and CATALOGUE[code].monitor
    unit = values.unit_of(context.codes, code, units, findings)
    reading = Reading(code, time, value, unit, status, item=meaning.name, device=device)
    rules.name_if_rejected(reading, where, context.clock, findings)
    if code in SETTINGS:
        end = context.clock.first(observation.get("effectivePeriod", {}).get("end", ""))
        reading = values.charted_setting(reading, meaning, end if end and end > time else None)
    return [reading]


def _unmapped_input(
    context: FhirContext, observation: resources.Observation, part: resources.Component, unit: str
) -> list[Reading]:
    """A refusal, if the label of an unmapped code says that SOFA is missing this reading."""
    meaning = context.codes.likely(codings_of(part["code"]), unit)
    if meaning is None or status_of(observation) is Status.WITHDRAWN:
        return []
    if _fault(context, observation, part, meaning) not in (None, "no_specimen"):
        return []
    return rules.refusal_of(
        Reading(meaning.code, _time(context, observation, meaning.code), item=meaning.code)
    )


def read_observation(
    context: FhirContext, observation: resources.Observation, findings: Findings
) -> list[Reading]:
    readings = []
    for at, part in enumerate((observation, *observation.get("component", ())), -1):
        if at < 0 and "component" in observation and not _has_value(part):
            continue  # a panel, whose components hold its values
        meaning, where = _meaning(context, observation, part), WHOLE if at < 0 else ("component", at)
        if meaning is None and _has_value(part) and not _names_specimen(context, part):
            unit = next(filter(None, _value_units(part)), "")
            values.note_unmapped(context.codes, codings_of(part["code"]), findings, where, unit=unit)
            readings += _unmapped_input(context, observation, part, unit)
        if meaning and meaning.code != IGNORE:
            readings += _read_part(context, observation, part, meaning, where, findings)
    return readings
