"""Saving a model."""

from pathlib import Path

from coefficients.model.file import model_files
from coefficients.model.model import Model
from scorer.io.output import write_together


def save_model(model: Model, path: str | Path) -> None:
    """Writes the model file and its patient list, or neither."""
    write_together(model_files(model, Path(path)))
