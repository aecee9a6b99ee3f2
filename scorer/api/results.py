"""What `fit` and `evaluate` return, as data frames and as a view in a notebook."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from html import escape
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from coefficients.model.file import model_files
from coefficients.model.model import FIRST_DAY, Model
from coefficients.statistics.coefficient_table import coefficient_table
from coefficients.statistics.sample import Estimate
from scorer.errors import UnusableInput
from scorer.io.output import write_together
from scorer.studies.fitting import FitResult

if TYPE_CHECKING:  # these need the `report` extra
    from coefficients.reports.page import Drawing
    from coefficients.statistics.assessment import Assessment, Ranking
    from scorer.studies.evaluating import EvaluationResult


def _with_intervals(**estimates: object) -> dict[str, float]:
    """Three columns for each. They are NaN where there are too few deaths for a figure."""
    return {
        name + suffix: getattr(estimate, part) if isinstance(estimate, Estimate) else np.nan
        for name, estimate in estimates.items()
        for suffix, part in (("", "value"), ("_low", "low"), ("_high", "high"))
    }


def _metrics(assessment: "Assessment") -> pd.DataFrame:
    rows = {}
    for name, score in assessment.scores.items():
        tally, calibration = getattr(score, "tally", assessment.tally), getattr(score, "calibration", None)
        rows[name] = {"stays": tally.rows, "deaths": tally.rows_died} | _with_intervals(
            auroc=getattr(score, "auroc", None),
            auprc=getattr(score, "auprc", None),
            smr=calibration and calibration.smr,
            slope=calibration and getattr(calibration.line, "slope", None),
            brier=calibration and calibration.brier,
        )
    return pd.DataFrame.from_dict(rows, "index")


def _rankings(keys: list[str], rankings: Mapping[tuple[Any, ...], "Ranking"]) -> pd.DataFrame:
    rows = [
        dict(zip(keys, key, strict=True))
        | {"score": name, "stays": ranking.tally.rows, "deaths": ranking.tally.rows_died}
        | _with_intervals(auroc=auroc, smr=ranking.smr.get(name))
        for key, ranking in rankings.items()
        for name, auroc in ranking.auroc.items()
    ]
    return pd.DataFrame(
        rows, columns=[*keys, "score", "stays", "deaths", *_with_intervals(auroc=None, smr=None)]
    )


def _view(title: str, alerts: Iterable[str], lines: Iterable[str], *markup: str) -> str:
    alert = '<p style="border-left: .3em solid #d55e00; padding-left: .6em; font-weight: 600">'
    parts = [
        f"<h3>{escape(title)}</h3>",
        *(f"{alert}{escape(text[:1].upper() + text[1:])}</p>" for text in alerts),
        *(f"<p>{escape(text)}</p>" for text in lines),
    ]
    return f'<div style="max-width: 60em">{"".join([*parts, *markup])}</div>'


def _metrics_view(metrics: pd.DataFrame) -> str:
    from coefficients.reports.wording import label

    shown = metrics[["stays", "deaths"]].rename(columns=str.capitalize)
    titles = {"auroc": "AUROC", "smr": "Observed / expected deaths", "slope": "Calibration slope"}
    for name, title in titles.items():
        shown[title] = [
            "" if np.isnan(value) else f"{value:.2f} ({low:.2f} to {high:.2f})"
            for value, low, high in metrics[[name, f"{name}_low", f"{name}_high"]].to_numpy()
        ]
    return shown.rename(index=label).to_html(border=0)


@dataclass(frozen=True, repr=False)
class FittedModel:
    """A model from `scorer.fit`. Every call takes it as `model`."""

    result: FitResult
    rejects: pd.DataFrame
    notes: list[str]

    def to_model(self) -> Model:
        return self.result.model

    @property
    def version(self) -> str:
        return self.result.model.version

    @property
    def coefficients(self) -> pd.DataFrame:
        """Each variable's coefficient at each hour, with its interval."""
        return coefficient_table(self.result.model).reset_index(drop=True)

    @property
    def cross_validation(self) -> pd.DataFrame | None:
        """With `cv`, the figures of the model and of SOFA at hour 24, like `Report.metrics`."""
        return _metrics(self.result.cross_validation) if self.result.cross_validation else None

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model file, and beside it the list of its patients, which is patient data."""
        write_together(model_files(self.result.model, Path(path).expanduser()))

    def __repr__(self) -> str:
        return "\n".join(filter(None, [*self.result.description(), self.result.verdict()]))

    def _repr_html_(self) -> str:
        title, *lines = self.result.description()
        equation = self.coefficients
        equation = equation[equation["hour"] == equation["hour"][equation["hour"] <= FIRST_DAY].max()]
        table = equation[["variable", "reference", "coefficient", "low", "high"]].to_html(
            index=False, border=0, na_rep="", float_format="{:.4g}".format
        )
        metrics = self.cross_validation
        return _view(
            title.removesuffix(" It was fitted on:"),
            self.result.warnings(),
            filter(None, [*lines, self.result.verdict()]),
            "" if metrics is None else _metrics_view(metrics),
            f"<details><summary>Coefficients at hour {FIRST_DAY}</summary>{table}</details>",
        )


@dataclass(frozen=True, repr=False)
class Report:
    """A validation from `scorer.evaluate`. In its frames, `_low` and `_high` are a figure's 95% interval."""

    result: "EvaluationResult"
    rejects: pd.DataFrame
    notes: list[str]

    @property
    def verdict(self) -> str:
        return str(self.result.verdict)

    @property
    def metrics(self) -> pd.DataFrame:
        """For each score at the main hour: AUROC, AUPRC, SMR, calibration slope and Brier score."""
        return _metrics(self.result.figures.at_hour)

    @property
    def by_hour(self) -> pd.DataFrame:
        """For each score, at each hour with enough deaths."""
        return _rankings(
            ["hour"], {(hour,): ranking for hour, ranking in self.result.figures.by_hour.items()}
        )

    @property
    def subgroups(self) -> pd.DataFrame:
        groups = self.result.figures.subgroups
        return _rankings(["by", "group"], {(by, word): r for by in groups for word, r in groups[by].items()})

    @property
    def characteristics(self) -> pd.DataFrame:
        """Survivors beside non-survivors, in the words of the report: a paper's Table 1."""
        from coefficients.reports.sections import cohort_table

        found = self.result.figures
        table = cohort_table(found.characteristics, found.stays, found.deaths)
        return pd.DataFrame(list(table.rows), columns=list(table.header))

    @property
    def cohort(self) -> pd.DataFrame:
        """One row for each evaluated stay, with its outcome and scores. It is patient data."""
        from coefficients.statistics.evaluation import stay_list

        stays = stay_list(self.result.study, self.result.figures.hour)
        return stays.astype(dict.fromkeys(stays.select_dtypes("category"), str))

    @cached_property
    def _drawings(self) -> dict[str, "Drawing"]:
        return self.result.page.figures()

    def figure(self, name: str) -> "Drawing":
        """A figure of the report, such as `"hour-by-hour"`. Its `save(path)` writes SVG."""
        if name not in self._drawings:
            others = ", ".join(self._drawings) or "none, for too few deaths"
            raise UnusableInput(f"this report has no figure {name!r}; its figures are {others}")
        return self._drawings[name]

    def save(self, path: str | PathLike[str]) -> None:
        """Write the HTML report, and beside it the same files as `msofa evaluate`."""
        self.result.write(Path(path).expanduser())

    def __repr__(self) -> str:
        return "\n".join([*self.result.about.warnings, self.verdict])

    def _repr_html_(self) -> str:
        from coefficients.reports.evaluation import SPLIT_WORDS

        about, found, verdict = self.result.about, self.result.figures, self.result.verdict
        shown = [
            self._drawings[name] for name in ("roc-and-calibration", "hour-by-hour") if name in self._drawings
        ]
        return _view(
            f"Validation of {about.model or ', '.join(found.at_hour.scores)}",
            [*about.warnings, *verdict.gaps],
            [
                f"{about.source}, {SPLIT_WORDS[about.split]}: {found.stays:,} stays, of which "
                f"{found.deaths:,} ended in death.",
                *about.flow.notes(),
                verdict.summary,
            ],
            _metrics_view(self.metrics),
            *(f'<img src="{one.address}" alt="{one.name}" style="max-width: 100%">' for one in shown),
        )
