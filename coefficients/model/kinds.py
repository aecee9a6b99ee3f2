"""Every predictor that a model file may hold, told apart by its `type`. A new one is listed here."""

from typing import Annotated

from pydantic import Field

from coefficients.model.blend import Blend
from coefficients.model.developed import Developed
from coefficients.model.published import Published
from coefficients.model.trees import Trees
from coefficients.model.windowed import Windowed

AnyPredictor = Annotated[
    Windowed | Blend | Trees | Published | Developed,
    Field(discriminator="type"),
]
