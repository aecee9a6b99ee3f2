"""A published score as the only input, so that a recalibration turns it into a site's own risk."""

from typing import Literal

import numpy as np

from coefficients.model.predictor import Columns, Explained, Predictor
from windows.arrays import Floats

# A risk that was rounded to 0 or 1 must not have infinite log-odds.
SUREST = 1e-9


def log_odds(risk: Floats) -> Floats:
    risk = np.clip(risk, SUREST, 1 - SUREST)
    return np.asarray(np.log(risk / (1 - risk)))


class Published(Predictor):
    """Null where the score is null, and only there: a child has no SOFA, yet has a PIM2."""

    type: Literal["published"] = "published"
    score: str  # its name in --scores
    reads: Literal["risk", "points"]

    @property
    def column(self) -> str:
        return f"{self.score}_risk" if self.reads == "risk" else self.score

    @property
    def inputs(self) -> tuple[str, ...]:
        return (self.column,)

    @property
    def variables(self) -> tuple[str, ...]:
        return ()

    def explain(self, columns: Columns) -> Explained:
        values = columns[self.column]
        return Explained(log_odds(values) if self.reads == "risk" else values, np.empty((0, len(values))))
