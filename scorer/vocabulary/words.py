"""What a drug's name, a route, a specimen, an answer or a label means, by `words.toml` and a site's file."""

import math
import re
import tomllib
from collections.abc import Mapping, Sequence
from functools import cache, cached_property, lru_cache
from importlib.resources import files
from typing import Any, NamedTuple

from scorer.io.numbers import leading_bound, message_number
from scorer.vocabulary.phrases import LONGEST_TEXT, OTHER, Match, Phrases, Text, words_in
from windows.arrays import HOUR
from windows.catalogue import CATALOGUE, DRUGS, VASOACTIVES
from windows.units import Conversion, conversion

IGNORE = "ignore"  # as a meaning: it is known, and is no event
# What a device or a mode can say besides the catalogue's words, and the ventilation that follows from it.
AIRWAY = {"tube": "invasive", "extubated": "none", "high_flow": "none"}
SUPPORT_HOLDS_MS = 14 * HOUR  # a ventilator that is switched off does not say so

UNKNOWN_INFUSION = "other_vasoactive"  # the code under which it is `refused`

Value = float | str | None

_INJECTED = {"iv", "ivpb", "infusion", "injection", "inj", "intravenous"}
_DOSE_WORDS = {"mg", "mcg", "ug", "μg", "ng", "microgram", "micrograms", "unit", "units", "iu", "in"}
_SUPPORT = {"tube", "noninvasive", "invasive", "noninvasive cpap"}
_PRESSURES = ("sbp", "dbp", "map")
_PRESSURE_PAIR = re.compile(r"(\d{1,3}) ?/ ?(\d{1,3})(?: ?[(/] ?(\d{1,3})\)?)?(?: ?mm ?hg)?", re.IGNORECASE)
_TOTAL_WITH_TUBE = re.compile(r"(\d{1,2}) ?-?\(?(?:T|ET|ETT)\)?", re.IGNORECASE)
_TOTAL_OUT_OF_15 = re.compile(r"(?:GCS[ :=]*)?(\d{1,2})(?: ?/ ?15)?", re.IGNORECASE)
_TOTAL_OF_PARTS = re.compile(r"E ?([1-4])\W*V ?([1-5]|1?T)\W*M ?([1-6])", re.IGNORECASE)
_NUMBER_BESIDE_LABEL = re.compile(
    r"[EVM]?(\d{1,2})(?:\.0)?(?:$|[\s\-=:>.)]*\(?(?:[^\W\d]{2}|[EVM]\d))|\D+[(=] ?[EVM]?(\d)\)?$",
    re.IGNORECASE,
)
_NUMBER_AND_REST = re.compile(r"([<>=≤≥ ]*[-+]?[\d.,]*\d) ?(\D.*)")
_FLAG = re.compile(
    r"[(\[]?(?:[*!]*(?:HH?|LL?|A|high|low|crit|critical|abnormal)[*!]*|[*!↑↓]+)[)\]]?", re.IGNORECASE
)
_BOUND_IN_WORDS = re.compile(r"(?:less|greater) than ?[\d.]+", re.IGNORECASE)
_MAY_BE_GROUPED = re.compile(r"\D*[1-9]\d{0,2}\.\d{3}")
_LABEL_AND_UNIT = re.compile(r"(.+)[(\[]([^()]+)[)\]]|(.+)[ _]([^ _]+)")


class Meaning(NamedTuple):
    """What a sender's code or name stands for: a code of the catalogue, and sometimes its value."""

    code: str
    value: str = ""  # which the sender's code implies
    arterial: bool = False  # it counts only if the specimen is
    name: str = ""  # the code or word that matched, which tells one drug from another of its kind
    unit: str = ""  # which a label names


@cache
def built_in(*path: str) -> dict[str, Any]:
    """One of this package's TOML files."""
    return tomllib.loads(files("scorer.vocabulary").joinpath(*path).read_text("utf-8"))


def _phrases_in(lists: Mapping[str, Any], section: tuple[str, ...]) -> Phrases:
    for name in section:
        lists = lists.get(name, {})
    return Phrases(lists)


@cache
def _built_in_phrases(section: tuple[str, ...]) -> Phrases:
    return _phrases_in(built_in("words.toml"), section)


def _first_word(key: str) -> str:
    return key.partition(" ")[0]


