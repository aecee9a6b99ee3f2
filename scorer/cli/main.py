"""The `msofa` command. Each command imports its heavy libraries when it runs, so help is quick."""

import sys
from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Any, NoReturn

import typer
from typer.core import TyperGroup, TyperOption

from coefficients.errors import ModelError
from scorer.cli import (
    alerts,
    backup,
    demo,
    develop,
    erase,
    explain,
    gateway,
    history,
    mapping,
    models,
    replay,
    run,
    score,
    send,
    serve,
    stays,
    studies,
    ward,
)
from scorer.cli.console import say, say_note
from scorer.errors import UnusableInput
from scorer.runtime.child import report

_COMMA_LISTS = {
    "--scores",
    "--columns",
    "--rules",
    "--by",
    "--predictors",
    "--exclude",
    "--summary",
    "--icu-locations",
    "--mllp-allow",
    "--fhir-systems",
}


class _Commands(TyperGroup):
    """Gives every option of every command an environment variable: `--date-order` gets `MSOFA_DATE_ORDER`."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        for command in self.commands.values():
            for option in command.params:
                if isinstance(option, TyperOption) and not option.envvar:
                    name = max(option.opts, key=len).lstrip("-")
                    option.envvar = "MSOFA_" + name.upper().replace("-", "_")

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        name, command, rest = super().resolve_command(ctx, args)
        if command and not isinstance(command, TyperGroup):
            _check_repeats(command.params, rest)
        return name, command, rest


def _check_repeats(options: Sequence[Any], arguments: list[str]) -> None:
    """The parser silently keeps the last value of an option that is given twice, so the user is told."""
    given = Counter(argument.partition("=")[0] for argument in arguments)
    single = (option for option in options if not getattr(option, "is_flag", True) and not option.multiple)
    for name in (option.opts[0] for option in single):
        if given[name] > 1 and name in _COMMA_LISTS:
            raise UnusableInput(f"{name} is given twice: give it once, with commas between its entries")
        if given[name] > 1:
            say_note(f"{name} is given twice, and the last holds")


app = typer.Typer(
    cls=_Commands,
    help="Hourly SOFA and mSOFA risk for ICU stays, from files or a live stream.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # loading rich would double the time that help takes
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"msofa {version('msofa')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version and exit.", callback=_show_version)
    ] = False,
) -> None:
    pass


def _refuse(cause: str) -> NoReturn:
    line = " ".join(cause.split())
    say(f"msofa: {line}")
    report(failure=line)
    sys.exit(2)


def main() -> None:
    try:
        status = app(sys.argv[1:] or ["--help"], prog_name="msofa", standalone_mode=False)
    except typer.TyperException as error:
        _refuse(error.format_message())
    except (UnusableInput, ModelError) as error:
        _refuse(str(error))
    except OSError as error:
        if error.filename is None:
            raise
        _refuse(f"{error.filename}: {error.strerror}")
    sys.exit(status)


# Commands, in the order in which help lists them.
app.command()(demo.demo)
app.command()(score.score)
app.command()(stays.stays)
app.command()(explain.explain)
app.command()(score.events)
app.command("map")(mapping.draft_map)
app.command()(studies.fit)
app.command()(studies.evaluate)
app.command()(studies.recalibrate)
app.command()(develop.develop)
app.command()(alerts.alerts)
app.command()(run.run)
app.command()(history.history)
app.command()(backup.backup)
app.command()(backup.restore)
app.command()(erase.erase)
app.command()(serve.serve)
app.command()(gateway.gateway)
app.command()(ward.ward)
app.command()(send.send)
app.command()(replay.replay)
app.command()(serve.broker)
app.add_typer(models.models, name="models", cls=_Commands)
