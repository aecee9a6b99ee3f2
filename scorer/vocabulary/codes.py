"""The code map: the built-in `codes.toml`, and a site's file of the same form."""

import re
import tomllib
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

from pydantic import BaseModel, ConfigDict, ValidationError

from scorer.errors import UnusableInput
from windows.catalogue import CATALOGUE

IGNORE = "ignore"
_STAY_CODES = ("admit", "transfer", "discharge", "hospital_outcome", "tick")  # only movements give these
_LOINC = re.compile(r"[0-9]{1,6}-[0-9]")
_LONGEST_NAME = 300
_DRUG_NAMES = tomllib.loads((files("scorer.vocabulary") / "items" / "names.toml").read_text("utf-8"))

_Lists = dict[str, list[str]]


class Coding(NamedTuple):
    system: str
    code: str
    text: str = ""


class Meaning(NamedTuple):
    """What a sender's code stands for: a code of the catalogue, and sometimes its value."""

    code: str
    value: str = ""  # which the sender's code implies
    arterial: bool = False  # it counts only if the specimen is
    name: str = ""  # the code or word that matched, which tells one drug from another of its kind


class _File(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    icu_locations: list[str] = []
    death_dispositions: list[str] = []
    not_icu_encounters: list[str] = []
    authorities: dict[str, str] = {}
    systems: dict[str, str] = {}
    codes: dict[str, _Lists] = {}
    drugs: _Lists = {}
    cultures: _Lists = {}
    answers: dict[str, _Lists] = {}
    units: dict[str, str] = {}


def _words(text: str) -> str:
    return " " + " ".join(re.findall(r"[^\W_]+", text[:_LONGEST_NAME].casefold())) + " "


def _meaning(key: str, name: str) -> Meaning:
    code, _, value = key.lower().partition(" ")
    if code != IGNORE and (code not in CATALOGUE or code in _STAY_CODES):
        raise ValueError(f"{code!r} is not a code that a result can have")
    if value == "arterial":
        return Meaning(code, arterial=True, name=name)
    if value and (code == IGNORE or value not in CATALOGUE[code].words):
        raise ValueError(f"{code} has no value {value!r}")
    return Meaning(code, value, name=name)


def _answer(code: str, key: str) -> str:
    answer = key.lower().partition(" ")[0]  # what follows lets one answer stand twice in the order
    if code not in CATALOGUE or not (answer.isdecimal() or answer in CATALOGUE[code].words):
        raise ValueError(f"{key!r} is not a value of {code!r}")
    return answer


def _by_words(lists: Iterable[_Lists]) -> list[tuple[str, Meaning]]:
    return [
        (_words(name), _meaning(key, name)) for one in lists for key, names in one.items() for name in names
    ]


def _first_match(known: Sequence[tuple[str, Meaning]], text: str) -> Meaning | None:
    words = _words(text)
    return next((meaning for phrase, meaning in known if phrase in words), None)


def _antibiotic(name: str) -> Meaning | None:
    match = re.search(rf"\w*(?:{_DRUG_NAMES['antibacterials']})\w*", name, re.IGNORECASE)
    if match is None:
        return None
    local = re.search(_DRUG_NAMES["not_systemic"], name, re.IGNORECASE)
    return Meaning(IGNORE if local else "antibiotic", name=match[0].lower())


class CodeMap:
    def __init__(self, site: Path | None = None, icu_locations: Sequence[str] = ()) -> None:
        try:
            texts = [site.read_text("utf-8-sig")] if site else []
            texts.append((files("scorer.vocabulary") / "codes.toml").read_text("utf-8"))
            self._build([_File.model_validate(tomllib.loads(text)) for text in texts], icu_locations)
        except ValidationError as error:
            first = error.errors()[0]
            raise UnusableInput(f"{site}: {'.'.join(map(str, first['loc']))}: {first['msg']}") from None
        except ValueError as error:
            raise UnusableInput(f"{site}: {error}") from None
        self.fingerprint = crc32(repr((texts, self._icu)).encode())
        self.drug_named = lru_cache(4096)(lambda text: _first_match(self._drugs, text) or _antibiotic(text))
        self.culture_named = lru_cache(4096)(lambda text: _first_match(self._cultures, text))

    def _build(self, parts: list[_File], icu_locations: Sequence[str]) -> None:
        """An earlier file in `parts` overrides a later one."""
        named = [*icu_locations, *(name for part in parts for name in part.icu_locations)]
        self._icu = [name.strip().casefold().replace("[", "[[]") for name in named if name.strip()]
        self._deaths = {name.casefold() for part in parts for name in part.death_dispositions}
        self.not_icu_encounters = {system for part in parts for system in part.not_icu_encounters}
        layers = parts[::-1]
        self._authorities = {k.casefold(): v.casefold() for p in layers for k, v in p.authorities.items()}
        self._systems = {k.casefold(): v.casefold() for p in layers for k, v in p.systems.items()}
        self.units = {k.casefold(): v for p in layers for k, v in p.units.items()}
        self._codes = {
            (self._system(system), code.casefold()): _meaning(key, code)
            for part in layers
            for system, lists in part.codes.items()
            for key, codes in lists.items()
            for code in codes
        }
        self._known_systems = {system for system, _ in self._codes} - {""}
        self._drugs = _by_words(part.drugs for part in parts)
        self._cultures = _by_words(part.cultures for part in parts)
        self._answers: dict[str, list[tuple[str, Meaning]]] = {}
        for code, lists in (entry for part in parts for entry in part.answers.items()):
            self._answers.setdefault(code, []).extend(
                (_words(name), Meaning(code, _answer(code, key))) for key in lists for name in lists[key]
            )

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

    def drug(self, codings: Sequence[Coding]) -> Meaning | None:
        """By name as well as by code: pumps send only names, and one drug has many product codes."""
        named = self.drug_named(" ".join(coding.text or coding.code for coding in codings)[:_LONGEST_NAME])
        coded = self.meaning(codings)
        return named if coded is None or (named and named.code == coded.code) else coded

    def culture(self, codings: Sequence[Coding]) -> Meaning | None:
        if coded := self.meaning(codings):
            return coded if coded.code.endswith("culture") else None
        name = " ".join(coding.text or coding.code for coding in codings)[:_LONGEST_NAME]
        found = self.culture_named(name)
        if found and found.code == "screening_culture" and "cultur" not in name.casefold():
            return None  # a drug screen, say
        return found if found and found.code != IGNORE else None

    def answer(self, code: str, text: str) -> str | None:
        found = _first_match(self._answers.get(code, ()), text)
        return found.value if found else None

    def authority(self, name: str) -> str:
        return self._authorities.get(name := name.casefold(), name)

    def is_death(self, *dispositions: str) -> bool:
        """Whether a disposition means death. A code must match whole; a word may be part of a phrase."""
        return any(
            death == name.casefold() or (len(death) > 3 and _words(death) in _words(name))
            for name in dispositions
            for death in self._deaths
        )

    @property
    def names_icus(self) -> bool:
        return bool(self._icu)

    def is_icu(self, *names: str) -> bool:
        """Whether a location with any of these names is an ICU. All are, unless some are named."""
        return (
            not self._icu
            or "*" in self._icu
            or any(fnmatchcase(name.casefold(), pattern) for name in names if name for pattern in self._icu)
        )
