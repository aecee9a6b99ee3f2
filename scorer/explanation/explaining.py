"""From one stay's events, a plan and a model to the explanation of one hour's row."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from coefficients.model.model import Model
from scorer.errors import UnusableInput
from scorer.explanation.chart import Chart, moment
from scorer.explanation.organs import explain_organ
from scorer.explanation.result import Explanation, OrganExplanation, RiskExplanation, RiskTerm
from scorer.explanation.wording import as_time, counted_as, duration, name_of
from scorer.io.options import ReadOptions
from scorer.rows.scoring import risk_basis
from scorer.sources.origins import Origins
from scorer.sources.source import Source
from scorer.sources.validation import of_stays
from windows.arrays import HOUR, NEVER
from windows.catalogue import ADULT_AGE, CATALOGUE, ORGANS
from windows.columns import STALE_AFTER, compute_rows
from windows.engine import hours_of
from windows.events import Events
from windows.held import held_inputs
from windows.hours import Hours
from windows.intervals import was_on
from windows.limits import LONGEST_STAY
from windows.plan import Plan
from windows.rows import Rows
from windows.sofa import UNSCORED_SUPPORT

NOT_ADDITIVE = "combined effects"
_ROUNDING = 1e-9  # in log-odds


def reading_for(options: ReadOptions, stay_id: str, plan: Plan) -> ReadOptions:
    """The options with which to read a source for `explain_source`."""
    return replace(options, codes=plan.codes, stays=frozenset([stay_id]), origins=True)


def explain_source(source: Source, stay_id: str, hour: int, plan: Plan, model: Model) -> Explanation:
    """`explain_stay` for one of a source's stays."""
    events = of_stays(source.events, frozenset([stay_id]))
    if not len(events):
        raise UnusableInput(f"{source.name} has no stay {stay_id:.200}")
    return explain_stay(events, plan, model, hour, source.origins)


def explain_stay(
    events: Events, plan: Plan, model: Model, hour: int, origins: Origins | None = None, live: bool = False
) -> Explanation:
    """Why the row of that hour has its SOFA and its risk. `events` are all those of one stay.

    A `live` stay that has no discharge also has the hours after its last event.
    """
    if len(events.stay_ids) != 1:
        raise ValueError(f"an explanation takes the events of one stay, not of {len(events.stay_ids)}")
    hours = _hours(events, plan, hour, live)
    row = compute_rows(hours, events.stay_ids, plan).take(slice(hour, hour + 1))
    chart = Chart(events, hours.asked_at(moment(hours.end[hour])), origins)
    names = {name: _members(row, name) for name in ("expired", "refused", "lapsed", "held", "not_counted")}
    child = np.isnan(row["cns"][0])
    return Explanation(
        events.stay_ids[0],
        hour,
        as_time(chart.start),
        as_time(chart.end),
        str(plan.rules),
        None if np.isnan(row["sofa"][0]) else int(row["sofa"][0]),
        list(_notes(row, names, chart, model)),
        [
            OrganExplanation(organ, None, "not scored") if child else explain_organ(chart, organ)
            for organ in ORGANS
        ],
        None if np.isnan(row[risk_basis(model)][0]) else _explain_risk(row, model, names["held"]),
    )


def _hours(events: Events, plan: Plan, hour: int, live: bool) -> Hours:
    hours = hours_of(events, plan)
    if live and 0 < len(hours) <= hour <= LONGEST_STAY // HOUR and hours.stays.discharged[0] == NEVER:
        first_end = hours.first_end
        return Hours(hours.log, hours.stays, hours.details, first_end, first_end + hour * HOUR, plan.rules)
    if not 0 <= hour < len(hours):
        has = f"its hours are 0 to {len(hours) - 1}" if len(hours) else "none of its events counts"
        raise UnusableInput(f"stay {events.stay_ids[0]} has no hour {hour}: {has}")
    return hours


def _members(row: Rows, column: str) -> list[str]:
    bits = int(row[column][0])
    return [str(name) for bit, name in enumerate(row.kinds[column].names) if bits >> bit & 1]


def _notes(row: Rows, names: Mapping[str, list[str]], chart: Chart, model: Model) -> Iterator[str]:
    if np.isnan(row["cns"][0]):
        yield f"SOFA is for patients of {ADULT_AGE} and over."
    elif np.isnan(row["sofa"][0]):
        yield "There is no SOFA, because no organ was measured in the window."
    if np.isnan(row[risk_basis(model)][0]):
        yield f"There is no risk, because the model needs {risk_basis(model)}."
    elif model.predict(row.columns).extrapolated[0]:
        yield "The risk is extrapolated: the model saw too few deaths at this hour, or among such patients."
    if row["stale"][0]:
        yield f"Nothing was measured in the last {duration(STALE_AFTER)}."
    for listed, meaning in (
        (names["expired"], "Scored above 0 when last measured, and now unmeasured"),
        (names["refused"], "A reading was unusable or incomplete, so the points may be too few"),
        (names["not_counted"], "Charted worse than SOFA counts it, while the risk reads it as charted"),
        (names["lapsed"], "Not charted again, so SOFA counts it as stopped"),
        ([code for code in UNSCORED_SUPPORT if was_on(chart.hours, code)[0]], "Given, but not part of SOFA"),
    ):
        if listed:
            yield f"{meaning}: {', '.join(map(name_of, listed))}."
    if untimed := [one for one in chart.left_out if one.origin.time == NEVER]:
        origin, why = untimed[0]
        first = f"{origin.table} {origin.line}".strip() + f": {why}"
        yield f"Left out, and perhaps in this window: {counted_as(len(untimed), 'reading')} (first: {first})."


def _explain_risk(row: Rows, model: Model, held: list[str]) -> RiskExplanation:
    read = row.columns | held_inputs(row.columns)

    def value(column: str) -> Any:
        words = CATALOGUE[column].words if column in CATALOGUE else {}
        found = float(read[column][0])
        return None if np.isnan(found) else next((word for word in words if words[word] == found), found)

    log_odds = float(model.log_odds(row.columns)[0])
    baseline, added = model.terms(row.columns)
    terms = [
        RiskTerm(
            name, float(added[name][0]) + 0.0, {column: value(column) for column in columns}, name in held
        )
        for name, columns in model.predictor.columns_of.items()
    ]
    terms.sort(key=lambda term: -term.log_odds)
    if abs(rest := log_odds - float(baseline[0]) - sum(term.log_odds for term in terms)) > _ROUNDING:
        terms.append(RiskTerm(NOT_ADDITIVE, rest, {}))
    risk = float(model.predict(row.columns).risk[0])
    return RiskExplanation(risk, model.outcome, model.version, log_odds, float(baseline[0]), terms)
