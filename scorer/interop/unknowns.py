"""What senders wrote that the vocabulary or the ADT feed does not know, listed for whoever can map it."""

import re
from collections import Counter
from collections.abc import Callable, Container, Iterable
from functools import cache, lru_cache
from typing import Any, Literal, NamedTuple

from scorer.interop.store import GatewayState
from scorer.vocabulary.words import built_in
from windows.catalogue import CATALOGUE

FREE_TEXT = "(free text)"
MAX_LISTED = 20_000
NEEDS_ICU_LOCATIONS = "needs --icu-locations: the wards that are ICUs, with commas, or '*' for all"
_MAX_LOCATIONS = 200
_MAX_NAMES = 200_000
_LONGEST = 60
# A choice from a list is a few words. A note has a sentence, a long number, or a word about a person.
_MAX_WORDS, _MAX_LETTERS = 4, 40
_OF_A_PERSON = "call(?:ed)?|spoke|told|informed|notified|aware|wife|husband|son|daughter|mother|father|family"
_NOTE = re.compile(
    r"[0-9]{4}|[0-9]+[-./][0-9]+[-./][0-9]|[@!?;\"]|\w\w[.,]\s|\b(mrs?|ms|miss|dr|prof|rn|herrn?|frau|mme|by"
    rf"|{_OF_A_PERSON})\b",
    re.IGNORECASE,
)
_SPOKEN = re.compile("[AEIOUY].{0,3}[AEIOUY]|[A-Z]{2}[AEIOUY][A-Z]{2}")  # as an abbreviation seldom is
_OXYGEN = ("fio2", "oxygen_flow")  # numbers that are also charted as a device's name
# A test's or a product's name may be long and have numbers, but it has no person, date or telephone number.
_NOTE_AS_LABEL = re.compile(
    r"\b(?:(?:Mrs?|Ms|Miss|Dr|Prof|RN|Herrn?|Frau|Mme)\.? [A-Z][a-z]|[0-9]{3}[- ][0-9]{4}\b(?! ?(?i:m|u))"
    r"|[0-9]{1,4}([-./])[0-9]{1,2}\1[0-9]{2,4}\b(?! ?(?i:m)))|\w@\w+\.\w"
    rf"|(?i:\b(?:{_OF_A_PERSON}|dob)\b)"
)
# Parts of the labels and units of what SOFA is made of, in the languages that laboratories abbreviate.
_SOFA_LABEL = re.compile(
    r"[ck]rea|bili|platelet|thrombo[czk]|trombo[cz]|plaquet|gcs|glasgow|pao2|fio2|urin|diures|ventil|oxygen"
    r"|sauerstoff|beatm|adren|epineph|dopamin|dobutamin|vasopress|pressor|arterial|verbal|motor|abp|nibp"
    r"|\b(plt|thr|p?o2|map|mad|pam|bp|art|uo|foley|eyes?|vent|mean|cr|weight|wt)\b",
    re.IGNORECASE,
)
_SOFA_UNIT = re.compile(r"mm\W?hg|kpa|[uµμ]mol/l|10\W+[39]|(k|g)/[uµμ]l|/nl|/kg/min", re.IGNORECASE)


