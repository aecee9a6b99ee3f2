"""The events that open and close an export's stays: facts at admission, and outcomes."""

from collections import Counter
from collections.abc import Callable, Collection
from datetime import datetime, timedelta

import numpy as np

from scorer.io.tables.table import FLAGS
from scorer.sources.database.collector import Collector
from scorer.sources.database.raw import named, raw_events, take
from scorer.sources.database.stays import OLDEST_AGE, StayIndex, add_outcomes
from scorer.sources.tables.stays import ZERO_MS, MappedStay
from scorer.vocabulary.headers import cell_says
from scorer.vocabulary.table_map import MEASURES
from scorer.vocabulary.words import Words
from windows.arrays import DAY, NEVER, Mask
from windows.intake import Labels, RawEvents

_HIDDEN_AGE = 200  # databases move the birth of a patient over 89 back by 300 years


def flag_in(text: str) -> bool | None:
    said = cell_says(text)
    flag = FLAGS.get(text.lower(), 1.0 if "yes" in said else 0.0 if "no" in said else None)
    return None if flag is None else bool(flag)


def age_at(admit: int, birth: int) -> float:
    """In years. A birth after the admission was written with two digits, and is of the century before."""
    born, admitted = (datetime(1970, 1, 1) + timedelta(milliseconds=ms) for ms in (birth, admit))
    years = admitted.year - born.year - ((admitted.month, admitted.day) < (born.month, born.day))
    if birth > admit + DAY:
        return years + 100
    return years if years >= 2 else max(admit - birth, 0) / DAY / 365.25


def _time(stay: MappedStay, key: str) -> int | None:
    """Of a death or a discharge from hospital. One that lies before the admission is of no use."""
    time = stay.clock(stay.facts[key]) if key in stay.facts else None
    return time if time is not None and time > stay.admit - DAY else None


def index_of(stays: list[MappedStay]) -> StayIndex:
    """A stay ends at the death, if that comes before its discharge."""
    for stay in stays:
        death, left = _time(stay, "death"), _time(stay, "hospital_discharge") or NEVER
        if death and not stay.facts.get("death_within") and stay.admit <= death:
            if death <= (stay.end or 0):
                stay.end, stay.is_open = death, False
        elif stay.is_open and stay.admit < left < (stay.end or 0):
            stay.end = left
    admit, end = (np.array([getattr(stay, name) for stay in stays], np.int64) for name in ("admit", "end"))
    patient, ward = (Labels.of([stay.facts.get(key, "") for stay in stays]) for key in ("patient", "ward"))
    return StayIndex(np.arange(len(stays)), admit, end, patient, ward, [stay.name for stay in stays])


class StayOutcomes:
    """Whether a stay ended in death. `keys` are those that the map has in any table."""

    def __init__(self, words: Words, keys: Collection[str]) -> None:
        self._words, self._keys = words, keys
        self.unknown = Counter[str]()
        self.has_hospital = bool({"hospital_outcome", "hospital_death"} & {*keys}) or (
            "death" in keys and "hospital_discharge" in keys
        )

    def _stated(self, stay: MappedStay, place: str) -> bool | None:
        flag, word = stay.facts.get(f"{place}_death", ""), stay.facts.get(f"{place}_outcome", "")
        if flag and (died := flag_in(flag)) is not None:
            return died
        for text in filter(None, (flag, word)):
            if answer := self._words.answer("discharge", text):
                return answer == "dead"
            if place == "hospital" or text == flag:  # a discharge from the ICU may name any ward
                self.unknown[text[:60]] += 1
        return None

    def of(self, stay: MappedStay) -> tuple[bool | None, bool | None]:
        """In the ICU, and in hospital."""
        death, left, end = _time(stay, "death"), _time(stay, "hospital_discharge"), stay.end or 0
        in_icu, in_hospital = self._stated(stay, "icu"), self._stated(stay, "hospital")
        if in_hospital is None and left is not None and "death" in self._keys:
            in_hospital = death is not None and death <= max(left, end)
        if in_icu is None and not stay.is_open:
            if stay.returns or in_hospital is False:
                in_icu = False
            elif death is not None and death + stay.facts.get("death_within", 0) <= end:
                in_icu = True
            elif death is not None and death > end:
                in_icu = bool(in_hospital and left is not None and end - DAY < left <= end and left % DAY)
            elif in_hospital and left is not None:
                in_icu = True if left <= end and left % DAY else False if left > end + DAY else None
            elif death is None and in_hospital is None and "death" in self._keys:
                in_icu = False
        return in_icu, True if in_icu and self.has_hospital else in_hospital


def _measure(stay: MappedStay, code: str) -> tuple[float, str]:
    birth = stay.facts.get("birth")
    if (
        code == "age"
        and code not in stay.facts
        and birth is not None
        and ZERO_MS not in (stay.zero, stay.admit)
    ):
        age = age_at(stay.admit, stay.clock(birth))
        return OLDEST_AGE if age > _HIDDEN_AGE else age, ""
    found: tuple[float, str] = stay.facts.get(code, (np.nan, ""))
    return found


def add_facts(collector: Collector, table: str, stays: list[MappedStay], keys: Collection[str]) -> set[str]:
    """Returns the codes that the export records."""
    sink, index, words = collector.sink(table), collector.stays, collector.words
    every, supplied = np.arange(len(stays)), set[str]()
    for code in MEASURES:
        values, units = zip(*(_measure(stay, code) for stay in stays), strict=True)
        raw = raw_events(every, index.admit, code, np.array(values, float), unit=Labels.of(units))
        if (given := ~np.isnan(raw.number)).any():
            sink.add_unfiltered(take(raw, given))
            supplied.add(code)
    sexes = [stay.facts.get("sex", "") for stay in stays]
    meant = {text: words.value("sex", [text]) for text in set(sexes)}
    sex = Labels.of([word if isinstance(word := meant[text], str) else "" for text in sexes])
    if any(sex.names):
        sink.add_unfiltered(take(index.on_admission("sex", sex), ~named(sex, "")))
        supplied.add("sex")
    _note(collector, "sex", Counter(text for text in sexes if text and not isinstance(meant[text], str)))

    outcomes = StayOutcomes(words, keys)
    in_icu, in_hospital = np.array([outcomes.of(stay) for stay in stays], float).T
    left = [
        (died == 1 and _time(stay, "death")) or _time(stay, "hospital_discharge") or NEVER
        for stay, died in zip(stays, in_hospital, strict=True)
    ]
    is_open = np.array([stay.is_open for stay in stays]) & np.isnan(in_icu)
    add_outcomes(_but_for(is_open, sink.add_unfiltered), index.end, in_icu, np.array(left), in_hospital)
    _note(collector, "outcome", outcomes.unknown)
    return supplied | ({"hospital_outcome"} if outcomes.has_hospital else set())


def _but_for(is_open: Mask, add: Callable[[RawEvents], None]) -> Callable[[RawEvents], None]:
    return lambda raw: add(take(raw, ~(named(raw.code, "discharge") & is_open[raw.stay.indices])))


def _note(collector: Collector, what: str, unknown: Counter[str]) -> None:
    if unknown:
        listed = ", ".join(f"{text[:60]!r} ({count:,})" for text, count in unknown.most_common(8))
        section = "[answers.sex]" if what == "sex" else "death_dispositions and alive_dispositions"
        collector.notes.append(f"these words for the {what} are unknown (see {section}): {listed}")
