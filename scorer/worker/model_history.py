"""The models that have scored a partition's hours. The census knows each by a number, its era."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from coefficients.errors import ModelError
from coefficients.model.model import Model
from scorer.kafka.models import ModelArchive
from scorer.rows.scoring import plan_for, with_risk
from windows.live.stream_state import StreamState
from windows.rows import Rows


def era_of(version: str) -> int:
    return int(version[-10:], 16)


class MissingModel(Exception):
    pass


class ModelHistory:
    def __init__(self, census: StreamState, archive: ModelArchive) -> None:
        self.models: dict[int, Model] = {}
        self._census, self._archive = census, archive

    def load(self, version: str) -> None:
        """Make a model ready to score, and have the census compute its inputs from now on."""
        if era_of(version) in self.models:
            return
        try:
            model = self._archive.get(version)
        except (KeyError, ModelError):
            raise MissingModel(f"model {version} cannot be read from the coefficients topic") from None
        plan = self._census.plan
        needs = plan_for(model, plan.rules, plan.scores)
        features = tuple(dict.fromkeys((*plan.features, *needs.features)))
        if (wider := replace(plan, features=features, scores=needs.scores)) != plan:
            self._census.plan = wider
        self.models = self.models | {era_of(version): model}  # a new dict, as scrapes read it meanwhile

    def keep_only(self, eras: set[int]) -> None:
        self.models = {era: model for era, model in self.models.items() if era in eras}

    def score(self, rows: Rows) -> Iterator[tuple[Rows, pa.Table]]:
        """The rows of each era, and the same with that era's model's columns."""
        eras = np.unique(rows["model_key"])
        for era in eras.tolist():
            part = rows if len(eras) == 1 else rows.take(rows["model_key"] == era)
            yield part, with_risk(part, self.models[int(era)])
