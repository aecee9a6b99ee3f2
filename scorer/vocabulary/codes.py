"""What a sender's codes mean: `codes.toml` and the words, under a site's own file."""

import re
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from importlib.resources import files
from pathlib import Path
from typing import Literal, NamedTuple
from zlib import crc32

from scorer.vocabulary.former import former_fingerprints
from scorer.vocabulary.headers import label_meaning
from scorer.vocabulary.item_map import Item, built_in_items
from scorer.vocabulary.phrases import LONGEST_TEXT
from scorer.vocabulary.site_file import SiteFile, meaning_of, read_site_file
from scorer.vocabulary.words import IGNORE, Meaning, Words, built_in
from windows.catalogue import CATALOGUE
from windows.units import conversion

__all__ = ["IGNORE", "CodeMap", "Coding", "Meaning"]

_LOINC = re.compile(r"[0-9]{1,6}-[0-9]")
_MIMIC_TABLES = ("chartevents", "labevents", "inputevents", "outputevents", "procedureevents")
# An unknown code of these systems is another test than the known one with its label: in urine, say.
_STANDARD_SYSTEMS = ("loinc", "snomed", "mdc", "mimic")


class Coding(NamedTuple):
    system: str
    code: str
    text: str = ""


def _mimic_codes(tables: dict[str, list[Item]]) -> Iterator[tuple[tuple[str, str], Meaning]]:
    """MIMIC-IV on FHIR keeps the database's item ids. An item that needs its `words` is left out."""
    for entry in (entry for table in _MIMIC_TABLES for entry in tables.get(table, ())):
        if entry.code in (*CATALOGUE, IGNORE) and not (entry.words and entry.value):
            for name in map(str, entry.items):
                yield ("mimic", name), Meaning(entry.code, entry.value, entry.arterial, name)


def _name(codings: Sequence[Coding]) -> str:
    return " ".join(coding.text or coding.code for coding in codings)[:LONGEST_TEXT]


@lru_cache(maxsize=4096)
def likely_meaning(words: Words, system: str, label: str, unit: str) -> Meaning | None:
    """What a local code that the map lacks seems to mean, if its label is sure and its unit fits."""
    found = None if system in _STANDARD_SYSTEMS else label_meaning(words, label)
    if not found or found.code == IGNORE:
        return None
    misfits = unit and CATALOGUE[found.code].range and not conversion(found.code, words.unit(unit))
    return None if misfits else found


class CodeMap:
    def __init__(self, site: Path | None = None, icu_locations: Sequence[str] = ()) -> None:
        own = read_site_file(site)
        self.words = own.words()
        self._build([own, SiteFile.model_validate(built_in("codes.toml"))], icu_locations)
        texts = [file.read_bytes() for file in (site, files("scorer.vocabulary") / "words.toml") if file]
        self.fingerprint = crc32(repr((texts, built_in("codes.toml"), self._icu)).encode())
        self.former_fingerprints = former_fingerprints(site, icu_locations)

    def _build(self, parts: list[SiteFile], icu_locations: Sequence[str]) -> None:
        """An earlier file in `parts` overrides a later one."""
        named = [*icu_locations, *(name for part in parts for name in part.icu_locations)]
        self._icu = [name.strip().casefold().replace("[", "[[]") for name in named if name.strip()]
        self._senders = {name.casefold() for part in parts for name in part.production_senders}
        self.icu_encounters = {name for part in parts for name in part.icu_encounters}
        self.not_icu_encounters = {system for part in parts for system in part.not_icu_encounters}
        layers = parts[::-1]
        self._authorities = {k.casefold(): v.casefold() for p in layers for k, v in p.authorities.items()}
        self._systems = {k.casefold(): v.casefold() for p in layers for k, v in p.systems.items()}
        self.units = {k.casefold(): v for p in layers for k, v in p.units.items()}
        self._codes = dict(_mimic_codes(built_in_items("mimic")))
        for part in layers:
            self._codes.update(_mimic_codes(part.mimic))
            self._codes.update(
                ((self._system(system), code.casefold()), meaning_of(key, code))
                for system, lists in part.codes.items()
                for key, codes in lists.items()
                for code in codes
            )
        self._known_systems = {system for system, _ in self._codes} - {""}

    def _system(self, name: str) -> str:
        return self._systems.get(name := name.casefold(), name)

    def system(self, coding: Coding) -> str:
        """The map's name for a coding's system. If that is missing or garbled, LOINC and MDC are guessed."""
        name = self._system(coding.system)
        if (name and " " not in name) or name in self._known_systems:
            return name
        return "mdc" if coding.text.startswith("MDC_") else "loinc" if _LOINC.fullmatch(coding.code) else name

    def meaning(self, codings: Iterable[Coding]) -> Meaning | None:
        """The meaning of the first coding that has one. The system `any` matches every system, or none."""
        for coding in codings:
            code = (coding.code or coding.text).casefold()
            if found := self._codes.get((self.system(coding), code)) or self._codes.get(("any", code)):
                return found
        return None

    def likely(self, codings: Sequence[Coding], unit: str) -> Meaning | None:
        """What an unmapped code seems to mean. A label may mark a row, but is too weak to score by."""
        if not codings:
            return None
        label = next((coding.text for coding in codings if coding.text), codings[0].code)
        return likely_meaning(self.words, self.system(codings[0]), label[:LONGEST_TEXT], unit[:LONGEST_TEXT])

    def drug(self, codings: Sequence[Coding]) -> Meaning | None:
        """By name as well as by code: pumps send only names, and one drug has many product codes."""
        named = self.words.drug(_name(codings))
        coded = self.meaning(codings)
        return named if coded is None or (named and named.code == coded.code) else coded

    def may_be_vasoactive(self, codings: Sequence[Coding], unit: str) -> bool:
        """Whether an infusion is of a drug that the map lacks, and that is no ordinary one."""
        return not self.drug(codings) and self.words.may_be_vasoactive(f"{_name(codings)} {unit[:60]}")

    def culture(self, codings: Sequence[Coding]) -> Meaning | None:
        if coded := self.meaning(codings):
            return coded if coded.code.endswith("culture") else None
        found = self.words.culture(_name(codings))
        return Meaning(found) if found else None

    def authority(self, name: str) -> str:
        return self._authorities.get(name := name.casefold(), name)

    def is_production(self, application: str, facility: str = "") -> bool:
        """Whether the site says that this sender's messages are real, whatever their processing id."""
        return not self._senders.isdisjoint((application.casefold(), f"{application}/{facility}".casefold()))

    def outcome(self, *dispositions: str) -> Literal["alive", "dead"] | None:
        """What a disposition's code and texts mean, if that is known."""
        meant = {self.words.answer("discharge", text[:LONGEST_TEXT]) for text in dispositions}
        return "dead" if "dead" in meant else "alive" if "alive" in meant else None

    @property
    def names_icus(self) -> bool:
        return bool(self._icu)

    def is_icu(self, *names: str) -> bool:
        """Whether a location with any of these names is an ICU. All are, unless some are named."""
        return (
            not self._icu
            or "*" in self._icu
            or any(
                fnmatchcase(name.strip().casefold(), pattern)
                for name in names
                if name
                for pattern in self._icu
            )
        )
