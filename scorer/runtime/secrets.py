"""Secrets come from the environment or a file, never from a command line that others can list."""

import os
from pathlib import Path

from scorer.errors import UnusableInput


def open_private(path: Path) -> int:
    """A descriptor of a file that only its owner can read. The file is made if it is missing."""
    return os.open(path, os.O_CREAT | os.O_RDWR, 0o600)


def read_secret(variable: str) -> str | None:
    """The variable's value, or the contents of the file that `<variable>_FILE` names."""
    value, path = os.environ.get(variable), os.environ.get(f"{variable}_FILE")
    if not path:
        return value or None
    if value:
        raise UnusableInput(f"set {variable} or {variable}_FILE, not both")
    try:
        value = Path(path).read_text("utf-8-sig").rstrip("\r\n")
    except (OSError, UnicodeDecodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
        raise UnusableInput(f"cannot read {variable}_FILE {path}: {cause}") from None
    if not value:
        raise UnusableInput(f"{variable}_FILE {path} is empty")
    return value
