"""The usual kinds of line in a table of points."""

from collections.abc import Callable, Mapping

import numpy as np

from windows.arrays import Floats
from windows.bands import Bands
from windows.catalogue import CATALOGUE
from windows.scores.declaration import Term
from windows.scores.spans import Span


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
        return span.of(
            labs.with_values(np.where(labs.own_unit, own(labs.value), bands(labs.value)))
        ).highest()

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
