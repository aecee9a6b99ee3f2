"""How a worker runs. Workers that share topics must agree on the first three."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class WorkerSettings:
    clock: Literal["wall", "event"]
    admit: Literal["event", "first-event"]
    timezone: str | None
    checkpoint_seconds: float
    session_seconds: float
    accept_data_loss: bool
