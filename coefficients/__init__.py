"""Fitting, storing, running and validating risk models."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from coefficients.fitting.estimator import MSofa

__all__ = ["MSofa"]


def __getattr__(name: str) -> Any:
    # Scoring imports this package too, and must not wait for scikit-learn.
    if name == "MSofa":
        from coefficients.fitting.estimator import MSofa

        return MSofa
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
