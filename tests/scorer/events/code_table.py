"""Rewrites the table of codes in docs/events.md: `python -m tests.scorer.events.code_table`."""

from tests.support.paths import ROOT
from windows.catalogue import CATALOGUE

PAGE = ROOT / "docs" / "events.md"
HEADING = "| code | kind | number | other units | words |\n|---|---|---|---|---|\n"


def _row(variable):
    number = ""
    if variable.range:
        low, high = variable.range
        number = (
            f"{'above ' * variable.positive}{low:,g}{',' * variable.positive} to {high:,g} `{variable.unit}`"
        )
        number += ", whole" * variable.whole + ", or as a fraction" * variable.fraction
    drug = variable.kind == "drug"
    cells = (
        f"`{variable.name}`" + " \\*" * (variable.unit_required or drug),
        variable.kind,
        number,
        "any mass per time" if drug else ", ".join(f"`{unit}`" for unit in variable.units),
        ", ".join(f"`{word}`" for word in (["unknown"] if drug else variable.words)),
    )
    return f"| {' | '.join(cells)} |\n"


def page_in_step():
    """The table is the last thing on the page."""
    before, _ = PAGE.read_text("utf-8").split(HEADING)
    return before + HEADING + "".join(map(_row, CATALOGUE.values()))


if __name__ == "__main__":
    PAGE.write_text(page_in_step(), "utf-8")