def as_events(code: str, value: Value) -> list[tuple[str, Value]]:
    """The codes and values of the events that a result of `Words.value` stands for.

    >>> as_events("sbp", "82/44")
    [('sbp', 82.0), ('dbp', 44.0)]
    """
    if code == "ventilation" and isinstance(value, str):
        support = AIRWAY.get(value, value)
        flow = [("high_flow", "on" if value == "high_flow" else "off")] if support == "none" else []
        return [(code, support), *flow]
    if code in _PRESSURES and isinstance(value, str) and "/" in value:
        return list(zip(_PRESSURES, map(float, value.split("/")), strict=False))
    if code == "gcs" and isinstance(value, str) and (total := _TOTAL_WITH_TUBE.fullmatch(value)):
        return [(code, float(total[1])), ("gcs_verbal", "intubated")]
    return [(code, value)]


class Words:
    """The built-in words, under those of a site. `site` has the sections of `words.toml`, and `units`."""

    def __init__(self, site: Mapping[str, Any] | None = None) -> None:
        self._site = site or {}
        self._units: dict[str, str] = {
            name.casefold(): to for name, to in self._site.get("units", {}).items()
        }
        self._lists = cache(self._layers)
        self.drug = lru_cache(4096)(self._drug)
        self.may_be_vasoactive = lru_cache(4096)(self._may_be_vasoactive)
        self.answer = lru_cache(4096)(self._answer)
        self.action = lru_cache(4096)(self._action)
        self._first_key = lru_cache(4096)(self._find_first_key)
        self._qualifiers = lru_cache(4096)(self._find_qualifiers)

    def _layers(self, *section: str) -> list[Phrases]:
        return [_phrases_in(self._site, section), _built_in_phrases(section)]

    def _find(self, text: Text, *section: str) -> list[Match]:
        """The site's matches, or else the built-in ones."""
        return next(filter(None, (phrases.find(text) for phrases in self._lists(*section))), [])

    def _find_first_key(self, section: str, said: str) -> str | None:
        text = Text(said)
        found = [one for one in self._find(text, section) if section != "states" or not text.negates(one)]
        return found[0].key if found else None

    def _drug(self, name: str) -> Meaning | None:
        """The drug that a product's name stands for. One that acts only locally is `ignore`."""
        text = Text(name)
        found = self._find(text, "drugs")
        if _INJECTED.intersection(text.plain.split()):
            found = [match for match in found if match.key != "ignore unless_injected"]
        if not found:
            return None
        first = found[0]
        if first.key == "antibiotic":  # a combination goes by its first drug
            first = min((match for match in found if match.key == first.key), key=lambda match: match.start)
        return Meaning(_first_word(first.key), name=first.words)

    def _may_be_vasoactive(self, name: str) -> bool:
        """Whether an infusion of this name, which may end in its rate's unit, could support the circulation.

        >>> [Words().may_be_vasoactive(name) for name in ("Heparin", "NaCl 0.9%", "NA 4 mg in NaCl 0.9%")]
        [False, False, True]
        """
        if known := self.drug(name):
            return known.code in VASOACTIVES
        kinds = {match.key for match in self._find(Text(name), "infusions")}
        return "ordinary" not in kinds and not (kinds and _DOSE_WORDS.isdisjoint(words_in(name)))

    def unit(self, spelling: str) -> str:
        """The unit that a site's own spelling stands for, or else the spelling."""
        return self._units.get(spelling.casefold(), spelling)

    def route(self, *texts: str) -> str | None:
        """`systemic`, `push` or `local`, by the first of a route's codes and texts that is known."""
        return next(filter(None, (self._first_key("routes", text) for text in texts if text)), None)

    def _find_qualifiers(self, said: str) -> frozenset[str]:
        text = Text(said)
        found = self._find(text, "specimens") + self._find(text, "qualifiers")
        return frozenset(match.key for match in found if not text.negates(match, in_clause=False))

    def qualifiers(self, *texts: str) -> set[str]:
        """The keys of `[specimens]` and `[qualifiers]` that any of these codes and texts has.

        >>> sorted(Words().qualifiers("BLDV", "Whole blood"))
        ['blood', 'not_arterial']
        """
        found: set[str] = set()
        for text in texts:
            found |= self._qualifiers(text[:LONGEST_TEXT])
        return found

    def _action(self, text: str) -> str | None:
        """`stopped` or `push`, if a note says no more than that. "Hold if MAP is over 65" is no stop."""
        if not text or len(words_in(text)) > 3:
            return None
        said = Text(text)
        if self.is_stop(text):
            before = said.plain[: self._find(said, "states")[0].start].split()[1:]
            if all(word in built_in("words.toml")["states"][OTHER] or self.drug(word) for word in before):
                return "stopped"
        pushed = any(one.key == "push" and not said.negates(one) for one in self._find(said, "routes"))
        return "push" if pushed else None

    def culture(self, name: str) -> str | None:
        found = self._first_key("cultures", name)
        if found == "screening_culture" and "cultur" not in name.casefold():
            return None  # a drug screen, say
        return None if found == IGNORE else found

    def state(self, text: str) -> str | None:
        """`running` or `stopped`, if a status or an action says so of an infusion or a device."""
        return self._first_key("states", text)

    def is_stop(self, text: str) -> bool:
        return self.state(text) == "stopped"

    def _answer(self, code: str, said: str) -> str | None:
        """The word or number that an answer stands for. For ventilation it may be one of `AIRWAY`."""
        text = Text(said)
        site, ours = self._lists("answers", "discharge" if code == "hospital_outcome" else code)
        # "No response ETT" negates the response, and not the tube.
        keys, defaults = (
            [one.key for one in phrases.find(text) if not text.negates(one, one.key != "intubated")]
            for phrases in (site, ours)
        )
        if keys:
            return _first_word(keys[0])
        if code == "ventilation":
            return _support(defaults)
        meant = list(dict.fromkeys(map(_first_word, defaults)))
        return meant[0] if len(meant) == 1 or meant[:1] in (["intubated"], ["dead"]) else None

    def value(self, code: str, texts: Sequence[str]) -> Value:
        """What a value means, given as a text or as a code with its texts. None if that is in doubt.

        >>> words = Words()
        >>> words.value("gcs_eye", ["4 - Spontaneous"]), words.value("creatinine", ["2.4 H"])
        (4.0, 2.4)
        """
        variable, texts = CATALOGUE[code], [text.strip()[:200] for text in texts]
        if variable.whole:
            return self._points(code, texts)
        if answer := variable.words and self.answer(code, ", ".join(texts)):
            return float(answer) if answer.isdecimal() else answer
        runs = variable.kind == "drug" or "on" in variable.words
        for text in texts:
            if (word := text.lower()) in variable.words or (word == "unknown" and variable.kind == "drug"):
                return word
            if code in _PRESSURES and (pair := _PRESSURE_PAIR.fullmatch(text)):
                return "/".join(filter(None, pair.groups())) if int(pair[1]) > int(pair[2]) else None
            if code != "ventilation" and (number := _number(code, text)) is not None:
                return number
        if not variable.words and (answer := self.answer(code, ", ".join(texts))) and answer.isdecimal():
            return float(answer)  # such as an FiO2 of "room air"
        state = self.state(", ".join(texts)) if runs else None
        if state and variable.kind == "drug":
            return 0.0 if state == "stopped" else "unknown"
        return state and ("off" if state == "stopped" else "running" if "running" in variable.words else "on")

    def _points(self, code: str, texts: Sequence[str]) -> Value:
        """A number that was sent holds over its label. But the 1 of an intubated patient is no score."""
        low, high = CATALOGUE[code].range
        answer = next(filter(None, (self.answer(code, text) for text in reversed(texts))), None)
        numbers = [number for text in texts if (number := _scored(code, text)) is not None]
        sent = next((number for number in numbers if low <= number <= high), None)
        if answer == "intubated" and sent in (None, low):
            return answer
        for text in map(Text, texts):  # a site's own answer list may number its answers in another order
            for match in self._lists("answers", code)[0].find(text):
                if match.words == text.plain[3:-3] and _first_word(match.key).isdecimal():
                    return float(_first_word(match.key))
        if sent is not None:
            return f"{sent:g}T" if code == "gcs" and any(map(_has_tube, texts)) else sent
        return float(answer) if answer else next(iter(numbers), None)

    @cached_property
    def _labels(self) -> tuple[set[str], list[tuple[set[str], Meaning]]]:
        """The words that are passed over, and each label's words: the longest label first."""
        ours, site = built_in("words.toml")["labels"], self._site.get("labels", {})
        own = {name: [name] for name, variable in CATALOGUE.items() if variable.kind != "marker"}
        # Not the sedatives and the like: they share a code, so one's stop would stop them all.
        drugs = {
            code: built_in("words.toml")["drugs"][code] for code in (*DRUGS, "vasopressin", "phenylephrine")
        }
        labels = [
            (
                set(words_in(label)),
                Meaning(code, "" if rest == "arterial" else rest, rest == "arterial", label),
            )
            for lists in (site, ours, own, drugs)
            for key in lists
            if key != OTHER
            for code, _, rest in [key.lower().partition(" ")]
            for label in lists[key]
        ]
        return {*ours[OTHER], *site.get(OTHER, ())}, sorted(labels, key=lambda one: -len(one[0]))

    def _labelled(self, text: str) -> Meaning | None:
        (fillers, labels), words = self._labels, set(words_in(text))
        needed = words - fillers
        return (
            next((meaning for label, meaning in labels if needed <= label <= words), None) if needed else None
        )

    def label(self, text: str) -> Meaning | None:
        """The code that a column's header or an item's label surely means, with the unit that it names.

        >>> found = Words().label("CREATININE, SERUM (mg/dL)")
        >>> found.code, found.unit, Words().label("Creatinine, urine")
        ('creatinine', 'mg/dL', None)
        """
        if parts := _LABEL_AND_UNIT.fullmatch(text.strip()[:200]):
            found, unit = self._labelled(parts[1] or parts[3]), parts[2] or parts[4]
            if found and found.code in CATALOGUE and conversion(found.code, unit):
                return found._replace(unit=unit)
        return self._labelled(text)


