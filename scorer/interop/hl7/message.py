"""An HL7 v2 message as segments, read by field and component."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from hl7lw import Hl7Parser
from hl7lw.exceptions import Hl7Exception

from scorer.interop.clock import Clock
from scorer.interop.messages import Findings, Part, Unreadable
from scorer.interop.values import note_unmapped, unit_spellings
from scorer.vocabulary.codes import IGNORE, CodeMap, Coding, Meaning

_HEADER = re.compile(r"MSH([^\w\s])((?:(?!\1)[^\w\s]){4,5})\1")
_LINE_END = re.compile(r"\r\n?|\n")
_NAME = "[A-Z][A-Z0-9]{2}"
_LATIN = re.compile(rb"MSH(.)(?:[^\r\n]*?\1)8859/([1-9]|15)(?:\1|[\r\n])")
_NULL = '""'
_HEX = re.compile(r"X((?:[0-9A-Fa-f]{2})+)")
_TEXT_TYPES = ("ST", "TX", "FT", "ED")
MAX_BYTES = 32_000_000
_MAX_BYTES_READ = 1_000_000  # without embedded documents
_LONGEST_FIELD = 10_000


class Separators:
    def __init__(self, field: str = "|", others: str = "^~\\&", encoding: str = "utf-8") -> None:
        self.field, self.others, self._encoding = field, others, encoding
        self.component, self.repetition, self.escape, self.subcomponent = list(others[:4])
        self._by_letter = dict(zip("FSRET", field + others, strict=False))
        self._escapes = {
            ord(sign): f"{self.escape}{letter}{self.escape}" for letter, sign in self._by_letter.items()
        }

    def unescaped(self, text: str) -> str:
        if self.escape not in text:
            return text
        escape = re.escape(self.escape)
        # The bytes of one character may be in neighbouring sequences. A lone escape character is text.
        joined = re.sub(f"{escape}(X[0-9A-Fa-f]+(?:{escape}{escape}X[0-9A-Fa-f]+)+)", self._joined, text)
        return re.sub(f"{escape}([^{escape}]*){escape}", self._meaning, joined)

    def _joined(self, sequences: re.Match[str]) -> str:
        return sequences[0].replace(f"{self.escape}{self.escape}X", "")

    def _meaning(self, sequence: re.Match[str]) -> str:
        if digits := _HEX.fullmatch(sequence[1]):
            data = bytes.fromhex(digits[1])
            try:
                return data.decode(self._encoding)
            except UnicodeDecodeError:  # a sender that names no character set means ISO 8859-1
                return data.decode("latin-1")
        is_highlighting = sequence[1] in ("H", "N")
        return "" if is_highlighting else self._by_letter.get(sequence[1], " ")

    def escaped(self, text: str) -> str:
        return text.translate(self._escapes)


STANDARD = Separators()
_separators = lru_cache(maxsize=64)(Separators)  # one object for a feed, so that it can key a cache


@dataclass(slots=True)
class Segment:
    name: str
    fields: list[str]
    separators: Separators = STANDARD
    count: int = 0  # among the message's segments of this name, from 1

    @property
    def part(self) -> Part:
        return self.name, self.count

    def raw(self, field: int) -> str:
        return self.fields[field - 1] if field <= len(self.fields) else ""

    def _plain(self, component: str) -> str:
        text = component.partition(self.separators.subcomponent)[0].strip()
        return "" if text == _NULL else self.separators.unescaped(text).strip()

    def get(self, field: int, component: int = 1) -> str:
        """One component of the first repetition. If it has subcomponents, the first of them."""
        if field > len(self.fields) or not (raw := self.fields[field - 1]):
            return ""
        if raw.isalnum():  # as most fields are
            return raw if component == 1 else ""
        separators = self.separators
        parts = raw.partition(separators.repetition)[0].split(separators.component, component)
        return self._plain(parts[component - 1]) if component <= len(parts) else ""

    def components(self, field: int) -> list[str]:
        raw = self.raw(field).partition(self.separators.repetition)[0]
        return [self._plain(part) for part in raw.split(self.separators.component, 12)] if raw else []

    def words(self, field: int) -> list[str]:
        """A coded field's codes and texts, without the names of their systems."""
        parts = self.components(field)
        return [part for part in parts[:2] + parts[3:5] if part]

    def units(self, field: int) -> list[str]:
        """The spellings of a unit. Many labs leave the caret of `10^9/L` unescaped."""
        if not self.raw(field):
            return []
        words = self.words(field)
        is_power_of_ten = len(words) > 1 and words[0].lstrip("xX×* ") == "10"
        return [f"{words[0]}^{words[1]}", *words[2:]] if is_power_of_ten else words

    def universal_id(self, field: int, component: int) -> str:
        """Of an issuer that has no local name, such as `&1.2.3&ISO`."""
        parts = self.raw(field).split(self.separators.component)[component - 1 : component]
        return self._plain("".join(parts).partition(self.separators.subcomponent)[2])

    def repetitions(self, field: int) -> list["Segment"]:
        """Each repetition of a field, as a segment that has only that field."""
        repeated = self.raw(field).split(self.separators.repetition)
        return [Segment(self.name, [one], self.separators) for one in repeated if one]

    def codings(self, field: int) -> list[Coding]:
        """A coded field's identifier and its two alternates."""
        parts = self.components(field) + [""] * 12
        return [
            Coding(parts[at + 2], parts[at], parts[at + 1]) for at in (0, 3, 9) if parts[at] or parts[at + 1]
        ]


