"""Hourly SOFA and mSOFA risk for ICU stays. From Python, call `scorer.score`."""

from typing import TYPE_CHECKING, Any

from scorer.errors import UnusableInput

if TYPE_CHECKING:
    from scorer.api import score

__all__ = ["UnusableInput", "score"]


def __getattr__(name: str) -> Any:
    """Every command imports this package, so `score` and its libraries load on first use."""
    if name == "score":
        from scorer.api import score

        return score
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
