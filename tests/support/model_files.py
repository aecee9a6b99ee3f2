from pathlib import Path

from coefficients.model.file import model_files
from scorer.io.output import write_together


def save_model(model, path):
    """Writes the model file and its patient list, as the commands do."""
    write_together(model_files(model, Path(path)))
