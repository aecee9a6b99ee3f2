"""The terms that tables of points are built from, and the inputs that several scores share."""

from collections.abc import Callable, Mapping

import numpy as np

from windows import admission_columns
from windows.arrays import Floats
from windows.bands import NOISE_DECIMALS, Bands
from windows.catalogue import CATALOGUE
from windows.derived import DRY_AIR_PRESSURE, counted_gcs, gases, urine_output
from windows.hours import Hours
from windows.intervals import in_force
from windows.scores.declaration import Term
from windows.scores.spans import Span
from windows.series import Series


def worst(variable: str, table: str, decimals: int | None = None) -> Term:
    """The points of the window's lowest reading or its highest, whichever has more."""
    bands = Bands(table)

    def points(span: Span) -> Floats:
        lowest, highest = span.extremes(variable)
        if decimals is not None:
            lowest, highest = np.round(lowest, decimals), np.round(highest, decimals)
        return np.fmax(bands(lowest), bands(highest))

    return Term(variable, points)


def worst_as_charted(variable: str, table: str, table_in_own_unit: str) -> Term:
    """For a lab with a table in each of two units, whose rounded cut points do not quite convert."""
    bands, own = Bands(table), Bands(table_in_own_unit)

    def points(span: Span) -> Floats:
        labs = span.hours.charted(variable)
        scored = labs.with_values(np.where(labs.own_unit, own(labs.value), bands(labs.value)))
        return span.of(scored).highest()

    return Term(variable, points)


def by_age(group: Bands, *terms: Term) -> Term:
    """One term for each age group. `group` gives the term's index from the age."""

    def points(span: Span) -> Floats:
        return choose(group(span.fact("age")), [term.points(span) for term in terms])

    return Term(terms[0].name, points)


def worst_by_age(variable: str, group: Bands, *tables: str) -> Term:
    return by_age(group, *(worst(variable, table) for table in tables))


def latest(variable: str, table: str, unknown: float = 0) -> Term:
    bands = Bands(table)
    return Term(variable, lambda span: bands(span.readings(variable).last()), unknown=unknown)


def fact(code: str, table: str, unknown: float = 0) -> Term:
    bands = Bands(table)
    return Term(code, lambda span: bands(span.fact(code)), unknown=unknown)


def fact_in_words(code: str, **points: float) -> Term:
    look_up = by_word(code, points)
    return Term(code, lambda span: look_up(span.fact(code)))


def worst_in_words(code: str, **points: float) -> Term:
    """For a code whose words rise with severity."""
    look_up = by_word(code, points)
    return Term(code, lambda span: look_up(span.readings(code).highest()))


def by_word(code: str, points: Mapping[str, float]) -> Callable[[Floats], Floats]:
    """From a code's values to the points of their words; a word that is not given has none."""
    words = CATALOGUE[code].words
    table = np.zeros(int(max(words.values())) + 2)
    table[[int(words[word]) for word in points]] = list(points.values())
    table[-1] = np.nan
    return lambda values: table[np.fmax(values, -1).astype(np.int64)]


def choose(index: Floats, choices: list[Floats]) -> Floats:
    """For each row the choice of that index, or NaN without one."""
    chosen = np.choose(np.fmax(index, 0).astype(np.int64), choices)
    return np.where(np.isnan(index), np.nan, chosen)


GCS_CODES = ("gcs", "gcs_eye", "gcs_verbal", "gcs_motor", "sedation")
GAS_CODES = ("pao2", "fio2", "ventilation")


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
    """1 if the patient has had the support that the rule `respiratory_support` counts, else 0."""
    support = span.shared(ventilation)
    return np.where(np.isnan(support), np.nan, support >= span.hours.rules.least_support)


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
    """Points for the ICU admission's type. A rule can choose the hospital admission's, where it is given."""
    look_up = by_word("admission_type", points)

    def of_the_type(span: Span) -> Floats:
        kind = span.fact("admission_type")
        if span.hours.rules.admission_type == "hospital":
            hospital = span.fact("hospital_admission_type")
            kind = np.where(np.isnan(hospital), kind, hospital)
        return look_up(kind)

    return Term("admission_type", of_the_type, ("admission_type", "hospital_admission_type"))


def diagnosed(diagnoses: str) -> Callable[[Span], Floats]:
    """1 if admitted with any of these space-separated diagnoses, else 0; NaN if none is charted."""
    return highest_named("admission_diagnosis", dict.fromkeys(diagnoses.split(), 1))
