"""Which recomputed rows differ from those last published."""

import numpy as np

from windows.arrays import Array, Ints, Mask
from windows.compiled import kernel
from windows.rows import Rows


def changed_rows(rows: Rows, slots: Ints, published: Ints) -> Mask:
    """Compare each row, of the stay in `slots`, with its digest in `published`, and put its own there."""
    table = np.empty((len(rows.columns), len(rows)))
    for column, (name, values) in zip(table, rows.columns.items(), strict=True):
        kind = rows.kinds[name]
        if name != "stay_id" and kind.form in ("word", "list"):  # their indices hold for this batch only
            words = [*map(hash, kind.lists or kind.names), 0]
            column.view(np.int64)[:] = np.array(words)[np.where(values >= 0, values, -1).astype(np.int64)]
        else:
            column[:] = 0 if name == "stay_id" else values
    return _compare(table.view(np.uint64), slots, rows["hour"].astype(np.int64), published)


@kernel
def _compare(table: Array, slots: Ints, hours: Ints, published: Ints) -> Mask:
    digests = np.ones(len(slots), np.uint64)
    for column in table:
        for row in range(len(slots)):
            mixed = (digests[row] ^ column[row]) * np.uint64(0x9E3779B97F4A7C15)
            mixed = (mixed ^ mixed >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93)
            digests[row] = mixed ^ mixed >> np.uint64(32)
    changed = np.empty(len(slots), np.bool_)
    for row in range(len(slots) - 1, -1, -1):  # compared before any is stored: hours share places
        changed[row] = published[slots[row], hours[row] % published.shape[1]] != np.int64(digests[row])
    for row in range(len(slots)):
        published[slots[row], hours[row] % published.shape[1]] = np.int64(digests[row])
    return changed
