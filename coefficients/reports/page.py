"""A report as one HTML file that needs no network and runs no script."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files

from jinja2 import Environment, StrictUndefined


@dataclass(frozen=True)
class Alert:
    """What the reader must not miss."""

    text: str


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class HtmlTable:
    """A row with fewer cells than the header stretches its last, for a statement in place of figures."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str = ""
    folded: bool = False


@dataclass(frozen=True)
class Picture:
    address: str  # a data: URI
    caption: str


Block = str | Alert | Heading | HtmlTable | Picture


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


def render(title: str, lead: Sequence[Block], sections: Sequence[Section] = ()) -> bytes:
    """All text is escaped. A section without blocks is left out."""
    template = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True).from_string(
        (files(__package__) / "page.html").read_text("utf-8"), {"kind": lambda block: type(block).__name__}
    )
    return template.render(title=title, lead=lead, sections=[s for s in sections if s.blocks]).encode()
