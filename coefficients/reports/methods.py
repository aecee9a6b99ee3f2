"""Each development method's section of the report."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from coefficients.develop.baselines import Baselines
from coefficients.develop.development import Development
from coefficients.develop.ga_net import GeneticNetworks
from coefficients.develop.genetic import PATIENCE
from coefficients.develop.lasso import Lasso, odds_ratio
from coefficients.develop.lime import LocalEffects, explain
from coefficients.develop.network import importance
from coefficients.develop.points import PointScore
from coefficients.develop.training import MethodResult, StayTable, Training
from coefficients.model.candidates import Inputs, ModelVariable
from coefficients.model.developed import Branches, Developed, Network
from coefficients.model.trees import Tree
from coefficients.reports import method_figures as figures
from coefficients.reports.nomogram import nomogram
from coefficients.reports.page import Block, Heading, HtmlTable, Page, Picture
from coefficients.reports.score_card import risk_bands, score_card, span_text
from coefficients.reports.sections import optimism_table
from coefficients.reports.wording import from_to, interval, label, number, p_value, percent
from coefficients.statistics.baseline import characteristics
from windows.logistic import to_risk

_SEPARATION = (
    "Separation: some variables or categories split deaths from survivors completely, or duplicate one "
    "another, so no finite estimate exists. The coefficients were held back by a ridge penalty, and their "
    "intervals are rough."
)
_DIFFERENCES = (
    "This is a CART tree, not the C5.0 tree of the asthma study. Both split by information, but C5.0 uses "
    "the gain ratio, can split a category many ways, sends an unknown value down every branch and prunes by "
    "estimated errors. Here every split has two branches, an unknown value counts as the typical one, and "
    "the pruning (cost-complexity) is chosen by cross-validated log loss."
)
Limits = dict[int, tuple[float | None, float | None]]  # by variable: above, and up to


@dataclass(frozen=True)
class ReportSection:
    """What one method adds to the page, to report.json and to the folder."""

    blocks: list[Block]
    figures: dict[str, Any]
    files: dict[str, bytes] = field(default_factory=dict)


def _lasso(fitted: Lasso, training: Training, held_out: StayTable) -> ReportSection:
    (model,) = fitted.predictors.values()
    each = zip(
        model.given.variables, fitted.fit.coefficients.tolist(), fitted.fit.errors.tolist(), strict=True
    )
    ratios = [odds_ratio(v.name, v.spread, coefficient, error) for v, coefficient, error in each]
    blocks: list[Block] = [
        f"Nulls were imputed by chained equations. LASSO kept {len(fitted.chosen)} variables, of which "
        f"{len(ratios)} stayed significant in one logistic regression.",
        Picture(
            figures.lasso_path(fitted.path),
            "The penalty was chosen by cross-validation in the training set.",
        ),
    ]
    files = {}
    if ratios:
        rows = [
            [label(r.variable, unit=True), number(r.per), interval(r.odds_ratio), p_value(r.p)]
            for r in ratios
        ]
        drawing = nomogram(model.given, fitted.fit)
        files["nomogram.svg"] = drawing.svg
        blocks += [
            HtmlTable(
                ["Variable", "Per", "Odds ratio", "p"],
                rows,
                "The same patients chose these variables, so the intervals are too narrow",
            ),
            Picture(
                drawing,
                "Nomogram: read each value's points on the top scale, add them, and read the risk "
                "below the total. A value beyond its scale counts as the scale's end.",
            ),
        ]
    found = {
        "path": fitted.path,
        "chosen": fitted.chosen,
        "intercept": fitted.fit.intercept,
        "odds_ratios": ratios,
    }
    return ReportSection(blocks, found, files)


def _points(fitted: PointScore, training: Training, held_out: StayTable) -> ReportSection:
    inputs, equation = fitted.predictors["points"].given, fitted.card.equation
    bands = {
        name: risk_bands(equation, equation.points(inputs.filled(group.columns)).sum(axis=0), group.outcomes)
        for name, group in (("training", training), ("held-out", held_out))
    }
    rows = [
        [
            b.name,
            from_to(f"{b.lowest:g}", f"{b.highest:g}"),
            group,
            f"{b.deaths:,} of {b.stays:,}",
            percent(b.predicted),
            interval(b.observed, ".1%"),
        ]
        for group, found in bands.items()
        for b in found
    ]
    card = score_card(inputs, equation) if inputs.variables else []
    per_point = np.exp(equation.per_point)
    blocks: list[Block] = [
        f"Coefficients were shrunk by a factor of {fitted.card.shrinkage:.3f}. "
        f"The smallest is worth one point, which multiplies the odds of death by {per_point:.2f}.",
        *card,
        Heading("Risk bands"),
        HtmlTable(["Band", "Points", "Patients of", "Died", "Predicted", "Observed mortality"], rows),
    ]
    if fitted.optimism:
        repeated = "Each sample of the training patients chose its own variables, categories and points."
        blocks += [Heading("Bootstrap optimism"), repeated, optimism_table(fitted.optimism)]
    found = {
        "shrinkage": fitted.card.shrinkage,
        "card": {
            name: each.model_dump() for name, each in zip(inputs.names, equation.categories, strict=True)
        },
        "bands": bands,
        "optimism": fitted.optimism,
    }
    origin = (
        f"Developed on {len(training.died):,} stays of {training.table['source'].iloc[0]}, "
        f"for use at hour {training.settings.hour} of a stay. {training.settings.scope}"
    )
    files = {"card.html": Page("Score card", [*card, origin]).html()} if card else {}
    return ReportSection(blocks, found, files)


def _leaves(tree: Tree, node: int, limits: Limits) -> Iterator[tuple[int, Limits]]:
    if (at := tree.column[node]) < 0:
        yield node, limits
        return
    above, up_to = limits.get(at, (None, None))
    yield from _leaves(tree, tree.left[node], limits | {at: (above, tree.threshold[node])})
    yield from _leaves(tree, tree.right[node], limits | {at: (tree.threshold[node], up_to)})


def _count(inputs: Inputs, limits: Limits, patients: StayTable) -> dict[str, int]:
    values, meets = inputs.filled(patients.columns), np.ones(len(patients.died), bool)
    for at, (above, up_to) in limits.items():
        meets &= (values[at] > (-np.inf if above is None else above)) & (
            values[at] <= (np.inf if up_to is None else up_to)
        )
    return {"stays": int(meets.sum()), "deaths": int(patients.died[meets].sum())}


def _tree(fitted: MethodResult, training: Training, held_out: StayTable) -> ReportSection:
    inputs, equation = fitted.predictors["tree"].given, fitted.predictors["tree"].equation
    if not isinstance(equation, Branches):
        return ReportSection(["Pruning left no split.", _DIFFERENCES], {"rules": []})
    (tree,) = equation.trees.trees
    risks = to_risk(np.array(tree.value))
    rules: list[dict[str, Any]] = [
        {
            "rule": " and ".join(
                _condition(inputs.variables[at], *span, unit=True) for at, span in limits.items()
            ),
            "risk": float(risks[node]),
            "training": _count(inputs, limits, training),
            "held_out": _count(inputs, limits, held_out),
        }
        for node, limits in _leaves(tree, 0, {})
    ]
    rows = [
        [
            rule["rule"],
            percent(rule["risk"]),
            *("{deaths:,} of {stays:,}".format(**rule[part]) for part in ("training", "held_out")),
        ]
        for rule in sorted(rules, key=lambda rule: -rule["risk"])
    ]
    typical = [[label(variable.name, unit=True), f"{variable.typical:.4g}"] for variable in inputs.variables]
    tables = [
        HtmlTable(
            ["If", "Risk", "Training deaths", "Held-out deaths"],
            rows,
            "Each patient meets exactly one rule",
        ),
        HtmlTable(["Variable", "Counts as"], typical, "What an unknown value counts as", folded=True),
    ]
    return ReportSection([*tables, _DIFFERENCES], {"rules": rules})


def _condition(variable: ModelVariable, above: float | None, up_to: float | None, unit: bool = False) -> str:
    return f"{label(variable.name, unit)} {span_text(variable, above, up_to)}"


def _explanations(model: Developed, training: Training, held_out: StayTable) -> dict[str, LocalEffects]:
    """Two deaths and two survivors, drawn at random so that they are not the model's best cases."""
    seed = training.settings.seed
    population, values = model.given.filled(training.columns), model.given.filled(held_out.columns)
    order = np.random.default_rng(seed).permutation(len(held_out.died))
    return {
        f"{outcome} {number}": explain(model, values[:, row], population, seed, _condition)
        for outcome, died in (("Survivor", False), ("Death", True))
        for number, row in enumerate(order[held_out.died[order] == died][:2], 1)
    }


