"""Measurements that are derived from several events: PaO2/FiO2, MAP, GCS and urine output."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from windows.arrays import DAY, HOUR, MINUTE, WINDOW, Array, Floats, Ints, Mask
from windows.bands import NOISE_DECIMALS
from windows.carried_state import CarriedState
from windows.catalogue import CATALOGUE, INTUBATED, INVASIVE, NUMBER
from windows.compiled import kernel
from windows.hours import Hours
from windows.intervals import in_force
from windows.limits import FIO2_HOLDS, FIO2_HOLDS_ON_SUPPORT, GCS_PART_HOLDS, SEDATION_CLEARS
from windows.series import Moments, Series, Windows, aligned

ROOM_AIR = 21.0
FIO2_PER_LITRE = 3.0  # % for each L/min of oxygen (Coudroy et al., Thorax 2020)
HIGHEST_LOW_FLOW = 15.0  # L/min. Above it the gas is blended, so more flow need not mean more FiO2.
DRY_AIR_PRESSURE = 760 - 47  # mmHg at sea level, less water vapour
LEAST_ALVEOLAR_CO2 = 20  # mmHg that carbon dioxide takes from the oxygen, even in extreme hyperventilation
NORMAL_PF_RATIO = 400
HIGHEST_TELLING_SPO2 = 97  # above it, the saturation no longer follows the PaO2


class Fio2(NamedTuple):
    """The FiO2 at some moments, and the time of the reading that gives it. Both are NaN if none does."""

    value: Floats
    time: Floats
    from_flow: Mask


def _fio2_of(flow: Floats) -> Floats:
    return ROOM_AIR + FIO2_PER_LITRE * np.minimum(flow, HIGHEST_LOW_FLOW)


def _charted_fio2(hours: Hours, moments: Moments, holds_ms: int | Ints) -> Fio2:
    holding = hours.series("fio2").over(moments, holds_ms + 1)
    return Fio2(holding.last(), holding.last_time(), np.zeros(len(moments.time), bool))


def fio2_at(hours: Hours, moments: Moments, supported: Mask) -> Fio2:
    """The latest FiO2 that still holds. The latest oxygen flow gives it if none does, or it is outdated."""
    flows = hours.series("oxygen_flow")
    recent = flows.over(moments, FIO2_HOLDS + 1)
    flow, flow_time = recent.last(), recent.last_time()
    is_set = supported | (flow > HIGHEST_LOW_FLOW)  # on a ventilator or a blender
    charted = _charted_fio2(hours, moments, np.where(is_set, FIO2_HOLDS_ON_SUPPORT, FIO2_HOLDS))
    if not len(flows):
        return charted
    # A later flow outdates an FiO2 if it gives more, and oxygen was started or turned up in between.
    estimate = _fio2_of(flow)
    later = np.flatnonzero((flow_time > charted.time) & (estimate > charted.value))
    flow_then = flows.latest(Moments(moments.stay[later], charted.time[later].astype(np.int64)), FIO2_HOLDS)
    from_flow = np.isnan(charted.value) & ~np.isnan(flow)
    from_flow[later] = (charted.value[later] == ROOM_AIR) | (estimate[later] > _fio2_of(flow_then))
    return Fio2(
        np.where(from_flow, estimate, charted.value), np.where(from_flow, flow_time, charted.time), from_flow
    )


def charted_or_estimated_fio2(hours: Hours) -> Series:
    charted, flows = hours.series("fio2"), hours.series("oxygen_flow")
    if not len(flows):
        return charted
    counts = fio2_at(hours, flows.moments, np.zeros(len(flows), bool)).from_flow
    return charted.merged(flows.with_values(_fio2_of(flows.value)).where(counts))


class GasUse(IntEnum):
    """Whether a gas gives a ratio, or why not."""

    PAIRED = 0
    NO_FIO2 = 1
    IMPOSSIBLE = 2  # it cannot have been drawn on its FiO2
    UNPROVEN = 3  # it has no FiO2, and would read as healthy on air


class Pairings(NamedTuple):
    """What goes with each reading of `pao2` or `spo2`."""

    fio2: Fio2
    ventilation: Floats
    supported: Mask
    use: Ints  # a `GasUse`


def _pairings(hours: Hours, readings: Series) -> Pairings:
    """A reading with no FiO2 is taken on air, which can prove a failure, but never a healthy lung."""
    ventilation = in_force(hours, "ventilation", readings.moments, 0).highest
    supported = ventilation >= hours.rules.least_support
    fio2 = fio2_at(hours, readings.moments, supported)
    fio2 = fio2._replace(value=np.fmax(fio2.value, ROOM_AIR))
    return Pairings(fio2, ventilation, supported, np.zeros(len(readings), np.int64))


def gas_pairings(hours: Hours) -> Pairings:
    pao2 = hours.series("pao2")
    fio2, ventilation, supported, use = _pairings(hours, pao2)
    if hours.rules.gas_without_fio2 == "skip":
        fio2 = _charted_fio2(hours, pao2.moments, FIO2_HOLDS)
        use[np.isnan(fio2.value)] = GasUse.NO_FIO2
    else:
        use[pao2.value > DRY_AIR_PRESSURE * fio2.value / 100 - LEAST_ALVEOLAR_CO2] = GasUse.IMPOSSIBLE
        use[np.isnan(fio2.time) & (100 * pao2.value >= NORMAL_PF_RATIO * ROOM_AIR)] = GasUse.UNPROVEN
    return Pairings(fio2, ventilation, supported, use)


class Gases(NamedTuple):
    """Arterial gases, each with the support and the FiO2 at its own time."""

    ratio: Series  # PaO2/FiO2 in mmHg
    pao2: Floats
    fio2: Floats
    ventilation: Floats
    supported: Mask


def gases(hours: Hours) -> Gases:
    pao2, (fio2, ventilation, supported, use) = hours.series("pao2"), hours.shared(gas_pairings)
    paired = use == GasUse.PAIRED
    ratio = pao2.with_values(np.round(100 * pao2.value / fio2.value, NOISE_DECIMALS)).where(paired)
    return Gases(ratio, pao2.value[paired], fio2.value[paired], ventilation[paired], supported[paired])


def ratios_from_spo2(hours: Hours) -> tuple[Series, Pairings]:
    """PaO2/FiO2 estimated from SpO2/FiO2 (Rice et al., Chest 2007). NaN where it proves nothing."""
    spo2 = bin_medians(hours.series("spo2"))
    spo2 = spo2.where(spo2.value <= HIGHEST_TELLING_SPO2)
    pairings = _pairings(hours, spo2)
    ratio = np.round((100 * spo2.value / pairings.fio2.value - 64) / 0.84, NOISE_DECIMALS)
    ratio[np.isnan(pairings.fio2.time) & (ratio >= NORMAL_PF_RATIO)] = np.nan
    return spo2.with_values(ratio), pairings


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
_GCS_HOLDS = {**dict.fromkeys(("gcs_eye", "gcs_verbal", "gcs_motor"), GCS_PART_HOLDS), "gcs": 0}


class GcsAssessments(NamedTuple):
    """One assessment for each time at which a part or a total of the GCS was charted."""

    total: Series  # as charted, with 1 for the speech of an intubated patient
    eye: Floats
    verbal: Floats
    motor: Floats
    intubated: Mask
    partial: Series  # 1 where a part is missing, else 0. It also has the times that give no total.


class GcsUse(IntEnum):
    """What a score takes from an assessment. From `KEPT` on, SOFA's points are `cns_carried`."""

    AS_CHARTED = 0
    ALWAYS_NORMAL = 1  # under a tube, by `intubated_gcs=normal`
    ALERT = 2  # eye and motor are normal
    ASSUMED_NORMAL = 3  # none could be tested, and the patient may be sedated. To SOFA it is no evidence.
    KEPT = 4  # the last GCS that could be tested
    BEST_VERBAL = 5  # no sedation is charted, so eye and motor count with normal speech


