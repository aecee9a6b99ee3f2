"""The options of `msofa develop`, and their parsers."""

import math
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import cast

from coefficients.model.candidates import SIGNS, Condition, Sign
from coefficients.model.model import FIRST_DAY, Cohort
from scorer.errors import UnusableInput
from scorer.io.options import ReadOptions
from scorer.studies.request import Hooks
from windows.rules import Rules

SUMMARIES = ("first", "last", "min", "max", "mean")


def _number(text: str, option: str) -> float:
    try:
        if math.isfinite(value := float(text)):
            return value
    except ValueError:
        pass
    raise UnusableInput(f"{option}: {text.strip()!r} is not a number")


def parse_condition(text: str) -> Condition:
    if not (match := re.fullmatch(rf"(.+?)({'|'.join(SIGNS)})=?([^<>=]+)", text)):
        raise UnusableInput(f"--where takes a condition such as pf_ratio<=300, not {text!r}")
    return Condition(column=match[1].strip(), sign=cast(Sign, match[2]), value=_number(match[3], "--where"))


def parse_pairs(texts: list[str], option: str, example: str) -> dict[str, str]:
    pairs = {}
    for text in texts:
        name, _, value = (part.strip() for part in text.rpartition("="))
        if not (name and value):
            raise UnusableInput(f"{option} takes the form {example}, not {text!r}")
        pairs[name] = value
    return pairs


def parse_cuts(texts: list[str]) -> dict[str, list[float]]:
    pairs = parse_pairs(texts, "--cuts", "age=50,65,80")
    return {name: sorted({_number(cut, "--cuts") for cut in cuts.split(",")}) for name, cuts in pairs.items()}


@dataclass(frozen=True)
class DevelopOptions:
    """Which stays and which variables `develop` uses. `msofa develop --help` describes them."""

    path: Path
    reading: ReadOptions
    hooks: Hooks = field(default_factory=Hooks)
    outcome: str | None = None
    hour: int = FIRST_DAY
    cohort: Cohort = "all"
    rules: Rules = field(default_factory=Rules)
    where: tuple[Condition, ...] = ()
    summaries: tuple[str, ...] = ()  # if empty: all five for a source, and `first` for a table
    predictors: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    scores: tuple[str, ...] = ()
    maps: dict[str, str] = field(default_factory=dict)
    servable: bool = False
    id: str | None = None
    time: str | None = None

    def __post_init__(self) -> None:
        if unknown := [name for name in self.summaries if name not in SUMMARIES]:
            raise UnusableInput(f"--summary takes {', '.join(SUMMARIES)}, not {unknown[0]!r}")