def _ga_net(fitted: GeneticNetworks, training: Training, held_out: StayTable) -> ReportSection:
    names = training.inputs.names
    differences = characteristics(
        dict(zip(names, training.inputs.read(training.columns), strict=True)), training.died
    )
    frequencies = fitted.evolutions.frequencies(len(names))
    weights = {
        name: dict(zip(model.variables, importance(model.equation).tolist(), strict=True))
        for name, model in fitted.predictors.items()
        if isinstance(model.equation, Network)
    }
    explained = _explanations(fitted.predictors["ga-net"], training, held_out)
    settings = [[name, str(t.variables), str(t.units), f"{t.decay:g}"] for name, t in fitted.tuned.items()]
    blocks: list[Block] = [
        Picture(
            figures.volcano(differences), "Volcano plot of the training patients. The line is p = 0.001."
        ),
        Heading("Genetic selection"),
        f"{len(frequencies)} evolutions each bred chromosomes of {fitted.evolutions.chromosomes.shape[1]} "
        f"variables until {PATIENCE} generations brought no fitter one.",
        Picture(
            figures.evolution(names, fitted.ranked, frequencies, fitted.evolutions.generations),
            "How often each variable was in an evolution's fittest chromosome, "
            "and how soon its rank settled.",
        ),
        Heading("Forward selection and tuning"),
        Picture(
            figures.forward_selection(fitted.forward, fitted.tuned),
            "Variables were added by their frequency. The small network is the first within 1% of the "
            "best. These patients also chose the variables, so the curve lies above the held-out AUROC.",
        ),
        HtmlTable(
            ["Network", "Variables", "Hidden units", "Weight decay"],
            settings,
            "Tuned by 5-fold cross-validation",
        ),
        Picture(figures.importances(weights), "Variable importance by Garson's method."),
        Heading("Single patients (LIME)"),
        Picture(
            figures.explanations(explained),
            "Held-out patients drawn at random. Orange raises the risk, and blue lowers it.",
        ),
    ]
    found = {
        "volcano": {
            row.name: {"standardised_difference": row.standardised_difference, "p": row.p}
            for row in differences
        },
        "frequencies": {names[at]: int(frequencies[-1, at]) for at in fitted.ranked},
        "forward_selection": fitted.forward,
        "networks": fitted.tuned,
        "importance": weights,
        "lime": explained,
    }
    return ReportSection(blocks, found)


