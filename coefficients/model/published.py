"""A published score as the only input, so that a recalibration turns it into a site's own risk."""

from typing import ClassVar, Literal

import numpy as np

from coefficients.model.predictor import CONSTANT, CoefficientPath, Columns, Explained, Predictor
from windows.arrays import Floats

# A risk that was rounded to 0 or 1 must not have infinite log-odds.
SUREST = 1e-9


def log_odds(risk: Floats) -> Floats:
    risk = np.clip(risk, SUREST, 1 - SUREST)
    return np.asarray(np.log(risk / (1 - risk)))


class Published(Predictor):
    """Null where the score is null, and only there: a child has no SOFA, yet has a PIM2."""

    is_hourly: ClassVar[bool] = False
    overfits: ClassVar[bool] = False

    type: Literal["published"] = "published"
    score: str  # its name in --scores
    reads: Literal["risk", "points"]

    @property
    def published_score(self) -> str:
        return self.score

    @property
    def required_column(self) -> str:
        return f"{self.score}_risk" if self.reads == "risk" else self.score

    @property
    def inputs(self) -> tuple[str, ...]:
        return (self.required_column,)

    @property
    def variables(self) -> tuple[str, ...]:
        return ()

    def explain(self, columns: Columns) -> Explained:
        values = columns[self.required_column]
        return Explained(log_odds(values) if self.reads == "risk" else values, np.empty((0, len(values))))

    def coefficient_paths(self) -> list[CoefficientPath]:
        name = f"logit({self.required_column})" if self.reads == "risk" else self.required_column
        return [CoefficientPath.steady(CONSTANT, 0), CoefficientPath.steady(name, 1, 0)]
