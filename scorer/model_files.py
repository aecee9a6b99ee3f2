"""Saving a model."""

from pathlib import Path

from coefficients.model import Model
from coefficients.model_file import model_files
from scorer.rows.files import write_together


def save_model(model: Model, path: str | Path) -> None:
    """Writes the model file and its patient list, or neither."""
    write_together(model_files(model, Path(path)))
