"""The training topic, which keeps the followed stays through crashes and past the risk topic's retention."""

from collections.abc import Collection, Mapping
from contextlib import closing
from hashlib import blake2b
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from coefficients.model.model import Model
from coefficients.refit.promotion import Contest
from coefficients.refit.stays import FollowedStay
from scorer.errors import UnusableInput
from scorer.kafka.models import ModelArchive
from scorer.kafka.storage import Storage, compacted
from scorer.learning.lineage import versions


class StoredStay(BaseModel):
    """The record of one followed stay."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    format: Literal[1] = 1
    stay: FollowedStay


class Progress(BaseModel):
    """How far the learner has come. It is written after the stays that it covers."""

    format: Literal[1] = 1
    offsets: dict[int, int] = Field(default_factory=dict)  # of the risk topic: the next to read
    now: int = 0
    contest: Contest = Contest()
    verdict: str = "no stay has ended yet"
    review_due: bool = False


class TrainingStore:
    """Loads and saves the learner's stays. Each set of inputs, rules and `learn_from_test` has its keys."""

    def __init__(self, storage: Storage, model: Model, learn_from_test: bool) -> None:
        self._storage = storage
        meaning = f"{sorted(model.inputs)} {model.rules} {learn_from_test}"
        self._prefix = blake2b(meaning.encode(), digest_size=4).hexdigest()
        self._writer = compacted(storage, "training")

    def load(self) -> tuple[dict[str, FollowedStay], Progress]:
        with closing(compacted(self._storage, "training")) as reader:
            latest = {
                key: value for key, value in reader.latest_values().items() if key.startswith(self._prefix)
            }
        try:
            progress = latest.pop(self._prefix, None)
            stays = [StoredStay.model_validate_json(value).stay for value in latest.values() if value]
            return {stay.stay_id: stay for stay in stays}, Progress.model_validate_json(progress or b"{}")
        except ValidationError:
            raise UnusableInput(
                "the training topic holds a record that is damaged or of a newer format"
            ) from None

    def save(self, stays: Mapping[str, FollowedStay | None], progress: Progress) -> None:
        """None deletes a stay."""
        self._write(
            {
                f"{self._prefix}/{name}": StoredStay(stay=stay) if stay else None
                for name, stay in stays.items()
            }
        )
        self._write({self._prefix: progress})

    def _write(self, records: Mapping[str, BaseModel | None]) -> None:
        values = (record.model_dump_json().encode() if record else None for record in records.values())
        self._writer.write(zip(records, values, strict=True))


def erase_training_data(storage: Storage, stay_ids: Collection[str]) -> None:
    """Delete these stays from the training data, and from the patient list of every model."""
    with closing(compacted(storage, "training")) as topic:
        keys = [key for key in topic.latest_values() if key.partition("/")[2] in stay_ids]
        topic.write((key, None) for key in keys)
    with closing(ModelArchive(storage)) as archive:
        archive.refresh()
        for model in (archive.with_patients(archive.get(version)) for version in versions(archive)):
            if model.split and (rest := model.split.without(stay_ids)) != model.split:
                archive.put_patients(model.model_copy(update={"split": rest}))
