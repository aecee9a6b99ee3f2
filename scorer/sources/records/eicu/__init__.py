"""eICU-CRD: many hospitals, each of which fills only some of the tables."""

from functools import partial
from pathlib import Path

import numpy as np

from scorer.sources.records.collector import Collector, unrecorded
from scorer.sources.records.download import Download
from scorer.sources.records.eicu.background import add_background
from scorer.sources.records.eicu.patients import Patients
from scorer.sources.records.eicu.tables import READERS, Table
from scorer.sources.records.item_map import load_items
from scorer.sources.source import ReadOptions, Source


def read(folder: Path, options: ReadOptions) -> Source:
    download, items = Download("eICU-CRD", folder, options, ["patient"]), load_items("eicu", options.items)
    patients = Patients(download)
    collector = Collector(patients.stays, options)
    tables = [Table(name, download, items[name], collector) for name in READERS if name in download]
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
    return collector.source(download.name, patients.rejects)
