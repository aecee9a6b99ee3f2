"""Reads an export by its map."""

import re
from dataclasses import replace

from scorer.errors import UnusableInput
from scorer.io.options import ReadOptions
from scorer.sources.database.collector import Collector, unrecorded
from scorer.sources.source import Source
from scorer.sources.tables.facts import add_facts, index_of
from scorer.sources.tables.files import Export
from scorer.sources.tables.meanings import Meanings
from scorer.sources.tables.readings import ReadingsReader
from scorer.sources.tables.rows import MappedTable, refuse_mixed_zones, scan
from scorer.sources.tables.stays import Stays
from scorer.vocabulary.site_file import SiteFile
from scorer.vocabulary.table_map import FILE, FOLDER, IDS, STAY_KEYS, FileOptions
from windows.catalogue import VASOACTIVES

_WHOLE_NUMBER = re.compile(r"0|[1-9][0-9]{0,17}")


def _tables(export: Export, site: SiteFile, shared: ReadOptions, notes: list[str]) -> list[MappedTable]:
    if export.damaged:
        raise UnusableInput(f"{export.damaged[0]} is a truncated or damaged zip file")
    tables = []
    is_alone = len(export.files) == 1 and len({tuple(one.file) for one in site.tables.values()}) == 1
    for name, spec in site.tables.items():
        # A map of one file also reads next month's, whatever that is called.
        if files := export.files if is_alone else export.matching(spec.file, name):
            spec = spec.model_copy(
                update={"timezone": spec.timezone or (site.reading.timezone and shared.timezone)}
            )
            tables.append(MappedTable(name, spec, files, spec.over(shared)))
        elif spec.required:
            raise UnusableInput(
                f"{export.name} has no file {' or '.join(spec.file)}, which is the map's table {name}; "
                f"it has {', '.join(export.files[:12]) or 'none'}"
            )
        else:
            notes.append(f"{export.name} has no file {spec.file[0]}, so what that holds is unrecorded")
    if not any(table.map.time for table in tables):
        raise UnusableInput("the map has no table of readings")
    return tables


def _own_ids(tables: list[MappedTable], stays: Stays) -> dict[str, list[int | str | None]]:
    """Under the export's own names. Ids that are all plain numbers are numbers, as pandas reads them."""
    found: dict[str, list[int | str | None]] = {}
    for key in IDS:
        named = (table.map.named(key)[0] for table in tables if table.map.named(key))
        ids = [stay.facts.get(key) for stay in stays.all]
        if (name := next(named, FILE)) not in (FILE, FOLDER, "stay_id") and any(ids):
            are_numbers = all(_WHOLE_NUMBER.fullmatch(one) for one in ids if one)
            found[name] = [int(one) if one and are_numbers else one for one in ids]
    return found


def _recorded(readers: list[ReadingsReader]) -> set[str]:
    codes = {code for reader in readers for code in reader.codes}
    if not codes.isdisjoint(VASOACTIVES):  # a table that has one of them would have the others
        codes.update(VASOACTIVES)
    return codes | ({"dbp", "map"} if "sbp" in codes else set())


def read_export(export: Export, site: SiteFile, options: ReadOptions, name: str = "") -> Source:
    notes: list[str] = []
    # A table's own options come first, then the command's, and then those under [reading].
    shared = site.reading.model_copy(update=FileOptions.given_in(options)).over(options)
    tables, meanings = _tables(export, site, shared, notes), Meanings(site)
    if options.return_hours == ReadOptions.return_hours and site.reading.return_hours is not None:
        options = replace(options, return_hours=site.reading.return_hours)
    icus = [one for one in (*options.icu_locations.split(","), *site.icu_locations) if one.strip()]
    stays = Stays(export, tables, icus, options.return_ms)
    collector = Collector(index_of(stays.all), options, meanings.words)
    collector.notes += notes + stays.notes

    readers = {
        table.name: ReadingsReader(table, stays, collector, meanings) for table in tables if table.map.time
    }
    for rows in scan(
        export, [one.table for one in readers.values() if one.spec.status and not one.spec.drug]
    ):
        readers[rows.table.name].note_corrections(rows)
    for rows in scan(export, [reader.table for reader in readers.values()]):
        readers[rows.table.name].add(rows)
    refuse_mixed_zones(tables)
    for reader in readers.values():
        reader.finish()
    if not any(reader.placed for reader in readers.values()):
        raise UnusableInput(f"the map fits no reading in {export.name}")

    of_stays = next((table for table in tables if table.map.admit), tables[0]).title
    keys = {key for table in tables for key in table.map.having(*STAY_KEYS)}
    supplied = add_facts(collector, of_stays, stays.all, keys) | _recorded(list(readers.values()))
    collector.admit(of_stays, [unrecorded(supplied)] * len(stays.all))
    rejects = list(dict.fromkeys(reject for table in tables for reject in table.rejects))
    source = collector.source(name or export.name, rejects, _own_ids(tables, stays))
    return replace(source, timezone=shared.timezone)
