"""Each organ's points, traced to readings through the engine's own intermediate results.

No cut point or time limit is stated here. Each function asks the engine what it chose, and words the answer.
"""

from collections.abc import Callable

import numpy as np

from scorer.explanation.chart import Chart, Worksheet, moment
from scorer.explanation.result import OrganExplanation
from scorer.explanation.wording import (
    amount,
    as_time,
    counted_as,
    criterion_unit,
    duration,
    name_of,
    number,
    variable_of,
)
from windows import derived, sofa
from windows.arrays import HOUR, MINUTE
from windows.catalogue import DRUGS, NUMBER
from windows.derived import GasUse, GcsUse
from windows.intervals import RUNNING, in_force, intervals, lapsed_rate_age
from windows.limits import FIO2_HOLDS, RATE_LAPSES, SEDATION_CLEARS
from windows.refusals import ORGAN_CODES
from windows.series import Series
from windows.weight import body_weight

_CRITERIA = tuple(sofa.CRITERIA)
_GAS_LEFT_OUT = {
    GasUse.NO_FIO2: ("no_fio2", f"no FiO2 was charted in the {duration(FIO2_HOLDS)} before it"),
    GasUse.IMPOSSIBLE: ("impossible_gas", "too high to have been drawn on an FiO2 of {fio2}"),
    GasUse.UNPROVEN: ("no_fio2", "with no FiO2 or oxygen flow charted, it proves no healthy lung"),
}
_LAST_TESTED = "the last GCS that could be tested"
_GCS_INSTEAD = {
    GcsUse.ALWAYS_NORMAL: "these rules count any intubated patient as normal",
    GcsUse.ALERT: "eye and motor responses are normal, so speech is taken as normal",
    GcsUse.KEPT: f"{_LAST_TESTED} counts",
    GcsUse.ASSUMED_NORMAL: "sedation may still act, and with no earlier GCS the brain is unknown",
    GcsUse.BEST_VERBAL: "no sedation is charted, so eye and motor count, and speech is taken as normal",
}


class Choice:
    """A `Finding` of the one row."""

    def __init__(self, finding: sofa.Finding) -> None:
        self.points, by, self.value, self.time, _ = (float(np.ravel(column)[0]) for column in finding)
        self.by = "" if np.isnan(self.points) else _CRITERIA[int(by)]
        self.variable = variable_of(self.by)

    def __str__(self) -> str:
        value = "at an unknown dose" if np.isnan(self.value) else amount(self.value, criterion_unit(self.by))
        support = " on support" if self.by.endswith("_on_support") else " without support"
        return f"{name_of(self.variable)} {value}{support if '_ratio' in self.by else ''}"


def explain_organ(chart: Chart, organ: str) -> OrganExplanation:
    findings = sofa.FINDINGS[organ](chart.hours)
    choice, sheet = Choice(sofa.deciding(findings)), Worksheet(chart)
    _TRACERS[organ](sheet, choice)
    for other in map(Choice, findings):
        if other.by not in ("", choice.by):
            sheet.steps.append(f"Also counted, and no worse: {other}, {counted_as(other.points, 'point')}.")
    parts = sheet.sorted(ORGAN_CODES[organ])
    if not choice.by:
        summary = "nothing in the window counts, so the organ is unmeasured"
        return OrganExplanation(organ, 0, summary, steps=sheet.steps, ignored=parts["ignored"])
    unit = criterion_unit(choice.by)
    return OrganExplanation(
        organ,
        int(choice.points),
        str(choice),
        choice.by,
        None if np.isnan(choice.value) else choice.value,
        unit,
        as_time(choice.time),
        f"Points for {name_of(choice.variable)}{f' in {unit}' if unit else ''}: {sofa.CRITERIA[choice.by]}.",
        sheet.steps,
        parts["deciding"],
        parts["others"],
        parts["ignored"],
    )


def _index_of(series: Series, choice: Choice) -> int:
    return int(np.flatnonzero((series.time == choice.time) & (series.value == choice.value))[-1])


def _running(
    sheet: Worksheet, code: str, time: float, length: int = 0, delay_ms: int = 0
) -> dict[int, float]:
    """The level of each charted event of a drug or support that counts in the `length` ms up to `time`."""
    levels = in_force(sheet.hours, code, moment(time), length, delay_ms).counted
    events = intervals(sheet.hours, code).event
    return {int(events[at]): float(levels[at]) for at in np.flatnonzero(levels > 0)}


def _decide_support(sheet: Worksheet, time: float) -> None:
    sheet.mark("deciding", "ventilation", [*_running(sheet, "ventilation", time)], "the support at that time")


