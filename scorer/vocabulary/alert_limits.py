"""The `[alerts]` section of a site's file."""

from typing import Annotated, Literal, get_args

from pydantic import ConfigDict, Field
from pydantic.dataclasses import dataclass

Rule = Literal["sofa_rise", "risk_rise", "high_risk"]
RULES: tuple[Rule, ...] = get_args(Rule)


@dataclass(frozen=True, config=ConfigDict(extra="forbid", use_attribute_docstrings=True))
class AlertLimits:
    """The limits of the alerts and of the ward page's marks. No study has validated them."""

    high_risk: Annotated[float, Field(ge=0, le=1)] = 0.2
    """The risk from which a stay is high."""
    rise: Annotated[float, Field(ge=0.001, le=1)] = 0.2
    """The rise in risk within 6 hours that is a worsening."""
    sofa_rise: Annotated[int, Field(ge=1, le=24)] = 4
    """The points that the organs must gain within 6 hours."""
    hysteresis: Annotated[float, Field(ge=0, le=1)] = 0.1
    """How far the risk must fall below `high_risk` before that rule can alert again."""
    quiet_hours: Annotated[int, Field(ge=6, le=72)] = 24
    """For this long after an alert, only a further worsening alerts."""
    rules: tuple[Rule, ...] = RULES
    """The rules that alert. The page's marks do not depend on this."""
