"""Hourly SOFA and mSOFA risk for ICU stays. docs/python.md describes these calls."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from scorer.errors import UnusableInput

if TYPE_CHECKING:
    from scorer.api.models import evaluate, fit
    from scorer.api.one_stay import explain, plot
    from scorer.api.tables import read_events, score, stays

__all__ = ["UnusableInput", "evaluate", "explain", "fit", "plot", "read_events", "score", "stays"]

_MODULES = {
    **dict.fromkeys(("read_events", "score", "stays"), "tables"),
    **dict.fromkeys(("explain", "plot"), "one_stay"),
    **dict.fromkeys(("evaluate", "fit"), "models"),
}


def __getattr__(name: str) -> Any:
    """Every command imports this package, so each call and its libraries load on first use."""
    if name in _MODULES:
        return getattr(import_module(f"scorer.api.{_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