def _decide_median(sheet: Worksheet, code: str, time: float) -> float:
    series = sheet.hours.series(code)
    readings = series.over(moment(time), derived.MEDIAN_BIN)
    indices = list(range(readings.start[0], readings.stop[0]))
    note = f"the median of these {derived.MEDIAN_BIN // MINUTE} minutes counts" if len(indices) > 1 else ""
    sheet.mark("deciding", code, indices, note)
    return float(derived.bin_medians(series).latest(moment(time), 0)[0])


def _respiration(sheet: Worksheet, choice: Choice) -> None:
    hours = sheet.hours
    pao2, pairings = hours.series("pao2"), hours.shared(derived.gas_pairings)
    ratios, paired = hours.shared(derived.gases).ratio, np.flatnonzero(pairings.use == GasUse.PAIRED)
    if choice.variable == "pf_ratio":
        at = int(paired[_index_of(ratios, choice)])
        sheet.mark("deciding", "pao2", [at])
        fio2 = _decide_fio2(sheet, choice, pairings, at)
        sheet.steps.append(f"PaO2 {amount(pao2.value[at], 'mmHg')} / FiO2 {fio2} = {number(choice.value)}.")
    elif choice.by:
        estimates, with_spo2 = hours.shared(derived.ratios_from_spo2)
        spo2 = amount(_decide_median(sheet, "spo2", choice.time), "%")
        fio2 = _decide_fio2(sheet, choice, with_spo2, _index_of(estimates, choice))
        sheet.steps.append(f"No gas gives a ratio, so it is estimated from SpO2 {spo2} on FiO2 {fio2}.")
    if choice.by and sofa.PF_RATIO_WITH_SUPPORT(np.array(choice.value)) > choice.points:
        counts = "invasive ventilation" if hours.rules.respiratory_support == "invasive" else "ventilation"
        sheet.steps.append(f"More points need {counts} at the time of the reading.")
    for at in sheet.in_window("pao2"):
        fio2 = amount(pairings.fio2.value[at], "%")
        if left_out := _GAS_LEFT_OUT.get(pairings.use[at]):
            sheet.ignore("pao2", [at], left_out[0], left_out[1].format(fio2=fio2))
        else:
            ratio = number(ratios.value[np.searchsorted(paired, at)])
            support = "on" if pairings.supported[at] else "without"
            sheet.mark("others", "pao2", [at], f"ratio {ratio} on FiO2 {fio2}, {support} support")
    sheet.add_neighbours("pao2")


def _decide_fio2(sheet: Worksheet, choice: Choice, pairings: derived.Pairings, at: int) -> str:
    fio2, time, from_flow = (column[at] for column in pairings.fio2)
    if np.isnan(time):
        sheet.steps.append(
            "No FiO2 or flow is recent enough, so air is assumed. On oxygen, the points are more."
        )
    elif from_flow:
        sheet.steps.append("The FiO2 is estimated from the oxygen flow.")
        sheet.decide("oxygen_flow", time, "it gives the FiO2")
    else:
        sheet.decide("fio2", time, "the FiO2 at that time", fio2)
        if choice.time - time > FIO2_HOLDS and not pairings.supported[at]:
            flowed = sheet.hours.series("oxygen_flow").up_to(moment(choice.time)).last_time()[0]
            sheet.decide("oxygen_flow", flowed, "on a high flow, the FiO2 that was set still holds")
    _decide_support(sheet, choice.time)
    return amount(fio2, "%")


def _lab(code: str) -> Callable[[Worksheet, Choice], None]:
    def trace(sheet: Worksheet, choice: Choice) -> None:
        if choice.variable == code:
            sheet.decide(code, choice.time, value=choice.value)
        sheet.add_rest(code)
        sheet.add_neighbours(code)

    return trace


def _cardiovascular(sheet: Worksheet, choice: Choice) -> None:
    hours = sheet.hours
    if choice.by == "map" and hours.shared(derived.map_medians).over(moment(choice.time), 1).count()[0]:
        _decide_median(sheet, "map", choice.time)
    elif choice.by == "map":
        pressure = "/".join(number(_decide_median(sheet, code, choice.time)) for code in ("sbp", "dbp"))
        sheet.steps.append(f"No mean was charted then, so it is estimated from {pressure} mmHg.")
    sheet.add_rest("map")
    if not sheet.in_window("map"):
        sheet.add_neighbours("map")
        if hours.rules.missing_map == "unmeasured":
            sheet.ignore("dbp", sheet.in_window("dbp"), "no_mean", "these rules take only charted means")
    for drug in DRUGS:
        _drug(sheet, choice, drug)


