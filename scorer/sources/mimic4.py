"""A MIMIC-IV download, demo or full."""

from pathlib import Path

from scorer.sources.records.folder import mimic_release
from scorer.sources.source import ReadOptions, Source


def recognises(path: Path) -> bool:
    return mimic_release(path) == 4


def read(path: Path, options: ReadOptions) -> Source:
    from scorer.sources.records import mimic
    from scorer.sources.records.mimic.release import MIMIC_IV

    return mimic.read(MIMIC_IV, path, options)
