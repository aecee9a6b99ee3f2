"""eICU-CRD: many hospitals, each of which fills only some of the tables."""

from functools import partial
from pathlib import Path

import numpy as np

from scorer.io.options import ReadOptions
from scorer.sources.database.collector import Collector, unrecorded
from scorer.sources.database.download import Download, find_tables, read_header
from scorer.sources.eicu.patients import PatientTable, add_background
from scorer.sources.eicu.tables import READERS, EicuTable
from scorer.sources.source import Source
from scorer.vocabulary.item_map import load_items


def recognises(path: Path) -> bool:
    """By any of its main tables, so that a missing one can be named."""
    tables = find_tables(path)
    found = [tables[name] for name in ("patient", "lab", "vitalaperiodic", "intakeoutput") if name in tables]
    return any("patientunitstayid" in read_header(file) for file in found)


def form(path: Path, options: ReadOptions) -> str:
    return "eicu"


def read(folder: Path, options: ReadOptions) -> Source:
    download, items = Download("eICU-CRD", folder, options, ["patient"]), load_items("eicu", options.items)
    patients = PatientTable(download)
    collector = Collector(patients.stays, options)
    tables = [EicuTable(name, download, items[name], collector) for name in READERS if name in download]
    download.run([partial(READERS[table.name], table) for table in tables])
    collector.notes += download.notes(READERS)

    everywhere = patients.add_facts(collector, items["wards"]) | add_background(download, collector)
    hospitals, hospital = np.unique(patients.hospital, return_inverse=True)
    supplied = [set(everywhere) for _ in hospitals]
    for table in tables:
        for at in np.unique(hospital[table.has_rows]).tolist():
            supplied[at] |= table.items.codes
    missing = [unrecorded(codes) for codes in supplied]
    collector.admit("patient", [missing[at] for at in hospital.tolist()])
    return collector.source(download.name, patients.rejects, patients.own_ids())
