"""The report on alert rules that were tried on past stays."""

from collections.abc import Mapping, Sequence

from coefficients.reports.alert_tally import HEADER, Tally, TradeOff, share
from coefficients.reports.page import Block, Heading, HtmlTable, Page, Section


def alert_page(
    source: str,
    model: str,
    settings: Mapping[str, object],
    total: Tally,
    by_rule: Mapping[str, Tally],
    trade_offs: Sequence[TradeOff],
) -> Page:
    lead: list[Block] = [
        f"The stays of {source}, with the risks of model {model}. If that model was fitted on these "
        "stays, the figures are too good. The starter models were fitted on the MIMIC-III, MIMIC-IV "
        "and eICU demos and on Challenge 2012.",
        HtmlTable(list(settings), [list(map(str, settings.values()))], "The limits."),
    ]
    rows = [[name, *tally.cells()] for name, tally in {"all rules": total, **by_rule}.items()]
    result: list[Block] = [
        f"{total.stays:,} stays, {total.hours / 24:,.0f} bed-days and {total.deaths:,} deaths. "
        f"{total.stays - total.known_stays:,} stays have no known outcome.",
        HtmlTable(("rule", *HEADER), rows, "An alert that meets several rules counts under the first."),
        f"Alerts at random hours would have a PPV of {share(total.hours_of_deaths, total.known_hours)}, and "
        f"stays flagged at random one of {share(total.deaths, total.known_stays)}.",
        "These figures come from finished hours. Live, an hour can alert again as it gets worse. If every "
        f"step came apart from the others, there would be {total.rate(total.steps)} alerts a bed-day. "
        "A value that passes before its hour ends, or is corrected later, "
        "alerts only live and is not counted.",
    ]
    limits: list[Block] = []
    for tried in trade_offs:
        limits.append(Heading(tried.rule))
        for caption, tallies in (("Alone.", tried.alone), ("With the other rules.", tried.together)):
            rows = [
                [f"{limit:g} (chosen)" if limit == tried.limit else f"{limit:g}", *tally.cells()]
                for limit, tally in tallies.items()
            ]
            limits.append(HtmlTable(("limit", *HEADER), rows, caption))
    meanings = [
        "A death is one in the unit, or later in hospital. A patient who left the unit alive and has no "
        "hospital outcome counts as a survivor.",
        "The PPV of an alert is the share of alerts that were for a patient who died. It understates their "
        "use: a patient who worsened and was saved counts as a false alert.",
        "A stay is flagged if it had an alert before its last hour. The lead time runs from the first alert "
        "to the end of the ICU stay. Live, a lab result alerts when it arrives, which is after its own time.",
    ]
    sections = [Section("Result", result), Section("Other limits", limits), Section("Terms", meanings)]
    return Page("Alerts on past stays", lead, sections)
