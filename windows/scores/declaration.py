"""What a score is: tables of terms, each table over one window."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from windows.arrays import Array, Floats, Mask
from windows.hours import Hours
from windows.rows import INTEGER, ColumnKind
from windows.scores import NAMES
from windows.scores.spans import ScoreWindow, Span

if TYPE_CHECKING:
    from windows.scores.site_table import SitePoints

Points = Callable[[Span], Floats]
Detail = tuple[str, Array, ColumnKind]  # a further column, named `<score>_<detail>`


@dataclass(frozen=True, eq=False)
class Term:
    """One line of a published table."""

    name: str  # as listed in `<score>_missing`
    points: Points  # NaN where the input is missing
    codes: tuple[str, ...] = ()  # the events that it reads, if not just those of its name
    unknown: float | Points = 0  # what counts where it is missing; NaN makes the score null


class ScoreTable:
    """Terms that are summed over one window."""

    def __init__(self, window: ScoreWindow, *terms: Term) -> None:
        self.window, self.terms = window, terms


@dataclass(frozen=True)
class Scale:
    """A published score: `constant` plus the totals of its tables."""

    title: str
    number: int  # 0-26; snapshots file its carried state under it, so never change or reuse one
    tables: tuple[ScoreTable, ...]
    constant: float = 0
    kind: ColumnKind = INTEGER
    needs_a_measurement: bool = True  # null without one, so that a dead feed does not look healthy
    population: Callable[[Hours], Mask] | None = None  # narrows the population of its windows
    risk: Callable[[Floats], Floats] | None = None  # from the score
    log_odds_terms: ScoreTable | None = None  # what the risk takes besides the score
    shows_terms: bool = False  # each term's points get a column
    details: Callable[[Hours], Iterable[Detail]] | None = None
    on_site_table: Callable[["SitePoints"], "Scale"] | None = None

    @property
    def all_tables(self) -> tuple[ScoreTable, ...]:
        return (*self.tables, self.log_odds_terms) if self.log_odds_terms else self.tables

    @property
    def inputs(self) -> tuple[str, ...]:
        return tuple(term.name for table in self.all_tables for term in table.terms)

    @property
    def codes(self) -> frozenset[str]:
        terms = [term.codes or (term.name,) for table in self.all_tables for term in table.terms]
        return frozenset().union(*terms, *(table.window.codes for table in self.all_tables))

    @property
    def reach_ms(self) -> int:
        """How far before a row's end its windows can start."""
        return max(table.window.reach_ms for table in self.all_tables)


@cache
def declared(name: str) -> Scale:
    if name not in NAMES:
        raise ValueError(f"unknown score {name!r}: use {', '.join(NAMES)}")
    score: Scale = import_module(f"windows.scores.published.{name}").SCORE
    return score
