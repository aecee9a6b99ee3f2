"""A report's figures and tables as the contents of files."""

from collections.abc import Mapping
from io import BytesIO
from pathlib import Path
from typing import Any

import orjson
import pandas as pd
import pyarrow as pa
from pyarrow.csv import write_csv

from coefficients.statistics.assessment import THRESHOLDS
from coefficients.statistics.discrimination import FALSE_ALARM_RATES
from scorer.errors import UnusableInput
from scorer.io.csv import as_cells


def check_report_name(path: Path) -> None:
    if path.suffix.lower() not in (".html", ".htm"):
        raise UnusableInput(f"cannot write {path}: the report's name must end in .html")


def as_json(figures: Mapping[str, Any]) -> bytes:
    """Dataclasses become objects, and NaN becomes null."""
    options = (
        orjson.OPT_INDENT_2 | orjson.OPT_NON_STR_KEYS | orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE
    )
    axes = {"decision_thresholds": THRESHOLDS, "false_alarm_rates": FALSE_ALARM_RATES}
    return orjson.dumps({"format": 1, **figures, **axes}, option=options)


def as_csv(frame: pd.DataFrame) -> bytes:
    text = frame.astype(dict.fromkeys(frame.select_dtypes("category"), str))
    file = BytesIO()
    write_csv(as_cells(pa.Table.from_pandas(text, preserve_index=False)), file)
    return file.getvalue()
