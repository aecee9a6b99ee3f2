"""A report's files: their names, their contents, and how they are written."""

from collections.abc import Iterable, Mapping
from io import BytesIO
from pathlib import Path
from typing import Any

import orjson
import pandas as pd
import pyarrow as pa
from pyarrow.csv import write_csv

from coefficients.reports.page import SOFTWARE, Page
from coefficients.statistics.assessment import THRESHOLDS
from coefficients.statistics.discrimination import FALSE_ALARM_RATES
from scorer.errors import UnusableInput
from scorer.io.csv import as_cells
from scorer.io.output import check_writable, write_together


def check_report_name(path: Path) -> None:
    if path.suffix.lower() not in (".html", ".htm"):
        raise UnusableInput(f"cannot write {path}: the report's name must end in .html")


def check_creatable(path: Path, *others: Path | None) -> None:
    """Like `check_writable`, for a file whose folder is created if it is missing."""
    missing = [folder for folder in path.parents if not folder.exists()]
    if not (parent := (missing[-1] if missing else path).parent).is_dir():
        raise UnusableInput(f"cannot write {path}: {parent} is not a folder")
    check_writable(missing[-1] if missing else path, *others)


def name_start(report: Path) -> str:
    """What the names of a report's other files start with, so that no two reports share a file."""
    return "" if report.name == "report.html" else f"{report.name.removesuffix('.html')}-"


def figures_folder(report: Path) -> Path:
    return report.with_name(f"{name_start(report)}figures")


def listed_in(json_path: Path, key: str) -> set[str]:
    """What an earlier run listed under this key, such as the names of its files."""
    try:
        return set(orjson.loads(json_path.read_bytes())[key])
    except (OSError, ValueError, LookupError, TypeError):
        return set()


def report_files(page: Page, figures: Mapping[str, Any], report: Path, json_path: Path) -> dict[Path, bytes]:
    """The page, its numbers, and each of its figures."""
    drawings = {f"{name}.svg": drawing.svg for name, drawing in page.figures().items()}
    return {
        report: page.html(),
        json_path: as_json({**figures, "figures": list(drawings)}),
        **{figures_folder(report) / name: svg for name, svg in drawings.items()},
    }


def earlier_figures(report: Path, json_path: Path) -> list[Path]:
    names = listed_in(json_path, "figures")
    return [path for path in figures_folder(report).glob("*.svg") if path.name in names]


def write_files(
    contents: Mapping[Path, bytes], earlier: Iterable[Path] = (), source: Path | None = None
) -> None:
    """Deletes the `earlier` files that it does not replace, so that none lies beside a newer report."""
    outdated = [path for path in earlier if path not in contents]
    for path in (*contents, *outdated):
        check_creatable(path, source)
    for path in contents:
        path.parent.mkdir(parents=True, exist_ok=True)
    write_together(contents)
    for path in outdated:
        path.unlink()


def as_json(figures: Mapping[str, Any]) -> bytes:
    """Dataclasses become objects, and NaN becomes null."""
    options = (
        orjson.OPT_INDENT_2 | orjson.OPT_NON_STR_KEYS | orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE
    )
    axes = {"decision_thresholds": THRESHOLDS, "false_alarm_rates": FALSE_ALARM_RATES}
    return orjson.dumps({"format": 1, "software": SOFTWARE, **figures, **axes}, option=options)


def as_csv(frame: pd.DataFrame) -> bytes:
    text = frame.astype(dict.fromkeys(frame.select_dtypes("category"), str))
    file = BytesIO()
    write_csv(as_cells(pa.Table.from_pandas(text, preserve_index=False)), file)
    return file.getvalue()
