"""Fits an hourly risk model to sources: the work of `msofa fit`."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from coefficients.fitting.fit import KINDS, fit_model
from coefficients.model.model import Cohort, Model, Outcome
from scorer.io.options import ReadOptions
from scorer.studies.request import Hooks
from scorer.studies.training import labelled_rows
from windows.catalogue import RAW_VARIABLES
from windows.plan import Plan
from windows.rules import Rules


def run_fit(
    paths: Iterable[Path],
    reading: ReadOptions,
    hooks: Hooks,
    *,
    kind: str,
    rules: Rules,
    cohort: Cohort,
    outcome: Outcome | None,
    stride: int,
    constrained: bool,
) -> Model:
    plan = Plan(rules=rules, features=tuple(name for name in KINDS[kind].inputs if name not in RAW_VARIABLES))
    sources = (hooks.read_source(path, replace(reading, codes=plan.codes)) for path in dict.fromkeys(paths))
    every = KINDS[kind].every
    table = labelled_rows(sources, plan, outcome=outcome, cohort=cohort, every=every, note=hooks.on_note)
    return fit_model(table, kind, rules=rules, cohort=cohort, stride=stride, constrained=constrained)
