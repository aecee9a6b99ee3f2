"""A table of points that a site supplies, for a score whose published table is not included."""

import tomllib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from windows.arrays import Floats
from windows.bands import Bands
from windows.catalogue import CATALOGUE
from windows.scores.terms import by_word


@dataclass(frozen=True)
class SitePoints:
    """TOML with a line for each predictor: bands for a number, or the points of each of its words."""

    score: str
    text: str

    def points(
        self, predictors: Sequence[str], highest_total: float
    ) -> dict[str, Callable[[Floats], Floats]]:
        try:
            lines = tomllib.loads(self.text)
            if set(lines) != set(predictors):
                raise ValueError(f"it must have a line for each of {', '.join(predictors)}, and no other")
            parsed = {name: _line(name, lines[name]) for name in predictors}
            if (total := sum(most for _, most in parsed.values())) > highest_total:
                raise ValueError(
                    f"its points add up to {total:g}, but the bands of risk end at {highest_total:g}"
                )
        except (ValueError, RecursionError) as error:
            raise ValueError(f"the points table of {self.score}: {error}") from None
        return {name: points for name, (points, _) in parsed.items()}


def _line(name: str, line: object) -> tuple[Callable[[Floats], Floats], float]:
    """A predictor's points, and the most that it can give."""
    words = CATALOGUE[name].words if name in CATALOGUE else {}
    look_up: Callable[[Floats], Floats]
    if words:
        if not isinstance(line, dict) or set(line) != set(words):
            raise ValueError(f"{name} must give the points of each of {', '.join(words)}")
        points = list(line.values())
    else:
        try:
            look_up = bands = Bands(line if isinstance(line, str) else "")
            if not np.isfinite(bands.cuts).all():
                raise ValueError
        except (ValueError, IndexError):
            raise ValueError(f'{name} must be points between rising cut points, like "1 |3.5| 0"') from None
        points = bands.points[:-1].tolist()
    if not all(type(each) in (int, float) and 0 <= each < 1000 and each % 0.5 == 0 for each in points):
        raise ValueError(f"the points of {name} must be whole or half numbers from 0 up")
    if isinstance(line, dict):
        look_up = by_word(name, line)
    return look_up, max(points)
