"""An HL7 v2 message as segments, read by field and component."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from hl7lw import Hl7Parser
from hl7lw.exceptions import Hl7Exception

from scorer.interop.clock import Clock
from scorer.interop.messages import Findings, Unreadable
from scorer.interop.unknowns import Unknown
from scorer.interop.values import unit_spellings
from scorer.vocabulary.codes import IGNORE, CodeMap, Coding, Meaning

_HEADER = re.compile(r"MSH([^\w\s])((?:(?!\1)[^\w\s]){4,5})\1")
# Some senders end segments with a line feed. It ends a segment only if a segment name follows.
_SEGMENT_END = re.compile(r"\r\n?|\n(?=[A-Z][A-Z0-9]{2}(?:[^\w\s]|[\r\n]))")
_LATIN = re.compile(rb"MSH(.)(?:[^\r\n]*?\1)8859/([1-9]|15)(?:\1|[\r\n])")
_NULL = '""'


class Separators:
    def __init__(self, field: str = "|", others: str = "^~\\&") -> None:
        self.field, self.others = field, others
        self.component, self.repetition, self.escape, self.subcomponent = list(others[:4])
        self._by_letter = dict(zip("FSRET", field + others, strict=False))

    def unescaped(self, text: str) -> str:
        if self.escape not in text:
            return text
        pieces = text.split(self.escape)
        pieces[1::2] = [self._by_letter.get(letter, " ") for letter in pieces[1::2]]
        return "".join(pieces)

    def escaped(self, text: str) -> str:
        letters = {sign: f"{self.escape}{letter}{self.escape}" for letter, sign in self._by_letter.items()}
        return text.translate(str.maketrans(letters))


STANDARD = Separators()


@dataclass(slots=True)
class Segment:
    name: str
    fields: list[str]
    separators: Separators = STANDARD

    def raw(self, field: int) -> str:
        return self.fields[field - 1] if field <= len(self.fields) else ""

    def _plain(self, component: str) -> str:
        text = component.partition(self.separators.subcomponent)[0].strip()
        return "" if text == _NULL else self.separators.unescaped(text)

    def get(self, field: int, component: int = 1) -> str:
        """One component of the first repetition. If it has subcomponents, the first of them."""
        if field > len(self.fields) or not (raw := self.fields[field - 1]):
            return ""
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
        """A coded field's identifier and its alternate."""
        parts = self.components(field) + [""] * 6
        return [
            Coding(parts[at + 2], parts[at], parts[at + 1]) for at in (0, 3) if parts[at] or parts[at + 1]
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

    def drug(self, codings: Sequence[Coding]) -> Meaning | None:
        """The drug's meaning, or None if it is ignored or unmapped. An unmapped drug is recorded."""
        meaning = self.codes.drug(codings)
        if meaning is None and codings:
            self.findings.unmapped.append(
                Unknown.of_drug(codings[0].text or codings[0].code, codings[0].text)
            )
        return None if meaning is None or meaning.code == IGNORE else meaning


@dataclass
class PatientGroup:
    """A PID and the segments up to the next."""

    segments: list[Segment]

    def first(self, name: str) -> Segment:
        return next((segment for segment in self.segments if segment.name == name), ABSENT)


def _parser(separators: Separators) -> Hl7Parser:
    parser = Hl7Parser(ignore_msh_values_for_parsing=True)  # it would refuse v2.7's fifth separator
    parser.field_separator = separators.field
    return parser


def _lines(data: bytes) -> list[str]:
    latin = _LATIN.match(data[:2000])
    text = data.decode(f"iso8859-{latin[2].decode()}" if latin else "utf-8-sig", "replace")
    return _SEGMENT_END.split(text.strip())


def _header(line: str) -> Segment:
    match = _HEADER.match(line)
    if not match or len(set(match[1] + match[2])) != 1 + len(match[2]):
        raise Unreadable("the message does not begin with an MSH segment and its separators")
    separators = Separators(match[1], match[2])
    return Segment("MSH", _parser(separators).parse_segment(line).fields, separators)


def read_header(data: bytes) -> Segment:
    """As much of the MSH as can be read from a message that is refused."""
    try:
        return _header(_lines(data[:2000])[0])
    except Unreadable:
        return ABSENT


def read_segments(data: bytes) -> list[Segment]:
    """Parse a message. The first segment is the MSH."""
    first, *lines = _lines(data)
    segments = [_header(first)]
    separators = segments[0].separators
    parse = _parser(separators).parse_segment
    for line in lines:
        if len(line := line.strip()) > 3:  # not a blank line or a bare segment name
            try:
                parsed = parse(line, allow_msh=False)
            except Hl7Exception:  # whose text quotes the line
                cause = "begins a second message" if line.startswith("MSH") else "has no valid name"
                raise Unreadable(f"segment {len(segments) + 1} {cause}") from None
            segments.append(Segment(parsed.name, parsed.fields, separators))
    return segments
