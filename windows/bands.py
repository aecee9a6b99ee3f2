"""Published tables of points, written as they are printed."""

import re

import numpy as np

from windows.arrays import Floats

NOISE_DECIMALS = 6  # 56 mmHg on 28% is 200, not 199.99999999999997


class Bands:
    """Points and the cut points between them, from the lowest values up, so no value falls in a gap.

    `a |x| b` gives `a` below x and `b` from x upward; `a |>x| b` gives `b` only above x.

    >>> Bands("0 |20| 1 |>204| 4")(np.array([19.9, 20, 204, 204.1, np.nan]))
    array([ 0.,  1.,  1.,  4., nan])
    """

    def __init__(self, table: str) -> None:
        parts = re.split(r"\s*\|\s*", table.strip())
        self.points = np.array([*map(float, parts[::2]), np.nan])
        self.cuts = np.array(
            [np.nextafter(float(cut[1:]), np.inf) if cut[0] == ">" else float(cut) for cut in parts[1::2]]
        )
        if len(parts) % 2 == 0 or (np.diff(self.cuts) <= 0).any():
            raise ValueError(f"bands must be points between rising cut points: {table!r}")

    def __str__(self) -> str:
        """The table in words, from the fewest points up. It must only rise or only fall.

        >>> str(Bands("2 |300| 1 |400| 0")), str(Bands("3 |>0.1| 4"))
        ('1 below 400, 2 below 300', '3 at any value, 4 above 0.1')
        """
        points, falls = self.points[:-1], self.points[0] > self.points[-2]
        words = ("below", "up to") if falls else ("from", "above")
        bounds = [f"{words[bool(cut != round(cut, NOISE_DECIMALS))]} {cut:g}" for cut in self.cuts]
        bands = zip(
            points[::-1] if falls else points,
            ["at any value", *(bounds[::-1] if falls else bounds)],
            strict=True,
        )
        return ", ".join(f"{score:g} {bound}" for score, bound in bands if score)

    def __call__(self, values: Floats) -> Floats:
        band = np.searchsorted(self.cuts, np.round(values, NOISE_DECIMALS), side="right")
        return self.points[band + np.isnan(values)]


# SOFA's doses stand here, not in `sofa`, so that the ward server can read them without loading compiled code.
# A running drug, in ug/kg/min, and the decimals that a pump's reading is rounded to first.
DOSES = {
    "dobutamine": (Bands("2"), 1),
    "dopamine": (Bands("2 |>5| 3 |>15| 4"), 1),
    "epinephrine": (Bands("3 |>0.1| 4"), 3),
    "norepinephrine": (Bands("3 |>0.1| 4"), 3),
}
