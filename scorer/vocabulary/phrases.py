"""Finds listed phrases in a text. The head of `words.toml` gives the rules."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

LONGEST_TEXT = 300
OTHER = "other"  # as a key: its phrases only hide shorter ones

_WORD = re.compile(r"[^\W\d_]+|\d+")
_WORD_OR_BREAK = re.compile(r"([^\W\d_]+|\d+)|[,;(]|\s-|-\s|\.\s")
_ACCENT = re.compile("[\u0300-\u036f]")
_NEGATION = r"no|not|never|without|unable|cannot|n t|refus\w+|declin\w+|kein\w*|nicht"
_NEGATED_AT_ONCE = re.compile(rf"\b(?:{_NEGATION}|non|no longer|not on|not yet)$")
# A negation reaches to the end of its clause, or to a word that starts what is true instead.
_NEGATED_IN_CLAUSE = re.compile(
    rf"\b(?:{_NEGATION})(?: on)?(?: (?!(?:but|now|on)\b)\w+)*$"
    r"|(?:(?:\^|,|weaned|taken) ?off|weaned from)(?: (?!(?:but|now|on|onto|to)\b)\w+)*$"
)
_NEGATED_AFTER = re.compile(
    r"(?:is |was |on )?(?:off|refused|declined|removed|discontinued|stopped|standby"
    r"|not (?:tolerated|used|in use|required|needed|started|applied))\b"
)


class Match(NamedTuple):
    key: str
    words: str  # those of the text that matched
    start: int
    end: int


def _folded(text: str) -> str:
    text = text[:LONGEST_TEXT]
    return (text if text.isascii() else _ACCENT.sub("", unicodedata.normalize("NFKD", text))).casefold()


def words_in(text: str) -> list[str]:
    return _WORD.findall(_folded(text))


class Text:
    """A text as its words, with one blank around each."""

    def __init__(self, text: str) -> None:
        self._original = text
        self.plain = f" ^ {' '.join(words_in(text))} $ "

    def _with_breaks(self) -> str:
        """`plain`, with a comma in place of each blank at which a clause ends."""
        marked, gap = " ^", " "
        for word in _WORD_OR_BREAK.findall(_folded(self._original)):
            marked, gap = (marked + gap + word, " ") if word else (marked, ",")
        return f"{marked} $ "

    def negates(self, match: Match, in_clause: bool = True) -> bool:
        marked = self._with_breaks()
        before, after = marked[: match.start], marked[match.end :]
        if marked[match.start] == " " and (
            _NEGATED_AT_ONCE.search(before) or (in_clause and _NEGATED_IN_CLAUSE.search(before))
        ):
            return True
        return marked[match.end - 1] == " " and bool(_NEGATED_AFTER.match(after))


def _needle(phrase: str) -> str:
    """What to look for in `Text.plain`."""
    first = {"*": "", "^": " ^ "}.get(phrase[:1], " ")
    last = {"*": "", "$": " $ "}.get(phrase[-1:], " ")
    return first + " ".join(words_in(phrase)) + last


def as_pattern(phrases: Iterable[str]) -> str:
    """A regular expression that finds any of the phrases."""
    return "|".join(
        {"*": "", "^": "^"}.get(phrase[0], r"\b")
        + r"[\W_]*".join(words_in(phrase))
        + {"*": "", "$": "$"}.get(phrase[-1], r"\b")
        for phrase in phrases
    )


class Phrases:
    """Lists of phrases, each under a key."""

    def __init__(self, lists: Mapping[str, Sequence[str]]) -> None:
        self._needles = [
            (_needle(phrase), key.lower()) for key in lists for phrase in lists[key] if words_in(phrase)
        ]

    def find(self, text: Text) -> list[Match]:
        """The phrases in the text, in the order of the lists, without those inside a longer one."""
        plain, found = text.plain, []
        for needle, key in [entry for entry in self._needles if entry[0] in plain]:
            at = plain.find(needle)
            while at >= 0:
                start = plain.rfind(" ", 0, at + 1) + 2 * needle.startswith(" ^")
                end = plain.find(" ", at + len(needle) - 1) + 1 - 2 * needle.endswith("$ ")
                found.append(Match(key, plain[start:end].strip(), start, end))
                at = plain.find(needle, at + 1)
        spans = {(match.start, match.end) for match in found}
        hidden = {(match.start, match.end) for match in found if match.key == OTHER}
        hidden |= {
            one for one in spans for wide in spans if wide != one and wide[0] <= one[0] < one[1] <= wide[1]
        }
        return [match for match in found if (match.start, match.end) not in hidden]