def _drug(sheet: Worksheet, choice: Choice, drug: str) -> None:
    hours, end, window = sheet.hours, sheet.chart.end, sheet.chart.end - sheet.chart.start
    charted, delay_ms = hours.charted(drug), hours.rules.drug_delay_ms
    wait = f"{delay_ms // MINUTE} minutes"
    counted, ran = _running(sheet, drug, end, window, delay_ms), _running(sheet, drug, end, window)
    if choice.by == drug:
        at = max(counted, key=lambda at: (counted[at], charted.time[at]))
        sheet.mark("deciding", drug, [at])
        if charted.own_unit[at]:
            _decide_weight(sheet, float(charted.value[at]), counted[at])
        if counted[at] == RUNNING:
            sheet.steps.append("A drug at an unknown or implausible dose takes its lowest band.")
        elif number(counted[at]) != number(choice.value):
            sheet.steps.append(f"The dose of {number(counted[at])} is rounded to {number(choice.value)}.")
        if delay_ms:
            sheet.steps.append(f"A drug counts once it has run for {wait}.")
            before = [one for one in _running(sheet, drug, choice.time, delay_ms) if one < at]
            sheet.mark("deciding", drug, before, f"it is part of the first {wait}")
    sheet.mark("others", drug, [*counted])
    sheet.ignore(drug, [*ran], "too_short", f"the infusion had not yet run for {wait}")
    rates = [at for at in sheet.in_window(drug) if charted.value[at]]
    sheet.ignore(
        drug, rates, "superseded", "a higher rate was charted for the same time, or it ran for no time"
    )
    if (age := lapsed_rate_age(hours, drug)[0]) > 0:
        note = (
            f"not charted again or stopped within {duration(RATE_LAPSES)}, so it counts as stopped since then"
        )
        sheet.ignore(drug, np.flatnonzero(charted.time == end - age).tolist(), "lapsed", note)


def _decide_weight(sheet: Worksheet, rate: float, dose: float) -> None:
    weights, in_use = sheet.hours.series("weight"), float(body_weight(sheet.hours, sheet.hours.ends)[0])
    known = np.flatnonzero(weights.time <= sheet.chart.end)
    used = known[weights.value[known] == in_use][-1:].tolist()
    sheet.mark("deciding", "weight", used, "the weight in use")
    note = "not believed: it is no adult's weight, or a sudden change that no later weight confirms"
    sheet.ignore("weight", known[known > max(used, default=-1)].tolist(), "not_believed", note)
    if not used:
        sheet.steps.append("The rate is not per kilogram, and no weight is known.")
    elif dose != RUNNING:
        sheet.steps.append(
            f"{amount(rate, 'ug/min')} / {amount(in_use, 'kg')} = {amount(dose, 'ug/kg/min')}."
        )