BUILT_IN = Words()


def _support(keys: list[str]) -> str | None:
    if not keys:
        return None
    if keys[0] != "none standby" and "none" in keys and _SUPPORT.intersection(keys):
        return None
    return "noninvasive" if keys[0] == "invasive" and "none mask" in keys else _first_word(keys[0])


def _may_be_grouped(code: str, number: str) -> bool:
    """As in 45.000 platelets."""
    return max(CATALOGUE[code].range, default=0) >= 1000 and bool(_MAY_BE_GROUPED.fullmatch(number))


def quantity_in(code: str, text: str) -> tuple[float, str] | None:
    """The number and the unit of a text that has both, and nothing else.

    >>> quantity_in("creatinine", "400 umol/L"), quantity_in("dopamine", "5 mg")
    ((400.0, 'umol/L'), None)
    """
    parts = _NUMBER_AND_REST.fullmatch(text.strip()[:200])
    if not parts or _FLAG.fullmatch(parts[2]) or _may_be_grouped(code, parts[1]):
        return None
    number = message_number(parts[1])
    return None if math.isnan(number) or not conversion(code, parts[2]) else (number, parts[2])


def _number(code: str, text: str) -> float | None:
    """A number, perhaps followed by a laboratory's flag or by the only unit that it could have."""
    number = leading_bound(text) if _BOUND_IN_WORDS.fullmatch(text) else message_number(text)
    if math.isnan(number) and (parts := _NUMBER_AND_REST.fullmatch(text)):
        variable, as_unit = CATALOGUE[code], conversion(code, parts[2])
        is_own_unit = as_unit == Conversion() and not variable.unit_required and variable.kind != "drug"
        is_flag = (
            as_unit is None
            and variable.kind == "measurement"
            and code != "fio2"
            and _FLAG.fullmatch(parts[2])
        )
        if _may_be_grouped(code, parts[1]):
            return None
        if is_own_unit or is_flag:  # the L of "1.5 L" of urine or of oxygen is no flag
            number = message_number(parts[1])
    return None if math.isnan(number) else number


def _has_tube(total: str) -> bool:
    parts = _TOTAL_OF_PARTS.fullmatch(total)
    return not parts[2].isdecimal() if parts else bool(_TOTAL_WITH_TUBE.fullmatch(total))


def _scored(code: str, text: str) -> float | None:
    if code == "gcs" and (total := _TOTAL_WITH_TUBE.fullmatch(text)):
        return 3.0 if total[1] == "2" else float(total[1])  # 2T leaves out the verbal point
    if code == "gcs" and (total := _TOTAL_OUT_OF_15.fullmatch(text)):
        return float(total[1])
    if code == "gcs" and (parts := _TOTAL_OF_PARTS.fullmatch(text)):
        return float(sum(int(part) if part.isdecimal() else 1 for part in parts.groups()))
    if not math.isnan(number := message_number(text)):
        return number
    beside = _NUMBER_BESIDE_LABEL.match(text)
    return float(beside[1] or beside[2]) if beside else None
