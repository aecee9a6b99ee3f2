"""From a score's declaration to its columns."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from windows.arrays import ALWAYS, Floats, Ints, Mask
from windows.bands import NOISE_DECIMALS
from windows.carried_state import CarriedState, table_keys
from windows.catalogue import CATALOGUE
from windows.hours import Hours
from windows.logistic import to_risk
from windows.rows import FLAG, INTEGER, NUMBER, ColumnKind, Rows
from windows.scores.declaration import Detail, Scale, ScoreTable, Term
from windows.scores.spans import Span, adults


class TableTotal(NamedTuple):
    """A table's points in every row. They are NaN outside the population of its window."""

    total: Floats
    missing: Floats  # a bit for each term


def add_scores(rows: Rows, hours: Hours, scores: Mapping[str, Scale], silent: Mask) -> None:
    """`silent` marks the rows of children, and those whose window has no measurement."""
    if not scores and not hours.remembers(CarriedState.SCORES_ENABLED):
        return
    enabled = _enabled_since_start(hours, (score.number for score in scores.values()))[hours.stay]
    for name, score in scores.items():
        for suffix, values, kind in _columns(hours, score, enabled >> score.number & 1 > 0, silent):
            rows.add(f"{name}_{suffix}" if suffix else name, values, kind)


def _enabled_since_start(hours: Hours, numbers: Iterable[int]) -> Ints:
    """For each stay, a bit for each of these scores that has been enabled since hour 0.

    A score enabled later may have missed events that are now dropped, so its carried state may be wrong.
    """
    bits = np.full(hours.log.stays, sum(1 << number for number in numbers))
    so_far = hours.recall(CarriedState.SCORES_ENABLED).by_stay().last()
    bits &= np.where(hours.settled == ALWAYS, -1, np.nan_to_num(so_far).astype(np.int64))
    hours.remember(CarriedState.SCORES_ENABLED, hours.per_row(bits[hours.stay]))
    return bits


def _columns(hours: Hours, score: Scale, enabled: Mask, silent: Mask) -> Iterator[Detail]:
    totals = [
        _table_total(hours, table, table_keys(score.number, at)) for at, table in enumerate(score.all_tables)
    ]
    missing, terms = np.zeros(len(hours)), 0
    for table, summed in zip(score.all_tables, totals, strict=True):
        missing, terms = missing + summed.missing * (1 << terms), terms + len(table.terms)

    applies = ~np.isnan(missing)
    if score.tables[0].window.for_adults:  # also where the age came after the window had closed
        applies &= adults(hours)
    if score.population:
        applies &= score.population(hours)
    if any(table.window.remembers for table in score.tables):
        applies &= enabled
    known = applies
    if score.needs_a_measurement:
        known = applies & ~_without_measurements(hours, score, missing, silent)

    def shown(values: Floats, where: Mask) -> Floats:
        return np.where(where & ~np.isnan(values), np.round(values, NOISE_DECIMALS) + 0.0, np.nan)

    total = np.round(
        score.constant + sum(summed.total for summed in totals[: len(score.tables)]), NOISE_DECIMALS
    )
    yield "", shown(total, known), score.kind
    if score.risk:
        risk = score.risk(total)
        if score.log_odds_terms:
            risk = to_risk(np.log(risk / (1 - risk)) + totals[-1].total)
        yield "risk", shown(risk, known), NUMBER
    yield "missing", np.where(applies, missing, np.nan), ColumnKind("set", score.inputs)
    complete = np.all([table.window.complete(hours) for table in score.tables], axis=0)
    yield "complete", np.where(applies, complete, np.nan), FLAG
    if score.shows_terms:
        span = hours.shared(score.tables[0].window.span)
        for term in score.tables[0].terms:
            points = np.full(len(hours), np.nan)
            points[span.rows] = _counted(span, term)
            yield term.name, shown(points, known), INTEGER
    for suffix, values, kind in score.details(hours) if score.details else ():
        yield suffix, np.where(known, values, np.nan), kind


def _table_total(hours: Hours, table: ScoreTable, keys: tuple[int, int]) -> TableTotal:
    span = hours.shared(table.window.span)
    total, missing = np.zeros(len(span)), np.zeros(len(span))
    closed_everywhere = span.closes is not None and not len(span)
    for bit, term in enumerate(() if closed_everywhere else table.terms):
        total += _counted(span, term)
        missing += np.isnan(span.shared(term.points)) * (1 << bit)
    return TableTotal(span.in_every_row(keys[0], total), span.in_every_row(keys[1], missing))


def _counted(span: Span, term: Term) -> Floats:
    points = span.shared(term.points)
    unknown = span.shared(term.unknown) if callable(term.unknown) else term.unknown
    return np.where(np.isnan(points), unknown, points)


def _without_measurements(hours: Hours, score: Scale, missing: Floats, silent: Mask) -> Mask:
    """The rows in which none of the score's measured inputs is known, or whose rolling window is empty."""
    measured = sum(
        1 << bit
        for bit, name in enumerate(score.inputs)
        if name in CATALOGUE and CATALOGUE[name].kind == "measurement"
    )
    none: Mask = (np.nan_to_num(missing).astype(np.int64) & measured == measured) & (measured > 0)
    rolling = hours.shared(score.tables[0].window.span).closes is None
    return none | silent if rolling else none
