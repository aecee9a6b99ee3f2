"""The cohort flow: how many stays an input held, and how many each rule left out."""

from dataclasses import dataclass, field

NOT_AT_HOUR = "no row at the hour of the main figures, as when the stay ended earlier"
NO_OUTCOME = "no known outcome"
NO_SCORE = "no risk or score"
NOT_SEPSIS = "not in the Sepsis-3 cohort"


@dataclass
class CohortFlow:
    """The rules stand in the order in which they were applied. A stay counts under one rule only."""

    stays: int = 0
    left_out: dict[str, int] = field(default_factory=dict)

    @property
    def remaining(self) -> int:
        return self.stays - sum(self.left_out.values())

    def exclude(self, reason: str, stays: int) -> None:
        self.left_out[reason] = self.left_out.get(reason, 0) + int(stays)

    def narrow(self, reason: str, remaining: int) -> None:
        self.exclude(reason, self.remaining - remaining)

    def notes(self) -> list[str]:
        reasons = "; ".join(f"{reason} ({stays:,})" for reason, stays in self.left_out.items() if stays)
        count = self.stays - self.remaining
        return [f"{count:,} of {self.stays:,} stays are left out: {reasons}."] if count else []
