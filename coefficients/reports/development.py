"""The report of `msofa develop`."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from coefficients.develop.development import Development
from coefficients.develop.screening import GIVES_AWAY, MOST_MISSING
from coefficients.model.candidates import TABLE_ONLY
from coefficients.reports import sections
from coefficients.reports.equation import equation_blocks
from coefficients.reports.methods import SECTIONS, ReportSection, method_warnings
from coefficients.reports.page import Block, Caution, HtmlTable, Page, Section
from coefficients.reports.sections import GLOSSARY
from coefficients.reports.verdict import Verdict
from coefficients.reports.wording import by_reason, label, listed, patients, share
from coefficients.statistics.assessment import SampleSize
from coefficients.statistics.baseline import characteristics
from coefficients.statistics.flow import CohortFlow

_DEATHS_PER_VARIABLE = 10


@dataclass(frozen=True)
class Provenance:
    """What became of the input on its way to the candidates."""

    source: str
    outcome: str
    left_out: dict[str, str]  # for each column that no model could use, the reason
    unmapped: dict[str, str]  # why events cannot supply a candidate
    notes: list[str]
    rules: str | None  # None for a table, whose values are taken as they are
    flow: CohortFlow


def warnings_of(done: Development, provenance: Provenance) -> list[str]:
    name, model = next(iter(done.predictors.items()))
    deaths, count = done.training.outcomes.counts.died, len(model.variables)
    found = [
        f"Left out {', '.join(names)}, which {why}."
        for why, names in by_reason(provenance.left_out).items()
        if GIVES_AWAY in why
    ]
    found += method_warnings(done)
    for variable in model.given.variables:
        if (null := np.isnan(variable.read(done.training.columns))).mean() > MOST_MISSING:
            found.append(
                f"{label(variable.name)} is used because you named it, but it is missing in "
                f"{share(int(null.sum()), len(null))} of the training stays."
            )
    if not count:
        found.append(f"{name} found no variable that predicts the outcome: it gives everyone the same risk.")
    elif deaths < _DEATHS_PER_VARIABLE * count:
        found.append(
            f"{name} has {count} variables for {deaths} training deaths, so each one's part is uncertain."
        )
    if model.unservable:
        found.append(
            f"{name} works on tables but cannot be served live, as events cannot supply "
            f"{listed(model.unservable, 12)}. Use --map to name their codes and units, "
            "or --servable to leave such columns out."
        )
    return found


def _median_and_range(values: Iterable[float | None], form: str) -> str:
    if not (known := [value for value in values if value is not None]):
        return "–"
    return f"{np.median(known):{form}} (from {min(known):{form}} to {max(known):{form}})"


def split_table(done: Development) -> HtmlTable:
    rows = [
        [
            label(name),
            f"{len(splits)} of {done.training.settings.splits}",
            _median_and_range((split.auroc for split in splits), ".3f"),
            _median_and_range((split.slope for split in splits), ".2f"),
            _median_and_range((split.smr for split in splits), ".2f"),
        ]
        for name, splits in done.splits.items()
    ]
    header = ["Score", "Splits", "AUROC", "Calibration slope", "Observed / expected"]
    return HtmlTable(header, rows, "Median and range, on each split's held-out patients")


def over_splits(done: Development) -> str:
    """What stands before the verdict, which is of one split."""
    name = next(iter(done.predictors))
    if len(splits := done.splits.get(name, [])) < 2:
        return "These figures rest on one split of the patients, and another may differ."
    return (
        f"Over {len(splits)} splits of the patients, {label(name)} has a median AUROC of "
        f"{_median_and_range((split.auroc for split in splits), '.3f')} and a median calibration slope of "
        f"{_median_and_range((split.slope for split in splits), '.2f')}. Judge the method by these. "
        "The rest is about the saved model and its one split."
    )


def _repeated(done: Development) -> list[Block]:
    if done.training.settings.splits < 2 or not done.splits:
        return []
    return [
        "Each split repeats the whole method with the next seed, from screening to tuning. The splits share "
        "patients, so their range is no confidence interval. A split does not count for a model that it did "
        "not give, or if it holds too few deaths.",
        split_table(done),
    ]


def _variables(done: Development, provenance: Provenance) -> list[Block]:
    model, training = next(iter(done.predictors.values())), done.training
    blocks: list[Block] = [f"{len(training.inputs.variables):,} variables were candidates."]
    if left_out := by_reason(provenance.left_out):
        blocks.append(
            HtmlTable(["Left out", "Columns"], [[why, ", ".join(names)] for why, names in left_out.items()])
        )
    served = [
        [
            v.origin.header,
            f"no: {provenance.unmapped[v.name]}"
            if v.column.startswith(TABLE_ONLY)
            else f"{v.column}: {label(v.column, unit=True)}",
        ]
        for v in model.given.variables
        if v.origin
    ]
    if served:
        blocks.append(
            HtmlTable(
                ["The model's variable", "Served from events as"],
                served,
                "Check each unit",
                folded=len(served) > 15,
            )
        )
    values = {variable.name: variable.read(training.columns) for variable in training.inputs.variables}
    table = sections.cohort_table(
        characteristics(values, training.died), len(training.died), int(training.died.sum()), True
    )
    return [*blocks, "Survivors and non-survivors among the training patients:", table]


def development_report(
    done: Development,
    provenance: Provenance,
    parts: Mapping[str, ReportSection],
    verdict: Verdict,
    method: str,
    version: str,
) -> Page:
    training, found = done.training, done.held_out
    facts = [
        ["Outcome", provenance.outcome],
        ["Training", patients(SampleSize.of(training.outcomes))],
        ["Held out", patients(found.tally)],
        ["Model", version],
        ["Seed", str(training.settings.seed)],
        *sections.made_with(provenance.rules),
    ]
    sizes = [
        [name, str(len(m.variables)), f"{done.training_aurocs[name]:.3f}"]
        for name, m in done.predictors.items()
    ]
    judged: list[Block] = ["No step of imputation, selection or tuning saw these patients."]
    if done.trial_log_losses:
        judged.append(
            "The models stand in the order of their log loss in a trial among the training patients, "
            "and the first is saved as model.json."
        )
    if "msofa" in done.scores:
        judged.append(
            "mSOFA is its regression on the 13 raw variables, fitted on the same training patients."
        )
    judged += [
        *sections.in_full(found),
        HtmlTable(["Model", "Variables", "AUROC on its own training patients"], sizes),
    ]
    return Page(
        f"A risk model for {provenance.source}: {method}",
        [
            *map(Caution, warnings_of(done, provenance)),
            over_splits(done),
            *verdict.blocks(),
            HtmlTable(["Data", provenance.source], facts),
            *provenance.notes,
        ],
        [
            sections.cohort_flow(provenance.flow),
            Section("Over repeated splits", _repeated(done)),
            Section("On the held-out patients", judged),
            sections.by_subgroup(done.subgroups),
            Section("The equation", equation_blocks(next(iter(done.predictors.values())))),
            *(Section(SECTIONS[name][0], part.blocks) for name, part in parts.items()),
            Section("The variables", _variables(done, provenance)),
            GLOSSARY,
        ],
    )