class Unknown(NamedTuple):
    """One entry of the list. Make it with one of the class methods, which keep free text out."""

    kind: Literal["code", "drug", "answer", "unit", "bed", "disposition", "sender"]
    system: str  # a code's system; else where the entry stood, such as "unit of creatinine"
    code: str
    label: str = ""
    unit: str = ""

    @classmethod
    def of_code(cls, system: str, code: str, label: str = "", unit: str = "") -> "Unknown":
        """A test, an observation or a procedure."""
        return cls("code", system[:120], _label(code or label), _label(label), _phrase(unit))

    @classmethod
    def of_drug(cls, code: str, label: str = "", unit: str = "", system: str = "drug") -> "Unknown":
        return cls.of_code(system, code, label, unit)._replace(kind="drug")

    @classmethod
    def of_answer(cls, variable: str, text: str, label: str = "") -> "Unknown":
        """A value of a catalogue's `variable` that was not understood. Only a coded value has a `label`."""
        code = text if label and re.fullmatch(r"[\w.-]{1,20}", text) else _phrase(text)
        has_choices = CATALOGUE[variable].words or CATALOGUE[variable].whole or variable in _OXYGEN
        if not (label or has_choices) and _names_in(text):  # for a number, even one name is no answer
            code = FREE_TEXT
        return cls("answer", f"answer of {variable}", code, _label(label))

    @classmethod
    def of_unit(cls, variable: str, unit: str) -> "Unknown":
        return cls("unit", f"unit of {variable}", _phrase(unit), unit=_phrase(unit))

    @classmethod
    def of_disposition(cls, code: str, label: str = "") -> "Unknown":
        return cls("disposition", "disposition", _phrase(code or label), _phrase(label))

    @classmethod
    def of_bed(cls, ward: str, bed: str, facility: str) -> "Unknown":
        """A bed that has readings but no patient, since no admission or transfer has named it."""
        return cls("bed", "bed", f"{ward}/{bed}"[:_LONGEST], facility[:_LONGEST])

    @classmethod
    def of_sender(cls, name: str, mark: str) -> "Unknown":
        return cls("sender", "sender", name[:_LONGEST], mark)

    def without(self, personal: Container[str]) -> "Unknown":
        """The entry, with `FREE_TEXT` for each part that has one of these words in lower case."""

        def hidden(text: str) -> str:
            return FREE_TEXT if any(word in personal for word in words_in(text)) else text

        if self.kind in ("bed", "sender"):
            return self
        return Unknown(self.kind, self.system, hidden(self.code), hidden(self.label), hidden(self.unit))

    @property
    def rank(self) -> int:
        """0 if it surely costs a score or an outcome; 1 or 2 if its label or unit suggests so; else 3."""
        if self.kind not in ("code", "drug"):
            return 0
        if _SOFA_LABEL.search(f"{self.code} {self.label}".replace("_", " ")):
            return 1
        return 2 if _SOFA_UNIT.search(self.unit) else 3


@lru_cache(maxsize=4096)
def words_in(text: str) -> list[str]:
    """Those that are long enough to name a person."""
    return re.findall(r"[^\W\d_]{3,}|[0-9]{5,}", text.casefold())


def _label(text: str) -> str:
    """The name of a test, a drug or a coded answer, or `FREE_TEXT` if a note was put in its place."""
    return FREE_TEXT if " " in text and _NOTE_AS_LABEL.search(text[:200]) else text[:_LONGEST]


def _phrase(text: str) -> str:
    """A short answer as it was sent, or `FREE_TEXT` if someone may have typed it."""
    is_short = len(text) <= _MAX_LETTERS and len(text.split()) <= _MAX_WORDS and _names_in(text) < 2
    return text if is_short and (not _NOTE.search(text) or re.fullmatch(r"\w{1,6}", text)) else FREE_TEXT


@cache
def _known_words() -> frozenset[str]:
    return frozenset(words_in(repr(built_in("words.toml"))))


def _names_in(text: str) -> int:
    """How many words look like a name or an initial, and are not the vocabulary's. PRVC is no name."""
    return sum(
        word.istitle() or (word.isupper() and bool(_SPOKEN.search(word)))
        for word in re.findall(r"[^\W\d_]+", text[:_LONGEST])
        if word.casefold() not in _known_words()
    )


class KnownNames:
    """The names that the feed has registered since the start. It keeps their hashes, and only in memory."""

    def __init__(self) -> None:
        self._newer, self._older = set[int](), set[int]()

    def __contains__(self, word: object) -> bool:
        return hash(word) in self._newer or hash(word) in self._older

    def add(self, words: set[str]) -> None:
        if len(self._newer) > _MAX_NAMES:
            self._newer, self._older = set(), self._newer
        self._newer.update(map(hash, words - _known_words()))

    def hide(self, entries: Iterable[Unknown]) -> list[Unknown]:
        """By its form alone, a single name cannot be told from a choice in a list, such as Airvo."""
        return [one.without(self) if one.kind == "answer" else one for one in entries]


