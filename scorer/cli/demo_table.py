"""The demo's ward as a table for a terminal."""

import time
from collections.abc import Callable, Iterable, Sequence

from rich import box
from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text

from scorer.ward.views import Summary

_ORGAN_HEADINGS = ("Lung", "Clot", "Liver", "Circ", "Brain", "Kidney")
_STYLES = {None: "dim", 0: "", 1: "", 2: "yellow", 3: "bold red", 4: "bold reverse red"}
_OTHER_LINES = 8  # the title, headings and caption, and the three lines that the command prints first
_REDRAW_SECONDS = 0.25
_LOG_SECONDS = 30  # between tables, when the output is no terminal


def show_ward(steps: Iterable[tuple[float, bool]], stays: Callable[[], Sequence[Summary]]) -> None:
    """Redraw one table in a terminal, or print one now and then into a log. `steps` are `play_ward`'s."""
    console, due = Console(), 0.0
    with Live(console=console, auto_refresh=False) as live:
        for hours, last in steps:
            if last or time.monotonic() > due:
                listed = stays()
                if console.is_interactive:
                    live.update(
                        ward_table(listed, hours, max(1, console.height - _OTHER_LINES)), refresh=True
                    )
                else:
                    console.print(ward_table(listed, hours, len(listed)))
                due = time.monotonic() + (_REDRAW_SECONDS if console.is_interactive else _LOG_SECONDS)


def ward_table(stays: Sequence[Summary], hours: float, most: int) -> Table:
    """At most `most` stays, the most urgent first."""
    hidden = f"{len(stays) - most} more on the ward page. " if len(stays) > most else ""
    table = Table(
        title=f"SYNTHETIC patients, after {hours:.0f} simulated hours",
        caption=f"{hidden}? is unmeasured. Ctrl-C stops.",
        box=box.SIMPLE_HEAD,
        show_edge=False,
        padding=0,
    )
    table.add_column("Bed", no_wrap=True)
    for heading in ("Hour", "Risk", "SOFA", *_ORGAN_HEADINGS):
        table.add_column(heading, justify="right", no_wrap=True)
    table.add_column("Attention", no_wrap=True)
    for stay in stays[:most]:
        scores = [organ.score for organ in stay.organs.values()]
        flags = {
            "NO DATA": stay.stale,
            "ALERT": stay.alerts,
            "rising": stay.rising,
            "sepsis": stay.sepsis3,
            "+support": stay.unscored_support,
        }
        table.add_row(
            stay.bed,
            str(stay.hour),
            Text("?" if stay.risk is None else f"{stay.risk:.0%}", "bold red" if stay.high else "bold"),
            "?" if stay.sofa is None else str(stay.sofa),
            *(Text("?" if score is None else str(score), _STYLES[score]) for score in scores),
            " ".join(flag for flag, applies in flags.items() if applies),
        )
    return table
