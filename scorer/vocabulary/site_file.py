"""A site's own file, given as `--codes` or `--items`: one file may hold every section."""

import tomllib
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from scorer.errors import UnusableInput
from scorer.io.options import MAX_RETURN_HOURS
from scorer.vocabulary.alert_limits import AlertLimits
from scorer.vocabulary.item_map import SOURCES, SPECIMEN, Item, built_in_items, compiled
from scorer.vocabulary.phrases import OTHER
from scorer.vocabulary.table_map import FileOptions, MapSection, TableMap, check_pattern
from scorer.vocabulary.words import AIRWAY, IGNORE, Meaning, Words, built_in
from windows.catalogue import CATALOGUE

_STAY_CODES = ("admit", "transfer", "discharge", "hospital_outcome", "tick")  # only movements give these

_Lists = dict[str, list[str]]


class ExportOptions(FileOptions):
    """Options for all tables. A command's own options come before them."""

    return_hours: float | None = Field(default=None, ge=0, le=MAX_RETURN_HOURS)


class SiteFile(BaseModel):
    """The sections of `codes.toml`, of `words.toml`, of the item maps and of a map of tables."""

    model_config = MapSection.model_config

    icu_locations: list[str] = []
    death_dispositions: list[str] = []
    alive_dispositions: list[str] = []
    production_senders: list[str] = []
    icu_encounters: list[str] = []
    not_icu_encounters: list[str] = []
    authorities: dict[str, str] = {}
    systems: dict[str, str] = {}
    codes: dict[str, _Lists] = {}
    units: dict[str, str] = {}

    drugs: _Lists = {}
    routes: _Lists = {}
    cultures: _Lists = {}
    specimens: _Lists = {}
    qualifiers: _Lists = {}
    states: _Lists = {}
    answers: dict[str, _Lists] = {}
    labels: _Lists = {}

    alerts: AlertLimits = AlertLimits()

    mimic: dict[str, list[Item]] = {}
    eicu: dict[str, list[Item]] = {}
    challenge2012: dict[str, list[Item]] = {}

    reading: ExportOptions = ExportOptions()
    tables: dict[str, TableMap] = {}

    def over(self, base: "SiteFile") -> "SiteFile":
        """This file's entries, before those of a shipped or drafted map. The tables are that map's."""
        own = self.model_dump(exclude_unset=True, exclude={"tables"})
        return SiteFile.model_validate(_merged(own, base.model_dump(exclude_unset=True)))

    def words(self) -> Words:
        # A short disposition is a code, which must match whole.
        listed = {
            f"{outcome} listed": [name if len(name) > 3 else f"^{name}$" for name in names]
            for outcome, names in (("dead", self.death_dispositions), ("alive", self.alive_dispositions))
        }
        answers = self.answers | {"discharge": listed | self.answers.get("discharge", {})}
        return Words(dict(self) | {"answers": answers})


def _merged(first: Any, second: Any) -> Any:
    if isinstance(first, dict) and isinstance(second, dict):
        return {key: _merged(first.get(key), second.get(key)) for key in first | second}
    if isinstance(first, list) and isinstance(second, list):
        return first + second
    return second if first is None else first


def meaning_of(key: str, name: str = "") -> Meaning:
    """What a key such as `creatinine`, `rrt on` or `pao2 arterial` stands for."""
    code, _, value = key.lower().partition(" ")
    if code != IGNORE and (code not in CATALOGUE or code in _STAY_CODES):
        raise ValueError(f"{code!r} is not a code that a result can have")
    if value == "arterial":
        return Meaning(code, arterial=True, name=name)
    if value and (code == IGNORE or not _is_word(code, value)):
        raise ValueError(f"{code} has no value {value!r}")
    return Meaning(code, value, name=name)


def _is_word(code: str, word: str) -> bool:
    return word in CATALOGUE[code].words or (code == "ventilation" and word in AIRWAY)


def read_site_file(path: Path | None) -> SiteFile:
    if path is None:
        return SiteFile()
    try:
        text = path.read_text("utf-8-sig")
    except (OSError, ValueError) as error:
        raise UnusableInput(f"{path} cannot be read as TOML: {error}") from None
    return parse_site_file(text, str(path))


def parse_site_file(text: str, name: str) -> SiteFile:
    try:
        content = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise UnusableInput(f"{name} cannot be read as TOML: {error}") from None
    try:
        site = SiteFile.model_validate(content)
        _check_words(site)
        _check_items(site)
    except ValidationError as error:
        first = error.errors()[0]
        cause, place = first["msg"].removeprefix("Value error, "), first["loc"]
        if first["type"] == "extra_forbidden" and len(place) == 1:
            cause += f"; the sections are {', '.join(SiteFile.model_fields)}"
        elif first["type"] == "extra_forbidden" and place[0] == "tables" and len(place) == 3:
            cause += f"; the keys are {', '.join(TableMap.model_fields)}"
        raise UnusableInput(f"{name}: {'.'.join(map(str, place))}: {cause}") from None
    except ValueError as error:
        raise UnusableInput(f"{name}: {error}") from None
    return site


def _check_words(site: SiteFile) -> None:
    for lists in (*site.codes.values(), site.drugs, site.cultures, site.labels):
        for key in lists.keys() - {OTHER}:
            meaning_of(key)
    for section in ("routes", "specimens", "qualifiers", "states"):
        known = built_in("words.toml")[section]
        for key in getattr(site, section).keys() - {OTHER, *known}:
            raise ValueError(f"{section} has no key {key!r}; use {', '.join(known)}")
    for code, lists in site.answers.items():
        for key in lists.keys() - {OTHER}:
            answer = key.lower().partition(" ")[0]
            if code not in CATALOGUE or not (answer.isdecimal() or _is_word(code, answer)):
                raise ValueError(f"{key!r} is not a value of {code!r}")


def _check_items(site: SiteFile) -> None:
    for source in SOURCES:
        for table, entries in getattr(site, source).items():
            if table not in (known := built_in_items(source)):
                raise ValueError(f"{source} has no items in {table!r}; use {', '.join(known)}")
            for entry in entries:
                _check_entry(entry, f"{source}.{table}")
    for table, mapped in site.tables.items():
        for label, item in mapped.items.items():
            try:
                if item.code != SPECIMEN:
                    meaning_of(item.code)
            except ValueError as error:
                raise ValueError(f"tables.{table}.items: {label!r}: {error}") from None


def _check_entry(entry: Item, where: str) -> None:
    if entry.code not in (*CATALOGUE, IGNORE, SPECIMEN):
        raise ValueError(f"{where}: unknown code {entry.code!r}")
    if not entry.items and not entry.pattern and not entry.drugs:
        raise ValueError(f"{where}: the entry for {entry.code} needs `items` or a `pattern`")
    for pattern in (entry.pattern, *entry.words):
        check_pattern(pattern, compiled, f"{where}: ")
