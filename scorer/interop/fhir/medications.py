"""A MedicationAdministration as an infusion or an antibiotic."""

from typing import Any

from scorer.interop import values
from scorer.interop.fhir import resources
from scorer.interop.fhir.care import OVER, WHOLE, number_of, span_of, status_of, units_of
from scorer.interop.fhir.references import FhirContext, codings_of, words_of
from scorer.interop.messages import SETTINGS, Findings, Reading, Status
from scorer.interop.observations import refusal_of
from scorer.vocabulary.codes import IGNORE, Coding, Meaning
from scorer.vocabulary.words import UNKNOWN_INFUSION
from windows.arrays import HOUR, MINUTE
from windows.catalogue import CATALOGUE, DRUGS
from windows.limits import LONGEST_STAY
from windows.units import conversion

_COMPLETED_RATE_HOLDS_MS = HOUR  # of a completed administration that gives no end: the least that SOFA counts
_MS_IN = {"s": MINUTE // 60, "min": MINUTE, "minutes": MINUTE, "h": HOUR}


def _rates(
    context: FhirContext, dosage: resources.Dosage, duration: float | None
) -> list[tuple[float | None, list[str]]]:
    """Each rate that a dosage states or implies, with the spellings of its unit."""
    rates = []
    if "value" in (rate := dosage.get("rateQuantity", {})):
        rates.append((number_of(rate), units_of(rate)))
    ratio = dosage.get("rateRatio", {})
    amount, per = ratio.get("numerator", {}), ratio.get("denominator", {})
    if (number := number_of(amount)) is not None and per.get("value", 1) > 0:
        units = [f"{mass}/{time}" for mass in units_of(amount) if mass for time in units_of(per) if time]
        rates.append((values.usable(number / per.get("value", 1)), units))
    dose = dosage.get("dose", {})
    units = values.unit_spellings(context.codes, units_of(dose))
    if "value" in dose and values.is_rate(units):
        rates.append((number_of(dose), units))  # a rate, put where the amount belongs
    elif "value" in dose and duration is not None and duration >= values.SHORTEST_INFUSION_MS:
        rates.append(values.mean_rate(dose["value"], units, duration))
    return rates


def _dose_unit(dosage: resources.Dosage) -> str:
    return next(filter(None, units_of(dosage.get("rateQuantity") or dosage.get("dose", {}))), "")


def _strength(context: FhirContext, given: resources.MedicationAdministration) -> tuple[float, str] | None:
    """From the product's name, and from the strengths of a Medication's ingredients."""
    medication: resources.Medication = context.resolve(given.get("medicationReference"), given, "Medication")
    texts = [coding.text for coding in _drug(context, given)[1]]
    texts.append((given.get("medicationCodeableConcept") or medication.get("code", {})).get("text", ""))
    for ratio in (one.get("strength", {}) for one in medication.get("ingredient", ())):
        sides = ratio.get("numerator", {}), ratio.get("denominator", {})
        texts.append(
            "/".join(f"{one.get('value', 1):g} {one.get('code') or one.get('unit')}" for one in sides)
        )
    return values.strength_in(texts)


def _best_rate(code: str, rates: list[tuple[float | None, list[str]]]) -> tuple[float | None, list[str]]:
    """A rate of 0 holds over all. Then a mass per time holds over mL/h, which does not give the dose."""
    is_drug = CATALOGUE[code].kind == "drug"
    doses = [one for one in rates if is_drug and one[0] and any(conversion(code, unit) for unit in one[1])]
    return next(iter([one for one in rates[:1] if one[0] == 0] + doses + rates), (None, []))


def _stated_duration(code: str, given: resources.MedicationAdministration) -> float | None:
    """How long it took, by Oracle Health's extension, or else by its amount and its rate."""
    for extension in given.get("extension", ()):
        length = extension.get("valueQuantity", {})
        if extension.get("url", "").endswith("/infuse-over-time") and length.get("value", 0) > 0:
            return length["value"] * _MS_IN.get(length.get("code") or length.get("unit", ""), MINUTE)
    dose, rate = given.get("dosage", {}).get("dose", {}), given.get("dosage", {}).get("rateQuantity", {})
    if dose.get("value", 0) <= 0 or rate.get("value", 0) <= 0:
        return None
    unit, rate_unit = (next(filter(None, units_of(one)), "")[:60] for one in (dose, rate))
    amount, _, per = rate_unit.partition("/")
    if amount == unit and per in _MS_IN:
        return dose["value"] / rate["value"] * _MS_IN[per]
    mass, flow = conversion(code, f"{unit}/min"), conversion(code, rate_unit)
    if mass and flow and mass.own_unit == flow.own_unit:
        return dose["value"] * mass.factor / (rate["value"] * flow.factor) * MINUTE
    return None


def _drug(
    context: FhirContext, given: resources.MedicationAdministration
) -> tuple[Meaning | None, list[Coding], list[str]]:
    """What was given, the codings that were tried, and the words for its form."""
    reference = given.get("medicationReference", {})
    medication: resources.Medication = context.resolve(reference, given, "Medication")
    concept = given.get("medicationCodeableConcept") or medication.get("code")
    codings = codings_of(concept or {"text": reference.get("display", "")})
    if (meaning := context.codes.drug(codings)) is None:  # a mixture is known by its ingredients
        for ingredient in medication.get("ingredient", ()):
            item = ingredient.get("itemReference", {})
            owner = medication if medication.get("contained") else given
            concept = ingredient.get("itemCodeableConcept") or context.resolve(item, owner, "Medication").get(
                "code"
            )
            codings += codings_of(concept or {"text": item.get("display", "")})
        codings = codings or codings_of({"text": reference.get("reference", "")})
        meaning = context.codes.drug(codings)
    return meaning, codings, words_of(medication.get("form"))


def _reasons(given: resources.MedicationAdministration) -> list[str]:
    return [word for reason in given.get("statusReason", ()) for word in words_of(reason)]


def held_at(context: FhirContext, given: Any) -> int | None:
    """The time of an administration that was not done because its order is held or stopped."""
    if given["status"] != "not-done" or "stopped" not in map(context.codes.words.action, _reasons(given)):
        return None
    return span_of(context, given, given.get("effectiveDateTime", ""), given.get("effectivePeriod", {}))[0]


def read_administration(
    context: FhirContext, given: resources.MedicationAdministration, findings: Findings
) -> list[Reading]:
    (meaning, codings, form), dosage = _drug(context, given), given.get("dosage", {})
    if meaning is not None:
        return [] if meaning.code == IGNORE else _readings(context, given, meaning, form, findings)
    values.note_unmapped(context.codes, codings, findings, WHOLE, "drug", unit := _dose_unit(dosage))
    has_rate = _rates(context, dosage, None) or values.written_quantity(DRUGS[0], [dosage.get("text", "")])
    if not (has_rate and context.codes.may_be_vasoactive(codings, unit)):
        return []
    ran = _readings(context, given, Meaning(UNKNOWN_INFUSION), form, Findings())
    return [mark for one in ran if one.value and not values.is_stop(one.value) for mark in refusal_of(one)]


def _readings(
    context: FhirContext,
    given: resources.MedicationAdministration,
    meaning: Meaning,
    form: list[str],
    findings: Findings,
) -> list[Reading]:
    words, dosage = context.codes.words, given.get("dosage", {})
    if (route := words.route(*words_of(dosage.get("route")))) == "local":
        findings.leave_out(WHOLE, "not_systemic")
        return []
    code, period = meaning.code, given.get("effectivePeriod", {})
    start, end = span_of(context, given, given.get("effectiveDateTime", ""), period)
    reading = Reading(code, start, status=status_of(given), item=meaning.name)
    if reading.status is Status.WITHDRAWN:
        return [reading]
    if start is None:
        findings.leave_out(WHOLE, "no_time")
        return []
    if code not in SETTINGS:
        return [reading] if code == "antibiotic" else []
    said = {route, words.route(*words_of(dosage.get("method"))), words.route(*form)}
    said |= set(map(words.action, [dosage.get("text", ""), *_reasons(given)]))
    if said & {"local", "push"} and "stopped" not in said:
        findings.leave_out(WHOLE, "not_systemic" if "local" in said else "bolus")
        return []
    is_instant = not period or end == start
    nothing_given = dosage.get("dose", {}).get("value") == 0 and not dosage.keys() & {
        "rateQuantity",
        "rateRatio",
    }
    if is_instant and (given["status"] in ("stopped", "on-hold") or "stopped" in said or nothing_given):
        return [values.charted_setting(reading._replace(value=values.stopped(code)), meaning, None)]
    return _infusion(context, given, reading, meaning, None if is_instant else end, findings)


def _infusion(
    context: FhirContext,
    given: resources.MedicationAdministration,
    reading: Reading,
    meaning: Meaning,
    end: int | None,
    findings: Findings,
) -> list[Reading]:
    code, start, is_over = reading.code, reading.time, given["status"] in OVER
    assert start is not None
    stated = None
    if is_over and "end" not in given.get("effectivePeriod", {}):
        stated = _stated_duration(code, given)
    if stated is not None:
        end = start + round(min(stated, LONGEST_STAY))
    duration = None if end is None else end - start
    dosage = given.get("dosage", {})
    written = values.written_quantity(code, [dosage.get("text", "")])
    rate, units = _best_rate(code, _rates(context, dosage, duration) + ([written] if written else []))
    if rate and not any(conversion(code, unit) for unit in units):
        rate, units = values.dose_of_flow(code, rate, units, _strength(context, given)) or (rate, units)
    brief = duration is not None and duration < values.SHORTEST_INFUSION_MS
    if (brief and stated) or (rate is None and (brief or (end is None and given["status"] != "in-progress"))):
        findings.leave_out(WHOLE, "bolus")
        return []
    unit = values.unit_of(context.codes, code, units, findings)
    reading = reading._replace(value=values.running(code) if rate is None else rate, unit=unit)
    if is_over and end is None:
        end, reading = start + _COMPLETED_RATE_HOLDS_MS, reading._replace(lapses=True)
    return [values.charted_setting(reading, meaning, end)]
