"""The candidate variables of a site's table, and the columns that must not be candidates."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from coefficients.develop.screening import GIVES_AWAY, MOST_CATEGORIES
from coefficients.model.candidates import TABLE_ONLY, Candidate, Origin
from coefficients.reports.wording import label
from scorer.errors import UnusableInput
from scorer.studies import cells
from scorer.studies.headers import Mapped, Unmapped, map_column, parse_header
from scorer.studies.site_table import SiteTable, is_named_as_id
from scorer.studies.table_rows import check_words
from windows.arrays import Array, Floats
from windows.catalogue import CATALOGUE

FEWEST_STAYS_WITH_A_WORD = 10
# These have one value, even in a series.
_FACTS = {name for name, variable in CATALOGUE.items() if variable.kind == "fact"}
_NUMBERING = re.compile(r"\b(no|nr|num|number|code|key)\b")
# Headers of values that are known only when the stay is over.
_LEAKS_OUTCOME = re.compile(
    r"disch|outtime|death|\b(died|dead|dod|alive|(icu|hosp|hospital)?los|dnr)\b|expire|deceas|surviv|mortalit|outcome"
    r"|length of|stay (hours|days|length)|follow ?up|autops"
    r"|\b(hospital|icu) days\b|\bdays in (hospital|icu)\b"
)


@dataclass
class CandidateSet:
    """The candidate variables that the data offer. Each column has one value for each stay."""

    candidates: list[Candidate] = field(default_factory=list)
    columns: dict[str, Floats] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)  # the reason for each header
    unmapped: dict[str, str] = field(default_factory=dict)  # why events cannot supply a candidate
    notes: list[str] = field(default_factory=list)


def candidates_of(name: str, column: str, origin: Origin | None = None) -> list[Candidate]:
    """A column of codes, such as the type of ICU, gives one candidate for each."""
    variable = CATALOGUE.get(column)
    words = variable.word_of if variable and not variable.range else {}
    if len(words) <= 2:
        return [Candidate(name=name, column=column, origin=origin)]
    return [
        Candidate(name=f"{name}={words[code]}", column=column, equals=code, origin=origin)
        for code in sorted(words)
    ]


def _looks_like_id(values: Array, words: str) -> bool:
    """An id is whole and never repeats. It also rises, or has few gaps, or its header calls it a number."""
    known = values[~np.isnan(values)]
    if len(known) < 20 or (known != known.round()).any() or len(np.unique(known)) < len(known):
        return False
    return bool((np.diff(known) > 0).all() or np.ptp(known) < 1.1 * len(known) or _NUMBERING.search(words))


def _reason_to_exclude(site: SiteTable, header: str, values: Floats | None, was_named: bool) -> str | None:
    table = site.table
    words = re.sub(
        r"[\W_]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", header)
    ).casefold()
    if is_named_as_id(header) or (
        values is not None and _looks_like_id(site.per_stay(values).to_numpy(), words)
    ):
        return "an identifier"
    if _LEAKS_OUTCOME.search(words) and not was_named:
        return f"by its name {GIVES_AWAY}"
    if cells.holds_dates(table, header):
        return "a date or time"
    if values is None and len(set(cells.texts(table, header))) > MOST_CATEGORIES:
        return f"text with over {MOST_CATEGORIES} different values"
    return None


def _mapping(
    site: SiteTable, header: str, values: Floats, summary: str, changes: bool, target: str | None
) -> Mapped:
    name, unit = parse_header(header)
    if target is None:
        check_words(site.table, header, name)
    else:
        name, _, unit = (part.strip() for part in target.partition(":"))
    return map_column(name.lower(), unit, values, summary, changes)


def _add_numbers(
    offered: CandidateSet,
    site: SiteTable,
    header: str,
    values: Floats,
    summaries: Sequence[str],
    target: str | None,
) -> None:
    changes = site.layout.time is not None and site.varies(header)
    is_fact = (target or parse_header(header)[0]).partition(":")[0] in _FACTS
    for summary in summaries if changes and not is_fact else summaries[:1]:
        name = f"{header} ({summary})" if changes and len(summaries) > 1 else header
        try:
            column, offset, factor = _mapping(site, header, values, summary, changes and not is_fact, target)
            if column in offered.columns or column == "hour":
                raise Unmapped(f"another column already stands for {column}")
        except Unmapped as reason:
            if target:
                raise UnusableInput(f"--map {header}={target}: {reason}") from None
            # A report must not show it with the unit of the catalogue's variable of that name.
            if label(name, unit=True) != label(name):
                name += " (as in the table)"
            column, offset, factor, offered.unmapped[name] = TABLE_ONLY + name, 0, 1, str(reason)
        else:
            name = column  # its values are now in the catalogue's unit, whatever the header says
        origin = Origin(header=header, summary=summary if changes else None, offset=offset, factor=factor)
        offered.columns[column] = site.column(column, origin)
        offered.candidates += candidates_of(name, column, origin)


def _add_words(offered: CandidateSet, site: SiteTable, header: str) -> None:
    """One candidate for each word except the commonest, and rare ones that could identify a patient."""
    words = pd.Series(cells.texts(site.table, header), dtype=str).str.casefold()
    stays = site.per_stay(words.mask(words == "").to_numpy()).value_counts().sort_index()
    common = stays[stays >= FEWEST_STAYS_WITH_A_WORD].sort_values(ascending=False, kind="stable").index[1:]
    for word in common:
        name = f"{header}={word}"
        origin = Origin(header=header, word=word, summary="first" if site.layout.time else None)
        offered.columns[TABLE_ONLY + name] = site.column(TABLE_ONLY + name, origin)
        offered.candidates.append(Candidate(name=name, column=TABLE_ONLY + name, origin=origin))
        offered.unmapped[name] = "events have no such variable"
    if common.empty:
        rare = f"text without two values that {FEWEST_STAYS_WITH_A_WORD} stays each have"
        offered.left_out[header] = rare if len(stays) > 1 else "constant"


def table_candidates(
    site: SiteTable, summaries: Sequence[str], named: Sequence[str], maps: Mapping[str, str]
) -> CandidateSet:
    """`maps` gives `code` or `code:unit` for some headers."""
    table, offered = site.table, CandidateSet()
    table.require(*maps)
    targets = {cells.first_of(table, [header]): code for header, code in maps.items()}
    chosen = {cells.first_of(table, [name]) for name in named}
    roles = {cells.first_of(table, [header]): role for role, header in site.layout if isinstance(header, str)}
    for header in sorted(table.names, key=lambda header: header not in targets):
        if header in roles:
            if header in chosen:
                offered.left_out[header] = f"the {roles[header]}"
            continue
        values = None if cells.holds_dates(table, header) else cells.values(table, header)
        if reason := _reason_to_exclude(site, header, values, header in chosen):
            offered.left_out[header] = reason
        elif values is None:
            _add_words(offered, site, header)
        else:
            _add_numbers(offered, site, header, values, summaries, targets.get(header))
    return offered
