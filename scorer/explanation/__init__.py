"""Why a row has its numbers. The engine computes every figure; this package names the readings behind it."""

from scorer.explanation.explaining import explain_source, explain_stay, reading_for
from scorer.explanation.result import Explanation

__all__ = ["Explanation", "explain_source", "explain_stay", "reading_for"]
