"""Inputs that several scores derive alike."""

from collections.abc import Callable, Mapping

import numpy as np

from windows import admission_columns
from windows.arrays import Floats
from windows.bands import NOISE_DECIMALS, Bands
from windows.catalogue import INVASIVE, NONINVASIVE
from windows.coma import counted_gcs
from windows.gases import gases
from windows.hours import Hours
from windows.intervals import in_force
from windows.scores.declaration import Term
from windows.scores.spans import Span
from windows.scores.terms import by_word
from windows.series import Series
from windows.urine import urine_output

GCS_CODES = ("gcs", "gcs_eye", "gcs_verbal", "gcs_motor", "sedation")
GAS_CODES = ("pao2", "fio2", "ventilation")
DRY_AIR_PRESSURE = 760 - 47  # mmHg at sea level, less water vapour


def lowest_gcs(table: str) -> Term:
    bands = Bands(table)
    return Term("gcs", lambda span: bands(span.shared(_lowest_gcs)), GCS_CODES)


def _lowest_gcs(span: Span) -> Floats:
    return span.of(span.hours.shared(counted_gcs).gcs).lowest()


def latest_consciousness(span: Span, by_avpu: Bands, by_gcs: Bands) -> Floats:
    """The points of the last AVPU, unless the GCS is more recent."""
    avpu, gcs = span.readings("avpu"), span.of(span.hours.shared(counted_gcs).gcs)
    takes_gcs = np.isnan(avpu.last()) | (gcs.last_time() > avpu.last_time())
    return np.where(takes_gcs, by_gcs(gcs.last()), by_avpu(avpu.last()))


def urine(table: str) -> Term:
    bands = Bands(table)
    return Term("urine", lambda span: bands(span.shared(daily_urine)))


def daily_urine(span: Span) -> Floats:
    """mL since admission: scaled to 24 h like the raw variable, or their plain sum. Irrigation voids both."""
    if span.hours.rules.first_day_urine == "sum":
        urine, irrigation = (
            span.hours.series(code).over(span.stop, span.stop.time - span.admitted)
            for code in ("urine", "irrigation")
        )
        return np.where(irrigation.count() > 0, np.nan, urine.sum())
    return urine_output(span.hours.asked_at(span.stop)).per_day


def ventilation(span: Span) -> Floats:
    """The highest support since admission; NaN where the source never says."""
    highest = in_force(span.hours, "ventilation", span.stop, span.stop.time - span.admitted).highest
    unknown = admission_columns.is_unrecorded(span.hours.shared(admission_columns.unrecorded), "ventilation")
    return np.where(unknown[span.rows] & (highest == 0), np.nan, highest)


def ventilated(span: Span) -> Floats:
    """1 after any moment of what the rule `respiratory_support` counts, else 0."""
    least = NONINVASIVE if span.hours.rules.respiratory_support == "any" else INVASIVE
    support = span.shared(ventilation)
    return np.where(np.isnan(support), np.nan, support >= least)


def aa_gradients(hours: Hours, respiratory_quotient: float) -> Series:
    """Alveolar less arterial oxygen tension, in mmHg, of each gas; NaN without a PaCO2 of its time."""
    gas = hours.shared(gases)
    paco2 = hours.series("paco2").latest(gas.ratio.moments, 0)
    gradient = DRY_AIR_PRESSURE * gas.fio2 / 100 - paco2 / respiratory_quotient - gas.pao2
    return gas.ratio.with_values(np.round(np.maximum(gradient, 0), NOISE_DECIMALS))


def known(series: Series) -> Series:
    return series.where(~np.isnan(series.value))


def highest_named(code: str, points: Mapping[str, float]) -> Callable[[Span], Floats]:
    """For a fact that is a list, the most points among the words charted so far; NaN if none was."""
    look_up = by_word(code, points)

    def highest(span: Span) -> Floats:
        named = span.hours.series(code)
        if code == "chronic_disease" and span.hours.rules.chronic_disease == "coded":
            named = named.merged(span.hours.series("coded_disease"))
        return named.with_values(look_up(named.value)).up_to(span.stop).highest()

    return highest


def chronic_disease(**points: float) -> Term:
    codes = ("chronic_disease", "coded_disease")
    return Term("chronic_disease", highest_named("chronic_disease", points), codes)


def admission_type(**points: float) -> Term:
    """That of the ICU stay or, by rule and where it is given, that of the hospital stay."""
    look_up = by_word("admission_type", points)

    def of_the_type(span: Span) -> Floats:
        kind = span.fact("admission_type")
        if span.hours.rules.admission_type == "hospital":
            hospital = span.fact("hospital_admission_type")
            kind = np.where(np.isnan(hospital), kind, hospital)
        return look_up(kind)

    return Term("admission_type", of_the_type, ("admission_type", "hospital_admission_type"))


def diagnosed(*diagnoses: str) -> Callable[[Span], Floats]:
    """1 if the stay was admitted with any of these, else 0; NaN if no diagnosis was charted."""
    return highest_named("admission_diagnosis", dict.fromkeys(diagnoses, 1))
