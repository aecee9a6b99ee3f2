"""`msofa alerts`, and the options that set the alerts' limits."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from scorer.cli.console import progress_bars, read_and_report, say, say_note
from scorer.cli.options import ModelOption, RejectsOption, RulesOption, SourceArgument, reads_sources
from scorer.cli.startup import rare_garbage_collection
from scorer.io.options import ReadOptions

if TYPE_CHECKING:
    from scorer.vocabulary.alert_limits import AlertLimits

SiteOption = Annotated[
    Path | None, typer.Option("--site", help="A site's file (TOML): its words, codes and limits of alerts.")
]
HighRiskOption = Annotated[
    float | None,
    typer.Option("--high-risk", min=0, max=1, help="The risk that is high. Overrides the site's file."),
]
RiseOption = Annotated[
    float | None,
    typer.Option("--rise", min=0.001, max=1, help="The rise in risk that alerts. Overrides the site's file."),
]


def alert_limits(site: Path | None, high_risk: float | None, rise: float | None) -> "AlertLimits":
    from scorer.vocabulary.site_file import read_site_file

    limits = read_site_file(site).alerts
    return replace(
        limits,
        high_risk=limits.high_risk if high_risk is None else high_risk,
        rise=limits.rise if rise is None else rise,
    )


@reads_sources
@rare_garbage_collection()
def alerts(
    source: SourceArgument,
    out: Annotated[Path, typer.Option(help="The file of alerts to write: .csv, .jsonl or .parquet.")],
    report: Annotated[
        Path | None, typer.Option(help="Also write a report (.html), which tries other limits too.")
    ] = None,
    site: SiteOption = None,
    high_risk: HighRiskOption = None,
    rise: RiseOption = None,
    model: ModelOption = None,
    rules: RulesOption = "standard",
    rejects: RejectsOption = None,
    *,
    reading: ReadOptions,
) -> None:
    """Write the alerts that past stays would have raised."""
    import pyarrow as pa

    from coefficients.model.file import load_model
    from scorer.io.output import check_output, write_tables
    from scorer.rows.scoring import plan_for, scored_rows
    from scorer.studies.alert_trial import LINE, AlertTrial
    from scorer.studies.report_extra import require_report_extra
    from scorer.vocabulary.site_file import read_site_file

    check_output(out, source, rejects)
    if not reading.items and read_site_file(site).model_fields_set - {"alerts"}:
        reading = replace(reading, items=site)
    if report:
        require_report_extra("alerts --report")
        from scorer.studies.report_files import check_creatable, check_report_name, write_files

        check_report_name(report)
        check_creatable(report, source)
    trial = AlertTrial(alert_limits(site or reading.items, high_risk, rise), trade_offs=bool(report))
    loaded = load_model(model)
    plan = plan_for(loaded, rules)
    read = read_and_report(source, replace(reading, codes=plan.codes), rejects)
    lines = [LINE.empty_table()]
    with progress_bars() as show:
        for rows in scored_rows(read.parts(), plan, loaded):
            lines.append(trial.take(rows))
            show("trying the rules", trial.total.stays, len(read.stay_ids))
    write_tables([pa.concat_tables(lines)], out)
    total = trial.total
    if trial.test_stays:
        say_note(f"{trial.test_stays:,} test stays are left out, since they alert nobody")
    rate = total.rate(total.alerts)
    say(f"wrote {total.alerts:,} alerts of {total.stays:,} stays to {out}: {rate} a bed-day")
    if total.deaths:
        say(f"{len(total.lead_hours):,} of {total.deaths:,} deaths were flagged")
    if report:
        write_files({report: trial.report(source.name, loaded.version)})
        say(f"wrote the report to {report}")
