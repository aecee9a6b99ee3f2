from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from scorer.cli.options import RulesOption, SourcesArgument, reads_sources

if TYPE_CHECKING:
    from coefficients.model.model import Model
    from scorer.io.options import ReadOptions


@reads_sources
def fit(
    sources: SourcesArgument,
    out: Annotated[Path, typer.Option(help="The model file to write (JSON).", show_default=False)],
    kind: Annotated[
        Literal["msofa", "plus", "full"],
        typer.Option(
            help="Regressions on SOFA's 13 variables; curves and trends of them; or all vitals and labs."
        ),
    ] = "msofa",
    cohort: Annotated[
        Literal["all", "sepsis3"], typer.Option(help="All adults, or those who meet Sepsis-3.")
    ] = "all",
    outcome: Annotated[
        Literal["icu", "hospital"] | None,
        typer.Option(help="The death to predict. Default: icu, if every source records it."),
    ] = None,
    stride: Annotated[
        int, typer.Option(min=1, max=24, help="Hours from one window's regression to the next.")
    ] = 1,
    rules: RulesOption = "standard",
    *,
    reading: "ReadOptions",
) -> None:
    """Fit a risk model, holding out a tenth of the patients for `evaluate`."""
    from coefficients.fitting.fit import KINDS, fit_model
    from coefficients.model.file import patient_list_path
    from scorer.cli.console import read_aloud, say
    from scorer.io.model_files import save_model
    from scorer.io.output import check_writable
    from scorer.rows.scoring import parse_rules
    from scorer.studies.training import labelled_rows
    from windows.catalogue import RAW_VARIABLES
    from windows.plan import Plan

    check_writable(out, *sources)
    features = tuple(name for name in KINDS[kind].inputs if name not in RAW_VARIABLES)
    plan = Plan(rules=parse_rules(rules), features=features)
    table = labelled_rows(
        (read_aloud(path, replace(reading, codes=plan.codes)) for path in dict.fromkeys(sources)),
        plan,
        outcome=outcome,
        cohort=cohort,
        every=KINDS[kind].every,
        note=lambda text: say(f"note: {text}"),
    )
    model = fit_model(table, kind, rules=plan.rules, cohort=cohort, stride=stride)
    save_model(model, out)
    for line in _describe(model):
        say(line)
    say(f"{patient_list_path(out)} tells `evaluate` who was trained on. It is patient data; {out} is not.")


def _describe(model: "Model") -> list[str]:
    place = {"icu": "the ICU", "hospital": "hospital"}
    lines = [f"{model.version} predicts death in {place[model.outcome]}. It was fitted on:"]
    lines += [
        f"  {data.name}: {data.stays:,} stays, {data.deaths:,} deaths in {place[data.outcome]}"
        for data in model.data
    ]
    if model.supported_until is not None and model.supported_until < 0:
        return [
            *lines,
            "note: these are too few deaths to rely on, so every row will be marked `extrapolated`",
        ]
    return [*lines, f"Rows after hour {model.supported_until} will be marked `extrapolated`."]
