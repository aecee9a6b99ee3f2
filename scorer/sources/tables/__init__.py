"""A site's own tables, read by a map: its own, a shipped one, or one that is drafted for a wide table."""

from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING

from scorer.errors import UnusableInput
from scorer.events.tabular import REQUIRED
from scorer.io.options import ReadOptions
from scorer.sources.source import Source
from scorer.sources.tables.files import Export, Given
from scorer.vocabulary.words import built_in

if TYPE_CHECKING:  # pydantic is slow to import
    from scorer.vocabulary.site_file import SiteFile

# The shipped maps: what each is called, and the columns by which its first table is known.
SHIPPED = {
    "clif": ("CLIF 2", ()),
    "meds": ("MEDS", ("subject_id", "time", "code")),
    "challenge2019": ("Challenge 2019", ("ICULOS", "HR")),
}


def shipped_for(export: Export) -> str | None:
    for name, (_, columns) in SHIPPED.items():
        table, spec = next(iter(built_in("maps", f"{name}.toml")["tables"].items()))
        found = export.matching([spec["file"]] if isinstance(spec["file"], str) else spec["file"], table)
        if found and not columns:
            return name
        names = export.column_names(found[0]) if found else set()
        if names.issuperset(columns or REQUIRED) and not names.issuperset(REQUIRED):
            return name
    return None


def shipped_text(name: str) -> str:
    return resources.files("scorer.vocabulary").joinpath("maps", f"{name}.toml").read_text("utf-8")


def _site(options: ReadOptions) -> "SiteFile":
    from scorer.vocabulary.site_file import read_site_file

    return read_site_file(options.items)


def is_mapped(given: Given, options: ReadOptions) -> bool:
    """Whether the site's file names any of these files. The same file may also serve other sources."""
    tables = _site(options).tables if options.items else {}
    export = Export(given) if tables else None
    return bool(export and any(export.matching(spec.file, name) for name, spec in tables.items()))


def recognises(path: Path) -> bool:
    return shipped_for(Export(path)) is not None


def form(path: Path, options: ReadOptions) -> str:
    return "tables"


def read(given: Given, options: ReadOptions) -> Source:
    from scorer.sources.tables.export import read_export
    from scorer.vocabulary.site_file import parse_site_file

    export, site = Export(given), _site(options)
    shipped = None if is_mapped(given, options) else shipped_for(export)
    if shipped:
        base = parse_site_file(shipped_text(shipped), shipped)
        return read_export(export, site.over(base), options, SHIPPED[shipped][0])
    if not site.tables:
        raise UnusableInput(f"to read {export.name}, give a map with [tables] as --items: see `msofa map`")
    return read_export(export, site, options)


def read_one_table(given: Given, options: ReadOptions) -> Source | None:
    """A table that holds no events: by the site's map of one file, or else by its headers if it is wide."""
    from scorer.sources.tables.draft import draft_wide
    from scorer.sources.tables.export import read_export
    from scorer.vocabulary.site_file import parse_site_file

    export, site = Export(given), _site(options)
    if len({tuple(spec.file) for spec in site.tables.values()}) == 1:
        return read_export(export, site, options)
    if shipped_for(export):
        return read(given, options)
    if not (draft := draft_wide(export, site, options)):
        return None
    source = read_export(
        export, site.over(parse_site_file(draft.text, export.name)), options, export.files[0]
    )
    source.notes[:0] = draft.notes
    return source
