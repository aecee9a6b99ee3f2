"""Observations, administrations and procedures as readings."""

from scorer.interop import values
from scorer.interop.fhir import resources
from scorer.interop.fhir.references import FhirContext, codings_of, words_of
from scorer.interop.messages import SETTINGS, Findings, Reading, Status, Value
from scorer.interop.unknowns import Unknown
from scorer.vocabulary.codes import IGNORE, Meaning
from windows.catalogue import CATALOGUE

_STATUSES = {
    **dict.fromkeys(("registered", "preliminary", "preparation"), Status.PRELIMINARY),
    **dict.fromkeys(("amended", "corrected"), Status.CORRECTED),
    **dict.fromkeys(("cancelled", "entered-in-error", "not-done"), Status.WITHDRAWN),
}
_OVER = ("completed", "stopped", "on-hold")


def status_of(resource: resources.Care) -> Status:
    return _STATUSES.get(resource["status"], Status.FINAL)


def _units(quantity: resources.Quantity) -> list[str]:
    return [quantity.get("code", ""), quantity.get("unit", "")]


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
    number = part.get("valueQuantity", {}).get("value", part.get("valueInteger"))
    if number is not None:
        return values.usable(number)
    if "valueBoolean" in part and "on" in CATALOGUE[code].words:
        return "on" if part["valueBoolean"] else "off"
    return values.value_in(context.codes, code, _words(part))


def _has_value(part: resources.Component) -> bool:
    return any(name.startswith("value") for name in part)


def _words(part: resources.Component) -> list[str]:
    words = words_of(part.get("valueCodeableConcept") or part.get("dataAbsentReason"))
    return words or [part.get("valueString", "").strip()]


def read_observation(
    context: FhirContext, observation: resources.Observation, findings: Findings
) -> list[Reading]:
    period, status = observation.get("effectivePeriod", {}), status_of(observation)
    instant = observation.get("effectiveDateTime") or observation.get("effectiveInstant", "")
    readings = []
    for part in (observation, *observation.get("component", ())):
        meaning = _meaning(context, observation, part)
        if meaning is None and _has_value(part):
            unit = next(filter(None, _units(part.get("valueQuantity", {}))), "")
            values.note_unmapped(context.codes, codings_of(part["code"]), findings, unit=unit)
        if meaning is None or meaning.code == IGNORE:
            continue
        code = meaning.code
        # What is measured over a period, such as urine, is known at its end.
        ends_first = CATALOGUE[code].kind == "measurement"
        bounds = [period.get("start", ""), period.get("end", "")]
        time = context.clock.first(instant, *(bounds[::-1] if ends_first else bounds))
        reading = Reading(code, time, status=status, item=meaning.name)
        if status is Status.WITHDRAWN:
            readings.append(reading)
            continue
        specimen = observation.get("specimen", {})
        kind = words_of(context.resolve(specimen, observation, "Specimen").get("type")) if specimen else []
        value = None if CATALOGUE[code].kind == "marker" else meaning.value or _value(context, code, part)
        if time is None:
            findings.skipped.append("no_time")
        elif not values.fits_specimen(meaning, " ".join([specimen.get("display", ""), *kind])):
            findings.skipped.append("not_arterial")
        elif value is None and CATALOGUE[code].kind != "marker":
            if _has_value(part):
                findings.skipped.append("bad_value")
                findings.unmapped.append(Unknown.of_answer(code, _words(part)[-1]))
            if reading.is_void:
                readings.append(reading)
        else:
            unit = values.unit_of(context.codes, code, _units(part.get("valueQuantity", {})), findings)
            device = status is Status.PRELIMINARY and "device" in observation and CATALOGUE[code].monitor
            reading = reading._replace(value=value, unit=unit, device=device)
            if code in SETTINGS:
                end = context.clock.first(bounds[1])
                reading = values.charted_setting(reading, meaning, end if end and end > time else None)
            readings.append(reading)
    return readings


def _span(
    context: FhirContext, resource: resources.Care, instant: str, period: resources.Period
) -> tuple[int | None, int | None]:
    start = context.clock.first(instant, period.get("start", ""))
    end = context.clock.first(period.get("end", ""))
    if start is not None and end is None and period and resource["status"] in _OVER:
        end = context.issued(resource) or context.clock.now or start  # it has ended, but nobody said when
    return start, end if start is None or end is None else max(start, end)


