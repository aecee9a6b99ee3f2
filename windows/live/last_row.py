"""All that stays of a stay long after its end: the last row, which a hospital outcome can still change."""

import json
import zlib
from dataclasses import replace

import numpy as np

from windows.columns import OUTCOME
from windows.rows import ColumnKind, Rows

_STORED_AS = {"partition": "shard", "model_key": "era"}  # the names of these columns in snapshots


def freeze(rows: Rows) -> list[bytes]:
    """Each row's fields that are not null, with words spelled out."""
    frozen = []
    for row in range(len(rows)):
        fields = {}
        for name, kind in rows.kinds.items():
            value = rows[name][row]
            if not np.isnan(value):
                words = kind.lists if kind.form == "list" else kind.names if _per_stay(kind) else None
                fields[_STORED_AS.get(name, name)] = float(value) if words is None else words[int(value)]
        frozen.append(zlib.compress(json.dumps(fields, separators=(",", ":")).encode()))
    return frozen


def thaw(frozen: list[bytes], kinds: dict[str, ColumnKind]) -> Rows:
    """Rows with the columns of `kinds`; one that the plan had not asked for then is null."""
    rows, fields = Rows(), [json.loads(zlib.decompress(row)) for row in frozen]
    for name, kind in kinds.items():
        values = [row.get(_STORED_AS.get(name, name)) for row in fields]
        if kind.form == "list" or _per_stay(kind):
            lists = [tuple(value or ()) for value in values] if kind.form == "list" else ()
            kind = replace(kind, lists=lists, names=() if lists else values)
            values = [None if value is None else index for index, value in enumerate(values)]
        rows.add(name, np.array(values, float), kind)
    return rows


def _per_stay(kind: ColumnKind) -> bool:
    return kind.form == "word" and kind is not OUTCOME