class UnknownList:
    """The entries and their counts, in the state file."""

    def __init__(self, store: GatewayState) -> None:
        self._store = store
        self._pending: Counter[Unknown] = Counter()
        self._seen: set[Unknown] = set()
        self.has_new = False  # an entry that is not yet saved at all; a count can wait

    def add(self, unknowns: Iterable[Unknown]) -> None:
        for one in unknowns:
            self._pending[one] += 1
            if one not in self._seen:
                if len(self._seen) >= MAX_LISTED:
                    self._seen.clear()
                self._seen.add(one)
                self.has_new = True

    def _write(self, statement: str, rows: Iterable[tuple[object, ...]]) -> None:
        """One write to the disk, within a transaction or outside one."""
        self._store.execute("savepoint unknowns")
        self._store.execute_many(statement, rows)
        self._store.execute("release unknowns")

    def forget(self, is_known: Callable[[Unknown], bool], kind: str = "") -> None:
        """Remove the entries that are known by now: those of one kind, or of all."""
        self.save()
        query = "select kind, system, code, label, unit, rowid from unknowns where kind between ? and ?"
        rows = self._store.execute(query, (kind, kind or "~")).fetchall()
        known = [row[-1:] for row in rows if is_known(Unknown(*row[:-1]))]
        self._write("delete from unknowns where rowid = ?", known)

    def forget_bed(self, ward: str, bed: str, facility: str) -> None:
        _, _, code, label, _ = Unknown.of_bed(ward.casefold(), bed.casefold(), facility.casefold())
        self.forget(
            lambda one: one.code.casefold() == code and (not label or one.label.casefold() in ("", label)),
            "bed",
        )

    @property
    def has_unsaved(self) -> bool:
        return bool(self._pending)

    def save(self) -> None:
        """Past `MAX_LISTED` entries, the rarest of the least likely make room."""
        if not self._pending:
            return
        store, pending, self._pending = self._store, self._pending, Counter()
        self._write(
            "insert into unknowns values (?, ?, ?, ?, ?, ?, ?)"
            " on conflict do update set count = count + excluded.count",
            [(*one, one.rank, count) for one, count in pending.items()],
        )
        if self.has_new and (excess := store.one("select count(*) from unknowns") - MAX_LISTED) > 0:
            last = "select rowid from unknowns order by rank desc, count limit ?"
            store.execute(f"delete from unknowns where rowid in ({last})", (excess,))
        self.has_new = False

    def entries(self) -> list[dict[str, Any]]:
        """The likeliest inputs of SOFA first, and among equals the commonest."""
        query = "select kind, system, code, label, unit, count from unknowns"
        counts = self._pending + Counter({Unknown(*row[:-1]): row[-1] for row in self._store.execute(query)})
        listed = sorted(counts, key=lambda one: (one.rank, -counts[one], one))
        return [one._asdict() | {"count": counts[one]} for one in listed]


def unknown_notes(unknowns: UnknownList) -> list[str]:
    """The list as notes on a file."""
    entries = unknowns.entries()
    notes = [
        f"{len(entries):,} unknown, and so not scored (see --items); the likeliest inputs of SOFA come first"
    ]
    for one in entries:
        what = one["system"] if one["system"].startswith(one["kind"]) else f"{one['kind']} {one['system']}"
        label = f" ({one['label']})" if one["label"] not in ("", one["code"]) else ""
        unit = f" in {one['unit']}" if one["unit"] and one["kind"] != "unit" else ""
        notes.append(f"unknown {what.strip()}: {one['code']}{label}{unit}, {one['count']:,} ×")
    return notes if entries else []


def locations_seen(locations: Counter[str]) -> str:
    """The end of a sentence about `--icu-locations`, which helps the user to choose."""
    if not locations:
        return ""
    names = sorted(name for name, _ in locations.most_common(_MAX_LOCATIONS))
    more = f" and {len(locations) - len(names):,} more" if len(locations) > len(names) else ""
    return f"; the locations seen are {', '.join(map(repr, names))}{more}"