class CountedGcs(NamedTuple):
    """The GCS that scores use for each assessment."""

    gcs: Series
    use: Array  # a `GcsUse`
    testable: Series  # the assessments that neither a tube nor sedation hindered


def _gcs_part(hours: Hours, code: str) -> Series:
    part, refusals = hours.series(code), hours.series("refused")
    if len(refusals) and code != "gcs":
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


def assessment_sources(hours: Hours) -> dict[str, Series]:
    """For each code of the GCS, the time of its reading that goes with each assessment, or NaN."""
    charted = [_gcs_part(hours, code) for code in _GCS_HOLDS]
    every, times = aligned([one.with_values(one.time) for one in charted], list(_GCS_HOLDS.values()))
    return dict(zip(_GCS_HOLDS, map(every.with_values, times), strict=True))


def assessments(hours: Hours) -> GcsAssessments:
    *charted_parts, totals = (_gcs_part(hours, code) for code in _GCS_HOLDS)
    every, latest = aligned([*charted_parts, totals], list(_GCS_HOLDS.values()))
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
    partial = np.isnan(latest[:3]).any(axis=0) & np.isnan(charted)
    if partial.any():  # a missing part is normal at best, which can prove a failure, but never health
        speaks_or_cannot = (verbal == NORMAL_VERBAL) | (verbal == INTUBATED)
        total[partial & (eye == NORMAL_EYE) & speaks_or_cannot & (motor == NORMAL_MOTOR)] = np.nan
    known = ~np.isnan(total)
    return GcsAssessments(
        every.with_values(total).where(known),
        eye[known],
        verbal[known],
        motor[known],
        intubated[known],
        every.with_values(partial),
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
    total, eye, verbal, motor, intubated, _ = hours.shared(assessments)
    if hours.rules.intubated_gcs == "normal":
        gcs = np.where(intubated, NORMAL_GCS, total.value)
        return CountedGcs(total.with_values(gcs), intubated * GcsUse.ALWAYS_NORMAL, total.where(~intubated))

    hindered = intubated | _sedated_and_ventilated(hours, total, ~intubated & (total.value < NORMAL_GCS))
    testable = hours.remember(CarriedState.TESTABLE_GCS, total.where(~hindered))
    by_parts = eye + np.maximum(verbal, 1) + motor == total.value
    alert = by_parts & (eye == NORMAL_EYE) & (motor == NORMAL_MOTOR)
    gcs, use = np.where(hindered & alert, NORMAL_GCS, total.value), (hindered & alert) * GcsUse.ALERT
    untestable = np.flatnonzero(hindered & ~alert)
    moments, charted = total.moments.take(untestable), gcs[untestable]
    sedated = in_force(hours, "sedation", moments, SEDATION_CLEARS).highest > 0
    cleared = ~sedated & (hours.charted("sedation").up_to(moments.earlier(SEDATION_CLEARS)).count() > 0)
    # A tube hides only speech. Sedation hides eye and motor too, and so may an anaesthetic before admission.
    sedated |= moments.time < hours.stays.admitted[moments.stay] + SEDATION_CLEARS
    at_best = np.where(sedated, NORMAL_GCS, np.minimum(charted - 1 + NORMAL_VERBAL, NORMAL_GCS))
    kept = testable.latest(moments)
    untested = np.isnan(kept)
    # After a day on a ventilator with no sedation charted, eye and motor are the patient's own.
    if len(hidden := np.flatnonzero(~sedated & ~cleared & (kept > at_best))):
        a_day_ago = moments.take(hidden).earlier(SEDATION_CLEARS)
        untested[hidden] = in_force(hours, "ventilation", a_day_ago, 0).highest >= INVASIVE
    instead = np.where(untested, at_best, kept)
    raised = ~cleared & (instead > charted)
    gcs[untestable] = np.where(raised, instead, charted)
    how = np.where(untested, np.where(sedated, GcsUse.ASSUMED_NORMAL, GcsUse.BEST_VERBAL), GcsUse.KEPT)
    use[untestable] = raised * how
    return CountedGcs(total.with_values(gcs), use, testable)


SHORTEST_COVER, LONGEST_COVER = 1 * HOUR, 36 * HOUR


class UrineOutput(NamedTuple):
    per_day: Floats  # mL
    covered_ms: Floats  # NaN where there is no `per_day`
    readings: Windows
    covered_from: Floats
    irrigated: Mask


def urine_output(hours: Hours, length: int = WINDOW) -> UrineOutput:
    """Urine output per 24 h. Each reading covers the time since the one before it."""
    readings = hours.series("urine")
    after_admission = np.minimum(length, hours.end - hours.admitted)
    window = readings.over(hours.ends, after_admission)
    previous = readings.up_to(hours.ends.earlier(after_admission)).last_time()
    covered_from = np.fmax(previous, hours.admitted)
    covered_ms = window.last_time() - covered_from
    irrigated = hours.series("irrigation").over(hours.ends, length).count() > 0
    covered_ms[irrigated | (covered_ms < SHORTEST_COVER) | (covered_ms > LONGEST_COVER)] = np.nan
    per_day = np.round(window.sum() * DAY / covered_ms, NOISE_DECIMALS)
    return UrineOutput(per_day, covered_ms, window, covered_from, irrigated)
