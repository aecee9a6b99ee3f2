"""Which of a file's first rows names its columns."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

ROWS_SEARCHED = 100


class HeaderMatch(NamedTuple):
    row: int
    names_found: int  # how many of the required names it has
    columns: int


def name_key(name: str) -> str:
    """`Stay ID`, `stayId` and `stay_id` are one name. `_id`, as databases call their own, is not `id`."""
    return re.sub(r"[\s\-]|(?<=.)_", "", name.strip()).casefold()


def usual_width(rows: Sequence[Sequence[str]]) -> int:
    widths = Counter(len(row) for row in rows if any(row))
    return max(widths, key=lambda width: (widths[width], -width), default=0)


def find_header(rows: Sequence[Sequence[str]], required: Sequence[str]) -> HeaderMatch:
    """Find the row with most of the required names.

    Of several, take the first that is over half as full as the fullest, because titles have few cells.
    """
    if not rows:
        return HeaderMatch(0, 0, 0)
    wanted = set(map(name_key, required))
    found = [len(wanted.intersection(map(name_key, row))) for row in rows]
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    best = [at for at, count in enumerate(found) if count == max(found)]
    fullest = max(filled[at] for at in best)
    index = next((at for at in best if 2 * filled[at] > fullest), 0)
    return HeaderMatch(index, found[index], min(filled[index], usual_width(rows[index:])))
