"""Which model should be in service, as the coefficients topic says.

A lineage is a `--model` with its refits and pinned models. The learner and the operator write different
keys, so neither can overwrite the other's choice. A pin always wins.
"""

import time
import uuid
from typing import Literal, TypeVar

from pydantic import BaseModel, ValidationError

from coefficients.model.model import Model
from scorer.errors import UnusableInput
from scorer.kafka.models import ModelArchive
from scorer.store.store import MODEL_KEY
from windows.plan import inputs_changed

_STARTED = "started"


class Started(BaseModel, frozen=True):
    """The `--model` of the worker that started last."""

    format: Literal[1] = 1
    version: str
    frozen: bool = False


class Pin(BaseModel, frozen=True):
    """The model that an operator chose."""

    format: Literal[1] = 1
    id: str
    version: str
    held: bool = True  # false after `unpin`: learning then goes on from this model


class Promotion(BaseModel, frozen=True):
    """The model that the learner chose."""

    format: Literal[1] = 1
    version: str
    after_pin: str | None = None  # the id of the pin at that time; a later pin overrules the promotion
    time: float = 0  # in seconds since 1970


Record = TypeVar("Record", Started, Pin, Promotion)


def _read(archive: ModelArchive, key: str, kind: type[Record]) -> Record | None:
    try:
        return kind.model_validate_json(archive.records[key]) if key in archive.records else None
    except ValidationError:
        raise UnusableInput(
            f"the record {key} of the coefficients topic is damaged or of a newer format"
        ) from None


class Lineage:
    """The models that follow from `base`, as of the archive's last `refresh`. Frozen workers serve `base`."""

    def __init__(self, archive: ModelArchive, base: Model, frozen: bool = False) -> None:
        self.archive, self.base, self.frozen = archive, base, frozen
        self._serving = base
        self._origin = (base.version, base)

    @classmethod
    def of_workers(cls, archive: ModelArchive) -> "Lineage":
        archive.refresh()
        if not (started := _read(archive, _STARTED, Started)):
            raise UnusableInput("no worker has run on these topics yet")
        return cls(archive, find(archive, started.version), started.frozen)

    def announce(self) -> None:
        self._publish(self.base)
        self._write(_STARTED, Started(version=self.base.version, frozen=self.frozen))

    @property
    def pinned(self) -> bool:
        return self.frozen or bool((pin := self._pin()) and pin.held)

    def serving(self) -> Model:
        if self.frozen:
            return self.base
        pin, promotion = self._pin(), self.last_promotion()
        version = pin.version if pin else self.base.version
        if promotion and not self.pinned and promotion.after_pin == (pin and pin.id):
            version = promotion.version
        if version != self._serving.version:
            self._serving = self._interchangeable(find(self.archive, version))
        return self._serving

    def last_promotion(self) -> Promotion | None:
        return _read(self.archive, f"promoted/{self.base.version}", Promotion)

    def candidate(self) -> Promotion | None:
        """The refit that has proved better but predicts another outcome, until the operator pins a model."""
        pin, offered = self._pin(), _read(self.archive, f"candidate/{self.base.version}", Promotion)
        return offered if offered and not self.pinned and offered.after_pin == (pin and pin.id) else None

    def origin(self) -> Model:
        """The pinned model or `--model` from which the live refits began. It may be the one in service."""
        model = self.serving()
        if self._origin[0] != model.version:
            while (
                model.version != self.base.version
                and model.refitted_live
                and model.parent in versions(self.archive)
            ):
                model = find(self.archive, model.parent)
            self._origin = (self._serving.version, model)
        return self._origin[1]

    def promote(self, model: Model) -> bool:
        """Put the model in service or, if it would change what the risk means, list it as the candidate.

        Returns False if a model is pinned, or if this model's parent is no longer in service.
        """
        self.archive.refresh()
        if self.pinned or self.serving().version != model.parent:
            return False
        pin = self._pin()
        self._publish(model)
        state = "promoted" if model.outcome == self.serving().outcome else "candidate"
        self._write(
            f"{state}/{self.base.version}",
            Promotion(version=model.version, after_pin=pin.id if pin else None, time=time.time()),
        )
        return True

    def pin(self, model: Model) -> None:
        self._refuse_if_frozen()
        self._publish(self._interchangeable(model))
        self._write(f"pinned/{self.base.version}", Pin(id=uuid.uuid4().hex, version=model.version))

    def unpin(self) -> None:
        self._refuse_if_frozen()
        if not (pin := self._pin()) or not pin.held:
            raise UnusableInput("no model is pinned")
        self._write(f"pinned/{self.base.version}", pin.model_copy(update={"held": False}))

    def _refuse_if_frozen(self) -> None:
        if self.frozen:
            raise UnusableInput("the workers run with --frozen, so only a restart changes their model")

    def _publish(self, model: Model) -> None:
        self.archive.put_patients(model)
        self.archive.put(model)

    def _pin(self) -> Pin | None:
        return _read(self.archive, f"pinned/{self.base.version}", Pin)

    def _write(self, key: str, record: BaseModel) -> None:
        self.archive.write(key, record.model_dump_json().encode())
        self.archive.refresh()

    def _interchangeable(self, model: Model) -> Model:
        if set(model.inputs) != set(self.base.inputs) or inputs_changed(
            model.rules, self.base.rules, model.inputs
        ):
            raise UnusableInput(
                f"{model.version} has other inputs or rules than {self.base.version}: restart the workers "
                "with it as their --model"
            )
        return model


def versions(archive: ModelArchive) -> list[str]:
    """Oldest first."""
    return [key.removeprefix(MODEL_KEY) for key in archive.records if key.startswith(MODEL_KEY)]


def find(archive: ModelArchive, version: str) -> Model:
    try:
        return archive.get(version)
    except KeyError:
        raise UnusableInput(f"the coefficients topic has no model {version}") from None
