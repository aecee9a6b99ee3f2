"""The candidate variables of a site's table, and the columns that must not be candidates."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from coefficients.develop.screening import GIVES_AWAY, MOST_CATEGORIES
from coefficients.model.candidates import TABLE_ONLY, Candidate, Origin
from coefficients.reports.wording import label, words_by_code
from scorer.errors import UnusableInput
from scorer.studies import cells
from scorer.studies.headers import Mapped, Unmapped, map_column, parse_header
from scorer.studies.rows import check_words
from scorer.studies.site_table import SiteTable, is_named_as_id
from windows.arrays import Array, Floats
from windows.catalogue import CATALOGUE

FEWEST_STAYS_WITH_A_WORD = 10
# These have one value, even in a series.
_FACTS = {name for name, variable in CATALOGUE.items() if variable.kind == "fact"}
_NUMBERING = re.compile(r"\b(no|nr|num|number|code|key)\b")
# Known only once the stay is over.
_HINDSIGHT = re.compile(
    r"disch|outtime|death|\b(died|dead|dod|alive|(icu|hosp|hospital)?los|dnr)\b|expire|deceas|surviv|mortalit|outcome"
    r"|length of|stay (hours|days|length)|follow ?up|autops"
    r"|\b(hospital|icu) days\b|\bdays in (hospital|icu)\b"
)


@dataclass
class Offered:
    """Candidates with their columns, one value a stay."""

    candidates: list[Candidate] = field(default_factory=list)
    columns: dict[str, Floats] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    unmapped: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def candidates_of(name: str, column: str, origin: Origin | None = None) -> list[Candidate]:
    """A column of codes, such as the type of ICU, gives one candidate for each."""
    variable = CATALOGUE.get(column)
    words = words_by_code(variable) if variable and not variable.range else {}
    if len(words) <= 2:
        return [Candidate(name=name, column=column, origin=origin)]
    return [
        Candidate(name=f"{name}={words[code]}", column=column, equals=code, origin=origin)
        for code in sorted(words)
    ]


def _numbers_the_stays(values: Array, words: str) -> bool:
    """Whole numbers that never repeat, and that rise, leave no gaps or are called a number."""
    known = values[~np.isnan(values)]
    if len(known) < 20 or (known != known.round()).any() or len(np.unique(known)) < len(known):
        return False
    return bool((np.diff(known) > 0).all() or np.ptp(known) < 1.1 * len(known) or _NUMBERING.search(words))


def _refusal(site: SiteTable, header: str, values: Floats | None, was_named: bool) -> str | None:
    table = site.table
    words = re.sub(
        r"[\W_]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", header)
    ).casefold()
    if is_named_as_id(header) or (
        values is not None and _numbers_the_stays(site.per_stay(values).to_numpy(), words)
    ):
        return "an identifier"
    if _HINDSIGHT.search(words) and not was_named:
        return f"by its name {GIVES_AWAY}"
    if cells.holds_dates(table, header):
        return "a date or time"
    if values is None and len(set(cells.texts(table, header))) > MOST_CATEGORIES:
        return f"text with over {MOST_CATEGORIES} different values"
    return None


def _mapping(
    site: SiteTable, header: str, values: Floats, summary: str, changes: bool, told: str | None
) -> Mapped:
    name, unit = parse_header(header)
    if told is None:
        check_words(site.table, header, name)
    else:
        name, _, unit = (part.strip() for part in told.partition(":"))
    return map_column(name.lower(), unit, values, summary, changes)


def _add_numbers(
    offered: Offered, site: SiteTable, header: str, values: Floats, summaries: Sequence[str], told: str | None
) -> None:
    changes = site.layout.time is not None and site.varies(header)
    is_fact = (told or parse_header(header)[0]).partition(":")[0] in _FACTS
    for summary in summaries if changes and not is_fact else summaries[:1]:
        name = f"{header} ({summary})" if changes and len(summaries) > 1 else header
        try:
            column, offset, factor = _mapping(site, header, values, summary, changes and not is_fact, told)
            if column in offered.columns or column == "hour":
                raise Unmapped(f"another column already stands for {column}")
        except Unmapped as reason:
            if told:
                raise UnusableInput(f"--map {header}={told}: {reason}") from None
            # It must not be shown with the unit of the catalogue's variable of that name.
            name += " (as in the table)" * (label(name, unit=True) != label(name))
            column, offset, factor, offered.unmapped[name] = TABLE_ONLY + name, 0, 1, str(reason)
        else:
            name = column  # its values are now in the catalogue's unit, whatever the header says
        origin = Origin(header=header, summary=summary if changes else None, offset=offset, factor=factor)
        offered.columns[column] = site.column(column, origin)
        offered.candidates += candidates_of(name, column, origin)


def _add_words(offered: Offered, site: SiteTable, header: str) -> None:
    """One candidate for each word but the commonest. A rare one could give a patient away."""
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
) -> Offered:
    """`maps` gives `code` or `code:unit` for some headers."""
    table, offered = site.table, Offered()
    table.require(*maps)
    told = {cells.first_of(table, [header]): target for header, target in maps.items()}
    chosen = {cells.first_of(table, [name]) for name in named}
    roles = {cells.first_of(table, [header]): role for role, header in site.layout if isinstance(header, str)}
    for header in sorted(table.names, key=lambda header: header not in told):
        if header in roles:
            if header in chosen:
                offered.left_out[header] = f"the {roles[header]}"
            continue
        values = None if cells.holds_dates(table, header) else cells.values(table, header)
        if refusal := _refusal(site, header, values, header in chosen):
            offered.left_out[header] = refusal
        elif values is None:
            _add_words(offered, site, header)
        else:
            _add_numbers(offered, site, header, values, summaries, told.get(header))
    return offered
