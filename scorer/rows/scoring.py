"""Tells the engine what a model needs, and adds the model's risk to the engine's rows."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from coefficients.model.model import Model
from scorer.errors import UnusableInput
from scorer.runtime.prefetch import prefetch
from windows.arrays import Array, Floats, Mask
from windows.arrow import from_numpy
from windows.engine import rows_of, stay_chunks
from windows.events import Events
from windows.features import is_feature
from windows.plan import STANDARD_INPUTS, Plan, inputs_changed
from windows.rows import Rows, text_array
from windows.rules import Rules
from windows.scores.site_table import SitePoints

_WORKERS_OWN = ("partition", "model_key")


def parse_rules(rules: Rules | str) -> Rules:
    try:
        return Rules.parse(rules) if isinstance(rules, str) else rules
    except ValueError as error:
        raise UnusableInput(f"--rules: {error}") from None


def score_name(score: str) -> str:
    """The name in an entry of `--scores`."""
    return score.partition("=")[0].strip().lower()


def _parse_scores(scores: Sequence[str]) -> tuple[list[str], tuple[SitePoints, ...]]:
    """The scores' names, and the points table of each that is given as `name=FILE`."""
    names, tables = [], []
    for score in scores:
        _, has_table, file = (part.strip() for part in score.partition("="))
        names.append(score_name(score))
        try:
            tables += [SitePoints(names[-1], Path(file).read_text("utf-8-sig"))] if has_table else []
        except (OSError, ValueError) as error:
            raise UnusableInput(f"--scores: the points table {file!r} cannot be read: {error}") from None
    return names, tuple(tables)


def _parse_columns(columns: Sequence[str] | str) -> list[str]:
    listed = columns.split(",") if isinstance(columns, str) else columns
    names = [
        name for name in (name.strip().lower() for name in listed) if name and name not in STANDARD_INPUTS
    ]
    if unknown := [name for name in names if not is_feature(name)]:
        raise UnusableInput(
            f"--columns: events cannot supply {', '.join(unknown):.200}. A column is a fact, such as sex, "
            "or a measurement and a statistic, such as lactate_max or heart_rate_last_6h (up to 48h)"
        )
    return names


def plan_for(
    model: Model,
    rules: Rules | str = "standard",
    scores: Sequence[str] | str = (),
    columns: Sequence[str] | str = (),
) -> Plan:
    """What the engine must compute for this model, these scores and these further columns."""
    rules = parse_rules(rules)
    if changed := inputs_changed(model.rules, rules, model.inputs):
        raise UnusableInput(
            f"model {model.version} was fitted under --rules {model.rules}, and --rules {rules} changes its "
            f"inputs {', '.join(changed)}: use its rules, or fit a model under these"
        )
    names, site_tables = _parse_scores(scores.split(",") if isinstance(scores, str) else scores)
    features = [name for name in model.inputs if name not in STANDARD_INPUTS]
    if score := model.predictor.published_score:
        names, features = [*names, score], []
    if unknown := [name for name in features if not is_feature(name)]:
        raise UnusableInput(
            f"model {model.version} needs columns that events cannot supply: {', '.join(unknown)}"
        )
    features += filter(is_feature, (condition.column for condition in model.population))
    features = list(dict.fromkeys([*features, *_parse_columns(columns)]))
    names = list(dict.fromkeys(filter(None, names)))
    try:
        return Plan(rules, tuple(features), tuple(names), site_tables, holds=model.predictor.is_hourly)
    except ValueError as error:
        raise UnusableInput(str(error)) from None


def _drivers(variables: pa.Array, drivers: Array, shares: Floats, unscored: Mask) -> pa.Array:
    named = np.flatnonzero((drivers >= 0) & ~unscored[:, None])
    counts = np.bincount(named // drivers.shape[1] + 1, minlength=len(drivers) + 1)
    fields = [variables.take(from_numpy(drivers.take(named))), from_numpy(shares.take(named))]
    entries = pa.StructArray.from_arrays(fields, ["variable", "share"])
    offsets = from_numpy(np.cumsum(counts, dtype=np.int32))
    return pa.ListArray.from_arrays(offsets, entries, mask=from_numpy(unscored))


def risk_basis(model: Model) -> str:
    """The column without which a row has no risk."""
    return model.predictor.required_column


def with_risk(rows: Rows, model: Model, numbered: bool = False) -> pa.Table:
    """The rows as users get them. A row without its `risk_basis`, usually SOFA, has no risk either."""
    prediction, unscored = model.predict(rows.columns), np.isnan(rows[risk_basis(model)])
    columns, first = rows.arrow_columns(numbered).items(), from_numpy(np.zeros(len(rows), np.int32))
    variables = text_array(model.variables, numbered)
    return pa.table(
        {
            **{name: column for name, column in columns if name not in _WORKERS_OWN},
            "risk": from_numpy(prediction.risk, unscored),
            "risk_of": text_array([model.outcome], numbered).take(first),
            "model": text_array([model.version], numbered).take(first),
            "extrapolated": from_numpy(prediction.extrapolated),
            "drivers": _drivers(variables, prediction.drivers, prediction.shares, unscored),
        }
    )


def scored_rows(
    events: Events | Iterable[Events], plan: Plan, model: Model, numbered: bool = False
) -> Iterator[pa.Table]:
    """Every hourly row of some events, or of a source's parts, in tables that each hold whole stays."""

    def scored(chunk: Events) -> pa.Table:
        return with_risk(rows_of(chunk, plan), model, numbered)

    return prefetch(scored, stay_chunks(events))
