"""A report as one HTML file that needs no network and runs no script."""

from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from importlib.resources import files
from os import PathLike
from pathlib import Path

from jinja2 import Environment, StrictUndefined

SOFTWARE = f"msofa {version('msofa')}"


@dataclass(frozen=True)
class Caution:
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
class Drawing:
    name: str  # of its file, without .svg
    svg: bytes = field(repr=False)

    @property
    def address(self) -> str:
        return "data:image/svg+xml;base64," + b64encode(self.svg).decode()

    def save(self, path: str | PathLike[str]) -> None:
        Path(path).write_bytes(self.svg)

    def _repr_svg_(self) -> str:
        return self.svg.decode()


@dataclass(frozen=True)
class Preformatted:
    """Text whose lines and indents matter, such as an equation."""

    text: str


@dataclass(frozen=True)
class Picture:
    drawing: Drawing
    caption: str


Block = str | Caution | Heading | HtmlTable | Picture | Preformatted


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Page:
    title: str
    lead: Sequence[Block]
    sections: Sequence[Section] = ()

    def html(self) -> bytes:
        """All text is escaped. A section without blocks is left out."""
        template = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True).from_string(
            (files(__package__) / "page.html").read_text("utf-8"),
            {"kind": lambda block: type(block).__name__},
        )
        sections = [section for section in self.sections if section.blocks]
        return template.render(
            title=self.title, lead=self.lead, sections=sections, software=SOFTWARE
        ).encode()

    def figures(self) -> dict[str, Drawing]:
        """Each figure by its name."""
        drawings = (b.drawing for section in self.sections for b in section.blocks if isinstance(b, Picture))
        return {drawing.name: drawing for drawing in drawings}
