"""Text that a user types into an option, or reads in a terminal."""

from collections.abc import Iterable, Iterator, Sequence


def split_names(given: str | Iterable[str]) -> tuple[str, ...]:
    """Each name once, from a list or from text with commas.

    >>> split_names("saps2, oasis,,saps2")
    ('saps2', 'oasis')
    """
    each = given.split(",") if isinstance(given, str) else given
    return tuple(dict.fromkeys(filter(None, (name.strip() for name in each))))


def printable(line: str) -> str:
    """With its control characters escaped, because a line may quote a user's file."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in line)


def aligned(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """A line for each row, with the cells in columns. A column that is wholly empty takes no room."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True) if width).rstrip()
