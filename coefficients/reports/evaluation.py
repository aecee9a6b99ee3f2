"""The validation report of `msofa evaluate`."""

from dataclasses import dataclass, field

import numpy as np

from coefficients.model.model import Model
from coefficients.reports import figures, sections
from coefficients.reports.page import Block, Caution, Heading, HtmlTable, Page, Picture, Section
from coefficients.reports.sections import GLOSSARY
from coefficients.reports.verdict import Verdict
from coefficients.reports.wording import OUTCOME_WORDS, label, number, patients, percent
from coefficients.statistics.cases import SameSofa
from coefficients.statistics.evaluation import Evaluation
from coefficients.statistics.flow import CohortFlow
from coefficients.statistics.sample import Withheld
from coefficients.statistics.study import MODEL
from windows.catalogue import DRUGS, ORGANS

SPLIT_WORDS = {
    "all": "all stays",
    "test": "the stays held out from fitting",
    "cross-validated": "all stays, each judged by a model that was fitted without that patient",
}


@dataclass(frozen=True)
class About:
    """What was evaluated on what."""

    source: str
    model: str | None
    outcome: str
    cohort: str
    split: str
    stays_trained_on: int | None  # None where the model's training patients are not known
    rules: str | None  # None for a table, whose values are taken as they are
    flow: CohortFlow
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def _at_hour(found: Evaluation) -> list[Block]:
    whose = f"Each stay that had a row at hour {found.hour}, by that row"
    if found.short_stays_included:
        whose = f"Each stay by its row at hour {found.hour}, or by its last if it ended earlier"
    elif not found.by_hour and found.at_hour.tally.rows == found.stays:
        whose = "One row for each stay"
    return [f"{whose}: {patients(found.at_hour.tally)}.", *sections.in_full(found.at_hour)]


def _first_day(found: Evaluation) -> list[Block]:
    if found.first_day is None:
        return []
    return [
        "Published scores were made for everyone admitted, so here a stay that ended before hour "
        f"{found.hour} counts too, by its last row: {patients(found.first_day.tally)}.",
        *sections.performance(found.first_day, "-every-stay"),
        *sections.goodness_of_fit(found.first_day),
    ]


def _over_time(found: Evaluation) -> list[Block]:
    blocks = sections.over_time(found.by_hour)
    if tabulated := sections.tabulated(found.by_hour):
        blocks.append(
            sections.ranking_table("Hour", {str(hour): ranking for hour, ranking in tabulated.items()})
        )
    if pooled := found.all_hours:
        blocks += [
            Heading("All hours together"),
            f"{pooled.tally.rows:,} rows of {pooled.tally.patients:,} patients. "
            "Each row counts with the outcome of its stay, so long stays weigh more.",
            *sections.performance(pooled, "-all-hours", "Hourly rows"),
        ]
    return blocks


def _charted(name: str, value: float) -> str:
    if np.isnan(value):
        return "unknown" if name in DRUGS else "–"
    return ("yes" if value else "no") if name == "ventilated" else number(value)


def _pair_table(same: SameSofa) -> HtmlTable:
    cases = [case for pair in same.examples for case in (pair.died, pair.survived)]
    header = [f"SOFA {pair.sofa}, {outcome}" for pair in same.examples for outcome in ("died", "survived")]
    rows = [["Risk", *(percent(case.risk) for case in cases)]]
    for name in cases[0].values:
        title = f"SOFA {name.replace('cns', 'CNS')}" if name in ORGANS else label(name, unit=True)
        values = [case.values[name] for case in cases]
        if any(value > 0 for value in values):
            rows.append([title, *(_charted(name, value) for value in values)])
    caption = "The pairs with the widest gaps in risk, not typical ones. The cohort file marks their stays"
    return HtmlTable(["", *header], rows, caption)


def _beside_sofa(found: Evaluation) -> list[Block]:
    blocks: list[Block] = []
    model = found.at_hour.judged().get(MODEL)
    if found.by_sofa and model and model.calibration:
        caption = (
            "The predictions of SOFA and of the model against the observed mortality. SOFA's probability is "
            "a logistic regression on its total, fitted to these same stays, which favours it. "
            "The band shows how far the model tells apart the patients with one total."
        )
        drawing = figures.predictions_against_mortality(found.by_sofa, model.calibration.tenths)
        blocks.append(Picture(drawing, caption))
    if same := found.same_sofa:
        blocks.append(
            f"There are {same.pairs:,} pairs of a death and a survivor with the same SOFA. "
            f"The model gave the death the higher risk in {same.ranked_rightly:.0%} of them, "
            "where chance would give 50%."
        )
        blocks += [_pair_table(same)] if same.examples else []
    return blocks


