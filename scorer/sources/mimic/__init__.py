"""MIMIC-III and MIMIC-IV, which differ in little but names."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from scorer.io.options import ReadOptions
from scorer.sources.database.collector import Collector, unrecorded
from scorer.sources.database.download import Download
from scorer.sources.mimic import hosp, icu
from scorer.sources.mimic.admissions import Admissions, add_background
from scorer.sources.mimic.release import MIMIC_III, MIMIC_IV, MimicContext, mimic_release
from scorer.sources.source import Source
from scorer.vocabulary.item_map import load_items


def recognises(path: Path) -> bool:
    return mimic_release(path) is not None


def form(path: Path, options: ReadOptions) -> str:
    return f"mimic{mimic_release(path)}"


def _item_labels(download: Download) -> Iterator[tuple[str, str]]:
    for name in ("d_items", "d_labitems"):
        table = download.whole(name, {}, {"itemid": "label", "label": "label"})
        item, label = table.labels("itemid"), table.labels("label")
        yield from ((item.at(row), label.at(row)) for row in range(len(table)))


def read(folder: Path, options: ReadOptions) -> Source:
    release = MIMIC_III if mimic_release(folder) == 3 else MIMIC_IV
    required = ["icustays", "chartevents", "labevents", *release.input_tables, "outputevents"]
    download = Download(release.name, folder, options, required)
    items = load_items("mimic", options.items)
    admissions = Admissions(download, release)
    collector = Collector(admissions.stays, options)
    if options.origins:
        collector.item_labels.update(_item_labels(download))
    context = MimicContext(release, download, collector, admissions.charted)

    # Each table with its section of the item map and its reader, the largest first.
    tables = [
        ("chartevents", "chartevents", icu.read_chart),
        ("labevents", "labevents", hosp.read_labs),
        ("prescriptions", "prescriptions", hosp.read_prescriptions),
        (release.input_tables[0], "inputevents", icu.read_metavision),
        *((table, "inputevents", icu.read_carevue) for table in release.input_tables[1:]),
        ("outputevents", "outputevents", icu.read_outputs),
        (release.procedure_table, "procedureevents", icu.read_procedures),
        ("microbiologyevents", "microbiologyevents", hosp.read_cultures),
    ]
    present = [(table, items[section], reader) for table, section, reader in tables if table in download]
    download.run([partial(reader, context, table, section) for table, section, reader in present])

    collector.notes += download.notes(["patients", "admissions", *(table for table, _, _ in tables)])
    supplied = admissions.add_facts(collector, items["wards"])
    supplied.update(code for _, section, _ in present for code in section.codes)
    supplied |= add_background(context, admissions, items["diagnoses_icd"])
    collector.admit("icustays", [unrecorded(supplied)] * len(admissions.stays))
    return admissions.ended(collector)
