"""The Modified Early Warning Score (Subbe et al., QJM 2001), from the latest observations."""

import numpy as np

from windows.arrays import Floats
from windows.bands import Bands
from windows.coma import counted_gcs
from windows.scores.declaration import Score, Table, Term
from windows.scores.inputs import GCS_CODES
from windows.scores.spans import ADULTS_NOW, Span
from windows.scores.terms import latest

# Alert 0, reacts to voice 1, to pain 2, unresponsive 3. The paper has no GCS: these bands are ricu's.
AVPU_FROM_GCS = Bands("3 |4| 2 |10| 1 |14| 0")


def consciousness(now: Span) -> Floats:
    """AVPU as charted, unless the GCS is more recent."""
    charted, gcs = now.readings("avpu"), now.of(now.hours.shared(counted_gcs).gcs)
    by_gcs = np.isnan(charted.last()) | (gcs.last_time() > charted.last_time())
    return np.where(by_gcs, AVPU_FROM_GCS(gcs.last()), charted.last())


TABLE = Table(
    ADULTS_NOW,
    latest("sbp", "3 |>70| 2 |>80| 1 |>100| 0 |200| 2"),
    latest("heart_rate", "2 |>40| 1 |>50| 0 |>100| 1 |>110| 2 |130| 3"),
    latest("respiratory_rate", "2 |9| 0 |15| 1 |21| 2 |30| 3"),
    latest("temperature", "2 |35| 0 |38.5| 2"),
    Term("avpu", consciousness, ("avpu", *GCS_CODES)),
)
SCORE = Score("MEWS", number=5, tables=(TABLE,))
