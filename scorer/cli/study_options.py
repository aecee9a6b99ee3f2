"""The options that `evaluate`, `recalibrate` and `develop` share."""

from pathlib import Path
from typing import Annotated, Literal

import typer

DataArgument = Annotated[
    Path,
    typer.Argument(
        metavar="SOURCE|TABLE",
        help="Events or a database folder; or rows written by `msofa score`, or a site's own table.",
        show_default=False,
    ),
]
OutcomeOption = Annotated[
    str | None,
    typer.Option("--outcome", help="icu, hospital, or a table's column. Default: the model's own."),
]
CohortOption = Annotated[
    Literal["all", "sepsis3"] | None,
    typer.Option("--cohort", help="All stays, or those that meet Sepsis-3. Default: the model's own."),
]
IdOption = Annotated[
    str | None,
    typer.Option("--id", help="A table's column that identifies a stay, if its name does not say so."),
]


def split_names(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, (name.strip() for name in text.split(",")))))
