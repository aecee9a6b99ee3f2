"""Who is in each stay. These answers go to one viewer at a time, and are never kept."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Protocol


class Named(Protocol):
    """What a lookup knows of a stay's patient."""

    @property
    def record_number(self) -> str | None: ...
    @property
    def name(self) -> str | None: ...


# From stay ids to their patients, leaving out the unknown. It is called in a worker thread.
Identify = Callable[[Collection[str]], Mapping[str, Named]]


@dataclass
class Patient:
    """A stay's patient, as the hospital's feed names them."""

    record_number: str | None
    name: str | None


@dataclass
class Patients:
    """The patients by stay id. It is empty unless the server was given their identities."""

    patients: dict[str, Patient]