def _cns(sheet: Worksheet, choice: Choice) -> None:
    hours = sheet.hours
    charted, counted = hours.shared(derived.assessments), hours.shared(derived.counted_gcs)
    total, sources = charted.total, hours.shared(derived.assessment_sources)

    def decide(at: int, note: str) -> str:
        time, parts = total.time[at], (charted.eye[at], max(charted.verbal[at], 1), charted.motor[at])
        by_parts, words = sum(parts) == total.value[at], []
        for (code, source), part in zip(sources.items(), (*parts, total.value[at]), strict=True):
            taken, series = source.latest(moment(time), 0)[0], hours.charted(code)
            tube = code == "gcs_verbal" and charted.intubated[at]
            found = np.flatnonzero(series.time == taken)[:1].tolist()
            if by_parts or code == "gcs" or tube:
                sheet.mark("deciding", code, found, note)
            if by_parts and not found:
                sheet.decide("refused", taken, note, NUMBER[code])
            how = (
                " (not charted, so normal at best)"
                if np.isnan(taken)
                else ""
                if found
                else " (unreadable, so estimated)"
            )
            words.append(f"{code.removeprefix('gcs_')} {part:g}{' (intubated)' if tube else how}")
        has_parts = any(not np.isnan(source.latest(moment(time), 0)[0]) for source in [*sources.values()][:3])
        return f"{total.value[at]:g}" + (f" = {' + '.join(words[:3])}" if by_parts and has_parts else "")

    def hindrance(at: int) -> str:
        return "under a tube" if charted.intubated[at] else "under sedation and ventilation"

    if choice.by:
        at = _index_of(counted.gcs, choice)
        sheet.steps.append(f"The GCS was charted as {decide(at, '')}.")
        if use := counted.use[at]:
            sheet.steps.append(f"It cannot be fully tested {hindrance(at)}: {_GCS_INSTEAD[use]}.")
        if choice.time not in counted.testable.time:
            earlier = counted.testable.up_to(moment(choice.time))
            if use == GcsUse.KEPT or (not use and earlier.last()[0] <= choice.value):
                was = decide(int(np.searchsorted(total.time, earlier.last_time()[0])), _LAST_TESTED)
                sheet.steps.append(
                    f"That was {was}." if use else f"It counts, as {_LAST_TESTED} was no better: {was}."
                )
            elif not use:
                sheet.steps.append(
                    f"It counts, as no sedation ran in the {duration(SEDATION_CLEARS)} before."
                )
                known = hours.charted("sedation").up_to(moment(choice.time - SEDATION_CLEARS))
                sheet.decide("sedation", known.last_time()[0], "no sedation has run since")
            if use == GcsUse.KEPT or not charted.intubated[at]:
                ran = [*_running(sheet, "sedation", choice.time, SEDATION_CLEARS)][-1:]
                sheet.mark("deciding", "sedation", ran, f"it ran in the {duration(SEDATION_CLEARS)} before")
            if not charted.intubated[at]:
                _decide_support(sheet, choice.time)
    window = total.over(hours.ends)
    for at in range(window.start[0], window.stop[0]):
        if use := counted.use[at]:
            note = f"{hindrance(at)}, {_GCS_INSTEAD[use]}"
            for code in ("gcs_verbal",) if use in (GcsUse.ALERT, GcsUse.BEST_VERBAL) else sources:
                found = np.flatnonzero(hours.charted(code).time == total.time[at]).tolist()
                sheet.ignore(code, found, "untestable", note)
    for code in sources:
        alone = [at for at in sheet.in_window(code) if hours.charted(code).time[at] not in total.time]
        sheet.ignore(code, alone, "incomplete", "another part of that GCS is missing or could not be read")
        sheet.add_rest(code)
        if not choice.by:
            sheet.add_neighbours(code)


def _renal(sheet: Worksheet, choice: Choice) -> None:
    _lab("creatinine")(sheet, choice)
    hours = sheet.hours
    urine = hours.shared(derived.urine_output)
    summed = list(range(urine.readings.start[0], urine.readings.stop[0]))
    sheet.ignore(
        "urine", sorted({*sheet.in_window("urine")} - {*summed}), "before_admission", "from before admission"
    )
    if not summed:
        sheet.add_neighbours("urine")
        return
    volume, covered_ms = urine.readings.sum()[0], urine.readings.last_time()[0] - urine.covered_from[0]
    from_admission = urine.covered_from[0] == hours.admitted[0]
    sheet.steps.append(
        f"Urine: {amount(volume, 'mL')} in {counted_as(len(summed), 'reading')}. That covers "
        f"{duration(covered_ms)}, from {'admission' if from_admission else 'the reading before the window'} "
        "to the last one."
    )
    if not np.isnan(urine.per_day[0]):
        per_day = amount(urine.per_day[0], criterion_unit("urine"))
        sheet.steps.append(
            f"Scaled to a day: {number(volume)} x 24 / {number(covered_ms / HOUR)} = {per_day}."
        )
    if choice.by == "urine":
        sheet.mark("deciding", "urine", summed)
        if not from_admission:
            sheet.decide("urine", urine.covered_from[0], "not in the sum: the time covered starts here")
    elif not np.isnan(sofa.urine_finding(hours).points[0]):
        sheet.mark("others", "urine", summed)
    elif urine.irrigated[0]:
        sheet.ignore("urine", summed, "irrigated", "the bladder was irrigated in the window")
        sheet.ignore("irrigation", sheet.in_window("irrigation"), "irrigated", "it hides the urine output")
    elif sofa.too_early_for_urine(hours)[0]:
        sheet.ignore(
            "urine",
            summed,
            "too_early",
            f"urine scores from {duration(sofa.URINE_SCORES_AFTER)} after admission",
        )
    else:
        limits = f"{duration(sofa.URINE_MUST_COVER)} to {duration(derived.LONGEST_COVER)}"
        sheet.ignore("urine", summed, "time_covered", f"urine scores only if its readings cover {limits}")


_TRACERS = {
    "respiration": _respiration,
    "coagulation": _lab("platelets"),
    "liver": _lab("bilirubin"),
    "cardiovascular": _cardiovascular,
    "cns": _cns,
    "renal": _renal,
}
