"""The report of `msofa develop`."""

from collections.abc import Mapping
from dataclasses import dataclass

from coefficients.develop.development import Development
from coefficients.develop.screening import GIVES_AWAY
from coefficients.model.candidates import TABLE_ONLY
from coefficients.reports import sections
from coefficients.reports.methods import SECTIONS, ReportSection, method_warnings
from coefficients.reports.page import Alert, Block, HtmlTable, Section, render
from coefficients.reports.sections import GLOSSARY
from coefficients.reports.wording import by_reason, label, listed, patients
from coefficients.statistics.baseline import characteristics

_DEATHS_PER_VARIABLE = 10


@dataclass(frozen=True)
class Provenance:
    """What became of the input on its way to the candidates."""

    source: str
    outcome: str
    left_out: dict[str, str]  # for each column that no model could use, the reason
    unmapped: dict[str, str]  # why events cannot supply a candidate
    notes: list[str]


def warnings_of(done: Development, provenance: Provenance) -> list[str]:
    name, model = next(iter(done.predictors.items()))
    deaths, count = done.training.outcomes.counts.died, len(model.variables)
    found = [
        f"Left out {', '.join(names)}, which {why}."
        for why, names in by_reason(provenance.left_out).items()
        if GIVES_AWAY in why
    ]
    found += method_warnings(done)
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
    done: Development, provenance: Provenance, parts: Mapping[str, ReportSection], method: str, version: str
) -> bytes:
    training, found = done.training, done.held_out
    facts = [
        ["Outcome", provenance.outcome],
        [
            "Training",
            f"{training.outcomes.patients:,} patients, of whom {training.outcomes.counts.died:,} died",
        ],
        ["Held out", patients(found.tally)],
        ["Model", version],
        ["Seed", str(training.settings.seed)],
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
        *sections.performance(found),
        HtmlTable(["Model", "Variables", "AUROC on its own training patients"], sizes),
        *sections.goodness_of_fit(found),
        *sections.decisions(found),
    ]
    return render(
        f"A risk model for {provenance.source}: {method}",
        [
            *map(Alert, warnings_of(done, provenance)),
            sections.verdict(found),
            HtmlTable(["Data", provenance.source], facts),
            *provenance.notes,
        ],
        [
            Section("On the held-out patients", judged),
            *(Section(SECTIONS[name][0], part.blocks) for name, part in parts.items()),
            Section("The variables", _variables(done, provenance)),
            GLOSSARY,
        ],
    )
