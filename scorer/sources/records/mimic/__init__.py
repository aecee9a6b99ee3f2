"""MIMIC-III and MIMIC-IV, which differ in little but names."""

from functools import partial
from pathlib import Path

from scorer.sources.records.collector import Collector, unrecorded
from scorer.sources.records.download import Download
from scorer.sources.records.item_map import load_items
from scorer.sources.records.mimic import bedside, inputs, labs, orders
from scorer.sources.records.mimic.admissions import Admissions
from scorer.sources.records.mimic.background import add_background
from scorer.sources.records.mimic.release import Reading, Release
from scorer.sources.source import ReadOptions, Source


def read(release: Release, folder: Path, options: ReadOptions) -> Source:
    required = ["icustays", "chartevents", "labevents", *release.input_tables, "outputevents"]
    download = Download(release.name, folder, options, required)
    items = load_items("mimic", options.items)
    admissions = Admissions(download, release)
    collector = Collector(admissions.stays, options)
    reading = Reading(release, download, collector, admissions.charted)

    # Each table with its section of the item map and its reader, the largest first.
    tables = [
        ("chartevents", "chartevents", bedside.read_chart),
        ("labevents", "labevents", labs.read_labs),
        ("prescriptions", "prescriptions", orders.read_prescriptions),
        (release.input_tables[0], "inputevents", inputs.read_metavision),
        *((table, "inputevents", inputs.read_carevue) for table in release.input_tables[1:]),
        ("outputevents", "outputevents", bedside.read_outputs),
        (release.procedure_table, "procedureevents", inputs.read_procedures),
        ("microbiologyevents", "microbiologyevents", orders.read_cultures),
    ]
    present = [(table, items[section], reader) for table, section, reader in tables if table in download]
    download.run([partial(reader, reading, table, section) for table, section, reader in present])

    collector.notes += download.notes(["patients", "admissions", *(table for table, _, _ in tables)])
    supplied = admissions.add_facts(collector, items).union(*(section.codes for _, section, _ in present))
    supplied |= add_background(reading, admissions, items["diagnoses_icd"])
    collector.admit("icustays", [unrecorded(supplied)] * len(admissions.stays))
    return admissions.ended(collector)
