"""The parts that every report is made of, whatever it judges."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace

from coefficients.reports import figures
from coefficients.reports.page import SOFTWARE, Block, Heading, HtmlTable, Picture, Section
from coefficients.reports.verdict import named_subgroups
from coefficients.reports.wording import interval, label, number, p_value, percent, share
from coefficients.statistics.assessment import Assessment, Calibration, Comparison, Ranking
from coefficients.statistics.baseline import Characteristic, Spread
from coefficients.statistics.calibration import HosmerLemeshow, fixed_bands
from coefficients.statistics.flow import CohortFlow
from coefficients.statistics.optimism import Optimism
from coefficients.statistics.sample import Estimate, Withheld
from coefficients.statistics.subgroups import Subgroups
from coefficients.statistics.thresholds import Share
from windows.rules import Rules

_TABULATED_HOURS = (0, 6, 12, 24, 48, 72, 120, 168)
_BAND_NAMES = ("under 1%", "1% to under 5%", "5% to under 15%", "15% to under 30%", "30% and over")


def _calibrations(assessment: Assessment) -> dict[str, Calibration]:
    return {name: score.calibration for name, score in assessment.judged().items() if score.calibration}


def made_with(rules: str | None) -> list[list[str]]:
    """The last rows of a report's table of facts."""
    if rules is None:
        return [["Software", SOFTWARE], ["Rules", "none applied: the values are as the table gives them"]]
    choices = ", ".join(f"{rule}={choice}" for rule, choice in asdict(Rules.parse(rules)).items())
    return [["Software", SOFTWARE], ["Rules", f"{rules} ({choices})"]]


def cohort_flow(flow: CohortFlow) -> Section:
    rows, remaining = [["In the input", "", f"{flow.stays:,}"]], flow.stays
    for reason, stays in flow.left_out.items():
        remaining -= stays
        rows.append([reason[0].upper() + reason[1:], f"{stays:,}", f"{remaining:,}"])
    caption = "Each stay that is left out counts under one reason only"
    return Section("Cohort flow", [HtmlTable(["Stays", "Left out", "Remaining"], rows, caption)])


def comparison_table(comparisons: Sequence[Comparison], unit: str) -> HtmlTable:
    rows = [
        [f"{label(c.score)} − {label(c.against)}", f"{c.tally.rows:,}"]
        + (
            [c.auroc.statement]
            if isinstance(c.auroc, Withheld)
            else [interval(c.auroc.difference, "+.3f"), p_value(c.auroc.p)]
        )
        for c in comparisons
    ]
    return HtmlTable(["Comparison", f"{unit} with both", "Difference in AUROC", "p (DeLong)"], rows)


def performance(assessment: Assessment, name_end: str = "", unit: str = "Stays") -> list[Block]:
    """Discrimination and calibration, as tables and one figure. `name_end` ends the name of its file."""
    ranking = [
        [label(name), score.statement]
        if isinstance(score, Withheld)
        else [
            label(name),
            f"{score.tally.rows:,}",
            f"{score.tally.rows_died:,}",
            interval(score.auroc),
            interval(score.auprc),
        ]
        for name, score in assessment.scores.items()
    ]
    blocks: list[Block] = [HtmlTable(["Score", unit, "Ended in death", "AUROC", "AUPRC"], ranking)]
    if not (judged := assessment.judged()):
        return blocks
    if assessment.comparisons:
        blocks.append(comparison_table(assessment.comparisons, unit))
    if calibrations := _calibrations(assessment):
        header = ["Risk", "Predicted", "Observed", "Standardised mortality ratio", "Brier score"]
        rows = [
            [
                label(name),
                percent(c.predicted_mortality),
                share(judged[name].tally.rows_died, judged[name].tally.rows),
                interval(c.smr, ".2f"),
                interval(c.brier),
            ]
            + (
                [c.line.statement]
                if isinstance(c.line, Withheld)
                else [interval(c.line.slope, ".2f"), interval(c.line.intercept, "+.2f")]
            )
            for name, c in calibrations.items()
        ]
        blocks.append(HtmlTable([*header, "Calibration slope", "Calibration intercept"], rows))
    caption = "ROC curves: nearer the top left is better."
    if calibrations:
        caption += (
            " Calibration by tenths of risk: points above the dotted line mean more deaths than predicted."
        )
    drawing = figures.roc_and_calibration(judged)
    return [*blocks, Picture(replace(drawing, name=drawing.name + name_end), caption)]


