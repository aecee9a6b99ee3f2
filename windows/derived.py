"""Measurements that are derived from several events: PaO2/FiO2, MAP, GCS and urine output."""

from typing import NamedTuple

import numpy as np

from windows.arrays import DAY, HOUR, MINUTE, WINDOW, Floats, Ints, Mask
from windows.bands import NOISE_DECIMALS
from windows.carried_state import CarriedState
from windows.catalogue import CATALOGUE, INTUBATED, INVASIVE, NUMBER
from windows.compiled import kernel
from windows.hours import Hours
from windows.intervals import in_force
from windows.limits import FIO2_HOLDS, FIO2_HOLDS_ON_SUPPORT, GCS_PART_HOLDS, SEDATION_CLEARS
from windows.series import Moments, Series, aligned

ROOM_AIR = 21.0
FIO2_PER_LITRE = 3.0  # % for each L/min of oxygen (Coudroy et al., Thorax 2020)
HIGHEST_LOW_FLOW = 15.0  # L/min. Above it the gas is blended, so the flow does not tell the FiO2.
DRY_AIR_PRESSURE = 760 - 47  # mmHg at sea level, less water vapour
LEAST_ALVEOLAR_CO2 = 20  # mmHg that carbon dioxide takes from the oxygen, even in extreme hyperventilation
NORMAL_PF_RATIO = 400
HIGHEST_TELLING_SPO2 = 97  # above it, the saturation no longer follows the PaO2


def _fio2_from_flow(hours: Hours) -> Series:
    flow = hours.series("oxygen_flow")
    return flow.with_values(ROOM_AIR + FIO2_PER_LITRE * flow.value).where(flow.value <= HIGHEST_LOW_FLOW)


def charted_or_estimated_fio2(hours: Hours) -> Series:
    charted, estimated = hours.series("fio2"), hours.shared(_fio2_from_flow)
    if not len(estimated):
        return charted
    return charted.merged(estimated.where(np.isnan(charted.latest(estimated.moments, FIO2_HOLDS))))


def fio2_at(hours: Hours, moments: Moments, supported: Mask) -> Floats:
    """The latest FiO2 that still holds, else that of the latest oxygen flow, else NaN."""
    holds_ms = np.where(supported, FIO2_HOLDS_ON_SUPPORT, FIO2_HOLDS)
    charted = hours.series("fio2").latest(moments, holds_ms)
    return np.where(np.isnan(charted), hours.shared(_fio2_from_flow).latest(moments, FIO2_HOLDS), charted)


class Gases(NamedTuple):
    """Arterial gases, each with the support and the FiO2 at its own time."""

    ratio: Series  # PaO2/FiO2 in mmHg
    pao2: Floats
    fio2: Floats
    ventilation: Floats
    supported: Mask


def gases(hours: Hours) -> Gases:
    rules, pao2 = hours.rules, hours.series("pao2")
    ventilation = in_force(hours, "ventilation", pao2.moments, 0).highest
    supported = ventilation >= rules.least_support
    if rules.gas_without_fio2 == "skip":
        fio2 = hours.series("fio2").latest(pao2.moments, FIO2_HOLDS)
        paired = ~np.isnan(fio2)
    else:
        fio2, paired = _fio2_or_air(hours, pao2, ventilation, supported)
    ratio = pao2.with_values(np.round(100 * pao2.value / fio2, NOISE_DECIMALS)).where(paired)
    return Gases(ratio, pao2.value[paired], fio2[paired], ventilation[paired], supported[paired])


def _fio2_or_air(hours: Hours, pao2: Series, ventilation: Floats, supported: Mask) -> tuple[Floats, Mask]:
    """Each gas's FiO2, and whether the gas can have been drawn on it."""
    known = fio2_at(hours, pao2.moments, supported)
    fio2 = np.fmax(known, ROOM_AIR)
    possible = pao2.value <= DRY_AIR_PRESSURE * fio2 / 100 - LEAST_ALVEOLAR_CO2
    # A ventilator or a high flow rarely gives air. Air can then prove a failure, but never a healthy lung.
    on_oxygen = (ventilation > 0) | (hours.series("oxygen_flow").latest(pao2.moments, FIO2_HOLDS) > 0)
    unproven = np.isnan(known) & on_oxygen & (100 * pao2.value >= NORMAL_PF_RATIO * ROOM_AIR)
    return fio2, possible & ~unproven


