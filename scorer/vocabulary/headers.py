"""What the headers, labels and cells of a site's tables say, by `headers.toml`."""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache, lru_cache

from scorer.vocabulary.phrases import Phrases, Text, words_in
from scorer.vocabulary.words import IGNORE, Meaning, Words, built_in
from windows.catalogue import CATALOGUE, DRUGS, INFUSIONS
from windows.units import conversion

_CAMEL_CASE = re.compile(r"(?<=[a-z]{2})(?=[A-Z][a-zA-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z]{2})")
_IN_BRACKETS = re.compile(r"(.+?) ?[(\[]([^()]+)[)\]]([^()]*)")
_PER_TIME = re.compile(
    r"(?:[mµμun]?c?g|ml|cc|i?[ue]|units?)(?:/kg)?/(?:h|hr|hour|min)(?:/kg)?", re.IGNORECASE
)


def _section(name: str) -> dict[str, list[str]]:
    section: dict[str, list[str]] = built_in("headers.toml")[name]
    return section


@cache
def _phrases(section: str) -> Phrases:
    return Phrases(_section(section))


def _spaced(header: str) -> str:
    return _CAMEL_CASE.sub(" ", header[:200])


@lru_cache(4096)
def header_says(header: str) -> frozenset[str]:
    """The keys of `[headers]` that a header or a file's name has.

    >>> sorted(header_says("HOSP_DISCH_TIME"))
    ['discharge', 'formal', 'hospital', 'limit', 'offset']
    """
    return frozenset(match.key for match in _phrases("headers").find(Text(_spaced(header))))


@lru_cache(4096)
def cell_says(text: str) -> frozenset[str]:
    return frozenset(match.key for match in _phrases("cells").find(Text(text)))


def is_icu(text: str) -> bool:
    return "icu" in cell_says(text) and "not_icu" not in cell_says(text)


def id_named(header: str) -> str | None:
    """`stay`, `encounter` or `patient`; or `id` if the header names an id, but not of what.

    >>> id_named("PAT_ENC_CSN_ID"), id_named("Fallnummer"), id_named("patient_weight")
    ('encounter', 'encounter', None)
    """
    lists = {key: set(names) for key, names in _section("ids").items()}
    filler, weak = lists.pop("filler"), lists.pop("weak")
    known, words = set[str]().union(*lists.values()), set[str]()
    for word in words_in(_spaced(header)):
        joined = next(([word[: -len(end)], end] for end in filler if word.removesuffix(end) in known), [word])
        words.update([word] if word in known else joined)
    if not words <= known | filler or words <= weak:
        return None
    return next((key for key, names in lists.items() if words & names), "id" if "id" in words else None)


def offset_ms(unit: str) -> int | None:
    """The length of a unit of time."""
    return next((int(ms) for ms, names in _section("milliseconds").items() if unit.lower() in names), None)


def offset_unit(header: str) -> str:
    """The unit of time that a header such as `hours_since_admission` names, if it names only one."""
    named = {ms for word in words_in(_spaced(header)) if (ms := offset_ms(word))}
    return _section("milliseconds")[str(named.pop())][0] if len(named) == 1 else ""


def is_rate(unit: str) -> bool:
    """Whether a unit is one of a running drug: a mass or a volume in a time."""
    return bool(conversion(DRUGS[0], unit[:60]) or _PER_TIME.fullmatch(unit.replace(" ", "")))


def names_and_units(header: str) -> Iterator[tuple[str, str]]:
    """The ways to read a header as a name and then a unit, the longest unit first.

    >>> list(names_and_units("crea_mg_dl"))
    [('crea', 'mg/dl'), ('crea mg', 'dl')]
    """
    header = unicodedata.normalize("NFKC", header.strip()[:200])
    if bracketed := _IN_BRACKETS.fullmatch(header):
        yield bracketed[1] + bracketed[3], bracketed[2]
        return
    parts = [part for part in re.split(r"[\s_]+", header) if part.lower() not in ("per", "in")]
    for cut in range(max(len(parts) - 3, 1), len(parts)):
        yield " ".join(parts[:cut]), "/".join(parts[cut:])


def _without(section: str, name: str) -> str:
    return " ".join(word for word in words_in(_spaced(name)) if word not in _section("beside")[section])


def _named(words: Words, name: str) -> Meaning | None:
    if found := words.label(name) or words.label(_spaced(name)):
        return found
    said = _without("flag", name)
    for key, labels in _section("flags").items():
        if said in labels:
            code, _, value = key.partition(" ")
            return Meaning(code, value, name=said)
    drug = words.drug(bare := _without("drug", name))
    # Not an antibiotic or a sedative by its bare name, which may be that of its level in the blood.
    is_bare = bare == " ".join(words_in(_spaced(name)))
    return drug if drug and drug.code in INFUSIONS and drug.name == bare and not is_bare else None


def label_meaning(words: Words, label: str) -> Meaning | None:
    """What a label or a wide table's header surely means, with the unit that ends it.

    >>> found = label_meaning(Words(), "norepi_rate_mcg_kg_min")
    >>> found.code, found.unit
    ('norepinephrine', 'mcg/kg/min')
    """
    for name, unit in names_and_units(label):
        found = _named(words, name) or (words.drug(name) if is_rate(unit) and name.isalpha() else None)
        if found and found.code != IGNORE and found.code in CATALOGUE:
            fits = is_rate(unit) if found.code in INFUSIONS else conversion(found.code, words.unit(unit))
            if fits:  # a score has no unit to name
                return found._replace(unit="" if CATALOGUE[found.code].whole else unit)
    return _named(words, label)


def fact_meaning(words: Words, header: str) -> Meaning | None:
    """The age, sex, weight or height that a header such as `AGE_AT_ADMISSION` names."""
    found = label_meaning(words, header) or label_meaning(words, _without("fact", header))
    return found if found and found.code in ("age", "sex", "weight", "height") else None
