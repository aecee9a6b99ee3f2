"""What a mapped table's labels and values mean: by the map, or else by the vocabulary."""

import math
import re
from collections.abc import Callable
from dataclasses import replace
from functools import cache, cached_property, lru_cache
from typing import NamedTuple

from scorer.interop.observations import written_result
from scorer.interop.values import running, stopped
from scorer.io.numbers import message_number
from scorer.sources.tables.facts import flag_in
from scorer.vocabulary.codes import CodeMap, Coding
from scorer.vocabulary.headers import is_rate, label_meaning, names_and_units
from scorer.vocabulary.item_map import SPECIMEN, Item, Items, built_in_items
from scorer.vocabulary.site_file import SiteFile, meaning_of
from scorer.vocabulary.table_map import TableItem, TableMap
from scorer.vocabulary.words import IGNORE, Meaning, Value
from windows.catalogue import CATALOGUE, INFUSIONS

_MIMIC_TABLES = ("chartevents", "labevents", "inputevents", "outputevents", "procedureevents")
_NUMBER_AND_UNIT = re.compile(r"([0-9]+(?:[.,][0-9]{1,2})?|0?[.,][0-9]+) ?([^\W\d].*)")
_LOINC = re.compile(r"[0-9]{1,6}-[0-9]")


class Known(NamedTuple):
    """What a label stands for."""

    item: Item
    name: str = ""  # which tells one drug from another of its kind
    concentration: str = ""
    unit_column: str = ""
    needs_rate: bool = False  # among other labels, a drug's name may be that of its level in the blood

    @property
    def key(self) -> str:
        """As a map writes it."""
        return f"{self.item.code} {'arterial' if self.item.arterial else self.item.value}".strip()


IGNORED = Known(Item(IGNORE))


def _known(meaning: Meaning) -> Known:
    item = Item(meaning.code, unit=meaning.unit, value=meaning.value, arterial=meaning.arterial)
    return Known(item, meaning.name)


class Meanings:
    def __init__(self, site: SiteFile) -> None:
        self._site, self.words = site, site.words()
        self.guess, self._in_words = cache(self._guess), lru_cache(4096)(self._read_words)

    @cached_property
    def _mimic(self) -> list[Items]:
        own = self._site.mimic
        built_in = built_in_items("mimic")
        return [Items(built_in[name], own.get(name, ()), self.words) for name in _MIMIC_TABLES]

    @cached_property
    def _codes(self) -> CodeMap:
        return CodeMap()

    def _guess(self, label: str, of_drugs: bool) -> Known | None:
        words = self.words
        drug = words.drug(label)
        if drug:
            drug = drug._replace(unit=next((unit for _, unit in names_and_units(label) if is_rate(unit)), ""))
        if of_drugs:
            return drug and _known(drug)
        found = self._codes.meaning([Coding("loinc", label)]) if _LOINC.fullmatch(label) else None
        if found := found or label_meaning(words, label):
            return _known(found)
        if "names_specimen" in words.qualifiers(label):
            return Known(Item(SPECIMEN))
        if culture := words.culture(label):
            return Known(Item(culture))
        return _known(drug)._replace(needs_rate=not drug.unit) if drug and drug.code in INFUSIONS else None

    def listed(self, label: str, given: TableItem) -> Known:
        meaning = Meaning(SPECIMEN) if given.code == SPECIMEN else meaning_of(given.code)
        # A header's own unit holds, unless the map names another.
        guess = self.guess(label, meaning.code in INFUSIONS)
        guess = guess if guess and guess.item.code == meaning.code else Known(Item(meaning.code), label)
        item = replace(_known(meaning).item, unit=given.unit or guess.item.unit, words=given.words)
        return Known(item, guess.name, given.concentration, given.unit_column)

    def of_table(self, spec: TableMap) -> Callable[[str], Known | None]:
        listed = {label.strip().casefold(): self.listed(label, item) for label, item in spec.items.items()}

        @cache
        def find(label: str) -> Known | None:
            if not label:
                return IGNORED
            if known := listed.get(label.casefold()):
                return known
            if spec.database and label.isdecimal():
                found = (items.entry(label) for items in self._mimic)
                item = next((item for item in found if item.code != IGNORE), IGNORED.item)
                if item.code == "ventilation" and item.answers:  # the number of a mode does not tell which
                    item = replace(item, words={r"^[0-9.]+$": IGNORE} | item.words)
                return Known(item, label)
            return self.guess(label, bool(spec.drug))

        return find

    def value(self, item: Item, text: str) -> tuple[float, str, str]:
        """The number or the word that a cell's text stands for, and any unit in it. `ignore` is no event."""
        if item.code == SPECIMEN:
            return math.nan, text, ""
        if (item.words or item.answers) and (meant := item.meaning(text, self.words)) is not None:
            number = message_number(meant)
            return number, meant if math.isnan(number) else "", ""
        return self._in_words(item.code, item.value, text[:200])

    def _read_words(self, code: str, implied: str, text: str) -> tuple[float, str, str]:
        variable = CATALOGUE[code]
        value: Value = None
        is_state = bool(implied) or "on" in variable.words or variable.kind in ("drug", "marker")
        flag = flag_in(text) if is_state else None
        if variable.kind == "marker":
            return math.nan, IGNORE if flag is False else "", ""
        if flag is not None and not (flag and variable.kind == "drug" and text[0] == "1"):
            value = (implied or running(code)) if flag else stopped(code)
        if value is None:
            value = self.words.value(code, [text]) if text else None
        if value is None and variable.kind == "drug" and (rate := _NUMBER_AND_UNIT.fullmatch(text)):
            return message_number(rate[1]), "", rate[2]
        if value is None and not implied:
            number, units = written_result(code, text, [])
            return (math.nan, text, "") if number is None else (number, "", "".join(units))
        value = implied if value is None else value
        return (math.nan, value, "") if isinstance(value, str) else (value, "", "")


def reads_every_cell(item: Item) -> bool:
    """Whether a cell's text counts even if it is a number."""
    variable = CATALOGUE.get(item.code)
    return bool(item.words or item.value or not variable or variable.whole or variable.kind == "marker")
