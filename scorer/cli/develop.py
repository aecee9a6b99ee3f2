"""`msofa develop`"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import typer

from scorer.cli.console import progress_bars, say, say_note, say_unused, say_warnings, study_hooks
from scorer.cli.options import DataArgument, IdOption, RulesOption, reads_sources
from scorer.io.options import ReadOptions
from scorer.runtime.text import split_names
from scorer.studies.report_extra import require_report_extra


@reads_sources
def develop(
    data: DataArgument,
    method: Annotated[
        Literal["lasso", "points", "tree", "ga-net", "compare"],
        typer.Option(
            help="A nomogram, a score card, rules, a network, or all of them with others.", show_default=False
        ),
    ],
    out: Annotated[Path, typer.Option(help="The folder for the report and the model.", show_default=False)],
    outcome: Annotated[
        str | None, typer.Option(help="A table's column; for a source, icu or hospital.")
    ] = None,
    hour: Annotated[
        int, typer.Option(min=0, max=24_000, help="Use what is known this many hours into a stay.")
    ] = 24,
    cohort: Annotated[
        Literal["all", "sepsis3"], typer.Option(help="All stays, or those that meet Sepsis-3.")
    ] = "all",
    where: Annotated[
        list[str] | None,
        typer.Option(help="Only stays that meet a condition, such as 'pf_ratio<=300'. May repeat."),
    ] = None,
    summary: Annotated[
        str,
        typer.Option(
            help="Any of first, last, min, max, mean. Default: all for a source, first for a table."
        ),
    ] = "",
    predictors: Annotated[
        str, typer.Option(help="The only candidates, separated by commas. `points` keeps them all.")
    ] = "",
    exclude: Annotated[str, typer.Option(help="Columns that are not candidates, separated by commas.")] = "",
    cuts: Annotated[
        list[str] | None,
        typer.Option(help="For points: upper ends of categories, such as age=50,65,80. May repeat."),
    ] = None,
    scores: Annotated[str, typer.Option(help="Published scores to compare with, separated by commas.")] = "",
    maps: Annotated[
        list[str] | None,
        typer.Option("--map", help="A header's code and unit, such as 'Urea=bun:mmol/L'. May repeat."),
    ] = None,
    servable: Annotated[
        bool, typer.Option("--servable", help="Use only the columns that events can supply.")
    ] = False,
    id: IdOption = None,
    time: Annotated[
        str | None, typer.Option(help="The column that times a series: dates, or hours as numbers.")
    ] = None,
    seed: Annotated[
        int, typer.Option(min=0, max=2**32 - 1, help="Decides the split and every random step.")
    ] = 0,
    splits: Annotated[
        int, typer.Option(min=1, max=100, help="Repeat the method on this many splits, to show their spread.")
    ] = 5,
    bootstrap: Annotated[
        int, typer.Option(min=0, max=10_000, help="For points: samples to measure optimism.")
    ] = 1000,
    evolutions: Annotated[
        int, typer.Option(min=1, max=3000, help="For ga-net: runs of the genetic algorithm.")
    ] = 300,
    rules: RulesOption = "standard",
    *,
    reading: ReadOptions,
) -> None:
    """Build a risk model from a site's own patients, and judge it on 30% of them that it never saw."""
    require_report_extra("develop")
    from coefficients.develop.screening import GIVES_AWAY
    from coefficients.develop.training import Settings
    from coefficients.reports.development import over_splits, split_table
    from coefficients.reports.wording import by_reason, interval, label, listed, patients
    from coefficients.statistics.assessment import Performance
    from scorer.rows.scoring import parse_rules
    from scorer.studies.develop_options import DevelopOptions, parse_condition, parse_cuts, parse_pairs
    from scorer.studies.developing import check_folder, run_development

    options = DevelopOptions(
        path=data,
        reading=reading,
        hooks=study_hooks(),
        outcome=outcome,
        hour=hour,
        cohort=cohort,
        rules=parse_rules(rules),
        where=tuple(map(parse_condition, where or ())),
        summaries=split_names(summary.lower()),
        predictors=split_names(predictors),
        exclude=split_names(exclude),
        scores=split_names(scores),
        maps=parse_pairs(maps or [], "--map", "HEADER=CODE:UNIT"),
        servable=servable,
        id=id,
        time=time,
    )
    say_unused(
        f"with --method {method}",
        cuts=cuts and method not in ("points", "compare"),
        bootstrap=bootstrap != Settings.bootstrap and method != "points",
        evolutions=evolutions != Settings.evolutions and method not in ("ga-net", "compare"),
    )
    settings = Settings(
        hour, seed, bool(options.predictors), parse_cuts(cuts or []), splits, bootstrap, evolutions
    )
    check_folder(out, data)
    with progress_bars(or_lines=True) as show:
        result = run_development(options, method, replace(settings, progress=show))
    result.write(out, data)

    for why, names in by_reason(result.provenance.left_out).items():
        if GIVES_AWAY not in why:  # those are among the warnings
            say_note(f"left out ({why}): {listed(names)}")
    say_warnings(result.warnings)
    held_out = result.development.held_out
    print(f"Held-out AUROC, on {patients(held_out.tally)}:")
    for name, score in held_out.scores.items():
        print(f"  {label(name):20}{interval(score.auroc if isinstance(score, Performance) else score)}")
    if splits > 1:
        print("Median AUROC over the splits:")
        for name, count, auroc, *_ in split_table(result.development).rows:
            print(f"  {name:20}{auroc}, {count} splits")
    print(over_splits(result.development), result.verdict, *filter(None, [result.equation]), sep="\n")
    say(f"Wrote {out / 'report.html'}, and {result.model.version} as model.json.")