ABSENT = Segment("", [])


@dataclass
class Hl7Reader:
    """The code map, clock and header with which one HL7 message is read, and the findings so far."""

    codes: CodeMap
    clock: Clock
    header: Segment
    findings: Findings

    def units(self, segment: Segment, field: int) -> list[str]:
        return unit_spellings(self.codes, segment.units(field))

    def drug(self, codings: Sequence[Coding], part: Part, unit: str = "") -> Meaning | None:
        """The drug's meaning, or None if it is ignored or unmapped. An unmapped drug is recorded."""
        meaning = self.codes.drug(codings)
        if meaning is None and codings:
            note_unmapped(self.codes, codings, self.findings, part, "drug", unit)
        return None if meaning is None or meaning.code == IGNORE else meaning


@dataclass
class PatientGroup:
    """A PID and the segments up to the next."""

    segments: list[Segment]

    def first(self, name: str) -> Segment:
        return next((segment for segment in self.segments if segment.name == name), ABSENT)


@lru_cache(maxsize=64)
def _parser(separators: Separators) -> Hl7Parser:
    parser = Hl7Parser(ignore_msh_values_for_parsing=True)  # it would refuse v2.7's fifth separator
    parser.field_separator = separators.field
    return parser


def _without_documents(data: bytes) -> bytes:
    """Drop each embedded document (an OBX of type ED), and cut any other field that is as long as one."""
    bar = re.escape(data.partition(b"MSH")[2][:1] or b"|")
    rest_of_segment = rb"[^\r\n]*+(?:[\r\n]++(?!%b%b)[^\r\n]*+)*+" % (_NAME.encode(), bar)
    data = re.sub(rb"([\r\n]OBX%b[0-9]*%bED%b)%b" % (bar, bar, bar, rest_of_segment), rb"\1", data)
    return re.sub(rb"(%b[^%b\r\n]{%d})[^%b\r\n]++" % (bar, bar, _LONGEST_FIELD, bar), rb"\1", data)


def _text(data: bytes) -> tuple[str, str]:
    """The message's text, and its character set."""
    latin = _LATIN.match(data[:2000])
    encoding = f"iso8859-{latin[2].decode()}" if latin else "utf-8-sig"
    return data.decode(encoding, "replace").strip(), encoding


def _header(text: str, encoding: str) -> Segment:
    match = _HEADER.match(text)
    if not match or len(set(match[1] + match[2])) != 1 + len(match[2]):
        raise Unreadable("the message does not begin with an MSH segment and its separators")
    separators, line = _separators(match[1], match[2], encoding), _LINE_END.split(text, 1)[0]
    return Segment("MSH", _parser(separators).parse_segment(line).fields, separators, 1)


def read_header(data: bytes) -> Segment:
    """As much of the MSH as can be read from a message that is refused."""
    try:
        return _header(*_text(data[:2000]))
    except Unreadable:
        return ABSENT


def _lines(text: str, bar: str) -> list[str]:
    """The segments. Senders end them with CR, LF or both, and leave such line ends in the text of notes."""
    if "\n" in text:
        name = rf"[^\w\n{re.escape(bar)}]*+{_NAME}"  # perhaps indented, or behind a stray character
        text = re.sub(rf"\r\n|\n(?={name}(?:{re.escape(bar)}|\n{name}{re.escape(bar)}))", "\r", text)
    lines: list[list[str]] = []
    for line in text.split("\r"):
        if len(line := line.strip()) <= 3 and bar not in line:  # a blank line, or a bare segment name
            continue
        if line[3:4] != bar and lines and _holds_text(lines[-1][0], bar):
            lines[-1].append(line)
        else:
            lines.append([line])
    return ["\n".join(pieces) for pieces in lines]


def _holds_text(line: str, bar: str) -> bool:
    name, _, kind, *_ = (line[:40] + bar * 2).split(bar)
    return name == "NTE" or name.startswith("Z") or (name == "OBX" and kind in _TEXT_TYPES)


def read_segments(data: bytes) -> list[Segment]:
    """Parse a message. The first segment is the MSH."""
    if len(data) > MAX_BYTES:
        raise Unreadable("the message is over the limit of 32 MB")
    if len(data) > _MAX_BYTES_READ and len(data := _without_documents(data)) > _MAX_BYTES_READ:
        raise Unreadable("without its embedded documents, the message is over the limit of 1 MB")
    text, encoding = _text(data)
    segments = [_header(text, encoding)]
    separators = segments[0].separators
    parse, counts = _parser(separators).parse_segment, dict[str, int]()
    for line in _lines(text, separators.field)[1:]:
        try:
            parsed = parse(line, allow_msh=False)
        except Hl7Exception:  # whose text quotes the line
            cause = "begins a second message" if line.startswith("MSH") else "has no valid name"
            raise Unreadable(f"segment {len(segments) + 1} {cause}") from None
        counts[parsed.name] = count = counts.get(parsed.name, 0) + 1
        segments.append(Segment(parsed.name, parsed.fields, separators, count))
    return segments
