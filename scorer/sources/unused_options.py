"""Notes that tell the user which of their options have no effect on this input."""

from scorer.io.options import ReadOptions

_TIMES = ("timezone", "repeated_hour")
_CELLS = (*_TIMES, "date_order", "midnight", "decimal", "items")
_ALL = (*_CELLS, "encoding", "sheet", "icu_locations", "return_hours")
# By a source's reader, or a file's form: what it is called, and the options that it heeds.
_USED = {
    "mimic4": ("MIMIC-IV", ()),
    "mimic3": ("MIMIC-III", ()),
    "eicu": ("eICU-CRD", ()),
    "challenge2012": ("Challenge 2012", ()),
    "store": ("a store of msofa", (*_TIMES, "items")),
    "fhir": ("FHIR resources", ("timezone", "encoding", "items", "icu_locations", "return_hours")),
    "hl7": ("HL7 messages", ("timezone", "encoding", "items", "icu_locations", "return_hours")),
    "messages": ("events in JSON", (*_TIMES, "encoding", "items")),
    "json": ("a table in JSON", (*_CELLS, "encoding")),
    "delimited": ("a CSV file", (*_CELLS, "encoding")),
    "workbook": ("a workbook", (*_CELLS, "sheet")),
    "parquet": ("a Parquet file", _CELLS),
    "tables": ("mapped tables", _ALL),
    "frame": ("a data frame", _CELLS),
}
_ITEM_SECTIONS = {"mimic4": "mimic", "mimic3": "mimic", "eicu": "eicu", "challenge2012": "challenge2012"}


def unused_option_notes(when: str, **options: object) -> list[str]:
    """A note on those of the options whose value is true, if any is."""
    names = [f"--{name.replace('_', '-')}" for name, given in options.items() if given]
    return [f"{', '.join(names)} {'has' if len(names) == 1 else 'have'} no effect {when}"] if names else []


def unused_read_option_notes(form: str, options: ReadOptions) -> list[str]:
    called, used = _USED[form]
    unused = {name: getattr(options, name) != getattr(ReadOptions, name) for name in _ALL if name not in used}
    notes = []
    if (section := _ITEM_SECTIONS.get(form)) and unused.pop("items"):
        from scorer.vocabulary.site_file import read_site_file

        given = read_site_file(options.items).model_dump(exclude_defaults=True)
        empty = not given.keys() & {section, "drugs", "routes", "states", "answers", "units"}
        notes += unused_option_notes(
            f"on {called}, as it has no entry under [[{section}.TABLE]]", items=empty
        )
    if "repeated_hour" in used and form != "tables" and options.timezone == ReadOptions.timezone:
        notes += unused_option_notes("without --timezone", repeated_hour=options.repeated_hour)
    return unused_option_notes(f"on {called}", **unused) + notes