def _baselines(fitted: Baselines, training: Training, held_out: StayTable) -> ReportSection:
    caption = (
        "On all variables. Each was tuned, and its output turned into a risk, by 5-fold cross-validation"
    )
    return ReportSection(
        [HtmlTable(["Model", "Settings"], list(fitted.tuned.items()), caption)], dict(fitted.tuned)
    )


# Each method's title, and the function that writes its section.
SECTIONS: dict[str, tuple[str, Callable[[Any, Training, StayTable], ReportSection]]] = {
    "lasso": ("LASSO and nomogram", _lasso),
    "points": ("Point score", _points),
    "tree": ("Decision tree", _tree),
    "ga-net": ("Genetic selection and networks", _ga_net),
    "rivals": ("Logistic regression, AdaBoost and SVM", _baselines),
}


def method_sections(done: Development) -> dict[str, ReportSection]:
    held_out = StayTable(done.everyone.table[done.is_held_out])
    with threadpool_limits(1):  # one thread gives the same figures on any machine
        return {
            name: SECTIONS[name][1](fitted, done.training, held_out) for name, fitted in done.fitted.items()
        }


def method_warnings(done: Development) -> list[str]:
    found = [_SEPARATION] if any(fitted.restrained for fitted in done.fitted.values()) else []
    return found + (_unused_cuts(done.training) if "points" in done.fitted else [])


def _unused_cuts(training: Training) -> list[str]:
    return [
        f"The cut of {v.name} at {cut:g} is not used: the training values run from {v.low:g} to {v.high:g}."
        for v in training.inputs.variables
        for cut in training.settings.cuts.get(v.name, ())
        if not v.low <= cut < v.high
    ]