def ratios_from_spo2(hours: Hours) -> tuple[Series, Mask]:
    """PaO2/FiO2 estimated from SpO2/FiO2 (Rice et al., Chest 2007), and where the patient had support."""
    spo2 = bin_medians(hours.series("spo2"))
    spo2 = spo2.where(spo2.value <= HIGHEST_TELLING_SPO2)
    supported = in_force(hours, "ventilation", spo2.moments, 0).highest >= hours.rules.least_support
    by_spo2 = 100 * spo2.value / np.fmax(fio2_at(hours, spo2.moments, supported), ROOM_AIR)
    return spo2.with_values(np.round((by_spo2 - 64) / 0.84, NOISE_DECIMALS)), supported


MEDIAN_BIN = 5 * MINUTE


def bin_medians(readings: Series) -> Series:
    """The lower median of each 5 minutes, timed at their end. So a flushed line is not the day's minimum."""
    bin_end = -(-readings.time // MEDIAN_BIN) * MEDIAN_BIN
    first = np.flatnonzero(readings.differs(bin_end))
    return Series(
        np.searchsorted(first, readings.offsets), bin_end[first], _medians(readings.value.copy(), first)
    )


def map_medians(hours: Hours) -> Series:
    return bin_medians(hours.series("map"))


def mean_pressures(hours: Hours) -> Series:
    """The charted MAP of each 5 minutes. Where there is none, it comes from systolic and diastolic."""
    charted, diastolic = hours.shared(map_medians), hours.series("dbp")
    if not len(diastolic):
        return charted
    diastolic = bin_medians(diastolic)
    diastolic = diastolic.where(np.isnan(charted.latest(diastolic.moments, 0)))
    if not len(diastolic):
        return charted
    systolic = bin_medians(hours.series("sbp")).latest(diastolic.moments, 0)
    mean = np.round((systolic + 2 * diastolic.value) / 3, NOISE_DECIMALS)
    lowest, highest = CATALOGUE["map"].range
    plausible = (systolic > diastolic.value) & (mean >= lowest) & (mean <= highest)
    return charted.merged(diastolic.with_values(mean).where(plausible))


@kernel
def _medians(value: Floats, first: Ints) -> Floats:
    medians = np.empty(len(first))
    for index in range(len(first)):
        low, high = first[index], (first[index + 1] if index + 1 < len(first) else len(value)) - 1
        middle = (low + high) // 2
        while low < high:  # Hoare's selection, in place
            pivot, left, right = value[middle], low, high
            while left <= right:
                while value[left] < pivot:
                    left += 1
                while value[right] > pivot:
                    right -= 1
                if left <= right:
                    value[left], value[right] = value[right], value[left]
                    left, right = left + 1, right - 1
            low, high = left if right < middle else low, right if middle < left else high
        medians[index] = value[middle]
    return medians


NORMAL_EYE, NORMAL_VERBAL, NORMAL_MOTOR, NORMAL_GCS = 4.0, 5.0, 6.0, 15.0
_NORMAL_PARTS = np.array([[NORMAL_EYE], [NORMAL_VERBAL], [NORMAL_MOTOR]])
UNREAD = -1.0  # a part that was sent but not understood


class GcsAssessments(NamedTuple):
    """One assessment for each time at which a part or a total of the GCS was charted."""

    total: Series  # as charted, with 1 for the speech of an intubated patient
    eye: Floats
    verbal: Floats
    motor: Floats
    intubated: Mask


class CountedGcs(NamedTuple):
    """The GCS that scores use, and where it was carried over from before intubation or sedation."""

    gcs: Series
    carried: Mask


def _gcs_part(hours: Hours, code: str) -> Series:
    part, refusals = hours.series(code), hours.series("refused")
    if len(refusals):
        unread = refusals.where(refusals.value == NUMBER[code])
        part = part.merged(unread.with_values(np.full(len(unread), UNREAD)))
    return part


def _estimate_unread(parts: Floats) -> Mask:
    """Put each unread part as far down its scale as the others are on theirs, rounded down.

    Returns the assessments whose other parts show nothing abnormal. Their GCS is unknown.
    """
    steps, scored = _NORMAL_PARTS - 1, parts >= 1
    points, most = np.sum((parts - 1) * scored, axis=0), np.sum(steps * scored, axis=0)
    unread = parts == UNREAD
    parts[unread] = (1 + steps * points // np.maximum(most, 1))[unread]
    unknown: Mask = unread.any(axis=0) & (points == most)
    return unknown


def assessments(hours: Hours) -> GcsAssessments:
    charted_parts = [_gcs_part(hours, code) for code in ("gcs_eye", "gcs_verbal", "gcs_motor")]
    totals = hours.series("gcs")
    every, latest = aligned([*charted_parts, totals], [GCS_PART_HOLDS] * 3 + [0])
    parts, charted = np.fmin(latest[:3], _NORMAL_PARTS), latest[3]
    unknown = _estimate_unread(parts) if (parts == UNREAD).any() else np.zeros(len(every), bool)
    eye, verbal, motor = parts
    total = np.where(unknown, np.nan, eye + np.maximum(verbal, 1) + motor)
    intubated = (verbal == INTUBATED) & ~unknown
    if len(totals):
        moments = every.moments.take(intubated)
        now = np.zeros(parts.shape, bool)
        now[:, intubated] = [part.over(moments, 1).count() > 0 for part in charted_parts]
        intubated = now.any(axis=0)
        # A total such as 9T comes with the tube alone. Then the other parts are old, or only assumed.
        by_parts = intubated & ((now[0] & now[2]) | (charted > NORMAL_EYE + 1 + NORMAL_MOTOR))
        total = np.where(by_parts | np.isnan(charted), total, charted)
    known = ~np.isnan(total)
    return GcsAssessments(
        every.with_values(total).where(known), eye[known], verbal[known], motor[known], intubated[known]
    )


def _sedated_and_ventilated(hours: Hours, total: Series, asked: Mask) -> Mask:
    """Which of the `asked` assessments were made on invasive ventilation, before sedation had cleared."""
    found = np.zeros(len(total), bool)
    if len(hours.charted("sedation")):
        which = np.flatnonzero(asked)
        which = which[in_force(hours, "ventilation", total.moments.take(which), 0).highest >= INVASIVE]
        found[which] = in_force(hours, "sedation", total.moments.take(which), SEDATION_CLEARS).highest > 0
    return found


def counted_gcs(hours: Hours) -> CountedGcs:
    """The GCS that a score takes from each assessment."""
    total, eye, verbal, motor, intubated = hours.shared(assessments)
    carried = np.zeros(len(total), bool)
    if hours.rules.intubated_gcs == "normal":
        return CountedGcs(total.with_values(np.where(intubated, NORMAL_GCS, total.value)), carried)

    hindered = intubated | _sedated_and_ventilated(hours, total, ~intubated & (total.value < NORMAL_GCS))
    testable = hours.remember(CarriedState.TESTABLE_GCS, total.where(~hindered))
    by_parts = eye + np.maximum(verbal, 1) + motor == total.value
    alert = by_parts & (eye == NORMAL_EYE) & (motor == NORMAL_MOTOR)
    gcs = np.where(hindered & alert, NORMAL_GCS, total.value)
    untestable = np.flatnonzero(hindered & ~alert)
    moments = total.moments.take(untestable)
    sedation_known = hours.charted("sedation").up_to(moments.earlier(SEDATION_CLEARS)).count() > 0
    cleared = sedation_known & (in_force(hours, "sedation", moments, SEDATION_CLEARS).highest == 0)
    last_testable = np.fmin(testable.latest(moments), NORMAL_GCS)
    carried[untestable] = ~cleared & (last_testable > gcs[untestable])
    gcs[carried] = last_testable[carried[untestable]]
    return CountedGcs(total.with_values(gcs), carried)


SHORTEST_COVER, LONGEST_COVER = 1 * HOUR, 36 * HOUR


class UrineOutput(NamedTuple):
    per_day: Floats  # mL
    covered_ms: Floats


def urine_output(hours: Hours, length: int = WINDOW) -> UrineOutput:
    """Urine output per 24 h. Each reading covers the time since the one before it."""
    readings = hours.series("urine")
    after_admission = np.minimum(length, hours.end - hours.admitted)
    window = readings.over(hours.ends, after_admission)
    previous = readings.up_to(hours.ends.earlier(after_admission)).last_time()
    covered_ms = window.last_time() - np.fmax(previous, hours.admitted)
    irrigated = hours.series("irrigation").over(hours.ends, length).count() > 0
    covered_ms[irrigated | (covered_ms < SHORTEST_COVER) | (covered_ms > LONGEST_COVER)] = np.nan
    return UrineOutput(np.round(window.sum() * DAY / covered_ms, NOISE_DECIMALS), covered_ms)
