"""Every predictor that a model file may hold, told apart by its `type`. A new one is listed here."""

from typing import Annotated

from pydantic import Field

from coefficients.predictors.blend import Blend
from coefficients.predictors.developed import Developed
from coefficients.predictors.published import Published
from coefficients.predictors.trees import Trees
from coefficients.predictors.windowed import Windowed

AnyPredictor = Annotated[
    Windowed | Blend | Trees | Published | Developed,
    Field(discriminator="type"),
]