def _coefficients(found: Evaluation, model: Model | None) -> list[Block]:
    if model is None:
        return []
    paths = [path for path in model.predictor.coefficient_paths() if np.abs(path.values).max() > 1e-12]
    if not paths or len(paths[0].hours) == 1:
        return ["This model has no coefficients that change from hour to hour."]
    meaning = "The constant is the log-odds of a patient with all values normal."
    if model.predictor.coefficients_are_weights:
        meaning = "Each weight multiplies what the model's curves give for that variable."
    caption = (
        f"From the model's training data{', before its recalibration' if model.recalibration else ''}. "
        f"{meaning} A variable that is not shown has a coefficient of 0."
    )
    if isinstance(found.transitions, Withheld):
        return [Picture(figures.coefficient_paths(paths, []), caption), found.transitions.statement]
    shifts = [
        [label(t.variable, unit=True), str(t.hour), number(t.before), number(t.after), f"{t.z:+.1f}"]
        for t in found.transitions
    ]
    return [
        Picture(figures.coefficient_paths(paths, found.transitions), caption),
        Heading("Critical transitions"),
        "A transition, dashed above, is the hour that best divides a coefficient into two levels which "
        "differ by more than chance. The change around it may be gradual.",
        HtmlTable(["Variable", "From hour", "Level before", "Level after", "z"], shifts)
        if shifts
        else "There is none.",
    ]


def _optimism(found: Evaluation) -> list[Block]:
    if isinstance(found.refitted, Withheld):
        return [found.refitted.statement]
    return [
        "This shows what fitting anew on these stays could give. A logistic regression "
        f"on {', '.join(map(label, found.refitted.inputs))} was fitted to them and judged on the same, then "
        "refitted in bootstrap samples of patients to measure how far that flatters it.",
        sections.optimism_table(found.refitted.optimism),
    ]


def validation_report(about: About, found: Evaluation, verdict: Verdict, model: Model | None) -> Page:
    names = list(found.at_hour.scores)
    facts = [
        ["Outcome", OUTCOME_WORDS.get(about.outcome, about.outcome)],
        ["Cohort", ("Sepsis-3, " if about.cohort == "sepsis3" else "") + SPLIT_WORDS[about.split]],
        ["Size", f"{found.stays:,} stays of {found.patients:,} patients; {found.deaths:,} ended in death"],
    ]
    if found.by_hour or found.all_hours:
        facts.append(["Main figures", f"at hour {found.hour}, as are the measurements in the first table"])
    if model and model.data:
        facts.append(
            ["Fitted on", ", ".join(f"{d.name} ({d.stays:,} stays, {d.deaths:,} deaths)" for d in model.data)]
        )
    if MODEL in names and model is None:
        facts.append(["Not checked", "whether getting worse can lower the risk; that needs --model"])
    lead: list[Block] = [
        *map(Caution, about.warnings),
        *verdict.blocks(),
        HtmlTable(["Data", about.source], facts + sections.made_with(about.rules)),
        *(f"Note: {note}" for note in about.notes),
    ]
    return Page(
        f"Validation of {about.model or ', '.join(map(label, names))}",
        lead,
        [
            sections.cohort_flow(about.flow),
            Section(
                "Survivors and non-survivors",
                [sections.cohort_table(found.characteristics, found.stays, found.deaths)]
                if found.characteristics
                else [],
            ),
            Section("Discrimination and calibration", _at_hour(found)),
            Section("Published scores on every stay", _first_day(found)),
            Section("Hour by hour", _over_time(found)),
            Section("Same SOFA, different risk", _beside_sofa(found)),
            sections.by_subgroup(found.subgroups),
            Section("Coefficients over time", _coefficients(found, model)),
            Section("Bootstrap optimism", _optimism(found)),
            GLOSSARY,
        ],
    )