def _group_table(name: str, test: HosmerLemeshow, bands: bool, folded: bool) -> HtmlTable:
    rows = [
        [
            _BAND_NAMES[fixed_bands(group.lowest_risk)]  # type: ignore[arg-type]
            if bands
            else f"{percent(group.lowest_risk)} to {percent(group.highest_risk)}",
            f"{group.rows:,}",
            f"{group.expected:,.1f}",
            f"{group.observed:,}",
            interval(group.mortality, ".1%"),
        ]
        for group in test.groups
    ]
    header = ["Predicted risk", "Patients", "Expected deaths", "Observed deaths", "Observed mortality"]
    return HtmlTable(
        header, rows, f"{label(name)}, {'in the five fixed bands' if bands else 'by deciles'}", folded
    )


def goodness_of_fit(assessment: Assessment) -> list[Block]:
    rows, tables = [], []
    for position, (name, found) in enumerate(_calibrations(assessment).items()):
        row = [label(name)]
        for bands, test in ((False, found.hosmer_lemeshow_deciles), (True, found.hosmer_lemeshow_bands)):
            if isinstance(test, Withheld):
                row.append(test.statement)
                break
            row += [f"{test.chi_square:,.1f} on {test.df} df", p_value(test.p)]
            tables.append(_group_table(name, test, bands, folded=position > 0 or not bands))
        rows.append(row)
    if not rows:
        return []
    return [
        Heading("Hosmer–Lemeshow test"),
        "A p under 0.05 means that observed and expected deaths differ by more than chance. With thousands "
        "of patients even a harmless difference does, and a group with very few expected deaths can swing "
        "the test. It takes only the first stay of each patient.",
        HtmlTable(["Risk", "χ², deciles", "p", "χ², five fixed bands", "p"], rows),
        *sorted(tables, key=lambda table: table.folded),
    ]


def _share_with_interval(found: Share) -> str:
    return (
        f"{interval(found.share, '.1%')}, {found.count:,}\u00a0of\u00a0{found.of:,}" if found.share else "–"
    )


def thresholds(assessment: Assessment) -> list[Block]:
    header = ["Flagged from", "Stays flagged", "Sensitivity", "Specificity", "PPV", "NPV"]
    tables = [
        HtmlTable(
            header,
            [
                [
                    f"{at.threshold:.0%}" if score.calibration else number(at.threshold),
                    share(at.flagged, score.tally.rows),
                    *map(_share_with_interval, (at.sensitivity, at.specificity, at.ppv, at.npv)),
                ]
                for at in score.thresholds
            ],
            label(name),
            folded=position > 0,
        )
        for position, (name, score) in enumerate(assessment.judged().items())
    ]
    return [Heading("Sensitivity and PPV at thresholds"), *tables] if tables else []


def decisions(assessment: Assessment) -> list[Block]:
    # Curves can be compared only on the same patients.
    judged = assessment.judged()
    tally = next((score.tally for score in judged.values()), None)
    if tally is None:
        return []
    same = {name: score for name, score in judged.items() if score.tally == tally}
    caption = (
        "Net benefit is the deaths flagged, less the false alarms weighed by the threshold. A score is worth "
        "acting on where its curve is above both grey lines."
    )
    if not all(score.calibration for score in same.values()):
        caption += " Points were first turned into risks on these same patients, which favours them."
    if left_out := [label(name) for name in judged if name not in same]:
        caption += f" Left out, as they cover other patients: {', '.join(left_out)}."
    return [Heading("Decision curves"), Picture(figures.decision_curves(same, tally.mortality), caption)]


def in_full(assessment: Assessment) -> list[Block]:
    return [
        *performance(assessment),
        *goodness_of_fit(assessment),
        *thresholds(assessment),
        *decisions(assessment),
    ]


