"""`msofa backup` and `msofa restore`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from scorer.cli.options import OptionalDataOption
from scorer.errors import UnusableInput

if TYPE_CHECKING:
    from scorer.store.backup import FileKind

StateOption = Annotated[
    Path | None, typer.Option("--state", help="In place of --data: the state file of a gateway on Kafka.")
]


def _chosen(data: Path | None, state: Path | None) -> tuple[Path, "FileKind"]:
    from scorer.store.backup import GATEWAY_STATE, STORE
    from scorer.store.database import database_path

    if data and not state:
        return database_path(data), STORE
    if state and not data:
        return state, GATEWAY_STATE
    raise UnusableInput("give either --data or --state")


def backup(
    out: Annotated[Path, typer.Option(help="The file to write.", show_default=False)],
    data: OptionalDataOption = None,
    state: StateOption = None,
) -> None:
    """Copy a store, or a gateway's state, to one file. The server may go on running."""
    from scorer.io.output import check_writable
    from scorer.store.backup import back_up

    path, kind = _chosen(data, state)
    check_writable(out, path, Path(f"{path}-wal"), Path(f"{path}-shm"))
    back_up(path, kind, out)
    print(f"wrote {out} ({out.stat().st_size / 1e6:,.1f} MB); it holds patient data")


def restore(
    file: Annotated[Path, typer.Argument(help="A file that `msofa backup` wrote.", show_default=False)],
    data: OptionalDataOption = None,
    state: StateOption = None,
) -> None:
    """Make a new store, or a gateway's state, from a backup."""
    from scorer.store import backup as backups
    from scorer.store.database import make_private_folder

    path, kind = _chosen(data, state)
    make_private_folder(path.parent)
    backups.restore(file, kind, path)
    print(f"restored {data or state}; have the messages since the backup sent again")
