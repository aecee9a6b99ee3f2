"""The options that say where a deployment keeps its data."""

from pathlib import Path
from typing import Annotated

import typer

_DATA = typer.Option("--data", metavar="DIR", help="The folder of the store.", show_default=False)
DataOption = Annotated[Path, _DATA]
OptionalDataOption = Annotated[Path | None, _DATA]
KeepDaysOption = Annotated[
    int | None,
    typer.Option(
        "--keep-days",
        min=14,
        max=36_500,
        help="How long the store keeps a stay after its last record. Default: as last set, or 365.",
    ),
]
