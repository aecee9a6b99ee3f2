"""A network with one hidden layer of rectifiers, whose inputs are curves of the columns."""

from functools import cached_property
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from coefficients.model.curves import Curve
from coefficients.model.predictor import Columns, Explained, Grouped, add_in_order
from windows.arrays import Floats

# Matrix products here are of whole numbers, which floats add exactly in any order. So a row's result
# is the same in any batch, at the speed of BLAS.
WEIGHT_UNIT = 2.0**-12
_INPUT_UNIT = 2.0**-12
_SLOPE_UNIT = 2.0**-20


class Rectifiers(Grouped):
    """Each unit's change from its value at zero input is shared out among the inputs that caused it."""

    type: Literal["rectifiers"] = "rectifiers"
    curves: list[Curve] = Field(min_length=1)
    weights: list[list[int]] = Field(min_length=1)  # units × curves, in `WEIGHT_UNIT`
    biases: list[float]
    outputs: list[float]
    intercept: float

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if not len(self.weights) == len(self.biases) == len(self.outputs):
            raise ValueError("each unit needs weights, a bias and an output")
        if any(len(unit) != len(self.curves) or max(map(abs, unit)) >> 24 for unit in self.weights):
            raise ValueError("each unit needs a weight below 2^24 for each curve")
        return self

    @property
    def reads(self) -> list[str]:
        return [curve.column for curve in self.curves]

    @cached_property
    def _layers(self) -> tuple[Floats, Floats, Floats]:
        return (
            np.array(self.weights, np.float64),
            np.array(self.biases)[:, None],
            np.array(self.outputs)[:, None],
        )

    def explain(self, columns: Columns) -> Explained:
        weights, biases, outputs = self._layers
        inputs = np.rint(np.array([curve.at(columns) for curve in self.curves]) / _INPUT_UNIT)
        push = (weights @ inputs) * (WEIGHT_UNIT * _INPUT_UNIT)
        at_rest = np.maximum(biases, 0)
        passed_on = np.divide(
            np.maximum(push + biases, 0) - at_rest, push, out=np.zeros(push.shape), where=push != 0
        )
        shares = inputs * (weights.T @ np.rint(passed_on * (outputs / _SLOPE_UNIT)))
        credits = np.zeros((len(self.variables) + 1, inputs.shape[1]))
        for place, share in zip(self.places, shares, strict=True):
            credits[place] += share
        credits *= _INPUT_UNIT * WEIGHT_UNIT * _SLOPE_UNIT
        resting = self.intercept + float((outputs * at_rest).sum())
        return Explained(add_in_order(credits[-1] + resting, credits[:-1]), credits[:-1])