def _rate(
    context: FhirContext, dosage: resources.Dosage, duration: int | None
) -> tuple[float | None, list[str]]:
    if "value" in (rate := dosage.get("rateQuantity", {})):
        return values.usable(rate["value"]), _units(rate)
    ratio = dosage.get("rateRatio", {})
    amount, per = ratio.get("numerator", {}), ratio.get("denominator", {})
    if "value" in amount and per.get("value", 1) > 0:
        units = [f"{mass}/{time}" for mass in _units(amount) if mass for time in _units(per) if time]
        return values.usable(amount["value"] / per.get("value", 1)), units
    dose = dosage.get("dose", {})
    units = values.unit_spellings(context.codes, _units(dose))
    if "value" in dose and values.is_rate(units):
        return values.usable(dose["value"]), units  # a rate, put where the amount belongs
    if "value" in dose and duration is not None and duration >= values.SHORTEST_INFUSION_MS:
        return values.mean_rate(dose["value"], units, duration)
    return None, []


def read_administration(
    context: FhirContext, given: resources.MedicationAdministration, findings: Findings
) -> list[Reading]:
    reference, dosage = given.get("medicationReference", {}), given.get("dosage", {})
    concept = given.get("medicationCodeableConcept")
    concept = concept or context.resolve(reference, given, "Medication").get("code")
    codings = codings_of(concept or {"text": reference.get("display") or reference.get("reference", "")})
    meaning = context.codes.drug(codings)
    if meaning is None:
        values.note_unmapped(context.codes, codings, findings, "drug")
    route = context.codes.words.route(*words_of(dosage.get("route")))
    if meaning is None or meaning.code == IGNORE or route == "local":
        return []
    code, period = meaning.code, given.get("effectivePeriod", {})
    start, end = _span(context, given, given.get("effectiveDateTime", ""), period)
    reading = Reading(code, start, status=status_of(given), item=meaning.name)
    if reading.status is Status.WITHDRAWN:
        return [reading]
    if start is None:
        findings.skipped.append("no_time")
        return []
    if code not in SETTINGS:
        return [reading] if code == "antibiotic" else []
    if not period and given["status"] in ("stopped", "on-hold"):
        return [values.charted_setting(reading._replace(value=values.stopped(code)), meaning, None)]
    rate, units = _rate(context, dosage, None if end is None else end - start)
    brief = end is not None and end - start < values.SHORTEST_INFUSION_MS
    if rate is None and (brief or (end is None and given["status"] != "in-progress")):
        findings.skipped.append("bolus")
        return []
    unit = values.unit_of(context.codes, code, units, findings)
    reading = reading._replace(value=values.running(code) if rate is None else rate, unit=unit)
    return [values.charted_setting(reading, meaning, end)]


def read_procedure(context: FhirContext, procedure: resources.Procedure, findings: Findings) -> list[Reading]:
    codings = codings_of(procedure.get("code")) + codings_of(procedure.get("category"))
    meaning = context.codes.meaning(codings)
    if meaning is None:
        values.note_unmapped(context.codes, codings, findings)
    if meaning is None or meaning.code == IGNORE or procedure["status"] == "preparation":
        return []
    code, period = meaning.code, procedure.get("performedPeriod", {})
    start, end = _span(context, procedure, procedure.get("performedDateTime", ""), period)
    reading = Reading(code, start, status=status_of(procedure), item=meaning.name)
    value = meaning.value or ("on" if "on" in CATALOGUE[code].words else None)
    if reading.status is Status.WITHDRAWN:
        return [reading]
    if start is None:
        findings.skipped.append("no_time")
    elif CATALOGUE[code].kind == "marker":
        return [reading]
    elif code in SETTINGS and value:
        if values.is_stop(value):
            end = None
        elif end is None and procedure["status"] in _OVER:  # it is over, but has no stated end
            end = start + values.SHORTEST_INFUSION_MS
        return [reading._replace(value=value, until=end)]
    return []