def ranking_table(title: str, rankings: Mapping[str, Ranking]) -> HtmlTable:
    """The first score in full, beside the others' AUROCs."""
    first = next(iter(rankings.values()))
    main, *others = first.auroc
    with_smr, rows = main in first.smr, []
    for name, ranking in rankings.items():
        area, ratio = ranking.auroc[main], ranking.smr.get(main)
        row = [name, f"{ranking.tally.rows:,}", f"{ranking.tally.rows_died:,}"]
        if isinstance(area, Withheld) and not isinstance(ratio, Estimate):
            rows.append([*row, area.statement])
            continue
        row += ["too few" if isinstance(area, Withheld) else interval(area)]
        row += [interval(ratio, ".2f")] if ratio else []
        for other, compared in zip(others, ranking.comparisons, strict=True):
            area, test = ranking.auroc[other], compared.auroc
            p = p_value(None if isinstance(test, Withheld) else test.p)
            row.append("too few" if isinstance(area, Withheld) else f"{area.value:.3f} (p\u00a0{p})")
        rows.append(row)
    header = [
        title,
        "Stays",
        "Deaths",
        f"{label(main)} AUROC",
        *(["Observed / expected"] if with_smr else []),
    ]
    return HtmlTable([*header, *(f"{label(other)} AUROC" for other in others)], rows)


def by_subgroup(subgroups: Subgroups) -> Section:
    groups = named_subgroups(subgroups)
    return Section("Subgroups", [ranking_table("Subgroup", groups)] if groups else [])


def tabulated(by_hour: Mapping[int, Ranking]) -> dict[int, Ranking]:
    """The few hours that get a line of their own."""
    return {hour: by_hour[hour] for hour in _TABULATED_HOURS if hour in by_hour}


def over_time(by_hour: Mapping[int, Ranking]) -> list[Block]:
    caption = "Among the patients still in the ICU at each hour, for as long as enough of them die."
    return [Picture(figures.hour_by_hour(by_hour), caption)] if by_hour else []


def _spread(spread: Spread | None, yes_or_no: bool) -> str:
    if spread is None:
        return "–"
    if yes_or_no:
        return share(round(spread.mean * spread.known), spread.known)
    return f"{number(spread.median)} ({number(spread.lower_quartile)} to {number(spread.upper_quartile)})"


def cohort_table(rows: Sequence[Characteristic], stays: int, deaths: int, folded: bool = False) -> HtmlTable:
    cells = [
        [
            label(row.name, unit=True),
            _spread(row.survivors, row.yes_or_no),
            _spread(row.non_survivors, row.yes_or_no),
            f"{sum(group.known for group in (row.survivors, row.non_survivors) if group):,}",
            p_value(row.p),
        ]
        for row in rows
    ]
    header = ["", f"Survivors (n={stays - deaths:,})", f"Non-survivors (n={deaths:,})", "Known in", "p"]
    return HtmlTable(
        header, cells, "Median (interquartile range), or share of the stays with a known value", folded
    )


def optimism_table(found: Optimism) -> HtmlTable:
    row = [
        f"{found.samples:,}",
        interval(found.apparent_auroc),
        f"{found.optimism:.3f}",
        interval(found.corrected_auroc),
        f"{found.out_of_bag_auroc:.3f}",
    ]
    return HtmlTable(
        [
            "Bootstrap samples",
            "Apparent AUROC",
            "Optimism",
            "Corrected AUROC",
            "On those that a sample missed",
        ],
        [row],
        "The correction is too small where variables were picked from many; "
        "the last column errs the other way",
    )


_TERMS = {
    "(… to …)": "A 95% interval. Patients are the units, so the many hours of one patient do not narrow it.",
    "AUROC": "The chance that a patient who died ranks above one who survived: 0.5 is a coin toss, "
    "0.7 acceptable, 0.8 good, 0.9 excellent.",
    "AUPRC": "The share of deaths among those flagged, averaged over thresholds. "
    "A coin toss scores the mortality itself.",
    "Standardised mortality ratio": "Observed over expected deaths. Above 1, more died than predicted.",
    "Sensitivity, specificity": "The share of deaths that are flagged, and of survivors that are not.",
    "PPV, NPV": "The share of the flagged who died, and of the others who survived. "
    "Both change with the mortality.",
    "Too few deaths": "This counts patients, so one who had two stays before dying counts once.",
    "Clearly off": "The 95% interval excludes 1. Among 20 subgroups or hours, about one is so by chance.",
    "Brier score": "The mean squared gap between risk and outcome. Lower is better; "
    "it also falls with the mortality.",
    "Calibration slope": "1 is ideal. Below 1 the risks are too extreme, and above 1 too timid.",
    "Calibration intercept": "0 is ideal. Above 0 the risks are too low on the whole, and below 0 too high.",
}
GLOSSARY = Section("How to read this report", [HtmlTable(["Term", "Meaning"], list(_TERMS.items()))])
