"""The `msofa` command. Each command imports its heavy libraries when it runs, so help is quick."""

import sys

import typer

from scorer.errors import UnusableInput

app = typer.Typer(
    help="Hourly SOFA and mSOFA risk for ICU stays, from files or a live stream.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def main() -> None:
    try:
        app()
    except UnusableInput as error:
        print(f"msofa: {error}", file=sys.stderr)
        sys.exit(2)
